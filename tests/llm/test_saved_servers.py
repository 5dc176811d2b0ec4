from contextlib import aclosing

import pytest

from deskmate.llm.providers import base
from deskmate.llm.saved_servers import EmbeddingServers, SavedServers
from tests.support.fake_openai import FakeOpenAI


@pytest.fixture
def second_server(db):
    with FakeOpenAI() as stopped:
        SavedServers(db).add_hosts(stopped.url)
    with FakeOpenAI() as fake:
        fake.add_model("vectors", capabilities=["embedding"])
        SavedServers(db).add_hosts(fake.url)
        yield fake


@pytest.fixture
async def servers(db, provider):
    async with aclosing(EmbeddingServers(db, provider)) as opened:
        yield opened


async def test_saved_server_embeds_unless_the_active_one_can(servers, server, second_server):
    model = await servers.find_model(allows_remote=False)
    assert (model.provider.url, model.info.name) == (second_server.url, "vectors")
    server.add_model("own", capabilities=["embedding"])
    assert (await servers.find_model(allows_remote=False)).provider.url == server.url


async def test_remote_server_receives_no_request_without_permission(servers, second_server, monkeypatch):
    monkeypatch.setattr(base, "is_loopback", lambda url: url != second_server.url)
    assert await servers.find_model(allows_remote=False) is None
    assert not second_server.log
    assert (await servers.find_model(allows_remote=True)).provider.url == second_server.url


async def test_removed_server_is_not_used(servers, second_server, db):
    assert await servers.find_model(allows_remote=False)
    SavedServers(db).remove_host(second_server.url)
    assert await servers.find_model(allows_remote=False) is None
