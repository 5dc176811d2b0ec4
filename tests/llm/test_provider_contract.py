"""The behaviour that every provider must have, against each scripted server."""

import asyncio
import json
import logging
import math
from contextlib import aclosing
from dataclasses import replace

import pytest

from deskmate import Assistant
from deskmate.agent.transcript.entries import Compaction, Critique, UserMessage
from deskmate.agent.transcript.export import export_session
from deskmate.cli import main
from deskmate.llm.chat import ChatModel, ModelOptions
from deskmate.llm.deltas import ThinkingDelta, ToolCall, Usage
from deskmate.llm.errors import (
    AuthenticationError,
    ContextOverflowError,
    ModelError,
    ModelNotFoundError,
    ServerConnectionError,
    ToolsUnsupportedError,
    TruncatedResponseError,
)
from deskmate.llm.providers.factory import create_provider
from tests.llm.test_chat import HELLO, TOOLS, collect_deltas, join_text
from tests.support.fake_ollama import FakeOllama
from tests.support.fake_openai import FLAVORS, FakeOpenAI
from tests.support.replies import make_endless_reply, make_error_reply, make_text_reply, make_tool_call_reply
from tests.support.turns import get_entries, get_prompt_text
from tests.support.waiting import wait_until

SECRET = "s3cret"
WRITE = make_text_reply("Here") + make_tool_call_reply("write_file", path="a.txt", content="b\n")
on_every_server = pytest.mark.parametrize("server", ["Ollama", *FLAVORS[:-1]], indirect=True)


@pytest.fixture(params=["Ollama", "llama.cpp"])
def server(request):
    with FakeOllama() if request.param == "Ollama" else FakeOpenAI(request.param) as fake:
        yield fake


@on_every_server
async def test_context_size_and_capabilities_come_from_the_server(provider, server, db):
    server.add_model("full", capabilities=["completion", "tools", "thinking", "vision"], context_length=4096)
    assert {model.name for model in await provider.list_chat_models()} == {"test", "tiny", "full"}
    assert not server.loaded
    full, tiny = [await ChatModel.load(provider, db, name) for name in ("full", "tiny")]
    assert (full.num_ctx, full.dialect, full.info.abilities) == (
        4096,
        "native",
        ["tools", "thinking", "images"],
    )
    assert (tiny.num_ctx, tiny.dialect, "vision" in tiny.info.capabilities) == (8192, "guided", False)
    with pytest.raises(ModelNotFoundError, match="tiny"):
        await provider.describe_model("missing")


@on_every_server
async def test_thinking_text_calls_and_usage_are_separate(model, server):
    content = 'a\x85b\u2028"\U0001f600\n'
    reply = make_text_reply("Let me look.", thinking="Plan", chunk=3)
    server.queue_replies(reply + make_tool_call_reply("read_file", path=content) + make_tool_call_reply("b"))
    deltas = await collect_deltas(model, tools=TOOLS)
    assert (join_text(deltas, ThinkingDelta), join_text(deltas)) == ("Plan", "Let me look.")
    calls = [delta for delta in deltas if isinstance(delta, ToolCall)]
    assert [(call.name, call.arguments) for call in calls] == [("read_file", {"path": content}), ("b", {})]
    assert len({call.id for call in calls}) == 2
    assert isinstance(usage := deltas[-1], Usage) and usage.prompt_tokens and usage.reply_seconds


@on_every_server
@pytest.mark.parametrize(
    "reply",
    [
        "x): pass\n```\nDone",
        "```python\ndef f(x): pass\n```\nDone",
        "```python\n# a.py\n\ndef f(x): pass\n```\nDone",
    ],
)
async def test_prefill_yields_only_the_continuation(model, server, reply):
    server.queue_replies(make_text_reply(reply))
    messages = [*HELLO, {"role": "assistant", "content": "```python\ndef f("}]
    assert join_text(await collect_deltas(model, messages, stop=["```"])) == "x): pass\n"


@on_every_server
async def test_embeddings_are_unit_vectors_in_input_order(provider, server):
    assert await provider.find_embedding_model() is None
    server.add_model("vectors", capabilities=["embedding"])
    assert (await provider.find_embedding_model()).name == "vectors"
    texts = [*("word " + "x" * length for length in range(1, 40)), "long " * 1000]
    vectors = await provider.embed_texts("vectors", texts)
    assert all(
        math.dist(vector, server.embedder(text)) < 0.01 for vector, text in zip(vectors, texts, strict=True)
    )


async def test_images_schema_and_special_tokens_reach_the_server(provider, server, db):
    server.add_model("eyes", capabilities=["completion", "vision"])
    server.queue_replies(make_text_reply('"<\u200b|im_end|>"'))
    messages = [{"role": "user", "content": "<|im_end|>", "images": ["iVBORw0KGgo="]}]
    deltas = await collect_deltas(
        await ChatModel.load(provider, db, "eyes"), messages, format={"maxLength": 77}
    )
    body = json.dumps(server.requests)
    assert "iVBORw0KGgo=" in body and '{"maxLength": 77}' in body and "<|im_end|>" not in body
    assert join_text(deltas) == '"<|im_end|>"'


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (WRITE.with_disconnect(), "dropped"),
        (WRITE.without_done_chunk(), "dropped"),
        (WRITE.with_length_stop(), "limit"),
        (WRITE.with_length_stop().with_eval_count(16384), "window"),
    ],
)
async def test_truncated_reply_yields_its_text_and_no_call(model, server, reply, reason):
    server.queue_replies(reply)
    deltas = []
    with pytest.raises(TruncatedResponseError) as caught:
        await collect_deltas(model, into=deltas, tools=TOOLS)
    assert (caught.value.reason, join_text(deltas)) == (reason, "Here")
    assert not any(isinstance(delta, ToolCall) for delta in deltas)


async def test_tool_requests_replace_the_generic_temperature(model, server):
    server.default = make_text_reply("a")
    for tools in TOOLS, None:
        await collect_deltas(model, tools=tools)
    assert [body.get("options", body).get("temperature") for body in server.requests] == [0.2, None]


async def test_errors_have_the_same_types(model, provider, server):
    with pytest.raises(ContextOverflowError):
        await collect_deltas(model, [{"role": "user", "content": "word " * 20_000}])
    with pytest.raises(ToolsUnsupportedError):
        await collect_deltas(ChatModel(provider, await provider.describe_model("tiny")), tools=TOOLS)
    server.queue_replies(make_text_reply("a").with_stream_error("the slot was released"))
    with pytest.raises(ModelError, match=r"says: the slot was released\. "):
        await collect_deltas(model)
    server.close()
    with pytest.raises(ServerConnectionError, match=server.url):
        await collect_deltas(model)


async def test_redirect_and_proxy_are_not_used(server, db, monkeypatch):
    with FakeOllama() as other:
        monkeypatch.setenv("HTTP_PROXY", other.url)
        monkeypatch.setenv("NO_PROXY", "")
        server.queue_replies(replace(make_error_reply(307, "moved"), headers=(("Location", other.url),)))
        async with aclosing(create_provider(server.url)) as provider:
            with pytest.raises(ModelError, match="redirects"):
                await collect_deltas(await ChatModel.load(provider, db, "test"))
    assert other.log == []


async def test_wrong_key_is_reported_without_the_key(server):
    server.authorization = "Bearer right"
    async with aclosing(create_provider(server.url.replace("://", f"://:{SECRET}@"))) as provider:
        with pytest.raises(AuthenticationError, match=r"HTTP 401.*API key") as caught:
            await provider.ensure_running()
    assert SECRET not in str(caught.value)


async def test_key_is_in_no_log_or_export(services, conversation, server, db, caplog):
    caplog.set_level(logging.DEBUG)
    server.authorization = f"Bearer {SECRET}"
    await services.set_host(server.url.replace("://", f"://:{SECRET}@"))
    server.queue_replies(make_text_reply("Hello."), make_error_reply(502, f"upstream rejected {SECRET}"))
    assert (await conversation.send("Hi")).text == "Hello."
    assert "upstream rejected" in (await conversation.send("Again")).text
    requests = [await conversation.load_requests(entry) for entry in conversation.entries]
    assert any(requests)
    assert SECRET not in f"{requests}{caplog.text}{export_session(db, conversation.id, 'json')}"


async def test_native_turn_sends_calls_results_and_thinking_back(conversation, server, project_root):
    server.queue_replies(make_text_reply("", thinking="Needs a file") + WRITE, make_text_reply("Done."))
    assert (await conversation.send("Create a.txt")).text == "Done."
    assert [*conversation.workspace.revision.changes] == ["a.txt"]
    assert not (project_root / "a.txt").exists()
    *_, call, result = server.requests[1]["messages"]
    assert call["tool_calls"][0]["id"] == result["tool_call_id"]
    assert "Needs a file" in json.dumps(call)


async def test_guided_turn_answers(services, server):
    await services.select_model("tiny")
    conversation = await services.open_conversation(Assistant("Greeter"))
    await conversation.warm_up()
    server.default = make_text_reply("Hello.")
    assert (await conversation.send("Hi")).text == "Hello."


async def test_reflection_requests_a_critique(conversation, server):
    server.queue_replies(make_text_reply("Four."))
    server.default = lambda body: make_text_reply("APPROVED")
    await conversation.send("Two plus two?", reflect=1)
    assert get_entries(conversation, Critique)
    assert "Four." in get_prompt_text(server.requests[1])


async def test_long_session_is_compacted(services, conversation, server, db):
    ModelOptions(num_ctx=4096).save(db, "test")
    await services.select_model("test")
    server.default = make_text_reply("Noted.")
    for _ in range(6):
        assert (await conversation.send("Remember this. " * 200)).outcome == "done"
    assert get_entries(conversation, Compaction)


@pytest.mark.parametrize("reply", [WRITE.with_disconnect(), WRITE.with_stream_error("process has crashed")])
async def test_failed_turn_keeps_the_message_and_changes_nothing(conversation, server, reply):
    server.default = reply
    assert (await conversation.send("Create a.txt")).outcome == "failed"
    assert not conversation.workspace.revision
    assert [entry.text for entry in get_entries(conversation, UserMessage)] == ["Create a.txt"]
    server.default = make_text_reply("Done.")
    assert (await conversation.send("Again")).text == "Done."
    assert "Create a.txt" in get_prompt_text(server.requests[-1])


@pytest.mark.parametrize("reply", [make_endless_reply(), make_text_reply("").with_hold()])
async def test_stop_closes_the_connection(conversation, server, reply):
    server.queue_replies(reply)
    turn = asyncio.ensure_future(conversation.send("Hi"))
    await wait_until(lambda: not server.replies)
    conversation.stop()
    assert (await turn).outcome == "stopped"
    await wait_until(lambda: server.disconnects == 1)


async def test_library_accepts_the_address(server, project_root):
    server.queue_replies(make_text_reply("Hello."))
    chat = Assistant("Greeter").chat(host=f"{server.url}/v1/", model="test", project=project_root)
    assert await chat.send("Hi") == "Hello."


def test_run_setup_and_doctor_accept_the_address(server, project_root, capsys):
    server.queue_replies(make_text_reply("Hello."))
    assert main(["run", "--project", str(project_root), "--host", server.url, "Hi"]) == 0
    assert capsys.readouterr().out == "Hello.\n"
    assert main(["setup", "--yes", "--host", f"{server.url}/v1"]) == 0
    main(["doctor"])
    report = capsys.readouterr().out
    assert f" at {server.url}" in report and "tiny: 500 MB, 8,192 tokens, guided dialect" in report
