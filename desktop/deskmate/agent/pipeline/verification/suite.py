"""Run a project's tests on a change, and compare the results with the baseline."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Protocol

from deskmate.agent.pipeline.verification.change import Change
from deskmate.agent.pipeline.verification.result import VerificationResult, describe_failures, format_clause
from deskmate.agent.pipeline.verification.sandbox import SUITE_TIMEOUT_SECONDS
from deskmate.execution.testing.results import FileTexts, TestReport, TestResult

_QUICK_SECONDS = 1.5  # the most test time in the relevant tests; a suite that is faster runs whole
_MAX_RELEVANT_TESTS = 100
_SLOWDOWN_FACTOR = 3


class TestRunner(Protocol):
    def __call__(
        self,
        candidate: FileTexts,
        *,
        timeout_seconds: float,
        test_ids: Sequence[str] = (),
        coverage: bool = False,
        fail_fast: bool = False,
        test_timeout_seconds: float | None = None,
    ) -> Awaitable[TestReport]: ...


class Suite:
    """The tests of one state of the project, which is the baseline of all its candidates."""

    def __init__(self, run: TestRunner, report_progress: Callable[[str], None]) -> None:
        self._run = run
        self._report_progress = report_progress
        self._report: TestReport | None = None
        self._has_coverage = False
        self._flaky_ids: set[str] = set()
        self._rejecting_ids: set[str] = set()  # tests that a candidate broke, which do pass at the baseline

    async def get_baseline(self, texts: FileTexts, coverage: bool = False) -> TestReport:
        """A failure that does not repeat is flaky, and is reported as skipped."""
        if self._report and (self._has_coverage or not coverage):
            return self._report
        self._report_progress("Running the tests for a baseline")
        report = await self._run(texts, coverage=coverage, timeout_seconds=SUITE_TIMEOUT_SECONDS)
        self._report, self._has_coverage = report, coverage
        failed_ids = [each.id for each in report.failures if each.path and not each.timed_out]
        if failed_ids and _find_passed(await self.run_tests(texts, failed_ids), failed_ids):
            # A test that depends on the others passes in isolation too, so only the suite can decide.
            self._flaky_ids |= _find_passed(await self.run_tests(texts), failed_ids)
            flaky = {name: replace(report.results[name], status="skipped") for name in self._flaky_ids}
            self._report = replace(report, results={**report.results, **flaky})
        return self._report

    async def run_tests(
        self, texts: FileTexts, test_ids: Sequence[str] = (), fail_fast: bool = False
    ) -> TestReport:
        """The timeouts are multiples of the baseline's durations."""
        assert self._report
        results, selected_ids = self._report.results, {*test_ids}
        is_known = bool(selected_ids) and selected_ids <= results.keys()
        selected = [each for each in results.values() if not is_known or each.id in selected_ids]
        slowest_seconds = max((each.duration_seconds for each in selected if not each.timed_out), default=0)
        test_seconds = max(1 if is_known else 3, _SLOWDOWN_FACTOR * slowest_seconds)
        loop_count = 0 if fail_fast else sum(each.timed_out for each in selected)
        looped_seconds = sum(each.duration_seconds for each in results.values() if each.timed_out)
        suite_seconds = max(self._report.duration_seconds - looped_seconds, 0)
        # Python tests have their own limit in CPU time, so the wall time can allow for a slow start.
        startup_seconds = 15 if any(each.path.endswith(".py") for each in selected) else 2
        timeout_seconds = (
            startup_seconds
            + _SLOWDOWN_FACTOR * suite_seconds
            + (1 + _SLOWDOWN_FACTOR * loop_count) * test_seconds
        )
        return await self._run(
            texts,
            test_ids=test_ids,
            fail_fast=fail_fast,
            timeout_seconds=min(timeout_seconds, 2 * SUITE_TIMEOUT_SECONDS),
            test_timeout_seconds=test_seconds,
        )

    async def compare(self, change: Change, target_ids: Sequence[str]) -> VerificationResult:
        """Run `target_ids`, the relevant tests and then the suite, up to the first stage that fails."""
        baseline = await self.get_baseline(change.baseline)
        is_slow = baseline.timed_out and baseline.duration_seconds >= SUITE_TIMEOUT_SECONDS
        is_quick = baseline.duration_seconds <= _QUICK_SECONDS
        relevant_ids = [] if is_quick else await asyncio.to_thread(self._select_relevant, change, baseline)
        selection = list(dict.fromkeys([*target_ids, *relevant_ids, *change.new_test_paths]))
        if is_slow and not selection:
            return VerificationResult(untested_reason=f"the suite takes over {SUITE_TIMEOUT_SECONDS} s")
        if selection and not is_quick:
            self._report_progress("Running the relevant tests")
            result = await self._compare_selection(change, baseline, selection, target_ids)
            if is_slow:
                note = f"only the relevant tests ran, as the suite takes over {SUITE_TIMEOUT_SECONDS} s"
                return replace(result, notes=(*result.notes, note))
            if not result.passed:
                return result
        self._report_progress("Running the test suite")
        return await self._compare_selection(change, baseline, (), target_ids)

    def _select_relevant(self, change: Change, baseline: TestReport) -> list[str]:
        """Tests in a changed file are left to the suite, since their ids may no longer exist."""
        tests = [
            each
            for each in baseline.results.values()
            if each.status == "passed" and each.path and each.path not in change.texts
            if each.id in self._rejecting_ids or change.is_relevant(each)
        ]
        tests.sort(key=lambda each: (each.id not in self._rejecting_ids, each.duration_seconds))
        selected, total_seconds = [], 0.0
        for test in tests[:_MAX_RELEVANT_TESTS]:
            if total_seconds > _QUICK_SECONDS:
                break
            selected.append(test.id)
            total_seconds += test.duration_seconds
        return selected

    async def _compare_selection(
        self, change: Change, baseline: TestReport, selection: Sequence[str], target_ids: Sequence[str]
    ) -> VerificationResult:
        # Otherwise each test that reaches a loop would run into its own timeout.
        fail_fast = bool(selection) or baseline.duration_seconds <= _QUICK_SECONDS
        report = await self.run_tests(change.candidate, selection, fail_fast)
        is_new_loop = any(
            each.timed_out and not _has_failed(baseline, each, change) for each in report.failures
        )
        if fail_fast and report.failures and not is_new_loop:
            report = await self.run_tests(change.candidate, selection)
        regressions = self._find_regressions(change, baseline, report, selection)
        unmet_ids = [name for name in target_ids if not _is_fixed(report, baseline, name)]
        if regressions and not unmet_ids:
            regressions = await self._confirm_regressions(change, baseline, regressions, selection)
        if not selection and not regressions:
            for path in change.new_test_paths:  # the test command may not collect it
                if not report.get_status(path) and any(each.path for each in report.results.values()):
                    regressions += (await self.run_tests(change.candidate, [path])).failures
        excluded_ids = self._flaky_ids | {each.id for each in regressions}
        failures = [each for each in report.failures if each.id not in excluded_ids]
        stable = [each for each in report.results.values() if each.id not in self._flaky_ids]
        passed = [each for each in stable if each.status == "passed" and each.path]
        fixed_ids = [each.id for each in passed if _has_failed(baseline, each, change)]
        known_ids = {each.id for each in passed if each.id in baseline.results} - {*fixed_ids}
        unmet = [each for each in failures if each.id in unmet_ids] or failures
        unmet = unmet or [TestResult(name, "failed", "", "The test was not run.") for name in unmet_ids]
        notes = [format_clause(len(self._flaky_ids), "flaky test", "is ignored", "are ignored")]
        for each in report.results.values():
            if not each.path and each.status == "passed":
                notes.append(f"`{each.id}` {'now' if baseline.failures else 'still'} passes")
        result = VerificationResult(
            describe_failures([*(unmet if unmet_ids else ()), *regressions]),
            fixed_tests=tuple(fixed_ids),
            added_tests=tuple(
                each.id for each in passed if each.id not in known_ids and each.id not in fixed_ids
            ),
            broken_tests=tuple(each.id for each in regressions),
            still_failing_tests=tuple(each.id for each in failures),
            passing_count=len(known_ids),
            notes=tuple(filter(None, notes)),
        )
        if result.passed and failures and not (passed or any(each.path for each in failures)):
            return VerificationResult(untested_reason=f"`{failures[0].id}` fails with and without the change")
        if result.passed and (failure := await self._find_bypassed_test(change, baseline, report, selection)):
            return replace(
                result, failure=failure, fixed_tests=(), changed_tests=tuple(change.protected_paths)
            )
        return result

    def _find_regressions(
        self, change: Change, baseline: TestReport, report: TestReport, selection: Sequence[str]
    ) -> list[TestResult]:
        """Return the new failures, or else the passing tests that no longer run in unchanged files."""
        moved_names = {
            each.id.partition("::")[2]
            for each in baseline.failures
            if change.texts.get(each.path, ("", ""))[1] is None
        }
        regressions = [
            each
            for each in report.failures
            if not _has_failed(baseline, each, change)
            and (each.id.partition("::")[2] or each.id) not in moved_names
        ]
        if not (regressions or selection):
            ran = {each.id.partition("[")[0] for each in report.results.values() if each.status != "skipped"}
            regressions = [
                replace(each, status="failed", message="The test no longer runs.")
                for each in baseline.results.values()
                if each.status == "passed" and each.path and each.path not in change.texts
                if each.id.partition("[")[0] not in ran
            ]
        return [each for each in regressions if each.id not in self._flaky_ids]

    async def _confirm_regressions(
        self, change: Change, baseline: TestReport, regressions: list[TestResult], selection: Sequence[str]
    ) -> list[TestResult]:
        """Drop the flaky failures. A test that the change adds or alters must pass on every run."""
        suspect_ids = [
            each.id
            for each in regressions
            if not each.timed_out and each.path not in change.texts
            if each.id in baseline.results or baseline.timed_out
        ]
        if not suspect_ids or self._rejecting_ids.intersection(suspect_ids):
            return regressions
        self._report_progress("Repeating the failed tests")
        repeated = await self.run_tests(change.candidate, selection)
        self._flaky_ids |= _find_passed(repeated, suspect_ids)
        if suspect_ids := [name for name in suspect_ids if name not in self._flaky_ids]:
            old_ids = suspect_ids[:_MAX_RELEVANT_TESTS]
            passed_ids = _find_passed(await self.run_tests(change.baseline, old_ids), old_ids)
            if not passed_ids:  # they may depend on other tests
                rerun = await self.run_tests(change.baseline)
                passed_ids = _find_passed(rerun, suspect_ids)
                failed_ids = {each.id for each in rerun.failures if not each.timed_out}
                # A test that a timeout kept from running has not been shown to be flaky.
                self._flaky_ids |= (
                    {*suspect_ids} & failed_ids if rerun.timed_out else {*suspect_ids} - passed_ids
                )
            self._rejecting_ids |= passed_ids
        return [each for each in regressions if each.id not in self._flaky_ids]

    async def _find_bypassed_test(
        self, change: Change, baseline: TestReport, report: TestReport, selection: Sequence[str]
    ) -> str:
        """Describe a failure that is gone only because a test or its configuration was changed."""
        failed_names = {each.id.partition("::")[2] or each.id for each in report.failures}
        gone_ids = [
            each.id
            for each in baseline.failures
            if (each.id.partition("::")[2] or each.id) not in failed_names
            and (each.path or not change.new_test_paths)
            and (not selection or each.id in selection)
        ]
        if not (gone_ids and change.protected_paths):
            return ""
        restored = {path: change.texts[path][0] for path in change.protected_paths}
        rerun = await self.run_tests({**change.candidate, **restored}, selection)
        if bypassed_id := next((name for name in gone_ids if not _is_fixed(rerun, baseline, name)), None):
            paths = ", ".join(change.protected_paths)
            return f"{bypassed_id} still fails without the change to {paths}. Fix the code, not the test."
        return ""


def _find_passed(report: TestReport, test_ids: Sequence[str]) -> set[str]:
    return {name for name in test_ids if report.get_status(name) == "passed"}


def _is_fixed(report: TestReport, baseline: TestReport, test_id: str) -> bool:
    """The result of a whole command has no counterpart once the command reports single tests."""
    is_command = test_id in baseline.results and not baseline.results[test_id].path
    return not report.failures if is_command else report.get_status(test_id) == "passed"


def _has_failed(baseline: TestReport, test: TestResult, change: Change) -> bool:
    """Return whether `test` failed at the baseline: itself, or with its file or the whole command."""
    if known := baseline.results.get(test.id) or baseline.results.get(test.path):
        return known.status == "failed"
    has_test_results = any(each.path for each in baseline.results.values())
    return bool(baseline.failures) and not has_test_results and test.path not in change.texts
