from deskmate.ui.chat.cards.run_view import RunView
from deskmate.ui.widgets.dialogs import QuestionDialog
from tests.execution.git_commands import commit_all, run_git
from tests.support.replies import make_text_reply, make_tool_call_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import click_button, wait_for_widget, write_files


async def test_discarded_commit_shows_warning_and_offers_direct_run(chat, project_root, fake_ollama):
    write_files(project_root, {"a.txt": "one\n"})
    commit_all(project_root)
    code = "git -c user.name=A -c user.email=a@example.com commit --allow-empty -m Second"
    fake_ollama.queue_replies(
        make_tool_call_reply("run_code", language="shell", code=code), make_text_reply("Ran")
    )
    await chat.run_turn("Commit")
    await click_button(chat.panel, "Run")
    await chat.wait_for_text("Writes to .git were dropped")
    await wait_until(lambda: not chat.conversation.busy)
    status = chat.panel.findChild(RunView).status
    assert (status.text(), status.property("role")) == ("Changes discarded · Exit 0", "warning")
    assert run_git(project_root, "log", "--format=%s") == "First"
    await click_button(chat.panel, "Run directly…")
    await click_button(await wait_for_widget(chat.panel, QuestionDialog), "Run directly")
    await wait_until(lambda: run_git(project_root, "log", "--format=%s") == "Second\nFirst")
    await wait_until(lambda: not chat.conversation.busy)
