"""The outcome of verifying a candidate, and its wording for the user and the model."""

from dataclasses import dataclass

from deskmate.agent.prompting.tokens import truncate_middle
from deskmate.diagnostics.diagnostic import Diagnostic
from deskmate.execution.testing.results import TestResult
from deskmate.formatting import format_count, format_list


@dataclass(frozen=True)
class VerificationResult:
    failure: str = ""  # why the candidate is rejected: short text for the model's next attempt
    untested_reason: str = ""
    diagnostics: tuple[Diagnostic, ...] | None = None  # None if no checker applies
    fixed_tests: tuple[str, ...] = ()
    added_tests: tuple[str, ...] = ()
    broken_tests: tuple[str, ...] = ()
    still_failing_tests: tuple[str, ...] = ()
    passing_count: int = 0  # tests that pass both without and with the candidate
    changed_tests: tuple[str, ...] = ()  # paths of existing tests and test configuration
    notes: tuple[str, ...] = ()  # further clauses of the summary
    base_revision_id: str | None = None

    @property
    def passed(self) -> bool:
        return not self.failure

    @property
    def is_tested(self) -> bool:
        return not self.untested_reason

    @property
    def summary(self) -> str:
        clauses = [
            self.untested_reason and f"not tested: {self.untested_reason}",
            format_clause(len(self.broken_tests), "test", "now fails", "now fail"),
            format_clause(len(self.fixed_tests), "failing test", "now passes", "now pass"),
            format_clause(len(self.added_tests), "new test", "passes", "pass"),
        ]
        for count, verbs in (
            (self.passing_count, ("still passes", "still pass")),
            (len(self.still_failing_tests), ("still fails", "still fail")),
        ):
            clauses.append(format_clause(count, "" if any(clauses) else "test", *verbs))
        clauses += self.notes
        if self.changed_tests:
            clauses.append(f"changes existing tests in {format_list(self.changed_tests)}")
        if self.diagnostics is not None:
            count = len(self.diagnostics)
            clauses.append(format_count(count, "new diagnostic") if count else "no new diagnostics")
        return "; ".join(filter(None, clauses))


def format_clause(count: int, noun: str, singular_verb: str, plural_verb: str) -> str:
    """Return "" if `count` is 0."""
    subject = format_count(count, noun) if noun else f"{count:,}"
    return f"{subject} {singular_verb if count == 1 else plural_verb}" if count else ""


def describe_failures(failures: list[TestResult]) -> str:
    lines = [f"{each.id} fails: {truncate_middle(each.message.strip(), 120)}" for each in failures[:3]]
    return "\n".join([*lines, format_clause(len(failures[3:]), "more test", "fails", "fail")]).strip()
