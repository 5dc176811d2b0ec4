"""Startup and shutdown of a project window."""

import asyncio
import gc
import importlib
from functools import cache

from deskmate.project.root import Project
from deskmate.storage.database import Database
from deskmate.ui.settings import preferences
from deskmate.ui.shell.pane_window import PaneWindow
from deskmate.ui.widgets import spawn_task
lazy from deskmate.agent.session.services import ProjectServices
lazy from deskmate.ui.chat.panel import ChatPanel
lazy from deskmate.ui.review.history import HistoryPanel
lazy from deskmate.ui.review.panel import ReviewPanel
lazy from deskmate.ui.shell.menu_bar import fill_menu_bar
lazy from deskmate.ui.shell.project_controller import ProjectController

_CORE_MODULES = ("deskmate.agent.session.services", "deskmate.project.watcher", "markdown_it", "psutil")
# In dependency order, so that each import is short.
_PANEL_MODULES = """
    editor.widget.code_editor editor.file_viewer chat.composer.composer chat.messages chat.transcript
    chat.panel review.diff.view review.file_list review.panel settings.model_picker settings.dialog
    shell.menu_bar
"""


class ProjectWindow(PaneWindow):
    """Paint the file tree first, then import the agent and create `controller`."""

    def __init__(self, project: Project, db: Database) -> None:
        super().__init__(project, db)
        self.controller: ProjectController | None = None
        self.startup_task = spawn_task(self._start_up())

    async def shut_down(self) -> None:
        await asyncio.wait([self.startup_task])
        self.files.file_list.close()
        try:
            if self.controller:
                self.controller.review.release_if_empty()
                await self.controller.aclose()
        finally:
            self.controller = None
            await asyncio.to_thread(self.project_settings.set, "layout", self._serialize_layout())

    async def _start_up(self) -> None:
        layout = self.project_settings.get("layout", {})
        await self.files.tree.reload([""], check_ignored=False)  # the ignore rules run git
        if not self.is_closing:
            self.show()
            self.show_notices()
        await asyncio.sleep(0.02)  # lets the first paint precede the imports
        await self.files.tree.reload([""])
        await self.files.tree.expand_directories(layout.get("expanded", []))
        await _preload_modules()
        self.viewer.ensurePolished()  # a separate step, so that none blocks the UI thread for long
        await asyncio.to_thread(preferences.add_recent_project, self.settings, self.project.root)
        self.controller = controller = await self._create_controller()
        self._connect_review(controller)
        await controller.add_panels()
        fill_menu_bar(controller)
        controller.git.add_menu_actions()
        if not self.viewer.path:  # unless the user has already opened a file
            self._restore_pages(layout)
        self.viewer.restore_tabs()
        if not self.is_closing:
            await controller.restore_session()

    def _connect_review(self, controller: ProjectController) -> None:
        review, prompt = controller.review, controller.chat.prompt
        review.released.connect(lambda: self.release_page(review))
        review.chat_needed.connect(lambda: self.pane.set_maximized(False))
        review.commit_requested.connect(controller.git.start_commit)
        # Not at the last decision: one key or click too many would reach the page that replaces the review.
        prompt.textChanged.connect(lambda: review.release_if_empty() if prompt.hasFocus() else None)

    async def _create_controller(self) -> ProjectController:
        """Yield to the event loop between the large panels."""
        services = ProjectServices(self.project, self.db)
        await asyncio.sleep(0.001)
        chat = ChatPanel(services)
        await asyncio.sleep(0.001)
        review = ReviewPanel()
        await asyncio.sleep(0.001)
        history = HistoryPanel(services)
        await asyncio.sleep(0.001)
        return ProjectController(self, services, (chat, review, history))


async def _preload_modules() -> None:
    for name in _CORE_MODULES:
        await asyncio.to_thread(importlib.import_module, name)
    # PySide creates its classes on first access, which is not thread-safe.
    for name in _PANEL_MODULES.split():
        importlib.import_module(f"deskmate.ui.{name}")
        await asyncio.sleep(0.001)
    _freeze_modules()


@cache
def _freeze_modules() -> None:
    """Exclude the imported classes from garbage collection. Runs once, so that no garbage is frozen."""
    gc.freeze()
