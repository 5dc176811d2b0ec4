import pytest

from deskmate.changes.errors import BranchSwitchedError, ConflictError
from deskmate.changes.matching.result import EditResult
from deskmate.changes.workspace import Workspace
from deskmate.project.root import FileState
from deskmate.storage.sessions import Sessions
from tests.support.files import (
    NUMBERED_LINES,
    change_lines,
    edit_on_disk,
    snapshot_directory,
    switch_branch,
    write_files,
)


@pytest.fixture
def file(project_root, workspace):
    """A file with three pending hunks, at lines 5, 15 and 25."""
    switch_branch(project_root, "main")
    write_files(project_root, {"a.txt": NUMBERED_LINES})
    workspace.write("a.txt", change_lines(5, 15, 25))
    return project_root / "a.txt"


def test_hunks_are_decided_one_by_one(workspace, file):
    accepted = workspace.accept(workspace.revision, {"a.txt": [1]})
    assert accepted.summary == "Accepted the change at line 15 of a.txt."
    assert file.read_text() == change_lines(15)
    rejected = workspace.reject(workspace.revision, {"a.txt": [0]})
    assert rejected.summary == "Rejected the change at line 5 of a.txt."
    assert workspace.read_text("a.txt") == change_lines(15, 25)
    assert workspace.accept(workspace.revision).summary == "Accepted the changes to a.txt."
    assert file.read_text() == change_lines(15, 25)
    assert not workspace.revision


def test_accept_writes_what_was_shown_and_later_work_stays_pending(workspace, file, project_root):
    workspace.write("new.txt", "first\n")
    shown = workspace.revision
    workspace.edit("a.txt", "LINE 15", "later")
    workspace.delete("new.txt")
    workspace.write("unseen.txt", "x\n")
    workspace.accept(shown)
    assert file.read_text() == change_lines(5, 15, 25)
    assert (project_root / "new.txt").read_text() == "first\n"
    assert not (project_root / "unseen.txt").exists()
    later = workspace.revision.changes
    assert {path: change.kind for path, change in later.items()} == {
        "a.txt": "modified", "new.txt": "deleted", "unseen.txt": "created",
    }  # fmt: skip
    assert (len(later["a.txt"].diff.hunks), later["a.txt"].conflict) == (1, None)


def test_accepting_twice_changes_nothing_more(workspace, file):
    shown = workspace.revision
    for _ in range(2):
        workspace.accept(shown, {"a.txt": [0]})
    assert file.read_text() == change_lines(5)
    assert len(workspace.revision.changes["a.txt"].diff.hunks) == 2


def test_reject_keeps_independent_later_changes(workspace, file):
    shown = workspace.revision
    workspace.edit("a.txt", "line 10\n", "LINE 10\n")
    workspace.reject(shown, {"a.txt": [2]})
    assert workspace.read_text("a.txt") == change_lines(5, 10, 15)
    workspace.reject(shown)
    assert workspace.read_text("a.txt") == change_lines(10)


def test_reject_takes_later_work_on_the_same_lines_along(workspace, file):
    shown = workspace.revision
    workspace.edit("a.txt", "LINE 15", "later")
    workspace.reject(shown)
    assert not workspace.revision


def test_a_hunk_of_a_moved_file_leaves_the_move_pending(workspace, file, project_root):
    workspace.move("a.txt", "b.txt")
    workspace.accept(workspace.revision, {"b.txt": [0]})
    assert file.read_text() == change_lines(5)
    workspace.reject(workspace.revision, {"b.txt": [0]})
    assert workspace.accept(workspace.revision).summary == "Accepted the move of a.txt to b.txt."
    assert (project_root / "b.txt").read_text() == change_lines(5, 25)
    assert not file.exists()


def test_rejecting_a_proposal_keeps_accepted_and_hand_written_lines(workspace, project_root):
    workspace.write("notes.txt", "accepted\n")
    workspace.accept(workspace.revision)
    (project_root / "notes.txt").write_text("accepted\nby hand\n")
    workspace.write("notes.txt", "something else\n")
    workspace.reject(workspace.revision)
    assert (
        (project_root / "notes.txt").read_text() == workspace.read_text("notes.txt") == "accepted\nby hand\n"
    )


def test_the_users_edit_of_a_proposal_keeps_later_changes(workspace, project_root):
    write_files(project_root, {"a.txt": b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\nfour\r\n"})
    workspace.edit("a.txt", "one", "1")
    shown = workspace.revision.changes["a.txt"]
    workspace.edit("a.txt", "four", "4")
    assert (
        workspace.revise(shown, shown.after.data.replace(b"1", b"uno")).summary
        == "Edited the changes to a.txt."
    )
    assert workspace.read("a.txt").data == b"\xef\xbb\xbfuno\r\ntwo\r\nthree\r\n4\r\n"


def test_an_outside_change_is_merged_and_decisions_stay(workspace, file):
    workspace.reject(workspace.revision, {"a.txt": [0]})
    workspace.accept(workspace.revision, {"a.txt": [0]})
    edit_on_disk(file, "line 20", "mine")
    workspace.refresh()
    assert workspace.read_text("a.txt") == change_lines(15, 25, n20="mine")
    assert len(workspace.revision.changes["a.txt"].diff.hunks) == 1


def test_a_save_while_an_edit_is_computed_is_kept(workspace, project_root, monkeypatch):
    def slow_edit(path, data, old, new):
        edit_on_disk(project_root / path, "line 20", "mine")
        return EditResult(data.replace(old.encode(), new.encode()))

    write_files(project_root, {"a.txt": NUMBERED_LINES})
    monkeypatch.setattr("deskmate.changes.workspace.compute_edit", slow_edit)
    workspace.edit("a.txt", "line 15", "LINE 15")
    workspace.accept(workspace.revision)
    assert (project_root / "a.txt").read_text() == change_lines(15, n20="mine")


def test_an_outside_change_just_before_accept_is_kept(workspace, file):
    edit_on_disk(file, "line 20", "mine")
    file.chmod(0o600)
    workspace.accept(workspace.revision)
    assert file.read_text() == change_lines(5, 15, 25, n20="mine")
    assert file.stat().st_mode & 0o777 == 0o600
    assert not workspace.revision


@pytest.mark.parametrize(("keep_disk", "winner"), [(True, "mine"), (False, "LINE 15")])
def test_a_conflict_stops_accept_until_it_is_resolved(workspace, file, project_root, keep_disk, winner):
    workspace.write("other.txt", "x\n")
    file.write_text(change_lines(n15="mine", n20="also mine"))
    before = snapshot_directory(project_root)
    with pytest.raises(ConflictError, match=r"a\.txt"):
        workspace.accept(workspace.revision)
    with pytest.raises(ConflictError):
        workspace.accept(workspace.revision, {"a.txt": [1]})
    workspace.resolve_conflict(workspace.revision.changes["a.txt"], keep_disk)
    assert snapshot_directory(project_root) == before
    workspace.accept(workspace.revision)
    assert file.read_text() == change_lines(5, 25, n15=winner, n20="also mine")


def test_a_conflict_ends_when_either_side_is_reverted(workspace, file):
    for give_way in (
        lambda: file.write_text(NUMBERED_LINES),
        lambda: workspace.reject(workspace.revision, {"a.txt": [1]}),
    ):
        file.write_text(change_lines(n15="mine"))
        workspace.refresh()
        assert workspace.revision.changes["a.txt"].conflict
        give_way()
        workspace.refresh()
        assert not workspace.revision.changes["a.txt"].conflict
    assert workspace.read_text("a.txt") == change_lines(5, 25, n15="mine")


def test_the_models_next_edit_does_not_resolve_a_conflict(workspace, file):
    file.write_text(change_lines(n15="mine"))
    workspace.edit("a.txt", "line 10\n", "LINE 10\n")
    assert workspace.revision.changes["a.txt"].conflict


def test_resolving_an_older_conflict_leaves_a_newer_one_open(workspace, file):
    file.write_text(change_lines(n15="mine"))
    workspace.refresh()
    shown = workspace.revision.changes["a.txt"]
    file.write_text(change_lines(n15="mine", n25="mine too"))
    workspace.resolve_conflict(shown, keep_disk=False)
    assert workspace.revision.changes["a.txt"].conflict


@pytest.mark.parametrize(
    ("propose", "meddle", "reason"),
    [
        (lambda w: w.write("a.txt", "new\n"), lambda f: (f / "a.txt").unlink(), "deleted on disk"),
        (lambda w: w.delete("a.txt"), lambda f: write_files(f, {"a.txt": "mine\n"}), "changed on disk"),
        (
            lambda w: w.write("b.txt", "new\n"),
            lambda f: write_files(f, {"b.txt": "mine\n"}),
            "created on disk",
        ),
        (
            lambda w: w.move("a.txt", "b.txt"),
            lambda f: write_files(f, {"b.txt": "mine\n"}),
            "created on disk",
        ),
        (lambda w: w.move("a.txt", "b.txt"), lambda f: (f / "a.txt").unlink(), "deleted on disk"),
        (
            lambda w: w.apply_states({"a.txt": FileState(b"\0a")}),
            lambda f: write_files(f, {"a.txt": b"\0b"}),
            "changed",
        ),
    ],
)
def test_whole_file_conflicts(workspace, project_root, propose, meddle, reason):
    write_files(project_root, {"a.txt": "a\n"})
    propose(workspace)
    meddle(project_root)
    before = snapshot_directory(project_root)
    with pytest.raises(ConflictError):
        workspace.accept(workspace.revision)
    workspace.refresh()
    [change] = [change for change in workspace.revision.changes.values() if change.conflict]
    assert reason in change.conflict.reason
    workspace.resolve_conflict(change, keep_disk=True)
    workspace.accept(workspace.revision)
    assert snapshot_directory(project_root) == before


def test_a_move_includes_an_external_edit(workspace, file, project_root):
    workspace.move("a.txt", "b.txt")
    edit_on_disk(file, "line 20", "mine")
    workspace.accept(workspace.revision)
    assert (project_root / "b.txt").read_text() == change_lines(5, 15, 25, n20="mine")


def test_an_external_move_leaves_the_edits(workspace, file, project_root):
    workspace.move("a.txt", "b.txt")
    file.rename(project_root / "b.txt")
    workspace.refresh()
    assert workspace.revision.changes["b.txt"].kind == "modified"
    assert workspace.read_text("b.txt") == change_lines(5, 15, 25)


def test_a_branch_switch_names_both_and_waits(workspace, file, project_root):
    proposed = workspace.revision
    switch_branch(project_root, "feature")
    edit_on_disk(file, "line 20", "feature")
    workspace.refresh()
    assert (workspace.switched_branch, workspace.revision) == ("feature", proposed)
    with pytest.raises(BranchSwitchedError, match=r"main.*feature"):
        workspace.accept(proposed)
    workspace.rebase_onto_branch()
    assert workspace.switched_branch is None
    workspace.accept(workspace.revision)
    assert file.read_text() == change_lines(5, 15, 25, n20="feature")


def test_switching_back_needs_no_answer(workspace, file, project_root):
    switch_branch(project_root, "feature")
    file.write_text(change_lines(5, 15, 25))
    workspace.refresh()
    switch_branch(project_root, "main")
    file.write_text(NUMBERED_LINES)
    workspace.accept(workspace.revision)
    assert file.read_text() == change_lines(5, 15, 25)


def test_restore_changes_no_file_and_does_not_propose_accepted_work_again(workspace, file, project_root):
    workspace.write("new.txt", "first\n")
    older = workspace.revision
    workspace.write("a.txt", change_lines(5, 25, n15="later"))
    workspace.write("new.txt", "second\n")
    workspace.write("later.txt", "x\n")
    workspace.accept(workspace.revision, {"a.txt": [0, 1], "new.txt": None})
    (project_root / "new.txt").unlink()
    before = snapshot_directory(project_root)
    workspace.restore(older.id)
    assert snapshot_directory(project_root) == before
    [change] = workspace.revision.changes.values()
    assert (change.after.data.decode(), change.conflict) == (change_lines(5, 25, n15="later"), None)
    workspace.restore(None)
    assert not workspace.revision


def test_another_sessions_accept_is_a_conflict_not_a_loss(workspace, file, project, db):
    other = Workspace(project, db, Sessions(db).create(project.root))
    other.edit("a.txt", "line 15", "theirs")
    other.accept(other.revision)
    workspace.restore(workspace.revision.id)
    assert workspace.revision.changes["a.txt"].conflict
