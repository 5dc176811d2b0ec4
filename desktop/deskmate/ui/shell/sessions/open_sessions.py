"""The sessions that are open in a window, and the attention that the others need."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from PySide6.QtCore import QObject, Signal

from deskmate.agent.session.conversation import Conversation
from deskmate.agent.session.services import ProjectServices
from deskmate.agent.transcript import events
from deskmate.agent.transcript.entries import PlanProposal
from deskmate.ui.chat.panel import ChatPanel
from deskmate.ui.widgets.tasks import spawn_task

type Attention = Literal["approval", "plan", "review", "error", "stopped", "unread"]

_SETTING = "attention"
_RELEASE_DELAY_SECONDS = 0.1  # a review comment starts its own turn just after the running one ends


@dataclass
class _OpenSession:
    conversation: Conversation
    unsubscribe: Callable[[], None]
    step: str = ""
    request: asyncio.Future[Any] | None = None  # the latest approval request


class OpenSessions(QObject):
    """A session in the background stays open while it has work, and then releases its lock."""

    changed = Signal()
    attention_needed = Signal(str, str)  # the id of a session in the background, and its `Attention`

    def __init__(self, services: ProjectServices, chat: ChatPanel, parent: QObject) -> None:
        super().__init__(parent)
        self._services, self._chat = services, chat
        self._sessions: dict[str, _OpenSession] = {}
        self._current_id = ""
        self._unseen: dict[str, Attention] = services.project_settings.get(_SETTING, {})
        self._save_lock = asyncio.Lock()
        self.lock = asyncio.Lock()  # held while a session opens or closes

    @property
    def running_ids(self) -> list[str]:
        """The sessions in the background that are working, and need nothing from the user."""
        busy_ids = (key for key, session in self._sessions.items() if session.conversation.busy)
        return [key for key in busy_ids if key != self._current_id and not self.get_attention(key)]

    @property
    def attention_ids(self) -> list[str]:
        """Those that block a turn come first."""
        keys = dict.fromkeys([*self._sessions, *self._unseen])
        ids = [key for key in keys if key != self._current_id and self.get_attention(key)]
        return sorted(ids, key=lambda key: self.get_attention(key) != "approval")

    def get_conversation(self, session_id: str | None) -> Conversation | None:
        session = self._sessions.get(session_id or "")
        return session.conversation if session else None

    def get_step(self, session_id: str) -> str | None:
        """Return the name of the current step, or None if the session is not running."""
        session = self._sessions.get(session_id)
        return session.step if session and session.conversation.busy else None

    def get_attention(self, session_id: str) -> Attention | None:
        if (session := self._sessions.get(session_id)) and session.conversation.busy:
            return "approval" if session.request and not session.request.done() else None
        return self._unseen.get(session_id)

    async def set_current(self, conversation: Conversation) -> None:
        """The caller holds `lock`, and has passed `conversation` to the chat."""
        if conversation.id not in self._sessions:
            unsubscribe = conversation.subscribe(partial(self._handle_event, conversation.id))
            self._sessions[conversation.id] = _OpenSession(conversation, unsubscribe)
        self._current_id = conversation.id
        self._set_unseen(conversation.id, None)
        await self._release_idle()

    async def close_session(self, session_id: str) -> None:
        """Stop and close a session in the background, and forget its attention."""
        async with self.lock:
            if session_id in self._sessions:
                await self._release(session_id)
            self._set_unseen(session_id, None)

    async def aclose(self) -> None:
        """Record the background turns that the closing window stops."""
        for session_id, session in self._sessions.items():
            session.unsubscribe()
            if session.conversation.busy and session_id != self._current_id:
                self._unseen[session_id] = "stopped"
        async with self.lock:  # a release in progress completes first
            self._sessions.clear()
        await self._save_unseen()

    def _handle_event(self, session_id: str, event: events.Event) -> None:
        session = self._sessions[session_id]
        attention: Attention | None = None
        match event:
            case events.TurnStarted():
                session.step = ""
            case events.StepStarted(text):
                session.step = text
            case events.RunRequested(decision=request) | events.VerificationRequested(decision=request):
                attention = self._track_request(session, request)
            case events.PermissionRequested(granted=request):
                attention = self._track_request(session, request)
            case events.TurnEnded() if session_id != self._current_id:
                attention = _classify_outcome(session.conversation, event)
                self._set_unseen(session_id, attention)
                spawn_task(self._release_later(), self)
            case events.TurnEnded():
                pass
            case _:
                return
        self.changed.emit()
        if attention and session_id != self._current_id:
            self.attention_needed.emit(session_id, attention)

    def _track_request(self, session: _OpenSession, request: asyncio.Future[Any]) -> Attention:
        session.request = request
        request.add_done_callback(lambda _: self.changed.emit() if self._sessions else None)
        return "approval"

    def _set_unseen(self, session_id: str, attention: Attention | None) -> None:
        if self._unseen.pop(session_id, None) or attention:
            self._unseen |= {session_id: attention} if attention else {}
            spawn_task(self._save_unseen(), self)
        self.changed.emit()

    async def _save_unseen(self) -> None:
        async with self._save_lock:
            await asyncio.to_thread(self._services.project_settings.set, _SETTING, dict(self._unseen))

    async def _release_later(self) -> None:
        await asyncio.sleep(_RELEASE_DELAY_SECONDS)
        async with self.lock:
            await self._release_idle()

    async def _release_idle(self) -> None:
        for session_id, session in list(self._sessions.items()):
            has_work = session.conversation.busy or self._chat.has_queue(session_id)
            if session_id != self._current_id and not has_work:
                await self._release(session_id)

    async def _release(self, session_id: str) -> None:
        session = self._sessions.pop(session_id)
        session.unsubscribe()
        self._chat.remove_page(session_id)
        await session.conversation.aclose()


def _classify_outcome(conversation: Conversation, ended: events.TurnEnded) -> Attention | None:
    if ended.outcome != "done":
        return "error" if ended.outcome == "failed" else None
    if conversation.entries and isinstance(conversation.entries[-1], PlanProposal):
        return "plan"
    return "review" if conversation.workspace.revision else "unread"
