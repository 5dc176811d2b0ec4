"""Select, install and remove models. On first run, this dialog also installs Ollama."""

import asyncio
from contextlib import suppress
from functools import partial
from pathlib import Path

from PySide6.QtCore import QUrl, Signal
from PySide6.QtGui import QDesktopServices, QShowEvent
from PySide6.QtWidgets import QDialog, QLineEdit, QPushButton, QScrollArea, QWidget

from deskmate.agent.session.services import ProjectServices
from deskmate.formatting import format_size
from deskmate.llm.address import is_loopback
from deskmate.llm.chat import ChatModel, ModelOptions
from deskmate.llm.errors import ModelError, OllamaNotInstalledError, SourceUnavailableError
from deskmate.llm.memory import get_total_memory
from deskmate.llm.model_info import ModelInfo
from deskmate.llm.protocol import ServerInfo, is_same_model
from deskmate.llm.saved_servers import SavedServers
from deskmate.llm.setup import private_copy
from deskmate.llm.setup.library import LibraryModel
from deskmate.llm.setup.progress import Progress
from deskmate.llm.setup.sources import (
    Source,
    check_source_support,
    describe_use,
    find_source,
    install_fallback,
    install_source,
    remove_model,
)
from deskmate.llm.setup.suggestions import Suggestion, rank_suggestions
from deskmate.ui import theme
from deskmate.ui.settings import server_actions
from deskmate.ui.settings.job_panel import JobPanel
from deskmate.ui.settings.model_cards import ModelCard, make_installed_card, make_suggested_card
from deskmate.ui.settings.model_options import OptionsForm
from deskmate.ui.widgets.banners import Banner
from deskmate.ui.widgets.buttons import make_button, make_icon_button
from deskmate.ui.widgets.dialogs import QuestionDialog, ask_confirmation, open_dialog
from deskmate.ui.widgets.file_dialogs import choose_directory, choose_file
from deskmate.ui.widgets.labels import ElidedLabel, make_label
from deskmate.ui.widgets.layouts import make_column, make_frame, make_row, set_size
from deskmate.ui.widgets.tasks import spawn_task


class _DownloadDeclinedError(Exception):
    """The user declined a download."""


class ModelManager(QDialog):
    """Keep the instance after closing it: a download continues while it is hidden."""

    changed = Signal()

    def __init__(self, services: ProjectServices, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._services = services
        self._models: list[ModelInfo] = []
        self._server: ServerInfo | None = None
        self._other_urls: list[str] = []
        self._error: ModelError | None = None
        self._refresh_lock = asyncio.Lock()
        self.setWindowTitle("Models")
        set_size(self, 720, 660)

        self.title = make_label("Models", "heading")
        self.status = ElidedLabel("Connecting…", "muted")
        self.host_button = make_button("Change host…", self._change_host, kind="flat")
        self.add_server_button = make_button("Add server…", self._add_server, kind="flat")
        self.private_button = make_button("Get Ollama only", self._start_ollama_install)
        self.installer_button = make_button("Installer", _open_installer_page, icon="external")
        self.banner = Banner("", "info", self.private_button, self.installer_button)
        self._list = QScrollArea(widgetResizable=True)
        self.job = JobPanel()
        self.job.busy_changed.connect(self._show_models)
        self.name_field = QLineEdit(placeholderText="Another model: a library tag or Hugging Face repository")
        self.name_field.setAccessibleName("Model to add")
        self.name_field.returnPressed.connect(self._add_typed)
        add_file = make_button("GGUF file…", self._add_file)
        add_directory = make_button("Folder…", self._add_directory)
        add = make_button("Add", self._add_typed)
        self._add_bar = make_frame(make_row(self.name_field, add, add_file, add_directory))

        refresh = make_icon_button("refresh", "Look again", self.refresh)
        close = make_icon_button("close", "Close", self.reject)
        title_row = make_row(self.title, None, refresh, close)
        server_row = make_row(self.status, self.host_button, self.add_server_button, None)
        header = make_column(title_row, server_row, spacing=0)
        parts = header, self.banner, self._list, self.job, self._add_bar
        self.setLayout(make_column(*parts, margin=theme.XL, spacing=theme.M))
        self.name_field.setFocus()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        spawn_task(self.refresh(), self)

    @property
    def cards(self) -> list[ModelCard]:
        content = self._list.widget()
        return list(content.findChildren(ModelCard)) if content else []

    async def refresh(self) -> None:
        async with self._refresh_lock:
            provider, db = self._services.provider, self._services.db
            try:
                await provider.ensure_running(db)
                self._server = await provider.describe_server()
                self._models, self._error = await provider.list_models(), None
            except ModelError as error:
                self._server, self._models, self._error = None, [], error
            hosts = await asyncio.to_thread(SavedServers(db).load_hosts)
            self._other_urls = [url for url in hosts if url != provider.url]
            self.status.setText(f"{self._server or 'No server'} at {provider.url}")
            self._show_server()
            self._show_models()

    @property
    def _can_install(self) -> bool:
        is_missing = isinstance(self._error, OllamaNotInstalledError)
        return not self._error or (is_missing and not private_copy.get_install_problem())

    @property
    def _manages_models(self) -> bool:
        return not self._server or self._server.manages_models

    def _show_server(self) -> None:
        is_missing = isinstance(self._error, OllamaNotInstalledError)
        self.private_button.setVisible(is_missing and self._can_install)
        self.installer_button.setVisible(is_missing)
        if is_missing:
            offer = private_copy.get_install_problem() or (
                f"Adding a model also fetches a private copy ({private_copy.describe_private_copy()}). "
                "For a graphics card, use Ollama's own installer."
            )
            self.banner.set_message(f"Ollama, which runs the models, is not installed. {offer}")
        elif self._error:
            self.banner.set_message(str(self._error), "danger")
        elif self._services.provider.is_local:
            self.banner.set_message("")
        else:
            text = "This server is on another computer: your code leaves this one."
            self.banner.set_message(text, "warning")

    def _show_models(self) -> None:
        memory = get_total_memory() if self._services.provider.is_local else None
        has_chat_model = any(model.can_chat for model in self._models)
        self.title.setText("Models" if has_chat_model else "Choose a model to begin")
        can_start = self._can_install and not self.job.busy
        self._add_bar.setEnabled(can_start)
        self._add_bar.setVisible(self._manages_models)
        self.host_button.setEnabled(not self.job.busy)
        self.add_server_button.setEnabled(not self.job.busy)

        installed = [make_installed_card(each, memory, *self._make_controls(each)) for each in self._models]
        suggested = []
        for rank, each in enumerate(rank_suggestions(memory or 0) if self._manages_models else ()):
            if not any(is_same_model(model.name, each.name) for model in self._models):
                is_best = rank == 0 and memory is not None
                kind = "primary" if is_best and not has_chat_model else ""
                download = self._make_download_button(each, kind)
                download.setEnabled(can_start)
                suggested.append(make_suggested_card(each, memory, is_best, download))
        parts: list[QWidget] = []
        servers = [self._make_server_card(url) for url in self._other_urls]
        for heading, cards in ("Installed", installed), ("Other servers", servers), ("Suggested", suggested):
            if cards:
                caption = make_label(heading, "muted")
                caption.setContentsMargins(0, theme.M if parts else 0, 0, 0)
                parts += [caption, *cards]

        position = self._list.verticalScrollBar().value()
        if old := self._list.takeWidget():
            old.deleteLater()  # deferred: one of its buttons may be handling a click
        content = make_frame(make_column(*parts, None, spacing=6))
        self._list.setWidget(content)
        content.setAutoFillBackground(False)
        self._list.verticalScrollBar().setValue(position)

    def _make_server_card(self, url: str) -> ModelCard:
        use = make_button("Use", partial(self._use_server, url))
        use.setEnabled(not self.job.busy)
        remove = make_icon_button("trash", f"Remove {url}", partial(self._remove_server, url))
        return ModelCard(
            url, [], "On this computer" if is_loopback(url) else "On another computer", use, remove
        )

    def _make_download_button(self, suggestion: Suggestion, kind: str) -> QPushButton:
        # The button shows the size, so clicking it confirms the download.
        job = partial(self._add_model, suggestion.name, is_confirmed=True)
        start = partial(self.job.start_job, suggestion.name, job)
        download = make_button(f"Download {format_size(suggestion.download)}", start, kind=kind)
        download.setFixedWidth(download.fontMetrics().horizontalAdvance("Download 00.0 GB") + 2 * theme.XL)
        return download

    def _make_controls(self, model: ModelInfo) -> list[QWidget]:
        controls: list[QWidget] = []
        if self._manages_models:
            controls.append(
                make_icon_button("trash", f"Remove {model.name}", partial(self._remove_model, model))
            )
        if not model.can_chat:
            return controls
        options = make_icon_button("settings", f"Options of {model.name}", partial(self._edit_options, model))
        if (current := self._services.model) and is_same_model(current.info.name, model.name):
            return [make_label("In use", "success"), options, *controls]
        return [make_button("Use", partial(self._use_model, model)), options, *controls]

    def _add_typed(self) -> None:
        if text := self.name_field.text().strip():
            self.job.start_job(text, partial(self._add_model, text))

    async def _add_file(self) -> None:
        self._add_path(await choose_file(self, "Choose a GGUF file", "GGUF models (*.gguf);;All files (*)"))

    async def _add_directory(self) -> None:
        self._add_path(await choose_directory(self, "Choose a folder of safetensors"))

    def _add_path(self, path: Path | None) -> None:
        if path:
            self.name_field.setText(str(path))
            self._add_typed()

    def _start_ollama_install(self) -> None:
        self.job.start_job("Ollama", self._install_ollama)

    async def _install_ollama(self) -> str:
        await private_copy.install_private_copy(self.job.show_progress)
        await self.refresh()
        if self._error:
            raise self._error
        return "Ollama is ready."

    async def _add_model(self, text: str, is_confirmed: bool = False) -> str:
        self.job.show_progress(Progress("Looking for the model"))
        try:
            try:
                model = await self._install_source(await find_source(text), is_confirmed)
            except SourceUnavailableError as error:
                if not is_confirmed:
                    raise
                await self._ensure_ollama_installed()
                model = await install_fallback(self._services.provider, text, error, self._offer_fallback)
        except _DownloadDeclinedError:
            return ""
        self.name_field.clear()
        await self.refresh()
        if not model.can_chat:
            self._services.index.refresh()
        elif self._services.model is None:
            await self._use_model(model)
        self.changed.emit()
        return describe_use(model)

    async def _offer_fallback(self, source: Source, error: SourceUnavailableError) -> ModelInfo:
        preface = f"{error}\n\nThis small model is available. "
        return await self._install_source(source, False, preface)

    async def _install_source(self, source: Source, is_confirmed: bool, preface: str = "") -> ModelInfo:
        provider = self._services.provider
        await self._ensure_ollama_installed()
        await check_source_support(provider, source)
        size = source.download_size
        if size is None and isinstance(source, LibraryModel):
            size = await source.fetch_download_size(provider)
        if size and not is_confirmed:
            details = f"{preface}It is {format_size(size)}, from {source.origin}."
            if not await ask_confirmation(self, f"Download {source.name}?", details, "Download"):
                raise _DownloadDeclinedError
        self.job.title.setText(source.name)
        return await install_source(provider, source, self.job.show_progress)

    async def _ensure_ollama_installed(self) -> None:
        if isinstance(self._error, OllamaNotInstalledError):
            await self._install_ollama()

    async def _use_model(self, model: ModelInfo) -> None:
        if await server_actions.select_model(self._services, self, model.name):
            self.changed.emit()
            self.accept()

    async def _edit_options(self, model: ModelInfo) -> None:
        db = self._services.db
        if not model.reports_capabilities:
            model = await self._services.provider.describe_model(model.name)
        form = OptionsForm(ChatModel(self._services.provider, model), ModelOptions.load(db, model.name))
        if await open_dialog(QuestionDialog(self, f"Options of {model.name}", form, "Save")):
            await asyncio.to_thread(form.get_options().save, db, model.name)
            await self._reselect_model()

    async def _remove_model(self, model: ModelInfo) -> None:
        text = f"This frees up to {format_size(model.size)}. Other programs that use this Ollama lose it too."
        if await ask_confirmation(self, f"Remove {model.name}?", text, "Remove", danger=True):
            await remove_model(self._services.provider, model.name)
            await self._reselect_model()

    async def _change_host(self) -> None:
        if await server_actions.change_host(self._services, self):
            await self._reselect_model()

    async def _add_server(self) -> None:
        if await server_actions.add_server(self._services, self, keeps_active=not self._error):
            await self._reselect_model()

    async def _use_server(self, url: str) -> None:
        await server_actions.activate_server(self._services, url)
        await self._reselect_model()

    async def _remove_server(self, url: str) -> None:
        await asyncio.to_thread(SavedServers(self._services.db).remove_host, url)
        await self.refresh()

    async def _reselect_model(self) -> None:
        """Select the model again after a change of host, installed models or options."""
        with suppress(ModelError):  # `refresh` displays the error
            await self._services.select_model(remember=False)
        await self.refresh()
        self.changed.emit()


def _open_installer_page() -> None:
    QDesktopServices.openUrl(QUrl(private_copy.INSTALLER_URL))
