"""The base window: opening projects, the command palette, font size and asynchronous shutdown."""

import os
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QMainWindow
lazy from PySide6.QtCore import QMimeData
lazy from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
lazy from PySide6.QtWidgets import QDialog

from deskmate.storage.database import Database
from deskmate.storage.settings import Settings
from deskmate.ui.settings import preferences
from deskmate.ui.widgets import add_action, show_toast, spawn_task
from deskmate.ui.widgets.row_list import Row
lazy from deskmate.ui.widgets.file_dialogs import choose_directory  # PySide creates its classes slowly
lazy from deskmate.ui.widgets.palette import choose_row, run_command

Keys = QKeySequence.StandardKey


class BaseWindow(QMainWindow):
    directory_requested = Signal(object)
    quit_requested = Signal()
    # Emitted after `shut_down` has finished.
    closed = Signal()

    def __init__(self, db: Database) -> None:
        super().__init__()
        self.db, self.settings = db, Settings(db)
        self.is_closing = False
        self.setAcceptDrops(True)
        self.opening_actions = [
            add_action(self, "Open Folder…", self.choose_project, Keys.Open, icon="folder-open"),
            add_action(self, "Open Recent…", self._choose_recent, "Ctrl+Shift+O", icon="clock"),
        ]
        self.closing_actions = [
            add_action(self, "Close Window", self.close, "Ctrl+W"),
            add_action(self, "Quit", self.quit_requested.emit, "Ctrl+Q"),
        ]
        zoom = partial(preferences.change_font_size, self.settings)
        self.zoom_actions = [
            add_action(self, "Larger Text", lambda: zoom(1)),
            add_action(self, "Smaller Text", lambda: zoom(-1), Keys.ZoomOut),
            add_action(self, "Default Text Size", lambda: zoom(0), "Ctrl+0"),
        ]
        self.zoom_actions[0].setShortcuts([QKeySequence("Ctrl+="), QKeySequence("Ctrl++")])
        self.palette_action = add_action(self, "All Commands…", lambda: run_command(self), icon="keyboard")
        self.palette_action.setShortcuts([QKeySequence("Ctrl+Shift+P"), QKeySequence("F1")])

    def show_notices(self) -> None:
        if notices := self.db.take_notices():
            show_toast("\n".join(notices), "danger")

    async def choose_project(self) -> None:
        if directory := await choose_directory(self, "Open a project folder"):
            self.directory_requested.emit(directory)

    def list_recent_rows(self) -> list[Row]:
        return [
            Row(path, path.name or str(path), _abbreviate_path(path.parent), "folder")
            for path in preferences.list_recent_projects(self.settings)
        ]

    async def shut_down(self) -> None:
        """Save state and release resources. The window is already hidden."""

    def closeEvent(self, event: QCloseEvent) -> None:
        event.ignore()  # otherwise a system-wide quit would stop the loop before the state is saved
        if not self.is_closing:
            self.is_closing = True
            for dialog in self.findChildren(QDialog):
                dialog.reject()
            self.hide()
            spawn_task(self.shut_down()).add_done_callback(lambda _: self.closed.emit())

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if _list_directories(event.mimeData()):
            event.setDropAction(Qt.DropAction.CopyAction)  # after a move, the source may delete the directory
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        for directory in _list_directories(event.mimeData()):
            self.directory_requested.emit(directory)

    async def _choose_recent(self) -> None:
        if row := await choose_row(self, "Open a recent folder", self.list_recent_rows()):
            self.directory_requested.emit(row.value)


def _list_directories(data: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in data.urls() if os.path.isdir(url.toLocalFile())]


def _abbreviate_path(path: Path) -> str:
    return str("~" / path.relative_to(Path.home()) if path.is_relative_to(Path.home()) else path)
