"""The sidebar's sessions: list, search, rename, fork, export and delete."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from datetime import date, datetime
from typing import Literal

from PySide6.QtCore import QPoint, Signal
from PySide6.QtGui import QPainter, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QStyleOptionViewItem, QWidget

from deskmate.agent.session.services import ProjectServices
from deskmate.agent.transcript.export import export_session
from deskmate.control_characters import escape_controls
from deskmate.storage.sessions import SessionInfo
from deskmate.ui import theme
from deskmate.ui.shell.sessions.open_sessions import Attention, OpenSessions
from deskmate.ui.widgets import EmptyState, RestartableTask, make_column, show_toast, spawn_task
from deskmate.ui.widgets.dialogs import ask_confirmation, ask_text
from deskmate.ui.widgets.file_dialogs import save_file_as
from deskmate.ui.widgets.menus import connect_context_menu, show_menu
from deskmate.ui.widgets.row_list import Row, RowList, SearchField, draw_icon

PAGE_SIZE = 100
# The label, the icon and its colour.
ATTENTION_STYLES: dict[Attention, tuple[str, str, str]] = {
    "approval": ("Needs your approval", "warning", "warning"),
    "plan": ("Plan to approve", "plan", "warning"),
    "review": ("Changes to review", "diff", "accent"),
    "error": ("Failed", "error", "danger"),
    "stopped": ("Stopped", "stop", "warning"),
    "unread": ("New answer", "chat", "accent"),
}
_MORE = "more"


class _SessionList(RowList):
    """Draws each row's icon in the colour of its state."""

    def __init__(self) -> None:
        super().__init__("Sessions", stacked=True)
        self.icon_colors: dict[str, str] = {}

    def paint_row(self, painter: QPainter, option: QStyleOptionViewItem, index: int) -> None:
        super().paint_row(painter, option, index)
        if (row := self.rows[index]).icon:
            draw_icon(
                painter, option.rect.adjusted(theme.S, 0, 0, 0), row.icon, self.icon_colors[row.value], 0
            )


class SessionsPanel(QWidget):
    """`switch(id)` opens a session, or a new one for None."""

    renamed = Signal()

    def __init__(
        self,
        services: ProjectServices,
        open_sessions: OpenSessions,
        switch: Callable[[str | None], Awaitable[None]],
    ) -> None:
        super().__init__()
        self._services, self._open_sessions, self._switch = services, open_sessions, switch
        self._matches: Sequence[SessionInfo] = ()
        self._limit = PAGE_SIZE
        self.current_id = ""
        self.refresh = RestartableTask(self, self._load_rows)
        self.list = _SessionList()
        self.search = SearchField("Search sessions", self.list)
        self._empty = EmptyState("chat", "")
        self._pages = QStackedWidget()
        self._pages.addWidget(self.list)
        self._pages.addWidget(self._empty)
        self.setLayout(make_column(self.search, self._pages, margin=theme.S))
        self.setFocusProxy(self.search)
        self.search.textChanged.connect(self.refresh)
        open_sessions.changed.connect(self._update_states)
        self.list.chosen.connect(lambda value: spawn_task(self._choose_row(value)))
        connect_context_menu(self.list, self._show_list_menu)

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()  # `deskmate run` may have added one

    def show_menu(self, session_id: str, position: QPoint) -> None:
        running = self._open_sessions.get_conversation(session_id)
        show_menu(
            self,
            position,
            *([("Stop", "stop", running.stop)] if running and running.busy else []),
            ("Rename…", "edit", lambda: self.rename_session(session_id)),
            ("Fork", "branch", lambda: self.fork_session(session_id)),
            ("Export as Markdown…", "export", lambda: self.export_session(session_id, "markdown")),
            ("Export as JSON…", "export", lambda: self.export_session(session_id, "json")),
            ("Delete…", "trash", lambda: self.delete_session(session_id)),
        )

    async def rename_session(self, session_id: str) -> None:
        old_title = self._services.sessions.get(session_id).title
        title = await ask_text(self, "Rename session", "Rename", old_title)
        if title and title.strip():
            await asyncio.to_thread(self._services.sessions.rename, session_id, title)
            self.renamed.emit()
            self.refresh()

    async def fork_session(self, session_id: str) -> None:
        await self._choose_row(await asyncio.to_thread(self._services.sessions.fork, session_id))

    async def export_session(self, session_id: str, file_format: Literal["markdown", "json"]) -> None:
        suffix = "md" if file_format == "markdown" else "json"
        title = self._services.sessions.get(session_id).title
        name = "-".join(re.findall(r"\w+", title.lower())) or "session"

        def get_content() -> bytes:
            text = export_session(self._services.db, session_id, file_format)
            return text.encode(errors="backslashreplace")

        if file := await save_file_as(self, "Export session", f"{name}.{suffix}", get_content):
            show_toast(f"Exported to {file}", "success")

    async def delete_session(self, session_id: str) -> None:
        session = self._services.sessions.get(session_id)
        lost = "its messages and its pending changes" if session.revision else "its messages"
        warning = f"“{session.title or 'New session'}” will be permanently deleted, with {lost}."
        if self._open_sessions.get_step(session_id) is not None:
            warning += " Its running turn is stopped."
        if not await ask_confirmation(self, "Delete this session?", warning, "Delete", danger=True):
            return
        if session_id == self.current_id:
            await self._switch(None)
        await self._open_sessions.close_session(session_id)
        if session.head is not None or session.revision:  # an empty session is deleted when it closes
            await asyncio.to_thread(self._services.sessions.delete, session_id)
        self.refresh()

    async def _choose_row(self, value: str) -> None:
        try:
            if value == _MORE:
                self._limit += PAGE_SIZE
            else:
                await self._switch(value)
        finally:
            self.refresh()

    async def _load_rows(self) -> None:
        sessions, root = self._services.sessions, self._services.project.root
        query = self.search.text().strip()
        self._matches = await asyncio.to_thread(
            lambda: sessions.search(root, query, self._limit) if query else sessions.list(root, self._limit)
        )
        rows = [*map(self._build_row, self._matches)]
        if len(rows) == self._limit:
            rows.append(Row(_MORE, "Show more", "Older sessions"))
        scroll_position = self.list.verticalScrollBar().value()
        self.list.set_rows(rows, None if query else self.current_id)
        if not query:
            self.list.doItemsLayout()
            self.list.verticalScrollBar().setValue(scroll_position)
        self._empty.title.setText("No session matches" if query else "No sessions yet")
        self._empty.hint.setText("Titles and messages are searched." if query else "Each chat is kept here.")
        self._pages.setCurrentWidget(self.list if rows else self._empty)

    def _build_row(self, session: SessionInfo) -> Row:
        detail, icon = _format_detail(session), ""
        if attention := self._open_sessions.get_attention(session.id):
            detail, icon, self.list.icon_colors[session.id] = ATTENTION_STYLES[attention]
        elif (step := self._open_sessions.get_step(session.id)) is not None:
            detail, icon, self.list.icon_colors[session.id] = step or "Working", "circle-dot", "accent"
        return Row(session.id, session.title or "Untitled", detail, icon)

    def _update_states(self) -> None:
        """Update the rows in place, which keeps the selection and the order under the pointer."""
        for index, session in enumerate(self._matches):
            if (row := self._build_row(session)) != self.list.rows[index]:
                self.list.rows[index] = row
                self.list.item(index).setText(escape_controls(f"{row.title}, {row.detail}"))

    def _show_list_menu(self, position: QPoint) -> None:
        if self.list.current and self.list.current.value != _MORE:
            self.show_menu(self.list.current.value, position)


def _format_detail(session: SessionInfo) -> str:
    updated = datetime.fromtimestamp(session.updated)
    days = (date.today() - updated.date()).days
    recent = {0: f"Today {updated:%H:%M}", 1: f"Yesterday {updated:%H:%M}"}
    day = recent.get(days, f"{updated.day} {updated:%b %Y}")
    return " ".join(session.excerpt.split()) or (f"{day} · pending" if session.revision else day)
