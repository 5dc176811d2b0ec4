import asyncio
import json
from contextlib import aclosing

import pytest

from deskmate.llm.chat import ChatModel, ModelOptions
from deskmate.llm.deltas import TextDelta, ThinkingDelta, ToolCall, Usage
from deskmate.llm.errors import (
    ContextOverflowError,
    MalformedToolCallError,
    ModelError,
    ModelNotFoundError,
    ServerConnectionError,
    ToolsUnsupportedError,
    TruncatedResponseError,
)
from tests.support.fake_ollama import (
    Reply,
    load_recorded_reply,
    make_endless_reply,
    make_error_reply,
    make_text_reply,
    make_tool_call_reply,
)
from tests.support.waiting import wait_until

HELLO = [{"role": "user", "content": "Hello"}]
NO_PENALTIES = {"repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}
PATH = {"anyOf": [{"type": "string"}, {"type": "object", "properties": {"a": {"type": "string"}}}]}
TOOLS = [
    {"type": "function", "function": {"name": "read_file", "parameters": {"properties": {"path": PATH}}}}
]


async def collect_deltas(model, messages=HELLO, into=None, **options):
    deltas = [] if into is None else into
    async for delta in model.stream(messages, **options):
        deltas.append(delta)
    return deltas


def join_text(deltas, kind=TextDelta):
    return "".join(delta.text for delta in deltas if isinstance(delta, kind))


async def test_request_overrides_the_server_defaults(model, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("Hi"))
    seen = []
    history = [*HELLO, {"role": "tool", "content": "x", "tool_name": "read_file", "tool_call_id": "call_1"}]
    await collect_deltas(model, history, tools=TOOLS, on_request=seen.append)
    assert fake_ollama.requests == seen
    assert seen[0] == {
        "model": "test:local",
        "messages": history,
        "tools": TOOLS,
        "stream": True,
        "truncate": False,
        "shift": False,
        "think": False,
        "keep_alive": "30m",
        "options": {"num_ctx": 16384, "num_predict": 16384, "temperature": 0.2, **NO_PENALTIES},
    }


async def test_warm_up_and_side_requests_use_the_same_load_options(model, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("{}"))
    await model.warm_up(HELLO, TOOLS)
    await collect_deltas(model, format={"type": "object"}, stop=["```"], max_tokens=9, temperature=0)
    (warmup,), (request,) = fake_ollama.warmups, fake_ollama.requests
    assert warmup["tools"] == TOOLS
    assert warmup["options"] == {"num_ctx": 16384, "num_predict": 1}
    sampling = {"stop": ["```"], "temperature": 0, **NO_PENALTIES}
    assert request["options"] == {"num_ctx": 16384, "num_predict": 9, **sampling}
    assert request["format"] == {"type": "object"}
    assert all(warmup[key] == request[key] for key in ("model", "shift", "truncate", "think", "keep_alive"))


async def test_thinking_text_and_calls_are_separate_and_usage_is_last(model, fake_ollama):
    reply = (
        make_text_reply("Let me look.", thinking="Plan", chunk=3)
        + make_tool_call_reply("read_file", path="a")
        + make_tool_call_reply("b")
    )
    fake_ollama.queue_replies(reply)
    deltas = await collect_deltas(model, tools=TOOLS)
    assert (join_text(deltas, ThinkingDelta), join_text(deltas)) == ("Plan", "Let me look.")
    assert [(call.name, call.arguments) for call in deltas[-3:-1]] == [
        ("read_file", {"path": "a"}),
        ("b", {}),
    ]
    assert isinstance(deltas[-1], Usage)


async def test_recorded_replies(model, fake_ollama):
    fake_ollama.queue_replies(load_recorded_reply("tool-call"), load_recorded_reply("plain-reply"))
    assert await collect_deltas(model, tools=TOOLS) == [
        ToolCall("call_5r2oamvj", "read_file", {"path": "notes.txt"}),
        Usage(404, 38, 1.014257498, 0.481486469),
    ]
    assert join_text(await collect_deltas(model)).startswith("The")


WRITE = make_text_reply("Here") + make_tool_call_reply("write_file", path="a", content="b")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (load_recorded_reply("no-done"), "dropped"),
        (load_recorded_reply("length-stop"), "limit"),
        (WRITE.with_disconnect(), "dropped"),
        (WRITE.without_done_chunk(), "dropped"),
        (WRITE.with_length_stop(), "limit"),
        ((WRITE + make_text_reply("x" * 70_000)).with_length_stop(), "window"),
    ],
)
async def test_truncated_reply_yields_text_and_no_call(model, fake_ollama, reply, reason):
    fake_ollama.queue_replies(reply)
    deltas = []
    with pytest.raises(TruncatedResponseError) as caught:
        await collect_deltas(model, into=deltas, tools=TOOLS)
    assert caught.value.reason == reason
    assert deltas
    assert all(isinstance(delta, TextDelta) for delta in deltas)


@pytest.mark.parametrize(
    ("reply", "error", "message"),
    [
        (load_recorded_reply("tool-call-swallowed"), MalformedToolCallError, "empty"),
        (
            make_text_reply("a").with_stream_error("error parsing tool call: raw='{'"),
            MalformedToolCallError,
            "could not read",
        ),
        (make_error_reply(500, "XML syntax error on line 3"), MalformedToolCallError, "could not read"),
        (
            make_error_reply(400, '{"message":"request exceeds the available context size"}'),
            ContextOverflowError,
            "does not fit",
        ),
        (make_error_reply(400, "x does not support tools"), ToolsUnsupportedError, "guided"),
        (make_error_reply(404, "model 'test' not found"), ModelNotFoundError, "deskmate setup"),
        (make_error_reply(500, "model requires more system memory"), ModelError, "smaller model"),
        (make_error_reply(500, "invalid JSON schema in format"), ModelError, "invalid JSON schema"),
        (
            make_text_reply("a").with_stream_error("model runner has unexpectedly stopped"),
            ModelError,
            "unexpectedly stopped",
        ),
        (make_error_reply(307, ""), ModelError, "redirects"),
        (Reply(raw=("<html>",)), ModelError, "not a JSON object"),
    ],
)
async def test_errors_are_classified_and_not_retried(model, fake_ollama, reply, error, message):
    fake_ollama.queue_replies(reply)
    with pytest.raises(ModelError, match=message) as caught:
        await collect_deltas(model, tools=TOOLS)
    assert type(caught.value) is error
    assert len(fake_ollama.requests) == 1


async def test_long_prompt_overflows_without_truncation(model):
    with pytest.raises(ContextOverflowError):
        await collect_deltas(model, [{"role": "user", "content": "word " * 20_000}])


async def test_connection_error_contains_the_url(model, fake_ollama):
    fake_ollama.close()
    with pytest.raises(ServerConnectionError, match=fake_ollama.url):
        await collect_deltas(model)


async def test_response_without_optional_fields_is_parsed(model, fake_ollama):
    call = {"function": {"name": "read_file", "arguments": '{"path": "a"}'}}
    fake_ollama.queue_replies(Reply(raw=("", json.dumps({"message": {"tool_calls": [call]}, "done": True}))))
    made, usage = await collect_deltas(model, tools=TOOLS)
    assert made.id
    assert (made.arguments, usage) == ({"path": "a"}, Usage(0, 0, 0, 0))


async def test_unusual_characters_round_trip(model, fake_ollama):
    fake_ollama.queue_replies(lambda request: make_text_reply(request["messages"][0]["content"]))
    odd = "a\x85b\u2028c\0d\udce9\U0001f600"
    assert join_text(await collect_deltas(model, [{"role": "user", "content": odd}])) == odd


async def test_special_tokens_are_escaped_and_unescaped(model, fake_ollama):
    def echo(request):
        seen = request["messages"][0]["content"]
        return make_text_reply(seen, chunk=1) + make_tool_call_reply("edit_file", old=seen)

    fake_ollama.queue_replies(echo)
    source = 'END = "<|im_end|>" # [img-0]'
    deltas = await collect_deltas(model, [{"role": "tool", "content": source}], tools=TOOLS)
    sent = fake_ollama.requests[0]["messages"][0]["content"]
    assert "<|im_end|>" not in sent
    assert "[img-0]" not in sent
    assert join_text(deltas) == deltas[-2].arguments["old"] == source


async def test_closing_the_stream_stops_the_generation(model, fake_ollama):
    fake_ollama.queue_replies(make_endless_reply())
    async with aclosing(model.stream(HELLO)) as deltas:
        await anext(deltas)
    await wait_until(lambda: fake_ollama.disconnects == 1)


async def test_cancelling_before_the_first_token_disconnects(model, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("").with_hold(), make_text_reply("Next"))
    task = asyncio.create_task(collect_deltas(model))
    await wait_until(lambda: len(fake_ollama.replies) == 1)
    task.cancel()
    await wait_until(lambda: fake_ollama.disconnects == 1)
    assert join_text(await collect_deltas(model)) == "Next"


async def test_stream_has_no_read_timeout(model, fake_ollama, monkeypatch):
    fake_ollama.queue_replies(make_text_reply("Late").with_hold())
    task = asyncio.create_task(collect_deltas(model))
    await wait_until(lambda: fake_ollama.requests and not fake_ollama.replies)
    loop = asyncio.get_running_loop()
    now = loop.time
    monkeypatch.setattr(loop, "time", lambda: now() + 3600)
    await asyncio.sleep(0.05)
    fake_ollama.release_replies()
    assert join_text(await task) == "Late"


@pytest.mark.parametrize(
    ("family", "requested", "sent"),
    [
        ("qwen3", None, True),
        ("qwen3", False, False),
        ("qwen3", "low", True),
        ("gptoss", None, "medium"),
        ("gptoss", False, "low"),
        ("gptoss", "high", "high"),
    ],
)
async def test_think_is_sent_in_the_models_own_form(ollama, fake_ollama, family, requested, sent):
    fake_ollama.add_model("thinker", capabilities=["completion", "thinking"], family=family)
    await ChatModel(ollama, await ollama.describe_model("thinker"), ModelOptions(think=requested)).warm_up(
        HELLO
    )
    assert fake_ollama.warmups[0]["think"] == sent


async def test_options_are_saved_and_limited_to_the_model_capabilities(ollama, fake_ollama, db):
    ModelOptions(num_ctx=99_999, think=True, temperature=0.2, dialect="native").save(db, "tiny:latest")
    model = ChatModel(ollama, await ollama.describe_model("tiny"), ModelOptions.load(db, "tiny"))
    fake_ollama.queue_replies(make_text_reply("Hi"))
    await collect_deltas(model)
    request = fake_ollama.requests[0]
    assert (model.dialect, request["think"]) == ("native", False)
    assert request["options"] == {"num_ctx": 8192, "num_predict": 8192, "temperature": 0.2}
    assert ModelOptions.load(db, "test") == ModelOptions()
