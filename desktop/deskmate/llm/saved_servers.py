"""The server addresses that the user has saved. The "host" setting names the active one."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import dataclass

from deskmate.llm.address import resolve_url
from deskmate.llm.errors import ModelError
from deskmate.llm.model_info import ModelInfo
from deskmate.llm.protocol import Provider
from deskmate.llm.providers.factory import create_provider
from deskmate.storage.database import Database
from deskmate.storage.settings import Settings

_LIST_TIMEOUT_SECONDS = 2


@dataclass(frozen=True)
class ServerModels:
    url: str
    models: list[ModelInfo] | None  # None if the server failed or did not respond in time


@dataclass(frozen=True)
class EmbeddingModel:
    provider: Provider
    info: ModelInfo


class SavedServers:
    """An address includes its credentials. The empty address is the default Ollama."""

    def __init__(self, db: Database) -> None:
        self._settings = Settings(db)

    def load_hosts(self) -> dict[str, str]:
        """Return the addresses by URL."""
        hosts = {}
        for host in self._settings.get("saved_hosts", []):
            with suppress(ModelError):  # the empty address, with an invalid OLLAMA_HOST
                hosts[resolve_url(host)] = host
        return hosts

    def add_hosts(self, *hosts: str) -> None:
        self._store_hosts(self.load_hosts() | {resolve_url(host): host for host in hosts})

    def remove_host(self, url: str) -> None:
        self._store_hosts({key: host for key, host in self.load_hosts().items() if key != url})

    async def list_other_models(self, active_url: str) -> list[ServerModels]:
        """Return the chat models of each saved server but `active_url`. Starts no server."""
        hosts = await asyncio.to_thread(self.load_hosts)
        return await asyncio.gather(*(_list_models(host) for url, host in hosts.items() if url != active_url))

    def _store_hosts(self, hosts: dict[str, str]) -> None:
        self._settings.set("saved_hosts", list(hosts.values()))


class EmbeddingServers:
    """Finds an embedding model on the active server, else on a saved one. Starts no server."""

    def __init__(self, db: Database, active: Provider) -> None:
        self._saved_servers = SavedServers(db)
        self._active = active
        self._providers: dict[str, Provider] = {}  # by address, so that changed credentials take effect

    async def find_model(self, allows_remote: bool) -> EmbeddingModel | None:
        """Prefer local servers. Without `allows_remote`, other computers receive no request."""
        hosts = await asyncio.to_thread(self._saved_servers.load_hosts)
        others = [self._get_provider(host) for url, host in hosts.items() if url != self._active.url]
        for provider in sorted([self._active, *others], key=lambda provider: not provider.is_local):
            if provider.is_local or allows_remote:
                with suppress(ModelError, TimeoutError):
                    async with asyncio.timeout(None if provider is self._active else _LIST_TIMEOUT_SECONDS):
                        if info := await provider.find_embedding_model():
                            return EmbeddingModel(provider, info)
        return None

    async def aclose(self) -> None:
        while self._providers:
            await self._providers.popitem()[1].aclose()

    def _get_provider(self, host: str) -> Provider:
        if host not in self._providers:
            self._providers[host] = create_provider(host)
        return self._providers[host]


async def _list_models(host: str) -> ServerModels:
    with suppress(ModelError, TimeoutError):
        async with aclosing(create_provider(host)) as provider, asyncio.timeout(_LIST_TIMEOUT_SECONDS):
            return ServerModels(provider.url, await provider.list_chat_models())
    return ServerModels(resolve_url(host), None)
