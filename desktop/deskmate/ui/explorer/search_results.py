"""The list of text search results: a row per file, followed by a row per match."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace

from PySide6.QtCore import QRect, QSize, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QPainter, QPixmap
from PySide6.QtWidgets import QStyle, QStyleOptionViewItem

from deskmate.control_characters import escape_controls
from deskmate.search.text.search import FileMatches, TextMatch
from deskmate.ui import theme
from deskmate.ui.widgets.row_list import ENTER_KEYS, PaintedList, draw_icon

_FILE_ROW = -1
_MAX_CACHED_ROWS = 200
_TEXT_FLAGS = Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine


class SearchResults(PaintedList):
    opened = Signal(object, object)  # path and line
    dismissed = Signal()

    def __init__(self) -> None:
        super().__init__("Search results")
        self.files: dict[str, FileMatches] = {}
        self.pending_paths: Iterable[str] = ()
        self._rows: list[tuple[str, int]] = []  # sorted: the path and the match index, or _FILE_ROW
        self._collapsed_paths: set[str] = set()
        self._row_pixmaps: dict[object, QPixmap] = {}
        self.setMouseTracking(True)
        self.clicked.connect(self.activate_current)

    @property
    def match_count(self) -> int:
        return sum(len(file.matches) for file in self.files.values())

    def clear_files(self) -> None:
        self.clear()
        self.files, self._rows = {}, []
        self._collapsed_paths.clear()
        self._row_pixmaps.clear()

    def set_file(self, file: FileMatches) -> None:
        """Insert or replace the rows of `file`. One without matches is removed."""
        path, start = file.path, bisect_left(self._rows, (file.path, _FILE_ROW))
        if old := self.files.pop(path, None):
            end = bisect_left(self._rows, (path, len(old.matches)))
            self.model().removeRows(start, end - start)
            del self._rows[start:end]
            self._row_pixmaps.clear()
        if file.matches:
            self.files[path] = file
            shown = () if path in self._collapsed_paths else file.matches
            self._rows[start:start] = [(path, index) for index in range(_FILE_ROW, len(shown))]
            # The item text is for screen readers.
            labels = (f"{match.line}: {match.before}{match.text}{match.after}" for match in shown)
            self.insertItems(start, [escape_controls(path), *labels])

    def activate_current(self) -> None:
        if self.currentRow() >= 0:
            path, index = self._rows[self.currentRow()]
            if index == _FILE_ROW:
                self._set_collapsed(path, path not in self._collapsed_paths)
            else:
                self.opened.emit(path, self.files[path].matches[index].line)

    def dismiss_current(self) -> None:
        """Remove the current match or file from the results, and so from a replacement."""
        if (row := self.currentRow()) >= 0:
            path, index = self._rows[row]
            matches = self.files[path].matches
            remaining = () if index == _FILE_ROW else matches[:index] + matches[index + 1 :]
            self.set_file(replace(self.files[path], matches=remaining))
            self.setCurrentRow(min(row, self.count() - 1))
            self.dismissed.emit()

    def open_next_match(self, step: int) -> None:
        """Select and open the next (`step` 1) or previous (-1) match, wrapping around."""
        row = self.currentRow() if self.currentRow() >= 0 else -(step > 0)
        candidates = ((row + step * distance) % self.count() for distance in range(1, self.count() + 1))
        if (match_row := next((r for r in candidates if self._rows[r][1] != _FILE_ROW), None)) is not None:
            self.setCurrentRow(match_row)
            self.activate_current()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in ENTER_KEYS:
            self.activate_current()
        elif event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self.dismiss_current()
        elif event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right) and self.currentRow() >= 0:
            self._set_collapsed(self._rows[self.currentRow()][0], event.key() == Qt.Key.Key_Left)
        else:
            super().keyPressEvent(event)

    def paint_row(self, painter: QPainter, option: QStyleOptionViewItem, index: int) -> None:
        (path, match_index), colors, state = self._rows[index], theme.get_colors(), QStyle.StateFlag
        painter.save()
        if option.state & (state.State_Selected | state.State_MouseOver):
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QColor(colors.accent if option.state & state.State_HasFocus else "transparent"))
            painter.setBrush(QColor(colors.selected if option.state & state.State_Selected else colors.hover))
            painter.drawRoundedRect(option.rect.toRectF().adjusted(0.5, 0.5, -0.5, -0.5), theme.XS, theme.XS)
        painter.drawPixmap(option.rect.topLeft(), self._render_row(path, match_index, option.rect.size()))
        painter.restore()

    def _render_row(self, path: str, match_index: int, size: QSize) -> QPixmap:
        """Cached, because each insertion repaints every visible row."""
        file, ratio = self.files[path], self.devicePixelRatioF()
        key = (path, match_index, path in self._collapsed_paths, size.toTuple(), ratio, theme.is_dark())
        if key not in self._row_pixmaps:
            if len(self._row_pixmaps) > _MAX_CACHED_ROWS:
                self._row_pixmaps.clear()
            self._row_pixmaps[key] = pixmap = QPixmap(size * ratio)
            pixmap.setDevicePixelRatio(ratio)
            pixmap.fill(Qt.GlobalColor.transparent)
            with QPainter(pixmap) as painter:
                painter.setFont(self.font())
                area = QRect(theme.XS, 0, size.width() - 2 * theme.XS, size.height())
                if match_index == _FILE_ROW:
                    self._paint_file(painter, area, file)
                else:
                    _paint_match(painter, area, file.matches[match_index])
        return self._row_pixmaps[key]

    def _paint_file(self, painter: QPainter, area: QRect, file: FileMatches) -> None:
        colors, (directory, _, name) = theme.get_colors(), file.path.rpartition("/")
        icon = "chevron-right" if file.path in self._collapsed_paths else "chevron-down"
        draw_icon(painter, area, icon, "muted", theme.XS)
        is_pending = file.path in self.pending_paths
        count = f"{'● ' * is_pending}{len(file.matches):,}"
        count_area = QRect(area)
        count_area.setLeft(area.right() - painter.fontMetrics().horizontalAdvance(count))
        area.setRight(count_area.left() - theme.S)
        _draw_segment(painter, count_area, count, colors.accent if is_pending else colors.muted)
        _draw_segment(painter, area, name, colors.accent if is_pending else colors.text)
        area.setLeft(area.left() + theme.S)
        _draw_segment(painter, area, directory, colors.muted, Qt.TextElideMode.ElideLeft)

    def _set_collapsed(self, path: str, is_collapsed: bool) -> None:
        (self._collapsed_paths.add if is_collapsed else self._collapsed_paths.discard)(path)
        self.set_file(self.files[path])
        self.setCurrentRow(bisect_left(self._rows, (path, _FILE_ROW)))


def _paint_match(painter: QPainter, area: QRect, match: TextMatch) -> None:
    colors, metrics = theme.get_colors(), painter.fontMetrics()
    number_width = metrics.horizontalAdvance(str(match.line))
    area.setLeft(area.left() + max(metrics.horizontalAdvance("000") - number_width, 0))
    _draw_segment(painter, area, str(match.line), colors.faint)
    area.setLeft(area.left() + theme.S)
    # The text before the match yields, so that the match stays visible.
    before_area = QRect(area)
    before_area.setWidth(
        max(area.width() * 3 // 4 - metrics.horizontalAdvance(match.text), area.width() // 5)
    )
    _draw_segment(painter, before_area, match.before, colors.muted, Qt.TextElideMode.ElideLeft)
    area.setLeft(before_area.left())
    width = min(max(metrics.horizontalAdvance(_format_text(match.text)), 2), area.width())
    painter.fillRect(QRect(area.left(), area.top() + 2, width, area.height() - 4), QColor(colors.match))
    _draw_segment(painter, area, match.text, colors.text)
    _draw_segment(painter, area, match.after, colors.muted)


def _draw_segment(
    painter: QPainter,
    area: QRect,
    text: str,
    color: str,
    mode: Qt.TextElideMode = Qt.TextElideMode.ElideRight,
) -> None:
    """Draw at the left of `area`, and shrink `area` by the width of the text."""
    text = painter.fontMetrics().elidedText(_format_text(text), mode, area.width())
    painter.setPen(QColor(color))
    painter.drawText(area, _TEXT_FLAGS, text)
    area.setLeft(area.left() + painter.fontMetrics().horizontalAdvance(text))


def _format_text(text: str) -> str:
    return escape_controls(text.replace("\t", " "))
