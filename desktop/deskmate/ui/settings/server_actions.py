"""The dialogs that add, replace and select a model server, and select one of its models."""

import asyncio
from contextlib import aclosing

from PySide6.QtWidgets import QWidget

from deskmate.agent.session.services import ProjectServices
from deskmate.llm.address import is_loopback, resolve_url
from deskmate.llm.chat import save_context_size
from deskmate.llm.errors import UnknownContextSizeError
from deskmate.llm.providers.factory import create_provider
from deskmate.llm.saved_servers import SavedServers
from deskmate.ui.widgets.dialogs import ask_confirmation, ask_text


async def add_server(services: ProjectServices, parent: QWidget, keeps_active: bool) -> bool:
    """Save and activate a server that responds. With `keeps_active`, also save the previous one."""
    title = "The address of Ollama, llama.cpp, LM Studio or vLLM"
    host = (
        await ask_text(parent, title, "Add", "", "127.0.0.1:8080, or https://:API_KEY@HOST") or ""
    ).strip()
    if not host or not await _confirm_remote(parent, host):
        return False
    async with aclosing(create_provider(host)) as provider:
        await provider.list_models()
    hosts = [provider.build_host_setting()]
    if active_host := services.settings.get("host"):
        hosts.insert(0, active_host)
    elif keeps_active:
        hosts.insert(0, "")
    await asyncio.to_thread(SavedServers(services.db).add_hosts, *hosts)
    await services.set_host(hosts[-1])
    return True


async def change_host(services: ProjectServices, parent: QWidget) -> bool:
    """Replace the address of the active server."""
    old_url, hint = services.provider.url, "Empty: this computer's Ollama"
    host = await ask_text(parent, "The address of the server", "Connect", old_url, hint)
    if host is None or not await _confirm_remote(parent, host := host.strip()):
        return False
    await services.set_host(host or None)
    servers = SavedServers(services.db)
    await asyncio.to_thread(servers.remove_host, old_url)
    await asyncio.to_thread(servers.add_hosts, services.provider.build_host_setting() if host else "")
    return True


async def activate_server(services: ProjectServices, url: str) -> None:
    """Make the saved server at `url` the active one."""
    if url != services.provider.url:
        hosts = await asyncio.to_thread(SavedServers(services.db).load_hosts)
        await services.set_host(hosts.get(url, url) or None)


async def select_model(services: ProjectServices, parent: QWidget, name: str | None) -> bool:
    """Ask for the context size if the server reports none. Return False if the user cancels."""
    try:
        await services.select_model(name)
    except UnknownContextSizeError as error:
        title = f"The context size that the server runs {error.model_name} with"
        text = await ask_text(parent, title, "Save", "", "Tokens, such as 8192")
        if text is None:
            return False
        await asyncio.to_thread(save_context_size, services.db, error.model_name, text)
        await services.select_model(error.model_name)
    return True


async def _confirm_remote(parent: QWidget, host: str) -> bool:
    url = resolve_url(host)
    warning = f"Your messages and the files that the model reads will be sent to {url}."
    return is_loopback(url) or await ask_confirmation(parent, "Use another computer?", warning, "Use it")
