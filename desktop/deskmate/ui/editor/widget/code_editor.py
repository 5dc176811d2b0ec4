"""The code widget of the chat's cards, and the base of the file editor."""

import asyncio
import math
from collections.abc import Sequence

from PySide6.QtCore import QEvent, QMimeData, QObject, Qt
from PySide6.QtGui import QInputMethodEvent, QKeyEvent, QResizeEvent, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit

from deskmate.control_characters import escape_controls, unescape_controls
from deskmate.errors import DeskmateError
from deskmate.syntax.languages import get_language
from deskmate.ui import theme
from deskmate.ui.editor.widget.gutter import WRAP_MARKER, Gutter, WrapGutter
from deskmate.ui.editor.widget.highlighter import LINE_LIMIT, highlight_block, tokenize_in_slices
from deskmate.ui.widgets import RestartableTask, make_slot
from deskmate.ui.widgets.row_list import is_escape_override
lazy from deskmate.ui.editor.widget.buffer import split_buffer_lines
lazy from deskmate.ui.editor.widget.buffer_view import BufferView
lazy from deskmate.ui.editor.widget.edit_commands import EditCommands
lazy from deskmate.ui.editor.widget.incremental_highlighter import IncrementalHighlighter

FRAME_MS = 33
_SLICE_CHARS = 6_000  # inserted per event loop iteration
_CONTEXT_ROWS = 40  # tokenized again before the new rows of a stream
_READ_AHEAD_CHARS = 200_000  # loaded each time the user scrolls to the end
_MAX_EDITABLE_CHARS = 100_000


def get_raw_text(editor: QPlainTextEdit) -> str:
    # toPlainText() would convert no-break spaces to spaces.
    return editor.document().toRawText().replace("\u2029", "\n")


def fit_height(editor: QPlainTextEdit, min_lines: int, max_lines: int) -> None:
    """Fix the height to the wrapped line count, clamped to `min_lines` and `max_lines`."""
    first = block = editor.document().firstBlock()
    layout = editor.document().documentLayout()
    height, lines = 0.0, 0
    while block.isValid() and lines <= max_lines:
        height += layout.blockBoundingRect(block).height()
        lines += block.lineCount()
        block = block.next()
    policies = Qt.ScrollBarPolicy
    policy = policies.ScrollBarAlwaysOn if lines > max_lines else policies.ScrollBarAlwaysOff
    editor.setVerticalScrollBarPolicy(policy)
    if not min_lines <= lines <= max_lines:
        height = min(max(lines, min_lines), max_lines) * first.layout().lineAt(0).height()
    editor.setFixedHeight(math.ceil(height) + 4)


class CodeEditor(QPlainTextEdit):
    """Highlighted text with control characters escaped, loaded in slices so that the UI does not stall.

    The content is a read-only string (`set_text`) or an editable one (`start_editing`). Lines wrap so that no
    text is hidden. The height follows the content up to `max_lines`; 0 leaves it to the layout. `mono=False`
    displays prose, unescaped.
    """

    def __init__(
        self,
        text: str = "",
        language: str = "",
        *,
        name: str = "Code",
        max_lines: int = 40,
        mono: bool = True,
        gutter_type: type[Gutter] = WrapGutter,
    ) -> None:
        super().__init__(readOnly=True, undoRedoEnabled=False, tabChangesFocus=True)
        self.language, self._name, self._max_lines, self._is_mono = language, name, max_lines, mono
        self.view: BufferView | None = None  # set while editing
        self._source, self._length = "", 0  # the length excludes a final newline; slicing would copy
        self._is_streaming = False
        self._final_chars = self._loaded_chars = 0  # of the source, without and with the last row
        self._load_limit = _READ_AHEAD_CHARS
        self._highlighted_row = 0
        self._update_task = RestartableTask(self, self._load_and_highlight)
        self._gutter = gutter_type(self)
        self._gutter.setVisible(mono)
        self._gutter.update_margin()
        self.setAccessibleName(name)
        self.setProperty("kind", "flat")
        self.setProperty("mono", mono)
        self.setMinimumWidth(1)
        self.setAcceptDrops(False)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.document().setDocumentMargin(0)
        self.verticalScrollBar().valueChanged.connect(self._load_more)
        theme.changed.connect(self._rehighlight)
        self.set_text(text)

    @property
    def text(self) -> str:
        """The unescaped string, including the user's edits."""
        return "".join(self.view.buffer.lines) if self.view else self._source[: self._length]

    def set_text(self, text: str, *, streaming: bool = False) -> None:
        """Display `text` read-only. Rows of a prefix that is already displayed are kept."""
        self._length, kept = len(text) - text.endswith("\n"), self._final_chars
        if self.view:
            self._detach_buffer()
        elif self._length < kept or text[:kept] != self._source[:kept]:
            self._clear_rows()
        if self._is_streaming and not streaming:
            self._highlighted_row = 0  # a multi-line token may start before the context rows
        self._source, self._is_streaming = text, streaming
        self._load_slice()
        self._schedule_update()

    def start_editing(self, text: str) -> None:
        """Display all of `text` for editing, until the next `set_text`."""
        if len(text) > _MAX_EDITABLE_CHARS:
            raise DeskmateError("This code is too long to edit here. Decline it, and say what to change.")
        self._attach_buffer(split_buffer_lines(text)).updated.connect(self.update_height)
        self.setAccessibleName(f"{self._name} to edit")
        self.installEventFilter(self)
        self.update_height()

    def set_max_lines(self, max_lines: int) -> None:
        self._max_lines = max_lines
        self.update_height()

    def update_height(self) -> None:
        if self._max_lines:
            fit_height(self, 1, self._max_lines)

    def get_selected_text(self) -> str:
        """Return the source of the selection. A selection to the end includes text that is not loaded."""
        cursor = self.textCursor()
        start, end = cursor.selectionStart(), cursor.selectionEnd()
        if self.view:
            return self.view.buffer.get_text(*sorted(self.view.get_selection()))
        text = cursor.selectedText().replace(f"{WRAP_MARKER}\u2029", "").replace("\u2029", "\n")
        text = unescape_controls(text) if self._is_mono else text
        is_at_end = start < end == self.document().characterCount() - 1
        return text + self.text[self._loaded_chars :] if is_at_end else text

    def createMimeDataFromSelection(self) -> QMimeData:
        if not self._copies_source():
            return super().createMimeDataFromSelection()
        data = QMimeData()
        data.setText(self.get_selected_text())
        return data

    def insertFromMimeData(self, source: QMimeData) -> None:
        if (view := self.view) and (text := source.text()):
            make_slot(lambda: view.replace_selection(text))()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if not (self.view and self.commands.handle_key(event)):
            super().keyPressEvent(event)

    def inputMethodEvent(self, event: QInputMethodEvent) -> None:
        if self.view:
            self.view.commit_input(event)
        super().inputMethodEvent(event)

    def focusNextPrevChild(self, forward: bool) -> bool:
        # Qt would let Tab leave an editor that is read-only only while its document is updated.
        return not (self.view and not self.tabChangesFocus()) and super().focusNextPrevChild(forward)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        # While editing, Escape must not trigger the Stop shortcut.
        if watched is self and is_escape_override(event):
            event.accept()
            return True
        return super().eventFilter(watched, event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if event.size().width() != event.oldSize().width():
            self.update_height()
        self._gutter.update_margin()  # last: Qt sends no resize event for a height set inside this one

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.FontChange:
            self.setTabStopDistance(4 * self.fontMetrics().horizontalAdvance(" "))
            self._gutter.update_margin()
            self.update_height()

    def _is_at_end(self) -> bool:
        return self.verticalScrollBar().value() == self.verticalScrollBar().maximum()

    def _scroll_to_end(self) -> None:
        self.verticalScrollBar().setValue(self.verticalScrollBar().maximum())

    def _copies_source(self) -> bool:
        return self.view is not None

    def _attach_buffer(self, lines: Sequence[str], path: str = "") -> BufferView:
        self._detach_buffer()
        self._source, self._length, self._loaded_chars = "", 0, 0
        self.view = view = BufferView(self, lines)
        self.highlighter = IncrementalHighlighter(view, path, self.language)
        self.commands = EditCommands(
            view, self.highlighter, get_language(path or self.language) or self.language
        )
        return view

    def _detach_buffer(self) -> None:
        self._update_task.cancel()
        if view := self.view:
            self.view = None
            view.detach()
            self.highlighter.detach()
        self.setReadOnly(True)
        self.setAccessibleName(self._name)
        self.removeEventFilter(self)
        self._clear_rows()

    def _clear_rows(self) -> None:
        self._final_chars = self._highlighted_row = 0
        self.clear()

    def _rehighlight(self) -> None:
        self._highlighted_row = 0
        self._schedule_update()

    def _load_more(self) -> None:
        if self._final_chars >= self._load_limit and self._is_at_end() and not self._is_streaming:
            self._load_limit = self._final_chars + _READ_AHEAD_CHARS
            self._schedule_update()

    def _schedule_update(self) -> None:
        if not self.view and (self.language or self._loaded_chars < self._length):
            self._update_task()
        else:
            self._update_task.cancel()

    def _load_slice(self) -> None:
        """Replace the last row with the next `_SLICE_CHARS` of the source."""
        self._loaded_chars = min(self._final_chars + _SLICE_CHARS, self._length)
        text = self._source[self._final_chars : self._loaded_chars]
        rows = [row for line in text.split("\n") for row in _split_line(line)]
        self._final_chars = self._loaded_chars - len(rows[-1])
        follow = self._is_streaming and self._is_at_end()
        cursor = QTextCursor(self.document().lastBlock())
        cursor.movePosition(QTextCursor.MoveOperation.End, QTextCursor.MoveMode.KeepAnchor)
        cursor.insertText("\n".join(map(escape_controls, rows) if self._is_mono else rows))
        self.update_height()
        if follow:
            self._scroll_to_end()

    async def _load_and_highlight(self) -> None:
        while self._loaded_chars < self._length and self._final_chars < self._load_limit:
            await asyncio.sleep(0.001)
            self._load_slice()
        if not self.language:
            return
        row = max(0, self._highlighted_row - _CONTEXT_ROWS)
        block = self.document().findBlockByNumber(row)
        cursor = QTextCursor(block)
        cursor.movePosition(QTextCursor.MoveOperation.End, QTextCursor.MoveMode.KeepAnchor)
        text = cursor.selectedText().replace("\u2029", "\n")
        async for spans in tokenize_in_slices(text, name=self.language):
            if row >= self._highlighted_row:
                highlight_block(block, spans)
                self._highlighted_row = row
            row, block = row + 1, block.next()


def _split_line(line: str) -> list[str]:
    """Split `line` into rows of `LINE_LIMIT` characters, because Qt stalls on a very long block."""
    *rows, last = [line[start : start + LINE_LIMIT] for start in range(0, len(line) or 1, LINE_LIMIT)]
    return [*(row + WRAP_MARKER for row in rows), last]
