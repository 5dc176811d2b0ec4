"""Fixtures for the installation tests of llm/, the commands and the window."""

from types import SimpleNamespace

import pytest

from deskmate.llm.providers import ollama_server
from deskmate.llm.setup import private_copy
from tests.support.fake_hub import FakeHub
from tests.support.stopped_ollama import find_free_address, write_program


@pytest.fixture
def hub(monkeypatch):
    from huggingface_hub import close_session

    with FakeHub() as fake:
        monkeypatch.setenv("HF_ENDPOINT", fake.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_TOKEN", raising=False)
        # huggingface_hub waits a second before each retry.
        monkeypatch.setattr("huggingface_hub.file_download.time", SimpleNamespace(sleep=lambda seconds: None))
        yield fake
        close_session()  # it has read the proxy variables


@pytest.fixture
def no_ollama(monkeypatch, tmp_path):
    """A 16 GB computer without Ollama, where conda-forge's package is the scripted server.

    Yields the list of installed packages.
    """
    installed = []

    async def install_packages(specs, prefix, cache):
        installed.extend(specs)
        write_program(prefix / "bin", empty=True)

    monkeypatch.setattr(private_copy, "install_packages", install_packages)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=15.5 * 2**30))
    monkeypatch.setenv("OLLAMA_HOST", find_free_address())
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    for name in "DESKMATE_OLLAMA", "OLLAMA_MODELS":
        monkeypatch.delenv(name, raising=False)
    yield installed
    ollama_server.stop_started_servers()
