import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from deskmate import Assistant, Context, DeskmateError, tool
from deskmate.agent.tools.state_store import StateStore
from deskmate.agent.transcript.entries import StateChange
from deskmate.assistants.todo import assistant as todo
from deskmate.storage.settings import Settings
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.turns import get_entries, get_notices, get_prompt_text, get_results


def make_add_patch(title, **more):
    return {"op": "add", "path": "/todos/-", "value": {"title": title, **more}}


async def apply_patches(conversation, fake_ollama, *patches):
    fake_ollama.queue_replies(
        make_tool_call_reply("update_state", patches=list(patches)), make_text_reply("Done.")
    )
    assert (await conversation.send("Change it")).outcome == "done"
    return get_results(conversation)[-1]


def get_titles(conversation):
    return [each["title"] for each in conversation.state["todos"]]


async def test_state_persists_across_sessions_and_its_schema_is_in_the_prompt(services, fake_ollama):
    await apply_patches(
        await services.open_conversation(todo), fake_ollama, make_add_patch("tea", due_date="2030-01-02")
    )
    later = await services.open_conversation(todo)
    await apply_patches(later, fake_ollama, make_add_patch("jam"))
    assert get_titles(later) == ["tea", "jam"]
    request = fake_ollama.requests[-1]
    assert "2030-01-02" in get_prompt_text(request) and "Today is" in get_prompt_text(request)
    assert "[{title: string, description?: string, due_date?" in json.dumps(request["tools"])


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (make_add_patch("x", due_date="soon"), "due_date"),
        (make_add_patch("x", priority=1), "no such field"),
        ({"op": "add", "path": "/todos/-", "value": {}}, "title: missing"),
        ({"op": "remove", "path": "/todos/7"}, "/todos/7"),
        ({"op": "replace", "path": "", "value": None}, "not valid"),
        ({"op": "add", "path": "todos", "value": 1}, "must start with"),
        ({"op": "move", "path": "/todos/0"}, "from"),
        ({"op": "add", "path": 3}, "add at 3"),
        ({"path": "/todos"}, "op"),
    ],
)
async def test_an_invalid_patch_changes_nothing_and_reports_the_cause(services, fake_ollama, bad, reason):
    conversation = await services.open_conversation(todo)
    result = await apply_patches(conversation, fake_ollama, make_add_patch("tea"), bad)
    assert not result.ok and "Nothing changed" in result.text and reason in result.text
    assert conversation.state == {"todos": []} and not get_entries(conversation, StateChange)


async def test_undo_keeps_later_changes_and_works_once(services, fake_ollama):
    conversation = await services.open_conversation(todo)
    await apply_patches(conversation, fake_ollama, make_add_patch("a"), make_add_patch("b"))
    await apply_patches(conversation, fake_ollama, {"op": "remove", "path": "/todos/0"})
    await apply_patches(conversation, fake_ollama, make_add_patch("c"))
    await apply_patches(conversation, fake_ollama, {"op": "replace", "path": "/todos/0/done", "value": True})
    first, removal, addition, _ = get_entries(conversation, StateChange)
    await conversation.undo_state(removal)
    assert get_titles(conversation) == ["a", "b", "c"]
    with pytest.raises(DeskmateError, match="already undone"):
        await conversation.undo_state(removal)
    await conversation.undo_state(addition)
    assert [(each["title"], each["done"]) for each in conversation.state["todos"]] == [
        ("a", False),
        ("b", True),
    ]
    with pytest.raises(DeskmateError, match="changed since"):
        await conversation.undo_state(first)


class Kept(dict):
    set = dict.__setitem__


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.booleans(), min_size=1, max_size=8), st.data())
def test_undoing_an_addition_or_a_removal_touches_no_other_item(stays, data):
    before = list(range(len(stays)))
    gone = data.draw(st.sampled_from(before))
    after = [item for item in before if item != gone]
    others = [item for item in after if stays[item]] + [99]
    state = StateStore(others, Kept(), "x")
    state.revert_change(before, after)
    assert state.value == sorted([*others, gone])
    state = StateStore(sorted([*others, gone]), Kept(), "x")
    state.revert_change(after, before)
    assert state.value == others


@pytest.mark.parametrize("spoil", ["raise", "invalid", "unstorable"])
async def test_a_failed_tool_rolls_back_the_state(services, fake_ollama, spoil):
    @tool(read_only=True)
    def bump(context: Context) -> None:
        context.state["n"] = {"raise": 1, "invalid": float("nan"), "unstorable": object()}[spoil]
        if spoil == "raise":
            raise KeyError("boom")

    conversation = await services.open_conversation(Assistant("Count.", state={"n": 0}, tools=[bump]))
    fake_ollama.queue_replies(make_tool_call_reply("bump"), make_text_reply("Sorry."))
    assert (await conversation.send("Go")).outcome == "done"
    assert not get_results(conversation)[0].ok and conversation.state == {"n": 0}


def test_two_sessions_do_not_lose_each_others_changes(db):
    one, other = (StateStore({"items": []}, Settings(db), "x") for _ in range(2))
    one.value["items"].append("a")
    other.value["items"].append("b")
    assert one.commit() and other.commit()
    assert sorted(StateStore({}, Settings(db), "x").data["items"]) == ["a", "b"]


async def test_state_that_fails_validation_is_backed_up_and_reported(services, fake_ollama):
    class Other(BaseModel):
        count: int = 0

    await apply_patches(await services.open_conversation(todo), fake_ollama, make_add_patch("tea"))
    changed = await services.open_conversation(Assistant("Count.", state=Other(), name="todo"))
    assert changed.state == {"count": 0}
    assert get_titles(await services.open_conversation(todo)) == ["tea"]
    await apply_patches(changed, fake_ollama, {"op": "replace", "path": "/count", "value": 1})
    (notice,) = get_notices(changed)
    assert "tea" in Path(notice.rpartition("kept in ")[2]).read_text()


async def test_the_plan_is_stored_with_the_session(services, fake_ollama):
    planner = Assistant("Plan.", plan=True)
    conversation = await services.open_conversation(planner)
    fake_ollama.queue_replies(
        make_tool_call_reply("update_plan", tasks=[{"title": "a", "status": "done"}, {"title": "b"}]),
        make_text_reply("OK"),
    )
    await conversation.send("Plan")
    await conversation.aclose()
    plan = (await services.open_conversation(planner, conversation.id)).plan
    assert [(task.title, task.status) for task in plan] == [("a", "done"), ("b", "todo")]


async def test_the_plan_accepts_common_status_names(services, fake_ollama):
    conversation = await services.open_conversation(Assistant("Plan.", plan=True))
    statuses = ["pending", "Not Started", None, "in_progress", "in-progress", "COMPLETED"]
    tasks = [{"title": "step", "status": status} for status in statuses]
    invalid_call = make_tool_call_reply("update_plan", tasks=[{"title": "step", "status": "purple"}])
    fake_ollama.queue_replies(
        make_tool_call_reply("update_plan", tasks=tasks), invalid_call, make_text_reply("OK")
    )
    await conversation.send("Plan")
    assert [task.status for task in conversation.plan] == ["todo"] * 3 + ["doing"] * 2 + ["done"]
    assert not get_results(conversation)[-1].ok
    assert '["todo", "doing", "done"]' in json.dumps(fake_ollama.requests[-1]["tools"])
