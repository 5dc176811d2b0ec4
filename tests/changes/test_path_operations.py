"""The user's own create, move and delete operations, their undo, and crash recovery."""

import itertools
import os
import random
import sys
from contextlib import suppress

import pytest

from deskmate.changes.errors import ConflictError
from deskmate.changes.history import History
from deskmate.changes.journal import Journal
from deskmate.changes.paths import archive
from deskmate.changes.paths.path_operations import plan_creation, plan_deletions, plan_moves
from deskmate.changes.workspace import Workspace
from deskmate.errors import DeskmateError
from deskmate.project.encodings import load_encodings, save_encoding
from deskmate.storage.contents import purge_unused
from deskmate.storage.sessions import Sessions
from tests.support.files import write_files


def snapshot_tree(root):
    return {
        file.relative_to(root).as_posix(): (
            status.st_mode,
            os.readlink(file) if file.is_symlink() else file.is_file() and file.read_bytes(),
        )
        for file, status in archive.walk_entries(root)
    }


@pytest.fixture
def history(project, db, project_root, tmp_path):
    files = {"pkg/a.py": "a = 1\n", "pkg/.env": "KEY=1", "pkg/out/x.bin": b"\0\xff", "pkg/.git/HEAD": "x"}
    write_files(project_root, files | {".gitignore": "out/\n", "b.txt": "b", "pkg/手册.md": "é"})
    write_files(tmp_path, {"outside/kept.txt": "kept"})
    (project_root / "pkg/empty").mkdir(0o750)
    (project_root / "pkg/a.py").chmod(0o755)
    (project_root / "pkg/out").chmod(0o555)
    if sys.platform != "win32":
        (project_root / "pkg/hard").hardlink_to(project_root / "pkg/a.py")
        (project_root / "pkg/broken").symlink_to("missing")
        (project_root / "link").symlink_to(tmp_path / "outside")
        os.mkfifo(project_root / "pkg/pipe")
    return History(project, db)


PLANS = {
    "delete": lambda project: plan_deletions(project, ["pkg", "pkg/a.py", "link", "b.txt"]),
    "move": lambda project: plan_moves(project, [("pkg", "new/deep/pkg"), ("link", "new/link")]),
    "case": lambda project: plan_moves(project, [("pkg", "Pkg")]),
    "file": lambda project: plan_creation(project, "x/y/z.py", False),
    "directory": lambda project: plan_creation(project, "pkg/new", True),
}


@pytest.mark.parametrize("name", PLANS)
def test_undo_and_redo_are_exact(history, project, db, tmp_path, name):
    before = snapshot_tree(project.root)
    set_id = history.execute_operations(PLANS[name](project), name)
    after = snapshot_tree(project.root)
    assert after != before
    assert history.get_changes(set_id).changes
    for _ in range(2):
        purge_unused(db)
        history.undo(set_id)
        assert snapshot_tree(project.root) == before
        history.redo(set_id)
        assert snapshot_tree(project.root) == after
    assert (tmp_path / "outside/kept.txt").read_text() == "kept"


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (lambda project: plan_moves(project, [("pkg", "pkg/empty/pkg")]), "into itself"),
        (
            lambda project: plan_moves(project, [("b.txt", "c.txt"), ("pkg/a.py", "pkg/.env")]),
            "already exists",
        ),
        (lambda project: plan_moves(project, [("pkg/out", "pkg/empty")]), "already exists"),
        (lambda project: plan_moves(project, [("b.txt", "../b.txt")]), "outside"),
        (lambda project: plan_moves(project, [("b.txt", ".git/b.txt")]), "git"),
        (lambda project: plan_moves(project, [("missing", "b")]), "not on disk"),
        (lambda project: plan_deletions(project, ["link/kept.txt"]), "outside"),
        (lambda project: plan_deletions(project, ["."]), "does not name"),
        (lambda project: plan_creation(project, "b.txt", False), "already exists"),
        (lambda project: plan_creation(project, "pkg/broken", False), "already exists"),
        (lambda project: plan_creation(project, "b.txt/c", False), "is a file"),
        (lambda project: plan_creation(project, "x" * 300, False), "255 bytes"),
    ],
)
def test_invalid_operation_changes_nothing(history, project, plan, message):
    before = snapshot_tree(project.root)
    with pytest.raises(DeskmateError, match=message):
        history.execute_operations(plan(project), "")
    assert snapshot_tree(project.root) == before
    assert not history.list_sets()


def test_oversized_directory_moves_but_is_not_deleted(history, project):
    with (project.root / "pkg/large").open("wb") as file:
        file.truncate(archive.MAX_ARCHIVE_BYTES + 1)
    with pytest.raises(DeskmateError, match="undo limit"):
        history.execute_operations(plan_deletions(project, ["b.txt", "pkg"]), "")
    assert (project.root / "b.txt").exists()
    history.execute_operations(plan_moves(project, [("pkg", "lib")]), "")
    assert (project.root / "lib/large").stat().st_size == archive.MAX_ARCHIVE_BYTES + 1


def test_undo_never_loses_later_work(history, project):
    created = history.execute_operations(plan_creation(project, "new", True), "")
    write_files(project.root, {"new/work.txt": "work"})
    with pytest.raises(ConflictError):
        history.undo(created)
    history.undo(created, on_conflict="overwrite")
    assert not (project.root / "new").exists()
    history.redo(created)
    write_files(project.root, {"new/more.txt": "more"})
    history.undo(created, on_conflict="keep")
    assert sorted(os.listdir(project.root / "new")) == ["more.txt", "work.txt"]

    deleted = history.execute_operations(plan_deletions(project, ["new/work.txt"]), "")
    write_files(project.root, {"new/work.txt": "newer"})
    with pytest.raises(DeskmateError, match="already exists"):
        history.undo(deleted, on_conflict="overwrite")
    (project.root / "new").rename(project.root / "old")
    history.undo(deleted)
    assert (project.root / "new/work.txt").read_text() == "work"


@pytest.mark.parametrize("is_move", [False, True])
def test_undo_of_a_manually_reverted_operation_changes_nothing(history, project, is_move):
    moves = [("b.txt", "pkg/b.txt"), (".gitignore", "pkg/.gitignore")]
    operations = plan_moves(project, moves) if is_move else plan_deletions(project, dict(moves))
    set_id = history.execute_operations(operations, "")
    write_files(project.root, {".gitignore": "out/\n", "b.txt": "b"})
    for _, target in moves:
        (project.root / target).unlink(missing_ok=True)
    before = snapshot_tree(project.root)
    with pytest.raises(DeskmateError, match="exists"):
        history.undo(set_id)
    assert snapshot_tree(project.root) == before


def interrupt_operation(monkeypatch, run, step):
    """Stop `run` before its rename number `step`, without cleanup. Return whether it got that far."""
    counter, rename = itertools.count(), os.rename

    def rename_or_exit(*arguments):
        if next(counter) == step:
            raise SystemExit
        rename(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(os, "rename", rename_or_exit)
        patch.setattr(Journal, "_complete_journal", lambda self: None)
        with suppress(SystemExit):
            run()
            return False
    return True


@pytest.mark.parametrize("name", PLANS)
def test_interrupted_operation_and_undo_are_atomic(history, project, monkeypatch, name):
    before = snapshot_tree(project.root)
    for run in (lambda: history.execute_operations(PLANS[name](project), name), lambda: history.undo(1)):
        start = snapshot_tree(project.root)
        for step in itertools.count():
            is_interrupted = interrupt_operation(monkeypatch, run, step)
            history.recover()
            if not is_interrupted:
                break
            assert snapshot_tree(project.root) == start
        assert step > 0
    assert snapshot_tree(project.root) == before


def test_recovery_keeps_a_file_created_after_the_crash(history, project, monkeypatch):
    operations = plan_deletions(project, ["b.txt", "pkg"])
    assert interrupt_operation(monkeypatch, lambda: history.execute_operations(operations, ""), 1)
    write_files(project.root, {"b.txt": "newer"})
    history.recover()
    assert (project.root / "b.txt").read_text() == "newer"
    assert [file.read_text() for file in project.root.glob("recovered-*")] == ["b"]


def test_closed_session_and_encoding_follow_a_move(history, project, db):
    session = Sessions(db).create(project.root)
    workspace = Workspace(project, db, session)
    workspace.edit("pkg/a.py", "1", "2")
    workspace.write("pkg/new.py", "n = 1\n")
    save_encoding(project.root, "pkg/手册.md", "cp1252")
    history.execute_operations(plan_moves(project, [("pkg", "lib")]), "")
    changes = Workspace(project, db, session).revision.changes
    assert {path: (change.kind, change.conflict) for path, change in changes.items()} == {
        "lib/a.py": ("modified", None),
        "lib/new.py": ("created", None),
    }
    assert load_encodings(project.root)["lib/手册.md"] == "cp1252"


def test_random_operations_undo_to_the_initial_tree(history, project):
    generator, before = random.Random(1), snapshot_tree(project.root)
    for _ in range(40):
        old = generator.choice(sorted(snapshot_tree(project.root)))
        new = "/".join(generator.choices(["pkg", "x", "X", "b.txt"], k=generator.randint(1, 3)))
        plans = (
            (plan_moves, [(old, new)]),
            (plan_deletions, [old]),
            (plan_creation, new, generator.random() < 0.5),
        )
        plan, *arguments = generator.choice(plans)
        with suppress(DeskmateError):
            history.execute_operations(plan(project, *arguments), "")
    assert len(history.list_sets()) > 10
    history.undo(*(accepted.id for accepted in history.list_sets()))
    assert snapshot_tree(project.root) == before
