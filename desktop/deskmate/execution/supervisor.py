"""Run a command outside the sandbox, then kill every process that it started.

This module runs as a script. Deskmate holds the write end of its standard input, so the end of that input
stops the command: on request, and also if Deskmate is killed.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence

lazy import psutil


def build_supervised_command(
    command: Sequence[str], stdin_path: str = os.devnull, grace_seconds: float = 0
) -> list[str]:
    """Start the result with `stdin=PIPE`. Closing it sends SIGTERM, and SIGKILL after `grace_seconds`."""
    return [sys.executable, "-E", "-P", __file__, stdin_path, str(grace_seconds), *command]


def main(stdin_path: str, grace_seconds: str, *command: str) -> int:
    _adopt_orphans()
    marker = f"DESKMATE_RUN_{os.getpid()}"
    try:
        with open(stdin_path, "rb") as source:
            child = subprocess.Popen(
                command, stdin=source, env={**os.environ, marker: "1"}, start_new_session=True
            )
    except OSError as error:
        print(f"{command[0]} cannot be started: {error.strerror}")
        return 127

    def stop_at_end_of_input() -> None:
        os.read(0, 1)
        if float(grace_seconds):
            child.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(float(grace_seconds))
        child.kill()

    threading.Thread(target=stop_at_end_of_input, daemon=True).start()
    code = child.wait()
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
        _kill_daemons(marker)
    return code if code >= 0 else 128 - code


def _adopt_orphans() -> None:
    if sys.platform == "linux":
        set_child_subreaper = 36
        ctypes.CDLL(None).prctl(set_child_subreaper, 1, 0, 0, 0)
    elif sys.platform == "win32":
        # Windows kills the job's processes when its only handle closes, at the exit of this process.
        kernel, handle = ctypes.windll.kernel32, ctypes.c_void_p
        kernel.CreateJobObjectW.restype = handle
        job = handle(kernel.CreateJobObjectW(None, None))
        extended_limits, kill_on_job_close = 9, 0x2000
        limits = (ctypes.c_uint32 * 36)(0, 0, 0, 0, kill_on_job_close)
        kernel.SetInformationJobObject(job, extended_limits, limits, ctypes.sizeof(limits))
        kernel.AssignProcessToJobObject(job, handle(-1))


def _kill_daemons(marker: str) -> None:
    """Kill processes outside the process group: descendants on Linux, else those that inherited `marker`."""
    while sys.platform != "linux" or _has_children():
        if sys.platform == "linux":
            daemons = psutil.Process().children(recursive=True)
        else:
            daemons = [p for p in psutil.process_iter(["environ"]) if marker in (p.info["environ"] or {})]
        killed_count = 0
        for process in daemons:
            with contextlib.suppress(psutil.Error):
                process.kill()
                killed_count += 1
        if not killed_count:
            return


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
