"""The tab widget beside the chat, which can fill the window."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabWidget, QWidget

from deskmate.ui import theme
from deskmate.ui.widgets.buttons import make_icon_button
from deskmate.ui.widgets.layouts import make_frame, make_row
from deskmate.ui.widgets.text import escape_tooltip


class SidePane(QTabWidget):
    """Holds the maximized state. The window hides its other panes on `maximized_changed`."""

    maximized_changed = Signal(bool)

    def __init__(self) -> None:
        super().__init__(usesScrollButtons=False)
        self.is_maximized = False
        self.tabBar().setAccessibleName("Side pane")
        self.maximize_button = make_icon_button("maximize", "Maximize or restore", self.toggle_maximized)
        self.maximize_button.setToolTip(escape_tooltip("Maximize or restore the side pane (Ctrl+Shift+J)"))
        self.setCornerWidget(make_frame(make_row(self.maximize_button, margin=theme.XS)))

    def set_maximized(self, is_maximized: bool) -> None:
        if is_maximized != self.is_maximized:
            self.is_maximized = is_maximized
            self.maximize_button.setIcon(theme.get_icon("restore" if is_maximized else "maximize"))
            self.maximized_changed.emit(is_maximized)

    def toggle_maximized(self) -> None:
        self.set_maximized(not self.is_maximized)


def find_side_pane(widget: QWidget) -> SidePane | None:
    """Return the side pane that contains `widget`, in the same window."""
    while not isinstance(widget, SidePane):
        if widget.isWindow() or (parent := widget.parentWidget()) is None:
            return None
        widget = parent
    return widget
