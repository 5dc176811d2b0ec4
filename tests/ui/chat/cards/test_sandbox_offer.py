import asyncio

from deskmate.agent.transcript.events import RunRequested
from deskmate.execution.spec import CodeRun, RunPlan
from deskmate.llm.deltas import ToolCall
from deskmate.ui.widgets.dialogs import QuestionDialog
from tests.support.mock_apparmor import ubuntu
from tests.support.waiting import wait_until

__all__ = ["ubuntu"]


async def open_question(offer):
    def find_questions():
        return [dialog for dialog in offer.window().findChildren(QuestionDialog) if dialog.isVisible()]

    offer.install_button.click()
    await wait_until(find_questions)
    return find_questions()[0]


async def test_unisolated_run_offers_the_profile_and_installs_only_with_consent(chat, ubuntu):
    decision = asyncio.get_running_loop().create_future()
    await chat.conversation.add_notice("Ready.")
    call, run = ToolCall("1", "run_code", {}), CodeRun("shell", "echo hi")
    chat.conversation.transcript.emit(RunRequested(call, run, RunPlan("/bin/sh", False), decision))
    await chat.wait_for_request()
    offer = chat.transcript.pending_request.sandbox_offer
    await wait_until(offer.isVisible)

    (await open_question(offer)).reject()
    question = await open_question(offer)
    assert not (ubuntu.root / "elevated").exists()
    question.accept()
    await wait_until(lambda: "Restart Deskmate" in offer.label.text())
    assert (ubuntu.root / "elevated").read_text() == "pkexec\n"
    assert (ubuntu.root / "installed").read_text() == "profile\n"
    assert not decision.done()
