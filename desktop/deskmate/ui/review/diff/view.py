"""The diff of every file in one scrolling view. It paints only the rows that are on screen."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import QEvent, QPoint, QPointF, QRect, Qt, Signal
from PySide6.QtGui import QFont, QHelpEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QApplication, QToolTip

from deskmate.changes.revision import Revision
from deskmate.ui import theme
from deskmate.ui.review.diff.canvas import Canvas, Command, HitTarget, escape_path
from deskmate.ui.review.diff.layout import DiffLayout, Stop
from deskmate.ui.review.diff.renderer import MARKER_WIDTH, RowRenderer
from deskmate.ui.review.diff.scroller import RowScroller
from deskmate.ui.review.diff.section import CONTEXT_LINES, UNFOLD_STEP, Row, Section
from deskmate.ui.review.diff.selection import TextPosition, TextSelection, format_row
from deskmate.ui.review.diff.side import Side
from deskmate.ui.widgets import escape_tooltip, spawn_task
from deskmate.ui.widgets.input_guard import InputGuard

_ACCESSIBLE_ROWS = 20


class Request(NamedTuple):
    """A user command, with the revision that was displayed when it was given."""

    command: Command
    revision: Revision
    section: Section
    hunk: int | None = None
    row: Row | None = None

    @property
    def line(self) -> int:
        """The index of the hunk's first line on the new side."""
        return self.section.hunks[self.hunk or 0].new_start if self.section.hunks else 0


class DiffView(RowScroller):
    requested = Signal(object)
    # The current stop or the layout changed.
    moved = Signal()

    def __init__(self, can_decide: bool) -> None:
        super().__init__()
        self.diff = DiffLayout(Revision(), [], False)
        self.current = 0
        # Set when the user navigates. Until then, another revision is displayed from its first stop.
        self.is_position_chosen = False
        self.targets: list[HitTarget] = []
        self.input_guard = InputGuard()
        self._can_decide = can_decide
        self.renderer = self.create_renderer(self.font())
        self._mouse: QPoint | None = None
        self._pressed: tuple[QRect, Request] | None = None
        self._selection: TextSelection | None = None
        self._row_heights: dict[int, int] = {}
        self._unhighlighted: dict[Side, int] = {}
        self._highlight_task: asyncio.Task[None] | None = None
        self.setAccessibleName("Differences")
        # A button click does not take the focus, so text typed for the chat triggers no shortcut here.
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.viewport().setMouseTracking(True)
        theme.changed.connect(self._reset_renderer)

    @property
    def stop(self) -> Stop | None:
        return self.diff.get_stop(self.current) if self.diff.stop_count else None

    def create_renderer(self, font: QFont) -> RowRenderer:
        return RowRenderer(font, self._can_decide)

    def set_diff(self, diff: DiffLayout) -> None:
        """Replace the layout. The position is preserved if the user chose it or may be reading there."""
        previous, stop = self.diff, self.stop
        self.is_position_chosen &= bool(stop and diff.sections)
        is_in_use = self.isVisible() and (self.hasFocus() or self.underMouse())
        if diff.revision is not previous.revision:
            self.input_guard.restart()
        self.diff, self._selection, self.targets = diff, None, []
        if stop and diff.sections and (self.is_position_chosen or is_in_use):
            top = previous.get_row(self.top)
            self.top = diff.map_row(top)
            self.offset *= diff.get_row(self.top).block.kind == top.block.kind
            self.current = diff.find_stop(diff.map_row(previous.get_row(stop.rows.start)))
        else:
            self.top = self.offset = self.current = 0
        self.update_range()
        if self.current or self.top:
            self._select_visible_stop()
        self._notify_moved()

    def set_side_by_side(self, side_by_side: bool) -> None:
        self.set_diff(DiffLayout(self.diff.revision, self.diff.sections, side_by_side))

    def go_to_stop(self, index: int) -> None:
        if 0 <= index < self.diff.stop_count:
            self.current, self.is_position_chosen = index, True
            rows = self.diff.get_stop(index).rows
            bounds = self.viewport().rect().adjusted(0, self.renderer.header_height, 0, 0)
            fully_visible = {row for row, area in self.iter_viewport_rows() if bounds.contains(area)}
            if not {max(rows.start - 1, 0), rows.stop - 1} <= fully_visible:
                header = self.diff.get_first_row(self.diff.get_stop_file(index))
                row = rows.start - CONTEXT_LINES - 1
                self.scroll_to(*((header, 0) if row <= header + CONTEXT_LINES else (row, -bounds.top())))
            self._notify_moved()

    def go_to_file(self, file: int) -> None:
        if 0 <= file < len(self.diff.sections):
            self.current, self.is_position_chosen = self.diff.get_first_stop(file), True
            self.scroll_to(self.diff.get_first_row(file))
            self._notify_moved()

    def list_visible_rows(self) -> list[int]:
        """Return the indexes of the rows in view that the pinned header does not cover."""
        return [row for row, area in self.iter_viewport_rows() if area.bottom() > self.renderer.header_height]

    def is_current_in_view(self) -> bool:
        stop = self.stop
        return stop is not None and any(row in stop.rows for row in self.list_visible_rows())

    def request_command(self, command: Command, *, whole_file: bool = False) -> None:
        """Request `command` for the current stop. A stop that is out of view is only scrolled into view."""
        if not (stop := self.stop) or (command != "open" and self.input_guard.is_active):
            return
        sections = (self.diff.get_row(row).section for row in self.list_visible_rows())
        if self.is_current_in_view() or (whole_file and stop.section in sections):
            hunk, row = None if whole_file else stop.hunk, self.diff.get_row(stop.rows.start)
            self.requested.emit(Request(command, self.diff.revision, stop.section, hunk, row))
        else:
            self.go_to_stop(self.current)
            self.input_guard.restart()

    def toggle_folds(self) -> None:
        if stop := self.stop:
            current = self.current
            self._change_folds(stop.section.toggle_folds)
            self.go_to_stop(current)

    def copy_text(self) -> None:
        """Copy the selected text, or else the current stop's new lines."""
        if self._selection:
            QApplication.clipboard().setText(self._selection.get_text(self.diff))
        elif stop := self.stop:
            lines = (row.new for row in map(self.diff.get_row, stop.rows) if row.new is not None)
            text = "".join(f"{stop.section.new.get_text(line)}\n" for line in lines)
            QApplication.clipboard().setText(text)

    def count_rows(self) -> int:
        return self.diff.row_count

    def get_row_height(self, index: int) -> int:
        if index not in self._row_heights:
            self._row_heights[index] = self.renderer.measure_row(self.diff.get_row(index))
        return self._row_heights[index]

    def get_line_step(self) -> int:
        return self.renderer.cells.line_height

    def update_range(self) -> None:
        self._row_heights.clear()
        self.renderer.width, self.renderer.side_by_side = self.viewport().width(), self.diff.side_by_side
        super().update_range()

    def handle_user_scroll(self) -> None:
        self.is_position_chosen = True
        self._select_visible_stop()

    def _select_visible_stop(self) -> None:
        """Keep the current stop in view, so that keys act on visible content."""
        if self.stop and not self.is_current_in_view():
            rows = self.list_visible_rows()
            index = self.diff.find_stop(rows[0] if rows else self.top)
            if rows and self.diff.get_stop(index).rows.start > rows[-1]:
                file = self.diff.get_row_file(rows[0])
                index = min(index, self.diff.get_first_stop(file + 1) - 1)
            self.current = index
            self._notify_moved()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self.viewport()) as painter:
            canvas = Canvas(painter, self.font(), self._mouse)
            canvas.fill_rect(self.viewport().rect(), "background")
            rows = [(index, self.diff.get_row(index), area) for index, area in self.iter_viewport_rows()]
            for index, row, area in rows:
                self._paint_row(canvas, index, row, area)
            if rows:
                self._paint_hunk_buttons(canvas, rows)
                self._paint_pinned_header(canvas, rows)
        self.targets = canvas.targets
        self._request_highlighting([row for _, row, _ in rows])

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point, self.is_position_chosen = event.position().toPoint(), True
        if event.button() == Qt.MouseButton.LeftButton and (target := self._find_target(point)):
            area, button, row, hunk = target
            self._pressed = area, Request(button.command, self.diff.revision, row.section, hunk, row)
        elif hit := self._find_position(point):
            self.setFocus()
            column, position = hit
            self._make_current(position[0])
            if event.button() == Qt.MouseButton.LeftButton:
                self._selection = TextSelection(column, position, position)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """Never decide twice: the next hunk's button may now be under the pointer."""
        target = self._find_target(event.position().toPoint())
        if target and target.button.command == "unfold":
            self.mousePressEvent(event)
        elif not target and self._selection is not None:
            self._selection.select_line()
            self.viewport().update()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._mouse = point = event.position().toPoint()
        if event.buttons() & Qt.MouseButton.LeftButton and self._selection is not None and not self._pressed:
            if overshoot := min(point.y(), 0) + max(point.y() - self.viewport().height(), 0):
                self.scroll_by(overshoot)
            if hit := self._find_position(point, self._selection.column):
                self._selection.head = hit[1]
        shape = Qt.CursorShape.PointingHandCursor if self._find_target(point) else Qt.CursorShape.IBeamCursor
        self.viewport().setCursor(shape)
        self.viewport().update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        pressed, self._pressed = self._pressed, None
        if not (pressed and pressed[0].contains(event.position().toPoint())):
            return
        request = pressed[1]
        if request.command in ("unfold", "unfold_all") and (row := request.row):
            step = UNFOLD_STEP if request.command == "unfold" else None
            self._change_folds(lambda: row.section.unfold(row.block.lines, step))
        else:
            self.requested.emit(request)

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and (target := self._find_target(event.pos())):
            tooltip = escape_tooltip(target.button.tip)
            QToolTip.showText(event.globalPos(), tooltip, self.viewport(), target.area)
            return True
        if event.type() == QEvent.Type.Leave:
            self._mouse = None
            self.viewport().update()
        return super().viewportEvent(event)

    def _paint_row(self, canvas: Canvas, index: int, row: Row, area: QRect) -> None:
        columns = 1 + row.section.is_split(self.diff.side_by_side)
        selected = self._selection.get_formats(index, columns) if self._selection else [[], []]
        self.renderer.paint_row(canvas, row, area, selected)
        stop, marker = self.stop, QRect(0, area.top(), MARKER_WIDTH, area.height())
        if row.block.kind == "changed" and row.block.number in row.section.conflicting_hunks:
            canvas.fill_rect(marker.translated(area.width() - MARKER_WIDTH, 0), "warning")
        if stop and index in stop.rows:
            canvas.fill_rect(marker, "accent" if self.hasFocus() else "border_strong")

    def _paint_hunk_buttons(self, canvas: Canvas, rows: list[tuple[int, Row, QRect]]) -> None:
        """Paint buttons above the current hunk and the hovered hunk, and wherever they have their own row."""
        reserved_tops = {area.bottom() + 1 for _, row, area in rows if self.renderer.needs_button_row(row)}
        hunks: dict[tuple[Section, int], tuple[Row, QRect]] = {}
        for _, row, area in rows:
            if self._can_decide and row.block.kind == "changed" and row.section.has_hunk_buttons:
                first, extent = hunks.get((row.section, row.block.number), (row, area))
                hunks[row.section, row.block.number] = first, extent.united(area)
        height, min_top, stop = self.renderer.button_height, self.renderer.header_height, self.stop
        for key, (row, area) in hunks.items():
            is_active = (stop and stop[:2] == key) or canvas.is_under_mouse(area.adjusted(0, -height, 0, 0))
            if (is_active or area.top() in reserved_tops) and area.bottom() > min_top + height // 2:
                self.renderer.paint_hunk_buttons(canvas, row, max(area.top() - height, min_top))

    def _paint_pinned_header(self, canvas: Canvas, rows: list[tuple[int, Row, QRect]]) -> None:
        """Pin the top file's header until the next header displaces it."""
        height = self.renderer.header_height
        following = (area.top() for _, row, area in rows[1:] if row.block.kind == "header")
        area = QRect(0, min(next(following, height) - height, 0), self.viewport().width(), height)
        header = self.diff.get_first_row(self.diff.get_row_file(self.top))
        canvas.targets[:] = [target for target in canvas.targets if target.area.bottom() > area.bottom()]
        self._paint_row(canvas, header, self.diff.get_row(header), area)

    def _find_target(self, point: QPoint) -> HitTarget | None:
        return next((target for target in reversed(self.targets) if target.area.contains(point)), None)

    def _find_position(self, point: QPoint, column: int | None = None) -> tuple[int, TextPosition] | None:
        rows = list(self.iter_viewport_rows())
        if not rows:
            return None
        index, area = next(((index, area) for index, area in rows if point.y() <= area.bottom()), rows[-1])
        row = self.diff.get_row(index)
        if row.block.kind not in ("same", "changed"):
            return column or 0, (index, 0)
        columns = self.renderer.get_columns(row)
        column = int(point.x() > columns[0].right) if column is None else column
        text = columns[min(column, len(columns) - 1)]
        inside = QPointF(point.x() - text.text_left, point.y() - area.top())
        return column, (index, text.cell.get_position(inside, self.get_line_step()) if text.cell else 0)

    def _make_current(self, row: int) -> None:
        index = self.diff.find_stop(row)
        if row in self.diff.get_stop(index).rows:
            self.current = index
        self._notify_moved()

    def _change_folds(self, change: Callable[[], None]) -> None:
        top = self.diff.get_row(self.top)
        change()
        self.diff = DiffLayout(self.diff.revision, self.diff.sections, self.diff.side_by_side)
        self.top, self._selection = self.diff.map_row(top), None
        self.update_range()
        self.handle_user_scroll()

    def _notify_moved(self) -> None:
        lines = []
        if stop := self.stop:
            change, position = stop.section.change, f"{self.current + 1} of {self.diff.stop_count}"
            lines.append(f"{escape_path(change.path)}, {change.kind}, change {position}")
            for index in stop.rows[:_ACCESSIBLE_ROWS]:
                lines += format_row(self.diff.get_row(index))
        self.setAccessibleDescription("\n".join(lines))
        self.viewport().update()
        self.moved.emit()

    def _request_highlighting(self, rows: list[Row]) -> None:
        self._unhighlighted = {}
        for row in rows:
            old = row.old if row.block.kind == "changed" else None
            for side, line in ((row.section.new, row.new), (row.section.old, old)):
                if line is not None and not side.is_highlighted(line):
                    self._unhighlighted[side] = line
        if self._unhighlighted and not (self._highlight_task and not self._highlight_task.done()):
            self._highlight_task = spawn_task(self._highlight_sides(), self)

    async def _highlight_sides(self) -> None:
        while self._unhighlighted:
            side, line = next(iter(self._unhighlighted.items()))
            await side.highlight_slice()
            if side.is_highlighted(line):
                self._unhighlighted.pop(side, None)
                self.viewport().update()

    def _reset_renderer(self) -> None:
        self.renderer = self.create_renderer(QApplication.font())
        self.update_range()
