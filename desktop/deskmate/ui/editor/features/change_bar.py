"""Mark the changed lines of the current tab. For a proposal, show and decide the change at the cursor."""

import asyncio
from collections.abc import Callable, Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame

from deskmate.changes.diff.hunks import Hunk
from deskmate.changes.revision import FileChange, Revision
from deskmate.errors import DeskmateError
from deskmate.formatting import format_count
from deskmate.ui import theme
from deskmate.ui.editor.file_viewer import FileViewer
from deskmate.ui.editor.widget.code_editor import CodeEditor
from deskmate.ui.widgets import (
    ElidedLabel,
    RestartableTask,
    make_button,
    make_column,
    make_frame,
    make_icon_button,
    make_row,
)
from deskmate.ui.widgets.input_guard import InputGuard
lazy from deskmate.changes.content import decode_file
lazy from deskmate.ui.editor.widget.buffer import diff_lines, split_buffer_lines, strip_ending

_DEBOUNCE_SECONDS = 0.2
_MAX_REMOVED_ROWS = 6  # more are scrolled


class ChangeBar(QFrame):
    decided = Signal(bool, object, object)  # whether accepted, the displayed revision, the selection

    def __init__(self, viewer: FileViewer, get_revision: Callable[[], Revision]) -> None:
        super().__init__()
        self._viewer, self._get_revision = viewer, get_revision
        self._tab, self._revision = viewer.tab, Revision()
        self._old_lines: Sequence[str] = ()
        self._hunks: Sequence[Hunk] = ()
        self._index, self._can_decide, self._delay_seconds = -1, False, 0.0
        self._input_guard = InputGuard()
        self.diff_task = RestartableTask(self, self._compute_changes)
        self.label = ElidedLabel(role="muted")
        self.accept_button = make_button("Accept", lambda: self._decide(True), kind="primary")
        self.reject_button = make_button("Reject", lambda: self._decide(False))
        steps = make_row(
            make_icon_button("arrow-up", "Previous change", lambda: self.select_next(-1)),
            make_icon_button("arrow-down", "Next change", lambda: self.select_next(1)),
            spacing=0,
        )
        self.removed_view = CodeEditor(name="Removed lines", max_lines=_MAX_REMOVED_ROWS)
        self._removed_frame = make_frame(make_column(self.removed_view, margin=theme.XS))
        self._removed_frame.setProperty("tone", "danger")
        row = make_row(steps, self.label, None, self.reject_button, self.accept_button)
        self.setProperty("role", "panel")
        self.setLayout(make_column(self._removed_frame, row, margin=theme.S, spacing=theme.XS))
        self.hide()
        viewer.tab_changed.connect(self.follow_tab)
        viewer.edited.connect(lambda: self._schedule_diff(_DEBOUNCE_SECONDS))
        viewer.cursor_moved.connect(self._show_nearest)

    def follow_tab(self) -> None:
        self._schedule_diff(0)

    def select_next(self, step: int) -> None:
        """Go to the change after (`step` 1), before (-1) or nearest to (0) the cursor."""
        if self._hunks and self._tab is self._viewer.tab:
            hunk, row = self._hunks[self._index], self._tab.editor.get_selected_lines()[0] - 1
            is_ahead = (step > 0 and row < hunk.new_start) or (
                step < 0 and row > max(hunk.new_start, hunk.new_end - 1)
            )
            target = hunk if is_ahead else self._hunks[(self._index + step) % len(self._hunks)]
            self._tab.editor.go_to_line(target.new_start + 1)

    def _schedule_diff(self, delay_seconds: float) -> None:
        self._delay_seconds, self._can_decide = delay_seconds, False
        if self._tab is not self._viewer.tab or not (self._tab.is_proposal and self._tab.source):
            self._tab, self._hunks = self._viewer.tab, ()
            self.hide()
        self._enable_buttons()
        self.diff_task()

    async def _compute_changes(self) -> None:
        await asyncio.sleep(self._delay_seconds)
        tab, revision = self._tab, self._get_revision()
        if not (tab.source and (view := tab.editor.view)):
            return
        change = revision.changes.get(tab.path) if tab.is_proposal else None
        is_displayed = bool(change and change.after == tab.source.state and not tab.is_dirty)
        is_displayed &= not tab.source.is_notebook  # only the review shows what happens to its outputs
        old_lines, hunks, can_decide = await asyncio.to_thread(
            _compare_lines, tab.source.lines, list(tab.lines), change, is_displayed
        )
        await view.update_task.wait_finished()
        if revision is not self._revision:
            self._input_guard.restart()
        self._revision, self._old_lines, self._hunks, self._can_decide = (
            revision,
            old_lines,
            hunks,
            can_decide,
        )
        self._index = -1
        tab.editor.tints_changes = bool(change)
        tab.editor.set_changed_rows([range(hunk.new_start, hunk.new_end) for hunk in hunks])
        self.setVisible(bool(change and hunks))
        self._show_nearest()

    def _show_nearest(self) -> None:
        if not self._hunks or self._tab is not self._viewer.tab:
            return
        row, hunks = self._tab.editor.get_selected_lines()[0] - 1, self._hunks
        index = min(
            range(len(hunks)),
            key=lambda each: max(
                hunks[each].new_start - row, row - max(hunks[each].new_start, hunks[each].new_end - 1)
            ),
        )
        if index != self._index:
            self._index, hunk = index, hunks[index]
            if not self.isHidden():
                removed = self._old_lines[hunk.old_start : hunk.old_end]
                self.removed_view.set_text("".join(f"{strip_ending(line)}\n" for line in removed))
                self._removed_frame.setVisible(bool(removed))
                effect = f", removes {format_count(len(removed), 'line')}" * bool(removed)
                self.label.setText(
                    f"Change {index + 1:,} of {len(hunks):,}, line {hunk.new_start + 1:,}{effect}"
                )
        self._enable_buttons()

    def _enable_buttons(self) -> None:
        for button in self.accept_button, self.reject_button:
            button.setEnabled(self._can_decide)

    def _decide(self, is_accepted: bool) -> None:
        if self._input_guard.is_active or not self._can_decide or not (view := self._tab.editor.view):
            return
        hunk, visible = self._hunks[self._index], view.get_visible_rows()
        if self._tab.shows_preview or not (visible.start <= hunk.new_end and hunk.new_start < visible.stop):
            self._viewer.open(
                self._tab.path, hunk.new_start + 1
            )  # a hidden change is only scrolled into view
            return
        self._can_decide = False
        self._enable_buttons()
        self.decided.emit(is_accepted, self._revision, {self._tab.path: [self._index]})


def _compare_lines(
    saved: list[str], lines: list[str], change: FileChange | None, is_displayed: bool
) -> tuple[list[str], Sequence[Hunk], bool]:
    """Return the old lines, the hunks, and whether those are all that `change` consists of."""
    if not change:
        return saved, diff_lines(saved, lines) if saved != lines else [], False
    try:
        old = split_buffer_lines(
            decode_file(change.path, change.before.data, change.encoding).text if change.before else ""
        )
    except DeskmateError:  # it was not text
        old, is_displayed = [""], False
    before, after = change.before, change.after
    is_plain = before and after and before.mode == after.mode and not (change.moved_from or change.conflict)
    if is_displayed and is_plain and change.diff.is_divisible:
        return old, change.diff.hunks, True
    return old, diff_lines(old, lines), False
