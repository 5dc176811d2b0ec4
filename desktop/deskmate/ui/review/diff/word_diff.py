"""Word-level diff of a hunk's lines."""

import re
from collections.abc import Sequence
from itertools import accumulate

lazy from rapidfuzz.distance import Indel

type Ranges = list[tuple[int, int]]
_TOKEN = re.compile(r"⟨[^⟩\n]*⟩|\w+|[ \t]+|[\s\S]")
# Highlighting nearly all of a line adds nothing to its background colour.
_MIN_UNCHANGED_RATIO = 0.3


def diff_words(old: Sequence[str], new: Sequence[str]) -> tuple[list[Ranges], list[Ranges]]:
    """Return the changed ranges of each old line and each new line."""
    left, right = (_TOKEN.findall("\n".join(lines)) for lines in (old, new))
    opcodes = [opcode for opcode in Indel.opcodes(left, right).as_list() if opcode[0] != "equal"]
    removed, added = [opcode[1:3] for opcode in opcodes], [opcode[3:] for opcode in opcodes]
    return _split_by_line(old, left, removed), _split_by_line(new, right, added)


def _split_by_line(lines: Sequence[str], tokens: list[str], changed: Ranges) -> list[Ranges]:
    offsets = [0, *accumulate(map(len, tokens))]
    ranges = [(offsets[first], offsets[last]) for first, last in changed if first < last]
    marks, start = [], 0
    for line in lines:
        end = start + len(line)
        inside = [(max(a, start) - start, min(b, end) - start) for a, b in ranges if a < end and b > start]
        marks.append(_merge_ranges(line, inside))
        start = end + 1
    return marks


def _merge_ranges(line: str, ranges: Ranges) -> Ranges:
    merged: Ranges = []
    for start, end in ranges:
        if merged and not line[merged[-1][1] : start].strip():
            start = merged.pop()[0]
        merged.append((start, end))
    size = len(line.strip())
    unchanged = size - sum(len(line[start:end].strip()) for start, end in merged)
    return merged if unchanged >= size * _MIN_UNCHANGED_RATIO else []
