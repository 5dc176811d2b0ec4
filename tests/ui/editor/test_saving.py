"""Saves, changes on disk, tabs and backups."""

import stat

import pytest

from deskmate.project.encodings import save_encoding
from deskmate.ui.editor.file_viewer import MAX_TABS, FileViewer
from tests.support.files import NUMBERED_LINES, edit_on_disk
from tests.support.notebooks import SOURCES, make_notebook
from tests.support.waiting import wait_until
from tests.ui.editor.helpers import get_text, open_file, save_tab, select_range, wait_for_editor
from tests.ui.helpers import activate_window, click_button, press_keys, type_text, wait_for_toast, write_files


@pytest.fixture
async def file(viewer, project_root):
    """a.txt, with "my " typed before line 15 and not saved."""
    await open_file(viewer, project_root, "a.txt", NUMBERED_LINES, line=15)
    type_text("my ")
    return project_root / "a.txt"


EDITED = NUMBERED_LINES.replace("line 15", "my line 15")


async def test_save_keeps_the_mode_and_a_symbolic_link(viewer, project_root):
    write_files(project_root, {"run.sh": "true"})
    (project_root / "run.sh").chmod(0o750)
    (project_root / "link").symlink_to("run.sh")
    viewer.open("link")
    await wait_for_editor(viewer)
    viewer.setFocus()
    type_text("! ")
    assert viewer.tab_bar.tabText(0) == "● link"
    await save_tab(viewer)
    await wait_until(lambda: viewer.tab_bar.tabText(0) == "link")
    assert (project_root / "link").is_symlink() and (project_root / "run.sh").read_text() == "! true"
    assert stat.S_IMODE((project_root / "run.sh").stat().st_mode) == 0o750
    assert sorted(path.name for path in project_root.iterdir()) == ["link", "run.sh"]


async def test_character_outside_the_encoding_is_refused(viewer, project_root):
    original = "Voilà, déjà très élevé\nx\n".encode("cp1252")
    await open_file(viewer, project_root, "a.txt", original, line=2)
    viewer.editor.insertPlainText("€")
    press_keys("Ctrl+S")
    assert "(U+20AC) in line 2" in await wait_for_toast(viewer) and "guess" in await wait_for_toast(viewer)
    await viewer.tab.set_encoding("cp1252")
    await save_tab(viewer)
    viewer.editor.insertPlainText("☃")
    with pytest.raises(Exception, match=r"U\+2603\) in line 2 .* cp1252 lacks it"):
        await viewer.tab.save()
    assert (project_root / "a.txt").read_bytes() == original.replace(b"\nx", b"\n\x80x")
    assert viewer.tab.lines[1] == "€☃x\n"


async def test_guessed_encoding_survives_a_save_without_non_ascii_text(viewer, project_root):
    original = "Voilà, déjà très élevé\nx\n".encode("cp1252")
    await open_file(viewer, project_root, "a.txt", original)
    select_range(viewer, (0, 0), (1, 0))
    for keys, expected in ("Delete", b"x\n"), ("Ctrl+Z", original):
        press_keys(keys)
        await viewer.tab.save()
        assert (project_root / "a.txt").read_bytes() == expected


async def test_notebook_is_saved_as_cell_source(viewer, project_root):
    await open_file(viewer, project_root, "a.ipynb", make_notebook(SOURCES), line=2)
    type_text("my_")
    await save_tab(viewer)
    assert (project_root / "a.ipynb").read_bytes() == make_notebook([f"my_{SOURCES[0]}", *SOURCES[1:]])


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("locked", b"a", "no write permission"),
        (".git/config", b"a", "git"),
        ("a.txt", b"\x87\x90 a", "alter its bytes"),
    ],
)
async def test_read_only_file_names_the_reason(viewer, project_root, name, content, reason):
    write_files(project_root, {name: content})
    (project_root / name).chmod(0o444 if name == "locked" else 0o644)
    save_encoding(project_root, "a.txt", "cp932")
    viewer.open(name)
    await wait_for_editor(viewer)
    assert viewer.editor.isReadOnly() and reason in viewer.header.notice_banner.label.text()


async def test_change_on_disk_is_merged_also_at_the_save(viewer, file):
    edit_on_disk(file, "line 2\n", "two\nextra\n")
    viewer.reload()
    await wait_until(lambda: "extra" in viewer.editor.toPlainText())
    type_text("own ")
    edit_on_disk(file, "line 20", "twenty")
    await save_tab(viewer)
    expected = (
        EDITED.replace("my ", "my own ").replace("line 2\n", "two\nextra\n").replace("line 20", "twenty")
    )
    assert file.read_text() == expected


@pytest.mark.parametrize(("choice", "winner"), [("Keep mine", "my line 15"), ("Use theirs", "theirs")])
async def test_conflict_blocks_the_save_until_it_is_resolved(viewer, file, choice, winner):
    on_disk = NUMBERED_LINES.replace("line 15", "theirs").replace("line 20", "twenty")
    file.write_text(on_disk)
    select_range(viewer, (0, 0))
    type_text("top ")
    press_keys("Ctrl+S")
    assert "was not saved" in await wait_for_toast(viewer) and file.read_text() == on_disk
    assert viewer.header.their_lines.text == "theirs"
    await click_button(viewer, choice)
    await wait_until(lambda: not viewer.tab.conflict)
    await save_tab(viewer)
    assert file.read_text() == "top " + on_disk.replace("theirs", winner)


async def test_deleted_file_keeps_its_unsaved_text(viewer, file):
    file.unlink()
    viewer.reload()
    await wait_until(lambda: "not on disk" in viewer.header.notice_banner.label.text())
    await save_tab(viewer)
    assert file.read_text() == EDITED


async def test_file_that_became_binary_is_overwritten_only_on_request(viewer, file):
    file.write_bytes(data := bytes(range(256)) * 4)
    press_keys("Ctrl+S")
    await wait_until(lambda: viewer.tab.conflict)
    assert file.read_bytes() == data
    await click_button(viewer, "Keep mine")
    await wait_until(lambda: not viewer.tab.conflict)
    await save_tab(viewer)
    assert file.read_text() == EDITED


@pytest.mark.parametrize(("choice", "expected"), [("Save", EDITED), ("Discard", NUMBERED_LINES)])
async def test_closing_a_tab_asks_about_unsaved_text(viewer, file, choice, expected):
    await wait_until(viewer.context.backups.list_paths)
    press_keys("Ctrl+F4")
    await click_button(viewer, "Cancel")
    await activate_window(viewer)
    assert get_text(viewer) == EDITED
    press_keys("Ctrl+F4")
    await click_button(viewer, choice)
    await wait_until(lambda: not viewer.tabs and not viewer.context.backups.list_paths())
    assert file.read_text() == expected and viewer.message.isVisible()


async def test_unsaved_text_survives_a_crash_and_is_merged(viewer, file, project, db):
    await wait_until(viewer.context.backups.list_paths)  # `viewer` is never closed
    edit_on_disk(file, "line 20", "twenty")
    restarted = FileViewer(project, db)
    restarted.restore_tabs()
    await wait_for_editor(restarted)
    assert get_text(restarted) == EDITED.replace("line 20", "twenty") and restarted.tab.is_dirty
    await restarted.tab.save()
    assert file.read_text() == get_text(restarted) and not restarted.context.backups.list_paths()


async def test_tab_follows_a_moved_directory(viewer, project_root):
    await open_file(viewer, project_root, "old/a.txt", "a")
    type_text("my ")
    (project_root / "old").rename(project_root / "new")
    viewer.reload()
    await wait_until(lambda: "not on disk" in viewer.header.notice_banner.label.text())
    viewer.follow_move("old", "new")
    await wait_for_editor(viewer)
    assert not viewer.tab.conflict and viewer.header.notice_banner.isHidden()
    await wait_until(lambda: viewer.context.backups.list_paths() == ["new/a.txt"])
    await save_tab(viewer)
    assert (project_root / "new/a.txt").read_text() == "my a" and not (project_root / "old").exists()


async def test_old_tabs_are_closed_unless_they_have_unsaved_text(viewer, file, project_root):
    for number in range(MAX_TABS):
        await open_file(viewer, project_root, f"{number}.txt", "")
    await wait_until(lambda: len(viewer.tabs) == MAX_TABS)
    assert [tab.path for tab in viewer.tabs[:2]] == ["a.txt", "1.txt"]
    press_keys("Ctrl+PgDown")
    assert viewer.editor.toPlainText() == EDITED and viewer.editor.hasFocus()


async def test_reload_of_a_file_whose_lines_have_all_changed(viewer, project_root):
    await open_file(viewer, project_root, "a.txt", "old\n" * 1500)
    (project_root / "a.txt").write_text("new\n" * 1400)
    viewer.reload()
    await wait_until(lambda: viewer.editor.toPlainText() == "new\n" * 1400)
