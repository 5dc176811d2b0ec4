"""The status bar: branch, generation speed, context usage, host and model."""

from urllib.parse import urlsplit

from PySide6.QtWidgets import QProgressBar, QWidget

from deskmate.agent.session.conversation import Conversation
from deskmate.agent.session.services import ProjectServices
from deskmate.agent.transcript.entries import ModelReply
from deskmate.control_characters import escape_controls
from deskmate.ui import theme
from deskmate.ui.widgets.buttons import make_button
from deskmate.ui.widgets.labels import ElidedLabel, IconLabel, make_label
from deskmate.ui.widgets.layouts import make_row, restyle_widget
from deskmate.ui.widgets.tasks import Handler
from deskmate.ui.widgets.text import escape_mnemonics, escape_tooltip


class StatusWidget(QWidget):
    def __init__(self, services: ProjectServices, pick_model: Handler, activity: QWidget) -> None:
        super().__init__()
        self._services = services
        self.is_connecting = True
        self._branch_icon, self.branch = IconLabel("branch", size=14), ElidedLabel(role="caption")
        self.speed, self.context = make_label(role="caption"), make_label(role="caption")
        self._context_bar = QProgressBar(textVisible=False)
        self._context_bar.setAccessibleName("Context used")
        self._context_bar.setFixedWidth(48)
        self._host_icon, self.host_label = IconLabel("computer", size=14), make_label(role="caption")
        self.model = make_button("Connecting…", pick_model, kind="flat", icon="model")
        self.model.setAccessibleDescription("Choose the model")
        branch = make_row(self._branch_icon, self.branch, spacing=theme.XS)
        context = make_row(self._context_bar, self.context)
        host = make_row(self._host_icon, self.host_label, spacing=theme.XS)
        layout = make_row(branch, activity, None, self.speed, context, host, self.model, spacing=theme.L)
        layout.setContentsMargins(theme.S, 0, theme.XS, 0)
        self.setLayout(layout)
        self.set_branch("")
        self._context_bar.hide()
        self._show_host()

    def set_branch(self, name: str) -> None:
        self.branch.setText(escape_controls(name))
        self._branch_icon.setVisible(bool(name))

    def refresh(self, conversation: Conversation | None) -> None:
        model = self._services.model
        placeholder = "Connecting…" if self.is_connecting else "Choose a model"
        self.model.setText(escape_mnemonics(model.info.name) if model else placeholder)
        tooltip = f"Dialect: {self._services.dialect}" if model else "No model is in use"
        self.model.setToolTip(escape_tooltip(tooltip))
        self._show_host()
        used = conversation.context_tokens if conversation else 0
        self._context_bar.setVisible(model is not None)
        self.context.setText(f"{used:,} / {model.num_ctx:,} tokens" if model else "")
        if model:
            self._context_bar.setRange(0, model.num_ctx)
            self._context_bar.setValue(min(used, model.num_ctx))
        entries = reversed(conversation.entries if conversation else ())
        usage = next((each.usage for each in entries if isinstance(each, ModelReply) and each.usage), None)
        rate = usage.reply_tokens / usage.reply_seconds if usage and usage.reply_seconds else 0
        self.speed.setText(f"{rate:.{0 if rate >= 10 else 1}f} tokens/s" if rate else "")

    def _show_host(self) -> None:
        ollama = self._services.provider
        remote = f"Your code is sent to {urlsplit(ollama.url).hostname}"
        self.host_label.setText("On this computer" if ollama.is_local else remote)
        self.host_label.setToolTip(escape_tooltip(ollama.url))
        self._host_icon.set_icon(*(("computer", "muted") if ollama.is_local else ("globe", "warning")))
        restyle_widget(self.host_label, role="caption" if ollama.is_local else "warning")
