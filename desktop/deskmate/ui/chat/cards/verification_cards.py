"""The cards of verification: its approval, the evidence, and a draft that failed."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QWidget

from deskmate.agent.transcript.entries import DraftOffer, Evidence
from deskmate.agent.transcript.events import VerificationDecision, VerificationRequested
from deskmate.control_characters import escape_controls
from deskmate.ui import theme
from deskmate.ui.chat.context import ChatContext
from deskmate.ui.chat.controls import APPROVE_KEYS, DECLINE_KEYS, create_decision_button
from deskmate.ui.editor.widget.code_editor import CodeEditor
from deskmate.ui.review.evidence import EvidenceBanner
from deskmate.ui.widgets.buttons import make_button
from deskmate.ui.widgets.labels import ElidedLabel, IconLabel, make_label
from deskmate.ui.widgets.layouts import make_column, make_frame, make_row
from deskmate.ui.widgets.tasks import spawn_task


class VerificationRequestView(QFrame):
    resolved = Signal()

    def __init__(self, context: ChatContext, request: VerificationRequested) -> None:
        super().__init__()
        self._context = context
        self.decision = request.decision
        self.setProperty("role", "card")
        self.setProperty("asking", True)
        heading = make_row(IconLabel("play", "warning"), ElidedLabel("Test the changes?", "strong"), None)
        self.always_button = make_button("Always in this project", partial(self._resolve_request, "always"))
        buttons = make_row(
            create_decision_button("For this turn", self.approve, APPROVE_KEYS, kind="primary"),
            create_decision_button("Decline", self.decline, DECLINE_KEYS),
            None,
        )
        code, limits = CodeEditor(request.code, "shell"), make_label(request.description, "muted", wrap=True)
        self.setLayout(
            make_column(heading, code, limits, buttons, make_row(self.always_button, None), margin=theme.M)
        )

    def approve(self) -> None:
        self._resolve_request("turn")

    def decline(self) -> None:
        self._resolve_request("declined")

    def _resolve_request(self, decision: VerificationDecision) -> None:
        if not self.decision.done():
            self.decision.set_result(decision)
            self._context.decided.emit()
            self.resolved.emit()


class EvidenceView(QFrame):
    def __init__(self, evidence: Evidence, context: ChatContext) -> None:
        super().__init__()
        self._evidence, self._conversation = evidence, context.conversation
        self.run_button = make_button("Run", self._run_checks, icon="play")
        self.banner = EvidenceBanner("", "info", context.disable_when_busy(self.run_button))
        failure = [CodeEditor(evidence.failure, name="Failure", max_lines=8)] if evidence.failure else []
        self.setLayout(make_column(self.banner, *failure))
        context.evidence_changed.connect(self._update_banner)
        self._update_banner()

    def _run_checks(self) -> None:
        spawn_task(self._conversation.run_checks())  # without an owner: the row may be scrolled away

    def _update_banner(self) -> None:
        conversation, evidence = self._conversation, self._evidence
        is_latest = bool(conversation.workspace.revision) and conversation.evidence == evidence
        self.banner.show_evidence(evidence, conversation.is_stale(evidence))
        self.run_button.setVisible(is_latest and bool(evidence.commands))


def create_draft_card(draft: DraftOffer, context: ChatContext) -> QWidget:
    async def take_draft() -> None:
        await context.conversation.take_draft(draft)
        context.open_review.emit("")

    heading = make_row(IconLabel("warning", "warning"), ElidedLabel("Draft, not proposed", "strong"), None)
    patch = CodeEditor(draft.patch, "diff", name="Draft", max_lines=20)
    summary = make_label(escape_controls(f"It failed verification: {draft.summary}."), "muted", wrap=True)
    buttons = make_row(
        context.disable_when_busy(make_button("Take it", take_draft)),
        context.disable_when_busy(
            make_button("Keep trying", lambda: context.keep_trying_requested.emit(draft), icon="refresh")
        ),
        None,
    )
    failure = CodeEditor(draft.failure, name="Failure", max_lines=8)
    return make_frame(make_column(heading, patch, summary, failure, buttons, margin=theme.M), "card")
