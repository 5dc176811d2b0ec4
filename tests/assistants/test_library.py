import asyncio

import pytest

from deskmate import Assistant, DeskmateError
from deskmate.assistants.code import assistant as code
from deskmate.assistants.interpreter import assistant as interpreter
from deskmate.assistants.todo import Todo, TodoList
from deskmate.assistants.todo import assistant as todo
from tests.support.fake_ollama import make_error_reply, make_text_reply, make_tool_call_reply
from tests.support.turns import get_prompt_text
from tests.support.waiting import wait_until

ADD_TEA = make_tool_call_reply(
    "update_state", patches=[{"op": "add", "path": "/todos/-", "value": {"title": "tea"}}]
)


@pytest.fixture
def options(fake_ollama, project_root):
    return {"model": "test", "host": fake_ollama.url, "project": project_root}


def test_calls_share_history_options_and_state(options, fake_ollama):
    assistant, pieces = Assistant("To-dos.", state=TodoList()), []
    fake_ollama.queue_replies(ADD_TEA, make_text_reply("Added it now.", chunk=3), make_text_reply("Two."))
    assert assistant("Add tea", stream=pieces.append, **options) == "Added it now."
    assistant.state.todos.append(Todo(title="jam"))
    assert assistant("How many?") == "Two."
    assert len(pieces) > 1 and "".join(pieces) == "Added it now."
    assert [each.title for each in assistant.state.todos] == ["tea", "jam"]
    assert "Add tea" in get_prompt_text(fake_ollama.requests[-1]) and "jam" in get_prompt_text(
        fake_ollama.requests[-1]
    )
    assert [each["role"] for each in assistant.history] == ["user", "assistant"] * 2


async def test_only_a_named_assistant_shares_the_projects_state(options, fake_ollama):
    for assistant, count in ((todo, 1), (Assistant("To-dos.", state=TodoList()), 0)):
        fake_ollama.queue_replies(ADD_TEA, make_text_reply("Added."), make_text_reply("Hello."))
        await assistant.chat(**options)("Add tea")
        await (other := assistant.chat(**options))("Hi")
        assert len(other.state.todos) == count and not assistant.initial_state.todos


@pytest.mark.parametrize("approve", [None, True, "async"])
async def test_a_tool_runs_only_when_approved(options, fake_ollama, approve):
    rung = []

    def ring() -> None:
        rung.append(1)

    async def decide(approval):
        return approval.kind == "tool" and "ring" in approval.text

    fake_ollama.queue_replies(make_tool_call_reply("ring"), make_text_reply("Over."))
    given = {"approve": decide if approve == "async" else approve} if approve else {}
    assert await Assistant("Rings.", tools=[ring])("Ring", **options, **given) == "Over."
    assert bool(rung) == bool(approve)


async def test_changes_stay_pending_until_approved(options, fake_ollama, project_root):
    chat = code.chat(**options)
    fake_ollama.queue_replies(
        make_tool_call_reply("write_file", path="a.txt", content="tea\n"),
        make_text_reply("Written."),
        make_text_reply("Yes."),
    )
    await chat("Write")
    assert not (project_root / "a.txt").exists()
    await chat("Done?", approve=lambda approval: "+tea" in approval.text)
    assert (project_root / "a.txt").read_text() == "tea\n"


@pytest.mark.parametrize("approved", [True, False])
async def test_the_interpreter_runs_approved_code(options, fake_ollama, approved):
    fake_ollama.queue_replies(
        make_tool_call_reply("run_code", language="python", code="print(6 * 707)"), make_text_reply("Over.")
    )
    await interpreter.chat(**options)("Multiply", approve=lambda asked: approved and "707" in asked.text)
    assert ("4242" in get_prompt_text(fake_ollama.requests[-1])) == approved


async def test_failures_raise_and_the_chat_remains_usable(options, fake_ollama):
    chat = Assistant("Talks.").chat(**options)
    fake_ollama.queue_replies(
        make_error_reply(500, "out of luck"),
        make_text_reply("Hi").with_hold(),
        make_text_reply("").with_hold(),
        make_text_reply("Back."),
    )
    with pytest.raises(DeskmateError, match="out of luck"):
        await chat("One")
    with pytest.raises(ZeroDivisionError):
        await chat("Two", stream=lambda text: 1 / 0)
    waiting = asyncio.create_task(chat("Three"))
    await wait_until(lambda: len(fake_ollama.requests) == 3)
    waiting.cancel()
    await asyncio.wait([waiting])
    with pytest.raises(TypeError, match="modle"):
        await chat("Four", modle="x")
    assert await chat("Five") == "Back."
