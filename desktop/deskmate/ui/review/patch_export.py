"""Export a revision as a patch, to the clipboard or a file."""

import asyncio

from PySide6.QtWidgets import QApplication, QWidget

from deskmate.changes.patch import format_patch, format_patch_text
from deskmate.changes.revision import Revision
from deskmate.ui.widgets import show_toast
from deskmate.ui.widgets.file_dialogs import save_file_as


async def copy_patch(revision: Revision) -> None:
    QApplication.clipboard().setText(await asyncio.to_thread(format_patch_text, revision.changes.values()))
    show_toast("The patch is on the clipboard.", "success")


async def save_patch(parent: QWidget, revision: Revision) -> None:
    changes = revision.changes.values()
    if file := await save_file_as(parent, "Save as a patch", "changes.patch", lambda: format_patch(changes)):
        show_toast(f"Saved {file.name}. Its paths are relative to the project directory.", "success")
