"""Reattach what is stored about a project after its directory was renamed or moved."""

import json
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from deskmate.directories import get_project_data
from deskmate.errors import DeskmateError
from deskmate.storage.database import Database, sanitize_text
from deskmate.storage.sessions import Sessions

# GLOB patterns. Any other key stays with the old path: trust, secret files and remote indexing are
# grants for one directory, and so is a key added later unless it is listed here.
_PORTABLE_SETTINGS = (
    "auto_checks",
    "checks",
    "critic_model",
    "draft.*",
    "environment",
    "layout",
    "reflect",
    "session",
    "state:*",
    "tabs",
    "unsaved:*",
)
GRANTS_NOTE = (
    "Trust in the project's assistants, allowed secret files and remote indexing are not carried over."
)


@dataclass(frozen=True)
class MissingProject:
    path: str
    session_count: int


def is_project_missing(stored_path: str) -> bool:
    """True if no directory is at `stored_path`, or a symbolic link has replaced it."""
    path = str(_decode_path(stored_path))
    try:
        return os.path.realpath(path, strict=True) != path or not os.path.isdir(path)
    except OSError as error:  # a directory that cannot be inspected may still exist
        return isinstance(error, FileNotFoundError | NotADirectoryError)


def list_missing_projects(db: Database) -> list[MissingProject]:
    """Return the projects with sessions or undo history whose directory is missing, latest first."""
    rows = db.read(
        "SELECT project, sum(is_session) FROM ("
        " SELECT project, 1 AS is_session, updated FROM session WHERE coalesce(head, revision) NOT NULL"
        " UNION ALL SELECT project, 0, time FROM accepted"
        ") GROUP BY project ORDER BY max(updated) DESC"
    )
    return [MissingProject(*row) for row in rows if is_project_missing(row[0])]


def reattach_project(db: Database, old_path: str, root: Path) -> None:
    """Move the sessions, undo history and portable settings of `old_path` to `root`.

    A non-empty setting of `root` takes precedence.
    """
    new_path, sessions = sanitize_text(str(root)), Sessions(db)
    if not is_project_missing(old_path):
        raise DeskmateError(f"The project {old_path} still exists, so it cannot be reattached to {root}.")
    with db.write():
        for (session_id,) in db.read("SELECT id FROM session WHERE project = ?", old_path):
            sessions.acquire_lock(session_id).release()  # raises if a window still has the old path open
        old_file = get_project_data(_decode_path(old_path)) / "encodings.json"
        new_file = get_project_data(root) / "encodings.json"
        if old_file.exists() and not new_file.exists():
            shutil.copyfile(old_file, new_file)
        for table in ("session", "accepted", "journal"):
            db.execute(f"UPDATE OR IGNORE {table} SET project = ? WHERE project = ?", (new_path, old_path))
        condition = "scope = ? AND key = 'environment'"
        for (value,) in db.read(f"SELECT value FROM setting WHERE {condition}", old_path):
            with suppress(TypeError, ValueError):  # it is unset, or outside the project
                environment = json.dumps(str(root / Path(json.loads(value)).relative_to(old_path)))
                db.execute(f"UPDATE setting SET value = ? WHERE {condition}", (environment, old_path))
        for pattern in _PORTABLE_SETTINGS:
            sql = """DELETE FROM setting WHERE scope = ? AND key GLOB ? AND value IN ('""', '[]', 'null')"""
            db.execute(sql, (new_path, pattern))
            sql = "UPDATE OR IGNORE setting SET scope = ? WHERE scope = ? AND key GLOB ?"
            db.execute(sql, (new_path, old_path, pattern))


def _decode_path(stored_path: str) -> Path:
    """Reverse `sanitize_text`, which escapes the bytes of a name that is not valid UTF-8."""
    return Path(re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda match: chr(int(match[1], 16)), stored_path))
