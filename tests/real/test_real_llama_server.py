"""The protocol of a real llama-server, on the GGUF file of smollm2:135m in an Ollama's store.

DESKMATE_TEST_LLAMA_SERVER names the program, and DESKMATE_TEST_MODEL_STORE the store.
"""

import json
import os
import subprocess
import time
from contextlib import aclosing, contextmanager
from pathlib import Path

import httpx
import pytest

from deskmate.llm.chat import ChatModel
from deskmate.llm.errors import AuthenticationError, ContextOverflowError, TruncatedResponseError
from deskmate.llm.providers.factory import create_provider
from tests.real.test_real_ollama import QUESTION, request_text
from tests.support.stopped_ollama import find_free_address

PROGRAM, STORE = map(os.environ.get, ("DESKMATE_TEST_LLAMA_SERVER", "DESKMATE_TEST_MODEL_STORE"))
pytestmark = pytest.mark.skipif(not (PROGRAM and STORE), reason="no real llama-server is named")


def find_gguf():
    manifest = json.loads(next(Path(STORE).glob("manifests/*/library/smollm2/135m")).read_text())
    digest = next(layer["digest"] for layer in manifest["layers"] if layer["mediaType"].endswith(".model"))
    return Path(STORE, "blobs", digest.replace(":", "-"))


@contextmanager
def run_server(*arguments):
    """Yield the address of a llama-server with the API key "key"."""
    address = find_free_address()
    command = [PROGRAM, "--port", address.partition(":")[2], "--api-key", "key", "--offline", *arguments]
    command += ["--threads", "1"]  # its threads spin while they wait, which is slow on a busy machine
    process = subprocess.Popen(command)
    try:
        with httpx.Client(trust_env=False, transport=httpx.HTTPTransport(retries=8)) as client:
            while client.get(f"http://{address}/health").status_code == 503:
                time.sleep(0.1)
        yield f"http://:key@{address}/v1"
    finally:
        process.terminate()
        process.wait()


@pytest.fixture(scope="module")
def host():
    with run_server(
        "--model", find_gguf(), "--alias", "smol", "--ctx-size", "512", "--parallel", "1"
    ) as host:
        yield host


@pytest.fixture
async def model(host, db):
    async with aclosing(create_provider(host)) as provider:
        yield await ChatModel.load(provider, db, "smol")


async def test_server_and_model_are_described(model):
    assert (await model.provider.describe_server()).name == "llama.cpp"
    assert (model.num_ctx, model.dialect, model.info.capabilities) == (512, "guided", {"completion"})


async def test_prefill_is_continued_up_to_the_stop_string(model):
    await model.warm_up([])
    messages = [*QUESTION, {"role": "assistant", "content": "The capital of France is"}]
    assert await request_text(model, messages, temperature=0, stop=["."]) == " Paris"


async def test_schema_constrains_the_reply(model):
    assert json.loads(await request_text(model, format={"enum": ["Lyon"]})) == "Lyon"


async def test_overflow_and_truncation_raise(model):
    with pytest.raises(ContextOverflowError):
        await request_text(model, [{"role": "user", "content": "one two three " * 1000}])
    with pytest.raises(TruncatedResponseError, match="length limit"):
        await request_text(model, max_tokens=2, temperature=0)


async def test_wrong_key_is_reported(host):
    async with aclosing(create_provider(host.replace(":key@", ":wrong@"))) as provider:
        with pytest.raises(AuthenticationError):
            await provider.list_models()


async def test_router_loads_a_model_on_selection_and_serves_embeddings(db, tmp_path, monkeypatch):
    monkeypatch.setenv("LLAMA_CACHE", str(tmp_path))
    preset, common = tmp_path / "models.ini", f"model = {find_gguf()}\nctx-size = 256\nparallel = 1\n"
    preset.write_text(
        f"[chat]\n{common}[vectors]\n{common}embeddings = true\npooling = mean\nubatch-size = 32\n"
    )
    with run_server("--models-preset", preset) as host:
        async with aclosing(create_provider(host)) as provider:
            assert await provider.list_loaded_models() == []
            assert (await ChatModel.load(provider, db, "chat")).num_ctx == 256
            assert (await provider.find_embedding_model()).name == "vectors"
            vectors = await provider.embed_texts("vectors", ["a cat", "word " * 300])
    assert [len(vector) for vector in vectors] == [576, 576]
