"""Scan and modify directory trees that executed code may have changed. Symbolic links are not followed."""

import contextlib
import os
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

type FileStat = tuple[int, int, int, int]  # mode, size, mtime, ctime
type FileStats = dict[str, FileStat]
DIRECTORY: FileStat = (stat.S_IFDIR, 0, 0, 0)

_SECOND = 1_000_000_000


def stat_path(path: Path | str) -> FileStat | None:
    try:
        return _convert_stat(os.lstat(path))
    except OSError:
        return None


def _convert_stat(status: os.stat_result) -> FileStat:
    mode = status.st_mode
    if sys.platform == "win32":  # a junction is a link, and the executable bit is a guess from the name
        mode = stat.S_IFLNK if status.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT else mode & ~0o111
    return mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_file(file_stat: FileStat | None) -> bool:
    return file_stat is not None and stat.S_ISREG(file_stat[0])


def diff_stats(before: FileStats, after: FileStats) -> dict[str, FileStat | None]:
    """Return the new and changed entries of `after`, and None for each deleted path."""
    changed: dict[str, FileStat | None] = {p: entry for p, entry in after.items() if before.get(p) != entry}
    if len(before) + sum(path not in before for path in changed) > len(after):
        changed |= dict.fromkeys(before.keys() - after.keys())
    return changed


def wait_for_clock_tick(file_stats: Iterable[FileStat]) -> None:
    """Wait for the file system's clock to advance, so that any later write changes `file_stats`."""
    time.sleep(max(map(_get_time_to_next_tick, file_stats), default=0) / _SECOND)


def has_coarse_timestamp(file_stat: FileStat) -> bool:
    return not _get_change_time(file_stat) % _SECOND


def _get_change_time(file_stat: FileStat) -> int:
    return file_stat[2] if os.name == "nt" else file_stat[3]


def _get_time_to_next_tick(file_stat: FileStat) -> int:
    resolution_ns = 2 * _SECOND if has_coarse_timestamp(file_stat) else _SECOND // 60
    return min(resolution_ns, max(0, _get_change_time(file_stat) + resolution_ns - time.time_ns()))


class Scanner:
    """Lists a tree. The listing of a directory that `is_cacheable` is reused until its own stat changes."""

    def __init__(
        self,
        root: Path,
        *,
        fix_permissions: bool = False,
        is_cacheable: Callable[[str], bool] = lambda directory: False,
        file_filter: Callable[[str], bool] | None = None,
    ) -> None:
        self._root = f"{root}/"
        self._fix_permissions = fix_permissions
        self._is_cacheable = is_cacheable
        self._file_filter = file_filter
        self._listings: dict[str, tuple[FileStat, FileStats, list[str]]] = {}

    def scan(self, should_enter: Callable[[str], bool] = lambda directory: True, top: str = "") -> FileStats:
        stats: FileStats = {}
        directories = [top]
        for directory in directories:
            files, subdirectories = self._list_directory(directory)
            stats.update(files)
            for subdirectory in filter(should_enter, subdirectories):
                stats[subdirectory] = DIRECTORY
                directories.append(subdirectory)
        return stats

    def _list_directory(self, directory: str) -> tuple[FileStats, list[str]]:
        is_cacheable, full_path = self._is_cacheable(directory), self._root + directory
        file_stat = stat_path(full_path) if is_cacheable or self._fix_permissions else None
        if is_cacheable and (cached := self._listings.get(directory)) and cached[0] == file_stat:
            return cached[1:]
        if self._fix_permissions and file_stat and file_stat[0] & stat.S_IRWXU != stat.S_IRWXU:
            os.chmod(full_path, file_stat[0] | stat.S_IRWXU)
        is_stable = is_cacheable and file_stat and not _get_time_to_next_tick(file_stat)
        files, subdirectories, prefix, file_filter = {}, [], directory and directory + "/", self._file_filter
        with contextlib.suppress(OSError), _open_directory(full_path) as entries:
            for entry in entries:
                path = prefix + entry.name
                if file_filter and not entry.is_dir(follow_symlinks=False) and not file_filter(path):
                    continue
                try:
                    entry_stat = _convert_stat(entry.stat(follow_symlinks=False))
                except OSError:
                    continue  # deleted since it was listed
                if stat.S_ISDIR(entry_stat[0]):
                    subdirectories.append(path)
                else:
                    files[path] = entry_stat
        if file_stat and is_stable:
            self._listings[directory] = file_stat, files, subdirectories
        return files, subdirectories


@contextlib.contextmanager
def _open_directory(directory: str) -> Iterator[Iterable[os.DirEntry[str]]]:
    """List through a descriptor where supported, which saves a path resolution for each stat."""
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY) if os.scandir in os.supports_fd else None
    try:
        with os.scandir(directory if descriptor is None else descriptor) as entries:
            yield entries
    finally:
        if descriptor is not None:
            os.close(descriptor)


def remove_path(path: Path | str) -> None:
    """Delete a file or a tree, regardless of its depth and permissions."""
    directories, queue = [], [os.fspath(path)]
    for current in queue:
        if (file_stat := stat_path(current)) is None:
            continue
        if stat.S_ISDIR(file_stat[0]):
            os.chmod(current, stat.S_IRWXU)
            directories.append(current)
            queue.extend(os.path.join(current, name) for name in os.listdir(current))
        else:
            if os.name == "nt" and is_file(file_stat):
                os.chmod(current, stat.S_IWRITE)
            os.unlink(current)
    for directory in reversed(directories):
        os.rmdir(directory)


def make_directory(root: Path, path: str) -> Path:
    """Create the directory `path` and its parents under `root`, replacing any link or file."""
    for name in filter(None, path.split("/")):
        root = root / name
        file_stat = stat_path(root)
        if file_stat is None or not stat.S_ISDIR(file_stat[0]):
            remove_path(root)
            root.mkdir()
        elif file_stat[0] & stat.S_IRWXU != stat.S_IRWXU:
            root.chmod(file_stat[0] | stat.S_IRWXU)
    return root


def prepare_path(root: Path, path: str) -> Path:
    """Delete `root / path`, ensure that its parents are real directories, and return it."""
    directory, _, name = path.rpartition("/")
    target = make_directory(root, directory) / name
    remove_path(target)
    return target


def force_read(file: Path) -> bytes:
    """Read a regular file of a mirror or layer, restoring its read permission if necessary."""
    if not os.access(file, os.R_OK):
        file.chmod(file.stat().st_mode | stat.S_IRUSR)
    return file.read_bytes()
