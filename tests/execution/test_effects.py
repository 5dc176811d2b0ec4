import asyncio
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from deskmate.changes.history import History
from deskmate.errors import DeskmateError
from deskmate.execution.effects import classification, proposal
from deskmate.execution.mirror import planner
from tests.execution.git_commands import run_git
from tests.support.waiting import wait_until


async def test_file_effects_become_pending_and_the_project_is_untouched(session, project_root, write):
    write({"edit.txt": "a\n", "gone.txt": "b\n", "tool.sh": "c\n", "same.txt": "d\n", "old/x.txt": "x\n"})
    result = await session.run(
        "echo more >> edit.txt; rm gone.txt; chmod +x tool.sh; touch same.txt; mv old new; echo hi > made.txt"
    )
    assert session.pending == {
        "edit.txt": b"a\nmore\n",
        "gone.txt": None,
        "tool.sh": b"c\n",
        "made.txt": b"hi\n",
        "old/x.txt": None,
        "new/x.txt": b"x\n",
    }
    assert session.workspace.read("tool.sh").mode == 0o755
    assert set(result.changed) == set(session.pending)
    assert "made.txt" in result.report
    assert sorted(os.listdir(project_root)) == ["edit.txt", "gone.txt", "old", "same.txt", "tool.sh"]
    assert (project_root / "edit.txt").read_text() == "a\n"
    assert (project_root / "edit.txt").stat().st_nlink == 1
    assert await session.get_output("ls -d */") == "new/"


async def test_a_run_sees_pending_changes_until_they_are_rejected(session, write):
    write({"a.txt": "disk\n", "b.txt": "b\n"})
    session.workspace.write("a.txt", "pending\n")
    session.workspace.write("sub/c.txt", "c\n")
    session.workspace.delete("b.txt")
    result = await session.run("cat a.txt; ls")
    assert (result.output, result.changed) == ("pending\na.txt\nsub\n", ())
    session.workspace.reject(session.workspace.revision)
    assert await session.get_output("cat a.txt; ls") == "disk\na.txt\nb.txt"


async def test_a_rejected_effect_is_gone_for_the_next_run(session, write):
    write({"a.txt": "one\n", "dir/b.txt": "b\n"})
    await session.run("echo two > a.txt; rm -r dir; mkdir -p x/y; touch x/y/z")
    session.workspace.reject(session.workspace.revision)
    assert await session.get_output("cat a.txt dir/b.txt; ls") == "one\nb\na.txt\ndir"


async def test_edits_that_keep_size_and_time_are_seen_on_both_sides(session, project_root, write):
    write({"a.txt": "111"})
    assert await session.get_output("cat a.txt") == "111"
    times = (project_root / "a.txt").stat()
    write({"a.txt": "222"})
    os.utime(project_root / "a.txt", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert await session.get_output("cat a.txt") == "222"
    await session.run("cp -p a.txt t; printf 333 > a.txt; touch -r t a.txt; rm t")
    assert session.pending == {"a.txt": b"333"}


async def test_python_never_runs_stale_bytecode_and_caches_are_no_changes(session, project_root, write):
    write({"value.py": "N = 1\n"})
    subprocess.run(
        ["python3", "-m", "compileall", "-q", "--invalidation-mode", "unchecked-hash", project_root]
    )
    for number in (2, 3):
        session.workspace.write("value.py", f"N = {number}\n")
        result = await session.run(
            "python -c 'import value; print(value.N)'; mkdir -p .pytest_cache; date > .pytest_cache/x;"
            "python -m compileall -q --invalidation-mode unchecked-hash ."
        )
        assert (result.output, result.changed, result.outputs) == (f"{number}\n", (), ())


async def test_a_reverted_file_looks_new_to_build_tools(session, write):
    write({".gitignore": "built\n", "source": "old"})
    session.workspace.write("source", "new")
    await session.run("cp source built")
    session.workspace.reject(session.workspace.revision)
    assert await session.get_output("[ built -nt source ] || echo rebuild") == "rebuild"


async def test_what_the_user_saves_during_a_run_is_kept(session, project_root, write, tmp_path):
    write({"both.txt": "base\n", "user.txt": "base\n", "run.txt": "base\n"})
    running = asyncio.create_task(session.run("echo run | tee both.txt run.txt; sleep 1"))
    await wait_until(lambda: session.streamed)
    write({"both.txt": "user\n", "user.txt": "user\n", "fresh.txt": "user\n"})
    result = await running
    assert session.pending == {"run.txt": b"run\n"}
    assert "both.txt: it was changed outside the run" in result.report


async def test_secrets_are_hidden_never_look_deleted_and_cannot_be_overwritten(session, project_root, write):
    write({".env": "KEY=hunter2", "keys/id_rsa": "hunter2", ".env.example": "KEY="})
    (project_root / "alias").symlink_to(".env")
    result = await session.run("cat .env keys/id_rsa alias .env.example; grep -r hunter .; true")
    assert "hunter2" not in result.output
    assert "KEY=" in result.output
    result = await session.run("echo x > .env; rm -r keys")
    assert session.pending == {}
    assert "Left out .env" in result.report
    assert (project_root / ".env").read_text() == "KEY=hunter2"


async def test_an_allowed_secret_is_visible_and_a_new_one_can_be_made(session, project, write):
    write({".env": "KEY=1"})
    await session.run("true")
    project.allowed_secrets.add(".env")
    assert await session.get_output("cat .env; echo B=2 > new.env") == "KEY=1"
    assert session.pending == {"new.env": b"B=2\n"}


async def test_links_and_pipes_are_excluded_and_never_followed(session, project_root, write, tmp_path):
    write({"a.txt": "a", "dir/b.txt": "b"})
    write({"b.txt": "outside"}, root=(outside := tmp_path / "outside"))
    result = await session.run(f"mkfifo pipe plot.png; ln -sf {outside}/b.txt a.txt; ln -s {outside} out")
    assert session.pending == {}
    assert result.images == ()
    assert "a.txt, out, pipe, plot.png: only regular files" in result.report
    await session.run(f"rm -r dir; ln -s {outside} dir")
    session.workspace.reject(session.workspace.revision)
    assert await session.get_output("cat a.txt dir/b.txt; ls") == "aba.txt\ndir"
    assert (outside / "b.txt").read_text() == "outside"


async def test_a_directory_that_replaces_a_link_does_not_write_through_it(session, project_root, write):
    write({"real/a.txt": "a"})
    (project_root / "alias").symlink_to("real")
    result = await session.run("rm alias; mkdir alias; echo b > alias/a.txt")
    assert session.pending == {}
    assert "Left out alias/a.txt" in result.report


async def test_a_file_moved_onto_a_secret_is_not_lost(session, write):
    write({".env": "KEY=1", "draft.txt": "KEY=22", "other.txt": "x"})
    await session.run("mv draft.txt .env; rm other.txt")
    assert session.pending == {"other.txt": None}


async def test_links_in_the_project_work(session, project_root, write):
    write({"real/a.txt": "disk"})
    (project_root / "relative").symlink_to("real")
    (project_root / "absolute").symlink_to(project_root / "real")
    (project_root / "real/loop").symlink_to("..")
    session.workspace.write("real/a.txt", "new")
    assert await session.get_output("cat relative/a.txt absolute/a.txt; echo b > absolute/b") == "newnew"
    assert "real/b" in session.pending
    assert not (project_root / "real/b").exists()


async def test_files_and_directories_can_replace_each_other(session, write):
    write({"a": "file", "b/c": "inner"})
    await session.run("rm -r a b; mkdir a; echo 1 > a/x; echo 2 > b")
    assert session.pending == {"a": None, "a/x": b"1\n", "b/c": None, "b": b"2\n"}
    assert await session.get_output("cat a/x b") == "1\n2"


async def test_unreadable_files_and_unusual_names_are_handled(session):
    await session.run("mkdir d; echo x > d/f; echo y > 'a b\n.txt'; chmod 000 d/f d .")
    assert session.pending["d/f"] == b"x\n"
    assert await session.get_output("cat d/f") == "x"
    result = await session.run("open(b'\\xff.txt', 'w').write('z')", "python")
    assert result.report.encode()


async def test_an_empty_directory_persists_for_the_next_run(session):
    await session.run("mkdir -p results/today")
    await session.get_output("echo 1 > results/today/n")
    assert session.pending == {"results/today/n": b"1\n"}


async def test_a_huge_file_is_excluded_and_its_sources_stay(session, write):
    write({"a.txt": "a"})
    result = await session.run("truncate -s 60M all.tar; rm a.txt; echo ok > note.txt")
    assert session.pending == {"note.txt": b"ok\n"}
    assert "all.tar: larger than the limit of 50 MB" in result.report
    assert "a.txt: not deleted" in result.report


async def test_a_huge_project_file_can_be_read_and_is_never_changed(
    session, project_root, write, monkeypatch
):
    for module in (planner, classification, proposal):
        monkeypatch.setattr(module, "MAX_FILE_BYTES", 5)
    write({"data/big.csv": "0123456789"})
    result = await session.run("cat data/big.csv")
    assert (result.output, result.notes) == ("0123456789", ())
    await session.run("echo x > data/big.csv; mv data moved")
    assert "data/big.csv" not in session.pending
    assert session.pending.get("moved/big.csv") != b""
    assert (project_root / "data/big.csv").read_text() == "0123456789"


@pytest.mark.parametrize("limit", [{"changed_files": 2}, {"changed_bytes": 10}])
async def test_too_many_effects_are_refused_together(session, limit):
    session.runner.limits = replace(session.runner.limits, **limit)
    result = await session.run("for n in 1 2 3; do echo hello > $n; done")
    assert session.pending == {}
    assert "None of its file changes were kept" in result.discarded[0]
    assert await session.get_output("ls") == ""


async def test_an_oversize_project_is_refused_before_it_is_copied(session, write, monkeypatch):
    monkeypatch.setattr(planner, "MAX_PROJECT", (2, 1000))
    write(dict.fromkeys("abc", "x"))
    with pytest.raises(DeskmateError, match="at most 2 files"):
        await session.run("true")


async def test_git_works_and_its_writes_are_dropped(session, project_root, write):
    write({"a.txt": "one\n"})
    run_git(project_root, "init", "-q")
    run_git(project_root, "add", ".")
    run_git(project_root, "commit", "-qm", "First")
    run_git(project_root, "remote", "add", "origin", "https://me:hunter2@example.com/x.git")
    session.workspace.write("a.txt", "two\n")
    result = await session.run("git status --short; git diff; git log --oneline; git remote -v")
    assert all(text in result.output for text in (" M a.txt", "+two", "First", "example.com/x.git"))
    assert "hunter2" not in result.output
    assert result.notes == result.discarded == ()
    result = await session.run("git -c user.name=A -c user.email=a@example.com commit -qam Second")
    assert result.exit_code == 0
    assert "Writes to .git were dropped" in result.report
    assert (
        run_git(project_root, "log", "--format=%s")
        == await session.get_output("git log --format=%s")
        == "First"
    )
    assert run_git(project_root, "count-objects").startswith("3 objects")


@pytest.mark.parametrize("since", ["still committed", "only staged", "removed from git"])
async def test_git_does_not_leak_a_secret(session, project, project_root, write, since):
    write({"a.txt": "one\n", ".env": "TOKEN=hunter2\n"})
    run_git(project_root, "init", "-q")
    run_git(project_root, "add", "a.txt")
    run_git(project_root, "commit", "-qm", "First")
    assert "First" in await session.get_output("git log")
    run_git(project_root, "add", ".env")
    if since != "only staged":
        run_git(project_root, "commit", "-qm", "Second")
    if since == "removed from git":
        run_git(project_root, "rm", "-q", "--cached", ".env")
        run_git(project_root, "commit", "-qm", "Third")
    list_command = "git log -p; git show :.env; git cat-file --batch-all-objects --batch"
    result = await session.run(list_command)
    assert "hunter2" not in result.output and "history holds a secret" in result.report
    project.allowed_secrets.add(".env")
    assert "hunter2" in (await session.run(list_command)).output


async def test_git_works_in_a_linked_work_tree(open_session, project_root, write, tmp_path):
    from deskmate.project.root import Project

    write({"a.txt": "one\n"})
    run_git(project_root, "init", "-q")
    run_git(project_root, "add", ".")
    run_git(project_root, "commit", "-qm", "First")
    run_git(project_root, "worktree", "add", "-q", tmp_path / "linked", "-b", "side")
    session = open_session(project=Project(tmp_path / "linked"))
    session.workspace.write("a.txt", "two\n")
    assert await session.get_output("git status --short; git branch --show-current") == "M a.txt\nside"
    result = await session.run("git -c user.name=A -c user.email=a@example.com commit -qam Second")
    assert "Writes to .git were dropped" in result.report
    assert run_git(tmp_path / "linked", "log", "--format=%s") == "First"


async def test_images_are_kept_for_the_chat(session, home, write):
    write({".gitignore": "out/\n", "old.png": "old"})
    first = await session.run("echo one > plot.png; mkdir out; echo two > out/chart.jpg")
    await session.run("echo three > plot.png")
    assert [Path(image).read_text() for image in first.images] == ["one\n", "two\n"]
    assert all(
        Path(image).is_relative_to(home / "sessions" / session.id / "images") for image in first.images
    )


async def test_a_direct_run_changes_the_project_and_can_be_undone(session, project, db, project_root, write):
    write({".gitignore": "deps/\n", "a.txt": "old\n", "b.txt": "b\n"})
    result = await session.run("echo new > a.txt; rm b.txt; mkdir deps; touch c.txt deps/x", direct=True)
    assert result.changed == ("a.txt", "b.txt", "c.txt")
    assert (project_root / "a.txt").read_text() == "new\n"
    assert session.pending == {}
    assert await session.get_output("cat a.txt; ls deps") == "new\nx"
    history = History(project, db)
    history.undo(history.list_sets()[0].id)
    assert sorted(os.listdir(project_root)) == [".gitignore", "a.txt", "b.txt", "deps"]
    assert (project_root / "a.txt").read_text() == "old\n"


async def test_a_direct_run_names_what_cannot_be_undone(session, write):
    write({".env": "KEY=1"})
    result = await session.run("echo KEY=2 > .env; ln -s nowhere link", direct=True)
    assert "Changes to .env, link cannot be undone" in result.report


async def test_a_stopped_direct_run_can_be_undone_too(session, project, db, project_root):
    running = asyncio.create_task(session.run("touch made; echo go; sleep 600", direct=True))
    await wait_until(lambda: session.streamed)
    running.cancel()
    await asyncio.wait([running])
    history = History(project, db)
    history.undo(history.list_sets()[0].id)
    assert os.listdir(project_root) == []


async def test_a_direct_run_waits_for_pending_changes_to_be_resolved(session, project_root):
    session.workspace.write("a.txt", "a")
    with pytest.raises(DeskmateError, match="pending changes"):
        await session.run("touch b", direct=True)
    assert os.listdir(project_root) == []
