"""The journal table: the plan of a project's write in progress."""

import json
from pathlib import Path
from typing import Any

from deskmate.storage.database import Database, sanitize_text


class WritePlans:
    def __init__(self, db: Database, root: Path) -> None:
        self._db = db
        self._project = sanitize_text(str(root))

    def add(self, plan: dict[str, Any]) -> None:
        sql = "INSERT INTO journal (project, plan) VALUES (?, ?)"
        self._db.execute(sql, (self._project, json.dumps(plan)))

    def load(self) -> list[tuple[dict[str, Any], bool]]:
        """Return the project's plan, if any, and whether it is committed."""
        rows = self._db.read("SELECT plan, committed FROM journal WHERE project = ?", self._project)
        return [(json.loads(plan), bool(committed)) for plan, committed in rows]

    def mark_committed(self) -> None:
        self._db.execute("UPDATE journal SET committed = 1 WHERE project = ?", (self._project,))

    def delete(self) -> None:
        self._db.execute("DELETE FROM journal WHERE project = ?", (self._project,))
