"""Jupyter notebooks (nbformat 4) as cell source. Writing back replaces only the JSON of changed sources."""

import hashlib
import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

lazy from rapidfuzz import fuzz

from deskmate.changes.diff.hunks import compute_hunks
from deskmate.changes.diff.json_spans import RawArray, find_member
from deskmate.errors import DeskmateError
from deskmate.project.text import BOM, normalize_newlines, split_lines

CELL_SYNTAX = "Each cell starts with a line `# %% [code]`, `# %% [markdown]` or `# %% [raw]`."
_MARKER = re.compile(r"^# %% \[(code|markdown|raw)\] *$\n?", re.MULTILINE)
# A source line that would read as a marker gets one more leading backslash.
_ESCAPED_MARKER = r"(?=\\*# %% \[(?:code|markdown|raw)\] *$)"
_MIN_MOVED_SIMILARITY = 70  # percent, for a cell that is both moved and edited
_KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}
_TEMPLATE = {"cells": [], "metadata": {"kernelspec": _KERNEL}, "nbformat": 4, "nbformat_minor": 5}
EMPTY_NOTEBOOK = json.dumps(_TEMPLATE, indent=1).encode() + b"\n"


@dataclass(frozen=True)
class Cell:
    cell_type: str
    source: str  # with "\n" line endings
    # The cell's JSON before, of and after the value of "source".
    prefix: str = ""
    raw_source: str = "[]"
    suffix: str = ""
    has_data: bool = False  # outputs, metadata, attachments or an execution count

    @property
    def text(self) -> str:
        source = re.sub(f"(?m)^{_ESCAPED_MARKER}", r"\\", self.source)
        return f"# %% [{self.cell_type}]\n{source and source + '\n'}"


@dataclass(frozen=True)
class Notebook:
    prefix: str  # the JSON before and after the value of "cells"
    suffix: str
    array: RawArray
    cells: list[Cell]
    has_cell_ids: bool

    @cached_property
    def text(self) -> str:
        return "".join(cell.text for cell in self.cells)

    def replace_text(self, text: str) -> bytes:
        """Return the notebook's bytes with the cell sources of `text`."""
        cells = _parse_cell_text(text)
        matches = _match_cells(self.cells, cells)
        items = []
        for index, cell in enumerate(cells):
            stored = self.cells[matches[index]] if index in matches else self._create_cell(cell, index)
            items.append(stored.prefix + self._format_source(stored, cell.source) + stored.suffix)
        array = self.array.format(items, self._get_indent(2), self._get_indent(1))
        return (self.prefix + array + self.suffix).encode()

    def differs_only_in_source(self, base: Notebook) -> bool:
        """Whether this notebook has no output or metadata that `base` lacks."""
        is_same_metadata = (self.prefix, self.suffix) == (base.prefix, base.suffix)
        return is_same_metadata and not self.count_cells_missing_from(base)

    def count_cells_missing_from(self, other: Notebook) -> int:
        """Count the cells whose outputs or metadata `other` does not contain."""
        ours, theirs = (
            Counter((cell.prefix, cell.suffix) for cell in notebook.cells if cell.has_data)
            for notebook in (self, other)
        )
        return (ours - theirs).total()

    def _get_indent(self, depth: int) -> str:
        match = re.search(r"\{(\r?\n)([ \t]*)|\{", self.prefix)
        return match[1] + match[2] * depth if match and match[1] else ""

    def _format_source(self, cell: Cell, source: str) -> str:
        if source == cell.source:
            return cell.raw_source
        line_ending = "\r\n" if "\r\n" in "".join(json.loads(cell.raw_source)) else "\n"
        if cell.raw_source.startswith('"'):
            return json.dumps(source.replace("\n", line_ending), ensure_ascii=cell.raw_source.isascii())
        array = RawArray.parse(cell.raw_source)
        raw_lines = {normalize_newlines(json.loads(item)): item for item in array.items}
        items = [
            raw_lines.get(line) or json.dumps(line.replace("\n", line_ending), ensure_ascii=False)
            for line in split_lines(source)
        ]
        return array.format(items, self._get_indent(4), self._get_indent(3))

    def _create_cell(self, cell: Cell, index: int) -> Cell:
        fields: dict[str, Any] = {"cell_type": cell.cell_type, "metadata": {}, "source": []}
        if cell.cell_type == "code":
            fields |= {"execution_count": None, "outputs": []}
        if self.has_cell_ids:
            fields["id"] = hashlib.sha256(f"{self._digest}{index}".encode()).hexdigest()[:12]
        members = [f'{self._get_indent(3)}"{key}": {json.dumps(fields[key])}' for key in sorted(fields)]
        return _parse_cell(f"{{{','.join(members)}{self._get_indent(2)}}}")

    @cached_property
    def _digest(self) -> str:
        """Depends on every existing cell ID, so that an ID derived from it is new."""
        return hashlib.sha256("".join(self.array.items).encode()).hexdigest()


def is_notebook_path(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def parse_notebook(data: bytes) -> Notebook | None:
    """Return None unless `data` is a valid nbformat 4 document."""
    if b'"nbformat"' not in data:
        return None
    try:
        text = data.decode()
        document = json.loads(text.removeprefix(BOM))
        if document["nbformat"] != 4 or not isinstance(document["cells"], list):
            return None
        _, start, end = find_member(text, "cells")
        array = RawArray.parse(text[start:end])
        cells = [_parse_cell(item) for item in array.items]
        return Notebook(text[:start], text[end:], array, cells, document.get("nbformat_minor", 0) >= 5)
    except ValueError, KeyError, TypeError, RecursionError:
        return None


def _parse_cell(raw: str) -> Cell:
    fields = json.loads(raw)
    if fields["cell_type"] not in ("code", "markdown", "raw") or isinstance(fields["source"], dict):
        raise ValueError("invalid cell_type or source")
    value, start, end = find_member(raw, "source")
    source = normalize_newlines("".join(value))
    source.encode()  # a lone surrogate raises ValueError
    has_data = any(fields[key] for key in fields.keys() - {"cell_type", "source", "id"})
    return Cell(fields["cell_type"], source, raw[:start], raw[start:end], raw[end:], has_data)


def _parse_cell_text(text: str) -> list[Cell]:
    preamble, *parts = _MARKER.split(text)
    if preamble.strip():
        raise DeskmateError(f"The notebook's text must start with a cell marker. {CELL_SYNTAX}")
    cells = [Cell(*fields) for fields in zip(parts[::2], parts[1::2], strict=True)]
    unescape = re.compile(rf"(?m)^\\{_ESCAPED_MARKER}").sub
    return [replace(cell, source=unescape("", cell.source.removesuffix("\n"))) for cell in cells]


def _match_cells(old: list[Cell], new: list[Cell]) -> dict[int, int]:
    """Map indices of `new` to those of `old`: unchanged cells first, then the others by similarity."""
    hunks = compute_hunks([cell.text.encode() for cell in old], [cell.text.encode() for cell in new])
    ranges = [(range(hunk.new_start, hunk.new_end), range(hunk.old_start, hunk.old_end)) for hunk in hunks]
    added = {index for indices, _ in ranges for index in indices}
    removed = {index for _, indices in ranges for index in indices}
    unchanged = sorted(set(range(len(new))) - added), sorted(set(range(len(old))) - removed)
    matches = dict(zip(*unchanged, strict=True))
    scores = {(i, j): fuzz.ratio(new[i].source, old[j].source) for i, j in product(added, removed)}
    candidates = {pair for pair, score in scores.items() if score >= _MIN_MOVED_SIMILARITY}
    candidates.update(pair for new_range, old_range in ranges for pair in product(new_range, old_range))
    for new_index, old_index in sorted(candidates, key=lambda pair: (-scores[pair], pair)):
        is_unmatched = new_index not in matches and old_index in removed
        if is_unmatched and new[new_index].cell_type == old[old_index].cell_type:
            matches[new_index] = old_index
            removed.remove(old_index)
    # Cells with identical source keep their relative order.
    indices_by_text = defaultdict(list)
    for old_index in sorted(matches.values()):
        indices_by_text[old[old_index].text].append(old_index)
    return {index: indices_by_text[old[matches[index]].text].pop(0) for index in sorted(matches)}
