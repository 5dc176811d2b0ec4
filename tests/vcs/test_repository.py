"""Differential tests against the installed git."""

import os
import random
import shutil
import subprocess

import pytest

from deskmate.project.root import Project
from deskmate.vcs.git import get_git_status

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

DIRECTORIES = ["", "a/", "b/", "a/b/", "a/b/a/", "b/a/b/", "a/é d/"]
NAMES = ["x.log", "x.txt", "Y.LOG", "é.txt", "#1", "!y", "z ", "[ab]"]
PATTERNS = r"""* a b/ /a *.log a/* a/** **/b */ a/b b/*.log x.* a/**/x.txt ?.txt ??.txt /*.log [ab] ** **/ /**
    a/**/ */x.txt /*/ **/b/** a/***/x.log x** [!x].* [^a-c] [[:upper:]].* *[[:digit:]] \#1 #1 \!y \[ab] [ab
    é* a/b/ /b/a x.txt/ / a//b A""".split()  # noqa: SIM905
PATTERNS += ["z\\ ", "z ", "x.txt  ", " a", "é d/", "a\\"]


@pytest.fixture(autouse=True)
def user_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)


def run_git(directory, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    output = subprocess.run(["git", *identity, *arguments], cwd=directory, check=True, capture_output=True)
    return os.fsdecode(output.stdout)


def write_file(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def list_files(root):
    return {path for path, _ in Project(root).walk()}


def list_git_files(root):
    return set(run_git(root, "ls-files", "-zco", "--exclude-standard").split("\0")[:-1])


@pytest.mark.parametrize("seed", range(30))
def test_ignore_rules_agree_with_git(project_root, tmp_path, seed):
    rng = random.Random(seed)
    run_git(project_root, "init")
    work_tree = project_root
    if rng.random() < 0.3:
        run_git(project_root, "commit", "--allow-empty", "-m", "First")
        run_git(project_root, "worktree", "add", work_tree := tmp_path / "linked")
    paths = [directory + name for directory in DIRECTORIES for name in NAMES]
    for path in paths:
        write_file(work_tree / path)
    run_git(work_tree, "--literal-pathspecs", "add", "a/b/x.txt", *rng.sample(paths, 3))
    global_file = rng.choice([".config/git/ignore", "excludes"])
    if global_file == "excludes":
        run_git(project_root, "config", "--global", "core.excludesFile", "~/excludes")
    if rng.random() < 0.2:
        run_git(project_root, "config", "core.ignoreCase", "true")
    ignore_files = [work_tree / directory / ".gitignore" for directory in ("", "a", "a/b")]
    for file in (*ignore_files, project_root / ".git/info/exclude", tmp_path / global_file):
        lines = [rng.choice(("", "!")) + pattern for pattern in rng.sample(PATTERNS, 3)]
        write_file(file, rng.choice(("\n", "\r\n")).join(lines))

    for prefix in ("", "a/", "a/b/"):
        project, expected = Project(work_tree / prefix), list_git_files(work_tree / prefix)
        assert list_files(project.root) == expected
        candidates = {path.removeprefix(prefix) for path in rng.sample(paths, 20) if path.startswith(prefix)}
        assert {path for path in candidates if not project.is_ignored(path)} == expected & candidates


def test_changes_to_the_index_and_the_configuration_are_seen(project, project_root, tmp_path):
    run_git(project_root, "init")
    write_file(project_root / "build/a.txt")
    write_file(tmp_path / "excludes", "build/")
    assert not project.is_ignored("build/a.txt")
    run_git(project_root, "config", "--global", "core.excludesFile", tmp_path / "excludes")
    assert project.is_ignored("build/a.txt")
    run_git(project_root, "add", "-f", "build/a.txt")
    write_file(project_root / "build/b.txt")
    assert [(entry.name, entry.ignored) for entry in project.list_children("build")] == [
        ("a.txt", False),
        ("b.txt", True),
    ]


def test_a_nested_repository_has_its_own_rules(project, project_root):
    for path in ("a.log", "nested/a.log", "nested/b.tmp", "nested/c.tmp"):
        write_file(project_root / path)
    for directory, pattern in ((project_root, "*.log"), (project_root / "nested", "*.tmp")):
        run_git(directory, "init")
        write_file(directory / ".git/info/exclude", pattern)
    run_git(project_root / "nested", "add", "-f", "c.tmp")
    assert list_files(project_root) == {"nested/a.log", "nested/c.tmp"}
    assert [project.is_ignored(f"nested/{name}") for name in ("a.log", "b.tmp")] == [False, True]


def test_a_project_that_the_enclosing_repository_ignores_is_standalone(project_root, tmp_path):
    run_git(tmp_path, "init")
    write_file(tmp_path / ".gitignore", "*")
    write_file(project_root / "a.py")
    assert list_files(project_root) == {"a.py"}


def test_ignore_files_apply_without_git(project_root, monkeypatch):
    run_git(project_root, "init")
    write_file(project_root / ".git/info/exclude", "*.log")
    write_file(project_root / "a.log")
    write_file(project_root / "a.py")
    run_git(project_root, "add", "a.py")
    monkeypatch.setenv("PATH", "")
    assert list_files(project_root) == {"a.py"}


def test_listing_runs_no_program_that_the_repository_configures(project, project_root, tmp_path):
    run_git(project_root, "init")
    write_file(project_root / "a.log")
    run_git(project_root, "add", "a.log")
    write_file(project_root / ".gitignore", "*.log")
    script, marker = project_root / ".git/hooks/post-index-change", tmp_path / "executed"
    write_file(script, f"#!/bin/sh\ntouch '{marker}'\n")
    script.chmod(0o755)
    for key in ("core.fsmonitor", "core.pager", "hook.mark.command"):
        run_git(project_root, "config", key, script)
    run_git(project_root, "config", "hook.mark.event", "post-index-change")
    assert "a.log" in list_files(project_root) and project.get_branch() and get_git_status(project_root)
    assert not marker.exists()
    list_git_files(project_root)
    assert marker.exists(), "a plain git ls-files runs it"


@pytest.mark.parametrize("options", [(), ("--ref-format=reftable",)])
def test_branch_follows_switches(project, project_root, tmp_path, options):
    try:
        run_git(project_root, "init", "-b", "topic/é", *options)
    except subprocess.CalledProcessError:
        pytest.skip("reftable needs git 2.45")
    assert project.get_branch() == "topic/é"
    run_git(project_root, "commit", "--allow-empty", "-m", "First")
    run_git(project_root, "switch", "-c", "other")
    run_git(project_root, "worktree", "add", "-b", "linked", tmp_path / "linked")
    assert (project.get_branch(), Project(tmp_path / "linked").get_branch()) == ("other", "linked")
    run_git(project_root, "switch", "--detach")
    assert project.get_branch() == run_git(project_root, "rev-parse", "HEAD")[:10]


def test_the_reftable_placeholder_is_never_a_branch(project, project_root):
    write_file(project_root / ".git/HEAD", "ref: refs/heads/.invalid\n")
    assert project.get_branch() is None
