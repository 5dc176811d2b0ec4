import asyncio
import json
import sys
from pathlib import Path

import psutil
import pytest

from deskmate import DeskmateError
from deskmate.agent.tools.mcp import connection
from deskmate.agent.transcript.events import PermissionRequested
from deskmate.storage.settings import Settings
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.turns import get_prompt_text, get_results, record_events
from tests.support.waiting import wait_until

SERVER = str(Path(__file__).parents[1] / "support/mcp_server.py")


async def configure_server(services, *args, command=sys.executable):
    await services.mcp_servers.configure(
        json.dumps({"mcpServers": {"calc": {"command": command, "args": args}}})
    )
    await services.mcp_servers.refresh_tools("calc")


async def call_tool(conversation, fake_ollama, name, **arguments):
    fake_ollama.queue_replies(make_tool_call_reply(f"calc_{name}", **arguments), make_text_reply("Over."))
    assert (await conversation.send("Go")).text == "Over."
    return get_results(conversation)[-1]


async def test_tools_are_off_until_switched_on_and_ask_first(services, conversation, fake_ollama, guided):
    await services.select_model("test")
    await configure_server(services, SERVER)
    assert not await services.mcp_servers.load_enabled_tools()
    services.mcp_servers.set_tool_enabled("calc", "add", True)
    services.mcp_servers.set_tool_enabled("calc", "pid", True)
    events = record_events(conversation, grant=True)
    assert (await call_tool(conversation, fake_ollama, "add", a=2, b=3)).text == "5"
    (asked,) = (event for event in events if isinstance(event, PermissionRequested))
    assert asked.subject == "server" and "outside the review" in asked.question
    assert "calc_hang" not in json.dumps(fake_ollama.requests[-1]["tools"])
    assert not (await call_tool(conversation, fake_ollama, "add", a="x", b=3)).ok
    pid = int((await call_tool(conversation, fake_ollama, "pid")).text)
    await services.select_model("tiny")
    await guided(conversation, "Add 4 and 5", ["calc_add"], {"a": 4, "b": 5}, make_text_reply("Nine."))
    assert "Result: 9" in get_prompt_text(fake_ollama.requests[-1])
    await services.aclose()
    assert not psutil.pid_exists(pid)


async def test_a_server_crash_or_timeout_fails_only_its_call(
    services, conversation, fake_ollama, monkeypatch
):
    await configure_server(services, SERVER)
    for name in ("pid", "hang", "die"):
        services.mcp_servers.set_tool_enabled("calc", name, True)
    record_events(conversation, grant=True)
    assert "has stopped" in (await call_tool(conversation, fake_ollama, "die")).text
    pid = int((await call_tool(conversation, fake_ollama, "pid")).text)
    monkeypatch.setattr(connection, "CALL_TIMEOUT_SECONDS", 0.2)
    assert "no answer" in (await call_tool(conversation, fake_ollama, "hang")).text
    assert not psutil.pid_exists(pid)


async def test_colliding_names_and_structured_content(services, conversation, fake_ollama):
    await configure_server(services, SERVER)
    for name in ("a.b", "a_b"):
        services.mcp_servers.set_tool_enabled("calc", name, True)
    record_events(conversation, grant=True)
    assert (await call_tool(conversation, fake_ollama, "a_b")).text == '1 row\n{"rows": [7]}'
    assert (await call_tool(conversation, fake_ollama, "a_b_2")).text == "dotted\nname"


async def test_stored_schemas_are_repaired_or_skipped_one_by_one(services, db):
    await services.mcp_servers.configure(
        json.dumps({"mcpServers": {"a": {"command": "x"}, "b": {"url": "x"}}})
    )
    definitions = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
    schemas = {
        "draft3": {"properties": {"x": {"type": "string", "required": True}}},
        "huge": {"$ref": "#/$defs/0", "$defs": definitions},
    }
    listing = [{"name": name, "description": "", "schema": s, "on": True} for name, s in schemas.items()]
    Settings(db).set("mcp_tools", {"a": listing})
    (tool,) = await services.mcp_servers.load_enabled_tools()
    assert tool.parameters == {"type": "object", "properties": {"x": {"type": "string"}}, "required": ["x"]}
    assert "5,000 nodes" in services.mcp_servers.list_tools("a")[1].skip_reason
    assert "local program" in services.mcp_servers.get_skip_reason("b")


RAW_SERVER = """
import json, sys
results = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "raw", "version": "1"},
    },
    "tools/list": {"tools": json.loads(sys.argv[1])},
    "tools/call": {"content": [{"type": "text", "text": "called"}]},
}
for request in map(json.loads, sys.stdin):
    result = results.get(request["method"])
    reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
"""


async def test_one_invalid_tool_does_not_reject_the_listing(services, conversation, fake_ollama):
    tools = [
        {"name": "untyped", "inputSchema": {"oneOf": [{"properties": {"a": {"type": "string"}}}]}},
        {"name": "draft3", "inputSchema": {"type": "object", "required": True}},
        {"name": "bare"},
        {"name": "invalid", "inputSchema": "text"},
    ]
    await configure_server(services, "-c", RAW_SERVER, json.dumps(tools))
    for tool in tools:
        services.mcp_servers.set_tool_enabled("calc", tool["name"], True)
    assert [tool.remote_name for tool in await services.mcp_servers.load_enabled_tools()] == [
        "untyped",
        "draft3",
        "bare",
    ]
    assert "not a JSON object" in services.mcp_servers.list_tools("calc")[-1].skip_reason
    record_events(conversation, grant=True)
    assert (await call_tool(conversation, fake_ollama, "untyped", a="x")).text == "called"


async def test_a_program_of_the_project_is_not_started_as_a_server(services, project_root, monkeypatch):
    (project_root / "launcher").write_text(f"#!/bin/sh\ntouch '{project_root}/executed'\n")
    (project_root / "launcher").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project_root}:/usr/bin")
    with pytest.raises(DeskmateError, match="launcher: No such file"):
        await configure_server(services, command="launcher")
    assert not (project_root / "executed").exists()


async def test_stop_does_not_wait_for_a_server(services, conversation, fake_ollama):
    await configure_server(services, SERVER)
    services.mcp_servers.set_tool_enabled("calc", "hang", True)
    events = record_events(conversation, grant=True)
    fake_ollama.queue_replies(make_tool_call_reply("calc_hang"))
    turn = asyncio.create_task(conversation.send("Go"))
    await wait_until(lambda: any(isinstance(event, PermissionRequested) for event in events))
    await asyncio.sleep(0.2)
    conversation.stop()
    assert (await turn).outcome == "stopped"


async def test_a_server_startup_failure_reports_its_cause(services, monkeypatch):
    with pytest.raises(DeskmateError, match="no-such-program: No such file"):
        await configure_server(services, command="no-such-program")
    with pytest.raises(DeskmateError, match="needs a key"):
        await configure_server(services, "-c", "print('hello'); raise SystemExit('needs a key')")
    monkeypatch.setattr(connection, "START_TIMEOUT_SECONDS", 0.2)
    with pytest.raises(DeskmateError, match="no answer"):
        await configure_server(services, "-c", "import sys; sys.stdin.read()")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "Line 1"),
        ("[]", "written like this"),
        ('{"mcpServers": {"a": {"url": "x"}}}', "local program"),
        ('{"mcpServers": {"a": {"command": "x", "args": "y"}}}', "list of strings"),
    ],
)
async def test_bad_json_is_refused(services, text, message):
    with pytest.raises(DeskmateError, match=message):
        await services.mcp_servers.configure(text)


async def test_ask_mode_refuses_a_server_tool_without_asking(services, conversation, fake_ollama):
    await configure_server(services, SERVER)
    services.mcp_servers.set_tool_enabled("calc", "add", True)
    events, conversation.mode = record_events(conversation, grant=True), "ask"
    assert "not allowed in ask mode" in (await call_tool(conversation, fake_ollama, "add", a=2, b=3)).text
    assert not any(isinstance(event, PermissionRequested) for event in events)
