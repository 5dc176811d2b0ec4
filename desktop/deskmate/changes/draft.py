"""A mutable revision under construction."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from deskmate.changes.diff.merge import merge_states
from deskmate.changes.paths.similar_paths import SimilarPaths
from deskmate.changes.rebase import Reader, rebase_change, resolve_conflict
from deskmate.changes.revision import FileChange, collect_states, get_data
from deskmate.changes.syntax_flag import flag_syntax_error
from deskmate.project.encodings import load_encodings
from deskmate.project.paths import remap_path
from deskmate.project.root import FileState, Project


class Draft:
    """Invariant: no two changes affect the same path, so that each can be decided independently."""

    def __init__(self, changes: Iterable[FileChange], read: Reader) -> None:
        self.changes = {change.path: change for change in changes}
        self._moved_to = {c.moved_from: c.path for c in self.changes.values() if c.moved_from}
        # Each path is read once, so that a change's base is the state that it was computed from.
        self.read_disk = cache(read)

    def find_change(self, path: str) -> FileChange | None:
        return self.changes.get(self._moved_to.get(path, path))

    def get_state(self, path: str) -> FileState | None:
        """Return the state of `path` with the changes applied."""
        if change := self.find_change(path):
            return change.after if change.path == path else None
        return self.read_disk(path)

    def replace_change(self, old: FileChange | None, *new: FileChange) -> None:
        if old:
            del self.changes[old.path]
            self._moved_to.pop(old.source, None)
        for change in new:
            if not change.is_noop:
                self.changes[change.path] = flag_syntax_error(change, old)
                if change.moved_from:
                    self._moved_to[change.moved_from] = change.path

    def rebase(self, paths: Iterable[str]) -> None:
        for path in list(paths):
            change = self.find_change(path)
            if change and (new := rebase_change(change, self.read_disk)) != change:
                self.replace_change(change, new)

    def set_state(self, path: str, state: FileState | None) -> None:
        change = self.find_change(path)
        if change is None:
            self.replace_change(None, FileChange(path, self.read_disk(path), state))
        elif state == self.get_state(path):
            return
        elif change.moved_from and (state is None or path == change.moved_from):
            self.replace_change(change, *change.split_move())
            self.set_state(path, state)
        elif change.conflict:
            proposed = merge_states(change.after, change.conflict.proposed, state).theirs
            revised = replace(change, after=state, conflict=replace(change.conflict, proposed=proposed))
            self.replace_change(change, rebase_change(revised, self.read_disk))
        else:
            self.replace_change(change, replace(change, after=state))

    def move(self, path: str, new_path: str) -> None:
        change, state = self.find_change(path), self.get_state(path)
        if change and change.before and not self.find_change(new_path):
            self.replace_change(change, replace(change, path=new_path, moved_from=change.source))
        elif change and change.moved_from == new_path:
            self.replace_change(change, replace(change, path=new_path, moved_from=None))
        else:
            self.set_state(path, None)
            self.set_state(new_path, state)
            self.pair_as_move(change.source if change else path, new_path)

    def follow_move(self, source: str, target: str) -> None:
        """Update the paths after `source` moved on disk, unless that would merge two changes."""
        for change in list(self.changes.values()):
            path, origin = (remap_path(each, source, target) for each in (change.path, change.source))
            new_paths = {path, origin} - {change.path, change.source}
            if new_paths and not any(map(self.find_change, new_paths)):
                self.replace_change(
                    change, replace(change, path=path, moved_from=origin if origin != path else None)
                )

    def pair_as_move(self, path: str, new_path: str) -> None:
        """Combine a deletion of `path` and a creation of `new_path` into a move, if both exist."""
        deleted, created = self.changes.get(path), self.changes.get(new_path)
        if not deleted or not created or deleted.conflict:
            return
        if (deleted.kind, created.kind) == ("deleted", "created"):
            self.replace_change(deleted)
            self.replace_change(created, replace(created, before=deleted.before, moved_from=path))

    def pair_identical(self, paths: Iterable[str]) -> None:
        changes = [change for path in paths if (change := self.changes.get(path))]
        deleted = {get_data(change.before): change.path for change in changes if change.kind == "deleted"}
        for change in changes:
            if change.kind == "created" and (data := get_data(change.after)) and data in deleted:
                self.pair_as_move(deleted.pop(data), change.path)

    def remove_change(self, shown: FileChange) -> None:
        """Remove the change `shown`, which may belong to an older revision."""
        current = self.find_change(shown.source)
        if current is None:
            return
        self.replace_change(current)
        if current.source == shown.source and not current.conflict and not shown.conflict:
            base = merge_states(shown.before, current.before, shown.after).theirs
            merged = merge_states(base, current.after, current.before)
            if merged.is_clean:
                path = shown.source if current.path == shown.path else current.path
                moved_from = current.source if path != current.source else None
                self.replace_change(None, FileChange(path, current.before, merged.theirs, moved_from))

    def amend(self, shown: FileChange, target: FileState | None) -> None:
        """Apply the difference between `shown.after` and `target` to the currently proposed file."""
        current = self.find_change(shown.source)
        if current and current.after:
            base = merge_states(shown.before, current.before, shown.after).theirs
            target = merge_states(shown.before, current.before, target).theirs
            self.set_state(current.path, merge_states(base, current.after, target).theirs)

    def resolve_conflict(self, shown: FileChange, keep_disk: bool) -> None:
        """A conflict that has changed since `shown` stays unresolved."""
        current = self.changes.get(shown.path)
        if current and current.conflict and shown.conflict and current.before == shown.before:
            self.replace_change(current, resolve_conflict(current, keep_disk))

    def annotate(self, project: Project, paths: Iterable[str]) -> None:
        """Update the configured encoding and the near-duplicate path of the changes at `paths`."""
        changes = [self.changes[path] for path in paths if path in self.changes]
        if not changes:
            return
        encodings = load_encodings(project.root)
        similar_paths = SimilarPaths(project, collect_states(self.changes.values()))
        for change in changes:
            encoding = encodings.get(change.source)
            similar_path = similar_paths.find(change.path) if change.kind in ("created", "moved") else None
            if (encoding, similar_path) != (change.encoding, change.similar_path):
                self.changes[change.path] = replace(change, encoding=encoding, similar_path=similar_path)

    def mark_written(self, written: Iterable[FileChange]) -> None:
        """Use `written` as the new base. The proposed state of each path is unchanged."""
        moves = dict(self._moved_to)
        for part in (part for change in written for part in change.split_move() if not part.is_noop):
            if (change := self.find_change(part.path)) and change.moved_from:
                self.replace_change(change, *change.split_move())
            change = self.changes.get(part.path)
            self.replace_change(change, replace(change, before=part.after) if change else part.invert())
        for path, new_path in moves.items():
            self.pair_as_move(path, new_path)
