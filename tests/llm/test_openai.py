"""What is particular to OpenAI-compatible servers. test_provider_contract.py has the rest."""

import json
from contextlib import aclosing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deskmate.agent.prompting.messages import append_note
from deskmate.cli import main
from deskmate.llm.chat import ChatModel, ModelOptions
from deskmate.llm.deltas import PartialToolCall, ToolCall, Usage
from deskmate.llm.errors import (
    ContextOverflowError,
    MalformedToolCallError,
    ModelError,
    ServerConnectionError,
    TruncatedResponseError,
    UnknownContextSizeError,
    build_server_error,
)
from deskmate.llm.providers.factory import create_provider
from deskmate.llm.providers.openai_chat import StreamParser
from deskmate.llm.setup.sources import remove_model
from deskmate.storage.settings import Settings
from tests.llm.test_chat import HELLO, TOOLS, collect_deltas, join_text
from tests.support.fake_openai import FLAVORS, FakeOpenAI
from tests.support.replies import (
    Reply,
    make_endless_reply,
    make_error_reply,
    make_text_reply,
    make_tool_call_reply,
)
from tests.support.stopped_ollama import write_program


@pytest.fixture
def server():
    with FakeOpenAI() as fake:
        yield fake


def make_event(finish_reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}]}


def make_raw_reply(*events, **fields):
    return Reply(raw=tuple(f"data:{json.dumps(event)}\r\n\r" for event in events), **fields)


def make_fragment(arguments, name=None, **fields):
    return make_event(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.mark.parametrize(
    ("flavor", "name"),
    [
        *zip(
            FLAVORS,
            ["llama.cpp b9222", "llama.cpp", "LM Studio", "vLLM", "OpenAI-compatible server"],
            strict=True,
        )
    ],
)
async def test_server_kind_is_detected(provider, server, flavor, name):
    server.flavor = flavor
    assert str(await provider.describe_server()) == name
    with pytest.raises(ModelError, match="on Ollama only"):
        await remove_model(provider, "test")


async def test_loading_server_is_detected_once_it_is_ready(provider, server):
    server.overrides = dict.fromkeys(("/api/version", "/v1/models"), make_error_reply(503, "Loading model"))
    with pytest.raises(ModelError, match="Loading model"):
        await provider.list_models()
    server.overrides = {}
    assert len(await provider.list_models()) == 2


async def test_ollama_without_a_version_endpoint_is_detected(fake_ollama):
    fake_ollama.overrides["/api/version"] = make_error_reply(404, "not found")
    async with aclosing(create_provider()) as provider:
        assert (await provider.describe_server()).name == "Ollama"


def test_saved_address_keeps_its_path_prefix():
    provider = create_provider("https://:key@box.example/api/v1")
    assert create_provider(provider.build_host_setting()).url == provider.url == "https://box.example:443/api"


async def test_ollama_is_not_started_on_the_port_of_a_stopped_server(
    no_ollama, provider, server, db, tmp_path
):
    program = write_program(tmp_path / "bin")
    Settings(db).set("host", server.url)
    await provider.ensure_running(db)
    server.close()
    with pytest.raises(ServerConnectionError, match="No server answers"):
        await provider.ensure_running(db)
    assert not program.with_name("ollama.py.json").exists()


async def test_cloud_model_is_hidden_and_rejected(provider, server):
    server.add_model("big:cloud")
    assert "big:cloud" not in [model.name for model in await provider.list_models()]
    with pytest.raises(ModelError, match="runs in a cloud"):
        await provider.describe_model("big:cloud")


async def test_unreported_context_size_is_not_guessed(provider, server, db):
    server.flavor = "generic"
    with pytest.raises(UnknownContextSizeError, match="--context-size"):
        await ChatModel.load(provider, db, "test")
    ModelOptions(num_ctx=6000).save(db, "test")
    model = await ChatModel.load(provider, db, "test")
    assert (model.num_ctx, model.dialect) == (6000, "native")


def test_setup_saves_a_valid_context_size(server, db, capsys):
    server.flavor = "generic"
    command = ["setup", "--yes", "--host", server.url, "--model", "test"]
    for arguments in [], ["--context-size", "8k"], ["--context-size", "0"]:
        assert main([*command, *arguments]) == 1
        assert "context size" in capsys.readouterr().err
    assert main([*command, "--context-size", "6,000"]) == 0
    assert ModelOptions.load(db, "test").num_ctx == 6000


async def test_request_body(provider, server, db):
    server.add_model("thinker", capabilities=["completion", "thinking"])
    server.default = make_text_reply("1")
    model = await ChatModel.load(provider, db, "thinker")
    await collect_deltas(model)
    messages = [*HELLO, *HELLO, {"role": "assistant", "content": "It is"}]
    await collect_deltas(model, messages, format={"type": "integer"}, max_tokens=9, think=False, stop=["."])
    plain, constrained = server.requests
    assert plain == {
        "model": "thinker",
        "messages": HELLO,
        "stream": True,
        "stream_options": {"include_usage": True},
        "chat_template_kwargs": {"enable_thinking": True},
    }
    expected = {
        "messages": [{"role": "user", "content": "Hello\n\nHello"}, messages[-1]],
        "chat_template_kwargs": {"enable_thinking": False},
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": {"type": "integer"}},
        },
        "continue_final_message": True,
        "add_generation_prompt": False,
        "max_tokens": 9,
        "stop": ["."],
    }
    assert {key: constrained[key] for key in expected} == expected


async def test_note_after_a_tool_result_is_merged_into_it(model, server):
    call = {"id": "call_1", "function": {"name": "read_file", "arguments": {}}}
    result = {"role": "tool", "content": "text", "tool_name": "read_file", "tool_call_id": "call_1"}
    history = [*HELLO, {"role": "assistant", "content": "", "tool_calls": [call]}, result]
    server.queue_replies(make_text_reply("Done"))
    await collect_deltas(model, append_note(history, "Accepted"))
    assert server.requests[0]["messages"][-1]["content"] == "text\n\n[Deskmate] Accepted"


async def test_arguments_are_yielded_while_they_arrive(model, server):
    content = "first line\nsecond <\u200b|x|> line\n"
    server.queue_replies(make_tool_call_reply("write_file", path="a.txt", content=content))
    *partials, call, _ = await collect_deltas(model, tools=TOOLS)
    assert all(isinstance(partial, PartialToolCall) and partial.name == "write_file" for partial in partials)
    texts = [partial.arguments["content"] for partial in partials if "content" in partial.arguments]
    assert len(set(texts)) > 3 and all(call.arguments["content"].startswith(text) for text in texts)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    st.lists(st.dictionaries(st.text(), st.text() | st.integers()), max_size=3), st.randoms(), st.booleans()
)
def test_interleaved_fragments_are_joined_by_index(calls, random, ensure_ascii):
    parser = StreamParser(10**6)
    remaining = {index: json.dumps(call, ensure_ascii=ensure_ascii) for index, call in enumerate(calls)}
    for index in remaining:
        parser.parse_event(make_fragment("", "f", index=index, id=str(index)))
    while indexes := [index for index, text in remaining.items() if text]:
        index, length = random.choice(indexes), random.randint(1, 9)
        parser.parse_event(make_fragment(remaining[index][:length], index=index))
        remaining[index] = remaining[index][length:]
    assert [
        json.loads(call["function"]["arguments"]) for call in parser.build_last_chunk().tool_calls
    ] == calls


async def test_calls_without_an_index_are_separated_by_id(model, server):
    fragments = make_fragment('{"n":', "f", id="a"), make_fragment("1}"), make_fragment({"n": 2}, "f", id="b")
    server.queue_replies(make_raw_reply(*fragments, make_event("tool_calls")))
    deltas = await collect_deltas(model, tools=TOOLS)
    assert [delta.arguments for delta in deltas if isinstance(delta, ToolCall)] == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (make_raw_reply(make_fragment('{"path": "a', "f"), make_event("tool_calls")), MalformedToolCallError),
        (make_raw_reply(make_fragment("{}", "f"), make_event("abort")), TruncatedResponseError),
        (
            Reply(raw=(f"data: {json.dumps(make_fragment('{}', 'f'))}", "data: [DONE]")),
            TruncatedResponseError,
        ),
        (Reply(raw=('error: {"message": "request exceeds the context size"}',)), ContextOverflowError),
    ],
)
async def test_incomplete_call_is_never_yielded(model, server, reply, error):
    server.queue_replies(reply)
    deltas = []
    with pytest.raises(error):
        await collect_deltas(model, into=deltas, tools=TOOLS)
    assert not any(isinstance(delta, ToolCall) for delta in deltas)


async def test_reply_is_complete_at_its_finish_reason(model, server):
    timings = {"timings": {"prompt_ms": 2000, "predicted_ms": 500}}
    server.queue_replies(
        make_raw_reply(make_event(content="Hi"), make_event("stop") | timings, ending="drop")
    )
    deltas = await collect_deltas(model)
    assert (join_text(deltas), deltas[-1]) == ("Hi", Usage(0, 1, 2, 0.5))


async def test_endless_reply_stops_at_the_context_size(provider, server):
    server.queue_replies(make_endless_reply(pause=0))
    model = ChatModel(provider, await provider.describe_model("test"), ModelOptions(num_ctx=100))
    with pytest.raises(TruncatedResponseError, match="context window"):
        await collect_deltas(model)


@pytest.mark.parametrize(
    "text",
    [
        "This model's maximum context length is 4096 tokens. However, you requested 5000 tokens",
        "The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
        "The number of tokens to keep from the initial prompt is greater than the context length.",
        "Trying to keep the first 5000 tokens when context the overflows.",
        "Context size has been exceeded.",
    ],
)
def test_overflow_messages_are_recognized(text):
    assert isinstance(build_server_error(400, text, ""), ContextOverflowError)
