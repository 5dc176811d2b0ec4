import pytest
from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QDesktopServices, QGuiApplication, QImage
from PySide6.QtTest import QTest

from deskmate.agent.transcript.entries import ModelReply, UserMessage
from deskmate.agent.transcript.events import TextReceived, TurnStarted, WaitStarted
from deskmate.ui import theme
from deskmate.ui.chat.markdown.view import CodeBlock, MarkdownView, RichText
from deskmate.ui.chat.request_dialog import RequestDialog
from deskmate.ui.editor.widget.code_editor import CodeEditor
from deskmate.ui.widgets.dialogs import QuestionDialog
from tests.support.replies import make_endless_reply, make_error_reply, make_text_reply, make_tool_call_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import click_button, press_keys, wait_for_toast, wait_for_widget, write_files


async def click_link(chat, label):
    view = await wait_for_widget(
        chat.transcript, RichText, lambda view: label in view.toPlainText() and view.width() > 200
    )
    cursor = view.document().find(label)
    cursor.setPosition(cursor.selectionStart() + 1)
    QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=view.cursorRect(cursor).center())


def get_colors(view):
    return {
        span.format.foreground().color().name() for span in view.document().firstBlock().layout().formats()
    }


async def test_reply_streams_with_highlighted_code_and_collapsed_thinking(chat, fake_ollama):
    fake_ollama.queue_replies(
        make_text_reply(
            "**Try**\n```python\ndef f(): pass\n```\nThen rest" + " and more" * 9, thinking="pondering"
        ).with_hold()
    )
    chat.submit("How?")
    await chat.wait_for_text("Then rest")
    assert chat.conversation.busy
    assert "**" not in chat.get_text()
    assert "pondering" not in chat.get_text()
    code = chat.panel.findChild(CodeBlock).view
    await wait_until(lambda: theme.get_colors().keyword in get_colors(code))

    fake_ollama.release_replies()
    await click_button(chat.panel, "Copy message")
    await click_button(chat.panel, "Copy code")
    assert QGuiApplication.clipboard().text() == "def f(): pass"
    await click_button(chat.panel, "Thinking")
    await chat.wait_for_text("pondering")
    await chat.wait_until_idle()
    assert chat.get_text().count("Then rest") == 1
    theme.apply_theme("dark")
    await wait_until(lambda: theme.get_colors().keyword in get_colors(code))


async def test_each_message_has_author_header(chat, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("Hello"))
    await chat.run_turn("Hi")
    await chat.conversation.add_notice("Accepted a.py.")
    await chat.wait_for_text("Deskmate · Accepted a.py.")
    assert {"You", "test"} <= set(chat.get_text().splitlines())


@pytest.mark.parametrize("location", ["src/a.py:2", "a.py:2"])
async def test_source_location_link_opens(chat, project_root, fake_ollama, location):
    write_files(project_root, {"src/a.py": "x = 1\ny = 2\n"})
    fake_ollama.queue_replies(make_text_reply(f"See {location}."))
    await chat.run_turn("Where?")
    await click_link(chat, location)
    await wait_until(lambda: chat.locations == [("src/a.py", 2)])


@pytest.mark.parametrize("address", ["../outside.txt", "file://{outside}", "{outside}", "ssh://localhost"])
async def test_a_link_opens_nothing_outside_the_project(
    chat, project_root, fake_ollama, monkeypatch, address
):
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", opened.append)
    (outside := project_root.parent / "outside.txt").write_text("private")
    fake_ollama.queue_replies(make_text_reply(f"[a link]({address.format(outside=outside)})"))
    await chat.run_turn("Where?")
    await click_link(chat, "a link")
    if not address.startswith("file:"):  # a file: URL is not rendered as a link
        assert await wait_for_toast(chat.panel)
    assert opened == chat.locations == []


async def test_a_web_link_shows_its_real_address_first(chat, fake_ollama, monkeypatch):
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: opened.append(url.toString()))
    fake_ollama.queue_replies(make_text_reply(f"[the docs]({fake_ollama.url}/real)"))
    await chat.run_turn("Where?")
    await click_link(chat, "the docs")
    dialog = await wait_for_widget(chat.panel, QuestionDialog)
    assert dialog.findChild(CodeEditor).text == f"{fake_ollama.url}/real"
    assert not opened
    await click_button(dialog, "Open")
    await wait_until(lambda: opened == [f"{fake_ollama.url}/real"])


async def test_no_text_loads_an_image(chat, project_root):
    QImage(9, 9, QImage.Format.Format_RGB32).save(path := str(project_root / "a.png"))
    markup = f'![x]({path}) <img src="{path}"> \x00 \ud800 end'
    for entry in (UserMessage(markup), ModelReply(markup, model=markup)):
        await chat.conversation.record(entry)
    await chat.conversation.add_notice(markup)
    await wait_until(lambda: chat.get_text().count("<img") >= 3)
    assert not any("<img" in view.toHtml() for view in chat.panel.findChildren(RichText))


async def test_stop_keeps_what_was_written_and_the_next_message_works(chat, fake_ollama):
    fake_ollama.queue_replies(make_endless_reply(), make_text_reply("Second answer"))
    chat.submit("Go")
    await chat.wait_for_text("and on")
    press_keys("Esc")
    await chat.wait_for_text("Unfinished")
    await chat.wait_until_idle()
    await chat.run_turn("Again")
    await chat.wait_for_text("Second answer")
    assert "and on" in chat.get_text()


async def test_a_failure_offers_retry(chat, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("Half a th").with_disconnect(), make_text_reply("Whole"))
    await chat.run_turn("Go")
    await chat.wait_for_text("Deskmate")
    await click_button(chat.transcript.rows[-1], "Retry")
    await chat.wait_for_text("Whole")
    assert chat.requests == ["Go"]


async def test_a_missing_model_offers_the_set_up(chat, fake_ollama):
    asked = []
    chat.panel.setup_requested.connect(lambda: asked.append(True))
    fake_ollama.queue_replies(make_error_reply(404, "model 'test' not found"))
    await chat.run_turn("Go")
    await click_button(chat.panel, "Set up a model")
    assert asked


async def test_a_model_without_tools_offers_the_guided_dialect(chat, services):
    await services.select_model("tiny")
    await services.set_dialect("native")
    await chat.run_turn("Go")
    await click_button(chat.panel, "Switch to guided and retry")
    await wait_until(lambda: len(chat.alerts) == 2)
    assert services.dialect == "guided"


async def test_retry_branches_and_both_branches_stay(chat, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("First"), make_text_reply("Second"))
    await chat.run_turn("Go")
    await click_button(chat.panel, "Retry")
    await chat.wait_for_text("Second")
    assert "Branch 2 of 2" in chat.get_text()
    assert "First" not in chat.get_text()
    await click_button(chat.panel, "Previous branch")
    await chat.wait_for_text("First")
    assert "Second" not in chat.get_text()


async def test_fork_from_here(chat, services, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("First"), make_text_reply("Second"))
    await chat.run_turn("One")
    await chat.run_turn("Two")
    await chat.wait_for_text("Second")
    await click_button(chat.transcript.rows[1], "Fork from here")
    await wait_until(lambda: chat.sessions)
    assert len(services.sessions.load_messages(chat.sessions[0])) == 2


async def test_request_dialog_shows_request(chat, fake_ollama):
    fake_ollama.queue_replies(make_tool_call_reply("list_files", path="."), make_text_reply("Empty"))
    await chat.run_turn("What is here?")
    press_keys("Ctrl+Shift+U")
    dialog = await wait_for_widget(chat.panel, RequestDialog)
    for sent in fake_ollama.requests[-1]["messages"]:
        assert sent.get("content", "") in dialog.view.text
    dialog.as_json.click()
    assert '"num_ctx"' in dialog.view.text


async def test_status_line_shows_reason_and_remaining_time(chat):
    line = chat.panel.status_line
    line.handle_event(TurnStarted())
    line.handle_event(WaitStarted("Reading 1,200 tokens", 75))
    assert {"Reading 1,200 tokens", "about 1 min 15 s left"} <= set(chat.get_text().splitlines())
    line.handle_event(TextReceived("x"))
    assert "Reading" not in chat.get_text()


async def test_no_timer_runs_when_idle(chat, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("Hello\n```py\n1\n```"))
    await chat.run_turn("Hi")
    await wait_until(lambda: not any(timer.isActive() for timer in chat.panel.findChildren(QTimer)))


async def test_a_huge_reply_is_shown_a_page_at_a_time(chat):
    await chat.conversation.record(
        ModelReply("".join(f"Paragraph {n} {'word ' * 60}\n\n" for n in range(450)))
    )
    view = await wait_for_widget(chat.panel, MarkdownView, lambda view: view.more_button.isVisible())
    assert "Paragraph 449" not in chat.get_text()
    view.more_button.click()
    await chat.wait_for_text("Paragraph 449")
    await wait_until(lambda: not view.more_button.isVisible())


async def test_a_starter_prompt_is_sent(chat, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("Done"))
    await click_button(chat.panel, "Write a README")
    await chat.wait_for_text("Done")
    assert chat.requests == ["Write a README"]


async def test_slow_model_load_shows_previous_duration(chat, services, fake_ollama):
    services.settings.set("load_seconds.test", 600)
    fake_ollama.overrides["/api/chat"] = make_text_reply("I").with_hold()
    chat.panel.warm_model()
    await chat.wait_for_text("Loading test\nabout 10 min left")
    await wait_until(lambda: fake_ollama.release_replies() or not chat.panel.status_line.isVisible())
    await wait_until(lambda: services.settings.get("load_seconds.test") < 600)
