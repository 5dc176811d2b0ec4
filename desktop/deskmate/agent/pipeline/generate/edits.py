"""Candidates that rewrite the symbols that a request is about."""

import asyncio
import re
from collections.abc import AsyncGenerator, Sequence

from deskmate.agent.pipeline.examples import extract_example
from deskmate.agent.pipeline.generate.additions import add_definition, extend_document
from deskmate.agent.pipeline.generate.parameters import (
    NewParameter,
    document_parameters,
    find_new_parameter,
    guard_statement,
)
from deskmate.agent.pipeline.generate.rewrites import accept_rewrite, rewrite_region
from deskmate.agent.pipeline.localize import contains_word
from deskmate.agent.pipeline.plan import Candidate, Step, StepError
from deskmate.agent.pipeline.prompts import choose_option, fence_code, get_profile, write_code
from deskmate.agent.pipeline.regions import CodeRegion, rank_rows, select_region
from deskmate.agent.pipeline.targets import choose_targets
from deskmate.syntax.source_file import SourceFile, SourceLocation


async def _rewrite_line(step: Step, region: CodeRegion) -> SourceFile | None:
    """A model that copies a region unchanged is asked for the one line to change."""
    source = region.source
    lines = {source.lines[row].strip(): row for row in rank_rows(source, region.rows, step.request)}
    question = f"{region.markdown}\nRequest: {step.request}\nWhich line must change?"
    line = await choose_option(step.turn, question, [*lines][:8])
    if line is None or len(region.rows) == 1:
        return None
    rows = source.find_statement(lines[line])
    is_part = len(rows) < 6 and source.get_code_rows(rows) != list(region.rows)
    return await rewrite_region(step, CodeRegion(source, rows if is_part else [lines[line]]))


async def _rewrite_value(step: Step, location: SourceLocation) -> SourceFile | None:
    """For a setting on one line, the model writes only the value."""
    region = CodeRegion(location.source, location.rows)
    key = re.match(rf""".*?{re.escape(location.name)}["']?\s*[=:]""", region.text)
    if not key or not location.name or location.is_function or len(location.rows) > 1:
        return None
    question = f"{region.markdown}\nRequest: {step.request}\nChanged code?"
    line = await write_code(step.turn, question, location.source.language, 100, 0, key[0], ["\n"])
    separator = region.text[-1] * (region.text[-1] in ",;")
    return await asyncio.to_thread(accept_rewrite, region, line.rstrip(",;") + separator) if line else None


async def _rewrite_symbol(
    step: Step, location: SourceLocation, temperatures: Sequence[float], context: str
) -> SourceFile | None:
    if not step.failure and (result := await _rewrite_value(step, location)):
        return result
    if not location.source.is_code:  # a key alone is easily wrapped in invented structure
        groups = (each for each in location.source.locations if location in each.iterate_members())
        location = next((each for each in groups if len(each.rows) <= 8), location)
    region = select_region(location, step.request, get_profile(step.turn).region_lines)
    if not region.rows:
        raise StepError(f"{location.title} has no code to change.")
    for index, temperature in enumerate(temperatures):
        if result := await rewrite_region(step, region, temperature, context):
            return result
        if index == 0 and (result := await _rewrite_line(step, region)):
            return result
    return None


async def _change_target(
    step: Step,
    location: SourceLocation,
    parameter: NewParameter | None,
    temperatures: Sequence[float],
    context: str,
) -> SourceFile | None:
    if not parameter or not (source := await asyncio.to_thread(parameter.add_to, location)):
        return await _rewrite_symbol(step, location, temperatures, context)
    if parameter.is_used_in(extended := _relocate(location, source)):  # it is only passed on
        return source
    if not step.failure and (guarded := await guard_statement(step, parameter, extended)):
        return guarded
    max_lines = get_profile(step.turn).region_lines
    region = select_region(location, step.request, max_lines)
    row = next(row for row in location.rows if source.lines[row] != location.source.lines[row])
    if row in region.rows:  # the reply starts with the new signature
        prefill = CodeRegion(source, [each for each in region.rows if each <= row]).text
    else:
        prefill, region = "", select_region(extended, step.request, max_lines)
    for temperature in temperatures:
        result = await rewrite_region(step, region, temperature, prefill=prefill)
        if result and parameter.is_used_in(_relocate(location, result)):
            return result
        step.failure = f"The code does not use {parameter.name}."
    return None


async def generate_edits(step: Step) -> AsyncGenerator[Candidate]:
    localization, temperatures = step.localization, get_profile(step.turn).temperatures
    targets = await choose_targets(step)
    for target in targets:
        await show_location(step, target)
    documents = [
        source
        for source in localization.sources
        if source.is_prose and source.path in localization.named_paths and targets[0].source.is_code
    ]
    document_texts: dict[str, str] = {}
    parameter = await find_new_parameter(step, targets)
    step.example = await extract_example(step, targets[0])
    # Callees first, so that their callers can be shown the new signature.
    ordered = sorted(targets, key=lambda each: sum(contains_word(each.text, t.name) for t in targets))
    checkpoint: tuple[dict[str, SourceFile], str] | None = None  # the state before the last target
    for attempt in range(len(temperatures)):
        sources, context, remaining = {each.source.path: each.source for each in targets}, "", ordered
        if checkpoint and attempt % 2 and not parameter:  # it is cheaper to rewrite only the last caller
            sources, context, remaining = dict(checkpoint[0]), checkpoint[1], ordered[-1:]
        elif len(targets) > 1 and (name := next(iter(localization.new_functions), None)):
            shown = "".join(f"{select_region(each, step.request, 20).markdown}\n" for each in targets[:2])
            source = await add_definition(step, targets[0].source, None, name, temperatures[attempt], shown)
            if source is None:
                continue
            sources[source.path], context = source, describe_symbol(source, name)
        for target in remaining:
            checkpoint = dict(sources), context
            location = _relocate(target, sources[target.source.path])
            result = await _change_target(step, location, parameter, temperatures[attempt:], context)
            if result is None:
                step.failure = step.failure or f"The model made no valid change to {target.title}."
                return
            if target.is_function:
                result = await document_parameters(step, _relocate(target, result))
            sources[result.path] = result
            context += describe_symbol(result, target.name, 1)
        texts = {path: source.text for path, source in sources.items()}
        unused = [name for name in localization.new_names if not any(name in t for t in texts.values())]
        if unused and attempt < len(temperatures) - 1 and "_" in unused[0].strip("_"):
            step.failure = f"The code does not use {unused[0]}."
            continue
        for document in documents:
            if document.path not in document_texts:
                document_texts[document.path] = (await extend_document(step, document, targets)).text
        titles = ", ".join(each.title for each in targets) + "".join(f", `{p}`" for p in document_texts)
        yield Candidate(texts | document_texts, f"I changed {titles}.", targets[0])


def _relocate(location: SourceLocation, source: SourceFile) -> SourceLocation:
    if source == location.source:
        return location
    return next(each for each in source.locations if each.qualified_name == location.qualified_name)


def describe_symbol(source: SourceFile, name: str, max_lines: int = 12) -> str:
    rows = next((source.get_code_rows(each.rows) for each in source.locations if each.name == name), [])
    code = CodeRegion(source, rows[:max_lines]).text
    return f"Already done:\n{fence_code(code, source.language)}\n" if code else ""


async def show_location(step: Step, location: SourceLocation) -> None:
    """Add a card for the code that the model is shown."""
    symbol = location.symbol
    await step.turn.call("read_file", path=location.source.path, start=symbol.start, end=symbol.end)
