"""Uncommitted changes as `FileChange`s, and the selection of files and hunks that becomes a commit."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from deskmate.changes.decision import has_divisible_hunks
from deskmate.changes.diff.hunks import Diff, split_byte_lines
from deskmate.changes.revision import FileChange
from deskmate.directories import get_data_home
from deskmate.project.root import FileState, Project
from deskmate.project.secrets import contains_secret
from deskmate.vcs.commit import CommitPath
from deskmate.vcs.snapshot import (
    EXECUTABLE,
    REGULAR,
    PathChange,
    Snapshot,
    TreeEntry,
    is_generated,
    read_snapshot,
)

_MAX_RENAME_PAIRS = 2500
_MIN_RENAME_SIMILARITY = 0.5

# Project path -> the indexes of its chosen parts. A part is a hunk, or all of an indivisible file.
type PartSelection = Mapping[str, frozenset[int]]


@dataclass(frozen=True, eq=False)
class UncommittedFile:
    change: FileChange  # with project paths
    source: PathChange  # differs from `target` only in a rename
    target: PathChange
    has_secret: bool  # by name, in either version, or as part of Deskmate's data directory

    @property
    def is_loaded(self) -> bool:
        """False if a version is too large or unreadable. `change` then has no content."""
        return _is_loaded(self.source) and _is_loaded(self.target)

    @property
    def has_staged_changes(self) -> bool:
        return any(each.status.staged != each.status.head for each in (self.source, self.target))

    @cached_property
    def is_divisible(self) -> bool:
        entries = self.source.status.head, self.target.current
        is_regular = all(entry and entry.mode in (REGULAR, EXECUTABLE) for entry in entries)
        is_plain = is_regular and not self.target.status.filter_name
        return is_plain and has_divisible_hunks(self.change) and bool(self.change.diff.hunks)

    @cached_property
    def all_parts(self) -> frozenset[int]:
        return frozenset(range(len(self.change.diff.hunks) if self.is_divisible else 1))

    @cached_property
    def staged_parts(self) -> frozenset[int] | None:
        """The parts that the index holds, or None if it holds content that the work tree lacks."""
        if self.target.status.staged == self.target.current:
            return self.all_parts
        if not self.has_staged_changes:
            return frozenset()
        data = self.target.staged_data
        return find_applied_hunks(self.change.diff, data) if self.is_divisible and data is not None else None

    @cached_property
    def is_selected_by_default(self) -> bool:
        is_unsafe = self.has_secret or is_generated(self.change.path) or not self.is_loaded
        return not (self.source.status.is_untracked and is_unsafe)

    def build_commit_paths(self, parts: frozenset[int]) -> Iterator[CommitPath]:
        if self.source is not self.target:
            yield CommitPath(self.source)
        if not self.is_divisible:
            yield CommitPath(self.target)
            return
        apply_hunks, staged = self.change.diff.apply_hunks, self.staged_parts
        yield CommitPath(
            self.target,
            None if parts == self.all_parts else apply_hunks(parts),
            None if staged is None else apply_hunks(parts | staged),
        )


@dataclass(frozen=True, eq=False)
class UncommittedChanges:
    snapshot: Snapshot
    files: Mapping[str, UncommittedFile] = field(default_factory=dict)  # sorted by project path

    def select_defaults(self) -> dict[str, frozenset[int]]:
        return {path: file.all_parts for path, file in self.files.items() if file.is_selected_by_default}

    def build_commit_paths(self, selection: PartSelection) -> list[CommitPath]:
        chosen = ((self.files[path], parts) for path, parts in selection.items() if parts)
        return [each for file, parts in chosen for each in file.build_commit_paths(parts)]

    def list_index_only_paths(self) -> list[str]:
        """Return the paths that differ from HEAD in the index but not in the work tree."""
        return [
            path.removeprefix(self.snapshot.prefix)
            for path, each in self.snapshot.paths.items()
            if each.current == each.status.head != each.status.staged
        ]


def read_uncommitted(project: Project, previous: UncommittedChanges | None = None) -> UncommittedChanges:
    """Return `previous` itself if nothing changed, and reuse its unchanged files otherwise. Blocks."""
    snapshot = read_snapshot(project.root, previous.snapshot if previous else None)
    if previous and snapshot == previous.snapshot:
        return previous
    files = {}
    for source, target in _pair_renames(snapshot):
        path = target.status.path.removeprefix(snapshot.prefix)
        old = previous.files.get(path) if previous else None
        is_unchanged = old and (old.source, old.target) == (source, target)
        files[path] = old if old and is_unchanged else _create_file(project, snapshot.prefix, source, target)
    return UncommittedChanges(snapshot, dict(sorted(files.items())))


def map_parts(old: UncommittedFile, parts: frozenset[int], new: UncommittedFile) -> frozenset[int]:
    """Carry a selection over to a newer version of the file. Of a partial one, only identical hunks stay."""
    if parts == old.all_parts:
        return new.all_parts
    if not (parts and new.is_divisible):
        return frozenset()
    if old.change.before != new.change.before:
        return frozenset()
    chosen = {_get_hunk_key(old.change.diff, index) for index in parts}
    return frozenset(index for index in new.all_parts if _get_hunk_key(new.change.diff, index) in chosen)


def find_applied_hunks(diff: Diff, data: bytes) -> frozenset[int] | None:
    """Return `indices` such that `diff.apply_hunks(indices) == data`, or None if there are none."""
    if not (diff.old and diff.new):
        return None
    old, new = diff.old.lines, diff.new.lines
    # Byte offset in `data` -> hunks that produce everything before it, as a bit set.
    candidates, position = {len(diff.old.bom): 0}, 0
    for index, hunk in enumerate(diff.hunks):
        context = b"".join(old[position : hunk.old_start])
        versions = old[hunk.old_start : hunk.old_end], new[hunk.new_start : hunk.new_end]
        texts = [context + b"".join(lines) for lines in versions]
        candidates = {
            offset + len(text): bits | is_applied << index
            for offset, bits in candidates.items()
            for is_applied, text in enumerate(texts)
            if data.startswith(text, offset)
        }
        position = hunk.old_end
    if (bits := candidates.get(len(data) - sum(map(len, old[position:])))) is None:
        return None
    indices = frozenset(index for index in range(len(diff.hunks)) if bits >> index & 1)
    return indices if diff.apply_hunks(indices) == data else None


def _get_hunk_key(diff: Diff, index: int) -> tuple[int, int, bytes]:
    hunk, lines = diff.hunks[index], diff.new.lines if diff.new else []
    return hunk.old_start, hunk.old_end, b"".join(lines[hunk.new_start : hunk.new_end])


def _is_loaded(change: PathChange) -> bool:
    versions = (change.status.head, change.head_data), (change.current, change.data)
    return all(data is not None for entry, data in versions if entry)


def _create_file(project: Project, prefix: str, source: PathChange, target: PathChange) -> UncommittedFile:
    def create_state(entry: TreeEntry | None, data: bytes | None) -> FileState | None:
        content = data if data and _is_loaded(source) and _is_loaded(target) else b""
        return FileState(content, 0o755 if entry.mode == EXECUTABLE else 0o644) if entry else None

    old_path, path = (each.status.path.removeprefix(prefix) for each in (source, target))
    before = create_state(source.status.head, source.head_data)
    after = create_state(target.current, target.data)
    has_secret = any(map(project.is_secret, (old_path, path))) or any(
        contains_secret(state.data) for state in (before, after) if state
    )
    has_secret = has_secret or (project.root / path).is_relative_to(os.path.realpath(get_data_home()))
    change = FileChange(path, before, after, None if source is target else old_path)
    file = UncommittedFile(change, source, target, has_secret)
    _ = file.all_parts, file.staged_parts, file.is_selected_by_default  # cached here, off the UI thread
    return file


def _pair_renames(snapshot: Snapshot) -> Iterator[tuple[PathChange, PathChange]]:
    """Yield each changed file as (source, target). A deletion and a similar addition form one pair."""
    changes = [each for each in snapshot.paths.values() if each.current != each.status.head]
    plain = [each for each in changes if not (each.status.filter_name or each.status.is_unmerged)]
    deleted = {each.status.path: each for each in plain if not each.current and each.head_data}
    added = {each.status.path: each for each in plain if not each.status.head and each.data}
    paired: set[str] = set()
    for old_path, new_path in _rank_rename_candidates(deleted.values(), added.values()):
        if paired.isdisjoint((old_path, new_path)):
            paired.update((old_path, new_path))
            yield deleted[old_path], added[new_path]
    yield from ((each, each) for each in changes if each.status.path not in paired)


def _rank_rename_candidates(
    deleted: Collection[PathChange], added: Collection[PathChange]
) -> list[tuple[str, str]]:
    """Return pairs of paths: identical files first, then by descending share of common lines."""

    def collect_lines(entry: TreeEntry | None, data: bytes | None) -> set[bytes]:
        lines = split_byte_lines(data) if data and entry and entry.mode in (REGULAR, EXECUTABLE) else None
        return set(lines.lines) if lines else set()

    sources = {each.status.head: each.status.path for each in deleted}
    pairs = [(sources[each.current], each.status.path) for each in added if each.current in sources]
    if 0 < len(deleted) * len(added) <= _MAX_RENAME_PAIRS:
        old_files = {each.status.path: collect_lines(each.status.head, each.head_data) for each in deleted}
        new_files = {each.status.path: collect_lines(each.current, each.data) for each in added}
        scores = {
            (old_path, new_path): len(old & new) / max(len(old), len(new), 1)
            for old_path, old in old_files.items()
            for new_path, new in new_files.items()
        }
        similar = [pair for pair, score in scores.items() if score >= _MIN_RENAME_SIMILARITY]
        pairs += sorted(similar, key=lambda pair: -scores[pair])
    return pairs
