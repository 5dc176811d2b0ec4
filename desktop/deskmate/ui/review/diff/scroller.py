"""Pixel scrolling through rows that are measured only when they become visible."""

from collections.abc import Iterator

from PySide6.QtCore import QRect, QSignalBlocker, Qt
from PySide6.QtGui import QKeyEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QAbstractScrollArea, QApplication

_WHEEL_STEP = 120  # Qt's angle delta for one wheel step


class RowScroller(QAbstractScrollArea):
    """The position is row `top` plus `offset` pixels. The scroll bar counts rows."""

    def __init__(self) -> None:
        super().__init__()
        self.top = self.offset = 0
        self._end = (0, 0)
        self.setFrameShape(QAbstractScrollArea.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        # An as-needed bar would change the wrapping, and thereby whether it is needed.
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)

    def count_rows(self) -> int:
        raise NotImplementedError

    def get_row_height(self, index: int) -> int:
        raise NotImplementedError

    def get_line_step(self) -> int:
        raise NotImplementedError

    def handle_user_scroll(self) -> None:
        raise NotImplementedError

    def iter_viewport_rows(self) -> Iterator[tuple[int, QRect]]:
        y, size = -self.offset, self.viewport().size()
        for index in range(self.top, self.count_rows()):
            if y >= size.height():
                return
            area = QRect(0, y, size.width(), self.get_row_height(index))
            yield index, area
            y += area.height()

    def update_range(self) -> None:
        """Call after the rows or their heights have changed."""
        height, count = self.viewport().height(), self.count_rows()
        self._end = self._normalize_position(count, -height) if count else (0, 0)
        bar = self.verticalScrollBar()
        with QSignalBlocker(bar):
            bar.setRange(0, self._end[0] + bool(self._end[1]))
            bar.setPageStep(max(count - self._end[0], 1))
        bar.setEnabled(bar.maximum() > 0)
        self.scroll_to(self.top, self.offset)

    def scroll_to(self, row: int, offset: int = 0) -> None:
        self.top, self.offset = min(self._normalize_position(min(row, self.count_rows()), offset), self._end)
        bar = self.verticalScrollBar()
        with QSignalBlocker(bar):
            bar.setValue(bar.maximum() if (self.top, self.offset) == self._end else self.top)
        self.viewport().update()

    def scroll_by(self, pixels: int) -> None:
        self.scroll_to(self.top, self.offset + pixels)
        self.handle_user_scroll()

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        self.scroll_to(self.verticalScrollBar().value())
        self.handle_user_scroll()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.update_range()

    def wheelEvent(self, event: QWheelEvent) -> None:
        lines = event.angleDelta().y() * QApplication.wheelScrollLines() / _WHEEL_STEP
        self.scroll_by(-(event.pixelDelta().y() or round(lines * self.get_line_step())))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, line = Qt.Key, self.get_line_step()
        page = self.viewport().height() - 3 * line
        steps = {key.Key_Up: -line, key.Key_Down: line, key.Key_PageUp: -page, key.Key_PageDown: page}
        if pixels := {**steps, key.Key_Space: page}.get(key(event.key())):
            self.scroll_by(pixels)
        elif event.key() in (key.Key_Home, key.Key_End):
            self.scroll_to(0 if event.key() == key.Key_Home else self.count_rows())
            self.handle_user_scroll()
        else:
            event.ignore()

    def _normalize_position(self, row: int, offset: int) -> tuple[int, int]:
        while offset < 0 and row > 0:
            row -= 1
            offset += self.get_row_height(row)
        while row < self.count_rows() and offset >= (height := self.get_row_height(row)):
            row, offset = row + 1, offset - height
        return row, max(offset, 0)
