"""Highlight the visible rows of a `BufferView` while it is edited.

A Pygments lexer cannot resume from a saved state, and a pattern may span any number of lines. The visible
rows are therefore tokenized at once from a nearby row, and again from the first row when typing pauses.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress

from PySide6.QtCore import QObject, Signal
lazy from pygments.lexer import Lexer

from deskmate.ui import theme
from deskmate.ui.editor.widget.buffer_view import BufferView
from deskmate.ui.editor.widget.highlighter import (
    LINE_LIMIT,
    SLICE_SECONDS,
    Span,
    get_lexer,
    highlight_block,
    tokenize_lines,
)
from deskmate.ui.widgets import RestartableTask

FULL_PASS_DELAY_SECONDS = 0.4
_CONTEXT_ROWS = 150
_LOOKAHEAD_ROWS = 2_000  # below the viewport, in which the lexer may find the end of a token
# Plain tuples, which the garbage collector stops tracking.
type _RowSpans = tuple[tuple[int, int, str], ...]


class IncrementalHighlighter(QObject):
    highlighted = Signal()

    def __init__(self, view: BufferView, path: str, language: str) -> None:
        super().__init__(view)
        self._view, self._path, self._language = view, path, language
        self._lexer: Lexer | None = None
        self._spans: list[_RowSpans] = [()] * len(view.rows)
        self._applied: list[_RowSpans | None] = [None] * len(view.rows)
        self._full_pass: Iterator[list[Span]] | None = None
        self._full_pass_row = self._full_pass_stop = 0
        self._valid_row_count = 0  # rows that a full pass has covered, above all later edits
        self.update_task = RestartableTask(self, self._update)
        view.rows_replaced.connect(self._replace_rows)
        view.updated.connect(self.schedule_update)
        view.editor.verticalScrollBar().valueChanged.connect(self.schedule_update)
        theme.changed.connect(self._apply_theme)
        self.schedule_update()

    def schedule_update(self) -> None:
        self.update_task()

    def detach(self) -> None:
        self.update_task.cancel()
        self._view.editor.verticalScrollBar().valueChanged.disconnect(self.schedule_update)
        theme.changed.disconnect(self._apply_theme)

    def set_path(self, path: str) -> None:
        self._path, self._lexer = path, None
        self._replace_rows(0, len(self._spans), len(self._spans))
        self.schedule_update()

    def is_literal(self, row: int, offset: int) -> bool:
        """Whether the character at `offset` of the displayed `row` is in a string or a comment."""
        spans = self._spans[row]
        return any(start <= offset < end and color in ("string", "comment") for start, end, color in spans)

    def _replace_rows(self, row: int, old_count: int, new_count: int) -> None:
        self.update_task.cancel()
        self._spans[row : row + old_count] = [()] * new_count
        self._applied[row : row + old_count] = [None] * new_count
        self._full_pass, self._full_pass_row = None, 0
        self._valid_row_count = min(self._valid_row_count, row)

    def _apply_theme(self) -> None:
        self._applied = [None] * len(self._applied)
        self.schedule_update()

    async def _update(self) -> None:
        if self._view.is_updating:
            return
        if not self._lexer:
            self._lexer = await asyncio.to_thread(get_lexer, path=self._path, name=self._language)
        rows = self._view.get_visible_rows()
        if self._full_pass_stop < min(rows.stop + _LOOKAHEAD_ROWS, len(self._spans)):
            self._full_pass, self._full_pass_row = None, 0
        if self._full_pass_row + _CONTEXT_ROWS < rows.start and await self._estimate_spans(rows):
            self._apply_spans(rows)
            if not self._full_pass:
                await asyncio.sleep(FULL_PASS_DELAY_SECONDS)
        if not self._full_pass:
            self._full_pass_stop = 2 * (rows.stop + _LOOKAHEAD_ROWS)  # so that scrolling seldom restarts it
            self._full_pass = self._tokenize(0, self._full_pass_stop)
        tokens = self._full_pass
        # The rows below the viewport are for bracket matching.
        for stop in rows.stop, min(rows.stop + _CONTEXT_ROWS, len(self._spans)):
            deadline = time.perf_counter() + SLICE_SECONDS
            while self._full_pass_row < stop:
                self._spans[self._full_pass_row] = _freeze_spans(next(tokens))
                self._full_pass_row += 1
                self._valid_row_count = max(self._valid_row_count, self._full_pass_row)
                deadline = await _yield_after(deadline)
            self._apply_spans(rows)
            await asyncio.sleep(0.001)

    async def _estimate_spans(self, rows: range) -> bool:
        """Tokenize from the least indented nearby row. Return False if that contradicts valid spans."""
        texts, start = self._view.rows, rows.start
        indents = {
            row: len(texts[row]) - len(texts[row].lstrip())
            for row in range(rows.start - 1, rows.start - _CONTEXT_ROWS, -1)
            if texts[row].strip()
        }
        with suppress(ValueError):
            start = min(
                (row for row in indents if not self.is_literal(row, indents[row])), key=indents.__getitem__
            )
        deadline = time.perf_counter() + SLICE_SECONDS
        tokens = self._tokenize(start, rows.stop + _CONTEXT_ROWS)
        for row, spans in zip(range(start, rows.stop), map(_freeze_spans, tokens), strict=False):
            if row < self._valid_row_count and spans != self._spans[row]:
                return False
            self._spans[row] = spans
            deadline = await _yield_after(deadline)
        return True

    def _tokenize(self, start: int, stop: int) -> Iterator[list[Span]]:
        # A lexer can take seconds on a very long line.
        rows = [row if len(row) <= LINE_LIMIT else "" for row in self._view.rows[start:stop]]
        return tokenize_lines("\n".join(rows), self._lexer)

    def _apply_spans(self, rows: range) -> None:
        document = self._view.editor.document()
        for row in rows:
            if (spans := self._spans[row]) != self._applied[row]:
                highlight_block(document.findBlockByNumber(row), map(Span._make, spans))
                self._applied[row] = spans
        self.highlighted.emit()


def _freeze_spans(spans: list[Span]) -> _RowSpans:
    return tuple((start, end, color) for start, end, color in spans)


async def _yield_after(deadline: float) -> float:
    """Yield to the event loop if `deadline` has passed. Return the deadline of the current slice."""
    if time.perf_counter() < deadline:
        return deadline
    await asyncio.sleep(0.001)
    return time.perf_counter() + SLICE_SECONDS
