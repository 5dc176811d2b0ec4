import os

import pytest

from deskmate.changes import workspace as workspace_module
from deskmate.changes.syntax_flag import SUBPROCESS_MIN_BYTES
from deskmate.changes.workspace import Workspace
from deskmate.errors import DeskmateError
from deskmate.project.root import FileState, OutsideProjectError, SecretFileError
from deskmate.storage.contents import purge_unused
from deskmate.storage.sessions import Sessions
from tests.support.files import NUMBERED_LINES, snapshot_directory, write_files


def get_kinds(workspace):
    return {path: change.kind for path, change in workspace.revision.changes.items()}


def get_names(entries):
    return [entry.name + "/" * entry.is_dir for entry in entries]


def test_the_model_sees_its_changes_and_the_disk_does_not(workspace, project_root):
    write_files(project_root, {"a.txt": "a\r\n", "old/b.txt": "b\n", "c.txt": "c\n"})
    before = snapshot_directory(project_root)
    step = workspace.edit("a.txt", "a", "A")
    workspace.move("old/b.txt", "new/b.txt")
    workspace.delete("c.txt")
    workspace.write("d.txt", "d\n")
    assert (step.before.data, step.after.data) == (b"a\r\n", b"A\r\n")
    assert workspace.read_text("a.txt") == "A\n"
    assert workspace.read("c.txt") is None
    assert workspace.files() == ["a.txt", "d.txt", "new/b.txt"]
    assert get_names(workspace.list_children("")) == ["new/", "a.txt", "d.txt"]
    assert get_names(workspace.list_children("new")) == ["b.txt"]
    assert get_kinds(workspace) == {
        "a.txt": "modified",
        "c.txt": "deleted",
        "d.txt": "created",
        "new/b.txt": "moved",
    }
    with pytest.raises(DeskmateError, match=r"moved to new/b\.txt"):
        workspace.read_text("old/b.txt")
    assert snapshot_directory(project_root) == before


def test_a_change_that_returns_to_its_base_is_removed(workspace, project_root):
    write_files(project_root, {"a.txt": "a\n"})
    workspace.edit("a.txt", "a", "b")
    workspace.move("a.txt", "b.txt")
    workspace.move("b.txt", "c.txt")
    assert workspace.revision.changes["c.txt"].moved_from == "a.txt"
    workspace.edit("c.txt", "b", "a")
    workspace.move("c.txt", "a.txt")
    workspace.write("new.txt", "x\n")
    workspace.delete("new.txt")
    assert not workspace.revision
    assert workspace.revision.id is None


def test_a_new_file_in_the_place_of_a_moved_one_is_decided_alone(workspace, project_root):
    write_files(project_root, {"a.txt": "a\n"})
    workspace.move("a.txt", "b.txt")
    workspace.write("a.txt", "fresh\n")
    assert get_kinds(workspace) == {"a.txt": "modified", "b.txt": "created"}


def test_a_move_never_overwrites(workspace, project_root):
    write_files(project_root, {"a.txt": "a\n", "b.txt": "", "sub/c.txt": "c\n"})
    workspace.write("pending.txt", "p\n")
    for target in ("a.txt", "b.txt", "pending.txt", "sub", "b.txt/inner"):
        with pytest.raises(DeskmateError, match=r"never overwrites|is a folder|is a file"):
            workspace.move("a.txt", target)
    assert workspace.move("a.txt", "sub/").path == "sub/a.txt"


@pytest.mark.parametrize("path", [".env", "sub/../.env", "innocent.txt"])
def test_a_secret_is_neither_read_nor_touched_nor_quoted(workspace, project_root, path):
    write_files(project_root, {".env": "KEY=hunter2\n", "sub/a.txt": "a\n"})
    (project_root / "innocent.txt").symlink_to(".env")
    for attempt in (
        lambda: workspace.read(path),
        lambda: workspace.edit(path, "KEY=hunter", "x"),
        lambda: workspace.write(path, "KEY=\n"),
        lambda: workspace.delete(path),
        lambda: workspace.move(path, "notes.txt"),
        lambda: workspace.move("sub/a.txt", path),
    ):
        with pytest.raises(SecretFileError) as refusal:
            attempt()
        assert "hunter" not in str(refusal.value)
    assert list(workspace.apply_states({path: FileState(b"KEY=\n")})) == [path]
    assert not workspace.revision
    assert workspace.files() == ["sub/a.txt"]


def test_an_allowed_secret_keeps_its_protection(workspace, project_root, project):
    write_files(project_root, {".env": "KEY=1\n"})
    project.allowed_secrets.add(".env")
    workspace.edit(".env", "1", "2")
    with pytest.raises(DeskmateError, match="lose its protection"):
        workspace.move(".env", "notes.txt")
    workspace.move(".env", ".env.local")
    with pytest.raises(SecretFileError):
        workspace.read(".env.local")


def test_a_secret_file_can_be_made_where_there_is_none(workspace):
    assert workspace.write(".env", "PORT=1\n").kind == "created"


@pytest.mark.parametrize("path", ["../x", "../project-old/x", "out/a", "out/new"])
def test_nothing_outside_is_reached(workspace, project_root, tmp_path, path):
    write_files(tmp_path, {"x": "x\n", "project-old/x": "x\n", "outside/a": "a\n", "project/in.txt": "i\n"})
    (project_root / "out").symlink_to(tmp_path / "outside")
    for attempt in (
        lambda: workspace.read(path),
        lambda: workspace.write(path, "y\n"),
        lambda: workspace.delete(path),
        lambda: workspace.move(path, "got.txt"),
        lambda: workspace.move("in.txt", path),
    ):
        with pytest.raises(OutsideProjectError):
            attempt()
    assert list(workspace.apply_states({path: FileState(b"y")})) == [path]
    assert not workspace.revision


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        (".git/hooks/pre-commit", "git"),
        ("", "folder"),
        ("sub", "folder"),
        ("fresh/", "folder"),
        ("pending", "folder"),
        ("sub/a.txt/b", "is a file"),
        ("pending/p.txt/b", "is a file"),
        ("pipe", "pipe"),
        ("new/" + "n" * 300, "longer"),
        ("a\0b", "not a valid path"),
    ],
)
def test_paths_that_cannot_hold_a_file_are_refused(workspace, project_root, path, reason):
    write_files(project_root, {"sub/a.txt": "a\n"})
    os.mkfifo(project_root / "pipe")
    workspace.write("pending/p.txt", "p\n")
    with pytest.raises(DeskmateError, match=reason):
        workspace.write(path, "x\n")
    assert list(workspace.revision.changes) == ["pending/p.txt"]


def test_an_oversize_file_is_refused(workspace, monkeypatch):
    monkeypatch.setattr(workspace_module, "MAX_FILE_BYTES", 10)
    with pytest.raises(DeskmateError, match="larger than the limit"):
        workspace.write("big.txt", "x" * 11)


def test_a_link_is_edited_through_but_never_deleted_through(workspace, project_root):
    write_files(project_root, {"real.txt": "a\n"})
    (project_root / "link.txt").symlink_to("real.txt")
    with pytest.raises(DeskmateError, match="is a link"):
        workspace.delete("link.txt")
    with pytest.raises(DeskmateError, match="is a link"):
        workspace.move("link.txt", "other.txt")
    workspace.edit("link.txt", "a", "b")
    workspace.accept(workspace.revision)
    assert (project_root / "link.txt").is_symlink()
    assert (project_root / "real.txt").read_text() == "b\n"


def test_a_runs_rename_shows_as_a_move(workspace, project_root):
    write_files(project_root, {"a.bin": b"\0\1", "run.sh": "echo\n"})
    states = {"a.bin": None, "b.bin": FileState(b"\0\1"), "run.sh": FileState(b"echo\n", 0o755)}
    assert workspace.apply_states(states) == {}
    assert get_kinds(workspace) == {"b.bin": "moved", "run.sh": "modified"}
    assert workspace.revision.states == states


@pytest.mark.parametrize("padding", [0, SUBPROCESS_MIN_BYTES])
def test_a_syntax_error_is_flagged_until_it_is_fixed(workspace, project_root, padding):
    write_files(project_root, {"a.py": "x = 1\ny = 2\n" + "#" * padding})
    assert "line 1" in workspace.edit("a.py", "x = 1", "x = = 1").syntax_error
    assert workspace.edit("a.py", "y = 2", "y = 3").syntax_error
    assert workspace.revision.changes["a.py"].syntax_error
    assert workspace.edit("a.py", "x = = 1", "x = 4").syntax_error is None
    assert workspace.revision.changes["a.py"].syntax_error is None


def test_pending_changes_survive_a_restart_and_a_purge(project, db, project_root):
    session = Sessions(db).create(project.root)
    write_files(project_root, {"a.txt": "a\n", "b.py": "x = 1\n"})
    first = Workspace(project, db, session)
    first.write("a.txt", "proposed\n")
    first.move("b.py", "c.py")
    first.edit("c.py", "1", "= 1")
    first.apply_states({os.fsdecode(b"caf\xe9"): FileState(b"\0", 0o600)})
    (project_root / "a.txt").write_text("mine\n")
    first.refresh()
    purge_unused(db)
    assert Workspace(project, db, session).revision == first.revision
    first.reject(first.revision)
    purge_unused(db)
    assert not db.read("SELECT * FROM content")


def test_damaged_pending_changes_do_not_prevent_opening_a_session(project, db):
    session = Sessions(db).create(project.root)
    Workspace(project, db, session).write("a.txt", "a\n")
    with db.write() as connection:
        connection.execute("UPDATE content SET data = x'00'")
    workspace = Workspace(project, db, session)
    assert not workspace.revision
    assert "damaged" in db.notices[0]


def test_a_step_stores_only_its_own_file(workspace, db):
    workspace.apply_states(
        {f"{number}.txt": FileState(f"{number}{NUMBERED_LINES}".encode()) for number in range(50)}
    )
    before = len(db.read("SELECT id FROM content"))
    workspace.edit("7.txt", "line 30", "last")
    assert len(db.read("SELECT id FROM content")) == before + 3  # the bytes, the change, the revision


def test_subscribers_are_notified_of_new_revisions_only(workspace):
    heard = []
    workspace.subscribe(lambda: heard.append(workspace.revision))
    workspace.write("a.txt", "a\n")
    workspace.refresh()
    workspace.read("a.txt")
    workspace.accept(workspace.revision)
    assert [bool(revision) for revision in heard] == [True, False]
