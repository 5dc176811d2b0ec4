import pytest
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QGuiApplication, QMouseEvent
from PySide6.QtWidgets import QApplication

from deskmate.agent.transcript.entries import ModelReply
from deskmate.ui.chat.markdown.view import CodeBlock, RichText
from tests.ui.helpers import press_keys, wait_for_widget

LEFT, NONE = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
CODE = "x = '\u202e'\ny = 2"


@pytest.fixture
async def blocks(chat):
    await chat.conversation.record(
        ModelReply(f"See a.py:3 first.\n\n```python\n{CODE}\n```\n\nThen the end.")
    )
    last = await wait_for_widget(
        chat.transcript, RichText, lambda view: "Then" in view.toPlainText() and view.y() > 40
    )
    first = await wait_for_widget(chat.transcript, RichText, lambda view: "See" in view.toPlainText())
    return first, (await wait_for_widget(chat.transcript, CodeBlock)).view, last


def get_word_position(view, word):
    cursor = view.document().find(word)
    cursor.setPosition(cursor.selectionStart())
    return view.viewport().mapToGlobal(view.cursorRect(cursor).center() + QPoint(1, 0))


def drag_mouse(view, start, *path, keys=Qt.KeyboardModifier.NoModifier):
    view.setFocus()
    steps = [
        (QEvent.Type.MouseButtonPress, start, LEFT, LEFT),
        *((QEvent.Type.MouseMove, point, NONE, LEFT) for point in path),
        (QEvent.Type.MouseButtonRelease, (start, *path)[-1], LEFT, NONE),
    ]
    for kind, point, button, held in steps:
        local = QPointF(view.viewport().mapFromGlobal(point))
        QApplication.sendEvent(view.viewport(), QMouseEvent(kind, local, QPointF(point), button, held, keys))


def copy_selection():
    QGuiApplication.clipboard().clear()
    press_keys("Ctrl+C")
    return QGuiApplication.clipboard().text()


async def test_a_drag_selects_across_prose_and_code_in_either_direction(chat, blocks):
    first, _, last = blocks
    drag_mouse(first, get_word_position(first, "a.py"), get_word_position(last, " end"))
    assert copy_selection() == f"a.py:3 first.\n\n{CODE}\n\nThen the"
    drag_mouse(last, get_word_position(last, " the"), get_word_position(first, "first"))
    assert copy_selection() == f"first.\n\n{CODE}\n\nThen"
    assert chat.locations == []


async def test_reversed_drag_and_click_deselect_other_blocks(blocks):
    first, code, last = blocks
    drag_mouse(
        first,
        get_word_position(first, "See"),
        get_word_position(last, "end"),
        get_word_position(first, " first"),
    )
    assert copy_selection() == "See a.py:3"
    drag_mouse(code, get_word_position(code, "y"))
    assert copy_selection() == ""
    drag_mouse(last, get_word_position(last, " the"), keys=Qt.KeyboardModifier.ShiftModifier)
    assert copy_selection() == "y = 2\n\nThen"


async def test_select_all_includes_unloaded_code(chat):
    code = "x" * 3000 + "\n" + "y = 1\n" * 60_000
    await chat.conversation.record(ModelReply(f"Here:\n```\n{code}```"))
    view = (await wait_for_widget(chat.transcript, CodeBlock, lambda block: block.view.text)).view
    view.setFocus()
    press_keys("Ctrl+A")
    assert copy_selection() == f"Here:\n\n{code.rstrip()}"
