import json

import pytest
from PySide6.QtWidgets import QFileDialog, QLineEdit

from deskmate.ui.widgets.dialogs import QuestionDialog
from tests.support.fake_ollama import make_text_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import (
    choose_menu_item,
    click_button,
    get_visible_text,
    pick_in_palette,
    press_keys,
    send_prompt,
    type_text,
    wait_for_toast,
    wait_for_widget,
    wait_until_idle,
)


@pytest.fixture
async def panel(window, fake_ollama):
    """The list, with two sessions. The second is open."""
    fake_ollama.queue_replies(make_text_reply("Try a walnut loaf."), make_text_reply("Mind the gears."))
    await send_prompt(window, "About bread")
    await wait_until_idle(window)
    press_keys("Ctrl+N")
    await wait_until(lambda: window.controller.title.text() == "New session")
    await send_prompt(window, "About bikes")
    await wait_until_idle(window)
    press_keys("Ctrl+Shift+H")
    await wait_until(lambda: list_titles(window) == ["About bikes", "About bread"])
    return window.controller.sessions


def list_titles(window):
    return [row.title for row in window.controller.sessions.list.rows]


async def test_search_finds_a_reply_and_opens_its_session(window, panel):
    type_text("waln")
    await wait_until(lambda: list_titles(window) == ["About bread"])
    assert "walnut" in panel.list.rows[0].detail
    press_keys("Return")
    await wait_until(lambda: "walnut loaf" in get_visible_text(window.controller.chat))
    assert window.controller.title.text() == "About bread"


async def test_rename(window, panel):
    press_keys("F2")
    field = await wait_for_widget(await wait_for_widget(window, QuestionDialog), QLineEdit)
    field.setText("<b>Wheels</b>")
    await click_button(window, "Rename")
    await wait_until(lambda: list_titles(window)[0] == window.controller.title.text() == "<b>Wheels</b>")


async def test_a_fork_opens_with_the_same_messages(window, panel):
    await choose_menu_item(panel, panel.list, "Fork")
    await wait_until(
        lambda: window.controller.title.text() == "About bikes (fork)" and len(list_titles(window)) == 3
    )
    await wait_until(lambda: "Mind the gears." in get_visible_text(window.controller.chat))


@pytest.mark.parametrize(("form", "name"), [("Markdown", "out.md"), ("JSON", "out.json")])
async def test_export(window, panel, tmp_path, form, name):
    await pick_in_palette(window, "Ctrl+Shift+P", f"export session {form}")
    dialog = await wait_for_widget(window, QFileDialog)
    dialog.findChild(QLineEdit).setText(str(tmp_path / "out"))
    dialog.accept()
    assert name in await wait_for_toast(window)
    text = (tmp_path / name).read_text()
    assert "Mind the gears." in (json.dumps(json.loads(text)) if form == "JSON" else text)


async def test_delete_asks_first_and_leaves_a_new_session(window, panel):
    await choose_menu_item(panel, panel.list, "Delete…")
    await click_button(window, "Cancel")
    assert len(window.controller.services.sessions.list(window.project.root)) == 2
    await choose_menu_item(panel, panel.list, "Delete…")
    await click_button(window, "Delete")
    await wait_until(lambda: list_titles(window) == ["About bread"])
    assert window.controller.title.text() == "New session"


async def test_a_locked_session_is_refused_and_the_current_one_stays_open(window, panel):
    with window.controller.services.sessions.acquire_lock(panel.list.rows[1].value):
        press_keys("Down")
        press_keys("Return")
        assert "another window" in await wait_for_toast(window)
    await wait_until(lambda: panel.list.currentRow() == 0)
    assert window.controller.title.text() == "About bikes"
