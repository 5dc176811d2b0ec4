"""The documents for one search: the index, validated against the disk, with pending changes overlaid."""

import os
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from heapq import nlargest
from itertools import islice

from deskmate.project.encodings import load_encodings
from deskmate.project.root import FileState, Project
from deskmate.search.document import (
    MAX_BYTES,
    Document,
    build_document,
    compute_stamp,
    extract_text,
    get_size_limit,
    read_document,
    read_text,
)
from deskmate.search.index.database import IndexDatabase
from deskmate.search.query import Filters
from deskmate.search.ranking import Match
from deskmate.search.results import Hit
from deskmate.syntax.languages import get_file_role, get_language

_WATCHED_FILES = 300
# Stale and pending files must be parsed during the search, so only the most relevant ones are.
_UNINDEXED_FILES = 12
_PENDING_FILES = 40


@dataclass(frozen=True)
class SearchScope:
    pending: Mapping[str, FileState | None] = field(default_factory=dict)
    filters: Filters = field(default_factory=Filters)
    keywords: tuple[str, ...] = ()  # strings that a relevant file is likely to contain

    def estimate_relevance(self, path: str, data: bytes) -> tuple[int, bool, int]:
        content = os.fsencode(path.lower()) + data.lower()
        counts = [content.count(keyword.encode().lower()) for keyword in self.keywords]
        return sum(map(bool, counts)), get_file_role(path) == "source", sum(counts)


class ProjectView:
    def __init__(self, project: Project, database: IndexDatabase | None, scope: SearchScope) -> None:
        self.database = database
        self.filters = scope.filters
        self._project = project
        self._scope = scope
        self._encodings = load_encodings(project.root)

    def load_documents(self, paths: Iterable[str]) -> list[Document]:
        """Load `paths`, the pending files and the files known to be newer than the index."""
        all_paths = dict.fromkeys([*paths, *self._list_pending(), *self._list_stale()])
        documents = (self.load_document(path) for path in all_paths if self.filters.accepts_file(path))
        return [document for document in documents if document]

    def load_document(self, path: str) -> Document | None:
        if path in self._scope.pending:
            state = self._scope.pending[path]
            if not state or self._project.is_secret(path):
                return None
            return _build_pending_document(path, state.data, self._encodings.get(path))
        status = self._stat_file(path)
        directory = os.path.dirname(os.path.join(self._project.root, path))
        if status is None or os.path.realpath(directory) != directory:
            return None
        stored = self.database.get_document(path) if self.database else None
        if stored and stored.stamp == compute_stamp(path, status, self._encodings):
            return stored
        return read_document(self._project, path, status, self._encodings)

    def load_text(self, document: Document) -> str:
        if document.text is None:
            status = self._stat_file(document.path)
            document.text = read_text(self._project, document.path, status, self._encodings) if status else ""
        return document.text

    def make_hits(self, matches: Iterable[Match], limit: int) -> list[Hit]:
        """Return hits for the first `limit` matches whose files are not currently ignored."""
        shown = (match for match in matches if not self._project.is_ignored(match.document.path))
        return [self._make_hit(match) for match in islice(shown, max(limit, 0))]

    def grep(self, timeout_seconds: float) -> tuple[list[str], bool]:
        """Return the files with the most keywords, and whether all files were read before the timeout."""
        deadline = time.monotonic() + timeout_seconds
        scores = {}
        for path in self._walk_sources_first(deadline):
            if time.monotonic() > deadline:
                break
            status = self._stat_file(path) if self.filters.accepts_file(path) else None
            if status and status.st_size <= get_size_limit(path):
                with suppress(OSError):
                    data = (self._project.root / path).read_bytes()
                    scores[path] = self._scope.estimate_relevance(path, data)
        best = nlargest(_UNINDEXED_FILES, scores, key=scores.__getitem__)
        return [path for path in best if scores[path][0]], time.monotonic() <= deadline

    def _walk_sources_first(self, deadline: float) -> Iterator[str]:
        later = []
        for path, _ in self._project.walk():
            if get_file_role(path) == "source" or time.monotonic() > deadline:
                yield path
            else:
                later.append(path)
        yield from later

    def _make_hit(self, match: Match) -> Hit:
        path, region = match.document.path, match.region
        lines = self.load_text(match.document).split("\n", region.end)[region.start - 1 : region.end]
        text = "".join(f"{line}\n" for line in lines) if any(lines) else ""
        location = (path, region.start, region.end, region.name, region.kind, get_language(path))
        best_line = region.start + match.find_best_line(lines)
        return Hit(*location, text, round(match.score, 3), region.parent, best_line)

    def _list_pending(self) -> list[str]:
        states = self._scope.pending.items()
        files = ((path, state.data) for path, state in states if state and self.filters.accepts_file(path))
        scores = {path: self._scope.estimate_relevance(path, data[:MAX_BYTES]) for path, data in files}
        return nlargest(_PENDING_FILES, scores, key=scores.__getitem__)

    def _list_stale(self) -> Iterable[str]:
        """A large project is not scanned for each search, so check the recently modified files."""
        latest = self.database.get_recent_stamps(_WATCHED_FILES) if self.database else {}
        stale = (
            path
            for path, old in latest.items()
            if (now := self._stat_file(path)) and compute_stamp(path, now, self._encodings) != old
        )
        return islice(stale, _UNINDEXED_FILES)

    def _stat_file(self, path: str) -> os.stat_result | None:
        """Return None unless `path` is a regular file that is not secret."""
        try:
            status = os.lstat(os.path.join(self._project.root, path))
        except OSError:
            return None
        return status if stat.S_ISREG(status.st_mode) and not self._project.is_secret(path) else None


@lru_cache(maxsize=256)
def _build_pending_document(path: str, data: bytes, encoding: str | None) -> Document:
    return build_document(path, extract_text(path, data, encoding))
