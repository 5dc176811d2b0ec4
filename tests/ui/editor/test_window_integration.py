"""The editor together with the review, the chat and the index."""

import asyncio

import pytest
from PySide6.QtWidgets import QTextBrowser

from deskmate.agent.transcript.entries import Attachment, UserMessage
from deskmate.agent.transcript.tree import find_last
from deskmate.diagnostics import file as file_diagnostics
from deskmate.project.root import FileState
from tests.support.fake_ollama import make_text_reply, make_tool_call_reply
from tests.support.fake_secrets import make_token
from tests.support.files import NUMBERED_LINES
from tests.support.notebooks import SOURCES, make_notebook
from tests.support.waiting import wait_until
from tests.ui.editor.helpers import get_text, open_file, save_tab, select_range, wait_for_editor
from tests.ui.helpers import (
    click_button,
    get_visible_text,
    pick_in_palette,
    press_keys,
    reopen_window,
    send_prompt,
    type_text,
    wait_for_widget,
    wait_until_idle,
    write_files,
)
from tests.ui.review.helpers import wait_for_review

PROPOSED = NUMBERED_LINES.replace("line 15", "proposed")


@pytest.fixture
def viewer(window):
    return window.viewer


@pytest.fixture
def conversation(window):
    return window.controller.conversation


@pytest.fixture
async def file(viewer, project_root, conversation):
    """a.txt, whose proposal is open in the editor."""
    await open_file(viewer, project_root, "a.txt", NUMBERED_LINES)
    conversation.workspace.edit("a.txt", "line 15", "proposed")
    await wait_until(lambda: viewer.tab.is_proposal)
    return project_root / "a.txt"


async def edit_from_review(window):
    window.show_page(window.controller.review, focus=True)
    await wait_for_review(window.controller.review, window.controller.conversation.workspace)
    press_keys("E")
    await wait_until(lambda: window.viewer.tab.is_proposal and window.viewer.editor.hasFocus())
    await wait_for_editor(window.viewer)


async def test_proposal_is_edited_in_place_and_stays_pending(window, viewer, conversation, project_root):
    original = "\ufeff" + NUMBERED_LINES.replace("line 14", "a\xa0b\u2029\x0c").replace("\n", "\r\n").rstrip()
    write_files(project_root, {"a.txt": original})
    conversation.workspace.edit("a.txt", "line 15", "proposed")
    await edit_from_review(window)
    await wait_until(lambda: viewer.editor.gutter.changed_rows == [range(14, 15)])
    assert window.controller.editor.change_bar.removed_view.text == "line 15"
    type_text("my ")
    assert viewer.tab_bar.tabText(0) == "● a.txt (proposal)"
    press_keys("Ctrl+Return")
    await wait_until(window.controller.review.isVisible)
    assert conversation.workspace.read("a.txt").data == original.replace("line 15", "my proposed").encode()
    assert (project_root / "a.txt").read_bytes() == original.encode()


async def test_notebook_proposal_is_edited_as_cell_source(window, viewer, conversation, project_root):
    (project_root / "a.ipynb").write_bytes(make_notebook(SOURCES))
    conversation.workspace.edit("a.ipynb", "b = 2\n# %% [code]\nc = 3", "b = 20")
    await edit_from_review(window)
    viewer.editor.insertPlainText("import os\n")
    await save_tab(viewer)
    assert conversation.workspace.read("a.ipynb").data == make_notebook([SOURCES[0], "import os\nb = 20"])


async def test_notebook_proposal_keeps_its_new_outputs(window, viewer, conversation, project_root):
    (project_root / "a.ipynb").write_bytes(make_notebook(SOURCES))
    executed = make_notebook(SOURCES).replace(b"result", b"rerun")
    conversation.workspace.apply_states({"a.ipynb": FileState(executed)})
    await edit_from_review(window)
    select_range(viewer, (1, 0))
    type_text("my_")
    await save_tab(viewer)
    expected = make_notebook([f"my_{SOURCES[0]}", *SOURCES[1:]]).replace(b"result", b"rerun")
    assert conversation.workspace.read("a.ipynb").data == expected


async def test_saving_the_file_does_not_accept_its_proposal(viewer, file, conversation):
    await click_button(viewer, "Edit file")
    await wait_until(lambda: not viewer.tab.is_proposal)
    press_keys("Ctrl+Z")
    assert get_text(viewer) == NUMBERED_LINES
    type_text("my ")
    await save_tab(viewer)
    assert file.read_text() == f"my {NUMBERED_LINES}"
    await wait_until(
        lambda: conversation.workspace.revision.states["a.txt"].data.decode() == f"my {PROPOSED}"
    )
    await wait_for_editor(viewer)
    assert not viewer.tab.is_proposal


async def test_accept_and_undo_are_merged_into_unsaved_text(window, viewer, conversation, project_root):
    await open_file(viewer, project_root, "a.txt", NUMBERED_LINES)
    type_text("my ")
    conversation.workspace.edit("a.txt", "line 15", "proposed")
    await wait_until(lambda: "without its proposal" in get_visible_text(viewer))
    decision = await conversation.accept(conversation.workspace.revision)
    await wait_until(lambda: get_text(viewer) == f"my {PROPOSED}")
    await asyncio.to_thread(window.controller.services.history.undo, decision.accepted_set)
    await wait_until(lambda: get_text(viewer) == f"my {NUMBERED_LINES}")
    assert (project_root / "a.txt").read_text() == NUMBERED_LINES


async def test_unsaved_edits_of_an_accepted_proposal_move_to_the_file(viewer, file, conversation):
    type_text("my ")
    await conversation.accept(conversation.workspace.revision)
    await wait_until(lambda: viewer.tab_bar.tabText(0) == "● a.txt")
    assert (file.read_text(), get_text(viewer)) == (PROPOSED, f"my {PROPOSED}")


async def test_unsaved_edits_of_a_rejected_proposal_are_asked_about(viewer, file, conversation):
    type_text("my ")
    await conversation.reject(conversation.workspace.revision)
    await click_button(viewer, "Move edits to file")
    await wait_until(lambda: not viewer.tab.is_proposal)
    await save_tab(viewer)
    assert file.read_text() == f"my {NUMBERED_LINES}"


async def test_instruction_shows_its_proposal_in_place(
    window, viewer, conversation, fake_ollama, project_root
):
    await open_file(viewer, project_root, "a.txt", NUMBERED_LINES)
    type_text("my ")
    edits = [
        make_tool_call_reply("edit_file", path="a.txt", old=f"line {n}", new=f"LINE {n}") for n in (15, 20)
    ]
    fake_ollama.queue_replies(edits[0] + edits[1], make_text_reply("Done."))
    select_range(viewer, (14, 0), (20, 0))
    press_keys("Ctrl+K")
    type_text("Shout")
    press_keys("Return")
    await wait_until(lambda: len(viewer.editor.gutter.changed_rows) == 2)
    await wait_until_idle(window)
    message = find_last(conversation.entries, UserMessage)
    assert (message.text, message.attachments) == ("Shout", (Attachment("a.txt", 15, 20),))
    assert viewer.isVisible() and (project_root / "a.txt").read_text() == f"my {NUMBERED_LINES}"
    select_range(viewer, (19, 0))
    await click_button(viewer, "Reject")
    await wait_until(lambda: len(viewer.editor.gutter.changed_rows) == 1)
    await click_button(viewer, "Accept")
    await wait_until(lambda: not viewer.tab.is_proposal)
    assert (project_root / "a.txt").read_text() == "my " + NUMBERED_LINES.replace("line 15", "LINE 15")
    assert viewer.isVisible()
    await wait_until(lambda: len(window.controller.review._controller.decisions) == 2)
    window.show_page(window.controller.review, focus=True)
    await wait_for_review(window.controller.review, conversation.workspace)
    press_keys("Ctrl+Z")
    await wait_until(lambda: (project_root / "a.txt").read_text() == f"my {NUMBERED_LINES}")


@pytest.mark.parametrize(
    ("cursor", "press_count", "mention"), [((1, 0), 1, "@a.txt"), ((3, 0), 2, "@a.txt:2-3")]
)
async def test_ctrl_k_still_asks_in_the_chat(window, viewer, project_root, cursor, press_count, mention):
    await open_file(viewer, project_root, "a.txt", NUMBERED_LINES)
    select_range(viewer, (1, 0), cursor)
    for _ in range(press_count):
        press_keys("Ctrl+K")
    assert (
        window.controller.chat.prompt.toPlainText().strip() == mention and get_text(viewer) == NUMBERED_LINES
    )


async def test_model_receives_unsaved_text_unless_it_is_secret(
    window, viewer, conversation, fake_ollama, project_root
):
    fake_ollama.default = make_text_reply("Yes.")

    async def send_message():
        entry_count = len(conversation.entries)
        window.controller.chat.prompt.insertPlainText("Why?")
        window.controller.chat.composer.submit()
        await wait_until(lambda: len(conversation.entries) > entry_count + 1 and not conversation.busy)
        return find_last(conversation.entries, UserMessage)

    await open_file(viewer, project_root, "a.txt", NUMBERED_LINES)
    await wait_until(window.controller.chat.composer.open_file_chip.isVisible)
    viewer.editor.insertPlainText("a\nb\n")
    assert "\n+a\n+b\n" in (await send_message()).text
    select_range(viewer, (1, 0), (4, 0))
    message = await send_message()
    assert (
        message.attachments == (Attachment("a.txt", 1, 2),) and "```\nb\nline 1\nline 2\n```" in message.text
    )
    viewer.editor.insertPlainText(f"token = {make_token()} ")
    assert (await send_message()).text == "Why?"


@pytest.mark.parametrize("max_in_process_chars", [0, 10**6])
async def test_diagnostic_is_underlined_and_sent_to_be_fixed(
    window, viewer, conversation, fake_ollama, project_root, monkeypatch, max_in_process_chars
):
    monkeypatch.setattr(file_diagnostics, "MAX_IN_PROCESS_CHARS", max_in_process_chars)
    fake_ollama.default = make_text_reply("Yes.")
    await open_file(viewer, project_root, "a.py", "import third_party\n\nprint('😀', )\n")
    select_range(viewer, (2, 11))
    type_text("missing")
    await wait_until(window.controller.editor.diagnostics_bar.isVisible)
    await window.controller.editor.diagnostics_bar.check_task.wait_finished()
    marks = viewer.editor.extraSelections()
    assert [each.cursor.selectedText() for each in marks if each.format.underlineStyle().value] == ["missing"]
    await click_button(viewer, "Save and fix this")
    await wait_until(lambda: find_last(conversation.entries, UserMessage))
    message = find_last(conversation.entries, UserMessage)
    assert "Undefined name `missing`" in message.text and message.attachments == (Attachment("a.py", 3, 3),)
    await wait_until_idle(window)


async def test_definition_outline_and_back(window, viewer, project_root):
    write_files(project_root, {"stock.py": "import os\n\n\n@cached\ndef restock():\n    pass\n"})
    await open_file(viewer, project_root, "a.py", "from stock import restock\n\nrestock()\nunsaved()\n")
    select_range(viewer, (2, 3))
    press_keys("F12")
    await wait_until(lambda: viewer.editor.textCursor().block().text() == "def restock():")
    press_keys("Ctrl+Alt+Left")
    await wait_for_editor(viewer)
    assert (viewer.path, viewer.editor.get_selected_lines()) == ("a.py", (3, 3))
    select_range(viewer, (4, 0))
    viewer.editor.insertPlainText("def unsaved(): ...\nclass Shelf:\n    def count(self): ...\n")
    select_range(viewer, (3, 0))
    press_keys("F12")
    await wait_until(lambda: viewer.editor.get_selected_lines() == (5, 5))
    await pick_in_palette(window, "Ctrl+R", "shelf.count")
    await wait_until(lambda: viewer.editor.get_selected_lines() == (7, 7))


async def test_markdown_preview_shows_unsaved_text_and_no_image(viewer, project_root):
    await open_file(
        viewer, project_root, "a.md", "Title\n\none\ntwo\n\n![a](logo.png) <img src='logo.png'>\n"
    )
    type_text("# ")
    press_keys("Ctrl+Shift+V")
    html = (await wait_for_widget(viewer, QTextBrowser)).toHtml()
    assert "<h1" in html and "one two" in html and "<img" not in html
    press_keys("Ctrl+Shift+V")
    assert viewer.editor.hasFocus()


async def test_tabs_and_unsaved_text_survive_closing_the_window(windows, window, viewer, file, project_root):
    await send_prompt(window, "Keep this session")
    await wait_until_idle(window)
    viewer.setFocus()
    type_text("my ")
    await open_file(viewer, project_root, "b.txt", NUMBERED_LINES, line=7)
    type_text("b")
    viewer = (await reopen_window(windows, window)).viewer
    await wait_for_editor(viewer)
    assert [tab.path for tab in viewer.tabs if tab.is_dirty] == ["a.txt", "b.txt"]
    assert viewer.editor.textCursor().block().text() == "bline 7"
    viewer.open("a.txt")
    await wait_for_editor(viewer)
    assert (
        viewer.tab.is_proposal and get_text(viewer) == f"my {PROPOSED}" and file.read_text() == NUMBERED_LINES
    )
