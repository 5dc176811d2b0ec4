"""Steps, modes and slash commands of `deskmate run`."""

import json
import sys

import pytest

from deskmate.cli import main
from deskmate.commands import terminal
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.repositories import GitRepository
from tests.support.turns import get_prompt_text

EDIT_REPLY = make_tool_call_reply("edit_file", path="notes.txt", old="milk", new="tea")
PLAN_REPLIES = make_text_reply("1. Edit notes.txt"), EDIT_REPLY, make_text_reply("Done.")


@pytest.fixture(autouse=True)
def notes(project_root, fake_ollama, monkeypatch):
    monkeypatch.chdir(project_root)
    monkeypatch.setattr("deskmate.cli.gc.set_threshold", lambda _: None)
    (project_root / "notes.txt").write_text("buy milk\n")
    return project_root / "notes.txt"


def run_request(*arguments):
    return main(["run", "--model", "test", *arguments])


@pytest.mark.parametrize("is_json", [True, False])
def test_steps_and_code_are_printed(fake_ollama, capsys, is_json):
    call = json.dumps({"name": "write_file", "arguments": {"path": "b.txt", "content": "one\n\x1b[2Jtwo"}})
    fake_ollama.queue_replies(make_text_reply(f"<tool_call>{call}</tool_call>"), make_text_reply("Done."))
    assert run_request(*["--json"] * is_json, "Write it") == 0
    output = capsys.readouterr()
    if is_json:
        events = [json.loads(line) for line in output.out.splitlines()]
        assert {"event": "step", "text": "Writing b.txt"} in events
        assert "".join(each["text"] for each in events if each["event"] == "code") == "one\n\x1b[2Jtwo"
    else:
        assert output.err.startswith("> Asking the model\n  | one\n  | ") and "\x1b" not in output.err
        assert "two\n> Writing b.txt\n" in output.err


def test_yes_changes_nothing_in_ask_mode(fake_ollama, notes, capsys):
    fake_ollama.queue_replies(EDIT_REPLY, make_text_reply("I cannot."))
    assert run_request("--mode", "ask", "--yes", "Make it tea") == 0
    assert capsys.readouterr().out == "I cannot.\n" and notes.read_text() == "buy milk\n"


@pytest.mark.parametrize(("flags", "expected"), [([], "buy milk\n"), (["--yes"], "buy tea\n")])
def test_a_plan_needs_approval(fake_ollama, notes, capsys, flags, expected):
    fake_ollama.queue_replies(*PLAN_REPLIES)
    assert run_request("--mode", "plan", *flags, "Make it tea") == 0
    assert capsys.readouterr().out.startswith("Done." if flags else "1. Edit notes.txt")
    assert notes.read_text() == expected


def test_a_plan_is_edited_in_the_users_editor(fake_ollama, notes, monkeypatch, tmp_path):
    (script := tmp_path / "editor.py").write_text("import sys; open(sys.argv[1], 'a').write('2. Be brief')")
    monkeypatch.setenv("VISUAL", f"{sys.executable} {script}")
    answers = iter(["e", "y", "y"])
    monkeypatch.setattr(terminal, "read_answer", lambda question: next(answers))
    fake_ollama.queue_replies(*PLAN_REPLIES)
    assert run_request("--mode", "plan", "Make it tea") == 0
    assert "1. Edit notes.txt\n2. Be brief" in get_prompt_text(fake_ollama.requests[1])
    assert notes.read_text() == "buy tea\n"


def test_review_and_commit_print_their_result_and_commit_nothing(fake_ollama, notes, monkeypatch, capsys):
    repository = GitRepository.create(notes.parent, monkeypatch)
    repository.commit_files({"notes.txt": "buy milk\n"})
    notes.write_text("buy tea\n")
    comment = {"file": "notes.txt", "line": 1, "comment": "No milk."}
    fake_ollama.queue_replies(
        make_text_reply(json.dumps({"comments": [comment]})), make_text_reply("Buy tea")
    )
    assert run_request("/review") == 0
    assert "`notes.txt:1` No milk." in capsys.readouterr().out
    assert run_request("--yes", "/commit") == 0
    assert capsys.readouterr().out == "Buy tea\n" and repository.list_subjects() == ["First"]


def test_an_unknown_command_fails(capsys):
    assert run_request("/explian a") == 1
    assert "Did you mean /explain?" in capsys.readouterr().err
