"""Project search and Replace All, through the real window."""

import pytest

from tests.support.waiting import wait_until
from tests.ui.helpers import (
    activate_window,
    click_button,
    click_item,
    get_visible_text,
    press_keys,
    type_text,
    write_files,
)


@pytest.fixture
def project_root(project_root):
    write_files(project_root, {"b.py": b"x = 1\r\nold_a = old_b\r\n", "a.py": "old_c\n", ".env": "old_key=1"})
    return project_root


async def search_project(window, text):
    await activate_window(window)
    press_keys("Ctrl+Shift+F")
    type_text(text)
    panel = window.controller.explorer.search.panel
    await panel.search_task.wait_finished()
    return panel


async def test_result_opens_at_its_line(window):
    panel = await search_project(window, "old_")
    assert panel.status.text() == "4 matches in 3 files."
    assert panel.size() == window.controller.explorer.search.size()
    click_item(panel.results, panel.results.item(5))
    await wait_until(lambda: window.viewer.path == "b.py")
    await wait_until(lambda: window.viewer.editor.textCursor().blockNumber() == 1)
    panel.results.setCurrentRow(1)
    press_keys("F4")
    await wait_until(lambda: window.viewer.path == "a.py")


async def test_replace_all_proposes_the_listed_matches(window, project_root):
    panel = await search_project(window, r"old_(\w)")
    press_keys("Alt+R")
    await panel.search_task.wait_finished()
    panel.results.setFocus()
    panel.results.setCurrentRow(5)
    press_keys("Del")
    panel.replacement.setText("$1_new")
    await click_button(panel, "Replace All…")
    conversation = window.controller.conversation
    await wait_until(lambda: conversation.entries and window.controller.review.isVisible())
    assert "Not replaced in .env: It may hold secrets." in get_visible_text(panel)
    assert list(conversation.workspace.revision.changes) == ["a.py", "b.py"]
    assert (project_root / "a.py").read_text() == "old_c\n"
    await conversation.accept(conversation.workspace.revision)
    assert (project_root / "b.py").read_bytes() == b"x = 1\r\nold_a = b_new\r\n"
    assert conversation.services.history.list_sets()[0].label == r'Replace "old_(\w)" with "$1_new"'


async def test_search_in_directory(window, project_root):
    write_files(project_root, {"[id], x/c.py": "old_d", "i/c.py": "old_e"})
    window.files.search_requested.emit("[id], x")
    panel = await search_project(window, "old_")
    assert list(panel.results.files) == ["[id], x/c.py"]
    press_keys("Alt+F")
    await panel.search_task.wait_finished()
    assert len(panel.results.files) == 5


async def test_invalid_pattern_shows_its_error(window):
    panel = await search_project(window, "(old")
    press_keys("Alt+R")
    await wait_until(lambda: "unclosed group" in get_visible_text(panel))
    assert not panel.replace_button.isEnabled()
