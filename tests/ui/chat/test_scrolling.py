import asyncio

from PySide6.QtCore import QPoint

from deskmate.agent.transcript.entries import ModelReply, UserMessage
from deskmate.ui.editor.widget.code_editor import CodeEditor
from tests.support.replies import make_endless_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import click_button, press_keys


async def add_turns(conversation, turns):
    for number in range(turns):
        await conversation.record(UserMessage(f"Question {number}."))
        await conversation.record(ModelReply(f"Answer {number}.\n\n" + "Some words. " * (number % 7 * 9)))


def get_y_position(chat, widget):
    return widget.mapTo(chat.transcript, QPoint()).y()


async def wait_for_layout(chat):
    await asyncio.sleep(0.02)
    await wait_until(lambda: not chat.transcript._timer.isActive())


async def test_a_long_session_opens_at_its_end_with_few_rows(open_chat, conversation):
    await add_turns(conversation, 60)
    chat = await open_chat()
    await chat.wait_for_text("Answer 59.")
    await wait_for_layout(chat)
    assert len(chat.transcript.rows) < 30
    assert not chat.transcript.rows[-1].visibleRegion().isEmpty()
    press_keys("Alt+Home")
    await chat.wait_for_text("Question 0.")
    await click_button(chat.panel, "Go to the latest message")
    await chat.wait_for_text("Answer 59.")


async def test_older_rows_load_without_a_jump(open_chat, conversation):
    await add_turns(conversation, 40)
    chat = await open_chat()
    await wait_for_layout(chat)
    transcript, bar = chat.transcript, chat.transcript.verticalScrollBar()
    while transcript.first_index or bar.value():
        bar.setValue(bar.value() - 600)
        row = next(row for row in transcript.rows if get_y_position(chat, row) >= 0)
        before = get_y_position(chat, row)
        await wait_for_layout(chat)
        assert get_y_position(chat, row) == before
        assert len(transcript.rows) < 60
    assert "Question 0." in chat.get_text()
    assert "Answer 39." not in chat.get_text()


async def test_scroll_position_is_kept_during_stream(open_chat, conversation, fake_ollama):
    await add_turns(conversation, 6)
    chat = await open_chat()
    fake_ollama.queue_replies(make_endless_reply("More and more.\n\n"))
    chat.submit("Go on")
    await chat.wait_for_text("More and more.")
    await wait_for_layout(chat)
    bar = chat.transcript.verticalScrollBar()
    press_keys("PgUp")
    row = chat.transcript.rows[-3]
    before, height = get_y_position(chat, row), bar.maximum()
    await wait_until(lambda: bar.maximum() > height + 200)
    assert get_y_position(chat, row) == before
    bar.setValue(height := bar.maximum())
    await wait_until(lambda: bar.value() > height + 100)


async def test_nothing_is_wider_than_a_narrow_panel(chat):
    chat.panel.resize(340, 600)
    await chat.conversation.record(UserMessage("x" * 500))
    await chat.conversation.record(ModelReply(f"{'y' * 500}\n```\n{'z' * 5000}\n```", model="m" * 200))
    await chat.wait_for_text("zzz")
    await wait_for_layout(chat)
    assert chat.panel.width() == 340
    for view in chat.panel.findChildren(CodeEditor):
        assert view.mapTo(chat.panel, view.rect().topRight()).x() < 340
