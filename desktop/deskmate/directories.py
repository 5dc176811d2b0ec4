"""The directories of Deskmate's resources and data."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path
lazy import hashlib

import platformdirs

from deskmate.errors import DeskmateError

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent
# A wheel holds the resources inside the package; a checkout holds them at its top.
RESOURCES = _PACKAGE_DIRECTORY / "resources"
if not RESOURCES.is_dir():
    RESOURCES = _PACKAGE_DIRECTORY.parents[1] / "resources"


def get_data_home() -> Path:
    """Create and return the data directory, accessible only to its owner."""
    configured = os.environ.get("DESKMATE_HOME") or platformdirs.user_data_dir("deskmate", appauthor=False)
    home = Path(configured).expanduser().resolve()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if sys.platform != "win32" and (status := home.stat()).st_mode & 0o077:
        if status.st_uid != os.geteuid() or status.st_mode & stat.S_ISVTX:
            raise DeskmateError(
                f"The data directory {home} is shared with other users, who could read your sessions. "
                "Set DESKMATE_HOME to a directory that you own, or to a new one."
            )
        with suppress(PermissionError):  # FAT and some network file systems have no modes
            home.chmod(stat.S_IMODE(status.st_mode) & ~0o077)
    return home


def get_project_data(root: Path) -> Path:
    """Create and return the data directory of the project at `root`."""
    directory = get_data_home() / "projects" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def get_session_data(session_id: str) -> Path:
    """Return the directory of a session's run layer and images. Deleting the session removes it."""
    return get_data_home() / "sessions" / session_id
