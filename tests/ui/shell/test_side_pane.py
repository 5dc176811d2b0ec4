import subprocess

from PySide6.QtWidgets import QPushButton

from tests.support.files import NUMBERED_LINES, change_lines, write_files
from tests.support.replies import make_text_reply, make_tool_call_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import click_button, press_keys, reopen_window, send_prompt, type_text
from tests.ui.review.helpers import wait_for_review


async def propose_change(window, path="b.txt"):
    review, workspace = window.controller.review, window.controller.conversation.workspace
    write_files(window.project.root, {path: NUMBERED_LINES})
    workspace.write(path, change_lines(5, 15))
    await wait_for_review(review, workspace)
    return review


async def test_an_empty_review_is_hidden_at_start_and_by_the_next_message(windows, window, fake_ollama):
    assert not window.pane.isVisible()
    review = await propose_change(window)
    assert review.isVisible()
    await click_button(review, "Reject all")
    await wait_until(review.empty.isVisible)  # it offers to undo the decision
    assert "Commit…" not in [each.text() for each in review.findChildren(QPushButton) if each.isVisible()]
    type_text("N")
    assert not window.pane.isVisible()
    press_keys("Ctrl+1")
    fake_ollama.queue_replies(make_text_reply("Yes."))
    await window.controller.conversation.send("Next")
    assert not window.pane.isVisible()
    press_keys("Ctrl+1")
    assert review.empty.isVisible()
    assert not (await reopen_window(windows, window)).pane.isVisible()


async def test_the_emptied_review_leads_to_the_git_page(window):
    subprocess.run(["git", "init", "-q"], cwd=window.project.root, check=True)
    review = await propose_change(window)
    await click_button(review, "Accept all")
    await click_button(review, "Commit…")
    assert window.controller.git.isVisible()


async def test_an_empty_review_is_replaced_by_the_open_file(window):
    write_files(window.project.root, {"a.txt": "a\n"})
    window.viewer.open("a.txt")
    press_keys("Ctrl+1")
    await window.controller.new_session()
    assert window.viewer.isVisible()


async def test_side_by_side_maximizes_a_narrow_pane_and_unified_restores_it(window):
    review, chat = await propose_change(window), window.controller.chat
    press_keys("Ctrl+1")
    press_keys("V")
    await wait_until(lambda: review.width() == window.width() and review.view.diff.side_by_side)
    assert not chat.isVisible() and not window.files.isVisible()
    press_keys("V")
    await wait_until(lambda: review.width() < window.width() * 0.6)
    assert chat.isVisible() and window.files.isVisible() and not review.view.diff.side_by_side
    press_keys("V")
    await wait_until(lambda: review.width() == window.width())
    press_keys("Ctrl+L")  # the chosen layout does not fit beside the chat
    await wait_until(lambda: chat.prompt.isVisible() and not review.view.diff.side_by_side)
    press_keys("Ctrl+Shift+J")
    await wait_until(lambda: review.view.diff.side_by_side)
    await click_button(review, "Accept all")
    await wait_until(chat.isVisible)


async def test_an_approval_request_restores_the_chat(window, fake_ollama):
    await propose_change(window)
    fake_ollama.queue_replies(make_tool_call_reply("run_code", language="shell", code="true").with_hold())
    await send_prompt(window, "Run")
    press_keys("Ctrl+Shift+J")
    assert not window.controller.chat.isVisible()
    await wait_until(lambda: fake_ollama.release_replies() or window.controller.chat.isVisible())


async def test_the_review_opens_on_the_first_hunk_until_the_user_navigates(window):
    await propose_change(window, "c.txt")
    review = await propose_change(window, "b.txt")
    assert (review.position.text(), review.view.top) == ("1 of 4", 0)
    await click_button(review, "Next change (J)")
    await propose_change(window, "a.txt")
    assert review.position.text() == "4 of 6"
