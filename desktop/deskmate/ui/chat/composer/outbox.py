"""A session's queue of submitted messages that it has not stored yet."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget
from shiboken6 import isValid

from deskmate.agent.session.conversation import Conversation
from deskmate.agent.transcript import events
from deskmate.agent.transcript.entries import UserMessage
from deskmate.ui import theme
from deskmate.ui.chat.composer.composer import Composer, create_chip
from deskmate.ui.chat.composer.draft import Draft, merge_drafts
from deskmate.ui.chat.controls import clear_layout
from deskmate.ui.widgets import (
    IconLabel,
    format_caption,
    make_column,
    make_icon_button,
    make_label,
    spawn_task,
)

REFLECTION_ROUNDS = 2
_MAX_ROWS = 4


class Outbox(QWidget):
    """Lists queued drafts and sends them in order.
    Unsent drafts are restored to the composer, but only once the session is in the foreground.
    """

    changed = Signal()

    def __init__(self, composer: Composer, is_file: Callable[[str], bool]) -> None:
        super().__init__()
        self._composer, self._is_file = composer, is_file
        self._conversation: Conversation | None = None
        self.queue: list[Draft] = []
        self._sending: Draft | None = None
        self._rows = make_column(spacing=theme.XS)
        self.setLayout(self._rows)
        self._is_foreground, self._is_held = True, False
        self.hide()

    @property
    def unsent(self) -> Draft:
        return merge_drafts(self._sending or Draft(), *self.queue)

    @property
    def reflection_rounds(self) -> int:
        return REFLECTION_ROUNDS if self._composer.reflect_button.isChecked() else 0

    def set_conversation(self, conversation: Conversation) -> None:
        """Drafts that were queued before it opened are sent to it."""
        self._conversation = conversation
        self.send_next()

    def set_foreground(self, is_foreground: bool) -> None:
        self._is_foreground = is_foreground
        if self._is_held:
            self.restore_queue()

    def handle_event(self, event: events.Event) -> None:
        match event:
            case events.EntryAdded(UserMessage()):
                self._sending = None
                self.changed.emit()
            case events.TurnEnded("done"):
                self.send_next()
            case events.TurnEnded():
                self.restore_queue()

    def enqueue(self, draft: Draft) -> None:
        self.queue.append(draft)
        self.send_next()

    def send_next(self) -> None:
        if self.queue and self._conversation and not self._conversation.busy and self._sending is None:
            self._sending = self.queue.pop(0)
            spawn_task(self._send(self._conversation, self._sending))
        self._update_rows()

    def restore_queue(self) -> None:
        self._is_held = not self._is_foreground
        if self.queue and self._is_foreground:
            queue, self.queue = self.queue, []
            self._composer.restore_drafts(*queue)
        self._update_rows()

    async def _send(self, conversation: Conversation, draft: Draft) -> None:
        send = partial(conversation.resend, draft.replaces) if draft.replaces else conversation.send
        try:
            attachments, rounds = draft.get_attachments(self._is_file), self.reflection_rounds
            await send(
                draft.message, attachments=attachments, images=draft.images, reflect=rounds, mode=draft.mode
            )
        finally:
            if self._sending is draft and isValid(self):
                self._sending = None
                self.queue.insert(0, draft)
                self.restore_queue()

    def _restore_draft(self, draft: Draft) -> None:
        self.queue.remove(draft)
        self._composer.restore_drafts(draft)
        self._composer.editor.setFocus()
        self._update_rows()

    def _update_rows(self) -> None:
        clear_layout(self._rows)
        for draft in self.queue[:_MAX_ROWS]:
            back = make_icon_button("edit", "Take back into the prompt", partial(self._restore_draft, draft))
            text = f"Queued: {format_caption(draft.message, 80)}"
            self._rows.addWidget(create_chip(IconLabel("clock"), text, back))
        if len(self.queue) > _MAX_ROWS:
            self._rows.addWidget(make_label(f"and {len(self.queue) - _MAX_ROWS} more", "caption"))
        self.setVisible(bool(self.queue))
        self.changed.emit()
