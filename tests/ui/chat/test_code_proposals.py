from PySide6.QtWidgets import QLineEdit

from deskmate.ui.widgets.dialogs import QuestionDialog
from tests.support.fake_ollama import make_text_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import click_button, wait_for_widget


async def test_code_block_is_proposed_for_the_suggested_file(chat, fake_ollama, project_root):
    (project_root / "limits.py").write_text("LOW = 1\nHIGH = 3\n")
    fake_ollama.queue_replies(
        make_text_reply("In limits.py:\n```python\nHIGH = 5\n```"), make_text_reply('"information"')
    )
    await chat.run_turn("How would I raise the limit?")
    await click_button(chat.panel, "Propose as a change…")
    dialog = await wait_for_widget(chat.panel, QuestionDialog)
    assert dialog.findChild(QLineEdit).text() == "limits.py"
    await click_button(dialog, "Propose")
    await wait_until(lambda: chat.reviews == ["limits.py"])
    assert chat.conversation.workspace.read_text("limits.py") == "LOW = 1\nHIGH = 5\n"
    assert (project_root / "limits.py").read_text() == "LOW = 1\nHIGH = 3\n"
