"""A JSON key-value store with a global, project or session scope."""

import json
from typing import Any

from deskmate.storage.database import Database, sanitize_text


class Settings:
    def __init__(self, db: Database, scope: str = "") -> None:
        self._db = db
        self._scope = sanitize_text(scope)

    def get(self, key: str, default: Any = None) -> Any:
        sql = "SELECT value FROM setting WHERE scope = ? AND key = ?"
        rows = self._db.read(sql, self._scope, sanitize_text(key))
        try:
            return json.loads(rows[0]["value"]) if rows else default
        except ValueError:
            self._db.recover(force=True)
            return default

    def set(self, key: str, value: Any) -> None:
        row = self._scope, sanitize_text(key), json.dumps(value)
        self._db.execute("INSERT OR REPLACE INTO setting VALUES (?, ?, ?)", row)

    def contains(self, key: str) -> bool:
        return bool(
            self._db.read(
                "SELECT 1 FROM setting WHERE scope = ? AND key = ?", self._scope, sanitize_text(key)
            )
        )

    def delete(self, key: str) -> None:
        self._db.execute("DELETE FROM setting WHERE scope = ? AND key = ?", (self._scope, sanitize_text(key)))

    def list_members(self, prefix: str, member: str) -> list[Any]:
        """Return `member` of each object whose key starts with `prefix`."""
        sql = "SELECT value -> ? FROM setting WHERE scope = ? AND instr(key, ?) = 1 AND json_valid(value)"
        return [json.loads(row[0]) for row in self._db.read(sql, f"$.{member}", self._scope, prefix)]
