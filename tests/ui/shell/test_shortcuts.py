"""The manual's shortcuts exist, and no two shortcuts of the window are ambiguous."""

import re
from itertools import combinations
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence, QShortcut
from PySide6.QtWidgets import QMenu, QWidget

from tests.support.files import write_files
from tests.support.waiting import wait_until
from tests.ui.helpers import press_keys

MANUAL = Path(__file__).parents[3] / "docs"
KEY_PATTERN = re.compile(
    r"\b(?:(?:Ctrl|Alt|Shift)\+)+(?:[A-Z0-9]\w*|[.,=/\[\]-])|\bF\d{1,2}\b"
    r"|(?<=\| )[A-Z](?= \||, )|(?<=[A-Z], )[A-Z](?= \|)"  # a single letter in a table
)
# Text widgets handle these in keyPressEvent, and their own tests cover them.
TEXT_KEYS = {"Shift+Return", "Shift+Tab", "Ctrl+A"}


@pytest.fixture
async def shortcuts(window, project_root):
    """The keys, scope widget and name of each shortcut, after every page has been created."""
    write_files(project_root, {"a.py": "a = 1\n"})
    window.viewer.open("a.py")
    press_keys("Ctrl+Shift+F")
    press_keys("Ctrl+4")
    await wait_until(lambda: window.controller.git.page)
    entries = [
        (QKeySequence.mnemonic(menu.title()).toString(), window, name) for name, menu in window.menus.items()
    ]
    for action in window.findChildren(QAction):
        is_global = action.shortcutContext() == Qt.ShortcutContext.WindowShortcut
        widgets = [each for each in action.associatedObjects() if isinstance(each, QWidget)]
        scopes = [window] if is_global else [each for each in widgets if not isinstance(each, QMenu)]
        entries += [
            (keys.toString(), scope, action.text()) for keys in action.shortcuts() for scope in scopes
        ]
    for shortcut in window.findChildren(QShortcut):
        sequences = shortcut.keys()
        scope = window if shortcut.context() == Qt.ShortcutContext.WindowShortcut else shortcut.parent()
        entries += [(keys.toString(), scope, type(shortcut.parent()).__name__) for keys in sequences]
    return entries


async def test_every_shortcut_in_the_manual_exists(shortcuts):
    documented = {
        QKeySequence(keys.replace("Enter", "Return")).toString() or keys
        for page in MANUAL.glob("*.md")
        for keys in KEY_PATTERN.findall(page.read_text("utf-8"))
    }
    assert {"Ctrl+P", "F6", "V", "K"} <= documented
    assert documented - {keys for keys, _, _ in shortcuts} - TEXT_KEYS == set()


async def test_no_shortcut_is_ambiguous(shortcuts):
    """Qt triggers neither of two enabled shortcuts with equal keys and overlapping scopes."""
    ambiguous = [
        (keys, name, other_name)
        for (keys, scope, name), (other_keys, other_scope, other_name) in combinations(shortcuts, 2)
        if keys == other_keys and (scope.isAncestorOf(other_scope) or other_scope.isAncestorOf(scope))
    ]
    assert ambiguous == []
