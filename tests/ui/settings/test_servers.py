"""Several servers in the real window."""

import pytest
from PySide6.QtWidgets import QLineEdit

from deskmate.llm.saved_servers import SavedServers
from deskmate.ui.chat.cards.code_preview import CodePreview
from deskmate.ui.settings.model_manager import ModelManager
from deskmate.ui.widgets.dialogs import QuestionDialog
from deskmate.ui.widgets.palette import Palette
from tests.support.fake_openai import FakeOpenAI
from tests.support.replies import make_text_reply, make_tool_call_reply
from tests.support.stopped_ollama import find_free_address
from tests.support.waiting import wait_until
from tests.ui.helpers import (
    activate_window,
    click_button,
    get_visible_text,
    press_keys,
    send_prompt,
    type_text,
    wait_for_widget,
    wait_until_idle,
)


@pytest.fixture
def server():
    with FakeOpenAI() as fake:
        fake.models.clear()
        fake.add_model("coder", context_length=12000)
        yield fake


async def enter_text(parent, text):
    dialog = await wait_for_widget(parent, QuestionDialog)
    dialog.findChild(QLineEdit).setText(text)
    dialog.accept()


async def add_server(window, host):
    window.controller.models.open_manager()
    manager = await wait_for_widget(window, ModelManager, lambda manager: manager.cards)
    await click_button(manager, "Add server…")
    await enter_text(manager, host)
    return manager


async def pick_model(window, text):
    window.controller.status.model.click()
    palette = await wait_for_widget(window, Palette)
    await wait_until(palette.findChild(QLineEdit).hasFocus)
    type_text(text)
    press_keys("Return")


async def test_picker_switches_between_the_saved_servers(window, server, fake_ollama):
    services = window.controller.services
    manager = await add_server(window, f"{server.url}/v1")
    await wait_until(lambda: manager.status.text() == f"llama.cpp b9222 at {server.url}")
    assert [card.name for card in manager.cards] == ["coder", fake_ollama.url]
    assert not manager.name_field.isVisible()
    manager.reject()
    for name, url in ("tiny", fake_ollama.url), ("coder", server.url):
        await activate_window(window)
        await pick_model(window, name)
        await wait_until(lambda name=name: services.model and services.model.info.name == name)
        assert services.provider.url == url
    assert "12,000 tokens" in get_visible_text(window.controller.status)


async def test_removed_server_is_not_contacted(window, server, fake_ollama, db):
    manager = await add_server(window, server.url)
    await click_button(manager, f"Remove {fake_ollama.url}")
    await wait_until(lambda: len(manager.cards) == 1)
    manager.reject()
    await activate_window(window)
    fake_ollama.log.clear()
    window.controller.status.model.click()
    await wait_for_widget(window, Palette)
    press_keys("Escape")
    assert fake_ollama.log == []


async def test_server_that_does_not_respond_is_not_saved(window, fake_ollama, db):
    await add_server(window, find_free_address())
    await wait_until(lambda: "No server answers" in get_visible_text(window))
    assert (SavedServers(db).load_hosts(), window.controller.services.provider.url) == ({}, fake_ollama.url)


async def test_unreported_context_size_is_asked_for(window, server):
    server.flavor = "generic"
    manager = await add_server(window, server.url)
    await wait_until(lambda: server.url in manager.status.text())
    manager.reject()
    await activate_window(window)
    await pick_model(window, "coder")
    await enter_text(window, "6000")
    await wait_until(lambda: "6,000 tokens" in get_visible_text(window.controller.status))


@pytest.mark.parametrize("is_stopped", [False, True])
async def test_file_is_shown_while_it_is_written(window, server, project_root, is_stopped):
    await window.controller.services.set_host(server.url)
    call = make_tool_call_reply("write_file", path="page.html", content="<b>one</b>\ntwo\n")
    server.queue_replies(call.with_hold(), make_text_reply("Done."))
    await send_prompt(window, "Create it")
    preview = await wait_for_widget(window, CodePreview, lambda view: "two" in view.text_view.toPlainText())
    assert (preview.title.text(), preview.text_view.toPlainText()) == (
        "write_file page.html",
        "<b>one</b>\ntwo",
    )
    conversation = window.controller.conversation
    assert not conversation.workspace.revision
    conversation.stop() if is_stopped else server.release_replies()
    await wait_until_idle(window)
    assert not any(view.isVisible() for view in window.findChildren(CodePreview))
    assert bool(conversation.workspace.revision) != is_stopped
