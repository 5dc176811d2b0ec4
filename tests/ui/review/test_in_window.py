from tests.support.files import NUMBERED_LINES, change_lines, edit_on_disk, write_files
from tests.support.waiting import wait_until
from tests.ui.helpers import press_keys
from tests.ui.review.helpers import focus_widget, read_screen, wait_for_review


async def test_the_review_follows_the_disk_and_its_keys_work_in_the_window(window, project_root):
    review, workspace = window.controller.review, window.controller.conversation.workspace
    write_files(project_root, {"a.txt": NUMBERED_LINES})
    workspace.write("a.txt", change_lines(5, 15))
    await wait_for_review(review, workspace)
    await focus_widget(window.controller.chat.prompt)
    press_keys("A")  # typing in the chat decides nothing
    press_keys("Ctrl+1")
    edit_on_disk(project_root / "a.txt", "line 7", "mine")
    await wait_until(lambda: " mine" in read_screen(review.view))
    press_keys("J")
    press_keys("A")
    await wait_for_review(review, workspace)
    assert (project_root / "a.txt").read_text() == change_lines(15, n7="mine")
    press_keys("O")
    await wait_until(lambda: window.viewer.path == "a.txt")
    press_keys("Ctrl+3")
    await wait_until(window.controller.history.undo_button.isEnabled)
    press_keys("Ctrl+Z")
    await wait_until(lambda: (project_root / "a.txt").read_text() == change_lines(n7="mine"))
