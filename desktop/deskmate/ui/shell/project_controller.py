"""Connect a project's services and open conversation to the panels of its window."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack

from PySide6.QtCore import QObject, Qt

from deskmate.agent.runtime.assistant_definition import AssistantDefinition
from deskmate.agent.session.conversation import Conversation
from deskmate.agent.session.services import ProjectServices
from deskmate.agent.transcript.events import BranchChanged, EntryAdded, Event, RevisionChanged, TurnEnded
from deskmate.assistants.registry import find_assistant
from deskmate.changes.revision import Revision
from deskmate.control_characters import escape_controls
from deskmate.errors import DeskmateError
from deskmate.ui import theme
from deskmate.ui.chat.panel import ChatPanel
from deskmate.ui.review.history import HistoryPanel
from deskmate.ui.review.panel import ReviewPanel
from deskmate.ui.settings.assistant_picker import AssistantPicker
from deskmate.ui.settings.assistant_trust import load_assistant
from deskmate.ui.settings.dialog import SettingsDialog
from deskmate.ui.settings.mcp_servers import ServersDialog
from deskmate.ui.settings.model_picker import ModelPicker
from deskmate.ui.shell.assistant_panel import AssistantPanel
from deskmate.ui.shell.disk_sync import DiskSync
from deskmate.ui.shell.features.editor_features import EditorFeatures
from deskmate.ui.shell.features.explorer_wiring import ExplorerFeatures
from deskmate.ui.shell.features.git_panel import GitPanel
from deskmate.ui.shell.pane_window import PaneWindow
from deskmate.ui.shell.reattach import ReattachBanner
from deskmate.ui.shell.sessions.notifications import Notifier
from deskmate.ui.shell.sessions.open_sessions import OpenSessions
from deskmate.ui.shell.sessions.session_activity import SessionActivity
from deskmate.ui.shell.sessions.session_list import SessionsPanel
from deskmate.ui.shell.status_bar import StatusWidget
from deskmate.ui.widgets.banners import show_toast
from deskmate.ui.widgets.buttons import make_icon_button
from deskmate.ui.widgets.dialogs import open_dialog
from deskmate.ui.widgets.input_guard import is_typing
from deskmate.ui.widgets.labels import ElidedLabel
from deskmate.ui.widgets.layouts import make_frame, make_row
from deskmate.ui.widgets.tasks import RestartableTask, spawn_task


class ProjectController(QObject):
    def __init__(
        self,
        window: PaneWindow,
        services: ProjectServices,
        panels: tuple[ChatPanel, ReviewPanel, HistoryPanel],
    ) -> None:
        super().__init__(window)
        self.window, self.services = window, services
        self.conversation: Conversation | None = None
        self._has_pending = False
        self._unsubscribe: Callable[[], None] = lambda: None
        self.connect_model = RestartableTask(self, self._connect_model)
        self._rebase = RestartableTask(self, self._refresh_workspace)

        self.chat, self.review, self.history = panels
        self.assistant_picker, self.assistant_panel = AssistantPicker(services), AssistantPanel()
        self.open_sessions = OpenSessions(services, self.chat, self)
        self.sessions = SessionsPanel(services, self.open_sessions, self.switch_session)
        self.notifier = Notifier(window, window.settings)
        self.activity = SessionActivity(
            window, services, self.open_sessions, self.sessions, self.notifier, self.switch_session
        )
        self.models = ModelPicker(services, window)
        self.status = StatusWidget(services, self.models.pick_model, self.activity.button)
        self.disk = DiskSync(window.project, window.files, window.viewer)
        self.reattach_banner = ReattachBanner(services)
        self.git = GitPanel(window, services)
        self.disk.files_changed.connect(self.git.files_changed)
        self.git.committed.connect(self.disk.reload_all)
        self.explorer = ExplorerFeatures(
            window, services, self.disk, lambda: self.conversation, self.show_review
        )
        self.editor = EditorFeatures(window, services, self.chat, self.review, lambda: self.conversation)
        self._connect_panels()

    async def add_panels(self) -> None:
        """Yield to the event loop between panels, because styling each one is slow."""
        window = self.window
        for step in (
            self._add_chat,
            lambda: window.pane.insertTab(0, self.review, "Review"),
            lambda: window.pane.addTab(self.history, "History"),
            lambda: window.pane.addTab(self.git, "Git"),
            lambda: window.sidebar.addTab(self.sessions, "Sessions"),
            lambda: window.sidebar.addTab(self.explorer.search, "Search"),
            lambda: window.statusBar().addPermanentWidget(self.status, 1),
        ):
            await asyncio.sleep(0.001)
            step()
        await asyncio.sleep(0.001)

    async def restore_session(self) -> None:
        """Open the last session, or a new one if that fails."""
        services = self.services
        latest = await asyncio.to_thread(services.sessions.list, services.project.root, 1)
        last = services.project_settings.get("session", latest[0].id if latest else None)
        try:
            last = last and services.sessions.get(last).id
        except DeskmateError:  # it was deleted or had no messages
            last = None
        try:
            await self.switch_session(last)
        except DeskmateError as error:
            show_toast(str(error), "warning")
            await self.switch_session(None)
        self.connect_model()
        await self.reattach_banner.offer_missing_projects()

    async def switch_session(self, session_id: str | None, assistant: str = "code") -> None:
        """Open a session, or a new one with `assistant`. A running turn continues in the background."""
        async with self.open_sessions.lock:
            old, services = self.conversation, self.services
            if old and old.id == session_id:
                return
            if opened := self.open_sessions.get_conversation(session_id):
                focused = self.window.focusWidget()
                self._rebase()  # it runs after the switch: another session may have changed the files
            else:
                loaded = await self._load_assistant(session_id, assistant)
                focused = self.window.focusWidget()
                opened = await services.open_conversation(loaded, session_id)
            self._set_conversation(opened)
            # A field that the user focused during loading keeps the focus.
            if self.window.focusWidget() in (None, self.window, focused if old else None):
                self.chat.focus_prompt()
            self.window.show_notices()
            await self.open_sessions.set_current(opened)
            await asyncio.to_thread(services.project_settings.set, "session", opened.id)

    async def new_session(self) -> None:
        await self.switch_session(None, self.conversation.assistant.name if self.conversation else "code")

    def attach_file(self, path: str, start: int | None = None, end: int | None = None) -> None:
        self.chat.attach(path, start, end)
        self.chat.focus_prompt()

    def show_review(self, path: str = "") -> None:
        self.window.show_page(self.review)
        if path:
            self.review.show_file(path)

    async def open_settings(self) -> None:
        dialog = SettingsDialog(self.services, self.window, self.models.open_manager, self.open_servers)
        await open_dialog(dialog)

    async def open_servers(self) -> None:
        await open_dialog(ServersDialog(self.services, self.window))

    async def aclose(self) -> None:
        self.connect_model.cancel()
        async with AsyncExitStack() as steps:  # all run in reverse order, even if one fails
            steps.push_async_callback(self.services.aclose)
            steps.push_async_callback(self.disk.aclose)
            steps.push_async_callback(self.git.aclose)
            steps.push_async_callback(self.open_sessions.aclose)
            steps.push_async_callback(self.chat.aclose)

    async def _load_assistant(self, session_id: str | None, default_name: str) -> AssistantDefinition:
        services = self.services
        name = services.sessions.get(session_id).assistant if session_id else default_name
        if self.conversation is None and is_typing(self.window):  # a trust dialog would get the keys
            return await asyncio.to_thread(find_assistant, name, services.project, services.db)
        return await load_assistant(self.window, services, name)

    async def _load_reattached(self) -> None:
        self.chat.reload_settings()
        if latest := await asyncio.to_thread(self.services.sessions.list, self.services.project.root, 1):
            await self.switch_session(latest[0].id)
        self.history.refresh()

    async def _connect_model(self) -> None:
        await self.models.restore_model()
        self.status.is_connecting = False
        self.services.index.start()
        self._update_labels()
        self.chat.warm_model()

    def _add_chat(self) -> None:
        window = self.window
        self.title = ElidedLabel(role="strong", mode=Qt.TextElideMode.ElideRight)
        new = make_icon_button("add", "New session", self.new_session)
        self._menu_button = make_icon_button("more", "Session menu", self._show_session_menu)
        pane = make_icon_button("pane", "Show or hide the side pane (Ctrl+J)", window.toggle_pane)
        header = make_row(self.title, None, self.assistant_picker, new, self._menu_button, pane, spacing=0)
        header.setContentsMargins(theme.L, 0, theme.S, 0)
        self._header = make_frame(header, "bar")
        self._resize_header()
        theme.changed.connect(self._resize_header)
        window.center_layout.addWidget(self._header)
        window.center_layout.addWidget(self.reattach_banner)
        window.center_layout.addWidget(self.assistant_panel)
        window.center_layout.addWidget(self.chat, 1)

    def _show_session_menu(self) -> None:
        below = self._menu_button.mapToGlobal(self._menu_button.rect().bottomLeft())
        self.sessions.show_menu(self.sessions.current_id, below)

    def _resize_header(self) -> None:
        self._header.setFixedHeight(self.window.pane.tabBar().sizeHint().height())

    def _connect_panels(self) -> None:
        window, chat = self.window, self.chat
        window.files.attach_requested.connect(self.attach_file)
        window.viewer.attach_requested.connect(self.attach_file)
        window.viewer.review_requested.connect(self.show_review)
        chat.open_location.connect(window.viewer.open)
        chat.open_review.connect(self.show_review)
        chat.open_history.connect(lambda: window.show_page(self.history))
        self.review.open_location.connect(window.viewer.open)
        chat.needs_attention.connect(self.notifier.notify_user)
        chat.git_requested.connect(self._run_git_command)
        chat.setup_requested.connect(self.models.open_manager)
        chat.session_requested.connect(lambda session_id: spawn_task(self.switch_session(session_id)))
        self.assistant_picker.chosen.connect(lambda name: spawn_task(self.switch_session(None, name)))
        self.reattach_banner.reattached.connect(lambda: spawn_task(self._load_reattached(), self))
        self.explorer.operations.disk_changed.connect(self.history.refresh)
        self.sessions.renamed.connect(self._update_labels)
        self.services.subscribe(self._update_labels)
        self.notifier.window_activated.connect(self.disk.reload_all)
        self.disk.bases_changed.connect(self._rebase)
        self.disk.files_changed.connect(lambda: self.services.index.refresh())
        self.disk.branch_changed.connect(self.status.set_branch)

    def _run_git_command(self, name: str) -> None:
        (self.git.start_commit if name == "commit" else self.git.start_review)()

    def _set_conversation(self, conversation: Conversation) -> None:
        self._unsubscribe()
        self.conversation = conversation
        self._unsubscribe = conversation.subscribe(self._handle_event)
        self.sessions.current_id = conversation.id
        for panel in (self.chat, self.review, self.assistant_picker, self.assistant_panel):
            panel.set_conversation(conversation)
        self._show_pending(conversation.workspace.revision)
        self._update_labels()

    def _handle_event(self, event: Event) -> None:
        if isinstance(event, RevisionChanged):
            self._show_pending(event.revision)
        if isinstance(event, RevisionChanged | EntryAdded | BranchChanged | TurnEnded):
            self._update_labels()

    def _show_pending(self, revision: Revision) -> None:
        count, pane = len(revision.changes), self.window.pane
        pane.setTabText(pane.indexOf(self.review), f"Review ({count})" if count else "Review")
        if count and not self._has_pending and not self.window.is_pane_in_use():
            self.show_review()
        self._has_pending = bool(count)
        self.disk.set_pending(revision.states)

    def _update_labels(self) -> None:
        self.status.refresh(self.conversation)
        if self.conversation:
            title = self.services.sessions.get(self.conversation.id).title
            self.title.setText(escape_controls(title) or "New session")
        if self.sessions.isVisible():
            self.sessions.refresh()

    async def _refresh_workspace(self) -> None:
        if self.conversation:
            await asyncio.to_thread(self.conversation.workspace.refresh)
