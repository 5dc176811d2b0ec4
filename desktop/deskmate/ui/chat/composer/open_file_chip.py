"""The chip for the open file or selection, which is attached to each message unless it is removed."""

import asyncio
from collections.abc import Callable

from PySide6.QtWidgets import QFrame

from deskmate.agent.transcript.entries import Attachment
from deskmate.errors import DeskmateError
from deskmate.project.root import Project
from deskmate.ui import theme
from deskmate.ui.chat.composer.draft import Draft, format_mention
from deskmate.ui.widgets.buttons import make_icon_button
from deskmate.ui.widgets.labels import ElidedLabel, IconLabel, make_label
from deskmate.ui.widgets.layouts import make_row
from deskmate.ui.widgets.tasks import spawn_task
from deskmate.ui.widgets.text import format_caption


class OpenFileChip(QFrame):
    def __init__(self, project: Project, on_remove: Callable[[], None]) -> None:
        super().__init__()
        self.attachment: Attachment | None = None
        self._project = project
        self._open_file: Attachment | None = None
        self.label = ElidedLabel(role="muted")
        self.remove_button = make_icon_button("close", "Do not send the open file", lambda: self._show(None))
        self.remove_button.clicked.connect(on_remove)
        self._unsaved_label = make_label("with unsaved edits", "caption")
        self._unsaved_label.hide()
        # Set by the editor, and applied to each submitted draft.
        self.add_unsaved_text: Callable[[Draft], Draft] = lambda draft: draft
        layout = make_row(IconLabel("file-text"), self.label, self._unsaved_label, None, self.remove_button)
        layout.setContentsMargins(theme.S, 0, 0, 0)
        self.setLayout(layout)
        self.setProperty("role", "chip")
        self.hide()

    def set_unsaved(self, has_unsaved_text: bool) -> None:
        self._unsaved_label.setVisible(has_unsaved_text)

    def set_open_file(self, open_file: Attachment | None) -> None:
        """A removed chip returns when `open_file` changes."""
        if open_file == self._open_file:
            return
        self._open_file = open_file
        is_same_file = open_file and self.attachment and open_file.path == self.attachment.path
        self._show(open_file if is_same_file else None)
        if open_file and not is_same_file:
            spawn_task(self._show_unless_secret(open_file), self)

    async def _show_unless_secret(self, open_file: Attachment) -> None:
        if not await asyncio.to_thread(is_secret_file, self._project, open_file.path) and (
            open_file is self._open_file
        ):
            self._show(open_file)

    def _show(self, attachment: Attachment | None) -> None:
        self.attachment = attachment
        if attachment:
            mention = format_mention(attachment.path, attachment.start, attachment.end)
            self.label.setText(format_caption(mention[1:]))
        self.setVisible(bool(attachment))


def is_secret_file(project: Project, path: str) -> bool:
    """Blocking. A secret file that the user has allowed counts too: it is sent only by name."""
    try:
        real = project.resolve(path)
    except DeskmateError:
        return True
    return project.is_secret(path) or project.is_secret(real) or project.has_secret_content(real)
