"""Keep the document of a `QPlainTextEdit` and a `TextBuffer` in step.

Qt normalizes line endings and some characters, so text is never saved from the document. Only what was just
typed is read from it. A row is its line with control characters escaped, and an escape acts as one character.
"""

import asyncio
import time
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QInputMethodEvent, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit

from deskmate.control_characters import escape_controls
from deskmate.errors import DeskmateError
from deskmate.ui.editor.widget.buffer import Edit, Position, Selection, Splice, TextBuffer, strip_ending
from deskmate.ui.editor.widget.highlighter import (
    MAX_EDITABLE_LINE,
    SLICE_SECONDS,
    count_code_points,
    count_utf16_units,
)
from deskmate.ui.widgets import RestartableTask

_CHUNK_ROWS, _CHUNK_CHARS = 300, 30_000  # written to the document at a time
_ORIGIN = Position(0, 0)


class BufferView(QObject):
    """A large edit reaches the buffer at once and the document in slices, while the editor is read-only."""

    edited = Signal()  # the buffer has changed
    rows_replaced = Signal(int, int, int)  # the first row, and the old and new row counts
    updated = Signal()  # the document matches the buffer again

    def __init__(self, editor: QPlainTextEdit, lines: Sequence[str]) -> None:
        super().__init__(editor)
        self.editor, self.buffer = editor, TextBuffer(lines)
        self.rows = [""]  # the text of the document's blocks
        self._chunks: deque[Iterator[None]] = deque()
        self._selection: Selection = _ORIGIN, _ORIGIN  # to set when `_chunks` are written
        self._scroll_value = 0
        self._reveals_cursor = self._is_writing = False
        self._change: tuple[int, int] | None = None
        self._last_position = 0
        self.update_task = RestartableTask(self, self._write_remaining)
        editor.clear()
        editor.document().contentsChange.connect(self._record_change)
        editor.document().contentsChanged.connect(self._read_change)
        editor.cursorPositionChanged.connect(self._leave_escape)
        self._display([Splice(0, [""], list(lines))], self._selection, reveal=False)

    @property
    def is_updating(self) -> bool:
        return bool(self._chunks or self._change)

    def apply(self, edit: Edit, *, reveal: bool = True) -> None:
        self.buffer.apply(edit)
        self._display(edit.splices, edit.after, reveal=reveal)
        self.edited.emit()

    def replace_selection(self, text: str) -> None:
        start, end = sorted(self.get_selection())
        edit = self.buffer.create_replacement(start, end, text)
        check_line_lengths(edit.splices)
        self.apply(edit)

    def commit_input(self, event: QInputMethodEvent) -> None:
        """Insert the text that an input method commits. Qt would report whole rows as replaced."""
        if event.replacementLength() and not self.is_updating:
            cursor = self.editor.textCursor()
            cursor.setPosition(cursor.position() + event.replacementStart())
            cursor.setPosition(cursor.position() + event.replacementLength(), QTextCursor.MoveMode.KeepAnchor)
            self.editor.setTextCursor(cursor)
        start, end = sorted(self.get_selection())
        if event.commitString() or (start != end and (event.preeditString() or event.replacementLength())):
            self.apply(self.buffer.create_replacement(start, end, event.commitString()))
        event.setCommitString("")

    def undo(self) -> None:
        self._display_reversal(self.buffer.undo())

    def redo(self) -> None:
        self._display_reversal(self.buffer.redo())

    def get_selection(self) -> Selection:
        if self.is_updating:
            return self._selection
        cursor = self.editor.textCursor()
        return self.get_position(cursor.anchor()), self.get_position(cursor.position())

    def get_selected_rows(self) -> range:
        """Return the rows of the selection, without a last row in which nothing is selected."""
        start, end = sorted(self.get_selection())
        return range(start.row, end.row + (end.column > 0 or start.row == end.row))

    def set_selection(self, anchor: Position, cursor: Position) -> None:
        self._selection = self.buffer.clamp_position(anchor), self.buffer.clamp_position(cursor)
        if self.is_updating:
            self._reveals_cursor = True
        else:
            self.editor.setTextCursor(self.create_cursor(*self._selection))

    def get_position(self, document_position: int) -> Position:
        block = self.editor.document().findBlock(document_position)
        row = block.blockNumber()
        offset = count_code_points(self.rows[row], document_position - block.position())
        return Position(row, bisect_left(self.get_offsets(row), offset))

    def create_cursor(self, anchor: Position, position: Position) -> QTextCursor:
        document, modes = self.editor.document(), QTextCursor.MoveMode
        cursor = QTextCursor(document)
        for each, mode in (anchor, modes.MoveAnchor), (position, modes.KeepAnchor):
            row, column = self.buffer.clamp_position(each)
            prefix = self.rows[row][: self.get_offsets(row)[column]]
            cursor.setPosition(document.findBlockByNumber(row).position() + count_utf16_units(prefix), mode)
        return cursor

    def get_visible_rows(self) -> range:
        """With soft wrap, the range may extend below the viewport."""
        first, editor = self.editor.firstVisibleBlock().blockNumber(), self.editor
        row_count = editor.viewport().height() // editor.fontMetrics().height() + 2
        return range(first, min(first + row_count, len(self.rows)))

    def detach(self) -> None:
        self.update_task.cancel()
        self.editor.document().contentsChange.disconnect(self._record_change)
        self.editor.document().contentsChanged.disconnect(self._read_change)
        self.editor.cursorPositionChanged.disconnect(self._leave_escape)
        self.deleteLater()

    def get_offsets(self, row: int) -> Sequence[int]:
        """Return the offset in the displayed row of each column of the line, and of its end."""
        line, text = self.buffer.get_line(row), self.rows[row]
        if len(line) == len(text):
            return range(len(line) + 1)
        offsets = [0]
        for character in line:
            offset = offsets[-1]
            offsets.append((offset if text[offset] == character else text.index("⟩", offset)) + 1)
        return offsets

    def _display_reversal(self, edit: Edit | None) -> None:
        if edit:
            self._display(edit.splices, edit.after, reveal=True)
            self.edited.emit()

    def _display(self, splices: list[Splice], selection: Selection, *, reveal: bool) -> None:
        if not self.is_updating:
            self._scroll_value = self.editor.verticalScrollBar().value()
        self._selection = self.buffer.clamp_position(selection[0]), self.buffer.clamp_position(selection[1])
        self._reveals_cursor = reveal
        self._chunks.append(self._write_chunks(splices))
        if not self._write_slice():
            self.editor.setReadOnly(True)
            self.update_task()

    async def _write_remaining(self) -> None:
        while self.is_updating:
            self._write_slice()
            await asyncio.sleep(0.001)

    def _write_slice(self) -> bool:
        """Write chunks for `SLICE_SECONDS`. Return whether all are written."""
        deadline = time.perf_counter() + SLICE_SECONDS
        while self._chunks:
            for _ in self._chunks[0]:
                if time.perf_counter() > deadline:
                    return False
            self._chunks.popleft()
        if self.editor.isReadOnly():
            self.editor.setReadOnly(False)
        self.editor.setTextCursor(self.create_cursor(*self._selection))
        self.editor.verticalScrollBar().setValue(self._scroll_value)
        if self._reveals_cursor:
            self.editor.ensureCursorVisible()
        self.updated.emit()
        return True

    def _write_chunks(self, splices: list[Splice]) -> Iterator[None]:
        """Yield between chunks, but not after the last: a small edit must complete synchronously."""
        is_first = True
        for row, old, new in splices:
            old_count, index = len(old), 0
            while old_count or index < len(new):
                if not is_first:
                    yield
                lines = new[index : index + _CHUNK_ROWS]
                lines = lines[: 1 + len(lines) * _CHUNK_CHARS // (1 + sum(map(len, lines)))]
                removed_count = min(old_count, _CHUNK_ROWS)
                self._write_rows(row + index, removed_count, _format_rows(lines))
                old_count, index, is_first = old_count - removed_count, index + len(lines), False

    def _write_rows(self, row: int, old_count: int, new_rows: list[str]) -> None:
        if not (old_count and new_rows):  # a neighbor provides the line break
            if row:
                row, new_rows = row - 1, [self.rows[row - 1], *new_rows]
            else:
                new_rows = [*new_rows, self.rows[old_count]]
            old_count += 1
        document = self.editor.document()
        cursor, last = (
            QTextCursor(document.findBlockByNumber(row)),
            document.findBlockByNumber(row + old_count - 1),
        )
        cursor.setPosition(last.position() + last.length() - 1, QTextCursor.MoveMode.KeepAnchor)
        self._replace_rows(row, old_count, new_rows)
        self._is_writing = True
        try:
            cursor.insertText("\n".join(new_rows))
        finally:
            self._is_writing = False

    def _replace_rows(self, row: int, old_count: int, new_rows: list[str]) -> None:
        self.rows[row : row + old_count] = new_rows
        self.rows_replaced.emit(row, old_count, len(new_rows))

    def _record_change(self, position: int, _removed_count: int, added_count: int) -> None:
        if not self._is_writing:
            self._change = position, position + added_count

    def _read_change(self) -> None:
        """Copy to the buffer an edit that Qt has made, such as typing or deleting."""
        if not self._change:
            return
        document, (start, end), self._change = self.editor.document(), self._change, None
        end = min(end, document.characterCount() - 1)
        first, last = document.findBlock(start), document.findBlock(end)
        row = first.blockNumber()
        new_rows = [document.findBlockByNumber(index).text() for index in range(row, last.blockNumber() + 1)]
        last_row = last.blockNumber() + len(self.rows) - document.blockCount()
        old, new = "\n".join(self.rows[row : last_row + 1]), "\n".join(new_rows)
        if old == new:
            return
        prefix = count_code_points(new_rows[0], start - first.position())
        suffix = len(new_rows[-1]) - count_code_points(new_rows[-1], end - last.position())
        start_position = Position(row, bisect_right(self.get_offsets(row), prefix) - 1)
        end_column = bisect_left(self.get_offsets(last_row), len(self.rows[last_row]) - suffix)
        end_position = Position(last_row, end_column)
        edit = self.buffer.create_replacement(start_position, end_position, new[prefix : len(new) - suffix])
        (splice,) = edit.splices
        self.buffer.apply(replace(edit, is_typing=len(splice.old) == len(splice.new) == 1))
        self._replace_rows(row, len(splice.old), new_rows)
        if _format_rows(splice.new) == new_rows:
            self.updated.emit()
        else:  # an escape was cut, or a control character was typed
            self._display([Splice(row, new_rows, splice.new)], edit.after, reveal=True)
        self.edited.emit()

    def _leave_escape(self) -> None:
        """Move a cursor that is inside an escape to its edge, in the direction of the movement."""
        cursor, previous = self.editor.textCursor(), self._last_position
        self._last_position = cursor.position()
        if self.is_updating or "⟨" not in cursor.block().text():
            return
        position = self.get_position(cursor.position())
        if self.create_cursor(position, position).position() != cursor.position():
            position = position._replace(column=position.column - (cursor.position() < previous))
            self.set_selection(
                self.get_position(cursor.anchor()) if cursor.hasSelection() else position, position
            )


def check_line_lengths(splices: Sequence[Splice]) -> None:
    if any(max(map(len, splice.new), default=0) > MAX_EDITABLE_LINE for splice in splices):
        raise DeskmateError(
            f"Nothing was inserted: a line would exceed the limit of {MAX_EDITABLE_LINE:,} characters."
        )


def _format_rows(lines: Sequence[str]) -> list[str]:
    return [escape_controls(strip_ending(line)) for line in lines]
