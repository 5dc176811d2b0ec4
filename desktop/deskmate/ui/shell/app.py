"""The application entry point and the window of each open project."""

import asyncio
import gc
import os
import signal
from contextlib import closing
from pathlib import Path

from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from deskmate.directories import RESOURCES
from deskmate.errors import DeskmateError
from deskmate.project.root import Project
from deskmate.storage.database import Database
from deskmate.storage.settings import Settings
from deskmate.ui.editor.external import open_in_editor
from deskmate.ui.settings import preferences
from deskmate.ui.shell.base_window import BaseWindow
from deskmate.ui.shell.error_reporter import ErrorReporter, get_log_path
from deskmate.ui.shell.event_loop import create_event_loop
from deskmate.ui.shell.project_window import ProjectWindow
from deskmate.ui.shell.welcome import WelcomeWindow
from deskmate.ui.widgets import cancel_tasks


class WindowManager:
    """Track the open windows. `all_closed` is set when the last one has shut down."""

    def __init__(self, db: Database) -> None:
        self._db, self._settings = db, Settings(db)
        self.open_windows: list[BaseWindow] = []
        self.all_closed = asyncio.Event()
        loop = asyncio.get_running_loop()
        db.on_recovery = lambda: loop.call_soon_threadsafe(self._show_notices)
        preferences.apply_theme(self._settings)

    def open_welcome(self) -> WelcomeWindow:
        window = WelcomeWindow(self._db)
        self._register_window(window)
        window.show()
        return window

    def open(self, directory: Path) -> ProjectWindow:
        """Return the window of `directory`, creating it if necessary."""
        project = Project(directory)
        for window in self.open_windows:
            if isinstance(window, ProjectWindow) and window.project.root == project.root:
                if window.is_closing:
                    raise DeskmateError(f"{directory} is still being closed. Try again in a moment.")
                window.raise_()
                window.activateWindow()
                return window
        window = ProjectWindow(project, self._db)
        for other in self.open_windows:
            if isinstance(other, WelcomeWindow):
                other.close()
        self._register_window(window)
        return window

    def close_all(self) -> None:
        for window in self.open_windows:
            window.close()

    def _show_notices(self) -> None:
        for window in self.open_windows:
            if window.isVisible():
                window.show_notices()

    def _register_window(self, window: BaseWindow) -> None:
        self.open_windows.append(window)
        window.directory_requested.connect(self.open)
        window.quit_requested.connect(self.close_all)
        window.closed.connect(lambda: self._unregister_window(window))

    def _unregister_window(self, window: BaseWindow) -> None:
        self.open_windows.remove(window)
        window.deleteLater()
        if not self.open_windows:
            self.all_closed.set()


def run_window(directory: Path | None) -> int:
    with asyncio.Runner(loop_factory=create_event_loop) as runner:
        runner.run(_run_application(directory))
    return 0


async def _run_application(directory: Path | None) -> None:
    QApplication.setApplicationName("Deskmate")
    QApplication.setDesktopFileName("deskmate")
    QApplication.setWindowIcon(QIcon(str(RESOURCES / "icon.svg")))
    with closing(Database()) as db, ErrorReporter(lambda: open_in_editor(get_log_path(), Settings(db))):
        windows = WindowManager(db)
        gc.freeze()  # otherwise a collection would traverse all imported classes before the first paint
        if directory:
            windows.open(directory)
        else:
            windows.open_welcome()
        if os.name == "posix":
            for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(signal_number, windows.close_all)
        await windows.all_closed.wait()
        await cancel_tasks()
