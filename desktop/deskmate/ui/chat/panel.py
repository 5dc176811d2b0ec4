"""The chat panel: a page for each open conversation, and the composer that they share."""

import asyncio
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QWidget

from deskmate.agent.session.conversation import Conversation
from deskmate.agent.session.services import ProjectServices
from deskmate.agent.session.slash_commands import GIT_COMMANDS, parse_command
from deskmate.agent.transcript import events
from deskmate.agent.transcript.entries import (
    Attachment,
    DraftOffer,
    Entry,
    ModelReply,
    Notice,
    PlanStep,
    UserMessage,
)
from deskmate.agent.transcript.tree import find_last
from deskmate.errors import DeskmateError
from deskmate.ui import theme
from deskmate.ui.chat.composer.completer import Completer
from deskmate.ui.chat.composer.composer import Composer
from deskmate.ui.chat.composer.draft import Draft, format_mention, merge_drafts
from deskmate.ui.chat.composer.draft_store import DraftStore, load_draft
from deskmate.ui.chat.composer.mode_button import MODES, NEXT_MODE_KEYS
from deskmate.ui.chat.composer.outbox import Outbox
from deskmate.ui.chat.controls import APPROVE_KEYS, DECLINE_KEYS, copy_text, discard_widget
from deskmate.ui.chat.page import ConversationPage
from deskmate.ui.chat.request_dialog import show_requests
from deskmate.ui.chat.starters import INCOMPLETE_SUFFIX
from deskmate.ui.chat.status_line import AWAITING_APPROVAL, StatusLine
from deskmate.ui.chat.virtual_list import MAX_WIDTH
from deskmate.ui.widgets import add_action, make_column, make_frame, make_row, show_toast, spawn_task
from deskmate.ui.widgets.input_guard import InputGuard


def _is_tab_stop(widget: QWidget) -> bool:
    return widget.focusPolicy() != Qt.FocusPolicy.NoFocus and widget.isVisible() and not widget.focusProxy()


class ChatPanel(QWidget):
    open_location = Signal(str, int)
    open_review = Signal(str)
    open_history = Signal()
    needs_attention = Signal(str)
    setup_requested = Signal()
    session_requested = Signal(str)
    git_requested = Signal(str)  # one of `GIT_COMMANDS`

    def __init__(self, services: ProjectServices, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._services = services
        self._page: ConversationPage | None = None
        self._open_pages: dict[str, tuple[ConversationPage, Callable[[], None]]] = {}  # with `unsubscribe`
        self._open_file: Attachment | None = None
        self._input_guard = InputGuard()
        self.composer = Composer(services, self._is_file, self.stop)
        self.prompt = self.composer.editor
        self._drafts = DraftStore(services.project_settings, self._collect_unsent, self)
        self.outbox = self._create_outbox()  # the foreground page's; the first precedes its conversation
        self.composer.set_draft(self._drafts.saved)

        footer = make_frame(make_column(self.outbox, self.composer, margin=theme.M))
        footer.setMaximumWidth(theme.scale_length(MAX_WIDTH))
        self._pages = make_column()
        layout = make_column(spacing=0)
        layout.addLayout(self._pages, 1)
        layout.addLayout(make_row(footer))
        self.setLayout(layout)
        self.setAcceptDrops(True)
        self.completer = Completer(services, self.prompt, self.composer, self)

        self.composer.changed.connect(self._drafts.schedule_save)
        self.composer.submitted.connect(self.send_draft)
        self.composer.mode_button.mode_changed.connect(self._apply_mode)
        self.composer.auto_button.clicked.connect(self._end_auto_approval)
        self.prompt.textChanged.connect(self._handle_typing)
        self._add_actions()

    @property
    def page(self) -> ConversationPage:
        assert self._page is not None
        return self._page

    @property
    def status_line(self) -> StatusLine:
        return self.page.status_line

    def set_conversation(self, conversation: Conversation) -> None:
        """Bring `conversation` to the foreground. The previous page stays until `remove_page`."""
        mode_button = self.composer.mode_button
        if conversation.id not in self._open_pages:
            is_preselected = self._page is None and mode_button.mode != "edit"
            conversation.mode = (
                mode_button.mode if is_preselected else conversation.settings.get("mode", "edit")
            )
            self._add_page(conversation)
        if self._page:
            self._page.outbox.set_foreground(False)
            self._page.hide()
            self.composer.stop_editing()
        self._page = self._open_pages[conversation.id][0]
        self._page.show()
        self._input_guard.restart()  # the page may hold a request
        self.outbox = self._page.outbox
        self.outbox.set_foreground(True)
        mode_button.set_mode(conversation.mode)
        self._update_composer()
        self.prompt.highlight_mentions()
        self._update_open_file()

    def has_queue(self, session_id: str) -> bool:
        return bool(self._open_pages[session_id][0].outbox.unsent)

    def remove_page(self, session_id: str) -> None:
        """Discard a page in the background. Its queue is restored to the prompt."""
        page, unsubscribe = self._open_pages.pop(session_id)
        unsubscribe()
        page.outbox.set_foreground(True)
        page.outbox.restore_queue()
        self._pages.removeWidget(page)
        discard_widget(page)

    def send_draft(self, draft: Draft) -> None:
        """Send `draft`, or queue it if a turn is running."""
        name, arguments = parse_command(draft.message)
        if name not in GIT_COMMANDS:
            self.outbox.enqueue(draft)
            self._scroll_to_end()
        elif arguments or draft.images:
            self.composer.restore_drafts(draft)
            show_toast(f"/{name} takes no arguments.", "warning")
        else:
            self.git_requested.emit(name)

    def _add_page(self, conversation: Conversation) -> None:
        outbox = self._create_outbox() if self._page else self.outbox
        page = ConversationPage(conversation, outbox, self._use_starter)
        self._pages.addWidget(page)
        self._open_pages[conversation.id] = page, conversation.subscribe(partial(self._handle_event, page))
        context = page.context
        context.open_location.connect(self.open_location)
        context.open_review.connect(self.open_review)
        context.open_history.connect(self.open_history)
        context.setup_requested.connect(self.setup_requested)
        context.session_requested.connect(self.session_requested)
        context.edit_requested.connect(self.composer.start_editing)
        context.retry_requested.connect(self._retry)
        context.keep_trying_requested.connect(self._keep_trying)
        context.decided.connect(self._handle_decision)
        context.plan_approved.connect(self._carry_out_plan)
        outbox.set_conversation(conversation)

    def set_open_file(self, path: str, start: int | None = None, end: int | None = None) -> None:
        """`path` is the text file in the viewer, or empty. `start` and `end` are its selected lines."""
        self._open_file = Attachment(path, start, end) if path else None
        self._update_open_file()

    def attach(self, path: str, start: int | None = None, end: int | None = None) -> None:
        self.prompt.insert_word(format_mention(path, start, end))

    def reload_settings(self) -> None:
        """Reload the draft and the reflection setting after a project is reattached."""
        settings = self._services.project_settings
        self.composer.reflect_button.setChecked(settings.get("reflect", False))
        if (stored := load_draft(settings)) != self._drafts.saved:
            self.composer.restore_drafts(stored)

    def focus_prompt(self) -> None:
        self.prompt.setFocus()

    def warm_model(self) -> None:
        if (page := self._page) and (model := self._services.model):
            spawn_task(page.status_line.warm_model(page.conversation, model.info.name), page)

    def stop(self) -> None:
        if self._page and self._page.conversation.busy:
            self._page.conversation.stop()
        else:
            self.composer.stop_editing()

    async def aclose(self) -> None:
        await self._drafts.save()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        data, root = event.mimeData(), self._services.project.root
        paths = [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]
        # The window handles a directory outside the project, and opens it as a project.
        is_project = any(path.is_dir() and root not in path.resolve().parents for path in paths)
        if self.prompt.canInsertFromMimeData(data) and not is_project:
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        self.prompt.insertFromMimeData(event.mimeData())
        self.focus_prompt()
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()

    def focusNextPrevChild(self, forward: bool) -> bool:
        focused = QApplication.focusWidget()
        if focused and not (focused.isVisible() and focused.isEnabled()):
            # Qt would focus the next widget, which may be a Run button.
            self.focus_prompt()
            return True
        # Rows are created in any order; the tab order must follow their positions.
        stops = sorted(filter(_is_tab_stop, self.findChildren(QWidget)), key=self._get_tab_order_key)
        for before, after in pairwise(stops):
            QWidget.setTabOrder(before, after)
        return super().focusNextPrevChild(forward)

    def _get_tab_order_key(self, widget: QWidget) -> tuple[bool, int, int]:
        middle = widget.mapTo(self, QPoint(0, min(widget.height(), theme.XL) // 2))
        return not (self._page and self._page.isAncestorOf(widget)), middle.y() // theme.S, middle.x()

    def _add_actions(self) -> None:
        add_action(self, "Stop", self.stop, "Esc", icon="stop")
        approve, decline = partial(self._answer_request, True), partial(self._answer_request, False)
        add_action(self, "Approve the Request", approve, APPROVE_KEYS, icon="check").setAutoRepeat(False)
        add_action(self, "Decline the Request", decline, DECLINE_KEYS, icon="close").setAutoRepeat(False)
        add_action(self, "What Was Sent", self._show_last_requests, "Ctrl+Shift+U", icon="eye")
        add_action(self, "Copy the Last Answer", self._copy_last, icon="copy")
        add_action(self, "Retry the Last Message", self._retry_last, icon="refresh")
        add_action(self, "Edit the Last Message", self._edit_last, icon="edit")
        add_action(self, "Toggle Reflection", self.composer.reflect_button.toggle, icon="refresh")
        mode_button = self.composer.mode_button
        add_action(self, "Next Mode", mode_button.select_next_mode, NEXT_MODE_KEYS, icon="list")
        for mode, (icon, *_) in MODES.items():
            add_action(self, f"{mode.capitalize()} Mode", partial(mode_button.set_mode, mode), icon=icon)
        add_action(self, "Go to the First Message", self._scroll_to_start, "Alt+Home", icon="arrow-up")
        add_action(self, "Go to the Latest Message", self._scroll_to_end, "Alt+End", icon="arrow-down")
        self.prompt.paged.connect(self._scroll_page)

    def _update_open_file(self) -> None:
        knows_project = self._page and self._page.conversation.assistant.knows_project
        self.composer.open_file_chip.set_open_file(self._open_file if knows_project else None)

    def _create_outbox(self) -> Outbox:
        outbox = Outbox(self.composer, self._is_file)
        outbox.changed.connect(self._drafts.schedule_save)
        return outbox

    def _collect_unsent(self) -> Draft:
        outboxes = [page.outbox for page, _ in self._open_pages.values()] or [self.outbox]
        return merge_drafts(*(outbox.unsent for outbox in outboxes), self.composer.unsent)

    def _apply_mode(self) -> None:
        mode = self.composer.mode_button.mode
        if self._page and (conversation := self._page.conversation).mode != mode:
            conversation.mode = mode
            spawn_task(self._save_mode(conversation), self._page)

    async def _save_mode(self, conversation: Conversation) -> None:
        await asyncio.to_thread(lambda: conversation.settings.set("mode", conversation.mode))

    def _carry_out_plan(self, steps: list[PlanStep]) -> None:
        spawn_task(self.page.conversation.carry_out_plan(steps, self.outbox.reflection_rounds))
        self.composer.mode_button.set_mode("edit")
        self.focus_prompt()
        self._scroll_to_end()

    def _keep_trying(self, draft: DraftOffer) -> None:
        spawn_task(self.page.conversation.keep_trying(draft, self.outbox.reflection_rounds))
        self._scroll_to_end()

    def _use_starter(self, starter: str) -> None:
        if starter.endswith(INCOMPLETE_SUFFIX):
            self.prompt.insert_word(starter.removesuffix(INCOMPLETE_SUFFIX))
            self.focus_prompt()
        else:
            self.send_draft(Draft(starter))

    def _handle_event(self, page: ConversationPage, event: events.Event) -> None:
        page.handle_event(event)
        if page is not self._page:
            return
        match event:
            case events.BranchChanged():
                self.composer.stop_editing()
            case events.RunRequested() | events.VerificationRequested():
                self._input_guard.restart()
                self.needs_attention.emit("A code run is waiting for your approval.")
            case events.PermissionRequested():
                self._input_guard.restart()
                self.needs_attention.emit("A request is waiting for your approval.")
            case events.TurnStarted():
                self._update_composer()
            case events.TurnEnded():
                self._update_composer()
                self._handle_turn_end(event)

    def _handle_turn_end(self, ended: events.TurnEnded) -> None:
        if ended.outcome == "failed":
            notice = find_last(self.page.conversation.entries, Notice)
            if not notice or notice.text != ended.text:  # the notice could not be stored
                show_toast(ended.text, "danger")
        if ended.outcome != "stopped":
            self.needs_attention.emit("Done." if ended.outcome == "done" else "The turn failed.")

    def _update_composer(self) -> None:
        self.composer.set_busy(self.page.conversation.busy)
        self.composer.auto_button.setVisible(self.page.conversation.auto_approve)

    def _handle_decision(self) -> None:
        self.focus_prompt()
        self._update_composer()
        if self.status_line.reason.text() == AWAITING_APPROVAL:
            self.status_line.show_step()

    def _end_auto_approval(self) -> None:
        self.page.conversation.auto_approve = False
        self._update_composer()

    def _answer_request(self, approved: bool) -> None:
        if not (self._page and (question := self._page.transcript.pending_request) and question.isEnabled()):
            return
        if self._input_guard.is_active:
            return
        if question.visibleRegion().isEmpty():
            self._input_guard.restart()
            self._scroll_to_end()  # a hidden request is only scrolled into view
        elif approved:
            question.approve()
        else:
            question.decline()

    def _is_file(self, path: str) -> bool:
        if self._page is None:
            return False
        workspace = self._page.conversation.workspace
        return self._page.context.links.is_file(path) or workspace.is_directory(path)

    def _get_last_entry[E: Entry](self, kind: type[E]) -> E:
        if entry := self._page and find_last(self._page.conversation.entries, kind):
            return entry
        raise DeskmateError("This session has no such message yet.")

    def _handle_typing(self) -> None:
        if not self.prompt.is_replacing:
            self.warm_model()

    def _retry(self, entry: Entry | None) -> None:
        spawn_task(self.page.conversation.retry(entry, self.outbox.reflection_rounds))
        self._scroll_to_end()

    async def _retry_last(self) -> None:
        self._retry(self._get_last_entry(UserMessage))

    async def _edit_last(self) -> None:
        self.composer.start_editing(self._get_last_entry(UserMessage))

    async def _copy_last(self) -> None:
        copy_text(self._get_last_entry(ModelReply).text)

    async def _show_last_requests(self) -> None:
        step = self._get_last_entry(ModelReply)
        await show_requests(self.page.conversation, step, self)

    def _scroll_to_end(self) -> None:
        if self._page:
            self._page.transcript.scroll_to_end()

    def _scroll_to_start(self) -> None:
        if self._page and self._page.transcript.row_count:
            self._page.transcript.reset_rows(self._page.transcript.row_count, 0)

    def _scroll_page(self, direction: int) -> None:
        if self._page:
            bar = self._page.transcript.verticalScrollBar()
            bar.setValue(bar.value() + direction * bar.pageStep() * 4 // 5)
