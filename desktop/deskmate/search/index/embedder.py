"""Call the embedding model, if one is installed, permitted and does not evict the chat model."""

import asyncio
from collections.abc import Sequence

lazy import psutil

from deskmate.llm.errors import ModelError
from deskmate.llm.protocol import Provider, is_same_model
from deskmate.llm.saved_servers import EmbeddingModel, EmbeddingServers
from deskmate.storage.settings import Settings

_RESERVE_BYTES = 500_000_000
_EVICTION_SETTING = "embedding_evicts"  # servers that have evicted a model to load the embedding model


class Embedder:
    def __init__(self, servers: EmbeddingServers, settings: Settings, project_settings: Settings) -> None:
        self._servers = servers
        self._settings = settings
        self._project_settings = project_settings

    async def get_model(self) -> EmbeddingModel | None:
        return await self._servers.find_model(await self._allows_remote())

    async def embed(self, model: EmbeddingModel, texts: Sequence[str]) -> list[list[float]] | None:
        """Return None on failure, without permission, or if the chat model might be evicted."""
        provider, name = model.provider, model.info.name
        try:
            loaded = await _list_loaded_models(provider)
            at_risk = set() if any(is_same_model(other, name) for other in loaded) else loaded
            if not (provider.is_local or await self._allows_remote()):
                return None
            if at_risk and not await asyncio.to_thread(self._fits_in_memory, model):
                return None
            vectors = await provider.embed_texts(name, texts)
            if at_risk and at_risk - await _list_loaded_models(provider):
                await asyncio.to_thread(self._record_eviction, model)
        except ModelError:
            return None
        return vectors

    async def aclose(self) -> None:
        await self._servers.aclose()

    async def _allows_remote(self) -> bool:
        """A remote server receives code only if the user has allowed it for this project."""
        return await asyncio.to_thread(self._project_settings.get, "remote_embeddings") is True

    def _fits_in_memory(self, model: EmbeddingModel) -> bool:
        if [model.provider.url, model.info.digest] in self._settings.get(_EVICTION_SETTING, []):
            return False
        required_bytes = 2 * model.info.size + _RESERVE_BYTES
        return not model.provider.is_local or psutil.virtual_memory().available > required_bytes

    def _record_eviction(self, model: EmbeddingModel) -> None:
        evictions = self._settings.get(_EVICTION_SETTING, [])
        self._settings.set(_EVICTION_SETTING, [*evictions, [model.provider.url, model.info.digest]])


async def _list_loaded_models(provider: Provider) -> set[str]:
    return {model.name for model in await provider.list_loaded_models()}
