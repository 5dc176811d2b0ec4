"""JSON over HTTP. Slow to import, so providers load it in a thread."""

import importlib.util
import json
import ssl
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Generator
from contextlib import asynccontextmanager, contextmanager, suppress

from deskmate.llm.address import Credentials
from deskmate.llm.deltas import Json
from deskmate.llm.errors import ModelError, ServerConnectionError, TruncatedResponseError, build_server_error

_CONNECT_TIMEOUT_SECONDS = 5


@contextmanager
def _skip_import_side_effects() -> Generator[None]:
    """Work around two upstream import side effects, for which neither package has a switch.

    - ollama 0.6.5 builds a client from the environment in `__init__`. That loads the certificates, and
      raises on valid values of OLLAMA_HOST, ALL_PROXY, NO_PROXY and SSL_CERT_FILE.
    - httpx 0.29 imports its command line, and with it click and pygments.lexers.
    """
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    spec = None if "ollama" in sys.modules else importlib.util.find_spec("ollama")
    if spec:
        sys.modules["ollama"] = importlib.util.module_from_spec(spec)
    try:
        yield
    finally:
        if spec:
            del sys.modules["ollama"]


with _skip_import_side_effects():
    import httpx
    from ollama._client import AsyncClient
    from ollama._types import ResponseError


class Connection(AsyncClient):
    """The package's typed methods drop fields that Deskmate needs, such as `truncate` and call ids."""

    def __init__(self, url: str, credentials: Credentials | None = None) -> None:
        super().__init__(
            url,
            trust_env=False,
            follow_redirects=False,
            # Plain HTTP has no use for the certificates, which are slow to load.
            verify=ssl.create_default_context() if url.startswith("https:") else False,
            limits=httpx.Limits(max_keepalive_connections=0),
        )
        self._client.headers.pop("authorization", None)  # OLLAMA_API_KEY is meant for Ollama's cloud
        if credentials:
            self._client.headers["authorization"] = credentials.build_header()
        self._url = url
        self._credentials = credentials

    async def request(self, method: str, path: str, body: Json | None, timeout_seconds: float | None) -> Json:
        with self._translate_errors(
            ServerConnectionError(f"The server at {self._url} stopped answering. Try again.")
        ):
            response = await self._request_raw(  # type: ignore[no-untyped-call]
                method, path, content=_encode_body(body), timeout=_build_timeout(timeout_seconds)
            )
        return self._decode_body(response.content or b"{}")

    async def upload(self, path: str, size: int, blocks: AsyncIterator[bytes]) -> None:
        with self._translate_errors(
            ServerConnectionError(f"Ollama at {self._url} broke off the upload. Try again.")
        ):
            await self._request_raw(  # type: ignore[no-untyped-call]
                "POST",
                path,
                content=blocks,
                headers={"Content-Length": str(size)},
                timeout=_build_timeout(None),
            )

    async def stream(self, path: str, body: Json, is_sse: bool = False) -> AsyncGenerator[Json]:
        """Yield the objects of an NDJSON or SSE response.

        There is no read timeout: no bytes arrive during loading, prompt evaluation or Ollama's tool calls.
        """
        with self._translate_errors(TruncatedResponseError()):
            sent = self._client.stream(
                "POST",
                path,
                content=_encode_body(body),
                headers={"Accept": "text/event-stream, application/json"} if is_sse else None,
                timeout=_build_timeout(None),
            )
            async with sent as response, _open_body(response) as blocks:
                if not response.is_success:
                    await response.aread()
                    raise ResponseError(response.text, response.status_code)
                if is_sse and "application/json" in response.headers.get("content-type", ""):
                    yield self._decode_body(await response.aread())
                    return
                # httpx's line reader also splits at U+0085, which servers leave unescaped in JSON.
                rest = b""
                async for block in blocks:
                    *lines, rest = (rest + block).split(b"\n")
                    for line in lines:
                        if data := _extract_json(line, is_sse):
                            yield self._decode_body(data)
                if data := _extract_json(rest, is_sse):
                    yield self._decode_body(data, TruncatedResponseError())

    def _decode_body(self, data: bytes, parse_error: ModelError | None = None) -> Json:
        try:
            body = json.loads(data.decode(errors="replace"))
        except ValueError:
            body = None
        if not isinstance(body, dict):
            raise parse_error or ModelError(
                f"The server at {self._url} sent a response that is not a JSON object. Check the address."
            )
        if error := body.get("error"):
            raise self._build_error(200, error)
        return body

    def _build_error(self, status: int, error: object) -> ModelError:
        text = str(error.get("message") or error if isinstance(error, dict) else error)
        return build_server_error(
            status, text, self._url, self._credentials.redact_text if self._credentials else str
        )

    @contextmanager
    def _translate_errors(self, transport_error: ModelError) -> Generator[None]:
        try:
            yield
        except ResponseError as error:
            raise self._build_error(error.status_code, error.error) from None
        except ConnectionError, httpx.ConnectError, httpx.ConnectTimeout:
            raise ServerConnectionError(
                f"No server answers at {self._url}. Start it (for Ollama: `ollama serve`), "
                "check the address, or run `deskmate setup`."
            ) from None
        except httpx.HTTPError as error:
            raise transport_error from error


@asynccontextmanager
async def _open_body(
    response: httpx.Response, size: int | None = None
) -> AsyncGenerator[AsyncIterator[bytes]]:
    """Yield the blocks of `response`, which the caller need not read to the end.

    httpx leaves its nested readers to the garbage collector, which cannot close them under Qt's event
    loop. Reading on from a closed socket unwinds them all.
    """
    blocks = response.aiter_bytes(size)
    try:
        yield blocks
    finally:
        if not response.is_closed:
            await response.extensions["network_stream"].aclose()
            with suppress(httpx.HTTPError):
                async for _ in blocks:
                    pass


def _extract_json(line: bytes, is_sse: bool) -> bytes:
    """Return the payload of `line`, or b"" for a blank line, an SSE comment or the SSE end marker."""
    if not is_sse:
        return line.strip()
    field, _, value = line.partition(b":")
    if field == b"error":  # older llama-server versions
        return b'{"error":%s}' % value
    return value.strip().removeprefix(b"[DONE]") if field == b"data" else b""


def _encode_body(body: Json | None) -> bytes | None:
    # Escaped to ASCII, since a file name or pasted text can hold a lone surrogate.
    return None if body is None else json.dumps(body).encode()


def _build_timeout(read_seconds: float | None) -> httpx.Timeout:
    return httpx.Timeout(read_seconds, connect=_CONNECT_TIMEOUT_SECONDS)
