"""Apply the difference between `old` and `new` to the lines that `old` matched.

This is a three-way merge: text that is miscopied in both arguments keeps the file's form.
"""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

from deskmate.changes.matching.indentation import MatchedEdit, reindent
from deskmate.changes.matching.lines import (
    ASCII_EQUIVALENTS,
    align_sequences,
    find_nonblank,
    get_indent,
    normalize_line,
    pair_lines,
)
from deskmate.changes.matching.matcher import TYPOGRAPHY_TOKEN, Block, LineMatcher

_SPACED_TOKEN = re.compile(r"\s*(?:[\w\u0300-\u036f]+|\S)")


class Replacement(NamedTuple):
    start: int
    stop: int
    lines: list[str]
    repairs: tuple[str, ...]


def compute_replacement(file: LineMatcher, block: Block, old: list[str], new: list[str]) -> Replacement:
    old, new = _strip_added_typography([file.lines[index] for index in block], old, new)
    # Leading and trailing blank lines are context if both have them, and are deleted if only `old` does.
    above, below = find_nonblank(old)[0], len(old) - 1 - find_nonblank(old)[-1]
    old, start, stop = old[above : len(old) - below], block[0], block[-1] + 1
    for _ in range(above):
        if new and not new[0].strip():
            new = new[1:]
        elif start and not file.lines[start - 1].strip():
            start -= 1
    for _ in range(below):
        if new and not new[-1].strip():
            new = new[:-1]
        elif stop < len(file.lines) and not file.lines[stop].strip():
            stop += 1
    file_indices = dict(zip(find_nonblank(old), block, strict=True))
    edit = MatchedEdit(file, old, new, file_indices, pair_lines(old, new))
    reindented = reindent(edit)
    repairs = ("Reindented `new` by the same amount as `old`.",) if reindented != new else ()
    return Replacement(start, stop, _merge_lines(edit, reindented), repairs)


def keep_typography(actual: str, old: str, new: str) -> str:
    """Return `new` with the characters of `actual`, the text that `old` matched, in its unchanged parts."""
    (old,), (new,) = _strip_added_typography([actual], [old], [new])
    actual_tokens, old_tokens, new_tokens = map(TYPOGRAPHY_TOKEN.findall, (actual, old, new))
    if len(actual_tokens) == len(old_tokens):
        # Longest match first, so that a pair of quotation marks stays with the text between them.
        for i, j, size in SequenceMatcher(None, old_tokens, new_tokens, autojunk=False).get_matching_blocks():
            new_tokens[j : j + size] = actual_tokens[i : i + size]
    return "".join(new_tokens)


def replace_lines(file: LineMatcher, replacements: list[Replacement]) -> str:
    """Apply sorted, disjoint `replacements`. The presence of a final newline is preserved."""
    lines = list(file.lines)
    for start, stop, new, _ in reversed(replacements):
        lines[start:stop] = new
    return "\n".join(lines) + ("\n" if lines and file.text.endswith("\n") else "")


def _strip_added_typography(actual: list[str], old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """Convert to ASCII the typographic characters that `old` has and `actual` lacks, in both arguments."""
    quoted, original = "".join(old), "".join(actual)
    table = {
        ord(variant): plain
        for variant, plain in ASCII_EQUIVALENTS.items()
        if variant in quoted and variant not in original
    }
    if not table or find_nonblank(cleaned := [line.translate(table) for line in old]) != find_nonblank(old):
        return old, new
    return cleaned, [line.translate(table) for line in new]


def _merge_lines(edit: MatchedEdit, new: list[str]) -> list[str]:
    result: list[str] = []
    last_new = last_old = -1
    for j, i in edit.old_indices.items():
        between, quoted_gap = new[last_new + 1 : j], edit.old[last_old + 1 : i]
        if last_old >= 0 and not find_nonblank(quoted_gap):
            file_gap = edit.file.lines[edit.file_indices[last_old] + 1 : edit.file_indices[i]]
            if between == quoted_gap:
                between = file_gap
            elif not quoted_gap and len(find_nonblank(between)) == len(between):
                between = file_gap + between
        result += [*between, _merge_tokens(edit.get_file_line(i), edit.old[i], new[j])]
        last_new, last_old = j, i
    return result + new[last_new + 1 :]


def _merge_tokens(actual: str, old: str, new: str) -> str:
    """Return `new` with the file's form of each token that is equal in `old` and `new`."""
    indent, actual, old, new = get_indent(new), actual.lstrip(" \t"), old.lstrip(" \t"), new.lstrip(" \t")
    if old in (new, actual):
        return indent + (actual if old == new else new)
    if _get_trailing_space(new) and _get_trailing_space(new) == _get_trailing_space(old):
        new = new.rstrip() + _get_trailing_space(actual)
    file_tokens, old_tokens, new_tokens = map(_SPACED_TOKEN.findall, map(str.rstrip, (actual, old, new)))
    if len(file_tokens) == len(old_tokens):
        old_keys, new_keys = [*map(normalize_line, old_tokens)], [*map(normalize_line, new_tokens)]
        for equal, olds, news in align_sequences(old_keys, new_keys):
            for i, j in zip(olds, news, strict=True) if equal else ():
                if old_tokens[i] == new_tokens[j] and old_keys[i] == normalize_line(file_tokens[i]):
                    new_tokens[j] = file_tokens[i]
    return indent + "".join(new_tokens) + _get_trailing_space(new)


def _get_trailing_space(line: str) -> str:
    return line[len(line.rstrip()) :]
