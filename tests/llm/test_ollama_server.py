import json
import os
import subprocess
import sys

import psutil
import pytest

from deskmate.llm.errors import ModelError, OllamaNotInstalledError, ServerConnectionError
from deskmate.llm.providers.ollama import OllamaProvider
from deskmate.llm.providers.ollama_server import ensure_running, find_ollama, stop_started_servers
from deskmate.llm.setup.private_copy import install_private_copy
from deskmate.storage.settings import Settings
from tests.support.stopped_ollama import find_free_address, write_program
from tests.support.waiting import wait_until


@pytest.fixture
def program(no_ollama, tmp_path):
    return write_program(tmp_path / "bin")


def read_record(program):
    return json.loads(program.with_name("ollama.py.json").read_text())


async def test_a_stopped_ollama_is_started_without_its_cloud_and_stopped_again(program):
    ollama = OllamaProvider()
    assert await ensure_running(ollama)
    assert not await ensure_running(ollama)
    record = read_record(program)
    assert (record["OLLAMA_HOST"], record["OLLAMA_NO_CLOUD"]) == (ollama.url, "1")
    stop_started_servers()
    assert not psutil.pid_exists(record["pid"])


async def test_a_wildcard_address_is_served_on_loopback_only(program, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", os.environ["OLLAMA_HOST"].replace("127.0.0.1", "0.0.0.0"))
    await ensure_running(OllamaProvider())
    assert read_record(program)["OLLAMA_HOST"].startswith("http://127.0.0.1:")


async def test_running_ollama_is_not_stopped(program, ollama):
    assert not await ensure_running(ollama)
    stop_started_servers()
    assert await ollama.ping_server()


async def test_only_the_default_or_saved_address_is_started(program, db):
    other = OllamaProvider(find_free_address())
    with pytest.raises(ServerConnectionError, match=other.url):
        await ensure_running(other, db)
    assert not program.with_name("ollama.py.json").exists()
    Settings(db).set("host", other.url)
    assert await ensure_running(other, db)


async def test_starting_can_be_turned_off(program, monkeypatch):
    monkeypatch.setenv("DESKMATE_OLLAMA", "")
    with pytest.raises(OllamaNotInstalledError, match="deskmate setup"):
        await ensure_running(OllamaProvider())
    with pytest.raises(ModelError, match="DESKMATE_OLLAMA"):
        await install_private_copy(lambda progress: None)


async def test_a_failed_start_gives_the_reason(program):
    program.write_text("#!/bin/sh\necho 'Error: no room' >&2\nexit 1\n")
    with pytest.raises(ServerConnectionError, match="Error: no room"):
        await ensure_running(OllamaProvider())


async def test_the_server_ends_when_deskmate_is_killed(program):
    code = """
import asyncio, os
from deskmate.llm.providers.factory import create_provider
asyncio.run(create_provider().ensure_running())
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    await wait_until(lambda: not psutil.pid_exists(read_record(program)["pid"]))


async def test_the_private_copy_keeps_its_models_and_paused_downloads_in_the_data_folder(no_ollama, home):
    assert find_ollama() is None
    await install_private_copy(lambda progress: None)
    (home / "models/blobs").mkdir(parents=True)
    (home / "models/blobs/sha256-01-partial").touch()
    await ensure_running(OllamaProvider())
    record = read_record(home / "ollama/bin/ollama")
    assert (record["OLLAMA_MODELS"], record["OLLAMA_NOPRUNE"]) == (str(home / "models"), "1")
