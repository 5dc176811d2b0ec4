"""Fuzzy search over project paths, for quick open, the tree's filter and `@` completion."""

import asyncio
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched, chain
from weakref import WeakValueDictionary

from deskmate.project.paths import get_parents
from deskmate.project.root import Project

# Collapsed directories are not watched, so an expired list is rescanned on use.
CACHE_SECONDS = 30
RESCAN_WAIT_SECONDS = 0.1
# A regular expression holds the GIL, so each search is limited to this many paths.
BATCH_SIZE = 1000


class _Batch:
    def __init__(self, paths: Sequence[str], suffix: str = "") -> None:
        self._suffix = suffix
        self._paths = "\0".join(paths)  # a third of the list's memory
        self._text = "".join(f"/{path.lower()}\0" for path in paths)

    def find_matches(self, pattern: re.Pattern[str]) -> Iterator[str]:
        paths: list[str] = []
        for match in pattern.finditer(self._text):
            paths = paths or self._paths.split("\0")
            yield paths[self._text.count("\0", 0, match.start())] + self._suffix


class FileList:
    """The paths of files that are not ignored, scanned on first use."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._batches: list[_Batch] | None = None
        self._directory_batches: list[_Batch] = []
        self._scan_future: asyncio.Future[None] | None = None
        self._expiry_time = 0.0
        self._closed = False
        # Maps each path with a pending change to whether the file would exist.
        self.pending: Mapping[str, bool] = {}

    def start_scan(self) -> asyncio.Future[None]:
        """Scan in a worker thread, unless the cached list is still valid."""
        if self._scan_future is None or (self._scan_future.done() and time.monotonic() > self._expiry_time):
            self._expiry_time = time.monotonic() + CACHE_SECONDS
            self._scan_future = asyncio.get_running_loop().run_in_executor(None, self._scan_project)
        return self._scan_future

    def invalidate(self) -> None:
        self._expiry_time = 0.0

    def close(self) -> None:
        self._closed, self._batches = True, []

    async def find_matches(self, query: str, limit: int = 50, *, directories: bool = False) -> list[str]:
        """Return paths that contain `query` as a subsequence, ordered by match quality, then length.

        With `directories`, these are included, with a final slash.
        """
        timeout = None if self._batches is None else RESCAN_WAIT_SECONDS
        await asyncio.wait([self.start_scan()], timeout=timeout)
        cancelled = threading.Event()
        try:
            return await asyncio.to_thread(self._rank_paths, query, limit, directories, cancelled)
        finally:
            cancelled.set()  # stops the worker thread if this task is cancelled

    def _scan_project(self) -> None:
        by_length: defaultdict[int, list[str]] = defaultdict(list)
        full: defaultdict[int, list[_Batch]] = defaultdict(list)
        parents: set[str] = set()
        for path, _ in self._project.walk():
            if self._closed:
                return
            parents.add(path.rpartition("/")[0])
            by_length[len(path)].append(path)
            if len(by_length[len(path)]) == BATCH_SIZE:
                full[len(path)].append(_Batch(by_length[len(path)]))
                by_length[len(path)] = []
        sizes = sorted(by_length)
        self._directory_batches = _batch_directories(f"{parent}/" for parent in parents)
        self._batches = [batch for size in sizes for batch in (*full[size], _Batch(by_length[size]))]

    def _rank_paths(self, query: str, limit: int, directories: bool, cancelled: threading.Event) -> list[str]:
        pending = self.pending
        pending_paths = batched(filter(pending.get, pending), BATCH_SIZE, strict=False)
        batches = [*map(_Batch, pending_paths), *(self._batches or ())]
        matches: dict[str, None] = {}
        searches = [(pattern, batches) for pattern in _compile_patterns(query)]
        if directories:
            directory_batches = [*_batch_directories(filter(pending.get, pending)), *self._directory_batches]
            # Directories precede the files of the same rank. Without a query they would fill the list.
            patterns = _compile_patterns(query.rstrip("/")) if query.strip("./ ") else []
            for index, pattern in enumerate(patterns):
                searches.insert(2 * index, (pattern, directory_batches))
        for pattern, searched in searches:
            results = (batch.find_matches(pattern) for batch in searched if not cancelled.is_set())
            for path in chain.from_iterable(results):
                if pending.get(path, True):
                    matches[path] = None
                    if len(matches) == limit:
                        return list(matches)
        return list(matches)


def _batch_directories(paths: Iterable[str]) -> list[_Batch]:
    """Return the parent directories of `paths`, shortest first."""
    directories = sorted({parent for path in paths for parent in get_parents(path)}, key=len)
    return [_Batch(batch, "/") for batch in batched(directories, BATCH_SIZE, strict=False)]


def _compile_patterns(query: str) -> list[re.Pattern[str]]:
    """Return patterns by rank: exact name, name prefix, name substring, path substring, subsequence."""
    query = query.strip().lower().replace("\0", "").removeprefix("./")[:200]
    if not query:
        return [re.compile("\0")]
    literal, name_ends = re.escape(query), "[^/\0]*+\0"
    first, *others = map(re.escape, query.replace(" ", ""))
    patterns = (
        rf"/{literal}(?:\0|\.{name_ends})",
        f"/{literal}{name_ends}",
        literal + name_ends,
        literal,
        first + "".join(f"[^{letter}/\0]*+{letter}" for letter in others) + name_ends,
        first + "".join(f"[^{letter}\0]*+{letter}" for letter in others),
    )
    return [re.compile(pattern) for pattern in patterns]


_file_lists: WeakValueDictionary[Project, FileList] = WeakValueDictionary()


def get_file_list(project: Project) -> FileList:
    """Return the shared, weakly cached list of `project`."""
    return _file_lists.setdefault(project, FileList(project))
