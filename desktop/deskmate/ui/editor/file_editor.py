"""The code widget with line numbers and marks, for an editable buffer or a read-only part of a file."""

import asyncio
from bisect import bisect_left
from collections.abc import Mapping, Sequence

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QHelpEvent,
    QMouseEvent,
    QResizeEvent,
    QTextCharFormat,
    QTextCursor,
    QTextFormat,
)
from PySide6.QtWidgets import QPlainTextEdit, QTextEdit, QToolTip

from deskmate.control_characters import unescape_controls
from deskmate.ui import theme
from deskmate.ui.editor.widget.code_editor import CodeEditor
from deskmate.ui.editor.widget.gutter import LineNumberGutter
from deskmate.ui.editor.widget.highlighter import (
    count_code_points,
    count_utf16_units,
    highlight_block,
    tokenize_in_slices,
)
from deskmate.ui.widgets import RestartableTask, escape_tooltip
lazy from deskmate.ui.editor.document import Part
lazy from deskmate.ui.editor.widget.buffer import Position
lazy from deskmate.ui.editor.widget.buffer_view import BufferView

_SLICE_ROWS = 300  # inserted per event loop iteration


class FileEditor(CodeEditor):
    edited = Signal()
    cursor_moved = Signal()  # also after an edit; never while the document is being updated
    definition_requested = Signal()

    def __init__(self) -> None:
        self.view = None  # the base constructor sends events
        super().__init__(name="File contents", max_lines=0, gutter_type=LineNumberGutter)
        assert isinstance(self._gutter, LineNumberGutter)
        self.gutter, self._path = self._gutter, ""
        self.part: Part | None = None
        self.tints_changes = False
        self._match_cursors: Sequence[QTextCursor] = ()
        self._underlines: list[tuple[QTextCursor, str]] = []
        self._highlight_task = RestartableTask(self, self._highlight_part)
        self.setTabChangesFocus(False)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAsNeeded)
        self.document().setDocumentMargin(theme.XS)
        self.set_soft_wrap(False)
        self.cursorPositionChanged.connect(self._handle_cursor_move)
        self.selectionChanged.connect(self._handle_cursor_move)
        self._cursor_state = 0, 0
        self.verticalScrollBar().valueChanged.connect(self._update_marks)
        theme.changed.connect(self._apply_theme)

    def edit_lines(self, path: str, lines: Sequence[str]) -> BufferView:
        self._highlight_task.cancel()
        self.part, self._path, self._match_cursors = None, path, ()
        view = self._attach_buffer(lines, path)
        view.edited.connect(self.edited)
        view.rows_replaced.connect(self._shift_changed_rows)
        view.updated.connect(self._announce_cursor)
        self.highlighter.highlighted.connect(self._update_marks)
        self._shift_changed_rows(0, 0, 0)
        return view

    async def load_part(self, path: str, part: Part) -> None:
        """Display `part` of the file `path` read-only, unless equal content is displayed already."""
        row_count = len(part.line_numbers)
        if (path, part) == (self._path, self.part) and self.blockCount() == row_count:
            self.part = part
            return
        self.clear_content()
        self.part, self._path = part, path
        self.gutter.line_numbers = part.line_numbers
        self.gutter.update_margin()
        for start in range(0, row_count, _SLICE_ROWS):
            rows = "\n".join(map(part.get_row, range(start, min(start + _SLICE_ROWS, row_count))))
            cursor = QTextCursor(self.document())
            cursor.movePosition(QTextCursor.MoveOperation.End)
            cursor.insertText(f"\n{rows}" if start else rows)
            if not start:
                self.moveCursor(QTextCursor.MoveOperation.Start)
            await asyncio.sleep(0.001)
        self._highlight_task()

    def clear_content(self) -> None:
        self._highlight_task.cancel()
        self.part, self._match_cursors, self._underlines, self._cursor_state = None, (), [], (0, 0)
        self.gutter.line_numbers = self.gutter.changed_rows = ()
        self._detach_buffer()
        flags = Qt.TextInteractionFlag
        self.setTextInteractionFlags(flags.TextSelectableByMouse | flags.TextSelectableByKeyboard)

    def set_soft_wrap(self, is_enabled: bool) -> None:
        modes = QPlainTextEdit.LineWrapMode
        if self.lineWrapMode() != (mode := modes.WidgetWidth if is_enabled else modes.NoWrap):
            self.setLineWrapMode(mode)

    def go_to_line(self, line: int) -> None:
        numbers = self.gutter.line_numbers
        index = min(bisect_left(numbers, line), len(numbers) - 1)
        self.setTextCursor(QTextCursor(self.document().findBlockByNumber(index)))
        self.centerCursor()

    def get_selected_lines(self) -> tuple[int, int]:
        """Return the first and last line number of the selection, or the cursor's line number twice."""
        if self.view:
            rows = self.view.get_selected_rows()
            return rows.start + 1, rows.stop
        start, end = self.textCursor().selectionStart(), self.textCursor().selectionEnd()
        first, last = (self.document().findBlock(position) for position in (start, max(end - 1, start)))
        numbers = self.gutter.line_numbers or [1]
        return numbers[first.blockNumber()], numbers[last.blockNumber()]

    def get_offset(self, position: int) -> int:
        """Convert a document `position`, in UTF-16 units, to an offset into `part.text`."""
        assert self.part
        block = self.document().findBlock(position)
        return self.part.starts[block.blockNumber()] + count_code_points(
            block.text(), position - block.position()
        )

    def get_selected_text(self) -> str:
        if not self.part:
            return super().get_selected_text()
        start, end = map(
            self.get_offset, (self.textCursor().selectionStart(), self.textCursor().selectionEnd())
        )
        return unescape_controls(self.part.text[start:end])

    def create_row_cursor(self, start: tuple[int, int], end: tuple[int, int]) -> QTextCursor:
        """Select from `start` to `end`, each a row and an offset into its displayed text."""
        cursor, modes = QTextCursor(self.document()), QTextCursor.MoveMode
        for (row, offset), mode in (start, modes.MoveAnchor), (end, modes.KeepAnchor):
            block = self.document().findBlockByNumber(row)
            cursor.setPosition(block.position() + count_utf16_units(block.text()[:offset]), mode)
        return cursor

    def set_match_cursors(self, cursors: Sequence[QTextCursor]) -> None:
        self._match_cursors = cursors
        self._update_marks()

    def set_underlines(self, messages: Mapping[tuple[Position, Position], str]) -> None:
        """Underline each range, with its message as a tooltip. The ranges follow later edits."""
        if view := self.view:
            self._underlines = [(view.create_cursor(*span), message) for span, message in messages.items()]
            self._update_marks()

    def set_changed_rows(self, ranges: Sequence[range]) -> None:
        self.gutter.changed_rows = ranges
        self.gutter.update()
        self._update_marks()

    def viewportEvent(self, event: QEvent) -> bool:
        if not isinstance(event, QHelpEvent) or event.type() != QEvent.Type.ToolTip:
            return super().viewportEvent(event)
        position = self.cursorForPosition(event.pos()).position()
        texts = [
            text
            for each, text in self._underlines
            if each.selectionStart() <= position <= each.selectionEnd()
        ]
        QToolTip.showText(event.globalPos(), escape_tooltip("\n".join(texts)) if texts else "")
        return True

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        is_click = event.button() == Qt.MouseButton.LeftButton and not self.textCursor().hasSelection()
        if is_click and event.modifiers() == Qt.KeyboardModifier.ControlModifier:
            self.definition_requested.emit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self.view:
            self.highlighter.schedule_update()

    def _copies_source(self) -> bool:
        return True

    def _apply_theme(self) -> None:
        self._update_marks()
        self._highlight_task()

    async def _highlight_part(self) -> None:
        # A lexer can take seconds on a line that is long enough to be split.
        if self.part and not self.part.has_split_lines:
            block = self.document().firstBlock()
            async for spans in tokenize_in_slices(self.part.text.removesuffix("\n"), path=self._path):
                if spans:
                    highlight_block(block, spans)
                block = block.next()

    def _shift_changed_rows(self, row: int, old_count: int, new_count: int) -> None:
        """Keep the line numbers and change marks aligned until the next diff."""
        if not self.view:
            return
        if offset := new_count - old_count:
            self.gutter.changed_rows = [
                range(rows.start + offset * (rows.start > row), rows.stop + offset * (rows.stop > row))
                for rows in self.gutter.changed_rows
                if not row < rows.start < row + old_count
            ]
        if len(self.gutter.line_numbers) != len(self.view.rows):
            self.gutter.line_numbers = range(1, len(self.view.rows) + 1)
            self.gutter.update_margin()

    def _handle_cursor_move(self) -> None:
        """Qt emits two signals for most moves."""
        if self._cursor_state != (self.textCursor().anchor(), self.textCursor().position()):
            self._announce_cursor()

    def _announce_cursor(self) -> None:
        if not (self.view and self.view.is_updating):
            self._cursor_state = self.textCursor().anchor(), self.textCursor().position()
            self._update_marks()
            self.cursor_moved.emit()

    def _update_marks(self) -> None:
        if self.view and self.view.is_updating:
            return
        colors, cursor, selections = theme.get_colors(), self.textCursor(), []
        if not cursor.hasSelection():
            selections.append(_create_selection(cursor, colors.accent_tint, is_full_width=True))
        if self.view:
            visible = self.view.get_visible_rows()
            for rows in self.gutter.changed_rows if self.tints_changes else ():
                if rows and rows.start < visible.stop and rows.stop > visible.start:
                    tinted = QTextCursor(self.document().findBlockByNumber(max(rows.start, visible.start)))
                    last = self.document().findBlockByNumber(min(rows.stop, visible.stop) - 1)
                    end = min(last.position() + last.length(), self.document().characterCount() - 1)
                    tinted.setPosition(end, QTextCursor.MoveMode.KeepAnchor)
                    selections.append(_create_selection(tinted, colors.added, is_full_width=True))
            for row, offset in self.commands.find_bracket_pair() or ():
                bracket = self.create_row_cursor((row, offset), (row, offset + 1))
                selections.append(_create_selection(bracket, colors.border_strong))
        selections += [_create_selection(match, colors.match) for match in self._match_cursors]
        for underlined, _ in self._underlines:
            selections.append(selection := QTextEdit.ExtraSelection())
            selection.cursor = underlined
            selection.format.setUnderlineStyle(QTextCharFormat.UnderlineStyle.WaveUnderline)
            selection.format.setUnderlineColor(QColor(colors.danger))
        self.setExtraSelections(selections)


def _create_selection(
    cursor: QTextCursor, color: str, *, is_full_width: bool = False
) -> QTextEdit.ExtraSelection:
    selection = QTextEdit.ExtraSelection()
    selection.cursor = cursor
    selection.format.setBackground(QColor(color))
    selection.format.setProperty(QTextFormat.Property.FullWidthSelection, is_full_width)
    return selection
