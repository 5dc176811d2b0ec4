"""The SQLite index. It is a cache: a corrupt or outdated database is deleted and rebuilt."""

import json
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from deskmate.search.document import Document, Region
from deskmate.search.query import Filters
from deskmate.syntax.languages import ROLE_WEIGHTS, get_file_role

# Increment when the schema, the tokenizer or symbol extraction changes.
FORMAT_VERSION = 5
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS file (
    id INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE, base TEXT NOT NULL, stamp TEXT NOT NULL,
    modified INTEGER NOT NULL, weight REAL NOT NULL, kinds TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS file_base ON file (base);
CREATE INDEX IF NOT EXISTS file_modified ON file (modified);
CREATE TABLE IF NOT EXISTS outline (file INTEGER PRIMARY KEY, regions BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS symbol (
    name TEXT, file INTEGER, parent TEXT, PRIMARY KEY (name, file, parent)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS vector (file INTEGER PRIMARY KEY, digest TEXT, starts TEXT, data BLOB);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(path, names, body, content='', tokenize='ascii');
CREATE VIRTUAL TABLE IF NOT EXISTS vocabulary USING fts5vocab(words, row);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# Scoring a match takes a few microseconds. This limit bounds the latency of a query.
MAX_MATCHES = 5000


class IndexUnavailableError(Exception):
    """The index cannot be used now. A corrupt database has been deleted; the next scan rebuilds it."""


@contextmanager
def open_database(file: Path) -> Iterator[IndexDatabase]:
    """Open a connection for one operation, so that another process may replace `file` between them."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(file, timeout=10, isolation_level=None)) as connection:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if version == 0:
                connection.execute("PRAGMA journal_mode = WAL")
                connection.executescript(_SCHEMA)
            elif version != FORMAT_VERSION:
                raise sqlite3.DatabaseError("written by another version")
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA secure_delete = FAST")
            yield IndexDatabase(connection)
    except (sqlite3.DatabaseError, zlib.error, OSError) as error:
        transient_codes = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")
        is_transient = getattr(error, "sqlite_errorname", "").startswith(transient_codes)
        if not isinstance(error, OSError) and not is_transient:
            for suffix in ("-wal", "-shm", ""):
                with suppress(OSError):
                    os.unlink(f"{file}{suffix}")
        raise IndexUnavailableError(str(error)) from error


class IndexDatabase:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._execute = connection.execute

    def get_stamps(self) -> dict[str, str]:
        return {os.fsdecode(path): stamp for path, stamp in self._execute("SELECT path, stamp FROM file")}

    def count_files(self) -> int:
        return int(self._execute("SELECT count(*) FROM file").fetchone()[0])

    def get_recent_stamps(self, limit: int) -> dict[str, str]:
        """Return the stamps of the `limit` most recently modified files."""
        rows = self._execute("SELECT path, stamp FROM file ORDER BY modified DESC LIMIT ?", (limit,))
        return {os.fsdecode(path): stamp for path, stamp in rows}

    def get_document(self, path: str) -> Document | None:
        row = self._load_document(path)
        return row[1] if row else None

    def update_documents(
        self, documents: Iterable[tuple[Document, int]] = (), deleted_paths: Iterable[str] = ()
    ) -> None:
        """Store (document, modification time) pairs and delete `deleted_paths`, in one transaction."""
        with self._connection:
            self._execute("BEGIN IMMEDIATE")
            for path in deleted_paths:
                self._delete_document(path)
            for document, modified in documents:
                self._delete_document(document.path)
                self._insert_document(document, modified)

    def get_frequency(self, term: str) -> int:
        """Return the number of files that contain `term`."""
        row = self._execute("SELECT doc FROM vocabulary WHERE term = ?", (term,)).fetchone()
        return row[0] if row else 0

    def find_terms(self, prefix: str) -> dict[str, int]:
        sql = "SELECT term, doc FROM vocabulary WHERE term >= ? AND term < ? LIMIT 500"
        return dict(self._execute(sql, (prefix, prefix + "\uffff")))

    def find_matching(self, phrases: Iterable[str], operator: str, filters: Filters, limit: int) -> list[str]:
        """Return the best files that contain any (OR) or all (AND) of the tokenized `phrases`."""
        expression = f" {operator} ".join('"{}"'.format(phrase.replace('"', " ")) for phrase in phrases)
        return self._query_paths(
            "SELECT path FROM (SELECT file.path, bm25(words, 6, 3, 1) * weight AS score FROM words"
            " CROSS JOIN file ON id = words.rowid WHERE words MATCH ?"
            f" {self._build_filter_clause(filters)} LIMIT ?) ORDER BY score LIMIT ?",
            (expression or '""', MAX_MATCHES, limit),
        )

    def find_defining(self, name: str, qualifier: str, filters: Filters, limit: int) -> list[str]:
        return self._query_paths(
            "SELECT path FROM (SELECT path, parent, weight, base FROM symbol CROSS JOIN file ON id = file"
            f" WHERE name = ?1 {self._build_filter_clause(filters)} LIMIT 30000)"
            " ORDER BY parent != ?2, base NOT LIKE ?2 || '.%', weight DESC, length(path) LIMIT ?3",
            (name, qualifier, limit),
        )

    def find_defining_prefix(self, prefix: str, limit: int) -> list[str]:
        return self._query_paths(
            "SELECT path FROM (SELECT path, name, weight FROM symbol CROSS JOIN file ON id = file"
            " WHERE name >= ? AND name < ? LIMIT 2000) ORDER BY weight DESC, length(name) LIMIT ?",
            (prefix, prefix + "\uffff", limit),
        )

    def find_by_suffix(self, suffix: str, limit: int) -> list[str]:
        paths = self._query_paths("SELECT path FROM file WHERE base = ?", (suffix.rpartition("/")[2],))
        return sorted((path for path in paths if path.lower().endswith(suffix)), key=len)[:limit]

    def find_unembedded(self, digest: str, limit: int) -> list[str]:
        """Return those of the `limit` highest-weighted files that lack vectors for the model `digest`."""
        return self._query_paths(
            "SELECT path FROM (SELECT id, path FROM file WHERE weight > ? AND kinds != ' file '"
            " ORDER BY weight DESC, id LIMIT ?)"
            " WHERE id NOT IN (SELECT file FROM vector WHERE digest = ?)",
            (ROLE_WEIGHTS["generated"], limit, digest),
        )

    def store_vectors(self, document: Document, digest: str, starts: list[int], data: bytes) -> None:
        self._execute(
            "INSERT OR REPLACE INTO vector SELECT id, ?, ?, ? FROM file WHERE path = ? AND stamp = ?",
            (digest, json.dumps(starts), data, os.fsencode(document.path), document.stamp),
        )

    def has_vectors(self) -> bool:
        return self._execute("SELECT 1 FROM vector LIMIT 1").fetchone() is not None

    def iterate_vectors(self, digest: str) -> Iterator[tuple[str, list[int], bytes]]:
        sql = "SELECT path, starts, data FROM vector CROSS JOIN file ON id = file WHERE digest = ?"
        for path, starts, data in self._execute(sql, (digest,)):
            yield os.fsdecode(path), json.loads(starts), data

    def _query_paths(self, sql: str, parameters: tuple[object, ...]) -> list[str]:
        return [os.fsdecode(path) for (path,) in self._execute(sql, parameters)]

    def _build_filter_clause(self, filters: Filters) -> str:
        if filters == Filters():
            return ""

        def admits(path: bytes, kinds: str) -> bool:
            return filters.accepts_file(os.fsdecode(path)) and any(map(filters.accepts_kind, kinds.split()))

        self._connection.create_function("admits", 2, admits)
        return "AND admits(file.path, kinds)"

    def _load_document(self, path: str) -> tuple[int, Document] | None:
        sql = "SELECT id, stamp, regions FROM file JOIN outline ON file = id WHERE path = ?"
        for file, stamp, packed in self._execute(sql, (os.fsencode(path),)).fetchall():
            return file, Document(path, stamp, list(map(Region._make, json.loads(zlib.decompress(packed)))))
        return None

    def _insert_document(self, document: Document, modified: int) -> None:
        path = document.path
        base = path.rpartition("/")[2].lower().encode(errors="replace").decode()
        kinds = f" {' '.join({region.kind for region in document.regions})} "
        file = self._execute(
            "INSERT INTO file VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            (os.fsencode(path), base, document.stamp, modified, ROLE_WEIGHTS[get_file_role(path)], kinds),
        ).lastrowid
        packed = zlib.compress(json.dumps(document.regions).encode(), 1)
        self._execute("INSERT INTO outline VALUES (?, ?)", (file, packed))
        sql = "INSERT INTO words (rowid, path, names, body) VALUES (?, ?, ?, ?)"
        self._execute(sql, _make_terms_row(file, document))
        self._connection.executemany("INSERT INTO symbol VALUES (?, ?, ?)", _make_symbol_rows(file, document))

    def _delete_document(self, path: str) -> None:
        if row := self._load_document(path):
            file, document = row
            # Deleting from a contentless FTS5 table requires the row's original terms.
            sql = "INSERT INTO words (words, rowid, path, names, body) VALUES ('delete', ?, ?, ?, ?)"
            self._execute(sql, _make_terms_row(file, document))
            sql = "DELETE FROM symbol WHERE name = ? AND file = ? AND parent = ?"
            self._connection.executemany(sql, _make_symbol_rows(file, document))
            self._execute("DELETE FROM outline WHERE file = ?", (file,))
            self._execute("DELETE FROM vector WHERE file = ?", (file,))
            self._execute("DELETE FROM file WHERE id = ?", (file,))


def _make_terms_row(file: int | None, document: Document) -> tuple[int | None, str, str, str]:
    return file, document.path_terms, document.names, document.body


def _make_symbol_rows(file: int | None, document: Document) -> set[tuple[str, int | None, str]]:
    return {(r.name.lower(), file, (r.parent or "").lower()) for r in document.regions if r.name}
