"""Convert a model's indentation to that of the file."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from deskmate.changes.matching.lines import find_nonblank, get_indent
from deskmate.changes.matching.matcher import LineMatcher
from deskmate.errors import DeskmateError


@dataclass(frozen=True)
class MatchedEdit:
    """An edit whose `old` has been located. The first and last lines of `old` are not blank."""

    file: LineMatcher
    old: list[str]
    new: list[str]
    file_indices: dict[int, int]  # index in old -> index in the file
    old_indices: dict[int, int]  # index in new -> index of the line of old that it keeps or alters

    def get_file_line(self, old_index: int) -> str:
        return self.file.lines[self.file_indices[old_index]]


def reindent(edit: MatchedEdit) -> list[str]:
    """Return `edit.new` in the file's indentation. Raise `DeskmateError` if the mapping is ambiguous."""
    new, indices = edit.new, find_nonblank(edit.new)
    pairs = [(get_indent(edit.old[i]), get_indent(edit.get_file_line(i))) for i in edit.file_indices]
    if not indices or all(quoted == actual for quoted, actual in pairs):
        return new
    first, (first_quoted, margin) = indices[0], pairs[0]
    if get_indent(new[first]) == margin and all(
        get_indent(new[j]) == get_indent(edit.get_file_line(i)) for j, i in edit.old_indices.items()
    ):
        return new  # only `old` is misindented

    starts_inside_indent = _starts_inside_indent(pairs)
    later_indents = [get_indent(new[j]) for j in indices[1:]]
    is_unindented_line = len(pairs) == 1 and not first_quoted
    if is_unindented_line and later_indents and all(indent.startswith(margin) for indent in later_indents):
        raise _make_ambiguity_error(edit)  # the later lines may be relative to the first, or absolute
    mapping = _map_indents(edit, pairs[1:] if starts_inside_indent else pairs)
    result = list(new)
    for j in indices:
        indent, i = get_indent(new[j]), edit.old_indices.get(j)
        is_anchor = i or j == first or not starts_inside_indent
        if i is not None and indent == get_indent(edit.old[i]) and is_anchor:
            mapped: str | None = get_indent(edit.get_file_line(i))
        elif j == first and starts_inside_indent:
            mapped = margin + indent.removeprefix(first_quoted)
        else:
            mapped = mapping.get(indent)
        if mapped is None:
            raise _make_ambiguity_error(edit)
        result[j] = mapped + new[j][len(indent) :]
    return result


def _make_ambiguity_error(edit: MatchedEdit) -> DeskmateError:
    return DeskmateError(
        f"`old` matches line {edit.file_indices[0] + 1} of {edit.file.path} with different indentation, so "
        "the indentation of `new` is ambiguous. Copy the lines exactly, with their indentation."
    )


def _starts_inside_indent(pairs: list[tuple[str, str]]) -> bool:
    """Return whether only the first line of `old` lacks indentation."""
    (first_quoted, margin), *rest = pairs
    if not rest or not margin.startswith(first_quoted) or first_quoted == margin:
        return False
    return all(quoted == actual for quoted, actual in rest) or (
        not first_quoted and any(quoted and len(actual) <= len(margin) for quoted, actual in rest)
    )


def _map_indents(edit: MatchedEdit, pairs: list[tuple[str, str]]) -> dict[str, str]:
    """Map each indent of `edit.new` to the file's. Indents that `pairs` do not determine are omitted."""
    indents = set(map(get_indent, edit.new))
    if all(quoted == actual for quoted, actual in pairs):
        return {indent: indent for indent in indents}
    known = dict(sorted(pairs, key=lambda pair: len(pair[0])))
    if not len(set(pairs)) == len(known) == len(set(known.values())):
        return {}
    mapping, unit = dict(known), detect_indent_unit(edit.file.lines) or "    "
    spaces_per_level = _detect_indent_width([*known, *indents])
    for indent in indents - known.keys():
        shorter = (quoted for quoted in known if len(quoted) < len(indent))
        base = max(shorter, key=len, default=min(known, key=len))
        actual = known[base]
        file_character, new_character = (actual or unit)[-1], (indent or base)[-1]
        scale = 1.0
        if file_character != new_character:
            scale = len(unit) if new_character == "\t" else 1 / spaces_per_level
        delta = round((len(indent) - len(base)) * scale)
        if delta and len(actual) + delta >= 0:
            mapping[indent] = actual + file_character * delta if delta > 0 else actual[:delta]
    return mapping


def _detect_indent_width(indents: Iterable[str]) -> int:
    widths = sorted({0, *map(len, indents)})
    return 2 if any(larger - smaller == 2 for smaller, larger in pairwise(widths)) else 4


def detect_indent_unit(lines: Iterable[str]) -> str:
    """Return the most frequent indentation step between consecutive lines, or "" if there is none."""
    indents = [get_indent(line) for line in lines if line.strip() and not line.lstrip().startswith("*")]
    steps = Counter(b[len(a) :] for a, b in pairwise(indents) if b.startswith(a) and b != a)
    return min(steps, key=lambda step: (-steps[step], len(step.expandtabs(4))), default="")


def reindent_block(lines: Sequence[str], margin: str, unit: str, literal_rows: Container[int]) -> list[str]:
    """Indent unindented `lines` by `margin`, with `unit` per level. Lines in `literal_rows` are unchanged."""
    rows = [row for row in range(len(lines)) if row not in literal_rows]
    width, result = len(detect_indent_unit(lines[row] for row in rows).expandtabs(4)), list(lines)
    for row in rows:
        indent, code = get_indent(lines[row]), lines[row].lstrip()
        if width and unit:
            levels, remainder = divmod(len(indent.expandtabs(4)), width)
            indent = unit * levels + " " * remainder * (remainder > 1)
        result[row] = code and margin + indent + code
    return result
