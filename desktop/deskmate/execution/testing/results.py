"""Typed results of a test run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

# Project-relative path to the file's whole new text, with LF endings. None deletes the file.
type FileTexts = Mapping[str, str | None]
type TestStatus = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class TestResult:
    """One test (`path::name`), a file that ran or failed as a whole (`path`), or the whole command."""

    __test__ = False  # not a test class, for pytest

    id: str
    status: TestStatus
    path: str  # empty for the whole command
    message: str = ""  # the assertion with its expected and actual values, or the exception
    frames: tuple[tuple[str, int], ...] = ()  # project path and line number, innermost last
    covered_lines: Mapping[str, frozenset[int]] = field(default_factory=dict)
    duration_seconds: float = 0
    timed_out: bool = False  # ended by a time or memory limit


@dataclass(frozen=True)
class TestReport:
    __test__ = False

    results: Mapping[str, TestResult]
    exit_code: int | None  # None if a limit ended the run
    output: str
    timed_out: bool  # a time, memory or output limit ended the run, so results may be missing
    duration_seconds: float

    @property
    def failures(self) -> list[TestResult]:
        """Never empty if the command failed or was ended."""
        return [result for result in self.results.values() if result.status == "failed"]

    def get_status(self, test_id: str) -> TestStatus | None:
        """Return the status of a test, or the worst status in a file or class. None if nothing ran."""
        if result := self.results.get(test_id):
            return result.status
        statuses = {result.status for result in self.results.values() if is_selected(result.id, test_id)}
        return next((status for status in ("failed", "passed", "skipped") if status in statuses), None)


def is_selected(test_id: str, selector: str) -> bool:
    """Return whether `selector` is `test_id`, or its directory, file, class or parametrized function."""
    return test_id == selector or test_id.startswith((f"{selector}::", f"{selector}[", f"{selector}/"))
