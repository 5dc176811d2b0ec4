"""Line normalization, comment detection and sequence alignment."""

import re
import unicodedata
from collections.abc import Sequence

lazy from rapidfuzz import fuzz, process
lazy from rapidfuzz.distance import Indel, Levenshtein

from deskmate.syntax.parsers import get_parser_language, get_suffix

ASCII_EQUIVALENTS = {
    **dict.fromkeys("\u2018\u2019\u201a\u2032", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u2033", '"'),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"),
    **dict.fromkeys("\u00a0\u2009\u202f", " "),
    **dict.fromkeys("\u200b\u2060\ufeff\u00ad", ""),
    "\u2026": "...",
}
MAX_COMPARED_LENGTH = 240  # similarity is computed on this many characters of a line
_TYPOGRAPHIC = re.compile(f"[{''.join(ASCII_EQUIVALENTS)}]")
_MARKDOWN = {".md", ".markdown", ".mdx", ".qmd", ".rmd"}
_PROSE = _MARKDOWN | {".rst", ".txt", ".adoc", ".org", ".csv", ".tsv", ".srt", ".log", ".diff", ".patch"}
_DIRECTIVE = re.compile(r"#\s*(define|undef|include|if|ifn?def|elif|else|endif|error|warning|pragma)\b")
_MARKUP_COMMENT = re.compile(r"<!--|\[//\]:")
# "#" and "*" also start directives, attributes, selectors and dereferences, none of them before a space.
_COMMENT = re.compile(r"""\{?/\*|//|<!--|\{#|\(\*|(?:#+|--|\*|;+|%+|(?i:rem))(?=\s|\.\.|$)|\"\"\"|'''""")


def is_prose(path: str) -> bool:
    """Return whether `path` is a document or a data file, in which any line may be literal."""
    return get_suffix(path) in _PROSE


def is_comment(path: str, line: str) -> bool:
    line = line.lstrip()
    if line.startswith("#") and get_parser_language(path) in ("c", "c++") and _DIRECTIVE.match(line):
        return False
    return bool((_MARKUP_COMMENT if is_prose(path) else _COMMENT).match(line))


def get_indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def find_nonblank(lines: Sequence[str]) -> list[int]:
    """Return the indices of the non-blank lines."""
    return [index for index, line in enumerate(lines) if line and not line.isspace()]


def split_text(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def normalize_typography(text: str) -> str:
    if text.isascii():
        return text
    return _TYPOGRAPHIC.sub(lambda match: ASCII_EQUIVALENTS[match[0]], unicodedata.normalize("NFC", text))


def normalize_line(text: str) -> str:
    """Return `text` without whitespace and with ASCII typography."""
    return "".join(normalize_typography(text).split())


def align_sequences(old: Sequence[str], new: Sequence[str]) -> list[tuple[bool, range, range]]:
    """Return alternating equal and unequal runs as (is equal, indices in `old`, indices in `new`)."""
    # Indel keeps the most items, but its memory grows with the product of the lengths.
    is_small = len(old) * len(new) < 10**8
    opcodes = Indel.opcodes(old, new) if is_small else Levenshtein.opcodes(old, new, score_hint=1)
    result: list[tuple[bool, range, range]] = []
    for tag, old_start, old_end, new_start, new_end in opcodes.as_list():
        if tag != "equal" and result and not result[-1][0]:
            _, earlier_old, earlier_new = result.pop()
            old_start, new_start = earlier_old.start, earlier_new.start
        result.append((tag == "equal", range(old_start, old_end), range(new_start, new_end)))
    return result


def pair_lines(old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
    """Map the index of each kept or altered line of `new` to its index in `old`, in order."""
    old_rows, new_rows = find_nonblank(old), find_nonblank(new)
    old_keys = [normalize_line(old[i]) for i in old_rows]
    new_keys = [normalize_line(new[i]) for i in new_rows]
    pairs: dict[int, int] = {}
    for equal, removed, added in align_sequences(old_keys, new_keys):
        if equal:
            pairs.update((new_rows[j], old_rows[i]) for i, j in zip(removed, added, strict=True))
            continue
        start = added.start
        for i in removed:
            nearby = [key[:MAX_COMPARED_LENGTH] for key in new_keys[start : min(start + 50, added.stop)]]
            key = old_keys[i][:MAX_COMPARED_LENGTH]
            if best := process.extractOne(key, nearby, scorer=fuzz.ratio, score_cutoff=55):
                pairs[new_rows[start + best[2]]] = old_rows[i]
                start += best[2] + 1
    return pairs
