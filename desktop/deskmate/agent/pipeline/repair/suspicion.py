"""Select the failing tests that a request is about, and rank the lines that may cause them."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from deskmate.agent.pipeline.localize import read_sources
from deskmate.agent.pipeline.plan import Step
from deskmate.execution.testing.results import TestReport, TestResult
from deskmate.syntax.languages import get_file_role
from deskmate.syntax.source_file import SourceFile, SourceLocation

_MAX_SUSPICIOUS_LINES = 40

type Line = tuple[SourceFile, int]  # a file and a row


def _get_named_functions(step: Step) -> list[SourceLocation]:
    localization = step.localization
    return [each for each in localization.named if each.is_function and each.name in localization.code_names]


def select_failures(step: Step, failures: list[TestResult]) -> list[TestResult]:
    """Where the request names code or has a traceback, failures that do not run that code are unrelated."""
    lines = {(each.source.path, row + 1) for each in _get_named_functions(step) for row in each.rows}
    lines |= {(source.path, row + 1) for source, row in step.localization.frames}
    return [
        failure
        for failure in failures
        if not (lines and failure.covered_lines)
        or any(line in failure.covered_lines.get(path, ()) for path, line in lines)
    ]


def rank_suspicious_lines(step: Step, baseline: TestReport, failures: Sequence[TestResult]) -> list[Line]:
    """Blocking. By the Ochiai coefficient: lines that many failing and few passing tests execute."""
    counts: dict[str, Counter[tuple[str, int]]] = {"failed": Counter(), "passed": Counter()}
    passes = [result for result in baseline.results.values() if result.status == "passed"]
    for result in [*failures, *passes]:
        covered = ((path, line) for path, lines in result.covered_lines.items() for line in lines)
        counts[result.status].update({*covered, *result.frames})
    failed, passed = counts["failed"], counts["passed"]
    paths = [path for path, _ in failed if get_file_role(path) == "source"]
    sources = {source.path: source for source in read_sources(step.turn.workspace, paths)}
    named = _get_named_functions(step)
    # Where the request names the faulty function, one that a test calls beside it only checks its result.
    tests = "".join(each.text for each in read_sources(step.turn.workspace, [each.path for each in failures]))
    oracles = set(re.findall(r"([\w$]+)\(", tests)) if named else set()
    innermost = {failure.frames[-1] for failure in failures if failure.frames}
    scores: dict[Line, float] = {}
    for (path, line), count in failed.items():
        source = sources.get(path)
        if source and line <= len(source.lines) and source.get_code_rows([line - 1]):
            score = count / math.sqrt(len(failures) * (count + passed[path, line]))
            is_named = any(each.source.path == path and line - 1 in each.rows for each in named)
            if not is_named and source.find_location(line - 1).name in oracles:
                continue
            is_in_function = source.find_location(line - 1).is_function
            scores[source, line - 1] = (
                score * (1 + is_named) * (1 + is_in_function) + ((path, line) in innermost) / 10
            )
    if not scores:  # a test command without coverage
        locations = [each for each in step.localization.ranked if get_file_role(each.source.path) == "source"]
        return [(each.source, row) for each in locations[:2] for row in each.source.get_code_rows(each.rows)]
    return sorted(scores, key=lambda line: (-scores[line], line[0].path, line[1]))[:_MAX_SUSPICIOUS_LINES]
