"""Ask and plan mode in the native dialect and in the library."""

from itertools import pairwise

import pytest

from deskmate import Assistant, Context, DeskmateError, hand_over, tool
from deskmate.agent.transcript.entries import PlanProposal, PlanStep
from deskmate.agent.transcript.events import PermissionRequested, RunRequested, VerificationRequested
from deskmate.agent.transcript.plans import format_plan, parse_edited_plan, split_plan
from deskmate.assistants import code
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.turns import get_prompt_text, get_results, record_events

EDIT_REPLY = make_tool_call_reply("edit_file", path="a.txt", old="milk", new="tea")
PLAN = "Two things:\n\n1. Edit `a.txt`\n   - keep its order\n2. Read it again\n\nThat is all."


@pytest.fixture(autouse=True)
def notes(project_root):
    (project_root / "a.txt").write_text("milk\n")
    return project_root / "a.txt"


@pytest.mark.parametrize("mode", ["ask", "plan"])
async def test_only_reading_tools_run(conversation, fake_ollama, mode):
    events = record_events(conversation, grant=True)
    conversation.auto_approve = True
    fake_ollama.queue_replies(
        make_tool_call_reply("read_file", path="a.txt")
        + make_tool_call_reply("search_code", query="milk")
        + make_tool_call_reply("list_files", path=".")
        + make_tool_call_reply("find_symbol", name="milk")
        + EDIT_REPLY
        + make_tool_call_reply("write_file", path="b.txt", content="b")
        + make_tool_call_reply("delete_file", path="a.txt")
        + make_tool_call_reply("move_file", path="a.txt", new_path="c.txt")
        + make_tool_call_reply("run_code", language="shell", code="touch ran"),
        make_text_reply("In `a.txt`:\n```\ntea\n```"),
    )
    assert (await conversation.send("Make it tea", mode=mode)).outcome == "done"
    results = get_results(conversation)
    assert [result.ok for result in results] == [True] * 4 + [False] * 5
    assert all(f"not allowed in {mode} mode" in result.text for result in results[4:])
    assert not conversation.workspace.revision and len(fake_ollama.requests) == 2
    assert not any(isinstance(event, RunRequested | VerificationRequested) for event in events)


async def test_an_assistants_own_tools_cannot_change_anything_in_ask_mode(services, fake_ollama):
    calls = []

    def send_text() -> None:
        calls.append("sent")

    @tool(read_only=True)
    def count_items(context: Context) -> str:
        return str(len(context.state["items"]))

    @tool(read_only=True)
    def add_item(context: Context) -> None:
        context.state["items"].append("tea")

    @tool(read_only=True)
    async def propose_text(context: Context) -> None:
        await context.propose("a.txt", "tea")

    @tool(read_only=True)
    def remove_file(context: Context) -> None:
        context.workspace.delete("a.txt")

    @tool(read_only=True)
    async def delegate(context: Context) -> str:
        return await hand_over(context, code.assistant)

    tools = [send_text, count_items, add_item, propose_text, remove_file, delegate]
    conversation = await services.open_conversation(Assistant("Test", state={"items": []}, tools=tools))
    events = record_events(conversation, grant=True)
    reply = make_tool_call_reply("update_state", patches=[{"op": "add", "path": "/items/-", "value": 1}])
    for name in ("send_text", "add_item", "propose_text", "remove_file", "count_items", "delegate"):
        reply += make_tool_call_reply(name)
    fake_ollama.queue_replies(reply, EDIT_REPLY, make_text_reply("No."), make_text_reply("Done."))
    await conversation.send("Go", mode="ask")
    assert [result.ok for result in get_results(conversation)] == [False] * 5 + [True, False, True]
    assert (calls, conversation.state) == ([], {"items": []}) and not conversation.workspace.revision
    assert not any(isinstance(event, PermissionRequested) for event in events)


async def test_a_mode_change_only_appends_to_the_prompt(conversation, fake_ollama):
    fake_ollama.default = make_text_reply("1. Yes.")
    for mode in ("edit", "ask", "plan", "edit", "edit"):
        await conversation.send("Hello", mode=mode)
    requests = fake_ollama.requests
    for earlier, later in pairwise(requests):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
        assert later["tools"] == earlier["tools"]
    notes = [request["messages"][-1]["content"].partition("] ")[2][:4] for request in requests]
    assert notes == ["", "Ask ", "Plan", "Edit", ""]


async def test_retry_keeps_the_mode(conversation, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("No."), EDIT_REPLY, make_text_reply("No."))
    await conversation.send("Make it tea", mode="ask")
    await conversation.retry(conversation.entries[-1])
    assert not get_results(conversation)[0].ok and not conversation.workspace.revision


async def test_a_plan_is_stored_and_the_edited_steps_are_carried_out(services, conversation, fake_ollama):
    fake_ollama.queue_replies(make_text_reply(PLAN), EDIT_REPLY, make_text_reply("Done."))
    await conversation.send("Make it tea", mode="plan")
    await conversation.aclose()
    reopened = await services.open_conversation(code.assistant, conversation.id)
    steps = reopened.open_plan.steps
    assert steps == (PlanStep("Edit `a.txt`\n- keep its order"), PlanStep("Read it again"))
    await reopened.carry_out_plan([steps[0], PlanStep("Be brief")])
    assert "2. Be brief" in get_prompt_text(fake_ollama.requests[1])
    assert reopened.workspace.read_text("a.txt") == "tea\n" and reopened.open_plan is None
    with pytest.raises(DeskmateError, match="no plan"):
        await reopened.carry_out_plan(steps)


async def test_an_answer_without_a_list_is_one_step(conversation, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("Replace the word."))
    await conversation.send("Make it tea", mode="plan")
    assert conversation.entries[-1] == PlanProposal((PlanStep("Replace the word."),), id=3)


def test_the_text_form_of_a_plan_round_trips():
    steps, other_text = split_plan(PLAN)
    assert other_text.split() == ["Two", "things:", "That", "is", "all."]
    steps += [PlanStep(f"Step {n}\n```py\nif x:\n    y\n```", "change", "a.py", "f") for n in range(10)]
    assert parse_edited_plan(format_plan(steps).replace("\n", "\r\n"), steps) == steps
    assert parse_edited_plan("one\n\ntwo", steps) == [PlanStep("one"), PlanStep("two")]
    assert parse_edited_plan("1. one\n\nalso two", steps) == [PlanStep("one"), PlanStep("also two")]


@pytest.mark.parametrize(
    ("decision", "expected"), [(False, "milk\n"), (True, "tea\n"), ("1. Other", "tea\n")]
)
async def test_the_library_asks_for_approval_of_a_plan(fake_ollama, project_root, notes, decision, expected):
    fake_ollama.queue_replies(make_text_reply(PLAN), EDIT_REPLY, make_text_reply("Done."))
    chat = code.assistant.chat(project=project_root, model="test", mode="plan")
    await chat("Make it tea", approve=lambda approval: decision if approval.kind == "plan" else True)
    assert notes.read_text() == expected
    assert ("1. Other" in get_prompt_text(fake_ollama.requests[-1])) == (decision == "1. Other")


async def test_the_library_accepts_no_earlier_change_in_ask_mode(fake_ollama, project_root, notes):
    fake_ollama.queue_replies(EDIT_REPLY, make_text_reply("Done."), make_text_reply("Tea."))
    chat = code.assistant.chat(project=project_root, model="test")
    await chat("Make it tea")
    assert await chat("What is it?", mode="ask", approve=True) == "Tea."
    assert notes.read_text() == "milk\n"
    with pytest.raises(ValueError, match="ask, plan, edit"):
        await chat("Hello", mode="read")
