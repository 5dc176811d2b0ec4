"""The copy of the project that runs work on.

A project's sessions share one mirror, so only the first run copies every file. Writes to ignored paths are
private to a session, and are stashed in its layer while another session holds the mirror.
"""

import contextlib
import itertools
import marshal
import os
import shutil
import stat
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal
from weakref import WeakValueDictionary

lazy from filelock import FileLock, Timeout

from deskmate.directories import get_project_data, get_session_data
from deskmate.errors import DeskmateError
from deskmate.execution.file_tree import (
    DIRECTORY,
    FileStat,
    FileStats,
    Scanner,
    diff_stats,
    force_read,
    has_coarse_timestamp,
    is_file,
    make_directory,
    prepare_path,
    remove_path,
    stat_path,
    wait_for_clock_tick,
)
from deskmate.execution.mirror.ignored import is_package_path
from deskmate.execution.mirror.planner import SYMLINK, MirrorPlan
from deskmate.execution.mirror.relocation import embeds_project_path, relocate_content, relocate_link

_SLOT_OWNERS: WeakValueDictionary[Path, Mirror] = WeakValueDictionary()


def get_layer_directory(session_id: str) -> Path:
    return get_session_data(session_id) / "layer"


class Mirror:
    """Hold `lock` during use. Another session of this process may take the slot of an unlocked mirror."""

    def __init__(
        self,
        root: Path,
        session_id: str,
        kind: Literal["sandbox", "copy", "testing"],
        is_cacheable: Callable[[str], bool],
    ) -> None:
        self.lock = threading.Lock()
        self._project_root = root
        self._session_id = session_id
        self._kind, self._isolated = kind, kind != "copy"
        self._is_cacheable = is_cacheable
        self._slot_lock: contextlib.ExitStack | None = None
        self._sources: FileStats = {}  # the stat of each entry's source, when it was copied
        self._copied: FileStats = {}  # the stat of its copy at that time
        self._private: set[str] = set()

    def acquire_slot(self) -> None:
        if self._slot_lock:
            return
        self._slot_lock = self._lock_slot()
        self.root = make_directory(self._slot, f"tree/{self._project_root.name or 'project'}")
        state: Any = _read_state(self._slot / "state") or ("", {}, {}, set())
        owner, self._sources, self._copied, self._private = state
        if owner:  # that session crashed
            self._stash_private_files(owner)
        self._restore_private_files()
        self._save_state(self._session_id)
        self._scanner = Scanner(self.root, fix_permissions=True, is_cacheable=self._is_cacheable)
        self._current = self._scan_tree(self._scanner)
        self._dirty = set(diff_stats(self._copied, self._current))

    def release_slot(self) -> None:
        """Remove this session's files from the mirror, and unlock the slot."""
        if self._slot_lock:
            with self._slot_lock:
                self._slot_lock = None
                del _SLOT_OWNERS[self._slot]
                if self._slot.exists():
                    self._stash_private_files(self._session_id)
                    self._save_state("")
                    if not self._slot.name.endswith("-0"):  # an extra slot, for concurrent sessions
                        remove_path(self._slot)

    def sync_files(self, plan: MirrorPlan, stop: threading.Event) -> None:
        """Make the mirror hold the entries of `plan`, and this session's private files."""
        expected, current, private = plan.entries, self._current, self._private
        outdated = diff_stats(self._sources, expected)
        private -= outdated.keys()  # a change on disk overrides the private version
        touched = (outdated.keys() | self._dirty) - private
        for path in sorted(touched - expected.keys(), reverse=True):
            self._remove_entry(path)
        to_copy = sorted(touched & expected.keys())
        wait_for_clock_tick(expected[path] for path in to_copy)
        ready: set[str] = set()
        for path in to_copy:
            if stop.is_set():
                raise DeskmateError("The run was stopped before it began.")
            if (directory := path.rpartition("/")[0]) not in ready:
                make_directory(self.root, directory)
                ready.add(directory)
            self._copy_entry(path, plan)
        self._dirty -= touched
        if len(touched) > 100:  # copying a few files again after a crash is cheaper than saving the state
            self._save_state(self._session_id)
        # With finer timestamps, the clock advances before the run has started.
        wait_for_clock_tick(filter(has_coarse_timestamp, (current[p] for p in to_copy if p in current)))

    def scan_changes(self) -> dict[str, FileStat | None]:
        """Return the entries that have changed since `sync_files`."""
        before, self._current = self._current, self._scan_tree(self._scanner)
        changed = diff_stats(before, self._current)
        self._dirty.update(changed)
        return changed

    def mark_private(self, paths: Iterable[str]) -> None:
        if new := set(paths) - self._private:
            self._private |= new
            self._save_state(self._session_id)

    def unmark_private(self, predicate: Callable[[str], bool]) -> None:
        self._private = {path for path in self._private if not predicate(path)}

    def list_private_files(self) -> FileStats:
        return {path: self._current[path] for path in self._private & self._current.keys()}

    def copy_private_files(self, root: Path) -> None:
        """Apply this session's private writes and deletions to another mirror's `root`."""
        for path in sorted(self._private):
            if (entry := self._current.get(path)) == DIRECTORY:
                make_directory(root, path)
            elif entry and (is_file(entry) or stat.S_ISLNK(entry[0])):
                shutil.copy2(self.root / path, prepare_path(root, path), follow_symlinks=False)
            elif os.path.realpath(parent := (root / path).parent) == str(parent):
                remove_path(root / path)

    def get_private_file(self, path: str) -> Path | None:
        return self.root / path if path in self._private and is_file(self._current.get(path)) else None

    def _scan_tree(self, scanner: Scanner) -> FileStats:
        def should_enter(directory: str) -> bool:
            if directory.rpartition("/")[2] != "__pycache__" or is_package_path(directory):
                return True
            remove_path(self.root / directory)  # would stay valid after a same-size edit in the same second
            return False

        return scanner.scan(should_enter)

    def _remove_entry(self, path: str) -> None:
        self._sources.pop(path, None)
        self._copied.pop(path, None)
        if self._current.get(path) == DIRECTORY:
            with contextlib.suppress(OSError):  # fails if it holds private files
                os.rmdir(self.root / path)
                del self._current[path]
        elif self._current.pop(path, None):
            remove_path(self.root / path)

    def _copy_entry(self, path: str, plan: MirrorPlan) -> None:
        source, real, copy = plan.entries[path], f"{self._project_root}/{path}", f"{self.root}/{path}"
        try:
            if source == DIRECTORY:
                make_directory(self.root, path)
            elif is_file(source):
                self._copy_file(path, source, plan)
            else:
                remove_path(copy)
                if source == SYMLINK:
                    os.symlink(real, copy)
                elif stat.S_ISLNK(source[0]):
                    target = os.readlink(real) if self._isolated else relocate_link(self._project_root, path)
                    os.symlink(target, copy)
        except FileNotFoundError, PermissionError:
            remove_path(copy)  # deleted since planning, or unreadable
        self._sources[path] = source
        if entry := DIRECTORY if source == DIRECTORY else stat_path(copy):
            self._copied[path] = self._current[path] = entry
        else:
            self._copied.pop(path, None)
            self._current.pop(path, None)

    def _copy_file(self, path: str, source: FileStat, plan: MirrorPlan) -> None:
        real, copy = f"{self._project_root}/{path}", f"{self.root}/{path}"
        mode, old = stat.S_IMODE(source[0]) & 0o777, stat_path(copy)
        data = plan.generated[path].data if path in plan.generated else None
        if data is None and not self._isolated and embeds_project_path(self._project_root, path, source):
            data = relocate_content(Path(real).read_bytes(), self._project_root, self.root)
        if old and is_file(old) and os.stat(copy).st_nlink == 1 and _has_same_content(Path(copy), data, real):
            os.chmod(copy, mode)
            return
        remove_path(copy)
        if data is None:
            shutil.copyfile(real, copy)
        else:
            Path(copy).write_bytes(data)
        os.chmod(copy, mode)
        # A file that reverts to older content needs a new mtime, for make and Maven.
        if old is None and path not in plan.generated:
            os.utime(copy, ns=(source[2], source[2]))

    def _lock_slot(self) -> contextlib.ExitStack:
        directory = make_directory(get_project_data(self._project_root), "mirrors")
        for number in itertools.count():
            self._slot = directory / f"{self._kind}-{number}"
            if (owner := _SLOT_OWNERS.get(self._slot)) and owner.lock.acquire(blocking=False):
                try:
                    owner.release_slot()
                finally:
                    owner.lock.release()
            with contextlib.suppress(Timeout):
                slot_lock = contextlib.ExitStack()
                slot_lock.enter_context(FileLock(f"{self._slot}.lock", timeout=0, thread_local=False))
                break
        self._slot.mkdir(exist_ok=True)
        _SLOT_OWNERS[self._slot] = self
        return slot_lock

    def _stash_private_files(self, session_id: str) -> None:
        """Move a session's private files to its layer, and delete its pending changes and other writes."""
        self._current = self._scan_tree(Scanner(self.root, fix_permissions=True))
        changed = diff_stats(self._copied, self._current).keys()
        # Edits below a cached listing are detected only now.
        private = self._private | set(filter(is_package_path, changed))
        if private and (layer := get_layer_directory(session_id)).is_dir():
            for path in sorted(private & self._current.keys()):
                if self._current[path] == DIRECTORY:
                    make_directory(layer, f"parked/{path}")
                else:
                    os.rename(self.root / path, prepare_path(layer, f"parked/{path}"))
            _write_state(layer / "parked.state", {path: self._sources.get(path) for path in private})
        generated = {path for path, source in self._sources.items() if is_file(source) and not source[3]}
        for path in sorted(changed | private | generated, reverse=True):
            self._remove_entry(path)
        self._private = set()

    def _restore_private_files(self) -> None:
        layer = get_layer_directory(self._session_id)
        if not (sources := _read_state(layer / "parked.state")):
            return
        stashed = Scanner(layer / "parked", fix_permissions=True).scan()
        for path, source in sorted(sources.items()):
            if stashed.get(path) == DIRECTORY:
                make_directory(self.root, path)
            elif path in stashed:
                os.rename(layer / "parked" / path, prepare_path(self.root, path))
            elif os.path.realpath(parent := (self.root / path).parent) == str(parent):
                remove_path(self.root / path)  # a run deleted it
            self._sources.pop(path, None)
            self._sources.update({path: source} if source else {})
        self._private = set(sources)
        remove_path(layer / "parked.state")
        remove_path(layer / "parked")

    def _save_state(self, owner: str) -> None:
        _write_state(self._slot / "state", (owner, self._sources, self._copied, self._private))


def _has_same_content(copy: Path, data: bytes | None, real: str) -> bool:
    if copy.stat().st_size != (os.path.getsize(real) if data is None else len(data)):
        return False
    return force_read(copy) == (Path(real).read_bytes() if data is None else data)


def _write_state(file: Path, value: Any) -> None:
    file.with_suffix(".new").write_bytes(marshal.dumps(value))
    file.with_suffix(".new").replace(file)


def _read_state(file: Path) -> Any:
    try:
        return marshal.loads(file.read_bytes())
    except OSError, EOFError, ValueError, TypeError:
        return None  # without a state, every file is compared
