"""Disk access for changes. A path has either a regular file or none."""

import os
from collections.abc import Iterable, Iterator

from deskmate.changes.errors import BranchSwitchedError
from deskmate.errors import DeskmateError
from deskmate.project.paths import get_parents
from deskmate.project.root import FileState, Project

UMASK = os.umask(0o077)  # the only way to read it is to set it
os.umask(UMASK)


def read_disk_state(project: Project, path: str) -> FileState | None:
    """Return the file at `path`. Raise if a component of `path` has become a symbolic link."""
    if project.resolve(path, write=True) != path:
        raise DeskmateError(f"{path} now leads through a symbolic link.")
    return None if os.path.isdir(project.root / path) else project.read(path)


def get_affected_directories(paths: Iterable[str]) -> set[str]:
    """Return the parents of `paths`, and `paths` themselves, which may have been directories."""
    return {directory for path in paths for directory in (path, *get_parents(path))}


def list_files_under(project: Project, directory: str) -> Iterator[str]:
    """Yield every non-directory below `directory`, including ignored files and symbolic links."""
    with os.scandir(project.root / directory) as entries:
        items = [(f"{directory}/{entry.name}", entry.is_dir(follow_symlinks=False)) for entry in entries]
    for path, is_dir in items:
        yield from list_files_under(project, path) if is_dir else [path]


def get_switched_branch(project: Project, expected: str | None) -> str | None:
    """Return the current git branch if it differs from `expected`."""
    current = expected and project.get_branch()
    return current if current != expected else None


def check_branch(project: Project, expected: str | None) -> None:
    if expected and (current := get_switched_branch(project, expected)):
        raise BranchSwitchedError(expected, current)
