"""`deskmate run` and `deskmate sessions`, as real processes."""

import json
import os
import pty
import signal
import subprocess
import sys
import time

import pytest

from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.turns import get_prompt_text

EDIT_REPLY = make_tool_call_reply("edit_file", path="notes.txt", old="milk", new="tea")
ANSWER = "Done.\n\nNot tested: the project has no tests."
DESKMATE = [sys.executable, "-m", "deskmate"]
RUN = ["run", "--model", "test"]


@pytest.fixture(autouse=True)
def notes(project_root, fake_ollama, monkeypatch):
    monkeypatch.chdir(project_root)
    (project_root / "notes.txt").write_text("buy milk\n")
    return project_root / "notes.txt"


def run_deskmate(*args):
    return subprocess.run([*DESKMATE, *args], stdin=subprocess.DEVNULL, capture_output=True, text=True)


def parse_events(process):
    return [json.loads(line) for line in process.stdout.splitlines()]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_yes_runs_and_applies_and_prints_only_the_answer(fake_ollama, notes, project_root):
    fake_ollama.queue_replies(
        make_text_reply("Editing.") + EDIT_REPLY,
        make_tool_call_reply("run_code", language="shell", code="cat notes.txt"),
    )
    fake_ollama.queue_replies(make_text_reply("Done."))
    result = run_deskmate(*RUN, "--yes", "Make it tea")
    assert (result.returncode, result.stdout) == (0, f"{ANSWER}\n")
    assert "+buy tea" in result.stderr and "buy tea" in fake_ollama.requests[-1]["messages"][-1]["content"]
    assert notes.read_text() == "buy tea\n" and [*project_root.iterdir()] == [notes]


def test_without_yes_runs_are_declined_and_changes_stay_pending(fake_ollama, notes):
    fake_ollama.queue_replies(
        EDIT_REPLY + make_tool_call_reply("run_code", language="shell", code="touch ran"),
        make_text_reply("Done."),
        make_text_reply("Yes."),
    )
    first = parse_events(run_deskmate(*RUN, "--json", "Make it tea"))
    session = first[0]["session"]
    assert [event for event in first if "session" in event or "state" in event] == first[:1]
    assert first[-1] == {"event": "done", "answer": ANSWER} and first[-2]["paths"] == ["notes.txt"]
    assert "declined" in get_prompt_text(fake_ollama.requests[-1]) and notes.read_text() == "buy milk\n"
    assert run_deskmate("run", "--session", session, "Sure?").stdout == "Yes.\n"
    assert "Make it tea" in get_prompt_text(fake_ollama.requests[-1])
    assert "Make it tea  (changes pending)" in run_deskmate("sessions").stdout
    assert "Sure?" in run_deskmate("sessions", "export", session).stdout
    assert run_deskmate("sessions", "apply", session).returncode == 0
    assert notes.read_text() == "buy tea\n"


@pytest.mark.parametrize(
    "ending", [[make_text_reply("Half").with_disconnect()], [make_tool_call_reply("list_files")] * 9]
)
def test_yes_applies_nothing_after_an_error_or_a_loop(fake_ollama, notes, ending):
    fake_ollama.queue_replies(EDIT_REPLY, *ending)
    result = run_deskmate(*RUN, "--yes", "Go")
    assert (result.returncode, result.stdout) == (1, "") and result.stderr.splitlines()[-1].startswith(
        "deskmate: "
    )
    assert notes.read_text() == "buy milk\n"


def test_yes_applies_nothing_over_a_conflict(fake_ollama, notes):
    fake_ollama.queue_replies(
        EDIT_REPLY, lambda _: notes.write_text("buy juice\n") and make_text_reply("Done.")
    )
    assert run_deskmate(*RUN, "--yes", "Go").returncode == 1
    assert notes.read_text() == "buy juice\n"


def test_yes_grants_no_secret(fake_ollama, project_root):
    (project_root / ".env").write_text("TOKEN=hunter2\n")
    fake_ollama.queue_replies(make_tool_call_reply("read_file", path=".env"), make_text_reply("Refused."))
    assert run_deskmate(*RUN, "--yes", "Go").returncode == 0
    assert "hunter2" not in json.dumps(fake_ollama.requests)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--model", "absent"], "not installed"),
        (["--model", "tiny", "--dialect", "native"], "guided"),
        (["--session", "nope"], "no session"),
        (["--assistant", "nope"], "no assistant"),
    ],
)
def test_a_failure_is_one_line(args, cause):
    result = run_deskmate("run", *args, "hi")
    assert (result.returncode, result.stdout) == (1, "")
    assert len(result.stderr.splitlines()) == 1 and cause in result.stderr


@pytest.mark.parametrize(
    "args",
    [
        ["run"],
        ["run", " "],
        ["run", "--reflect", "-1", "hi"],
        ["run", "--project", "absent", "hi"],
        ["absent"],
    ],
)
def test_usage_error_exits_with_2(args):
    assert run_deskmate(*args).returncode == 2


def test_terminal_prompts_and_escapes_control_characters(fake_ollama, notes):
    fake_ollama.queue_replies(
        EDIT_REPLY + make_tool_call_reply("run_code", language="shell", code="echo $((6*7)) # \x1b[2K"),
        make_text_reply("Done."),
    )
    master_fd, slave_fd = pty.openpty()
    os.write(master_fd, b"n\ny\ny\n")  # typed ahead: answers nothing
    screen = ""
    with subprocess.Popen(
        [*DESKMATE, *RUN, "Go"], stdin=slave_fd, stderr=slave_fd, stdout=subprocess.PIPE
    ) as process:
        for question, answer in (("Run it? [y/N]", b"y\ny\n"), ("Apply these changes? [y/N]", b"n\n")):
            while question not in screen:
                screen += os.read(master_fd, 1 << 16).decode(errors="replace")
            os.write(master_fd, answer)
        assert process.stdout.read() == f"{ANSWER}\n".encode()
    os.close(master_fd)
    os.close(slave_fd)
    assert "\x1b[2K" not in screen and "42" in get_prompt_text(fake_ollama.requests[-1])
    assert notes.read_text() == "buy milk\n"


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize(
    "blocking_reply",
    [
        make_text_reply("").with_hold(),
        make_tool_call_reply("run_code", language="shell", code="echo up; sleep 600"),
    ],
)
def test_killed_turn_resumes_without_repeating_effects(fake_ollama, notes, signal_number, blocking_reply):
    fake_ollama.queue_replies(EDIT_REPLY, blocking_reply, make_text_reply("Back."))
    with subprocess.Popen([*DESKMATE, *RUN, "--json", "--yes", "Go"], stdout=subprocess.PIPE) as process:
        session = json.loads(process.stdout.readline())["session"]
        wait_until(lambda: len(fake_ollama.requests) == 2)
        if blocking_reply.calls:
            next(line for line in process.stdout if b'"event": "output"' in line)
        process.send_signal(signal_number)
        process.stdout.read()
    assert process.returncode == (1 if signal_number == signal.SIGINT else -signal_number)
    result = run_deskmate(*RUN, "--session", session, "Still there?")
    assert result.stdout == "Back.\n" and "+buy tea" in result.stderr and notes.read_text() == "buy milk\n"
    roles = [message["role"] for message in fake_ollama.requests[-1]["messages"]]
    assert roles.count("tool") == 1 + len(blocking_reply.calls)


def test_closed_stdout_stops_the_turn_without_a_traceback(fake_ollama, notes):
    def close_stdout(_request):
        process.stdout.close()
        return EDIT_REPLY

    fake_ollama.queue_replies(close_stdout, make_text_reply("Done."))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*DESKMATE, *RUN, "--json", "--yes", "Go"], **pipes) as process:
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 1 and notes.read_text() == "buy milk\n"


def test_run_never_imports_qt(fake_ollama):
    fake_ollama.queue_replies(make_text_reply("Hi."))
    command = [sys.executable, "-X", "importtime", "-m", "deskmate", *RUN, "hi"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "Hi.\n" and "PySide6" not in result.stderr


def test_yes_approves_verification_and_json_has_the_evidence(fake_ollama, project_root):
    (project_root / "Makefile").write_text("test:\n\tgrep tea notes.txt\n")
    fake_ollama.queue_replies(EDIT_REPLY, make_text_reply("Done."))
    events = {event["event"]: event for event in parse_events(run_deskmate(*RUN, "--yes", "--json", "Tea"))}
    assert events["evidence"]["tested"] and events["changes"]["applied"]
    assert events["done"]["answer"] == "Done.\n\n`make test` now passes."
