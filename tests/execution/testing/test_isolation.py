import asyncio

import pytest

from deskmate.errors import DeskmateError
from deskmate.execution.testing import session as session_module

LIST_STATE = "cat a.txt deps/*; ls -A . deps ~ /tmp; grep -hs sleep /proc/[0-9]*/comm"


async def get_output(tests, code, candidate=None):
    return (await tests.run_code(candidate or {}, "shell", code, timeout_seconds=60)).output


async def test_an_unknown_command_has_one_result_from_its_exit_code(open_tests):
    tests = open_tests("sh check.sh", {"check.sh": "echo 'a.c:3:1: error: no'; exit 2", "a.c": ""})
    (failure,) = (await tests.run_tests(timeout_seconds=60)).failures
    assert (failure.id, failure.message, failure.frames) == (
        "sh check.sh",
        "a.c:3:1: error: no",
        (("a.c", 3),),
    )
    report = await tests.run_tests({"check.sh": "true"}, test_ids=[failure.id], timeout_seconds=60)
    assert (report.exit_code, report.get_status(failure.id)) == (0, "passed")


@pytest.mark.parametrize(
    "effect",
    [
        "mkdir -p new/deep; touch new/deep/x ~/x /tmp/x; setsid sleep 600 &",
        "echo changed > a.txt; chmod 0 .gitignore",
        "echo changed > deps/d; touch deps/e",
        "rm -r a.txt deps/*; ln -s /tmp a.txt",
    ],
)
async def test_effects_reach_neither_the_next_run_nor_the_session(open_tests, session, size, effect):
    tests = open_tests(None, {"a.txt": "a\n", "deps/d": "d\n", ".gitignore": "deps/"})
    expected = await get_output(tests, LIST_STATE)
    for _ in range(2):
        await get_output(tests, effect, {"added/file.txt": "x"})
        assert await get_output(tests, LIST_STATE) == expected
    assert (await session.get_output("cat a.txt deps/*"), session.pending) == ("a\nd", {})


async def test_pending_changes_and_private_files_are_visible(open_tests, session, size):
    tests = open_tests(None, {"a.txt": "disk\n", "deps/d": "", ".gitignore": "deps/"})
    assert await get_output(tests, "cat a.txt") == "disk"
    session.workspace.write("a.txt", "pending\n")
    assert await get_output(tests, "cat a.txt") == "pending"
    await session.run("echo installed > deps/e; rm deps/d")
    assert await get_output(tests, "cat deps/e; ls deps; echo test > deps/e") == "installed\ne"
    assert await session.get_output("cat deps/e") == "installed"


async def test_a_candidate_keeps_the_line_endings_and_mode_of_its_file(open_tests, project_root):
    tests = open_tests(None, {"run.sh": "#!/bin/sh\n"})
    (project_root / "a.txt").write_bytes(b"a\r\n")
    candidate = {"a.txt": "b\nc\n", "run.sh": "#!/bin/sh\nwc -c < a.txt\n"}
    assert await get_output(tests, "./run.sh", candidate) == "6"


async def test_secrets_and_network_interfaces_are_hidden(open_tests):
    tests = open_tests(None, {".env": "KEY=hunter2"})
    assert await get_output(tests, "ls -A; tail -n +3 /proc/net/dev | cut -d: -f1 | xargs") == "lo"
    for path in (".env", "../outside.txt", ".git/config"):
        with pytest.raises(DeskmateError):
            await get_output(tests, "true", {path: "x"})


async def test_the_session_survives_cancellation_and_the_exit_of_its_server(open_tests):
    tests = open_tests(None, {"a.txt": "a"})
    assert (await tests.run_code({}, "shell", "kill -9 $PPID; sleep 600", timeout_seconds=60)).failures
    assert await get_output(tests, "cat a.txt") == "a"
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(get_output(tests, "sleep 600", {"a.txt": "b"}), 0.2)
    assert await get_output(tests, "cat a.txt") == "a"


async def test_nothing_runs_without_a_sandbox(open_tests, monkeypatch):
    monkeypatch.setattr(session_module, "find_sandbox_problem", lambda: "There is no sandbox.")
    with pytest.raises(DeskmateError, match="no sandbox"):
        await open_tests("true", {}).run_tests(timeout_seconds=60)
