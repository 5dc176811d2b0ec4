"""The Git tab of the side pane. Its content is imported and created when it is first needed."""

import asyncio
import importlib
from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtGui import QKeySequence, QShowEvent
from PySide6.QtWidgets import QWidget

from deskmate.agent.session.services import ProjectServices
from deskmate.ui.shell.pane_window import PaneWindow
from deskmate.ui.widgets import add_action, make_column, spawn_task
lazy from deskmate.ui.git.page import GitPage


class GitPanel(QWidget):
    files_changed = Signal()
    committed = Signal()

    def __init__(self, window: PaneWindow, services: ProjectServices) -> None:
        super().__init__()
        self._window, self._services = window, services
        self.page: GitPage | None = None
        self._load_lock = asyncio.Lock()
        self._layout = make_column()
        self.setLayout(self._layout)

    def add_menu_actions(self) -> None:
        window = self._window
        go_to_git = add_action(window, "Go to Git", self._focus_page, icon="branch")
        go_to_git.setShortcuts([QKeySequence("Ctrl+4"), QKeySequence("Ctrl+Shift+G")])
        go_actions = window.menus["Go"].actions()
        window.menus["Go"].insertAction(go_actions[-1], go_to_git)
        menu = window.menus["Project"]
        closing = window.closing_actions[0]
        menu.insertAction(closing, add_action(window, "Commit…", self.start_commit, icon="check"))
        menu.insertAction(closing, add_action(window, "Review My Changes", self.start_review, icon="eye"))
        menu.insertSeparator(closing)

    def start_commit(self) -> None:
        """Show the page, and draft a message unless the user has typed one. Only the user's click commits."""
        self._focus_page(lambda page: page.prepare_commit())

    def start_review(self) -> None:
        self._focus_page(lambda page: page.box.start_review())

    async def load_page(self) -> GitPage:
        """Yield to the event loop between the steps, so that none blocks it for long."""
        async with self._load_lock:
            if self.page is None:
                await asyncio.to_thread(importlib.import_module, "deskmate.agent.session.git_assistance")
                for name in ("browser", "page"):
                    importlib.import_module(f"deskmate.ui.git.{name}")
                    await asyncio.sleep(0.001)
                page = GitPage(self._services)
                self.files_changed.connect(page.request_refresh)
                page.committed.connect(self.committed)
                page.open_location.connect(self._window.viewer.open)
                await asyncio.sleep(0.001)
                self._layout.addWidget(page)
                page.show()
                has_focus = self._window.focusWidget() is self
                self.setFocusProxy(page)
                if has_focus:
                    page.setFocus()
                self.page = page
            return self.page

    async def aclose(self) -> None:
        async with self._load_lock:
            if self.page:
                await self.page.aclose()

    def showEvent(self, event: QShowEvent) -> None:
        spawn_task(self.load_page(), self)

    def _focus_page(self, action: Callable[[GitPage], None] = lambda _: None) -> None:
        async def run_action() -> None:
            action(await self.load_page())

        self._window.show_page(self, focus=True)
        spawn_task(run_action(), self)
