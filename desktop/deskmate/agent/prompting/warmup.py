"""Load the model and cache the fixed prompt prefix while the user types."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from deskmate.agent.prompting.tokens import TokenEstimator
from deskmate.errors import DeskmateError
from deskmate.llm.chat import ChatModel
from deskmate.llm.deltas import Json

_WARM_TTL_SECONDS = 25 * 60  # slightly below the requests' `keep_alive`


@dataclass(frozen=True)
class PromptPrefix:
    messages: Sequence[Json]
    tools: Sequence[Json] = ()
    think: bool | None = None


class Warmup:
    def __init__(self, build_prefix: Callable[[ChatModel], Awaitable[PromptPrefix]]) -> None:
        self._build_prefix = build_prefix
        self._cache_key: object = None
        self._expiry_time = 0.0
        self._task: asyncio.Task[None] | None = None

    async def ensure_warm(self, model: ChatModel, dialect: str, estimator: TokenEstimator) -> None:
        if self._cache_key == (model, dialect) and time.monotonic() < self._expiry_time:
            return
        self.record_use(model, dialect)
        await self.aclose()
        self._task = asyncio.create_task(self._send_prefix(model, estimator))
        await asyncio.wait([self._task])

    def record_use(self, model: ChatModel | None, dialect: str) -> None:
        self._cache_key, self._expiry_time = (model, dialect), time.monotonic() + _WARM_TTL_SECONDS

    async def aclose(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _send_prefix(self, model: ChatModel, estimator: TokenEstimator) -> None:
        with suppress(DeskmateError):  # the next turn reports it
            prefix = await self._build_prefix(model)
            messages = list(prefix.messages)
            # Many templates render the system message and the tools only before a user message. If the
            # prefix has one, nothing is added: a hybrid or sliding-window model resumes only from a
            # checkpoint near the end of a prompt, which must lie inside the shared prefix.
            if messages and all(message["role"] != "user" for message in messages):
                messages.append({"role": "user", "content": "?"})
            await model.warm_up(messages, prefix.tools, think=prefix.think)
            estimator.record_usage(messages, prefix.tools, None)
