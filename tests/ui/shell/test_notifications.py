import pytest
from PySide6.QtWidgets import QSystemTrayIcon, QWidget

from tests.support.fake_ollama import make_error_reply, make_text_reply, make_tool_call_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import activate_window, send_prompt, wait_until_idle


@pytest.fixture
def notified(monkeypatch):
    """Record desktop notifications, which the offscreen platform lacks."""
    messages = []
    monkeypatch.setattr(QSystemTrayIcon, "isSystemTrayAvailable", lambda: True)
    monkeypatch.setattr(QSystemTrayIcon, "show", lambda _: None)
    monkeypatch.setattr(QSystemTrayIcon, "showMessage", lambda _, title, text: messages.append(text))
    return messages


async def deactivate_during_turn(window, fake_ollama, reply):
    fake_ollama.queue_replies(make_tool_call_reply("list_files", path=".").with_hold(), reply)
    await send_prompt(window, "Work")
    other = QWidget()
    other.show()
    await activate_window(other)
    await wait_until(lambda: fake_ollama.release_replies() or window.windowTitle().startswith("●"))


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        (make_text_reply("There."), "Done."),
        (make_error_reply(500, "crashed"), "The turn failed."),
        (
            make_tool_call_reply("run_code", language="shell", code="true"),
            "A code run is waiting for your approval.",
        ),
        (make_tool_call_reply("read_file", path=".env"), "A request is waiting for your approval."),
    ],
)
async def test_an_inactive_window_notifies_the_user(window, fake_ollama, project_root, notified, reply, text):
    (project_root / ".env").write_text("A=1")
    await deactivate_during_turn(window, fake_ollama, reply)
    assert notified == [text]
    await activate_window(window)
    assert window.windowTitle().startswith("project")


async def test_with_notifications_off_only_the_title_is_marked(window, fake_ollama, notified):
    window.settings.set("notifications", False)
    await deactivate_during_turn(window, fake_ollama, make_text_reply("There."))
    assert notified == []


async def test_an_active_window_does_not_notify(window, fake_ollama, notified):
    fake_ollama.queue_replies(make_text_reply("There."))
    await send_prompt(window, "Work")
    await wait_until_idle(window)
    assert (notified, window.windowTitle()[0]) == ([], "p")
