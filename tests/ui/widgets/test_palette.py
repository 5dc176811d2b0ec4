import asyncio

import pytest
import shiboken6
from PySide6.QtWidgets import QWidget

from deskmate.ui.widgets import add_action
from deskmate.ui.widgets.palette import choose_row, list_commands


async def test_a_palette_of_a_deleted_window_is_cancelled_without_an_error():
    window = QWidget()
    task = asyncio.create_task(choose_row(window, "Choose", []))
    await asyncio.sleep(0)
    shiboken6.delete(window)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_the_commands_of_a_hidden_page_are_not_listed(window):
    def list_titles():
        return {row.title for row in list_commands(window)}

    page = QWidget()
    add_action(page, "Local Command", lambda: None, local=True)
    window.pane.addTab(page, "Page")
    assert "Local Command" not in list_titles() and "Go to Review" in list_titles()
    window.show_page(page)
    assert "Local Command" in list_titles()
