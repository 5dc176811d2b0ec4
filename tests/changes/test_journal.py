import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from deskmate.changes.errors import ConflictError, WriteError
from deskmate.changes.history import History
from deskmate.changes.journal import Journal
from deskmate.project.root import TEMPORARY_PREFIX, FileState
from deskmate.storage.database import StorageError
from tests.support.files import NUMBERED_LINES, snapshot_directory, write_files

fcntl = pytest.importorskip("fcntl")


@pytest.mark.parametrize(("operation", "how"), [("accept", "kill"), ("undo", "kill"), ("accept", "fail")])
def test_an_interruption_at_any_step_leaves_all_or_nothing(project_root, operation, how, pytestconfig):
    command = [sys.executable, "-m", "tests.changes.fault_injection", project_root, operation, how]
    result = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)
    assert result.returncode == 0, result.stderr
    outcomes = result.stdout.split()
    assert outcomes.count("nothing") >= 10
    assert outcomes.count("all") >= (4 if how == "kill" else 1)


@pytest.fixture
def two_edits(workspace, project_root):
    write_files(project_root, {"a.txt": "a\n", "b.txt": "b\n"})
    workspace.write("a.txt", "A\n")
    workspace.write("b.txt", "B\n")
    return workspace


def test_a_read_only_file_is_named_and_can_be_retried(two_edits, project_root):
    (project_root / "b.txt").chmod(0o444)
    before = snapshot_directory(project_root)
    with pytest.raises(WriteError, match=r"b\.txt is read-only"):
        two_edits.accept(two_edits.revision)
    assert snapshot_directory(project_root) == before
    (project_root / "b.txt").chmod(0o644)
    two_edits.accept(two_edits.revision)
    assert snapshot_directory(project_root) == {"a.txt": (0o644, b"A\n"), "b.txt": (0o644, b"B\n")}


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write in any folder")
def test_a_read_only_directory_is_named(two_edits, project_root):
    write_files(project_root, {"sub/c.txt": "c\n"})
    two_edits.write("sub/c.txt", "C\n")
    (project_root / "sub").chmod(0o555)
    before = snapshot_directory(project_root)
    with pytest.raises(WriteError, match=r"sub/c\.txt cannot be written: Permission denied"):
        two_edits.accept(two_edits.revision)
    assert snapshot_directory(project_root) == before


def test_a_locked_file_is_named_and_can_be_retried(two_edits, project_root):
    with (project_root / "b.txt").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        with pytest.raises(WriteError, match=r"b\.txt is locked"):
            two_edits.accept(two_edits.revision)
    assert (project_root / "a.txt").read_text() == "a\n"
    two_edits.accept(two_edits.revision)
    assert (project_root / "b.txt").read_text() == "B\n"


def test_files_are_rolled_back_when_the_database_is_full(two_edits, project_root, db):
    before, shown = snapshot_directory(project_root), two_edits.revision
    with db.write() as connection:
        connection.execute("PRAGMA max_page_count = 1")
    with pytest.raises(StorageError, match="full"):
        two_edits.accept(shown, label="long " * 20_000)
    assert snapshot_directory(project_root) == before
    assert two_edits.revision == shown
    with db.write() as connection:
        connection.execute("PRAGMA max_page_count = 100000")
    two_edits.accept(shown)
    assert (project_root / "b.txt").read_text() == "B\n"


def test_a_save_during_the_write_is_not_overwritten(two_edits, project_root, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: (project_root / "b.txt").write_text("mine\n"))
    with pytest.raises(WriteError, match=r"b\.txt changed on disk"):
        two_edits.accept(two_edits.revision)
    assert snapshot_directory(project_root) == {"a.txt": (0o644, b"a\n"), "b.txt": (0o644, b"mine\n")}


def test_recovery_keeps_what_the_user_wrote_after_a_kill(two_edits, project_root, project, db, monkeypatch):
    def killed(*_):
        monkeypatch.setattr(Journal, "_complete_journal", lambda _: None)
        raise SystemExit

    monkeypatch.setattr(History, "record", killed)
    with pytest.raises(SystemExit):
        two_edits.accept(two_edits.revision)
    monkeypatch.undo()
    monkeypatch.setenv("DESKMATE_HOME", str(db.path.parent))
    leftovers = [path for path in snapshot_directory(project_root) if path.startswith(TEMPORARY_PREFIX)]
    assert leftovers
    assert all(project.is_withheld(path) and project.is_ignored(path) for path in leftovers)
    (project_root / "b.txt").write_text("mine\n")
    History(project, db).recover()
    assert snapshot_directory(project_root) == {"a.txt": (0o644, b"a\n"), "b.txt": (0o644, b"mine\n")}


@pytest.mark.parametrize("inside", [False, True])
def test_a_directory_swapped_for_a_link_is_not_written_through(workspace, project_root, tmp_path, inside):
    other = (project_root if inside else tmp_path) / "other"
    write_files(project_root, {"sub/a.txt": "a\n"})
    workspace.write("sub/a.txt", "A\n")
    workspace.write("sub/new.txt", "new\n")
    shown = workspace.revision
    (project_root / "sub").rename(other)
    (project_root / "sub").symlink_to(other)
    with pytest.raises(ConflictError, match=r"sub/a\.txt, sub/new\.txt"):
        workspace.accept(shown)
    assert snapshot_directory(other) == {"a.txt": (0o644, b"a\n")}
    (project_root / "sub").unlink()
    other.rename(project_root / "sub")
    workspace.accept(shown)
    assert (project_root / "sub/a.txt").read_text() == "A\n"


def test_a_hard_link_elsewhere_keeps_its_content(two_edits, project_root, tmp_path):
    os.link(project_root / "a.txt", tmp_path / "outside")
    two_edits.accept(two_edits.revision)
    assert (tmp_path / "outside").read_text() == "a\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_stays(two_edits, project_root):
    os.chown(project_root / "a.txt", 1234, 1234)
    two_edits.accept(two_edits.revision)
    assert (project_root / "a.txt").stat().st_uid == 1234


def test_a_file_cannot_replace_a_directory_that_has_gained_a_file(workspace, project_root):
    write_files(project_root, {"thing/a": "a\n"})
    workspace.apply_states({"thing/a": None, "thing": FileState(b"file\n")})
    write_files(project_root, {"thing/mine": "mine\n"})
    before = snapshot_directory(project_root)
    with pytest.raises(WriteError, match="thing is a folder that still holds files"):
        workspace.accept(workspace.revision)
    assert snapshot_directory(project_root) == before


def test_a_directory_cannot_replace_a_file_whose_deletion_is_not_chosen(workspace, project_root):
    write_files(project_root, {"thing": "a\n"})
    workspace.delete("thing")
    workspace.write("thing/inner.txt", "b\n")
    with pytest.raises(WriteError, match="thing is a file"):
        workspace.accept(workspace.revision, {"thing/inner.txt": None})
    assert (project_root / "thing").read_text() == "a\n"


WORKER = """
import sys
from deskmate.changes.workspace import Workspace
from deskmate.project.root import Project
from deskmate.storage.contents import purge_unused
from deskmate.storage.database import Database
from deskmate.storage.sessions import Sessions

project, db = Project(sys.argv[1]), Database()
workspace = Workspace(project, db, Sessions(db).create(project.root))
for number in range(int(sys.argv[2]), 31, 2):
    workspace.edit("shared.txt", f"line {number}\\n", f"LINE {number}\\n")
    purge_unused(db)
    workspace.accept(workspace.revision)
"""


def test_two_processes_share_a_file_and_the_database(project_root, project, db):
    write_files(project_root, {"shared.txt": NUMBERED_LINES})
    commands = [[sys.executable, "-c", WORKER, project_root, first] for first in "12"]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(subprocess.call, commands)) == [0, 0]
    assert snapshot_directory(project_root) == {"shared.txt": (0o644, NUMBERED_LINES.upper().encode())}
    assert len(History(project, db).list_sets()) == 30
