"""The approval card for reading a secret file or calling a tool whose effects are not reviewed."""

from PySide6.QtWidgets import QFrame

from deskmate.agent.transcript.events import PermissionRequested
from deskmate.control_characters import escape_controls
from deskmate.ui import theme
from deskmate.ui.chat.context import ChatContext
from deskmate.ui.chat.controls import APPROVE_KEYS, DECLINE_KEYS, create_decision_button
from deskmate.ui.editor.widget.code_editor import CodeEditor
from deskmate.ui.widgets import ElidedLabel, IconLabel, format_caption, make_column, make_row


class PermissionView(QFrame):
    def __init__(self, context: ChatContext, request: PermissionRequested) -> None:
        super().__init__()
        self._context, self._granted = context, request.granted
        self.setProperty("role", "card")
        self.setProperty("asking", True)
        is_secret = request.subject == "secret"
        title = "Share a secret file?" if is_secret else f"Call {format_caption(request.call.name, 60)}?"
        icon = {"secret": "lock", "server": "plug", "tool": "tool"}[request.subject]
        heading = make_row(IconLabel(icon, "warning"), ElidedLabel(title, "strong"), None)
        question = CodeEditor(escape_controls(request.question), name="Question", mono=False)
        self.allow_button = create_decision_button("Allow", self.approve, APPROVE_KEYS, kind="primary")
        decline_button = create_decision_button("Decline", self.decline, DECLINE_KEYS)
        buttons = make_row(self.allow_button, decline_button, None)
        self.setLayout(make_column(heading, question, buttons, margin=theme.M))

    def approve(self) -> None:
        self._resolve_request(True)

    def decline(self) -> None:
        self._resolve_request(False)

    def _resolve_request(self, granted: bool) -> None:
        if not self._granted.done():
            self._granted.set_result(granted)
            self._context.decided.emit()
            self.hide()
