"""The native dialect, from a message to its answer."""

import asyncio
import itertools
import json
import time

import pytest

from deskmate.agent.transcript.entries import Attachment, ModelReply, UserMessage
from deskmate.agent.transcript.events import TextReceived, WaitStarted
from tests.support.fake_ollama import (
    load_recorded_reply,
    make_endless_reply,
    make_error_reply,
    make_text_reply,
    make_tool_call_reply,
)
from tests.support.turns import get_entries, get_notices, get_prompt_text, get_results, record_events
from tests.support.waiting import wait_until


@pytest.fixture(autouse=True)
def notes(project_root):
    (project_root / "notes.txt").write_text("buy milk\n")
    return project_root / "notes.txt"


EDIT_REPLY = make_tool_call_reply("edit_file", path="notes.txt", old="milk", new="tea")


async def test_changes_stay_pending_and_the_model_reads_them(conversation, fake_ollama, notes):
    fake_ollama.queue_replies(
        EDIT_REPLY + make_tool_call_reply("read_file", path="notes.txt"),
        make_text_reply("Done.", thinking="plan"),
    )
    ended = await conversation.send("Make it tea")
    assert ended.outcome == "done" and ended.text.startswith("Done.\n\nNot tested")
    assert conversation.entries[-2].thinking == "plan"
    assert fake_ollama.requests[-1]["messages"][-1]["content"] == "buy tea"
    assert notes.read_text() == "buy milk\n"
    await conversation.accept(conversation.workspace.revision)
    assert notes.read_text() == "buy tea\n"


async def test_a_rejection_and_its_comment_reach_the_model(conversation, fake_ollama, notes):
    fake_ollama.queue_replies(EDIT_REPLY, make_text_reply("Done."), make_text_reply("Coffee, then."))
    await conversation.send("Change it")
    await conversation.reject(conversation.workspace.revision, comment="No tea, please")
    rejection, comment = fake_ollama.requests[-1]["messages"][-2:]
    assert "rejected" in rejection["content"].lower() and "notes.txt" in rejection["content"]
    assert comment["content"] == "No tea, please"
    assert not conversation.workspace.revision and notes.read_text() == "buy milk\n"


async def test_a_comment_that_comes_during_the_last_reply_gets_its_own_turn(conversation, fake_ollama):
    fake_ollama.queue_replies(
        EDIT_REPLY, make_text_reply("Done.").with_hold(), make_text_reply("Coffee, then.")
    )
    turn = asyncio.create_task(conversation.send("Change it"))
    await wait_until(lambda: len(fake_ollama.requests) == 2)
    rejecting = asyncio.create_task(conversation.reject(conversation.workspace.revision, comment="No tea"))
    await wait_until(lambda: "Your comment: No tea" in get_notices(conversation))
    fake_ollama.release_replies()
    await asyncio.gather(turn, rejecting)
    assert conversation.entries[-1].text == "Coffee, then."


async def test_the_prompt_only_grows_and_the_options_never_change(conversation, fake_ollama):
    await conversation.warm_up()
    fake_ollama.queue_replies(
        EDIT_REPLY,
        make_text_reply(""),
        make_tool_call_reply("write_file", path="new.py", content="x = 1\n"),
        make_text_reply("Done."),
    )
    fake_ollama.queue_replies(make_text_reply("Hello."))
    await conversation.send("First")
    await conversation.reject(conversation.workspace.revision, {"notes.txt": None})
    await conversation.send("Second")
    (warmup,), requests = fake_ollama.warmups, fake_ollama.requests
    assert len(requests) == 5
    assert (warmup["messages"][0], warmup["tools"]) == (requests[0]["messages"][0], requests[0]["tools"])
    assert warmup["options"]["num_ctx"] == requests[0]["options"]["num_ctx"]
    for earlier, later in itertools.pairwise(requests):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
        assert later | {"messages": []} == earlier | {"messages": []}
    assert [message["role"] for message in requests[-1]["messages"]].count("system") == 1


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the clock is moved through the time zone")
async def test_the_clock_does_not_change_what_was_sent(conversation, fake_ollama, monkeypatch):
    def later(request):
        patch.setenv("TZ", f"LOCAL-0:{2 * len(fake_ollama.requests):02}")
        time.tzset()
        return make_tool_call_reply("read_file", path="notes.txt", end=len(fake_ollama.requests))

    fake_ollama.queue_replies(later, later, later, make_text_reply("Done."))
    with monkeypatch.context() as patch:
        await conversation.send("Go")
    time.tzset()
    assert len(fake_ollama.requests) == 4
    for earlier, request in itertools.pairwise(fake_ollama.requests):
        assert request | {"messages": request["messages"][:-2]} == earlier


async def test_the_fixed_prompt_is_small_and_holds_the_projects_rules(
    conversation, fake_ollama, project_root
):
    (project_root / "AGENTS.md").write_text("Use tabs.")
    fake_ollama.queue_replies(make_text_reply("Hi."))
    await conversation.send("hi")
    (request,) = fake_ollama.requests
    assert len(json.dumps([request["messages"][0], request["tools"]])) < 3300
    assert "Use tabs." in request["messages"][0]["content"]


@pytest.mark.parametrize(
    "call",
    [
        make_tool_call_reply("ReadFile", file_path="notes.txt"),
        make_tool_call_reply("functions.read_file", path="notes.txt", start="1", end=None),
        make_tool_call_reply("read_file", arguments={"path": "`notes.txt`"}),
        make_tool_call_reply("read_file", arguments='{"path": "notes.txt"}'),
        make_tool_call_reply("read_file", type="read_file", arguments={"path": "notes.txt"}),
        make_tool_call_reply(
            "read_file", command={"function": "read_file", "parameters": {"path": "notes.txt"}}
        ),
        make_tool_call_reply(
            "read_file", type="function", function={"name": "read_file", "args": {"file": "notes.txt"}}
        ),
        make_tool_call_reply("read_file", path={"path": "notes.txt"}),
        make_tool_call_reply("read_file<|channel|>commentary", path="notes.txt"),
        make_tool_call_reply("read_file", path="notes.txt", start="", end="null"),
        make_tool_call_reply("read_file", path="notes.txt:1-1"),
        make_tool_call_reply("read_file", path="~/project/notes.txt"),
        make_tool_call_reply("read_file", path="/notes.txt"),
        make_tool_call_reply("read_file", path="/home/nobody-at-all/project/notes.txt"),
        make_tool_call_reply("read_file", path="@notes.txt"),
        make_tool_call_reply("read_file", path=".\\notes.txt"),
        make_text_reply('{"name":"read_file","arguments":{"path":"notes.txt"}}', chunk=3),
    ],
)
async def test_malformed_arguments_are_repaired(conversation, fake_ollama, call):
    fake_ollama.queue_replies(call, make_text_reply("Milk."))
    await conversation.send("What is in it?")
    assert [result.text for result in get_results(conversation)] == ["buy milk"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("project/shop/a.py", "shop/a.py"),
        ("/shop/a.py", "shop/a.py"),
        ("@shop/a.py", "shop/a.py"),
        ("project/__init__.py", "project/__init__.py"),
    ],
)
async def test_a_new_file_path_is_normalized(conversation, fake_ollama, project_root, path, expected):
    (project_root / "shop").mkdir()
    fake_ollama.queue_replies(
        make_tool_call_reply("write_file", path=path, content="x = 1\n"), make_text_reply("Done.")
    )
    await conversation.send("Go")
    assert list(conversation.workspace.revision.states) == [expected]


async def test_a_package_named_like_the_project_keeps_its_prefix(conversation, fake_ollama, project_root):
    for name in ("project", "tests"):
        (project_root / name).mkdir()
    fake_ollama.queue_replies(
        make_tool_call_reply("write_file", path="project/tests/a.py", content="x = 1\n"),
        make_text_reply("Done."),
    )
    await conversation.send("Go")
    assert list(conversation.workspace.revision.states) == ["project/tests/a.py"]


async def test_the_project_is_listed_by_its_name(conversation, fake_ollama):
    fake_ollama.queue_replies(
        make_tool_call_reply("repo_browser.print_tree", path="project", **{"": ""}), make_text_reply("Done.")
    )
    await conversation.send("Go")
    assert get_results(conversation)[0].text == "notes.txt"


async def test_a_call_that_is_copied_from_a_file_is_not_run(conversation, fake_ollama, project_root):
    call = {"name": "delete_file", "arguments": {"path": "notes.txt"}}
    (project_root / "call.json").write_text(json.dumps(call, indent=2))
    answer = f"Voici le fichier :\n```json\n{json.dumps(call)}\n```"
    fake_ollama.queue_replies(make_tool_call_reply("read_file", path="call.json"), make_text_reply(answer))
    assert (await conversation.send("Montre call.json")).text == answer
    assert not conversation.workspace.revision


async def test_a_call_that_also_comes_as_text_runs_once_and_is_not_shown(conversation, fake_ollama):
    echo = make_text_reply('Reading.\n{"name": "read_file", "arguments": {"path": "notes.txt"}}')
    fake_ollama.queue_replies(
        echo + make_tool_call_reply("read_file", path="notes.txt"), make_text_reply("Milk.")
    )
    await conversation.send("Go")
    assert len(get_results(conversation)) == 1 and get_entries(conversation, ModelReply)[0].text == "Reading."


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (make_tool_call_reply("open_doc", path="notes.txt"), "The tools are: list_files, read_file"),
        (make_tool_call_reply("edit_file", path="notes.txt", new="x"), '"old": <string>'),
        (
            make_tool_call_reply("delete_file", type="read_file", arguments={"path": "notes.txt"}),
            '"path": <string>',
        ),
        (make_tool_call_reply("read_file", path="notes.txt", colour="red"), "colour: no such field"),
        (make_tool_call_reply("read_file", path="/home/someone/app/notes.txt"), "Did you mean notes.txt?"),
        (make_tool_call_reply("read_file", path="note.txt"), "Did you mean notes.txt?"),
        (make_tool_call_reply("read_file", path="notes.txt", start=9), "has 1 lines"),
        (make_tool_call_reply("list_files", path="notes.txt"), "use read_file"),
        (
            make_tool_call_reply("write_file", path="/path/to/new.py", content="x = 1"),
            'For example: "new.py"',
        ),
        (make_tool_call_reply("write_file", path="~/new.py", content="x = 1"), "outside"),
        (make_tool_call_reply("search_code", query="milk", path="../other"), "outside"),
        (make_tool_call_reply("write_file", path=".git/config", content="x"), ".git"),
        (make_tool_call_reply("move_file", path="notes.txt", new_path="../notes.txt"), "outside"),
        (make_tool_call_reply("run_code", language="ruby", code="1"), "python|shell|javascript"),
    ],
)
async def test_a_failed_call_returns_an_actionable_error(conversation, fake_ollama, call, advice):
    fake_ollama.queue_replies(call, make_text_reply("Sorry."))
    assert (await conversation.send("Go")).outcome == "done"
    (result,) = get_results(conversation)
    assert not result.ok and advice in result.text
    assert not conversation.workspace.revision


@pytest.mark.parametrize(
    ("saved", "pending"), [("a\nb\nc\nmine\n", "A\nb\nc\nmine\n"), ("mine\nb\nc\n", None)]
)
async def test_a_rewrite_keeps_what_the_user_saved_since_the_read(
    conversation, fake_ollama, notes, saved, pending
):
    notes.write_text("a\nb\nc\n")
    rewrite = make_tool_call_reply("write_file", path="notes.txt", content="A\nb\nc\n")
    fake_ollama.queue_replies(
        make_tool_call_reply("read_file", path="notes.txt"), lambda _: notes.write_text(saved) and rewrite
    )
    fake_ollama.queue_replies(make_text_reply("Done."))
    await conversation.send("Go")
    assert conversation.workspace.read_text("notes.txt") == (pending or saved)
    assert ("Read it again" in get_results(conversation)[-1].text) == (pending is None)


async def test_json_sent_as_data_is_written_as_text(conversation, fake_ollama):
    fake_ollama.queue_replies(
        make_tool_call_reply("write_file", path="a.json", content={"port": 80}), make_text_reply("Done.")
    )
    await conversation.send("Go")
    assert conversation.workspace.read_text("a.json") == '{\n  "port": 80\n}\n'


async def test_a_syntax_break_is_reported_at_once(conversation, fake_ollama):
    fake_ollama.queue_replies(
        make_tool_call_reply("write_file", path="a.py", content='TAG = "<think>"\ndef f(:\n'),
        make_text_reply("Oh."),
    )
    await conversation.send("Go")
    assert "syntax error (line 2" in get_results(conversation)[0].text
    assert conversation.workspace.read_text("a.py").startswith('TAG = "<think>"\n')


@pytest.mark.parametrize(
    "reply",
    [
        EDIT_REPLY.with_disconnect(),
        EDIT_REPLY.with_length_stop(),
        EDIT_REPLY.without_done_chunk(),
        EDIT_REPLY.with_stream_error("runner died"),
    ],
)
async def test_an_incomplete_reply_executes_no_call(conversation, fake_ollama, reply):
    fake_ollama.queue_replies(reply, EDIT_REPLY, make_text_reply("Done."))
    assert (await conversation.send("Make it tea")).outcome == "failed"
    assert not conversation.workspace.revision and conversation.entries[-1].action == "retry"
    assert (await conversation.retry()).text.startswith("Done.")
    assert conversation.workspace.revision and len(get_entries(conversation, UserMessage)) == 1


async def test_the_message_is_stored_if_the_server_is_unreachable(conversation, fake_ollama):
    fake_ollama.close()
    ended = await conversation.send("My long request")
    assert ended.outcome == "failed" and fake_ollama.url in ended.text
    assert conversation.entries[0].text == "My long request"


async def test_a_model_without_tools_is_offered_the_guided_dialect(services, conversation, fake_ollama):
    await services.select_model("tiny")
    assert services.dialect == "guided"
    await services.set_dialect("native")
    await conversation.send("hi")
    assert conversation.entries[-1].action == "guided" and not fake_ollama.requests


async def test_blank_replies_are_retried_a_bounded_number_of_times(conversation, fake_ollama):
    fake_ollama.queue_replies(
        load_recorded_reply("tool-call-swallowed"),
        make_error_reply(500, "error parsing tool call"),
        make_text_reply("Hi."),
    )
    assert (await conversation.send("hi")).text == "Hi."
    assert "read_file" in fake_ollama.requests[1]["messages"][-1]["content"]
    fake_ollama.default = make_text_reply("<think>hm</think>")
    assert (await conversation.send("again")).outcome == "failed"
    assert len(fake_ollama.requests) == 6 and conversation.entries[-1].action == "guided"


@pytest.mark.parametrize(
    "cycle",
    [
        [make_tool_call_reply("read_file", path="notes.txt")],
        [make_tool_call_reply("read_file", path="notes.txt"), make_tool_call_reply("list_files")],
        [make_tool_call_reply("edit_file", path="notes.txt", old="absent", new="x")],
        [make_tool_call_reply("edit_file", path="notes.txt", old="buy", new="buy more")],
        [EDIT_REPLY, make_tool_call_reply("edit_file", path="notes.txt", old="tea", new="milk")],
    ],
)
async def test_a_loop_is_warned_then_ended(conversation, fake_ollama, cycle):
    fake_ollama.queue_replies(*cycle * 20)
    ended = await conversation.send("Go")
    assert ended.outcome == "failed" and "repeating" in ended.text
    assert len(fake_ollama.requests) <= 8 and "You are repeating" in get_prompt_text(fake_ollama.requests[-1])


async def test_reads_between_distinct_failing_edits_are_a_loop(conversation, fake_ollama):
    for number in range(20):
        edit = make_tool_call_reply("edit_file", path="notes.txt", old=f"absent {number}", new="x")
        fake_ollama.queue_replies(make_tool_call_reply("read_file", path="notes.txt"), edit)
    ended = await conversation.send("Go")
    assert "failed or were repeats" in ended.text and len(fake_ollama.requests) < 15


async def test_rereading_after_each_new_edit_is_not_a_loop(conversation, fake_ollama):
    for number in range(8):
        fake_ollama.queue_replies(make_tool_call_reply("read_file", path="notes.txt"))
        fake_ollama.queue_replies(
            make_tool_call_reply("write_file", path="notes.txt", content=f"try {number}\n")
        )
    fake_ollama.queue_replies(make_text_reply("Done."))
    assert (await conversation.send("Go")).outcome == "done"
    assert "repeating" not in get_prompt_text(fake_ollama.requests[-1])


@pytest.mark.parametrize(
    "reply", [make_text_reply("").with_hold(), make_endless_reply(), EDIT_REPLY.with_hold()]
)
async def test_stop_closes_the_stream_and_the_next_message_works(conversation, fake_ollama, reply):
    fake_ollama.queue_replies(reply, make_text_reply("Here."))
    turn = asyncio.create_task(conversation.send("First"))
    await wait_until(lambda: fake_ollama.requests)
    conversation.stop()
    assert (await turn).outcome == "stopped"
    await wait_until(lambda: fake_ollama.disconnects == 1)
    assert (await conversation.send("Second")).text == "Here."
    assert not conversation.workspace.revision


@pytest.mark.parametrize("ticks", [1, 2, 3, 5, 8, 13, 40])
async def test_stop_at_any_moment_keeps_the_message(conversation, fake_ollama, ticks):
    fake_ollama.default = make_text_reply("").with_hold()
    turn = asyncio.create_task(conversation.send("Keep me"))
    for _ in range(ticks):
        await asyncio.sleep(0)
    conversation.stop()
    conversation.stop()
    assert (await turn).outcome == "stopped"
    assert [entry.text for entry in conversation.entries] == ["Keep me", "Stopped."]


async def test_stopped_text_is_kept_for_the_user_alone(conversation, fake_ollama):
    events = record_events(conversation)
    fake_ollama.queue_replies(make_text_reply("Half a thought").with_hold(), make_text_reply("Yes."))
    turn = asyncio.create_task(conversation.send("First"))
    await wait_until(lambda: any(isinstance(event, TextReceived) for event in events))
    conversation.stop()
    await turn
    await conversation.send("Second")
    assert get_entries(conversation, ModelReply)[0].text.startswith("Half a")
    assert "Half a" not in get_prompt_text(fake_ollama.requests[-1])


async def test_a_slow_response_has_no_read_timeout(conversation, fake_ollama, monkeypatch):
    events, loop = record_events(conversation), asyncio.get_running_loop()
    fake_ollama.queue_replies(make_text_reply("Late.").with_hold())
    turn = asyncio.create_task(conversation.send("hi"))
    await wait_until(lambda: any(isinstance(event, TextReceived) for event in events))
    monkeypatch.setattr(loop, "time", lambda now=loop.time: now() + 600)
    await asyncio.sleep(0.01)  # any time-out is due now
    fake_ollama.release_replies()
    assert (await turn).text == "Late."
    assert len(fake_ollama.requests) == 1 and any(isinstance(event, WaitStarted) for event in events)


@pytest.mark.parametrize(
    "call",
    [
        make_tool_call_reply("read_file", path=".env"),
        make_tool_call_reply("read_file", path="sub/../.env"),
        make_tool_call_reply("search_code", query="TOKEN"),
        make_tool_call_reply("edit_file", path=".env", old="TOKEN=hunter", new="x"),
        make_tool_call_reply("move_file", path=".env", new_path="a.txt")
        + make_tool_call_reply("read_file", path="a.txt"),
    ],
)
async def test_a_secret_reaches_the_model_by_no_route(conversation, fake_ollama, project_root, call):
    (project_root / ".env").write_text("TOKEN=hunter2\n")
    record_events(conversation, grant=False)
    fake_ollama.queue_replies(call, make_text_reply("Fine."))
    await conversation.send("Look", [Attachment(".env")])
    assert "hunter2" not in json.dumps(fake_ollama.requests)
    assert any("not sent" in text for text in get_notices(conversation))


async def test_the_user_can_allow_one_secret_file(conversation, fake_ollama, project_root):
    (project_root / ".env").write_text("TOKEN=hunter2\n")
    record_events(conversation, grant=True)
    fake_ollama.queue_replies(make_tool_call_reply("read_file", path=".env"), make_text_reply("Fine."))
    await conversation.send("Look")
    assert "hunter2" in get_prompt_text(fake_ollama.requests[-1])
    assert conversation.services.project_settings.get("allowed_secrets") == [".env"]


async def test_a_search_without_hits_falls_back_to_the_request(conversation, fake_ollama):
    fake_ollama.queue_replies(make_tool_call_reply("search_code", query="qqqzzz"), make_text_reply("There."))
    await conversation.send("Where is the milk?")
    assert [match.path for match in get_results(conversation)[0].card.places] == ["notes.txt"]


@pytest.mark.parametrize(
    ("filters", "paths", "words"),
    [
        ({"path": ".\\shop"}, {"shop/a.py", "shop/b.md"}, ""),
        ({"path": "*.md"}, {"shop/b.md"}, ""),
        ({"language": "Python"}, {"shop/a.py"}, ""),
        ({"kind": "function"}, {"shop/a.py"}, ""),
        ({"language": "go"}, {"shop/a.py", "shop/b.md", "notes.txt"}, "Without them"),
    ],
)
async def test_the_model_can_filter_a_search(conversation, fake_ollama, project_root, filters, paths, words):
    (project_root / "shop").mkdir()
    (project_root / "shop/a.py").write_text("def milk():\n    pass\n")
    (project_root / "shop/b.md").write_text("Sells milk.\n")
    fake_ollama.queue_replies(
        make_tool_call_reply("search_code", query="milk", **filters), make_text_reply("There.")
    )
    await conversation.send("Go")
    (result,) = get_results(conversation)
    assert {match.path for match in result.card.places} == paths and words in result.text


async def test_the_filters_are_named_only_with_a_full_list_of_hits(conversation, fake_ollama, project_root):
    for number in range(9):
        (project_root / f"{number}.txt").write_text("tea\n")
    fake_ollama.queue_replies(
        make_tool_call_reply("search_code", query="tea") + make_tool_call_reply("search_code", query="milk"),
        make_text_reply("There."),
    )
    await conversation.send("Go")
    assert ["language or kind" in result.text for result in get_results(conversation)] == [True, False]
    assert "kind" not in json.dumps(fake_ollama.requests[0]["tools"])


async def test_requests_are_stored_for_each_step(conversation, fake_ollama):
    fake_ollama.queue_replies(EDIT_REPLY, make_text_reply("Done."))
    await conversation.send("Go")
    sent = [await conversation.load_requests(reply) for reply in get_entries(conversation, ModelReply)]
    assert sent == [[request] for request in fake_ollama.requests]


async def test_the_first_wait_after_a_restart_has_a_time_estimate(services, conversation, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("One."), make_text_reply("Two."))
    await conversation.send("Hello")
    await services.select_model(services.model_name)
    events = record_events(conversation)
    await conversation.send("Again")
    first = next(event for event in events if isinstance(event, WaitStarted))
    assert first.reason.startswith("Loading the model") and first.seconds > 0


async def test_prompt_speed_is_stored_only_when_it_has_changed(services, monkeypatch):
    stored = []
    monkeypatch.setattr(services.settings, "set", lambda key, value: stored.append(value))
    for speed in (None, 50, 50, 52, 100):
        services.estimator.tokens_per_second = speed
        await services.save_prompt_speed()
    assert stored == [50, 100]
