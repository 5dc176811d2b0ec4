"""Run a command until it exits or exceeds a limit, and kill all of its descendants."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

lazy import psutil

from deskmate.errors import DeskmateError
from deskmate.execution.limits import Limits, ResourceMonitor
from deskmate.execution.output import OutputBuffer
from deskmate.execution.supervisor import build_supervised_command
from deskmate.formatting import format_size

_STOPPED = "the user pressed Stop"
_POLL_SECONDS = 0.05
_POLLS_PER_MEASUREMENT = 4


@dataclass(frozen=True)
class Command:
    arguments: Sequence[str]
    directory: Path
    variables: Mapping[str, str]
    stdin_path: str | None = os.devnull  # None for a pipe
    sandboxed: bool = False  # its descendants die with the PID namespace, so it needs no supervisor


@dataclass(frozen=True)
class ExitStatus:
    exit_code: int | None
    reason: str | None = None  # why Deskmate killed it


def run_process(command: Command, output: OutputBuffer, limits: Limits, stop: threading.Event) -> ExitStatus:
    """Must block: Linux kills the sandbox when the thread that started it exits."""
    if stop.is_set():
        return ExitStatus(None, _STOPPED)
    monitor, deadline = ResourceMonitor(limits, command.directory), time.monotonic() + limits.timeout_seconds
    process, lock, drained = start_process(command), threading.Lock(), threading.Event()
    output_limit_reason = f"it printed more than the limit of {format_size(limits.output_bytes)}"

    def read_output() -> None:
        assert process.stdout
        with process.stdout as pipe:
            while output.size <= limits.output_bytes and (data := os.read(pipe.fileno(), 1 << 16)):
                with lock:
                    output.append(data)
        drained.set()

    def find_stop_reason(poll_count: int) -> str | None:
        if stop.is_set():
            return _STOPPED
        if output.size > limits.output_bytes:
            return output_limit_reason
        if time.monotonic() > deadline:
            return f"it ran longer than the limit of {limits.timeout_seconds:g} seconds"
        return None if poll_count % _POLLS_PER_MEASUREMENT else monitor.find_exceeded_limit(process.pid)

    # Popen.wait with a timeout polls, which would add up to 50 ms to every run.
    waiter = threading.Thread(target=process.wait, daemon=True)
    waiter.start()
    threading.Thread(target=read_output, daemon=True).start()
    reason, poll_count = None, 0
    try:
        while not reason:
            waiter.join(_POLL_SECONDS)
            if not waiter.is_alive():
                break
            with lock:
                output.flush()
            poll_count += 1
            reason = find_stop_reason(poll_count)
    finally:
        if process.stdin:
            process.stdin.close()
        else:
            kill_sandbox(process)
        waiter.join()
    drained.wait(2)
    with lock:
        output.append(b"")
        output.flush()
    reason = reason or (output_limit_reason if output.size > limits.output_bytes else None)
    return ExitStatus(None if reason else process.returncode, reason)


def kill_sandbox(process: subprocess.Popen[bytes]) -> None:
    """Kill its init process first: bubblewrap then exits only after every process inside has."""
    if process.poll() is not None:
        return
    with contextlib.suppress(psutil.Error, subprocess.TimeoutExpired):
        for child in psutil.Process(process.pid).children():
            child.kill()
            process.wait(2)
    if process.poll() is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def start_process(command: Command) -> subprocess.Popen[bytes]:
    stdin_path = command.stdin_path or os.devnull
    supervised = build_supervised_command(command.arguments, stdin_path)
    try:
        with open(stdin_path, "rb") as source:
            return subprocess.Popen(
                command.arguments if command.sandboxed else supervised,
                cwd=command.directory,
                env=command.variables,
                stdin=source if command.sandboxed and command.stdin_path else subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                # Without a controlling terminal, the run cannot prompt on Deskmate's or inject input.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
    except OSError as error:
        raise DeskmateError(f"The run could not be started: {error.strerror}.") from error
