import asyncio
import os
import signal
import subprocess
import sys
import uuid
from dataclasses import replace

import psutil
import pytest

from deskmate.execution.limits import MB
from tests.support.waiting import wait_until


@pytest.fixture
def marker():
    """A unique sleep duration, which identifies the processes of one test."""
    return f"600.{uuid.uuid4().int % 10**12}"


def find_sleep_processes(marker):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", marker]]


def build_daemon_script(marker):
    return f"sleep {marker} & (setsid sleep {marker} >/dev/null 2>&1 &); echo started;"


def set_limits(session, **limits):
    session.runner.limits = replace(session.runner.limits, **limits)


async def test_output_streams_with_colours_and_the_model_gets_plain_text(session):
    running = asyncio.create_task(session.run(r"printf '\033[31mred\033[0m\n'; sleep 1; echo no >&2; exit 3"))
    await wait_until(lambda: session.streamed)
    assert not running.done()
    result = await running
    assert "".join(session.streamed) == result.output == "\x1b[31mred\x1b[0m\nno\n"
    assert (result.exit_code, result.report) == (3, "Exit code 3.\nOutput:\nred\nno")


async def test_stop_ends_every_process_and_the_next_run_works(session, marker):
    running = asyncio.create_task(
        session.run(f"touch half; {build_daemon_script(marker)} trap '' TERM; sleep {marker}")
    )
    await wait_until(lambda: len(find_sleep_processes(marker)) == 3)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert not find_sleep_processes(marker)
    assert session.pending == {}
    assert await session.get_output("ls; echo fine") == "fine"


async def test_stop_before_the_start_runs_nothing(session):
    running = asyncio.create_task(session.run("sleep 5; touch late"))
    await asyncio.sleep(0)
    running.cancel()
    await asyncio.wait([running])
    assert await session.get_output("ls") == ""


async def test_closing_ends_a_run(session, marker):
    running = asyncio.create_task(session.run(f"sleep {marker}"))
    await wait_until(lambda: find_sleep_processes(marker))
    await asyncio.to_thread(session.runner.close)
    assert not find_sleep_processes(marker)
    assert "Stop" in (await running).report


async def test_the_end_of_the_script_ends_its_daemons(session, marker):
    result = await session.run(f"{build_daemon_script(marker)} sleep 0.2")
    assert (result.exit_code, result.output) == (0, "started\n")
    assert not find_sleep_processes(marker)


async def test_a_timeout_is_reported_and_keeps_the_output(session, marker):
    set_limits(session, timeout_seconds=1.5)
    result = await session.run(f"touch half; {build_daemon_script(marker)} sleep {marker}")
    assert result.exit_code is None
    assert "started" in result.report
    assert "longer than the limit of 1.5 seconds" in result.report
    assert "changes were dropped" in result.report
    assert not find_sleep_processes(marker)


APP = """
import asyncio, sys
from deskmate.changes.workspace import Workspace
from deskmate.project.root import Project
from deskmate.execution import runner, spec
from deskmate.storage.database import Database

folder, session, mode, code = sys.argv[1:]
if mode == "copy":
    runner.find_sandbox_problem = lambda: "There is no sandbox."
db = Database()
running = runner.Runner(Workspace(Project(folder), db, session), db, session)
asyncio.run(running.run_code(spec.CodeRun("shell", code), spec.RunOptions(), print))
"""


async def test_killing_the_app_leaves_no_process_and_no_change(session, mode, project_root, write, marker):
    write({"a.txt": "whole\n"})
    code = f"echo half > a.txt; touch b; {build_daemon_script(marker)} sleep {marker}"
    with subprocess.Popen([sys.executable, "-c", APP, project_root, session.id, mode, code]) as app:
        try:
            await wait_until(lambda: len(find_sleep_processes(marker)) == 3, 60)
        finally:
            os.kill(app.pid, signal.SIGKILL)
    await wait_until(lambda: not find_sleep_processes(marker))
    assert await session.get_output("ls; cat a.txt") == "a.txt\nwhole"


@pytest.mark.parametrize(
    ("language", "code", "ending"),
    [
        ("shell", "echo before; cat", "before"),
        ("shell", "printf 'Go on? y/n '; read answer || echo no input", "no input"),
        ("shell", "echo before; read answer < /dev/tty", "/dev/tty"),
        ("shell", "seq 500 | ${PAGER:-less}", "500"),
        ("shell", "git init -q /tmp/$$; cd /tmp/$$; git config -e; rm -rf /tmp/$$", "editor"),
        ("python", "input('Sure? ')", "EOFError"),
    ],
)
async def test_commands_that_wait_for_input_end_at_once(session, language, code, ending):
    set_limits(session, timeout_seconds=30)
    result = await session.run(code, language)
    assert result.exit_code is not None
    assert ending in result.output


async def test_unbounded_output_is_ended_and_bounded(session):
    result = await session.run("yes")
    assert result.exit_code is None
    assert "printed more than the limit of 20 MB" in result.report
    assert "characters of output left out" in result.report
    assert len(result.report) < 3500
    assert len(result.output) < 110_000
    assert max(map(len, session.streamed)) < 21_000


async def test_the_memory_limit_counts_resident_not_reserved_memory(session):
    set_limits(session, memory_bytes=100 * MB)
    result = await session.run("import time; hog = b'x' * 200_000_000; time.sleep(60)", "python")
    assert "more than the limit of 100 MB of memory" in result.report
    await session.get_output("import mmap, time; space = mmap.mmap(-1, 1 << 30); time.sleep(0.5)", "python")


async def test_the_memory_limit_fires_when_memory_full_info_is_denied(session, monkeypatch):
    def deny_access(process):
        raise psutil.AccessDenied(process.pid)

    monkeypatch.setattr(psutil.Process, "memory_full_info", deny_access)  # as on macOS
    set_limits(session, memory_bytes=100 * MB)
    result = await session.run("import time; data = b'x' * 200_000_000; time.sleep(30)", "python")
    assert "more than the limit of 100 MB of memory" in result.report


async def test_too_many_processes_are_ended(session, marker):
    set_limits(session, process_count=10)
    result = await session.run(f"for n in $(seq 20); do sleep {marker} & done; wait")
    assert "limit of 10 processes" in result.report
    assert not find_sleep_processes(marker)


async def test_filling_the_disk_is_ended(session):
    set_limits(session, disk_bytes=5 * MB)
    result = await session.run("for n in $(seq 40); do head -c 6M /dev/zero >> fill; sleep 0.2; done")
    assert "limit of 5 MB to disk" in result.report


async def test_a_crash_is_reported_by_its_exit_code(session):
    assert (await session.run("import os; os.kill(os.getpid(), 9)", "python")).exit_code == 137
