"""The adapter against the renderers, parsers and runners of current Ollama releases."""

import json
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deskmate.llm.chat import ChatModel
from deskmate.llm.errors import MalformedToolCallError, ModelError
from deskmate.llm.parsing.special_tokens import escape_special_tokens, unescape_special_tokens
from deskmate.llm.parsing.xml_arguments import escape_arguments, unescape_arguments
from tests.llm.test_chat import HELLO, NO_PENALTIES, TOOLS, collect_deltas, join_text
from tests.support.fake_ollama import (
    make_endless_reply,
    make_error_reply,
    make_text_reply,
    make_tool_call_reply,
)
from tests.support.waiting import wait_until

EDIT_PARAMETERS = {"properties": {"new": {"type": "string"}, "path": {"type": "string"}}, "required": ["new"]}
EDIT_TOOLS = [{"type": "function", "function": {"name": "edit_file", "parameters": EDIT_PARAMETERS}}]


@pytest.fixture
def create_model(ollama, fake_ollama):
    async def create(family, can_think=False, **show_response):
        capabilities = ["completion", "tools", *["thinking"] * can_think]
        fake_ollama.add_model(family, family=family, capabilities=capabilities)
        fake_ollama.models[family]["show"] |= show_response
        return ChatModel(ollama, await ollama.describe_model(family))

    return create


def build_call_message(content, **arguments):
    call = {"id": "1", "function": {"name": "edit_file", "arguments": arguments}}
    return {"role": "assistant", "content": content, "tool_calls": [call]}


def parse_xml_value(raw):
    """Apply the transformations that Ollama's qwen3-coder parser applies to one string argument."""
    value = re.sub(r"<(\w+)=([^>]+)>", r'<\1 name="\2">', raw, flags=re.ASCII)
    value = re.sub(r'</?(?:function|parameter)(?:\s+name="[^"]*")?>', "", value).removesuffix("\n")
    return None if value.lower() == "null" else value


@pytest.mark.parametrize(
    "error",
    [
        "EOF",
        "expected element type <function> but have <parameter>",
        "tool 'save_memory' not found",
        "invalid character 'x' looking for beginning of value",
        "failed to parse JSON: unexpected end of JSON input",
        "invalid tool call arguments",
        "error parsing tool call: raw='the runner exceeds its memory context'",
        "an error text from a future parser",
    ],
)
async def test_generation_errors_are_malformed_calls_when_tools_are_offered(model, fake_ollama, error):
    for reply in make_error_reply(500, error), make_text_reply("Checking.").with_stream_error(error):
        fake_ollama.queue_replies(reply)
        with pytest.raises(MalformedToolCallError):
            await collect_deltas(model, tools=TOOLS)


@pytest.mark.parametrize(
    ("status", "error", "tools"),
    [
        (500, "EOF", None),
        (500, "an error was encountered while running the model: unexpected EOF", TOOLS),
        (500, "llama-server process has terminated: signal: killed", TOOLS),
        (500, 'Post "http://127.0.0.1:4000/completion": EOF', TOOLS),
        (500, "cudaMalloc failed: out of memory", TOOLS),
        (500, "unable to load model", TOOLS),
        (502, "Bad Gateway", TOOLS),
    ],
)
async def test_other_errors_are_not_malformed_calls(model, fake_ollama, status, error, tools):
    fake_ollama.queue_replies(make_error_reply(status, error))
    with pytest.raises(ModelError) as caught:
        await collect_deltas(model, tools=tools)
    assert not isinstance(caught.value, MalformedToolCallError)


@pytest.mark.parametrize(
    ("reply", "eval_count"),
    [
        (make_text_reply("I will read the file."), 35),
        (make_text_reply("我现在修改这个文件。"), 90),
        (make_text_reply("Updating it now.", thinking="The constant is wrong. " * 20), 260),
    ],
)
async def test_a_call_dropped_after_visible_text_is_detected(model, fake_ollama, reply, eval_count):
    fake_ollama.queue_replies(reply.with_eval_count(eval_count))
    with pytest.raises(MalformedToolCallError, match="dropped a tool call"):
        await collect_deltas(model, tools=TOOLS)


@pytest.mark.parametrize(
    ("reply", "eval_count", "stop"),
    [
        (make_text_reply("OK"), 14, None),
        (make_text_reply("这个函数返回两个数的和。" * 40), 1440, None),
        (make_text_reply("🧪🧬" * 50), 400, None),
        (make_text_reply("3.14159, 2.71828; " * 50), 900, None),
        (make_text_reply("acgt" * 200, chunk=2), 400, None),
        (make_text_reply("Done.", thinking="Let me check the file. " * 200), 1220, None),
        (make_text_reply("Done."), 40, ["1234567890" * 3]),
    ],
    ids=["control tokens", "cjk", "emoji", "digits", "short tokens", "thinking", "stop string"],
)
async def test_a_complete_reply_is_not_reported_as_a_dropped_call(
    model, fake_ollama, reply, eval_count, stop
):
    fake_ollama.queue_replies(reply.with_eval_count(eval_count))
    assert join_text(await collect_deltas(model, tools=TOOLS, stop=stop)) == reply.text


XML_FRAGMENTS = [
    "<a=b>",
    "<parameter>",
    "</parameter>",
    "</function>",
    "null",
    "NULL",
    "\n",
    "\u200b",
    "<",
    "x",
]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(XML_FRAGMENTS), max_size=6).map("".join))
def test_escaped_arguments_survive_the_xml_parser(value):
    escaped = escape_special_tokens(escape_arguments({"new": value}), escapes_xml_tags=True)
    parsed = unescape_special_tokens({"new": parse_xml_value(escaped["new"])})
    assert unescape_arguments(parsed, EDIT_PARAMETERS, []) == {"new": value}


@pytest.mark.parametrize(
    ("family", "show_response"),
    [("qwen35", {}), ("qwen3moe", {"modelfile": "PARSER qwen3-coder\n"}), ("x", {"template": "<parameter="})],
)
@pytest.mark.parametrize("value", ["if a<b==c>d: <parameter>x</parameter>", "Null", "line\n"])
async def test_a_copied_argument_round_trips(create_model, fake_ollama, family, show_response, value):
    def copy_argument(request):
        sent = request["messages"][-2]["tool_calls"][0]["function"]["arguments"]["new"]
        return make_tool_call_reply("edit_file", new=parse_xml_value(sent))

    fake_ollama.queue_replies(copy_argument)
    messages = [build_call_message("", new=value), *HELLO]
    call, _ = await collect_deltas(await create_model(family, **show_response), messages, tools=EDIT_TOOLS)
    assert call.arguments == {"new": value}


@pytest.mark.parametrize(("request_text", "expected"), [("Clear it", "null"), ("Return NULL", "NULL")])
async def test_unescaped_null_is_text_in_a_required_string(create_model, fake_ollama, request_text, expected):
    fake_ollama.queue_replies(make_tool_call_reply("edit_file", new=None, path=None))
    messages = [{"role": "user", "content": request_text}]
    call, _ = await collect_deltas(await create_model("qwen35"), messages, tools=EDIT_TOOLS)
    assert call.arguments == {"new": expected, "path": None}


@pytest.mark.parametrize(("family", "expected"), [("gemma4", ""), ("llama", "Editing <a=b>.")])
async def test_content_beside_a_call_follows_the_profile(create_model, fake_ollama, family, expected):
    model = await create_model(family)
    await model.warm_up([build_call_message("Editing <a=b>.", new="x\n"), *HELLO], EDIT_TOOLS)
    assert fake_ollama.warmups[0]["messages"][0] == build_call_message(expected, new="x\n")


@pytest.mark.parametrize("options", [{"tools": TOOLS}, {"temperature": 0.4}, {"format": {"type": "string"}}])
async def test_penalties_are_neutralised_where_text_is_copied(model, fake_ollama, options):
    fake_ollama.queue_replies(make_text_reply("a"))
    await collect_deltas(model, **options)
    assert NO_PENALTIES.items() <= fake_ollama.requests[0]["options"].items()


@pytest.mark.parametrize("chunk", [1, 5, 99])
@pytest.mark.parametrize(
    ("family", "prefill", "reply", "expected"),
    [
        ("gemma4", "```python\ndef f(", "```python\ndef f(x): pass\n```\nDone", "x): pass\n"),
        ("gemma4", "```python\ndef f(", "Here it is:\n```py\ndef f(x): pass\n```", "x): pass\n"),
        ("gemma4", "```python\ndef f(", "def f(x): pass", "x): pass"),
        ("gemma4", "```python\n", "```\nx = 1\n```\n", "x = 1\n"),
        ("glm4moelite", "```python\ndef f(", "x): pass\n```\nDone", "x): pass\n"),
        ("gemma4", "The value is ", "The value is 4.", "4."),
        ("llama", "The value is", "The value is 4.", " 4."),
        ("llama", "```python\nx =", "```python\nx = 1\n```", " 1\n"),
        ("llama", "```python\n", "    x = `1`\n```", "    x = `1`\n"),
        ("llama", "(", "(a))", "(a))"),
        ("llama", "The value is", "The", "The"),
    ],
)
async def test_a_restarted_prefill_yields_the_continuation(
    create_model, fake_ollama, family, prefill, reply, expected, chunk
):
    fake_ollama.queue_replies(make_text_reply(reply, chunk=chunk))
    messages = [*HELLO, {"role": "assistant", "content": prefill}]
    assert join_text(await collect_deltas(await create_model(family), messages, stop=["```"])) == expected
    assert ("stop" in fake_ollama.requests[0]["options"]) == (family == "llama")


@pytest.mark.parametrize(
    ("family", "show_response"), [("gptoss", {}), ("other", {"thinking": {"values": ["low", "high"]}})]
)
async def test_num_predict_has_room_for_mandatory_thinking(create_model, fake_ollama, family, show_response):
    fake_ollama.queue_replies(make_text_reply("a\nb", thinking="one\ntwo"))
    model = await create_model(family, can_think=True, **show_response)
    assert join_text(await collect_deltas(model, max_tokens=20, think=False, stop=["\n"])) == "a"
    (request,) = fake_ollama.requests
    assert (request["think"], request["options"]["num_predict"]) == ("low", 20 + 1024)
    assert "stop" not in request["options"]


async def test_stop_strings_extend_the_models_own_and_end_the_stream(create_model, fake_ollama):
    model = await create_model("llama", parameters='stop    "<|end|>"\ntemperature    1')
    fake_ollama.queue_replies(replace(make_endless_reply("an ENd, then END more"), chunk=2))
    assert join_text(await collect_deltas(model, stop=["END"])) == "an ENd, then "
    assert fake_ollama.requests[0]["options"]["stop"] == ["END", "<|end|>"]
    await wait_until(lambda: fake_ollama.disconnects == 1)


@pytest.mark.parametrize(("can_think", "parameters"), [(True, ""), (False, "temperature    0.7")])
async def test_tool_temperature_yields_to_thinking_and_the_modelfile(
    create_model, fake_ollama, can_think, parameters
):
    fake_ollama.queue_replies(make_text_reply("a"))
    await collect_deltas(await create_model("llama", can_think, parameters=parameters), tools=TOOLS)
    assert "temperature" not in fake_ollama.requests[0]["options"]


async def test_the_schema_is_in_the_prompt_if_the_runner_ignores_format(create_model, fake_ollama):
    fake_ollama.queue_replies(make_text_reply('"a"'))
    await collect_deltas(
        await create_model("llama", details={"format": "safetensors"}), format={"enum": ["a"]}
    )
    assert json.dumps({"enum": ["a"]}) in fake_ollama.requests[0]["messages"][-1]["content"]
