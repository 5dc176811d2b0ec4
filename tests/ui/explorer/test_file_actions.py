"""File operations in the tree, through the real window."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QDragEnterEvent, QDragMoveEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QDialog

from tests.support.fake_ollama import make_text_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import (
    activate_window,
    choose_menu_item,
    click_button,
    get_visible_text,
    press_keys,
    send_prompt,
    type_text,
    wait_for_toast,
    wait_for_widget,
    write_files,
)


@pytest.fixture
def project_root(project_root):
    write_files(project_root, {"src/app.py": "a = 1\n", "notes.txt": "milk", ".env": "KEY=1"})
    return project_root


async def focus_entry(window, path):
    await activate_window(window)
    await window.files.tree.select_path(path)
    window.files.tree.setFocus()


async def submit_name(window, text):
    dialog = await wait_for_widget(window, QDialog)
    await activate_window(dialog)
    type_text(text)
    press_keys("Return")
    return dialog


async def wait_for_dialog_close(window):
    await wait_until(lambda: not any(each.isVisible() for each in window.findChildren(QDialog)))


def drop_selection(tree, path):
    data, point = tree.create_drag_data(), tree.visualItemRect(tree.items[path]).center()
    for event_type in (QDragEnterEvent, QDragMoveEvent, QDropEvent):
        position = point.toPointF()
        event = event_type(
            position,
            Qt.DropAction.MoveAction,
            data,
            Qt.MouseButton.LeftButton,
            Qt.KeyboardModifier.NoModifier,
        )
        QApplication.sendEvent(tree.viewport(), event)
    return event.isAccepted()


async def test_new_file_opens_and_is_undone_by_shortcut(window, project_root):
    await focus_entry(window, "src/app.py")
    await choose_menu_item(window, window.files.tree, "New File…")
    await submit_name(window, "util/new.py")
    await wait_for_dialog_close(window)
    await wait_until(lambda: window.viewer.path == "src/util/new.py")
    await focus_entry(window, "src")
    press_keys("Ctrl+Z")
    await wait_until(lambda: "src/util" not in window.files.tree.items)
    assert not (project_root / "src/util").exists()
    press_keys("Ctrl+Shift+Z")
    await wait_until((project_root / "src/util/new.py").exists)


async def test_rename_reports_an_existing_target_in_the_dialog(window, project_root):
    write_files(project_root, {"taken.txt": "taken"})
    await focus_entry(window, "notes.txt")
    press_keys("F2")
    dialog = await submit_name(window, "taken")
    await wait_until(lambda: "taken.txt already exists" in get_visible_text(dialog))
    await submit_name(window, "2")
    await wait_for_dialog_close(window)
    assert [(project_root / name).read_text() for name in ("taken.txt", "taken2.txt")] == ["taken", "milk"]
    assert await wait_for_toast(window) == "Moved notes.txt to taken2.txt."


async def test_tab_and_pending_change_follow_a_rename_and_its_undo_in_history(window, project_root):
    workspace = window.controller.conversation.workspace
    workspace.edit("src/app.py", "1", "2")
    window.viewer.open("src/app.py")
    await focus_entry(window, "src")
    press_keys("F2")
    await submit_name(window, "lib")
    await wait_for_dialog_close(window)
    await wait_until(lambda: window.viewer.path == "lib/app.py")
    assert [(c.path, c.conflict) for c in workspace.revision.changes.values()] == [("lib/app.py", None)]
    window.show_page(window.controller.history)
    await click_button(window.controller.history, "Undo")
    await wait_until(
        lambda: window.viewer.path == "src/app.py" and "src/app.py" in workspace.revision.changes
    )
    assert (project_root / "src/app.py").read_text() == "a = 1\n"


async def test_deletion_is_undone_from_its_toast(window, project_root):
    await focus_entry(window, "src")
    press_keys("Del")
    await wait_until(lambda: "src" not in window.files.tree.items)
    await click_button(window, "Undo")
    await wait_until(lambda: "src" in window.files.tree.items)
    assert (project_root / "src/app.py").read_text() == "a = 1\n"


async def test_drag_and_drop(window, project_root):
    tree = window.files.tree
    await tree.expand_directories(["src"])
    await focus_entry(window, "src")
    assert not drop_selection(tree, "src/app.py")
    await focus_entry(window, "notes.txt")
    assert drop_selection(tree, "src/app.py")
    await wait_until(lambda: tree.selected_paths == ["src/notes.txt"])
    assert (project_root / "src/notes.txt").read_text() == "milk"


async def test_rename_that_exposes_a_secret_needs_confirmation(window, project_root):
    await focus_entry(window, ".env")
    press_keys("F2")
    await submit_name(window, "plain.txt")
    question = await wait_for_widget(window, QDialog, lambda each: "secret" in each.windowTitle())
    await click_button(question, "Cancel")
    await wait_for_dialog_close(window)
    assert (project_root / ".env").exists()


async def test_directories_are_completion_candidates(window):
    assert await window.files.file_list.find_matches("src/", directories=True) == ["src/", "src/app.py"]
    assert await window.files.file_list.find_matches("src") == ["src/app.py"]


async def test_directory_mention_attaches_its_files(window, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("Done."))
    await send_prompt(window, "Explain @src/ please")
    assert "src/app.py:\na = 1" in window.controller.conversation.entries[0].context


async def test_unsaved_text_follows_a_move(window, project_root):
    window.viewer.open("notes.txt")
    await window.viewer.load_task.wait_finished()
    window.viewer.editor.setFocus()
    type_text("oat ")
    await window.controller.explorer.operations.move_into(["notes.txt"], "src")
    await wait_until(lambda: window.viewer.path == "src/notes.txt")
    window.viewer.editor.setFocus()
    press_keys("Ctrl+S")
    await wait_until(lambda: (project_root / "src/notes.txt").read_text() == "oat milk")
    assert not (project_root / "notes.txt").exists()
