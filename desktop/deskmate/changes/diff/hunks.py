"""Line diffs on bytes, so that any subset of hunks gives exact bytes in any encoding."""

import codecs
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

lazy from rapidfuzz.distance import Indel, Levenshtein

from deskmate.project.text import NotTextError, decode_text, split_lines

# Limits on (old lines x new lines) for a span that has no unique line to align on.
_MAX_EXACT_CELLS = 25_000_000
_MAX_BANDED_CELLS = 10_000_000_000


class Hunk(NamedTuple):
    """Old lines [old_start, old_end) become new lines [new_start, new_end). Indices are 0-based."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


@dataclass(frozen=True)
class Lines:
    bom: bytes
    lines: list[bytes]  # with their endings
    wide_codec: str | None = None  # UTF-16 or UTF-32, whose lines cannot be mixed with other files' lines


@dataclass(frozen=True)
class Diff:
    old: Lines | None  # None if binary
    new: Lines | None
    hunks: Sequence[Hunk]

    @property
    def is_divisible(self) -> bool:
        """Whether a subset of the hunks can be applied."""
        if not self.old or not self.new:
            return False
        return (self.old.bom, self.old.wide_codec) == (self.new.bom, self.new.wide_codec)

    def count_changed_lines(self) -> tuple[int, int]:
        """Return the numbers of added and removed lines."""
        hunks = self.hunks
        return sum(h.new_end - h.new_start for h in hunks), sum(h.old_end - h.old_start for h in hunks)

    def apply_hunks(self, indices: Collection[int]) -> bytes:
        """Return the old content with only the hunks at `indices` applied."""
        assert self.old and self.new
        parts, position = [self.old.bom], 0
        for hunk in (self.hunks[index] for index in sorted(set(indices))):
            parts += self.old.lines[position : hunk.old_start] + self.new.lines[hunk.new_start : hunk.new_end]
            position = hunk.old_end
        return b"".join(parts + self.old.lines[position:])


def split_byte_lines(data: bytes) -> Lines | None:
    if b"\0" not in data:
        bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        return Lines(bom, data.removeprefix(bom).splitlines(keepends=True))
    try:
        text = decode_text(data)
    except NotTextError:
        return None
    lines = [line.encode(text.encoding) for line in split_lines(text.text)]
    return Lines(text.encode(""), lines, text.encoding)


def compute_diff(before: bytes, after: bytes) -> Diff:
    old, new = split_byte_lines(before), split_byte_lines(after)
    return Diff(old, new, compute_hunks(old.lines, new.lines) if old and new else [])


def compute_hunks(old: Sequence[bytes], new: Sequence[bytes]) -> list[Hunk]:
    """Align on lines that occur once in each file (patience diff), so that blank lines do not pair up."""
    span = _trim_span(old, new, Hunk(0, len(old), 0, len(new)))
    hunks: list[Hunk] = []
    old_index, new_index = span.old_start, span.new_start
    for old_line, new_line in [*_find_anchors(old, new, span), (span.old_end, span.new_end)]:
        if old_line > old_index or new_line > new_index:
            gap = Hunk(old_index, old_line, new_index, new_line)
            hunks += _align_span(old, new, _trim_span(old, new, gap))
        old_index, new_index = old_line + 1, new_line + 1
    return _normalize_hunks(old, new, hunks)


def _trim_span(old: Sequence[bytes], new: Sequence[bytes], span: Hunk) -> Hunk:
    old_start, old_end, new_start, new_end = span
    while old_start < old_end and new_start < new_end and old[old_start] == new[new_start]:
        old_start, new_start = old_start + 1, new_start + 1
    while old_start < old_end and new_start < new_end and old[old_end - 1] == new[new_end - 1]:
        old_end, new_end = old_end - 1, new_end - 1
    return Hunk(old_start, old_end, new_start, new_end)


def _find_anchors(old: Sequence[bytes], new: Sequence[bytes], span: Hunk) -> list[tuple[int, int]]:
    """Return the longest increasing subsequence of the lines that are unique on both sides."""
    left, right = old[span.old_start : span.old_end], new[span.new_start : span.new_end]
    left_counts, right_counts = Counter(left), Counter(right)
    new_indices = {
        line: row
        for row, line in enumerate(right, span.new_start)
        if right_counts[line] == 1 == left_counts.get(line)
    }
    ends: list[int] = []  # ends[n]: the lowest new line at which a run of n + 1 anchors ends
    olds, news, depths = [], [], []
    for row, line in enumerate(left, span.old_start):
        if (new_index := new_indices.get(line)) is not None:
            depth = bisect_left(ends, new_index)
            ends[depth : depth + 1] = [new_index]
            olds.append(row)
            news.append(new_index)
            depths.append(depth)
    if len(ends) * 20 < min(len(left), len(right)):
        return []  # a few unique lines among many repeated ones may only have moved
    run: list[tuple[int, int]] = []
    for index in reversed(range(len(depths))):
        if depths[index] == len(ends) - len(run) - 1:
            run.append((olds[index], news[index]))
    return run[::-1]


def _align_span(old: Sequence[bytes], new: Sequence[bytes], span: Hunk) -> Iterator[Hunk]:
    left, right = old[span.old_start : span.old_end], new[span.new_start : span.new_end]
    cells = len(left) * len(right)
    if cells > _MAX_BANDED_CELLS or set(left).isdisjoint(right):
        if left or right:
            yield span
        return
    numbers: dict[bytes, int] = {}  # rapidfuzz would compare the lines' hashes only
    a, b = ([numbers.setdefault(line, len(numbers)) for line in side] for side in (left, right))
    opcodes = Indel.opcodes(a, b) if cells <= _MAX_EXACT_CELLS else Levenshtein.opcodes(a, b, score_hint=64)
    old_base, new_base = span.old_start, span.new_start
    for tag, old_start, old_end, new_start, new_end in opcodes.as_list():
        if tag != "equal":
            yield Hunk(old_base + old_start, old_base + old_end, new_base + new_start, new_base + new_end)


def _normalize_hunks(old: Sequence[bytes], new: Sequence[bytes], hunks: list[Hunk]) -> list[Hunk]:
    """Merge adjacent hunks, and move each slidable hunk to its canonical position."""
    lowered: list[Hunk] = []
    for hunk in reversed(hunks):
        limit = lowered[-1].old_start if lowered else len(old)
        while hunk.old_end < limit and _can_slide(old, new, hunk):
            hunk = _shift_hunk(hunk, 1)
        if lowered and hunk.old_end == limit:
            following = lowered.pop()
            hunk = hunk._replace(old_end=following.old_end, new_end=following.new_end)
        lowered.append(hunk)
    result: list[Hunk] = []
    for hunk in (_trim_span(old, new, hunk) for hunk in reversed(lowered)):
        if hunk.old_start < hunk.old_end or hunk.new_start < hunk.new_end:
            result.append(_slide_to_blank_line(old, new, hunk, result[-1].old_end + 1 if result else 0))
    return result


def _slide_to_blank_line(old: Sequence[bytes], new: Sequence[bytes], hunk: Hunk, top: int) -> Hunk:
    """Slide `hunk` up to a blank line, so that an added function is shown from its first line."""
    raised = hunk
    while raised.old_start > top and _can_slide(old, new, _shift_hunk(raised, -1)):
        if not old[raised.old_start - 1].strip():
            return raised
        raised = _shift_hunk(raised, -1)
    return hunk


def _can_slide(old: Sequence[bytes], new: Sequence[bytes], hunk: Hunk) -> bool:
    """Return whether a pure insertion or deletion is equivalent one line further down."""
    if hunk.old_start == hunk.old_end:
        return new[hunk.new_start] == new[hunk.new_end]
    return hunk.new_start == hunk.new_end and old[hunk.old_start] == old[hunk.old_end]


def _shift_hunk(hunk: Hunk, offset: int) -> Hunk:
    return Hunk(*(edge + offset for edge in hunk))
