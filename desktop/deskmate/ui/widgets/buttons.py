"""Buttons and actions with sync or async handlers."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QPushButton, QToolButton, QWidget

from deskmate.ui import theme
from deskmate.ui.widgets.labels import make_tool_button
from deskmate.ui.widgets.tasks import Handler, make_slot
from deskmate.ui.widgets.text import escape_mnemonics


def make_button(text: str, on_click: Handler | None = None, *, kind: str = "", icon: str = "") -> QPushButton:
    """Kinds: primary, danger, flat."""
    widget = QPushButton(escape_mnemonics(text))
    widget.setProperty("kind", kind)
    widget.setAutoDefault(False)
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    if icon:
        widget.setIcon(theme.get_icon(icon, {"primary": "on_accent", "danger": "danger"}.get(kind, "muted")))
    if on_click:
        widget.clicked.connect(make_slot(on_click))
    return widget


def make_icon_button(icon: str, name: str, on_click: Handler | None = None) -> QToolButton:
    widget = make_tool_button(icon, name)
    if on_click:
        widget.clicked.connect(make_slot(on_click))
    return widget


def add_action(
    owner: QWidget,
    text: str,
    handler: Handler,
    shortcut: str | QKeySequence.StandardKey = "",
    *,
    icon: str = "",
    local: bool = False,
) -> QAction:
    """Add an action, which the palette lists. A `local` shortcut needs the focus to be in `owner`."""
    command = QAction(escape_mnemonics(text), owner)
    if isinstance(shortcut, QKeySequence.StandardKey):
        command.setShortcuts(shortcut)
    else:
        command.setShortcut(QKeySequence(shortcut))
    if local:
        command.setShortcutContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
    if icon:
        command.setIcon(theme.get_icon(icon))
    command.triggered.connect(make_slot(handler))
    owner.addAction(command)
    return command
