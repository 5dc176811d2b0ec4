"""Steps, modes and slash commands in the guided dialect."""

import pytest

from deskmate.agent.transcript.entries import Attachment, PlanStep
from deskmate.agent.transcript.events import CodeReceived, RunRequested, StepStarted, VerificationRequested
from deskmate.assistants import todo
from tests.support.fake_ollama import make_text_reply

FILES = {
    "cart.py": "def is_full(items):\n    return len(items) > 5\n\n\ndef run(code):\n    return code\n",
    "test_cart.py": """
        import unittest

        from cart import is_full


        class CartTest(unittest.TestCase):
            def test_is_full(self):
                self.assertTrue(is_full([1] * 6))
        """,
}
NEW_CODE = "def is_full(items):\n    return len(items) > 3"


@pytest.fixture(autouse=True)
def events(session):
    session.write_files(FILES)
    recorded = []
    session.conversation.subscribe(recorded.append)
    return recorded


def was_classified(session):
    return any("Kind of request" in question for question in session.questions)


def has_run(events):
    return any(isinstance(event, RunRequested | VerificationRequested) for event in events)


async def test_steps_are_named_and_code_streams(session, events):
    await session.send_request("Make is_full use 3", "change", code=NEW_CODE)
    steps = [event.text for event in events if isinstance(event, StepStarted)]
    assert steps[0] == "Locating the code" and "Writing the code" in steps
    assert any("candidate 1" in step for step in steps)
    deltas = [event.text for event in events if isinstance(event, CodeReceived)]
    assert "".join(deltas) == NEW_CODE and len(deltas) > 1


async def test_ask_mode_offers_only_answers(session, events, fake_ollama):
    session.conversation.mode = "ask"
    answer = await session.send_request("Make is_full use 3", "question", answer="It counts.")
    assert answer.startswith("It counts.") and not session.pending and not has_run(events)
    assert fake_ollama.requests[0]["format"] == {"enum": ["question", "overview", "chat"]}


async def test_a_typed_plan_is_carried_out_without_another_classification(session, events):
    conversation = session.conversation
    conversation.mode = "plan"
    await session.send_request("Make is_full use 3", "change", code=NEW_CODE)
    assert conversation.open_plan.steps == (PlanStep("Make is_full use 3", "change", "cart.py", "is_full"),)
    assert not session.pending and not has_run(events)
    session.questions.clear()
    await conversation.carry_out_plan(conversation.open_plan.steps)
    assert session.get_added_lines("cart.py") == ["return len(items) > 3"] and not was_classified(session)


async def test_a_reply_extends_the_plan_and_an_edited_step_is_classified(session):
    conversation = session.conversation
    conversation.mode = "plan"
    await session.send_request("Make is_full use 3", "change")
    await session.send_request("Run the tests", "run tests")
    assert [step.action for step in conversation.open_plan.steps] == ["change", "run tests"]
    session.replies = {"Kind": ["change"], "code": [NEW_CODE]}
    ended = await conversation.carry_out_plan(
        [PlanStep("Limit is_full to 3"), conversation.open_plan.steps[1]]
    )
    assert "> 3" in session.pending["cart.py"] and "The tests pass" in ended.text


async def test_a_question_in_plan_mode_is_answered(session):
    session.conversation.mode = "plan"
    assert "It counts." in await session.send_request(
        "What does is_full do?", "question", answer="It counts."
    )
    assert session.conversation.open_plan is None


async def test_another_assistant_plans_before_it_changes_its_state(services, fake_ollama):
    conversation = await services.open_conversation(todo.assistant)
    fake_ollama.queue_replies(make_text_reply('["Add tea", "Add milk"]'))
    await conversation.send("Add tea and milk", mode="plan")
    assert conversation.open_plan.steps == (PlanStep("Add tea"), PlanStep("Add milk"))
    assert conversation.state == {"todos": []}


@pytest.mark.parametrize(
    ("command", "expected"),
    [("/test", "The tests pass"), ("/fix", "No test fails"), ("/explain is_full", "It counts.")],
)
async def test_a_command_needs_no_classification(session, command, expected):
    assert expected in await session.send_request(command, "chat", answer="It counts.")
    assert not was_classified(session) and not session.pending


async def test_fix_repairs_the_failing_test(session):
    session.write_files({"cart.py": FILES["cart.py"].replace(">", "<")})
    await session.send_request("/fix", "chat")
    assert "cart.py" in session.pending and not was_classified(session)


async def test_explain_without_arguments_is_about_the_open_file(session):
    await session.send_request("/explain", "chat", [Attachment("cart.py")], answer="It counts.")
    assert "len(items) > 5" in session.questions[-1] and not was_classified(session)
