import time

import pytest

from deskmate.changes.errors import BranchSwitchedError, ConflictError
from deskmate.changes.history import History
from deskmate.changes.revision import FileChange
from deskmate.errors import DeskmateError
from deskmate.project.root import FileState
from deskmate.storage import accepted_sets as limits
from deskmate.storage.database import Database
from tests.support.files import NUMBERED_LINES, edit_on_disk, snapshot_directory, switch_branch, write_files


@pytest.fixture
def history(project, db):
    return History(project, db)


@pytest.fixture
def accepted(workspace, project_root, history):
    switch_branch(project_root, "main")
    write_files(project_root, {"a.txt": NUMBERED_LINES, "other.txt": "other\n"})
    workspace.edit("a.txt", "line 15", "proposed")
    workspace.write("new.txt", "new\n")
    workspace.accept(workspace.revision, label="Change it")
    return history.list_sets()[0]


def test_the_history_lists_what_was_accepted(accepted, history):
    assert accepted.label == "Change it"
    assert accepted.files == (("a.txt", "modified", 1, 1), ("new.txt", "created", 1, 0))
    assert history.get_changes(accepted.id).changes["new.txt"].after.data == b"new\n"


def test_undo_and_redo_work_after_a_restart(accepted, project, project_root):
    written, reopened = snapshot_directory(project_root), Database()
    history = History(project, reopened)
    history.recover()
    history.undo(accepted.id)
    assert (project_root / "a.txt").read_text() == NUMBERED_LINES
    assert not (project_root / "new.txt").exists()
    with pytest.raises(DeskmateError, match="already undone"):
        history.undo(accepted.id)
    history.redo(accepted.id)
    assert snapshot_directory(project_root) == written
    reopened.close()


def test_undo_keeps_external_edits_elsewhere(accepted, history, project_root):
    edit_on_disk(project_root / "a.txt", "line 20", "mine")
    (project_root / "other.txt").write_text("mine\n")
    history.undo(accepted.id)
    assert (project_root / "a.txt").read_text() == NUMBERED_LINES.replace("line 20", "mine")
    assert (project_root / "other.txt").read_text() == "mine\n"


@pytest.mark.parametrize("choice", ["keep", "overwrite"])
def test_undo_reports_conflicting_edits_and_can_be_reversed(accepted, history, project_root, choice):
    edit_on_disk(project_root / "a.txt", "proposed", "mine")
    edit_on_disk(project_root / "new.txt", "new", "mine")
    edited = snapshot_directory(project_root)
    with pytest.raises(ConflictError) as asked:
        history.undo(accepted.id)
    assert asked.value.paths == ("a.txt", "new.txt")
    assert snapshot_directory(project_root) == edited
    history.undo(accepted.id, on_conflict=choice)
    assert (
        ("mine" in (project_root / "a.txt").read_text())
        == (project_root / "new.txt").exists()
        == (choice == "keep")
    )
    history.redo(accepted.id)
    assert snapshot_directory(project_root) == edited


def test_an_older_set_is_undone_beneath_a_newer_one(accepted, history, workspace, project_root):
    workspace.edit("a.txt", "line 25", "newer")
    workspace.accept(workspace.revision)
    history.undo(accepted.id)
    assert (project_root / "a.txt").read_text() == NUMBERED_LINES.replace("line 25", "newer")


def test_a_turn_accepted_in_parts_is_shown_and_undone_as_one(workspace, history, project_root):
    write_files(project_root, {"a.txt": NUMBERED_LINES})
    before = snapshot_directory(project_root)
    for step in (
        lambda: workspace.edit("a.txt", "line 15", "first"),
        lambda: workspace.move("a.txt", "new/a.txt"),
        lambda: workspace.edit("new/a.txt", "line 25", "second"),
    ):
        step()
        workspace.accept(workspace.revision)
    written, ids = snapshot_directory(project_root), [each.id for each in history.list_sets()]
    [change] = history.get_changes(*ids).changes.values()
    assert (change.moved_from, change.path, len(change.diff.hunks)) == ("a.txt", "new/a.txt", 2)
    history.undo(*ids)
    assert snapshot_directory(project_root) == before
    history.redo(*ids)
    assert snapshot_directory(project_root) == written


def test_undo_on_another_branch_asks(accepted, history, project_root):
    switch_branch(project_root, "feature")
    with pytest.raises(BranchSwitchedError, match=r"main.*feature"):
        history.undo(accepted.id)
    history.undo(accepted.id, any_branch=True)
    assert not (project_root / "new.txt").exists()


def test_modes_and_directories_are_restored(workspace, history, project_root):
    write_files(project_root, {"run.sh": "echo a\n", "private/only.txt": "x\n"})
    (project_root / "run.sh").chmod(0o755)
    (project_root / "private").chmod(0o700)
    (project_root / "empty").mkdir()
    (project_root / "replaced").mkdir()
    before = snapshot_directory(project_root)
    workspace.edit("run.sh", "a", "b")
    workspace.delete("private/only.txt")
    workspace.apply_states({"empty/deep/frozen": FileState(b"x", 0o444), "replaced": FileState(b"")})
    workspace.accept(workspace.revision)
    assert snapshot_directory(project_root)["run.sh"] == (0o755, b"echo b\n")
    assert not (project_root / "private").exists()
    history.undo(history.list_sets()[0].id)
    assert snapshot_directory(project_root) == before


def test_undoing_a_move_never_overwrites(workspace, history, project_root):
    write_files(project_root, {"a.txt": "moved\n"})
    workspace.move("a.txt", "b.txt")
    workspace.accept(workspace.revision)
    write_files(project_root, {"a.txt": "mine\n"})
    before = snapshot_directory(project_root)
    with pytest.raises(DeskmateError, match="never overwrites"):
        history.undo(history.list_sets()[0].id, on_conflict="overwrite")
    history.undo(history.list_sets()[0].id, on_conflict="keep")
    assert snapshot_directory(project_root) == before


def test_effects_of_a_direct_run_can_be_undone(history, project_root):
    write_files(project_root, {"made/by.txt": "run\n"})
    history.record([FileChange("made/by.txt", None, FileState(b"run\n"))], "Direct run")
    history.undo(history.list_sets()[0].id)
    assert snapshot_directory(project_root) == {}


def test_old_sets_are_dropped_with_their_content(accepted, history, db, monkeypatch):
    later = time.time() + (limits.RETENTION_DAYS + 1) * 86400
    monkeypatch.setattr(limits.time, "time", lambda: later)
    history.recover()
    assert history.list_sets() == []
    assert not db.read("SELECT * FROM content")
    with pytest.raises(DeskmateError, match="no longer"):
        history.undo(accepted.id)


def test_the_size_limit_keeps_the_newest_set(accepted, history, workspace, monkeypatch):
    monkeypatch.setattr(limits, "RETENTION_BYTES", 10)
    workspace.write("big.txt", NUMBERED_LINES)
    workspace.accept(workspace.revision, label="Big")
    assert [each.label for each in history.list_sets()] == ["Big"]
