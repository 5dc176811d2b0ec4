import asyncio
import json

import pytest
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication

from deskmate.agent.transcript.cards import RunCard
from deskmate.agent.transcript.events import PermissionRequested, RunRequested, TurnEnded
from deskmate.execution.sandbox.bubblewrap import find_sandbox_problem
from deskmate.execution.spec import CodeRun, RunOptions, RunPlan
from deskmate.llm.deltas import ToolCall
from deskmate.ui.chat.cards.run_view import RunView
from deskmate.ui.chat.image_view import ImageView
from deskmate.ui.widgets import spawn_task
from deskmate.ui.widgets.dialogs import QuestionDialog
from tests.support.replies import make_text_reply, make_tool_call_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import click_button, press_keys, type_text, wait_for_widget, write_files

needs_sandbox = pytest.mark.skipif(bool(find_sandbox_problem()), reason="There is no sandbox here.")


def make_shell_reply(code):
    return make_tool_call_reply("run_code", language="shell", code=code)


def get_run_cards(chat):
    cards = (getattr(entry, "card", None) for entry in chat.conversation.entries)
    return [card for card in cards if isinstance(card, RunCard)]


async def request_run(chat, code="echo hi", *, isolated=True):
    """Emit a RunRequested event and return its decision future."""
    decision = asyncio.get_running_loop().create_future()
    await chat.conversation.add_notice("Ready.")
    run, plan = CodeRun("shell", code), RunPlan("/bin/sh", isolated)
    chat.conversation.transcript.emit(RunRequested(ToolCall("1", "run_code", {}), run, plan, decision))
    await chat.wait_for_request()
    return decision


async def test_run_awaits_approval_then_streams_output_and_lists_changes(chat, fake_ollama):
    fake_ollama.queue_replies(
        make_shell_reply(r"printf '10%%\r\033[32mall done\033[0m\n'; echo a > new.txt"),
        make_text_reply("Ran"),
    )
    await chat.run_turn("Run it")
    await chat.wait_for_request()
    assert "Waiting for your approval" in chat.get_text()
    assert "approval" in chat.alerts[-1]
    press_keys("Ctrl+Shift+Y")
    await chat.wait_for_text("Ran")
    assert chat.panel.findChild(RunView).output.toPlainText() == "all done"
    assert "Exit 0" in chat.get_text()
    await click_button(chat.panel, "Changed new.txt")
    assert chat.reviews == ["new.txt"]


async def test_typing_never_approves(chat):
    decision = await request_run(chat)
    assert QApplication.focusWidget() is chat.prompt
    for keys in ("Return", "Space", "Y", "Shift+Return", "Ctrl+A", "Backspace", "Ctrl+Return", "Enter"):
        press_keys(keys)
    chat.transcript.pending_request.run_button.setFocus()
    press_keys("Return")
    assert not decision.done()
    press_keys("Space")
    assert decision.result().approved
    assert QApplication.focusWidget() is chat.prompt


async def test_a_double_press_does_not_answer_the_next_request(chat):
    chat.transcript._debounce_timer.setInterval(60_000)
    await request_run(chat)
    press_keys("Ctrl+Shift+Y")
    chat.conversation.transcript.emit(TurnEnded("done"))
    second = asyncio.get_running_loop().create_future()
    chat.conversation.transcript.emit(PermissionRequested(ToolCall("2", "send", {}), "tool", "Send?", second))
    chat.transcript.pending_request.allow_button.click()
    assert not second.done()
    await click_button(chat.panel, "Allow")
    assert second.result()


async def test_focus_never_moves_to_run_button(chat):
    await request_run(chat)
    await click_button(chat.panel, "Add a reason")
    press_keys("Esc")
    assert QApplication.focusWidget() is chat.prompt


async def test_tab_reaches_the_card_from_the_prompt(chat):
    await request_run(chat)
    for _ in range(5):
        press_keys("Shift+Tab")
    assert QApplication.focusWidget() is chat.transcript.pending_request.run_button


async def test_shortcut_does_not_approve_hidden_request(chat):
    decision = await request_run(chat, "true\n" * 150)
    await wait_until(lambda: chat.transcript.verticalScrollBar().maximum() > 1000)
    chat.transcript.verticalScrollBar().setValue(0)
    press_keys("Ctrl+Shift+Y")
    assert not decision.done()
    await chat.wait_for_request()
    press_keys("Ctrl+Shift+Y")
    assert decision.result().approved


async def test_code_is_complete_and_control_characters_are_escaped(chat):
    await request_run(chat, f"echo a\u202eb\rc\n{' ' * 3000}; hidden", isolated=False)
    text = chat.panel.findChild(RunView).code.toPlainText()
    assert text.startswith("echo a⟨U+202E⟩b⟨U+000D⟩c")
    assert text.endswith("; hidden")
    assert "/bin/sh · not isolated" in chat.get_text()
    assert not chat.transcript.pending_request.network.isVisible()


async def test_edit_and_network(chat):
    decision = await request_run(chat, "echo a\xa0b ")
    await click_button(chat.panel, "Edit")
    press_keys("End")
    type_text("c")
    press_keys("Return")
    assert not decision.done()
    chat.transcript.pending_request.network.click()
    assert "with network" in chat.get_text()
    await click_button(chat.panel, "Run")
    assert decision.result().code == "echo a\xa0b c\n"
    assert decision.result().options.network


async def test_declined_run_reports_reason_and_can_be_rerun(chat, fake_ollama):
    fake_ollama.queue_replies(make_shell_reply("echo $((6 * 7))"), make_text_reply("Fine"))
    await chat.run_turn("Run it")
    await click_button(chat.panel, "Add a reason")
    type_text("not now")
    press_keys("Return")
    await chat.wait_for_text("Fine")
    assert "not now" in fake_ollama.requests[-1]["messages"][-1]["content"]
    await click_button(chat.panel, "Run…")
    await click_button(chat.panel, "Run")
    await chat.wait_for_text("Exit 0")
    assert [(card.status, card.output.strip()) for card in get_run_cards(chat)] == [
        ("declined", ""),
        ("ran", "42"),
    ]


async def test_a_code_block_runs_only_after_its_card(chat, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("```bash\necho $((6 * 7))\n```"))
    await chat.run_turn("How?")
    await click_button(chat.panel, "Run…")
    await chat.wait_for_request()
    assert not get_run_cards(chat)
    await click_button(chat.panel, "Run")
    await wait_until(lambda: get_run_cards(chat) and get_run_cards(chat)[0].output.strip() == "42")


async def test_stop_cancels_pending_request(chat, fake_ollama):
    fake_ollama.queue_replies(make_shell_reply("echo hi"))
    await chat.run_turn("Run it")
    press_keys("Esc")
    await chat.wait_until_idle()
    assert chat.transcript.pending_request is None
    assert get_run_cards(chat)[0].status == "stopped"


@needs_sandbox
async def test_auto_approval_lasts_until_it_is_turned_off(chat, fake_ollama):
    fake_ollama.queue_replies(
        make_shell_reply("echo 1"),
        make_shell_reply("echo 2"),
        make_text_reply("Both"),
        make_shell_reply("echo 3"),
    )
    await chat.run_turn("Run them")
    (await chat.wait_for_request()).approve_always()
    await chat.wait_for_text("Both")
    await chat.wait_until_idle()
    await click_button(chat.panel, "Auto-run")
    await chat.run_turn("One more")
    await chat.wait_for_request()
    assert len(get_run_cards(chat)) == 2


async def test_direct_run_requires_confirmation_and_no_pending_changes(chat):
    workspace = chat.conversation.workspace
    workspace.write("a.txt", "a\n")
    decision = await request_run(chat)
    await chat.transcript.pending_request.run_directly()
    await chat.wait_for_text("Accept or reject the pending changes")
    workspace.reject(workspace.revision)
    spawn_task(chat.transcript.pending_request.run_directly())
    dialog = await wait_for_widget(chat.panel, QuestionDialog)
    assert not decision.done()
    await click_button(dialog, "Run directly")
    assert (await decision).options.direct


async def test_a_runs_image_shows_and_an_output_can_be_kept(chat, project_root, fake_ollama):
    QImage(20, 10, QImage.Format.Format_RGB32).save(str(project_root / "source"), "PNG")
    write_files(project_root, {".gitignore": "*.log\n"})
    fake_ollama.queue_replies(
        make_shell_reply("cp source plot.png; echo a > report.log"), make_text_reply("Ran")
    )
    await chat.run_turn("Plot")
    await click_button(chat.panel, "Run")
    await wait_for_widget(chat.panel, ImageView, lambda picture: picture.image.width() == 20)
    await click_button(chat.panel, "Keep")
    await wait_until(lambda: chat.reviews == ["report.log"])
    assert "report.log" in chat.conversation.workspace.revision.changes


@pytest.mark.parametrize(("keys", "shared"), [("Ctrl+Shift+Y", True), ("Ctrl+Shift+N", False)])
async def test_secret_file_requires_approval(chat, project_root, fake_ollama, keys, shared):
    write_files(project_root, {".env": "TOKEN=made-up\n"})
    fake_ollama.queue_replies(make_tool_call_reply("read_file", path=".env"), make_text_reply("Read"))
    await chat.run_turn("Read it")
    await chat.wait_for_request()
    assert ".env may hold secrets" in chat.get_text()
    press_keys(keys)
    await wait_until(lambda: len(fake_ollama.requests) == 2)
    assert ("made-up" in json.dumps(fake_ollama.requests)) == shared


async def test_direct_run_changes_open_history(chat):
    opened = []
    chat.panel.open_history.connect(lambda: opened.append(True))
    await chat.conversation.run_code(CodeRun("shell", "echo a > new.txt"), RunOptions(direct=True))
    await click_button(chat.panel, "Changed new.txt")
    assert "directly on your folder" in chat.get_text()
    assert opened
