import json
import sys
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QTreeWidgetItemIterator

from deskmate.ui.settings.mcp_servers import ServersDialog
from deskmate.ui.shell.assistant_panel import AssistantPanel
from deskmate.ui.widgets import spawn_task
from deskmate.ui.widgets.dialogs import QuestionDialog
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import (
    click_button,
    get_visible_text,
    pick_in_palette,
    send_prompt,
    wait_for_toast,
    wait_for_widget,
    wait_until_idle,
    write_files,
)

SERVER = str(Path(__file__).parents[2] / "support/mcp_server.py")


def list_rows(tree):
    return [each.value().text(0) for each in QTreeWidgetItemIterator(tree)]


async def choose_assistant(window, name):
    await pick_in_palette(window, "Ctrl+Shift+A", name)


async def test_the_state_shows_live_and_can_be_undone(window, fake_ollama):
    panel = window.findChild(AssistantPanel)
    assert not panel.isVisible()
    await choose_assistant(window, "todo")
    await wait_until(panel.isVisible)
    patch = {"op": "add", "path": "/todos/-", "value": {"title": "<b>tea</b>", "due_date": "2030-01-02"}}
    fake_ollama.queue_replies(
        make_tool_call_reply("update_state", patches=[patch]), make_text_reply("Added.")
    )
    await send_prompt(window, "Add tea")
    await wait_until_idle(window)
    assert list_rows(panel.tree) == ["Todos: 0 of 1 done", "<b>tea</b> · due date: 2030-01-02"]
    await click_button(window.controller.chat, "Undo")
    await wait_until(lambda: list_rows(panel.tree) == ["Todos (0)"])


async def test_a_checkbox_marks_its_item_done_unless_a_turn_is_running(window, fake_ollama):
    await window.controller.switch_session(None, "todo")
    tree, conversation = window.findChild(AssistantPanel).tree, window.controller.conversation
    patches = [{"op": "add", "path": "/todos/-", "value": {"title": "tea"}}] * 2
    replies = make_tool_call_reply("update_state", patches=patches), make_text_reply("Added.").with_hold()
    fake_ollama.queue_replies(*replies)
    await send_prompt(window, "Add tea twice")
    await wait_until(lambda: "Added." in get_visible_text(window.controller.chat))
    tree.topLevelItem(0).child(1).setCheckState(0, Qt.CheckState.Checked)
    await wait_for_toast(window)
    assert tree.topLevelItem(0).child(1).checkState(0) == Qt.CheckState.Unchecked
    fake_ollama.release_replies()
    await wait_until_idle(window)
    tree.topLevelItem(0).child(1).setCheckState(0, Qt.CheckState.Checked)
    await wait_until(lambda: list_rows(tree)[0] == "Todos: 1 of 2 done")
    assert [todo["done"] for todo in conversation.state["todos"]] == [False, True]


@pytest.mark.parametrize("name", ["code", "interpreter", "records", "todo"])
async def test_each_assistant_offers_its_starters(window, name):
    await window.controller.switch_session(None, name)
    starters = window.controller.conversation.assistant.starters
    assert len(starters) == 3
    await wait_until(lambda: all(text in get_visible_text(window.controller.chat) for text in starters))


async def test_an_unfinished_starter_is_completed_by_the_user(window):
    await window.controller.switch_session(None, "todo")
    await click_button(window.controller.chat, "Remind me to…")
    assert (window.controller.chat.prompt.text, window.controller.conversation.entries) == (
        "Remind me to ",
        [],
    )


async def test_the_plan_shows_as_a_checklist_until_it_is_finished(window, fake_ollama):
    tasks = [{"title": "Read", "status": "done"}, {"title": "Fix", "status": "doing"}]
    fake_ollama.queue_replies(make_tool_call_reply("update_plan", tasks=tasks), make_text_reply("On it."))
    await send_prompt(window, "Plan")
    await wait_until_idle(window)
    assert list_rows((await wait_for_widget(window, AssistantPanel)).tree) == [
        "Plan: 1 of 2 done",
        "Read",
        "Fix",
    ]
    tasks[1]["status"] = "done"
    fake_ollama.queue_replies(make_tool_call_reply("update_plan", tasks=tasks), make_text_reply("Done."))
    await send_prompt(window, "Finish")
    await wait_until_idle(window)
    assert not window.findChild(AssistantPanel).isVisible()


async def test_a_project_assistant_is_shown_before_it_runs(window, project_root, tmp_path):
    code = (
        f"open({str(tmp_path / 'ran')!r}, 'w').close()\nimport deskmate\nassistant = deskmate.Assistant('Hi')"
    )
    write_files(project_root, {".deskmate/assistants/mine.py": code})
    await choose_assistant(window, "mine")
    question = await wait_for_widget(window, QuestionDialog)
    assert "deskmate.Assistant('Hi')" in get_visible_text(question)
    await click_button(question, "Cancel")
    await wait_until(lambda: not window.findChildren(QuestionDialog))
    assert not (tmp_path / "ran").exists()
    await choose_assistant(window, "mine")
    await click_button(await wait_for_widget(window, QuestionDialog), "Trust and Run")
    await wait_until(lambda: window.controller.conversation.assistant.name == "mine")


async def test_a_broken_assistant_leaves_the_session_open(window, home):
    write_files(home, {"assistants/broken.py": "raise SystemExit"})
    await choose_assistant(window, "broken")
    assert "Line 1: it exits" in await wait_for_toast(window)
    assert window.controller.conversation.assistant.name == "code"


async def test_server_tools_are_enabled_individually(window):
    spawn_task(window.controller.open_servers())
    dialog = await wait_for_widget(window, ServersDialog)
    dialog.editor.setPlainText("{")
    await click_button(dialog, "Save and List Tools")
    await wait_until(lambda: "not valid JSON" in get_visible_text(dialog))
    dialog.editor.setPlainText(
        json.dumps(
            {"mcpServers": {"calc": {"command": sys.executable, "args": [SERVER]}, "web": {"url": "x"}}}
        )
    )
    await click_button(dialog, "Save and List Tools")
    await wait_until(lambda: "add" in list_rows(dialog.tools), timeout_seconds=90)
    assert "web is skipped" in get_visible_text(dialog) and dialog.tools.topLevelItem(1).text(2) == "Skipped"
    item = dialog.tools.topLevelItem(0).child(0)
    item.setCheckState(0, Qt.CheckState.Checked)
    assert dialog.total.text() == f"1 tool on: about {item.text(1)} tokens"
    assert [tool.name for tool in await window.controller.services.mcp_servers.load_enabled_tools()] == [
        "calc_add"
    ]
    await click_button(dialog, "Close")
