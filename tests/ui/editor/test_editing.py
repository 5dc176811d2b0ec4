"""Keys, undo, highlighting and replace, in the real widget."""

import random

import pytest
from PySide6.QtGui import QInputMethodEvent
from PySide6.QtWidgets import QApplication

from deskmate.control_characters import escape_controls
from deskmate.project.encodings import save_encoding
from deskmate.project.text import normalize_newlines
from deskmate.ui.editor.widget.code_editor import CodeEditor
from tests.support.waiting import wait_until
from tests.ui.editor.helpers import (
    get_row_colors,
    get_text,
    open_file,
    save_tab,
    select_range,
    wait_for_editor,
)
from tests.ui.helpers import activate_window, click_button, press_keys, type_text, wait_for_toast


def commit_text(editor, text):
    """Insert `text` as an input method does."""
    event = QInputMethodEvent()
    event.setCommitString(text)
    QApplication.sendEvent(editor, event)


def paste_text(text):
    QApplication.clipboard().setText(text)
    press_keys("Ctrl+V")
    QApplication.clipboard().clear()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("encoding", "bom", "special", "undecodable"),
    [
        ("utf-8", "", "é😀\xa0\u2028\u2029\x0c\u202e⟨⟩", ""),
        ("utf-8", "\ufeff", "é😀\xa0\ufeff", ""),
        ("utf-16-be", "\ufeff", "é😀\u2028", ""),
        ("cp1252", "", "é€\xa0", "\udc81"),
    ],
)
async def test_random_edits_match_a_byte_model(
    viewer, project_root, seed, encoding, bom, special, undecodable
):
    rng = random.Random(seed)
    characters = [*"xyz", *special]
    # One item per character or line ending. Duplicate lines with different endings defeat a diff.
    model = [*"⟨U+00A0⟩" * ("⟨" in special), "\r\n"]
    model += rng.choices([*characters, *undecodable, "\n", "\r\n", "\r\n"], k=80)
    model[:0] = "abc"

    def encode_model():
        return "".join([bom, *model]).encode(encoding, "surrogateescape")

    def get_position(index):
        breaks = [offset for offset in range(index) if model[offset].endswith("\n")]
        return len(breaks), index - (breaks[-1] + 1 if breaks else 0)

    original = encode_model()
    save_encoding(project_root, "a.txt", encoding)
    await open_file(viewer, project_root, "a.txt", original)
    for _ in range(60):
        start = rng.randint(3, len(model))
        end = min(start + rng.choice([0, 0, 1, 5]), len(model))
        select_range(viewer, get_position(start), get_position(end))
        inserted = []
        match rng.choice(["type", "commit", "paste", "Backspace", "Delete", "Return"]):
            case "type":
                type_text(*(inserted := ["q"]))
            case "commit":
                commit_text(viewer.editor, "".join(inserted := ["c", rng.choice(characters)]))
            case "paste":
                paste_text("".join(inserted := ["p", *rng.choices(characters, k=3)]))
            case "Return":
                if not "".join(model[start - get_position(start)[1] : start]).strip():
                    continue  # on a blank line, auto-indent removes whitespace
                press_keys("Return")
                inserted = [next(each for each in (*model[start:], *model[start::-1]) if each.endswith("\n"))]
            case key:
                press_keys(key)
                if start == end:
                    start, end = (start - 1, end) if key == "Backspace" else (start, end + 1)
        model[start:end] = inserted
        assert get_text(viewer) == "".join(model)
        displayed = viewer.editor.document().toRawText().split("\u2029")
        assert displayed == [escape_controls(line) for line in normalize_newlines("".join(model)).split("\n")]
    await save_tab(viewer)
    assert (project_root / "a.txt").read_bytes() == encode_model()
    for keys, expected in ("Ctrl+Z", original), ("Ctrl+Shift+Z", encode_model()):
        for _ in range(60):
            press_keys(keys)
        await save_tab(viewer)
        assert (project_root / "a.txt").read_bytes() == expected


@pytest.mark.parametrize(
    ("name", "before", "selection", "keys", "after"),
    [
        ("a.py", "if a:\n  b\nif c:", [(2, 5)], "Return x", "if a:\n  b\nif c:\n  x"),
        ("a.py", "if a:\r\n\tif b:", [(1, 6)], "Return x", "if a:\r\n\tif b:\r\n\t\tx"),
        ("a.py", "x = 1  # note:", [(0, 14)], "Return x", "x = 1  # note:\nx"),
        ("a.py", "def f():\n    return 1", [(1, 12)], "Return x", "def f():\n    return 1\nx"),
        ("a.py", "if a:\n    b", [(1, 5)], "Return Return x", "if a:\n    b\n\n    x"),
        ("a.js", "f({})", [(0, 3)], "Return x", "f({\n    x\n})"),
        ("a.js", "if (a) {\n  b;", [(1, 4)], "Return }", "if (a) {\n  b;\n}"),
        ("a.py", "if a:\n    b\n        c", [(2, 8)], "Backspace", "if a:\n    b\n    c"),
        ("a.py", "if a:\n  b\n\nc\nd", [(1, 0), (4, 0)], "Tab", "if a:\n    b\n\n  c\nd"),
        ("a.py", "if a:\n  b\n  c", [(1, 0), (2, 3)], "Shift+Tab", "if a:\nb\nc"),
        ("a.py", "ab", [(0, 1)], "Tab", "a   b"),
        ("Makefile", "all:", [(0, 4)], "Return x", "all:\n\tx"),
        ("a.py", "  a\r\n\n    b", [(0, 0), (2, 5)], "Ctrl+/", "  # a\r\n\n  #   b"),
        ("a.py", "  # a\n  #   b", [(0, 0), (1, 5)], "Ctrl+/", "  a\n    b"),
        ("a.go", "a", [(0, 0)], "Ctrl+/", "// a"),
        ("a.html", "<b>", [(0, 0)], "Ctrl+/", "<!-- <b> -->"),
        ("a.css", "/* a {} */", [(0, 0)], "Ctrl+/", "a {}"),
        ("a.py", "  ab", [(0, 4)], "Home x Home Home y", "y  xab"),
        ("a.py", "f(')', [1])", [(0, 1)], "Ctrl+M x", "f(')', [1]x)"),
        ("a.txt", "a\xa0b", [(0, 1)], "Right x Left Left y", "ay\xa0xb"),
        ("a.txt", "", [(0, 0)], "a b Space c d Ctrl+Z", "ab"),
        ("a.txt", "a\nb", [(0, 0), (1, 0)], "Ctrl+X End Ctrl+V", "ba\n"),
    ],
)
async def test_keys(viewer, project_root, name, before, selection, keys, after):
    await open_file(viewer, project_root, name, before)
    select_range(viewer, *selection)
    for key in keys.split():
        type_text(key) if len(key) == 1 else press_keys(key)
    QApplication.clipboard().clear()
    assert get_text(viewer) == after
    assert viewer.editor.toPlainText() == escape_controls(normalize_newlines(after))


async def test_input_method_replaces_only_its_range(viewer, project_root):
    await open_file(viewer, project_root, "a.txt", "\xa0😀e\xa0\r\nb\n")
    select_range(viewer, (0, 3))
    QApplication.sendEvent(viewer.editor, QInputMethodEvent("e", []))
    assert not viewer.tab.is_dirty
    event = QInputMethodEvent()
    event.setCommitString("é", -1, 1)
    QApplication.sendEvent(viewer.editor, event)
    assert get_text(viewer) == "\xa0😀é\xa0\r\nb\n"


async def test_run_card_editor_has_auto_indent_and_undo():
    editor = CodeEditor(language="python")
    editor.show()
    editor.start_editing("if a:")
    await activate_window(editor)
    for key in "End", "Return", "1":
        press_keys(key)
    assert editor.text == "if a:\n    1"
    press_keys("Ctrl+Z")
    assert editor.text == "if a:\n    "


@pytest.mark.parametrize("row", [0, 700])
@pytest.mark.parametrize(
    ("name", "opener", "closer", "color"), [("a.py", '"""', '"""', "string"), ("a.js", "/*", "*/", "comment")]
)
async def test_highlighting_follows_a_multi_line_token(
    viewer, project_root, row, name, opener, closer, color
):
    await open_file(viewer, project_root, name, "x = 1\n" * 800, line=row + 1)
    for offset, text in (0, opener), (4, closer):
        select_range(viewer, (row + offset, 0))
        type_text(text)
        await wait_for_editor(viewer)
    assert get_row_colors(viewer.editor, row + 2) == {color}
    assert get_row_colors(viewer.editor, row + 5) == {"number"}
    press_keys("Ctrl+Z")
    press_keys("Ctrl+Z")
    await wait_for_editor(viewer)
    assert get_row_colors(viewer.editor, row + 2) == {"number"}


async def test_highlighting_sees_a_string_that_opens_far_above(viewer, project_root):
    await open_file(viewer, project_root, "a.py", 's = """\n' + "x = 1\n" * 800, line=700)
    assert get_row_colors(viewer.editor, 700) == {"string"}


async def test_keys_typed_during_a_large_paste_follow_it(viewer, project_root):
    await open_file(viewer, project_root, "a.txt", "first\r\nlast")
    select_range(viewer, (1, 0))
    paste_text("line\n" * 20_000)
    assert viewer.editor.view.is_updating
    type_text("x")
    press_keys("Tab")
    await wait_for_editor(viewer)
    assert get_text(viewer) == "first\r\n" + "line\r\n" * 20_000 + "x   last"
    for _ in range(3):
        press_keys("Ctrl+Z")
    await wait_for_editor(viewer)
    assert viewer.editor.toPlainText() == "first\nlast" and not viewer.tab.is_dirty


async def test_paste_of_an_overlong_line_is_refused(viewer, project_root):
    await open_file(viewer, project_root, "a.txt", "a")
    paste_text("x" * 20_000)
    assert "10,000 characters" in await wait_for_toast(viewer) and get_text(viewer) == "a"


async def test_replace_one_and_all(viewer, project_root):
    original = "😀 tea\r\nTea teapot\n" + "tea\n" * 11_000
    await open_file(viewer, project_root, "a.txt", original)
    press_keys("Ctrl+H")
    type_text("tea")
    for name in "Match case", "Match whole words":
        await click_button(viewer, name)
    viewer.find_bar.field.setFocus()
    press_keys("Tab")
    type_text(r"\1")
    press_keys("Return")
    await wait_until(
        lambda: viewer.tab.lines[0] == "😀 \\1\r\n" and viewer.editor.get_selected_lines() == (3, 3)
    )
    await click_button(viewer, "Replace all")
    await wait_until(lambda: viewer.find_bar.count_label.text() == "Replaced 11,000")
    await wait_for_editor(viewer)
    assert get_text(viewer) == "😀 \\1\r\nTea teapot\n" + "\\1\n" * 11_000
    assert viewer.editor.toPlainText() == normalize_newlines(get_text(viewer))
    press_keys("Esc")
    press_keys("Ctrl+Z")
    press_keys("Ctrl+Z")
    await wait_for_editor(viewer)
    assert get_text(viewer) == original


async def test_highlighting_continues_after_a_long_scroll(viewer, project_root):
    await open_file(viewer, project_root, "a.py", "x\n" * 6000 + "1\n")
    viewer.open("a.py", 6001)
    await wait_for_editor(viewer)
    assert get_row_colors(viewer.editor, 6000) == {"number"}
