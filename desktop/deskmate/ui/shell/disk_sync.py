"""Propagate file system changes to the file tree, viewer, git status and review."""

import asyncio
from collections import deque
from collections.abc import Mapping
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from deskmate.project.paths import get_parents
from deskmate.project.root import FileState, Project
from deskmate.project.watcher import DirectoryWatcher
from deskmate.ui.editor.file_viewer import FileViewer
from deskmate.ui.explorer.panel import ExplorerPanel
from deskmate.ui.explorer.tree import add_parent_statuses
from deskmate.ui.widgets import spawn_task
from deskmate.vcs.git import get_git_status

# A save produces several events and a build thousands.
DEBOUNCE_SECONDS = 0.05
GIT_INTERVAL_SECONDS = 1.0


class DiskSync(QObject):
    files_changed = Signal()
    # The branch, or a file with a pending change, changed on disk.
    bases_changed = Signal()
    branch_changed = Signal(str)

    def __init__(self, project: Project, files: ExplorerPanel, viewer: FileViewer) -> None:
        super().__init__(files)
        self._project, self._files, self._viewer = project, files, viewer
        self._loop = asyncio.get_running_loop()
        self._git_directory = project.find_git_directory()
        self._pending: Mapping[str, FileState | None] = {}
        self._events: deque[tuple[Path, bool]] = deque()
        self._is_all_stale = False
        self._sync_requested, self._git_stale = asyncio.Event(), asyncio.Event()
        self._watcher = DirectoryWatcher(self._queue_event)
        self._tasks = (spawn_task(self._run_sync_loop()), spawn_task(self._run_git_loop()))
        files.tree.expansion_changed.connect(self._sync_requested.set)
        viewer.tab_changed.connect(self._sync_requested.set)
        viewer.encoding_changed.connect(self.reload_all)
        self._sync_requested.set()

    def set_pending(self, states: Mapping[str, FileState | None]) -> None:
        before, self._pending = self._pending, states
        self._files.file_list.pending = {path: state is not None for path, state in states.items()}
        self._viewer.set_pending(states)
        # A path that is no longer pending may have been written to an unwatched directory.
        self._events.extend((self._project.root / path, True) for path in before.keys() - states.keys())
        self._sync_requested.set()

    def reload_all(self) -> None:
        """Reload everything displayed, to pick up changes in unwatched directories."""
        self._is_all_stale = True
        self._sync_requested.set()

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self._viewer.aclose()
        await asyncio.to_thread(self._watcher.close)

    def _queue_event(self, path: Path, listing_changed: bool) -> None:
        self._events.append((path, listing_changed))
        if not self._sync_requested.is_set():
            self._loop.call_soon_threadsafe(self._sync_requested.set)

    async def _run_sync_loop(self) -> None:
        while await self._sync_requested.wait():
            self._sync_requested.clear()
            # A new watch has missed earlier events.
            is_new = await asyncio.to_thread(self._watcher.set_directories, self._list_directories())
            reload_all, self._is_all_stale = self._is_all_stale or is_new, False
            await self._apply_changes(*await asyncio.to_thread(self._take_events), reload_all)
            await asyncio.sleep(DEBOUNCE_SECONDS)

    def _list_directories(self) -> list[Path]:
        root = self._project.root
        parents = [(root / path).parent for path in (*filter(None, [self._viewer.path]), *self._pending)]
        expanded = [root / path for path in reversed(self._files.tree.expanded_directories)]
        git = [self._git_directory, self._git_directory / "reftable"] if self._git_directory else []
        return [root, *git, *parents, *expanded]

    def _take_events(self) -> tuple[set[str], set[str]]:
        """Return the changed paths, and the subset that was created or deleted."""
        changed, listed = set(), set()
        for file, listing_changed in {self._events.popleft() for _ in range(len(self._events))}:
            if file.parent == self._git_directory:
                changed.update({".git/" + file.name} & {".git/HEAD", ".git/index"})
            elif file.parent.name == "reftable" and file.parent.parent == self._git_directory:
                changed.add(".git/HEAD")
            elif self._project.root in file.parents:
                changed.add(path := file.relative_to(self._project.root).as_posix())
                if listing_changed:
                    listed.add(path)
        return changed, listed

    async def _apply_changes(self, changed: set[str], listed: set[str], reload_all: bool) -> None:
        def is_affected(path: str) -> bool:
            return reload_all or not changed.isdisjoint((path, *get_parents(path)))

        tree = self._files.tree
        if is_affected(".git/HEAD") or any(map(is_affected, self._pending)):
            self.bases_changed.emit()
        if is_affected(self._viewer.path):
            self._viewer.reload()
        rules_changed = any(path.endswith((".gitignore", ".git/index")) for path in changed)
        if listed or rules_changed:
            self._files.file_list.invalidate()
        if changed or reload_all:
            self._git_stale.set()
            self.files_changed.emit()
        await tree.set_pending(self._files.file_list.pending)
        parents = {path.rpartition("/")[0] for path in listed} | listed
        await tree.reload(list(tree.expanded_directories) if reload_all or rules_changed else parents)

    async def _run_git_loop(self) -> None:
        while await self._git_stale.wait():
            self._git_stale.clear()
            previous, self._git_directory = self._git_directory, self._project.find_git_directory()
            if previous != self._git_directory:
                self._sync_requested.set()
            self.branch_changed.emit(await asyncio.to_thread(self._project.get_branch) or "")
            statuses = await asyncio.to_thread(self._read_git_statuses) if self._git_directory else {}
            self._files.tree.set_git(statuses)
            await asyncio.sleep(GIT_INTERVAL_SECONDS)

    def _read_git_statuses(self) -> dict[str, str]:
        return add_parent_statuses(get_git_status(self._project.root))
