"""The interface between Deskmate and a model server."""

from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from deskmate.llm.deltas import Json, PartialToolCall, Usage
from deskmate.llm.model_info import LoadedModel, ModelInfo
from deskmate.storage.database import Database

type RequestCallback = Callable[[Json], None]
type FinishReason = Literal["stop", "length"]


@dataclass(frozen=True)
class ServerInfo:
    name: str
    version: str  # empty if the server reports none
    manages_models: bool  # whether Deskmate can add and remove its models
    problem: str = ""

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()


@dataclass(frozen=True)
class ChatRequest:
    """`messages` and `tools` have the layout of Ollama's /api/chat. Other providers convert them."""

    model: ModelInfo
    num_ctx: int
    messages: Sequence[Json]
    tools: Sequence[Json]
    think: bool | str
    max_tokens: int | None = None
    schema: Json | None = None
    stop: Sequence[str] = ()
    temperature: float | None = None
    disables_penalties: bool = False


@dataclass(frozen=True)
class ChatChunk:
    text: str = ""
    thinking: str = ""
    tool_calls: Sequence[Json] = ()  # complete, but not validated
    finish_reason: FinishReason | None = None  # set in the last chunk only
    usage: Usage | None = None
    partial_call: PartialToolCall | None = None


class Provider(Protocol):
    """One model server. Every method raises `ModelError` on failure."""

    url: str  # without credentials
    is_local: bool

    def build_host_setting(self) -> str:
        """Return the URL with its credentials, for the settings only. Display `url` instead."""

    async def ensure_running(self, db: Database | None = None) -> bool:
        """Check that the server responds. Return whether Deskmate had to start it."""

    async def ping_server(self) -> str:
        """Raise `ServerConnectionError` unless the server responds now. Return its version."""

    async def describe_server(self) -> ServerInfo: ...

    async def list_models(self) -> list[ModelInfo]:
        """Return the models that run on the server itself. The first is the default."""

    async def list_chat_models(self) -> list[ModelInfo]:
        return [model for model in await self.list_models() if model.can_chat]

    async def find_embedding_model(self) -> ModelInfo | None:
        """Return the smallest embedding model, so that indexing competes least with the chat."""
        models = [model for model in await self.list_models() if "embedding" in model.capabilities]
        return min(models, key=lambda model: (model.can_chat, model.size, model.name), default=None)

    async def list_loaded_models(self) -> list[LoadedModel]:
        """Return the models in memory, as far as the server reports them."""

    async def describe_model(self, name: str) -> ModelInfo: ...

    def choose_context_size(self, info: ModelInfo) -> int:
        """Return the default `num_ctx` of a model that this provider described, or 0 if it is unknown."""

    async def embed_texts(self, name: str, texts: Sequence[str]) -> list[list[float]]:
        """Return one unit vector per text."""

    def stream_chat(
        self, request: ChatRequest, on_request: RequestCallback | None = None
    ) -> AsyncGenerator[ChatChunk]:
        """Pass the request body to `on_request` and yield the reply. Closing the generator stops it."""

    async def aclose(self) -> None: ...


def is_same_model(first: str, second: str) -> bool:
    return first.lower().removesuffix(":latest") == second.lower().removesuffix(":latest")
