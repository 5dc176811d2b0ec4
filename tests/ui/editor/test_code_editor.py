import asyncio
import random

import pytest

from deskmate.ui.chat.cards.ansi import MAX_LINES
from deskmate.ui.chat.cards.output_view import OutputView
from deskmate.ui.editor.widget.code_editor import CodeEditor
from deskmate.ui.editor.widget.gutter import WrapGutter
from deskmate.ui.widgets import make_column, make_frame
from tests.support.waiting import wait_until


@pytest.mark.parametrize("count", [3, 3_000, 300_000])
async def test_output_keeps_last_lines_and_marks_truncation(count):
    view = OutputView()
    view.show()
    lines = [f"line {number}" for number in range(count)]
    view.append_output("\n".join(lines) + "\n")
    await wait_until(lambda: view.toPlainText().endswith(lines[-1]))
    displayed = view.toPlainText().splitlines()
    if count > MAX_LINES:
        assert displayed.pop(0) == "… earlier output left out"
    assert displayed == lines[-len(displayed) :]
    assert min(count, 100) <= len(displayed) <= MAX_LINES
    assert view.verticalScrollBar().value() == view.verticalScrollBar().maximum()


async def test_a_progress_bar_redraws_its_line():
    view = OutputView()
    for chunk, expected in ("a\n", "a"), ("1%", "a\n1%"), ("\r50%", "a\n50%"), ("\nb", "a\n50%\nb"):
        view.append_output(chunk)
        await wait_until(lambda expected=expected: view.toPlainText() == expected)


@pytest.mark.parametrize("seed", range(5))
async def test_streamed_code_shows_every_character(seed):
    rng = random.Random(seed)
    text = "\n".join("é😀x" * rng.choice([0, 1, 9, 667, 2500]) for _ in range(12)) + "end"
    view, size = CodeEditor(language="python"), 0
    while size < len(text):
        size += rng.choice([1, 50, 2000, 9000])
        view.set_text(text[:size], streaming=True)
        await asyncio.sleep(0)
    await wait_until(lambda: view.toPlainText().replace("↩\n", "") == text)


async def test_large_text_loads_on_scroll():
    text = "\n".join(f"{number} {'x' * 200}" for number in range(1500))
    view = CodeEditor(text)
    view.show()
    await wait_until(lambda: view.blockCount() > 900)
    assert view.blockCount() < 1500

    def scrolled_to_the_end():
        view.verticalScrollBar().setValue(view.verticalScrollBar().maximum())
        return view.toPlainText() == text

    await wait_until(scrolled_to_the_end)


async def test_wrap_gutter_spans_editor_height():
    view = CodeEditor("word " * 30 + "\n" + "more " * 30)
    container = make_frame(make_column(view, None))
    container.resize(900, 500)
    container.show()
    await wait_until(lambda: view.width() == 900)
    container.resize(200, 500)
    await wait_until(lambda: view.height() > 8 * view.fontMetrics().height())
    assert view.findChild(WrapGutter).height() == view.height()


async def test_editing_preserves_control_characters_and_ends_with_set_text():
    view = CodeEditor("x = '\u202e'", "python")
    view.start_editing(view.text)
    view.insertPlainText("# ⟨U+200B⟩\n")
    assert view.text == "# ⟨U+200B⟩\nx = '\u202e'"
    view.set_text("y = 1")
    assert view.isReadOnly()
    assert view.toPlainText() == view.text == "y = 1"
