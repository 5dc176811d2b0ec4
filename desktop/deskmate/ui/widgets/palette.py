"""A popup that selects a file, command or model by incremental search."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QAction, QColor, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QApplication, QFrame, QGraphicsDropShadowEffect, QWidget
from shiboken6 import isValid

from deskmate.ui import theme
from deskmate.ui.widgets.labels import make_label
from deskmate.ui.widgets.layouts import make_column
from deskmate.ui.widgets.row_list import ENTER_KEYS, Row, RowList, SearchField, is_escape_override
from deskmate.ui.widgets.tasks import RestartableTask, make_slot, spawn_task

type RowSource = Callable[[str], Awaitable[Sequence[Row]]]
VISIBLE_ROWS = 12


class Palette(QFrame):
    def __init__(self, window: QWidget, hint: str, source: RowSource) -> None:
        super().__init__(window)
        self.setObjectName("popup")
        self._source = source
        self._result: asyncio.Future[Row | None] = asyncio.get_running_loop().create_future()
        self.search = RestartableTask(self, self._load_rows)
        self.list = RowList("Matches")
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.list.chosen.connect(make_slot(self._choose_row))
        self.field = SearchField(hint, self.list)
        self.field.textChanged.connect(self.search)
        self.field.installEventFilter(self)
        self._placeholder = make_label("Searching…", "muted")
        self._placeholder.setMargin(theme.S)
        shadow = QGraphicsDropShadowEffect(self, blurRadius=theme.XL, color=QColor(0, 0, 0, 70))
        shadow.setOffset(0, theme.XS)
        self.setGraphicsEffect(shadow)
        self.setLayout(make_column(self.field, self.list, self._placeholder, margin=theme.S))

    async def pick_row(self) -> Row | None:
        """Return the chosen row, or None on Escape or loss of focus."""
        previous_focus = QApplication.focusWidget()
        self._update_geometry()
        self.show()
        self.field.setFocus()
        self.search()
        try:
            return await self._result
        finally:
            if isValid(self):  # the window may have been closed and deleted
                if previous_focus and self.field.hasFocus():
                    previous_focus.setFocus()
                self.hide()
                self.deleteLater()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        is_press = event.type() == QEvent.Type.KeyPress
        if is_press and isinstance(event, QKeyEvent) and event.key() in ENTER_KEYS:
            spawn_task(self._choose_row(), self)
            return True
        if is_escape_override(event) or event.type() == QEvent.Type.FocusOut:
            event.accept()
            self._set_result(None)
        return is_escape_override(event)

    async def _load_rows(self) -> None:
        self.list.set_rows(await self._source(self.field.text()))
        self._placeholder.setText("Nothing matches.")
        self._update_geometry()

    async def _choose_row(self) -> None:
        await self.search.wait_finished()  # Enter may precede the results for the last character
        if self.list.current:
            self._set_result(self.list.current)

    def _set_result(self, row: Row | None) -> None:
        if not self._result.done():
            self._result.set_result(row)

    def _update_geometry(self) -> None:
        count, window = self.list.count(), self.window()
        self.list.setVisible(count > 0)
        self._placeholder.setVisible(count == 0)
        top, row_height = 3 * theme.XL, self.list.get_row_height()
        max_height = window.height() - top - self.field.sizeHint().height() - 2 * theme.XL
        self.list.setFixedHeight(min(count, VISIBLE_ROWS, max(max_height // row_height, 1)) * row_height)
        width = min(theme.scale_length(600), window.width() - 2 * theme.L)
        self.setGeometry((window.width() - width) // 2, top, width, self.sizeHint().height())


async def choose_row(window: QWidget, hint: str, rows: Sequence[Row]) -> Row | None:
    """Show a palette of the `rows` whose title contains every word of the query."""

    async def find_rows(query: str) -> list[Row]:
        return [row for row in rows if all(word in row.title.lower() for word in query.lower().split())]

    return await Palette(window, hint, find_rows).pick_row()


def list_commands(window: QWidget) -> list[Row]:
    """Return the enabled actions under `window`, except local ones of hidden pages, sorted by title."""
    rows = {}
    for action in window.findChildren(QAction):
        title = re.sub("&(.)", r"\1", action.text())
        if title and action.isEnabled() and action.isVisible() and not action.menu() and _is_in_view(action):
            keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
            rows[title] = Row(action, title, keys)
    return [rows[title] for title in sorted(rows, key=str.casefold)]


def _is_in_view(action: QAction) -> bool:
    """A local action, such as a commit or a deletion, must not apply to content that is not displayed."""
    owner = action.parent()
    is_local = action.shortcutContext() != Qt.ShortcutContext.WindowShortcut
    return not is_local or not isinstance(owner, QWidget) or owner.isVisible()


async def run_command(window: QWidget) -> None:
    if row := await choose_row(window, "Run a command", list_commands(window)):
        row.value.trigger()
