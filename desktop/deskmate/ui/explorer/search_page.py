"""The sidebar page that creates the search panel on first use."""

from collections.abc import Callable
from functools import cached_property

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QApplication, QPlainTextEdit, QWidget

from deskmate.agent.session.conversation import Conversation
from deskmate.project.root import Project
from deskmate.ui.widgets import make_column
lazy from deskmate.ui.explorer.search_panel import SearchPanel

_MAX_SELECTION_LENGTH = 200


class SearchPage(QWidget):
    opened = Signal(object, object)  # path and line
    replaced = Signal()
    show_requested = Signal()

    def __init__(self, project: Project, get_conversation: Callable[[], Conversation | None]) -> None:
        super().__init__()
        self._project, self._get_conversation = project, get_conversation
        self._layout = make_column()
        self.setLayout(self._layout)

    @cached_property
    def panel(self) -> SearchPanel:
        panel = SearchPanel(self._project, self._get_conversation)
        panel.results.opened.connect(self.opened)
        panel.replaced.connect(self.replaced)
        self._layout.addWidget(panel)
        self.setFocusProxy(panel)
        panel.show()
        self._layout.activate()
        return panel

    def showEvent(self, event: QShowEvent) -> None:
        self.panel.show()

    def refresh_results(self) -> None:
        if self._layout.count():
            self.panel.search_now()

    def start_search(self) -> None:
        """Focus the pattern. A selection within one line of the focused editor replaces it."""
        focused = QApplication.focusWidget()
        selection = focused.textCursor().selectedText() if isinstance(focused, QPlainTextEdit) else ""
        self.show_requested.emit()
        if 0 < len(selection) <= _MAX_SELECTION_LENGTH and selection.isprintable():
            self.panel.regex.setChecked(False)
            self.panel.pattern.setText(selection)
        self.panel.pattern.setFocus()
        self.panel.pattern.selectAll()

    def search_directory(self, directory: str) -> None:
        self.start_search()
        self.panel.filter_paths.setChecked(True)
        self.panel.include.setText("/" + "".join(f"\\{c}" if c in "*?[\\,{" else c for c in directory) + "/")
