"""Cached facts about a git work tree: its branch, its exclude settings and its tracked files."""

import os
import subprocess
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from deskmate.vcs.git import run_git

# One listing per work tree, with the version of the index that it was read from.
_tracked_paths_cache: dict[Path, tuple[object, list[str]]] = {}


@dataclass(frozen=True)
class Repository:
    """A snapshot: create a new instance to see later changes. git runs only after its files have changed."""

    work_tree: Path
    git_directory: Path

    def get_branch(self) -> str | None:
        """Return the branch, the abbreviated commit ID if HEAD is detached, or None if it is unreadable."""
        if tables := _read_text(self.git_directory / "reftable/tables.list"):  # HEAD is then a placeholder
            reference = self._query(tables, "symbolic-ref", "-q", "HEAD")
            head = reference or self._query(tables, "rev-parse", "HEAD")
        else:
            head = _read_text(self.git_directory / "HEAD").removeprefix("ref: ")
        head = head.strip().encode(errors="replace").decode()
        branch = head.removeprefix("refs/heads/") if head.startswith("refs/") else head[:10]
        return None if branch in ("", ".invalid") else branch

    @cached_property
    def exclude_files(self) -> tuple[Path, Path]:
        """The global excludes file and `info/exclude`, in ascending order of precedence."""
        configured = self._get_config("core.excludesFile", "path")
        global_file = self.work_tree / configured if configured else _get_user_config_directory() / "ignore"
        return global_file, self._common_directory / "info/exclude"

    @cached_property
    def ignores_case(self) -> bool:
        return self._get_config("core.ignoreCase", "bool") == "true"

    def is_tracked(self, path: str) -> bool:
        """Return whether the index has `path`, relative to `work_tree`, or any file below it."""
        index = bisect_left(self._tracked_paths, path)
        return self._tracked_paths[index : index + 1] == [path] or any(self.list_tracked_files(f"{path}/"))

    def list_tracked_files(self, prefix: str) -> Iterator[str]:
        paths = self._tracked_paths
        for index in range(bisect_left(paths, prefix), len(paths)):
            if not paths[index].startswith(prefix):
                break
            yield paths[index]

    @cached_property
    def _tracked_paths(self) -> list[str]:
        version = _get_version(self.git_directory / "index")
        cached = _tracked_paths_cache.get(self.work_tree)
        if cached is None or cached[0] != version:
            try:
                output = run_git(self.work_tree, "ls-files", "-z") if version else ""
            except subprocess.CalledProcessError:  # this git cannot read the repository
                output = ""
            except OSError, subprocess.TimeoutExpired:
                return []
            # A conflicted path is listed once per stage.
            cached = _tracked_paths_cache[self.work_tree] = version, sorted(set(output.split("\0")[:-1]))
        return cached[1]

    @cached_property
    def _common_directory(self) -> Path:
        """The main repository's git directory, which a linked work tree shares."""
        return self.git_directory / _read_text(self.git_directory / "commondir").strip()

    @cached_property
    def _config_version(self) -> tuple[object, ...]:
        files = (
            self._common_directory / "config",
            self.git_directory / "config.worktree",
            os.environ.get("GIT_CONFIG_GLOBAL") or Path.home() / ".gitconfig",
            _get_user_config_directory() / "config",
        )
        return tuple(map(_get_version, files))

    def _get_config(self, key: str, value_type: str) -> str:
        return self._query(self._config_version, "config", "-z", f"--type={value_type}", key).rstrip("\0")

    def _query(self, version: object, *arguments: str) -> str:
        try:
            return _run_cached_query(self.work_tree, version, arguments)
        except OSError, subprocess.TimeoutExpired:
            return ""


def find_repository(directory: Path) -> Repository | None:
    """Return the repository whose work tree is `directory` or its nearest ancestor."""
    return next(filter(None, map(open_repository, (directory, *directory.parents))), None)


def open_repository(work_tree: Path) -> Repository | None:
    marker = work_tree / ".git"
    if os.path.isdir(marker):
        return Repository(work_tree, marker)
    if target := _read_text(marker).removeprefix("gitdir:").strip():  # a linked work tree or a submodule
        return Repository(work_tree, work_tree / target)
    return None


@lru_cache(maxsize=1024)
def _run_cached_query(work_tree: Path, version: object, arguments: tuple[str, ...]) -> str:
    try:
        return run_git(work_tree, *arguments)
    except subprocess.CalledProcessError:  # the value is unset, or this git cannot read the repository
        return ""


def _get_user_config_directory() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")


def _get_version(file: Path | str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(file)
    except OSError, ValueError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _read_text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes()) if os.path.isfile(file) else ""  # a FIFO would block
    except OSError:
        return ""
