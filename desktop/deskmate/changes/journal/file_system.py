"""File system calls that both kinds of write share."""

import os
import stat
import sys
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path

from deskmate.changes.errors import WriteError

FSYNC_THREAD_COUNT = 16  # concurrent fsync calls share one disk flush


@contextmanager
def translate_os_error(path: str) -> Generator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(f"{path} cannot be written: {error.strerror}") from error


def remove_file(file: Path) -> None:
    if os.path.lexists(file):
        if sys.platform == "win32":
            file.chmod(stat.S_IWRITE)
        file.unlink()


def sync_path(path: Path) -> None:
    with suppress(OSError):  # Windows cannot open a directory
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def is_symlink_free(root: Path, path: str) -> bool:
    directory = (root / path).parent
    return Path(os.path.realpath(directory)) == directory
