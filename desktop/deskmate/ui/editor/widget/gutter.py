"""The margins of the code editor: line numbers on the left, or wrap markers on the right."""

from bisect import bisect_right
from collections.abc import Sequence

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QTextBlock
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from deskmate.ui import theme

WRAP_MARKER = "↩"


class Gutter(QWidget):
    def __init__(self, editor: QPlainTextEdit) -> None:
        super().__init__(editor)
        self._editor = editor
        editor.updateRequest.connect(self._schedule_paint)

    def update_margin(self) -> None:
        """Reserve the gutter's width in the editor's viewport margins, and move the gutter there."""
        raise NotImplementedError

    def paintEvent(self, event: QPaintEvent) -> None:
        editor, block = self._editor, self._editor.firstVisibleBlock()
        top = editor.blockBoundingGeometry(block).translated(editor.contentOffset()).top()
        with QPainter(self) as painter:
            painter.setPen(theme.get_colors().faint)
            dirty_top, dirty_bottom = event.rect().top(), event.rect().bottom() + theme.XS
            while block.isValid() and top <= dirty_bottom:
                height = editor.blockBoundingRect(block).height()  # also lays the block out
                if top + height >= dirty_top:
                    self._paint_block(painter, block, top)
                top, block = top + height, block.next()

    def _paint_block(self, painter: QPainter, block: QTextBlock, top: float) -> None:
        raise NotImplementedError

    def _schedule_paint(self, area: QRect, _scrolled_pixels: int) -> None:
        self.update(0, area.top(), self.width(), area.height())


class LineNumberGutter(Gutter):
    line_numbers: Sequence[int] = ()  # by block; the rows of a split line have the same number
    changed_rows: Sequence[range] = ()  # sorted; an empty range is a deletion above its start

    def update_margin(self) -> None:
        digit_count = max(len(str(self.line_numbers[-1] if self.line_numbers else 0)), 3)
        width = digit_count * self._editor.fontMetrics().horizontalAdvance("9") + theme.L
        self._editor.setViewportMargins(width, 0, 0, 0)
        self.setGeometry(0, 0, width, self._editor.viewport().height())

    def _paint_block(self, painter: QPainter, block: QTextBlock, top: float) -> None:
        numbers, index, colors = self.line_numbers, block.blockNumber(), theme.get_colors()
        if index < len(numbers) and (index == 0 or numbers[index] != numbers[index - 1]):
            painter.setFont(self._editor.font())
            painter.setPen(colors.text if block == self._editor.textCursor().block() else colors.faint)
            area = QRect(0, round(top), self.width() - theme.S, painter.fontMetrics().height())
            painter.drawText(area, Qt.AlignmentFlag.AlignRight, str(numbers[index]))
        if mark_count := bisect_right(self.changed_rows, index, key=lambda rows: rows.start):
            rows, left = self.changed_rows[mark_count - 1], self.width() - theme.XS - 1
            if index in rows:
                height = round(self._editor.blockBoundingRect(block).height())
                painter.fillRect(left, round(top), 3, height, QColor(colors.success))
            elif index == rows.start:
                painter.fillRect(left - 2, round(top) - 1, theme.S - 1, 3, QColor(colors.danger))


class WrapGutter(Gutter):
    """Marks each soft wrap, which in code must be distinguishable from a line break."""

    def update_margin(self) -> None:
        editor, width = self._editor, theme.scale_length(theme.M)
        editor.setViewportMargins(0, 0, width, 0)
        self.setGeometry(editor.viewport().geometry().right() + 1, 0, width, editor.height())

    def _paint_block(self, painter: QPainter, block: QTextBlock, top: float) -> None:
        for index in range(block.layout().lineCount() - 1):
            area = block.layout().lineAt(index).rect().translated(0, top).toRect()
            if area.bottom() >= 0 and area.top() < self.height():
                painter.drawText(QRect(0, area.top(), self.width(), area.height()), WRAP_MARKER)
