import pytest

from deskmate.ui.review.history import HistoryPanel
from deskmate.ui.review.undo import ConflictDialog
from deskmate.ui.widgets.dialogs import QuestionDialog
from tests.support.files import NUMBERED_LINES, change_lines, edit_on_disk, switch_branch, write_files
from tests.support.replies import make_text_reply, make_tool_call_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import press_keys, wait_for_widget
from tests.ui.review.helpers import focus_widget, read_screen


@pytest.fixture
async def history(services, workspace, project_root):
    """Two turns; the later one was accepted hunk by hunk."""
    switch_branch(project_root, "main")
    write_files(project_root, {"a.txt": NUMBERED_LINES})
    workspace.write("new.txt", "new\n")
    workspace.accept(workspace.revision, label="Add a file")
    workspace.write("a.txt", change_lines(5, 15))
    for _ in range(2):
        workspace.accept(workspace.revision, {"a.txt": [0]}, "Use capitals")
    panel = HistoryPanel(services)
    panel.resize(520, 900)
    panel.show()
    await wait_until(lambda: panel.browser.revision)
    await focus_widget(panel)
    return panel


def list_added(history):
    return [line for line in read_screen(history.browser.view) if line.startswith("+")]


async def test_each_turn_shows_what_it_changed(history):
    assert [row.title for row in history.turns.rows] == ["Use capitals", "Add a file"]
    assert "a.txt +2" in history.turns.rows[0].detail
    assert list_added(history) == ["+LINE 5", "+LINE 15"]
    press_keys("Down")
    await wait_until(lambda: list_added(history) == ["+new"])


async def test_a_turn_is_undone_and_redone_and_the_model_is_told(history, project_root, conversation):
    press_keys("Ctrl+Z")
    await wait_until(history.redo_button.isEnabled)
    assert (project_root / "a.txt").read_text() == NUMBERED_LINES
    assert history.turns.rows[0].detail.startswith("Undone")
    assert conversation.entries[-1].for_model == "Undid the accepted changes to a.txt."
    history.redo_button.click()
    await wait_until(history.undo_button.isEnabled)
    assert (project_root / "a.txt").read_text() == change_lines(5, 15)


async def test_one_part_of_a_turn_is_undone_alone(history, project_root):
    history.parts.setCurrentIndex(2)
    await wait_until(lambda: list_added(history) == ["+LINE 5"])
    history.undo_button.click()
    await wait_until(history.redo_button.isEnabled)
    assert (project_root / "a.txt").read_text() == change_lines(15)
    assert history.turns.rows[0].detail.startswith("Partly undone")


@pytest.mark.parametrize(
    ("answer", "text"),
    [("accept_button", change_lines(n15="mine")), ("overwrite_button", NUMBERED_LINES)],
    ids=["keep", "overwrite"],
)
async def test_undo_asks_about_another_branch_and_about_hand_edits(history, project_root, answer, text):
    edit_on_disk(project_root / "a.txt", "LINE 15", "mine")
    switch_branch(project_root, "feature")
    history.undo_button.click()
    (await wait_for_widget(history, QuestionDialog)).accept_button.click()
    question = await wait_for_widget(history, ConflictDialog)
    assert (project_root / "a.txt").read_text() == change_lines(5, n15="mine")
    getattr(question, answer).click()
    await wait_until(history.redo_button.isEnabled)
    assert (project_root / "a.txt").read_text() == text


async def test_an_empty_history_shows_a_placeholder(services):
    panel = HistoryPanel(services)
    panel.show()
    await panel.refresh.wait_finished()
    assert panel.empty.isVisible()


async def test_a_turn_is_named_after_the_request_that_proposed_it(conversation, services, fake_ollama):
    def queue_write(path, content):
        call = make_tool_call_reply("write_file", path=path, content=content)
        fake_ollama.queue_replies(call, make_text_reply("Done."))

    workspace = conversation.workspace
    queue_write("a.txt", "hi\n")
    await conversation.send("Add a greeting")
    queue_write("a.txt", "hello\n")
    await conversation.reject(workspace.revision, comment="Too informal")
    queue_write("b.txt", "bye\n")
    await conversation.send("Add a farewell")
    fake_ollama.queue_replies(make_text_reply("It is polite."))
    await conversation.send("Why?")
    for path in ("a.txt", "b.txt"):
        await conversation.accept(workspace.revision, {path: None})
    assert [each.label for each in services.history.list_sets()] == ["Add a farewell", "Add a greeting"]
