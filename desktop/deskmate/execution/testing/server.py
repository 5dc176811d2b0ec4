"""Start `deskmate_server.py` in a sandbox on a mirror of its own, and send it jobs."""

import json
import os
import select
import sys
import threading
import time
import uuid
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from deskmate.directories import get_session_data
from deskmate.errors import DeskmateError
from deskmate.execution.environment import find_interpreter
from deskmate.execution.file_tree import make_directory, remove_path
from deskmate.execution.launcher import MOUNT_ROOT, Launcher
from deskmate.execution.limits import MB, ResourceMonitor
from deskmate.execution.mirror.ignored import list_build_directories
from deskmate.execution.mirror.mirror import Mirror, get_layer_directory
from deskmate.execution.mirror.planner import MirrorPlan
from deskmate.execution.process import Command, kill_sandbox, start_process
from deskmate.execution.runner import Runner
from deskmate.execution.sandbox.bubblewrap import Sandbox
from deskmate.execution.script import add_python_command
from deskmate.execution.spec import CodeRun, RunOptions
from deskmate.execution.testing.frameworks import SCRATCH_DIRECTORY, SUPPORT_DIRECTORY, TestCommand

_REPLY_PREFIX = b"\ndeskmate-reply "
_MAX_REPLY_BYTES = 200 * MB
_START_TIMEOUT_SECONDS = 60
_REPLY_TIMEOUT_SECONDS = 10  # beyond the job's own timeout
_POLL_SECONDS = 0.2
# Caches that their tools validate against the sources. They persist between the jobs of one server.
_RETAINED_PATTERN = (
    r"/__pycache__$|/node_modules/\.(cache|vite[\w-]*)$|^/tmp/(node-compile-cache|jest_\w+)$"
    r"|/\.(npm|m2|gradle|cargo|nuget|dotnet|cache/(go-build|matplotlib|fontconfig))$"
)


@dataclass
class Job:
    arguments: Sequence[str]
    variables: Mapping[str, str]
    timeout_seconds: float
    can_resume: bool = False  # whether a fork of the preloaded framework may replace `arguments`
    grace_seconds: float = 0  # between the interrupt at a limit and SIGKILL
    memory_bytes: int = sys.maxsize
    output_bytes: int = sys.maxsize
    stdin: str = os.devnull
    files: dict[str, str | None] = field(default_factory=dict)  # Base64 content by absolute path


class JobResult(BaseModel):
    exit_code: int | None = None
    exceeded_limit: str | None = None
    peak_bytes: int = 0
    duration_seconds: float = 0
    output: str = ""
    records: str = ""
    unrestored: list[str] = []  # modified files of which the server has no backup
    root: str = ""


class ServerExitedError(DeskmateError):
    """The server has exited, has exceeded a limit or does not reply."""


class TestServer:
    """Every method blocks. Use one thread: Linux kills the sandbox when its starting thread exits."""

    __test__ = False

    def __init__(
        self, runner: Runner, command: TestCommand, backup_paths: Collection[str], stop: threading.Event
    ) -> None:
        self._runner, self._root = runner, runner.workspace.project.root
        with ExitStack() as stack:
            self._start_process(stack, command, stop)
            configuration = {
                "directories": self._directories
                | {"retained": _RETAINED_PATTERN, "backup_paths": list(backup_paths)},
                "framework": command.framework,
                "python_arguments": command.python_arguments,
                "has_conftest": any(f"/{path}".endswith("/conftest.py") for path in self.plan.entries),
            }
            self._exchange(configuration, _START_TIMEOUT_SECONDS, stop)
            self.close = stack.pop_all().close

    def run_job(self, job: Job, stop: threading.Event) -> JobResult:
        reply = self._exchange(vars(job), job.timeout_seconds + _REPLY_TIMEOUT_SECONDS, stop)
        try:
            return JobResult.model_validate_json(reply).model_copy(update={"root": str(self._root)})
        except ValueError:
            raise ServerExitedError("The test server sent an invalid reply.") from None

    def _start_process(self, stack: ExitStack, command: TestCommand, stop: threading.Event) -> None:
        owner = f"testing-{uuid.uuid4().hex}"
        stack.callback(remove_path, get_session_data(owner))
        mirror = Mirror(self._root, owner, "testing", lambda directory: False)
        stack.enter_context(mirror.lock)
        stack.callback(mirror.release_slot)
        mirror.acquire_slot()

        self.variables = variables = self._runner.build_variables(RunOptions())
        python = os.path.realpath(sys.executable)
        if command.python_arguments:
            python = find_interpreter("python", variables)
        run, project = CodeRun("shell", command.shell_code), self._runner.workspace.project
        launcher = Launcher(run, python, variables, project, get_layer_directory(owner), self._runner.layer)
        with self._runner.replicate_mirror(mirror, launcher.git_timeout_seconds, stop) as plan:
            sandbox = launcher.build_sandbox(mirror.root, plan, network=False)
        self.plan: MirrorPlan = plan
        self.code_directory = launcher.layer / "code"  # read-only in the sandbox
        sandbox.bind_writable(make_directory(launcher.layer, "scratch"), Path(SCRATCH_DIRECTORY).parent)
        self._directories = self._mount_scanned_directories(sandbox, launcher)
        add_python_command(variables, self.code_directory, MOUNT_ROOT / "code")
        del variables["PYTHONDONTWRITEBYTECODE"]  # the server deletes the bytecode of each file it replaces
        variables |= {"DESKMATE_ROOT": str(self._root), "DESKMATE_SCRATCH": SCRATCH_DIRECTORY}
        variables |= {"NO_COLOR": "1", "PYTHONHASHSEED": "0"}  # results must not differ between servers
        arguments = sandbox.build_command([python, f"{SUPPORT_DIRECTORY}/deskmate_server.py"], self._root)
        self._monitor = ResourceMonitor(self._runner.limits, launcher.layer)
        self._process = stack.enter_context(
            start_process(Command(arguments, launcher.layer, variables, None, sandboxed=True))
        )
        stack.callback(kill_sandbox, self._process)

    def _mount_scanned_directories(self, sandbox: Sandbox, launcher: Launcher) -> dict[str, object]:
        """Return what the server restores. Build directories are kept, for incremental builds."""
        build_directories = list_build_directories(self.plan.entries)
        roots = [self._root, *sandbox.homes, Path("/tmp"), Path("/dev/shm")]
        for index, (directory, overlay) in enumerate(launcher.overlays.items()):
            if directory not in build_directories:  # an overlay's changes are all in its upper directory
                roots.append(MOUNT_ROOT / f"upper/{index}/{overlay.lower.name}")
                sandbox.bind_read_only(overlay.upper, roots[-1])
        excluded = [*sandbox.list_mount_points(), *(self._root / name for name in build_directories)]
        return {"roots": list(set(map(str, roots))), "excluded": list(map(str, excluded))}

    def _exchange(self, request: object, timeout_seconds: float, stop: threading.Event) -> bytes:
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        unsent, received = memoryview(json.dumps(request).encode() + b"\n"), bytearray()
        deadline, next_poll = time.monotonic() + timeout_seconds, time.monotonic() + _POLL_SECONDS
        os.set_blocking(stdin.fileno(), False)
        while not (received.endswith(b"\n") and _REPLY_PREFIX in received.removesuffix(b"\n")):
            readable, writable, _ = select.select([stdout], [stdin] if unsent else [], [], _POLL_SECONDS)
            if writable:
                with suppress(BrokenPipeError, BlockingIOError):
                    unsent = unsent[os.write(stdin.fileno(), unsent) :]
            if readable:
                if not (data := os.read(stdout.fileno(), 1 << 20)) or len(received) > _MAX_REPLY_BYTES:
                    output = received[-2000:].decode(errors="replace").strip()
                    raise ServerExitedError(f"The test process has exited. {output}".strip())
                received += data
            if stop.is_set() or time.monotonic() > deadline:
                raise ServerExitedError("The test process was stopped, or does not reply.")
            if time.monotonic() > next_poll:
                next_poll = time.monotonic() + _POLL_SECONDS
                if reason := self._monitor.find_exceeded_limit(self._process.pid):
                    raise ServerExitedError(f"The test run was ended because {reason}.")
        return bytes(received.rpartition(_REPLY_PREFIX)[2])
