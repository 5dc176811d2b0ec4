"""The connection to one MCP server process. Every server failure is raised as a DeskmateError."""

import asyncio
import json
import logging
import os
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client import MCPMessage, SendNext

from deskmate.agent.tools.definition import Result
from deskmate.agent.transcript.cards import ImageCard
from deskmate.errors import DeskmateError
from deskmate.llm.deltas import Json
from deskmate.programs import find_program, find_program_in, get_trusted_directories

START_TIMEOUT_SECONDS = 60.0
CALL_TIMEOUT_SECONDS = 120.0
# Without a handler, each stray line that a server prints would put a traceback on the terminal.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class McpConnection:
    def __init__(self, name: str, config: Json) -> None:
        self.config = config
        self._name = name
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        # The SDK's cancel scopes must be entered and left by one task, which outlives any turn.
        self._task = asyncio.create_task(self._run_client())

    @property
    def is_alive(self) -> bool:
        return not (self._task.done() or self._closing.is_set())

    async def list_tools(self) -> list[Json]:
        async def fetch_pages(client: Client) -> list[Json]:
            pages = [await client.list_tools(cache_mode="bypass")]
            while cursor := pages[-1].next_cursor:
                pages.append(await client.list_tools(cursor=cursor))
            return [
                {"name": t.name, "description": t.description or "", "schema": t.input_schema["original"]}
                for page in pages
                for t in page.tools
            ]

        return await self._send_request(fetch_pages)

    async def call_tool(self, name: str, arguments: Json) -> Result:
        result = await self._send_request(lambda client: client.call_tool(name, arguments))
        text = "\n".join(map(_format_content, result.content))
        if result.structured_content is not None and not _is_duplicate(result):
            text = f"{text}\n{json.dumps(result.structured_content, ensure_ascii=False)}".lstrip("\n")
        images = (ImageCard(name, part.data) for part in result.content if part.type == "image")
        return Result(text, next(images, None), not result.is_error, is_error=result.is_error)

    async def aclose(self) -> None:
        self._closing.set()
        await asyncio.wait([self._task])

    async def _send_request[T](self, send: Callable[[Client], Awaitable[T]]) -> T:
        futures: list[asyncio.Future[Any]] = [self._client, self._task]
        await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
        if self._task.done():
            raise DeskmateError(f"The server {self._name} did not start. {self._task.result()}".strip())
        try:
            async with asyncio.timeout(CALL_TIMEOUT_SECONDS):
                return await send(self._client.result())
        except TimeoutError:
            await self.aclose()
            raise DeskmateError(
                f"The server {self._name} gave no answer in {CALL_TIMEOUT_SECONDS:g} seconds, "
                "and was stopped."
            ) from None
        except asyncio.CancelledError:
            self._closing.set()  # terminate the server, since a hung one ignores a cancel request
            raise
        except MCPError as error:
            if error.code != types.CONNECTION_CLOSED:
                raise DeskmateError(f"The server {self._name} refused: {error.message}") from None
            await self.aclose()
            raise DeskmateError(
                f"The server {self._name} has stopped. {self._task.result()}".strip()
            ) from None
        except Exception as error:
            reason = str(error).partition("\n")[0]
            raise DeskmateError(f"The answer of the server {self._name} is not valid: {reason}") from None

    async def _run_client(self) -> str:
        """Run until the connection closes, and return the reason if it is known."""
        config, reason = self.config, ""
        # Not the project directory: `npx` or `python -m` would execute the project's own code.
        working_directory = Path(config.get("cwd") or "~").expanduser()
        environment = {"PATH": os.pathsep.join(get_trusted_directories())} | config.get("env", {})
        if not (command := _resolve_command(config, working_directory)):
            return f"{config['command']}: No such file or program."
        parameters = StdioServerParameters(
            command=command, args=config.get("args", []), env=environment, cwd=working_directory
        )

        async def cancel_on_timeout(scope: anyio.CancelScope) -> None:
            closing = asyncio.create_task(self._closing.wait())
            futures: list[asyncio.Future[Any]] = [closing, self._client]
            try:
                await asyncio.wait(
                    futures, timeout=START_TIMEOUT_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
            finally:
                closing.cancel()
            if not self._client.done():
                scope.cancel()

        with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as log:
            with anyio.CancelScope() as start_scope:
                timeout_task = asyncio.create_task(cancel_on_timeout(start_scope))
                try:
                    async with Client(
                        stdio_client(parameters, log), middleware=[_wrap_tool_schemas]
                    ) as client:
                        self._client.set_result(client)
                        await self._closing.wait()
                except OSError as error:
                    reason = f"{error.filename or config['command']}: {error.strerror}."
                except Exception:
                    logging.getLogger(__name__).info("Server %s failed", self._name, exc_info=True)
                finally:
                    timeout_task.cancel()
            if start_scope.cancel_called:
                reason = f"It gave no answer in {START_TIMEOUT_SECONDS:g} seconds."
            log.seek(max(0, log.seek(0, os.SEEK_END) - 300))
            last_log_line = log.read().strip().rpartition("\n")[2]
        return f"{reason} {last_log_line}".strip()


async def _wrap_tool_schemas(message: MCPMessage[Any], call_next: SendNext) -> Json:
    """Nest each input schema under "original": the SDK rejects a whole listing for one invalid tool."""
    result = await call_next(message)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    tools = [
        {
            "name": tool["name"],
            "description": str(tool.get("description") or ""),
            "inputSchema": {"type": "object", "original": tool.get("inputSchema") or {}},
        }
        for tool in result["tools"]
        if isinstance(tool, dict) and isinstance(tool.get("name"), str)
    ]
    return result | {"tools": tools}


def _resolve_command(config: Json, working_directory: Path) -> str | None:
    """Return an absolute path: given a bare name, the SDK searches the current directory on Windows."""
    command: str = os.path.expanduser(config["command"])
    if os.path.dirname(command):
        return os.path.abspath(working_directory / command)
    if search_path := config.get("env", {}).get("PATH"):
        return find_program_in(command, search_path.split(os.pathsep))
    return find_program(command)


def _is_duplicate(result: types.CallToolResult) -> bool:
    """Return whether the text blocks only serialise `structured_content`, as the protocol recommends."""

    def is_serialised(text: str, value: Any) -> bool:
        with suppress(ValueError, RecursionError):
            return bool(text == value or json.loads(text) == value)
        return False

    value, texts = result.structured_content, [part.text for part in result.content if part.type == "text"]
    if any(is_serialised(text, value) for text in texts):
        return True
    # The Python SDK wraps a value that is no object in "result", and gives each list item its own block.
    if not (isinstance(value, dict) and value.keys() == {"result"} and texts):
        return False
    items = value["result"] if isinstance(value["result"], list) else [value["result"]]
    return len(items) == len(texts) and all(map(is_serialised, texts, items, strict=True))


def _format_content(part: types.ContentBlock) -> str:
    match part:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ResourceLink():
            return str(part.uri)
    return f"({part.type}, which is not text)"
