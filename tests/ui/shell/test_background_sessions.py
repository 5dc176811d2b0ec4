import pytest

from deskmate.storage.sessions import SessionLockedError
from deskmate.ui.widgets import spawn_task
from tests.support.fake_ollama import (
    make_endless_reply,
    make_error_reply,
    make_text_reply,
    make_tool_call_reply,
)
from tests.support.waiting import wait_until
from tests.ui.helpers import (
    click_button,
    get_visible_text,
    press_keys,
    reopen_window,
    send_prompt,
    type_text,
    wait_for_toast,
    wait_until_idle,
)

LIST_REPLY = make_tool_call_reply("list_files", path=".").with_hold()


async def start_in_background(window, fake_ollama, *replies, queued=""):
    """Start a turn, leave it for a new session, and show the list."""
    controller = window.controller
    fake_ollama.queue_replies(*replies)
    await send_prompt(window, "First job")
    await wait_until(lambda: fake_ollama.requests)
    if queued:
        type_text(queued)
        press_keys("Return")
    running = controller.conversation
    await controller.new_session()
    window.show_page(controller.sessions)
    await wait_until(lambda: controller.sessions.list.rows)
    return running


async def wait_for_detail(window, fake_ollama, expected):
    rows = window.controller.sessions.list
    await wait_until(lambda: fake_ollama.release_replies() or expected in [row.detail for row in rows.rows])


def is_locked(window, session_id):
    try:
        window.controller.services.sessions.acquire_lock(session_id).release()
    except SessionLockedError:
        return True
    return False


async def test_two_sessions_run_at_once_and_streamed_text_survives_a_switch(window, fake_ollama):
    controller = window.controller
    first = await start_in_background(window, fake_ollama, make_text_reply("So far").with_hold())
    assert controller.sessions.list.rows[0].detail == "Asking the model"
    assert controller.activity.button.text() == "1 running"
    fake_ollama.queue_replies(make_text_reply("Second answer"))
    await send_prompt(window, "Second job")
    await wait_until_idle(window)
    second = controller.conversation
    await controller.switch_session(first.id)
    await wait_until(lambda: "So far" in get_visible_text(controller.chat))
    assert first.busy and controller.chat.composer.stop_button.isVisible()
    assert "Second" not in get_visible_text(controller.chat) and not is_locked(window, second.id)


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        ([make_text_reply("There.")], "New answer"),
        ([make_error_reply(500, "crashed")], "Failed"),
        (
            [make_tool_call_reply("write_file", path="a.txt", content="a"), make_text_reply(".")],
            "Changes to review",
        ),
    ],
)
async def test_a_finished_session_is_marked_and_unlocked(windows, window, fake_ollama, replies, expected):
    first = await start_in_background(window, fake_ollama, LIST_REPLY, *replies)
    await wait_for_detail(window, fake_ollama, expected)
    assert await wait_for_toast(window) == f"{expected}: First job"
    await wait_until(lambda: not is_locked(window, first.id))
    assert not window.controller.review.isVisible() and window.controller.chat.prompt.hasFocus()
    await send_prompt(window, "Second job")
    await wait_until_idle(window)
    window = await reopen_window(windows, window)
    await click_button(window, "1 needs attention")
    await wait_until(lambda: window.controller.conversation.id == first.id)
    await wait_until(lambda: not window.controller.activity.button.isVisible())


async def test_an_approval_waits_in_its_own_session(window, fake_ollama, project_root):
    (project_root / ".env").write_text("A=1")
    replies = LIST_REPLY, make_tool_call_reply("read_file", path=".env"), make_text_reply("Read it.")
    first = await start_in_background(window, fake_ollama, *replies)
    await wait_for_detail(window, fake_ollama, "Needs your approval")
    press_keys("Ctrl+Shift+Y")
    assert window.controller.open_sessions.get_attention(first.id) == "approval"
    await click_button(window, "Open")
    await click_button(window, "Allow")
    await wait_until(lambda: "Read it." in get_visible_text(window.controller.chat))


async def test_a_queued_message_is_sent_in_its_own_session(window, fake_ollama):
    replies = make_text_reply("One").with_hold(), make_text_reply("Two")
    first = await start_in_background(window, fake_ollama, *replies, queued="And then")
    await wait_until(lambda: fake_ollama.release_replies() or not is_locked(window, first.id))
    assert [entry.text for entry in first.entries] == ["First job", "One", "And then", "Two"]
    assert not window.controller.conversation.entries


async def test_the_queue_of_a_failed_session_is_restored_when_it_is_opened(window, fake_ollama):
    replies = LIST_REPLY, make_error_reply(500, "crashed")
    first = await start_in_background(window, fake_ollama, *replies, queued="And then")
    await wait_for_detail(window, fake_ollama, "Failed")
    assert window.controller.chat.prompt.text == ""
    await window.controller.switch_session(first.id)
    assert window.controller.chat.prompt.text == "And then"


async def test_closing_the_window_stops_the_turn_and_keeps_its_queue(windows, window, fake_ollama):
    first = await start_in_background(window, fake_ollama, make_endless_reply(), queued="And then")
    await send_prompt(window, "Second job")
    await wait_until_idle(window)
    window = await reopen_window(windows, window)
    assert fake_ollama.disconnects and window.controller.chat.prompt.text == "And then"
    assert window.controller.open_sessions.get_attention(first.id) == "stopped"


async def test_deleting_a_running_session_stops_it(window, fake_ollama):
    controller = window.controller
    first = await start_in_background(window, fake_ollama, make_endless_reply(), queued="And then")
    deletion = spawn_task(controller.sessions.delete_session(first.id))
    await click_button(window, "Delete")
    await deletion
    await wait_until(lambda: fake_ollama.disconnects and not controller.sessions.list.rows)
    assert controller.chat.prompt.text == "And then" and not controller.activity.button.isVisible()


async def test_two_sessions_change_one_file_and_run_code_at_once(window, fake_ollama, project_root):
    (file := project_root / "a.txt").write_text("one\n2\n3\n4\nfive\n")
    controller = window.controller
    controller.conversation.auto_approve = True
    script = make_tool_call_reply("run_code", language="shell", code="sed -i s/one/ONE/ a.txt")
    first = await start_in_background(window, fake_ollama, script, make_text_reply("Done.").with_hold())
    await wait_until(lambda: len(fake_ollama.requests) == 2)
    second = controller.conversation
    second.auto_approve = True
    script = make_tool_call_reply("run_code", language="shell", code="sed -i s/five/FIVE/ a.txt")
    fake_ollama.queue_replies(script, make_text_reply("Done."))
    await second.send("Second job")
    await second.accept(second.workspace.revision)
    assert file.read_text() == "one\n2\n3\n4\nFIVE\n"
    await controller.switch_session(first.id)
    await wait_until(lambda: b"FIVE" in first.workspace.revision.states["a.txt"].data)
    await first.accept(first.workspace.revision)
    assert file.read_text() == "ONE\n2\n3\n4\nFIVE\n"
