"""Verification and the open file's chip, in the real window."""

import sys

from PySide6.QtGui import QTextCursor

from deskmate.agent.transcript.entries import Attachment, UserMessage
from deskmate.ui.chat.cards.verification_cards import VerificationRequestView
from tests.support.fake_ollama import make_text_reply
from tests.support.turns import get_entries
from tests.support.verification import BROKEN, FILES, FIXED, queue_write
from tests.support.waiting import wait_until
from tests.ui.helpers import click_button, get_visible_text, send_prompt, write_files


async def test_from_approval_through_a_draft_to_stale_evidence(window, fake_ollama, project_root):
    write_files(project_root, FILES)
    controller = window.controller
    conversation, transcript = controller.conversation, controller.chat.page.transcript
    conversation.project_settings.set("environment", sys.prefix)
    queue_write(fake_ollama, BROKEN)
    fake_ollama.default = make_text_reply("No idea.")
    controller.chat.prompt.set_text("The tests fail")
    controller.chat.composer.submit()
    await wait_until(lambda: isinstance(transcript.pending_request, VerificationRequestView), 60)
    await wait_until(lambda: "1,000 candidate" in get_visible_text(transcript))
    await click_button(transcript, "Always in this project")
    await wait_until(lambda: not conversation.busy, 120)
    await wait_until(lambda: "Draft, not proposed" in get_visible_text(transcript))
    assert not conversation.workspace.revision and not transcript.pending_request

    queue_write(fake_ollama, FIXED)
    await click_button(transcript, "Keep trying")
    await wait_until(lambda: conversation.checks == "passed" and not conversation.busy, 120)
    controller.show_review()
    for widget in (transcript, controller.review):
        await wait_until(lambda widget=widget: "1 failing test now passes" in get_visible_text(widget))
    assert not conversation.is_stale(conversation.evidence)
    change = conversation.workspace.revision.changes["calc.py"]
    await conversation.revise(change, f"{FIXED}X = 1\n".encode())
    for widget in (transcript, controller.review):
        await wait_until(lambda widget=widget: "Stale" in get_visible_text(widget))

    evidence = conversation.evidence
    await conversation.reject(conversation.workspace.revision)
    assert conversation.is_stale(evidence)
    await click_button(transcript, "Take it")
    await wait_until(lambda: "1 test now fails" in get_visible_text(controller.review))
    assert conversation.workspace.read_text("calc.py") == BROKEN


async def test_the_open_file_goes_with_the_request(window, fake_ollama, project_root):
    write_files(project_root, {**FILES, ".env": "KEY=1\n"})
    chip, conversation = window.controller.chat.composer.open_file_chip, window.controller.conversation
    fake_ollama.default = make_text_reply("Yes.")

    async def send_attachments():
        await send_prompt(window, f"Question {len(conversation.entries)}")
        await wait_until(lambda: not conversation.busy)
        return get_entries(conversation, UserMessage)[-1].attachments

    window.viewer.open("calc.py")
    await wait_until(chip.isVisible)
    assert await send_attachments() == (Attachment("calc.py"),)
    window.viewer.editor.moveCursor(QTextCursor.MoveOperation.Start)
    for operation in (QTextCursor.MoveOperation.Down, QTextCursor.MoveOperation.EndOfLine):
        window.viewer.editor.moveCursor(operation, QTextCursor.MoveMode.KeepAnchor)
    assert await send_attachments() == (Attachment("calc.py", 1, 2),)
    chip.remove_button.click()
    assert await send_attachments() == () and chip.isHidden()

    window.controller.services.set_allowed_secrets({".env"})
    window.viewer.open(".env")
    await window.viewer.load_task.wait_finished()
    assert await send_attachments() == () and chip.isHidden()
