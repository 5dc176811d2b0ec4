"""Start an Ollama that is installed but stopped. Only a server started here is ever stopped."""

import asyncio
import atexit
import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from deskmate.directories import get_data_home
from deskmate.execution.supervisor import build_supervised_command
from deskmate.llm.address import resolve_url
from deskmate.llm.errors import ModelError, OllamaNotInstalledError, ServerConnectionError
from deskmate.llm.protocol import Provider
from deskmate.programs import find_program, find_program_in
from deskmate.storage.database import Database
from deskmate.storage.settings import Settings

_START_TIMEOUT_SECONDS = 30
_OTHER_SERVERS_KEY = "non_ollama_urls"
_started_servers: dict[str, subprocess.Popen[bytes]] = {}


def get_private_prefix() -> Path:
    return get_data_home() / "ollama"


def find_ollama() -> str | None:
    """Return the executable: DESKMATE_OLLAMA if it is set, else the one on PATH, else the private copy."""
    if (configured_path := os.environ.get("DESKMATE_OLLAMA")) is not None:
        return find_program(
            os.path.abspath(configured_path) if os.path.dirname(configured_path) else configured_path
        )
    private_directories = [get_private_prefix() / name for name in ("bin", "Library/bin")]
    return find_program("ollama") or find_program_in("ollama", private_directories)


def uses_private_copy() -> bool:
    return Path(find_ollama() or "").is_relative_to(get_private_prefix())


def get_model_store() -> Path:
    """Return the probable model directory of a local Ollama. Its API does not report it."""
    service = Path("/usr/share/ollama")  # the home of the service that Ollama's Linux installer sets up
    is_service = not _started_servers and "OLLAMA_MODELS" not in os.environ and service.is_dir()
    return service if is_service else _get_own_store()


async def ensure_running(provider: Provider, db: Database | None = None) -> bool:
    """Check that the server responds, and return whether Ollama had to be started.

    It is started only at the default address or the one saved in `db`: a mistyped
    `--host` gets an error, not a second server.
    """
    try:
        await provider.ping_server()
        return False
    except ServerConnectionError:
        if not _can_start_server(provider, db):
            raise
    if not (program := find_ollama()):
        raise OllamaNotInstalledError(
            f"Ollama does not answer at {provider.url}, and it is not installed. Run `deskmate setup`."
        )
    log = get_data_home() / "ollama.log"
    if provider.url not in _started_servers or _started_servers[provider.url].poll() is not None:
        _start_server(program, provider.url, log)
    supervisor = _started_servers[provider.url]
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while True:
        has_ended = supervisor.poll() is not None  # another Deskmate process may have bound the port first
        with suppress(ServerConnectionError):
            await provider.ping_server()
            return True
        if has_ended or time.monotonic() > deadline:
            break
        await asyncio.sleep(0.05)
    await asyncio.to_thread(_stop_server, supervisor)
    last_line = log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2][:200]
    raise ServerConnectionError(
        f"Ollama did not start at {provider.url}: {last_line or 'no reason given'}. See {log}."
    )


@atexit.register
def stop_started_servers() -> None:
    while _started_servers:
        _stop_server(_started_servers.popitem()[1])


def record_server_kind(db: Database, url: str, is_ollama: bool) -> None:
    """Remember another server's `url`, so that Ollama never takes its port while it is stopped."""
    settings = Settings(db)
    urls = set(settings.get(_OTHER_SERVERS_KEY, ()))
    if (url in urls) == is_ollama:
        settings.set(_OTHER_SERVERS_KEY, sorted(urls ^ {url}))


def _can_start_server(provider: Provider, db: Database | None) -> bool:
    if db and provider.url in Settings(db).get(_OTHER_SERVERS_KEY, ()):
        return False
    address = urlsplit(provider.url)
    has_credentials = provider.build_host_setting() != provider.url
    if not provider.is_local or has_credentials or address.scheme != "http" or address.path:
        return False
    for default_host in Settings(db).get("host") if db else None, None:
        with suppress(ModelError):
            if resolve_url(default_host) == provider.url:
                return True
    return False


def _get_own_store() -> Path:
    default_store = get_data_home() / "models" if uses_private_copy() else Path.home() / ".ollama" / "models"
    return Path(os.environ.get("OLLAMA_MODELS") or default_store)


def _start_server(program: str, url: str, log: Path) -> None:
    if ended := _started_servers.get(url):
        _stop_server(ended)
    store = _get_own_store()
    environment = os.environ | {"OLLAMA_HOST": url, "OLLAMA_MODELS": str(store), "OLLAMA_NO_CLOUD": "1"}
    if any(store.glob("blobs/*-partial")):
        environment["OLLAMA_NOPRUNE"] = "1"  # otherwise Ollama deletes a partial download at start-up
    with log.open("wb") as output:
        _started_servers[url] = subprocess.Popen(
            build_supervised_command([program, "serve"], grace_seconds=5),
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=environment,
            start_new_session=True,  # Ctrl+C in the terminal is for Deskmate
        )


def _stop_server(supervisor: subprocess.Popen[bytes]) -> None:
    assert supervisor.stdin
    supervisor.stdin.close()
    supervisor.wait()
