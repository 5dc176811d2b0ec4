"""A conversation's entries as rows, followed by the streaming step and pending requests."""

from PySide6.QtCore import QTimer
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QWidget

from deskmate.agent.transcript import events
from deskmate.agent.transcript.cards import RunCard
from deskmate.agent.transcript.entries import Entry, ModelReply, PlanProposal, ToolResult
from deskmate.agent.transcript.plans import split_plan
from deskmate.execution.spec import CodeRun
from deskmate.ui import theme
from deskmate.ui.chat.cards.code_preview import CodePreview
from deskmate.ui.chat.cards.permission_view import PermissionView
from deskmate.ui.chat.cards.run_controls import RunControls
from deskmate.ui.chat.cards.run_view import RunView
from deskmate.ui.chat.cards.verification_cards import VerificationRequestView
from deskmate.ui.chat.context import ChatContext
from deskmate.ui.chat.controls import discard_widget
from deskmate.ui.chat.messages import (
    EntryRow,
    ReplyRow,
    create_row,
    create_step_menu,
    requests_revision,
    starts_reply,
)
from deskmate.ui.chat.virtual_list import VirtualList
from deskmate.ui.widgets import make_icon_button

_DOUBLE_CLICK_MS = 500

type _LiveCard = RunView | PermissionView | VerificationRequestView


def _hide_plan_list(row: QWidget | None) -> None:
    """Remove the steps from a reply, because the card below it shows them."""
    if isinstance(row, ReplyRow):
        row.body.set_text(split_plan(row.body.text)[1])


class TranscriptView(VirtualList):
    def __init__(self, context: ChatContext) -> None:
        super().__init__(self._create_entry_row)
        self._context, self._conversation = context, context.conversation
        self._entries = list(self._conversation.entries)
        self._live_row: EntryRow | None = None  # the current step, which has no entry yet
        self._live_card: _LiveCard | None = None
        self._preview: tuple[EntryRow, CodePreview] | None = None
        self._offers: list[RunView] = []
        self.setAccessibleName("Conversation")
        self.latest_button = make_icon_button("arrow-down", "Go to the latest message", self.scroll_to_end)
        self.latest_button.setObjectName("latest")
        self.latest_button.setParent(self)
        self.latest_button.hide()
        self.following_changed.connect(self.latest_button.setHidden)
        self._debounce_timer = QTimer(self, singleShot=True, interval=_DOUBLE_CLICK_MS)
        context.decided.connect(self._debounce_timer.start)
        self.reset_rows(len(self._entries))

    @property
    def pending_request(self) -> RunControls | PermissionView | VerificationRequestView | None:
        """The model's request awaiting approval, or else the latest run that the user selected."""
        card = self._live_card or (self._offers[-1] if self._offers else None)
        return card.controls if isinstance(card, RunView) else card

    def handle_event(self, event: events.Event) -> None:
        self._update_preview(event)
        match event:
            case events.EntryAdded(entry):
                self._add_entry(entry)
            case events.BranchChanged():
                self._change_branch()
            case events.TextReceived(text):
                self._ensure_reply_row().add_text(text)
            case events.ThinkingReceived(text):
                self._ensure_reply_row().add_thinking(text)
            case events.RunRequested(_, run, plan, decision):
                self._ensure_run_view(run).request_approval(plan, decision)
                self._debounce_request()
            case events.RunStarted(_, run, plan, options):
                self._ensure_run_view(run).start(run, plan, options)
            case events.RunOutput(_, text) if isinstance(self._live_card, RunView):
                self._live_card.add_output(text)
            case events.PermissionRequested():
                self._show_card(PermissionView(self._context, event))
                self._debounce_request()
            case events.VerificationRequested():
                self._show_card(view := VerificationRequestView(self._context, event))
                view.resolved.connect(lambda: self._set_live_row(None))  # no tool result replaces this card
                self._debounce_request()
            case events.WaitStarted() if isinstance(self._live_row, ReplyRow):
                self._set_live_row(None)  # the request is being retried
            case events.TurnEnded():
                self._set_live_row(None)

    async def offer_run(self, run: CodeRun) -> None:
        """Add a card from which the user can start `run`."""
        plan = await self._conversation.plan_run(run)
        view = RunView(self._context, run)
        row = EntryRow(self._context, view)

        def dismiss() -> None:
            self._offers.remove(view)
            discard_widget(row)

        view.offer(plan, dismiss)
        self._offers.append(view)
        self.live.addWidget(row)
        self.scroll_to_end()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        size = self.latest_button.sizeHint()
        self.latest_button.move((self.width() - size.width()) // 2, self.height() - size.height() - theme.S)

    def _update_preview(self, event: events.Event) -> None:
        match event:
            case events.CodeReceived(text) if self._preview:
                self._preview[1].add_code(text)
            case events.CodeStarted():
                if not self._preview:
                    preview = CodePreview()
                    self._preview = EntryRow(self._context, preview), preview
                    self.live.insertWidget(int(bool(self._live_row)), self._preview[0])
                self._preview[1].start_block(event)
            # A candidate stays in view while it is tested.
            case events.EntryAdded(ModelReply()) | events.TextReceived() | events.TurnEnded() if (
                self._preview
            ):
                discard_widget(self._preview[0])
                self._preview = None

    def _create_entry_row(self, index: int) -> QWidget:
        entry = self._entries[index]
        row = create_row(self._entries, index, self._context)
        if any(isinstance(each, PlanProposal) for each in self._entries[index + 1 : index + 2]):
            _hide_plan_list(row)
        return self._add_branch_controls(row, entry)

    def _add_branch_controls(self, row: EntryRow, entry: Entry) -> EntryRow:
        if len(self._conversation.get_sibling_ids(entry)) > 1:
            row.show_branches(entry)
        return row

    def _add_entry(self, entry: Entry) -> None:
        previous = self.rows[-1] if self.rows and self.end_index == self.row_count else None
        if requests_revision(entry) and isinstance(previous, ReplyRow):
            previous.collapse_as_draft()
        if isinstance(entry, PlanProposal):
            _hide_plan_list(previous)
        self._entries.append(entry)
        row, card = self._live_row, self._live_card
        match entry:
            case ModelReply() if isinstance(row, ReplyRow):
                row.finish(entry)
            case ToolResult(card=RunCard() as result) if isinstance(card, RunView):
                card.finish(result, create_step_menu(entry, self._context))
            case _:
                # Accepting a change adds a notice during a step; the live row must remain.
                if isinstance(entry, ToolResult):
                    self._set_live_row(None)
                return self.append_row()
        assert row is not None
        self._live_row = self._live_card = None
        return self.append_row(self._add_branch_controls(row, entry))

    def _change_branch(self) -> None:
        old_entries, self._entries = self._entries, list(self._conversation.entries)
        pairs = enumerate(zip(old_entries, self._entries, strict=False))
        fork_index = next((index for index, (old, new) in pairs if old.id != new.id), None)
        self.reset_rows(len(self._entries), fork_index)

    def _debounce_request(self) -> None:
        """Disable a new request briefly, so that the second click of a double click cannot answer it."""
        if self._debounce_timer.isActive() and (request := self.pending_request):
            request.setEnabled(False)
            QTimer.singleShot(_DOUBLE_CLICK_MS, request, lambda: request.setEnabled(True))

    def _set_live_row(self, row: EntryRow | None) -> None:
        if self._live_row:
            discard_widget(self._live_row)
        self._live_row, self._live_card = row, None
        if row:
            self.live.insertWidget(0, row)

    def _show_card(self, card: _LiveCard) -> None:
        self._set_live_row(EntryRow(self._context, card))
        self._live_card = card
        if self._preview:  # the candidate precedes the request to test it
            self.live.removeWidget(self._preview[0])
            self.live.insertWidget(0, self._preview[0])

    def _ensure_reply_row(self) -> ReplyRow:
        if not isinstance(row := self._live_row, ReplyRow):
            name = self._conversation.services.model_name or "Model"
            row = ReplyRow(self._context, name if starts_reply(self._entries, self.row_count) else "")
            self._set_live_row(row)
        return row

    def _ensure_run_view(self, run: CodeRun) -> RunView:
        if not isinstance(view := self._live_card, RunView):
            self._show_card(view := RunView(self._context, run))
        return view
