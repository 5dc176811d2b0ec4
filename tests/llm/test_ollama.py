import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from deskmate.llm.chat import ChatModel
from deskmate.llm.errors import ModelError, ModelNotFoundError, ServerConnectionError
from deskmate.llm.memory import choose_context_size, classify_fit
from deskmate.llm.model_info import LoadedModel, ModelInfo, parse_model_info
from tests.support.fake_ollama import FakeOllama, Reply, make_error_reply

GB = 2**30


async def test_only_local_chat_models_are_listed(ollama, fake_ollama):
    fake_ollama.add_model("all-minilm:latest", capabilities=["embedding"])
    fake_ollama.add_model("big:120b-cloud")
    fake_ollama.add_model("innocent", remote_host="https://cloud.example")
    assert [(m.name, m.default_dialect) for m in await ollama.list_chat_models()] == [
        ("test", "native"),
        ("tiny", "guided"),
    ]
    assert (await ollama.find_embedding_model()).name == "all-minilm:latest"
    assert (await ollama.describe_model("all-minilm")).name == "all-minilm:latest"


@pytest.mark.parametrize("name", ["innocent", "Innocent:latest", "unlisted:cloud", "unlisted:7b-cloud"])
async def test_cloud_model_is_rejected_before_its_name_is_sent(ollama, fake_ollama, name):
    fake_ollama.add_model("innocent", remote_host="https://cloud.example")
    with pytest.raises(ModelError, match="cloud"):
        await ollama.describe_model(name)
    assert [path for _, path, _ in fake_ollama.log] == ["/api/tags"]


async def test_missing_model_error_lists_the_installed_models(ollama):
    with pytest.raises(ModelNotFoundError, match=r"installed: test, tiny.*--model other"):
        await ollama.describe_model("other")


async def test_listing_error_contains_the_url(ollama, fake_ollama):
    fake_ollama.close()
    with pytest.raises(ServerConnectionError, match=fake_ollama.url):
        await ollama.list_chat_models()


@pytest.mark.parametrize(
    ("version", "name"), [("0.17.5", "a"), ("0.17.6", "a:local"), ("1.0.0-rc1", "a:local")]
)
async def test_the_server_enforces_locality_where_it_can(ollama, fake_ollama, version, name):
    fake_ollama.version = version
    assert await ollama.get_local_name("a") == name


async def test_optional_endpoints_and_fields_may_be_absent(ollama, fake_ollama):
    fake_ollama.overrides = {
        path: make_error_reply(404, "not found") for path in ("/api/version", "/api/ps", "/api/show")
    }
    fake_ollama.overrides["/api/tags"] = Reply(raw=('{"models": [{"model": "test"}]}',))
    (info,) = await ollama.list_chat_models()
    assert info == await ollama.describe_model("test")
    model = ChatModel(ollama, info)
    await model.warm_up([{"role": "user", "content": "Hi"}])
    assert (model.dialect, model.num_ctx, fake_ollama.warmups[0]["model"]) == ("native", 8192, "test")
    assert await ollama.list_loaded_models() == []


async def test_loaded_models_report_their_context_size(model, ollama):
    await model.warm_up([{"role": "user", "content": "Hi"}])
    assert await ollama.list_loaded_models() == [LoadedModel("test", 16384, 500_000_000, 0)]


async def test_embeddings_go_in_batches_and_are_counted(ollama, fake_ollama):
    fake_ollama.add_model("vectors", capabilities=["embedding"])
    fake_ollama.embedder = lambda text: [int(text)]
    assert await ollama.embed_texts("vectors", [str(n) for n in range(70)]) == [[n] for n in range(70)]
    assert [len(body["input"]) for body in fake_ollama.embeds] == [32, 32, 6]
    fake_ollama.overrides["/api/embed"] = Reply(raw=('{"embeddings": []}',))
    with pytest.raises(ModelError, match="0 vectors for 1 texts"):
        await ollama.embed_texts("vectors", [""])


def test_the_environment_neither_breaks_nor_diverts_requests(fake_ollama):
    program = f"""
import asyncio, sys
from deskmate.llm.providers.factory import create_provider
assert "httpx" not in sys.modules
print(len(asyncio.run(create_provider({fake_ollama.url!r}).list_chat_models())))
"""
    with FakeOllama() as proxy:
        environment = {
            "OLLAMA_HOST": "::",
            "OLLAMA_API_KEY": "private",
            "HTTP_PROXY": proxy.url,
            "ALL_PROXY": proxy.url.replace("http", "socks5"),
            "NO_PROXY": "[::1],fd00::/8",
            "SSL_CERT_FILE": "/no/such/file",
        }
        done = subprocess.run(
            [sys.executable, "-c", program], env=os.environ | environment, capture_output=True
        )
    assert done.stdout.strip() == b"2", done.stderr
    assert proxy.log == []
    assert not any("authorization" in headers for _, _, headers in fake_ollama.log)


def test_the_ollama_package_still_imports_for_others():
    program = "import deskmate.llm.providers.connection, ollama; ollama.chat"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_recorded_description():
    show_response = json.loads((Path(__file__).parents[1] / "support/recordings/show.json").read_text())
    info = parse_model_info({"name": "smol", "size": 5, "digest": "d"}, show_response)
    expected = ModelInfo("smol", {"completion", "tools"}, 134515008, 8192, 5, "d", "llama", 23040)
    assert info == replace(expected, stop_strings=("<|im_end|>", "<|im_start|>"), has_temperature=False)
    assert info.default_dialect == "guided"


@pytest.mark.parametrize(
    ("limit", "memory", "size"),
    [(131072, 8 * GB, 8192), (131072, 12 * GB, 16384), (131072, 64 * GB, 65536), (131072, None, 16384)]
    + [(2048, memory, 2048) for memory in (64 * GB, None)],
)
def test_the_context_follows_the_model_and_the_memory(limit, memory, size):
    assert choose_context_size(ModelInfo("8b", frozenset(), 8 * 10**9, limit, 5 * GB, ""), memory) == size


def test_memory_fit_classification():
    assert [classify_fit(size * GB, 16 * GB) for size in (6, 12, 17)] == ["fits", "tight", "too large"]
