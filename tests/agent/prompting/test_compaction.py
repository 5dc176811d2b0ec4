import asyncio
import random

import pytest

from deskmate.agent.prompting.tokens import count_tokens, truncate_end, truncate_middle
from deskmate.agent.transcript.entries import Attachment, Compaction
from deskmate.llm.chat import ModelOptions
from tests.support.fake_ollama import (
    count_prompt_tokens,
    make_error_reply,
    make_text_reply,
    make_tool_call_reply,
)
from tests.support.turns import get_entries, get_notices, get_prompt_text, get_results
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
async def small_window(services):
    ModelOptions(num_ctx=8192, thinking_limit=0).save(services.db, "test")
    await services.select_model("test")


def is_summary_request(request):
    return "Summarise the work" in request["messages"][-1]["content"]


@pytest.mark.parametrize(
    "content", ["a line of text\n" * 140_000, "1234567," * 250_000], ids=["lines", "line"]
)
async def test_a_2_mb_file_is_truncated_with_a_warning(conversation, fake_ollama, project_root, content):
    (project_root / "big.txt").write_text(content)
    fake_ollama.queue_replies(make_tool_call_reply("read_file", path="big.txt"), make_text_reply("Big."))
    assert (await conversation.send("Read it", [Attachment("big.txt")])).outcome == "done"
    assert max(map(count_prompt_tokens, fake_ollama.requests)) < 8192 * 3 // 4
    assert get_prompt_text(fake_ollama.requests[-1]).count("the rest is left out") == 2
    assert (
        "left out" in get_notices(conversation)[0] and "left out" in get_results(conversation)[0].card.warning
    )


async def test_a_truncated_file_can_be_read_to_its_end(conversation, fake_ollama, project_root):
    (project_root / "big.txt").write_text("".join(f"line {number}\n" for number in range(1, 3001)))
    fake_ollama.queue_replies(make_tool_call_reply("read_file", path="big.txt"), make_text_reply("More?"))
    await conversation.send("Read it")
    last_line = get_results(conversation)[0].card.lines[1]
    assert f"line {last_line}\n[" in get_results(conversation)[0].text
    assert f"start={last_line + 1}" in get_results(conversation)[0].text


async def test_200_steps_never_overflow(conversation, fake_ollama, project_root):
    for number in range(200):
        (project_root / f"f{number}.txt").write_text(f"some words about {number}\n" * 30)
    steps = iter(
        [
            *(make_tool_call_reply("read_file", path=f"f{n}.txt") for n in range(200)),
            make_text_reply("All read."),
        ]
    )
    fake_ollama.queue_replies(make_text_reply("I will."))
    fake_ollama.default = lambda request: (
        make_text_reply("Read many files.") if is_summary_request(request) else next(steps)
    )
    await conversation.send("Always answer in French")
    assert (await conversation.send("Read every file")).text == "All read."
    assert max(map(count_prompt_tokens, fake_ollama.requests)) < 8192
    assert len({request["options"]["num_ctx"] for request in fake_ollama.requests}) == 1
    for request in fake_ollama.requests[1:]:
        assert "Read every file" in get_prompt_text(request) and "Always answer in French" in get_prompt_text(
            request
        )
    compactions = get_entries(conversation, Compaction)
    assert not compactions[0].summary and all(compaction.text for compaction in compactions)
    assert 1 <= sum(map(is_summary_request, fake_ollama.requests)) <= 8


async def test_many_big_reads_in_one_reply_fit(conversation, fake_ollama, project_root):
    reply = make_text_reply("")
    for number in range(40):
        (project_root / f"f{number}.txt").write_text("some words\n" * 2000)
        reply += make_tool_call_reply("read_file", path=f"f{number}.txt")
    fake_ollama.queue_replies(reply)
    fake_ollama.default = make_text_reply("Done.")
    assert (await conversation.send("Read all")).outcome == "done"
    assert max(map(count_prompt_tokens, fake_ollama.requests)) < 8192


async def test_a_message_too_long_is_refused_and_does_not_block_the_next(conversation, fake_ollama):
    fake_ollama.default = make_text_reply("Hello.")
    ended = await conversation.send("word " * 100_000)
    assert ended.outcome == "failed" and "Send less" in ended.text and not fake_ollama.requests
    assert (await conversation.send("hi")).text == "Hello."


async def test_an_unforeseen_overflow_is_compacted_and_retried(conversation, fake_ollama, project_root):
    (project_root / "a.txt").write_text("some words\n" * 600)
    overflow = make_error_reply(400, "the input length exceeds the context length")
    fake_ollama.queue_replies(
        make_tool_call_reply("read_file", path="a.txt"), make_text_reply("Read."), overflow
    )
    fake_ollama.default = make_text_reply("Yes.")
    await conversation.send("Read")
    assert (await conversation.send("And?")).text == "Yes."
    assert count_prompt_tokens(fake_ollama.requests[-1]) < count_prompt_tokens(fake_ollama.requests[2])


async def send_until_compacted(conversation, times=1, text="Go on"):
    while len(get_entries(conversation, Compaction)) < times:
        assert (await conversation.send(f"{text} {len(conversation.entries)}")).outcome == "done"


def make_verbose_responder(*summaries):
    left = iter(summaries)
    return lambda request: (
        next(left) if is_summary_request(request) else make_text_reply("some words " * 500, chunk=2000)
    )


async def test_a_summary_keeps_a_long_rule_and_a_comment(conversation, fake_ollama):
    rule = " ".join(f"Keep to the rule of {word} in every file." for word in "abcdefghijklmnopqrstuvwxyz" * 2)
    fake_ollama.queue_replies(
        make_tool_call_reply("write_file", path="a.txt", content="a"), make_text_reply("Done.").with_hold()
    )
    fake_ollama.default = make_verbose_responder(make_text_reply("Talked."))
    turn = asyncio.create_task(conversation.send(rule))
    await wait_until(lambda: len(fake_ollama.requests) == 2)
    rejecting = asyncio.create_task(conversation.reject(conversation.workspace.revision, comment="No tabs"))
    await wait_until(lambda: "Your comment: No tabs" in get_notices(conversation))
    conversation.stop()  # so that the comment does not become a message of its own
    await asyncio.gather(turn, rejecting)
    await send_until_compacted(conversation)
    assert rule in get_prompt_text(fake_ollama.requests[-1]) and "No tabs" in get_prompt_text(
        fake_ollama.requests[-1]
    )
    assert "left out" not in get_entries(conversation, Compaction)[0].text


async def test_truncating_user_messages_adds_a_notice(conversation, fake_ollama):
    fake_ollama.default = make_verbose_responder(make_text_reply("Talked."))
    await send_until_compacted(conversation, text="a long question " * 200)
    assert "Your earlier messages no longer all fit" in get_entries(conversation, Compaction)[0].text


@pytest.mark.parametrize(
    "instead",
    [
        make_text_reply(""),
        make_text_reply("Next.") + make_tool_call_reply("list_files"),
        make_text_reply('{"name": "list_files", "arguments": {}}'),
    ],
)
async def test_a_summary_stays_if_the_model_writes_no_new_one(conversation, fake_ollama, instead):
    fake_ollama.default = make_verbose_responder(make_text_reply("The fault is in prices.py."), instead)
    await send_until_compacted(conversation, times=2)
    assert "The fault is in prices.py." in get_prompt_text(fake_ollama.requests[-1])
    assert "no summary" in get_entries(conversation, Compaction)[-1].text and not get_results(conversation)


@pytest.mark.parametrize(("numbers", "outcome"), [([*range(12), *range(6)], "done"), ([0, 1] * 9, "failed")])
async def test_output_that_was_dropped_may_be_read_again(
    conversation, fake_ollama, project_root, numbers, outcome
):
    for number in numbers:
        (project_root / f"f{number}.txt").write_text(
            "some words here\n" * (150 if outcome == "done" else 900)
        )
    steps = iter(
        [
            *(make_tool_call_reply("read_file", path=f"f{number}.txt") for number in numbers),
            make_text_reply("Read."),
        ]
    )
    fake_ollama.default = lambda request: (
        make_text_reply("Read files.") if is_summary_request(request) else next(steps)
    )
    assert (await conversation.send("Compare them")).outcome == outcome
    assert get_entries(conversation, Compaction) and (outcome == "done" or len(get_results(conversation)) < 8)


@pytest.mark.parametrize(("tokens", "outcome"), [(4000, "done"), (9000, "failed")])
async def test_a_reply_that_fills_the_window_triggers_one_compaction(
    conversation, fake_ollama, project_root, tokens, outcome
):
    for name in "abc":
        (project_root / name).write_text("some words here\n" * 300)
        fake_ollama.queue_replies(make_tool_call_reply("read_file", path=name))
    long = make_text_reply("Done.", thinking="hmm " * tokens, chunk=4000)
    fake_ollama.default = lambda request: (
        long.with_length_stop() if count_prompt_tokens(request) + tokens > 8192 else long
    )
    assert (await conversation.send("Think hard")).outcome == outcome
    assert sum(not is_summary_request(request) for request in fake_ollama.requests) == 5


async def test_long_instructions_in_any_script_fit_the_context_window(
    conversation, fake_ollama, project_root
):
    (project_root / "AGENTS.md").write_text(
        "请始终使用中文回答并且不要修改测试文件。\n" * 250, encoding="utf-8"
    )
    fake_ollama.queue_replies(make_text_reply("Hello."))
    assert (await conversation.send("hi")).text == "Hello."
    assert "AGENTS.md goes on" in get_prompt_text(fake_ollama.requests[0])
    assert any(entry.kind == "notice" and "only its start" in entry.text for entry in conversation.entries)


@pytest.mark.parametrize("seed", range(20))
def test_truncated_text_fits_and_keeps_its_ends(seed):
    rng = random.Random(seed)
    text = "".join(rng.choices(["word ", "1234", "\n", "漢字", "{};", "\ud800"], k=rng.randint(0, 3000)))
    tokens = rng.randint(20, 900)
    assert text.startswith(truncate_end(text, tokens)) and count_tokens(truncate_end(text, tokens)) <= tokens
    assert (
        count_tokens(truncate_middle(text, tokens)) <= tokens + 15
        and truncate_middle(text, tokens)[-1:] == text[-1:]
    )
