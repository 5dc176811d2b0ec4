import asyncio

import pytest

from deskmate.llm.saved_servers import SavedServers
from deskmate.search import project_index as index_module
from deskmate.search.index import embeddings
from deskmate.storage.settings import Settings
from tests.support.fake_openai import FakeOpenAI
from tests.support.waiting import wait_until

QUESTION = "which automobile moves"


def embed_by_topic(text):
    return [1.0, 0.0] if "automobile" in text or "car" in text else [0.0, 1.0]


@pytest.fixture(autouse=True)
async def setting(write, fake_ollama, monkeypatch):
    monkeypatch.setattr(embeddings, "IDLE_SECONDS", 0)
    fake_ollama.add_model("embed", capabilities=["embedding"], size=1000)
    fake_ollama.embedder = embed_by_topic
    write({"a.py": "def bake(): ...\ndef drive_car(): ...\n", "b.py": "def knit(): ...\n", ".env": "hunter2"})
    await asyncio.sleep(0.05)  # a file modified within the last clock tick is indexed again by the next scan


def get_embedded_texts(fake_ollama):
    return [text for body in fake_ollama.embeds for text in body["input"]]


async def embed_all(index):
    assert await index.wait_until_current(60)
    await index.embeddings.embed_missing()


async def test_finds_code_that_shares_no_word_with_the_question(index, search, fake_ollama):
    assert await search(QUESTION) == []
    assert not fake_ollama.log
    index.start()
    async with asyncio.timeout(60):
        while not await search(QUESTION):
            await asyncio.sleep(0.02)
    assert await search(QUESTION) == ["a.py:drive_car"]
    assert await search(QUESTION, path="b.py") == []
    assert not any("hunter" in text for text in get_embedded_texts(fake_ollama))


async def test_vectors_are_kept_until_the_file_or_the_model_changes(index, open_index, write, fake_ollama):
    await embed_all(index)
    everything = len(get_embedded_texts(fake_ollama))
    fake_ollama.embeds.clear()
    write({"b.py": "def sew(): ...\n"})
    await embed_all(open_index())
    assert ["sew" in text for text in get_embedded_texts(fake_ollama)] == [True]
    fake_ollama.embeds.clear()
    fake_ollama.models["embed"]["tag"]["digest"] = "newer"
    await embed_all(index)
    assert len(get_embedded_texts(fake_ollama)) == everything


async def test_nothing_is_embedded_until_every_turn_is_over(index, fake_ollama):
    index.pause()
    index.pause()
    index.start()
    assert await index.wait_until_current(60)
    index.resume()
    await asyncio.sleep(0.2)
    assert not fake_ollama.log
    index.resume()
    await wait_until(lambda: fake_ollama.embeds)


async def test_a_short_run_embeds_nothing(index, search, fake_ollama, monkeypatch):
    monkeypatch.setattr(embeddings, "IDLE_SECONDS", 600)
    index.start()
    assert await search("how to knit things") == ["b.py:knit"]
    await index.aclose()
    assert not fake_ollama.log


async def test_a_remote_server_gets_code_only_with_permission(index, ollama, fake_ollama, db, project):
    ollama.is_local = False
    await embed_all(index)
    assert await index.compute_similarities("car", ["car"]) is None
    assert not fake_ollama.log
    Settings(db, str(project.root)).set("remote_embeddings", True)
    await embed_all(index)
    assert fake_ollama.embeds


async def test_the_chat_model_is_not_evicted(index, fake_ollama):
    fake_ollama.loaded["test"] = 4096
    fake_ollama.models["embed"]["tag"]["size"] = 10**15
    await embed_all(index)
    assert not fake_ollama.embeds


async def test_an_eviction_is_recorded_for_the_server(index, open_index, fake_ollama):
    fake_ollama.embedder = lambda text: fake_ollama.loaded.clear() or embed_by_topic(text)
    fake_ollama.loaded["test"] = 4096
    assert await index.compute_similarities("car", ["car"]) == [1]
    fake_ollama.loaded["test"] = 4096
    assert await open_index().compute_similarities("car", ["car"]) is None
    assert "test" in fake_ollama.loaded


async def test_keyword_search_works_without_the_server(index, search, fake_ollama):
    await embed_all(index)
    fake_ollama.close()
    assert (await search("how to knit things"))[0] == "b.py:knit"


async def test_a_search_does_not_wait_for_a_slow_model(index, search, fake_ollama, monkeypatch):
    await embed_all(index)
    monkeypatch.setattr(index_module, "EMBED_TIMEOUT_SECONDS", 0.05)
    fake_ollama.embedder = lambda text: fake_ollama.closed.wait() and embed_by_topic(text)
    assert await search("how to knit things") == ["b.py:knit"]


async def test_compute_similarities(index, fake_ollama):
    assert await index.compute_similarities("automobile", ["bread", "a car", ""]) == [0, 1, 0]
    del fake_ollama.models["embed"]
    assert await index.compute_similarities("automobile", ["a car"]) is None


async def test_saved_server_provides_the_embedding_model(index, search, fake_ollama, db):
    del fake_ollama.models["embed"]
    with FakeOpenAI() as second_server:
        second_server.add_model("vectors", capabilities=["embedding"], size=1000)
        second_server.embedder = embed_by_topic
        SavedServers(db).add_hosts(second_server.url)
        await embed_all(index)
        assert await search(QUESTION) == ["a.py:drive_car"]
