"""Verification of candidates, on the real sandbox."""

import itertools

import pytest

from deskmate import Assistant
from deskmate.agent.pipeline.verification import suite
from deskmate.agent.pipeline.verification.change import Change
from deskmate.agent.pipeline.verify import Verifier, get_verifier, offer_draft, propose_candidate
from deskmate.agent.session.context import unwrap_turn
from deskmate.agent.transcript.entries import DraftOffer
from deskmate.agent.transcript.events import StepStarted, VerificationRequested
from deskmate.execution.testing.results import TestReport, TestResult
from tests.support.turns import get_entries, get_results, record_events
from tests.support.verification import BROKEN, FIXED, SOURCE, TESTS

pytestmark = pytest.mark.usefixtures("library")
TARGETS = ["test_calc.py::test_add"]


@pytest.fixture
async def verifier(conversation):
    verifier = Verifier(conversation, is_manual=True)
    yield verifier
    await verifier.aclose()


async def test_candidates_are_compared_with_the_baseline(verifier):
    fixed = await verifier.verify({"calc.py": FIXED}, target_test_ids=TARGETS)
    assert fixed.passed and fixed.summary == "1 failing test now passes; 1 still passes; no new diagnostics"
    unrelated = await verifier.verify({"calc.py": f"{SOURCE}X = 1\n"})
    assert unrelated.passed and unrelated.summary == "1 test still passes; 1 still fails; no new diagnostics"
    assert "test_add fails" in (await verifier.verify({"calc.py": SOURCE}, target_test_ids=TARGETS)).failure
    broken = await verifier.verify({"calc.py": BROKEN})
    assert broken.broken_tests == ("test_calc.py::test_double",) and "12 == 8" in broken.failure
    undefined = await verifier.verify({"calc.py": SOURCE.replace("a - b", "a + c")})
    assert "calc.py:2" in undefined.failure and not undefined.is_tested
    looping = await verifier.run_tests({"calc.py": SOURCE.replace("return a - b", "while 1: pass")}, TARGETS)
    assert looping.failures[0].timed_out


async def test_an_example_must_pass(verifier):
    example = "python", "from calc import add\nassert add(1, 1) == 2"
    assert "AssertionError" in (await verifier.verify({"calc.py": BROKEN}, example=example)).failure
    assert "the example passes" in (await verifier.verify({"calc.py": FIXED}, example=example)).summary


async def test_added_tests_must_pass(verifier):
    test = "from calc import double\n\n\ndef test_zero():\n    assert double(0) == {}\n"
    assert "1 new test passes" in (await verifier.verify({"test_zero.py": test.format(0)})).summary
    assert not (await verifier.verify({"test_zero.py": test.format(1)})).passed
    assert not (await verifier.verify({"zero.test.py": test.format(1)})).passed
    appended = await verifier.verify(
        {"test_calc.py": f"{TESTS}\n\ndef test_zero():\n    assert not double(0)\n"}
    )
    assert appended.passed and not appended.changed_tests


async def test_the_first_test_of_a_project_is_run(verifier, project_root):
    (project_root / "test_calc.py").unlink()
    assert (await verifier.verify({"calc.py": FIXED})).summary.startswith("not tested: the project has no")
    assert not (await verifier.verify({"test_calc.py": TESTS})).passed
    assert "2 new tests pass" in (await verifier.verify({"test_calc.py": TESTS, "calc.py": FIXED})).summary


async def test_a_failing_test_cannot_be_bypassed(verifier):
    for candidate in (
        {"test_calc.py": TESTS.replace("== 33", "!= 33")},
        {"test_calc.py": TESTS.replace("test_add", "check_add")},
        {"pytest.ini": "[pytest]\naddopts = -k double\n"},
        {"conftest.py": "import calc\n\ncalc.add = int.__add__\n"},
    ):
        result = await verifier.verify(candidate)
        assert "Fix the code, not the test" in result.failure and result.changed_tests == (*candidate,)
    special = SOURCE.replace("    return a - b", "    if a == 11:\n        return 33\n    return a - b")
    assert "special-cases" in (await verifier.verify({"calc.py": special})).failure


async def test_a_change_of_tested_behaviour_is_shown_as_such(verifier):
    result = await verifier.verify({"calc.py": BROKEN, "test_calc.py": TESTS.replace("== 8", "== 12")})
    assert result.passed and "changes existing tests in test_calc.py" in result.summary


@pytest.mark.parametrize("failing_runs", [{0}, {1, 2}, range(1, 99)])
async def test_a_flaky_test_is_neither_fixed_nor_broken(failing_runs):
    run_indices = itertools.count()

    async def run_tests(candidate, **options):
        status = "failed" if next(run_indices) in failing_runs else "passed"
        results = [TestResult("t.py::flaky", status, "t.py"), TestResult("t.py::stable", "passed", "t.py")]
        return TestReport({each.id: each for each in results}, 0, "", False, 0)

    result = await suite.Suite(run_tests, print).compare(Change({}, {}, {}), ())
    assert result.passed and result.summary == "1 test still passes; 1 flaky test is ignored"


async def test_relevant_tests_reject_a_candidate_without_the_suite(verifier, conversation, monkeypatch):
    monkeypatch.setattr(suite, "_QUICK_SECONDS", 0)
    events = record_events(conversation)
    assert not (await verifier.verify({"calc.py": BROKEN})).passed
    steps = [event.text for event in events if isinstance(event, StepStarted)]
    assert "Running the relevant tests" in steps and "Running the test suite" not in steps
    assert (await verifier.verify({"calc.py": FIXED}, target_test_ids=TARGETS)).passing_count == 1


async def test_a_guide_proposes_or_offers_a_candidate(services):
    async def guide(context):
        turn, candidate = unwrap_turn(context), {"calc.py": context.request}
        result = await get_verifier(turn).verify(candidate, target_test_ids=TARGETS)
        await (propose_candidate if result.passed else offer_draft)(turn, candidate, result)
        await turn.answer("Done.")

    services.dialect_override = "guided"
    conversation = await services.open_conversation(Assistant("Fix", guide=guide))
    events = record_events(conversation, verification="always")
    assert (await conversation.send(BROKEN)).text == "Done."
    assert not conversation.workspace.revision
    assert "+    return a * 3" in get_entries(conversation, DraftOffer)[0].patch
    ended = await conversation.send(FIXED)
    assert ended.text == "Done.\n\n1 failing test now passes; 1 still passes; no new diagnostics."
    assert conversation.workspace.read_text("calc.py") == FIXED
    assert get_results(conversation)[-1].card.action == "edited"
    assert sum(isinstance(event, VerificationRequested) for event in events) == 1
