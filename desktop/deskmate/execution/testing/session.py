"""Run a project's tests on candidate changes, in one sandbox whose file effects are discarded."""

import asyncio
import base64
import json
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from types import MappingProxyType

from deskmate.changes.content import rewrite_file
from deskmate.changes.matching.result import EditResult
from deskmate.changes.matching.rewrite import replace_file_text
from deskmate.errors import DeskmateError
from deskmate.execution.environment import find_interpreter
from deskmate.execution.launcher import MOUNT_ROOT
from deskmate.execution.limits import MB, get_memory_limit
from deskmate.execution.runner import Runner
from deskmate.execution.sandbox.bubblewrap import find_sandbox_problem
from deskmate.execution.script import write_script
from deskmate.execution.spec import CodeRun, RunOptions, resolve_language
from deskmate.execution.testing.frameworks import SUPPORT_DIRECTORY, TestCommand, parse_test_command
from deskmate.execution.testing.records import build_report
from deskmate.execution.testing.results import FileTexts, TestReport
from deskmate.execution.testing.server import Job, JobResult, ServerExitedError, TestServer
from deskmate.project.encodings import load_encodings

MIN_TEST_TIMEOUT_SECONDS = 3
MIN_CANDIDATE_MEMORY_BYTES = 1000 * MB
CODE_RESULT_ID = "code"


class TestSession:
    """A candidate is applied over the session's pending changes. The caller obtains the user's approval.

    The sandbox starts on first use, and again after the pending changes or the private layer have changed.
    Runs are serialized. They raise `DeskmateError` if there is no sandbox or a candidate's path is invalid.
    """

    __test__ = False

    def __init__(self, runner: Runner, command: str | None) -> None:
        self.command = command
        self._runner, self._workspace = runner, runner.workspace
        self._executor = ThreadPoolExecutor(1, "test-session")
        self._server: TestServer | None = None
        self._server_version: object = None
        self._backup_paths: set[str] = set()  # files that the tests are known to modify
        self._baseline_bytes = 0
        self._stops: set[threading.Event] = set()

    async def run_tests(
        self,
        candidate: FileTexts = MappingProxyType({}),
        *,
        test_ids: Sequence[str] = (),
        coverage: bool = False,
        fail_fast: bool = False,
        timeout_seconds: float,
        test_timeout_seconds: float | None = None,
    ) -> TestReport:
        """Run the tests, files or classes in `test_ids`, or else all tests.

        `test_timeout_seconds` limits the CPU time of one test, by default to a tenth of `timeout_seconds`
        but at least MIN_TEST_TIMEOUT_SECONDS. Only pytest and unittest implement `fail_fast`.
        """
        if not self.command:
            raise DeskmateError("The project has no test command.")
        # Locating a loop slows Node.js down, which is not worth it for a mere candidate.
        is_traced = coverage or not candidate
        selectors = [] if self.command in test_ids else list(test_ids)
        test_timeout_seconds = test_timeout_seconds or max(MIN_TEST_TIMEOUT_SECONDS, timeout_seconds / 10)
        options = {
            "test_ids": selectors,
            "coverage": coverage,
            "fail_fast": fail_fast,
            "test_timeout_seconds": test_timeout_seconds,
            "is_traced": is_traced,
        }

        def run(server: TestServer, stop: threading.Event) -> TestReport:
            command, paths = self._test_command, list(dict.fromkeys(s.partition("::")[0] for s in selectors))
            variables = {"DESKMATE_OPTIONS": json.dumps(options)}
            if command.framework in ("pytest", "other"):
                variables |= {"PYTEST_PLUGINS": "deskmate_pytest", "PYTHONPATH": SUPPORT_DIRECTORY}
            shell = find_interpreter("shell", server.variables)
            arguments = [shell, "-c", command.build_shell_code(paths)]
            job = Job(arguments, variables, timeout_seconds, can_resume=True)
            job.grace_seconds = 1 if is_traced else 0.1 if command.python_arguments else 0
            if candidate and self._baseline_bytes:
                job.memory_bytes = max(MIN_CANDIDATE_MEMORY_BYTES, 2 * self._baseline_bytes)
            result = self._run_job(server, job, candidate, stop)
            if not (candidate or selectors):
                self._baseline_bytes = self._baseline_bytes or result.peak_bytes or 1
            default_id = paths[0] if command.framework == "node" and len(paths) == 1 else str(self.command)
            project_paths = server.plan.entries.keys() | candidate.keys()
            return build_report(result, command.framework, default_id, selectors, project_paths)

        return await self._submit(run)

    async def run_code(
        self, candidate: FileTexts, language: str, code: str, *, timeout_seconds: float
    ) -> TestReport:
        """Run a script in the project's root. The report has one result, CODE_RESULT_ID."""
        code_run, root = CodeRun(resolve_language(language) or language, code), self._workspace.project.root

        def run(server: TestServer, stop: threading.Event) -> TestReport:
            interpreter = find_interpreter(code_run.language, server.variables)
            script = write_script(code_run, interpreter, server.code_directory, MOUNT_ROOT / "code")
            variables = {"PYTHONPATH": f"{root}{os.pathsep}{root / 'src'}"}
            job = Job(script.arguments, variables, timeout_seconds)
            job.stdin = script.stdin_path.replace(str(server.code_directory), str(MOUNT_ROOT / "code"))
            result = self._run_job(server, job, candidate, stop)
            return build_report(result, "other", CODE_RESULT_ID, (), server.plan.entries.keys() | candidate)

        return await self._submit(run)

    async def aclose(self) -> None:
        for stop in self._stops:
            stop.set()
        with suppress(RuntimeError):  # closed already
            closing = self._executor.submit(self._stop_server)
            self._executor.shutdown(wait=False)
            await asyncio.shield(asyncio.wrap_future(closing))

    async def _submit(self, run: Callable[[TestServer, threading.Event], TestReport]) -> TestReport:
        """Cancellation returns after every process of the run has exited."""
        stop = threading.Event()
        self._stops.add(stop)
        work = asyncio.wrap_future(self._executor.submit(partial(self._run_on_server, run, stop)))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            stop.set()
            with suppress(DeskmateError):
                await work
            raise
        finally:
            self._stops.discard(stop)

    def _run_on_server(
        self, run: Callable[[TestServer, threading.Event], TestReport], stop: threading.Event
    ) -> TestReport:
        if problem := "The test run was stopped." if stop.is_set() else find_sandbox_problem():
            raise DeskmateError(problem)
        try:
            if not self._server or self._server_version != self._get_version():
                self._stop_server()
                self._workspace.refresh()
                self._server_version, self._test_command = self._get_version(), self._parse_command()
                self._server = TestServer(self._runner, self._test_command, self._backup_paths, stop)
            return run(self._server, stop)
        except OSError as error:
            self._stop_server()
            raise DeskmateError(f"The sandbox for tests could not be used: {error}") from error

    def _get_version(self) -> object:
        return self._workspace.revision, self._runner.run_count

    def _parse_command(self) -> TestCommand:
        package_json = ""
        with suppress(DeskmateError):
            package_json = self._workspace.read_text("package.json")
        has_virtual_environment = "VIRTUAL_ENV" in self._runner.build_variables(RunOptions())
        return parse_test_command(self.command or "", package_json, has_virtual_environment)

    def _run_job(
        self, server: TestServer, job: Job, candidate: FileTexts, stop: threading.Event
    ) -> JobResult:
        limits, root = self._runner.limits, self._workspace.project.root
        mounted = tuple(f"{path}/" for path in server.plan.overlaid + server.plan.bound)
        for path, text in candidate.items():
            if self._workspace.project.resolve(path, write=True) != path or f"{path}/".startswith(mounted):
                raise DeskmateError(f"A change to {path} cannot be tested: it is a link or is mounted.")
            data = None if text is None else self._encode_text(path, text)
            job.files[str(root / path)] = None if data is None else base64.b64encode(data).decode()
        job.timeout_seconds = min(job.timeout_seconds, limits.timeout_seconds)
        job.memory_bytes, job.output_bytes = (
            min(job.memory_bytes, get_memory_limit(limits)),
            limits.output_bytes,
        )
        started = time.monotonic()
        try:
            result = server.run_job(job, stop)
        except ServerExitedError as error:
            self._stop_server()
            if stop.is_set():
                raise
            return JobResult(exit_code=1, output=str(error), duration_seconds=time.monotonic() - started)
        if result.unrestored:
            self._backup_paths.update(result.unrestored)
            self._stop_server()
        return result

    def _encode_text(self, path: str, text: str) -> bytes:
        """Use the file's encoding and line endings. Raises for a secret file."""
        state, encoding = self._workspace.read(path), load_encodings(self._workspace.project.root).get(path)
        data = state.data if state else None
        return rewrite_file(path, data, encoding, lambda old: EditResult(replace_file_text(old, text))).data

    def _stop_server(self) -> None:
        server, self._server = self._server, None
        if server:
            with suppress(OSError):  # the next use of the mirror repeats the cleanup
                server.close()
