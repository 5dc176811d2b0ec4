"""Replace a corrupt database with its readable rows. The corrupt file is kept."""

import json
import shutil
import sqlite3
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock

from deskmate.storage.pages import find_orphan_leaves
from deskmate.storage.schema import apply_migrations

_TABLES = ("session", "message", "sent", "setting", "content", "accepted", "journal", "sqlite_sequence")
# SQLite has no checksums: corruption at the end of a long value only shows when the value is decoded.
_DECODERS: dict[str, Callable[[Any], object]] = {
    "value": json.loads,
    "files": json.loads,
    "folders": json.loads,
    "plan": json.loads,
    "data": zlib.decompress,
    "requests": zlib.decompress,
}
_REPAIR_REFERENCES = """
    DELETE FROM message WHERE session NOT IN (SELECT id FROM session);
    DELETE FROM sent WHERE message NOT IN (SELECT id FROM message);
    DELETE FROM accepted WHERE revision NOT IN (SELECT id FROM content)
        OR coalesce(written, revision) NOT IN (SELECT id FROM content);
    UPDATE message SET revision = NULL WHERE revision NOT IN (SELECT id FROM content);
    UPDATE session SET revision = NULL WHERE revision NOT IN (SELECT id FROM content);
    UPDATE message SET parent = (
        SELECT max(id) FROM message AS earlier WHERE session = message.session AND id < message.id
    ) WHERE parent NOT NULL AND parent NOT IN (SELECT id FROM message);
    UPDATE session SET head = (SELECT max(id) FROM message WHERE message.session = session.id)
        WHERE head NOT IN (SELECT id FROM message);
    INSERT INTO message_text (rowid, text) SELECT id, json_extract(body, '$.text') FROM message
        WHERE iif(json_valid(body), json_extract(body, '$.kind'), '') IN ('user', 'reply');
    UPDATE session SET title = coalesce((
        SELECT substr(replace(text, char(10), ' '), 1, 60) FROM message_text
        WHERE rowid = (SELECT min(id) FROM message WHERE message.session = session.id)
    ), '') WHERE title = '';
"""


def recover_database(path: Path, timeout_seconds: float, *, force: bool = False) -> str | None:
    """Rebuild `path` and return a notice. Unless `force` is set, an intact database is left unchanged."""
    with (
        FileLock(f"{path}.recovery-lock"),
        tempfile.TemporaryDirectory(dir=path.parent, prefix="recovery-") as directory,
    ):
        backup_path = Path(f"{path}.damaged-{time.time_ns()}")
        rebuilt_path = Path(directory, "rebuilt")
        with closing(sqlite3.connect(path, timeout=timeout_seconds, isolation_level=None)) as live:
            if not force and _query(live, "PRAGMA integrity_check(1)") == [("ok",)]:
                return None  # another thread or process has recovered it
            # The backup API copies pages under SQLite's locks, so other processes stay connected.
            while data_version := _query(live, "PRAGMA data_version"):
                with closing(sqlite3.connect(backup_path)) as backup:
                    live.backup(backup)
                session_count = _rebuild(backup_path, rebuilt_path)
                if _query(live, "PRAGMA data_version") == data_version:  # else another process committed
                    _restore(rebuilt_path, live)
                    break
        if not data_version:  # the header is unreadable, so SQLite cannot open the file
            for suffix in ("", "-wal", "-shm"):
                with suppress(FileNotFoundError):
                    Path(f"{path}{suffix}").rename(f"{backup_path}{suffix}")
            session_count = _rebuild(backup_path, rebuilt_path)
            with closing(sqlite3.connect(path, timeout=timeout_seconds)) as live:
                _restore(rebuilt_path, live)
        backup_path.chmod(0o600)
    return (
        f"The database was damaged. Sessions recovered: {session_count}. Some messages, pending changes, "
        f"undo history or settings may be missing. The damaged file was kept as {backup_path}."
    )


def _restore(rebuilt_path: Path, live: sqlite3.Connection) -> None:
    with closing(sqlite3.connect(rebuilt_path)) as rebuilt:
        rebuilt.execute("PRAGMA journal_mode = WAL")
        rebuilt.backup(live)


def _rebuild(corrupt_path: Path, rebuilt_path: Path) -> int:
    """Create `rebuilt_path` from the readable rows of `corrupt_path`. Return the number of sessions."""
    rebuilt_path.unlink(missing_ok=True)
    with closing(sqlite3.connect(rebuilt_path, isolation_level=None)) as target:
        target.execute("PRAGMA synchronous = OFF")
        target.execute("PRAGMA foreign_keys = OFF")
        apply_migrations(target)
        with closing(_open_copy(corrupt_path, rebuilt_path.with_name("source"), target)) as source, target:
            target.execute("BEGIN")
            for table in _TABLES:
                _copy_table(source, target, table)
            _rebuild_sessions(source, target)
            _delete_incomplete_contents(target)
        target.executescript(_REPAIR_REFERENCES)
        return int(target.execute("SELECT count(head) FROM session").fetchone()[0])


def _open_copy(corrupt_path: Path, copy_path: Path, empty: sqlite3.Connection) -> sqlite3.Connection:
    """Open a copy of `corrupt_path`. If its schema is unreadable, use the first page of `empty`."""
    for suffix in ("", "-wal"):
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{corrupt_path}{suffix}", f"{copy_path}{suffix}")
    with closing(sqlite3.connect(copy_path)) as source:
        has_schema = bool(_query(source, "SELECT 1 FROM sqlite_schema"))
    if not has_schema:  # the same migrations give each table the same root page
        template, page_size = bytearray(empty.serialize()), _query(empty, "PRAGMA page_size")[0][0]
        template[28:32] = bytes(4)  # a page count of 0 makes SQLite use the file's size
        with copy_path.open("r+b") as file:
            file.write(template[:page_size])
    _register_orphan_leaves(copy_path)
    source = sqlite3.connect(copy_path)
    source.text_factory = lambda data: data.decode(errors="replace")
    return source


def _register_orphan_leaves(copy_path: Path) -> None:
    """Make each unreachable leaf page the root of a table `orphan_TABLE_PAGE`, so that SQL can read it."""
    with closing(sqlite3.connect(copy_path)) as copy, suppress(sqlite3.DatabaseError), copy:
        sql = "SELECT name, rootpage FROM sqlite_schema WHERE rootpage AND type = 'table'"
        root_pages = dict(copy.execute(sql))
        page_size = copy.execute("PRAGMA page_size").fetchone()[0]
        copy.execute("PRAGMA writable_schema = ON")
        for table, page_numbers in find_orphan_leaves(copy_path, root_pages, page_size).items():
            for page_number in page_numbers if table in _TABLES else ():
                name = f"orphan_{table}_{page_number}"
                columns = copy.execute("SELECT name, type, pk FROM pragma_table_info(?)", (table,))
                definitions = (
                    f"{column} INTEGER PRIMARY KEY" if is_key and column_type == "INTEGER" else column
                    for column, column_type, is_key in columns
                )
                sql = f"CREATE TABLE {name} ({', '.join(definitions)})"
                row = name, name, page_number, sql
                copy.execute("INSERT INTO sqlite_schema VALUES ('table', ?, ?, ?, ?)", row)


def _copy_table(source: sqlite3.Connection, target: sqlite3.Connection, table: str) -> None:
    # A scan ends at the first corrupt page. The indexes still list the rows after it.
    rowids = set(_query(source, f"SELECT rowid FROM {table} NOT INDEXED"))
    for (index,) in _query(target, "SELECT name FROM pragma_index_list(?)", table):
        [(column,)] = _query(target, "SELECT name FROM pragma_index_info(?) LIMIT 1", index)
        rowids.update(_query(source, f"SELECT rowid FROM {table} INDEXED BY {index} ORDER BY {column}"))
    if table == "sent":
        rowids.update(_query(target, "SELECT id FROM message"))
    columns = [name for (name,) in _query(target, "SELECT name FROM pragma_table_info(?)", table)]
    select = f"SELECT {', '.join(columns)} FROM"
    orphans = _query(source, "SELECT name FROM sqlite_schema WHERE name GLOB ?", f"orphan_{table}_*")
    for row in chain(
        (row for key in sorted(rowids) for row in _query(source, f"{select} {table} WHERE rowid = ?", *key)),
        (row for (orphan,) in orphans for row in _query(source, f"{select} {orphan}")),
    ):
        if _is_decodable(zip(columns, row, strict=True)):
            if table == "sqlite_sequence":  # a running session still refers to the ids of lost rows
                target.execute("DELETE FROM sqlite_sequence WHERE name = ?", row[:1])
            target.execute(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def _is_decodable(values: Iterable[tuple[str, Any]]) -> bool:
    try:
        for column, value in values:
            if column in _DECODERS:
                _DECODERS[column](value)
    except ValueError, TypeError, zlib.error:
        return False
    return True


def _rebuild_sessions(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    """Recreate unreadable session rows from the table's two indexes and the sessions' last messages."""
    sql = "SELECT rowid, id FROM session INDEXED BY sqlite_autoindex_session_1 ORDER BY id"
    ids = dict(_query(source, sql))
    sql = "SELECT rowid, project, updated FROM session INDEXED BY session_by_project ORDER BY project"
    for rowid, project, updated in _query(source, sql):
        target.execute(
            "INSERT OR IGNORE INTO session (id, project, created, updated, head, revision)"
            " SELECT :id, :project, :updated, :updated, max(id), revision FROM message"
            " WHERE session = :id HAVING :id NOT NULL",
            {"id": ids.get(rowid), "project": project, "updated": updated},
        )


def _delete_incomplete_contents(target: sqlite3.Connection) -> None:
    """Delete each content that refers to a lost one, so that no revision loads partially."""
    references = {name: set(refs.split()) for name, refs in _query(target, "SELECT id, refs FROM content")}
    while incomplete := [name for name, refs in references.items() if not refs <= references.keys()]:
        for name in incomplete:
            del references[name]
            target.execute("DELETE FROM content WHERE id = ?", (name,))


def _query(connection: sqlite3.Connection, sql: str, *params: object) -> list[Any]:
    """Return the rows that precede the first corrupt page."""
    rows = []
    try:
        for row in connection.execute(sql, params):
            rows.append(row)
    except sqlite3.DatabaseError as error:
        # SQLITE_ERROR: a database of an older version lacks the table.
        tolerated = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
        if error.sqlite_errorcode & 0xFF not in tolerated:
            raise
    return rows
