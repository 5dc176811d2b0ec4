"""A `PathOperation` as a rename: to its target, from a staged copy, or to a backup name."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
lazy import tarfile
lazy import unicodedata

from deskmate.changes.errors import ConflictError, WriteError
from deskmate.changes.journal.file_system import FSYNC_THREAD_COUNT, is_symlink_free, remove_file, sync_path
from deskmate.changes.paths import archive
from deskmate.changes.paths.path_operations import PathOperation
from deskmate.errors import DeskmateError
from deskmate.project.root import TEMPORARY_PREFIX


@dataclass(frozen=True)
class Rename:
    source: str | None
    target: str | None
    spare: str  # in the project root, which no other rename of the plan can move
    content: str | None  # the hash of the archive that is created, or that is expected to be deleted


class PathRenamer:
    def __init__(self, root: Path) -> None:
        self._root = root

    def check_operation(self, operation: PathOperation) -> None:
        source, target = operation.source, operation.target
        for path in filter(None, (source, target)):
            if not is_symlink_free(self._root, path):
                raise WriteError(f"{path} now leads through a symbolic link")
        if source and not os.path.lexists(self._root / source):
            raise WriteError(f"{source} no longer exists")
        if target and os.path.lexists(self._root / target) and not _is_same_name(source or "", target):
            raise WriteError(f"{target} already exists")

    def execute_operation(self, operation: PathOperation, rename: Rename) -> PathOperation:
        source, target, spare = operation.source, operation.target, self._root / rename.spare
        if source and not target:
            archive.check_archivable(self._root / source, source)
            (self._root / source).rename(spare)  # first, so that no later save is missing from the archive
            data = archive.create_archive(spare)
            if rename.content and archive.hash_archive(data) != rename.content:
                raise ConflictError([source], "Choose whether to keep or to overwrite those edits.")
            return replace(operation, archive=data)
        assert target
        if not source:
            origin = self._stage_archive(operation.archive or b"", spare)
        elif _is_same_name(source, target):
            origin = (self._root / source).rename(spare)  # the file system may consider the names equal
        else:
            origin = self._root / source
        if os.path.lexists(self._root / target):
            raise WriteError(f"{target} already exists")
        origin.rename(self._root / target)
        return operation

    def _stage_archive(self, data: bytes, spare: Path) -> Path:
        def rename_member(member: tarfile.TarInfo, _: str) -> tarfile.TarInfo:
            name, link = (
                spare.name + n.removeprefix(archive.ROOT_NAME) for n in (member.name, member.linkname)
            )
            return member.replace(name=name, linkname=link if member.islnk() else member.linkname)

        # Deskmate wrote the archive itself. The standard filters would alter modes and refuse links.
        with archive.open_archive(data) as opened:
            opened.extractall(self._root, filter=rename_member)
        files = [file for file, status in archive.walk_entries(spare) if stat.S_ISREG(status.st_mode)]
        with ThreadPoolExecutor(FSYNC_THREAD_COUNT) as pool:
            pool.map(sync_path, files)
        return spare

    def complete_renames(self, renames: list[Rename], is_committed: bool) -> None:
        for rename in reversed(renames):
            spare = self._root / rename.spare
            if not is_committed and all(
                is_symlink_free(self._root, path) for path in (rename.source, rename.target) if path
            ):
                self._roll_back_rename(rename)
            if is_committed or not rename.source:
                with suppress(OSError):  # a remnant is ignored, and must not block later writes
                    _remove_tree(spare)

    def _roll_back_rename(self, rename: Rename) -> None:
        """Preserve whatever the user has created or edited since the interruption."""
        spare = self._root / rename.spare
        source, target = (self._root / (path or rename.spare) for path in (rename.source, rename.target))
        if rename.source and os.path.lexists(spare):
            if os.path.lexists(source):
                source = source.with_name(f"recovered-{rename.spare.removeprefix(TEMPORARY_PREFIX)}")
            source.parent.mkdir(parents=True, exist_ok=True)
            spare.rename(source)
        elif os.path.lexists(target) and not os.path.lexists(source):
            if not rename.source:
                try:
                    archive.check_archivable(target, "")
                    if archive.hash_archive(archive.create_archive(target)) != rename.content:
                        return
                except OSError, DeskmateError:
                    return
            if source.parent.is_dir():
                target.rename(source)


def _remove_tree(root: Path) -> None:
    """Remove a file, link or directory tree, including read-only directories."""
    if root.is_symlink():
        root.unlink()
    elif root.is_dir():
        with suppress(PermissionError):
            root.chmod(stat.S_IRWXU)
        for child in list(root.iterdir()):
            _remove_tree(child)
        root.rmdir()
    else:
        remove_file(root)


def _is_same_name(first: str, second: str) -> bool:
    return len({unicodedata.normalize("NFD", path).casefold() for path in (first, second)}) == 1
