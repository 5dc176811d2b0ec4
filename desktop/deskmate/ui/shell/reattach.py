"""The offer to reattach the sessions of a project whose directory was renamed or moved."""

import asyncio
from pathlib import Path

from PySide6.QtCore import Signal

from deskmate.agent.session.services import ProjectServices
from deskmate.errors import DeskmateError
from deskmate.formatting import format_count
from deskmate.storage.relocation import GRANTS_NOTE, MissingProject, list_missing_projects, reattach_project
from deskmate.ui.widgets import Banner, format_caption, make_button, make_icon_button
from deskmate.ui.widgets.dialogs import ask_confirmation
from deskmate.ui.widgets.palette import choose_row
from deskmate.ui.widgets.row_list import Row

_DISMISSED_KEY = "reattach_dismissed"


class ReattachBanner(Banner):
    reattached = Signal()

    def __init__(self, services: ProjectServices) -> None:
        dismiss_button = make_icon_button("close", "Dismiss", lambda: self._dismiss_offer())
        super().__init__("", "info", make_button("Reattach…", lambda: self.choose_project()), dismiss_button)
        self._services = services
        self._offered: list[MissingProject] = []

    async def offer_missing_projects(self) -> None:
        """Show the banner if this project has no sessions and another's directory is missing."""
        services = self._services

        def find_candidates() -> list[MissingProject]:
            if services.sessions.list(services.project.root, 1):
                return []
            dismissed = services.project_settings.get(_DISMISSED_KEY, [])
            return [each for each in list_missing_projects(services.db) if each.path not in dismissed]

        self._offered = await asyncio.to_thread(find_candidates)
        if self._offered:
            self.set_message(f"Did “{format_caption(Path(self._offered[0].path).name)}” move here?")

    async def choose_project(self) -> None:
        services = self._services
        projects = await asyncio.to_thread(list_missing_projects, services.db)
        if not projects:
            raise DeskmateError("There is nothing to reattach: the directory of every project still exists.")
        project = projects[0]
        if len(projects) > 1:
            rows = [Row(p, p.path, format_count(p.session_count, "session"), "folder") for p in projects]
            if not (row := await choose_row(self.window(), "Where was this project before?", rows)):
                return
            project = row.value
        text = (
            f"The sessions, pending changes, undo history and settings of {format_caption(project.path)} "
            f"move to this project. {GRANTS_NOTE}"
        )
        if await ask_confirmation(self.window(), "Reattach the project?", text, "Reattach"):
            await asyncio.to_thread(reattach_project, services.db, project.path, services.project.root)
            self.set_message("")
            self.reattached.emit()

    async def _dismiss_offer(self) -> None:
        self.set_message("")
        settings = self._services.project_settings
        paths = [*settings.get(_DISMISSED_KEY, []), *(project.path for project in self._offered)]
        await asyncio.to_thread(settings.set, _DISMISSED_KEY, paths)
