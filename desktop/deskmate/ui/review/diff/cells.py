"""The text layout of one diff line: highlighted and wrapped."""

from math import ceil
from typing import NamedTuple

from PySide6.QtCore import QPointF
from PySide6.QtGui import QFont, QFontMetricsF, QTextLayout, QTextOption

from deskmate.ui.editor.widget.highlighter import LINE_LIMIT, Span, create_format_ranges, format_line
from deskmate.ui.review.diff.section import Row
from deskmate.ui.review.diff.side import Side

TAB_COLUMNS = 4
_CACHE_SIZE = 1000


class Cell(NamedTuple):
    side: Side
    line: int
    text: str  # as displayed, without the line ending suffix
    layout: QTextLayout
    height: int
    is_clipped: bool

    def get_position(self, point: QPointF, line_height: int) -> int:
        """Return the text position at `point`, in UTF-16 code units."""
        index = min(max(int(point.y()) // line_height, 0), self.layout.lineCount() - 1)
        return self.layout.lineAt(index).xToCursor(point.x())


class CellCache:
    def __init__(self, font: QFont) -> None:
        self.font = font
        metrics = QFontMetricsF(font)
        self.character_width = metrics.horizontalAdvance("0")
        self.line_height = ceil(metrics.height() * 1.25)
        self._padding = round((self.line_height - metrics.height()) / 2)
        self.baseline = self._padding + round(metrics.ascent())
        self._cache: dict[tuple[object, ...], Cell] = {}

    def get_cell(self, row: Row, is_new: bool, width: int) -> Cell:
        side, line = (row.section.new, row.new) if is_new else (row.section.old, row.old)
        assert line is not None
        key = (row.section, is_new, line, width, side.has_spans(line))
        if key not in self._cache:
            if len(self._cache) > _CACHE_SIZE:
                self._cache.clear()
            self._cache[key] = self._create_cell(row, side, line, is_new, width)
        return self._cache[key]

    def _create_cell(self, row: Row, side: Side, line: int, is_new: bool, width: int) -> Cell:
        full_text = side.get_text(line)
        text, suffix, marks = format_line(full_text), "", []
        option = QTextOption()
        option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        option.setTabStopDistance(TAB_COLUMNS * self.character_width)
        if row.block.kind == "changed":
            color = "added_word" if is_new else "removed_word"
            ranges = row.section.get_word_ranges(row.block.lines, line, is_new)
            marks = [Span(start, end, color) for start, end in ranges]
            if marks and all(text[start:end].isspace() for start, end, _ in marks):
                option.setFlags(QTextOption.Flag.ShowTabsAndSpaces)
            suffix = _format_ending(row, side, line, is_new)
        is_clipped = len(full_text) > LINE_LIMIT
        spans = [Span(text.rindex("⟨"), len(text), "danger")] if is_clipped else side.get_spans(line)
        spans.append(Span(len(text), len(text + suffix), "muted"))
        layout = QTextLayout(text + suffix, self.font)
        layout.setTextOption(option)
        layout.setCacheEnabled(True)
        backgrounds = create_format_ranges(text, marks, background=True)
        layout.setFormats(create_format_ranges(text + suffix, spans) + backgrounds)
        height = self._wrap_lines(layout, text, width)
        return Cell(side, line, text, layout, height, is_clipped)

    def _wrap_lines(self, layout: QTextLayout, text: str, width: int) -> int:
        indent = len(text[: len(text) - len(text.lstrip())].expandtabs(TAB_COLUMNS))
        hanging, height = min((indent + 2) * self.character_width, width / 3), 0
        layout.beginLayout()
        while (line := layout.createLine()).isValid():
            left = hanging if height else 0
            line.setLineWidth(width - left)
            line.setPosition(QPointF(left, height + self._padding))
            height += self.line_height
        layout.endLayout()
        return height


def _format_ending(row: Row, side: Side, line: int, is_new: bool) -> str:
    """Return a suffix that names the line ending if it changed or differs from the file's usual one."""
    section, ending = row.section, side.get_ending(line)
    usual = section.old.get_ending(0) if len(section.old.lines) > 1 else side.get_ending(0)
    other = section.old if is_new else section.new
    paired = section.find_paired_line(row.block.lines, line, is_new)
    is_changed = False
    if paired is not None and other.get_text(paired) == side.get_text(line):
        is_changed = other.get_ending(paired) != ending
    return f" ⟨{ending}⟩" if is_changed or ending != usual or ending == "no newline" else ""
