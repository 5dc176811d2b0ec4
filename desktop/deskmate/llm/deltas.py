"""The items of a streamed reply."""

import os
from dataclasses import dataclass
from typing import Any

type Json = dict[str, Any]


@dataclass(frozen=True)
class TextDelta:
    text: str


@dataclass(frozen=True)
class ThinkingDelta:
    text: str


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Json


@dataclass(frozen=True)
class PartialToolCall:
    """The arguments received so far, for display only. The last string may be incomplete."""

    name: str
    arguments: Json


@dataclass(frozen=True)
class Usage:
    """Zero where the server gave no figure. `prompt_tokens` includes those that were cached."""

    prompt_tokens: int
    reply_tokens: int
    prompt_seconds: float
    reply_seconds: float


type Delta = TextDelta | ThinkingDelta | PartialToolCall | ToolCall | Usage


def create_call_id() -> str:
    return f"call_{os.urandom(4).hex()}"
