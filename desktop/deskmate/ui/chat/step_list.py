"""The finished steps of the latest turn: the last few while it runs, and all of them on request."""

import time

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from deskmate.agent.transcript import events
from deskmate.formatting import format_count
from deskmate.ui import theme
from deskmate.ui.chat.cards.collapsible import Collapsible, SummaryLine
from deskmate.ui.editor.widget.code_editor import CodeEditor
from deskmate.ui.widgets import ElidedLabel, IconLabel, format_caption, make_column, make_frame, make_row
from deskmate.ui.widgets.durations import format_duration

_RECENT_COUNT = 3


class StepList(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.finished: list[str] = []
        self._step = ""
        self._turn_start_time = self._step_start_time = 0.0
        self.summary = Collapsible(SummaryLine("list", "Steps"), self._create_full_list)
        self.summary.line.title.setProperty("role", "caption")
        self._labels = [
            ElidedLabel(role="caption", mode=Qt.TextElideMode.ElideRight) for _ in range(_RECENT_COUNT)
        ]
        self._rows = [
            make_frame(make_row(IconLabel("check", "faint", theme.M), x, None)) for x in self._labels
        ]
        self.setLayout(make_column(self.summary, *self._rows, spacing=2))
        self.summary.line.toggled.connect(self._update_rows)
        self.hide()

    def handle_event(self, event: events.Event) -> None:
        match event:
            case events.TurnStarted() | events.BranchChanged():
                self.finished, self._step, self._turn_start_time = [], "", time.monotonic()
            case events.StepStarted(text) if text != self._step:
                self._finish_step()
                self._step, self._step_start_time = text, time.monotonic()
            case events.TurnEnded(outcome):
                self._finish_step("" if outcome == "done" else f" ({outcome})")
            case _:
                return
        seconds = 0 if self._step else round(time.monotonic() - self._turn_start_time)
        self.summary.line.title.setText(format_count(len(self.finished), "step") + _format_suffix(seconds))
        self._update_rows()

    def _finish_step(self, suffix: str = "") -> None:
        if self._step:
            seconds = round(time.monotonic() - self._step_start_time)
            self.finished.append(f"{format_caption(self._step, 200)}{suffix}{_format_suffix(seconds)}")
        self._step = ""

    def _update_rows(self) -> None:
        recent = self.finished[-_RECENT_COUNT:] if self._step else []
        has_summary = len(self.finished) > max(len(recent), 1)
        is_expanded = has_summary and self.summary.line.isChecked()
        self.summary.setVisible(has_summary)
        for index, (row, label) in enumerate(zip(self._rows, self._labels, strict=True)):
            label.setText(recent[index] if index < len(recent) else "")
            row.setVisible(index < len(recent) and not is_expanded)
        if isinstance(self.summary.body, CodeEditor):
            self.summary.body.set_text("\n".join(self.finished))
        self.setVisible(has_summary or bool(recent))

    def _create_full_list(self) -> QWidget:
        return CodeEditor("\n".join(self.finished), name="Steps", max_lines=10, mono=False)


def _format_suffix(seconds: int) -> str:
    return f" · {format_duration(seconds)}" if seconds else ""
