"""The list of changed files and their status."""

from collections.abc import Sequence

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QStyle, QStyleOptionViewItem

from deskmate.ui.review.diff.canvas import Canvas, escape_path
from deskmate.ui.review.diff.section import Section
from deskmate.ui.theme import XS, S
from deskmate.ui.widgets.row_list import PaintedList


class ChangedFiles(PaintedList):
    def __init__(self) -> None:
        super().__init__("Changed files")
        self.sections: Sequence[Section] = ()
        self.viewport().setAttribute(Qt.WidgetAttribute.WA_Hover)

    def show_files(self, sections: Sequence[Section], current: int) -> None:
        with QSignalBlocker(self):
            if sections is not self.sections:
                self.sections, scroll_position = sections, self.verticalScrollBar().value()
                self.clear()
                self.addItems([_format_accessible_text(section) for section in sections])
                self.verticalScrollBar().setValue(scroll_position)
            self.setCurrentRow(current)

    def keyboardSearch(self, search: str) -> None:
        """Disable type-ahead search: letter keys are review shortcuts."""

    def paint_row(self, painter: QPainter, option: QStyleOptionViewItem, index: int) -> None:
        canvas, state = Canvas(painter, self.font()), QStyle.StateFlag
        if option.state & (state.State_Selected | state.State_MouseOver):
            color = "selected" if option.state & state.State_Selected else "hover"
            canvas.draw_box(option.rect, color, "accent" if option.state & state.State_HasFocus else color)
        canvas.draw_file_title(option.rect.adjusted(S, 0, -XS - 2, 0), self.sections[index], strong=False)


def _format_accessible_text(section: Section) -> str:
    change, (added, removed) = section.change, section.counts
    flags = ", conflict" * bool(change.conflict) + ", syntax error" * bool(change.syntax_error)
    return f"{escape_path(change.path)}, {change.kind}, +{added} -{removed}{flags}"
