"""Recovery from a zeroed database page, detected at open or during use."""

import json
import random
import sqlite3
import stat
from contextlib import closing

import pytest

from deskmate.changes.history import History
from deskmate.changes.workspace import Workspace
from deskmate.errors import DeskmateError
from deskmate.storage.database import Database
from deskmate.storage.sessions import Sessions
from deskmate.storage.settings import Settings

PAGE_SIZE = 4096


def append_message(sessions, session_id, text):
    body = json.dumps({"kind": "user", "text": text})
    return sessions.append(session_id, sessions.get(session_id).head, body, text, [text])


def populate_database(project, message_count):
    generator = random.Random(1)
    with closing(Database()) as db:
        sessions, session_ids = Sessions(db), []
        for index in range(4):
            session_ids.append(session_id := sessions.create(project.root))
            workspace = Workspace(project, db, session_id)
            workspace.write(f"accepted{index}.txt", "accepted\n")
            workspace.accept(workspace.revision)
            workspace.write(f"pending{index}.txt", generator.randbytes(3000).hex())
            for _ in range(message_count):
                append_message(sessions, session_id, f"topic{index} " + "word " * 100)
        Settings(db).set("large", "x" * 10_000)
        return db.path, session_ids


def zero_page(path, page_number):
    with path.open("r+b") as file:
        file.seek((page_number - 1) * PAGE_SIZE)
        file.write(bytes(PAGE_SIZE))


def get_root_page(path, name):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", (name,)).fetchone()[0]


def exercise_database(db, project):
    sessions = Sessions(db)
    History(project, db).recover()
    session_id = sessions.create(project.root)
    workspace = Workspace(project, db, session_id)
    append_message(sessions, session_id, "afterwards")
    workspace.write("new.txt", f"{session_id}\n")
    workspace.accept(workspace.revision)
    Settings(db).set("key", Settings(db).get("large", ""))
    History(project, db).list_sets()
    for info in sessions.list(project.root):
        Workspace(project, db, info.id)
        for message in sessions.load_messages(info.id):
            sessions.load_requests(message.id)
    sessions.search(project.root, "word")
    append_message(sessions, session_id, "finally")
    assert [info.id for info in sessions.search(project.root, "finally")] == [session_id]
    assert (project.root / "new.txt").read_text() == f"{session_id}\n"


@pytest.mark.parametrize("is_open", [False, True])
def test_work_continues_after_any_page_is_zeroed(project, home, is_open):
    path, session_ids = populate_database(project, message_count=5)
    original = path.read_bytes()
    for page_number in range(1 + is_open, len(original) // PAGE_SIZE + 1, 2):
        path.write_bytes(original)
        db = Database() if is_open else None
        zero_page(path, page_number)
        with closing(db or Database()) as db:
            exercise_database(db, project)
            recovered_ids = {info.id for info in Sessions(db).list(project.root)} & set(session_ids)
            assert len(recovered_ids) >= 3, page_number
            notices = [notice for notice in db.notices if ".damaged-" in notice]
        backups = [file for file in home.glob("*.damaged-*") if file.name[-1].isdigit()]
        assert len(backups) == len(notices) <= 1, page_number
        for file in home.glob("*.damaged-*"):
            file.unlink()


@pytest.mark.parametrize(
    "name", [None, "session", "session_by_project", "message", "content", "message_text_data", "sent"]
)
def test_sessions_are_complete_when_their_messages_are_readable(project, home, name):
    path, session_ids = populate_database(project, message_count=3)
    page_number = get_root_page(path, name) if name else 1
    zero_page(path, page_number)
    with closing(Database()) as db:
        exercise_database(db, project)
        sessions = Sessions(db)
        for index, session_id in enumerate(session_ids):
            info = sessions.get(session_id)
            assert info.title.startswith(f"topic{index}")
            assert len(sessions.load_branch(session_id, info.head)) == 3
            assert [*Workspace(project, db, session_id).revision.changes] == [f"pending{index}.txt"]
            assert [match.id for match in sessions.search(project.root, f"word topic{index}")] == [session_id]
        assert db.read("PRAGMA journal_mode")[0][0] == "wal"
        assert db.read("PRAGMA integrity_check")[0][0] == "ok"
        [backup] = home.glob("*.damaged-*[0-9]")
        assert str(backup) in db.notices[0]
    assert backup.read_bytes()[(page_number - 1) * PAGE_SIZE :][:PAGE_SIZE] == bytes(PAGE_SIZE)


def test_an_open_transaction_and_another_connection_survive_recovery(project):
    path, _ = populate_database(project, message_count=1)
    zero_page(path, get_root_page(path, "accepted"))
    with closing(Database()) as db, closing(Database()) as other:
        Settings(other).set("before", 1)
        with db.write():
            Settings(db).set("inside", 2)
            assert History(project, db).list_sets() == []
        Settings(other).set("after", 3)
        assert [Settings(db).get(key) for key in ("before", "inside", "after")] == [1, 2, 3]
        assert len(db.notices) == 1


def test_an_existing_data_directory_becomes_private(home):
    home.chmod(0o755)
    with closing(Database()) as db:
        Settings(db).set("a", 1)
        assert stat.S_IMODE(home.stat().st_mode) == 0o700
        assert {stat.S_IMODE(file.stat().st_mode) for file in home.iterdir()} == {0o600}


def test_a_shared_data_directory_is_refused_and_unchanged(home):
    home.chmod(0o1777)
    with pytest.raises(DeskmateError, match="DESKMATE_HOME"):
        Database()
    assert stat.S_IMODE(home.stat().st_mode) == 0o1777 and not [*home.iterdir()]
