"""Plain text labels and icons."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel, QSizePolicy, QToolButton, QWidget

from deskmate.ui import theme
from deskmate.ui.widgets.layouts import make_column, make_row
from deskmate.ui.widgets.text import escape_tooltip

TASK_ICONS = {
    "todo": ("circle", "muted"),
    "doing": ("circle-dot", "accent"),
    "done": ("circle-check", "success"),
}


def make_label(text: str = "", role: str = "", *, wrap: bool = False, selectable: bool = False) -> QLabel:
    """Roles: title, heading, strong, muted, caption, badge, success, warning, danger."""
    widget = QLabel()
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setText(text)
    widget.setProperty("role", role)
    widget.setWordWrap(wrap)
    if selectable:
        widget.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return widget


class ElidedLabel(QLabel):
    """A single-line label that elides its text to fit."""

    def __init__(
        self, text: str = "", role: str = "", mode: Qt.TextElideMode = Qt.TextElideMode.ElideMiddle
    ) -> None:
        super().__init__()
        self._mode = mode
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setText(text)
        self.setProperty("role", role)

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        with QPainter(self) as painter:
            text = self.fontMetrics().elidedText(self.text(), self._mode, area.width())
            painter.drawText(area, self.alignment() | Qt.TextFlag.TextSingleLine, text)


class IconLabel(QWidget):
    def __init__(self, name: str, color: str = "muted", size: int = 16) -> None:
        super().__init__()
        self._size = size
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.set_icon(name, color)

    def sizeHint(self) -> QSize:
        return QSize(1, 1) * theme.get_icon_size(self._size)

    def set_icon(self, name: str, color: str = "muted") -> None:
        self._icon = theme.get_icon(name, color)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self._icon.paint(painter, self.rect())


def make_tool_button(icon: str, name: str) -> QToolButton:
    """Return an unconnected button whose tooltip and accessible name are `name`."""
    widget = QToolButton()
    widget.setIcon(theme.get_icon(icon))
    widget.setToolTip(escape_tooltip(name))
    widget.setAccessibleName(name)
    return widget


class EmptyState(QWidget):
    """The placeholder of an empty panel."""

    def __init__(self, icon: str, title: str, hint: str = "", *buttons: QWidget) -> None:
        super().__init__()
        self.icon = IconLabel(icon, "faint", 32)
        self.title = make_label(title, "strong", wrap=True)
        self.hint = make_label(hint, "muted", wrap=True)
        for text in (self.title, self.hint):
            text.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        parts = (make_row(None, self.icon, None), self.title, self.hint, make_row(None, *buttons, None))
        self.setLayout(make_column(None, *parts, None, margin=theme.XL))
