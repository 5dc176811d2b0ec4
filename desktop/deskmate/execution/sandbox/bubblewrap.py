"""The bubblewrap sandbox: its mounts, namespaces and socket restrictions."""

import itertools
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
lazy import pwd

from deskmate.directories import get_data_home
from deskmate.errors import DeskmateError
from deskmate.execution.file_tree import is_file, make_directory, prepare_path, stat_path
from deskmate.execution.sandbox import landlock
from deskmate.execution.sandbox.overlay import Overlay, probe_overlay, wrap_with_overlays
from deskmate.execution.sandbox.sockets import build_socket_filter, list_host_sockets
from deskmate.programs import find_program

_ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--as-pid-1")
_LANDLOCK_SCRIPT = Path("/run/deskmate/landlock.py")
_PRIVATE_ROOT_DIRECTORIES = ("dev", "proc", "run", "tmp", "home", "root")


def find_sandbox_problem() -> str | None:
    """Return why runs cannot be isolated, with the remedy, or None if they can."""
    if sys.platform != "linux":
        return "There is no sandbox on this system, so code runs on a copy of the project, not isolated."
    if not (bwrap := find_program("bwrap")):
        return "bubblewrap is not installed, so code is not isolated. Install the package bubblewrap."
    return _probe_sandbox(bwrap)


@cache
def supports_overlay(directory: Path) -> bool:
    # The mounting namespace maps only this user, so it could not write to another owner's files.
    status = directory.stat()
    is_owner = (status.st_uid, status.st_gid) == (os.getuid(), os.getgid())
    return is_owner and probe_overlay(directory, command=_build_probe_command(_find_bwrap()))


def _find_bwrap() -> str:
    if not (bwrap := find_program("bwrap")):
        raise DeskmateError("bwrap is no longer on PATH, so the sandbox cannot start.")
    return bwrap


def _build_probe_command(bwrap: str) -> list[str]:
    mounts = ("--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev")
    return [bwrap, *_ISOLATION, *mounts, "/bin/sh", "-c", ":"]


@cache
def _probe_sandbox(bwrap: str) -> str | None:
    try:
        result = subprocess.run(
            _build_probe_command(bwrap), capture_output=True, text=True, errors="replace", timeout=20
        )
        message = result.returncode and (result.stderr.strip() or f"exit code {result.returncode}")
    except (OSError, subprocess.TimeoutExpired) as error:
        message = str(error)
    if not message:
        return None
    return f"bubblewrap cannot start, so code is not isolated. Are user namespaces turned off? ({message})"


@dataclass(frozen=True)
class _Mount:
    source: Path | None  # None for an empty directory
    writable: bool = False


@dataclass
class Sandbox:
    """Initially the host's file system, read-only, with temporary and home directories from `layer`."""

    layer: Path
    network: bool
    overlays: list[Overlay] = field(default_factory=list)
    homes: dict[Path, Path] = field(default_factory=dict)  # the private directory that replaces each
    _mounts: dict[Path, _Mount] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.home = Path(os.path.realpath(Path.home()))
        for top in Path("/").iterdir():
            if top.name not in _PRIVATE_ROOT_DIRECTORIES and not top.is_symlink() and os.access(top, os.R_OK):
                self.bind_read_only(top)
        self.mask_path(Path(os.path.realpath("/home")))
        # Java takes the home directory from the passwd entry, not from HOME.
        account = Path(os.path.realpath(os.path.expanduser(f"~{_get_user_name()}")))
        for home, name in {account: "account", self.home: "home"}.items():
            if home != Path("/") and os.path.isdir(home):
                self.homes[home] = make_directory(self.layer, name)
                self.bind_writable(self.homes[home], home)
        for name, target in (("tmp", "/tmp"), ("tmp", "/var/tmp"), ("shm", "/dev/shm")):
            if os.path.isdir(target):
                self.bind_writable(make_directory(self.layer, name), Path(os.path.realpath(target)))
        if self.network:
            self.expose_path(Path("/etc/resolv.conf"))  # often a link into /run

    def bind_read_only(self, source: Path, target: Path | None = None) -> None:
        self._mounts[target or source] = _Mount(source)

    def bind_writable(self, source: Path, target: Path) -> None:
        self._mounts[target] = _Mount(source, writable=True)

    def add_overlay(self, overlay: Overlay) -> None:
        self.overlays.append(overlay)
        self.bind_writable(overlay.merged, overlay.lower)

    def list_mount_points(self) -> list[Path]:
        return list(self._mounts)

    def mask_path(self, target: Path) -> None:
        """Mask a host file or directory at every mount point that exposes it."""
        for top, mount in list(self._mounts.items()):
            if mount.source and not mount.writable and _is_within(target, mount.source):
                mount_point = top / target.relative_to(mount.source)
                if mount_point == top or (
                    mount_point not in self._mounts and self._find_parent_mount(mount_point)[0] == top
                ):
                    self._mounts[mount_point] = _Mount(None if target.is_dir() else Path(os.devnull))

    def expose_path(self, target: Path, *, exclude: Path | None = None) -> None:
        """Mount a host path read-only if it is below a masked directory. Never covers a private one."""
        if not os.path.exists(target):
            return
        real = Path(os.path.realpath(target))
        for path in itertools.filterfalse(self.is_visible, dict.fromkeys((real, target))):
            covers_private = any(m.writable and _is_within(other, path) for other, m in self._mounts.items())
            linked = os.path.islink(Path(*path.parts[:2]))  # like /bin, which the sandbox has too
            if not (covers_private or linked or (exclude and _is_within(path, exclude))):
                self.bind_read_only(real, path)

    def build_command(self, inner: Sequence[str], directory: Path) -> list[str]:
        # The shell is init: when it exits, Linux kills all other processes before bubblewrap returns.
        inner = ["/bin/sh", "-c", '"$@"; exit $?', "sh", *inner]
        python = Path(os.path.realpath(sys.executable))
        if use_landlock := landlock.is_supported():
            for path in (python, Path(sys.base_prefix, sys.platlibdir)):
                self.expose_path(path)
            self.bind_read_only(Path(landlock.__file__), _LANDLOCK_SCRIPT)
        for target in (get_data_home(), *list_host_sockets()):
            self.mask_path(target)
        if use_landlock := use_landlock and self.is_visible(python):
            inner = [str(python), "-I", "-S", str(_LANDLOCK_SCRIPT), *inner]
        arguments = [_find_bwrap(), *_ISOLATION, "--proc", "/proc", "--dev", "/dev", "--dir", "/run"]
        if self.overlays:  # they were mounted as the root of an outer namespace
            arguments += ["--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid())]
        for top in Path("/").iterdir():
            if top.is_symlink():
                arguments += ["--symlink", os.readlink(top), str(top)]
        read_only = ["/", "/dev"]
        for target, mount in sorted(self._mounts.items()):
            self._make_mount_point(target, mount)
            if mount.source:
                arguments += ["--bind" if mount.writable else "--ro-bind", str(mount.source), str(target)]
            else:
                arguments += ["--tmpfs", str(target)]
                read_only.append(str(target))
        arguments += [argument for target in read_only for argument in ("--remount-ro", target)]
        if self.network:
            arguments.append("--share-net")
            if not use_landlock:
                (rules := self.layer / "seccomp").write_bytes(build_socket_filter())
                arguments += ["--setenv", "DESKMATE_NO_UNIX_SOCKETS", "1", "--seccomp", "9"]
                arguments = ["/bin/sh", "-c", 'exec "$@" 9<"$0"', str(rules), *arguments]
        arguments += ["--chdir", str(directory), *inner]
        return wrap_with_overlays(self.overlays, arguments)

    def _find_parent_mount(self, target: Path) -> tuple[Path, _Mount | None]:
        parent = next((directory for directory in target.parents if directory in self._mounts), target)
        return parent, None if parent == target else self._mounts[parent]

    def is_visible(self, target: Path) -> bool:
        mount = self._mounts.get(target) or self._find_parent_mount(target)[1]
        return bool(mount and mount.source and not mount.writable)

    def _make_mount_point(self, target: Path, mount: _Mount) -> None:
        """An earlier run may have left a link there, which bubblewrap would follow on the host."""
        parent, parent_mount = self._find_parent_mount(target)
        if not (parent_mount and parent_mount.source and parent_mount.writable):
            return
        path = target.relative_to(parent).as_posix()
        if mount.source is None or mount.source.is_dir():
            make_directory(parent_mount.source, path)
        elif not is_file(
            stat_path(make_directory(parent_mount.source, path.rpartition("/")[0]) / target.name)
        ):
            prepare_path(parent_mount.source, path).touch()


def _get_user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return ""


def _is_within(path: Path, directory: Path) -> bool:
    return f"{path}/".startswith(f"{directory}/") or directory == Path("/")
