"""Selection of the provider for an address."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress

from deskmate.llm.errors import AuthenticationError, ModelError, NotFoundError
from deskmate.llm.model_info import LoadedModel, ModelInfo
from deskmate.llm.protocol import ChatChunk, ChatRequest, Provider, RequestCallback, ServerInfo
from deskmate.llm.providers.base import HttpProvider
from deskmate.llm.providers.ollama import OllamaProvider
from deskmate.llm.providers.ollama_server import record_server_kind
from deskmate.llm.providers.openai import OpenAIProvider
from deskmate.storage.database import Database


class DetectingProvider(HttpProvider):
    """Delegates to the provider for the kind of server that responded to the last ping."""

    def __init__(self, host: str | None = None) -> None:
        super().__init__(host)
        self._ollama, self._openai = OllamaProvider(host), OpenAIProvider(host)
        self._detected: Provider | None = None

    async def get_delegate(self) -> Provider:
        return self._detected or await self._detect_provider()

    async def _detect_provider(self) -> Provider:
        version = ""
        with suppress(AuthenticationError):  # a proxy may expose only /v1
            version = await self._ollama.ping_server()
        detected: Provider = self._ollama
        if not version:
            try:
                await self._openai.ping_server()
                detected = self._openai
            except NotFoundError:  # a server that imitates Ollama may lack /api/version
                await self._ollama.request_json("GET", "/api/tags")
        self._detected = detected
        return detected

    async def ping_server(self) -> str:
        return await self._ollama.get_version() if await self._detect_provider() is self._ollama else ""

    async def ensure_running(self, db: Database | None = None) -> bool:
        was_started = await super().ensure_running(db)
        if db:
            await asyncio.to_thread(record_server_kind, db, self.url, self._detected is self._ollama)
        return was_started

    async def describe_server(self) -> ServerInfo:
        return await (await self.get_delegate()).describe_server()

    async def list_models(self) -> list[ModelInfo]:
        return await (await self.get_delegate()).list_models()

    async def list_chat_models(self) -> list[ModelInfo]:
        return await (await self.get_delegate()).list_chat_models()

    async def list_loaded_models(self) -> list[LoadedModel]:
        return await (await self.get_delegate()).list_loaded_models()

    async def describe_model(self, name: str) -> ModelInfo:
        return await (await self.get_delegate()).describe_model(name)

    def choose_context_size(self, info: ModelInfo) -> int:
        return (self._detected or self._ollama).choose_context_size(info)

    async def embed_texts(self, name: str, texts: Sequence[str]) -> list[list[float]]:
        return await (await self.get_delegate()).embed_texts(name, texts)

    async def stream_chat(
        self, request: ChatRequest, on_request: RequestCallback | None = None
    ) -> AsyncGenerator[ChatChunk]:
        async with aclosing((await self.get_delegate()).stream_chat(request, on_request)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def aclose(self) -> None:
        await self._ollama.aclose()
        await self._openai.aclose()


def create_provider(host: str | None = None) -> Provider:
    """Return the provider at `host`, else at OLLAMA_HOST or Ollama's default. Sends no request."""
    return DetectingProvider(host)


async def require_ollama(provider: Provider) -> OllamaProvider:
    """Return the Ollama client behind `provider`. Raise `ModelError` for any other server."""
    if isinstance(provider, DetectingProvider):
        provider = await provider.get_delegate()
    if not isinstance(provider, OllamaProvider):
        raise ModelError(
            f"Deskmate adds and removes models on Ollama only, and {provider.url} is not Ollama."
        )
    return provider
