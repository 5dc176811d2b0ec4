"""Buttons and widget helpers shared by the chat's components."""

from collections.abc import Callable

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QGuiApplication, QKeySequence
from PySide6.QtWidgets import QLayout, QMenu, QPushButton, QToolButton, QWidget

from deskmate.ui import theme
from deskmate.ui.widgets import Handler, escape_mnemonics, make_button, make_icon_button, make_slot

APPROVE_KEYS, DECLINE_KEYS = "Ctrl+Shift+Y", "Ctrl+Shift+N"


def create_decision_button(text: str, handler: Handler, keys: str, **style: str) -> QPushButton:
    """Create a button whose tooltip names the shortcut `keys`."""
    button = make_button(text, handler, **style)
    button.setToolTip(f"{text} ({QKeySequence(keys).toString(QKeySequence.SequenceFormat.NativeText)})")
    return button


def copy_text(text: str) -> None:
    QGuiApplication.clipboard().setText(text)


def discard_widget(widget: QWidget) -> None:
    widget.hide()
    widget.deleteLater()


def clear_layout(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            discard_widget(widget)


def create_copy_button(name: str, get_text: Callable[[], str]) -> QToolButton:
    def copy() -> None:
        copy_text(get_text())
        button.setIcon(theme.get_icon("check", "success"))
        QTimer.singleShot(1200, button, lambda: button.setIcon(theme.get_icon("copy")))

    button = make_icon_button("copy", name, copy)
    return button


def create_menu_button(name: str, get_items: Callable[[], dict[str, Handler]]) -> QToolButton:
    """Create a button that builds its menu from `get_items` on each click."""

    def show_menu() -> None:
        menu = QMenu(button)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for text, handler in get_items().items():
            menu.addAction(escape_mnemonics(text)).triggered.connect(make_slot(handler))
        menu.popup(button.mapToGlobal(button.rect().bottomLeft()))

    button = make_icon_button("more", name, show_menu)
    return button
