"""The card of a code run: approval, output and file effects."""

import asyncio
from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QFrame, QWidget

from deskmate.agent.transcript.cards import RunCard
from deskmate.agent.transcript.events import RunDecision
from deskmate.directories import get_session_data
from deskmate.execution.spec import CodeRun, RunOptions, RunPlan
from deskmate.formatting import format_count
from deskmate.ui import theme
from deskmate.ui.chat.cards.collapsible import Collapsible, SummaryLine
from deskmate.ui.chat.cards.output_view import OutputView
from deskmate.ui.chat.cards.run_controls import RunControls, confirm_direct_run
from deskmate.ui.chat.context import ChatContext
from deskmate.ui.chat.controls import create_copy_button, discard_widget
from deskmate.ui.chat.image_view import ImageView
from deskmate.ui.editor.widget.code_editor import CodeEditor
from deskmate.ui.widgets import (
    Banner,
    ElidedLabel,
    IconLabel,
    escape_tooltip,
    format_caption,
    make_button,
    make_column,
    make_frame,
    make_icon_button,
    make_label,
    make_row,
    make_slot,
    restyle_widget,
)

_LANGUAGE_NAMES = {"python": "Python", "shell": "Shell", "javascript": "JavaScript"}
_STATUS = {"declined": "Declined", "stopped": "Stopped", "failed": "Did not start"}
_PENDING_LINES, _EDITING_LINES, _DONE_LINES = 200, 30, 10  # code awaiting approval should rarely scroll
_MAX_ITEMS = 5


class RunView(QFrame):
    def __init__(self, context: ChatContext, run: CodeRun) -> None:
        super().__init__()
        self._context, self._language = context, run.language
        self.setProperty("role", "card")
        self.code = CodeEditor(run.code, run.language, max_lines=_DONE_LINES)
        self.controls: RunControls | None = None
        self.output = OutputView()
        self.status = make_label(role="muted")
        self.environment = ElidedLabel(role="caption")
        name = make_label(_LANGUAGE_NAMES.get(run.language) or format_caption(run.language, 20), "strong")
        copy = create_copy_button("Copy code", lambda: self.run.code)
        self._tools = make_row(copy, spacing=0)
        heading = make_row(IconLabel("terminal"), name, self.status, None, self._tools)
        code_frame = make_frame(make_column(self.code, margin=theme.S), "code")
        self._effects, self._decision = make_column(spacing=theme.XS), make_column()
        self._discarded = make_column(spacing=theme.XS)
        top = make_column(heading, self.environment, self._discarded, spacing=0)
        layout = make_column(top, code_frame, self.output, self._effects, self._decision)
        layout.setContentsMargins(theme.M, theme.S, theme.M, theme.M)
        self.setLayout(layout)
        self.output.hide()

    @property
    def run(self) -> CodeRun:
        """The run, including the user's edits."""
        return CodeRun(self._language, self.code.text)

    def request_approval(self, plan: RunPlan, decision: asyncio.Future[RunDecision]) -> None:
        """Show the controls for a run that the model proposed. The user's answer resolves `decision`."""
        original = self.code.text

        def decide(answer: RunDecision) -> None:
            if not decision.done():
                decision.set_result(answer)
                self._close_controls()

        def approve(options: RunOptions) -> None:
            decide(RunDecision(True, self.code.text if self.code.text != original else None, options))

        controls = self._open_controls(plan, "Decline", approve)
        controls.declined.connect(lambda reason: decide(RunDecision(False, reason=reason)))

    def offer(self, plan: RunPlan, dismiss: Callable[[], None]) -> None:
        """Show the controls for a run that the user selected. Call `dismiss` on start or cancel."""

        def close() -> None:
            self._close_controls()
            dismiss()

        def approve(options: RunOptions) -> None:
            if not self._context.conversation.busy:
                self._context.run_started.emit(self.run, options)
                close()

        controls = self._open_controls(plan, "Cancel", approve)
        controls.declined.connect(close)
        self._context.disable_when_busy(controls.run_button)

    def start(self, run: CodeRun, plan: RunPlan, options: RunOptions) -> None:
        self._close_controls()
        self.code.set_text(run.code)
        self._set_status("Running…", "muted")
        self._show_environment(plan, options)

    def add_output(self, text: str) -> None:
        self.output.append_output(text)
        self.output.show()

    def finish(self, card: RunCard, menu: QWidget) -> None:
        self._close_controls()
        rerun_button = make_icon_button("play", "Run…", lambda: self._context.run_requested.emit(self.run))
        self._tools.insertWidget(0, rerun_button)
        self._tools.addWidget(menu)
        if card.status == "ran":
            status = "Ended by a limit" if card.exit_code is None else f"Exit {card.exit_code}"
            role = "danger" if card.exit_code != 0 else "warning" if card.discarded else "success"
            self._set_status(f"Changes discarded · {status}" if card.discarded else status, role)
            if card.discarded:
                self._show_discarded(card)
        else:
            self._set_status(_STATUS[card.status], "danger" if card.status == "failed" else "muted")
        plan = RunPlan(card.interpreter, card.isolated)
        self._show_environment(plan, RunOptions(card.network, card.direct))
        if card.output:
            self.output.set_output(card.output)
            self.output.show()
        self._add_effects(card)

    def _show_discarded(self, card: RunCard) -> None:
        context = self._context

        async def run_directly() -> None:
            if await confirm_direct_run(context, banner) and not context.conversation.busy:
                context.run_started.emit(self.run, RunOptions(network=True, direct=True))

        banner = Banner("", "warning", make_button("Review", lambda: context.open_review.emit("")))
        direct_button = context.disable_when_busy(make_button("Run directly…", run_directly))
        message = "\n".join(format_caption(line, 600) for line in card.discarded)
        self._discarded.setContentsMargins(0, theme.S, 0, 0)
        self._discarded.addWidget(Banner(message, "warning"))
        self._discarded.addWidget(banner)
        self._discarded.addLayout(make_row(direct_button, None))

    def _add_effects(self, card: RunCard) -> None:
        context, add_widget = self._context, self._effects.addWidget
        for note in card.notes:
            add_widget(make_label(format_caption(note, 600), "muted", wrap=True))
        images = get_session_data(context.conversation.id) / "images"
        for name in card.images:
            add_widget(ImageView(images / name, format_caption(name.rpartition("/")[2])))
        changed = card.changed if len(card.changed) <= _MAX_ITEMS else card.changed[:1]
        for path in changed:
            subject = path if changed == card.changed else format_count(len(card.changed), "file")
            line = SummaryLine("edit", "Changed", subject, color="accent")
            # The changes of a direct run are already on disk.
            show = context.open_history.emit if card.direct else partial(context.open_review.emit, path)
            line.clicked.connect(make_slot(show))
            add_widget(line)
        for path in card.outputs[:_MAX_ITEMS]:
            add_widget(self._create_output_row(path))
        if rest := card.outputs[_MAX_ITEMS:]:
            more = SummaryLine("files", "", format_count(len(rest), "more output"))
            rows = map(self._create_output_row, rest)
            add_widget(Collapsible(more, lambda: make_frame(make_column(*rows, spacing=0))))

    def _create_output_row(self, path: str) -> QWidget:
        async def keep() -> None:
            await self._context.conversation.keep_output(path)
            self._context.open_review.emit(path)

        keep_button = make_button("Keep", keep, kind="flat", icon="download")
        keep_button.setToolTip(escape_tooltip("Add this ignored file to the pending changes."))
        return make_frame(make_row(IconLabel("file"), ElidedLabel(format_caption(path)), None, keep_button))

    def _set_status(self, text: str, role: str) -> None:
        self.status.setText(text)
        restyle_widget(self.status, role=role)

    def _show_environment(self, plan: RunPlan, options: RunOptions) -> None:
        confined = plan.isolated and not options.direct
        sandbox = f"sandbox, {'with' if options.network else 'no'} network"
        description = sandbox if confined else "directly on your folder" if options.direct else "not isolated"
        self.environment.setText(f"{format_caption(plan.interpreter)} · {description}")
        self.environment.setToolTip(escape_tooltip(self.environment.text()))
        self.environment.setVisible(bool(plan.interpreter))
        restyle_widget(self.environment, role="caption" if confined else "warning")

    def _open_controls(
        self, plan: RunPlan, decline_label: str, approve: Callable[[RunOptions], None]
    ) -> RunControls:
        self.controls = controls = RunControls(self._context, plan, decline_label)
        controls.approved.connect(approve)
        controls.edit_requested.connect(self._start_editing)
        controls.network.toggled.connect(lambda allowed: self._show_environment(plan, RunOptions(allowed)))
        self._decision.addWidget(controls)
        self._show_environment(plan, RunOptions())
        self.code.set_max_lines(_PENDING_LINES)
        self._set_status(format_count(self.code.text.count("\n") + 1, "line") + ", not run yet", "accent")
        restyle_widget(self, asking=True)
        return controls

    def _close_controls(self) -> None:
        if self.controls:
            self._context.decided.emit()
            discard_widget(self.controls)
            self.controls = None
            restyle_widget(self, asking=False)
            self.code.set_max_lines(_DONE_LINES)
        if not self.code.isReadOnly():
            self.code.set_text(self.code.text)

    def _start_editing(self) -> None:
        if self.code.isReadOnly():
            self.code.start_editing(self.code.text)
            self.code.set_max_lines(_EDITING_LINES)
        self.code.setFocus()
