"""One side of a diff: its decoded lines and their highlighting."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

lazy from pygments.lexer import Lexer

from deskmate.changes.diff.hunks import Lines
from deskmate.project.text import NotTextError, decode_text
from deskmate.ui.editor.widget.highlighter import SLICE_SECONDS, Span, format_line, get_lexer, tokenize_lines

_MIN_CACHED_CHARS = 50_000
_ENDINGS = {"\n": "LF", "\r\n": "CRLF", "\r": "CR", "": "no newline"}


class Side:
    """The constructor blocks. Lines are decoded and highlighted on demand."""

    def __init__(self, path: str, data: bytes, lines: Lines | None, configured_encoding: str | None) -> None:
        self.path, self.data, self.configured_encoding = path, data, configured_encoding
        # Undecodable text has no encoding and is not editable. It is shown with invalid bytes escaped.
        self.encoding: str | None = None
        self.is_guessed = False
        if lines:
            with suppress(NotTextError):
                file = decode_text(lines.bom + b"".join(lines.lines), configured_encoding)
                self.encoding, self.is_guessed = file.encoding, file.is_guessed
        self.lines = lines.lines if lines else []
        self._long_lines: dict[int, tuple[str, str]] = {}
        self._spans: list[tuple[Any, ...]] = []  # flattened to reduce garbage collection time
        self._span_iterator: Iterator[list[Span] | None] | None = None

    def get_text(self, line: int) -> str:
        return self._decode_line(line)[0]

    def get_ending(self, line: int) -> str:
        return _ENDINGS[self._decode_line(line)[1]]

    def is_highlighted(self, line: int) -> bool:
        return line < len(self._spans)

    def has_spans(self, line: int) -> bool:
        return self.is_highlighted(line) and bool(self._spans[line])

    def get_spans(self, line: int) -> list[Span]:
        flat = self._spans[line] if self.is_highlighted(line) else ()
        return [Span(*flat[index : index + 3]) for index in range(0, len(flat), 3)]

    async def highlight_slice(self) -> None:
        """Lex for `SLICE_SECONDS`. Lexing starts at the first line, for multi-line strings."""
        if self._span_iterator is None:
            self._span_iterator = self._generate_spans(await asyncio.to_thread(get_lexer, path=self.path))
        deadline = time.perf_counter() + SLICE_SECONDS
        for spans in self._span_iterator:
            if spans is not None:
                self._spans.append(tuple(chain.from_iterable(spans)))
            if time.perf_counter() > deadline:
                break
        await asyncio.sleep(0.001)

    def _decode_line(self, line: int) -> tuple[str, str]:
        """Return the text and the line ending. Long lines are cached, because each paint reads them."""
        if line in self._long_lines:
            return self._long_lines[line]
        raw = self.lines[line].decode(self.encoding or "utf-8", "surrogateescape")
        parts = (text := raw.rstrip("\r\n")), raw[len(text) :]
        if len(text) > _MIN_CACHED_CHARS:
            self._long_lines[line] = parts
        return parts

    def _generate_spans(self, lexer: Lexer | None) -> Iterator[list[Span] | None]:
        """Yield None after decoding each line, so that decoding is sliced too, then each line's spans."""
        lines = []
        for line in range(len(self.lines)):
            lines.append(format_line(self.get_text(line)))
            yield None
        yield from tokenize_lines("\n".join(lines), lexer)
