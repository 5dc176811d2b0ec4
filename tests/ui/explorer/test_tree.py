import shutil
import subprocess
import sys

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication

from deskmate.ui import theme
from deskmate.ui.explorer import tree as tree_module
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import (
    choose_menu_item,
    click_button,
    click_item,
    pick_in_palette,
    press_keys,
    send_prompt,
    type_text,
    wait_for_toast,
    write_files,
)


@pytest.fixture
def project_root(project_root):
    write_files(
        project_root,
        {".gitignore": "out/\n", "out/log.txt": "built", "src/app.py": "a = 1\nb = 2\n", "notes.txt": "milk"},
    )
    return project_root


@pytest.fixture
def tree(window):
    return window.files.tree


def get_child_names(item):
    return [item.child(index).text(0) for index in range(item.childCount())]


async def test_directories_load_lazily_and_ignored_files_are_dimmed(window, tree):
    assert get_child_names(tree.invisibleRootItem()) == ["out", "src", ".gitignore", "notes.txt"]
    assert "out/log.txt" not in tree.items
    click_item(tree, tree.items["out"])
    await wait_until(lambda: "out/log.txt" in tree.items)
    assert tree.items["out/log.txt"].foreground(0).color().name() == theme.get_colors().faint
    click_item(tree, tree.items["out/log.txt"])
    await wait_until(lambda: window.viewer.editor.toPlainText() == "built")
    assert window.viewer.isVisible()


async def test_the_tree_and_the_open_file_follow_the_disk(window, tree, project_root):
    await pick_in_palette(window, "Ctrl+P", "app:2")
    await wait_until(lambda: window.viewer.editor.textCursor().block().text() == "b = 2" and tree.current)
    write_files(project_root, {"src/app.py": "changed", "src/new.py": ""})
    (project_root / "notes.txt").rename(project_root / "zz.txt")
    await wait_until(
        lambda: get_child_names(tree.items["src"]) == ["app.py", "new.py"] and "notes.txt" not in tree.items
    )
    await wait_until(lambda: window.viewer.editor.toPlainText() == "changed")
    assert tree.current.path == "src/app.py"
    shutil.rmtree(project_root / "src")
    await wait_until(
        lambda: set(tree.items) == {"out", ".gitignore", "zz.txt"} and window.viewer.message.isVisible()
    )


async def test_pending_files_are_listed_and_marked(window, tree, fake_ollama, project_root):
    new, deletion = (
        make_tool_call_reply("write_file", path="docs/new.md", content="Hi\n"),
        make_tool_call_reply("delete_file", path="notes.txt"),
    )
    fake_ollama.queue_replies(new + deletion, make_text_reply("Done."))
    await send_prompt(window, "Go")
    await wait_until(lambda: "docs" in tree.items and tree.items["notes.txt"].text(1) == "●")
    assert "pending deletion" in tree.items["notes.txt"].data(0, Qt.ItemDataRole.AccessibleTextRole)
    await pick_in_palette(window, "Ctrl+P", "new")
    await wait_until(lambda: window.viewer.editor.toPlainText() == "Hi\n" and "docs/new.md" in tree.items)
    assert not (project_root / "docs").exists()
    conversation = window.controller.conversation
    await conversation.reject(conversation.workspace.revision)
    await wait_until(lambda: "docs" not in tree.items and tree.items["notes.txt"].text(1) == "")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
async def test_git_statuses_and_branch_follow_repository(window, tree, project_root):
    subprocess.run(["git", "init", "-b", "trunk"], cwd=project_root, check=True, capture_output=True)
    await wait_until(
        lambda: tree.items["notes.txt"].text(1) == "U" and window.controller.status.branch.text() == "trunk"
    )
    subprocess.run(["git", "add", "notes.txt"], cwd=project_root, check=True)
    await wait_until(lambda: tree.items["notes.txt"].text(1) == "A")


async def test_filter_finds_files_in_collapsed_directories(window):
    press_keys("Ctrl+Shift+L")
    type_text("app")
    await wait_until(lambda: [row.value for row in window.files.matches.rows] == ["src/app.py"])
    press_keys("Return")
    assert window.viewer.path == "src/app.py"
    press_keys("Esc")
    await wait_until(window.files.tree.isVisible)


async def test_large_directory_is_paginated(tree, project_root, monkeypatch):
    monkeypatch.setattr(tree_module, "PAGE_SIZE", 2)
    write_files(project_root, {"src/b.py": "", "src/c.py": ""})
    await tree.expand_directories(["src"])
    assert get_child_names(tree.items["src"]) == ["app.py", "b.py", "1 more…"]
    click_item(tree, tree.items["src"].child(2))
    await wait_until(lambda: get_child_names(tree.items["src"]) == ["app.py", "b.py", "c.py"])


async def test_links_to_a_parent_or_outside_are_harmless(tree, project_root, tmp_path):
    (project_root / "src/up").symlink_to(project_root)
    (project_root / "src/away").symlink_to(tmp_path)
    await tree.expand_directories(["src", "src/up", "src/up/src", "src/away"])
    assert "src/up/src/app.py" in tree.items
    assert get_child_names(tree.items["src/away"]) == []


async def test_the_menu_adds_a_file_to_the_chat_and_copies_its_path(window, tree):
    await tree.select_path("src/app.py")
    await choose_menu_item(window.files, tree, "Add to Chat")
    assert "@src/app.py" in window.controller.chat.prompt.toPlainText()
    await choose_menu_item(window.files, tree, "Copy Path")
    assert QApplication.clipboard().text() == "src/app.py"


async def test_my_editor_gets_a_script_as_an_argument_and_it_is_not_run(window, project_root, tmp_path):
    name = "-x $(touch ran) & .sh"
    write_files(project_root, {name: f"#!/bin/sh\ntouch '{project_root}/ran'\n"})
    (project_root / name).chmod(0o755)
    write_files(
        tmp_path,
        {"editor.py": "import sys, pathlib\npathlib.Path(__file__ + '.got').write_text(sys.argv[1])"},
    )
    window.settings.set("editor", f"'{sys.executable}' '{tmp_path}/editor.py'")
    window.viewer.open(name)
    await window.viewer.load_task.wait_finished()
    await click_button(window.viewer, "Open in my editor")
    got = tmp_path / "editor.py.got"
    await wait_until(lambda: got.exists() and got.read_text() == str(project_root / name))
    assert not (project_root / "ran").exists()


@pytest.mark.skipif(sys.platform == "darwin", reason="Finder is asked there")
async def test_reveal_opens_parent_directory_only(window, tree, project_root, monkeypatch):
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: not opened.append(url.toLocalFile()))
    await tree.select_path("src/app.py")
    await choose_menu_item(window.files, tree, "Reveal in File Manager")
    assert opened == [str(project_root / "src")]


async def test_missing_editor_is_reported(window):
    window.settings.set("editor", "no-such-editor")
    window.viewer.open("notes.txt")
    await window.viewer.load_task.wait_finished()
    await click_button(window.viewer, "Open in my editor")
    assert "no-such-editor was not found" in await wait_for_toast(window)
