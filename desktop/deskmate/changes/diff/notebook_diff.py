"""The diff of a notebook's cell source."""

from collections.abc import Collection
from dataclasses import dataclass

from deskmate.changes.diff.hunks import Diff, Lines, compute_hunks
from deskmate.changes.diff.notebook import EMPTY_NOTEBOOK, Notebook, parse_notebook


@dataclass(frozen=True)
class NotebookDiff(Diff):
    """`old` and `new` are lines of cell source in UTF-8; `apply_hunks` returns notebook JSON."""

    base: Notebook
    before: bytes
    after: bytes
    removed_output_count: int  # cells whose outputs or metadata the change removes

    def apply_hunks(self, indices: Collection[int]) -> bytes:
        if len(set(indices)) == len(self.hunks):
            return self.after
        return self.base.replace_text(super().apply_hunks(indices).decode()) if indices else self.before


def compare_notebooks(before: bytes, after: bytes) -> NotebookDiff | None:
    """Return None if a diff of the cell source would hide part of the change, such as a new output."""
    old, new = parse_notebook(before or EMPTY_NOTEBOOK), parse_notebook(after or EMPTY_NOTEBOOK)
    if not (old and new) or (after and not new.differs_only_in_source(old)):
        return None
    if old.text == new.text and before != after:
        return None
    old_side, new_side = (Lines(b"", each.text.encode().splitlines(keepends=True)) for each in (old, new))
    hunks = compute_hunks(old_side.lines, new_side.lines)
    return NotebookDiff(old_side, new_side, hunks, old, before, after, old.count_cells_missing_from(new))
