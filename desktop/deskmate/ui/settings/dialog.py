"""The settings dialog. The servers and each model's options are in the model manager."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QAbstractButton,
    QCheckBox,
    QComboBox,
    QFormLayout,
    QLineEdit,
    QPlainTextEdit,
    QScrollArea,
    QTabWidget,
    QWidget,
)

from deskmate.agent.session.services import ProjectServices
from deskmate.errors import DeskmateError
from deskmate.execution.environment import list_environments
from deskmate.llm.errors import ModelError
from deskmate.ui import theme
from deskmate.ui.editor.external import find_default_editor, parse_editor_command
from deskmate.ui.settings import preferences
from deskmate.ui.widgets.banners import Banner
from deskmate.ui.widgets.buttons import make_button
from deskmate.ui.widgets.dialogs import QuestionDialog
from deskmate.ui.widgets.labels import make_label
from deskmate.ui.widgets.layouts import make_column, make_frame, make_row, set_size
from deskmate.ui.widgets.tasks import Handler, spawn_task


class SettingsDialog(QuestionDialog):
    def __init__(
        self, services: ProjectServices, parent: QWidget, open_models: Handler, open_servers: Handler
    ) -> None:
        self._services = services
        user, project = services.settings, services.project_settings
        themes = (("Follow the system", "system"), ("Light", "light"), ("Dark", "dark"))
        self.theme = _make_combo_box(themes, user.get("theme", "system"))
        sizes = ((f"{size} pt", size) for size in theme.FONT_SIZES)
        self.font_size = _make_combo_box((("As the system", None), *sizes), user.get("font_size"))
        editor_hint = find_default_editor() or "For example: code"
        self.editor = QLineEdit(user.get("editor", ""), placeholderText=editor_hint)
        self.notifications = QCheckBox("Tell me when a turn ends or needs me")
        self.notifications.setChecked(bool(user.get("notifications", True)))
        self.checks = _make_line_list(project.get("checks", []), "For example: python -m pytest -q")
        self.auto_checks = QCheckBox("Run the tests and these checks on changes without asking")
        self.auto_checks.setChecked(bool(project.get("auto_checks")))
        self.environment = _make_combo_box((("Automatic", None),), project.get("environment") or None)
        self.secrets = _make_line_list(sorted(services.project.allowed_secrets), "None")
        self.critic = _make_combo_box((("The same model", None),), project.get("critic_model") or None)
        self.remote_embeddings = QCheckBox("Let a remote host index this project")
        self.remote_embeddings.setChecked(bool(project.get("remote_embeddings")))
        self.models_button = make_button("Host and Models…", open_models, icon="model")
        self.servers_button = make_button("MCP Servers…", open_servers, icon="plug")

        models_hint = "Also each model's context size, thinking, temperature and dialect."
        secrets_hint = "Paths such as .env, one a line. The model may read these."
        general = _make_page(
            ("Theme", self.theme, ""),
            ("Text size", self.font_size, ""),
            ("My editor", self.editor, "A command. The file's path is added to it."),
            ("Notifications", self.notifications, "Only while you are in another window."),
            ("Model server", self.models_button, models_hint),
            ("Tools", self.servers_button, "Give the model tools from other programs."),
        )
        this_project = _make_page(
            ("Checks", self.checks, "Shell commands, one a line. They run on the pending changes."),
            ("", self.auto_checks, ""),
            ("Python environment", self.environment, ""),
            ("Allowed secret files", self.secrets, secrets_hint),
            ("Critic model", self.critic, "Reviews the answer when reflection is on."),
            ("Embeddings", self.remote_embeddings, "Sends all the project's files to a saved remote server."),
        )
        self.tabs = QTabWidget()
        self.tabs.addTab(general, "General")
        self.tabs.addTab(this_project, "This project")
        self.error_banner = Banner()
        super().__init__(parent, "Settings", make_frame(make_column(self.tabs, self.error_banner)), "Save")
        set_size(self, 680, 560)
        self.tabs.setFocus()
        spawn_task(self._add_choices(), self)

    def accept(self) -> None:
        spawn_task(self._save_settings(), self)

    async def _add_choices(self) -> None:
        for environment in await asyncio.to_thread(list_environments, self._services.project):
            _add_choice(self.environment, f"{environment.name}  ({environment.path})", environment.path)
        with suppress(ModelError):  # the saved choice remains selectable
            for model in await self._services.provider.list_chat_models():
                _add_choice(self.critic, model.name, model.name)

    async def _save_settings(self) -> None:
        services = self._services
        user = {
            "theme": self.theme.currentData(),
            "font_size": self.font_size.currentData(),
            "editor": self.editor.text().strip(),
            "notifications": self.notifications.isChecked(),
        }
        project = {
            "checks": _read_lines(self.checks),
            "auto_checks": self.auto_checks.isChecked(),
            "environment": self.environment.currentData(),
            "critic_model": self.critic.currentData(),
            "remote_embeddings": self.remote_embeddings.isChecked(),
        }

        def write_settings(secrets: list[str]) -> None:
            with services.db.write():
                for settings, values in ((services.settings, user), (services.project_settings, project)):
                    for key, value in values.items():
                        settings.set(key, value)
                services.set_allowed_secrets(secrets)

        try:
            if user["editor"] and self.editor.isModified():
                parse_editor_command(user["editor"])
            secrets = [line.removeprefix("./") for line in _read_lines(self.secrets)]
            for path in secrets:
                services.project.resolve(path)
            await asyncio.to_thread(write_settings, secrets)
        except DeskmateError as error:
            self.error_banner.set_message(str(error), "danger")
        else:
            preferences.apply_theme(services.settings)
            services.index.refresh()
            super().accept()


def _make_page(*fields: tuple[str, QWidget, str]) -> QWidget:
    """Each field is a tuple of name, widget and hint."""
    form = QFormLayout(horizontalSpacing=theme.XL, verticalSpacing=theme.M)
    form.setContentsMargins(0, theme.L, theme.S, 0)
    form.setRowWrapPolicy(QFormLayout.RowWrapPolicy.WrapLongRows)
    form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for name, widget, hint in fields:
        hints = [make_label(hint, "caption", wrap=True)] if hint else []
        line = make_row(widget, None) if isinstance(widget, QAbstractButton) else widget
        title = make_label(name)
        widget.ensurePolished()
        title.setFixedHeight(min(widget.sizeHint().height(), title.fontMetrics().height() + theme.M))
        form.addRow(title, make_column(line, *hints, spacing=theme.XS))
        widget.setAccessibleDescription(hint)
        if not isinstance(widget, QAbstractButton):
            widget.setAccessibleName(name)
    page = QScrollArea(widgetResizable=True)
    page.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    page.setWidget(make_frame(make_column(form, None)))
    return page


def _make_combo_box(options: Iterable[tuple[str, object]], current: object) -> QComboBox:
    box = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    for text, value in options:
        box.addItem(text, value)
    if current is not None:
        _add_choice(box, str(current), current)
        box.setCurrentIndex(box.findData(current))
    return box


def _add_choice(box: QComboBox, text: str, value: object) -> None:
    if box.findData(value) < 0:
        box.addItem(text, value)


def _make_line_list(lines: Iterable[str], hint: str) -> QPlainTextEdit:
    edit = QPlainTextEdit("\n".join(lines), placeholderText=hint, tabChangesFocus=True)
    edit.setProperty("mono", True)
    edit.setFixedHeight(4 * edit.fontMetrics().height())
    return edit


def _read_lines(edit: QPlainTextEdit) -> list[str]:
    return [line.strip() for line in edit.toPlainText().split("\n") if line.strip()]
