"""Connect to the active server, and pick a model of any saved server."""

import asyncio
from urllib.parse import urlsplit

from PySide6.QtWidgets import QWidget

from deskmate.agent.session.services import ProjectServices
from deskmate.llm.address import is_loopback
from deskmate.llm.errors import ModelError
from deskmate.llm.model_info import ModelInfo
from deskmate.llm.saved_servers import SavedServers, ServerModels
from deskmate.ui.settings import server_actions
from deskmate.ui.widgets.input_guard import open_unless_typing
from deskmate.ui.widgets.palette import choose_row
from deskmate.ui.widgets.row_list import Row
lazy from deskmate.ui.settings.model_manager import ModelManager


class ModelPicker:
    def __init__(self, services: ProjectServices, window: QWidget) -> None:
        self._services, self._window = services, window
        # Kept for the window's lifetime, so that a download continues while it is hidden.
        self.manager: ModelManager | None = None

    async def restore_model(self) -> None:
        """Select the last used model. On failure, open the model manager."""
        try:
            await self._services.select_model(remember=False)
        except ModelError as error:
            open_unless_typing(self._window, str(error), "Models…", self.open_manager)

    async def pick_model(self) -> None:
        services = self._services
        active, others = await asyncio.gather(
            self._list_active_models(), SavedServers(services.db).list_other_models(services.provider.url)
        )
        rows = []
        for server in [active, *others]:
            location = urlsplit(server.url).netloc + (
                "" if is_loopback(server.url) else " (another computer)"
            )
            for model in server.models or ():
                is_in_use = server is active and services.model and services.model.info.name == model.name
                details = " · ".join(_list_details(model) + [location] * bool(others))
                rows.append(
                    Row((server.url, model.name), model.name, details, "check" if is_in_use else "model")
                )
            if server.models is None and server is not active:
                rows.append(Row((server.url, None), location, "No response. Select it to connect", "globe"))
        manage = Row(None, "Manage models…", icon="settings")
        row = await choose_row(self._window, "Choose a model", [*rows, manage]) if rows else manage
        if row is manage:
            self.open_manager()
        elif row:
            url, name = row.value
            await server_actions.activate_server(services, url)
            await server_actions.select_model(services, self._window, name)

    async def _list_active_models(self) -> ServerModels:
        provider = self._services.provider
        try:
            return ServerModels(provider.url, await provider.list_chat_models())
        except ModelError:
            return ServerModels(provider.url, None)

    def open_manager(self) -> None:
        if not self.manager:
            self.manager = ModelManager(self._services, self._window)
        self.manager.open()


def _list_details(model: ModelInfo) -> list[str]:
    size = [f"{model.parameters / 1e9:.1f}B"] if model.parameters else []
    return size + sorted(model.capabilities & {"tools", "thinking", "vision"})
