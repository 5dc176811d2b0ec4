"""Three-way merge of two versions of a file with a common base."""

from collections.abc import Iterator
from typing import NamedTuple

from deskmate.changes.diff.hunks import Lines, compute_hunks, split_byte_lines
from deskmate.changes.diff.notebook import parse_notebook
from deskmate.errors import DeskmateError
from deskmate.project.root import FileState


class MergeResult(NamedTuple):
    """Both fields are equal unless there is a conflict. Then each has its own side's conflicting lines."""

    ours: FileState | None
    theirs: FileState | None

    @property
    def is_clean(self) -> bool:
        return self.ours == self.theirs


class _Edit(NamedTuple):
    start: int
    end: int
    lines: list[bytes]
    is_ours: bool


def merge_states(base: FileState | None, ours: FileState | None, theirs: FileState | None) -> MergeResult:
    """`ours` is the current file. If it has converted all line endings, the result uses those."""
    if ours in (base, theirs):
        return MergeResult(theirs, theirs)
    if theirs == base:
        return MergeResult(ours, ours)
    if ours is None or theirs is None:
        survivor = ours or theirs
        only_mode_changed = base and survivor and base.data == survivor.data
        return MergeResult(None, None) if only_mode_changed else MergeResult(ours, theirs)
    if base is None:
        return MergeResult(ours, FileState(theirs.data, ours.mode))
    mode = base.mode ^ ((base.mode ^ ours.mode) | (base.mode ^ theirs.mode))
    return MergeResult(*(FileState(data, mode) for data in _merge_bytes(base.data, ours.data, theirs.data)))


def _merge_bytes(base: bytes, ours: bytes, theirs: bytes) -> tuple[bytes, bytes]:
    if ours in (base, theirs):
        return theirs, theirs
    if theirs == base:
        return ours, ours
    return _merge_notebooks(base, ours, theirs) or _merge_lines(base, ours, theirs)


def _merge_notebooks(base: bytes, ours: bytes, theirs: bytes) -> tuple[bytes, bytes] | None:
    """Merge the cell sources into the side that changed outputs or metadata. None if both sides did."""
    old, left, right = parse_notebook(base), parse_notebook(ours), parse_notebook(theirs)
    if not (old and left and right):
        return None
    if right.differs_only_in_source(old):
        target = left
    elif left.differs_only_in_source(old):
        target = right
    else:
        return None
    our_result, their_result = _merge_lines(old.text.encode(), left.text.encode(), right.text.encode())
    try:
        return target.replace_text(our_result.decode()), target.replace_text(their_result.decode())
    except DeskmateError:  # the merged text has lost its first cell marker
        return ours, theirs


def _merge_lines(base: bytes, ours: bytes, theirs: bytes) -> tuple[bytes, bytes]:
    old, left, right = split_byte_lines(base), split_byte_lines(ours), split_byte_lines(theirs)
    if not (old and left and right) or not old.wide_codec == left.wide_codec == right.wide_codec:
        return ours, theirs
    ending = None if old.wide_codec else _detect_line_ending(ours)
    if ending and _detect_line_ending(theirs) == _detect_line_ending(base) != ending:
        old, right = _convert_line_endings(old, ending), _convert_line_endings(right, ending)
    bom = right.bom if left.bom == old.bom else left.bom
    our_result, their_result, position = [bom], [bom], 0
    for edits in _group_overlapping(_compute_edits(old, left, True) + _compute_edits(old, right, False)):
        start, end = edits[0].start, max(edit.end for edit in edits)
        for result, side in ((our_result, True), (their_result, False)):
            result += old.lines[position:start]
            result += _apply_edits(old.lines, start, end, [e for e in edits if e.is_ours == side] or edits)
        position = end
    first, second = (b"".join(result + old.lines[position:]) for result in (our_result, their_result))
    mixes_encodings = not is_utf8(second) and any(not s.isascii() and is_utf8(s) for s in (ours, theirs))
    return (ours, theirs) if mixes_encodings else (first, second)


def _compute_edits(old: Lines, new: Lines, is_ours: bool) -> list[_Edit]:
    hunks = compute_hunks(old.lines, new.lines)
    return [_Edit(h.old_start, h.old_end, new.lines[h.new_start : h.new_end], is_ours) for h in hunks]


def _group_overlapping(edits: list[_Edit]) -> Iterator[list[_Edit]]:
    group: list[_Edit] = []
    furthest = _Edit(-1, -1, [], False)  # the edit of the group that ends last
    for edit in sorted(edits):
        is_adjacent = edit.start == furthest.end
        if group and (edit.start > furthest.end or (is_adjacent and _are_independent(furthest, edit))):
            yield group
            group = []
        group.append(edit)
        if edit.end >= furthest.end:
            furthest = edit
    if group:
        yield group


def _are_independent(first: _Edit, second: _Edit) -> bool:
    """Return whether two adjacent edits have only one possible order."""
    return (
        first.start < second.end
        and bool(first.lines and second.lines)
        and first.lines[-1].endswith(b"\n")
        and set(first.lines).isdisjoint(second.lines)
    )


def _apply_edits(base: list[bytes], start: int, end: int, edits: list[_Edit]) -> list[bytes]:
    lines = []
    for edit in edits:
        lines += base[start : edit.start] + edit.lines
        start = edit.end
    return lines + base[start:end]


def _detect_line_ending(data: bytes) -> bytes | None:
    """Return the line ending, or None unless `data` has exactly one kind."""
    lf_count, crlf_count = data.count(b"\n"), data.count(b"\r\n")
    if not lf_count or data.count(b"\r") != crlf_count:
        return None
    return {0: b"\n", lf_count: b"\r\n"}.get(crlf_count)


def _convert_line_endings(file: Lines, ending: bytes) -> Lines:
    lines = [line.rstrip(b"\r\n") + ending if line.endswith(b"\n") else line for line in file.lines]
    return Lines(file.bom, lines)


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
