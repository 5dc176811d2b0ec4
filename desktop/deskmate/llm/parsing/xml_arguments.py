"""Reversible escaping of tool arguments for Ollama's parser of Qwen-style XML tool calls.

The parser reads `null` in any letter case as JSON null and trims one final newline. A zero-width space
after such a value prevents both. `escape_special_tokens` escapes the tags that it rewrites.
"""

import re
from collections.abc import Sequence

from deskmate.llm.deltas import Json

_NEEDS_ESCAPE = re.compile(r"(?:\Anull|\n)\u200b*\Z", re.IGNORECASE)
_NULL_WORD = re.compile(r"\bnull\b", re.IGNORECASE)


def escape_arguments(arguments: Json) -> Json:
    return {
        key: f"{value}\u200b" if isinstance(value, str) and _NEEDS_ESCAPE.search(value) else value
        for key, value in arguments.items()
    }


def unescape_arguments(arguments: Json, parameters: Json, messages: Sequence[Json]) -> Json:
    """Undo `escape_arguments`, and restore an unescaped `null` in a required string of `parameters`."""
    restored = dict(arguments)
    for key, value in arguments.items():
        is_string = parameters.get("properties", {}).get(key, {}).get("type") == "string"
        if isinstance(value, str) and _NEEDS_ESCAPE.search(value):
            restored[key] = value.removesuffix("\u200b")
        elif value is None and is_string and key in parameters.get("required", ()):
            restored[key] = _find_null_spelling(messages)
    return restored


def _find_null_spelling(messages: Sequence[Json]) -> str:
    """The parser discards the letter case. Return the spelling that the model read last."""
    for message in reversed(messages):
        if message["role"] in ("user", "tool") and (spellings := _NULL_WORD.findall(message["content"])):
            return str(spellings[-1])
    return "null"
