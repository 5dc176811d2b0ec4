"""Estimate a prompt's token count and evaluation time, calibrated by the reported usage."""

import json
import string
from collections.abc import Sequence
from typing import Any

from deskmate.agent.transcript.events import WaitStarted
from deskmate.llm.deltas import Json, Usage

_LETTERS_AND_SPACE = (string.ascii_letters + " ").encode()
_NOT_ASCII = bytes(range(128, 256))
_TOKENS_PER_MESSAGE = 5
_TOKENS_PER_IMAGE = 1000


def count_tokens(text: str) -> int:
    """Slightly overestimates prose and code. For most models, each digit or symbol is one token."""
    data = text.encode(errors="replace")
    other = data.translate(None, _LETTERS_AND_SPACE)
    symbols = len(other.translate(None, _NOT_ASCII))
    return int(
        max(len(data) / 3.6, (len(data) - len(other)) / 5 + symbols * 0.85 + (len(other) - symbols) / 2)
    )


def truncate_end(text: str, max_tokens: int) -> str:
    """Return the prefix of `text` that fits in `max_tokens`, ending at a line break if it has one."""
    part = text[: max(max_tokens, 0) * 4]
    while (size := count_tokens(part)) > max_tokens > 0:
        part = part[: len(part) * max_tokens // (size + 1)]
    return part if len(part) == len(text) else part[: part.rfind("\n") + 1] or part


def truncate_middle(text: str, max_tokens: int) -> str:
    """Replace the middle of `text` with a marker if it exceeds `max_tokens`."""
    if len(truncate_end(text, max_tokens)) == len(text):
        return text
    start, end = (
        truncate_end(text, max_tokens // 2),
        truncate_end(text[: -max_tokens * 4 : -1], max_tokens // 2)[::-1],
    )
    return f"{start}\n[{len(text) - len(start) - len(end):,} characters left out]\n{end}"


class TokenEstimator:
    """One instance per model."""

    def __init__(self, tokens_per_second: float | None = None) -> None:
        self.context_tokens = 0  # of the last request and its reply
        self.tokens_per_second = tokens_per_second  # prompt evaluation speed
        self._scale = 1.0
        self._cached: list[Any] | None = None  # None until the model has answered

    def estimate_tokens(self, messages: Sequence[Json], tools: Sequence[Json] = ()) -> int:
        return int(self._scale * _count_prompt_tokens(messages, tools))

    def estimate_wait(self, messages: Sequence[Json], tools: Sequence[Json]) -> WaitStarted:
        tokens = self._count_uncached(messages, tools)
        action = "Loading the model and reading" if self._cached is None else "Reading"
        return WaitStarted(
            f"{action} {tokens:,} tokens", self.tokens_per_second and tokens / self.tokens_per_second
        )

    def record_usage(self, messages: Sequence[Json], tools: Sequence[Json], usage: Usage | None) -> None:
        if usage and usage.prompt_tokens > 200:
            self._scale = min(max(usage.prompt_tokens / _count_prompt_tokens(messages, tools), 0.9), 3)
        if usage and usage.prompt_seconds > 0.5 and (tokens := self._count_uncached(messages, tools)) > 50:
            self.tokens_per_second = tokens / usage.prompt_seconds
        self._cached = [list(tools), *messages]
        self.context_tokens = (usage and usage.prompt_tokens + usage.reply_tokens) or self.estimate_tokens(
            messages, tools
        )

    def record_overflow(self, messages: Sequence[Json], tools: Sequence[Json], num_ctx: int) -> None:
        self._scale = max(self._scale * 1.2, min(num_ctx / _count_prompt_tokens(messages, tools), 3))

    def _count_uncached(self, messages: Sequence[Json], tools: Sequence[Json]) -> int:
        current, shared_count = [list(tools), *messages], 0
        for earlier, later in zip(self._cached or (), current, strict=False):
            if earlier != later:
                break
            shared_count += 1
        return (
            self.estimate_tokens(messages[shared_count - 1 :])
            if shared_count
            else self.estimate_tokens(messages, tools)
        )


def _count_prompt_tokens(messages: Sequence[Json], tools: Sequence[Json]) -> int:
    size = len(json.dumps(tools)) // 4 + 1
    for message in messages:
        size += (
            _TOKENS_PER_MESSAGE
            + count_tokens(message["content"])
            + _TOKENS_PER_IMAGE * len(message.get("images", ()))
        )
        size += count_tokens(message.get("thinking", ""))
        if calls := message.get("tool_calls"):
            size += count_tokens(json.dumps(calls, ensure_ascii=False))
    return size
