import os
import random
import shutil
import subprocess

import pytest

from deskmate.changes.diff.hunks import compute_diff
from deskmate.changes.uncommitted import find_applied_hunks, map_parts, read_uncommitted
from deskmate.project.root import Project
from deskmate.vcs import snapshot
from deskmate.vcs.commit import StaleSnapshotError, create_commit, list_recent_subjects, read_merge_message
from deskmate.vcs.git import GitError
from deskmate.vcs.user_git import StoppedError, UserGit
from tests.support.repositories import GitRepository, make_numbered_text

pytestmark = pytest.mark.skipif(not shutil.which("git") or os.name != "posix", reason="needs git and sh")


@pytest.fixture
def repository(project_root, monkeypatch):
    return GitRepository.create(project_root, monkeypatch)


def commit_selection(changes, selection=None, message="Second", git=None):
    selection = changes.select_defaults() if selection is None else selection
    paths = changes.build_commit_paths({path: frozenset(parts) for path, parts in selection.items()})
    return create_commit(changes.snapshot, paths, message, git or UserGit(changes.snapshot.work_tree))


def read_git_directory(repository):
    files = (repository.root / ".git").rglob("*")
    return {file: file.read_bytes() for file in files if file.is_file()}


def test_first_commit_omits_untracked_secrets_and_caches(repository, project):
    repository.write_files({"a.py": "a\n", ".env": "KEY=1\n", "__pycache__/a.pyc": "x"})
    assert list_recent_subjects(project.root, 5) == []
    result = commit_selection(read_uncommitted(project), message="#1 First é\n\nBody")
    assert result.subject == "#1 First é"
    assert repository.run_git("log", "--format=%an %ae %b") == "Test test@example.invalid Body\n\n"
    assert repository.list_status() == ["?? .env", "?? __pycache__/"]


def test_every_kind_of_change_matches_git_add(repository, project):
    names = ["-rf", "a b", 'q"\n\t', "*", ":(top)x", "é", os.fsdecode(b"\xff")]
    repository.commit_files(
        dict.fromkeys([*names, "mode", "deleted", "link", "file"], "old\n")
        | {"moved": make_numbered_text(), "binary": "\0\1", "directory/a": "a\n"}
    )
    root = repository.root
    for name in ("deleted", "moved", "link", "file"):
        (root / name).unlink()
    shutil.rmtree(root / "directory")
    (root / "mode").chmod(0o755)
    (root / "link").symlink_to("/missing/target")
    repository.write_files(
        dict.fromkeys([*names, "file/a", "directory"], "new\n")
        | {"renamed": make_numbered_text(line_2="x"), "binary": "\0\2", "empty": ""}
    )
    changes = read_uncommitted(project)
    assert changes.files["renamed"].change.moved_from == "moved"
    assert changes.files["link"].change.after.data == b"/missing/target"
    commit_selection(changes)
    assert repository.list_status() == []
    assert read_uncommitted(project).files == {}


def test_file_over_directory_needs_the_deletion_too(repository, project):
    repository.commit_files({"a/b": "old\n"})
    shutil.rmtree(repository.root / "a")
    repository.write_files({"a": "new\n"})
    with pytest.raises(GitError, match="a/b"):
        commit_selection(read_uncommitted(project), {"a": {0}})


@pytest.mark.parametrize("seed", range(12))
def test_any_selection_commits_exactly_its_hunks_and_keeps_staged_ones(repository, project, seed):
    generator = random.Random(seed)
    ending = generator.choice(["\n", "\r\n"])
    old = [generator.choice(["", "same", f"line {index}"]) + ending for index in range(40)]
    new = list(old)
    for _ in range(6):
        index = generator.randrange(len(new))
        new[index : index + generator.randrange(3)] = [generator.choice(["same", "new"]) + ending] * 2
    before, after = "".join(old), "".join(new).removesuffix(generator.choice(["", ending]))
    diff = compute_diff(before.encode(), after.encode())
    indexes = range(len(diff.hunks))
    staged_text = diff.apply_hunks({index for index in indexes if generator.random() < 0.4})
    chosen = set(generator.sample(indexes, generator.randint(1, len(indexes))))
    repository.commit_files({"a.txt": before})
    repository.write_files({"a.txt": staged_text})
    repository.run_git("add", "a.txt")
    repository.write_files({"a.txt": after})

    commit_selection(read_uncommitted(project), {"a.txt": chosen})

    assert repository.read_object("HEAD:a.txt").encode() == diff.apply_hunks(chosen)
    staged = find_applied_hunks(diff, staged_text)
    assert diff.apply_hunks(staged) == staged_text
    assert repository.read_object(":a.txt").encode() == diff.apply_hunks(chosen | staged)
    assert (repository.root / "a.txt").read_bytes() == after.encode()
    if (remaining := read_uncommitted(project)).files:
        commit_selection(remaining)
    assert repository.read_object("HEAD:a.txt") == after
    assert repository.list_status() == []


@pytest.fixture
def partly_staged(repository):
    repository.commit_files({"a": make_numbered_text(), "b": "b\n", "c": "c\n"})
    repository.write_files({"a": make_numbered_text(line_2="staged"), "b": "staged\n", "new": "new\n"})
    repository.run_git("add", "a", "b", "new")
    repository.write_files({"a": make_numbered_text(line_2="staged again", line_20="chosen"), "b": "b\n"})
    return repository


def test_staged_content_that_the_work_tree_lacks_survives(partly_staged, project):
    changes = read_uncommitted(project)
    assert changes.list_index_only_paths() == ["b"]
    assert commit_selection(changes, {"a": {1}}).replaced_blobs == {}
    assert partly_staged.read_object("HEAD:a") == make_numbered_text(line_20="chosen")
    assert partly_staged.read_object(":a") == make_numbered_text(line_2="staged", line_20="chosen")
    assert partly_staged.list_status() == ["MM a", "MM b", "A  new"]


def test_superseded_staged_version_is_reported(partly_staged, project):
    result = commit_selection(read_uncommitted(project), {"a": {0, 1}})
    assert partly_staged.read_object(result.replaced_blobs["a"]) == make_numbered_text(line_2="staged")
    assert partly_staged.list_status() == ["MM b", "A  new"]


@pytest.mark.parametrize("hook", ["pre-commit", "commit-msg"])
def test_failing_hook_leaves_index_untouched(partly_staged, project, hook):
    partly_staged.write_hook(hook, "git add -A; echo to stdout; echo to stderr >&2; exit 1")
    index = (partly_staged.root / ".git/index").read_bytes()
    with pytest.raises(GitError, match="Nothing was committed") as raised:
        commit_selection(read_uncommitted(project))
    assert raised.value.output == "to stdout\nto stderr"
    assert (partly_staged.root / ".git/index").read_bytes() == index
    assert partly_staged.list_subjects() == ["First"]
    assert not [
        *(partly_staged.root / ".git").glob("*.lock"),
        *(partly_staged.root / ".git").glob("deskmate*"),
    ]


def test_hook_that_changes_content_is_reported(repository, project):
    repository.commit_files({"a": "a\n"})
    repository.write_files({"a": "b\n"})
    repository.write_hook("pre-commit", "echo formatted > a; git add a")
    assert commit_selection(read_uncommitted(project)).hook_changed_paths == ("a",)
    assert repository.read_object("HEAD:a") == "formatted\n"
    assert repository.list_status() == []


@pytest.mark.parametrize("hook", ["pre-commit", "post-commit"])
def test_hanging_hook_can_be_stopped(repository, project, hook):
    repository.commit_files({"a": "a\n"})
    repository.write_files({"a": "b\n"})
    repository.write_hook(hook, "echo started; sleep 600")
    git = UserGit(project.root, lambda output: output == "started" and git.stop_requested.set())
    if hook == "pre-commit":
        with pytest.raises(StoppedError):
            commit_selection(read_uncommitted(project), git=git)
        assert repository.list_status() == [" M a"]
    else:
        assert "stopped after" in commit_selection(read_uncommitted(project), git=git).warning
        assert repository.list_status() == []
    assert not (repository.root / ".git/index.lock").exists()


@pytest.mark.parametrize("cause", ["content", "mode", "deletion", "commit", "branch"])
def test_change_after_display_is_refused(repository, project, cause):
    repository.commit_files({"a": "a\n"})
    repository.write_files({"a": "b\n"})
    changes = read_uncommitted(project)
    {
        "content": lambda: repository.write_files({"a": "c\n"}),
        "mode": lambda: (repository.root / "a").chmod(0o755),
        "deletion": (repository.root / "a").unlink,
        "commit": lambda: repository.run_git("commit", "--allow-empty", "-m", "Other"),
        "branch": lambda: repository.run_git("switch", "-c", "other"),
    }[cause]()
    with pytest.raises(StaleSnapshotError):
        commit_selection(changes)
    assert "Second" not in repository.list_subjects()


def test_locked_index_and_missing_identity_are_explained(repository, project):
    repository.write_files({"a": "a\n", ".git/index.lock": ""})
    with pytest.raises(GitError, match="locked the index"):
        commit_selection(read_uncommitted(project))
    (repository.root / ".git/index.lock").unlink()  # the other process's lock was kept
    repository.run_git("config", "user.name", "")
    with pytest.raises(GitError, match=r"user\.email"):
        commit_selection(read_uncommitted(project))


def test_subdirectory_of_a_detached_linked_work_tree(repository, tmp_path):
    repository.commit_files({"outside": "a\n", "sub/a": "a\n"})
    repository.run_git("worktree", "add", "--detach", tmp_path / "linked")
    linked = GitRepository(tmp_path / "linked")
    linked.write_files({"outside": "b\n", "sub/a": "b\n"})
    linked.run_git("add", "outside")
    changes = read_uncommitted(Project(linked.root / "sub"))
    assert (list(changes.files), changes.snapshot.branch) == (["a"], None)
    commit_selection(changes)
    assert linked.list_status() == ["M  outside"]
    assert (linked.list_subjects(), repository.list_subjects()) == (["Second", "First"], ["First"])


@pytest.fixture
def diverged(repository):
    repository.commit_files({"a": "a\n", "b": "b\n"})
    repository.run_git("switch", "-c", "topic")
    repository.commit_files({"a": "topic\n", "b": "topic\n"}, "Topic")
    repository.run_git("switch", "main")
    repository.commit_files({"a": "main\n"}, "Main")
    return repository


@pytest.mark.parametrize("operation", ["merge", "cherry-pick"])
def test_operation_is_concluded_only_when_resolved_and_complete(diverged, project, operation):
    diverged.run_git(operation, "topic", check=False)
    with pytest.raises(GitError, match="Resolve the conflicts"):
        commit_selection(read_uncommitted(project))
    diverged.write_files({"a": "both\n"})
    diverged.run_git("add", "a")
    changes = read_uncommitted(project)
    assert read_merge_message(changes.snapshot) in ("Merge branch 'topic'", "Topic")
    with pytest.raises(GitError, match=f"concludes the {operation}"):
        commit_selection(changes, {"a": {0}})
    commit_selection(changes)
    assert len(diverged.run_git("log", "-1", "--format=%P").split()) == 1 + (operation == "merge")
    assert read_uncommitted(project).snapshot.operation is None


def test_rebase_at_a_conflict_is_left_to_git(diverged, project):
    diverged.run_git("rebase", "topic", check=False)
    diverged.run_git("add", "a")
    with pytest.raises(GitError, match="--continue"):
        commit_selection(read_uncommitted(project))


def test_autocrlf_shows_and_commits_normalized_lines(repository, project):
    repository.run_git("config", "core.autocrlf", "true")
    repository.commit_files({"a": make_numbered_text().replace("\n", "\r\n")})
    repository.write_files({"a": make_numbered_text(line_2="x", line_20="y").replace("\n", "\r\n")})
    changes = read_uncommitted(project)
    assert changes.files["a"].change.diff.count_changed_lines() == (2, 2)
    commit_selection(changes, {"a": {0}})
    assert repository.read_object("HEAD:a") == make_numbered_text(line_2="x")


def test_viewing_executes_and_writes_nothing_but_commit_applies_filters(repository, project, tmp_path):
    marker = tmp_path / "executed"
    repository.commit_files({".gitattributes": "*.up filter=upper diff=upper\n", "a.up": "A\nB\nC\n"})
    repository.write_files({"a.up": "x\nB\ny\n", "new.up": "new\n"})
    repository.write_hook("post-index-change", f"touch {marker}")
    repository.run_git("config", "filter.upper.clean", f"touch {marker}; tr a-z A-Z")
    repository.run_git("config", "filter.upper.required", "true")
    repository.run_git("config", "log.showSignature", "true")
    for key in ("core.fsmonitor", "diff.upper.textconv", "diff.external", "core.pager"):
        repository.run_git("config", key, f"touch {marker}; true")
    before = read_git_directory(repository)
    changes = read_uncommitted(project)
    assert list_recent_subjects(project.root, 5) == ["First"]
    assert not marker.exists()
    assert read_git_directory(repository) == before
    assert not changes.files["a.up"].is_divisible
    repository.run_git("config", "--unset", "core.fsmonitor")
    commit_selection(changes)
    assert [repository.read_object(f"HEAD:{path}") for path in changes.files] == ["X\nB\nY\n", "NEW\n"]


def test_submodule_commit_is_one_change(repository, project):
    (repository.root / "module").mkdir()
    module = GitRepository(repository.root / "module")
    identity = "-c", "user.name=Test", "-c", "user.email=test@example.invalid"
    module.run_git("init", "-q")
    module.run_git(*identity, "commit", "--allow-empty", "-m", "One")
    assert read_uncommitted(project).snapshot.nested_repositories == ("module/",)
    repository.commit_files({})
    module.run_git(*identity, "commit", "--allow-empty", "-m", "Two")
    changes = read_uncommitted(project)
    assert module.run_git("rev-parse", "HEAD").encode() in changes.files["module"].change.after.data
    commit_selection(changes)
    assert repository.list_status() == []


def test_staged_removal_and_intent_to_add(repository, project):
    repository.commit_files({"a": "a\n"})
    repository.write_files({"b": "b\n", "c": "c\n"})
    repository.run_git("rm", "--cached", "a")
    repository.run_git("add", "-N", "b", "c")
    assert commit_selection(read_uncommitted(project), {"a": {0}, "b": {0}}).replaced_blobs == {}
    assert repository.list_status() == [" A c", "?? a"]


def test_large_file_is_committed_unread(repository, project, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_CONTENT_BYTES", 10)
    repository.commit_files({"a": "a\n"})
    repository.write_files({"a": "large\n" * 10})
    changes = read_uncommitted(project)
    assert not changes.files["a"].is_loaded
    commit_selection(changes)
    assert repository.read_object("HEAD:a") == "large\n" * 10


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_signing_settings_apply(repository, project, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    for key, value in {
        "commit.gpgSign": "true",
        "gpg.format": "ssh",
        "user.signingKey": tmp_path / "key",
    }.items():
        repository.run_git("config", key, value)
    repository.write_files({"a": "a\n"})
    commit_selection(read_uncommitted(project))
    assert "SSH SIGNATURE" in repository.run_git("cat-file", "commit", "HEAD")


def test_partial_selection_follows_only_identical_hunks(repository, project):
    repository.commit_files({"a": make_numbered_text()})
    repository.write_files({"a": make_numbered_text(line_10="x", line_20="y", line_25="z")})
    old = read_uncommitted(project)
    assert read_uncommitted(project, old) is old
    repository.write_files({"a": make_numbered_text(line_2="new\nnew", line_10="x", line_20="edited")})
    assert map_parts(old.files["a"], frozenset({0, 1}), read_uncommitted(project, old).files["a"]) == {1}


@pytest.mark.parametrize(
    "command",
    ["update-index --split-index", "sparse-checkout set --sparse-index kept", "config core.fileMode false"],
)
def test_index_variants_keep_other_files(repository, project, command):
    repository.commit_files({"kept/a": "a\n", "kept/b": "b\n", "other/c": "c\n"})
    repository.run_git(*command.split())
    repository.write_files({"kept/a": "changed\n", "kept/b": "staged\n"})
    repository.run_git("add", "kept/b")
    commit_selection(read_uncommitted(project), {"kept/a": {0}})
    assert repository.run_git("show", "--format=", "--name-status") == "M\tkept/a\n"
    assert repository.list_status() == ["M  kept/b"]


def test_lfs_file_is_changed_only_if_its_hash_differs(repository, project):
    pointer = 'printf "version 1\\noid sha256:%s\\n" "$(sha256sum | cut -c1-64)"'
    repository.run_git("config", "filter.lfs.clean", pointer)
    repository.commit_files({".gitattributes": "*.bin filter=lfs\n", "a.bin": "\0a", "b.bin": "\0b"})
    repository.write_files({"a.bin": "\0a", "b.bin": "\0changed"})
    changes = read_uncommitted(project)
    assert list(changes.files) == ["b.bin"]
    commit_selection(changes)
    assert repository.read_object("HEAD:b.bin").startswith("version 1\noid")
    assert read_uncommitted(project).files == {}


def test_file_that_git_cannot_add_does_not_hide_the_others(repository, project):
    repository.commit_files({".gitattributes": "*.wide working-tree-encoding=UTF-16\n"})
    repository.write_files({"a": "a\n", "invalid.wide": "no byte order mark", "z": "z\n"})
    changes = read_uncommitted(project)
    assert {path: file.is_loaded for path, file in changes.files.items()} == {
        "a": True,
        "invalid.wide": False,
        "z": True,
    }
    commit_selection(changes)
    assert repository.list_status() == ["?? invalid.wide"]


def test_rebase_stopped_for_editing_accepts_a_commit(repository, project):
    repository.commit_files({"a": "a\n"})
    repository.run_git("-c", "sequence.editor=sed -i.bak s/^pick/edit/", "rebase", "-i", "--root")
    repository.write_files({"a": "b\n"})
    commit_selection(read_uncommitted(project))
    repository.run_git("rebase", "--continue")
    assert repository.list_subjects() == ["Second", "First"]


def test_untracked_files_of_a_home_directory(repository, project, monkeypatch):
    monkeypatch.setenv("DESKMATE_HOME", str(repository.root / "data"))
    repository.write_files({"a": "a\n", "data/deskmate.log": "log\n"})
    assert list(read_uncommitted(project).select_defaults()) == ["a"]
    repository.run_git("config", "status.showUntrackedFiles", "no")
    assert read_uncommitted(project).files == {}
