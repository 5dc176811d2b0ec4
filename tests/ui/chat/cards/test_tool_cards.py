import base64

from PySide6.QtGui import QGuiApplication, QImage
from PySide6.QtWidgets import QTableView

from deskmate import tool
from deskmate.agent.api.assistant import Assistant
from deskmate.agent.transcript.cards import ImageCard, PlanCard, PlanTask, RecordCard, TableCard
from deskmate.agent.transcript.entries import Frame, FrameChange, ToolResult
from deskmate.llm.deltas import ToolCall
from deskmate.ui.chat.image_view import ImageView, encode_image
from deskmate.ui.chat.markdown.view import RichText
from tests.support.replies import make_text_reply, make_tool_call_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import click_button, get_visible_text, press_keys, wait_for_widget, write_files


async def show_card(chat, card):
    await chat.conversation.record(ToolResult(ToolCall("1", "tool", {}), "For the model", card=card))


async def test_file_cards_open_file_or_review(chat, project_root, fake_ollama):
    write_files(project_root, {"a.py": "x = 1\n"})
    fake_ollama.queue_replies(
        make_tool_call_reply("read_file", path="a.py")
        + make_tool_call_reply("edit_file", path="a.py", old="x = 1", new="x = ("),
        make_text_reply("Ok"),
    )
    await chat.run_turn("Break it")
    await click_button(chat.panel, "Read a.py")
    await click_button(chat.panel, "Edited a.py")
    assert (chat.locations, chat.reviews) == ([("a.py", 1)], ["a.py"])
    assert "+1" in chat.get_text()
    assert "line 1" in chat.get_text()


async def test_read_card_shows_line_range(chat, project_root, fake_ollama):
    write_files(project_root, {"a.py": "x = 1\n" * 9})
    reads = make_tool_call_reply("read_file", path="a.py", start=5, end=5) + make_tool_call_reply(
        "read_file", path="a.py", start=2, end=3
    )
    fake_ollama.queue_replies(reads, make_text_reply("Ok"))
    await chat.run_turn("Read")
    await chat.wait_for_text("Ok")
    await wait_until(lambda: {"line 5", "lines 2\N{EN DASH}3"} <= set(chat.get_text().splitlines()))


async def test_a_search_hit_opens_by_keyboard(chat, project_root, fake_ollama):
    write_files(project_root, {"a.py": "\n\ndef total():\n    return 1\n"})
    fake_ollama.queue_replies(make_tool_call_reply("find_symbol", name="total"), make_text_reply("Ok"))
    await chat.run_turn("Find it")
    await click_button(chat.panel, "Searched total")
    (await wait_for_widget(chat.panel, RichText, lambda view: "a.py:3" in view.toPlainText())).setFocus()
    press_keys("Tab")
    press_keys("Return")
    await wait_until(lambda: chat.locations == [("a.py", 3)])


async def test_failed_call_shows_error(chat, fake_ollama):
    fake_ollama.queue_replies(make_tool_call_reply("read_file", path="nope.py"), make_text_reply("Ok"))
    await chat.run_turn("Read")
    await chat.wait_for_text("read_file failed")
    assert "nope.py" in chat.get_text()


async def test_table_has_all_rows_and_copy_escapes_formulas(chat):
    rows = (("=1+1", -2, "-3"), ("short",), *((f"item {n}", n, None) for n in range(5000)))
    await show_card(chat, TableCard("Items", ("Name", "Count", "Note"), rows))
    model = (await wait_for_widget(chat.panel, QTableView)).model()
    assert model.index(5001, 0).data() == "item 4999"
    await click_button(chat.panel, "Copy table")
    assert QGuiApplication.clipboard().text().splitlines()[:2] == ["Name\tCount\tNote", "'=1+1\t-2\t-3"]


async def test_records_and_plans_stay_text(chat):
    await show_card(chat, RecordCard("Sword", {"<i>name": "<b>Edge</b>", "tags": ["a"]}))
    await show_card(chat, PlanCard((PlanTask("Read <u>", "done"), PlanTask("Fix"))))
    await click_button(chat.panel, "Plan 1 of 2 done")
    await chat.wait_for_text("Fix")
    for text in ("<i>name", "<b>Edge</b>", '["a"]', "Read <u>"):
        assert text in chat.get_text()


async def test_image_formats_with_external_references_are_rejected(chat):
    await show_card(chat, ImageCard("Plot", encode_image(QImage(40, 30, QImage.Format.Format_RGB32))))
    svg = b'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><image href="a.png"/></svg>'
    await show_card(chat, ImageCard("Drawing", base64.b64encode(svg).decode()))
    assert (await wait_for_widget(chat.panel, ImageView, lambda view: not view.image.isNull())).height() == 30
    assert (
        await wait_for_widget(chat.panel, ImageView, lambda view: view.error)
    ).accessibleName() == "Drawing"


async def test_a_state_change_shows_its_fields_and_can_be_undone(chat, services, fake_ollama):
    conversation = await services.open_conversation(Assistant("A list.", state={"count": 1}, name="list"))
    chat.panel.set_conversation(conversation)
    patches = [{"op": "replace", "path": "/count", "value": 2}]
    fake_ollama.queue_replies(make_tool_call_reply("update_state", patches=patches), make_text_reply("Ok"))
    await chat.run_turn("Count")
    await chat.wait_for_text("count: 1 → 2")
    await click_button(chat.panel, "Undo")
    await chat.wait_for_text("count: 2 → 1")
    assert conversation.state == {"count": 1}


async def test_reflection_collapses_draft_and_critique(chat, fake_ollama):
    fake_ollama.queue_replies(
        make_text_reply("Rough\n\nwords"),
        make_text_reply("Add detail"),
        make_text_reply("Polished"),
        make_text_reply("<OK>"),
    )
    await click_button(chat.panel, "Reflect")
    await chat.run_turn("Explain")
    await chat.wait_for_text("Reflection 2")
    assert "Polished" in chat.get_text()
    assert "Rough\nwords" not in chat.get_text()
    assert "Add detail" not in chat.get_text()
    await click_button(chat.panel, "Reflection 1 test asks for changes")
    await click_button(chat.panel, "Draft Rough words")
    await chat.wait_for_text("Add detail")
    await chat.wait_for_text("Rough\nwords")


async def test_frames_show_as_a_breadcrumb(chat):
    await chat.conversation.record(FrameChange((Frame("1", "builder", "New item"),)))
    assert chat.panel.page.breadcrumb.isVisible()
    assert chat.panel.page.breadcrumb.text().endswith("New item")
    await chat.conversation.record(FrameChange(()))
    assert not chat.panel.page.breadcrumb.isVisible()


async def test_a_call_is_summarized_without_json(chat, services, fake_ollama):
    @tool(read_only=True)
    def get_weather() -> dict:
        """Return the weather."""
        return {"city": "Oslo", "wind_speed": 3}

    assistant = Assistant("Weather.", tools=[get_weather], state={"count": 1}, name="weather")
    chat.panel.set_conversation(await services.open_conversation(assistant))
    update = make_tool_call_reply("update_state", patches=[{"op": "replace", "path": "/count", "value": 2}])
    fake_ollama.queue_replies(make_tool_call_reply("get_weather"), update, make_text_reply("Ok"))
    await chat.run_turn("Weather")
    await chat.wait_for_text("Oslo · wind speed: 3")
    await chat.wait_for_text("count: 1 → 2")
    assert "{" not in get_visible_text(chat.panel)
