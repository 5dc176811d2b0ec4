"""The content of the Git tab, kept up to date while it is visible."""

import asyncio
import time
from contextlib import suppress

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QKeyEvent, QShowEvent
from PySide6.QtWidgets import QMenu, QToolButton, QWidget

from deskmate.agent.session.services import ProjectServices
from deskmate.changes.uncommitted import UncommittedChanges, read_uncommitted
from deskmate.control_characters import escape_controls
from deskmate.formatting import format_count
from deskmate.ui import theme
from deskmate.ui.git.browser import UncommittedBrowser
from deskmate.ui.git.comments import ReviewComments
from deskmate.ui.git.commit_box import CommitBox
from deskmate.ui.git.notes import describe_repository
from deskmate.ui.git.selection import CommitSelection
from deskmate.ui.widgets import (
    Banner,
    ElidedLabel,
    EmptyState,
    IconLabel,
    add_action,
    make_button,
    make_column,
    make_frame,
    make_icon_button,
    make_row,
    spawn_task,
)
from deskmate.ui.widgets.menus import connect_context_menu
from deskmate.ui.widgets.row_list import is_escape_override
from deskmate.vcs.commit import read_merge_message
from deskmate.vcs.git import GitError
from deskmate.vcs.snapshot import NoRepositoryError

# Only some directories are watched, so the page also polls: less often if git is slow in this repository.
POLL_SECONDS = 2.0
_POLL_DURATION_FACTOR = 20
_DEBOUNCE_SECONDS = 0.2


class GitPage(QWidget):
    open_location = Signal(str, int)
    committed = Signal()

    def __init__(self, services: ProjectServices) -> None:
        super().__init__()
        self._services = services
        self._refresh_lock, self._refresh_requested = asyncio.Lock(), asyncio.Event()
        self._merge_message = ""
        self.selection, self.comments = CommitSelection(), ReviewComments()
        self.browser = UncommittedBrowser(self.selection)
        self.browser.set_side_by_side(services.settings.get("side_by_side"))
        self.box = CommitBox(services, self.browser, self.selection, self.comments, self.refresh_changes)
        self._add_commands()
        self._build_layout()
        self.selection.changed.connect(self._update_controls)
        self.browser.shown.connect(self._update_controls)
        self.browser.open_location.connect(self.open_location)
        self.comments.open_location.connect(self.open_location)
        self.comments.line_requested.connect(self.browser.go_to_line)
        self.box.committed.connect(self.committed)
        self._update_controls()
        self._refresh_task = spawn_task(self._run_refresh_loop(), self)

    def request_refresh(self) -> None:
        self._refresh_requested.set()

    async def refresh_changes(self, use_cache: bool = True) -> None:
        async with self._refresh_lock:
            changes: UncommittedChanges | None = None
            title, hint = "No uncommitted changes", "What you accept or save shows here until you commit it."
            previous = self.browser.changes if use_cache else None
            try:
                changes = await asyncio.to_thread(read_uncommitted, self._services.project, previous)
                await self._offer_merge_message(changes)
            except NoRepositoryError:
                title, hint = "Not a git repository", "Run `git init` in the project to commit from here."
            except GitError as error:
                title, hint = "git cannot read this repository", escape_controls(str(error)[:1000])
            if changes is not self.browser.changes:
                await self.browser.show_changes(changes)
            self.box.setVisible(changes is not None)
            self.empty.title.setText(title)
            self.empty.hint.setText(hint)

    def prepare_commit(self) -> None:
        spawn_task(self._prepare_commit(), self)

    async def aclose(self) -> None:
        self._refresh_task.cancel()
        await self.box.aclose()

    def showEvent(self, event: QShowEvent) -> None:
        self.request_refresh()

    def event(self, event: QEvent) -> bool:
        if is_escape_override(event) and self.box.is_busy:
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.box.stop_job()
        else:
            super().keyPressEvent(event)

    def _add_commands(self) -> None:
        commit = add_action(self, "Commit Selected Changes", self.box.start_commit, "Ctrl+Return", local=True)
        commit.setAutoRepeat(False)
        selection_actions = [
            add_action(self, "Select All or No Changes", self.selection.toggle_all, local=True),
            add_action(self, "Select Only Staged Changes", self.selection.select_staged, local=True),
        ]
        self.menu = QMenu(self)
        for group in (selection_actions, self.browser.commands, [commit]):
            self.menu.addActions(group)
            self.menu.addSeparator()
        connect_context_menu(self.browser.view, self.menu.popup)

    def _build_layout(self) -> None:
        self.branch, self.summary = ElidedLabel(role="strong"), ElidedLabel(role="muted")
        self.select_button = make_button("", self.selection.toggle_all, kind="flat")
        split = make_icon_button("split", "Side by side or unified (V)", self.browser.toggle_side_by_side)
        more = make_icon_button("more", "More commands and their keys")
        more.setMenu(self.menu)
        more.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        tools = make_row(self.select_button, split, more, spacing=0)
        top = make_row(IconLabel("branch"), self.branch, self.summary, None, tools, spacing=theme.S - 2)
        top.setContentsMargins(theme.M, theme.XS, theme.XS, theme.XS)
        self._bar = make_frame(top, "bar")
        self.notice, self._divider = Banner(), make_frame(role="divider")
        self.empty = EmptyState("branch", "Reading the repository…")
        items = self._bar, self.notice, self.browser, self.empty, self._divider, self.comments, self.box
        layout = make_column(*items, spacing=0)
        layout.setStretchFactor(self.browser, 1)
        layout.setStretchFactor(self.empty, 1)
        self.setLayout(layout)
        self.setFocusProxy(self.browser)

    def _update_controls(self) -> None:
        changes, has_files = self.browser.changes, bool(self.browser.revision)
        for widget in (self._bar, self.browser):
            widget.setVisible(has_files)
        self.empty.setVisible(not has_files)
        self.notice.set_message(describe_repository(changes) if changes else "")
        self.select_button.setText("Select none" if self.selection.is_complete() else "Select all")
        self.comments.mark_outdated(self.selection.files)
        if changes:
            snapshot = changes.snapshot
            self.branch.setText(escape_controls(snapshot.branch or (snapshot.head_id or "")[:7]))
            text = f"{self.selection.count_files():,} of {format_count(len(changes.files), 'file')} selected"
            self.summary.setText(text + ", first commit" * (not snapshot.head_id))

    async def _prepare_commit(self) -> None:
        await self.refresh_changes()
        if self.selection.files and self.isAncestorOf(self.window().focusWidget()):
            self.box.editor.setFocus()
        has_message = self.box.editor.has_user_text or self._merge_message
        if self.selection.count_files() and not (has_message or self.box.is_busy):
            self.box.start_draft()

    async def _offer_merge_message(self, changes: UncommittedChanges) -> None:
        message = await asyncio.to_thread(read_merge_message, changes.snapshot)
        if message and message != self._merge_message:
            self.box.editor.show_draft(message)
        self._merge_message = message

    async def _run_refresh_loop(self) -> None:
        while True:
            self._refresh_requested.clear()
            interval: float | None = None
            if self.isVisible():
                start_time = time.monotonic()
                if not self.box.is_committing:  # hooks may change files temporarily
                    await self.refresh_changes()
                interval = max(POLL_SECONDS, min((time.monotonic() - start_time) * _POLL_DURATION_FACTOR, 15))
                await asyncio.sleep(_DEBOUNCE_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._refresh_requested.wait(), interval)
