from PySide6.QtWidgets import QMenu

from deskmate.ui.chat.cards.plan_view import PlanEditor
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import click_button, press_keys, type_text, wait_for_toast, wait_for_widget, write_files


async def test_finished_steps_stay_visible(chat, fake_ollama, project_root):
    write_files(project_root, {"a.txt": "a"})
    fake_ollama.queue_replies(
        make_tool_call_reply("read_file", path="a.txt"), make_text_reply("A").with_hold()
    )
    chat.submit("Read it")
    await chat.wait_for_text("Asking the model · Writing")
    assert "Reading a.txt" in chat.get_text()
    await wait_until(lambda: fake_ollama.release_replies() or not chat.conversation.busy)
    assert "3 steps" in chat.get_text() and "Reading a.txt" not in chat.get_text()
    chat.panel.page.steps.summary.line.click()
    await chat.wait_for_text("Reading a.txt")


async def test_a_message_has_the_mode_in_which_it_was_submitted(open_chat, fake_ollama):
    chat = await open_chat()
    fake_ollama.queue_replies(make_text_reply("One").with_hold(), make_text_reply("Two"))
    chat.submit("First")
    await wait_until(lambda: fake_ollama.requests)
    press_keys("Ctrl+.")
    chat.submit("Second")
    await click_button(chat.panel, "Mode: ask")
    (await wait_for_widget(chat.panel, QMenu)).actions()[2].trigger()
    await wait_until(lambda: fake_ollama.release_replies() or len(chat.conversation.entries) == 4)
    assert [entry.mode for entry in chat.conversation.entries[::2]] == ["edit", "ask"]
    await wait_until(lambda: chat.conversation.settings.get("mode") == "plan")
    assert (await open_chat()).panel.composer.mode_button.mode == "plan"


async def test_a_plan_is_edited_and_then_carried_out(open_chat, fake_ollama):
    chat = await open_chat()
    chat.panel.composer.mode_button.set_mode("plan")
    fake_ollama.queue_replies(
        make_text_reply("Thus:\n\n1. Alpha\n2. Beta\n3. Gamma"), make_text_reply("Done.")
    )
    await chat.run_turn("Plan it")
    editor = await wait_for_widget(chat.panel, PlanEditor, PlanEditor.isEnabled)
    assert chat.get_text().count("Alpha") == 1 and chat.prompt.hasFocus()
    editor.rows[2].up_button.click()
    editor.rows[0].remove_button.click()
    await click_button(editor, "Add a step")
    type_text("Delta")
    await wait_until(lambda: "Delta" in chat.conversation.settings.get("plan_edits", {}).get("texts", ()))
    chat = await open_chat()
    await click_button(chat.panel, "Carry out the plan")
    await chat.wait_for_text("Done.")
    assert chat.requests[-1] == "Carry out this plan:\n1. Gamma\n2. Beta\n3. Delta"
    assert chat.panel.composer.mode_button.mode == "edit"
    assert not any(each.isVisible() for each in chat.panel.findChildren(PlanEditor))


async def test_commands_are_completed(chat, fake_ollama, project_root):
    write_files(project_root, {".deskmate/commands/tidy.md": "Tidy up $ARGUMENTS"})
    completer = chat.panel.completer
    type_text("/t")
    await wait_until(completer.isVisible)
    assert [row.value for row in completer.rows] == ["/test", "/tidy", "/commit"]
    press_keys("Down")
    press_keys("Tab")
    fake_ollama.queue_replies(make_text_reply("Tidy."))
    await chat.run_turn("a.py")
    assert chat.requests == ["/tidy a.py"]
    assert fake_ollama.requests[-1]["messages"][-1]["content"] == "Tidy up a.py"


async def test_enter_sends_a_complete_command(chat):
    names = []
    chat.panel.git_requested.connect(names.append)
    type_text("/review")
    await wait_until(chat.panel.completer.isVisible)
    press_keys("Return")
    assert (names, chat.prompt.text, chat.requests) == (["review"], "", [])


async def test_a_mistyped_command_is_restored_to_the_prompt(chat):
    chat.submit("/fxi the rounding")
    assert "Did you mean /fix?" in await wait_for_toast(chat.panel)
    assert (chat.prompt.text, chat.requests) == ("/fxi the rounding", [])
