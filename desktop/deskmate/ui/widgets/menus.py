"""Context menus."""

from collections.abc import Callable

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QAbstractScrollArea, QMenu, QWidget

from deskmate.ui import theme
from deskmate.ui.widgets.tasks import Handler, make_slot
from deskmate.ui.widgets.text import escape_mnemonics


def connect_context_menu(view: QAbstractScrollArea, handler: Callable[[QPoint], None]) -> None:
    """Call `handler` with the global position of a right click or menu key press."""
    view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
    view.customContextMenuRequested.connect(lambda point: handler(view.viewport().mapToGlobal(point)))


def show_menu(owner: QWidget, position: QPoint, *entries: tuple[str, str, Handler]) -> None:
    """Each entry is a tuple of text, icon name and handler."""
    menu = QMenu(owner)
    for text, icon, handler in entries:
        menu.addAction(theme.get_icon(icon), escape_mnemonics(text)).triggered.connect(make_slot(handler))
    menu.aboutToHide.connect(menu.deleteLater)
    menu.popup(position)
