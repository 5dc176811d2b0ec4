import hashlib
import os
import shutil
import subprocess

import pytest

from deskmate.vcs.git import get_git_status

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.fixture
def git(project_root):
    def run(*arguments, cwd=project_root):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
        subprocess.run(["git", *identity, *arguments], cwd=cwd, check=True, capture_output=True)

    (project_root / "sub").mkdir()
    for name in ("a.txt", "gone.txt", "sub/é b.txt"):
        (project_root / name).write_text("one\n")
    run("init")
    run("add", ".")
    run("commit", "-m", "First")
    return run


def test_each_kind_of_change_is_named(project_root, git):
    (project_root / "sub/é b.txt").write_text("longer\n")
    (project_root / "gone.txt").unlink()
    (project_root / "staged.txt").write_text("")
    git("add", "staged.txt")
    (project_root / "new").mkdir()
    (project_root / "new/c.txt").write_text("")
    assert get_git_status(project_root) == {
        "sub/é b.txt": "modified",
        "gone.txt": "deleted",
        "staged.txt": "added",
        "new": "untracked",
    }
    assert get_git_status(project_root / "sub") == {"é b.txt": "modified"}


def test_a_folder_outside_git_has_no_status(project_root):
    (project_root / "a.txt").write_text("")
    assert get_git_status(project_root) == {}


@pytest.mark.parametrize(
    "key", ["core.fsmonitor", "filter.mark.clean", "filter.mark.process", "filter.a=b.clean", "hook"]
)
def test_nothing_that_the_repository_configures_is_run(project_root, git, tmp_path, key):
    ran, script = (
        tmp_path / "ran",
        project_root / ".git/hooks" / ("post-index-change" if key == "hook" else "mark"),
    )
    script.parent.mkdir(exist_ok=True)
    script.write_text(f"#!/bin/sh\ntouch '{ran}'\n")
    script.chmod(0o755)
    if key != "hook":
        git("config", key, str(script))
    if key.startswith("filter"):
        (project_root / ".gitattributes").write_text(f"*.txt filter={key.split('.')[1]}\n")
    os.utime(project_root / "a.txt", (1, 1))  # git now has to read the file to tell
    index = (project_root / ".git/index").read_bytes()

    assert "a.txt" not in get_git_status(project_root)
    assert not ran.exists()
    assert (project_root / ".git/index").read_bytes() == index

    subprocess.run(["git", "status"], cwd=project_root, capture_output=True)
    assert ran.exists(), "a plain git status would have run it"


def test_a_required_filter_does_not_hide_changes(project_root, git):
    git("config", "filter.lfs.clean", "false")
    git("config", "filter.lfs.required", "true")
    (project_root / ".gitattributes").write_text("*.txt filter=lfs\n")
    (project_root / "a.txt").write_text("two\n")
    assert get_git_status(project_root)["a.txt"] == "modified"


def test_an_lfs_file_is_modified_only_if_its_hash_differs(project_root, git):
    digest = hashlib.sha256(b"content").hexdigest()
    (project_root / "a.bin").write_text(
        f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize 7\n"
    )
    git("add", "a.bin")
    git("commit", "-m", "Add a pointer")
    git("config", "filter.lfs.clean", "false")
    (project_root / ".gitattributes").write_text("*.bin filter=lfs\n")
    (project_root / "a.bin").write_text("content")
    assert "a.bin" not in get_git_status(project_root)
    (project_root / "a.bin").write_text("changed")
    assert get_git_status(project_root)["a.bin"] == "modified"
