"""Candidates for failing tests or a traceback, located by coverage and stack frames."""

import asyncio
import re
import textwrap
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from itertools import islice

from deskmate.agent.pipeline.examples import extract_reproducer
from deskmate.agent.pipeline.generate.edits import generate_edits, show_location
from deskmate.agent.pipeline.generate.rewrites import rewrite_region
from deskmate.agent.pipeline.localize import find_constants, read_sources
from deskmate.agent.pipeline.minimization import minimize_candidate
from deskmate.agent.pipeline.plan import Action, Candidate, Step, StepError
from deskmate.agent.pipeline.prompts import get_profile, write_code
from deskmate.agent.pipeline.regions import CodeRegion, select_region
from deskmate.agent.pipeline.repair.history import list_reversions
from deskmate.agent.pipeline.repair.mutations import generate_mutations
from deskmate.agent.pipeline.repair.suspicion import Line, rank_suspicious_lines, select_failures
from deskmate.agent.pipeline.repair.syntax import repair_syntax
from deskmate.agent.pipeline.verify import get_verifier
from deskmate.agent.prompting.tokens import truncate_middle
from deskmate.execution.testing.frames import remove_frames
from deskmate.execution.testing.results import FileTexts, TestResult
from deskmate.syntax.check import find_syntax_error
from deskmate.syntax.languages import get_file_role
from deskmate.syntax.source_file import SourceFile, SourceLocation

_MUTATION_SECONDS = 30
_DRAFT_MUTATION_SECONDS = 4
_MAX_DRAFTS = 6
_MAX_FUNCTIONS = 3
_MAX_FILTER_TESTS = 5

type _Mutant = tuple[SourceFile, str]  # a file and its mutated text


async def generate_repairs(step: Step) -> AsyncGenerator[Candidate]:
    localization = step.localization
    baseline = await get_verifier(step.turn).get_baseline(coverage=True)
    failures = select_failures(step, baseline.failures) if baseline else []
    step.target_test_ids = [failure.id for failure in failures]
    lines = (
        await asyncio.to_thread(rank_suspicious_lines, step, baseline, failures)
        if baseline and failures
        else []
    )
    frames = [frame for frame in localization.frames if get_file_role(frame[0].path) == "source"]
    for source in dict.fromkeys(source for source, _ in [*frames, *lines[:1]]):
        if find_syntax_error(source.path, source.text.encode(errors="replace")):
            for text in await asyncio.to_thread(list, islice(repair_syntax(source.path, source.text), 5)):
                yield Candidate({source.path: text}, f"I repaired the syntax of `{source.path}`.")
        elif (texts := await step.complete_imports({source.path: source.text}))[source.path] != source.text:
            yield Candidate(texts, f"I added the missing imports to `{source.path}`.")
    if failures and lines:
        async for candidate in _repair_failures(step, [*frames[:1], *lines], failures):
            yield candidate
    elif frames:
        async for candidate in _repair_frame(step, *frames[0]):
            yield candidate
    elif localization.named or localization.named_paths or localization.selection:
        step.action, step.target_test_ids = Action.EDIT, ()
        async for candidate in generate_edits(step):
            yield candidate
    elif baseline is None:
        raise StepError("I could not run the tests. Paste the error, or name the function that is wrong.")
    else:
        raise StepError("I found no code that the failing tests run." if failures else "No test fails.")


async def _repair_failures(
    step: Step, lines: Sequence[Line], failures: Sequence[TestResult]
) -> AsyncGenerator[Candidate]:
    """The cheapest source first: lines from recent commits, mutations, then the model."""
    rows_by_source = {source: [row for each, row in lines if each is source] for source, _ in lines}
    for source, rows in list(rows_by_source.items())[:_MAX_FUNCTIONS]:
        for commit, text in await asyncio.to_thread(list_reversions, step.turn.project.root, source, rows):
            if await _passes_failing_tests(step, {source.path: text}):
                yield _describe_repair(source, text, f" The lines are as in commit {commit}.")
    mutants = _list_mutants(rows_by_source, failures[0].message)
    seconds: float = _MUTATION_SECONDS
    async with aclosing(_write_repairs(step, lines, failures)) as attempts:
        while True:
            async for source, text in _search_mutants(step, mutants, seconds):
                yield _describe_repair(source, text)
            start_time = time.monotonic()
            try:
                candidate = await anext(attempts)
            except StopAsyncIteration:
                return
            # The remaining mutants get as much time as the model took, which depends on the machine.
            seconds = time.monotonic() - start_time
            if candidate:
                yield candidate


def _list_mutants(rows_by_source: Mapping[SourceFile, Sequence[int]], hints: str) -> Iterator[_Mutant]:
    for source, rows in rows_by_source.items():
        for text in generate_mutations(source.path, source.text, [row + 1 for row in rows], hints):
            yield source, text


async def _search_mutants(step: Step, mutants: Iterator[_Mutant], seconds: float) -> AsyncGenerator[_Mutant]:
    """Yield those that pass the failing tests. After `seconds`, the rest stay in `mutants`."""
    step.turn.report_step("Trying small changes against the failing tests")
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and (mutant := await asyncio.to_thread(next, mutants, None)):
        if await _passes_failing_tests(step, {mutant[0].path: mutant[1]}):
            yield mutant


async def _write_repairs(
    step: Step, lines: Sequence[Line], failures: Sequence[TestResult]
) -> AsyncGenerator[Candidate | None]:
    """Yield each attempt of the model, or None if it fails. One that fails is often a token from passing."""
    turn, profile = step.turn, get_profile(step.turn)
    tests = await asyncio.to_thread(read_sources, turn.workspace, [failure.path for failure in failures])
    rows_by_function: dict[SourceLocation, int] = {}
    # A function with many of the most suspicious lines holds the fault more often than one with the top line.
    weights = defaultdict[SourceLocation, float](float)
    for rank, (source, row) in enumerate(lines):
        rows_by_function.setdefault(location := source.find_location(row), row)
        weights[location] += 1 / (3 + rank)
    functions = sorted(rows_by_function.items(), key=lambda item: -weights[item[0]])[:_MAX_FUNCTIONS]
    await show_location(step, functions[0][0])
    attempts = [
        (write, location, row, temperature)
        for index, temperature in enumerate(profile.temperatures)
        for location, row in functions[: _MAX_FUNCTIONS if index < 2 else 1]
        for write in (_write_from_specification, _rewrite_with_evidence)
    ]
    drafts: list[SourceFile] = []
    for write, location, row, temperature in attempts:
        source = location.source
        reaching = [each for each in failures if row + 1 in each.covered_lines.get(source.path, ())]
        evidence = _describe_failure(reaching or failures, tests)
        region = select_region(location, evidence, profile.region_lines, row)
        if not (result := await write(step, location, region, evidence, temperature)) or result in drafts:
            yield None
            continue
        drafts.append(result)
        text = (await step.complete_imports({source.path: result.text}))[source.path] or ""
        if not await _passes_failing_tests(step, {source.path: text}):
            draft = SourceFile(source.path, text)
            rows = [row for row, line in enumerate(draft.lines) if line not in source.lines]
            mutants = _list_mutants({draft: rows}, evidence)
            async with aclosing(_search_mutants(step, mutants, _DRAFT_MUTATION_SECONDS)) as passing:
                _, text = await anext(passing, (draft, ""))
        if not text:
            yield None
        else:
            passes = partial(_passes_all_tests, step)
            texts = await minimize_candidate({source.path: source.text}, {source.path: text}, passes)
            yield _describe_repair(source, texts.get(source.path) or text)
        if len(drafts) == _MAX_DRAFTS:
            break
    if drafts and not await _passes_failing_tests(step, texts := {drafts[0].path: drafts[0].text}):
        yield Candidate(texts, "")  # verification fails, so it is offered as a draft


async def _passes_failing_tests(step: Step, texts: FileTexts) -> bool:
    report = await get_verifier(step.turn).run_tests(texts, step.target_test_ids[:_MAX_FILTER_TESTS])
    return report is not None and report.exit_code == 0


async def _passes_all_tests(step: Step, texts: FileTexts) -> bool:
    return (await get_verifier(step.turn).verify(texts, target_test_ids=step.target_test_ids)).passed


def _describe_repair(source: SourceFile, text: str, note: str = "") -> Candidate:
    pairs = enumerate(zip(source.lines, text.split("\n"), strict=False))
    location = source.find_location(next((row for row, (old, new) in pairs if old != new), 0))
    return Candidate({source.path: text}, f"I fixed {location.title}.{note}", location)


def _describe_failure(failures: Sequence[TestResult], tests: Iterable[SourceFile]) -> str:
    """The failing line and the message of the failure that takes the fewest tokens."""
    by_path, descriptions = {source.path: source for source in tests}, []
    for failure in failures[:_MAX_FILTER_TESTS]:
        parts = [
            by_path[path].lines[line - 1].strip()
            for path, line in failure.frames
            if path in by_path and line <= len(by_path[path].lines)
        ][-1:]
        # What follows an empty line or a diff marker only repeats the values.
        parts.append(re.split(r"\n(?:\n|[-+?] | +\w)", failure.message.strip())[0])
        descriptions.append("\n".join(truncate_middle(part, 80) for part in parts))
    return min(descriptions, key=len)


async def _write_from_specification(
    step: Step, location: SourceLocation, region: CodeRegion, evidence: str, temperature: float
) -> SourceFile | None:
    """Write a documented function anew. A model that is shown the faulty body tends to copy the fault."""
    source, rows = location.source, location.source.get_code_rows(location.rows)
    start = location.comment_start
    if not location.is_function or list(region.rows) != rows or len(rows) < 2:
        return None
    bodies = (
        node for node in source.nodes if node.type.endswith("block") and node.start_point.row >= rows[0]
    )
    body = next(bodies, None)
    statements = (node.start_point.row for node in (body.named_children if body else ()))
    body_row = next((row for row in statements if row in rows[1:]), rows[1])
    if sum(row in source.comment_rows for row in range(start, body_row)) < 2:
        return None
    assertion = evidence.partition("\n")[0]
    question = f"Write {location.name}. It must pass:\n{assertion}\nThe whole function?"
    # In the question, the documentation would be copied into the reply, which is slower than reading it.
    # A final line break would split the token that holds it together with the next line's indentation.
    prefill = truncate_middle("\n".join(source.reindent_rows(range(start, body_row), "")).rstrip(), 450)
    stop = ["\nprint(", "\nconsole.", "\n#", "\n//", "\nassert"]
    code = await write_code(step.turn, question, source.language, 400, temperature, prefill, stop)
    return region.merge_rewrite(code) if code else None


async def _rewrite_with_evidence(
    step: Step, location: SourceLocation, region: CodeRegion, evidence: str, temperature: float
) -> SourceFile | None:
    # A request that names no code says nothing that the failure does not.
    request = remove_frames(step.request) if step.localization.code_names else "Fix the bug."
    note = f"This code has a bug. The test fails:\n{evidence}"
    return await rewrite_region(replace(step, request=request), region, temperature, note=note)


async def _repair_frame(step: Step, source: SourceFile, row: int) -> AsyncGenerator[Candidate]:
    location = source.find_location(row)
    await show_location(step, location)
    step.example = await extract_reproducer(step)
    region = select_region(location, step.request, 12, row)
    constants = [" ".join(hit.text.split()) for hit in await find_constants(step.turn, region.text)]
    context = "".join(f"Defined elsewhere, and fixed: {textwrap.shorten(text, 90)}\n" for text in constants)
    # The outer frames cost more tokens than the code to change.
    step.request = remove_frames(step.request)
    for temperature in get_profile(step.turn).temperatures:
        failure = truncate_middle(step.failure.rpartition("\n")[2], 60)
        note = f"The error is raised by: {source.lines[row].strip()}\n{failure}"
        if result := await rewrite_region(step, region, temperature, context, note):
            yield Candidate({result.path: result.text}, f"I changed {location.title}.", location)
