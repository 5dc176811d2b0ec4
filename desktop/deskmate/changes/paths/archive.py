"""Serialize a file, symbolic link or directory tree as a tar archive, so that its deletion can be undone."""

import hashlib
import io
import os
import stat
import sys
import time
from collections.abc import Iterator
from pathlib import Path
lazy import tarfile

from deskmate.errors import DeskmateError
from deskmate.formatting import format_size

MAX_ARCHIVE_BYTES = 100 * 10**6
MAX_ARCHIVE_ENTRIES = 10_000
ROOT_NAME = "root"  # the top-level member, whose own name is recorded elsewhere


def walk_entries(root: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield `root` and everything below it, parents first. Symbolic links are not followed."""
    status = root.lstat()
    yield root, status
    if stat.S_ISDIR(status.st_mode) and not root.is_junction():
        with os.scandir(root) as entries:
            for entry in entries:
                yield from walk_entries(Path(entry.path))


def check_archivable(root: Path, path: str) -> None:
    """Raise unless `root`, displayed as `path`, is within the limits and can be removed completely."""
    size = 0
    for count, (file, status) in enumerate(walk_entries(root), 1):
        size += status.st_size if stat.S_ISREG(status.st_mode) else 0
        if count > MAX_ARCHIVE_ENTRIES or size > MAX_ARCHIVE_BYTES:
            raise DeskmateError(
                f"{path} exceeds the undo limit of {MAX_ARCHIVE_ENTRIES:,} entries or "
                f"{format_size(MAX_ARCHIVE_BYTES)}, so nothing was deleted. Use your file manager."
            )
        if stat.S_ISDIR(status.st_mode):
            is_foreign = sys.platform != "win32" and status.st_uid != os.geteuid()
            if os.path.ismount(file) or file.is_junction() or (is_foreign and not os.access(file, os.W_OK)):
                raise DeskmateError(
                    f"{Path(path, file.relative_to(root)).as_posix()} is a mount point or belongs to "
                    "another user, so nothing was deleted."
                )


def create_archive(root: Path) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.add(root, ROOT_NAME)
    return buffer.getvalue()


def create_empty_archive(names: list[str], is_directory: bool, umask: int) -> bytes:
    """Return the archive of an empty file or directory. It is nested at `names` below the root, if any."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for depth in range(len(names) + 1):
            member = tarfile.TarInfo("/".join([ROOT_NAME, *names[:depth]]))
            is_file = depth == len(names) and not is_directory
            member.type = tarfile.REGTYPE if is_file else tarfile.DIRTYPE
            member.mode, member.mtime = (0o666 if is_file else 0o777) & ~umask, time.time()
            archive.addfile(member)
    return buffer.getvalue()


def open_archive(data: bytes) -> tarfile.TarFile:
    return tarfile.open(fileobj=io.BytesIO(data), mode="r:", errorlevel=1)


def read_member(archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    """Return the content of a file, the target of a symbolic link, or nothing."""
    file = archive.extractfile(member) if member.isreg() or member.islnk() else None
    return file.read() if file else os.fsencode(member.linkname)


def hash_archive(data: bytes) -> str:
    """Hash the names, types and contents. Times, owners and modes are excluded."""
    with open_archive(data) as archive:
        members = sorted(
            (
                member.name,
                member.isdir(),
                member.issym(),
                hashlib.sha256(read_member(archive, member)).digest(),
            )
            for member in archive.getmembers()
        )
    return hashlib.sha256(ascii(members).encode()).hexdigest()
