"""The database schema: numbered migration scripts and the code that applies them."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

MIGRATIONS = Path(__file__).with_name("migrations")


def list_migrations() -> list[Path]:
    return sorted(MIGRATIONS.glob("*.sql"))


def get_version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def apply_migrations(connection: sqlite3.Connection) -> None:
    scripts = list_migrations()
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for script in scripts[get_version(connection) :]:  # another process may have migrated first
            for statement in _split_statements(script.read_text(encoding="utf-8")):
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {len(scripts)}")


def _split_statements(script: str) -> Iterator[str]:
    """`executescript` would commit the open transaction, so scripts run one statement at a time."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
