import asyncio
import threading

from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication
from shiboken6 import isValid

from deskmate.ui.review import history as history_module
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import press_keys


async def test_the_window_closes_during_an_undo(windows, window, fake_ollama, project_root, monkeypatch):
    conversation, history = window.controller.conversation, window.controller.history
    fake_ollama.queue_replies(
        make_tool_call_reply("write_file", path="a.txt", content="a\n"), make_text_reply("Done.")
    )
    await conversation.send("Add a file")
    await conversation.accept(conversation.workspace.revision)
    press_keys("Ctrl+3")
    await wait_until(history.undo_button.isEnabled)
    undo_tasks, started, released = [], threading.Event(), threading.Event()
    reverse = history_module.reverse_sets

    async def record_task(*arguments, **options):
        undo_tasks.append(asyncio.current_task())
        is_done = await reverse(*arguments, **options)
        monkeypatch.setattr(conversation.workspace, "refresh", block_until_released)
        return is_done

    def block_until_released():
        if not started.is_set():
            started.set()
            released.wait(30)

    monkeypatch.setattr(history_module, "reverse_sets", record_task)
    history.undo_button.click()
    await wait_until(started.is_set)
    window.close()
    await wait_until(windows.all_closed.is_set)
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert not isValid(history)
    released.set()
    await undo_tasks[0]
    assert not (project_root / "a.txt").exists()
    assert conversation.entries[-1].for_model == "Undid the accepted changes to a.txt."
