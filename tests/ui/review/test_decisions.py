import json

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit

from deskmate.changes.patch import format_patch
from deskmate.ui.widgets import Toast
from deskmate.ui.widgets.dialogs import QuestionDialog
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.files import (
    NUMBERED_LINES,
    change_lines,
    edit_on_disk,
    snapshot_directory,
    switch_branch,
    write_files,
)
from tests.support.waiting import wait_until
from tests.ui.helpers import press_keys, wait_for_widget
from tests.ui.review.helpers import click_command, find_button, move_mouse, read_screen, wait_for_review

LEFT = Qt.MouseButton.LeftButton


def find_action(review, text):
    return next(each for each in review.findChildren(QAction) if each.text() == text)


async def test_an_edit_is_saved_only_after_accept(review, conversation, fake_ollama, project_root, workspace):
    write_files(project_root, {"notes.txt": "buy milk\n"})
    assert review.empty.isVisible()
    fake_ollama.queue_replies(
        make_tool_call_reply("edit_file", path="notes.txt", old="milk", new="tea"), make_text_reply("Done.")
    )
    await conversation.send("Make it tea")
    await wait_for_review(review, workspace)
    assert read_screen(review.view) == ["== notes.txt", "-buy milk", "+buy tea"]
    assert (project_root / "notes.txt").read_text() == "buy milk\n"
    QTest.mouseClick(review.accept_button, LEFT)
    await wait_for_review(review, workspace)
    assert (project_root / "notes.txt").read_text() == "buy tea\n"
    assert review.empty.isVisible()


async def test_the_keyboard_alone_decides_hunks_and_files(review, file, workspace, project_root):
    for name in "bcd":
        workspace.write(f"{name}.txt", "new\n")
    for key in ("J", "A", "K", "R", "Shift+J", "Shift+J", "Shift+R", "Shift+K", "Shift+A"):
        await wait_for_review(review, workspace)
        press_keys(key)
    await wait_for_review(review, workspace)
    assert {path: data for path, (_, data) in snapshot_directory(project_root).items()} == {
        "a.txt": change_lines(15).encode(),
        "b.txt": b"new\n",
    }
    assert list(workspace.revision.changes) == ["a.txt", "d.txt"]
    press_keys("Ctrl+Return")
    await wait_for_review(review, workspace)
    assert file.read_text() == change_lines(15, 25)


async def test_the_mouse_alone_decides_hunks_and_files(review, file, workspace):
    view = review.view
    move_mouse(view, next(a for i, a in view.iter_viewport_rows() if view.diff.get_row(i).new == 24).center())
    click_command(view, "accept", hunk=2)
    await wait_for_review(review, workspace)
    assert file.read_text() == change_lines(25)
    click_command(view, "reject", hunk=0)
    await wait_for_review(review, workspace)
    click_command(view, "accept", "a.txt")
    await wait_for_review(review, workspace)
    assert file.read_text() == change_lines(15, 25)


async def test_a_second_key_press_or_click_does_not_decide_the_next_hunk(review, file, workspace):
    press_keys("A")
    press_keys("A")
    await wait_for_review(review, workspace)
    QTest.mouseDClick(review.view.viewport(), LEFT, pos=find_button(review.view, "accept", hunk=0))
    await wait_for_review(review, workspace)
    assert file.read_text() == change_lines(5)


@pytest.mark.parametrize("painted", [False, True])
async def test_a_revision_that_arrives_during_the_click_is_not_accepted(review, file, workspace, painted):
    view = review.view
    where = (
        (view.viewport(), find_button(view, "accept"))
        if painted
        else (review.accept_button, review.accept_button.rect().center())
    )
    QTest.mousePress(where[0], LEFT, pos=where[1])
    workspace.edit("a.txt", "LINE 15", "unseen")
    await wait_for_review(review, workspace)
    QTest.mouseRelease(where[0], LEFT, pos=where[1])
    await wait_for_review(review, workspace)
    assert file.read_text() == change_lines(5, 15, 25)
    assert "+unseen" in read_screen(view)


async def test_a_hunk_out_of_view_is_shown_before_it_can_be_decided(review, file, workspace):
    review.resize(520, 300)
    press_keys("X")
    review.view.scroll_to(review.view.count_rows())
    assert "+LINE 5" not in read_screen(review.view)
    press_keys("A")
    await wait_for_review(review, workspace)
    assert file.read_text() == NUMBERED_LINES
    assert "+LINE 5" in read_screen(review.view)


async def test_a_hidden_review_disables_its_actions(review, file):
    review.hide()
    assert [each.text() for each in review.actions() if each.isEnabled()] == ["Run Checks"]


async def test_a_comment_goes_to_the_model(review, file, workspace, fake_ollama, conversation):
    fake_ollama.queue_replies(make_text_reply("Trying.").with_hold())
    press_keys("C")
    question = await wait_for_widget(review, QuestionDialog)
    QTest.keyClicks(question.findChild(QLineEdit), "No capitals")
    question.accept_button.click()
    await wait_until(lambda: fake_ollama.requests)
    sent = json.dumps(fake_ollama.requests[0]["messages"])
    assert "No capitals" in sent
    assert "Rejected the change at line 5 of a.txt" in sent
    await wait_for_review(review, workspace)
    review.accept_button.click()  # the turn is still running
    await wait_for_review(review, workspace)
    assert file.read_text() == change_lines(15, 25)
    fake_ollama.release_replies()
    await wait_until(lambda: not conversation.busy)


async def test_editing_is_requested_only_for_proposed_text(review, file, workspace):
    locations = []
    review.edit_requested.connect(lambda *location: locations.append(location))
    press_keys("J")
    press_keys("E")
    workspace.delete("a.txt")
    await wait_for_review(review, workspace)
    press_keys("E")
    assert locations == [("a.txt", 15)]
    assert "no proposed text" in review.findChild(Toast).label.text()


@pytest.mark.parametrize(("choice", "winner"), [("keep_disk", "mine"), ("use_proposal", "LINE 15")])
async def test_a_conflict_is_resolved_in_the_review(review, file, workspace, choice, winner):
    edit_on_disk(file, "line 15", "mine")
    review.accept_button.click()
    await wait_for_review(review, workspace)
    assert "conflict in a.txt" in review.findChild(Toast).label.text()
    assert read_screen(review.view)[1].startswith("Conflict. The same lines were changed on disk.")
    assert review.view.diff.sections[0].conflicting_hunks == {1}
    assert (review.conflicts_button.text(), review.accept_button.isEnabled()) == ("1 conflict", False)
    click_command(review.view, choice)
    await wait_for_review(review, workspace)
    review.accept_button.click()
    await wait_for_review(review, workspace)
    assert file.read_text() == change_lines(5, 25, n15=winner)


async def test_a_branch_switch_needs_confirmation(review, workspace, project_root):
    switch_branch(project_root, "main")
    workspace.write("a.txt", "a\n")
    switch_branch(project_root, "feature")
    workspace.refresh()
    await wait_until(review.branch.isVisible)
    assert "branch main, but the project is now on feature" in review.branch.label.text()
    assert not review.accept_button.isEnabled()
    review.rebase_button.click()
    await wait_for_review(review, workspace)
    assert review.accept_button.isEnabled()
    assert not review.branch.isVisible()


async def test_a_failed_write_is_named_and_can_be_retried(review, file, workspace):
    file.chmod(0o444)
    review.accept_button.click()
    await wait_until(review.error_banner.isVisible)
    assert "a.txt is read-only" in review.error_banner.label.text()
    file.chmod(0o644)
    review.retry_button.click()
    await wait_for_review(review, workspace)
    assert file.read_text() == change_lines(5, 15, 25)
    assert not review.error_banner.isVisible()


async def test_decisions_are_undone_in_reverse_order(review, file, workspace):
    proposed = workspace.revision.states
    for key in ("A", "R", "Ctrl+Backspace"):
        press_keys(key)
        await wait_for_review(review, workspace)
    assert review.empty.isVisible()
    for _ in range(3):
        press_keys("Ctrl+Z")
        await wait_for_review(review, workspace)
    assert file.read_text() == NUMBERED_LINES
    assert workspace.revision.states == proposed
    assert not review.undo_button.isEnabled()


async def test_taking_back_never_drops_newer_work(review, file, workspace):
    press_keys("R")
    await wait_for_review(review, workspace)
    workspace.write("newer.txt", "x\n")
    press_keys("Ctrl+Z")
    await wait_for_review(review, workspace)
    assert "newer.txt" in workspace.revision.changes


async def test_the_review_is_copied_and_saved_as_a_patch(review, file, workspace, tmp_path):
    patch = format_patch(workspace.revision.changes.values())
    find_action(review, "Copy Changes as Patch").trigger()
    await wait_until(lambda: QApplication.clipboard().text() == patch.decode())
    find_action(review, "Save Changes as Patch…").trigger()
    dialog = await wait_for_widget(review, QFileDialog)
    dialog.findChild(QLineEdit).setText(str(tmp_path / "out"))
    dialog.accept()
    await wait_until(
        lambda: (tmp_path / "out.patch").exists() and (tmp_path / "out.patch").read_bytes() == patch
    )


async def test_checks_run_on_the_pending_changes_and_go_stale(review, file, workspace, services):
    services.project_settings.set("checks", ["grep -q 'LINE 5' a.txt"])
    review.checks_button.click()
    await wait_until(
        lambda: review.checks_button.text() == "Checks passed" and review.checks_button.isEnabled(), 60
    )
    review.view.request_command("reject")
    await wait_until(lambda: review.checks_button.text() == "Checks stale")
    review.checks_button.click()
    await wait_until(
        lambda: review.checks_button.text() == "Checks failed" and review.checks_button.isEnabled(), 60
    )
