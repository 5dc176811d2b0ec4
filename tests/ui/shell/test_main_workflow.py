"""Ask, review, accept, reject, run, stop and restart, in the real window."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading

import pytest

from deskmate.storage.settings import Settings
from tests.support.fake_ollama import make_endless_reply, make_text_reply, make_tool_call_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import (
    click_button,
    get_visible_text,
    press_keys,
    reopen_window,
    send_prompt,
    type_text,
    wait_until_idle,
    wait_until_ready,
    write_files,
)

EDIT = make_tool_call_reply("edit_file", path="notes.txt", old="milk", new="tea")


@pytest.fixture
def project_root(project_root):
    write_files(project_root, {"notes.txt": "one\ntwo\nthree\nbuy milk\n"})
    return project_root


async def propose_edit(window, fake_ollama):
    fake_ollama.queue_replies(EDIT, make_text_reply("Changed it."))
    await send_prompt(window, "Make it tea")
    await wait_until(lambda: "Changed it." in get_visible_text(window.controller.chat))
    await wait_until_idle(window)


async def test_an_edit_reaches_the_disk_only_when_accepted(window, fake_ollama, project_root):
    window.toggle_pane()
    await propose_edit(window, fake_ollama)
    assert window.controller.review.isVisible()
    assert window.pane.tabText(0) == "Review (1)"
    assert "buy milk" in (project_root / "notes.txt").read_text()
    await click_button(window.controller.review, "Accept all")
    await wait_until(lambda: window.pane.tabText(0) == "Review")
    assert (project_root / "notes.txt").read_text() == "one\ntwo\nthree\nbuy tea\n"


async def test_closing_waits_for_a_running_accept(windows, window, fake_ollama, project_root, monkeypatch):
    await propose_edit(window, fake_ollama)
    conversation, started, released = window.controller.conversation, threading.Event(), threading.Event()
    accept = conversation.workspace.accept

    def block_until_released(*arguments):
        started.set()
        released.wait(30)
        return accept(*arguments)

    monkeypatch.setattr(conversation.workspace, "accept", block_until_released)
    await click_button(window.controller.review, "Accept all")
    await wait_until(started.is_set)
    window.close()
    await wait_until(lambda: not conversation.services.conversations)
    await asyncio.sleep(0.3)  # a shutdown that did not wait would have finished
    has_waited = window in windows.open_windows
    released.set()
    await wait_until(lambda: window not in windows.open_windows)
    assert has_waited
    assert (project_root / "notes.txt").read_text().endswith("buy tea\n")
    again = await wait_until_ready(windows.open(project_root))
    assert again.controller.conversation.entries[-1].text.startswith("Accepted")
    assert not again.controller.conversation.workspace.revision


async def test_a_rejection_is_sent_to_the_model(window, fake_ollama, project_root):
    await propose_edit(window, fake_ollama)
    await click_button(window.controller.review, "Reject all")
    await wait_until(lambda: "reject" in window.controller.conversation.entries[-1].text.lower())
    fake_ollama.queue_replies(make_text_reply("Understood."))
    await send_prompt(window, "And now?")
    await wait_until_idle(window)
    assert "rejected" in json.dumps(fake_ollama.requests[-1]["messages"]).lower()
    assert "buy milk" in (project_root / "notes.txt").read_text()


async def test_code_runs_only_after_approval(window, fake_ollama):
    fake_ollama.queue_replies(
        make_tool_call_reply("run_code", language="shell", code="echo $((6 * 707))"),
        make_text_reply("Ran it."),
    )
    await send_prompt(window, "Compute")
    await wait_until(lambda: "6 * 707" in get_visible_text(window.controller.chat))
    assert len(fake_ollama.requests) == 1
    await click_button(window.controller.chat, "Run")
    await wait_until(lambda: "Ran it." in get_visible_text(window.controller.chat))
    assert "4242" in fake_ollama.requests[-1]["messages"][-1]["content"]


async def test_the_next_message_works_after_stop(window, fake_ollama):
    fake_ollama.queue_replies(make_endless_reply(), make_text_reply("Here again."))
    await send_prompt(window, "Go on forever")
    await wait_until(lambda: fake_ollama.requests)
    press_keys("Esc")
    await wait_until_idle(window)
    await send_prompt(window, "Hello")
    await wait_until(lambda: "Here again." in get_visible_text(window.controller.chat))


async def test_a_restart_restores_chat_review_and_draft(windows, window, fake_ollama, project_root):
    await propose_edit(window, fake_ollama)
    type_text("half a thought")
    window = await reopen_window(windows, window)
    await wait_until(lambda: "Changed it." in get_visible_text(window.controller.chat))
    await wait_until(lambda: window.controller.chat.prompt.toPlainText() == "half a thought")
    await click_button(window.controller.review, "Accept all")
    await wait_until(lambda: "buy tea" in (project_root / "notes.txt").read_text())


async def test_closing_stops_the_turn_and_keeps_the_message(windows, window, fake_ollama):
    fake_ollama.queue_replies(make_endless_reply())
    await send_prompt(window, "Go on forever")
    await wait_until(lambda: fake_ollama.requests)
    window = await reopen_window(windows, window)
    await wait_until(lambda: fake_ollama.disconnects)
    assert window.controller.conversation.entries[0].text == "Go on forever"
    assert not window.controller.conversation.busy


async def test_the_review_rebases_on_an_external_edit(window, fake_ollama, project_root):
    write_files(project_root, {"deep/down/a.txt": "one\ntwo\nthree\nbuy milk\n"})
    fake_ollama.queue_replies(
        make_tool_call_reply("edit_file", path="deep/down/a.txt", old="milk", new="tea"),
        make_text_reply("Done."),
    )
    await send_prompt(window, "Make it tea")
    await wait_until_idle(window)
    workspace = window.controller.conversation.workspace
    write_files(project_root, {"deep/down/a.txt": "ONE\ntwo\nthree\nbuy milk\n"})
    await wait_until(
        lambda: workspace.revision.states["deep/down/a.txt"].data == b"ONE\ntwo\nthree\nbuy tea\n"
    )
    write_files(project_root, {"deep/down/a.txt": "ONE\ntwo\nthree\nbuy juice\n"})
    await wait_until(lambda: workspace.revision.changes["deep/down/a.txt"].conflict)


async def test_the_review_detects_a_branch_switch(windows, project_root, fake_ollama, db):
    write_files(project_root, {".git/HEAD": "ref: refs/heads/main\n"})
    Settings(db).set("model", "test")
    window = await wait_until_ready(windows.open(project_root))
    await propose_edit(window, fake_ollama)
    assert "experiment" not in get_visible_text(window.controller.review)
    write_files(project_root, {".git/HEAD": "ref: refs/heads/experiment\n"})
    await wait_until(lambda: "experiment" in get_visible_text(window.controller.review))


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
async def test_the_program_paints_before_its_heavy_imports_and_exits_cleanly(
    project_root, fake_ollama, db, home
):
    program = (
        "import sys; from deskmate.cli import main\n"
        "from deskmate.ui.shell.project_window import ProjectWindow\n"
        "heavy = {'pydantic', 'ollama', 'httpx', 'pygments', 'watchdog', 'deskmate.agent.session.services'}\n"
        "ProjectWindow.showEvent = lambda w, _: print(list(w.files.tree.items), heavy & set(sys.modules))\n"
        "sys.exit(main(sys.argv[1:]))"
    )
    settings = Settings(db, str(project_root))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-W", "error", "-c", program, project_root], **pipes) as child:
        try:
            await wait_until(lambda: settings.get("session") or child.poll() is not None, 90)
        finally:
            child.send_signal(signal.SIGTERM)
        output, errors = child.communicate(timeout=60)
    assert (child.returncode, output) == (0, "['notes.txt'] set()\n")
    assert "Traceback" not in errors
    assert not (home / "deskmate.log").exists()
    assert settings.get("layout")


def test_the_source_of_imported_modules_is_not_kept_in_memory():
    program = "import deskmate.ui.shell.project_controller, linecache; print(len(linecache.cache))"
    assert int(subprocess.check_output([sys.executable, "-c", program])) < 20
