"""The MCP server dialog: JSON configuration and a check box for each tool."""

import asyncio
import json

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QTreeWidget, QTreeWidgetItem, QWidget

from deskmate.agent.session.services import ProjectServices
from deskmate.errors import DeskmateError
from deskmate.formatting import format_count
from deskmate.ui import theme
from deskmate.ui.widgets.banners import Banner
from deskmate.ui.widgets.buttons import make_button
from deskmate.ui.widgets.dialogs import ask_confirmation
from deskmate.ui.widgets.labels import make_label
from deskmate.ui.widgets.layouts import make_column, make_row, set_size
from deskmate.ui.widgets.tasks import RestartableTask, spawn_task
from deskmate.ui.widgets.text import escape_tooltip, format_caption

_TOOL_ROLE = Qt.ItemDataRole.UserRole
_HINT = '{"mcpServers": {"time": {"command": "uvx", "args": ["mcp-server-time"]}}}'
_DESCRIPTION = (
    "A server is a program that runs with all your rights. Its tools act outside the review, "
    "so each call asks first. Every tool that is on makes each prompt longer."
)


class ServersDialog(QDialog):
    def __init__(self, services: ProjectServices, parent: QWidget) -> None:
        super().__init__(parent)
        self._servers = services.mcp_servers
        self._status: dict[str, str] = {}
        self.setWindowTitle("MCP Servers")
        set_size(self, 680, 580)
        configured = self._servers.configs
        text = json.dumps({"mcpServers": configured}, indent=2, ensure_ascii=False) if configured else ""
        self.editor = QPlainTextEdit(text, placeholderText=_HINT, tabChangesFocus=True)
        self.editor.setProperty("mono", True)
        self.editor.setAccessibleName("Servers, as JSON")
        self.tools = QTreeWidget()
        self.tools.setAccessibleName("Tools")
        self.tools.setHeaderLabels(["Tool", "Tokens", "What it does"])
        self.tools.setColumnWidth(0, theme.scale_length(220))
        self.tools.setColumnWidth(1, theme.scale_length(80))
        self.tools.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.tools.itemChanged.connect(self._toggle_tool)
        self.error_banner = Banner()
        self.total = make_label(role="muted")
        self.save_task = RestartableTask(self, self._save_servers)
        header = make_label("MCP servers", "heading"), make_label(_DESCRIPTION, "muted", wrap=True)
        save = make_row(make_button("Save and List Tools", self.save_task, kind="primary", icon="plug"), None)
        footer = make_row(self.total, None, make_button("Close", self.reject))
        items = (*header, self.editor, save, self.error_banner, self.tools, footer)
        self.setLayout(make_column(*items, margin=theme.XL, spacing=theme.M))
        self._show_tools()

    def reject(self) -> None:
        if self.editor.document().isModified():
            spawn_task(self._ask_to_discard(), self)
        else:
            super().reject()

    async def _ask_to_discard(self) -> None:
        title = "Discard your edits?"
        if await ask_confirmation(self, title, "The JSON is not saved.", "Discard", danger=True):
            self.editor.document().setModified(False)
            self.reject()

    async def _save_servers(self) -> None:
        try:
            await self._servers.configure(self.editor.toPlainText())
        except DeskmateError as error:
            self.error_banner.set_message(str(error), "danger")
            return
        self.editor.document().setModified(False)
        self.error_banner.set_message("")
        self._status = dict.fromkeys(self._servers.configs, "Starting…")
        self._show_tools()
        await asyncio.gather(*map(self._list_tools, self._status))

    async def _list_tools(self, server: str) -> None:
        try:
            await self._servers.refresh_tools(server)
            del self._status[server]
        except DeskmateError as error:
            self._status[server] = "Failed"
            self.error_banner.set_message(f"{self.error_banner.label.text()}\n{error}".strip(), "danger")
        self._show_tools()

    def _show_tools(self) -> None:
        self.tools.clear()
        for server in self._servers.configs:
            tools = self._servers.list_tools(server)
            status = self._servers.get_skip_reason(server) and "Skipped"
            status = status or self._status.get(server, format_count(len(tools), "tool"))
            top = QTreeWidgetItem([format_caption(server, 40), "", status])
            top.setIcon(0, theme.get_icon("plug"))
            for tool in tools:
                summary = f"Skipped: {tool.skip_reason}" if tool.skip_reason else tool.description
                name = format_caption(tool.remote_name, 40)
                item = QTreeWidgetItem(top, [name, f"{tool.token_count:,}", format_caption(summary)])
                item.setToolTip(2, escape_tooltip(format_caption(summary, 4000)))
                if not tool.skip_reason:
                    item.setData(0, _TOOL_ROLE, tool)
                    state = Qt.CheckState.Checked if tool.is_enabled else Qt.CheckState.Unchecked
                    item.setCheckState(0, state)
            self.tools.addTopLevelItem(top)
        self.tools.expandAll()
        self.tools.setVisible(bool(self._servers.configs))
        self._show_total()

    def _toggle_tool(self, item: QTreeWidgetItem) -> None:
        if tool := item.data(0, _TOOL_ROLE):
            is_enabled = item.checkState(0) == Qt.CheckState.Checked
            self._servers.set_tool_enabled(tool.server, tool.remote_name, is_enabled)
            self._show_total()

    def _show_total(self) -> None:
        enabled = self._servers.list_enabled_tools()
        token_count = sum(tool.token_count for tool in enabled)
        cost = f"{format_count(len(enabled), 'tool')} on: about {token_count:,} tokens"
        self.total.setText(cost if enabled else "No tool is on")
