import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent, QGuiApplication, QImage

from deskmate.agent.transcript.entries import Attachment
from deskmate.ui.chat.composer.draft import MAX_PASTE_BYTES, Draft, format_mention
from tests.support.replies import make_endless_reply, make_error_reply, make_text_reply
from tests.support.waiting import wait_until
from tests.ui.helpers import click_button, press_keys, type_text, wait_for_toast, write_files


def drop_files(chat, *paths):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(path) for path in paths])
    button, keys = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    chat.panel.dropEvent(QDropEvent(QPointF(9, 9), Qt.DropAction.CopyAction, data, button, keys))


def paste_content(chat, content):
    clipboard = QGuiApplication.clipboard()
    (clipboard.setText if isinstance(content, str) else clipboard.setImage)(content)
    chat.prompt.paste()


@pytest.mark.parametrize("path", ["a.py", "src/@types/b.d.ts", "my notes.txt", "größe (1).md", "a.", "x:1"])
@pytest.mark.parametrize("lines", [(None, None), (3, 3), (3, 9)])
def test_mention_round_trip(path, lines):
    draft = Draft(f"See ({format_mention(path, *lines)}), me@a.py or @nobody.")
    assert draft.get_attachments(lambda name: name in (path, "a.py")) == (Attachment(path, *lines),)


async def test_text_is_sent_as_typed(chat, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("Ok"))
    paste_content(chat, "  a\xa0b")
    press_keys("Shift+Return")
    await chat.run_turn("c")
    assert chat.requests == ["  a\xa0b\nc"]
    assert chat.prompt.text == ""


async def test_history_keeps_the_draft(chat, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("1"), make_text_reply("2"))
    await chat.run_turn("one")
    await chat.run_turn("two")
    type_text("draft")
    for keys, text in (("Up", "two"), ("Up", "one"), ("Down", "two"), ("Down", "draft"), ("Up", "two")):
        press_keys(keys)
        await wait_until(lambda text=text: chat.prompt.text == text)
    fake_ollama.queue_replies(make_text_reply("3"))
    await chat.run_turn("!")
    assert (chat.requests[-1], chat.prompt.text) == ("two!", "draft")


async def test_the_draft_and_the_queue_survive_a_kill(open_chat, services, fake_ollama):
    fake_ollama.queue_replies(make_endless_reply())
    chat = await open_chat()
    chat.submit("sent")
    await chat.wait_for_text("and on")
    chat.submit("queued")
    type_text("half")
    await wait_until(lambda: services.project_settings.get("draft.text") == "queued\n\nhalf")
    assert (await open_chat()).prompt.text == "queued\n\nhalf"


async def test_queued_messages_are_sent_in_order(chat, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("1").with_hold(), make_text_reply("2"), make_text_reply("3"))
    for text in ("one", "two", "three"):
        chat.submit(text)
    await chat.wait_for_text("Queued: three")
    await wait_until(lambda: fake_ollama.requests)
    fake_ollama.release_replies()
    await wait_until(lambda: chat.requests == ["one", "two", "three"])
    assert "Queued" not in chat.get_text()


@pytest.mark.parametrize("ending", ["stop", "failure"])
async def test_queue_is_restored_after_incomplete_turn(chat, fake_ollama, ending):
    fake_ollama.queue_replies(make_endless_reply() if ending == "stop" else make_error_reply(500, "crashed"))
    chat.submit("one")
    chat.submit("two")
    type_text("three")
    if ending == "stop":
        await click_button(chat.panel, "Stop")
    await wait_until(lambda: chat.prompt.text == "two\n\nthree")
    assert chat.requests == ["one"]


async def test_message_is_restored_after_storage_error(chat, db):
    with db.write() as connection:
        connection.execute(
            "CREATE TRIGGER full BEFORE INSERT ON message BEGIN SELECT RAISE(FAIL, 'full'); END"
        )
    await chat.run_turn("precious")
    await wait_until(lambda: chat.prompt.text == "precious")


async def test_resend_creates_branch_and_restores_draft(chat, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("First"), make_text_reply("Second"))
    await chat.run_turn("one")
    type_text("draft")
    await click_button(chat.panel, "Edit and resend")
    press_keys("Esc")
    assert chat.prompt.text == "draft"
    await click_button(chat.panel, "Edit and resend")
    await chat.run_turn(" more")
    await chat.wait_for_text("Branch 2 of 2")
    assert (chat.requests, chat.prompt.text) == (["one more"], "draft")


async def test_at_completes_a_file_which_is_then_attached(chat, project_root, fake_ollama):
    write_files(project_root, {"docs/my notes.txt": "buy milk\n", "other.txt": ""})
    fake_ollama.queue_replies(make_text_reply("Ok"))
    type_text("Read @notes")
    await wait_until(chat.panel.completer.isVisible)
    press_keys("Return")
    assert chat.prompt.text == 'Read @"docs/my notes.txt" '
    await chat.run_turn("")
    assert "buy milk" in fake_ollama.requests[0]["messages"][-1]["content"]


async def test_at_completes_a_symbol(chat, services, project_root):
    write_files(project_root, {"a.py": "x = 1\n\n\ndef consume():\n    pass\n"})
    await services.index.find_symbol("consume", chat.conversation.workspace)
    type_text("@consu")
    await wait_until(chat.panel.completer.isVisible)
    press_keys("Tab")
    assert chat.prompt.text == "`consume` @a.py:4-5 "


async def test_escape_closes_the_list_and_does_not_stop_the_turn(chat, project_root, fake_ollama):
    write_files(project_root, {"a.py": ""})
    fake_ollama.queue_replies(make_text_reply("Whole").with_hold())
    chat.submit("go")
    await chat.wait_for_text("Whole")
    type_text("@")
    await wait_until(chat.panel.completer.isVisible)
    press_keys("Esc")
    assert not chat.panel.completer.isVisible()
    fake_ollama.release_replies()
    await wait_until(lambda: chat.alerts == ["Done."])


async def test_dropped_files(chat, project_root):
    write_files(
        project_root.parent,
        {"project/a.py": "", "crash.log": "größe\r\n".encode("utf-16"), "id_rsa": "made-up"},
    )
    drop_files(chat, project_root / "a.py", project_root.parent / "id_rsa", project_root.parent / "crash.log")
    assert "id_rsa: This file may hold secrets" in await wait_for_toast(chat.panel)
    assert chat.panel.composer.draft.message == "@a.py\n\ncrash.log:\ngröße\n"


async def test_long_paste_is_attached_and_sent_in_full(chat, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("Ok"))
    paste_content(chat, text := "line\n" * 5000)
    await chat.wait_for_text("25,000 characters")
    await chat.run_turn("Explain")
    assert chat.requests == [f"Explain\n\n{text}"]


async def test_text_past_the_limit_is_refused_and_the_draft_stays(chat, tmp_path):
    type_text("Explain")
    paste_content(chat, "x" * (MAX_PASTE_BYTES + 1))
    assert "over the limit of 10 MB" in await wait_for_toast(chat.panel)
    write_files(tmp_path, {"huge.log": "x" * (MAX_PASTE_BYTES + 1)})
    drop_files(chat, tmp_path / "huge.log")
    await chat.wait_for_text("huge.log: This text is over the limit")
    assert chat.panel.composer.draft == Draft("Explain")


async def test_reflection_stays_on_for_the_project(open_chat, services):
    await click_button((await open_chat()).panel, "Reflect")
    await wait_until(lambda: services.project_settings.get("reflect"))
    assert (await open_chat()).panel.outbox.reflection_rounds == 2


async def test_symbol_ranks_above_fuzzy_file_match(chat, services, project_root):
    write_files(
        project_root, {"a.py": "def price():\n    pass\n", "prices.txt": "", "print_it_nicely.txt": ""}
    )
    await services.index.find_symbol("price", chat.conversation.workspace)
    type_text("@pric")
    listed = chat.panel.completer
    await wait_until(
        lambda: [row.title for row in listed.rows] == ["prices.txt", "price", "print_it_nicely.txt"]
    )


async def test_a_pasted_image_needs_a_model_with_vision(chat, services, fake_ollama):
    paste_content(chat, image := QImage(30, 20, QImage.Format.Format_RGB32))
    assert "cannot see images" in await wait_for_toast(chat.panel)
    fake_ollama.add_model("seer", capabilities=["completion", "tools", "vision"])
    await services.select_model("seer")
    await services.set_dialect("native")
    paste_content(chat, image)
    await chat.wait_for_text("Image 1")
    fake_ollama.queue_replies(make_text_reply("A box"))
    await chat.run_turn("What is it?")
    assert fake_ollama.requests[0]["messages"][-1]["images"][0].startswith("iVBOR")
