"""File and directory dialogs. Qt's non-native dialog gets Deskmate's icons."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QFileInfo
from PySide6.QtGui import QAbstractFileIconProvider, QIcon
from PySide6.QtWidgets import QFileDialog, QToolButton, QWidget

from deskmate.errors import DeskmateError
from deskmate.ui import theme
from deskmate.ui.widgets.dialogs import open_dialog
from deskmate.ui.widgets.layouts import set_size

_BUTTON_ICONS = {
    "backButton": "arrow-left",
    "forwardButton": "arrow-right",
    "toParentButton": "arrow-up",
    "newFolderButton": "add",
    "listModeButton": "menu",
    "detailModeButton": "list",
}


class _IconProvider(QAbstractFileIconProvider):
    def icon(self, subject: QFileInfo | QAbstractFileIconProvider.IconType, /) -> QIcon:
        if isinstance(subject, QFileInfo):
            return theme.get_icon("folder" if subject.isDir() else "file")
        names = {self.IconType.Computer: "computer", self.IconType.File: "file"}
        return theme.get_icon(names.get(subject, "folder"))


_ICON_PROVIDER = _IconProvider()  # a dialog does not own its provider, and outlives the call that opened it


async def choose_directory(parent: QWidget, title: str) -> Path | None:
    dialog = QFileDialog(parent, title, str(Path.home()))
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.setOption(QFileDialog.Option.ShowDirsOnly)
    return await _ask_path(dialog)


async def choose_file(parent: QWidget, title: str, name_filter: str) -> Path | None:
    dialog = QFileDialog(parent, title, str(Path.home()), name_filter)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    return await _ask_path(dialog)


async def save_file_as(parent: QWidget, title: str, name: str, content: Callable[[], bytes]) -> Path | None:
    """Ask for a path, write the result of `content` to it and return the path."""
    suffix = Path(name).suffix
    dialog = QFileDialog(parent, title, str(Path.home() / name), f"*{suffix}")
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(suffix)
    if file := await _ask_path(dialog):
        try:
            await asyncio.to_thread(lambda: file.write_bytes(content()))
        except OSError as error:
            raise DeskmateError(f"{file} could not be written: {error.strerror}.") from error
    return file


async def _ask_path(dialog: QFileDialog) -> Path | None:
    dialog.setIconProvider(_ICON_PROVIDER)
    for button in dialog.findChildren(QToolButton):
        if name := _BUTTON_ICONS.get(button.objectName()):
            button.setIcon(theme.get_icon(name))
    set_size(dialog, 760, 500)
    return Path(dialog.selectedFiles()[0]) if await open_dialog(dialog) else None
