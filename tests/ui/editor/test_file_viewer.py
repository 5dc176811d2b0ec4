import os

import pytest
from PySide6.QtGui import QImage, QTextCursor
from PySide6.QtWidgets import QApplication, QDialog, QLineEdit

from deskmate.project.root import FileState
from deskmate.ui import theme
from deskmate.ui.editor import document, source
from tests.support.notebooks import make_notebook
from tests.support.waiting import wait_until
from tests.ui.editor.helpers import open_file
from tests.ui.helpers import click_button, press_keys, type_text


async def test_code_is_highlighted_and_follows_the_theme(viewer, project_root):
    await open_file(viewer, project_root, "a.py", "x = 1\r\nimport os\r\n", line=2)
    assert viewer.editor.toPlainText() == "x = 1\nimport os\n"
    layout = viewer.editor.textCursor().block().layout()

    def is_keyword():
        return [span.format.foreground().color().name() for span in layout.formats()] == [
            theme.get_colors().keyword
        ]

    await wait_until(is_keyword)
    theme.apply_theme("dark")
    await wait_until(is_keyword)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
async def test_text_is_read_in_its_own_encoding(viewer, project_root, encoding):
    await open_file(viewer, project_root, "a.txt", "Un café très chaud, s'il vous plaît.".encode(encoding))
    assert viewer.editor.toPlainText() == "Un café très chaud, s'il vous plaît."


async def test_find_steps_through_matches(viewer, project_root):
    await open_file(viewer, project_root, "a.txt", "😀 tea\nmilk\nTea\n")
    press_keys("Ctrl+F")
    type_text("tea")
    await wait_until(
        lambda: (
            viewer.find_bar.count_label.text() == "1 of 2"
            and viewer.editor.textCursor().selectedText() == "tea"
        )
    )
    press_keys("Return")
    await wait_until(lambda: viewer.editor.textCursor().selectedText() == "Tea")
    type_text("pot")
    await wait_until(lambda: viewer.find_bar.count_label.text() == "No matches")
    press_keys("Esc")
    assert viewer.find_bar.isHidden()


async def test_find_and_line_numbers_span_parts(viewer, project_root, monkeypatch):
    monkeypatch.setattr(document, "PART_ROWS", 100)
    monkeypatch.setattr(source, "MAX_EDITABLE_BYTES", 1000)
    await open_file(viewer, project_root, "log", "".join(f"line {n}.\n" for n in range(1, 251)), line=240)
    assert viewer.editor.textCursor().block().text() == "line 240."
    assert "3 of 3" in viewer.header.details.text()
    await click_button(viewer, "Earlier lines")
    await wait_until(lambda: viewer.editor.toPlainText().startswith("line 101."))
    await click_button(viewer, "Find")
    type_text("line 7.")
    await wait_until(lambda: viewer.editor.textCursor().selectedText() == "line 7.")
    assert viewer.editor.get_selected_lines() == (7, 7)


async def test_split_line_is_complete_and_copies_verbatim(viewer, project_root):
    line = "x" * 2998 + "needle\u202e😀" + "y" * 9000
    await open_file(viewer, project_root, "min.js", line + "\nend")
    assert "⟨U+202E⟩" in viewer.editor.toPlainText()
    assert "line of over 10,000 characters" in viewer.header.notice_banner.label.text()
    type_text("z")
    press_keys("Ctrl+A")
    press_keys("Ctrl+C")
    assert QApplication.clipboard().text() == line + "\nend"
    assert viewer.editor.get_selected_lines() == (1, 2)
    QApplication.clipboard().clear()


async def test_oversized_file_is_truncated_with_notice(viewer, project_root, monkeypatch):
    monkeypatch.setattr(document, "MAX_BYTES", 1001)
    monkeypatch.setattr(source, "MAX_EDITABLE_BYTES", 1001)
    await open_file(viewer, project_root, "huge", "ééé\n" * 1000)
    assert set(viewer.editor.toPlainText().split("\n")) == {"ééé"}
    assert "first" in viewer.header.details.text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("length", [0, 1999, 2000, 2001, 2002, 2200, 2201, 5000])
def test_rows_preserve_text_for_any_line_length(project, project_root, monkeypatch, encoding, length):
    monkeypatch.setattr(source, "MAX_EDITABLE_BYTES", 0)
    text = "x" * length + "\nGröße und Qualität für Renée\n" + "y" * length + "\n"
    (project_root / "a.txt").write_text(text, encoding, newline="\r\n")
    (part,) = document.load_document(project, "a.txt", None).parts
    assert (part.text, part.line_numbers[-1], len(part.line_numbers) == 3) == (text, 3, length <= 2000)


async def test_attach_emits_selected_lines(viewer, project_root):
    emitted = []
    viewer.attach_requested.connect(lambda *location: emitted.append(location))
    await open_file(viewer, project_root, "a.txt", "1\n2\n3\n4\n", line=2)
    press_keys("Ctrl+Shift+K")
    for _ in range(2):
        viewer.editor.moveCursor(QTextCursor.MoveOperation.Down, QTextCursor.MoveMode.KeepAnchor)
    press_keys("Ctrl+Shift+K")
    assert emitted == [("a.txt", None, None), ("a.txt", 2, 3)]


async def test_pending_content_is_shown_in_place_of_the_disk(viewer, project_root):
    await open_file(viewer, project_root, "a.txt", "old")
    viewer.set_pending({"a.txt": FileState(b"new")})
    await wait_until(lambda: viewer.editor.toPlainText() == "new")
    viewer.set_pending({})
    await wait_until(lambda: viewer.editor.toPlainText() == "old")


async def test_image_is_rendered_and_svg_is_text(viewer, project_root):
    image = QImage(30, 20, QImage.Format.Format_RGB32)
    image.fill("red")
    image.save(str(project_root / "source.png"))
    await open_file(viewer, project_root, "picture", (project_root / "source.png").read_bytes())
    assert (
        viewer.image_canvas.grab().toImage().pixelColor(viewer.image_canvas.rect().center()).name()
        == "#ff0000"
    )
    await open_file(
        viewer, project_root, "fake.png", '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'
    )
    assert viewer.editor.isVisible()


async def test_unsupported_file_shows_reason(viewer, project_root, tmp_path):
    await open_file(viewer, project_root, "a.bin", bytes(range(256)) * 4)
    assert "binary" in viewer.message.title.text()
    os.mkfifo(project_root / "pipe")
    (tmp_path / "outside").write_text("private")
    (project_root / "link").symlink_to(tmp_path / "outside")
    for path, reason in (("pipe", "not a regular file"), ("link", "outside"), ("none", "does not exist")):
        viewer.open(path)
        await viewer.load_task.wait_finished()
        assert viewer.message.isVisible()
        assert reason in viewer.message.hint.text()
    await open_file(viewer, project_root, "empty", "", line=9)
    assert viewer.editor.isVisible()


async def test_guessed_encoding_is_shown_and_can_be_set(viewer, project_root):
    await open_file(viewer, project_root, "a.txt", "Müller".encode("cp850"))
    assert viewer.header.encoding_button.text().endswith("(guessed)")
    viewer.header.encoding_button.click()
    await wait_until(lambda: viewer.findChild(QDialog))
    dialog = viewer.findChild(QDialog)
    dialog.findChild(QLineEdit).setText("CP850")
    dialog.accept()
    await wait_until(
        lambda: viewer.editor.toPlainText() == "Müller" and viewer.header.encoding_button.text() == "cp850"
    )


async def test_notebook_is_shown_as_cell_source(viewer, project_root):
    await open_file(viewer, project_root, "a.ipynb", make_notebook(["x = 1"]))
    assert viewer.editor.toPlainText() == "# %% [code]\nx = 1\n"
