"""The mouse selection, and row text for the clipboard and screen readers."""

from dataclasses import dataclass

from PySide6.QtGui import QColor, QTextLayout

from deskmate.control_characters import unescape_controls
from deskmate.ui import theme
from deskmate.ui.editor.widget.highlighter import count_utf16_units, format_line
from deskmate.ui.review.diff.layout import DiffLayout
from deskmate.ui.review.diff.section import Row

type TextPosition = tuple[int, int]  # row index and UTF-16 offset
_LINE_END = 1_000_000


@dataclass
class TextSelection:
    column: int
    anchor: TextPosition
    head: TextPosition

    def __bool__(self) -> bool:
        return self.anchor != self.head

    def select_line(self) -> None:
        self.anchor, self.head = (self.anchor[0], 0), (self.anchor[0], _LINE_END)

    def get_extent(self, row: int) -> tuple[int, int] | None:
        (first, start), (last, end) = sorted((self.anchor, self.head))
        if not first <= row <= last:
            return None
        return start if row == first else 0, end if row == last else _LINE_END

    def get_formats(self, row: int, columns: int) -> list[list[QTextLayout.FormatRange]]:
        """Return the selection formats for each column of `row`."""
        formats: list[list[QTextLayout.FormatRange]] = [[] for _ in range(columns)]
        if extent := self.get_extent(row):
            highlight = QTextLayout.FormatRange()
            highlight.start, highlight.length = extent[0], extent[1] - extent[0]
            highlight.format.setBackground(QColor(theme.get_colors().selected))
            formats[min(self.column, columns - 1)].append(highlight)
        return formats

    def get_text(self, diff: DiffLayout) -> str:
        """Return the original text, without line numbers, signs or escapes."""
        lines = []
        for index in range(min(self.anchor, self.head)[0], max(self.anchor, self.head)[0] + 1):
            row = diff.get_row(index)
            is_new = bool(self.column) if row.section.is_split(diff.side_by_side) else row.new is not None
            side, line = (row.section.new, row.new) if is_new else (row.section.old, row.old)
            if line is not None and (extent := self.get_extent(index)):
                lines.append(_slice_text(side.get_text(line), *extent))
        return "\n".join(lines)


def format_row(row: Row) -> list[str]:
    """Return the lines of `row` with their diff signs."""
    section, kind = row.section, row.block.kind
    if kind == "note":
        return [section.notes[row.block.number].text]
    if kind == "same" and row.new is not None:
        return [" " + format_line(section.new.get_text(row.new))]
    sides = ((section.old, row.old, "-"), (section.new, row.new, "+"))
    return [sign + format_line(side.get_text(line)) for side, line, sign in sides if line is not None]


def _slice_text(text: str, start: int, end: int) -> str:
    displayed = format_line(text)
    if start == 0 and end >= count_utf16_units(displayed):
        return text
    return unescape_controls(displayed.encode("utf-16-le")[2 * start : 2 * end].decode("utf-16-le", "ignore"))
