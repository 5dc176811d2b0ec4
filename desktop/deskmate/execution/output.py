"""Bounded output of a run: a long version for the card, and a short excerpt for the model."""

import codecs
import re
from collections.abc import Callable

from deskmate.project.secrets import redact_secrets

CARD_HEAD, CARD_TAIL = 20_000, 80_000
MODEL_HEAD, MODEL_TAIL = 600, 2400

_ESCAPE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)?|[ -/]*[0-~])")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


class OutputBuffer:
    def __init__(self, listener: Callable[[str], object]) -> None:
        self.size = 0
        self._listener = listener
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._head = self._tail = self._unsent = ""
        self._length = 0

    def append(self, data: bytes) -> None:
        """Empty `data` marks the end of the output."""
        text = self._decoder.decode(data, final=not data)
        self.size += len(data)
        self._length += len(text)
        head_capacity = CARD_HEAD - len(self._head)
        self._head += text[:head_capacity]
        self._tail = (self._tail + text[head_capacity:])[-CARD_TAIL:]
        self._unsent += text
        if len(self._unsent) > CARD_HEAD:
            self._unsent = "\n[…]\n" + self._unsent[-CARD_HEAD:]

    def flush(self) -> None:
        """Pass the text since the last flush to the listener, in one chunk of bounded size."""
        if self._unsent:
            text, self._unsent = self._unsent, ""
            self._listener(text)

    def get_text(self) -> str:
        return self._head + _format_omission(self._count_omitted()) + self._tail

    def get_excerpt(self) -> str:
        """Return redacted plain text: the start, and a longer end, which has the errors and totals."""
        text = redact_secrets(strip_terminal_codes(self._head + self._tail))
        if len(text) <= MODEL_HEAD + MODEL_TAIL:
            return text + _format_omission(self._count_omitted()).rstrip()
        head, tail = text[:MODEL_HEAD], text[-MODEL_TAIL:]
        head, tail = head.rpartition("\n")[0] or head, tail.partition("\n")[2] or tail
        return head + _format_omission(self._count_omitted() + len(text) - len(head) - len(tail)) + tail

    def _count_omitted(self) -> int:
        return self._length - len(self._head) - len(self._tail)


def _format_omission(character_count: int) -> str:
    return f"\n[… {character_count:,} characters of output left out …]\n" if character_count else ""


def strip_terminal_codes(text: str) -> str:
    # Keep only the last state of a progress bar that redraws its line.
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in _ESCAPE.sub("", text).split("\n"))
    return _CONTROL.sub("", "\n".join(lines)).strip("\n")
