"""Find secret files in a repository's object database, reachable or not."""

import hashlib
import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import batched
from pathlib import Path

from deskmate.execution.file_tree import stat_path
from deskmate.execution.mirror.git import Repository
from deskmate.execution.mirror.ignored import is_package_path
from deskmate.project.secrets import contains_secret, is_secret

UNNAMED_BLOB = "an unreferenced blob"

_MAX_BLOB_BYTES = 128 * 1024  # larger blobs are checked by path only; the output is redacted as well
_BATCH_SIZE = 1000
_RAW_DIFF_ENTRY = re.compile(rb":[^\0]* (\w+) \w+\0([^\0]*)\0")


class HistoryScanner:
    """Objects are immutable, so each is read once, and a scan resumes after a timeout."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._lock = threading.Lock()
        self._scanned_version: object = None
        self._scanned_ids: set[bytes] = set()
        self._blob_ids: set[bytes] = set()
        self._secret_blob_ids: set[bytes] = set()
        self._paths_by_blob: defaultdict[bytes, set[bytes]] = defaultdict(set)
        self._secret_paths: set[str] = set()

    def find_secrets(self, state_hash: int, hidden_files: Iterable[Path], deadline: float) -> set[str]:
        """Return the paths of secret files, relative to the work tree, and possibly UNNAMED_BLOB.

        `state_hash` identifies the refs and the index. Raises TimeoutError after the monotonic time
        `deadline`, or another of GIT_ERRORS.
        """
        with self._lock:
            version = state_hash, {path.name: stat_path(path) for path in self._repository.objects.iterdir()}
            if version != self._scanned_version:
                self._scan_objects(deadline)
                self._scanned_version = version
            # `git add .env; git reset` leaves a blob that no tree names.
            unnamed = self._blob_ids - self._paths_by_blob.keys()
            if unnamed and any(not unnamed.isdisjoint(_hash_blob(file)) for file in hidden_files):
                return self._secret_paths | {UNNAMED_BLOB}
            return set(self._secret_paths)

    def _scan_objects(self, deadline: float) -> None:
        listing = self._repository.query("cat-file", "--batch-all-objects", "--batch-check", "--unordered")
        objects = [line.split() for line in listing.splitlines()]
        if not self._scanned_ids <= {object_id for object_id, _, _ in objects}:  # objects were pruned
            for cache in (self._scanned_ids, self._secret_blob_ids, self._paths_by_blob):
                cache.clear()
        self._blob_ids = {object_id for object_id, kind, size in objects if kind == b"blob" and int(size)}
        commit_ids = [object_id for object_id, kind, _ in objects if kind == b"commit"]
        for batch in self._batch_unscanned(commit_ids, deadline):
            options = ("--stdin", "-r", "-c", "--root", "--raw", "-z", "--no-commit-id", "--no-renames")
            diff = self._repository.query("diff-tree", *options, stdin=batch)
            for blob_id, path in _RAW_DIFF_ENTRY.findall(diff):
                self._paths_by_blob[blob_id].add(path)
        # This covers the index of every worktree.
        for line in self._repository.query("rev-list", "--objects", "--indexed-objects").splitlines():
            blob_id, _, path = line.partition(b" ")
            self._paths_by_blob[blob_id].add(path)
        small_ids = [i for i, kind, size in objects if kind == b"blob" and int(size) <= _MAX_BLOB_BYTES]
        for batch in self._batch_unscanned(small_ids, deadline):
            blobs = _split_objects(self._repository.query("cat-file", "--batch", stdin=batch))
            self._secret_blob_ids.update(blob_id for blob_id, data in blobs if contains_secret(data))
        named = {path for blob_id in self._blob_ids for path in self._paths_by_blob.get(blob_id, ())}
        secret_paths = set(filter(is_secret, map(os.fsdecode, named)))
        for blob_id in self._secret_blob_ids:
            secret_paths.update(map(os.fsdecode, self._paths_by_blob.get(blob_id) or [UNNAMED_BLOB.encode()]))
        self._secret_paths = {path for path in secret_paths if not is_package_path(path)}

    def _batch_unscanned(self, object_ids: list[bytes], deadline: float) -> Iterator[bytes]:
        unscanned = (object_id for object_id in object_ids if object_id not in self._scanned_ids)
        for batch_index, batch in enumerate(batched(unscanned, _BATCH_SIZE, strict=False)):
            if batch_index and time.monotonic() > deadline:
                raise TimeoutError
            yield b"\n".join(batch) + b"\n"
            self._scanned_ids.update(batch)


@lru_cache(maxsize=256)
def get_history_scanner(repository: Repository) -> HistoryScanner:
    """Return the scanner that all sessions of this process share."""
    return HistoryScanner(repository)


def compute_blob_ids(data: bytes) -> list[str]:
    """Return the object id of a blob in both object formats."""
    return [hashlib.new(name, b"blob %d\0%b" % (len(data), data)).hexdigest() for name in ("sha1", "sha256")]


def _hash_blob(file: Path) -> list[bytes]:
    if not file.is_file() or file.stat().st_size > _MAX_BLOB_BYTES or not os.access(file, os.R_OK):
        return []
    return [blob_id.encode() for blob_id in compute_blob_ids(file.read_bytes())]


def _split_objects(output: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Parse the output of `git cat-file --batch`. Raises ValueError for a missing object."""
    position = 0
    while position < len(output):
        start = output.index(b"\n", position) + 1
        object_id, _, size = output[position:start].split()
        yield object_id, output[start : start + int(size)]
        position = start + int(size) + 1
