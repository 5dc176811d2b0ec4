"""Normalize the paths in tool arguments, and suggest an existing path when one is not found."""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager

lazy from rapidfuzz import fuzz, process

from deskmate.changes.workspace import Workspace
from deskmate.errors import DeskmateError
from deskmate.project.root import OutsideProjectError, SecretFileError


def normalize_path(workspace: Workspace, path: str) -> str:
    """Strip quotes and invented prefixes from `path`, unless a file has exactly that name."""
    if _exists(workspace, path):
        return path
    cleaned = path.strip().strip("'\"`").replace("\\", "/")
    if _exists(workspace, cleaned) or (os.path.isabs(cleaned) and os.path.lexists(cleaned)):
        return cleaned
    name, bare = workspace.project.root.name, cleaned.removeprefix("@").removeprefix("/")
    candidates, fallback = [bare, bare.removeprefix(f"{name}/")], cleaned
    if bare.rstrip("/") == name:
        candidates.append(".")
    parent, separator, relative = f"{posixpath.normpath(cleaned)}/".partition(f"/{name}/")
    if separator and parent.startswith(("/", "~")) and not os.path.lexists(f"{parent}/{name}"):
        # The model has invented a project root, such as /home/user/NAME.
        fallback = relative.rstrip("/") or "."
        candidates = [fallback, f"{name}/{fallback}"]
    elif cleaned.startswith("~/"):
        return os.path.expanduser(cleaned)  # rejected later, instead of creating a directory "~"
    matches = [option for option in candidates if option and _exists(workspace, option)]
    is_outside = os.path.isabs(cleaned) and os.path.lexists(posixpath.dirname(cleaned))
    if not is_outside and not _exists(workspace, cleaned.partition("/")[0] or "/"):  # may be a new file
        matches += [
            option for option in candidates if "/" in option and _exists(workspace, posixpath.dirname(option))
        ]
    return matches[0] if matches else fallback


def parse_location(workspace: Workspace, path: str) -> tuple[str, int | None, int | None]:
    """Parse `a.py:5-9`, the format of search results, into a normalized path and a line range."""
    match = re.fullmatch(r"(.+):(\d{1,9})(?:-(\d{1,9}))?", path)
    if not match or _exists(workspace, path):
        return normalize_path(workspace, path), None, None
    return normalize_path(workspace, match[1]), int(match[2]), int(match[3]) if match[3] else None


@contextmanager
def suggest_path_on_error(workspace: Workspace, path: str, is_new: bool = False) -> Iterator[None]:
    """If `path` does not exist, append similar paths to the message of a DeskmateError."""
    try:
        yield
    except SecretFileError:
        raise
    except DeskmateError as error:
        if is_new and isinstance(error, OutsideProjectError):
            raise DeskmateError(f'{error} For example: "{os.path.basename(path) or "notes.txt"}".') from None
        if is_new or _exists(workspace, path):
            raise
        raise DeskmateError(f"{error} {_build_path_hint(workspace, path)}") from None


def _build_path_hint(workspace: Workspace, path: str) -> str:
    files = workspace.files()
    names = [file.rpartition("/")[2] for file in files]
    matches = process.extract(path.rpartition("/")[2], names, scorer=fuzz.ratio, score_cutoff=70, limit=20)
    ranked = sorted(matches, key=lambda match: (-match[1], -fuzz.ratio(path, files[match[2]])))
    if suggestions := [files[index] for _, score, index in ranked[:3] if score == ranked[0][1]]:
        return f"Did you mean {' or '.join(suggestions)}?"
    root_entries = [
        entry.name + "/" * entry.is_dir for entry in workspace.list_children() if not entry.ignored
    ]
    return f'The project folder is "." and holds: {" ".join(root_entries[:20]) or "nothing yet"}'


def _exists(workspace: Workspace, path: str) -> bool:
    try:
        resolved = workspace.project.resolve(path)
    except DeskmateError:
        return False
    return resolved in workspace.revision.states or os.path.lexists(workspace.project.root / resolved)
