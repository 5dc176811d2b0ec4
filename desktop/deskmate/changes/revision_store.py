"""Store revisions in the database. A revision shares unchanged records with the previous one."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from deskmate.changes.revision import Conflict, FileChange, Revision
from deskmate.project.root import FileState
from deskmate.storage.contents import has_content, load_content, save_content
from deskmate.storage.database import Database


class RevisionOrigin(NamedTuple):
    """The session and the latest accepted set at creation, which identify the sets accepted since."""

    session: str | None = None
    last_accepted: int = 0


class RevisionStore:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._last: str | None = None
        self._saved: dict[str, tuple[FileChange, str]] = {}

    def save(self, changes: Iterable[FileChange], branch: str | None, origin: RevisionOrigin) -> Revision:
        """Call this in the transaction that also stores the revision's id."""
        by_path = {change.path: change for change in changes}
        if not by_path:
            return Revision()
        # The last revision may have been rolled back or purged since.
        known = self._saved if self._last and has_content(self._db, self._last) else {}
        saved = {}
        for path in sorted(by_path):
            change, entry = by_path[path], known.get(path)
            saved[path] = entry if entry and entry[0] is change else (change, self._save_change(change))
        refs = [name for _, name in saved.values()]
        self._last, self._saved = save_content(self._db, json.dumps([branch, *origin]).encode(), refs), saved
        return Revision(self._last, {path: by_path[path] for path in saved}, branch)

    def load(self, revision_id: str | None) -> tuple[Revision, RevisionOrigin]:
        if revision_id is None:
            return Revision(), RevisionOrigin()
        data, refs = load_content(self._db, revision_id)
        branch, *origin = json.loads(data)
        changes = [self._load_change(name) for name in refs]
        self._last = revision_id
        self._saved = {change.path: (change, name) for change, name in zip(changes, refs, strict=True)}
        by_path = {change.path: change for change in changes}
        return Revision(revision_id, by_path, branch), RevisionOrigin(*origin)

    def _save_change(self, change: FileChange) -> str:
        conflict = change.conflict
        states = [change.before, change.after, *([conflict.base, conflict.proposed] if conflict else [])]
        record = {
            "path": change.path,
            "moved_from": change.moved_from,
            "syntax_error": change.syntax_error,
            "conflict": conflict and [conflict.reason, conflict.blocked],
            "encoding": change.encoding,
            "similar_path": change.similar_path,
            "modes": [state and state.mode for state in states],
        }
        refs = [save_content(self._db, state.data) for state in states if state]
        return save_content(self._db, json.dumps(record).encode(), refs)

    def _load_change(self, name: str) -> FileChange:
        data, refs = load_content(self._db, name)
        record = json.loads(data)
        contents = (load_content(self._db, ref)[0] for ref in refs)
        states = [None if mode is None else FileState(next(contents), mode) for mode in record["modes"]]
        conflict = None
        if record["conflict"]:
            reason, blocked = record["conflict"]
            conflict = Conflict(reason, states[2], states[3], blocked)
        annotations = record.get("encoding"), record.get("similar_path")
        path, moved_from, syntax_error = record["path"], record["moved_from"], record["syntax_error"]
        return FileChange(path, states[0], states[1], moved_from, syntax_error, conflict, *annotations)
