"""The address and the HTTP connection that all providers share."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from deskmate.llm.address import is_loopback, read_credentials, resolve_url
from deskmate.llm.deltas import Json
from deskmate.llm.errors import AuthenticationError, ModelError, ServerConnectionError
from deskmate.llm.protocol import Provider
from deskmate.llm.providers import ollama_server
from deskmate.storage.database import Database
lazy from deskmate.llm.providers.connection import Connection

EMBED_BATCH_SIZE = 32
_REQUEST_TIMEOUT_SECONDS = 10


class HttpProvider(Provider):
    """The HTTP libraries are imported in a thread, at the first request."""

    def __init__(self, host: str | None = None) -> None:
        self.url = resolve_url(host)
        self.credentials = read_credentials(host)
        self.is_local = is_loopback(self.url)
        self._connection: Connection | None = None

    def build_host_setting(self) -> str:
        # `resolve_url` removes one such suffix from the path.
        url = f"{self.url}/v1" if self.url.endswith(("/api", "/v1")) else self.url
        return url.replace("://", f"://{self.credentials.userinfo}@", 1) if self.credentials else url

    async def ensure_running(self, db: Database | None = None) -> bool:
        return await ollama_server.ensure_running(self, db)

    async def get_connection(self) -> Connection:
        if self._connection is None:
            self._connection = await asyncio.to_thread(lambda: Connection(self.url, self.credentials))
        return self._connection

    async def aclose(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()  # type: ignore[no-untyped-call]

    async def request_json(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        timeout_seconds: float | None = _REQUEST_TIMEOUT_SECONDS,
    ) -> Json:
        return await (await self.get_connection()).request(method, path, body, timeout_seconds)

    async def stream_json(self, path: str, body: Json, is_sse: bool = False) -> AsyncGenerator[Json]:
        async with aclosing((await self.get_connection()).stream(path, body, is_sse)) as lines:
            async for line in lines:
                yield line

    async def _request_optional(self, path: str) -> Json:
        """Return {} if the server does not implement `path`."""
        try:
            return await self.request_json("GET", path)
        except ServerConnectionError, AuthenticationError:
            raise
        except ModelError:
            return {}
