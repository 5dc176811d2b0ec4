"""The rows and stops of all files of a revision, concatenated."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from deskmate.changes.revision import Revision
from deskmate.ui.review.diff.section import Row, Section


class Stop(NamedTuple):
    """The unit of one decision: a hunk, or a whole file that has no parts."""

    section: Section
    hunk: int | None
    rows: range


class DiffLayout:
    def __init__(self, revision: Revision, sections: Sequence[Section], side_by_side: bool) -> None:
        self.revision, self.sections, self.side_by_side = revision, sections, side_by_side
        self.paths = [section.change.path for section in sections]
        self._rows = [0, *accumulate(section.count_rows(side_by_side) for section in sections)]
        self._stops = [0, *accumulate(section.stop_count for section in sections)]
        self.row_count, self.stop_count = self._rows[-1], self._stops[-1]

    def get_row_file(self, row: int) -> int:
        return bisect_right(self._rows, row) - 1

    def get_stop_file(self, stop: int) -> int:
        return bisect_right(self._stops, stop) - 1

    def get_first_row(self, file: int) -> int:
        return self._rows[file]

    def get_first_stop(self, file: int) -> int:
        return self._stops[file]

    def get_row(self, index: int) -> Row:
        file = self.get_row_file(index)
        return self.sections[file].get_row(index - self._rows[file], self.side_by_side)

    def get_stop(self, index: int) -> Stop:
        file = self.get_stop_file(index)
        section, number, top = self.sections[file], index - self._stops[file], self._rows[file]
        rows = section.get_stop_rows(number, self.side_by_side)
        return Stop(section, number if section.has_parts else None, range(top + rows.start, top + rows.stop))

    def find_stop(self, row: int) -> int:
        """Return the index of the stop that contains `row`, else the next one, else the last."""
        following = bisect_right(range(self.stop_count), row, key=lambda stop: self.get_stop(stop).rows.stop)
        return min(following, self.stop_count - 1)

    def map_row(self, row: Row) -> int:
        """Return the index that corresponds to `row` of a previous layout."""
        path = row.section.change.path
        file = bisect_left(self.paths, path)
        if file == len(self.paths):
            return self.row_count - 1
        section = self.sections[file]
        if section.change.path != path or row.block.kind in ("header", "note"):
            return self._rows[file]
        return self._rows[file] + section.map_row(row, self.side_by_side)
