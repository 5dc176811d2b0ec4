"""Runs the examples of docs/assistants.md as they are printed there."""

import json
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from deskmate import Assistant, Context, TableCard, hand_over, tool
from deskmate.agent.transcript.entries import UserMessage
from deskmate.agent.transcript.events import PermissionRequested
from deskmate.assistants.registry import find_assistant
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.turns import get_entries, get_prompt_text, get_results, record_events

MANUAL = (Path(__file__).parents[2] / "docs/assistants.md").read_text(encoding="utf-8")
EXAMPLES = dict(re.findall(r"```python\n# (\w+)\.py\n(.*?)```", MANUAL, re.DOTALL))


@pytest.fixture
def start(home, services):
    async def open_example(name, session=None):
        (home / "assistants").mkdir(exist_ok=True)
        (home / f"assistants/{name}.py").write_text(EXAMPLES[name])
        return await services.open_conversation(find_assistant(name, services.project, services.db), session)

    return open_example


@pytest.fixture
def texts(monkeypatch):
    sent = []

    class Gateway(BaseHTTPRequestHandler):
        def do_POST(self):
            sent.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Gateway) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        monkeypatch.setenv("SMS_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield sent
        server.shutdown()


def make_add_reply(path, value):
    return make_tool_call_reply("update_state", patches=[{"op": "add", "path": path, "value": value}])


async def test_dice(start, fake_ollama):
    conversation = await start("dice")
    fake_ollama.queue_replies(make_tool_call_reply("roll_dice", count=3, sides=1), make_text_reply("Three."))
    await conversation.send("Roll")
    assert get_results(conversation)[0].text == "Rolled [1, 1, 1], 3 in all."


@pytest.mark.parametrize("permit", [True, False])
async def test_phone_book(start, fake_ollama, texts, permit):
    conversation = await start("phone_book")
    events = record_events(conversation, grant=permit)
    fake_ollama.queue_replies(
        make_add_reply("/contacts/-", {"name": "Ann", "number": "555"})
        + make_tool_call_reply("list_contacts"),
        make_tool_call_reply("send_text", name="ann", message="Hi"),
        make_text_reply("Done."),
    )
    await conversation.send("Add Ann, and say hi")
    assert get_results(conversation)[1].card == TableCard("Phone book", ("Name", "Number"), (("Ann", "555"),))
    assert [event.call.name for event in events if isinstance(event, PermissionRequested)] == ["send_text"]
    assert texts == [{"to": "555", "text": "Hi"}] * permit


async def test_the_pirate_remembers_a_name_in_the_next_session(start, guided, fake_ollama):
    await guided(
        await start("pirate"), "I'm Sam", ["set user_name"], {"user_name": "Sam"}, make_text_reply("Ahoy!")
    )
    await guided(await start("pirate"), "Who am I?", ["reply"], make_text_reply("Sam, arr."))
    assert "Barnacle" in get_prompt_text(fake_ollama.requests[-1]) and "Sam" in get_prompt_text(
        fake_ollama.requests[-1]
    )


async def test_a_frame_has_its_own_prompt_tools_history_and_memory_across_a_restart(start, fake_ollama):
    conversation = await start("cafe")
    fake_ollama.queue_replies(
        make_text_reply("Welcome."),
        make_tool_call_reply("start_order"),
        make_tool_call_reply("add_dish", dish="soup"),
        make_text_reply("More?"),
    )
    await conversation.send("Good evening")
    await conversation.send("Soup, please")
    inside = fake_ollama.requests[-1]
    assert [each["function"]["name"] for each in inside["tools"]] == ["add_dish", "finish_order"]
    assert (
        "one order" in get_prompt_text(inside)
        and "Soup, please" in get_prompt_text(inside)
        and "evening" not in get_prompt_text(inside)
    )
    await conversation.aclose()
    conversation = await start("cafe", conversation.id)
    assert [frame.title for frame in conversation.frames] == ["Order"]
    fake_ollama.queue_replies(
        make_tool_call_reply("add_dish", dish="tea") + make_tool_call_reply("finish_order"),
        make_text_reply("Coming up."),
    )
    assert (await conversation.send("And a cup")).text == "Coming up."
    outside = get_prompt_text(fake_ollama.requests[-1])
    assert "Ordered: soup, tea." in outside and "evening" in outside and "a cup" not in outside
    fake_ollama.queue_replies(make_text_reply("Anything else?"))
    await conversation.retry(get_entries(conversation, UserMessage)[-1])
    assert conversation.frames[0].memory == {"dishes": ["soup"]}


async def test_frames_in_the_guided_dialect(start, guided):
    conversation = await start("cafe")
    await guided(
        conversation,
        "Soup, please",
        ["start_order"],
        ["add_dish"],
        {"dish": "soup"},
        make_text_reply("More?"),
    )
    assert conversation.frames[0].memory == {"dishes": ["soup"]}
    assert (
        await guided(conversation, "That is all", ["finish_order"], make_text_reply("Coming up."))
        == "Coming up."
    )
    assert not conversation.frames


@pytest.mark.parametrize("memory", [{"a": 1}, {"a": {1, 2}}])
async def test_a_failed_tool_opens_no_frame(services, fake_ollama, memory):
    @tool(read_only=True)
    def enter(context: Context) -> None:
        context.push("inner", memory=memory)
        assert memory["a"] != 1

    outer = Assistant("Outer.", tools=[enter], frames={"inner": Assistant("Inner.")})
    conversation = await services.open_conversation(outer)
    fake_ollama.queue_replies(make_tool_call_reply("enter"), make_text_reply("Sorry."))
    assert (await conversation.send("Go")).text == "Sorry."
    assert not conversation.frames and not get_results(conversation)[0].ok


async def test_router(start, fake_ollama, services, project_root):
    conversation = await start("router")
    fake_ollama.queue_replies(
        make_tool_call_reply("ask_planner"),
        make_add_reply("/todos/-", {"title": "tea"}),
        make_text_reply("Added."),
        make_text_reply("OK"),
    )
    await conversation.send("Remind me of tea")
    assert "Added." in get_prompt_text(fake_ollama.requests[-1])
    for name in ("a.txt", "b.txt"):
        writes = make_tool_call_reply("write_file", path=name, content="x\n")
        fake_ollama.queue_replies(
            make_tool_call_reply("ask_programmer"), writes, make_text_reply("Written."), make_text_reply("OK")
        )
        await conversation.send(f"Write {name}")
    assert "Write a.txt" in get_prompt_text(fake_ollama.requests[-2])
    assert list(conversation.workspace.revision.changes) == ["a.txt", "b.txt"] and not [
        *project_root.iterdir()
    ]
    await conversation.accept(conversation.workspace.revision)
    assert (project_root / "b.txt").read_text() == "x\n"
    todo = await services.open_conversation(find_assistant("todo", services.project, services.db))
    assert todo.state["todos"][0]["title"] == "tea"


def test_the_script_needs_no_qt_and_leaves_nothing_behind(fake_ollama, project_root):
    fake_ollama.default = make_text_reply("Tea.")
    fake_ollama.queue_replies(make_add_reply("/items/-", "tea"), make_text_reply("Added."))
    check = "import sys, threading\nassert threading.active_count() == 1\n"
    check += "assert not {'PySide6', 'mcp'} & {*sys.modules}"
    command = [sys.executable, "-W", "error", "-c", EXAMPLES["script"] + check]
    done = subprocess.run(command, cwd=project_root, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Added.{'items': ['tea']}\nTea.\n", "")
    assert "Add tea" in get_prompt_text(fake_ollama.requests[-1])


async def test_a_delegated_approval_request_reaches_the_user(services, fake_ollama):
    def ring() -> str:
        return "Rung."

    @tool(read_only=True)
    async def pass_on(context: Context) -> str:
        return await hand_over(context, Assistant("Rings.", tools=[ring]))

    conversation = await services.open_conversation(Assistant("Routes.", tools=[pass_on]))
    record_events(conversation, grant=True)
    fake_ollama.queue_replies(
        make_tool_call_reply("pass_on"),
        make_tool_call_reply("ring"),
        make_text_reply("I rang."),
        make_text_reply("Over."),
    )
    await conversation.send("Ring")
    assert [result.text for result in get_results(conversation)] == ["Rung.", "I rang."]
