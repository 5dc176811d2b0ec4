"""Verification of a turn's changes in the native dialect."""

import asyncio

import pytest

from deskmate.agent.pipeline.verification import sandbox
from deskmate.agent.session import checks
from deskmate.agent.transcript.entries import Attachment, DraftOffer, Evidence
from deskmate.agent.transcript.events import RunDecision, RunRequested, StepStarted, VerificationRequested
from deskmate.errors import DeskmateError
from deskmate.execution.testing.session import TestSession
from tests.support.fake_ollama import make_text_reply
from tests.support.turns import get_entries, get_prompt_text, record_events
from tests.support.verification import BROKEN, FIXED, SOURCE, queue_write
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("library")
EVIDENCE = "1 failing test now passes; 1 still passes; no new diagnostics"


def count_requests(events):
    return sum(isinstance(event, VerificationRequested) for event in events)


async def test_a_failure_goes_back_to_the_model_and_the_evidence_is_stored(
    services, conversation, fake_ollama
):
    events = record_events(conversation, verification="turn")
    queue_write(fake_ollama, BROKEN)
    queue_write(fake_ollama, FIXED)
    fake_ollama.queue_replies(make_text_reply("<OK>"))
    assert (await conversation.send("Fix it", reflect=1)).text == f"Done.\n\n{EVIDENCE}."
    assert "test_calc.py::test_double fails" in get_prompt_text(fake_ollama.requests[2])
    assert EVIDENCE in get_prompt_text(fake_ollama.requests[-1]) and count_requests(events) == 1
    await conversation.aclose()
    reopened = await services.open_conversation(conversation.assistant, conversation.id)
    assert (reopened.evidence.summary, reopened.checks) == (EVIDENCE, "passed")
    reopened.workspace.set_text("calc.py", BROKEN)
    assert reopened.checks == "stale"


async def test_changes_that_keep_failing_become_a_draft(conversation, fake_ollama):
    record_events(conversation, verification="turn")
    conversation.workspace.set_text("notes.md", "earlier\n")
    queue_write(fake_ollama, BROKEN)
    fake_ollama.default = make_text_reply("No idea.")
    assert "nothing is proposed" in (await conversation.send("Fix it")).text
    assert len(fake_ollama.requests) == 4 and [*conversation.workspace.revision.changes] == ["notes.md"]
    [draft] = get_entries(conversation, DraftOffer)
    assert "a * 3" in draft.patch and "notes.md" not in draft.patch
    await conversation.take_draft(draft)
    assert conversation.workspace.read_text("calc.py") == BROKEN and conversation.checks == "failed"
    conversation.workspace.set_text("calc.py", FIXED)
    with pytest.raises(DeskmateError, match="Other changes are pending"):
        await conversation.take_draft(draft)


async def test_declined_changes_are_proposed_as_not_tested(conversation, fake_ollama):
    record_events(conversation)
    queue_write(fake_ollama, BROKEN)
    ended = await conversation.send("Fix it")
    assert ended.text == "Done.\n\nNot tested: the test run was declined; no new diagnostics."
    assert conversation.workspace.revision and conversation.checks is None


async def test_nothing_is_requested_without_tests_or_for_prose(conversation, fake_ollama, project_root):
    events = record_events(conversation)
    queue_write(fake_ollama, "# Notes\n", "README.md")
    assert (await conversation.send("Document it")).text == "Done."
    (project_root / "test_calc.py").unlink()
    queue_write(fake_ollama, FIXED)
    assert "Not tested: the project has no tests" in (await conversation.send("Fix it")).text
    assert not count_requests(events)


async def test_without_a_sandbox_only_the_user_starts_a_run(conversation, fake_ollama, monkeypatch):
    for module in (sandbox, checks):
        monkeypatch.setattr(module, "find_sandbox_problem", lambda: "There is no sandbox.")
    conversation.project_settings.set("auto_checks", True)
    events = record_events(conversation, RunDecision(True))
    queue_write(fake_ollama, FIXED.replace("a + b", "a + c"))
    queue_write(fake_ollama, FIXED)
    assert "Not tested: there is no sandbox; no new diagnostics" in (await conversation.send("Fix it")).text
    assert conversation.evidence.commands == ("python -m pytest",) and not count_requests(events)
    await conversation.run_checks()
    assert [each.run.code for each in events if isinstance(each, RunRequested)] == ["python -m pytest"]
    assert conversation.evidence.summary == "`python -m pytest` passes"


async def test_stop_closes_the_test_session(conversation, fake_ollama, project_root, monkeypatch):
    (project_root / "test_slow.py").write_text("import time\n\n\ndef test_slow():\n    time.sleep(600)\n")
    sessions = []
    monkeypatch.setattr(
        sandbox, "TestSession", lambda *args: sessions.append(TestSession(*args)) or sessions[-1]
    )
    events = record_events(conversation, verification="turn")
    queue_write(fake_ollama, FIXED)
    turn = asyncio.create_task(conversation.send("Fix it"))
    await wait_until(lambda: sessions and sessions[0]._server, 60)
    conversation.stop()
    assert (await turn).outcome == "stopped" and sessions[0]._server is None
    assert StepStarted("Running the tests for a baseline") in events
    assert conversation.workspace.revision and not get_entries(conversation, Evidence)


async def test_an_unchanged_attachment_is_sent_once(conversation, fake_ollama, project_root):
    fake_ollama.default = make_text_reply("Yes.")
    for line_count in (6, 6, 6, 5):
        (project_root / "calc.py").write_text(SOURCE * line_count)
        await conversation.send("Is it right?", [Attachment("calc.py")])
    assert get_prompt_text(fake_ollama.requests[-1]).count("def add") == 6 + 5
