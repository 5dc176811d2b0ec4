from contextlib import aclosing

import pytest

from deskmate.agent.session.services import ProjectServices
from deskmate.llm.chat import ChatModel
from deskmate.llm.providers.factory import create_provider
from deskmate.llm.providers.ollama import OllamaProvider
from tests.support.setup_fixtures import hub, no_ollama

__all__ = ["hub", "no_ollama"]


@pytest.fixture
async def ollama(fake_ollama):
    async with aclosing(OllamaProvider(fake_ollama.url)) as client:
        yield client


@pytest.fixture
def server(fake_ollama):
    """Modules override this to test another server."""
    return fake_ollama


@pytest.fixture
async def provider(server):
    async with aclosing(create_provider(server.url)) as opened:
        yield opened


@pytest.fixture
async def model(provider, db):
    return await ChatModel.load(provider, db, "test")


@pytest.fixture
async def services(project, db, server):
    async with aclosing(ProjectServices(project, db, f"{server.url}/v1")) as opened:
        await opened.select_model("test")
        yield opened
