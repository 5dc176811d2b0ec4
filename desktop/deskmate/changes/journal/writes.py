"""The steps of a write of file contents.

New contents are staged next to their targets. Each old file is then hard-linked to a backup name, and the
staged file is renamed over it.
"""

import os
import secrets
import shutil
import stat
import sys
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
lazy import fcntl

from deskmate.changes.disk import get_affected_directories, list_files_under, read_disk_state
from deskmate.changes.errors import WriteError
from deskmate.changes.journal.file_system import is_symlink_free, remove_file
from deskmate.changes.revision import FileChange
from deskmate.project.paths import get_parents
from deskmate.project.root import TEMPORARY_PREFIX, FileState, Project
from deskmate.storage.contents import hash_content


@dataclass(frozen=True)
class Step:
    path: str
    spare: str  # the staged file is spare + ".new", and the backup is spare + ".old"
    existed: bool
    content: str | None  # the hash of the new content; None deletes


@dataclass(frozen=True)
class Plan:
    steps: list[Step]
    before: dict[str, int]  # the affected directories that exist, with their modes
    wanted: dict[str, int]  # the directories that must exist afterwards, even if empty; a stored key


class FileWriter:
    def __init__(self, project: Project) -> None:
        self._project, self._root = project, project.root

    def check_writable(
        self, change: FileChange, parts: Mapping[str, FileChange], forced_paths: Collection[str]
    ) -> str | None:
        path, file = change.path, self._root / change.path
        if change.before:
            becomes_writable = change.after is not None and change.after.mode & stat.S_IWUSR
            if change.before.mode & stat.S_IWUSR:
                if not os.access(file, os.W_OK):
                    return f"{path} is read-only"
            elif not becomes_writable and path not in forced_paths:
                return f"{path} is read-only"
            return f"{path} is locked by another program" if _is_locked(file) else None
        if file.is_dir() and any(child not in parts for child in list_files_under(self._project, path)):
            return f"{path} is a folder that still holds files"
        for parent in get_parents(path):
            if parent in parts:
                return f"{parent} is a file, so it cannot hold {path}" if parts[parent].after else None
            if (self._root / parent).is_file():
                return f"{parent} is a file, so it cannot hold {path}"
        return None

    def create_plan(self, parts: Mapping[str, FileChange], directories: Mapping[str, int]) -> Plan:
        token, steps = secrets.token_hex(6), []
        affected = get_affected_directories(parts)
        existing = [path for path in affected if (self._root / path).is_dir()]
        before = {path: stat.S_IMODE((self._root / path).stat().st_mode) for path in existing}
        # Deletions come first: they may free the name of a new file or directory.
        for number, change in enumerate(sorted(parts.values(), key=lambda part: part.after is not None)):
            parents = get_parents(change.path)
            replaced = max((depth for depth, parent in enumerate(parents, 1) if parent in parts), default=0)
            prefix = next((f"{directory}/" for directory in parents[replaced:] if directory in before), "")
            content = hash_content(change.after.data) if change.after else None
            spare = f"{prefix}{TEMPORARY_PREFIX}{token}-{number}"
            steps.append(Step(change.path, spare, change.before is not None, content))
        return Plan(steps, before, {path: mode for path, mode in directories.items() if path in affected})

    def stage_file(self, step: Step, state: FileState) -> None:
        target, new = self._root / step.path, self._get_spare_path(step, ".new")
        with open(new, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(state.data)
            file.flush()
            os.fsync(file.fileno())
        # Some file systems have no owners or modes, and only root may change the owner.
        if step.existed and sys.platform != "win32":
            old = target.stat()
            with suppress(OSError):
                os.chown(new, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
            with suppress(OSError):
                shutil.copystat(target, new)  # for extended attributes and access lists
            os.utime(new)
        with suppress(PermissionError):
            new.chmod(state.mode)

    def swap_file(self, step: Step, change: FileChange, plan: Plan) -> None:
        target, old = self._root / step.path, self._get_spare_path(step, ".old")
        if read_disk_state(self._project, step.path) != change.before:
            raise WriteError(f"{step.path} changed on disk just now")
        if step.content is None:
            target.rename(old)
            return
        if step.existed:
            try:
                os.link(target, old)  # so that the path always exists
            except OSError:
                target.rename(old)
        elif target.is_dir():
            _remove_empty_tree(target)
        self._create_directories(get_parents(step.path), plan.wanted)
        self._get_spare_path(step, ".new").replace(target)

    def roll_forward(self, steps: list[Step], directories: Mapping[str, int]) -> None:
        for step in steps:
            remove_file(self._get_spare_path(step, ".old"))
        self._remove_empty_directories([step for step in steps if step.content is None], directories)
        self._create_directories(directories, directories)

    def roll_back(self, steps: list[Step], before: Mapping[str, int]) -> None:
        for step in steps:
            remove_file(self._get_spare_path(step, ".new"))
            if not step.existed and self._has_new_content(step):
                remove_file(self._root / step.path)
        self._remove_empty_directories([step for step in steps if not step.existed], before)
        self._create_directories(before, before)
        for step in steps:
            target, old = self._root / step.path, self._get_spare_path(step, ".old")
            if old.exists():
                # Preserve a file that the user has edited since the interruption.
                if not os.path.lexists(target) or self._has_new_content(step):
                    old.replace(target)
                remove_file(old)

    def _has_new_content(self, step: Step) -> bool:
        target = self._root / step.path
        return target.is_file() and hash_content(target.read_bytes()) == step.content

    def _create_directories(self, directories: Iterable[str], modes: Mapping[str, int]) -> None:
        for directory in sorted(directories):
            target = self._root / directory
            if (
                is_symlink_free(self._root, directory)
                and not os.path.lexists(target)
                and target.parent.is_dir()
            ):
                target.mkdir()
                if directory in modes:
                    target.chmod(modes[directory])

    def _remove_empty_directories(self, steps: list[Step], kept: Collection[str]) -> None:
        for directory in sorted({f for step in steps for f in get_parents(step.path)}, reverse=True):
            if directory not in kept:
                with suppress(OSError):
                    (self._root / directory).rmdir()

    def _get_spare_path(self, step: Step, suffix: str) -> Path:
        return self._root / (step.spare + suffix)


def _is_locked(file: Path) -> bool:
    if sys.platform == "win32":
        return False  # on Windows, renaming a locked file fails by itself
    with file.open("rb") as opened:
        try:
            fcntl.flock(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
            fcntl.lockf(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:  # any other error means that the file system has no locks
            return isinstance(error, BlockingIOError | PermissionError)
    return False


def _remove_empty_tree(directory: Path) -> None:
    for child, _, _ in os.walk(directory, topdown=False):
        os.rmdir(child)
