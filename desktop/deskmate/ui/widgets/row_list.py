"""A selection list and its search field."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QEvent, QModelIndex, QPersistentModelIndex, QRect, QSize, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QPainter
from PySide6.QtWidgets import QLineEdit, QListWidget, QStyledItemDelegate, QStyleOptionViewItem
lazy from PySide6.QtWidgets import QStyle  # its enums take 10 ms to create

from deskmate.control_characters import escape_controls
from deskmate.ui import theme
from deskmate.ui.theme import XS, S

type Index = QModelIndex | QPersistentModelIndex
ENTER_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter)


@dataclass(frozen=True)
class Row:
    value: Any
    title: str
    detail: str = ""
    icon: str = ""


class PaintedList(QListWidget):
    """A list with rows of uniform height, painted by `paint_row`."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setUniformItemSizes(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setItemDelegate(_RowDelegate(self))

    def get_row_height(self) -> int:
        return self.fontMetrics().height() + S

    def paint_row(self, painter: QPainter, option: QStyleOptionViewItem, index: int) -> None:
        raise NotImplementedError


class RowList(PaintedList):
    """A click or Enter emits `chosen` with the row's value. `stacked` uses two lines per row."""

    chosen = Signal(object)

    def __init__(self, name: str, *, stacked: bool = False) -> None:
        super().__init__(name)
        self.rows: list[Row] = []
        self.stacked = stacked
        self.clicked.connect(self.choose_current)

    def set_rows(self, rows: Iterable[Row], current: object = None) -> None:
        """Replace the rows, and select the one whose value is `current`, or the first if that is None."""
        self.clear()
        self.rows = list(rows)
        # The item text is for screen readers.
        self.addItems([escape_controls(f"{row.title}, {row.detail}") for row in self.rows])
        indexes = (index for index, row in enumerate(self.rows) if current in (None, row.value))
        self.setCurrentRow(next(indexes, -1))

    @property
    def current(self) -> Row | None:
        return self.rows[self.currentRow()] if self.currentRow() >= 0 else None

    def choose_current(self) -> None:
        if self.current:
            self.chosen.emit(self.current.value)

    def get_row_height(self) -> int:
        return self.fontMetrics().height() * (2 if self.stacked else 1) + (2 * S if self.stacked else S + XS)

    def sizeHint(self) -> QSize:
        return QSize(super().sizeHint().width(), self.count() * self.get_row_height())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in ENTER_KEYS:
            self.choose_current()
        else:
            super().keyPressEvent(event)

    def paint_row(self, painter: QPainter, option: QStyleOptionViewItem, index: int) -> None:
        row, colors, state = self.rows[index], theme.get_colors(), QStyle.StateFlag
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if option.state & (state.State_Selected | state.State_MouseOver | state.State_HasFocus):
            painter.setPen(QColor(colors.accent if option.state & state.State_HasFocus else "transparent"))
            painter.setBrush(QColor(colors.selected if option.state & state.State_Selected else colors.hover))
            painter.drawRoundedRect(option.rect.toRectF().adjusted(0.5, 0.5, -0.5, -0.5), XS, XS)
        area = option.rect.adjusted(S, 0, -S, 0)
        if row.icon:
            draw_icon(painter, area, row.icon, "muted", S)
        if self.stacked:
            middle = area.height() // 2
            _draw_text(painter, area.adjusted(0, S - 1, 0, -middle), row.title, colors.text)
            _draw_text(painter, area.adjusted(0, middle, 0, 1 - S), row.detail, colors.muted)
        else:
            area.setLeft(area.left() + _draw_text(painter, area, row.title, colors.text) + S)
            _draw_text(painter, area, row.detail, colors.muted, right=True)
        painter.restore()


class _RowDelegate(QStyledItemDelegate):
    def __init__(self, view: PaintedList) -> None:
        super().__init__(view)
        self._view = view

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(0, self._view.get_row_height())

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        self._view.paint_row(painter, option, index.row())


def draw_icon(painter: QPainter, area: QRect, name: str, color: str, gap: int) -> None:
    """Draw at the left of `area`, and shrink `area` by the icon's width plus `gap`."""
    size = theme.get_icon_size()
    theme.get_icon(name, color).paint(painter, QRect(area.left(), area.top(), size, area.height()))
    area.setLeft(area.left() + size + gap)


def _draw_text(painter: QPainter, area: QRect, text: str, color: str, *, right: bool = False) -> int:
    """Draw one line, and return its width."""
    text = painter.fontMetrics().elidedText(escape_controls(text), Qt.TextElideMode.ElideRight, area.width())
    painter.setPen(QColor(color))
    alignment = Qt.AlignmentFlag.AlignRight if right else Qt.AlignmentFlag.AlignLeft
    painter.drawText(area, alignment | Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine, text)
    return painter.fontMetrics().horizontalAdvance(text)


class SearchField(QLineEdit):
    """Forward the arrow keys and Enter to `rows`. Escape clears the text."""

    def __init__(self, hint: str, rows: RowList, icon: str = "search") -> None:
        super().__init__(placeholderText=hint)
        self._rows = rows
        self.setAccessibleName(hint)
        self.addAction(theme.get_icon(icon, "faint"), QLineEdit.ActionPosition.LeadingPosition)

    def event(self, event: QEvent) -> bool:
        if is_escape_override(event) and self.text():
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        list_keys = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown, *ENTER_KEYS)
        if event.key() in list_keys:
            self._rows.keyPressEvent(event)
        elif event.key() == Qt.Key.Key_Escape and self.text():
            self.clear()
        else:
            super().keyPressEvent(event)


def is_escape_override(event: QEvent) -> bool:
    """Whether `event` is a ShortcutOverride for Escape. Unless it is accepted, Escape stops the turn."""
    is_override = event.type() == QEvent.Type.ShortcutOverride
    return is_override and isinstance(event, QKeyEvent) and event.key() == Qt.Key.Key_Escape


def make_file_row(path: str) -> Row:
    directory, _, name = path.removesuffix("/").rpartition("/")
    is_directory = path.endswith("/")
    return Row(path, name + "/" * is_directory, directory, "folder" if is_directory else "file")
