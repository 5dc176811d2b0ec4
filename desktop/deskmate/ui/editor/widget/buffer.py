"""The text being edited, and its undo history. The Qt document only displays it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from deskmate.changes.diff.hunks import Hunk, compute_hunks
from deskmate.isolation import call_isolated
from deskmate.project.text import normalize_newlines, split_lines

_MAX_SPLICES = 200  # more are joined, because each costs a layout pass
_MAX_IN_PROCESS_CHANGES = 1_000  # changed lines; their alignment holds the GIL


class Position(NamedTuple):
    """0-based. `column` counts code points."""

    row: int
    column: int


type Selection = tuple[Position, Position]  # the anchor and the cursor


class Splice(NamedTuple):
    """Replace the lines `old` with `new`. `row` accounts for the preceding splices of the edit."""

    row: int
    old: list[str]
    new: list[str]


@dataclass(frozen=True)
class Edit:
    """One undo step. `splices` are sorted by row."""

    splices: list[Splice]
    before: Selection
    after: Selection
    is_typing: bool = False

    def invert(self) -> Edit:
        splices, offset = [], 0
        for row, old, new in self.splices:
            splices.append(Splice(row - offset, new, old))
            offset += len(new) - len(old)
        return Edit(splices, self.after, self.before)


class TextBuffer:
    """Each of `lines` has its own line ending, except the last."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.lines = list(lines)
        self._undo_stack: list[Edit] = []
        self._redo_stack: list[Edit] = []
        self._can_coalesce = False

    def get_line(self, row: int) -> str:
        return strip_ending(self.lines[row])

    def get_text(self, start: Position, end: Position) -> str:
        """Return the text from `start` to `end`, with LF line endings."""
        lines = [strip_ending(line) for line in self.lines[start.row : end.row + 1]]
        lines[-1] = lines[-1][: end.column]
        return "\n".join(lines)[start.column :]

    def clamp_position(self, position: Position) -> Position:
        row = max(0, min(position.row, len(self.lines) - 1))
        return Position(row, max(0, min(position.column, len(self.get_line(row)))))

    def create_replacement(self, start: Position, end: Position, text: str) -> Edit:
        """Return the edit that replaces a range with `text`, whose line breaks copy those at `start`."""
        old, parts = self.lines[start.row : end.row + 1], normalize_newlines(text).split("\n")
        neighbor = self.lines[max(0, min(start.row, len(self.lines) - 2))]
        ending = neighbor[len(strip_ending(neighbor)) :] or "\n"
        parts[0] = old[0][: start.column] + parts[0]
        cursor = Position(start.row + len(parts) - 1, len(parts[-1]))
        new = [*(part + ending for part in parts[:-1]), parts[-1] + old[-1][end.column :]]
        return Edit([Splice(start.row, old, new)], (start, end), (cursor, cursor))

    def apply(self, edit: Edit) -> None:
        self._apply_splices(edit)
        self._redo_stack.clear()
        if self._can_coalesce and edit.is_typing and _continues_word(previous := self._undo_stack[-1], edit):
            splice = previous.splices[0]._replace(new=edit.splices[0].new)
            self._undo_stack[-1] = replace(previous, splices=[splice], after=edit.after)
        else:
            self._undo_stack.append(edit)
        self._can_coalesce = edit.is_typing

    def undo(self) -> Edit | None:
        """Return the edit that was applied, or None if there is nothing to undo."""
        return self._reverse_last(self._undo_stack, self._redo_stack)

    def redo(self) -> Edit | None:
        return self._reverse_last(self._redo_stack, self._undo_stack)

    def end_undo_step(self) -> None:
        self._can_coalesce = False

    def clear_history(self) -> None:
        self._undo_stack, self._redo_stack, self._can_coalesce = [], [], False

    def _reverse_last(self, source: list[Edit], target: list[Edit]) -> Edit | None:
        if not source:
            return None
        target.append(edit := source.pop().invert())
        self._apply_splices(edit)
        self._can_coalesce = False
        return edit

    def _apply_splices(self, edit: Edit) -> None:
        for row, old, new in edit.splices:
            self.lines[row : row + len(old)] = new


def strip_ending(line: str) -> str:
    return line.rstrip("\r\n")


def split_buffer_lines(text: str) -> list[str]:
    """Like `split_lines`, but a final line ending is followed by an empty line."""
    return split_lines(text) + [""] * (not text or text[-1] in "\r\n")


def encode_line(line: str) -> bytes:
    """Encode `line` for comparison. An undecodable byte is a lone surrogate."""
    return line.encode(errors="surrogatepass")


def diff_lines(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    common = set(old).intersection(new)
    is_slow = min(sum(line not in common for line in side) for side in (old, new)) > _MAX_IN_PROCESS_CHANGES
    old_data, new_data = ([encode_line(line) for line in side] for side in (old, new))
    return call_isolated(is_slow, compute_hunks, old_data, new_data)


def compute_splices(old: list[str], new: list[str]) -> list[Splice]:
    hunks = diff_lines(old, new)
    if len(hunks) > _MAX_SPLICES:
        hunks = [hunks[0]._replace(old_end=hunks[-1].old_end, new_end=hunks[-1].new_end)]
    return [Splice(h.new_start, old[h.old_start : h.old_end], new[h.new_start : h.new_end]) for h in hunks]


def map_position(position: Position, splices: Sequence[Splice]) -> Position:
    """Return where `position` is after `splices`."""
    row = position.row
    for start, old, new in splices:
        if row >= start + len(old):
            row += len(new) - len(old)
        elif row >= start:
            row = min(row, start + max(len(new) - 1, 0))
    return Position(row, position.column)


def _continues_word(previous: Edit, edit: Edit) -> bool:
    (row, column), (splice,) = edit.after[1], edit.splices
    is_adjacent = previous.after[1] in edit.before and previous.splices[0].row == row
    is_insertion = len(splice.new[0]) > len(splice.old[0])
    was_insertion = len(previous.splices[0].new[0]) > len(previous.splices[0].old[0])
    is_word_end = is_insertion and splice.new[0][column - 1] == " "
    return is_adjacent and is_insertion == was_insertion and not is_word_end
