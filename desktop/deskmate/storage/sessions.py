"""Sessions: each is a tree of messages with one active branch."""

import json
import os
import re
import shutil
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy from filelock import BaseFileLock, FileLock, Timeout

from deskmate.directories import get_data_home, get_session_data
from deskmate.errors import DeskmateError
from deskmate.storage.contents import purge_unused
from deskmate.storage.database import Database, sanitize_text

MAX_TITLE_LENGTH = 60


class SessionLockedError(DeskmateError):
    """Another window or command holds the session's lock."""


@dataclass(frozen=True)
class SessionInfo:
    id: str
    project: str
    title: str
    assistant: str
    head: int | None
    revision: str | None
    created: float
    updated: float
    excerpt: str = ""  # in search results: the words that matched


@dataclass(frozen=True)
class StoredMessage:
    id: int
    parent: int | None
    body: str
    revision: str | None


class Sessions:
    def __init__(self, db: Database) -> None:
        self._db = db

    def create(self, project: Path, assistant: str = "code") -> str:
        session_id, now = os.urandom(6).hex(), time.time()
        self._db.execute(
            "INSERT INTO session (id, project, assistant, created, updated) VALUES (?, ?, ?, ?, ?)",
            (session_id, sanitize_text(str(project)), sanitize_text(assistant), now, now),
        )
        return session_id

    def get(self, session_id: str) -> SessionInfo:
        rows = self._db.read("SELECT * FROM session WHERE id = ?", sanitize_text(session_id))
        if not rows:
            raise DeskmateError(f"There is no session {session_id}. `deskmate sessions` lists them.")
        return SessionInfo(**rows[0])

    def acquire_lock(self, session_id: str) -> BaseFileLock:
        """Lock the session until the lock is released or the process exits."""
        lock = FileLock(_get_lock_path(session_id), thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise SessionLockedError(
                f"Session {session_id} is open in another window or command. Close it there, or fork it."
            ) from None
        return lock

    def list(self, project: Path, limit: int = -1) -> Sequence[SessionInfo]:
        """Return the sessions that have a message, most recently updated first."""
        sql = "SELECT * FROM session WHERE project = ? AND head IS NOT NULL ORDER BY updated DESC LIMIT ?"
        rows = self._db.read(sql, sanitize_text(str(project)), limit)
        return [SessionInfo(**row) for row in rows]

    def search(self, project: Path, query: str, limit: int = 50) -> Sequence[SessionInfo]:
        """Return sessions whose title contains `query`, then those with a message matching all its words."""
        scope, query = sanitize_text(str(project)), sanitize_text(query).strip()
        title_rows = self._db.read(
            "SELECT * FROM session WHERE project = ? AND head IS NOT NULL AND instr(lower(title), lower(?))"
            " ORDER BY updated DESC LIMIT ?",
            scope,
            query,
            limit,
        )
        matches = {row["id"]: SessionInfo(**row) for row in title_rows}
        fts_query = " ".join(f'"{word}"' for word in re.findall(r"[^\W_]+", query))
        before_id = 1 << 62
        # Paginate, newest first: a common word would otherwise require a scan of every message.
        while fts_query and len(matches) < limit:
            rows = self._db.read(
                "SELECT message.id AS message, session.*,"
                " snippet(message_text, 0, '', '', '…', 12) AS excerpt"
                " FROM message_text CROSS JOIN message ON message.id = message_text.rowid"
                " CROSS JOIN session ON session.id = message.session"
                " WHERE message_text MATCH ? AND message_text.rowid < ? AND project = ?"
                " ORDER BY message_text.rowid DESC LIMIT 500",
                fts_query + "*",
                before_id,
                scope,
            )
            if not rows:
                break
            for row in map(dict, rows):
                before_id = row.pop("message")
                matches.setdefault(row["id"], SessionInfo(**row))
        return [*matches.values()][:limit]

    def rename(self, session_id: str, title: str) -> None:
        self._db.execute("UPDATE session SET title = ? WHERE id = ?", (_format_title(title), session_id))

    def load_messages(self, session_id: str) -> Sequence[StoredMessage]:
        """Return the messages of all branches, oldest first."""
        sql = "SELECT id, parent, CAST(body AS BLOB), revision FROM message WHERE session = ? ORDER BY id"
        rows = self._db.read(sql, session_id)
        return [StoredMessage(row[0], row[1], row[2].decode(errors="replace"), row[3]) for row in rows]

    def load_branch(self, session_id: str, head: int | None) -> Sequence[StoredMessage]:
        return get_branch(head, {message.id: message for message in self.load_messages(session_id)})

    def list_user_messages(self, project: Path, max_length: int, limit: int) -> Sequence[StoredMessage]:
        """Return the project's user messages with a body shorter than `max_length`, newest first."""
        rows = self._db.read(
            "SELECT message.id, parent, body, message.revision FROM message"
            " CROSS JOIN session ON session.id = message.session WHERE project = ? AND length(body) < ?"
            " AND iif(json_valid(body), json_extract(body, '$.kind'), '') = 'user'"
            " ORDER BY message.id DESC LIMIT ?",
            sanitize_text(str(project)),
            max_length,
            limit,
        )
        return [StoredMessage(*row) for row in rows]

    def append(
        self, session_id: str, parent: int | None, body: str, text: str, requests: Sequence[Any] = ()
    ) -> StoredMessage:
        """Store a message as the new head. `text` is indexed for search and titles a new session."""
        with self._db.write():
            revision = self.get(session_id).revision
            message_id = self._insert_message(session_id, parent, body, revision, sanitize_text(text))
            self._db.execute(
                "UPDATE session SET head = ?, updated = ?, title = iif(title = '', ?, title) WHERE id = ?",
                (message_id, time.time(), _format_title(text), session_id),
            )
            if requests:
                compressed = zlib.compress(json.dumps(requests).encode())
                self._db.execute("INSERT INTO sent VALUES (?, ?)", (message_id, compressed))
        return StoredMessage(message_id, parent, body, revision)

    def load_requests(self, message_id: int) -> Sequence[Any]:
        """Return the model requests that produced the message."""
        rows = self._db.read("SELECT requests FROM sent WHERE message = ?", message_id)
        try:
            return json.loads(zlib.decompress(rows[0][0])) if rows else []
        except zlib.error:
            self._db.recover(force=True)
            return []

    def get_revision(self, session_id: str) -> str | None:
        rows = self._db.read("SELECT revision FROM session WHERE id = ?", session_id)
        return rows[0][0] if rows else None

    def set_revision(self, session_id: str, revision: str | None) -> None:
        self._db.execute("UPDATE session SET revision = ? WHERE id = ?", (revision, session_id))

    def set_head(self, session_id: str, message_id: int) -> None:
        self._db.execute("UPDATE session SET head = ? WHERE id = ?", (message_id, session_id))

    def fork(self, session_id: str, message_id: int | None = None) -> str:
        """Copy the branch that ends at `message_id`, and its pending changes, to a new session."""
        with self._db.write():
            source = self.get(session_id)
            branch = self.load_branch(session_id, message_id or source.head)
            fork_id, head = self.create(Path(source.project), source.assistant), None
            for message in branch:
                texts = self._db.read("SELECT text FROM message_text WHERE rowid = ?", message.id)
                text = texts[0][0] if texts else ""
                head = self._insert_message(fork_id, head, message.body, message.revision, text)
                sql = "INSERT INTO sent SELECT ?, requests FROM sent WHERE message = ?"
                self._db.execute(sql, (head, message.id))
            revision = branch[-1].revision if message_id and branch else source.revision
            sql = "UPDATE session SET title = ?, head = ?, revision = ? WHERE id = ?"
            self._db.execute(sql, (f"{source.title} (fork)", head, revision, fork_id))
        if get_session_data(session_id).joinpath("images").is_dir():
            shutil.copytree(get_session_data(session_id) / "images", get_session_data(fork_id) / "images")
        return fork_id

    def delete_if_unused(self, session_id: str) -> None:
        info = self.get(session_id)
        if info.head is None and info.revision is None:
            self.delete(session_id)

    def delete(self, session_id: str) -> None:
        """Permanently delete the session and all content that only it references."""
        has_messages = self.get(session_id).head is not None
        with self.acquire_lock(session_id), self._db.write():
            self._db.execute("DELETE FROM session WHERE id = ?", (session_id,))
            self._db.execute("DELETE FROM setting WHERE scope = ?", (session_id,))
            if has_messages:
                # Deleted words stay in the full-text index until it is merged.
                self._db.execute("INSERT INTO message_text (message_text) VALUES ('optimize')")
                purge_unused(self._db)
        shutil.rmtree(get_session_data(session_id), ignore_errors=True)
        _get_lock_path(session_id).unlink(missing_ok=True)
        if has_messages:
            self._db.truncate_wal()

    def _insert_message(
        self, session_id: str, parent: int | None, body: str, revision: str | None, text: str
    ) -> int:
        sql = "INSERT INTO message (session, parent, body, revision) VALUES (?, ?, ?, ?)"
        message_id = self._db.execute(sql, (session_id, parent, body, revision))
        assert message_id is not None
        if text:
            self._db.execute("INSERT INTO message_text (rowid, text) VALUES (?, ?)", (message_id, text))
        return message_id


def get_branch(head: int | None, messages: dict[int, StoredMessage]) -> Sequence[StoredMessage]:
    """Return the messages from the root to `head`."""
    branch = []
    while head in messages:
        branch.append(messages[head])
        head = messages[head].parent
    return branch[::-1]


def _get_lock_path(session_id: str) -> Path:
    return get_data_home() / "locks" / session_id


def _format_title(text: str) -> str:
    line = " ".join(sanitize_text(text[: MAX_TITLE_LENGTH * 4]).split())
    return line if len(line) <= MAX_TITLE_LENGTH else line[: MAX_TITLE_LENGTH - 1].rstrip() + "…"
