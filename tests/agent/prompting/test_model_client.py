"""Thinking, notes and reply validation in the requests of a turn."""

from itertools import pairwise

import pytest

from deskmate.agent.prompting.messages import build_messages
from deskmate.agent.prompting.model_client import ModelClient
from deskmate.agent.prompting.tokens import TokenEstimator, count_tokens
from deskmate.agent.transcript.entries import Compaction, ModelReply, Notice, ToolResult, UserMessage
from deskmate.llm.chat import ModelOptions
from deskmate.llm.deltas import ToolCall
from deskmate.llm.errors import InvalidFormatError
from tests.support.fake_ollama import (
    Reply,
    count_prompt_tokens,
    make_endless_reply,
    make_error_reply,
    make_text_reply,
    make_tool_call_reply,
)
from tests.support.turns import get_entries, get_prompt_text, get_results
from tests.support.waiting import wait_until

QUESTION = [{"role": "user", "content": "Which?"}]
ENDLESS_THINKING = Reply(thinking="and then " * 50, chunk=450, pause=0.001, ending="endless")


async def use_thinking_model(services, fake_ollama, family, **options):
    fake_ollama.add_model(family, family=family, capabilities=["completion", "tools", "thinking"])
    ModelOptions(**options).save(services.db, family)
    await services.select_model(family)


def get_thinking(request):
    return [message["thinking"] for message in request["messages"] if "thinking" in message]


def create_client(services):
    return ModelClient(services.model, TokenEstimator(), lambda event: None)


async def test_thinking_is_sent_back_within_its_turn_only(services, conversation, fake_ollama):
    await use_thinking_model(services, fake_ollama, "qwen35")
    fake_ollama.queue_replies(
        make_text_reply("", thinking="Plan") + make_tool_call_reply("list_files"),
        make_text_reply("Empty.", thinking="Seen"),
    )
    fake_ollama.queue_replies(make_text_reply("Yes."))
    await conversation.send("List the files")
    await conversation.send("Sure?")
    assert [*map(get_thinking, fake_ollama.requests)] == [[], ["Plan"], []]


async def test_thinking_is_counted_and_summaries_keep_think_constant(
    services, conversation, fake_ollama, project_root
):
    await use_thinking_model(services, fake_ollama, "gemma4", num_ctx=8192)
    replies = []
    for index in range(8):
        (project_root / f"{index}.txt").write_text("text")
        thinking = make_text_reply("", thinking="some words " * 400, chunk=2000)
        replies.append(
            thinking
            + make_tool_call_reply("write_file", path=f"{index}.md", content=f"{index} words\n" * 400)
        )
    steps = iter([*replies, make_text_reply("Written.")])
    fake_ollama.default = lambda request: (
        make_text_reply("Summary.")
        if "Summarise the work" in request["messages"][-1]["content"]
        else next(steps)
    )
    await conversation.warm_up()
    assert (await conversation.send("Write the files")).text == "Written."
    assert any(entry.summary for entry in get_entries(conversation, Compaction))
    assert max(map(count_prompt_tokens, fake_ollama.requests)) < 8192
    assert {request["think"] for request in fake_ollama.warmups + fake_ollama.requests} == {True}
    message = {"role": "assistant", "content": ""}
    assert (
        TokenEstimator().estimate_tokens([message | {"thinking": "word " * 500}])
        > TokenEstimator().estimate_tokens([message]) + 500
    )


@pytest.mark.parametrize("dialect", ["native", "guided"])
async def test_the_warm_up_is_short_and_has_the_think_value_of_the_dialect(
    services, conversation, fake_ollama, dialect
):
    await use_thinking_model(services, fake_ollama, "gemma4", dialect=dialect)
    await conversation.warm_up()
    (warmup,) = fake_ollama.warmups
    assert warmup["think"] == (dialect == "native")
    # A hybrid or sliding-window model may read the shared prefix again for each request.
    assert count_prompt_tokens(warmup) < 1500
    assert warmup["messages"][-1]["role"] == {"native": "user", "guided": "assistant"}[dialect]


@pytest.mark.parametrize(
    "failure", [make_error_reply(500, "EOF"), make_text_reply("Reading it now.").with_eval_count(80)]
)
async def test_a_retry_note_is_an_appended_tool_result(conversation, fake_ollama, failure):
    fake_ollama.queue_replies(
        make_tool_call_reply("list_files"),
        failure,
        make_tool_call_reply("read_file", path="a"),
        make_text_reply("Missing."),
    )
    assert (await conversation.send("Look")).text == "Missing."
    histories = [request["messages"] for request in fake_ollama.requests]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(histories))
    assert [message["role"] for message in histories[2]] == ["system", "user", "assistant", "tool", "tool"]
    assert histories[2][-1]["content"].startswith("[Deskmate]")


def test_a_note_between_calls_joins_the_last_result():
    first, second = ToolCall("1", "a", {}), ToolCall("2", "b", {})
    history = [UserMessage("Go"), ModelReply("", calls=(first, second)), Notice("", for_model="Note")]
    messages = build_messages([*history, ToolResult(first, "One"), ToolResult(second, "Two")])
    assert [message["content"] for message in messages[2:]] == ["One", "Two\n\n[Deskmate] Note"]


@pytest.mark.parametrize(
    ("family", "think", "last_role"),
    [("qwen35", True, "assistant"), ("gemma4", False, "user"), ("gptoss", "low", "user")],
)
async def test_the_model_must_answer_at_the_default_thinking_limit(
    services, conversation, fake_ollama, family, think, last_role
):
    await use_thinking_model(services, fake_ollama, family)
    fake_ollama.queue_replies(ENDLESS_THINKING, make_tool_call_reply("list_files"), make_text_reply("Empty."))
    assert (await conversation.send("List the files")).text == "Empty."
    _, forced, following = fake_ollama.requests
    assert (forced["think"], forced["messages"][-1]["role"]) == (think, last_role)
    assert "and then" in str(forced["messages"][-1]) and get_results(conversation)[0].ok
    assert 4096 < count_tokens(get_thinking(following)[0]) < 4400
    await wait_until(lambda: fake_ollama.disconnects == 1)


async def test_a_model_that_cannot_disable_thinking_gets_a_prefill(services, conversation, fake_ollama):
    await use_thinking_model(services, fake_ollama, "gptoss", thinking_limit=256)
    fake_ollama.default = lambda request: (
        make_text_reply("Four.") if request["messages"][-1]["role"] == "assistant" else ENDLESS_THINKING
    )
    assert (await conversation.send("2 + 2?")).text == "Four."
    assert count_tokens(get_entries(conversation, ModelReply)[-1].thinking) < 900


async def test_inline_thinking_is_limited(conversation, fake_ollama):
    inline = make_endless_reply("<think>" + "and then " * 2000, pause=0)
    fake_ollama.queue_replies(inline, inline, make_text_reply(" Four."))
    assert (await conversation.send("2 + 2?")).text == "Four."
    assert "thinking limit" in get_prompt_text(fake_ollama.requests[-1])


async def test_a_model_that_never_answers_fails_and_keeps_its_thinking(services, conversation, fake_ollama):
    await use_thinking_model(services, fake_ollama, "qwen35", thinking_limit=256)
    fake_ollama.default = ENDLESS_THINKING
    ended = await conversation.send("2 + 2?")
    assert ended.outcome == "failed" and "thinking limit" in ended.text
    assert "and then" in get_entries(conversation, ModelReply)[-1].thinking


async def test_a_thinking_limit_of_zero_is_unlimited(services, conversation, fake_ollama):
    await use_thinking_model(services, fake_ollama, "qwen35", thinking_limit=0)
    fake_ollama.queue_replies(make_text_reply("Four.", thinking="and then " * 3000, chunk=3000))
    assert (await conversation.send("2 + 2?")).text == "Four."


async def test_thinking_that_exhausts_max_tokens_is_followed_by_an_answer(services, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("<think>First I").with_length_stop(), make_text_reply("Four"))
    reply = await create_client(services).request_reply(QUESTION, max_tokens=5, allow_truncation=True)
    assert reply.text == "Four"


@pytest.mark.parametrize("text", ['"c"', "a", '{"a": 1}', ""])
async def test_a_reply_that_violates_the_format_is_rejected(services, fake_ollama, text):
    fake_ollama.queue_replies(make_text_reply(text))
    with pytest.raises(InvalidFormatError):
        await create_client(services).request_reply(QUESTION, format={"enum": ["a", "b"]})


async def test_fenced_json_is_unwrapped(services, fake_ollama):
    fake_ollama.queue_replies(make_text_reply('```json\n"a"\n```'))
    reply = await create_client(services).request_reply(QUESTION, format={"enum": ["a", "b"]})
    assert reply.text.strip() == '"a"'
