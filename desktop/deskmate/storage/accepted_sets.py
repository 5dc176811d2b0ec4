"""The change sets written to a project, kept for undo."""

import json
import sqlite3
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from deskmate.storage.contents import purge_unused
from deskmate.storage.database import Database, sanitize_text

RETENTION_DAYS = 30
RETENTION_BYTES = 500 * 10**6


class FileSummary(NamedTuple):
    path: str
    kind: str
    added: int
    removed: int


@dataclass(frozen=True)
class AcceptedSet:
    id: int
    session: str | None
    label: str
    time: float
    files: tuple[FileSummary, ...]
    directories: Mapping[str, int]
    revision: str
    written: str | None
    undone: bool


class AcceptedSets:
    def __init__(self, db: Database, root: Path) -> None:
        self._db = db
        self._project = sanitize_text(str(root))

    def add(
        self,
        revision: str,
        session: str | None,
        label: str,
        files: Sequence[FileSummary],
        directories: Mapping[str, int],
        size: int,
    ) -> None:
        details = (sanitize_text(label), time.time(), size, json.dumps(files), json.dumps(directories))
        self._db.execute(
            "INSERT INTO accepted"
            " (project, session, revision, written, label, time, size, files, folders)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (self._project, session, revision, revision, *details),
        )

    def set_undone(self, set_id: int, undone: bool, written: str | None) -> None:
        sql = "UPDATE accepted SET undone = ?, written = ? WHERE id = ?"
        self._db.execute(sql, (undone, written, set_id))

    def get(self, set_id: int) -> AcceptedSet | None:
        return next(iter(self._select("id = ?", set_id)), None)

    def list_after(self, set_id: int) -> list[AcceptedSet]:
        """Return the sets with an id above `set_id`, oldest first."""
        return self._select("id > ?", set_id)

    def get_last_id(self) -> int:
        return self._db.read("SELECT max(id) FROM accepted WHERE project = ?", self._project)[0][0] or 0

    def delete_expired(self) -> None:
        """Delete the sets beyond the retention limits. The newest set is exempt from the size limit."""
        expired = self._db.read(
            "SELECT id FROM (SELECT id, time, size, sum(size) OVER (ORDER BY id DESC) AS total"
            " FROM accepted WHERE project = ?) WHERE time < ? OR (total > ? AND total > size)",
            self._project,
            time.time() - RETENTION_DAYS * 86400,
            RETENTION_BYTES,
        )
        if expired:
            with self._db.write():
                for (set_id,) in expired:
                    self._db.execute("DELETE FROM accepted WHERE id = ?", (set_id,))
                purge_unused(self._db)

    def _select(self, condition: str, value: int) -> list[AcceptedSet]:
        sql = f"SELECT * FROM accepted WHERE project = ? AND {condition} ORDER BY id"
        try:
            return [_parse_row(row) for row in self._db.read(sql, self._project, value)]
        except ValueError:
            self._db.recover(force=True)
            return [_parse_row(row) for row in self._db.read(sql, self._project, value)]


def _parse_row(row: sqlite3.Row) -> AcceptedSet:
    return AcceptedSet(
        id=row["id"],
        session=row["session"],
        label=row["label"],
        time=row["time"],
        files=tuple(FileSummary(*file) for file in json.loads(row["files"])),
        directories=json.loads(row["folders"]),
        revision=row["revision"],
        written=row["written"],
        undone=bool(row["undone"]),
    )
