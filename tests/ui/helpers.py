"""Helpers that drive a window with the keyboard and mouse."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QContextMenuEvent, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QLabel, QMenu, QPlainTextEdit, QTextEdit

from deskmate.ui.widgets import Toast
from deskmate.ui.widgets.palette import Palette
from tests.support.waiting import wait_until


def write_files(directory, files):
    for path, content in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(content.encode() if isinstance(content, str) else content)


def press_keys(keys):
    combination = QKeySequence(keys)[0]
    target = QApplication.focusWidget() or QApplication.activeWindow()
    QTest.keyClick(target, combination.key(), combination.keyboardModifiers())


def type_text(text):
    QTest.keyClicks(QApplication.focusWidget(), text)


async def wait_for_widget(parent, widget_type, predicate=lambda widget: True):
    """Wait for and return the first visible `widget_type` that satisfies `predicate`."""

    def find_widget():
        return next(
            (each for each in parent.findChildren(widget_type) if each.isVisible() and predicate(each)), None
        )

    await wait_until(lambda: find_widget() is not None)
    return find_widget()


async def click_button(parent, name):
    def is_named(button):
        return button.isEnabled() and name.lower() in (button.text().lower(), button.accessibleName().lower())

    QTest.mouseClick(await wait_for_widget(parent, QAbstractButton, is_named), Qt.MouseButton.LeftButton)


def click_item(view, item):
    QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=view.visualItemRect(item).center())


async def choose_menu_item(owner, view, text):
    """Choose from the context menu of the view's current item."""
    point = view.visualRect(view.currentIndex()).center()
    QApplication.sendEvent(view.viewport(), QContextMenuEvent(QContextMenuEvent.Reason.Mouse, point, point))
    menu = await wait_for_widget(owner, QMenu)
    entry = next(each for each in menu.actions() if each.text() == text)
    QTest.mouseClick(menu, Qt.MouseButton.LeftButton, pos=menu.actionGeometry(entry).center())


async def pick_in_palette(window, keys, text):
    """Open a palette with its shortcut, type, and press Enter."""
    await activate_window(window)
    press_keys(keys)
    palette = await wait_for_widget(window, Palette)
    type_text(text)
    press_keys("Return")
    await wait_until(lambda: palette not in window.findChildren(Palette))


async def activate_window(window):
    window.activateWindow()
    await wait_until(lambda: QApplication.activeWindow() is window)


async def wait_for_toast(window):
    return (await wait_for_widget(window, Toast)).label.text()


async def wait_until_ready(window):
    await window.startup_task
    await window.controller.connect_model.wait_finished()
    return window


async def send_prompt(window, text):
    await activate_window(window)
    press_keys("Ctrl+L")
    type_text(text)
    press_keys("Return")
    await wait_until(
        lambda: any(getattr(entry, "text", "") == text for entry in window.controller.conversation.entries)
    )


async def wait_until_idle(window):
    await wait_until(lambda: not window.controller.conversation.busy)


async def reopen_window(windows, window):
    directory = window.project.root
    window.close()
    await wait_until(lambda: window not in windows.open_windows)
    return await wait_until_ready(windows.open(directory))


def get_visible_text(widget):
    """Return the text of the visible labels and text views under `widget`."""
    labels = (each.text() for each in widget.findChildren(QLabel) if each.isVisible())
    views = (*widget.findChildren(QTextEdit), *widget.findChildren(QPlainTextEdit))
    return "\n".join((*labels, *(each.toPlainText() for each in views if each.isVisible())))
