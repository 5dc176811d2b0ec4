"""A real MCP server for the tests. Run as a script."""

import os
import time

from mcp import types
from mcp.server import MCPServer

server = MCPServer("test")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def hang() -> None:
    time.sleep(600)


@server.tool()
def die() -> None:
    os._exit(1)


@server.tool(name="a.b")
def get_dotted() -> list[str]:
    return ["dotted", "name"]


@server.tool(name="a_b")
def get_underscored() -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text="1 row")], structured_content={"rows": [7]})


server.run()
