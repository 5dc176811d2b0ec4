import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from deskmate.storage import schema
from deskmate.storage.database import Database, StorageError
from deskmate.storage.settings import Settings


def test_new_database_uses_wal_and_has_a_version(db):
    assert db.read("PRAGMA journal_mode")[0][0] == "wal"
    assert db.read("PRAGMA user_version")[0][0] == len(list(schema.MIGRATIONS.glob("*.sql")))


def test_older_database_is_migrated_with_its_data(home):
    with closing(sqlite3.connect(home / "deskmate.sqlite3")) as old:
        old.executescript((schema.MIGRATIONS / "001_sessions.sql").read_text())
        old.executescript("INSERT INTO setting VALUES ('', 'model', '\"m\"'); PRAGMA user_version = 1;")
    with closing(Database()) as db:
        assert Settings(db).get("model") == "m"
        assert db.read("PRAGMA user_version")[0][0] > 1


def test_newer_database_is_refused_and_unchanged(db):
    with db.write() as connection:
        connection.execute("PRAGMA user_version = 999")
    with pytest.raises(StorageError, match="newer Deskmate"):
        Database()
    assert db.read("PRAGMA user_version")[0][0] == 999


def test_invalid_file_is_backed_up_with_a_notice(home):
    (home / "deskmate.sqlite3").write_bytes(b"garbage" * 1000)
    with closing(Database()) as db:
        Settings(db).set("a", 1)
        (kept,) = home.glob("*.damaged-*")
        assert kept.read_bytes() == b"garbage" * 1000
        assert str(kept) in db.notices[0]


def test_failed_transaction_changes_nothing(db):
    with pytest.raises(ZeroDivisionError), db.write():
        Settings(db).set("a", 1)
        assert Settings(db).get("a") == 1
        raise ZeroDivisionError
    assert Settings(db).get("a") is None


def test_processes_create_and_write_the_database_at_once():
    script = (
        "import sys; from deskmate.storage.database import Database\n"
        "from deskmate.storage.settings import Settings\n"
        "settings = Settings(Database(), sys.argv[1])\n"
        "for n in range(20): settings.set(str(n), n)"
    )
    processes = [subprocess.Popen([sys.executable, "-c", script, name]) for name in "abcd"]
    assert [process.wait() for process in processes] == [0] * 4
    with closing(Database()) as db:
        assert db.read("SELECT count(*) FROM setting")[0][0] == 80
