"""The controls below the diff, and their jobs: draft a message, review the changes, commit."""

import asyncio
from collections.abc import Awaitable, Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame
from shiboken6 import isValid

from deskmate.agent.session.git_assistance import draft_commit_message, review_changes
from deskmate.agent.session.services import ProjectServices
from deskmate.agent.transcript.events import Event, TextReceived
from deskmate.changes.uncommitted import PartSelection, UncommittedChanges
from deskmate.control_characters import escape_controls
from deskmate.errors import DeskmateError
from deskmate.formatting import format_count
from deskmate.ui import theme
from deskmate.ui.chat.cards.output_view import OutputView
from deskmate.ui.chat.status_line import StatusLine
from deskmate.ui.git.browser import UncommittedBrowser
from deskmate.ui.git.comments import ReviewComments
from deskmate.ui.git.message_editor import MessageEditor
from deskmate.ui.git.notes import describe_commit
from deskmate.ui.git.selection import CommitSelection
from deskmate.ui.widgets import (
    Banner,
    escape_tooltip,
    make_button,
    make_column,
    make_icon_button,
    make_row,
    spawn_task,
)
from deskmate.vcs.commit import CommitResult, StaleSnapshotError, create_commit
from deskmate.vcs.git import GitError
from deskmate.vcs.user_git import StoppedError, UserGit

type Job = Callable[[], Awaitable[None]]


class CommitBox(QFrame):
    """Runs one job at a time. `refresh_changes(use_cache)` returns when the browser is up to date."""

    committed = Signal()
    _output_received = Signal(str)  # emitted in the thread that runs git

    def __init__(
        self,
        services: ProjectServices,
        browser: UncommittedBrowser,
        selection: CommitSelection,
        comments: ReviewComments,
        refresh_changes: Callable[[bool], Awaitable[None]],
    ) -> None:
        super().__init__()
        self._services, self._browser, self._selection = services, browser, selection
        self._comments, self._refresh_changes = comments, refresh_changes
        self._task: asyncio.Task[None] | None = None
        self._git: UserGit | None = None
        self._build_layout()
        self._output_received.connect(self._show_output)
        selection.changed.connect(self._update_controls)
        self.editor.changed.connect(self._update_controls)
        self._update_controls()

    @property
    def is_busy(self) -> bool:
        return self._task is not None

    @property
    def is_committing(self) -> bool:
        return self._selection.is_locked

    def start_draft(self) -> None:
        self._start_job(self._draft_message)

    def start_review(self) -> None:
        self._start_job(self._review_changes)

    def start_commit(self) -> None:
        changes, parts = self._browser.changes, self._selection.parts
        if not (changes and self.commit_button.isEnabled()):
            return
        if self._browser.view.input_guard.is_active:
            self._show_result("The diff has just changed. Check it, then commit again.", "warning")
            return
        message = self.editor.text
        self.editor.suggestion.set_message("")
        self._start_job(lambda: self._commit_changes(changes, parts, message), is_commit=True)

    def stop_job(self) -> None:
        if self._git:
            self._git.stop_requested.set()  # the job goes on, to report whether a commit was created
        elif self._task:
            self._task.cancel()

    async def aclose(self) -> None:
        self.stop_job()
        if self._task:
            await asyncio.wait([self._task])
        await self.editor.save_text()

    def _build_layout(self) -> None:
        self.setProperty("role", "panel")
        dismiss = make_icon_button("close", "Dismiss the result", lambda: self._show_result(""))
        self.result: Banner = Banner("", "info", dismiss)
        self.output, self.status = OutputView(), StatusLine()
        self.output.set_max_lines(8)
        self.output.hide()
        self.editor = MessageEditor(self._services.project_settings)
        self.draft_button = make_button("Draft message", self.start_draft, icon="sparkle")
        self.review_button = make_button("Review my changes", self.start_review, icon="eye")
        self.stop_button = make_button("Stop", self.stop_job, icon="stop")
        self.commit_button = make_button("Commit", self.start_commit, kind="primary")
        for button, tooltip in (
            (self.draft_button, "Have the model draft a message for the selected changes"),
            (self.review_button, "Have the model comment on the selected changes"),
            (
                self.commit_button,
                "Commit the selected changes, with your git identity and hooks (Ctrl+Enter)",
            ),
        ):
            button.setToolTip(escape_tooltip(tooltip))
        buttons = make_row(self.draft_button, self.review_button, self.stop_button, None, self.commit_button)
        items = self.result, self.output, self.status, self.editor, buttons
        self.setLayout(make_column(*items, margin=theme.S))

    def _update_controls(self) -> None:
        count = self._selection.count_files()
        for button in (self.draft_button, self.review_button):
            button.setVisible(not self.is_busy)
            button.setEnabled(bool(count))
        self.stop_button.setVisible(self.is_busy)
        self.editor.field.setReadOnly(self.is_committing)
        self.commit_button.setText(f"Commit {format_count(count, 'file')}" if count else "Commit")
        self.commit_button.setEnabled(bool(count and self.editor.text.strip()) and not self.is_committing)

    def _show_result(self, text: str, tone: str = "info", output: str = "") -> None:
        self.result.set_message(escape_controls(text), tone)
        self._show_output(output)

    def _show_output(self, output: str) -> None:
        self.output.set_output(output)
        self.output.setVisible(bool(output))

    def _start_job(self, job: Job, *, is_commit: bool = False) -> None:
        """Replace a running draft or review. Nothing interrupts a commit."""
        if self.is_committing:
            return
        self.stop_job()
        self._selection.is_locked = is_commit
        self._task = spawn_task(self._run_job(job), self)
        self._task.add_done_callback(self._finish_job)
        self.status.set_status("Committing" if is_commit else "Reading the changes")
        self._show_result("")
        self._update_controls()

    async def _run_job(self, job: Job) -> None:
        try:
            await job()
        except GitError as error:
            tone = "warning" if isinstance(error, StoppedError) else "danger"
            self._show_result(error.message, tone, error.output)
        except DeskmateError as error:
            self._show_result(str(error), "danger")

    def _finish_job(self, task: asyncio.Task[None]) -> None:
        if task is self._task and isValid(self):
            self._task, self._selection.is_locked = None, False
            self.status.set_status("")
            self._update_controls()

    async def _read_changes(self) -> UncommittedChanges:
        await self._refresh_changes(True)
        if self._browser.changes is None:
            raise DeskmateError("This project is not in a git repository that git can read.")
        return self._browser.changes

    async def _draft_message(self) -> None:
        changes, text = await self._read_changes(), ""

        def handle_event(event: Event) -> None:
            nonlocal text
            self.status.handle_event(event)
            if isinstance(event, TextReceived):
                text += event.text
                self.editor.show_draft(text.strip())

        draft = await draft_commit_message(self._services, changes, self._selection.parts, handle_event)
        self.editor.show_draft(draft.text)
        self._show_result(draft.omissions)

    async def _review_changes(self) -> None:
        changes = await self._read_changes()
        self._comments.show_review(None, {})
        review = await review_changes(
            self._services, changes, self._selection.parts, self.status.handle_event
        )
        self._comments.show_review(review, changes.files)
        self._comments.mark_outdated(self._selection.files)

    async def _commit_changes(self, changes: UncommittedChanges, parts: PartSelection, message: str) -> None:
        git = self._git = UserGit(changes.snapshot.work_tree, self._output_received.emit)

        def commit_selection() -> CommitResult:
            return create_commit(changes.snapshot, changes.build_commit_paths(parts), message, git)

        future = asyncio.ensure_future(asyncio.to_thread(commit_selection))
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError:
            git.stop_requested.set()
            await asyncio.gather(future, return_exceptions=True)  # the thread holds the index lock
            raise
        try:
            if not future.exception():
                self._selection.selects_new_files = True
                self.editor.clear_text()
                self._comments.show_review(None, {})
                self.committed.emit()
            # A failed hook may have changed files. The cache misses a change of git's attributes or settings.
            await self._refresh_changes(not isinstance(future.exception(), StaleSnapshotError))
        finally:
            self._git = None
        result = future.result()
        self._show_result(*describe_commit(result, changes.snapshot.prefix), result.output)
