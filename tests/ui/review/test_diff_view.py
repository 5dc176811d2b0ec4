import random

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog

from deskmate.changes.revision import FileChange
from deskmate.project.root import FileState
from deskmate.ui import theme
from deskmate.ui.review.diff.section import Section
from deskmate.ui.review.diff.view import DiffView
from deskmate.ui.review.diff.word_diff import diff_words
from tests.support.files import NUMBERED_LINES, write_files
from tests.support.waiting import wait_until
from tests.ui.helpers import press_keys, wait_for_widget
from tests.ui.review.helpers import click_command, list_cells, move_mouse, read_screen, wait_for_review

LONG = "".join(f"row {number}\n" for number in range(2000))


@pytest.fixture
def propose(review, workspace, project_root):
    async def show(before, after, path="a.txt"):
        if before is not None:
            write_files(project_root, {path: before})
        state = FileState(after.encode()) if isinstance(after, str) else after
        workspace.apply_states({path: FileState(state) if isinstance(state, bytes) else state})
        await wait_for_review(review, workspace)
        return review.view

    return show


@pytest.mark.parametrize(
    ("before", "after", "rows"),
    [
        (None, "new\n", ["+new"]),
        ("old\n", None, ["-old"]),
        (None, "", ["Empty file"]),
        ("a\nb\n", FileState(b"a\nb\n", 0o755), ["Made executable, mode 644 → 755", "... 2"]),
        (None, FileState(b"a\n", 0o755), ["Executable, mode 755", "+a"]),
        (b"\0\1\2\3", b"\0\1\2\3\0\0", ["Binary file, 4 bytes → 6 bytes"]),
        ("a\nb\n", "\ufeffa\nb\n", ["A byte order mark is added", "... 2"]),
        ("é\n".encode("utf-16"), "è\n".encode("utf-16"), ["-é", "+è"]),
        (None, b"\xef\xbb\xbfrm \xff\x01\x02\n", ["+rm ⟨U+DCFF⟩⟨U+0001⟩⟨U+0002⟩"]),
        ("a\n", "a\u202eb\u200b\n", ["-a", "+a⟨U+202E⟩b⟨U+200B⟩"]),
    ],
)
async def test_each_kind_of_change_is_displayed(propose, before, after, rows):
    view = await propose(before, after)
    assert read_screen(view) == ["== a.txt", *rows]
    view.copy_text()
    assert not view.grab().isNull()


async def test_moves_and_syntax_errors_have_notes(review, workspace, project_root):
    write_files(project_root, {"a.py": "x = 1\ny = 2\n"})
    workspace.move("a.py", "b.py")
    workspace.write("c.py", "def broken(:\n")
    await wait_for_review(review, workspace)
    lines = read_screen(review.view)
    assert lines[:2] == ["== b.py", "Moved from a.py, unchanged"]
    assert lines[4].startswith("This breaks the syntax, line 1")
    files = review.browser.files
    assert [files.item(at).text() for at in range(2)] == [
        "b.py, moved, +0 -0",
        "c.py, created, +1 -0, syntax error",
    ]


async def test_a_changed_line_ending_is_displayed(propose):
    view = await propose("a\nb\nc\n", "a\r\nb\nc")
    assert [cell.layout.text() for cell in list_cells(view)] == [
        "a ⟨LF⟩",
        "a ⟨CRLF⟩",
        "b",
        "c ⟨LF⟩",
        "c ⟨no newline⟩",
    ]


async def test_highlighting_is_correct_in_a_string_whose_start_is_folded(propose):
    source = 'TEXT = """\n' + "words\n" * 20 + "import os\n" + "words\n" * 20 + '"""\n'
    view = await propose(source, source.replace("import os", "import sys"), "a.py")
    view.viewport().repaint()
    await wait_until(lambda: all(cell.side.is_highlighted(cell.line) for cell in list_cells(view)))
    [cell] = [cell for cell in list_cells(view) if cell.text == "import sys"]
    assert [span.color for span in cell.side.get_spans(cell.line)] == ["string"]
    tinted = [
        (f.start, f.length)
        for f in cell.layout.formats()
        if f.format.background().color().name() == theme.get_colors().added_word
    ]
    assert tinted == [(7, 3)]


def test_words_are_matched_across_the_lines_of_a_hunk():
    old, new = diff_words(["total = price * count"], ["# quite new", "total = price * amount"])
    assert (old, new) == ([[(16, 21)]], [[], [(16, 22)]])


async def test_folds_open_in_steps_or_at_once(propose):
    view = await propose(LONG, LONG.replace("row 100\n", "changed\n"))
    assert [line for line in read_screen(view) if line.startswith("...")] == ["... 97", "... 1896"]
    click_command(view, "unfold", nth=1)
    assert read_screen(view)[-2:] == [" row 123", "... 1876"]
    click_command(view, "unfold_all")
    assert read_screen(view)[1] == " row 0"
    press_keys("X")
    assert view.count_rows() > 2000
    assert "+changed" in read_screen(view)
    press_keys("X")
    assert view.count_rows() < 20


async def test_side_by_side_pairs_the_lines_and_is_remembered(review, file, services):
    press_keys("V")
    await wait_until(lambda: services.settings.get("side_by_side"))
    row = review.view.diff.get_row(review.view.stop.rows.start)
    assert [column.cell.text for column in review.view.renderer.get_columns(row)] == ["line 5", "LINE 5"]


async def test_the_scroll_position_survives_decisions_and_revisions(propose, review, workspace):
    view = await propose(LONG, LONG.replace("00\n", "00\nadded\n"))
    view.go_to_stop(10)
    top = read_screen(view)[:3]
    workspace.edit("a.txt", "row 5\n", "row 5\nmore\nmore\n")
    workspace.write("0.txt", "first\n")
    await wait_for_review(review, workspace)
    assert (read_screen(view)[:3], view.current) == (top, 12)
    for key in "AR":
        press_keys(key)
        await wait_for_review(review, workspace)
        assert view.current == 12
        assert view.is_current_in_view()
    assert view.stop.section.old.get_text(view.diff.get_row(view.stop.rows.start - 1).old) == "row 1300"


async def test_scrolling_reaches_both_ends_and_the_current_hunk_follows(propose):
    view = await propose(LONG, LONG.replace("0\n", "0 " + "wide " * 40 + "\n"))
    press_keys("End")
    assert read_screen(view)[-1] == "... 6"
    assert view.is_current_in_view()
    assert view.verticalScrollBar().value() == view.verticalScrollBar().maximum()
    press_keys("PgUp")
    assert "... 6" not in read_screen(view)
    view.verticalScrollBar().setValue(0)
    assert (read_screen(view)[0], view.current) == ("== a.txt", 0)


async def test_many_files_are_all_listed_and_can_be_jumped_to(review, workspace):
    workspace.apply_states({f"{number:03}.txt": FileState(b"x\n") for number in range(300)})
    review.show_file("250.txt")
    await wait_for_review(review, workspace)
    await wait_until(lambda: read_screen(review.view)[0] == "== 250.txt")
    assert (review.browser.files.count(), review.browser.files.currentRow()) == (300, 250)
    assert (review.summary.text(), review.added.text()) == ("300 files", "+300")
    review.browser.files.setCurrentRow(7)
    assert read_screen(review.view)[0] == "== 007.txt"


async def test_a_change_in_the_truncated_part_of_a_line_can_be_shown(propose, review):
    line = "".join(f"var v{number}={number};" for number in range(20_000)) + "\n"
    view = await propose(line, line.replace("v15000=15000", "v15000=evil()"))
    assert read_screen(view)[1].endswith("more characters⟩")
    press_keys("L")
    whole = (await wait_for_widget(review, QDialog)).findChild(DiffView)
    await wait_until(lambda: any(text.startswith("+") and "evil()" in text for text in read_screen(whole)))


async def test_selected_text_is_copied_unescaped(propose):
    view = await propose(None, "one 😀\ntwo\u200b words\nthree\n")
    first, _, last = [
        area for index, area in view.iter_viewport_rows() if view.diff.get_row(index).new is not None
    ]
    left, width = (
        view.renderer.get_columns(view.diff.get_row(1))[0].text_left,
        view.renderer.cells.character_width,
    )
    QTest.mousePress(
        view.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(round(left + 4 * width), first.center().y())
    )
    move_mouse(view, end := QPoint(round(left + 2 * width), last.center().y()), Qt.MouseButton.LeftButton)
    QTest.mouseRelease(view.viewport(), Qt.MouseButton.LeftButton, pos=end)
    view.viewport().repaint()
    press_keys("Ctrl+C")
    assert QApplication.clipboard().text() == "😀\ntwo\u200b words\nth"


async def test_a_screen_reader_gets_the_current_change(review, file):
    press_keys("J")
    assert review.view.accessibleDescription() == "a.txt, modified, change 2 of 3\n-line 15\n+LINE 15"


async def test_it_paints_in_a_narrow_dark_pane(review, file):
    theme.apply_theme("dark")
    review.resize(340, 600)
    assert review.width() == 340
    image = review.view.viewport().grab().toImage()
    column = {image.pixelColor(image.width() - 2, y).name() for y in range(image.height())}
    assert {theme.get_colors().added, theme.get_colors().removed} <= column


@pytest.mark.parametrize("side_by_side", [False, True])
def test_rows_and_folds_account_for_every_line(side_by_side):
    rng = random.Random(3)
    for _ in range(300):
        old = [f"{number}\n" for number in range(rng.randint(0, 60))]
        new = [rng.choices([line, "", f"x{line}", f"{line}y\n"], [20, 1, 1, 1])[0] for line in old]
        section = Section(FileChange("a", *(FileState("".join(lines).encode()) for lines in (old, new))))
        for _ in range(3):
            rows = [section.get_row(index, side_by_side) for index in range(section.count_rows(side_by_side))]
            olds, news = [], []
            for row in rows:
                is_fold = row.block.kind == "fold"
                olds += range(*row.block.lines[:2]) if is_fold else [row.old] * (row.old is not None)
                news += range(*row.block.lines[2:]) if is_fold else [row.new] * (row.new is not None)
            assert (olds, news) == (list(range(len(old))), list(range(len(section.new.lines))))
            section.unfold(rng.choice(rows).block.lines, 2)


async def test_the_scroll_bar_is_drawn_only_on_overflow(review, workspace):
    def get_colors():
        image = review.view.verticalScrollBar().grab().toImage()
        return {image.pixelColor(x, 10).name() for x in range(image.width())}

    for lines, is_drawn in (3, False), (300, True):
        workspace.write("a.txt", "line\n" * lines)
        await wait_for_review(review, workspace)
        assert (theme.get_colors().border_strong in get_colors()) == is_drawn


async def test_hunk_buttons_cover_no_text(review, workspace, project_root):
    text = NUMBERED_LINES.replace("line 4\n", "x" * 45 + "\n")
    write_files(project_root, {"a.txt": text})
    workspace.write("a.txt", text.replace("line 5\n", "five\n").replace("line 15\n", "fifteen\n"))
    await wait_for_review(review, workspace)
    view, line_height = review.view, review.view.get_line_step()
    areas = {view.diff.get_row(index).new: area for index, area in view.iter_viewport_rows()}
    view.viewport().repaint()
    assert min(each.area.top() for each in view.targets if each.hunk == 0) >= areas[3].top() + line_height
    assert areas[13].height() == line_height  # a short line leaves room beside it
