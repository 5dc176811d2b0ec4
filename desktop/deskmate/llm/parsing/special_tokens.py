"""Escape text that the tokenizer would read as a special token.

A server tokenizes `<|im_end|>` in a file as the end of a turn. A zero-width space after the opening
bracket prevents that. It is removed from the model's output, so edits still match the file.
"""

import re
from collections.abc import Callable
from typing import Any

_ESCAPE = "\u200b"
_BAR = "[|\uff5c]"  # DeepSeek's special tokens have a full-width bar
_TAGS = r"s|bos|eos|think|tool_call|tool_response|(?:start|end)_of_\w+|(?:start|end)_function_\w+"
_LABELS = r"INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_CALLS|TOOL_RESULTS|TOOL_CONTENT|ARGS|THINK|img-\d+|img"
# A bracket that is already followed by the escape gets a second one, so that unescaping is exact.
_SPECIAL_TOKEN = re.compile(
    rf"<(?={_ESCAPE}|{_BAR}[^\s<>]{{1,40}}>|\w{{1,40}}{_BAR}>|/?(?:{_TAGS})>)|\[(?={_ESCAPE}|/?(?:{_LABELS})\])"
)
# Ollama's XML tool-call parser rewrites `<key=value>` and removes `<parameter>` elements from arguments.
_SPECIAL_TOKEN_OR_XML_TAG = re.compile(rf"{_SPECIAL_TOKEN.pattern}|<(?=\w+=|/?(?:function|parameter)\b)")
_ESCAPED = re.compile(rf"(?<=[<\[]){_ESCAPE}")


def escape_special_tokens(value: Any, escapes_xml_tags: bool = False) -> Any:
    """Escape every string in the JSON `value`."""
    pattern = _SPECIAL_TOKEN_OR_XML_TAG if escapes_xml_tags else _SPECIAL_TOKEN
    return _map_strings(value, lambda text: pattern.sub(rf"\g<0>{_ESCAPE}", text))


def unescape_special_tokens(value: Any) -> Any:
    return _map_strings(value, lambda text: _ESCAPED.sub("", text))


class StreamUnescaper:
    """Unescape a stream in which a chunk boundary may fall between a bracket and its escape."""

    def __init__(self) -> None:
        self._last_character = " "

    def unescape_chunk(self, chunk: str) -> str:
        text = self._last_character + chunk
        self._last_character = text[-1]
        return _ESCAPED.sub("", text)[1:]


def _map_strings(value: Any, transform: Callable[[str], str]) -> Any:
    match value:
        case str():
            return transform(value)
        case list() | tuple():
            return [_map_strings(item, transform) for item in value]
        case dict():
            return {key: _map_strings(item, transform) for key, item in value.items()}
    return value
