"""The configured MCP servers and their tools. A server starts at its first call, not with a turn."""

import asyncio
import json
import re
from collections.abc import Sequence
from typing import Any

from deskmate.agent.prompting.tokens import count_tokens
from deskmate.agent.tools.definition import Injectable, InvalidToolCallError, Result, Tool
from deskmate.agent.tools.schema import flatten_parameters
from deskmate.errors import DeskmateError
from deskmate.llm.deltas import Json
from deskmate.storage.database import Database
from deskmate.storage.settings import Settings
lazy from deskmate.agent.tools.mcp.connection import McpConnection

_EXAMPLE = '{"mcpServers": {"name": {"command": "program", "args": []}}}'


class McpTool(Tool):
    """Every call requires approval, regardless of the server's annotations."""

    origin = "server"

    def __init__(self, servers: McpServers, server: str, listing: Json, name: str) -> None:
        self.server = server
        self.remote_name: str = listing["name"]
        self.name = name
        self.description = " ".join(listing["description"].split()) or self.remote_name
        self.skip_reason = ""
        try:
            self.parameters = flatten_parameters(listing["schema"])
        except (DeskmateError, RecursionError) as error:
            self.parameters = flatten_parameters({})
            self.skip_reason = f"Its input schema cannot be used. {error}"
        self.read_only = False
        self.is_enabled: bool = listing["on"] and not self.skip_reason
        self._servers = servers

    @property
    def token_count(self) -> int:
        """The size of the tool's schema in the prompt."""
        return count_tokens(json.dumps(self.schema))

    def validate_arguments(self, arguments: Json) -> Json:
        if missing := [name for name in self.parameters.get("required", ()) if name not in arguments]:
            raise InvalidToolCallError(f"Wrong arguments ({', '.join(missing)}: missing). {self.usage}")
        return arguments

    async def run(self, contexts: Sequence[Injectable], arguments: Json) -> Result:
        return await (await self._servers.connect(self.server)).call_tool(self.remote_name, arguments)


class McpServers:
    def __init__(self, db: Database) -> None:
        self._settings = Settings(db)
        self._connections: dict[str, McpConnection] = {}

    @property
    def configs(self) -> dict[str, Json]:
        """Every saved entry, including the skipped ones."""
        return dict(self._settings.get("mcp_servers", {}))

    def get_skip_reason(self, server: str) -> str:
        """Return why the saved entry of `server` cannot be started, or "" if it can."""
        return _validate_server(server, self.configs.get(server))

    def list_tools(self, server: str) -> list[McpTool]:
        """Return the tools from the stored listing of `server`."""
        listings = self._load_listings()
        names = _assign_tool_names(listings)
        return [McpTool(self, server, tool, names[server, tool["name"]]) for tool in listings.get(server, ())]

    def list_enabled_tools(self) -> list[McpTool]:
        return [tool for server in self.configs for tool in self.list_tools(server) if tool.is_enabled]

    async def load_enabled_tools(self) -> list[McpTool]:
        return await asyncio.to_thread(self.list_enabled_tools)

    async def configure(self, text: str) -> None:
        """Store the `mcpServers` JSON in `text`, and delete the listings of removed servers."""
        servers = _parse_config(text)
        usable = {name for name, server in servers.items() if not _validate_server(name, server)}
        listings = {name: tools for name, tools in self._load_listings().items() if name in usable}
        await asyncio.to_thread(self._settings.set, "mcp_servers", servers)
        await asyncio.to_thread(self._settings.set, "mcp_tools", listings)
        await self.aclose()

    async def refresh_tools(self, server: str) -> None:
        """Request and store the tool listing of `server`. New tools are disabled."""
        tools = {tool["name"]: tool for tool in await (await self.connect(server)).list_tools()}.values()
        enabled = {tool.remote_name for tool in self.list_tools(server) if tool.is_enabled}
        listing = [tool_listing | {"on": tool_listing["name"] in enabled} for tool_listing in tools]
        await asyncio.to_thread(self._settings.set, "mcp_tools", self._load_listings() | {server: listing})

    def set_tool_enabled(self, server: str, name: str, enabled: bool) -> None:
        listings = self._load_listings()
        for listing in listings.get(server, ()):
            if listing["name"] == name:
                listing["on"] = enabled
        self._settings.set("mcp_tools", listings)

    async def connect(self, server: str) -> McpConnection:
        """Return the connection to `server`, restarting it if it exited, timed out or was reconfigured."""
        connection_type = await asyncio.to_thread(_import_connection_type)
        if server not in (configs := self.configs):
            raise DeskmateError(f"The server {server} has been removed.")
        if reason := _validate_server(server, config := configs[server]):
            raise DeskmateError(reason)
        previous = self._connections.get(server)
        if previous and previous.is_alive and previous.config == config:
            return previous
        connection = self._connections[server] = connection_type(server, config)
        if previous:
            await previous.aclose()
        return connection

    async def aclose(self) -> None:
        connections, self._connections = self._connections, {}
        await asyncio.gather(*(connection.aclose() for connection in connections.values()))

    def _load_listings(self) -> dict[str, list[Json]]:
        return dict(self._settings.get("mcp_tools", {}))


def _import_connection_type() -> type[McpConnection]:
    """Importing the SDK takes about a second, so call this in a worker thread."""
    return McpConnection


def _parse_config(text: str) -> dict[str, Json]:
    try:
        document: Any = json.loads(text) if text.strip() else {"mcpServers": {}}
    except json.JSONDecodeError as error:
        raise DeskmateError(f"That is not valid JSON. Line {error.lineno}: {error.msg}.") from None
    servers = document.get("mcpServers") if isinstance(document, dict) else None
    if not isinstance(servers, dict):
        raise DeskmateError(f"Servers are written like this: {_EXAMPLE}")
    reasons = [_validate_server(name, server) for name, server in servers.items()]
    if reasons and all(reasons):  # saving would only replace the servers that work
        raise DeskmateError("\n".join(reasons))
    return servers


def _validate_server(name: str, server: Any) -> str:
    """Return why the entry `server` is skipped, or "" if it is usable."""
    if not isinstance(server, dict) or not server.get("command"):
        return f'{name} is skipped: it has no "command". Only servers that run as a local program work.'
    args, env = server.get("args", []), server.get("env", {})
    has_valid_types = isinstance(args, list) and isinstance(env, dict)
    texts = [server["command"], server.get("cwd", ""), *args, *env.values()] if has_valid_types else [None]
    if not all(isinstance(text, str) for text in texts):
        return (
            f'{name} is skipped: "command" and "cwd" must be strings, "args" a list of strings, '
            'and "env" an object of strings.'
        )
    return ""


def _assign_tool_names(listings: dict[str, list[Json]]) -> dict[tuple[str, str], str]:
    """Map each (server, tool) to a unique `SERVER_TOOL`. On a collision, later names get `_2`, `_3`, ..."""
    keys = sorted((server, tool["name"]) for server, tools in listings.items() for tool in tools)
    base_names = {key: re.sub(r"[^\w-]", "_", "_".join(key)) for key in keys}
    preferred, names = set(base_names.values()), {}
    used: set[str] = set()
    # A name that needed no escaping is assigned first, and so keeps its spelling.
    for key in sorted(base_names, key=lambda key: base_names[key] != "_".join(key)):
        name, suffix = base_names[key], 1
        while name in used or (suffix > 1 and name in preferred):
            suffix += 1
            name = f"{base_names[key]}_{suffix}"
        used.add(name)
        names[key] = name
    return names
