"""An indexed file: its regions and their terms."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from deskmate.changes.content import decode_file
from deskmate.changes.diff.notebook import is_notebook_path
from deskmate.errors import DeskmateError
from deskmate.project.root import MAX_FILE_BYTES, Project
from deskmate.project.secrets import contains_secret
from deskmate.project.text import NotTextError
from deskmate.search.tokenizer import tokenize, tokenize_name
from deskmate.syntax.languages import get_file_role
from deskmate.syntax.symbol import Symbol
from deskmate.syntax.symbols import extract_symbols
from deskmate.syntax.text_symbols import split_blocks

MAX_BYTES = 2_000_000  # larger files are found by their path only
_COMMENT_MARKS = ("#", "//", "/*", "*", "--", ";")
# A file written twice within one tick of the file system's clock keeps its stamp.
_CLOCK_TICK_NS = 20_000_000


class Region(NamedTuple):
    """A symbol, with the terms of its own lines: not those of the symbols inside it."""

    name: str
    kind: str
    start: int
    end: int
    parent: str | None
    name_terms: str
    terms: str


@dataclass
class Document:
    path: str
    stamp: str
    regions: list[Region]
    text: str | None = None  # None until the file is read

    @cached_property
    def path_terms(self) -> str:
        return tokenize_name(self.path)

    @cached_property
    def names(self) -> str:
        return "".join(region.name_terms for region in self.regions)

    @cached_property
    def body(self) -> str:
        return "".join(region.terms for region in self.regions)


def compute_stamp(path: str, status: os.stat_result, encodings: Mapping[str, str]) -> str:
    """The stamp changes with the file, and with the way that its bytes are converted to text."""
    conversion = "cells" if is_notebook_path(path) else encodings.get(path, "")
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}{conversion}"


def get_size_limit(path: str) -> int:
    """Most of a notebook's size is outputs, which are not indexed."""
    return MAX_FILE_BYTES if is_notebook_path(path) else MAX_BYTES


def extract_text(path: str, data: bytes, encoding: str | None) -> str:
    if not 0 < len(data) <= get_size_limit(path) or contains_secret(data):
        return ""
    try:
        text = decode_file(path, data, encoding).lf_text
    except NotTextError:
        return ""
    return text if len(text) <= MAX_BYTES else ""


def read_text(project: Project, path: str, status: os.stat_result, encodings: Mapping[str, str]) -> str:
    """The searchable text of a regular file on disk: "" if it is binary, huge or unreadable."""
    try:
        state = project.read(path) if status.st_size <= get_size_limit(path) else None
    except DeskmateError:
        return ""
    return extract_text(path, state.data, encodings.get(path)) if state else ""


def read_document(
    project: Project, path: str, status: os.stat_result, encodings: Mapping[str, str]
) -> Document:
    is_stable = abs(time.time_ns() - status.st_ctime_ns) > _CLOCK_TICK_NS
    stamp = compute_stamp(path, status, encodings) if is_stable else ""
    return build_document(path, read_text(project, path, status, encodings), stamp)


def build_document(path: str, text: str, stamp: str = "") -> Document:
    if not text.strip():
        return Document(path, stamp, [Region("", "file", 1, 1, None, "", "")], "")
    lines = text.removesuffix("\n").split("\n")
    minified = len(text) > 20_000 and len(text) > 500 * len(lines)
    symbols = [] if minified or get_file_role(path) == "generated" else extract_symbols(path, text)
    owners = _map_lines_to_symbols(lines, symbols)
    start = None
    for number, owner in enumerate([*owners, 0], 1):
        if owner is None:
            start = start or number
        elif start:
            for block in split_blocks(lines, start, number - 1):
                owners[block.start - 1 : block.end] = [len(symbols)] * (block.end - block.start + 1)
                symbols.append(block)
            start = None
    own_lines: list[list[str]] = [[] for _ in symbols]
    for line, owner in zip(lines, owners, strict=True):
        if owner is not None:
            own_lines[owner].append(line)
    regions = [
        Region(s.name, s.kind, s.start, s.end, s.parent, tokenize_name(s.name), tokenize("\n".join(own)))
        for s, own in zip(symbols, own_lines, strict=True)
    ]
    return Document(path, stamp, sorted(regions, key=lambda region: region.start), text)


def _map_lines_to_symbols(lines: list[str], symbols: list[Symbol]) -> list[int | None]:
    """Return the index of each line's innermost symbol. A preceding comment belongs to the symbol."""
    owners: list[int | None] = [None] * len(lines)
    for index, symbol in enumerate(symbols):
        first, last = symbol.start - 1, min(symbol.end, len(lines))
        enclosing = owners[first] if first < last else None
        while (
            symbol.kind not in ("block", "section")
            and first > 0
            and owners[first - 1] == enclosing
            and lines[first - 1].lstrip().startswith(_COMMENT_MARKS)
        ):
            first -= 1
        owners[first:last] = [index] * (last - first)
    return owners
