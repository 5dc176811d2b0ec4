"""Helpers that drive the review with the keyboard and mouse."""

from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from deskmate.ui.review.diff.selection import format_row
from tests.support.waiting import wait_until
from tests.ui.helpers import activate_window


async def wait_for_review(review, workspace):
    await wait_until(lambda: not review.is_deciding and review.browser.revision is workspace.revision)


def read_screen(view):
    """The rows in view, as text."""
    lines = []
    for row in (view.diff.get_row(index) for index, _ in view.iter_viewport_rows()):
        if row.block.kind == "header":
            lines.append(f"== {row.section.change.path}")
        elif row.block.kind == "fold":
            lines.append(f"... {row.block.lines.new_end - row.block.lines.new_start}")
        lines += format_row(row)
    return lines


def list_cells(view):
    """The laid-out text of the lines in view."""
    rows = (view.diff.get_row(index) for index, _ in view.iter_viewport_rows())
    lines = [row for row in rows if row.block.kind in ("same", "changed")]
    return [column.cell for row in lines for column in view.renderer.get_columns(row) if column.cell]


def find_button(view, command, path=None, hunk=None, nth=0):
    view.viewport().repaint()
    targets = [
        target
        for target in view.targets
        if (target.button.command, target.hunk) == (command, hunk)
        and path in (None, target.row.section.change.path)
    ]
    return targets[nth].area.center()


def click_command(view, *args, **kwargs):
    QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=find_button(view, *args, **kwargs))


def move_mouse(view, point, held=Qt.MouseButton.NoButton):
    # QTest.mouseMove runs a nested event loop, in which a resumed task fails and never continues.
    positions = QPointF(point), QPointF(view.viewport().mapToGlobal(point))
    event = QMouseEvent(
        QEvent.Type.MouseMove, *positions, Qt.MouseButton.NoButton, held, Qt.KeyboardModifier.NoModifier
    )
    QApplication.sendEvent(view.viewport(), event)


async def focus_widget(widget):
    await activate_window(widget.window())
    widget.setFocus()
