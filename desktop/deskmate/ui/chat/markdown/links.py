"""Handle clicks on chat links. No link opens without a click."""

import asyncio
import os
from collections.abc import Callable

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from deskmate.changes.workspace import Workspace
from deskmate.errors import DeskmateError
from deskmate.ui.chat.markdown.renderer import parse_link
from deskmate.ui.editor.widget.code_editor import CodeEditor
from deskmate.ui.widgets.dialogs import QuestionDialog, open_dialog


def encode_url(url: QUrl) -> str:
    """Return `url` in ASCII, which exposes a homograph host name."""
    return bytes(url.toEncoded().data()).decode()


class LinkHandler:
    def __init__(self, workspace: Workspace, open_location: Callable[[str, int], None]) -> None:
        self._workspace = workspace
        self._open_location = open_location

    def is_file(self, path: str) -> bool:
        """Return whether `path` is a project file, on disk or pending."""
        try:
            path = self._workspace.project.resolve(path)
        except DeskmateError:
            return False
        states, root = self._workspace.revision.states, self._workspace.project.root
        return states[path] is not None if path in states else os.path.isfile(root / path)

    async def open_url(self, url: QUrl, parent: QWidget) -> None:
        address = encode_url(url)
        if location := parse_link(address):
            self._open_location(await asyncio.to_thread(self._resolve_path, location[0]), location[1])
        elif url.scheme() not in ("http", "https"):
            raise DeskmateError(f"Only web links and the project's files can be opened, not {address[:200]}")
        else:
            title = f"Open {bytes(QUrl.toAce(url.host()).data()).decode()} in your browser?"
            content = CodeEditor(address, name="Address", max_lines=8)
            if await open_dialog(QuestionDialog(parent.window(), title, content, "Open", "primary")):
                QDesktopServices.openUrl(url)

    def _resolve_path(self, path: str) -> str:
        if self.is_file(path):
            return self._workspace.project.resolve(path)
        # Models often omit the parent directories.
        matches = [file for file in self._workspace.files() if file.endswith(f"/{path}")]
        if not matches:
            raise DeskmateError(f"There is no file {path} in this project.")
        if len(matches) > 1:
            raise DeskmateError(f"Several files are named {path}: {', '.join(matches[:5])}.")
        return matches[0]
