"""The widgets of one open conversation. They follow its events, also while they are hidden."""

from collections.abc import Callable

from PySide6.QtWidgets import QWidget

from deskmate.agent.session.conversation import Conversation
from deskmate.agent.transcript import events
from deskmate.agent.transcript.entries import Evidence, FrameChange, PlanProposal, UserMessage
from deskmate.ui import theme
from deskmate.ui.chat.composer.outbox import Outbox
from deskmate.ui.chat.context import ChatContext
from deskmate.ui.chat.starters import create_starters
from deskmate.ui.chat.status_line import StatusLine
from deskmate.ui.chat.transcript import TranscriptView
from deskmate.ui.chat.virtual_list import MAX_WIDTH
from deskmate.ui.widgets import (
    ElidedLabel,
    IconLabel,
    format_caption,
    make_column,
    make_frame,
    make_row,
    spawn_task,
)
lazy from deskmate.ui.chat.step_list import StepList


class ConversationPage(QWidget):
    def __init__(self, conversation: Conversation, outbox: Outbox, start: Callable[[str], None]) -> None:
        super().__init__()
        self.outbox, self.status_line = outbox, StatusLine()
        self.steps: StepList | None = None  # created by the first turn, so that a session opens faster
        self.conversation = conversation
        self.context = ChatContext(conversation, self)
        self.transcript = TranscriptView(self.context)
        self.starters = create_starters(conversation.assistant, start)
        self.breadcrumb = ElidedLabel(role="muted")
        bar = make_row(IconLabel("branch"), self.breadcrumb, None, margin=theme.S)
        self._frames_bar = make_frame(bar, "bar")
        self._footer_layout = column = make_column(self.status_line, outbox, spacing=theme.XS)
        column.setContentsMargins(theme.M, theme.XS, theme.M, 0)
        footer = make_frame(column)
        footer.setMaximumWidth(theme.scale_length(MAX_WIDTH))
        layout = make_column(self._frames_bar, spacing=0)
        layout.addWidget(self.starters, 1)
        layout.addWidget(self.transcript, 1)
        layout.addLayout(make_row(footer))
        self.setLayout(layout)
        self.status_line.set_status("Working" if conversation.busy else "")
        self.context.run_requested.connect(lambda run: spawn_task(self.transcript.offer_run(run), self))
        self.context.run_started.connect(lambda run, options: spawn_task(conversation.run_code(run, options)))
        self._show_transcript(bool(conversation.entries))
        self._update_breadcrumb()

    def handle_event(self, event: events.Event) -> None:
        self.transcript.handle_event(event)
        if self.steps is None and isinstance(event, events.TurnStarted):
            self.steps = StepList()
            self._footer_layout.insertWidget(0, self.steps)
        if self.steps:
            self.steps.handle_event(event)
        self.status_line.handle_event(event)
        self.outbox.handle_event(event)
        if isinstance(event, events.TurnStarted | events.EntryAdded):
            self._show_transcript(True)
        match event:
            case events.TurnStarted():
                self.context.turn_started.emit()
                self.context.idle_changed.emit(False)
            case events.TurnEnded():
                self.context.idle_changed.emit(True)
            case events.RevisionChanged() | events.EntryAdded(Evidence()):
                self.context.evidence_changed.emit()
            case events.EntryAdded(UserMessage() | PlanProposal()):
                self.context.plan_changed.emit()
            case events.EntryAdded(FrameChange()) | events.BranchChanged():
                self._update_breadcrumb()

    def _show_transcript(self, is_visible: bool) -> None:
        self.starters.setVisible(not is_visible)
        self.transcript.setVisible(is_visible)

    def _update_breadcrumb(self) -> None:
        titles = [format_caption(frame.title, 60) for frame in self.conversation.frames]
        names = [self.conversation.assistant.name, *titles]
        self.breadcrumb.setText(" \N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} ".join(names))
        self._frames_bar.setVisible(bool(titles))
