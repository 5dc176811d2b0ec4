"""Resolve program names without executing anything that a project supplies."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

# Process-wide, because Ollama, bubblewrap and the editor are started by code that serves every project.
open_project_roots: WeakKeyDictionary[object, Path] = WeakKeyDictionary()


def find_program(name: str, project_root: Path | None = None) -> str | None:
    """Return the absolute path of `name` on PATH, or None. Use this instead of `shutil.which`.

    Programs in `project_root`, in any open project and in the current directory are skipped, as are
    relative and empty PATH entries. An absolute `name` is the user's explicit choice and is accepted.
    """
    if os.path.isabs(name):
        return shutil.which(name)
    for directory in get_trusted_directories(project_root):
        program = find_program_in(name, [directory])
        if program and _is_trusted(Path(os.path.realpath(program)).parent, project_root):
            return program
    return None


def find_program_in(name: str, directories: Iterable[str | Path]) -> str | None:
    """Return the absolute path of `name` in `directories`, which the caller trusts, or None."""
    if os.path.dirname(name):
        return None
    # Given a bare name, shutil.which searches the current directory first on Windows.
    candidates = (os.path.join(directory, name) for directory in directories if os.path.isabs(directory))
    return next(filter(None, map(shutil.which, candidates)), None)


def get_trusted_directories(project_root: Path | None = None) -> list[str]:
    """Return the absolute PATH entries that are outside every project and the current directory."""
    return [
        directory
        for directory in os.get_exec_path()
        if os.path.isabs(directory)
        and _is_trusted(Path(os.path.normpath(directory)), project_root)
        and _is_trusted(Path(os.path.realpath(directory)), project_root)
    ]


def _is_trusted(directory: Path, project_root: Path | None) -> bool:
    if os.name == "posix" and directory in (Path("/bin"), Path("/usr/bin")):
        return True
    roots = set(open_project_roots.copy().values())
    if project_root:
        roots.add(Path(os.path.realpath(project_root)))
    with suppress(FileNotFoundError):  # the current directory was deleted
        roots.add(Path(os.path.realpath(os.getcwd())))
    # Desktop launchers start in the home or root directory, whose subdirectories hold installed programs.
    home = Path(os.path.realpath(Path.home()))
    return not any(
        directory == root
        if root == root.parent or home.is_relative_to(root)
        else directory.is_relative_to(root)
        for root in roots
    )
