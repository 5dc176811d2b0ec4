"""Rebase a change onto files that differ from its base."""

from collections.abc import Callable
from dataclasses import replace

from deskmate.changes.diff.merge import merge_states
from deskmate.changes.revision import Conflict, FileChange
from deskmate.errors import DeskmateError
from deskmate.project.root import FileState

type Reader = Callable[[str], FileState | None]


def rebase_change(change: FileChange, read: Reader) -> FileChange:
    """Return `change` rebased onto the states from `read`. It is a no-op if they contain it already."""
    base, proposed = _get_base_and_proposal(change)
    try:
        current = read(change.source)
        destination = read(change.path) if change.moved_from else None
    except DeskmateError as error:
        return replace(change, conflict=Conflict(str(error), base, proposed, blocked=True))
    if destination and current:
        reason = f"{change.path} was created on disk, and a move never overwrites."
        return replace(change, conflict=Conflict(reason, base, proposed, blocked=True))
    if destination:  # the file was moved externally, so only the edits remain
        return rebase_change(FileChange(change.path, base, proposed), read)
    if change.moved_from and current is None:
        conflict = Conflict(f"{change.moved_from} was deleted on disk.", base, proposed)
        return replace(change, before=None, conflict=conflict)
    if current == change.before and not change.conflict:
        return change
    merged = merge_states(base, current, proposed)
    reason = _describe_conflict(base, current, proposed)
    unresolved = None if merged.is_clean else Conflict(reason, base, proposed)
    return replace(change, before=current, after=merged.theirs, conflict=unresolved)


def _get_base_and_proposal(change: FileChange) -> tuple[FileState | None, FileState | None]:
    """Return the base and the proposed state from before any failed merge."""
    conflict = change.conflict
    return (conflict.base, conflict.proposed) if conflict else (change.before, change.after)


def resolve_conflict(change: FileChange, keep_disk: bool) -> FileChange:
    """Return `change` with its conflict resolved. The losing side loses only the conflicting lines."""
    if not change.conflict:
        return change
    if change.conflict.blocked:
        if keep_disk:
            return FileChange(change.path, None, None)
        raise DeskmateError(f"{change.conflict.reason} Correct this, or reject this change.")
    if change.before is None:
        return FileChange(change.path, None, None if keep_disk else change.after)
    merged = merge_states(change.conflict.base, change.before, change.conflict.proposed)
    return replace(change, after=merged.ours if keep_disk else merged.theirs, conflict=None)


def _describe_conflict(base: FileState | None, current: FileState | None, proposed: FileState | None) -> str:
    if current is None:
        return "This file was deleted on disk."
    if base is None:
        return "A file of this name was created on disk."
    if proposed is None:
        return "This file was changed on disk after its deletion was proposed."
    return "The same lines were changed on disk."
