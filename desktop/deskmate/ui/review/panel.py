"""The review panel: a conversation's pending changes and the commands that decide them."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction, QHideEvent, QShowEvent
from PySide6.QtWidgets import QMenu, QToolButton, QWidget
from shiboken6 import isValid

from deskmate.agent.session.conversation import Conversation
from deskmate.agent.transcript.events import (
    BranchChanged,
    EntryAdded,
    Event,
    PermissionRequested,
    RevisionChanged,
    RunRequested,
    TurnEnded,
    TurnStarted,
    VerificationRequested,
)
from deskmate.changes.decision import Selection
from deskmate.changes.errors import WriteError
from deskmate.changes.revision import Revision
from deskmate.formatting import format_count
from deskmate.ui import theme
from deskmate.ui.review.browser import ChangeBrowser
from deskmate.ui.review.controller import ReviewController
from deskmate.ui.review.diff.canvas import Command
from deskmate.ui.review.diff.notes import MINUS
from deskmate.ui.review.diff.selection import format_row
from deskmate.ui.review.diff.view import Request
from deskmate.ui.review.evidence import EvidenceBanner
from deskmate.ui.review.patch_export import copy_patch, save_patch
from deskmate.ui.widgets.banners import Banner, show_toast
from deskmate.ui.widgets.buttons import add_action, make_button, make_icon_button
from deskmate.ui.widgets.labels import ElidedLabel, EmptyState, make_label
from deskmate.ui.widgets.layouts import make_column, make_frame, make_row
from deskmate.ui.widgets.menus import connect_context_menu
from deskmate.ui.widgets.tasks import Handler, spawn_task
from deskmate.ui.widgets.text import escape_tooltip

type Operation = Callable[[ReviewController], Awaitable[None]]

# Commands on the current stop: text, command, whether it applies to the whole file, and key.
_STOP_COMMANDS: list[tuple[str, Command, bool, str]] = [
    ("Accept Change", "accept", False, "A"),
    ("Reject Change", "reject", False, "R"),
    ("Reject Change with Comment…", "comment", False, "C"),
    ("Edit Proposal", "edit", False, "E"),
    ("Accept File", "accept", True, "Shift+A"),
    ("Reject File", "reject", True, "Shift+R"),
    ("Reject File with Comment…", "comment", True, "Shift+C"),
    ("Open Changed File", "open", False, "O"),
    ("Settle Conflict: Keep Mine", "keep_disk", True, "M"),
    ("Settle Conflict: Use Proposal", "use_proposal", True, "T"),
]
_CHECKS = {
    None: ("Run checks", "play", "muted"),
    "passed": ("Checks passed", "circle-check", "success"),
    "failed": ("Checks failed", "error", "danger"),
    "stale": ("Checks stale", "refresh", "warning"),
}


class ReviewPanel(QWidget):
    open_location = Signal(str, int)
    edit_requested = Signal(str, int)
    # The review is empty, and the user has moved on to another message or session.
    released = Signal()
    # The chat must be visible: the review became empty, or an approval is requested.
    chat_needed = Signal()
    commit_requested = Signal()

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.is_deciding = False
        self._controller: ReviewController | None = None
        self._unsubscribe: Callable[[], None] = lambda: None
        self._pressed_revision = Revision()
        self._failed_operation: Operation | None = None
        self.browser = ChangeBrowser(keys=self)
        self.view = self.browser.view
        self._add_commands()
        self._build_layout()
        self.browser.shown.connect(self._update_controls)
        self.browser.side_by_side_chosen.connect(lambda chosen: spawn_task(self._save_split(chosen)))
        self.view.moved.connect(self._update_position)
        self.view.requested.connect(self._handle_request)
        self._update_controls()

    def set_conversation(self, conversation: Conversation) -> None:
        self._unsubscribe()
        self._controller = ReviewController(conversation, self)
        self._unsubscribe = conversation.subscribe(self._handle_event)
        self.error_banner.set_message("")
        self.browser.set_side_by_side(conversation.services.settings.get("side_by_side"))
        self.browser.show_revision(conversation.workspace.revision, afresh=True)
        self.release_if_empty()

    def release_if_empty(self) -> None:
        if self._controller and not self._controller.conversation.workspace.revision:
            self.released.emit()

    async def decide_changes(self, is_accepted: bool, revision: Revision, selection: Selection) -> None:
        """Decide from another page, so that Undo Last Decision covers it."""
        if controller := self._controller:
            await (controller.accept if is_accepted else controller.reject)(revision, selection)
            self._update_controls()

    def show_file(self, path: str) -> None:
        self._show_latest()
        self.browser.show_file(path)

    def showEvent(self, event: QShowEvent) -> None:
        self.view.input_guard.restart()
        self._update_controls()

    def hideEvent(self, event: QHideEvent) -> None:
        self._update_controls()

    def _add_commands(self) -> None:
        def add_command(text: str, handler: Handler, key: str = "", icon: str = "") -> QAction:
            command = add_action(self, text, handler, key, icon=icon, local=True)
            command.setAutoRepeat(False)  # a held key triggers once
            command.setShortcutVisibleInContextMenu(True)
            return command

        browser = self.browser
        self._stop_actions = [
            add_command(text, partial(self.view.request_command, command, whole_file=whole), key)
            for text, command, whole, key in _STOP_COMMANDS
        ]
        accept_all, reject_all = self._guard_input(self._accept_all), self._guard_input(self._reject_all)
        self._bulk_actions = [
            add_command("Accept All Changes", accept_all, "Ctrl+Return", "check-all"),
            add_command("Reject All Changes", reject_all, "Ctrl+Backspace", "close"),
            add_command("Reject All with Comment…", self._comment_on_all, icon="chat"),
            add_command("Copy Changes as Patch", lambda: copy_patch(browser.revision), icon="copy"),
            add_command("Save Changes as Patch…", lambda: save_patch(self, browser.revision), icon="export"),
        ]
        undo = partial(self._start_operation, ReviewController.undo_decision)
        rebase = partial(self._start_operation, ReviewController.rebase_onto_branch)
        self._undo = add_command("Undo Last Decision", undo, "Ctrl+Z", "undo")
        self._checks = add_command("Run Checks", self._run_checks, icon="play")
        self._rebase = add_command("Bring Changes to This Branch", rebase, icon="branch")
        self.menu = QMenu(self)
        for group in (self._stop_actions[:8], [*self._bulk_actions[3:], self._undo], browser.commands):
            self.menu.addActions(group)
            self.menu.addSeparator()
        connect_context_menu(self.view, self.menu.popup)

    def _build_layout(self) -> None:
        self.summary = ElidedLabel(role="strong")
        self.added, self.removed = make_label(role="success"), make_label(role="danger")
        self.checks_button = make_button("", self._run_checks, kind="flat", icon="play")
        self.split_button = make_icon_button(
            "split", "Side by side or unified (V)", self.browser.toggle_side_by_side
        )
        self.undo_button = make_icon_button("undo", "Undo the last decision (Ctrl+Z)", self._undo.trigger)
        more = make_icon_button("more", "More commands and their keys")
        more.setMenu(self.menu)
        more.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        tools = make_row(self.checks_button, self.undo_button, self.split_button, more, spacing=0)
        top = make_row(self.summary, self.added, self.removed, None, tools, spacing=theme.S - 2)
        top.setContentsMargins(theme.M, theme.XS, theme.XS, theme.XS)

        self.position = ElidedLabel(role="muted")
        self.accept_button = make_button("Accept all", self._accept_pressed, kind="primary")
        self.reject_button = make_button("Reject all", self._reject_all)
        self.comment_button = make_icon_button(
            "chat", "Reject all with a comment, for another try", self._comment_on_all
        )
        self.accept_button.pressed.connect(self._record_press)
        steps = make_row(
            make_icon_button("arrow-up", "Previous change (K)", lambda: self.browser.step_hunk(-1)),
            make_icon_button("arrow-down", "Next change (J)", lambda: self.browser.step_hunk(1)),
            spacing=0,
        )
        self.conflicts_button = make_button("", self.browser.go_to_conflict, kind="flat")
        self.conflicts_button.setIcon(theme.get_icon("warning", "warning"))
        for button, tooltip in (
            (self.checks_button, "Run the project's tests and check commands on the pending changes"),
            (self.accept_button, "Write all of this to the project (Ctrl+Enter)"),
            (self.conflicts_button, "Go to the next conflict. Accept all waits for them."),
        ):
            button.setToolTip(escape_tooltip(tooltip))
        buttons = (self.conflicts_button, self.comment_button, self.reject_button, self.accept_button)
        bottom = make_frame(make_row(steps, self.position, None, *buttons, margin=theme.S), "panel")

        self.rebase_button = make_button("Bring them over", self._rebase.trigger)
        self.retry_button = make_button("Retry", self._retry_operation)
        self.branch = Banner("", "warning", self.rebase_button)
        dismiss = make_icon_button("close", "Dismiss", lambda: self.error_banner.set_message(""))
        self.error_banner: Banner = Banner("", "danger", self.retry_button, dismiss)
        self.evidence = EvidenceBanner()
        banners = self.branch, self.evidence
        for banner in (*banners, self.error_banner):
            banner.setProperty("flush", True)
        items = make_frame(top, "bar"), *banners, self.browser, make_frame(role="divider"), bottom
        self._content = make_frame(make_column(*items, spacing=0))
        self._empty_undo = make_button("Undo last decision", self._undo.trigger, icon="undo")
        self._empty_commit = make_button("Commit…", self.commit_requested.emit, icon="branch")
        hint = "What the model proposes shows here. No file changes until you accept."
        self.empty = EmptyState("diff", "Nothing to review", hint, self._empty_undo, self._empty_commit)
        self.empty.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setLayout(make_column(self.error_banner, self._content, self.empty, spacing=0))

    def _handle_event(self, event: Event) -> None:
        if isinstance(event, RevisionChanged):
            self._show_latest()
        elif isinstance(event, BranchChanged | EntryAdded | TurnStarted | TurnEnded):
            self._update_controls()
        match event:
            case TurnStarted():
                self.view.is_position_chosen = False
                self.release_if_empty()
            case RunRequested() | PermissionRequested() | VerificationRequested():
                self.chat_needed.emit()
            case RevisionChanged(revision) if not revision and self.isVisible():
                self.chat_needed.emit()

    def _show_latest(self) -> None:
        if self._controller:
            self.browser.show_revision(self._controller.conversation.workspace.revision)

    def _handle_request(self, request: Request) -> None:
        change = request.section.change
        if request.command == "open" and change.after:
            self.open_location.emit(change.path, request.line + 1)
        elif request.command == "edit" and change.after and request.section.new.encoding:
            self.edit_requested.emit(change.path, request.line + 1)
        elif request.command == "edit":
            show_toast("There is no proposed text to edit in this change.", "warning")
        else:
            self._start_operation(lambda controller: controller.execute_request(request))

    def _record_press(self) -> None:
        """Record the displayed revision, so that one that arrives before the release is not accepted."""
        is_too_early = self.accept_button.hasFocus() and self.view.input_guard.is_active
        self._pressed_revision = Revision() if is_too_early else self.browser.revision

    def _guard_input(self, handler: Handler) -> Handler:
        """Wrap a keyboard command so that it is ignored just after the revision on screen was replaced."""
        return lambda: None if self.view.input_guard.is_active else handler()

    def _accept_all(self) -> None:
        self._accept_revision(self.browser.revision)

    def _accept_pressed(self) -> None:
        if self._pressed_revision:
            self._accept_revision(self._pressed_revision)

    def _accept_revision(self, revision: Revision) -> None:
        async def write_changes(controller: ReviewController) -> None:
            self.position.setText("Writing…")
            await controller.accept(revision)

        self._start_operation(write_changes)

    def _reject_all(self) -> None:
        revision = self.browser.revision
        self._start_operation(lambda controller: controller.reject(revision))

    def _comment_on_all(self) -> None:
        revision = self.browser.revision
        self._start_operation(lambda controller: controller.reject_with_comment(revision, None))

    def _retry_operation(self) -> None:
        if self._failed_operation:
            self._start_operation(self._failed_operation)

    def _start_operation(self, operation: Operation) -> None:
        """Run one operation at a time: a second key press would act on content not yet displayed."""
        if self._controller and not self.is_deciding:
            self.is_deciding = True
            spawn_task(self._run_operation(self._controller, operation), self)

    async def _run_operation(self, controller: ReviewController, operation: Operation) -> None:
        self.error_banner.set_message("")
        revision_id, visible_lines = self.browser.revision.id, self._get_visible_lines()
        try:
            await operation(controller)
            await self.browser.load_task.wait_finished()
            # If only this decision changed the revision, the next key may decide a hunk that was in view.
            steps = [(each.old_revision.id, each.new_revision.id) for each in controller.decisions[-1:]]
            if steps == [(revision_id, self.browser.revision.id)] and (stop := self.view.stop):
                current_lines = self._get_visible_lines(stop.rows)
                if current_lines and current_lines <= visible_lines:
                    self.view.input_guard.cancel()
            self._update_controls()
        except WriteError as error:
            self._failed_operation = operation
            self.error_banner.set_message(str(error), "danger")
        finally:
            self.is_deciding = False
            if isValid(self):  # the window may have closed meanwhile
                self._update_position()

    def _get_visible_lines(self, within: range | None = None) -> set[tuple[str, ...]]:
        indexes = (index for index in self.view.list_visible_rows() if within is None or index in within)
        rows = map(self.view.diff.get_row, indexes)
        return {(row.section.change.path, *format_row(row)) for row in rows}

    async def _run_checks(self) -> None:
        if self._controller:
            await self._controller.conversation.run_checks()

    async def _save_split(self, chosen: bool) -> None:
        if self._controller:
            settings = self._controller.conversation.services.settings
            await asyncio.to_thread(settings.set, "side_by_side", chosen)

    def _update_controls(self) -> None:
        diff, conversation = self.view.diff, self._controller.conversation if self._controller else None
        self._show_page(bool(diff.sections))
        self.summary.setText(format_count(len(diff.sections), "file"))
        for total, sign, index in ((self.added, "+", 0), (self.removed, MINUS, 1)):
            total.setText(f"{sign}{sum(section.counts[index] for section in diff.sections):,}")
        text, icon, color = _CHECKS[conversation.checks if conversation else None]
        if conversation:
            self.evidence.show_evidence(conversation.evidence, conversation.checks == "stale")
        self.checks_button.setText(text)
        self.checks_button.setIcon(theme.get_icon(icon, color))
        self.split_button.setIcon(theme.get_icon("unified" if diff.side_by_side else "split"))
        branch = conversation.workspace.switched_branch if conversation else None
        question = (
            f"These changes were made on the branch {diff.revision.branch}, but the project is now on "
            f"{branch}. Switch back, or bring them over."
        )
        self.branch.set_message(question if branch else "", "warning")
        conflicts = sum(bool(section.change.conflict) for section in diff.sections)
        self.conflicts_button.setText(format_count(conflicts, "conflict"))
        self.conflicts_button.setVisible(bool(conflicts))
        self._enable_actions(is_blocked=bool(branch or conflicts))

    def _show_page(self, has_changes: bool) -> None:
        focused = self.window().focusWidget()
        keeps_focus = has_changes == self._content.isHidden() and focused and self.isAncestorOf(focused)
        self.setFocusProxy(self.view if has_changes else self.empty)
        self._content.setVisible(has_changes)
        self.empty.setVisible(not has_changes and self.browser.is_complete)
        if keeps_focus:
            self.setFocus()

    def _enable_actions(self, is_blocked: bool) -> None:
        """Disable the actions while the panel is hidden, so that the palette cannot trigger them."""
        controller, is_visible = self._controller, self.isVisible()
        is_ready = bool(self.browser.revision) and self.browser.is_complete
        accept_all, *others = self._bulk_actions
        for commands, buttons, is_enabled in (
            ([*self._stop_actions, *self.browser.commands], [], bool(self.browser.revision)),
            ([accept_all], [self.accept_button], is_ready and not is_blocked),
            (others, [self.reject_button, self.comment_button], is_ready),
            ([self._rebase], [], not self.branch.isHidden()),
            ([self._undo], [self.undo_button, self._empty_undo], bool(controller and controller.decisions)),
        ):
            for command in commands:
                command.setEnabled(is_enabled and is_visible)
            for control in buttons:
                control.setEnabled(is_enabled)
        self._empty_undo.setVisible(self._empty_undo.isEnabled())
        accepts = (each for each in controller.decisions if each.verdict == "accepted") if controller else ()
        self._empty_commit.setVisible(any(each.old_revision.branch for each in accepts))
        for checks in (self._checks, self.checks_button):
            checks.setEnabled(bool(controller and not controller.conversation.busy))

    def _update_position(self) -> None:
        self.position.setText(f"{self.view.current + 1:,} of {self.view.diff.stop_count:,}")
