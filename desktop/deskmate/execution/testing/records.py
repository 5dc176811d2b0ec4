"""Convert the records that a test framework wrote in the sandbox to a `TestReport`."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel

from deskmate.execution.output import strip_terminal_codes
from deskmate.execution.testing.frames import parse_stack_frames
from deskmate.execution.testing.frameworks import Framework
from deskmate.execution.testing.results import TestReport, TestResult, is_selected
from deskmate.execution.testing.server import JobResult
from deskmate.project.secrets import redact_secrets

MAX_MESSAGE_LENGTH = 800
_LIMIT_MESSAGE = "The test exceeded its {} limit. It may be in an infinite loop."

# "started" is final only if the process died. "crashed" is a failure known from an exit code alone.
type _Status = Literal["started", "collected", "passed", "failed", "skipped", "crashed"]


class _Record(BaseModel):
    id: str
    status: _Status | None = None
    message: str = ""
    trace: str = ""
    covered: dict[str, frozenset[int]] = {}
    seconds: float = 0
    timed_out: bool = False


def build_report(
    job: JobResult, framework: Framework, default_id: str, selectors: Sequence[str], paths: Collection[str]
) -> TestReport:
    """`default_id` names the result of the whole process. `paths` holds the project's files."""
    output = redact_secrets(strip_terminal_codes(job.output))
    records, coverage = _merge_records(_read_records(job, framework))
    failed_paths = {_get_path(r.id) for r in records.values() if r.status in ("failed", "started")}
    has_failure = any(record.status not in ("passed", "skipped") for record in records.values())
    if not records or (job.exit_code != 0 and not has_failure):
        status: _Status = "passed" if job.exit_code == 0 else "crashed"
        records[default_id] = _Record(id=default_id, status=status, timed_out=bool(job.exceeded_limit))
    results = {}
    for test_id, record in records.items():
        if record.status == "crashed" and test_id in failed_paths:  # its failed test explains the exit code
            continue
        path = _get_path(test_id)
        covered = coverage.get(test_id) or coverage.get(path, {})
        result = TestResult(
            test_id,
            record.status if record.status in ("passed", "skipped") else "failed",
            path if path in paths else "",
            covered_lines={name: lines for name, lines in covered.items() if lines and name in paths},
            duration_seconds=record.seconds,
        )
        if result.status == "failed":
            timed_out = record.timed_out or (record.status == "started" and bool(job.exceeded_limit))
            message, trace = record.message, record.trace
            if record.status != "failed":
                message, trace = output[-MAX_MESSAGE_LENGTH:] or f"Exit code {job.exit_code}.", output
            if timed_out:
                message = _LIMIT_MESSAGE.format(job.exceeded_limit or "time")
            message = redact_secrets(strip_terminal_codes(message))[:MAX_MESSAGE_LENGTH]
            frames = tuple(parse_stack_frames(strip_terminal_codes(trace), paths))
            result = replace(result, message=message, frames=frames, timed_out=timed_out)
        results[test_id] = result
    # A Node.js test that loops can only be stopped together with its file's process.
    is_aborted = framework == "node" and any(result.timed_out for result in results.values())
    report = TestReport(
        results, job.exit_code, output, is_aborted or bool(job.exceeded_limit), job.duration_seconds
    )
    has_test_ids = any(result.path for result in results.values()) or "::" in "".join(selectors)
    return _apply_selection(report, selectors) if selectors and has_test_ids else report


def _get_path(test_id: str) -> str:
    return test_id.partition("::")[0]


def _apply_selection(report: TestReport, selectors: Sequence[str]) -> TestReport:
    """Drop tests that ran only because they share a file. A selected test that never ran has failed."""
    results = {
        test_id: result
        for test_id, result in report.results.items()
        if not result.path or any(is_selected(test_id, s) or is_selected(s, test_id) for s in selectors)
    }
    if not any(result.status == "failed" for result in results.values()):
        for selector in selectors:
            if not report.get_status(selector):
                results[selector] = TestResult(
                    selector, "failed", _get_path(selector), "The test was not run."
                )
    has_failure = any(result.status == "failed" for result in results.values())
    exit_code = None if report.exit_code is None else (report.exit_code or 1) if has_failure else 0
    return replace(report, results=results, exit_code=exit_code)


def _merge_records(
    records: Iterator[_Record],
) -> tuple[dict[str, _Record], dict[str, dict[str, frozenset[int]]]]:
    """Return the final record and the covered lines, by test id. The first failure of an id is kept."""
    merged: dict[str, _Record] = {}
    coverage: dict[str, dict[str, frozenset[int]]] = {}
    for record in records:
        covered = coverage.setdefault(record.id, {})
        covered |= {path: lines.union(covered.get(path, ())) for path, lines in record.covered.items()}
        if record.status and (record.id not in merged or merged[record.id].status != "failed"):
            merged[record.id] = record
    return {name: record for name, record in merged.items() if record.status != "collected"}, coverage


def _read_records(job: JobResult, framework: Framework) -> Iterator[_Record]:
    """Project code can write anything to the file. After an invalid record, the exit code decides."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        if framework == "mocha":
            yield from _read_mocha_report(job)
        elif framework in ("jest", "vitest"):
            yield from _read_jest_report(job)
        else:
            yield from map(_Record.model_validate_json, job.records.split("\n")[:-1])


def _read_jest_report(job: JobResult) -> Iterator[_Record]:
    for file in json.loads(job.records)["testResults"]:
        path = file["name"].removeprefix(f"{job.root}/")
        for test in file["assertionResults"]:
            trace = "\n".join(test.get("failureMessages") or ())
            yield _Record(
                id="::".join((path, *filter(None, test["ancestorTitles"]), test["title"])),
                status=test["status"] if test["status"] in ("passed", "failed") else "skipped",
                message=trace.partition("\n    at ")[0],
                trace=trace,
            )
        if file["status"] == "failed" and all(t["status"] != "failed" for t in file["assertionResults"]):
            yield _Record(id=path, status="failed", message=file["message"], trace=file["message"])


def _read_mocha_report(job: JobResult) -> Iterator[_Record]:
    report = json.loads(job.records)
    for key, status in (("passes", "passed"), ("pending", "skipped"), ("failures", "failed")):
        for test in report[key]:
            error, path = test["err"], test.get("file", "").removeprefix(f"{job.root}/")
            values = [f"{name}: {error[name]}" for name in ("actual", "expected") if name in error]
            message = "\n".join((error.get("message", ""), *values))
            test_id, trace = f"{path}::{test['fullTitle']}", error.get("stack", "")
            yield _Record(id=test_id, status=status, message=message, trace=trace)  # type: ignore[arg-type]
