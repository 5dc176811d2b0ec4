"""Plan the content of the mirror: the files on disk, plus the pending changes, minus the secrets."""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from deskmate.directories import get_data_home
from deskmate.errors import DeskmateError
from deskmate.execution.file_tree import DIRECTORY, FileStat, FileStats, Scanner, stat_path
from deskmate.execution.limits import MB
from deskmate.execution.mirror.ignored import IgnoreMatcher, is_package_path
from deskmate.execution.mirror.repositories import GitView, build_git_view
from deskmate.execution.mirror.secret_files import VCS_DIRECTORIES, SecretFinder
from deskmate.formatting import format_size
from deskmate.project.paths import get_parents
from deskmate.project.root import MAX_FILE_BYTES, FileState, Project

# Entry count and bytes. A small ignored directory is mirrored, so that a run can delete it.
MAX_MIRRORED_DIRECTORY = 5000, 200 * MB
MAX_MIRRORED_PACKAGES = 500, 20 * MB
MAX_COPY = 150_000, 2000 * MB
MAX_PROJECT = 500_000, 16_000 * MB

GIT_OBJECTS = "/run/deskmate/git"  # the mount point of the real object directories
_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache")  # a run creates its own
_BARE_FILES = ("HEAD", "packed-refs", "shallow")
PLACEHOLDER = b"A file that is too large to copy is mounted here.\n"
SYMLINK: FileStat = (stat.S_IFLNK, 0, 0, 0)


class MountStrategy(Enum):
    """How an ignored directory is provided to the run."""

    MIRRORED = auto()
    COPIED = auto()  # mirrored, with cached listings of its package directories
    OVERLAY = auto()  # under an overlay mount
    READ_ONLY_BIND = auto()  # without a sandbox, a link to the installed packages
    OMITTED = auto()  # without a sandbox, a link would let the run modify the user's data


@dataclass
class MirrorPlan:
    pending: Mapping[str, FileState | None]
    entries: FileStats = field(default_factory=dict)  # the whole content of the mirror
    generated: dict[str, FileState] = field(default_factory=dict)  # the entries that do not come from disk
    overlaid: list[str] = field(default_factory=list)
    bound: list[str] = field(default_factory=list)
    omitted: list[str] = field(default_factory=list)
    hidden: FileStats = field(default_factory=dict)  # secret files and VCS directories
    hidden_by_content: list[str] = field(default_factory=list)  # those in the mirror with ordinary names
    git_objects: list[Path] = field(default_factory=list)  # the real directories, by mount index
    hidden_repositories: dict[str, str] = field(default_factory=dict)  # the reason, by work tree
    git_views: list[GitView] = field(default_factory=list)
    started_ns: int = field(default_factory=time.time_ns)

    def add_file(self, path: str, state: FileState) -> None:
        digest = int.from_bytes(hashlib.blake2b(state.data, digest_size=16).digest())
        self.entries.update(dict.fromkeys(get_parents(path), DIRECTORY))
        self.entries[path] = (stat.S_IFREG | state.mode, len(state.data), digest, 0)
        self.generated[path] = state

    def link_objects(self, view: GitView, isolated: bool) -> dict[str, bytes]:
        """Return the files of `view`, with the real object directory as an alternate."""
        if not (view.repository and view.files):
            return {}
        objects = f"{GIT_OBJECTS}/{len(self.git_objects)}" if isolated else view.repository.objects
        self.git_objects.append(view.repository.objects)
        return view.files | {"objects/info/alternates": os.fsencode(objects) + b"\n"}


class MirrorPlanner:
    def __init__(self, project: Project, isolated: bool, supports_overlay: Callable[[Path], bool]) -> None:
        self._project = project
        self._isolated = isolated
        self._supports_overlay = supports_overlay
        self._strategies: dict[str, MountStrategy] = {}
        self._copied: tuple[str, ...] = ()
        self._secret_finder = SecretFinder(project.root)

    def is_listing_cacheable(self, directory: str) -> bool:
        """Installers add and remove files, which changes the stat of their directory."""
        return directory.startswith(self._copied) and is_package_path(directory)

    def build_plan(
        self, pending: Mapping[str, FileState | None], git_timeout_seconds: float | None = None
    ) -> MirrorPlan:
        """`git_timeout_seconds` limits the scan of git histories. With None, the run gets no repository."""
        plan, root = MirrorPlan(pending), self._project.root
        ignored, data = IgnoreMatcher(root), get_data_home()
        own_data = data.relative_to(root).as_posix() if root in data.parents else ""
        markers: list[str] = []
        paths_by_strategy = {
            MountStrategy.OVERLAY: plan.overlaid,
            MountStrategy.READ_ONLY_BIND: plan.bound,
            MountStrategy.OMITTED: plan.omitted,
        }

        def should_enter(directory: str) -> bool:
            parent, _, name = directory.rpartition("/")
            if name == ".git":
                markers.append(directory)
            is_cache = name in _CACHES and not is_package_path(directory)
            if name in VCS_DIRECTORIES or is_cache or directory == own_data:
                return False
            if not (parent and ignored(parent, True)) and ignored(directory, True):
                strategy = self._strategies.get(directory, MountStrategy.MIRRORED)
                if strategy is MountStrategy.MIRRORED:  # a small directory may have grown
                    strategy = self._strategies[directory] = self._select_strategy(directory, own_data)
                if strategy in paths_by_strategy:
                    paths_by_strategy[strategy].append(directory)
                    return False
            return True

        plan.entries = Scanner(root).scan(should_enter)
        for path in [path for path in plan.entries if f"/{path}".endswith("/.git")]:  # gitfiles and links
            markers.append(path)
            del plan.entries[path]
        self._hide_secrets(plan)
        if git_timeout_seconds is not None:
            self._add_repositories(plan, markers, time.monotonic() + git_timeout_seconds)
        self._add_mount_points(plan, ignored)
        mounted = tuple(f"{directory}/" for directory in plan.overlaid + plan.bound)
        for path, state in sorted(pending.items(), key=lambda item: item[1] is not None):  # deletions first
            if state is None:
                plan.entries.pop(path, None)
            elif not path.startswith(mounted):
                plan.add_file(path, state)
        return plan

    def _select_strategy(self, directory: str, own_data: str) -> MountStrategy:
        full_path = self._project.root / directory
        has_packages = full_path.name == "node_modules" or os.path.exists(full_path / "pyvenv.cfg")
        limits = MAX_MIRRORED_PACKAGES if has_packages else MAX_MIRRORED_DIRECTORY
        if own_data.startswith(f"{directory}/") or _is_within_limits(full_path, limits):
            return MountStrategy.MIRRORED
        if self._isolated and self._supports_overlay(full_path):
            return MountStrategy.OVERLAY
        if _is_within_limits(full_path, MAX_COPY):
            self._copied += (f"{directory}/",)
            return MountStrategy.COPIED
        return MountStrategy.READ_ONLY_BIND if self._isolated or has_packages else MountStrategy.OMITTED

    def _hide_secrets(self, plan: MirrorPlan) -> None:
        secrets = self._secret_finder.filter_secrets(plan.entries)
        for directory in plan.overlaid + plan.bound if self._isolated else ():
            secrets |= self._secret_finder.scan_directory(directory)
        for path in secrets.keys() - self._project.allowed_secrets:
            plan.hidden[path] = secrets[path]
            if plan.entries.pop(path, None) and not self._project.is_secret(path):
                plan.hidden_by_content.append(path)

    def _add_mount_points(self, plan: MirrorPlan, ignored: IgnoreMatcher) -> None:
        """Add a mount point or a link for each path that is too large to copy."""
        for path in [path for path, entry in plan.entries.items() if entry[1] > MAX_FILE_BYTES]:
            writable = not self._isolated or ignored(path)
            if not writable or plan.entries[path][1] > MAX_COPY[1]:
                (plan.bound if self._isolated else plan.omitted).append(path)
        for path in plan.omitted:
            plan.entries.pop(path, None)
        for path in plan.overlaid + plan.bound:
            if not self._isolated:
                plan.entries[path] = SYMLINK
            elif path in plan.entries:
                plan.add_file(path, FileState(PLACEHOLDER))
            else:
                plan.entries[path] = DIRECTORY
        max_entries, max_bytes = MAX_PROJECT
        if len(plan.entries) > max_entries or sum(entry[1] for entry in plan.entries.values()) > max_bytes:
            raise DeskmateError(
                f"A run works on a copy of the project, which may hold at most {max_entries:,} files and "
                f"{format_size(max_bytes)}. List large data folders in .gitignore, or open a smaller folder."
            )

    def _add_repositories(self, plan: MirrorPlan, markers: list[str], deadline: float) -> None:
        root, secret_paths = self._project.root, list(plan.hidden)

        def build_view(directory: str, *, bare: bool = False) -> GitView:
            view = build_git_view(self._project, root / directory, secret_paths, deadline, bare=bare)
            if view.hidden_reason:
                plan.hidden_repositories[directory] = view.hidden_reason
            return view

        for prefix in [path.removesuffix("HEAD") for path in plan.entries if f"/{path}".endswith("/HEAD")]:
            # A bare repository consists of ordinary project files, so it is hidden file by file.
            if plan.entries.get(f"{prefix}objects") == plan.entries.get(f"{prefix}refs") == DIRECTORY:
                view = build_view(prefix, bare=True)
                for path in [path for path in plan.entries if path.startswith(prefix)]:
                    name = path.removeprefix(prefix)
                    is_safe = view.files and (name.startswith(("objects/", "refs/")) or name in _BARE_FILES)
                    if not is_safe and plan.entries[path] != DIRECTORY:
                        plan.hidden[path] = plan.entries.pop(path)
        for marker in markers:
            plan.git_views.append(view := build_view(marker.removesuffix(".git")))
            for path, data in plan.link_objects(view, self._isolated).items():
                plan.add_file(f"{marker}/{path}", FileState(data))


def _is_within_limits(directory: Path, limits: tuple[int, int]) -> bool:
    """Return whether a tree is within `limits`, an entry count and a size. Stops at the first excess."""
    entries, size = limits
    for parent, directories, files in os.walk(directory):
        entries -= len(directories) + len(files)
        if entries >= 0:
            size -= sum((stat_path(f"{parent}/{name}") or DIRECTORY)[1] for name in files)
        if entries < 0 or size < 0:
            return False
    return True
