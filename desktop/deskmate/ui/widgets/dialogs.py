"""Awaitable dialogs, which do not block other tasks."""

import asyncio

from PySide6.QtWidgets import QDialog, QDialogButtonBox, QLineEdit, QWidget
from shiboken6 import isValid

from deskmate.ui import theme
from deskmate.ui.widgets.buttons import make_button
from deskmate.ui.widgets.labels import make_label
from deskmate.ui.widgets.layouts import make_column, set_size


async def open_dialog(dialog: QDialog) -> bool:
    """Return whether `dialog` was accepted. It is deleted at the caller's next `await`."""
    finished: asyncio.Future[int] = asyncio.get_running_loop().create_future()
    dialog.finished.connect(lambda code: None if finished.done() else finished.set_result(code))
    dialog.destroyed.connect(lambda: finished.cancel())
    # exec() would nest the event loop, which breaks every other task.
    dialog.open()
    try:
        return await finished == QDialog.DialogCode.Accepted
    finally:
        if isValid(dialog):
            dialog.hide()
            dialog.deleteLater()


class QuestionDialog(QDialog):
    """A dialog with a title, `content`, Cancel and an accept button."""

    def __init__(
        self, parent: QWidget, title: str, content: QWidget, accept_text: str, kind: str = "primary"
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.accept_button, self.cancel_button = make_button(accept_text, kind=kind), make_button("Cancel")
        buttons = QDialogButtonBox()
        buttons.addButton(self.accept_button, QDialogButtonBox.ButtonRole.AcceptRole)
        buttons.addButton(self.cancel_button, QDialogButtonBox.ButtonRole.RejectRole)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        heading = make_label(title, "heading", wrap=True)
        self.setLayout(make_column(heading, content, buttons, margin=theme.XL, spacing=theme.L))
        set_size(self, 420, 0)
        self.resize(self.width(), self.heightForWidth(self.width()))
        for each in (self.accept_button, self.cancel_button):
            each.setAutoDefault(True)
        default = self.cancel_button if kind == "danger" else self.accept_button
        default.setDefault(True)
        (content if isinstance(content, QLineEdit) else default).setFocus()


async def ask_confirmation(
    parent: QWidget, title: str, text: str, accept_text: str, *, danger: bool = False
) -> bool:
    content = make_label(text, wrap=True, selectable=True)
    kind = "danger" if danger else "primary"
    return await open_dialog(QuestionDialog(parent, title, content, accept_text, kind))


async def ask_text(
    parent: QWidget, title: str, accept_text: str, text: str = "", hint: str = ""
) -> str | None:
    """Return one line of input, or None if the dialog is cancelled."""
    field = QLineEdit(text, placeholderText=hint)
    field.setAccessibleName(title)
    field.selectAll()
    dialog = QuestionDialog(parent, title, field, accept_text)
    return field.text() if await open_dialog(dialog) else None
