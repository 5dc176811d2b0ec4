"""The provider for Ollama's native API."""

import asyncio
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from deskmate.llm.deltas import Json, Usage
from deskmate.llm.errors import (
    ModelError,
    ModelNotFoundError,
    NotFoundError,
)
from deskmate.llm.memory import choose_context_size, get_total_memory, read_gpu_memory
from deskmate.llm.model_info import LoadedModel, ModelInfo, parse_model_info
from deskmate.llm.protocol import ChatChunk, ChatRequest, RequestCallback, ServerInfo, is_same_model
from deskmate.llm.providers.base import EMBED_BATCH_SIZE, HttpProvider

_KEEP_ALIVE = "30m"
_TRUNCATE_FIELD_SINCE = (0, 12, 4)
_LOCAL_SUFFIX_SINCE = (0, 17, 6)


class OllamaProvider(HttpProvider):
    def __init__(self, host: str | None = None) -> None:
        super().__init__(host)
        self._version: str | None = None
        self._info_cache: dict[tuple[str, str], ModelInfo] = {}
        self._gpu_memory = 0
        self._loaded_models: list[LoadedModel] = []

    def choose_context_size(self, info: ModelInfo) -> int:
        loaded = next((model for model in self._loaded_models if is_same_model(model.name, info.name)), None)
        return choose_context_size(
            info, get_total_memory() if self.is_local else None, self._gpu_memory, loaded
        )

    async def ping_server(self) -> str:
        self._version = str((await self._request_optional("/api/version")).get("version") or "")
        return self._version

    async def get_version(self) -> str:
        return await self.ping_server() if self._version is None else self._version

    async def describe_server(self) -> ServerInfo:
        version = await self.get_version()
        is_outdated = version and not await self.has_min_version(_TRUNCATE_FIELD_SINCE)
        problem = "This version silently truncates long prompts. Update Ollama." if is_outdated else ""
        return ServerInfo("Ollama", version, manages_models=True, problem=problem)

    async def has_min_version(self, min_version: tuple[int, ...]) -> bool:
        return tuple(map(int, re.findall(r"\d+", await self.get_version())[:3])) >= min_version

    async def get_local_name(self, name: str) -> str:
        """Return the form of `name` that the server refuses to forward to a cloud."""
        return f"{name}:local" if await self.has_min_version(_LOCAL_SUFFIX_SINCE) else name

    async def list_models(self) -> list[ModelInfo]:
        tags = [tag for tag in await self._list_tags() if not is_remote_model(tag)]
        return await asyncio.gather(*map(self._describe_or_default, tags))

    async def list_chat_models(self) -> list[ModelInfo]:
        models = [model for model in await self.list_models() if model.can_chat]
        await self._refresh_memory_figures()
        return models

    async def describe_model(self, name: str) -> ModelInfo:
        tags = await self._list_tags()
        tag = next((tag for tag in tags if is_same_model(tag["name"], name)), {"name": name})
        if is_remote_model(tag):
            raise _build_cloud_error(name)
        await self._refresh_memory_figures()
        try:
            return await self._describe_tag(tag)
        except NotFoundError:
            if tag in tags:
                return parse_model_info(tag, {})
        others = ", ".join(tag["name"] for tag in tags[:8] if not is_remote_model(tag)) or "none"
        raise ModelNotFoundError(
            f"The model {name} is not installed (installed: {others}). "
            f"Choose another, or get it with `deskmate setup --model {name}`."
        )

    async def stream_chat(
        self, request: ChatRequest, on_request: RequestCallback | None = None
    ) -> AsyncGenerator[ChatChunk]:
        # A change of `num_ctx` or `shift` between requests makes Ollama reload the model.
        options: Json = {"num_ctx": request.num_ctx, "num_predict": request.max_tokens or request.num_ctx}
        if request.stop:
            options["stop"] = list(dict.fromkeys([*request.stop, *request.model.stop_strings]))
        if request.disables_penalties:
            options |= {"repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}
        if request.temperature is not None:
            options["temperature"] = request.temperature
        body = {
            "model": await self.get_local_name(request.model.name),
            "messages": request.messages,
            **({"tools": request.tools} if request.tools else {}),
            "stream": True,
            "truncate": False,
            "shift": False,
            "think": request.think,
            "keep_alive": _KEEP_ALIVE,
            "options": options,
            **({"format": request.schema} if request.schema else {}),
        }
        if on_request:
            on_request(body)
        async with aclosing(self.stream_json("/api/chat", body)) as lines:
            async for line in lines:
                yield _parse_chunk(line)

    async def embed_texts(self, name: str, texts: Sequence[str]) -> list[list[float]]:
        """Ollama truncates each text at the model's context length."""
        vectors: list[list[float]] = []
        for start in range(0, len(texts), EMBED_BATCH_SIZE):
            batch = list(texts[start : start + EMBED_BATCH_SIZE])
            body = {"model": await self.get_local_name(name), "input": batch, "keep_alive": _KEEP_ALIVE}
            response = await self.request_json("POST", "/api/embed", body, timeout_seconds=None)
            embeddings = response.get("embeddings") or []
            if len(embeddings) != len(batch):
                raise ModelError(
                    f"{name} gave {len(embeddings)} vectors for {len(batch)} texts. Reinstall it."
                )
            vectors += embeddings
        return vectors

    async def list_loaded_models(self) -> list[LoadedModel]:
        return [
            LoadedModel(
                model.get("name") or "",
                *(model.get(key) or 0 for key in ("context_length", "size", "size_vram")),
            )
            for model in (await self._request_optional("/api/ps")).get("models") or []
        ]

    async def remove_model(self, name: str) -> None:
        await self.request_json("DELETE", "/api/delete", {"model": name}, timeout_seconds=None)

    async def _refresh_memory_figures(self) -> None:
        self._loaded_models = await self.list_loaded_models()
        if self.is_local:
            self._gpu_memory = await asyncio.to_thread(read_gpu_memory)

    async def _list_tags(self) -> list[Json]:
        tags = (await self.request_json("GET", "/api/tags")).get("models") or []
        return [tag | {"name": tag.get("name") or tag.get("model") or ""} for tag in tags]

    async def _describe_or_default(self, tag: Json) -> ModelInfo:
        try:
            return await self._describe_tag(tag)
        except ModelError:  # one damaged model must not hide the others
            return parse_model_info(tag, {})

    async def _describe_tag(self, tag: Json) -> ModelInfo:
        key = tag["name"], tag.get("digest", "")
        if key not in self._info_cache or not key[1]:
            show_response = await self.request_json("POST", "/api/show", {"model": tag["name"]})
            if is_remote_model(tag | show_response):
                raise _build_cloud_error(tag["name"])
            self._info_cache[key] = parse_model_info(tag, show_response)
        return self._info_cache[key]


def _parse_chunk(line: Json) -> ChatChunk:
    message = line.get("message") or {}
    return ChatChunk(
        message.get("content") or "",
        message.get("thinking") or "",
        message.get("tool_calls") or (),
        ("length" if line.get("done_reason") == "length" else "stop") if line.get("done") else None,
        Usage(
            *(line.get(key) or 0 for key in ("prompt_eval_count", "eval_count")),
            *((line.get(key) or 0) / 1e9 for key in ("prompt_eval_duration", "eval_duration")),
        ),
    )


def reject_cloud_name(name: str) -> None:
    if is_remote_model({"name": name}):
        raise _build_cloud_error(name)


def is_remote_model(tag: Json) -> bool:
    is_cloud_name = tag["name"].strip().lower().endswith((":cloud", "-cloud"))
    return bool(is_cloud_name or tag.get("remote_host") or tag.get("remote_model"))


def _build_cloud_error(name: str) -> ModelError:
    return ModelError(f"{name} runs in a cloud, and Deskmate sends your code to none. Choose a local model.")
