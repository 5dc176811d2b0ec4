"""The tabs of the open files."""

from collections import Counter
from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QTabBar

from deskmate.control_characters import escape_controls
from deskmate.ui.editor.file_tab import FileTab
from deskmate.ui.widgets import escape_mnemonics, escape_tooltip, make_icon_button

DIRTY_MARK = "●"


class FileTabBar(QTabBar):
    def __init__(self) -> None:
        super().__init__(movable=True, expanding=False, usesScrollButtons=True)
        self.setAccessibleName("Open files")
        self.setElideMode(Qt.TextElideMode.ElideNone)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def tabInserted(self, index: int) -> None:
        button = make_icon_button(
            "close", "Close tab", lambda: self.tabCloseRequested.emit(self.tabAt(button.geometry().center()))
        )
        button.setStyleSheet("padding: 0; margin-right: 2px; qproperty-iconSize: 12px;")
        button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setTabButton(index, QTabBar.ButtonPosition.RightSide, button)

    def update_titles(self, tabs: Sequence[FileTab]) -> None:
        name_counts = Counter(tab.path.rpartition("/")[2] for tab in tabs)
        for index, tab in enumerate(tabs):
            parts = tab.path.split("/")
            name = "/".join(parts[-2:]) if name_counts[parts[-1]] > 1 else parts[-1]
            title = f"{DIRTY_MARK} " * tab.is_dirty + name + " (proposal)" * tab.is_proposal
            if self.tabText(index) != (title := escape_mnemonics(escape_controls(title))):
                self.setTabText(index, title)
            self.setTabToolTip(index, escape_tooltip(escape_controls(tab.path)))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        index = self.tabAt(event.position().toPoint())
        if event.button() == Qt.MouseButton.MiddleButton and index >= 0:
            self.tabCloseRequested.emit(index)
        else:
            super().mouseReleaseEvent(event)
