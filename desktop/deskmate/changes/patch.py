"""Format changes as a git patch."""

import base64
import hashlib
import io
import os
import stat
import zlib
from collections.abc import Iterable, Iterator

from deskmate.changes.diff.hunks import Hunk, compute_hunks
from deskmate.changes.diff.merge import is_utf8
from deskmate.changes.revision import FileChange, get_data
from deskmate.project.root import FileState

CONTEXT_LINES = 3
_BINARY_LENGTHS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


def format_patch(changes: Iterable[FileChange], *, only_utf8: bool = False) -> bytes:
    """Return a patch for `git apply`, with paths relative to the project root.

    With `only_utf8`, files in other encodings are encoded as binary, so that the patch is valid UTF-8.
    """
    return b"".join(line for change in changes for line in _format_file(change, only_utf8))


def format_patch_text(changes: Iterable[FileChange]) -> str:
    """Return a patch that still applies after transport as text, such as in JSON or on the clipboard."""
    return format_patch(changes, only_utf8=True).decode()


def _format_file(change: FileChange, only_utf8: bool) -> Iterator[bytes]:
    before, after = get_data(change.before), get_data(change.after)
    headers = list(_format_headers(change))
    if before == after and not headers:
        return  # git records only the executable bit
    old_name, new_name = _quote_path(f"a/{change.source}"), _quote_path(f"b/{change.path}")
    yield b"diff --git %s %s\n" % (old_name, new_name)
    yield from headers
    if before == after:
        return
    if any(b"\0" in data or (only_utf8 and not is_utf8(data)) for data in (before, after)):
        blob_ids = _compute_blob_id(change.before), _compute_blob_id(change.after)
        yield b"index %s..%s\nGIT binary patch\n" % blob_ids
        yield from _format_binary(after)
        yield from _format_binary(before)
        return
    for mark, name, state in ((b"---", old_name, change.before), (b"+++", new_name, change.after)):
        yield b"%s %s%s\n" % (mark, name if state else b"/dev/null", b"\t" if state and b" " in name else b"")
    # For git, only LF ends a line, and a BOM is part of the first.
    old, new = io.BytesIO(before).readlines(), io.BytesIO(after).readlines()
    for group in _group_hunks(compute_hunks(old, new)):
        yield from _format_hunks(old, new, group)


def _format_headers(change: FileChange) -> Iterator[bytes]:
    old, new = _format_mode(change.before), _format_mode(change.after)
    if not change.before:
        yield b"new file mode %s\n" % new
    elif not change.after:
        yield b"deleted file mode %s\n" % old
    elif old != new:
        yield b"old mode %s\nnew mode %s\n" % (old, new)
    if change.moved_from:
        yield b"rename from %s\nrename to %s\n" % (_quote_path(change.moved_from), _quote_path(change.path))


def _group_hunks(hunks: list[Hunk]) -> list[list[Hunk]]:
    groups: list[list[Hunk]] = []
    for hunk in hunks:
        if not groups or hunk.old_start - groups[-1][-1].old_end > 2 * CONTEXT_LINES:
            groups.append([])
        groups[-1].append(hunk)
    return groups


def _format_hunks(old: list[bytes], new: list[bytes], hunks: list[Hunk]) -> Iterator[bytes]:
    first, last = hunks[0], hunks[-1]
    above, below = min(CONTEXT_LINES, first.old_start), min(CONTEXT_LINES, len(old) - last.old_end)
    old_range = _format_range(first.old_start - above, last.old_end + below)
    yield b"@@ -%s +%s @@\n" % (old_range, _format_range(first.new_start - above, last.new_end + below))
    position = first.old_start - above
    for hunk in hunks:
        yield from _prefix_lines(b" ", old[position : hunk.old_start])
        yield from _prefix_lines(b"-", old[hunk.old_start : hunk.old_end])
        yield from _prefix_lines(b"+", new[hunk.new_start : hunk.new_end])
        position = hunk.old_end
    yield from _prefix_lines(b" ", old[position : position + below])


def _format_range(start: int, end: int) -> bytes:
    return b"%d,%d" % (start + 1 if end > start else start, end - start)


def _prefix_lines(prefix: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield prefix + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")


def _format_binary(data: bytes) -> Iterator[bytes]:
    yield b"literal %d\n" % len(data)
    packed, width = zlib.compress(data), len(_BINARY_LENGTHS)
    for start in range(0, len(packed), width):
        chunk = packed[start : start + width]
        yield b"%c%s\n" % (_BINARY_LENGTHS[len(chunk) - 1], base64.b85encode(chunk, pad=True))
    yield b"\n"


def _compute_blob_id(state: FileState | None) -> bytes:
    if state is None:
        return b"0" * 40
    blob = b"blob %d\0%s" % (len(state.data), state.data)
    return hashlib.sha1(blob, usedforsecurity=False).hexdigest().encode()


def _format_mode(state: FileState | None) -> bytes:
    return b"100755" if state and state.mode & stat.S_IXUSR else b"100644"


def _quote_path(path: str) -> bytes:
    raw = os.fsencode(path)
    if path.isprintable() and not {'"', "\\"} & set(path) and not path.endswith(" "):
        return raw
    return b'"%s"' % b"".join(b"%c" % c if 32 <= c < 127 and c not in b'"\\' else b"\\%03o" % c for c in raw)
