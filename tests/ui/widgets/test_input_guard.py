"""New content takes no focus, and keys do not decide content that has just appeared."""

from types import SimpleNamespace

import pytest
from PySide6.QtWidgets import QApplication

from deskmate.ui.widgets import input_guard
from deskmate.ui.widgets.input_guard import open_unless_typing
from tests.support.files import NUMBERED_LINES, change_lines, write_files
from tests.support.replies import make_text_reply, make_tool_call_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import click_button, press_keys, send_prompt, type_text, wait_until_idle
from tests.ui.review.helpers import read_screen, wait_for_review


@pytest.fixture(autouse=True)
def clock(disable_input_guard, monkeypatch):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(input_guard, "REACTION_SECONDS", 1)
    monkeypatch.setattr(input_guard, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    return clock


@pytest.fixture
def workspace(window, project_root):
    write_files(project_root, {"a.txt": NUMBERED_LINES, ".env": "TOKEN=made-up\n"})
    return window.controller.conversation.workspace


@pytest.fixture
async def review(window, workspace, clock):
    """The focused review, with two hunks that have been on screen for a while."""
    workspace.write("a.txt", change_lines(5, 15))
    await wait_for_review(window.controller.review, workspace)
    press_keys("Ctrl+1")
    clock.seconds += 1
    return window.controller.review


@pytest.mark.parametrize(
    "request_call",
    [
        make_tool_call_reply("run_code", language="shell", code="echo hi"),
        make_tool_call_reply("read_file", path=".env"),
    ],
    ids=["run", "permission"],
)
async def test_the_find_field_keeps_the_focus(
    window, workspace, fake_ollama, project_root, clock, request_call
):
    edit = make_tool_call_reply("edit_file", path="a.txt", old="line 15", new="LINE 15")
    fake_ollama.queue_replies((edit + request_call).with_hold(), make_text_reply("Done."))
    await send_prompt(window, "Edit it")
    window.viewer.open("a.txt")
    await wait_until(lambda: window.viewer.document and fake_ollama.requests)
    press_keys("Ctrl+2")
    press_keys("Ctrl+F")
    type_text("b")
    fake_ollama.release_replies()
    transcript = window.controller.chat.page.transcript
    await wait_until(
        lambda: transcript.pending_request and not transcript.pending_request.visibleRegion().isEmpty()
    )
    await wait_for_review(window.controller.review, workspace)
    type_text("anana")
    field = window.viewer.find_bar.field
    assert QApplication.focusWidget() is field and field.text() == "banana"
    assert window.pane.currentWidget() is window.viewer and window.pane.tabText(0) == "Review (1)"

    question = transcript.pending_request
    press_keys("Ctrl+Shift+Y")
    assert transcript.pending_request is question and question.isVisible()
    clock.seconds += 1
    press_keys("Ctrl+Shift+Y")
    await wait_until_idle(window)
    assert (project_root / "a.txt").read_text() == NUMBERED_LINES


@pytest.mark.parametrize("keys", ["A", "Shift+A", "Ctrl+Return", "R", "Ctrl+Backspace", "Space"])
async def test_no_key_decides_a_revision_that_was_just_replaced(review, workspace, project_root, clock, keys):
    if keys == "Space":
        review.accept_button.setFocus()
    workspace.edit("a.txt", "LINE 5", "unseen")
    await wait_for_review(review, workspace)
    revision = workspace.revision
    press_keys(keys)
    await wait_for_review(review, workspace)
    assert workspace.revision is revision and (project_root / "a.txt").read_text() == NUMBERED_LINES
    clock.seconds += 1
    press_keys(keys)
    await wait_for_review(review, workspace)
    assert workspace.revision is not revision


async def test_hunks_that_were_in_view_are_accepted_without_delay(review, workspace, project_root):
    for _ in range(2):
        press_keys("A")
        await wait_for_review(review, workspace)
    assert (project_root / "a.txt").read_text() == change_lines(5, 15)


async def test_a_hunk_that_a_decision_scrolls_into_view_is_not_accepted(
    review, workspace, project_root, clock
):
    workspace.write("0.txt", "new\n" * 200)
    await wait_for_review(review, workspace)
    review.view.go_to_file(0)
    assert "+LINE 5" not in read_screen(review.view)
    clock.seconds += 1
    for _ in range(2):
        press_keys("A")
        await wait_for_review(review, workspace)
    assert (project_root / "0.txt").exists() and (project_root / "a.txt").read_text() == NUMBERED_LINES


async def test_a_hunk_revealed_by_a_key_is_not_accepted_by_a_double_press(review, workspace, project_root):
    review.setMaximumHeight(300)
    press_keys("X")
    review.view.scroll_to(review.view.count_rows())
    assert "+LINE 5" not in read_screen(review.view)
    press_keys("A")
    press_keys("A")
    await wait_for_review(review, workspace)
    assert "+LINE 5" in read_screen(review.view) and (project_root / "a.txt").read_text() == NUMBERED_LINES


async def test_a_dialog_is_only_offered_while_the_user_types(window):
    opened = []
    press_keys("Ctrl+L")
    type_text("Half a sent")
    open_unless_typing(window, "No model.", "Models", lambda: opened.append(True))
    assert not opened and QApplication.focusWidget() is window.controller.chat.prompt
    await click_button(window, "Models")
    assert opened


@pytest.mark.parametrize("is_deletion", [False, True])
async def test_typing_in_find_survives_a_proposal_for_the_open_file(
    window, workspace, project_root, is_deletion
):
    window.viewer.open("a.txt")
    await wait_until(lambda: window.viewer.document)
    document = window.viewer.document
    press_keys("Ctrl+2")
    press_keys("Ctrl+F")
    workspace.delete("a.txt") if is_deletion else workspace.write("a.txt", change_lines(5))
    await wait_for_review(window.controller.review, workspace)
    await wait_until(lambda: window.viewer.document is not document)
    assert QApplication.focusWidget() is window.viewer.find_bar.field
    type_text("a")
    assert (
        window.viewer.find_bar.field.text() == "a" and (project_root / "a.txt").read_text() == NUMBERED_LINES
    )
