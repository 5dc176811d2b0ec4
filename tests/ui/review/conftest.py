import pytest

from deskmate.ui.review.panel import ReviewPanel
from tests.support.files import NUMBERED_LINES, change_lines, write_files
from tests.ui.review.helpers import focus_widget, wait_for_review


@pytest.fixture
def workspace(conversation):
    return conversation.workspace


@pytest.fixture
async def review(conversation):
    panel = ReviewPanel()
    panel.set_conversation(conversation)
    panel.resize(520, 1000)
    panel.show()
    await wait_for_review(panel, conversation.workspace)
    await focus_widget(panel)
    return panel


@pytest.fixture
async def file(review, workspace, project_root):
    """a.txt, with hunks at lines 5, 15 and 25 on screen."""
    write_files(project_root, {"a.txt": NUMBERED_LINES})
    workspace.write("a.txt", change_lines(5, 15, 25))
    await wait_for_review(review, workspace)
    return project_root / "a.txt"
