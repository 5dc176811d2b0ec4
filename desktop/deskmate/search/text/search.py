"""Search the project and its pending changes, and compute replacements for the matches.

ripgrep first selects candidate files from their bytes. Each candidate is then decoded and matched again,
so the result does not depend on a file's encoding or line endings.
"""

import hashlib
import subprocess
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, groupby

from deskmate.changes.revision import Revision
from deskmate.errors import DeskmateError
from deskmate.project.root import Project
from deskmate.search.text.query import TextQuery, convert_template
from deskmate.search.text.ripgrep import Ripgrep
from deskmate.search.text.sources import TextSources
from deskmate.vcs.git import run_git
from deskmate.vcs.ignore import ALWAYS_IGNORED, IgnoreRules

MAX_MATCHES = 10_000
_BATCH_FILES = 200
_BATCH_BYTES = 2 * 10**6
_CONTEXT_BYTES = 120
_STALE_MESSAGE = "It has changed since the search."

type _Batch = list[tuple[str, bytes]]


@dataclass(frozen=True, slots=True)
class TextMatch:
    line: int
    span: tuple[int, int]  # byte offsets in the file's text, as UTF-8 with LF line endings
    # The excerpt of the line.
    before: str
    text: str
    after: str


@dataclass(frozen=True)
class FileMatches:
    path: str
    digest: bytes  # of the searched text
    matches: tuple[TextMatch, ...]


class TextSearch:
    """All methods block, except `cancel`, after which they raise `SearchCancelledError`."""

    def __init__(self, project: Project, revision: Revision, query: TextQuery) -> None:
        self.query = query
        self.is_truncated = False
        self.skipped_paths: Sequence[str] = ()
        self._project, self._revision = project, revision
        self._ripgrep = Ripgrep(query)

    def cancel(self) -> None:
        self._ripgrep.cancel()

    def find_matches(self) -> Generator[list[FileMatches]]:
        """Yield batches of files, in no particular order, up to `MAX_MATCHES` matches."""
        list(self._ripgrep.find_spans(b""))  # reports an invalid pattern
        sources, remaining_count = TextSources(self._project, self._revision), MAX_MATCHES
        self.skipped_paths = sources.skipped_paths
        with closing(self._list_candidates()) as candidates:
            for paths in candidates:
                for batch in self._read_batches(sources, paths):
                    if files := self._match_batch(batch, remaining_count):
                        remaining_count -= sum(len(file.matches) for file in files)
                        yield files
                    if self.is_truncated:
                        return

    def create_rewrites(self, files: Sequence[FileMatches], template: str) -> dict[str, Callable[[str], str]]:
        """Return for each of `files` a function that replaces its matches, or raises if its text differs."""
        replacements: dict[str, dict[tuple[int, int], str]] = {}
        if self.query.is_regex:
            sources, ripgrep = TextSources(self._project, self._revision), self._ripgrep
            digests = {file.path: file.digest for file in files}
            for batch in self._read_batches(sources, list(digests)):
                expanded = ripgrep.expand_template(_join_texts(batch), convert_template(template))
                for (index, span), text in zip(self._locate_spans(batch), expanded, strict=True):
                    replacements.setdefault(batch[index][0], {})[span] = text
                for path, data in batch:
                    if digests[path] != _hash_text(data):
                        replacements.pop(path, None)
        else:
            replacements = {file.path: {match.span: template for match in file.matches} for file in files}
        return {file.path: partial(_replace_matches, file, replacements.get(file.path)) for file in files}

    def _list_candidates(self) -> Generator[list[str]]:
        project, states = self._project, self._revision.states
        is_selected, is_ignored = self.query.create_path_filter(), project.create_ignore_filter()
        is_repository = IgnoreRules.load_root(project.root).repository is not None
        seen: set[str] = set()

        def select_paths(paths: Iterable[str]) -> list[str]:
            unseen = [path for path in dict.fromkeys(paths) if path not in seen]
            seen.update(unseen)
            return [path for path in unseen if is_selected(path) and (path in states or not is_ignored(path))]

        yield select_paths(states)
        with (
            ThreadPoolExecutor(1) as pool,
            closing(self._ripgrep.list_candidates(project.root, is_repository)) as batches,
        ):
            tracked = pool.submit(_list_tracked_ignored, project) if is_repository else None
            yield from map(select_paths, batches)
            yield select_paths(tracked.result() if tracked else ())

    def _read_batches(self, sources: TextSources, paths: Sequence[str]) -> Iterator[_Batch]:
        batch: _Batch = []
        size = 0
        for path in paths:
            self._ripgrep.check_cancelled()
            if text := sources.read_text(path):
                batch.append((path, text))
                size += len(text)
            if len(batch) == _BATCH_FILES or size > _BATCH_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _locate_spans(self, batch: _Batch) -> Generator[tuple[int, tuple[int, int]]]:
        """Yield the index in `batch` and the file-relative span of each match."""
        offsets = [0, *accumulate(len(text) + (not text.endswith(b"\n")) for _, text in batch)]
        with closing(self._ripgrep.find_spans(_join_texts(batch))) as spans:
            for start, end in spans:
                index = bisect_right(offsets, start) - 1
                yield index, (start - offsets[index], end - offsets[index])

    def _match_batch(self, batch: _Batch, max_count: int) -> list[FileMatches]:
        located: list[tuple[int, tuple[int, int]]] = []
        with closing(self._locate_spans(batch)) as spans:
            for index, span in spans:
                if all(_is_character_boundary(batch[index][1], offset) for offset in span):
                    if len(located) == max_count:
                        self.is_truncated = True
                        break
                    located.append((index, span))
        files = []
        for index, group in groupby(located, lambda item: item[0]):
            path, text = batch[index]
            matches = tuple(_create_matches(text, (span for _, span in group)))
            files.append(FileMatches(path, _hash_text(text), matches))
        return files


def _list_tracked_ignored(project: Project) -> list[str]:
    """Return the files that ripgrep omits although git tracks them."""
    options = ["-z", "--cached", "--ignored", "--exclude-standard", "--recurse-submodules"]
    try:
        output = run_git(
            project.root, "ls-files", *options, *(f"--exclude={name}" for name in ALWAYS_IGNORED)
        )
    except OSError, subprocess.SubprocessError:  # without git, `Project` treats no file as tracked either
        return []
    return [path for path in output.split("\0") if path and _is_symlink_free(project, path)]


def _is_symlink_free(project: Project, path: str) -> bool:
    try:
        return project.resolve(path) == path
    except DeskmateError:
        return False


def _join_texts(batch: _Batch) -> bytes:
    return b"".join(text if text.endswith(b"\n") else text + b"\n" for _, text in batch)


def _hash_text(text: bytes) -> bytes:
    return hashlib.sha256(text).digest()


def _is_character_boundary(text: bytes, offset: int) -> bool:
    return offset >= len(text) or text[offset] & 0xC0 != 0x80


def _create_matches(text: bytes, spans: Iterable[tuple[int, int]]) -> Iterator[TextMatch]:
    line, position = 1, 0
    for start, end in spans:
        line += text.count(b"\n", position, start)
        position = start
        before = text[max(start - _CONTEXT_BYTES, 0) : start].rpartition(b"\n")[2].lstrip()
        match = text[start : min(end, start + _CONTEXT_BYTES)]
        after = text[start + len(match) : start + len(match) + _CONTEXT_BYTES].partition(b"\n")[0]
        yield TextMatch(
            line, (start, end), *(part.decode(errors="ignore") for part in (before, match, after))
        )


def _replace_matches(file: FileMatches, replacements: dict[tuple[int, int], str] | None, text: str) -> str:
    data = text.encode(errors="surrogatepass")
    if replacements is None or _hash_text(data) != file.digest:
        raise DeskmateError(_STALE_MESSAGE)
    parts, position = [], 0
    for match in file.matches:
        parts += [data[position : match.span[0]].decode(), replacements[match.span]]
        position = match.span[1]
    return "".join(parts) + data[position:].decode()
