"""Directory listings and path checks for the project with a revision applied."""

import os
from collections.abc import Mapping

from deskmate.changes.disk import list_files_under
from deskmate.errors import DeskmateError
from deskmate.project.paths import get_parents
from deskmate.project.root import DirectoryEntry, FileState, Project, SecretFileError

type States = Mapping[str, FileState | None]
MAX_NAME_BYTES = 255


def list_files(project: Project, states: States) -> list[str]:
    paths = {path for path, _ in project.walk() if path not in states}
    paths.update(p for p, state in states.items() if state and not project.is_ignored(p))
    return sorted(path for path in paths if not project.is_withheld(path))


def list_children(project: Project, states: States, directory: str) -> list[DirectoryEntry]:
    real = project.resolve(directory)
    prefix = real and f"{real}/"
    entries = {entry.path: entry for entry in project.list_children(real)}
    paths = [path for path in states if path.startswith(prefix)]
    descendants = {path: prefix + path.removeprefix(prefix).partition("/")[0] for path in paths}
    for child in {child for path, child in descendants.items() if states[path] is None}:
        if not is_directory(project, states, child):
            entries.pop(child, None)
    for child, is_dir in {(child, child != path) for path, child in descendants.items() if states[path]}:
        is_ignored = project.is_ignored(child, is_dir)
        entries[child] = DirectoryEntry(child.removeprefix(prefix), child, is_dir, is_ignored)
    return sorted(entries.values(), key=lambda entry: (not entry.is_dir, entry.name.casefold()))


def is_directory(project: Project, states: States, path: str) -> bool:
    """A directory whose files are all deleted does not exist, as after an accept."""
    prefix = f"{path}/"
    descendants = [state for child, state in states.items() if child.startswith(prefix)]
    if any(descendants):
        return True
    if states.get(path) or not os.path.isdir(project.root / path):
        return False
    try:
        return not descendants or any(child not in states for child in list_files_under(project, path))
    except OSError:
        return True


def check_creatable(project: Project, states: States, path: str) -> None:
    """Raise `DeskmateError` if no file can be created at `path`."""
    if is_directory(project, states, path):
        raise DeskmateError(f"{path or '.'} is a folder. Name a file.")
    check_name_lengths(path)
    for parent in get_parents(path):
        target = project.root / parent
        if states[parent] if parent in states else os.path.lexists(target) and not os.path.isdir(target):
            raise DeskmateError(f"{parent} is a file, so it cannot hold {path}. Choose another path.")


def check_name_lengths(path: str) -> None:
    if any(len(os.fsencode(name)) > MAX_NAME_BYTES for name in path.split("/")):
        raise DeskmateError(
            f"A name in that path is longer than {MAX_NAME_BYTES} bytes. Choose a shorter one."
        )


def check_not_secret(project: Project, path: str) -> None:
    """Raise `SecretFileError` for an existing secret file. Creating one is allowed."""
    try:
        project.check_readable(path)
    except SecretFileError:
        if os.path.lexists(project.root / project.resolve(path)):
            raise


def check_not_link(project: Project, path: str) -> None:
    """Paths are resolved, so deleting or moving a symbolic link would affect its target."""
    if os.path.islink(project.root / path):
        raise DeskmateError(f"{path} is a link, and links cannot be deleted, moved or replaced here.")
