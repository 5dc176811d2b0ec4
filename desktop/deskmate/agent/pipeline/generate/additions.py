"""Candidates that add something: a definition, a file, a docstring or a line of documentation."""

import asyncio
import posixpath
import re
import textwrap
from collections.abc import AsyncGenerator, Sequence
from itertools import groupby

from deskmate.agent.pipeline.answers import describe_project, list_definitions
from deskmate.agent.pipeline.examples import extract_example
from deskmate.agent.pipeline.generate.rewrites import list_other_definitions
from deskmate.agent.pipeline.plan import Candidate, Step, StepError
from deskmate.agent.pipeline.prompts import fence_code, get_profile, write_code, write_text
from deskmate.agent.pipeline.regions import rank_rows, select_region
from deskmate.agent.pipeline.targets import choose_target
from deskmate.agent.prompting.tokens import truncate_end
from deskmate.errors import DeskmateError
from deskmate.refactoring.code_merge import merge_code
from deskmate.search.project_summary import read_instructions
from deskmate.syntax.source_file import SourceFile, SourceLocation, get_indent
from deskmate.syntax.symbol import Symbol

_MAX_INSTRUCTION_TOKENS = 80


async def generate_additions(step: Step) -> AsyncGenerator[Candidate]:
    localization = step.localization
    if localization.new_paths:
        async for candidate in generate_files(step):
            yield candidate
        return
    owner = localization.named_class
    named_sources = [each for each in localization.sources if each.path in localization.named_paths]
    source = (
        owner.source if owner else named_sources[0] if named_sources else (await choose_target(step)).source
    )
    if source.is_prose:
        yield Candidate(
            {source.path: (await extend_document(step, source, [])).text}, f"I extended `{source.path}`."
        )
        return
    members = [*owner.iterate_members()] if owner else source.locations
    called = [name for name in localization.code_names if f"{name}(" in step.request]
    names = [
        name
        for name in (*localization.new_members, *called, *localization.new_names)
        if all(name != each.name for each in members)
    ]
    name, context = next(iter(names), ""), _describe_neighbors(step, source, owner)
    symbol = Symbol(name, "method" if owner else "function", 1, 1, parent=owner.name if owner else None)
    step.example = await extract_example(step, SourceLocation(source, symbol))
    for temperature in get_profile(step.turn).temperatures:
        if result := await add_definition(step, source, owner, name, temperature, context):
            known = {each.qualified_name for each in source.locations}
            added = next(each for each in result.locations if each.qualified_name not in known)
            yield Candidate({result.path: result.text}, f"I added {added.title}.", added)


def _describe_neighbors(step: Step, source: SourceFile, owner: SourceLocation | None) -> str:
    if owner is None:
        named = [each for each in step.localization.named if each.name in step.localization.code_names]
        return "".join(f"{select_region(each, step.request, 12).markdown}\n" for each in named[:2])
    region = select_region(owner, step.request, get_profile(step.turn).region_lines)
    if region.rows[0] == source.get_code_rows(owner.rows)[0]:
        return f"{region.markdown}\n"
    members = [each for each in owner.iterate_members() if each.is_function]
    best_row = rank_rows(source, [row for each in members for row in each.rows], step.request)[:1]
    shown = [each for each in members if each.is_constructor or any(row in each.rows for row in best_row)]
    return "".join(f"{select_region(each, step.request, 12).markdown}\n" for each in shown)


async def add_definition(
    step: Step, source: SourceFile, owner: SourceLocation | None, name: str, temperature: float, context: str
) -> SourceFile | None:
    """`source` with the one definition that the model writes, or None if its reply has none that fits."""
    keywords = {
        "python": "def",
        "javascript": "function",
        "typescript": "function",
        "go": "func",
        "rust": "fn",
    }
    keyword = "" if owner and source.language != "python" else keywords.get(source.language, "")
    prefill = f"{keyword} {name}".strip() if keyword and not name[:1].isupper() else name * bool(owner)
    question = f"{await _describe_task(step, context)}Only the new code?"
    stop = ["\nprint(", "\nconsole.", "\n# ", "\n// "]  # usage examples would follow
    stop += list_other_definitions(step, prefill) if name and prefill else []
    code = await write_code(step.turn, question, source.language, 500, temperature, prefill, stop)
    if owner:
        body = textwrap.indent(code, "    ")
        code = (
            f"class {owner.name}:\n{body}"
            if source.language == "python"
            else f"class {owner.name} {{\n{body}\n}}"
        )
    return await asyncio.to_thread(_merge_new_symbol, source, SourceFile(source.path, code), owner, name)


def _merge_new_symbol(
    source: SourceFile, reply: SourceFile, owner: SourceLocation | None, name: str
) -> SourceFile | None:
    known = {each.qualified_name for each in source.locations}
    new = [each for each in reply.locations if each.name and each.qualified_name not in known]
    if not (added := next((each for each in new if each.name == name), new[0] if new else None)):
        return None
    wrapper = (reply.lines[:1], reply.lines[-1:] * (source.language != "python")) if owner else ([], [])
    try:
        text = merge_code(source.path, source.text, "\n".join([*wrapper[0], added.text, *wrapper[1]])).text
    except DeskmateError:
        return None
    if not owner and not added.name.startswith("_"):
        text = re.sub(r"(?m)^(module\.exports = \{[^}]*?[\w$])(?=,?\s*\})", rf"\1, {added.name}", text)
    return SourceFile(source.path, text)


async def generate_files(step: Step) -> AsyncGenerator[Candidate]:
    turn, localization = step.turn, step.localization
    if not (path := next(iter(localization.new_paths), None)):
        raise StepError("What should the new file be called?")
    empty, summary = SourceFile(path, ""), f"I wrote `{path}`."
    if empty.is_prose:
        facts = await asyncio.to_thread(describe_project, step)
        title = f"# {turn.project.root.name}\n\n" if empty.language == "markdown" else ""
        question = f"{facts}\nRequest: {step.request}\nText of {path}: one paragraph, only from these facts?"
        text = await write_text(turn, question, title, ["```", "\n\n#"], 160)
        text = text[: text.rfind(".") + 1] or text
        if posixpath.basename(path).lower() == "readme.md":  # facts, which a small model would garble
            definitions = await asyncio.to_thread(list_definitions, step)
            text += "\n\n## Main files\n" * bool(definitions) + "".join(f"\n- {line}" for line in definitions)
        yield Candidate({path: f"{title}{text.strip()}\n"}, summary)
        return
    functions = localization.new_functions
    context = _describe_neighbors(step, empty, None)
    for temperature in get_profile(turn).temperatures:
        if len(functions) == 1 and empty.language == "python":
            result = await add_definition(step, empty, None, functions[0], temperature, context)
            code = result.text if result else ""
        else:
            question = await _describe_task(step, context)
            code = await write_code(turn, f"{question}Content of {path}?", empty.language, 700, temperature)
        if code:
            yield Candidate({path: code.rstrip() + "\n"}, summary)


async def generate_docstring(step: Step) -> AsyncGenerator[Candidate]:
    target = await choose_target(step)
    source, region = target.source, select_region(target, step.request, 25)
    question = f"{region.markdown}\nRequest: {step.request}\nOne sentence that describes it?"
    if not source.is_code or not (
        sentence := (await write_text(step.turn, question, '"""', ['"""', "\n"])).strip()
    ):
        raise StepError(f"I could not describe {target.title}.")
    bodies = (
        node for node in source.nodes if node.type == "block" and node.start_point.row in target.rows[1:]
    )
    if source.language == "python" and (body := next(bodies, None)):
        row = body.start_point.row
        replaced = source.find_statement(row) if row in source.comment_rows else range(row, row)
        line = f'{get_indent(source.lines[row])}"""{sentence}"""'
    else:
        replaced = range(target.rows.start, target.rows.start)
        form = {"rust": "/// {}", "go": "// {}", "ruby": "# {}", "shell": "# {}"}.get(
            source.language, "/** {} */"
        )
        line = get_indent(source.lines[replaced.start]) + form.format(sentence)
    result = source.splice(replaced.start, replaced.stop, [line])
    yield Candidate({source.path: result.text}, f"I described {target.title}.", target)


async def extend_document(step: Step, document: SourceFile, targets: Sequence[SourceLocation]) -> SourceFile:
    """Add a row to the table, or a paragraph after the paragraph, that best matches the request and code."""
    runs = groupby(range(len(document.lines)), key=lambda row: bool(document.lines[row].strip()))
    paragraphs = [[*rows] for is_text, rows in runs if is_text]
    terms = set(re.findall(r"\w{4,}", " ".join([step.request, *(each.text for each in targets)])))

    def count_terms(rows: list[int]) -> int:
        return len(terms.intersection(re.findall(r"\w{4,}", " ".join(document.lines[row] for row in rows))))

    rows = max(paragraphs, key=count_terms, default=[-1])
    end = rows[-1] + 1
    if document.lines and document.lines[end - 1].startswith("|"):
        table = fence_code("\n".join(document.lines[row] for row in dict.fromkeys([rows[0], rows[-1]])))
        row = await write_text(
            step.turn, f"{table}\nRequest: {step.request}\nThe new table row?", "|", ["\n"]
        )
        return document.splice(end, end, [f"|{row}"])
    while sum(line.lstrip().startswith("```") for line in document.lines[:end]) % 2 and end < len(
        document.lines
    ):
        end += 1
    question = f"Request: {step.request}\nOne sentence for {document.path} that documents this for users?"
    prefill = f"`{step.localization.new_names[0]}" if step.localization.new_names else ""
    sentence = await write_text(step.turn, question, prefill, ["\n"])
    return document.splice(end, end, ["", prefill + sentence])


async def _describe_task(step: Step, context: str) -> str:
    instructions = (await asyncio.to_thread(read_instructions, step.turn.workspace))[0]
    rules = instructions and f"Project rules: {truncate_end(instructions, _MAX_INSTRUCTION_TOKENS)}\n"
    return f"{rules}{context}Request: {step.request}\n{step.failure_note}"
