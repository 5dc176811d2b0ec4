"""A renamed project and a corrupt database, through the real window."""

from deskmate.ui.widgets.dialogs import QuestionDialog
from tests.storage.test_recovery import get_root_page, zero_page
from tests.support.replies import make_text_reply, make_tool_call_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import (
    activate_window,
    click_button,
    press_keys,
    reopen_window,
    send_prompt,
    type_text,
    wait_for_toast,
    wait_for_widget,
    wait_until_idle,
    wait_until_ready,
)
from tests.ui.review.helpers import wait_for_review


async def create_session_and_rename(windows, window, project_root, fake_ollama):
    fake_ollama.queue_replies(
        make_tool_call_reply("write_file", path="accepted.txt", content="a\n"), make_text_reply("Done.")
    )
    await send_prompt(window, "Write it")
    await wait_until_idle(window)
    conversation = window.controller.conversation
    await conversation.accept(conversation.workspace.revision)
    conversation.workspace.write("pending.txt", "p\n")
    window.controller.services.set_allowed_secrets([".env"])
    type_text("Unsent")
    window.close()
    await wait_until(lambda: window not in windows.open_windows)
    return await wait_until_ready(windows.open(project_root.rename(project_root.with_name("renamed"))))


async def test_a_renamed_project_is_reattached(windows, window, project_root, fake_ollama):
    session_id = window.controller.conversation.id
    window = await create_session_and_rename(windows, window, project_root, fake_ollama)
    controller, root = window.controller, window.project.root
    assert project_root.name in controller.reattach_banner.label.text()
    await click_button(window, "Reattach…")
    await click_button(await wait_for_widget(window, QuestionDialog), "Reattach")
    await wait_until(lambda: controller.conversation.id == session_id)
    await wait_for_review(controller.review, controller.conversation.workspace)
    assert [*controller.review.browser.revision.changes] == ["pending.txt"]
    assert controller.chat.prompt.text == "Unsent" and not controller.reattach_banner.isVisible()
    assert controller.services.project_settings.get("allowed_secrets") is None
    await activate_window(window)
    press_keys("Ctrl+3")
    await click_button(controller.history, "Undo")
    await wait_until(lambda: not (root / "accepted.txt").exists())


async def test_a_dismissed_offer_does_not_return(windows, window, project_root, fake_ollama):
    window = await create_session_and_rename(windows, window, project_root, fake_ollama)
    await click_button(window.controller.reattach_banner, "Dismiss")
    await wait_until(lambda: window.project_settings.get("reattach_dismissed"))
    window = await reopen_window(windows, window)
    assert not window.controller.reattach_banner.isVisible()


async def test_corruption_found_while_the_window_is_open_is_reported(windows, window, db, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("One."), make_text_reply("Two."))
    await send_prompt(window, "First")
    await wait_until_idle(window)
    db.truncate_wal()
    zero_page(db.path, get_root_page(db.path, "session"))
    for connection in (db._reader, db._writer):
        connection.execute("PRAGMA shrink_memory")
    await send_prompt(window, "Second")
    await wait_until_idle(window)
    assert ".damaged-" in await wait_for_toast(window)
    window = await reopen_window(windows, window)
    assert [entry.text for entry in window.controller.conversation.entries] == [
        "First",
        "One.",
        "Second",
        "Two.",
    ]
