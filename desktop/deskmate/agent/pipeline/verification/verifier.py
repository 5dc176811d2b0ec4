"""Verify candidates: static diagnostics first, then the example, the tests and the project's checks."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from deskmate.agent.pipeline.minimization import special_cases_test_inputs
from deskmate.agent.pipeline.verification.change import Change, load_change, read_optional_text
from deskmate.agent.pipeline.verification.result import VerificationResult
from deskmate.agent.pipeline.verification.sandbox import (
    SUITE_TIMEOUT_SECONDS,
    UnavailableError,
    VerificationSandbox,
)
from deskmate.agent.pipeline.verification.suite import Suite
from deskmate.agent.prompting.tokens import truncate_middle
from deskmate.agent.runtime.conversation_state import ConversationState
from deskmate.agent.transcript.events import StepStarted
from deskmate.changes.content import decode_file
from deskmate.changes.revision import Revision
from deskmate.diagnostics.check import find_new_diagnostics
from deskmate.diagnostics.diagnostic import DiagnosticsError
from deskmate.errors import DeskmateError
from deskmate.execution.testing.detection import find_test_command
from deskmate.execution.testing.frames import remove_frames
from deskmate.execution.testing.results import FileTexts, TestReport
from deskmate.project.encodings import load_encodings
from deskmate.search.project_summary import summarize_project
from deskmate.syntax.parsers import get_parser_language

_EXAMPLE_TIMEOUT_SECONDS = 10
_MAX_SCANNED_PATHS = 5000
_MAX_REPORTED_DIAGNOSTICS = 5


class Verifier:
    """One for each turn. It requests approval before its first run, and caches each baseline."""

    def __init__(self, conversation: ConversationState, is_manual: bool = False) -> None:
        """With `is_manual` the user has started the run, and a check fails even if it failed before."""
        self._is_manual = is_manual
        # By the ids of the base revision and of the verified revision.
        self.evidence: dict[tuple[str | None, str | None], VerificationResult] = {}
        self._conversation, self._workspace = conversation, conversation.workspace
        self._sandbox = VerificationSandbox(conversation, is_manual)
        self._test_command: str | None = None
        self._check_commands: list[str] | None = None
        self._suites: dict[str | None, Suite] = {}  # by the revision id of the baseline
        self._results: dict[object, VerificationResult] = {}

    async def get_baseline(self, coverage: bool = False) -> TestReport | None:
        """Return None if there are no tests, no sandbox or no approval."""
        with suppress(UnavailableError):
            await self._load_commands()
            return await self._get_suite(self._workspace.revision.id).get_baseline({}, coverage)
        return None

    async def run_tests(self, candidate: FileTexts, test_ids: Sequence[str]) -> TestReport | None:
        """A quick filter, which stops at the first failure."""
        with suppress(UnavailableError):
            if await self.get_baseline():
                return await self._get_suite(self._workspace.revision.id).run_tests(candidate, test_ids, True)
        return None

    async def run_example(self, candidate: FileTexts, language: str, code: str) -> TestReport | None:
        with suppress(UnavailableError):
            await self._load_commands()
            return await self._run_code(candidate, language, code, is_example=True)
        return None

    async def verify(
        self,
        candidate: FileTexts,
        *,
        target_test_ids: Sequence[str] = (),
        example: tuple[str, str] | None = None,
    ) -> VerificationResult:
        """`target_test_ids` must pass, and so must `example`, which is a language and its code."""
        revision_id = self._workspace.revision.id
        key = revision_id, frozenset(candidate.items()), tuple(target_test_ids), example
        if key not in self._results:
            change = await asyncio.to_thread(load_change, self._workspace, candidate, {})
            self._results[key] = await self._verify_change(change, revision_id, target_test_ids, example)
        return self._results[key]

    async def verify_pending(self, base: Revision) -> VerificationResult | None:
        """Verify the changes since `base`. Return None if neither tests nor check commands apply to them."""
        baseline = await asyncio.to_thread(self._load_baseline_texts, base)
        change = await asyncio.to_thread(load_change, self._workspace, {}, baseline)
        await self._load_commands(change)
        if not (self._is_manual or change.affects_code or (change.texts and self._check_commands)):
            return None
        return await self._verify_change(change, base.id, (), None)

    async def list_commands(self) -> list[str]:
        """Return the test command and the project's check commands."""
        await self._load_commands()
        return list(dict.fromkeys(filter(None, [self._test_command, *(self._check_commands or ())])))

    async def aclose(self) -> None:
        await self._sandbox.aclose()

    async def _verify_change(
        self, change: Change, base_id: str | None, target_ids: Sequence[str], example: tuple[str, str] | None
    ) -> VerificationResult:
        await self._load_commands(change)
        static = await self._find_diagnostics(change)
        result = VerificationResult(static.failure, "it has errors")
        if static.passed:
            try:
                result = await self._run_stages(change, base_id, target_ids, example)
            except UnavailableError as error:
                failure = f"The failing tests were not run: {error}." if target_ids else ""
                result = VerificationResult(failure, str(error))
        return replace(
            result,
            diagnostics=static.diagnostics,
            changed_tests=result.changed_tests or await asyncio.to_thread(lambda: change.changed_test_paths),
            notes=(*result.notes, *static.notes),
            base_revision_id=base_id,
        )

    async def _find_diagnostics(self, change: Change) -> VerificationResult:
        async def run_compiler(texts: FileTexts, language: str, code: str) -> TestReport | None:
            with suppress(UnavailableError):
                return await self._run_code(texts, language, code)
            return None

        self._report_progress("Checking for new diagnostics")
        try:
            diagnostics = await find_new_diagnostics(
                self._workspace, change.candidate, run_compiler, baseline=change.baseline
            )
        except DiagnosticsError as error:
            return VerificationResult(notes=(f"diagnostics not checked: {str(error).rstrip('.')}",))
        is_checked = diagnostics or any(map(get_parser_language, change.texts))
        failure = "\n".join(map(str, diagnostics[:_MAX_REPORTED_DIAGNOSTICS]))
        return VerificationResult(failure, diagnostics=tuple(diagnostics) if is_checked else None)

    async def _run_stages(
        self, change: Change, base_id: str | None, target_ids: Sequence[str], example: tuple[str, str] | None
    ) -> VerificationResult:
        result, notes = VerificationResult(), []
        if example:
            self._report_progress("Running the example")
            if failures := (await self._run_code(change.candidate, *example, is_example=True)).failures:
                message = remove_frames(failures[0].message).removeprefix(
                    "Traceback (most recent call last):"
                )
                failure = f"The example fails: {truncate_middle(message.strip(), 120)}"
                return VerificationResult(failure, notes=("the example fails",))
            notes.append("the example passes")
        if not (change.affects_code or target_ids or example or self._check_commands or self._is_manual):
            raise UnavailableError("no code changed")
        if self._test_command or not (example or self._check_commands):
            result = await self._get_suite(base_id).compare(change, target_ids)
        if result.passed and await asyncio.to_thread(self._is_special_case, change, result.fixed_tests):
            failure = "The change special-cases the inputs of the tests. Fix the general case."
            result = replace(result, failure=failure)
        for command in self._check_commands or ():
            if not self._is_manual and (not result.passed or command == self._test_command):
                continue
            self._report_progress(f"Running {command}")
            if not (failures := (await self._run_code(change.candidate, "shell", command)).failures):
                notes.append(f"`{command}` passes")
            elif not self._is_manual and (await self._run_code(change.baseline, "shell", command)).failures:
                notes.append(f"`{command}` still fails")
            else:
                notes.append(f"`{command}` fails")
                failure = f"{result.failure}\n`{command}` fails: {failures[0].message.strip()}"
                result = replace(result, failure=failure.strip())
        return replace(result, notes=(*result.notes, *notes))

    def _is_special_case(self, change: Change, fixed_ids: Sequence[str]) -> bool:
        paths = {name.partition("::")[0] for name in fixed_ids}
        tests = {path: read_optional_text(self._workspace, path) or "" for path in paths}
        old, new = ({path: pair[index] for path, pair in change.texts.items()} for index in (0, 1))
        return bool(tests) and special_cases_test_inputs(old, new, tests)

    def _get_suite(self, base_id: str | None) -> Suite:
        if not self._test_command:
            raise UnavailableError("the project has no tests")
        return self._suites.setdefault(base_id, Suite(self._run_tests, self._report_progress))

    async def _run_tests(self, candidate: FileTexts, **options: Any) -> TestReport:
        session = await self._sandbox.open_session(self._test_command, await self.list_commands(), candidate)
        try:
            return await session.run_tests(candidate, **options)
        except DeskmateError as error:
            raise UnavailableError(str(error).rstrip(".")) from error

    async def _run_code(
        self, texts: FileTexts, language: str, code: str, is_example: bool = False
    ) -> TestReport:
        commands = await self.list_commands()
        session = await self._sandbox.open_session(self._test_command, commands, texts, code * is_example)
        timeout_seconds = _EXAMPLE_TIMEOUT_SECONDS if is_example else SUITE_TIMEOUT_SECONDS
        try:
            return await session.run_code(texts, language, code, timeout_seconds=timeout_seconds)
        except DeskmateError as error:
            raise UnavailableError(str(error).rstrip(".")) from error

    async def _load_commands(self, change: Change | None = None) -> None:
        """The test command is that of the baseline, unless `change` adds the project's first tests."""
        if self._check_commands is None:
            self._test_command = await asyncio.to_thread(
                self._find_test_command, change.baseline if change else {}
            )
            self._check_commands = await asyncio.to_thread(
                self._conversation.project_settings.get, "checks", []
            )
        if change and change.new_test_paths and not self._test_command:
            self._test_command = await asyncio.to_thread(self._find_test_command, change.candidate)

    def _find_test_command(self, texts: FileTexts) -> str | None:
        workspace, summary = self._workspace, summarize_project(self._workspace)
        if not texts:
            return summary.test_command
        files = dict.fromkeys(
            (path for path, _ in islice(workspace.project.walk(), _MAX_SCANNED_PATHS)), True
        )
        paths = sorted(
            path for path, value in {**files, **workspace.revision.states, **texts}.items() if value
        )
        read = partial(read_optional_text, workspace)
        return find_test_command(paths, summary.languages, lambda path: texts.get(path, read(path)) or "")

    def _load_baseline_texts(self, base: Revision) -> FileTexts:
        """Return the old text of each file changed since `base`, except for binary and secret files."""
        project, states = self._workspace.project, self._workspace.revision.states
        encodings = load_encodings(project.root)
        texts: dict[str, str | None] = {}
        for path in {*states, *base.states}:
            with suppress(DeskmateError):
                on_disk = project.read(path)
                old = base.states.get(path, on_disk)
                if old != states.get(path, on_disk) and not project.is_withheld(path):
                    texts[path] = decode_file(path, old.data, encodings.get(path)).lf_text if old else None
        return texts

    def _report_progress(self, step: str) -> None:
        self._conversation.transcript.emit(StepStarted(step))
