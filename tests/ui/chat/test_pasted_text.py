import random

import pytest
from PySide6.QtGui import QFontInfo

from deskmate.ui.chat.markdown.segmenter import Code, Prose
from deskmate.ui.chat.pasted_text import split_message
from deskmate.ui.editor.widget.code_editor import CodeEditor
from tests.support.replies import make_text_reply
from tests.ui.helpers import wait_for_widget

TRACEBACK = """Traceback (most recent call last):
  File "shop/cart.py", line 12, in total
    return sum(prices[name] for name in items)
               ~~~~~~^^^^^^
KeyError: 'tea'"""
PASTED_TEXTS = [
    TRACEBACK,
    "TypeError: Cannot read properties of undefined (reading 'id')\n    at load (src/store.js:12:5)",
    "import os\n\n\ndef get_home():\n    return os.environ['HOME']",
    "2026-01-02 10:00:01 INFO the server has started\n2026-01-02 10:00:02 ERROR the disk is full",
    "src/a.c:3:5: error: expected ';' before 'return'\nmake: *** [all] Error 1",
    "$ pytest -q\nFAILED tests/test_a.py::test_total - assert 1 == 2\n1 failed in 0.1s",
    '{\n"name": "shop",\n"private": true\n}',
    "@@ -1,2 +1,2 @@\n-limit = 1\n+limit = 2",
    "name     price\ntea      2.50",
]
PROSE_TEXTS = [
    "Rename get_total() to compute_total() in cart.py",
    "Please do this:\n- add a test for parse_date\n- update the docs\n  - also the index\n\nThanks",
    "limit = 3",
    "It fails in cart.py:12 when the list is empty.\nIt should return 0 (not None).",
    "Bitte ändern:\n1. erste Zeile\n2. zweite Zeile",
]


@pytest.mark.parametrize("pasted", PASTED_TEXTS)
@pytest.mark.parametrize("separator", ["\n", "\n\n"])
def test_pasted_text_is_separated_from_the_request(pasted, separator):
    before, after = "This is what I get:", "Why does total() do that?"
    expected = [Prose(before), Code("", pasted), Prose(after)]
    assert split_message(separator.join([before, pasted, after])) == expected
    assert split_message(f"fix this{separator}{pasted}{separator}thanks")[1] == Code("", pasted)


@pytest.mark.parametrize("text", PROSE_TEXTS)
def test_prose_is_one_segment(text):
    assert split_message(text) == [Prose(text)]


def test_a_fence_marks_code_and_names_its_language():
    assert split_message("Use\n```sql\nselect 1\n```") == [Prose("Use"), Code("sql", "select 1")]
    assert split_message("```\nselect 1\n") == [Code("", "select 1")]


def test_no_text_is_lost():
    rng = random.Random(17)
    lines = "\n".join([*PASTED_TEXTS, *PROSE_TEXTS, "", "x" * 9000]).split("\n")
    for _ in range(200):
        text = "\n".join(rng.choices(lines, k=rng.randrange(40)))
        segments = split_message(text)
        assert "\n".join(segment.text for segment in segments).split() == text.split()
        assert len(segments) <= 9


async def test_a_traceback_is_displayed_in_the_code_font(chat, conversation, fake_ollama):
    fake_ollama.queue_replies(make_text_reply("Ok"))
    await conversation.send(f"Fix this:\n{TRACEBACK}")
    code = await wait_for_widget(chat.panel, CodeEditor, lambda view: view.text == TRACEBACK)
    prose = await wait_for_widget(chat.panel, CodeEditor, lambda view: view.text == "Fix this:")
    assert (code.fontInfo().fixedPitch(), prose.fontInfo().fixedPitch()) == (True, False)


async def test_the_prompt_displays_pasted_code_in_the_code_font(chat):
    def list_fixed_pitch_lines():
        blocks = map(prompt.document().findBlockByNumber, range(prompt.blockCount()))
        formats = ((block.blockNumber(), block.layout().formats()) for block in blocks)
        return [
            index for index, ranges in formats if ranges and QFontInfo(ranges[0].format.font()).fixedPitch()
        ]

    prompt = chat.panel.prompt
    prompt.set_text(f"Fix this:\n{TRACEBACK}\nIt used to work.")
    assert list_fixed_pitch_lines() == [1, 2, 3, 4, 5]
    prompt.set_text("Fix this:\nIt used to work.")
    assert list_fixed_pitch_lines() == []
