"""Candidates that code computes. The model only supplies the arguments."""

import asyncio
import posixpath
import re
from collections.abc import AsyncGenerator

from deskmate.agent.pipeline.generate.edits import generate_edits, show_location
from deskmate.agent.pipeline.localize import read_sources
from deskmate.agent.pipeline.plan import Candidate, Step, StepError
from deskmate.agent.pipeline.prompts import choose_option, write_text
from deskmate.agent.pipeline.regions import rank_rows, select_region
from deskmate.agent.pipeline.targets import choose_target
from deskmate.formatting import format_count
from deskmate.refactoring.delete import delete_definition
from deskmate.refactoring.extract import move_definition
from deskmate.refactoring.header import add_header
from deskmate.refactoring.move import move_file
from deskmate.refactoring.rename import list_unverified_references, rename_symbol
from deskmate.syntax.languages import get_file_role, get_language, is_code
from deskmate.syntax.parsers import get_parser_language
from deskmate.syntax.source_file import SourceLocation

_MAX_HEADER_FILES = 2000
_ALL_LANGUAGES = "all"


async def _read_code(step: Step) -> dict[str, str]:
    paths = [path for path in step.localization.paths if get_parser_language(path)]
    sources = await asyncio.to_thread(read_sources, step.turn.workspace, paths)
    return {source.path: source.text for source in sources}


async def _choose_subject(step: Step, verb: str, *other_options: str) -> SourceLocation | str:
    """A named symbol, a named path, or one of `other_options`."""
    localization = step.localization
    options: dict[str, SourceLocation | str] = {}
    for location in [*filter(None, [localization.selection]), *localization.named[:4]]:
        if location.name:
            options[f"the {location.symbol.kind} {location.name}"] = location
    options |= {option: option for option in other_options}
    # A file is only the scope of a request that names code in it.
    scopes = [s.path for s in localization.sources if any(name in s.text for name in localization.code_names)]
    options |= {f"the file {path}": path for path in localization.named_paths[:3] if path not in scopes}
    question = f"Request: {step.request}\n{verb} {' or '.join(f'"{option}"' for option in options)}?"
    if not (choice := await choose_option(step.turn, question, list(options))):
        raise StepError(f"What should I {verb.lower()}? Name the file or the symbol.")
    return options[choice]


async def generate_rename(step: Step) -> AsyncGenerator[Candidate]:
    localization = step.localization
    if localization.new_paths:
        yield await _move_file(step, next(iter(localization.named_paths), ""))
        return
    words = list(dict.fromkeys(re.findall(r"[^\W\d][\w$]*", localization.request)))
    locations = [*filter(None, [localization.selection]), *localization.ranked]
    identifiers = {
        (node.text or b"").decode(errors="replace")
        for source in dict.fromkeys(location.source for location in locations)
        for node in source.nodes
        if node.type.endswith("identifier")
    }
    names = [word for word in words if word in identifiers]
    old_name = await choose_option(step.turn, f"Request: {step.request}\nThe old name?", names)
    question = f"Request: {step.request}\nThe new name of {old_name}?"
    new_names = localization.new_names or [word for word in words if word != old_name]
    new_name = old_name and await choose_option(step.turn, question, new_names)
    if not (old_name and new_name):
        raise StepError("What should I rename? Give the old name and the new one.")
    locations.sort(key=lambda each: (each.name != old_name, old_name not in each.text))
    location = locations[0]
    code, path = await _read_code(step), location.source.path
    lines = range(location.symbol.start, location.symbol.end + 1) if old_name in location.text else None
    texts = await asyncio.to_thread(rename_symbol, code, path, old_name, new_name, lines)
    summary = f"I renamed `{old_name}` to `{new_name}` in {format_count(len(texts), 'file')}."
    if unverified := await asyncio.to_thread(list_unverified_references, code, path, old_name, lines):
        summary += f" Check these uses, whose class is unknown: {', '.join(unverified)}."
    yield Candidate(texts, summary)


async def generate_move(step: Step) -> AsyncGenerator[Candidate]:
    localization = step.localization
    definitions = [each for each in localization.named if not each.symbol.parent]
    subject = await _choose_subject(step, "Move") if definitions else next(iter(localization.named_paths), "")
    if isinstance(subject, str):
        yield await _move_file(step, subject)
        return
    await show_location(step, subject)
    path = subject.source.path
    destination = _get_destination(step, path, [each for each in localization.named_paths if each != path])
    texts = await asyncio.to_thread(move_definition, await _read_code(step), path, subject.name, destination)
    yield Candidate(texts, f"I moved {subject.title} to `{destination}`.")


def _get_destination(step: Step, path: str, existing_paths: list[str]) -> str:
    localization = step.localization
    if destinations := [*localization.new_paths, *existing_paths]:
        is_bare_name = "/" not in destinations[0] and destinations[0] not in localization.paths
        return posixpath.join(posixpath.dirname(path), destinations[0]) if is_bare_name else destinations[0]
    directories = {posixpath.dirname(each) for each in localization.paths} - {posixpath.dirname(path)}
    for word in reversed(re.findall(r"[\w./-]*[\w/]", localization.request)):
        if word in directories or word.endswith("/"):
            return posixpath.join(word, posixpath.basename(path))
    raise StepError("Where should it go? Give the new path.")


async def _move_file(step: Step, path: str) -> Candidate:
    if not path:
        raise StepError("Which file do you mean? Give its path.")
    destination = _get_destination(step, path, [])
    code = await _read_code(step)
    texts = await asyncio.to_thread(move_file, code, path, destination) if path in code else {}
    return Candidate(texts, f"I moved `{path}` to `{destination}`.", moves={path: destination})


async def generate_deletion(step: Step) -> AsyncGenerator[Candidate]:
    """The model chooses among a file, a definition and the statements that match the request."""
    localization, statements = step.localization, dict[str, SourceLocation]()
    if localization.matches or localization.selection:
        target = await choose_target(step)
        source, rows = target.source, select_region(target, step.request, 200).rows
        is_file_match = not target.name and not localization.code_names and not localization.selection
        for row in rank_rows(source, rows[target.is_function :], step.request)[: 0 if is_file_match else 2]:
            statements[f"the line {source.lines[row].strip()[:80]}"] = source.get_range(
                source.find_statement(row)
            )
    subject = await _choose_subject(step, "Delete", *statements)
    if isinstance(subject, SourceLocation):
        path = subject.source.path
        texts = await asyncio.to_thread(
            delete_definition, await _read_code(step), path, subject.qualified_name
        )
        yield Candidate(texts, f"I deleted {subject.title}.")
    elif statement := statements.get(subject):
        await show_location(step, statement)
        result = statement.source.splice(statement.rows.start, statement.rows.stop, [])
        yield Candidate({result.path: result.text}, f"I removed {subject} from `{result.path}`.", target)
        async for candidate in generate_edits(step):
            yield candidate
    else:
        yield Candidate({subject: None}, f"I deleted `{subject}`.")


def _read_licence_header(step: Step) -> str:
    """For a request without the header's text. The licence is never the model's choice."""
    for manifest in read_sources(step.turn.workspace, ["package.json", "pyproject.toml", "Cargo.toml"]):
        if match := re.search(r'(?m)^\s*"?license"?\s*[:=]\s*"([^"]+)"', manifest.text):
            return f"SPDX-License-Identifier: {match[1]}"
    raise StepError("Give the exact text of the header.")


async def generate_header(step: Step) -> AsyncGenerator[Candidate]:
    turn, localization = step.turn, step.localization
    paths = localization.named_paths
    if not paths:
        paths = [
            p for p in localization.paths if is_code(get_language(p)) and get_file_role(p) != "generated"
        ]
        words = re.findall(r"[\w.-]+(?:/[\w.-]+)*", localization.request)
        paths = [path for path in paths if any(path.startswith(f"{word}/") for word in words)] or paths
        if len(languages := sorted({get_language(path) for path in paths})) > 1:
            question = f"Request: {step.request}\nLanguage of the files?"
            language = await choose_option(turn, question, [*languages, _ALL_LANGUAGES])
            paths = [path for path in paths if language in (get_language(path), _ALL_LANGUAGES)]
    if len(paths) > _MAX_HEADER_FILES:
        raise StepError(
            f"That would change {len(paths):,} files; the limit is {_MAX_HEADER_FILES:,}. Name a directory."
        )
    line = (await write_text(turn, f"Request: {step.request}\nThe line to add?", "`", ["`", "\n"])).strip(
        ' "'
    )
    if not line or line.lstrip("#/*- ") not in step.request:
        line = await asyncio.to_thread(_read_licence_header, step)
    sources = await asyncio.to_thread(read_sources, turn.workspace, paths)
    texts = await asyncio.to_thread(add_header, {source.path: source.text for source in sources}, line)
    skipped = [f"`{path}`" for path in paths if path not in texts]
    summary = f"I put `{line}` at the top of {format_count(len(texts), 'file')}."
    yield Candidate(texts, summary + f" Skipped: {', '.join(skipped[:20])}." * bool(skipped))
