"""State and signals shared by the rows and cards of one conversation."""

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from deskmate.agent.session.conversation import Conversation
from deskmate.agent.transcript.entries import Entry, UserMessage
from deskmate.execution.spec import CodeRun, RunOptions
from deskmate.ui.chat.markdown.links import LinkHandler


class ChatContext(QObject):
    """Rows call `conversation` directly, and use these signals for actions of the panel."""

    open_location = Signal(str, int)
    open_review = Signal(str)
    open_history = Signal()
    setup_requested = Signal()
    session_requested = Signal(str)
    edit_requested = Signal(UserMessage)
    run_requested = Signal(CodeRun)
    run_started = Signal(CodeRun, RunOptions)
    retry_requested = Signal(object)  # the entry to retry, or None to resume after a failure
    keep_trying_requested = Signal(object)  # a `DraftOffer`
    evidence_changed = Signal()  # or the pending changes that it refers to
    plan_approved = Signal(object)  # a list of `PlanStep`
    plan_changed = Signal()  # another plan, or none, awaits approval
    turn_started = Signal()
    idle_changed = Signal(bool)
    decided = Signal()  # the user approved or declined a request

    def __init__(self, conversation: Conversation, parent: QObject) -> None:
        super().__init__(parent)
        self.conversation = conversation
        self.links = LinkHandler(conversation.workspace, self.open_location.emit)

    def disable_when_busy(self, widget: QWidget) -> QWidget:
        widget.setEnabled(not self.conversation.busy)
        self.idle_changed.connect(widget.setEnabled)
        return widget

    async def fork_session(self, entry: Entry) -> None:
        self.session_requested.emit(await self.conversation.fork(entry))
