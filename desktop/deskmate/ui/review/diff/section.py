"""The diff rows of one file, computed on demand."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Literal, NamedTuple

from deskmate.changes.decision import has_divisible_hunks
from deskmate.changes.diff.hunks import Hunk
from deskmate.changes.diff.notebook_diff import NotebookDiff
from deskmate.changes.rebase import resolve_conflict
from deskmate.changes.revision import FileChange, get_data
from deskmate.ui.editor.widget.highlighter import format_line
from deskmate.ui.review.diff.notes import Note, generate_notes
from deskmate.ui.review.diff.side import Side
from deskmate.ui.review.diff.word_diff import Ranges, diff_words

CONTEXT_LINES = 3
UNFOLD_STEP = 20
_WORD_DIFF_LINES, _WORD_DIFF_BYTES = 120, 8000
_CONTROL_FLOW = re.compile(r"(if|else|elif|for|while|try|except|catch|finally|with|return|case)\b")

type Kind = Literal["header", "note", "space", "fold", "same", "changed"]


class Block(NamedTuple):
    """Consecutive rows of one kind. `number` is the index of the hunk or note."""

    kind: Kind
    lines: Hunk
    number: int = -1


class Row(NamedTuple):
    section: Section
    block: Block
    old: int | None = None
    new: int | None = None


class Section:
    """The constructor blocks. It reuses the sides and fold state of `previous`, from the last revision."""

    def __init__(self, change: FileChange, previous: Section | None = None) -> None:
        self.change, diff = change, change.diff
        sides = (previous.old, previous.new) if previous else ()
        cache = {(side.path, side.data, side.configured_encoding): side for side in sides}
        # Cell source is highlighted as Python, and never reuses a side that shows JSON.
        is_cell_source = isinstance(diff, NotebookDiff)
        path, encoding = (f"{change.path}.py", "utf-8") if is_cell_source else (change.path, change.encoding)
        old_data, new_data = get_data(change.before), get_data(change.after)
        self.old: Side = cache.get((path, old_data, encoding)) or Side(path, old_data, diff.old, encoding)
        self.new: Side = cache.get((path, new_data, encoding)) or Side(path, new_data, diff.new, encoding)
        self.is_text = bool(diff.old and diff.new)
        self.hunks = diff.hunks
        self._hunk_starts = {hunk.new_start for hunk in self.hunks}
        self.counts = diff.count_changed_lines()
        self.has_parts = bool(self.hunks) and has_divisible_hunks(change)
        self.changes_mode = bool(change.before and change.after and change.before.mode != change.after.mode)
        self.notes: list[Note] = list(generate_notes(change, self.old, self.new))
        self.conflicting_hunks = self._find_conflicting_hunks()
        self._unfolded: list[tuple[int, int]] = list(previous._unfolded) if previous else []  # new lines
        self._words: dict[Hunk, tuple[list[Ranges], list[Ranges]]] = {}
        self._build_blocks()
        for first in self.hunks[:1]:  # imports the word diff library before the first paint
            self.get_word_ranges(first, first.new_start, True)

    @property
    def stop_count(self) -> int:
        """The number of separately decidable parts."""
        return len(self.hunks) if self.has_parts else 1

    @property
    def has_hunk_buttons(self) -> bool:
        """A single hunk uses the file's buttons, unless the file is also moved or its mode changes."""
        return self.has_parts and (len(self.hunks) > 1 or self.change.kind == "moved" or self.changes_mode)

    def is_split(self, side_by_side: bool) -> bool:
        return side_by_side and bool(self.change.before and self.change.after)

    def count_rows(self, side_by_side: bool) -> int:
        return self._starts[self.is_split(side_by_side)][-1]

    def get_row(self, index: int, side_by_side: bool) -> Row:
        split = self.is_split(side_by_side)
        block_index = bisect_right(self._starts[split], index) - 1
        block, offset = self._blocks[block_index], index - self._starts[split][block_index]
        if block.kind not in ("same", "changed"):
            return Row(self, block)
        old_start, old_end, new_start, new_end = block.lines
        old, new = old_start + offset, new_start + offset
        if block.kind == "changed" and not split:
            new -= old_end - old_start
        return Row(self, block, old if old < old_end else None, new if new_start <= new < new_end else None)

    def get_stop_rows(self, stop: int, side_by_side: bool) -> range:
        starts = self._starts[self.is_split(side_by_side)]
        if not self.has_parts:
            return range(starts[-1] - 1)
        return range(starts[self._hunk_blocks[stop]], starts[self._hunk_blocks[stop] + 1])

    def map_row(self, previous: Row, side_by_side: bool) -> int:
        """Return the index of the row with the same line as `previous`, or of the next row."""
        # Accepting preserves the new side's line numbers; most other operations preserve the old side's.
        is_new = self.new is previous.section.new
        line = previous.new if is_new else previous.old

        def get_span(block: Block) -> tuple[int, int]:
            return block.lines[2:] if is_new else block.lines[:2]

        # A hunk without lines on this side precedes the first line of its span.
        is_between = line is None and previous.block.kind == "changed"
        line = get_span(previous.block)[0] if line is None else line
        index = bisect_right(
            self._blocks, line, key=lambda b: get_span(b)[1] + (is_between and b.kind == "changed")
        )
        index, starts = min(index, len(self._blocks) - 1), self._starts[self.is_split(side_by_side)]
        return min(starts[index] + max(line - get_span(self._blocks[index])[0], 0), starts[index + 1] - 1)

    def precedes_hunk(self, row: Row) -> bool:
        """Whether `row` is the unchanged line directly above a hunk."""
        return row.block.kind == "same" and row.new is not None and row.new + 1 in self._hunk_starts

    def unfold(self, lines: Hunk | None = None, step: int | None = None) -> None:
        """Expand the fold `lines` (None: all folds), or only `step` lines at each end next to a change."""
        start, end = (lines.new_start, lines.new_end) if lines else (0, len(self.new.lines))
        if step is None or end - start <= 3 * step:
            self._unfolded.append((start, end))
        else:
            self._unfolded += [(start, start + step)] * (start > 0)
            self._unfolded += [(end - step, end)] * (end < len(self.new.lines))
        self._build_blocks()

    def toggle_folds(self) -> None:
        if any(block.kind == "fold" for block in self._blocks):
            self.unfold()
        else:
            self._unfolded = []
            self._build_blocks()

    def find_paired_line(self, hunk: Hunk, line: int, is_new: bool) -> int | None:
        """Return the line at the same offset on the other side of `hunk`."""
        shift = hunk.old_start - hunk.new_start
        other, end = (line + shift, hunk.old_end) if is_new else (line - shift, hunk.new_end)
        return other if other < end else None

    def get_word_ranges(self, hunk: Hunk, line: int, is_new: bool) -> Ranges:
        old_size, new_size = hunk.old_end - hunk.old_start, hunk.new_end - hunk.new_start
        if not (old_size and new_size):
            return []
        if old_size + new_size > _WORD_DIFF_LINES or self._count_bytes(hunk) > _WORD_DIFF_BYTES:
            if (other := self.find_paired_line(hunk, line, is_new)) is None:
                return []
            old, new = (other, line) if is_new else (line, other)
            hunk = Hunk(old, old + 1, new, new + 1)
        if hunk not in self._words:
            self._words[hunk] = diff_words(
                [format_line(self.old.get_text(index)) for index in range(hunk.old_start, hunk.old_end)],
                [format_line(self.new.get_text(index)) for index in range(hunk.new_start, hunk.new_end)],
            )
        return self._words[hunk][is_new][line - (hunk.new_start if is_new else hunk.old_start)]

    def find_heading(self, fold: Hunk) -> str:
        """Return the folded line, such as a function header, that encloses the lines after `fold`."""
        below = range(fold.new_end, min(fold.new_end + 2 * CONTEXT_LINES, len(self.new.lines)))
        depth = next((_measure_indent(text) for text in map(self.new.get_text, below) if text.strip()), 0)
        for index in reversed(range(max(fold.new_start, fold.new_end - 200), fold.new_end) if depth else ()):
            text = self.new.get_text(index)
            code = text.lstrip()
            if _measure_indent(text) < depth and code[:1].isalpha() and not _CONTROL_FLOW.match(code):
                return format_line(text.strip()[:120])
        return ""

    def _count_bytes(self, hunk: Hunk) -> int:
        old = self.old.lines[hunk.old_start : hunk.old_end]
        new = self.new.lines[hunk.new_start : hunk.new_end]
        return sum(map(len, old + new))

    def _find_conflicting_hunks(self) -> set[int]:
        """Return the indexes of the hunks that would overwrite the user's edits."""
        if not (self.has_parts and self.change.conflict) or self.change.conflict.blocked:
            return set()
        merged = {hunk[:2] for hunk in resolve_conflict(self.change, keep_disk=True).diff.hunks}
        return {number for number, hunk in enumerate(self.hunks) if hunk[:2] not in merged}

    def _build_blocks(self) -> None:
        top = Hunk(0, 0, 0, 0)
        blocks = [Block("header", top), *(Block("note", top, number) for number in range(len(self.notes)))]
        if self.has_hunk_buttons and self.hunks[0].old_start == 0:
            blocks.append(Block("space", top))  # a hunk's buttons are drawn in the row above it
        self._hunk_blocks = []
        old = new = 0
        for number, hunk in enumerate(self.hunks):
            above = CONTEXT_LINES if number else 0
            blocks += self._fold_unchanged(old - new, new, hunk.new_start, above, CONTEXT_LINES)
            self._hunk_blocks.append(len(blocks))
            blocks.append(Block("changed", hunk, number))
            old, new = hunk.old_end, hunk.new_end
        if self.is_text:
            above = CONTEXT_LINES if self.hunks else 0
            blocks += self._fold_unchanged(old - new, new, len(self.new.lines), above, 0)
        old, new = len(self.old.lines), len(self.new.lines)
        self._blocks = [*blocks, Block("space", Hunk(old, old, new, new))]
        self._starts = [
            [0, *accumulate(_count_block_rows(b, split) for b in self._blocks)] for split in (False, True)
        ]

    def _fold_unchanged(self, shift: int, start: int, end: int, above: int, below: int) -> Iterator[Block]:
        """Fold new lines `start` to `end`, except `above` and `below` context lines at the two ends."""
        context = [(start, start + above), (end - below, end)]
        line = start
        for first, last in sorted(context + self._unfolded):
            first, last = min(max(first, line), end), min(max(last, line), end)
            if first - line == 1:
                first = line  # a fold is as tall as a single line
            if line < first:
                yield Block("fold", Hunk(line + shift, first + shift, line, first))
            if first < last:
                yield Block("same", Hunk(first + shift, last + shift, first, last))
            line = max(first, last)


def _measure_indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _count_block_rows(block: Block, split: bool) -> int:
    old, new = block.lines.old_end - block.lines.old_start, block.lines.new_end - block.lines.new_start
    if block.kind == "changed":
        return max(old, new) if split else old + new
    return new if block.kind == "same" else 1
