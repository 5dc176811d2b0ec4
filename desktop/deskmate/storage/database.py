"""The SQLite file: opening, migrating and transactions."""

import sqlite3
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Self

from deskmate.directories import get_data_home
from deskmate.errors import DeskmateError
from deskmate.storage.schema import apply_migrations, get_version, list_migrations
lazy from deskmate.storage.recovery import recover_database

BUSY_TIMEOUT_SECONDS = 30


class StorageError(DeskmateError):
    """Deskmate's own data could not be read or written."""


def sanitize_text(text: str) -> str:
    """Escape lone surrogates and replace NUL, which SQLite rejects or truncates at."""
    return text.encode(errors="backslashreplace").decode().replace("\0", " ")


class Database:
    """Safe to share between threads and processes. A read never waits for another thread's write.

    A statement that finds corruption triggers recovery and is then retried, so opening checks nothing.
    """

    def __init__(self, home: Path | None = None) -> None:
        self.notices: list[str] = []
        self.on_recovery: Callable[[], object] = lambda: None  # called on any thread
        self._write_lock = threading.RLock()
        self._read_lock = threading.Lock()
        self._writing_thread: int | None = None
        self._transaction_log: list[tuple[str, Sequence[object], int | None]] = []
        self.path = (home or get_data_home()) / "deskmate.sqlite3"
        with self._translate_errors():
            try:
                self._open()
            except sqlite3.DatabaseError as error:
                if not _is_corruption(error):
                    raise
                self._rebuild_and_open(force=False)

    def read(self, sql: str, *params: object) -> list[sqlite3.Row]:
        def fetch_rows() -> list[sqlite3.Row]:
            if self._writing_thread == threading.get_ident():
                return self._writer.execute(sql, params).fetchall()
            with self._read_lock:
                return self._reader.execute(sql, params).fetchall()

        return self._run_with_recovery(fetch_rows)

    @contextmanager
    def write(self) -> Generator[Self]:
        """Open a transaction, or join the one that this thread has open."""
        with self._write_lock, self._translate_errors():
            if self._writing_thread is not None:
                yield self
                return
            self._execute("BEGIN IMMEDIATE", ())
            self._writing_thread = threading.get_ident()
            try:
                yield self
                self._execute("COMMIT", ())
            finally:
                self._writing_thread = None
                self._transaction_log.clear()
                self._writer.rollback()

    def execute(self, sql: str, params: Sequence[object] = ()) -> int | None:
        """Run a write statement, in the open transaction if there is one. Return the last inserted rowid."""
        with self.write():
            return self._execute(sql, params)

    def recover(self, *, force: bool = False) -> None:
        """Rebuild a corrupt database. Set `force` for an undecodable value, which SQLite cannot detect."""
        with self._write_lock, self._read_lock, self._translate_errors():
            self._reader.close()
            self._writer.close()
            self._rebuild_and_open(force)
            for sql, params, rowid in self._transaction_log:  # closing rolled back the open transaction
                cursor = self._writer.execute(sql, params)
                if sql.startswith("INSERT INTO message ") and cursor.lastrowid != rowid:
                    raise StorageError(f"Another process wrote to {self.path} during recovery. Try again.")
        self.on_recovery()

    def take_notices(self) -> list[str]:
        notices, self.notices = self.notices, []
        return notices

    def truncate_wal(self) -> None:
        """Empty the write-ahead log, which would otherwise retain deleted text."""
        with self._write_lock:
            self._run_with_recovery(lambda: self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)"))

    def close(self) -> None:
        with self._write_lock, self._read_lock:
            self._reader.close()
            self._writer.close()

    def _execute(self, sql: str, params: Sequence[object]) -> int | None:
        rowid = self._run_with_recovery(lambda: self._writer.execute(sql, params).lastrowid)
        self._transaction_log.append((sql, params, rowid))
        return rowid

    def _run_with_recovery[Result](self, operation: Callable[[], Result]) -> Result:
        with self._translate_errors():
            try:
                return operation()
            except sqlite3.DatabaseError as error:
                if not _is_corruption(error):
                    raise
            self.recover()
            return operation()

    def _rebuild_and_open(self, force: bool) -> None:
        try:
            if notice := recover_database(self.path, BUSY_TIMEOUT_SECONDS, force=force):
                self.notices.append(notice)
        finally:  # after a failure such as a full disk, the next statement tries again
            self._open()

    def _open(self) -> None:
        self._prepare()
        self._writer = self._connect()
        self._reader = self._connect()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.row_factory = sqlite3.Row
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")
        return connection

    def _prepare(self) -> None:
        with closing(self._connect()) as connection:
            for suffix in ("", "-wal", "-shm"):
                with suppress(OSError):  # the file is absent, or the file system has no modes
                    Path(f"{self.path}{suffix}").chmod(0o600)
            connection.execute("SELECT count(*) FROM sqlite_schema")
            version, latest_version = get_version(connection), len(list_migrations())
            if version > latest_version:
                raise StorageError(f"{self.path} was saved by a newer Deskmate. Update Deskmate to open it.")
            if version < latest_version:
                _use_wal(connection)
                apply_migrations(connection)

    @contextmanager
    def _translate_errors(self) -> Generator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise StorageError(f"Deskmate could not use {self.path}: {error}.") from error


def _is_corruption(error: sqlite3.DatabaseError) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT)


def _use_wal(connection: sqlite3.Connection) -> None:
    # This pragma ignores the busy timeout and fails when two processes create the file together.
    deadline = time.monotonic() + BUSY_TIMEOUT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
