"""Browse a revision: the file list, the diff view and the navigation commands."""

import asyncio
import re
import time
from collections.abc import Iterator, Mapping

from PySide6.QtCore import Signal
from PySide6.QtGui import QAction, QKeySequence, QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QDialog, QWidget

from deskmate.changes.revision import FileChange, Revision
from deskmate.project.root import FileState
from deskmate.ui import theme
from deskmate.ui.editor.widget.highlighter import LINE_LIMIT
from deskmate.ui.review.diff.canvas import escape_path
from deskmate.ui.review.diff.layout import DiffLayout
from deskmate.ui.review.diff.section import Row, Section
from deskmate.ui.review.diff.side import Side
from deskmate.ui.review.diff.view import DiffView, Request
from deskmate.ui.review.file_list import ChangedFiles
from deskmate.ui.widgets.buttons import add_action
from deskmate.ui.widgets.dialogs import open_dialog
from deskmate.ui.widgets.layouts import make_column, make_frame, make_row, set_size
from deskmate.ui.widgets.side_pane import find_side_pane
from deskmate.ui.widgets.tasks import Handler, RestartableTask, spawn_task

# The minimum width, at 10 points, for a side-by-side diff or for the file list beside a unified one.
WIDE_WIDTH = 1000
_WIDE_SPLIT_WIDTH = 1600  # for the file list beside a side-by-side diff
LIST_WIDTH, LIST_ROWS = 260, 5
_BATCH_SECONDS = 0.02
# Chunks end at punctuation, so that the chunks after a change realign.
_CHUNK = re.compile(r".{40,160}?[\s,;{}>]|.{1,160}", re.DOTALL)
_UNBOUNDED = 16_777_215


class ChangeBrowser(QWidget):
    # A revision is now displayed.
    shown = Signal()
    # The user selected side by side (True) or unified.
    side_by_side_chosen = Signal(bool)

    def __init__(self, keys: QWidget | None = None) -> None:
        """`keys` is the scope of the shortcuts. If it is given, the diff has accept and reject buttons."""
        super().__init__()
        self.view, self.files = self.create_views(can_decide=keys is not None)
        self.is_complete = True
        self.load_task = RestartableTask(self, self._load_revision)
        self._next_revision = Revision()
        self._next_path: str | None = None
        self._chosen_side_by_side: bool | None = None
        self._has_maximized_pane = False
        self._list = make_frame(make_column(self.files, margin=theme.XS))
        self._edge = make_frame(role="edge")
        self._box = make_row(self._list, self._edge, self.view, spacing=0)
        self._box.setStretchFactor(self.view, 1)
        self.setLayout(self._box)
        self.setFocusProxy(self.view)
        self.view.moved.connect(self._sync_file_list)
        self.view.requested.connect(self._handle_request)
        self.files.currentRowChanged.connect(self.view.go_to_file)
        self.files.clicked.connect(lambda index: self.view.go_to_file(index.row()))
        self.files.activated.connect(lambda: self.view.setFocus())
        theme.changed.connect(self._update_layout)
        self.commands = self._add_commands(keys or self)

    @property
    def revision(self) -> Revision:
        """The displayed revision."""
        return self.view.diff.revision

    @property
    def side_by_side(self) -> bool:
        """A narrow side pane is always unified, unless it is maximized and so cannot grow."""
        pane = find_side_pane(self)
        if self._chosen_side_by_side is None or (pane and not pane.is_maximized):
            return self._is_wide() and self._chosen_side_by_side is not False
        return self._chosen_side_by_side

    def create_views(self, can_decide: bool) -> tuple[DiffView, ChangedFiles]:
        return DiffView(can_decide), ChangedFiles()

    def create_section(self, change: FileChange, previous: Section | None) -> Section:
        """Called in a worker thread."""
        return previous if previous and previous.change is change else Section(change, previous)

    def set_side_by_side(self, chosen: bool | None) -> None:
        self._chosen_side_by_side = chosen
        if self.side_by_side != self.view.diff.side_by_side:
            self.view.set_side_by_side(self.side_by_side)
            self.shown.emit()
        self._update_layout()

    def toggle_side_by_side(self) -> None:
        """Maximize a narrow side pane for side by side, and restore it for unified."""
        chosen = self._chosen_side_by_side = not self.side_by_side
        if (pane := find_side_pane(self)) and (not self.side_by_side if chosen else self._has_maximized_pane):
            pane.set_maximized(chosen)
            self._has_maximized_pane = chosen
        self.set_side_by_side(chosen)
        self.side_by_side_chosen.emit(chosen)

    def show_revision(self, revision: Revision, *, afresh: bool = False) -> None:
        """Keep the current content until `revision` is ready, unless `afresh` is set."""
        if afresh:
            self._show_sections(Revision(), [], is_complete=False)
        self._next_revision = revision
        self.load_task()

    def show_file(self, path: str) -> None:
        """Scroll to `path` once the loading revision is displayed."""
        self._next_path = path

    def step_hunk(self, step: int) -> None:
        self.view.go_to_stop(self.view.current + step * self.view.is_current_in_view())

    def step_file(self, step: int) -> None:
        self.view.go_to_file(self.view.diff.get_stop_file(self.view.current) + step)

    def go_to_conflict(self) -> None:
        diff = self.view.diff
        here = diff.get_stop_file(self.view.current)
        files = [file for file, section in enumerate(diff.sections) if section.change.conflict]
        self.view.go_to_file(min(files, key=lambda file: (file <= here, file), default=-1))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.set_side_by_side(self._chosen_side_by_side)

    def _is_wide(self, min_width: int = WIDE_WIDTH) -> bool:
        return self.width() >= theme.scale_length(min_width)

    def _add_commands(self, owner: QWidget) -> list[QAction]:
        commands: list[tuple[str, Handler, str | QKeySequence.StandardKey]] = [
            ("Next Change", lambda: self.step_hunk(1), "J"),
            ("Previous Change", lambda: self.step_hunk(-1), "K"),
            ("Next Changed File", lambda: self.step_file(1), "Shift+J"),
            ("Previous Changed File", lambda: self.step_file(-1), "Shift+K"),
            ("Show or Fold Unchanged Lines", self.view.toggle_folds, "X"),
            ("Side by Side or Unified", self.toggle_side_by_side, "V"),
            ("Show Whole Line", self._show_long_line_in_view, "L"),
            ("Copy Changed Text", self.view.copy_text, QKeySequence.StandardKey.Copy),
        ]
        return [add_action(owner, *command, local=True) for command in commands]

    async def _load_revision(self) -> None:
        revision, previous = self._next_revision, self.view.diff.sections
        cache = {section.change.path: section for section in previous}
        changes = iter(revision.changes.values())
        sections = await asyncio.to_thread(self._build_sections, changes, cache)
        if len(sections) < len(revision.changes) and not previous:
            first = {section.change.path: section.change for section in sections}
            self._show_sections(Revision(revision.id, first, revision.branch), sections, is_complete=False)
            await asyncio.sleep(_BATCH_SECONDS)  # the first paint need not share the GIL with a worker
        # Between batches, the task can be cancelled and garbage is collected in small steps.
        while len(sections) < len(revision.changes):
            sections = sections + await asyncio.to_thread(self._build_sections, changes, cache)
        self._show_sections(revision, sections, is_complete=True)
        self._go_to_requested_file()

    def _build_sections(self, changes: Iterator[FileChange], cache: Mapping[str, Section]) -> list[Section]:
        sections, deadline = [], time.perf_counter() + _BATCH_SECONDS
        for change in changes:
            sections.append(self.create_section(change, cache.get(change.path)))
            if time.perf_counter() > deadline:
                break
        return sections

    def _show_sections(self, revision: Revision, sections: list[Section], *, is_complete: bool) -> None:
        self.is_complete = is_complete
        self.view.set_diff(DiffLayout(revision, sections, self.side_by_side))
        self._update_layout()
        self.shown.emit()

    def _go_to_requested_file(self) -> None:
        path, self._next_path = self._next_path, None
        for file, section in enumerate(self.view.diff.sections):
            if path in (section.change.path, section.change.source):
                self.view.go_to_file(file)

    def _sync_file_list(self) -> None:
        diff = self.view.diff
        self.files.show_files(diff.sections, diff.get_stop_file(self.view.current) if diff.sections else -1)

    def _update_layout(self) -> None:
        count = len(self.view.diff.sections)
        is_wide = self._is_wide(_WIDE_SPLIT_WIDTH if self.side_by_side else WIDE_WIDTH)
        self._list.setVisible(count > 1)
        self._edge.setVisible(count > 1 and is_wide)
        direction = QBoxLayout.Direction
        self._box.setDirection(direction.LeftToRight if is_wide else direction.TopToBottom)
        max_rows = min(LIST_ROWS, max(self.height() // 3 // self.files.get_row_height(), 1))
        rows = count if count <= max_rows else max_rows + 0.5  # a half row indicates more rows
        height = round(rows * self.files.get_row_height()) + 2 * theme.XS
        width = min(theme.scale_length(LIST_WIDTH), self.width() // 3)
        self._list.setMinimumSize(*((width, 0) if is_wide else (0, height)))
        self._list.setMaximumSize(*((width, _UNBOUNDED) if is_wide else (_UNBOUNDED, height)))

    def _handle_request(self, request: Request) -> None:
        if request.command == "whole_line" and request.row:
            spawn_task(self._show_long_line(request.row), self)

    async def _show_long_line_in_view(self) -> None:
        for row_in_view in (self.view.diff.get_row(index) for index, _ in self.view.iter_viewport_rows()):
            section = row_in_view.section
            sides = ((section.old, row_in_view.old), (section.new, row_in_view.new))
            if any(line is not None and len(side.get_text(line)) > LINE_LIMIT for side, line in sides):
                return await self._show_long_line(row_in_view)
        return None

    async def _show_long_line(self, line_row: Row) -> None:
        change = await asyncio.to_thread(_split_long_line, line_row)
        dialog, browser = QDialog(self), ChangeBrowser()
        dialog.setWindowTitle(f"One line of {escape_path(line_row.section.change.path)}, in pieces")
        dialog.setLayout(make_column(browser))
        set_size(dialog, 900, 600)
        browser.show_revision(Revision(None, {change.path: change}))
        await open_dialog(dialog)


def _make_chunk_file(side: Side, line: int | None) -> FileState | None:
    if line is None:
        return None
    text = "".join(f"{chunk}\n" for chunk in _CHUNK.findall(side.get_text(line)))
    return FileState(text.encode(errors="replace"))


def _split_long_line(row: Row) -> FileChange:
    """Split a long line and its counterpart into two files of short lines, which can be diffed."""
    section, old, new = row.section, row.old, row.new
    if old is None and new is not None:
        old = section.find_paired_line(row.block.lines, new, True)
    elif new is None and old is not None:
        new = section.find_paired_line(row.block.lines, old, False)
    before, after = _make_chunk_file(section.old, old), _make_chunk_file(section.new, new)
    return FileChange(f"Line {(new if new is not None else old or 0) + 1}", before, after)
