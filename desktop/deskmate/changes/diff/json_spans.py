"""Locate values in JSON text, so that one can be replaced without reformatting the others."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

_decode_value = json.JSONDecoder().raw_decode
_DELIMITERS = re.compile(r"[ \t\r\n,:]*")


class Span(NamedTuple):
    value: Any
    start: int
    end: int


def iterate_children(text: str, start: int) -> Iterator[Span]:
    """Yield an array's items, or an object's keys and values in turn. `text` must be valid JSON."""
    position = start + 1
    while (match := _DELIMITERS.match(text, position)) and text[match.end()] not in "]}":
        value, position = _decode_value(text, match.end())
        yield Span(value, match.end(), position)


def find_member(text: str, key: str) -> Span:
    """Locate the value of `key` in the JSON object `text`. Raises KeyError."""
    children = iterate_children(text, text.index("{"))
    return {name.value: next(children) for name in children}[key]


@dataclass(frozen=True)
class RawArray:
    items: list[str]  # as JSON text
    gaps: list[str]  # the brackets, commas and whitespace around the items

    @classmethod
    def parse(cls, text: str) -> Self:
        spans = list(iterate_children(text, 0))
        starts, ends = [span.start for span in spans], [span.end for span in spans]
        gaps = [text[start:end] for start, end in zip([0, *ends], [*starts, None], strict=True)]
        return cls([text[span.start : span.end] for span in spans], gaps)

    def format(self, items: Sequence[str], item_indent: str, closing_indent: str) -> str:
        """Serialize `items` in this array's layout. The indents apply only if it is empty."""
        if len(items) == len(self.items):
            return "".join(gap + item for gap, item in zip(self.gaps, [*items, ""], strict=True))
        if not items:
            return "[]"
        gaps = self.gaps if self.items else [f"[{item_indent}", f"{closing_indent}]"]
        separator = gaps[1] if len(gaps) > 2 else f",{gaps[0][1:]}"
        return gaps[0] + separator.join(items) + gaps[-1]
