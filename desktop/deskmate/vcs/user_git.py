"""Run git as the user's terminal would, with hooks, filters and signing. Only for the user's Commit."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from deskmate.vcs.git import GitError, find_git

# These would redirect git to another repository.
_LOCATION_VARIABLES = frozenset(
    {"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_NAMESPACE"}
    | {"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES"}
)
_POLL_SECONDS = 0.1
_TERMINATION_SECONDS = 2
_MAX_OUTPUT_BYTES = 50_000


class StoppedError(GitError):
    """The user stopped the command."""


class UserGit:
    """Methods block. `stop_requested` may be set from any thread."""

    def __init__(self, work_tree: Path, on_output: Callable[[str], None] = lambda _: None) -> None:
        self.stop_requested = threading.Event()
        self.output = ""  # the end of the last command's standard error, which includes that of its hooks
        self._work_tree, self._on_output = work_tree, on_output

    def run_command(self, *arguments: str, stdin: bytes = b"", index_file: Path | None = None) -> bytes:
        environment = {name: value for name, value in os.environ.items() if name not in _LOCATION_VARIABLES}
        environment["GIT_TERMINAL_PROMPT"] = "0"
        if index_file:
            environment["GIT_INDEX_FILE"] = str(index_file)
        # A pipe would stay open for as long as a hook's background process lives.
        with (
            tempfile.TemporaryFile() as source,
            tempfile.TemporaryFile() as result,
            tempfile.TemporaryFile("a+b") as log,
        ):
            source.write(stdin)
            source.seek(0)
            command = [find_git(self._work_tree), "-C", str(self._work_tree), *arguments]
            self.output = ""
            with subprocess.Popen(
                command, env=environment, stdin=source, stdout=result, stderr=log, start_new_session=True
            ) as process:
                while process.poll() is None:
                    if self.stop_requested.is_set():
                        _terminate_process_tree(process)
                        raise StoppedError("Stopped.", self.output)
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_POLL_SECONDS)
                    self._read_output(log)
            self._read_output(log)
            result.seek(0)
            if process.returncode:
                output = f"{self.output}\n{result.read(_MAX_OUTPUT_BYTES).decode(errors='replace')}"
                raise GitError(f"git failed with exit code {process.returncode}.", output.strip())
            return result.read()

    def _read_output(self, log: IO[bytes]) -> None:
        log.seek(max(os.fstat(log.fileno()).st_size - _MAX_OUTPUT_BYTES, 0))
        if (output := log.read(_MAX_OUTPUT_BYTES).decode(errors="replace").rstrip()) != self.output:
            self.output = output
            self._on_output(output)


def _terminate_process_tree(process: subprocess.Popen[bytes]) -> None:
    """SIGTERM comes first, so that git removes its lock files and a hook can restore what it changed."""
    if sys.platform == "win32":
        program = Path(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
        subprocess.run([program, "/T", "/F", "/PID", str(process.pid)], capture_output=True, check=False)
        return
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        deadline = time.monotonic() + _TERMINATION_SECONDS
        while time.monotonic() < deadline:
            process.poll()
            os.killpg(process.pid, 0)  # raises once the group is empty
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
