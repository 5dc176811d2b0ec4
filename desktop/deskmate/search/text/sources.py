"""Read the text that is searched: the pending or stored file, decoded, as UTF-8 with LF line endings."""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

from deskmate.changes.content import decode_file
from deskmate.changes.diff.notebook import is_notebook_path
from deskmate.changes.revision import Revision
from deskmate.errors import DeskmateError
from deskmate.project.encodings import load_encodings
from deskmate.project.root import MAX_FILE_BYTES, Project
from deskmate.project.text import BOM, NotTextError, detect_encoding, normalize_newlines

_HEAD_BYTES = 4096
_MAX_CACHED_BYTES = 50_000


class TextSources:
    def __init__(self, project: Project, revision: Revision) -> None:
        self._root, self._states = str(project.root), revision.states
        self._encodings: Mapping[str, str | None] = load_encodings(project.root) | {
            path: change.encoding for path, change in revision.changes.items()
        }
        self.skipped_paths: list[str] = []  # unreadable or too large

    def read_text(self, path: str) -> bytes | None:
        """Return None for a missing, binary or skipped file."""
        try:
            if path in self._states:
                data = state.data if (state := self._states[path]) else None
            else:
                data = self._read_file(path)
            return None if data is None else _convert_text(path, data, self._encodings.get(path))
        except NotTextError, FileNotFoundError, NotADirectoryError:
            return None
        except OSError, DeskmateError:
            self.skipped_paths.append(path)
            return None

    def _read_file(self, path: str) -> bytes | None:
        name = f"{self._root}/{path}"
        if not stat.S_ISREG((status := os.lstat(name)).st_mode):
            return None
        with open(name, "rb") as file:
            head = file.read(_HEAD_BYTES)
            if b"\0" in head and _is_binary(name, status.st_mtime_ns, status.st_size):
                return None
            if status.st_size > MAX_FILE_BYTES:
                raise DeskmateError(f"{path} is too large.")
            return head + file.read()


@lru_cache(maxsize=50_000)
def _is_binary(name: str, mtime_ns: int, size: int) -> bool:
    """`mtime_ns` and `size` invalidate the cache. UTF-16 and UTF-32 text contains NUL bytes too."""
    with open(name, "rb") as file, suppress(NotTextError):
        return not detect_encoding(file.read(_HEAD_BYTES), _HEAD_BYTES)[0].startswith(("utf-16", "utf-32"))
    return True


def _convert_text(path: str, data: bytes, encoding: str | None) -> bytes:
    # Detection takes longer than searching, and has only one possible result for plain UTF-8.
    if b"\0" not in data and b"\x1b" not in data and not is_notebook_path(path):
        with suppress(UnicodeDecodeError):
            return normalize_newlines(data.decode().removeprefix(BOM)).encode()
    decode = _decode_cached if len(data) <= _MAX_CACHED_BYTES else _decode_cached.__wrapped__
    return decode(path, data, encoding)


@lru_cache(maxsize=1000)
def _decode_cached(path: str, data: bytes, encoding: str | None) -> bytes:
    return decode_file(path, data, encoding).lf_text.encode(errors="replace")
