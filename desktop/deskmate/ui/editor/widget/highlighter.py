"""Syntax highlighting with Pygments."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from functools import cache, lru_cache
from itertools import groupby
from pathlib import PurePosixPath
from typing import NamedTuple

from PySide6 import QtGui  # its classes are built on first access, which shortens start-up
lazy from pygments.lexer import Lexer
lazy from pygments.lexers import get_lexer_by_alias, get_lexer_for_filename
lazy from pygments.util import ClassNotFound

from deskmate.control_characters import escape_controls
from deskmate.ui import theme

LINE_LIMIT = 2000
MAX_EDITABLE_LINE = 10_000  # each keystroke lays out its whole line
SLICE_SECONDS = 0.004

_MARKER = re.compile(r"⟨(?:U\+[0-9A-F]{4,5}|[\d,]+ more characters)⟩")
_TOKEN_COLORS = {
    "Comment": "comment",
    "Comment.Preproc": "keyword",
    "Keyword": "keyword",
    "Keyword.Constant": "number",
    "Keyword.Type": "type",
    "Operator.Word": "keyword",
    "Literal.String": "string",
    "Literal.String.Escape": "number",
    "Literal.String.Interpol": "number",
    "Literal.Number": "number",
    "Name.Attribute": "number",
    "Name.Builtin": "type",
    "Name.Builtin.Pseudo": "tag",
    "Name.Class": "type",
    "Name.Constant": "number",
    "Name.Decorator": "function",
    "Name.Exception": "type",
    "Name.Function": "function",
    "Name.Tag": "tag",
    "Name.Variable": "tag",
    "Generic.Heading": "function",
    "Generic.Subheading": "function",
    "Generic.Inserted": "success",
    "Generic.Deleted": "danger",
}


class Span(NamedTuple):
    """Columns `start` to `end` of one line. `color` names a field of `theme.Colors`."""

    start: int
    end: int
    color: str


def format_line(line: str) -> str:
    """Escape control characters in `line`, and truncate it with a marker at `LINE_LIMIT`."""
    rest = len(line) - LINE_LIMIT
    return escape_controls(line[:LINE_LIMIT]) + (f"⟨{rest:,} more characters⟩" if rest > 0 else "")


@lru_cache(maxsize=256)
def get_lexer(*, path: str = "", name: str = "") -> Lexer | None:
    """Return the lexer for `path`, or for the language or extension `name`. First use takes 0.1 s."""
    try:
        return get_lexer_for_filename(PurePosixPath(path).name) if path else get_lexer_by_alias(name)
    except ClassNotFound:
        return get_lexer(path=f"code.{name}") if name else None


def tokenize_lines(text: str, lexer: Lexer | None) -> Iterator[list[Span]]:
    """Yield the spans of each line of `text`, whose lines must be escaped as by `format_line`."""
    lines = iter(text.split("\n"))
    tokens = lexer.get_tokens_unprocessed(text + "\n") if lexer else ()
    spans: list[Span] = []
    column = 0
    for _, token, value in tokens:
        color = _get_token_color(token)
        for index, text_part in enumerate(value.split("\n")):
            if index:
                if (line := next(lines, None)) is None:
                    return
                yield _overlay_markers(line, spans)
                spans, column = [], 0
            if color and text_part:
                spans.append(Span(column, column + len(text_part), color))
            column += len(text_part)
    for line in lines:
        yield _overlay_markers(line, [])


async def tokenize_in_slices(text: str, *, path: str = "", name: str = "") -> AsyncIterator[list[Span]]:
    """Like `tokenize_lines`, but yield to the event loop every `SLICE_SECONDS`, caller's time included."""
    lexer = await asyncio.to_thread(get_lexer, path=path, name=name)
    deadline = time.perf_counter() + SLICE_SECONDS
    for spans in tokenize_lines(text, lexer):
        yield spans
        if time.perf_counter() > deadline:
            await asyncio.sleep(0.001)
            deadline = time.perf_counter() + SLICE_SECONDS


def create_format_ranges(
    line: str, spans: Iterable[Span], *, background: bool = False
) -> list[QtGui.QTextLayout.FormatRange]:
    """Convert `spans` to Qt format ranges, as foreground or `background` colors of the current theme."""
    ranges = []
    for start, end, color in spans:
        entry = QtGui.QTextLayout.FormatRange()
        entry.start, entry.length = count_utf16_units(line[:start]), count_utf16_units(line[start:end])
        entry.format = _get_format(getattr(theme.get_colors(), color), background)
        ranges.append(entry)
    return ranges


def highlight_block(block: QtGui.QTextBlock, spans: Iterable[Span]) -> None:
    """Apply `spans` to `block` without modifying the document."""
    block.layout().setFormats(create_format_ranges(block.text(), spans))
    block.document().markContentsDirty(block.position(), block.length())


def count_utf16_units(text: str) -> int:
    """Return the length of `text` in Qt's units, in which an emoji counts as 2."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def count_code_points(text: str, unit_count: int) -> int:
    """Return the number of characters in the first `unit_count` UTF-16 units of `text`."""
    if text.isascii():
        return unit_count
    return len(text.encode("utf-16-le", "surrogatepass")[: 2 * unit_count].decode("utf-16-le", "ignore"))


def _overlay_markers(line: str, spans: list[Span]) -> list[Span]:
    """Overlay the markers of `format_line` on `spans`. The result is sorted and disjoint."""
    if "⟨" not in line:
        return spans
    markers = [Span(*mark.span(), "danger") for mark in _MARKER.finditer(line)]
    colors = [""] * len(line)
    for start, end, color in spans + markers:
        colors[start:end] = [color] * (end - start)
    merged, column = [], 0
    for color, run in groupby(colors):
        start, column = column, column + len(list(run))
        if color:
            merged.append(Span(start, column, color))
    return merged


@cache
def _get_token_color(token: tuple[str, ...]) -> str:
    return _TOKEN_COLORS.get(".".join(token)) or _get_token_color(token[:-1]) if token else ""


@cache
def _get_format(color: str, background: bool) -> QtGui.QTextCharFormat:
    style = QtGui.QTextCharFormat()
    (style.setBackground if background else style.setForeground)(QtGui.QColor(color))
    return style
