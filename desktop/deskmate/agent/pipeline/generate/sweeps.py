"""Candidates for whole files: every site of a pattern, or a new structure."""

import asyncio
import re
from collections.abc import AsyncGenerator, Sequence

from deskmate.agent.pipeline.generate.edits import show_location
from deskmate.agent.pipeline.generate.rewrites import validate_rewrite
from deskmate.agent.pipeline.generate.sites import SiteRewriter
from deskmate.agent.pipeline.localize import read_sources, remove_paths
from deskmate.agent.pipeline.plan import Candidate, Step, StepError, choose_intent
from deskmate.agent.pipeline.prompts import fence_code, get_profile, write_code
from deskmate.agent.pipeline.regions import CodeRegion
from deskmate.agent.prompting.tokens import count_tokens
from deskmate.formatting import format_count
from deskmate.syntax.languages import get_file_role, get_language, is_code
from deskmate.syntax.source_file import SourceFile

_TOKEN = re.compile(r"[\w$]+|(?<![\w*])[^\w\s.,:;()'\"`]++(?!\w)")  # a word, or an operator outside one
_MAX_SITES = 100
_FILE_SIZE_FACTOR = 3  # the most code lines in a restructured file, in regions
_MAX_INITIAL_SKIPS = 6  # then the model is taken to be unable to make the change
_EVERY_FUNCTION = "every function"


async def generate_restructuring(step: Step) -> AsyncGenerator[Candidate]:
    """The model rewrites one small file, with its comments. Every definition must remain."""
    localization, profile = step.localization, get_profile(step.turn)
    source = next((each for each in localization.sources if each.path in localization.named_paths), None)
    if source is None:
        raise StepError("Which file do you mean? Give its path.")
    location, max_lines = source.get_range(range(len(source.lines))), _FILE_SIZE_FACTOR * profile.region_lines
    if (line_count := len(source.get_code_rows(location.rows))) > max_lines:
        raise StepError(
            f"`{source.path}` has {line_count:,} lines of code, and this model can restructure {max_lines}. "
            "Move some definitions to another file first."
        )
    await show_location(step, location)
    max_tokens = 2 * count_tokens(source.text) + 120
    for temperature in profile.temperatures[:3]:
        shown = fence_code(location.text, source.language)
        question = f"{shown}\nRequest: {step.request}\n{step.failure_note}Changed code?"
        code = await write_code(step.turn, question, source.language, max_tokens, temperature)
        result = await asyncio.to_thread(validate_rewrite, source, SourceFile(source.path, f"{code}\n"))
        if code and result:
            yield Candidate({source.path: result.text}, f"I restructured {location.title}.", location)


async def generate_sweep(step: Step) -> AsyncGenerator[Candidate]:
    """Rewrite each site on its own. A site whose rewrites all fail verification is skipped and named."""
    turn, localization = step.turn, step.localization
    paths = localization.named_paths or [
        path for path in localization.paths if is_code(get_language(path)) and get_file_role(path) == "source"
    ]
    sources = await asyncio.to_thread(read_sources, turn.workspace, paths)
    words = dict.fromkeys(_TOKEN.findall(remove_paths(step.request)))
    rows_by_token = await asyncio.to_thread(_find_tokens, sources, [*words])
    intents = {f"replace each `{each}`": each for each in rows_by_token}
    intents["add something to each function"] = _EVERY_FUNCTION
    token = intents.get(await choose_intent(step, list(intents)) or "")
    sites = [
        (source, rows)
        for source in sources
        for rows in _find_sites(source, rows_by_token.get(token or "", {}).get(source.path), token)
    ]
    if not 0 < len(sites) <= _MAX_SITES:
        raise StepError(f"I found {len(sites)} places to change, and take 1 to {_MAX_SITES}. Name the files.")
    results: dict[str, SourceFile] = {}
    failed: list[tuple[SourceFile, range, int]] = []  # with the file's line count at that time
    rewriter = SiteRewriter(step, token or _EVERY_FUNCTION)
    for number, (original, rows) in enumerate(reversed(sites), 1):  # later rows first, so rows stay valid
        turn.report_step(f"Changing place {number} of {len(sites)}")
        source = results.get(original.path, original)
        if result := await rewriter.rewrite(CodeRegion(source, source.get_code_rows(rows))):
            results[source.path] = result
        else:
            failed.insert(0, (original, rows, len(source.lines)))
        if len(failed) == _MAX_INITIAL_SKIPS and not results:
            break
    skipped: list[str] = []
    for original, rows, line_count in failed:  # a later site may have found the replacement
        source = results.get(original.path, original)
        moved = [row + len(source.lines) - line_count for row in original.get_code_rows(rows)]
        if result := await rewriter.replace_token(CodeRegion(source, moved)):
            results[source.path] = result
        else:
            skipped.append(f"`{source.path}:{rows.start + 1}`")
    if results:
        summary = f"I changed {format_count(len(sites) - len(skipped), 'place')} of {len(sites)}."
        summary += f" Skipped: {', '.join(skipped)}." if skipped else ""
        yield Candidate({path: source.text for path, source in results.items()}, summary)


def _find_tokens(sources: Sequence[SourceFile], words: Sequence[str]) -> dict[str, dict[str, list[int]]]:
    """The rows, by path, on which each of `words` is a token of the code."""
    rows: dict[str, dict[str, list[int]]] = {}
    for source in sources:
        for node in source.nodes if any(word in source.text for word in words) else ():
            if not node.child_count and (text := (node.text or b"").decode(errors="replace")) in words:
                rows.setdefault(text, {}).setdefault(source.path, []).append(node.start_point.row)
    return rows


def _find_sites(source: SourceFile, rows: Sequence[int] | None, token: str | None) -> list[range]:
    if token == _EVERY_FUNCTION:
        return [location.rows for location in source.locations if location.is_function]
    sites: list[range] = []
    for row in rows or ():
        if not sites or row not in sites[-1]:
            statement = source.find_statement(row)
            overlaps = sites and statement.start < sites[-1].stop
            sites.append(range(row, row + 1) if overlaps or len(statement) > 12 else statement)
    return sites
