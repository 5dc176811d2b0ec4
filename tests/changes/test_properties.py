"""Seeded property tests on random files and changes."""

import itertools
import os
import random
import shutil
import subprocess
from contextlib import suppress

import pytest

from deskmate.changes.diff.hunks import compute_diff
from deskmate.changes.diff.merge import merge_states
from deskmate.changes.errors import ConflictError, WriteError
from deskmate.changes.history import History
from deskmate.changes.patch import format_patch
from deskmate.errors import DeskmateError
from deskmate.project.root import FileState
from tests.support.files import snapshot_directory, write_files

FORMS = [
    ("utf-8", "\n"),
    ("utf-8", "\r\n"),
    ("utf-8-sig", "\r\n"),
    ("cp1252", "\n"),
    ("utf-16", "\r\n"),
    ("utf-8", "\r"),
]
NAMES = [
    "a.txt",
    "sub/b c.txt",
    'odd "q"\\.txt',
    "sub/deep/naïve ☃",
    "tab\there",
    "-- x",
    "end ",
    "line\nbreak",
]
NAMES += [os.fsdecode(b"caf\xe9"), "sub/a b/ c"]


def generate_segments(rng):
    """Return a file as unchanged runs and (old, new) segments, in which every line is unique."""
    numbers = itertools.count()

    def lines(least):
        return [f"línea {next(numbers)}" for _ in range(rng.randint(least, 3))]

    parts = []
    for _ in range(rng.randint(1, 6)):
        old = lines(0)
        parts += [(old, lines(0 if old else 1)), (lines(1), None)]
    return parts


def render_segments(parts, chosen, form, final):
    lines = [line for at, (old, new) in enumerate(parts) for line in (new if at / 2 in chosen else old)]
    return (form[1].join(lines) + form[1] * final).encode(form[0])


def generate_repetitive(rng):
    return b"".join(
        rng.choices([b"a\n", b"b\n", b"\n", b"}\r\n", b"-- x\n", b"\xe9\r", b"end"], k=rng.randint(0, 25))
    )


@pytest.mark.parametrize("seed", range(24))
def test_any_subset_of_hunks_gives_the_expected_bytes(workspace, project_root, seed):
    rng = random.Random(seed)
    parts, form, final = generate_segments(rng), FORMS[seed % len(FORMS)], rng.random() < 0.7
    everything = range(len(parts) // 2)
    chosen = {index for index in everything if rng.random() < 0.5}
    original, proposed = (render_segments(parts, which, form, final) for which in ((), everything))
    write_files(project_root, {"accepted": original, "rejected": original})
    workspace.apply_states({"accepted": FileState(proposed), "rejected": FileState(proposed)})
    workspace.accept(workspace.revision, {"accepted": chosen})
    workspace.reject(workspace.revision, {"rejected": set(everything) - chosen})
    expected = render_segments(parts, chosen, form, final)
    assert (project_root / "accepted").read_bytes() == workspace.read("rejected").data == expected
    assert (project_root / "rejected").read_bytes() == original
    assert workspace.read("accepted").data == proposed


def test_hunks_are_disjoint_and_rebuild_both_sides():
    rng = random.Random(1)
    for _ in range(3000):
        old, new = generate_repetitive(rng), generate_repetitive(rng)
        diff = compute_diff(old, new)
        assert (diff.apply_hunks([]), diff.apply_hunks(range(len(diff.hunks)))) == (old, new)
        for first, second in itertools.pairwise(diff.hunks):
            assert second.old_start - first.old_end == second.new_start - first.new_end > 0


def test_a_merge_of_separate_hunks_has_them_all():
    rng = random.Random(2)
    for _ in range(500):
        parts = generate_segments(rng)
        ours, theirs = ({at for at in range(len(parts) // 2) if rng.random() < 0.5} for _ in range(2))
        base, left, right, both = (
            FileState(render_segments(parts, which, FORMS[0], True))
            for which in ((), ours, theirs, ours | theirs)
        )
        assert merge_states(base, left, right) == (both, both)


def generate_content(rng):
    kind = rng.random()
    if kind < 0.15:
        return b"\0" + rng.randbytes(rng.randint(0, 200))
    return (
        generate_repetitive(rng)
        if kind < 0.7
        else render_segments(generate_segments(rng), (), rng.choice(FORMS), rng.random() < 0.5)
    )


def apply_random_edit(rng, workspace):
    path, other = rng.sample(NAMES, 2)
    with suppress(DeskmateError):
        state = workspace.read(path)
        match rng.choice(["replace", "extend", "extend", "mode", "move", "delete"]):
            case "replace":
                workspace.apply_states({path: FileState(generate_content(rng))})
            case "extend" if state:
                workspace.apply_states(
                    {path: FileState(b"top\n" + state.data + generate_repetitive(rng), state.mode)}
                )
            case "mode" if state:
                workspace.apply_states({path: FileState(state.data, state.mode ^ 0o111)})
            case "move":
                workspace.move(path, other)
            case "delete":
                workspace.delete(path)


def apply_random_review(rng, workspace, project_root):
    write_files(project_root, {name: generate_content(rng) for name in rng.sample(NAMES, 6)})
    before = snapshot_directory(project_root)
    while len(workspace.revision.changes) < 4:
        for _ in range(12):
            apply_random_edit(rng, workspace)
    return before


def read_workspace(workspace):
    return {name: state for name in NAMES if (state := workspace.read(name))}


def read_files(project_root):
    return {
        path: FileState(data, mode)
        for path, (mode, data) in snapshot_directory(project_root).items()
        if data is not None
    }


@pytest.mark.parametrize("seed", range(20))
def test_accept_then_undo_is_the_identity(workspace, project_root, project, db, seed):
    before = apply_random_review(random.Random(seed), workspace, project_root)
    shown, history = read_workspace(workspace), History(project, db)
    workspace.accept(workspace.revision)
    written = snapshot_directory(project_root)
    assert read_files(project_root) == shown
    assert not workspace.revision
    history.undo(history.list_sets()[0].id)
    assert snapshot_directory(project_root) == before
    history.redo(history.list_sets()[0].id)
    assert snapshot_directory(project_root) == written


@pytest.mark.parametrize("seed", range(10))
def test_reject_leaves_the_disk_untouched(workspace, project_root, seed):
    rng = random.Random(seed)
    before = apply_random_review(rng, workspace, project_root)
    times = [path.stat().st_mtime_ns for path in sorted(project_root.rglob("*"))]
    while workspace.revision:
        change = rng.choice(list(workspace.revision.changes.values()))
        workspace.reject(workspace.revision, {change.path: [0] if change.diff.hunks else None})
    assert snapshot_directory(project_root) == before
    assert [path.stat().st_mtime_ns for path in sorted(project_root.rglob("*"))] == times
    assert read_workspace(workspace) == read_files(project_root)


@pytest.mark.parametrize("seed", range(15))
def test_accepting_an_older_revision_writes_it_and_keeps_the_models_view(workspace, project_root, seed):
    rng = random.Random(seed)
    apply_random_review(rng, workspace, project_root)
    shown, seen = workspace.revision, read_workspace(workspace)
    for _ in range(10):
        apply_random_edit(rng, workspace)
    latest = read_workspace(workspace)
    for path in rng.sample(list(shown.changes), len(shown.changes)):
        workspace.accept(shown, {path: None})
        assert read_workspace(workspace) == latest
    assert read_files(project_root) == seen
    workspace.accept(workspace.revision)
    assert read_files(project_root) == latest


@pytest.mark.parametrize("seed", range(15))
def test_an_externally_written_line_survives_any_accept(workspace, project_root, seed):
    rng = random.Random(seed)
    apply_random_review(rng, workspace, project_root)
    shown = workspace.revision
    marks = {name: b"mine %d\n" % number for number, name in enumerate(rng.sample(NAMES, 4))}
    for name, mark in marks.items():
        write_files(
            project_root,
            {name: mark + ((project_root / name).read_bytes() if (project_root / name).exists() else b"")},
        )
    for path in shown.changes:
        with suppress(ConflictError, WriteError):
            workspace.accept(shown, {path: None})
    while conflicted := [change for change in workspace.revision.changes.values() if change.conflict]:
        workspace.resolve_conflict(conflicted[0], keep_disk=True)
    workspace.accept(workspace.revision)
    everything = b"".join(state.data for state in read_files(project_root).values())
    assert all(mark in everything for mark in marks.values())


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("seed", range(25))
def test_git_applies_the_patch(workspace, project_root, seed):
    apply_random_review(random.Random(seed), workspace, project_root)
    expected = read_workspace(workspace)
    environment = {
        "PATH": os.environ["PATH"],
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CEILING_DIRECTORIES": str(project_root.parent),
    }
    patch = format_patch(workspace.revision.changes.values(), only_utf8=bool(seed % 2))
    patch = patch.decode().encode() if seed % 2 else patch
    result = subprocess.run(
        ["git", "apply"], input=patch, cwd=project_root, env=environment, capture_output=True, umask=0o022
    )
    assert result.returncode == 0, result.stderr
    assert read_files(project_root) == expected
