import os
import shutil
import sys

import pytest

from deskmate.programs import find_program
from deskmate.project.root import Project


def create_program(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("#!/bin/sh\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize(
    "entry", ["", ".", "bin", "{root}", "{root}/bin", "{root}/../link", "{root}/../shims"]
)
@pytest.mark.parametrize("known_as", ["argument", "open project", "current directory"])
def test_a_program_of_the_project_is_skipped(project_root, tmp_path, monkeypatch, entry, known_as):
    create_program(project_root / "tool")
    create_program(project_root / "bin/tool")
    (tmp_path / "link").symlink_to(project_root / "bin")
    (tmp_path / "shims").mkdir()
    (tmp_path / "shims/tool").symlink_to(project_root / "tool")
    expected = create_program(tmp_path / "installed/tool")
    monkeypatch.setenv("PATH", entry.format(root=project_root) + os.pathsep + os.path.dirname(expected))
    _project = Project(project_root) if known_as == "open project" else None
    if known_as == "current directory":
        monkeypatch.chdir(project_root)
    assert find_program("tool", project_root if known_as == "argument" else None) == expected
    assert find_program("./tool") is None


def test_windows_does_not_search_the_current_directory(project_root, tmp_path, monkeypatch):
    create_program(project_root / "git.bat")
    expected = create_program(tmp_path / "installed/git.exe")
    monkeypatch.chdir(project_root)
    monkeypatch.setenv("PATH", os.path.dirname(expected))
    monkeypatch.setenv("PATHEXT", os.pathsep.join([".exe", ".bat"]))
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        windows.setattr(shutil, "_win_path_needs_curdir", lambda *_: True)
        assert shutil.which("git") == "./git.bat"
        assert find_program("git") == expected


def test_user_programs_are_found_when_started_in_the_home_directory(tmp_path, monkeypatch):
    expected = create_program(tmp_path / ".local/bin/tool")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", os.path.dirname(expected))
    monkeypatch.chdir(tmp_path)
    assert find_program("tool") == expected
