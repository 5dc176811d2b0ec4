import asyncio
import threading
from collections import Counter

import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QAction, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QAbstractButton, QAbstractItemView, QApplication, QLineEdit

from deskmate.storage.settings import Settings
from deskmate.ui import theme
from deskmate.ui.settings.dialog import SettingsDialog
from deskmate.ui.settings.model_manager import ModelManager
from deskmate.ui.shell.error_reporter import ErrorReporter, get_log_path
from deskmate.ui.widgets import add_action, spawn_task
from deskmate.ui.widgets.dialogs import QuestionDialog
from deskmate.ui.widgets.palette import Palette
from tests.support.fake_ollama import make_text_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import (
    activate_window,
    click_button,
    get_visible_text,
    pick_in_palette,
    press_keys,
    reopen_window,
    send_prompt,
    type_text,
    wait_for_toast,
    wait_for_widget,
    wait_until_ready,
    write_files,
)


def drop_directory(window, directory):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(directory)])
    rest = (Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
    QApplication.sendEvent(window, QDragEnterEvent(QPointF(5, 5), *rest))
    QApplication.sendEvent(window, QDropEvent(QPointF(5, 5), *rest))


async def test_the_welcome_window_lists_existing_recent_projects(windows, db, project_root, tmp_path):
    Settings(db).set("recent", [str(tmp_path / "gone"), str(project_root)])
    welcome = windows.open_welcome()
    assert [row.value for row in welcome.recent.rows] == [project_root]
    await activate_window(welcome)
    press_keys("Return")
    await wait_until(lambda: welcome not in windows.open_windows)
    assert (await wait_until_ready(windows.open_windows[0])).project.root == project_root
    assert not windows.all_closed.is_set()


async def test_each_dropped_directory_gets_one_window(windows, window, project_root, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "link").symlink_to(project_root)
    drop_directory(window, tmp_path / "link")
    drop_directory(window, tmp_path / "other")
    assert [each.project.root.name for each in windows.open_windows] == ["project", "other"]
    await activate_window(await wait_until_ready(windows.open_windows[1]))
    assert [row.title for row in window.list_recent_rows()] == ["other", "project"]
    press_keys("Ctrl+Q")
    await wait_until(windows.all_closed.is_set)


async def test_the_layout_is_restored(windows, window, project_root):
    write_files(project_root, {"src/a.py": "pass"})
    await wait_until(lambda: "src" in window.files.tree.items)
    await pick_in_palette(window, "Ctrl+P", "a.py")
    await wait_until(lambda: window.viewer.document and window.files.tree.current)
    press_keys("Ctrl+B")
    window.resize(790, 555)
    window = await reopen_window(windows, window)
    await wait_until(lambda: window.viewer.editor.toPlainText() == "pass")
    assert window.height() == 555
    assert window.viewer.isVisible()
    assert not window.sidebar.isVisible()
    assert "src/a.py" in window.files.tree.items


async def test_closing_during_startup_succeeds(windows, project_root):
    windows.open(project_root).close()
    await wait_until(windows.all_closed.is_set)


async def test_an_open_dialog_does_not_block_closing(windows, window):
    press_keys("F2")
    await wait_for_widget(window, QuestionDialog)
    windows.close_all()
    await wait_until(windows.all_closed.is_set)


async def test_a_session_keeps_its_assistant(windows, window, fake_ollama):
    await pick_in_palette(window, "Ctrl+Shift+A", "interpreter")
    await wait_until(lambda: window.controller.conversation.assistant.name == "interpreter")
    fake_ollama.queue_replies(make_text_reply("Four."))
    await send_prompt(window, "Two and two")
    window = await reopen_window(windows, window)
    first = window.controller.conversation
    await click_button(window, "New session")
    await wait_until(lambda: window.controller.conversation is not first)
    assert first.assistant.name == window.controller.conversation.assistant.name == "interpreter"


async def test_the_palette_runs_any_action_and_restores_the_focus(window):
    ran = []
    add_action(window.controller.review, "Fish & Chips", lambda: ran.append(True))
    await pick_in_palette(window, "Ctrl+Shift+P", "chips & fish")
    assert ran
    press_keys("F1")
    await wait_for_widget(window, Palette)
    type_text("zzz")
    press_keys("Esc")
    await wait_until(lambda: not window.findChildren(Palette))
    assert window.controller.chat.prompt.hasFocus()


async def test_window_shortcuts_are_unique(window):
    actions = window.findChildren(QAction)
    wide = {k.toString() for a in actions if a.shortcutContext() == Qt.WindowShortcut for k in a.shortcuts()}
    used = Counter(keys.toString() for each in actions for keys in each.shortcuts())
    assert {keys for keys in wide if used[keys] > 1} == set()


async def test_f6_cycles_through_the_panes(window, project_root):
    window.toggle_pane()
    write_files(project_root, {"a.txt": "a"})
    await wait_until(window.files.tree.isVisible)
    for part in (window.pane, window.sidebar, window.controller.chat):
        press_keys("F6")
        assert part.isAncestorOf(QApplication.focusWidget())


async def test_every_control_has_a_name_for_screen_readers(window):
    def is_unnamed(widget):
        is_own = not widget.inherits("QHeaderView") and not widget.objectName().startswith(("qt_", "Scroll"))
        has_text = isinstance(widget, QAbstractButton) and widget.text()
        takes_focus = widget.focusPolicy() != Qt.FocusPolicy.NoFocus and widget.window() is window
        return is_own and takes_focus and not (has_text or widget.accessibleName())

    controls = [
        each for kind in (QAbstractButton, QLineEdit, QAbstractItemView) for each in window.findChildren(kind)
    ]
    assert [(each, each.parent()) for each in controls if is_unnamed(each)] == []


async def test_the_status_bar_shows_model_host_context_and_speed(window, fake_ollama):
    status = window.controller.status
    assert (status.model.text(), status.host_label.text()) == ("test", "On this computer")
    await pick_in_palette(window, "Ctrl+Shift+M", "tiny")
    await wait_until(lambda: status.model.text().startswith("tiny"))
    await pick_in_palette(window, "Ctrl+Shift+M", "test")
    await wait_until(lambda: status.model.text().startswith("test"))
    fake_ollama.queue_replies(make_text_reply("Hello to you."))
    await send_prompt(window, "Hello")
    await wait_until(lambda: status.speed.text().endswith("tokens/s"))
    assert status.context.text().startswith(f"{window.controller.conversation.context_tokens:,} / ")


async def test_context_usage_is_per_session_and_survives_a_restart(windows, window, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("Hello to you."))
    await send_prompt(window, "Hello")
    await wait_until(lambda: not window.controller.conversation.busy)
    used = window.controller.status.context.text()
    assert not used.startswith("0 /")
    window = await reopen_window(windows, window)
    assert window.controller.status.context.text() == used
    await window.controller.new_session()
    assert window.controller.status.context.text().startswith("0 /")


async def test_the_status_bar_names_a_remote_host(window, monkeypatch):
    monkeypatch.setattr(window.controller.services.provider, "is_local", False)
    window.controller.status.refresh(None)
    assert window.controller.status.host_label.text() == "Your code is sent to 127.0.0.1"


async def test_without_a_model_the_manager_opens(windows, project_root, fake_ollama):
    fake_ollama.models.clear()
    window = await wait_until_ready(windows.open(project_root))
    await wait_for_widget(window, ModelManager)
    assert window.controller.status.model.text() == "Choose a model"


async def test_settings_are_saved_and_take_effect(window, project_root):
    write_files(project_root, {"env/pyvenv.cfg": ""})
    press_keys("Ctrl+,")
    dialog = await wait_for_widget(window, SettingsDialog)
    await wait_until(lambda: dialog.critic.count() == 3)
    dialog.theme.setCurrentText("Dark")
    dialog.font_size.setCurrentText("13 pt")
    dialog.checks.setPlainText("make test\n\n ruff check ")
    dialog.auto_checks.setChecked(True)
    dialog.remote_embeddings.setChecked(True)
    dialog.secrets.setPlainText("./.env")
    dialog.environment.setCurrentIndex(1)
    dialog.critic.setCurrentIndex(dialog.critic.findText("tiny", Qt.MatchFlag.MatchStartsWith))
    await click_button(dialog, "Save")
    await wait_until(theme.is_dark)
    assert window.viewer.editor.font().pointSize() == window.files.tree.font().pointSize() == 13
    saved = window.project_settings.get
    assert (saved("checks"), saved("environment")) == (["make test", "ruff check"], str(project_root / "env"))
    assert saved("auto_checks") and saved("remote_embeddings") and saved("critic_model").startswith("tiny")
    assert not window.project.is_withheld(".env")


async def test_a_bad_setting_is_explained_and_nothing_is_saved(window):
    press_keys("Ctrl+,")
    dialog = await wait_for_widget(window, SettingsDialog)
    dialog.checks.setPlainText("make")
    dialog.secrets.setPlainText("../.env")
    await click_button(dialog, "Save")
    await wait_until(lambda: "outside the project" in dialog.error_banner.label.text())
    await click_button(dialog, "Cancel")
    assert window.project_settings.get("checks") is None


async def test_the_keyboard_sets_the_text_size(window):
    initial = theme.get_font_size()
    press_keys("Ctrl+=")
    await wait_until(
        lambda: window.settings.get("font_size") == initial + 1 == window.controller.title.font().pointSize()
    )
    press_keys("Ctrl+0")
    await wait_until(lambda: theme.get_font_size() == initial)


@pytest.mark.parametrize("source", ["slot", "task", "thread"])
async def test_an_uncaught_exception_is_shown_logged_and_not_fatal(window, fake_ollama, source):
    def fail():
        raise KeyError("<img src=x>")

    starts = {
        "slot": add_action(window, "Fail", fail).trigger,
        "task": lambda: spawn_task(asyncio.to_thread(fail)),
        "thread": threading.Thread(target=fail).start,
    }
    with ErrorReporter(lambda: None):
        starts[source]()
        assert "KeyError: '<img src=x>'" in await wait_for_toast(window)
    assert "in fail" in get_log_path().read_text()
    fake_ollama.queue_replies(make_text_reply("Still here."))
    await send_prompt(window, "Hello?")
    await wait_until(lambda: "Still here." in get_visible_text(window.controller.chat))
