"""Approval of runs, and checks, on the real sandbox."""

import asyncio

import pytest

from deskmate.agent.session.turn_runner import MAX_REPAIR_ROUNDS
from deskmate.agent.tools.run_code import MAX_FAILED_RUNS
from deskmate.agent.transcript.events import RunDecision, RunOutput, RunRequested
from deskmate.execution.spec import CodeRun, RunOptions
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.turns import get_notices, get_prompt_text, get_results, record_events
from tests.support.waiting import wait_until


def make_shell_call(code):
    return make_tool_call_reply("run_code", language="shell", code=code)


def get_run_requests(events):
    return [event.run.code for event in events if isinstance(event, RunRequested)]


async def test_an_approved_run_reports_back_and_its_files_are_pending(
    conversation, fake_ollama, project_root
):
    events = record_events(conversation, RunDecision(True))
    fake_ollama.queue_replies(
        make_tool_call_reply("bash", command="```sh\necho $((6 * 7)) | tee n.txt\n```"),
        make_text_reply("42."),
    )
    await conversation.send("Work it out")
    assert get_run_requests(events) == ["echo $((6 * 7)) | tee n.txt"]
    assert "42" in fake_ollama.requests[-1]["messages"][-1]["content"]
    assert get_results(conversation)[0].card.changed == ("n.txt",) and not (project_root / "n.txt").exists()


async def test_a_declined_run_can_be_run_later(conversation, fake_ollama):
    record_events(conversation, RunDecision(False, reason="Too slow"))
    fake_ollama.queue_replies(
        make_shell_call("echo late$((1+1)) | tee n.txt"), make_text_reply("Fine."), make_text_reply("Seen.")
    )
    await conversation.send("Go")
    assert "Too slow" in get_prompt_text(fake_ollama.requests[-1]) and not conversation.workspace.revision
    card = get_results(conversation)[0].card
    await conversation.run_code(CodeRun(card.language, card.code), RunOptions())
    await conversation.send("Well?")
    assert "late2" in get_prompt_text(fake_ollama.requests[-1])


async def test_the_users_edit_is_what_runs(conversation, fake_ollama):
    record_events(conversation, RunDecision(True, code="echo mine"))
    fake_ollama.queue_replies(make_shell_call("echo theirs"), make_text_reply("Done."))
    await conversation.send("Go")
    (result,) = get_results(conversation)
    assert (result.card.code, result.card.output.strip()) == ("echo mine", "mine")
    assert "The user changed the code" in result.text


async def test_failing_runs_are_bounded_and_each_needs_approval(conversation, fake_ollama):
    events = record_events(conversation, RunDecision(True))
    fake_ollama.queue_replies(
        *(make_shell_call(f"exit {n + 1}") for n in range(MAX_FAILED_RUNS + 1)), make_text_reply("I give up.")
    )
    await conversation.send("Go")
    assert (
        len(get_run_requests(events)) == MAX_FAILED_RUNS and "Too many" in get_results(conversation)[-1].text
    )


async def test_stop_during_a_run_tells_the_model_and_skips_later_calls(conversation, fake_ollama):
    events = record_events(conversation)
    conversation.auto_approve = True
    fake_ollama.queue_replies(
        make_shell_call("echo began; sleep 600") + make_tool_call_reply("write_file", path="a", content="a"),
        make_text_reply("OK."),
    )
    turn = asyncio.create_task(conversation.send("Go"))
    await wait_until(lambda: any(isinstance(event, RunOutput) for event in events))
    conversation.stop()
    await turn
    await conversation.send("And now?")
    run, write = (m["content"] for m in fake_ollama.requests[-1]["messages"] if m["role"] == "tool")
    assert "stopped" in run and "began" in run and "stopped" in write
    assert not get_run_requests(events) and not conversation.workspace.revision


async def test_a_decision_during_an_approval_does_not_split_call_and_result(conversation, fake_ollama):
    events = []
    conversation.subscribe(events.append)
    fake_ollama.queue_replies(
        make_tool_call_reply("write_file", path="a", content="a") + make_shell_call("true"),
        make_text_reply("OK."),
    )
    turn = asyncio.create_task(conversation.send("Go"))
    await wait_until(lambda: get_run_requests(events))
    rejecting = asyncio.create_task(conversation.reject(conversation.workspace.revision, comment="Name it b"))
    await wait_until(lambda: "Your comment: Name it b" in get_notices(conversation))
    next(event for event in events if isinstance(event, RunRequested)).decision.set_result(RunDecision(False))
    await asyncio.gather(turn, rejecting)
    messages = fake_ollama.requests[-1]["messages"]
    assert [message["role"] for message in messages[2:]] == ["assistant", "tool", "tool"]
    assert "Name it b" in messages[-1]["content"]


@pytest.fixture
def checks(services):
    services.project_settings.set("checks", ["grep good a.txt || { echo not-good; exit 1; }"])


@pytest.mark.usefixtures("checks")
async def test_checks_see_pending_changes_and_go_stale(conversation):
    conversation.workspace.write("a.txt", "bad\n")
    await conversation.run_checks()
    assert conversation.checks == "failed"
    conversation.workspace.write("a.txt", "good\n")
    assert conversation.checks == "stale"
    await conversation.run_checks()
    assert conversation.checks == "passed"


@pytest.mark.usefixtures("checks")
@pytest.mark.parametrize("fix", ["good", "still bad"])
async def test_failed_checks_go_back_to_the_model_a_bounded_number_of_times(
    services, conversation, fake_ollama, fix
):
    services.project_settings.set("auto_checks", True)
    (services.project.root / "a.txt").write_text("good at first\n")
    for content in ("bad", fix):
        fake_ollama.queue_replies(
            make_tool_call_reply("write_file", path="a.txt", content=content), make_text_reply("Done.")
        )
    fake_ollama.default = make_text_reply("No idea.")
    await conversation.send("Go")
    assert "not-good" in get_prompt_text(fake_ollama.requests[2])
    assert conversation.checks == ("passed" if fix == "good" else None)
    assert bool(conversation.workspace.revision) == (fix == "good")
    assert sum("for a repair" in text for text in get_notices(conversation)) == (
        1 if fix == "good" else MAX_REPAIR_ROUNDS
    )
