"""The card of a plan: editable while it awaits approval, and collapsed afterwards."""

import asyncio
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QPlainTextEdit, QWidget

from deskmate.agent.transcript.entries import PlanProposal, PlanStep
from deskmate.agent.transcript.plans import format_plan
from deskmate.formatting import format_count
from deskmate.ui import theme
from deskmate.ui.chat.cards.collapsible import Collapsible, SummaryLine
from deskmate.ui.chat.context import ChatContext
from deskmate.ui.chat.controls import clear_layout, discard_widget
from deskmate.ui.editor.widget.code_editor import CodeEditor, fit_height, get_raw_text
from deskmate.ui.widgets import (
    ElidedLabel,
    IconLabel,
    format_caption,
    make_button,
    make_column,
    make_frame,
    make_icon_button,
    make_label,
    make_row,
    spawn_task,
)

_EDITS_KEY = "plan_edits"  # of the session, so that edits outlast this widget and the process


class PlanView(QWidget):
    def __init__(self, plan: PlanProposal, context: ChatContext) -> None:
        super().__init__()
        self._plan, self._context = plan, context
        self.editor: PlanEditor | None = None
        self._box = make_column()
        self.setLayout(self._box)
        context.plan_changed.connect(self._update_card)
        self._update_card()

    def _update_card(self) -> None:
        is_open = self._context.conversation.open_plan == self._plan
        if self._box.count() and is_open == bool(self.editor):
            return
        clear_layout(self._box)
        self.editor = PlanEditor(self._plan, self._context) if is_open else None
        self._box.addWidget(self.editor or self._create_summary())

    def _create_summary(self) -> QWidget:
        line = SummaryLine("plan", "Proposed plan", format_count(len(self._plan.steps), "step"))
        return Collapsible(line, lambda: CodeEditor(format_plan(self._plan.steps), name="Plan", mono=False))


class PlanEditor(QFrame):
    def __init__(self, plan: PlanProposal, context: ChatContext) -> None:
        super().__init__()
        self._plan, self._context = plan, context
        self._save_lock = asyncio.Lock()
        self.setProperty("role", "card")
        self.setProperty("asking", True)
        self.rows: list[_StepRow] = []
        self._column = make_column(spacing=theme.S)
        self.approve_button = make_button("Carry out the plan", self._approve, kind="primary")
        context.idle_changed.connect(self._update_rows)
        heading = make_row(IconLabel("plan", "accent"), ElidedLabel("Plan", "strong"), None)
        buttons = make_row(self.approve_button, make_button("Add a step", self._add_step, icon="add"), None)
        self.setLayout(make_column(heading, self._column, buttons, margin=theme.M))
        self.setEnabled(False)  # until all steps are shown
        spawn_task(self._load_rows(), self)

    @property
    def steps(self) -> list[PlanStep]:
        return [self._find_step(row.text) for row in self.rows if row.text]

    async def _load_rows(self) -> None:
        """Yield to the event loop after each row, because styling it is slow."""
        plan, edits = (
            self._plan,
            await asyncio.to_thread(self._context.conversation.settings.get, _EDITS_KEY, {}),
        )
        for text in edits["texts"] if edits.get("id") == plan.id else [step.text for step in plan.steps]:
            self._append_row(text)
            self.rows[-1].show_details(len(self.rows), self._find_step(text.strip()))
            await asyncio.sleep(0.001)
        self._update_rows()
        self.setEnabled(True)

    def _find_step(self, text: str) -> PlanStep:
        return next((step for step in self._plan.steps if step.text.strip() == text), PlanStep(text))

    def _append_row(self, text: str) -> None:
        row = _StepRow(text)
        row.field.textChanged.connect(self._handle_edit)
        row.up_button.clicked.connect(partial(self._move_up, row))
        row.remove_button.clicked.connect(partial(self._remove_row, row))
        self.rows.append(row)
        self._column.addWidget(row)

    def _add_step(self) -> None:
        self._append_row("")
        self._update_rows()
        self.rows[-1].field.setFocus()

    def _move_up(self, row: _StepRow) -> None:
        index = self.rows.index(row)
        self.rows.insert(index - 1, self.rows.pop(index))
        self._column.removeWidget(row)
        self._column.insertWidget(index - 1, row)
        row.field.setFocus()
        self._handle_edit()

    def _remove_row(self, row: _StepRow) -> None:
        self.rows.remove(row)
        discard_widget(row)
        self._handle_edit()

    def _handle_edit(self) -> None:
        self._update_rows()
        spawn_task(self._save_edits([row.text for row in self.rows]))

    async def _save_edits(self, texts: list[str]) -> None:
        async with self._save_lock:
            settings = self._context.conversation.settings
            await asyncio.to_thread(settings.set, _EDITS_KEY, {"id": self._plan.id, "texts": texts})

    def _update_rows(self) -> None:
        for number, row in enumerate(self.rows, 1):
            row.show_details(number, self._find_step(row.text))
        self.approve_button.setEnabled(bool(self.steps) and not self._context.conversation.busy)

    def _approve(self) -> None:
        self._context.plan_approved.emit(self.steps)


class _StepField(QPlainTextEdit):
    def __init__(self, text: str) -> None:
        super().__init__(text, tabChangesFocus=True, placeholderText="What to do, and where")
        self.setProperty("kind", "flat")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.document().setDocumentMargin(1)
        self.textChanged.connect(self._fit_height)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_height()

    def _fit_height(self) -> None:
        fit_height(self, 1, 20)


class _StepRow(QWidget):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.field = _StepField(text)
        self._initial = text.strip(), get_raw_text(self.field)  # the widget normalizes line separators
        self.number, self.detail = make_label(role="muted"), ElidedLabel(role="caption")
        self.up_button = make_icon_button("arrow-up", "Move the step up")
        self.remove_button = make_icon_button("close", "Remove the step")
        frame = make_frame(make_column(self.field, margin=theme.XS), "chip")
        line = make_row(self.number, frame, self.up_button, self.remove_button, spacing=theme.XS)
        self.detail.setContentsMargins(theme.XL, 0, 0, 0)
        self.setLayout(make_column(line, self.detail, spacing=2))

    @property
    def text(self) -> str:
        text = get_raw_text(self.field)
        return self._initial[0] if text == self._initial[1] else text.strip()

    def show_details(self, number: int, step: PlanStep) -> None:
        self.number.setText(f"{number}.")
        self.field.setAccessibleName(f"Step {number}")
        self.up_button.setEnabled(number > 1)
        parts = filter(None, (step.action.capitalize(), step.symbol, step.path))
        self.detail.setText(format_caption(" · ".join(parts), 200))
        self.detail.setVisible(bool(step.action))
