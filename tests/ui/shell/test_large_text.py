"""Large fonts clip nothing."""

import pytest
from PySide6.QtWidgets import QLabel, QPushButton, QScrollArea, QToolButton

from deskmate.project.root import Project
from deskmate.ui import theme
from deskmate.ui.explorer.tree import FileTree
from deskmate.ui.settings.dialog import SettingsDialog
from deskmate.ui.widgets import IconLabel
from deskmate.ui.widgets.palette import Palette
from tests.support.waiting import wait_until
from tests.ui.helpers import press_keys, wait_for_widget, write_files


@pytest.mark.parametrize("size", [10, 14, theme.FONT_SIZES[-1]])
async def test_starters_show_all_their_text(window, size):
    theme.apply_theme("light", size)
    page = window.controller.chat.page.starters
    labels = [button.findChild(QLabel) for button in page.findChildren(QPushButton)]
    assert len(labels) == 3

    def is_unclipped(label):
        return label.height() >= label.heightForWidth(label.width()) and label.parent().rect().contains(
            label.geometry()
        )

    await wait_until(lambda: all(map(is_unclipped, labels)) and page.widget().width() <= page.width())


async def test_icons_scale_with_the_font_size(window):
    button = window.controller.chat.findChild(QToolButton)
    icon = window.controller.chat.status_line.findChild(IconLabel)
    initial = button.iconSize().width(), icon.sizeHint().width()
    theme.apply_theme("light", 24)
    assert (button.iconSize().width(), icon.sizeHint().width()) == (2 * initial[0], 2 * initial[1])


async def test_a_large_font_hides_the_sidebar_until_it_is_toggled(window):
    window.resize(1280, 720)
    theme.apply_theme("light", 16)
    assert window.files.isVisible()
    theme.apply_theme("light", 24)
    assert not window.files.isVisible()
    press_keys("Ctrl+B")
    assert window.files.isVisible()


async def test_the_palette_stays_inside_the_window(window):
    theme.apply_theme("light", 24)
    window.resize(1280, 600)
    press_keys("F1")
    palette = await wait_for_widget(window, Palette, lambda palette: palette.list.rows)
    assert window.rect().contains(palette.geometry())


async def test_the_settings_fit_the_screen_without_scrolling_sideways(window):
    theme.apply_theme("light", 18)
    press_keys("Ctrl+,")
    dialog = await wait_for_widget(window, SettingsDialog)
    assert dialog.height() <= dialog.screen().availableSize().height()
    assert (await wait_for_widget(dialog, QScrollArea)).horizontalScrollBar().maximum() == 0


async def test_the_status_column_fits_both_markers(project_root):
    write_files(project_root, {"a.py": ""})
    tree = FileTree(Project(project_root))  # a window would replace the markers with the real statuses
    tree.show()
    await tree.set_pending({"a.py": True})
    tree.set_git({"a.py": "modified"})
    assert tree.items["a.py"].text(1) == "●M"
    assert tree.columnWidth(1) >= tree.sizeHintForColumn(1)
