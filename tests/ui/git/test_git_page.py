import json
import os
import shutil

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from deskmate.ui.widgets import input_guard
from tests.support.fake_ollama import make_endless_reply, make_text_reply
from tests.support.repositories import GitRepository, make_numbered_text
from tests.support.waiting import wait_until
from tests.ui.helpers import click_button, get_visible_text, press_keys, reopen_window, type_text

pytestmark = pytest.mark.skipif(not shutil.which("git") or os.name != "posix", reason="needs git and sh")


@pytest.fixture
def repository(project_root, monkeypatch):
    repository = GitRepository.create(project_root, monkeypatch)
    repository.commit_files({"a.py": make_numbered_text(), "b.py": "b\n"})
    repository.write_files(
        {"a.py": make_numbered_text(line_3="x", line_12="y"), "b.py": "c\n", ".env": "A=1\n"}
    )
    return repository


@pytest.fixture
async def page(repository, window):
    assert window.controller.git.page is None
    press_keys("Ctrl+4")
    await wait_until(lambda: window.controller.git.page)
    page = window.controller.git.page
    await wait_until(lambda: page.selection.files)
    return page


def click_checkbox(page, path, hunk=None):
    view = page.browser.view
    view.go_to_file(view.diff.paths.index(path))
    view.viewport().repaint()
    [*_, target] = (
        each
        for each in view.targets
        if (each.button.command, each.row.section.change.path, each.hunk) == ("toggle", path, hunk)
    )
    QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=target.area.center())


def type_message(page, text):
    page.box.editor.setFocus()
    type_text(text)


async def wait_for_job(page):
    await wait_until(lambda: not page.box.is_busy)


async def test_chosen_hunk_is_committed_without_a_model(page, repository, fake_ollama):
    assert page.selection.get_state(".env") == "unchecked"
    click_checkbox(page, "a.py", 0)
    files = page.browser.files
    position = QPoint(8, files.visualItemRect(files.item(2)).center().y())
    QTest.mouseClick(files.viewport(), Qt.MouseButton.LeftButton, pos=position)
    type_message(page, "Change line 12")
    press_keys("Ctrl+Return")
    await wait_for_job(page)
    assert repository.read_object("HEAD:a.py") == make_numbered_text(line_12="y")
    assert repository.list_status() == [" M a.py", " M b.py", "?? .env"]
    assert "Committed" in get_visible_text(page)
    assert (page.box.editor.text, fake_ollama.requests) == ("", [])


async def test_start_commit_drafts_but_does_not_commit(page, window, repository, fake_ollama):
    fake_ollama.queue_replies(make_text_reply(" Rename two lines"))
    window.controller.git.start_commit()
    await wait_until(lambda: page.box.editor.text == "Rename two lines" and not page.box.is_busy)
    assert repository.list_subjects() == ["First"]
    await click_button(page, "Commit 2 files")
    await wait_for_job(page)
    assert repository.list_subjects() == ["Rename two lines", "First"]


async def test_typing_during_a_draft_is_kept_and_escape_stops_it(page, fake_ollama):
    fake_ollama.queue_replies(make_endless_reply("word "))
    await click_button(page, "Draft message")
    await wait_until(lambda: page.box.editor.text)
    page.box.editor.field.selectAll()
    type_message(page, "Mine")
    await wait_until(page.box.editor.suggestion.isVisible)
    press_keys("Escape")
    await wait_for_job(page)
    assert page.box.editor.text == "Mine"
    await wait_until(lambda: fake_ollama.disconnects == 1)
    await click_button(page, "Use")
    assert page.box.editor.text.startswith("word")
    page.box.editor.field.undo()
    assert page.box.editor.text == "Mine"


async def test_hook_failure_shows_output_and_keeps_the_message(page, repository, windows, window):
    repository.write_hook("pre-commit", "echo '<b>lint</b> failed'; exit 1")
    type_message(page, "Kept")
    await click_button(page, "Commit 2 files")
    await wait_for_job(page)
    await wait_until(lambda: "<b>lint</b> failed" in get_visible_text(page))
    assert "Nothing was committed" in get_visible_text(page)
    reopened = await reopen_window(windows, window)
    assert (await reopened.controller.git.load_page()).box.editor.text == "Kept"


@pytest.mark.parametrize("closes_window", [False, True])
async def test_hanging_hook_ends_with_stop_or_the_window(page, repository, windows, window, closes_window):
    repository.write_hook("pre-commit", "echo started; sleep 600")
    type_message(page, "Kept")
    await click_button(page, "Commit 2 files")
    await wait_until(lambda: "started" in get_visible_text(page))
    if closes_window:
        page = await (await reopen_window(windows, window)).controller.git.load_page()
    else:
        await click_button(page, "Stop")
        await wait_for_job(page)
    assert (page.box.editor.text, repository.list_subjects()) == ("Kept", ["First"])
    assert not (repository.root / ".git/index.lock").exists()


async def test_unseen_change_is_refused_and_shown(page, repository, monkeypatch):
    type_message(page, "Message")
    repository.write_files({"b.py": "unseen\n"})
    press_keys("Ctrl+Return")
    await wait_for_job(page)
    assert "b.py changed since it was shown" in get_visible_text(page)
    assert page.browser.revision.changes["b.py"].after.data == b"unseen\n"
    monkeypatch.setattr(input_guard, "REACTION_SECONDS", 60)
    press_keys("Ctrl+Return")
    assert "has just changed" in get_visible_text(page)
    assert repository.list_subjects() == ["First"]


async def test_refresh_keeps_the_selection(page, repository):
    click_checkbox(page, "a.py", 0)
    repository.write_files(
        {"a.py": make_numbered_text(line_3="x", line_12="y", line_25="z"), "deep/new": "n\n"}
    )
    await wait_until(
        lambda: "deep/new" in page.selection.files and len(page.selection.files["a.py"].all_parts) == 3
    )
    assert page.selection.parts == {".env": set(), "a.py": {1}, "b.py": {0}, "deep/new": set()}


async def test_review_comment_links_to_its_line(page, window, repository, fake_ollama):
    comments = [{"file": "a.py", "line": line, "comment": f"<i>Bug</i> {line}"} for line in (12, 28)]
    fake_ollama.queue_replies(make_text_reply(json.dumps({"comments": comments})))
    window.controller.git.start_review()
    await click_button(page, "a.py:12")
    assert "<i>Bug</i> 12" in get_visible_text(page)
    assert "Bug</i> 28" not in get_visible_text(page)
    assert page.browser.view.marked_row.new == 11
    repository.write_files({"a.py": "other\n"})
    await wait_until(lambda: "has changed since" in get_visible_text(page))
    await click_button(page, "Open a.py:12")
    await wait_until(lambda: window.viewer.path == "a.py")


async def test_project_without_a_repository(window):
    window.controller.git.start_review()
    await wait_until(lambda: "Not a git repository" in get_visible_text(window.controller.git))
    await wait_for_job(window.controller.git.page)
    assert not window.controller.git.page.box.isVisible()


async def test_keyboard_selection_and_staged_selection(page, repository):
    repository.run_git("add", "b.py")
    await page.refresh_changes()
    for keys in ("J", "Space", "Shift+J", "Shift+Space"):
        press_keys(keys)
    assert page.selection.parts == {".env": set(), "a.py": {1}, "b.py": set()}
    await click_button(page, "Select all")
    assert page.selection.parts == {".env": set(), "a.py": {0, 1}, "b.py": {0}}
    page.selection.select_staged()
    assert page.selection.parts == {".env": set(), "a.py": set(), "b.py": {0}}


async def test_changed_line_ending_setting_is_refused_once(page, repository):
    repository.write_files({"b.py": "c\r\n"})
    await page.refresh_changes()
    repository.run_git("config", "core.autocrlf", "input")
    type_message(page, "Second")
    for expected_text in ("changed since it was shown", "Committed"):
        press_keys("Ctrl+Return")
        await wait_for_job(page)
        assert expected_text in get_visible_text(page)
    assert repository.read_object("HEAD:b.py") == "c\n"
