"""Desktop notifications and a title prefix for an inactive window."""

from PySide6.QtCore import QEvent, QObject, Signal
from PySide6.QtWidgets import QApplication, QSystemTrayIcon, QWidget

from deskmate.storage.settings import Settings

_TITLE_PREFIX = "● "


class Notifier(QObject):
    window_activated = Signal()

    def __init__(self, window: QWidget, settings: Settings) -> None:
        super().__init__(window)
        self._window, self._settings = window, settings
        self._tray: QSystemTrayIcon | None = None
        window.installEventFilter(self)

    def notify_user(self, text: str) -> None:
        window = self._window
        if window.isActiveWindow() or not window.isVisible():
            return
        title = window.windowTitle().removeprefix(_TITLE_PREFIX)
        window.setWindowTitle(_TITLE_PREFIX + title)
        if self._settings.get("notifications", True):
            QApplication.alert(window)
            if QSystemTrayIcon.isSystemTrayAvailable():
                # Some notification services parse markup and load the images that it references.
                self._show_tray_icon().showMessage(title, text[:200].replace("<", "\N{SMALL LESS-THAN SIGN}"))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.WindowActivate:
            self._window.setWindowTitle(self._window.windowTitle().removeprefix(_TITLE_PREFIX))
            if self._tray:
                self._tray.hide()
            self.window_activated.emit()
        return False

    def _show_tray_icon(self) -> QSystemTrayIcon:
        if not self._tray:
            self._tray = QSystemTrayIcon(QApplication.windowIcon(), self)
            self._tray.messageClicked.connect(self._window.activateWindow)
            self._tray.activated.connect(self._window.activateWindow)
        self._tray.show()
        return self._tray
