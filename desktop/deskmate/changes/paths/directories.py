"""List the files that a pending move or deletion of a directory consists of."""

import os
from dataclasses import dataclass, field

from deskmate.changes.paths.overlay import States
from deskmate.errors import DeskmateError
from deskmate.formatting import format_size
from deskmate.project.paths import is_within
from deskmate.project.root import MAX_FILE_BYTES, Project

MAX_DIRECTORY_FILES = 500
USE_TREE_HINT = "Nothing was changed. The user can do this in the file tree."


@dataclass
class DirectoryContents:
    files: list[str] = field(default_factory=list)
    # Ignored entries and empty directories. A review cannot show them, so they stay where they are.
    skipped: list[str] = field(default_factory=list)


def list_directory_contents(project: Project, states: States, directory: str) -> DirectoryContents:
    """Raise if `directory` is over the limits, or holds anything that a pending change cannot represent."""
    if not directory:
        raise DeskmateError("The project root cannot be moved or deleted.")
    contents = DirectoryContents([p for p, state in states.items() if state and is_within(p, directory)])
    is_ignored, directories, size = project.is_ignored(directory, True), [directory], 0
    for parent in directories:
        if os.path.lexists(project.root / parent / ".git"):
            raise DeskmateError(f"{parent} is a git repository. {USE_TREE_HINT}")
        entries, count = project.list_first_children(parent, MAX_DIRECTORY_FILES + 1)
        if not entries and (project.root / parent).is_dir():
            contents.skipped.append(f"{parent}/")
        for entry in (entry for entry in entries if entry.path not in states):
            file = project.root / entry.path
            if entry.ignored and not is_ignored:
                contents.skipped.append(entry.path + "/" * entry.is_dir)
            elif file.is_symlink() or not (entry.is_dir or file.is_file()):
                raise DeskmateError(f"{entry.path} is a symbolic link or special file. {USE_TREE_HINT}")
            elif entry.is_dir:
                directories.append(entry.path)
            else:
                contents.files.append(entry.path)
                size += file.stat().st_size
        if max(count, len(contents.files), len(directories)) > MAX_DIRECTORY_FILES or size > MAX_FILE_BYTES:
            limits = f"{MAX_DIRECTORY_FILES} files or {format_size(MAX_FILE_BYTES)}"
            raise DeskmateError(f"{directory} holds more than {limits}. {USE_TREE_HINT}")
    if not contents.files:
        raise DeskmateError(f"{directory} holds no file that a review could show. {USE_TREE_HINT}")
    contents.files.sort()
    return contents
