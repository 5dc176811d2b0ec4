"""Measure and paint the rows of a diff."""

from collections.abc import Iterator
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRect, Qt
from PySide6.QtGui import QFont, QFontMetrics, QTextLayout

from deskmate.control_characters import escape_controls
from deskmate.ui import theme
from deskmate.ui.review.diff.canvas import Button, Canvas, HitTarget, measure_button
from deskmate.ui.review.diff.cells import Cell, CellCache
from deskmate.ui.review.diff.notes import MINUS, Note
from deskmate.ui.review.diff.section import Row, Section
from deskmate.ui.theme import XS, M, S

ACCEPT_FILE = Button("accept", "Accept this file (Shift+A)", "Accept", "check", "success")
REJECT_FILE = Button("reject", "Reject this file (Shift+R)", "Reject", "close", "danger")
ACCEPT_HUNK = ACCEPT_FILE._replace(tip="Accept this change (A)")
REJECT_HUNK = REJECT_FILE._replace(tip="Reject this change (R)")
EDIT = Button("edit", "Edit the proposed text (E)", icon="edit")
COMMENT = Button("comment", "Reject with a comment, for another try (C)", icon="chat")
KEEP_DISK = Button("keep_disk", "Keep what is on disk where the two disagree (M)", "Keep mine")
USE_PROPOSAL = Button("use_proposal", "Let the proposal win where the two disagree (T)", "Use proposal")
UNFOLD = Button("unfold", "Show more lines")
UNFOLD_ALL = Button("unfold_all", "Show all of these lines (X for the whole file)", icon="expand")
WHOLE_LINE = Button("whole_line", "This line is cut short. See all of it (L)", "Show whole line", "expand")

MARKER_WIDTH = 3


class Column(NamedTuple):
    """The geometry of one side's line in a row."""

    left: int
    right: int
    numbers: tuple[int | None, ...]
    text_left: int
    cell: Cell | None
    is_new: bool


class RowRenderer:
    """Recreated when the font or the colours change."""

    def __init__(self, font: QFont, can_decide: bool) -> None:
        self.cells = CellCache(theme.get_mono_font())
        self.font = font
        self.width, self.side_by_side = 0, False
        self._can_decide = can_decide
        self._metrics = QFontMetrics(font)
        self.button_height = self._metrics.height() + S - 2
        self.header_height = self.button_height + M

    def measure_row(self, row: Row) -> int:
        match row.block.kind:
            case "header":
                return self.header_height
            case "note":
                note = row.section.notes[row.block.number]
                buttons = self.button_height + S if self._list_conflict_buttons(row.section, note) else 0
                return self._get_note_rect(note, 0).height() + M + buttons
            case "fold" | "space":
                return self.button_height + 2
        cells = [column.cell for column in self.get_columns(row) if column.cell]
        height = max(cell.height + (self.button_height + S) * cell.is_clipped for cell in cells)
        return height + self.button_height * self.needs_button_row(row)

    def measure_hunk_buttons(self) -> int:
        """Return the width of the buttons that are painted above a hunk, or 0 if there are none."""
        buttons = EDIT, COMMENT, REJECT_HUNK, ACCEPT_HUNK
        return sum(measure_button(self._metrics, button) + XS for button in buttons) * self._can_decide

    def get_columns(self, row: Row) -> list[Column]:
        section, middle = row.section, self.width // 2
        if section.is_split(self.side_by_side):
            is_same = row.block.kind == "same"
            return [
                self._make_column(row, 0, middle, (row.old,), is_same),
                self._make_column(row, middle + 1, 2 * middle + 1, (row.new,), True),
            ]
        numbers = (row.old,) * bool(section.change.before) + (row.new,) * bool(section.change.after)
        return [self._make_column(row, 0, self.width, numbers, row.new is not None)]

    def paint_row(
        self, canvas: Canvas, row: Row, area: QRect, selected: list[list[QTextLayout.FormatRange]]
    ) -> None:
        match row.block.kind:
            case "header":
                self._paint_header(canvas, row, area)
            case "note":
                self._paint_note(canvas, row, area)
            case "fold":
                self._paint_fold(canvas, row, area)
            case "same" | "changed":
                for column, ranges in zip(self.get_columns(row), selected, strict=False):
                    self._paint_line(canvas, row, column, area, ranges)

    def paint_hunk_buttons(self, canvas: Canvas, row: Row, top: int) -> None:
        section, hunk = row.section, row.block.number
        buttons = [EDIT, COMMENT, REJECT_HUNK, *([] if section.change.conflict else [ACCEPT_HUNK])]
        area = QRect(0, top, self.width - S, self.button_height)
        background = area.adjusted(area.width() - canvas.measure_buttons(buttons) - XS, 0, 0, 0)
        canvas.draw_box(background, "background", "background")
        canvas.draw_buttons(area, buttons, row, hunk)

    def needs_button_row(self, row: Row) -> bool:
        """Whether `row` precedes a hunk whose buttons would cover its text."""
        if not (row.section.has_hunk_buttons and row.section.precedes_hunk(row)):
            return False
        column = self.get_columns(row)[-1]
        cell = column.cell
        assert cell
        text_right = cell.layout.lineAt(cell.layout.lineCount() - 1).naturalTextRect().right()
        width = self.measure_hunk_buttons()
        return width > 0 and column.text_left + text_right > self.width - S - XS - width

    def _make_column(
        self, row: Row, left: int, right: int, numbers: tuple[int | None, ...], is_new: bool
    ) -> Column:
        sign = round(2 * self.cells.character_width)
        text_left = left + MARKER_WIDTH + self._measure_numbers(row.section) * len(numbers) + S + sign
        is_empty = numbers == (None,)
        cell = None if is_empty else self.cells.get_cell(row, is_new, max(right - text_left - S, 40))
        return Column(left, right, numbers, text_left, cell, is_new)

    def _measure_numbers(self, section: Section) -> int:
        digits = len(str(max(len(section.old.lines), len(section.new.lines), 10)))
        return round(digits * self.cells.character_width) + S

    def _paint_line(
        self, canvas: Canvas, row: Row, column: Column, area: QRect, selected: list[QTextLayout.FormatRange]
    ) -> None:
        rect, cell = QRect(column.left, area.top(), column.right - column.left, area.height()), column.cell
        if column.left:
            canvas.fill_rect(QRect(column.left - 1, area.top(), 1, area.height()), "border")
        if cell is None:
            canvas.fill_rect(rect, "code")
            return
        is_changed = row.block.kind == "changed"
        tint, sign, color = ("added", "+", "success") if column.is_new else ("removed", MINUS, "danger")
        if is_changed:
            canvas.fill_rect(rect, tint)
        canvas.painter.setFont(self.cells.font)
        # `Canvas.draw_text` measures and elides, which would double the time of a paint.
        x, baseline = column.left + MARKER_WIDTH, area.top() + self.cells.baseline
        canvas.painter.setPen(canvas.get_color("muted" if is_changed else "faint"))
        width = self._measure_numbers(row.section)
        for number in column.numbers:
            x += width
            if number is not None:
                text = str(number + 1)
                canvas.painter.drawText(round(x - len(text) * self.cells.character_width), baseline, text)
        if is_changed:
            canvas.painter.setPen(canvas.get_color(color))
            canvas.painter.drawText(x + S, baseline, sign)
        canvas.painter.setFont(self.font)
        canvas.painter.setPen(canvas.get_color("text"))
        cell.layout.draw(canvas.painter, QPointF(column.text_left, area.top()), selected)
        if cell.is_clipped:
            strip = QRect(column.left, area.top() + cell.height + XS, rect.width() - S, self.button_height)
            canvas.draw_buttons(strip, [WHOLE_LINE], row)

    def _paint_header(self, canvas: Canvas, row: Row, area: QRect) -> None:
        canvas.fill_rect(area, "border")
        canvas.fill_rect(area.adjusted(0, 1, 0, -1), "panel")
        margin, change = (area.height() - self.button_height) // 2, row.section.change
        inner = area.adjusted(M, margin, -S, -margin)
        if self._can_decide:
            buttons = list(self._list_file_buttons(row.section))
            if canvas.measure_buttons(buttons) > inner.width() // 2:
                buttons = [button._replace(text="") for button in buttons]
            canvas.draw_buttons(inner, buttons, row)
            if change.after:
                canvas.targets.append(HitTarget(QRect(inner), Button("open", f"Open {change.path} (O)"), row))
        canvas.draw_file_title(inner.adjusted(0, 0, -XS, 0), row.section, strong=True)

    def _list_file_buttons(self, section: Section) -> Iterator[Button]:
        if section.change.after and section.new.encoding:
            yield EDIT
        yield COMMENT._replace(tip="Reject this file with a comment, for another try (Shift+C)")
        yield REJECT_FILE
        if not section.change.conflict:
            yield ACCEPT_FILE

    def _paint_note(self, canvas: Canvas, row: Row, area: QRect) -> None:
        note = row.section.notes[row.block.number]
        is_plain = note.tone == "muted"
        canvas.fill_rect(area, "background" if is_plain else f"{note.tone}_tint")
        text = self._get_note_rect(note, area.top() + M // 2)
        canvas.draw_icon(QRect(M, text.top(), 0, self._metrics.height()), note.icon, note.tone)
        canvas.painter.setPen(canvas.get_color("muted" if is_plain else "text"))
        canvas.painter.drawText(text, Qt.TextFlag.TextWordWrap, escape_controls(note.text))
        if buttons := self._list_conflict_buttons(row.section, note):
            width = canvas.measure_buttons(buttons) - XS
            strip = QRect(text.left(), text.bottom() + S, width, self.button_height)
            canvas.draw_buttons(strip, buttons, row)

    def _get_note_rect(self, note: Note, top: int) -> QRect:
        left = M + theme.get_icon_size() + S - 2
        rect = QRect(left, top, self.width - left - S, 0)
        text = escape_controls(note.text)
        rect.setHeight(self._metrics.boundingRect(rect, Qt.TextFlag.TextWordWrap, text).height())
        return rect

    def _list_conflict_buttons(self, section: Section, note: Note) -> list[Button]:
        conflict = section.change.conflict
        if not (self._can_decide and note.is_conflict and conflict):
            return []
        return [KEEP_DISK] if conflict.blocked else [KEEP_DISK, USE_PROPOSAL]

    def _paint_fold(self, canvas: Canvas, row: Row, area: QRect) -> None:
        lines = row.block.lines
        canvas.fill_rect(area, "accent_tint" if canvas.is_under_mouse(area) else "code")
        canvas.targets.append(HitTarget(area, UNFOLD, row))
        inner = area.adjusted(M, 1, -S, -1)
        canvas.draw_buttons(inner, [UNFOLD_ALL], row)
        canvas.draw_icon(inner, "more", "faint")
        canvas.draw_text(inner, f"{lines.new_end - lines.new_start:,} unchanged lines ", "muted")
        canvas.painter.setFont(self.cells.font)
        canvas.draw_text(inner, row.section.find_heading(lines), "faint")
        canvas.painter.setFont(self.font)
