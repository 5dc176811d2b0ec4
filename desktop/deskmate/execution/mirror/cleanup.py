"""Delete unused mirrors and private layers. Both can be recreated."""

import contextlib
import time
from pathlib import Path

lazy from filelock import FileLock, Timeout

from deskmate.directories import get_data_home
from deskmate.execution.file_tree import Scanner, remove_path, stat_path

RETENTION_DAYS = 14
MAX_LAYERS = 20
_IN_USE_SECONDS = 3600  # longer than any run


def make_deletable(layer: Path) -> None:
    """Restore the permissions of read-only directories, which would survive the session's deletion."""
    Scanner(layer, fix_permissions=True, file_filter=lambda path: False).scan()


def remove_unused_data() -> None:
    now, home = time.time(), get_data_home()
    oldest = now - RETENTION_DAYS * 24 * 3600
    layers = [(entry[2] / 1e9, path) for path in home.glob("sessions/*/layer") if (entry := stat_path(path))]
    for rank, (used, layer) in enumerate(sorted(layers, reverse=True)):
        if used < oldest or (rank >= MAX_LAYERS and used < now - _IN_USE_SECONDS):
            remove_path(layer)
    for state in list(home.glob("projects/*/mirrors/*/state")):
        if state.stat().st_mtime < oldest:
            with contextlib.suppress(Timeout), FileLock(f"{state.parent}.lock", timeout=0):
                remove_path(state.parent)
