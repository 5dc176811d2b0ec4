"""Show the sessions in the background: in the status bar, on the Sessions tab and in notifications."""

from collections.abc import Awaitable, Callable
from functools import partial

from PySide6.QtCore import QObject

from deskmate.agent.session.services import ProjectServices
from deskmate.ui import theme
from deskmate.ui.shell.pane_window import PaneWindow
from deskmate.ui.shell.sessions.notifications import Notifier
from deskmate.ui.shell.sessions.open_sessions import Attention, OpenSessions
from deskmate.ui.shell.sessions.session_list import ATTENTION_STYLES, SessionsPanel
from deskmate.ui.widgets import format_caption, make_button, show_toast
from deskmate.ui.widgets.banners import Toast


class SessionActivity(QObject):
    def __init__(
        self,
        window: PaneWindow,
        services: ProjectServices,
        open_sessions: OpenSessions,
        panel: SessionsPanel,
        notifier: Notifier,
        switch: Callable[[str], Awaitable[None]],
    ) -> None:
        super().__init__(window)
        self._window, self._services, self._open_sessions = window, services, open_sessions
        self._panel, self._notifier, self._switch = panel, notifier, switch
        self.button = make_button("", self.go_to_next, kind="flat")
        self.button.setAccessibleName("Sessions in the background")
        self.button.hide()
        open_sessions.changed.connect(self._update_counts)
        open_sessions.attention_needed.connect(self._notify_user)

    async def go_to_next(self) -> None:
        """Open a session that needs attention, or else show the list."""
        if ids := self._open_sessions.attention_ids:
            await self._switch(ids[0])
        else:
            self._window.show_page(self._panel, focus=True)

    def _update_counts(self) -> None:
        running_count, count = len(self._open_sessions.running_ids), len(self._open_sessions.attention_ids)
        parts = [f"{running_count} running"] * bool(running_count)
        parts += [f"{count} {'needs' if count == 1 else 'need'} attention"] * bool(count)
        self.button.setText(" · ".join(parts))
        self.button.setAccessibleDescription(self.button.text())
        self.button.setIcon(theme.get_icon("circle-dot", "warning" if count else "accent"))
        self.button.setVisible(bool(parts) and self.button.parentWidget() is not None)
        sidebar = self._window.sidebar
        sidebar.setTabText(sidebar.indexOf(self._panel), f"Sessions ({count})" if count else "Sessions")

    def _notify_user(self, session_id: str, attention: Attention) -> None:
        label, _, color = ATTENTION_STYLES[attention]
        text = f"{label}: {format_caption(self._services.sessions.get(session_id).title)}"
        self._notifier.notify_user(text)
        # An error toast stays until it is dismissed, and must not be replaced.
        has_error = any(each.property("tone") == "danger" for each in self._window.findChildren(Toast))
        if self._window.isActiveWindow() and not has_error:
            button = make_button("Open", partial(self._open_session, session_id))
            show_toast(text, "info" if color == "accent" else "warning", button)

    async def _open_session(self, session_id: str) -> None:
        for toast in self._window.findChildren(Toast):
            toast.deleteLater()
        await self._switch(session_id)
