"""A private, writable overlay mount on a large directory, which avoids copying it.

Bubblewrap has overlay mounts only from 0.11 on, but Linux has let a user namespace make them since 5.11.
So they are mounted first, in a namespace of their own, and bubblewrap binds the result.
"""

import hashlib
import os
import shlex
import stat
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from deskmate.directories import get_data_home
from deskmate.execution.file_tree import (
    DIRECTORY,
    FileStat,
    FileStats,
    Scanner,
    diff_stats,
    make_directory,
    prepare_path,
    remove_path,
    stat_path,
)
from deskmate.programs import find_program
from deskmate.project.root import FileState

# Without `volatile`, every run would end by flushing the whole disk.
_MOUNT_OPTIONS = "-n -t overlay -o userxattr,volatile,lowerdir=patch:base:real,upperdir=upper,workdir=work"


class Overlay:
    def __init__(self, layer: Path, real: Path) -> None:
        self.lower = real
        self.directory = layer / "overlays" / hashlib.sha256(os.fsencode(real)).hexdigest()[:16]
        self.upper = self.directory / "upper"  # holds the writes of runs
        self.merged = self.directory / "view"

    def prepare_mount(self, states: Mapping[str, FileState | None], base: Path | None = None) -> None:
        """`states` replaces files, and None hides one. `base` is another overlay's upper directory."""
        self.directory.mkdir(parents=True, exist_ok=True)
        patched = Scanner(self.directory / "patch").scan().keys() | states.keys()
        for name in ("work", "patch", "base", "real"):
            remove_path(self.directory / name)
        for name in ("work", "patch", "upper", "view", "empty"):
            make_directory(self.directory, name)
        (self.directory / "real").symlink_to(self.lower)  # avoids escaping commas and colons for mount
        (self.directory / "base").symlink_to(base or "empty")
        for path, state in states.items():
            file = prepare_path(self.directory, f"patch/{path}")
            if state is None:
                os.mknod(file, stat.S_IFCHR)  # a whiteout
            else:
                file.write_bytes(state.data)
                file.chmod(state.mode)
        self._before = Scanner(self.upper, fix_permissions=True).scan()
        for path, entry in list(self._before.items()):
            if entry != DIRECTORY and (path in patched or self._is_outdated(path, entry)):
                remove_path(self.upper / path)
                del self._before[path]

    def scan_changes(self) -> dict[str, FileStat | None]:
        """Return the entries written since `prepare_mount`, and None for each deleted path."""
        changed = diff_stats(self._before, Scanner(self.upper, fix_permissions=True).scan())
        return {path: None if s and stat.S_ISCHR(s[0]) else s for path, s in changed.items()}

    def list_files(self) -> FileStats:
        """Return what earlier runs have written."""
        return self._before

    def _is_outdated(self, path: str, entry: FileStat) -> bool:
        real = stat_path(f"{self.lower}/{path}")
        return real is not None and real[3] > entry[3]


def wrap_with_overlays(overlays: Sequence[Overlay], command: Sequence[str]) -> list[str]:
    """Return a command that mounts `overlays` in a new mount namespace, then executes `command`."""
    if not overlays:
        return list(command)
    # These run outside the sandbox, and the run's PATH starts with the project's own programs.
    mount, unshare = find_program("mount"), find_program("unshare")
    if not (mount and unshare):
        raise FileNotFoundError("mount or unshare is not on PATH.")
    mount_line = f"{shlex.quote(mount)} {_MOUNT_OPTIONS} overlay view"
    mounts = " && ".join(f"cd {shlex.quote(str(overlay.directory))} && {mount_line}" for overlay in overlays)
    script = f'({mounts}) && exec "$@"'
    return [unshare, "--user", "--map-root-user", "--mount", "/bin/sh", "-c", script, "sh", *command]


def probe_overlay(real: Path, command: Sequence[str]) -> bool:
    """Return whether an overlay can be mounted on `real`, and `command` then succeeds."""
    layer = Path(tempfile.mkdtemp(dir=get_data_home(), prefix="probe-"))
    try:
        overlay = Overlay(layer, real)
        overlay.prepare_mount({"hidden": None})
        result = subprocess.run(wrap_with_overlays([overlay], command), capture_output=True, timeout=20)
        return result.returncode == 0
    except OSError, subprocess.TimeoutExpired:
        return False
    finally:
        remove_path(layer)
