import pytest

from deskmate.agent.session.reflection import is_approval
from deskmate.agent.transcript.entries import Critique
from tests.support.fake_ollama import make_error_reply, make_text_reply, make_tool_call_reply
from tests.support.turns import get_entries, get_notices, get_prompt_text


@pytest.mark.parametrize("text", ["<OK>", " **<OK>**.\n", "It does what was asked.\n\n<OK>"])
def test_the_tag_as_a_verdict_approves(text):
    assert is_approval(text)


@pytest.mark.parametrize(
    "text",
    [
        "I cannot say <OK> yet.",
        "<OK> is not my verdict: fix it",
        "- Fix x\n<OK>",
        "Then I reply:\n<OK>",
        "OK",
    ],
)
def test_a_quoted_tag_does_not(text):
    assert not is_approval(text)


async def test_the_writer_revises_until_the_critic_approves(services, conversation, fake_ollama):
    services.project_settings.set("critic_model", "tiny")
    fake_ollama.queue_replies(make_text_reply("Earlier chat."))
    await conversation.send("Hello")
    fake_ollama.queue_replies(
        make_tool_call_reply("write_file", path="a.txt", content="draft\n"),
        make_text_reply("First."),
        make_text_reply("- Say final"),
    )
    fake_ollama.queue_replies(
        make_tool_call_reply("write_file", path="a.txt", content="final\n"),
        make_text_reply("Second."),
        make_text_reply("<OK>"),
    )
    ended = await conversation.send("Write a.txt", reflect=3)
    critic, writer = fake_ollama.requests[3:5]
    assert (
        critic["model"].startswith("tiny")
        and "tools" not in critic
        and "Earlier" not in get_prompt_text(critic)
    )
    assert all(part in get_prompt_text(critic) for part in ("Write a.txt", "First.", "+draft"))
    assert "- Say final" in writer["messages"][-1]["content"]
    assert (ended.text, conversation.workspace.read_text("a.txt")) == ("Second.", "final\n")
    assert [critique.approved for critique in get_entries(conversation, Critique)] == [False, True]


async def test_rounds_are_bounded(conversation, fake_ollama):
    fake_ollama.queue_replies(*map(make_text_reply, ["One.", "- Wrong", "Two.", "- Still wrong", "Three."]))
    assert (await conversation.send("Go", reflect=2)).text == "Three."
    assert len(fake_ollama.requests) == 5


async def test_a_failing_critic_leaves_the_draft(conversation, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("Draft."), make_error_reply(500, "out of luck"))
    assert (await conversation.send("Go", reflect=1)).text == "Draft."
    assert "critic" in get_notices(conversation)[0]
