"""The button that shows the current assistant and selects another."""

import asyncio
from contextlib import suppress

from PySide6.QtCore import Qt, QUrl, Signal
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from deskmate.agent.session.conversation import Conversation
from deskmate.agent.session.services import ProjectServices
from deskmate.assistants.registry import (
    AssistantInfo,
    UntrustedAssistantError,
    get_user_directory,
    list_assistants,
)
from deskmate.ui.settings.assistant_trust import load_assistant
from deskmate.ui.widgets.buttons import add_action, make_button
from deskmate.ui.widgets.layouts import make_row
from deskmate.ui.widgets.palette import choose_row
from deskmate.ui.widgets.row_list import Row
from deskmate.ui.widgets.text import escape_mnemonics, escape_tooltip, format_caption

_ICONS = {"built-in": "sparkle", "user": "user", "project": "shield-check"}


class AssistantPicker(QWidget):
    chosen = Signal(str)

    def __init__(self, services: ProjectServices) -> None:
        super().__init__()
        self._services = services
        self._current = "code"
        self.button = make_button(self._current, self.pick_assistant, kind="flat", icon="sparkle")
        self.button.setAccessibleName("Assistant")
        self.button.setToolTip(escape_tooltip("Start a session with another assistant"))
        self.setLayout(make_row(self.button))
        add_action(self, "Choose Assistant…", self.pick_assistant, "Ctrl+Shift+A", icon="sparkle")

    def set_conversation(self, conversation: Conversation) -> None:
        self._current = conversation.assistant.name
        shown = self.fontMetrics().elidedText(format_caption(self._current), Qt.TextElideMode.ElideRight, 140)
        self.button.setText(escape_mnemonics(shown))

    async def pick_assistant(self) -> None:
        listings = await asyncio.to_thread(list_assistants, self._services.project, self._services.db)
        open_directory = Row(None, "Open the folder for your own assistants", icon="folder-open")
        rows = [*map(self._make_row, listings), open_directory]
        picked = await choose_row(self.window(), "Start a session with an assistant", rows)
        if picked is open_directory:
            get_user_directory().mkdir(exist_ok=True)
            QDesktopServices.openUrl(QUrl.fromLocalFile(get_user_directory()))
        elif picked:
            with suppress(UntrustedAssistantError):
                if not picked.value.is_trusted:
                    await load_assistant(self.window(), self._services, picked.title)
                self.chosen.emit(picked.title)

    def _make_row(self, listing: AssistantInfo) -> Row:
        if not listing.is_trusted:
            return Row(listing, listing.name, "From this project, not trusted yet", "shield")
        icon = "check" if listing.name == self._current else _ICONS[listing.origin]
        return Row(listing, listing.name, format_caption(listing.description, 100), icon)
