"""The project's file tree. A directory is read only when it is expanded."""

import asyncio
import json
from collections.abc import Iterable, Mapping

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QApplication, QHeaderView, QTreeWidget, QTreeWidgetItem
lazy from PySide6.QtCore import QMimeData
lazy from PySide6.QtGui import QDrag, QDragEnterEvent, QDragMoveEvent, QDropEvent, QKeyEvent

from deskmate.control_characters import escape_controls
from deskmate.errors import DeskmateError
from deskmate.project.paths import get_parents, is_within
from deskmate.project.root import DirectoryEntry, Project
from deskmate.ui import theme
from deskmate.ui.widgets import escape_tooltip, spawn_task

PAGE_SIZE = 300
_PATHS_MIME_TYPE = "application/x-deskmate-paths"
_AUTO_EXPAND_MILLISECONDS = 700
_GIT_STYLES = {
    "modified": ("M", "warning"),
    "added": ("A", "success"),
    "untracked": ("U", "success"),
    "deleted": ("D", "danger"),
    "conflicted": ("!", "danger"),
    "has changes": ("", "warning"),
}


def add_parent_statuses(statuses: Mapping[str, str]) -> dict[str, str]:
    """Return the git `statuses`, plus "has changes" for each parent directory."""
    return {parent: "has changes" for path in statuses for parent in get_parents(path)} | dict(statuses)


class _Item(QTreeWidgetItem):
    def __init__(self, entry: DirectoryEntry) -> None:
        super().__init__([escape_controls(entry.name)])
        self.entry = entry
        self.style_key: object = None
        self.setTextAlignment(1, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        if entry.is_dir:
            self.setChildIndicatorPolicy(QTreeWidgetItem.ChildIndicatorPolicy.ShowIndicator)
        else:
            self.setFlags(self.flags() & ~Qt.ItemFlag.ItemIsDropEnabled)


def _get_directory(item: QTreeWidgetItem | None) -> str:
    """Return the directory that `item` is, or is in."""
    if item is None:
        return ""
    return item.entry.path if isinstance(item, _Item) and item.entry.is_dir else _get_directory(item.parent())


class FileTree(QTreeWidget):
    opened = Signal(object)
    listed = Signal()
    expansion_changed = Signal()
    rename_requested = Signal()
    dropped = Signal(object, object)  # the dragged paths and the target directory

    def __init__(self, project: Project) -> None:
        super().__init__(columnCount=2)
        self._project = project
        self.items: dict[str, _Item] = {}
        # Maps each expanded directory to the maximum number of entries displayed.
        self.expanded_directories = {"": PAGE_SIZE}
        self._git: Mapping[str, str] = {}
        self._pending: Mapping[str, bool] = {}
        self._pending_directories: set[str] = set()
        self._load_lock = asyncio.Lock()
        self.setAccessibleName("Project files")
        self.setUniformRowHeights(True)
        self.setHeaderHidden(True)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.header().setMinimumSectionSize(0)
        self.setExpandsOnDoubleClick(False)
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        self.setDragDropMode(QTreeWidget.DragDropMode.DragDrop)
        self.setAutoExpandDelay(_AUTO_EXPAND_MILLISECONDS)
        self.itemClicked.connect(self._handle_click)
        self.itemExpanded.connect(self._handle_expand)
        self.itemCollapsed.connect(self._handle_collapse)
        theme.changed.connect(self._update_styles)
        self._update_styles()

    @property
    def current(self) -> DirectoryEntry | None:
        item = self.currentItem()
        return item.entry if isinstance(item, _Item) else None

    @property
    def selected_paths(self) -> list[str]:
        return sorted(item.entry.path for item in self.selectedItems() if isinstance(item, _Item))

    @property
    def current_directory(self) -> str:
        """The selected directory, that of the selected file, or the project root."""
        return _get_directory(self.currentItem()) if self.selected_paths else ""

    def set_git(self, statuses: Mapping[str, str]) -> None:
        self._git = statuses
        self._update_styles()

    async def set_pending(self, pending: Mapping[str, bool]) -> None:
        """`pending` maps each path with a pending change to whether the file would exist."""
        changed = {path for path, _ in pending.items() ^ self._pending.items()}
        self._pending = pending
        self._pending_directories = {parent for path in pending for parent in get_parents(path)}
        await self.reload({parent for path in changed for parent in ("", *get_parents(path))})
        self._update_styles()

    async def reload(self, directories: Iterable[str], *, check_ignored: bool = True) -> None:
        """Reload those `directories` that are expanded."""
        async with self._load_lock:
            for directory in sorted(directories):
                if directory in self.expanded_directories:
                    entries, count = await asyncio.to_thread(self._list_directory, directory, check_ignored)
                    if directory in self.expanded_directories:
                        self._update_children(directory, entries, count)
        self.listed.emit()

    async def expand_directories(self, directories: Iterable[str]) -> None:
        for directory in sorted(directories):
            if (item := self.items.get(directory)) and directory not in self.expanded_directories:
                self.expanded_directories[directory] = PAGE_SIZE
                item.setExpanded(True)
                await self.reload([directory])
        self.expansion_changed.emit()

    async def select_path(self, path: str) -> None:
        await self.expand_directories(get_parents(path)[::-1])
        if item := self.items.get(path):
            self.clearSelection()
            self.setCurrentItem(item)
            item.setSelected(True)

    def create_drag_data(self) -> QMimeData:
        data = QMimeData()
        data.setData(_PATHS_MIME_TYPE, json.dumps([str(self._project.root), self.selected_paths]).encode())
        return data

    def startDrag(self, supportedActions: Qt.DropAction) -> None:
        # The base class would remove the dragged rows itself, whatever happens on disk.
        drag = QDrag(self)
        drag.setMimeData(self.create_drag_data())
        drag.exec(Qt.DropAction.MoveAction)

    def mimeTypes(self) -> list[str]:
        return [_PATHS_MIME_TYPE]

    def supportedDropActions(self) -> Qt.DropAction:
        return Qt.DropAction.MoveAction

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        super().dragEnterEvent(event)
        event.setAccepted(bool(self._read_dragged_paths(event)))

    def dragMoveEvent(self, event: QDragMoveEvent) -> None:
        super().dragMoveEvent(event)  # scrolls, expands and draws the indicator
        event.setAccepted(self._find_drop_directory(event) is not None)

    def dropEvent(self, event: QDropEvent) -> None:
        self.stopAutoScroll()
        self.setState(QTreeWidget.State.NoState)
        self.viewport().update()
        if (directory := self._find_drop_directory(event)) is not None:
            event.accept()
            self.dropped.emit(self._read_dragged_paths(event), directory)

    def event(self, event: QEvent) -> bool:
        # Elsewhere in the window, F2 renames the session.
        is_override = event.type() == QEvent.Type.ShortcutOverride
        if (
            is_override
            and isinstance(event, QKeyEvent)
            and event.key() == Qt.Key.Key_F2
            and self.selected_paths
        ):
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and (item := self.currentItem()):
            self._activate_item(item)
        elif event.key() == Qt.Key.Key_F2:
            self.rename_requested.emit()
        else:
            super().keyPressEvent(event)

    def _read_dragged_paths(self, event: QDropEvent) -> list[str]:
        """Return nothing for a drag from another project or program."""
        data = bytes(event.mimeData().data(_PATHS_MIME_TYPE).data())
        root, paths = json.loads(data) if data else (None, [])
        return paths if root == str(self._project.root) else []

    def _find_drop_directory(self, event: QDropEvent) -> str | None:
        paths, directory = (
            self._read_dragged_paths(event),
            _get_directory(self.itemAt(event.position().toPoint())),
        )
        is_move = any(path.rpartition("/")[0] != directory for path in paths)
        return directory if is_move and not any(is_within(directory, path) for path in paths) else None

    def _handle_click(self, item: QTreeWidgetItem) -> None:
        modifiers = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier
        if not QApplication.keyboardModifiers() & modifiers:  # those only change the selection
            self._activate_item(item)

    def _activate_item(self, item: QTreeWidgetItem) -> None:
        if not isinstance(item, _Item):
            parent = item.parent()
            directory = parent.entry.path if isinstance(parent, _Item) else ""
            self.expanded_directories[directory] += PAGE_SIZE
            spawn_task(self.reload([directory]), self)
        elif item.entry.is_dir:
            item.setExpanded(not item.isExpanded())
        else:
            self.opened.emit(item.entry.path)

    def _handle_expand(self, item: _Item) -> None:
        self._style_item(item)
        if item.entry.path not in self.expanded_directories:
            spawn_task(self.expand_directories([item.entry.path]), self)

    def _handle_collapse(self, item: _Item) -> None:
        self._style_item(item)
        self.expanded_directories.pop(item.entry.path, None)
        for child in item.takeChildren():
            self._unregister_item(child)
        self.expansion_changed.emit()

    def _list_directory(self, directory: str, check_ignored: bool) -> tuple[list[DirectoryEntry], int]:
        """Return the entries to display, including pending new files, and the total count."""
        prefix = directory and directory + "/"
        limit = self.expanded_directories.get(directory, 0)
        try:
            on_disk, count = self._project.list_first_children(directory, limit, check_ignored=check_ignored)
        except DeskmateError:  # a symbolic link to outside the project
            on_disk, count = [], 0
        # Below a symbolic link, the project returns resolved paths.
        entries = {e.name: DirectoryEntry(e.name, prefix + e.name, e.is_dir, e.ignored) for e in on_disk}
        for path, exists in self._pending.items():
            name, slash, _ = path.removeprefix(prefix).partition("/")
            if exists and path.startswith(prefix):
                entries.setdefault(name, DirectoryEntry(name, prefix + name, bool(slash), ignored=False))
        ordered = sorted(entries.values(), key=lambda entry: (not entry.is_dir, entry.name.casefold()))
        return ordered[:limit], max(count, len(ordered))

    def _update_children(self, directory: str, entries: list[DirectoryEntry], count: int) -> None:
        """Update only the rows that differ, to preserve the selection and scroll position."""
        parent = self.items[directory] if directory else self.invisibleRootItem()
        expected = {(entry.path, entry.is_dir) for entry in entries}
        for index in reversed(range(parent.childCount())):
            child = parent.child(index)
            if not isinstance(child, _Item) or (child.entry.path, child.entry.is_dir) not in expected:
                self._unregister_item(parent.takeChild(index))
        for index, entry in enumerate(entries):
            item = self.items.get(entry.path) or _Item(entry)
            item.entry = entry
            self._style_item(item)
            if entry.path not in self.items:
                self.items[entry.path] = item
                parent.insertChild(index, item)
        if count > len(entries):
            more = QTreeWidgetItem(parent, [f"{count - len(entries):,} more…"])
            more.setIcon(0, theme.get_icon("more"))

    def _unregister_item(self, item: QTreeWidgetItem | None) -> None:
        if isinstance(item, _Item):
            del self.items[item.entry.path]
            self.expanded_directories.pop(item.entry.path, None)
            for index in range(item.childCount()):
                self._unregister_item(item.child(index))

    def _update_styles(self) -> None:
        # Reserve column width only for the badges in use.
        badges = "●" * bool(self._pending) + "M" * bool(self._git)
        self.setColumnWidth(1, self.fontMetrics().horizontalAdvance(badges) + theme.L * bool(badges))
        self.setIndentation(theme.get_icon_size())
        for item in self.items.values():
            self._style_item(item)

    def _style_item(self, item: _Item) -> None:
        entry = item.entry
        status = self._git.get(entry.path, "")
        if not entry.ignored and "untracked" in map(self._git.get, get_parents(entry.path)):
            status = "untracked"
        is_pending = entry.path in self._pending or entry.path in self._pending_directories
        is_deleted = not self._pending.get(entry.path, True)
        is_open = item.isExpanded()
        style_key = (status, is_pending, is_deleted, is_open, entry.ignored, theme.get_colors())
        if style_key == item.style_key:
            return
        item.style_key = style_key
        letter, color = _GIT_STYLES.get(status, ("", "faint" if entry.ignored else "text"))
        foreground = QColor(getattr(theme.get_colors(), "accent" if is_pending else color))
        icon = "folder-open" if is_open else "folder" if entry.is_dir else "file"
        icon = "file-remove" if is_deleted else icon
        item.setIcon(0, theme.get_icon(icon, "faint" if entry.ignored else "muted"))
        item.setText(1, "●" * is_pending + letter)
        item.setForeground(0, foreground)
        item.setForeground(1, foreground)
        pending = "pending deletion" if is_deleted else "pending change" if is_pending else ""
        labels = escape_controls(entry.name), pending, status, "ignored" * entry.ignored
        description = ", ".join(filter(None, labels))
        item.setData(0, Qt.ItemDataRole.AccessibleTextRole, description)
        item.setToolTip(0, escape_tooltip(description))
