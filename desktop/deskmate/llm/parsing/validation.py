"""Client-side validation of a complete reply."""

import json
import re
from collections.abc import Sequence
from typing import Any

lazy from jsonschema import Draft202012Validator
lazy from referencing import Registry

from deskmate.llm.errors import InvalidFormatError

# At least one token each for common tokenizers. A byte outside ASCII can be a token of its own.
_TOKEN = re.compile(rb"[A-Z]?[a-z]{1,4}|[A-Z]{1,2}|  +| (?=\d)|[^ ]")
_BYTES_PER_TOKEN = 3.5
_CONTROL_TOKEN_COUNT = 16  # thinking tags, channel headers and the end of the turn
_FENCED_JSON = re.compile(r"\s*```\w*\n(.*)```\s*", re.DOTALL)


def has_unreported_tokens(eval_count: int, chunks: Sequence[str]) -> bool:
    """Return whether `eval_count` exceeds a high estimate of the tokens in the streamed `chunks`."""
    data = "".join(chunks).encode(errors="replace")
    max_count = max(len(chunks), len(_TOKEN.findall(data)), len(data) / _BYTES_PER_TOKEN)
    return eval_count > max_count * 1.1 + _CONTROL_TOKEN_COUNT


def validate_json_reply(text: str, schema: dict[str, Any]) -> str:
    """Return the JSON document in `text`. Raise InvalidFormatError unless it matches `schema`. Blocks."""
    document = fenced[1] if (fenced := _FENCED_JSON.fullmatch(text)) else text
    try:
        value = json.loads(document)
    except ValueError, RecursionError:
        raise InvalidFormatError("The model's reply is not valid JSON. Try again.") from None
    # An empty registry prevents the retrieval of a remote $ref.
    if error := next(Draft202012Validator(schema, registry=Registry()).iter_errors(value), None):
        raise InvalidFormatError(
            f"The model's reply violates the schema's {error.validator!r} at {error.json_path}. Try again."
        )
    return document
