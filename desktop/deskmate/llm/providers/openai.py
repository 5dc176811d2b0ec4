"""The provider for OpenAI-compatible servers, such as llama.cpp, LM Studio and vLLM."""

import asyncio
import math
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from itertools import batched
from urllib.parse import urlencode

from deskmate.llm.deltas import Json
from deskmate.llm.errors import (
    AuthenticationError,
    ContextOverflowError,
    ModelError,
    ModelNotFoundError,
    NotFoundError,
    ServerConnectionError,
    TruncatedResponseError,
)
from deskmate.llm.model_info import LoadedModel, ModelInfo
from deskmate.llm.protocol import ChatChunk, ChatRequest, RequestCallback, ServerInfo, is_same_model
from deskmate.llm.providers import openai_models
from deskmate.llm.providers.base import EMBED_BATCH_SIZE, HttpProvider
from deskmate.llm.providers.ollama import is_remote_model, reject_cloud_name
from deskmate.llm.providers.openai_chat import StreamParser, build_body, inline_images

_CHAT_PATH = "/v1/chat/completions"
_SERVER_NAMES = {"llamacpp": "llama.cpp", "vllm": "vLLM"}  # keyed by `owned_by` in /v1/models
_PROBE_MESSAGE = {"role": "user", "content": "?"}
_PROBE_TOOL = {"name": "probe", "description": "", "parameters": {"type": "object", "properties": {}}}
# A black image of 32 by 32 pixels.
_PROBE_PNG = "iVBORw0KGgoAAAANSUhEUgAAACAAAAAgAQAAAABbAUdZAAAADElEQVR42mNgGNwAAACgAAGO+7G0AAAAAElFTkSuQmCC"
_CAPABILITY_PROBES: dict[str, Json] = {
    "tools": {"tools": [{"type": "function", "function": _PROBE_TOOL}]},
    "vision": {"messages": [inline_images(_PROBE_MESSAGE | {"images": [_PROBE_PNG]})]},
}


class OpenAIProvider(HttpProvider):
    def __init__(self, host: str | None = None) -> None:
        super().__init__(host)
        self._server_name = "OpenAI-compatible server"
        self._version = ""
        self._probe_results: dict[tuple[str, str], bool] = {}

    async def ping_server(self) -> str:
        await self._list_entries()
        self._probe_results.clear()  # the server may have been restarted with other options
        return self._version

    async def describe_server(self) -> ServerInfo:
        await self.list_models()
        return ServerInfo(self._server_name, self._version, manages_models=False)

    async def list_models(self) -> list[ModelInfo]:
        """Loads no model, so one that is not loaded may have an unknown context size and capabilities."""
        entries = await self._list_entries()
        name = _SERVER_NAMES.get(entries[0].get("owned_by") or "") if entries else None
        catalog = [] if name else (await self._request_optional("/api/v1/models")).get("models") or []
        self._server_name = name or ("LM Studio" if catalog else "OpenAI-compatible server")
        models = await asyncio.gather(*(self._describe_entry(entry, catalog) for entry in entries))
        return sorted(models, key=lambda model: not model.context_length)  # the loaded ones first

    async def list_loaded_models(self) -> list[LoadedModel]:
        models = await self.list_models()
        return [LoadedModel(model.name, model.context_length) for model in models if model.context_length]

    async def describe_model(self, name: str) -> ModelInfo:
        reject_cloud_name(name)
        info = await self._find_model(name)
        body = {"model": info.name, "messages": [_PROBE_MESSAGE], "max_tokens": 1}
        if info.can_chat and not info.context_length:  # a server that loads on demand reports it afterwards
            await self.request_json("POST", _CHAT_PATH, body, timeout_seconds=None)
            info = await self._find_model(name)
        if info.can_chat and not info.reports_capabilities:
            for capability, fields in _CAPABILITY_PROBES.items():
                if await self._probe_capability(capability, _CHAT_PATH, body | fields):
                    info = replace(info, capabilities=info.capabilities | {capability})
        return info

    def choose_context_size(self, info: ModelInfo) -> int:
        return info.context_length

    async def stream_chat(
        self, request: ChatRequest, on_request: RequestCallback | None = None
    ) -> AsyncGenerator[ChatChunk]:
        body = build_body(request)
        if on_request:
            on_request(body)
        body = body | {"messages": [*map(inline_images, body["messages"])]}
        parser = StreamParser(request.num_ctx)
        try:
            async with aclosing(self.stream_json(_CHAT_PATH, body, is_sse=True)) as events:
                async for event in events:
                    yield parser.parse_event(event)
                    if parser.is_over_limit:
                        break
        except TruncatedResponseError:
            if not parser.finish_reason:  # otherwise only the token counts are lost
                raise
        yield parser.build_last_chunk()

    async def embed_texts(self, name: str, texts: Sequence[str]) -> list[list[float]]:
        batches = batched(texts, EMBED_BATCH_SIZE, strict=False)
        return [vector for batch in batches for vector in await self._embed_batch(name, batch)]

    async def _embed_batch(self, name: str, texts: Sequence[str]) -> list[list[float]]:
        try:
            response = await self.request_json(
                "POST", "/v1/embeddings", {"model": name, "input": texts}, None
            )
        except ContextOverflowError:  # Ollama truncates a long text; these servers reject the batch
            if len(texts) > 1:
                return [vector for text in texts for vector in await self._embed_batch(name, [text])]
            if len(texts[0]) < 2:
                raise
            return await self._embed_batch(name, [texts[0][: len(texts[0]) * 2 // 3]])
        items = sorted(response.get("data") or [], key=lambda item: item.get("index", 0))
        if len(items) != len(texts):
            raise ModelError(f"{name} gave {len(items)} vectors for {len(texts)} texts.")
        norms = [math.hypot(*item["embedding"]) or 1 for item in items]
        return [
            [value / norm for value in item["embedding"]] for item, norm in zip(items, norms, strict=True)
        ]

    async def _list_entries(self) -> list[Json]:
        entries = (await self.request_json("GET", "/v1/models")).get("data")
        if not isinstance(entries, list):
            raise NotFoundError(f"The server at {self.url} has no model list. Check the address.")
        return [
            entry
            for entry in entries
            if isinstance(entry, dict)
            and isinstance(entry.get("id"), str)
            and not is_remote_model({"name": entry["id"]})
        ]

    async def _find_model(self, name: str) -> ModelInfo:
        models = await self.list_models()
        if info := next((model for model in models if is_same_model(model.name, name)), None):
            return info
        names = ", ".join(model.name for model in models[:8]) or "none"
        raise ModelNotFoundError(f"The server at {self.url} has no model {name} (available: {names}).")

    async def _describe_entry(self, entry: Json, catalog: list[Json]) -> ModelInfo:
        name, owner = entry["id"], entry.get("owned_by")
        if owner == "llamacpp":
            is_loaded = (entry.get("status") or {}).get("value") in (None, "loaded", "sleeping")
            query = urlencode({"model": name, "autoload": "false"})
            props = await self._request_optional(f"/props?{query}") if is_loaded else {}
            self._version = props.get("build_info") or self._version
            info = openai_models.parse_llama_model(entry, props)
        else:
            info = openai_models.find_lm_studio_model(name, catalog) or openai_models.parse_model(entry)
        # These two do not report whether their single, loaded model serves embeddings.
        may_embed = owner in _SERVER_NAMES and "status" not in entry
        body = {"model": name, "input": ["?"]}
        if may_embed and await self._probe_capability("embedding", "/v1/embeddings", body):
            return replace(info, capabilities=frozenset({"embedding"}))
        return info

    async def _probe_capability(self, capability: str, path: str, body: Json) -> bool:
        """Return whether the server accepts `body`, which contains no user data."""
        key = body["model"], capability
        if key not in self._probe_results:
            try:
                await self.request_json("POST", path, body, timeout_seconds=None)
                self._probe_results[key] = True
            except ServerConnectionError, AuthenticationError:
                raise
            except ModelError:
                self._probe_results[key] = False
        return self._probe_results[key]
