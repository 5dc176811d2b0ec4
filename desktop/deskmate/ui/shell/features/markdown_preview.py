"""The preview of a Markdown tab. The chat's renderer loads no images, and opens a link only on a click."""

import posixpath
from collections.abc import Callable

from PySide6.QtWidgets import QScrollArea

from deskmate.changes.workspace import Workspace
from deskmate.project.text import normalize_newlines
from deskmate.ui import theme
from deskmate.ui.chat.markdown.links import LinkHandler
from deskmate.ui.chat.markdown.view import MarkdownView
from deskmate.ui.editor.file_tab import FileTab
from deskmate.ui.widgets import make_column, make_frame


class MarkdownPreview(QScrollArea):
    def __init__(self, open_location: Callable[[str, int], None]) -> None:
        super().__init__(widgetResizable=True)
        self.setAccessibleName("Markdown preview")
        self._open_location = open_location
        self._displayed = "", ""

    def show_tab(self, tab: FileTab, workspace: Workspace) -> None:
        text = normalize_newlines("".join(tab.lines))
        if (tab.path, text) != self._displayed:
            self._displayed = tab.path, text
            links = _RelativeLinks(workspace, self._open_location, posixpath.dirname(tab.path))
            view = MarkdownView(links, is_document=True)
            self.setWidget(make_frame(make_column(view, None, margin=theme.L)))
            view.set_text(text)


class _RelativeLinks(LinkHandler):
    """Resolves a link from the file's `directory` first."""

    def __init__(
        self, workspace: Workspace, open_location: Callable[[str, int], None], directory: str
    ) -> None:
        super().__init__(workspace, open_location)
        self._directory = directory

    def _resolve_path(self, path: str) -> str:
        relative = posixpath.join(self._directory, path).lstrip("/")
        return super()._resolve_path(relative if self.is_file(relative) else path)
