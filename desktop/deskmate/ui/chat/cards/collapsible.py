"""The one-line summary of a step, and its collapsible body."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QAbstractButton, QSizePolicy, QWidget

from deskmate.ui import theme
from deskmate.ui.chat.virtual_list import find_virtual_list
from deskmate.ui.widgets import ElidedLabel, IconLabel, format_caption, make_column, make_label, make_row


class SummaryLine(QAbstractButton):
    """A clickable line with an icon, a title, an elided subject and `extras`."""

    def __init__(
        self, icon: str, title: str, subject: str = "", *extras: QWidget, color: str = "muted"
    ) -> None:
        super().__init__()
        self.icon_label = IconLabel(icon, color)
        self.title = make_label(title, "muted")
        is_path = "/" in subject and subject.count(" ") < 3
        mode = Qt.TextElideMode.ElideMiddle if is_path else Qt.TextElideMode.ElideRight
        self.subject = ElidedLabel(format_caption(subject), mode=mode)
        self.setAccessibleName(f"{title} {self.subject.text()}".strip())
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.box = make_row(self.icon_label, self.title, self.subject, *extras, None)
        self.box.setContentsMargins(0, theme.XS, 0, theme.XS)
        self.setLayout(self.box)
        self.title.setVisible(bool(title))
        self.subject.setVisible(bool(subject))

    def sizeHint(self) -> QSize:
        return self.box.sizeHint()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.underMouse() or self.hasFocus():
            with QPainter(self) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(QColor(theme.get_colors().accent if self.hasFocus() else "transparent"))
                painter.setBrush(QColor(theme.get_colors().hover))
                painter.drawRoundedRect(self.rect().adjusted(0, 0, -1, -1), theme.XS, theme.XS)


class Collapsible(QWidget):
    """A summary line with a body that is created on first expansion."""

    def __init__(self, line: SummaryLine, create_body: Callable[[], QWidget]) -> None:
        super().__init__()
        self.line, self._create_body = line, create_body
        self.body: QWidget | None = None
        self._chevron = IconLabel("chevron-right", "faint", 12)
        line.box.insertWidget(line.box.count() - 1, self._chevron)
        line.setCheckable(True)
        line.toggled.connect(self._set_expanded)
        self._body_layout = make_column()
        self.setLayout(make_column(line, self._body_layout, spacing=0))

    def _set_expanded(self, is_expanded: bool) -> None:
        if scroller := find_virtual_list(self):
            scroller.hold_position()
        if self.body is None:
            self.body = self._create_body()
            self._body_layout.addWidget(self.body)
        self._body_layout.setContentsMargins(theme.XL, theme.XS * is_expanded, 0, theme.XS * is_expanded)
        self._chevron.set_icon("chevron-down" if is_expanded else "chevron-right", "faint")
        self.body.setVisible(is_expanded)
