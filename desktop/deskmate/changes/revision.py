"""The change to one file, and a revision: all pending changes at one time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from deskmate.project.root import FileState
lazy from deskmate.changes.diff.hunks import Diff, compute_diff
lazy from deskmate.changes.diff.notebook import is_notebook_path
lazy from deskmate.changes.diff.notebook_diff import compare_notebooks

type ChangeKind = Literal["created", "deleted", "moved", "modified"]


@dataclass(frozen=True)
class Conflict:
    """The disk and the proposal conflict. Both sides are kept, so that the merge can be retried."""

    reason: str
    base: FileState | None
    proposed: FileState | None
    blocked: bool = False  # the path is not writable, so the change can only be rejected


@dataclass(frozen=True)
class FileChange:
    """In a move, `before` is the file at `moved_from`. In a conflict, `after` has the proposal's lines."""

    path: str
    before: FileState | None
    after: FileState | None
    moved_from: str | None = None
    syntax_error: str | None = None
    conflict: Conflict | None = None
    encoding: str | None = None  # as set by the user
    similar_path: str | None = None  # an existing near-duplicate of a new `path`
    repairs: tuple[str, ...] = ()  # set only on the return value of an edit or a write; not stored

    @property
    def source(self) -> str:
        """The path of `before`."""
        return self.moved_from or self.path

    @property
    def kind(self) -> ChangeKind:
        if self.moved_from:
            return "moved"
        return "created" if self.before is None else "deleted" if self.after is None else "modified"

    @property
    def is_noop(self) -> bool:
        return self.before == self.after and not self.moved_from

    @cached_property
    def diff(self) -> Diff:
        before, after = get_data(self.before), get_data(self.after)
        notebook_diff = compare_notebooks(before, after) if is_notebook_path(self.path) else None
        return notebook_diff or compute_diff(before, after)

    def split_move(self) -> list[FileChange]:
        """Return a move as a deletion and a creation, and any other change as is."""
        if not self.moved_from:
            return [self]
        conflict = replace(self.conflict, proposed=None) if self.conflict else None
        arrival = FileChange(self.path, None, self.after, syntax_error=self.syntax_error)
        return [FileChange(self.moved_from, self.before, None, conflict=conflict), arrival]

    def invert(self) -> FileChange:
        return FileChange(self.source, self.after, self.before, self.moved_from and self.path)


@dataclass(frozen=True)
class Revision:
    id: str | None = None
    changes: Mapping[str, FileChange] = field(default_factory=dict)  # sorted by path
    branch: str | None = None

    def __bool__(self) -> bool:
        return bool(self.changes)

    @cached_property
    def states(self) -> Mapping[str, FileState | None]:
        """The resulting state of each affected path; None for a deleted or moved file."""
        return collect_states(self.changes.values())


def collect_states(changes: Iterable[FileChange]) -> dict[str, FileState | None]:
    states: dict[str, FileState | None] = {}
    for change in changes:
        if change.moved_from:
            states[change.moved_from] = None
        states[change.path] = change.after
    return states


def get_data(state: FileState | None) -> bytes:
    return state.data if state else b""
