"""The accepted change sets of a project, with undo and redo."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Literal

from deskmate.changes.diff.merge import merge_states
from deskmate.changes.disk import check_branch, get_affected_directories, read_disk_state
from deskmate.changes.draft import Draft
from deskmate.changes.errors import ConflictError, NothingToReverseError
from deskmate.changes.journal import Journal
from deskmate.changes.paths.path_operations import (
    PathOperation,
    add_missing_parents,
    load_operations,
    preview_operations,
    save_operations,
)
from deskmate.changes.rebase import Reader, rebase_change, resolve_conflict
from deskmate.changes.revision import FileChange, Revision, get_data
from deskmate.changes.revision_store import RevisionOrigin, RevisionStore
from deskmate.project.encodings import copy_encodings
from deskmate.project.root import FileState, Project
from deskmate.storage.accepted_sets import AcceptedSet, AcceptedSets, FileSummary
from deskmate.storage.database import Database

# How to handle later edits to the lines that an undo or redo changes.
type ConflictStrategy = Literal["ask", "keep", "overwrite"]
_MAX_PREVIEW_FILES = 200


class History:
    def __init__(self, project: Project, db: Database) -> None:
        self._project = project
        self._db = db
        self._sets = AcceptedSets(db, project.root)
        self._journal = Journal(project, db)
        # Called on the writing thread after path operations are executed, undone or redone.
        self.operation_listeners: list[Callable[[Sequence[PathOperation]], None]] = []

    def recover(self) -> None:
        """Complete an interrupted write and delete expired sets. Call this when opening a project."""
        self._journal.recover()
        self._sets.delete_expired()

    def list_sets(self) -> list[AcceptedSet]:
        """Return the accepted sets, newest first."""
        return self._sets.list_after(0)[::-1]

    def get_label(self, set_id: int) -> str:
        return self._get_set(set_id).label

    def get_changes(self, *set_ids: int) -> Revision:
        """Return the combined changes of `set_ids`, excluding edits made between them."""
        sets = list(map(self._get_set, sorted(set_ids)))
        if stored := load_operations(self._db, sets[-1].revision):
            previews = islice(preview_operations(stored[0]), _MAX_PREVIEW_FILES)
            return Revision(None, {change.path: change for change in previews})
        first, *later = (RevisionStore(self._db).load(accepted.revision)[0] for accepted in sets)
        bases: dict[str, FileState | None] = {}
        draft = Draft(first.changes.values(), bases.get)
        for change in (change for revision in later for change in revision.changes.values()):
            for part in change.split_move():
                bases[part.path] = part.before
                merged = merge_states(part.before, draft.get_state(part.path), part.after)
                draft.set_state(part.path, merged.theirs)
            draft.pair_as_move(change.source, change.path)
        return Revision(None, dict(sorted(draft.changes.items())), first.branch)

    def record(
        self,
        changes: Iterable[FileChange],
        label: str,
        session: str | None = None,
        directories: Mapping[str, int] | None = None,
    ) -> int | None:
        """Record changes that are already on disk for undo. Return the set's ID, or None if it is empty."""
        effective = [change for change in changes if not change.is_noop]
        files = sorted(FileSummary(c.path, c.kind, *c.diff.count_changed_lines()) for c in effective)
        size = sum(len(get_data(change.before)) + len(get_data(change.after)) for change in effective)
        with self._db.write():
            if (revision := self._save_revision(effective)) is None:
                return None
            self._sets.add(revision, session, label, files, directories or {}, size)
            self._sets.delete_expired()
            return self._sets.get_last_id()

    def execute_operations(self, operations: Sequence[PathOperation], label: str) -> int:
        """Execute the user's own `operations` atomically. Return the ID of the set that undoes them."""

        def commit(executed: list[PathOperation]) -> None:
            content_id = save_operations(self._db, executed, self._project.get_branch())
            size = sum(len(operation.archive or b"") for operation in executed)
            files = [
                FileSummary(change.path, change.kind, _count_lines(change.after), _count_lines(change.before))
                for change in preview_operations(executed)
            ]
            self._sets.add(content_id, None, label, files, {}, size)
            self._sets.delete_expired()

        with self._journal.lock_project():
            self._journal.execute_operations(operations, commit)
            self._publish_operations(operations)
            return self._sets.get_last_id()

    def undo(self, *set_ids: int, on_conflict: ConflictStrategy = "ask", any_branch: bool = False) -> None:
        """Later edits to other lines are preserved. A redo restores any lines that this overwrites."""
        self._reverse(sorted(set_ids, reverse=True), True, on_conflict, any_branch)

    def redo(self, *set_ids: int, on_conflict: ConflictStrategy = "ask", any_branch: bool = False) -> None:
        self._reverse(sorted(set_ids), False, on_conflict, any_branch)

    def exclude_accepted(self, revision: Revision, origin: RevisionOrigin) -> Revision:
        """Return `revision` without the changes that its session has accepted since `origin`."""
        draft = Draft(revision.changes.values(), partial(read_disk_state, self._project))
        for accepted in self._sets.list_after(origin.last_accepted) if revision else []:
            if accepted.session is None and not accepted.undone:
                operations, _ = load_operations(self._db, accepted.revision, with_archives=False) or (
                    [],
                    None,
                )
                for operation in operations:
                    if operation.source and operation.target:
                        draft.follow_move(operation.source, operation.target)
            if accepted.session != origin.session or accepted.undone:
                continue
            written = self.get_changes(accepted.id)
            for path in written.states:
                if change := draft.find_change(path):
                    states = {part.path: part.before for part in change.split_move()} | dict(written.states)
                    rebased = rebase_change(change, states.get)
                    draft.replace_change(change, resolve_conflict(rebased, keep_disk=True))
        return replace(revision, changes=draft.changes)

    def _reverse(
        self, set_ids: list[int], undone: bool, on_conflict: ConflictStrategy, any_branch: bool
    ) -> None:
        with self._journal.lock_project():
            sets = list(map(self._get_set, set_ids))
            if any(accepted.undone == undone for accepted in sets):
                raise NothingToReverseError(
                    f"These changes are already {'undone' if undone else 'in place'}."
                )
            stored = [load_operations(self._db, accepted.written) for accepted in sets]
            if not any(stored):
                self._reverse_revisions(sets, undone, on_conflict, any_branch)
                return
            for accepted, record in zip(sets, stored, strict=True):
                if not record:
                    self._reverse_revisions([accepted], undone, on_conflict, any_branch)
                    continue
                if not any_branch:
                    check_branch(self._project, record[1])
                self._reverse_operations(accepted, record[0], on_conflict)

    def _reverse_operations(
        self, accepted: AcceptedSet, written: Sequence[PathOperation], on_conflict: ConflictStrategy
    ) -> None:
        def commit(executed: list[PathOperation]) -> None:
            content_id = save_operations(self._db, executed, self._project.get_branch())
            self._sets.set_undone(accepted.id, not accepted.undone, content_id)

        inverse = [operation.invert() for operation in reversed(written)]
        # What is to be deleted may be gone already.
        inverse = [each for each in inverse if each.target or os.path.lexists(self._project.root / each.path)]
        if on_conflict == "overwrite":
            inverse = [each if each.target else replace(each, archive=None) for each in inverse]
        while True:
            operations = add_missing_parents(self._project, inverse)
            try:
                self._journal.execute_operations(operations, commit)
                break
            except ConflictError as conflict:
                if on_conflict != "keep":
                    raise
                inverse = [each for each in inverse if each.target or each.source not in conflict.paths]
        self._publish_operations(operations)

    def _publish_operations(self, operations: Sequence[PathOperation]) -> None:
        for operation in operations:
            if operation.source and operation.target:
                copy_encodings(self._project.root, operation.source, operation.target)
        for listener in list(self.operation_listeners):
            listener(operations)

    def _reverse_revisions(
        self, sets: Sequence[AcceptedSet], undone: bool, on_conflict: ConflictStrategy, any_branch: bool
    ) -> None:
        net: dict[str, FileChange] = {}  # the net change of all sets, written atomically
        steps: dict[int, list[FileChange]] = {}
        directories: dict[str, int] = {}
        unmodified: set[str] = set()

        def read(path: str) -> FileState | None:
            return net[path].after if path in net else read_disk_state(self._project, path)

        def commit(_: object) -> None:
            for set_id, changes in steps.items():
                self._sets.set_undone(set_id, undone, self._save_revision(changes))

        for accepted in sets:
            last, _ = RevisionStore(self._db).load(accepted.written)
            if not any_branch:
                check_branch(self._project, last.branch)
            steps[accepted.id] = _compute_reversal(last, read, on_conflict)
            for part in (part for change in steps[accepted.id] for part in change.split_move()):
                net[part.path] = replace(net.get(part.path, part), after=part.after)
                unmodified.update([part.path] if part.before == last.states.get(part.path) else [])
            # The oldest set records which directories existed before all of them.
            affected = get_affected_directories(last.states)
            directories = {path: mode for path, mode in directories.items() if path not in affected}
            directories.update(accepted.directories)
        self._journal.write(net.values(), commit, directories if undone else None, unmodified)

    def _save_revision(self, changes: Sequence[FileChange]) -> str | None:
        return RevisionStore(self._db).save(changes, self._project.get_branch(), RevisionOrigin()).id

    def _get_set(self, set_id: int) -> AcceptedSet:
        if accepted := self._sets.get(set_id):
            return accepted
        raise NothingToReverseError("These changes are no longer in the history.")


def _count_lines(state: FileState | None) -> int:
    data = get_data(state)
    return 0 if b"\0" in data else len(data.splitlines())


def _compute_reversal(written: Revision, read: Reader, on_conflict: ConflictStrategy) -> list[FileChange]:
    changes = [rebase_change(change.invert(), read) for change in written.changes.values()]
    if on_conflict == "ask" and (paths := [change.path for change in changes if change.conflict]):
        raise ConflictError(paths, "Choose whether to keep or to overwrite those edits.")
    changes = [resolve_conflict(change, keep_disk=on_conflict == "keep") for change in changes]
    return [change for change in changes if not change.is_noop]
