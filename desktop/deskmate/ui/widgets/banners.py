"""Inline and floating messages."""

from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtWidgets import QApplication, QFrame, QSizePolicy, QWidget

from deskmate.ui import theme
from deskmate.ui.widgets.labels import IconLabel, make_label, make_tool_button
from deskmate.ui.widgets.layouts import make_row, restyle_widget

TONE_ICONS = {
    "info": ("info", "accent"),
    "success": ("circle-check", "success"),
    "warning": ("warning", "warning"),
    "danger": ("error", "danger"),
}


class Banner(QFrame):
    """A message in a tinted box, hidden while it has no text. Tones: info, success, warning, danger."""

    def __init__(self, text: str = "", tone: str = "info", *buttons: QWidget) -> None:
        super().__init__()
        self._icon = IconLabel("info")
        self.label = make_label(wrap=True, selectable=True)
        self.label.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.setLayout(make_row(self._icon, self.label, *buttons, margin=theme.S))
        self.set_message(text, tone)

    def set_message(self, text: str, tone: str = "info") -> None:
        self.label.setText(text)
        self._icon.set_icon(*TONE_ICONS[tone])
        restyle_widget(self, tone=tone)
        # Showing a widget that has no parent yet would open it as a window.
        if not text or self.parentWidget():
            self.setVisible(bool(text))


class Toast(Banner):
    """A banner in the corner of `window`. It closes after a timeout unless `tone` is danger."""

    def __init__(self, window: QWidget, text: str, tone: str, *buttons: QWidget) -> None:
        dismiss = make_tool_button("close", "Dismiss")
        super().__init__(text, tone, *buttons, dismiss)
        dismiss.clicked.connect(self.deleteLater)
        self.setParent(window)
        self.setAccessibleName(text)
        window.installEventFilter(self)
        if tone != "danger":
            QTimer.singleShot(6000, self, self.deleteLater)
        self._update_geometry()
        self.show()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._update_geometry()
        return False

    def _update_geometry(self) -> None:
        area = self.window().rect()
        width = min(theme.scale_length(440), area.width() - 2 * theme.L)
        height = self.heightForWidth(width)
        self.setGeometry(area.width() - width - theme.L, theme.scale_length(3 * theme.XL), width, height)


def show_toast(text: str, tone: str = "info", *buttons: QWidget) -> None:
    """Show a toast in the active window, replacing the previous one."""
    candidates = filter(None, (QApplication.activeWindow(), *QApplication.topLevelWidgets()))
    window_types = (Qt.WindowType.Window, Qt.WindowType.Dialog)
    windows = (each for each in candidates if each.isVisible() and each.windowType() in window_types)
    if window := next(windows, None):
        for old in window.findChildren(Toast):
            old.deleteLater()
        Toast(window, text, tone, *buttons)
