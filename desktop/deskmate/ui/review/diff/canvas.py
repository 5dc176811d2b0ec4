"""Drawing primitives in theme colours, including painted buttons."""

from typing import Literal, NamedTuple

from PySide6.QtCore import QPoint, QRect, Qt
from PySide6.QtGui import QColor, QFont, QFontMetrics, QPainter

from deskmate.control_characters import escape_controls
from deskmate.ui import theme
from deskmate.ui.review.diff.notes import KIND_ICONS, MINUS
from deskmate.ui.review.diff.section import Row, Section
from deskmate.ui.theme import XS, S
from deskmate.ui.widgets.row_list import draw_icon

type Decision = Literal["accept", "reject", "comment", "edit", "keep_disk", "use_proposal"]
type Command = Decision | Literal["open", "unfold", "unfold_all", "whole_line", "toggle"]
Alignment = Qt.AlignmentFlag
Elide = Qt.TextElideMode
LEFT, RIGHT = Alignment.AlignLeft, Alignment.AlignRight


class Button(NamedTuple):
    command: Command
    tip: str
    text: str = ""
    icon: str = ""
    color: str = "muted"


class HitTarget(NamedTuple):
    """A clickable area. If `hunk` is None, it applies to the whole file."""

    area: QRect
    button: Button
    row: Row
    hunk: int | None = None


class Canvas:
    """One paint pass. Colours are field names of `theme.Colors`."""

    def __init__(self, painter: QPainter, font: QFont, mouse: QPoint | None = None) -> None:
        self.painter, self.font = painter, font
        self.targets: list[HitTarget] = []
        self._mouse = mouse
        self._colors = theme.get_colors()
        painter.setFont(font)

    def get_color(self, name: str) -> QColor:
        return QColor(getattr(self._colors, name))

    def is_under_mouse(self, area: QRect) -> bool:
        return self._mouse is not None and area.contains(self._mouse)

    def fill_rect(self, area: QRect, color: str) -> None:
        self.painter.fillRect(area, self.get_color(color))

    def draw_box(self, area: QRect, color: str, border: str) -> None:
        self.painter.save()
        self.painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        self.painter.setPen(self.get_color(border))
        self.painter.setBrush(self.get_color(color))
        self.painter.drawRoundedRect(area.toRectF().adjusted(0.5, 0.5, -0.5, -0.5), XS + 1, XS + 1)
        self.painter.restore()

    def draw_icon(self, area: QRect, name: str, color: str) -> None:
        draw_icon(self.painter, area, name, color, S - 2)

    def draw_text(
        self, area: QRect, text: str, color: str, edge: Alignment = LEFT, elide: Elide = Elide.ElideRight
    ) -> None:
        """Draw one line at one edge of `area`, and shrink `area` by the width used."""
        metrics = self.painter.fontMetrics()
        text = metrics.elidedText(text, elide, area.width())
        self.painter.setPen(self.get_color(color))
        self.painter.drawText(area, edge | Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine, text)
        width = metrics.horizontalAdvance(text) + S - 2 if text else 0
        area.adjust(*((0, 0, -width, 0) if edge == RIGHT else (width, 0, 0, 0)))

    def draw_file_title(self, area: QRect, section: Section, *, strong: bool) -> None:
        """Draw the file's icon, name and directory, with its status and line counts at the right."""
        change, (added, removed) = section.change, section.counts
        self.draw_icon(area, *KIND_ICONS[change.kind])
        self.draw_text(area, f"{MINUS}{removed:,}" * bool(removed), "danger", RIGHT)
        self.draw_text(area, f"+{added:,}" * bool(added), "success", RIGHT)
        if change.conflict or change.syntax_error:
            flag = ("conflict", "warning") if change.conflict else ("syntax", "danger")
            self.draw_text(area, *flag, RIGHT)
        else:
            self.draw_text(area, _describe_kind(section), "muted", RIGHT)
        directory, _, name = escape_path(change.path).rpartition("/")
        bold = QFont(self.font)
        bold.setBold(strong)
        self.painter.setFont(bold)
        self.draw_text(area, name, "text", elide=Elide.ElideMiddle)
        self.painter.setFont(self.font)
        self.draw_text(area, directory, "muted", elide=Elide.ElideLeft)

    def measure_buttons(self, buttons: list[Button]) -> int:
        return sum(measure_button(self.painter.fontMetrics(), button) + XS for button in buttons)

    def draw_buttons(self, area: QRect, buttons: list[Button], row: Row, hunk: int | None = None) -> None:
        """Draw at the right of `area`, and shrink `area` by the width used."""
        for button in reversed(buttons):
            rect = QRect(area)
            rect.setLeft(area.right() + 1 - measure_button(self.painter.fontMetrics(), button))
            is_hovered = self.is_under_mouse(rect)
            if button.text or is_hovered:
                border = "border_strong" if button.text else "hover"
                self.draw_box(rect, "hover" if is_hovered else "raised", border)
            self.targets.append(HitTarget(rect, button, row, hunk))
            inner = rect.adjusted(S - 2 * bool(button.icon) if button.text else XS, 0, 0, 0)
            if button.icon:
                self.draw_icon(inner, button.icon, button.color)
                inner.adjust(-XS, 0, 0, 0)
            self.draw_text(inner, button.text, "text")
            area.setRight(rect.left() - XS - 1)


def measure_button(metrics: QFontMetrics, button: Button) -> int:
    if not button.text:
        return theme.get_icon_size() + 2 * XS
    return metrics.horizontalAdvance(button.text) + 2 * S + theme.get_icon_size() * bool(button.icon)


def _describe_kind(section: Section) -> str:
    change = section.change
    if change.kind != "modified":
        return "new" if change.kind == "created" else change.kind
    return "mode" if section.changes_mode else "" if section.is_text else "binary"


def escape_path(name: str) -> str:
    """Escape the control characters in `name`, including newlines."""
    return escape_controls(name).replace("\n", "⟨U+000A⟩")
