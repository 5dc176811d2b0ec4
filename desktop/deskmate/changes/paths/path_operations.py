"""Plan the user's own create, move and delete operations, and store them in the history.

They work on directory entries, not on contents: a move is one rename whatever a directory contains.
"""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from deskmate.changes.disk import UMASK
from deskmate.changes.paths import archive
from deskmate.changes.paths.overlay import check_name_lengths
from deskmate.changes.revision import FileChange
from deskmate.errors import DeskmateError
from deskmate.project.paths import get_parents, is_within, remap_path
from deskmate.project.root import FileState, Project
from deskmate.storage.contents import load_content, save_content
from deskmate.storage.database import Database

_MAX_PREVIEW_BYTES = 10**6


@dataclass(frozen=True)
class PathOperation:
    """A move, a creation (no `source`) or a deletion (no `target`)."""

    source: str | None
    target: str | None
    archive: bytes | None = None  # what is created, or what was deleted

    @property
    def path(self) -> str:
        return self.target or self.source or ""

    def invert(self) -> PathOperation:
        return PathOperation(self.target, self.source, self.archive)


def plan_creation(project: Project, path: str, is_directory: bool) -> list[PathOperation]:
    """Missing parent directories are created too."""
    path = _resolve_new_path(project, path)
    missing = [parent for parent in get_parents(path) if not os.path.lexists(project.root / parent)]
    top = missing[-1] if missing else path
    names = path.removeprefix(top).split("/")[1:]
    return [PathOperation(None, top, archive.create_empty_archive(names, is_directory, UMASK))]


def plan_moves(project: Project, moves: Iterable[tuple[str, str]]) -> list[PathOperation]:
    targets = {_resolve_existing_path(project, old): _resolve_new_path(project, new) for old, new in moves}
    operations = []
    for source in _exclude_descendants(targets):
        if source != (target := targets[source]):
            if is_within(target, source):
                raise DeskmateError(f"{source} cannot be moved into itself.")
            operations.append(PathOperation(source, target))
    return add_missing_parents(project, operations)


def plan_deletions(project: Project, paths: Iterable[str]) -> list[PathOperation]:
    sources = _exclude_descendants([_resolve_existing_path(project, path) for path in paths])
    return [PathOperation(source, None) for source in sources]


def add_missing_parents(project: Project, operations: Sequence[PathOperation]) -> list[PathOperation]:
    """Return `operations`, preceded by the creation of each target directory that none of them provides."""
    targets = [operation.target for operation in operations if operation.target]
    missing = {
        parent
        for target in targets
        for parent in get_parents(target)
        if not os.path.lexists(project.root / parent) and not any(is_within(parent, each) for each in targets)
    }
    empty_directory = archive.create_empty_archive([], True, UMASK)
    return [*(PathOperation(None, parent, empty_directory) for parent in sorted(missing)), *operations]


def list_exposed_secrets(project: Project, source: str, target: str) -> list[str]:
    """Return the files that are secret by their path, and would not be after the move."""
    try:
        entries = islice(archive.walk_entries(project.root / source), archive.MAX_ARCHIVE_ENTRIES)
        paths = [file.relative_to(project.root).as_posix() for file, _ in entries if file.is_file()]
    except OSError:
        return []
    return [p for p in paths if project.is_secret(p) and not project.is_secret(remap_path(p, source, target))]


def save_operations(db: Database, operations: Sequence[PathOperation], branch: str | None) -> str:
    """Call this in the transaction that also stores the returned content ID."""
    steps = [[operation.source, operation.target] for operation in operations]
    refs = [save_content(db, operation.archive or b"") for operation in operations]
    return save_content(db, json.dumps({"operations": steps, "branch": branch}).encode(), refs)


def load_operations(
    db: Database, content_id: str | None, *, with_archives: bool = True
) -> tuple[list[PathOperation], str | None] | None:
    """Return the operations and their git branch, or None if `content_id` is a revision."""
    data, refs = load_content(db, content_id) if content_id else (b"[]", [])
    if not isinstance(record := json.loads(data), dict):
        return None
    operations = [
        PathOperation(source, target, (load_content(db, ref)[0] or None) if with_archives else None)
        for (source, target), ref in zip(record["operations"], refs, strict=True)
    ]
    return operations, record["branch"]


def preview_operations(operations: Iterable[PathOperation]) -> Iterator[FileChange]:
    """Yield the changes of `operations`, for display only. An empty directory's path ends in a slash."""
    for operation in operations:
        yield from _preview_operation(operation)


def _preview_operation(operation: PathOperation) -> Iterator[FileChange]:
    if not operation.archive:
        yield FileChange(operation.path, FileState(b""), FileState(b""), operation.source)
        return
    with archive.open_archive(operation.archive) as opened:
        members = opened.getmembers()
        parents = {member.name.rpartition("/")[0] for member in members}
        for member in (member for member in members if member.name not in parents):
            path = operation.path + member.name.removeprefix(archive.ROOT_NAME) + "/" * member.isdir()
            # NUL bytes display a large file as binary, with its size.
            is_large = member.size > _MAX_PREVIEW_BYTES
            state = FileState(bytes(member.size) if is_large else archive.read_member(opened, member))
            yield FileChange(path, None, state) if operation.target else FileChange(path, state, None)


def _resolve_existing_path(project: Project, path: str) -> str:
    real = project.resolve_entry(path)
    if not os.path.lexists(project.root / real):
        raise DeskmateError(f"{path} is not on disk. If it is a pending change, accept or reject it first.")
    return real


def _resolve_new_path(project: Project, path: str) -> str:
    real = project.resolve_entry(path)
    check_name_lengths(real)
    for parent in get_parents(real):
        if os.path.lexists(project.root / parent) and not os.path.isdir(project.root / parent):
            raise DeskmateError(f"{parent} is a file, so it cannot hold {real}.")
    return real


def _exclude_descendants(paths: Iterable[str]) -> list[str]:
    selected = set(paths)
    return sorted(path for path in selected if selected.isdisjoint(get_parents(path)))
