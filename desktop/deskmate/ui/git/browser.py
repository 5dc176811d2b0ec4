"""The review's diff widget, with a checkbox for each file and hunk."""

from collections.abc import Callable

from PySide6.QtCore import QRect, Qt, Signal
from PySide6.QtGui import QFont, QKeyEvent, QMouseEvent, QPainter, QTextLayout
from PySide6.QtWidgets import QStyleOptionViewItem

from deskmate.changes.revision import FileChange, Revision
from deskmate.changes.uncommitted import UncommittedChanges, UncommittedFile
from deskmate.ui import theme
from deskmate.ui.git.notes import generate_file_notes
from deskmate.ui.git.selection import CheckState, CommitSelection
from deskmate.ui.review.browser import ChangeBrowser
from deskmate.ui.review.diff.canvas import Button, Canvas, HitTarget
from deskmate.ui.review.diff.renderer import RowRenderer
from deskmate.ui.review.diff.section import Row, Section
from deskmate.ui.review.diff.view import DiffView, Request
from deskmate.ui.review.file_list import ChangedFiles
from deskmate.ui.theme import XS, M, S
from deskmate.ui.widgets import add_action

_TOGGLE_FILE = Button("toggle", "Include this file in the commit (Shift+Space)")
_TOGGLE_HUNK = Button("toggle", "Include this change in the commit (Space)")
_INCLUDE_TEXT = "Include"
_EXCLUDED_OPACITY = 0.45


class UncommittedSection(Section):
    def __init__(self, file: UncommittedFile, previous: Section | None) -> None:
        super().__init__(file.change, previous)
        self.file, self.has_parts = file, file.is_divisible
        self.notes = [*generate_file_notes(file), *(self.notes if file.is_loaded else ())]
        self._build_blocks()


class UncommittedBrowser(ChangeBrowser):
    open_location = Signal(str, int)

    def __init__(self, selection: CommitSelection) -> None:
        self._selection = selection
        super().__init__()
        # What is displayed. `selection` follows it, so that a commit never includes a version not yet shown.
        self.changes: UncommittedChanges | None = None
        self._loading: UncommittedChanges | None = None
        self._loading_revision = Revision()
        self.shown.connect(self._adopt_changes)
        self.view.requested.connect(self._handle_command)
        selection.changed.connect(self.view.viewport().update)
        selection.changed.connect(self.files.viewport().update)
        view = self.view
        for text, handler, key in (
            ("Include or Exclude Change", lambda: view.request_command("toggle"), "Space"),
            (
                "Include or Exclude File",
                lambda: view.request_command("toggle", whole_file=True),
                "Shift+Space",
            ),
            ("Open Uncommitted File", lambda: view.request_command("open"), "O"),
        ):
            self.commands.append(add_action(view, text, handler, key, local=True))

    def create_views(self, can_decide: bool) -> tuple[DiffView, ChangedFiles]:
        return _CheckableDiffView(self._selection), _CheckableFiles(self._selection)

    def create_section(self, change: FileChange, previous: Section | None) -> Section:
        file = self._loading.files.get(change.path) if self._loading else None
        if file is None or (isinstance(previous, UncommittedSection) and previous.file is file):
            return super().create_section(change, previous)
        return UncommittedSection(file, previous)

    async def show_changes(self, changes: UncommittedChanges | None) -> None:
        self._loading, files = changes, changes.files if changes else {}
        self._loading_revision = Revision(None, {path: file.change for path, file in files.items()})
        self.show_revision(self._loading_revision)
        await self.load_task.wait_finished()

    def go_to_line(self, path: str, line: int) -> None:
        """Scroll to the 1-based `line` of the current file, and outline it."""
        diff = self.view.diff
        if path not in diff.paths:
            return
        file = diff.paths.index(path)
        first_row = diff.get_first_row(file)
        rows = range(first_row, first_row + diff.sections[file].count_rows(diff.side_by_side))
        self.view.go_to_file(file)
        for index in rows:
            if diff.get_row(index).new == line - 1 and isinstance(self.view, _CheckableDiffView):
                self.view.mark_row(index)
                break

    def _adopt_changes(self) -> None:
        if self.revision is self._loading_revision and self.changes is not self._loading:
            self.changes = self._loading
            self._selection.set_files(self.changes.files if self.changes else {})

    def _handle_command(self, request: Request) -> None:
        change = request.section.change
        file = self._selection.files.get(change.path)
        if request.command == "toggle" and file and file.change is change:
            self._selection.toggle_part(change.path, request.hunk)
        elif request.command == "open" and change.after:
            self.open_location.emit(change.path, request.line + 1)


class _CheckableDiffView(DiffView):
    def __init__(self, selection: CommitSelection) -> None:
        self._commit_selection = selection
        self.marked_row: Row | None = None
        super().__init__(can_decide=False)

    def create_renderer(self, font: QFont) -> RowRenderer:
        return _CheckableRenderer(font, self._commit_selection, lambda: self.marked_row)

    def mark_row(self, index: int) -> None:
        self.marked_row = self.diff.get_row(index)
        self.go_to_stop(self.diff.find_stop(index))
        self.scroll_to(index, -self.viewport().height() // 3)
        self.handle_user_scroll()


class _CheckableRenderer(RowRenderer):
    def __init__(
        self, font: QFont, selection: CommitSelection, get_marked_row: Callable[[], Row | None]
    ) -> None:
        super().__init__(font, False)
        self._selection, self._get_marked_row = selection, get_marked_row

    def paint_row(
        self, canvas: Canvas, row: Row, area: QRect, selected: list[list[QTextLayout.FormatRange]]
    ) -> None:
        section, block = row.section, row.block
        if block.kind == "header":
            self._paint_checkable_header(canvas, row, area)
            return
        is_changed = block.kind == "changed"
        state = self._selection.get_state(section.change.path, block.number if section.has_parts else None)
        canvas.painter.setOpacity(_EXCLUDED_OPACITY if is_changed and state == "unchecked" else 1)
        super().paint_row(canvas, row, area, selected)
        canvas.painter.setOpacity(1)
        if (marked := self._get_marked_row()) and marked.section is section and marked.new == row.new:
            canvas.painter.setPen(canvas.get_color("accent"))
            canvas.painter.drawRect(area.adjusted(0, 0, -1, -1))
        lines = block.lines
        is_first = (
            row.old == lines.old_start if lines.old_end > lines.old_start else row.new == lines.new_start
        )
        if is_changed and is_first and section.has_parts and len(section.hunks) > 1:
            self._paint_hunk_checkbox(canvas, row, area.top() - self.button_height, state)

    def measure_hunk_buttons(self) -> int:
        return _get_checkbox_width() + self._metrics.horizontalAdvance(_INCLUDE_TEXT) + S

    def _paint_checkable_header(self, canvas: Canvas, row: Row, area: QRect) -> None:
        change = row.section.change
        canvas.fill_rect(area, "border")
        canvas.fill_rect(area.adjusted(0, 1, 0, -1), "panel")
        box = QRect(area.left() + XS, area.top(), _get_checkbox_width(), area.height())
        _draw_checkbox(canvas, box, self._selection.get_state(change.path))
        title = area.adjusted(box.right() + XS, 0, -M, 0)
        canvas.targets.append(HitTarget(box, _TOGGLE_FILE, row))
        if change.after:
            canvas.targets.append(HitTarget(QRect(title), Button("open", f"Open {change.path} (O)"), row))
        canvas.draw_file_title(title, row.section, strong=True)

    def _paint_hunk_checkbox(self, canvas: Canvas, row: Row, top: int, state: CheckState) -> None:
        box_width, width = _get_checkbox_width(), self.measure_hunk_buttons()
        area = QRect(self.width - S - width, top, width, self.button_height)
        canvas.draw_box(area, "hover" if canvas.is_under_mouse(area) else "raised", "border")
        _draw_checkbox(canvas, QRect(area.left(), top, box_width, area.height()), state)
        canvas.draw_text(area.adjusted(box_width, 0, 0, 0), _INCLUDE_TEXT, "text")
        canvas.targets.append(HitTarget(area, _TOGGLE_HUNK, row, row.block.number))


class _CheckableFiles(ChangedFiles):
    def __init__(self, selection: CommitSelection) -> None:
        super().__init__()
        self._selection = selection

    def paint_row(self, painter: QPainter, option: QStyleOptionViewItem, index: int) -> None:
        box, title = QRect(option.rect), QStyleOptionViewItem(option)
        box.setWidth(_get_checkbox_width())
        title.rect = option.rect.adjusted(box.width(), 0, 0, 0)
        super().paint_row(painter, title, index)
        state = self._selection.get_state(self.sections[index].change.path)
        _draw_checkbox(Canvas(painter, self.font()), box, state)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and event.position().x() < _get_checkbox_width():
            self._toggle_file(self.indexAt(event.position().toPoint()).row())
        else:
            super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space:
            self._toggle_file(self.currentRow())
        else:
            super().keyPressEvent(event)

    def _toggle_file(self, index: int) -> None:
        if index >= 0 and (path := self.sections[index].change.path) in self._selection.files:
            self._selection.toggle_part(path)


def _get_checkbox_width() -> int:
    return theme.get_icon_size() + M


def _draw_checkbox(canvas: Canvas, area: QRect, state: CheckState) -> None:
    size = theme.get_icon_size()
    box = QRect(0, 0, size, size)
    box.moveCenter(area.center())
    if state == "unchecked":
        canvas.draw_box(box, "raised", "border_strong")
    else:
        canvas.draw_box(box, "accent", "accent")
        icon = theme.get_icon("check" if state == "checked" else "minus", "on_accent")
        icon.paint(canvas.painter, box.adjusted(2, 2, -2, -2))
