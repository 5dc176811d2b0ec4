"""Helpers that open files in the editor and read its state."""

from deskmate.ui import theme
from deskmate.ui.editor.widget.buffer import Position
from tests.support.waiting import wait_until
from tests.ui.helpers import press_keys, write_files


async def open_file(viewer, project_root, name, content, line=None):
    write_files(project_root, {name: content})
    viewer.open(name, line)
    await wait_for_editor(viewer)
    viewer.setFocus()


async def wait_for_editor(viewer):
    await viewer.load_task.wait_finished()
    if viewer.editor.view:
        await viewer.editor.view.update_task.wait_finished()
        await viewer.editor.highlighter.update_task.wait_finished()


async def save_tab(viewer):
    press_keys("Ctrl+S")
    await wait_until(lambda: not viewer.tab.is_dirty)


def select_range(viewer, anchor, cursor=None):
    viewer.editor.view.set_selection(Position(*anchor), Position(*(cursor or anchor)))


def get_text(viewer):
    return "".join(viewer.tab.lines)


def get_row_colors(editor, row):
    """Return the names in `theme.Colors` of the syntax colors in `row`."""
    names = {getattr(theme.get_colors(), name): name for name in ("keyword", "string", "comment", "number")}
    formats = editor.document().findBlockByNumber(row).layout().formats()
    return {names.get(each.format.foreground().color().name(), "other") for each in formats}
