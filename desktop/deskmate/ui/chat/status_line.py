"""The turn's status and its elapsed or remaining time, above the composer."""

import asyncio
import time

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QWidget

from deskmate.agent.session.conversation import Conversation
from deskmate.agent.transcript import events
from deskmate.agent.transcript.entries import ToolResult
from deskmate.ui import theme
from deskmate.ui.widgets import ElidedLabel, IconLabel, format_caption, make_label, make_row, spawn_task
from deskmate.ui.widgets.durations import format_duration, format_time_left

AWAITING_APPROVAL = "Waiting for your approval"
_SHOW_DELAY_SECONDS = 0.5


class StatusLine(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.reason = ElidedLabel(role="caption", mode=Qt.TextElideMode.ElideRight)
        self.clock = make_label(role="caption")
        self._step = ""
        self._start_time = 0.0
        self._expected_seconds: float | None = None
        self._timer = QTimer(self, interval=1000)
        self._timer.timeout.connect(self._update_clock)
        self.setLayout(make_row(IconLabel("circle-dot", "accent", theme.M), self.reason, self.clock, None))
        self.hide()

    def handle_event(self, event: events.Event) -> None:
        match event:
            case events.TurnStarted() | events.StepStarted():
                self._step = format_caption(event.text, 200) if isinstance(event, events.StepStarted) else ""
                self.show_step()
            case events.WaitStarted(reason, seconds):
                self.show_step(reason, seconds)
            case events.ThinkingReceived():
                self.show_step("Thinking")
            case events.TextReceived():
                self.show_step("Writing")
            case events.CodeStarted(tool=tool):
                self.show_step("Writing" if tool else "")
            case events.RunRequested() | events.PermissionRequested() | events.VerificationRequested():
                self.set_status(AWAITING_APPROVAL)
            case events.RunStarted():
                self.set_status("Running the code")
            case events.EntryAdded(ToolResult()):
                self.show_step()
            case events.TurnEnded():
                self.set_status("")

    def show_step(self, detail: str = "", expected_seconds: float | None = None) -> None:
        self.set_status(" · ".join(filter(None, (self._step, detail))) or "Working", expected_seconds)

    def set_status(self, reason: str, expected_seconds: float | None = None) -> None:
        if reason == self.reason.text() and expected_seconds is None:
            return
        self.reason.setText(reason)
        self._start_time, self._expected_seconds = time.monotonic(), expected_seconds
        self.setVisible(bool(reason))
        if reason in ("", AWAITING_APPROVAL):
            self._timer.stop()
        else:
            self._timer.start()
        self._update_clock()

    async def warm_model(self, conversation: Conversation, model: str) -> None:
        """Warm up `model`. After `_SHOW_DELAY_SECONDS`, show the previous load time as an estimate."""
        settings, key, reason = conversation.services.settings, f"load_seconds.{model}", f"Loading {model}"
        task = spawn_task(conversation.warm_up(), self)
        await asyncio.wait([task], timeout=_SHOW_DELAY_SECONDS)
        if task.done() or conversation.busy:
            return
        self.set_status(reason, settings.get(key))
        await asyncio.wait([task])
        if self.reason.text() == reason:  # otherwise a turn has replaced the status
            elapsed = time.monotonic() - self._start_time
            self.set_status("")
            await asyncio.to_thread(settings.set, key, elapsed)

    def _update_clock(self) -> None:
        elapsed = time.monotonic() - self._start_time
        if self._expected_seconds and self._expected_seconds >= 2 and elapsed < self._expected_seconds:
            self.clock.setText(format_time_left(self._expected_seconds - elapsed))
        else:
            self.clock.setText(format_duration(round(elapsed)) if elapsed > 1.5 else "")
