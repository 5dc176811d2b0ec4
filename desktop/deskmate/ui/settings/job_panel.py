"""Run one installation job at a time and show its progress and result."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QProgressBar, QWidget

from deskmate.errors import DeskmateError
from deskmate.llm.setup.progress import Progress
from deskmate.ui.widgets.banners import Banner, show_toast
from deskmate.ui.widgets.buttons import make_button
from deskmate.ui.widgets.durations import format_time_left
from deskmate.ui.widgets.labels import ElidedLabel, make_label
from deskmate.ui.widgets.layouts import make_column, make_frame, make_row
from deskmate.ui.widgets.tasks import spawn_task

MIN_SAMPLE_SECONDS = 3  # before the transfer rate is meaningful
# Returns the message to show, or an empty string.
type Job = Callable[[], Awaitable[str]]


class JobPanel(QWidget):
    busy_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._task: asyncio.Task[None] | None = None
        self._last_job: tuple[str, Job] | None = None
        self._step_start = Progress(""), 0.0
        self.title, self.step = ElidedLabel("", "strong"), make_label("", "caption")
        self.bar = QProgressBar()
        self.cancel_button = make_button("Cancel", self._cancel_job)
        self.resume_button = make_button("Resume", self._resume_job)
        progress = make_column(make_row(self.title, None, self.step), self.bar)
        self._running = make_frame(make_row(progress, self.cancel_button))
        self.outcome = Banner("", "info", self.resume_button)
        self.setLayout(make_column(self._running, self.outcome))
        self._running.hide()
        self.hide()

    @property
    def busy(self) -> bool:
        return self._task is not None

    def start_job(self, title: str, job: Job) -> None:
        if self.busy:
            return
        self._last_job = title, job
        self.title.setText(title)
        self.show_progress(Progress(""))
        self.outcome.set_message("")
        self._running.show()
        self.show()
        self._task = spawn_task(self._run_job(job), self)
        self.busy_changed.emit()

    def show_progress(self, progress: Progress) -> None:
        first, started_at = self._step_start
        if (progress.step, progress.total) != (first.step, first.total) or not first.completed:
            # A resumed step starts above zero.
            first, started_at = self._step_start = progress, time.monotonic()
        elapsed, transferred = time.monotonic() - started_at, progress.completed - first.completed
        is_known = elapsed >= MIN_SAMPLE_SECONDS and transferred > 0 and progress.completed < progress.total
        remaining = progress.total - progress.completed
        left = f", {format_time_left(remaining * elapsed / transferred)}" if is_known else ""
        self.step.setText(f"{progress}{left}")
        self.bar.setMaximum(1000 if progress.total else 0)  # bytes would overflow Qt's integers
        self.bar.setValue(1000 * progress.completed // (progress.total or 1))

    async def _run_job(self, job: Job) -> None:
        try:
            self._finish_job(await job(), "success")
        except DeskmateError as error:
            self._finish_job(str(error), "danger", "Try again")
        except Exception:
            self._finish_job("", "danger")
            raise

    def _cancel_job(self) -> None:
        if self._task:
            self._task.cancel()
            text = "Stopped. What was downloaded is kept, so it can go on from there."
            self._finish_job(text, "info", "Resume")

    def _resume_job(self) -> None:
        if self._last_job:
            self.start_job(*self._last_job)

    def _finish_job(self, text: str, tone: str, retry_text: str = "") -> None:
        self._task = None
        self._running.hide()
        self.resume_button.setText(retry_text)
        self.resume_button.setVisible(bool(retry_text))
        self.outcome.set_message(text, tone)
        self.setVisible(bool(text))
        if text and not self.window().isVisible():
            show_toast(text, tone)
        self.busy_changed.emit()
