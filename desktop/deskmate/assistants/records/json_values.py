"""JSON decoding and encoding that preserves the digits of each number."""

import json
from typing import Any


class JsonNumber(float):
    """A float with its source text: `float` alone turns 2.10 into 2.1 and rounds long fractions."""

    def __init__(self, text: str) -> None:
        self.text = text


DECODER = json.JSONDecoder(parse_float=JsonNumber)


def dump_json(value: Any, ensure_ascii: bool = False, indent: str = "") -> str:
    """Like `json.dumps`, but write each `JsonNumber` as its source text."""
    if isinstance(value, JsonNumber):
        return value.text
    if not value or not isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=ensure_ascii)
    if isinstance(value, dict):
        pairs = ((dump_json(key, ensure_ascii), child) for key, child in value.items())
        members = [f"{key}: {dump_json(child, ensure_ascii, indent)}" for key, child in pairs]
    else:
        members = [dump_json(child, ensure_ascii, indent) for child in value]
    body = ("\n" + ",\n".join(members)).replace("\n", f"\n{indent}") + "\n" if indent else ", ".join(members)
    return f"{{{body}}}" if isinstance(value, dict) else f"[{body}]"
