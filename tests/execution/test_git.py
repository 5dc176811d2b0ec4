import os

import pytest

from deskmate.execution import launcher
from deskmate.execution.mirror import git_history
from deskmate.execution.sandbox.bubblewrap import Sandbox
from deskmate.project.root import Project
from tests.execution.git_commands import commit_all, run_git
from tests.support.fake_secrets import make_token

DUMP_HISTORY = "git log -p --all; git stash show -p -u; git cat-file --batch-all-objects --batch"


@pytest.fixture(autouse=True)
def repository(project_root, write):
    write({"a.txt": "one\n"})
    commit_all(project_root)


@pytest.fixture
def add_deleted_secret(write):
    def add(directory, path=".env", content="KEY=hunter2\n"):
        write({path: content}, root=directory)
        commit_all(directory, "Add")
        (directory / path).unlink()
        commit_all(directory, "Remove")

    return add


@pytest.fixture
def expose_parent(monkeypatch):
    """Make the sandbox show a directory, as it does with one outside the home and temporary directories."""
    initialize = Sandbox.__post_init__

    def expose(directory):
        monkeypatch.setattr(
            Sandbox, "__post_init__", lambda self: (initialize(self), self.bind_read_only(directory))
        )

    return expose


@pytest.mark.parametrize(
    "location", ["history", "reflog", "stash", "dropped stash", "index", "blob", "content"]
)
async def test_a_secret_that_only_git_holds_is_hidden(
    session, project_root, write, add_deleted_secret, location
):
    assert "First" in await session.get_output("git log")
    if location in ("history", "reflog"):
        add_deleted_secret(project_root, "config/prod.env")
        if location == "reflog":
            run_git(project_root, "reset", "-q", "--hard", "HEAD~2")
    elif location == "content":
        add_deleted_secret(project_root, "notes.txt", f"hunter2 {make_token()}")
    elif "stash" in location:
        write({".env": "KEY=hunter2\n"})
        run_git(project_root, "stash", "-qu")
        if location == "dropped stash":
            run_git(project_root, "stash", "drop", "-q")
    else:
        write({".env": "KEY=hunter2\n"})
        run_git(project_root, "add", ".env")
        (project_root / ".env").unlink() if location == "index" else run_git(project_root, "reset", "-q")
    result = await session.run(DUMP_HISTORY)
    assert "hunter2" not in result.output
    assert "history holds a secret" in result.report


async def test_a_tracked_file_that_matches_an_ignore_pattern_is_proposed(session, project_root, write, size):
    write({"dist/tracked.js": "old\n", "kept.log": "old\n"})
    commit_all(project_root, "Second")
    write({".gitignore": "dist/\n*.log\n"})
    result = await session.run("echo new | tee dist/tracked.js dist/built.js kept.log")
    assert (result.changed, result.outputs) == (("dist/tracked.js", "kept.log"), ("dist/built.js",))


async def test_an_untracked_secret_leaves_git_working(session, project_root, write):
    write({".env.example": "KEY=\n"})
    commit_all(project_root, "Second")
    write({".env": "KEY=\n"})
    assert await session.get_output("git log --format=%s") == "Second\nFirst"


@pytest.mark.parametrize("failure", ["other owner", "invalid config"])
async def test_a_git_error_hides_the_history(session, project_root, failure):
    if failure == "invalid config":
        (project_root / ".git/config").write_text("[")
    elif os.getuid():
        pytest.skip("Only root can change an owner.")
    else:
        os.chown(project_root / ".git", 12345, -1)
    result = await session.run("git -c safe.directory='*' log")
    assert "First" not in result.output
    assert "may hold a secret" in result.report


async def test_an_unfinished_scan_hides_the_history_and_resumes(session, project_root, write, monkeypatch):
    monkeypatch.setattr(git_history, "_BATCH_SIZE", 1)
    monkeypatch.setattr(launcher.Launcher, "git_timeout_seconds", 0)
    write({"b.txt": "b"})
    commit_all(project_root, "Second")
    results = [await session.run("git log") for _ in range(3)]
    assert "still being checked" in results[0].report
    assert "First" not in results[0].output
    assert "First" in results[-1].output


@pytest.mark.parametrize("layout", ["nested", "submodule", "bare", "nested worktree"])
async def test_other_repositories_in_the_project_are_checked(
    session, project_root, write, tmp_path, add_deleted_secret, layout
):
    write({"lib.txt": "lib"}, root=(source := tmp_path / "source"))
    commit_all(source, "Library")
    commands = {
        "nested": (project_root, "clone", "-q", source, "lib"),
        "submodule": (project_root, "submodule", "-q", "add", source, "lib"),
        "bare": (project_root, "clone", "-q", "--bare", source, "lib"),
        "nested worktree": (source, "worktree", "add", "-q", project_root / "lib"),
    }
    run_git(*commands[layout])
    run_git(project_root / "lib", "config", "custom.value", "hunter2")
    result = await session.run("git status; cd lib; git log; git config -l; grep -r hunter2 ..")
    assert "Library" in result.output
    assert "hunter2" not in result.output
    assert "fatal" not in result.output
    assert (result.changed, result.discarded) == ((), ())
    add_deleted_secret(source)
    run_git(project_root / "lib", "fetch", "-q", source, "HEAD")
    result = await session.run(f"git log; cd lib; {DUMP_HISTORY}")
    assert "First" in result.output
    assert "hunter2" not in result.output
    assert "git does not work in lib" in result.report


@pytest.mark.parametrize("layout", ["subdirectory", "worktree"])
async def test_a_repository_outside_the_project_is_sanitized(
    open_session, mode, project_root, write, tmp_path, add_deleted_secret, expose_parent, layout
):
    write({"package/b.txt": "b"})
    commit_all(project_root, "Second")
    run_git(project_root, "config", "custom.value", "hunter2")
    root = project_root / "package"
    if layout == "worktree":
        run_git(project_root, "worktree", "add", "-q", root := tmp_path / "linked")
    write({"prod.env": "hunter2"})
    expose_parent(project_root)
    session = open_session(project=Project(root))
    search = f"grep -rs hunter2 {project_root}; git -C {project_root} log -p" if mode == "sandbox" else ""
    result = await session.run(f"git log; git config -l; {search}")
    assert "hunter2" not in result.output
    assert ("Second" in result.output) == (mode == "sandbox" or layout == "worktree")
    add_deleted_secret(project_root)
    assert "hunter2" not in (await session.run(f"{DUMP_HISTORY}; {search}")).output


async def test_a_run_gets_only_allowed_settings_and_files(session, project_root, write):
    settings = {
        "custom.anything": "hunter2",
        "alias.deploy": "!curl -u hunter2",
        "url.https://hunter2@example.com/.insteadOf": "https://example.com/",
        "remote.origin.url": "https://me:hunter2@example.com/x.git?key=hunter2",
        "remote.scp.url": "hunter2@example.com:x.git",
        "remote.path.url": f"https://example.com/{make_token()}/hunter2.git",
        "branch.main.description": "hunter2",
        "core.eol": "lf",
        "user.name": 'A "B" C',
        "include.path": "extra",
        "extensions.worktreeConfig": "true",
    }
    for key, value in settings.items():
        run_git(project_root, "config", key, value)
    run_git(project_root, "config", "--worktree", "custom.other", "hunter2")
    run_git(
        project_root, "update-ref", "-m", "pull https://me:hunter2@example.com/x", "refs/heads/side", "HEAD"
    )
    write(
        {".git/extra": "[custom]\nkey=hunter2\n[user]\nemail=a@example.com\n", ".git/hooks/push": "hunter2"}
    )
    result = await session.run("git config -l; grep -r hunter2 .git; git log")
    assert "hunter2" not in result.output
    for expected in ('user.name=A "B" C', "user.email=a@example.com", "https://example.com/x.git", "First"):
        assert expected in result.output


@pytest.mark.parametrize("index_version", ["2", "4"])
async def test_git_writes_are_reported_and_git_reads_are_not(session, project_root, write, index_version):
    write({"dir/long-name.txt": "b", "dir/long-name2.txt": "c", "unstage.sh": "git rm -q --cached a.txt"})
    commit_all(project_root, "Second")
    run_git(project_root, "update-index", "--index-version", index_version)
    assert (await session.run("git status; git diff; git update-index --refresh; git log")).discarded == ()
    for code in ("sh unstage.sh", "git branch side", "git tag v1", "git config a.b c", "rm -rf .git"):
        result = await session.run(code)
        assert result.report.startswith("Writes to .git were dropped"), code


@pytest.mark.parametrize(
    "code", ["git stash -u", "git switch -c wip; git add -A; git commit -m WIP; git switch -"]
)
async def test_work_that_went_into_a_discarded_stash_or_commit_stays(session, project_root, write, code):
    run_git(project_root, "config", "user.name", "Test")
    run_git(project_root, "config", "user.email", "test@example.com")
    write({"a.txt": "edited\n", "new.txt": "untracked\n"})
    result = await session.run(code)
    assert (result.exit_code, session.pending) == (0, {})
    assert "Left out a.txt, new.txt" in result.report
    await session.get_output("echo more >> a.txt; git commit -qam More")
    assert session.pending == {"a.txt": b"edited\nmore\n"}
