"""The sidebar's file tree, with its filter and context menu."""

from collections.abc import Sequence

from PySide6.QtCore import QPoint, Signal
from PySide6.QtWidgets import QApplication, QStackedWidget, QWidget
lazy from PySide6.QtGui import QAction
lazy from PySide6.QtWidgets import QMenu, QToolButton

from deskmate.project.root import Project
from deskmate.storage.settings import Settings
from deskmate.ui import theme
from deskmate.ui.editor.external import open_in_editor, reveal_path
from deskmate.ui.explorer.quick_open import get_file_list
from deskmate.ui.explorer.tree import FileTree
from deskmate.ui.widgets import EmptyState, Handler, RestartableTask, make_column, make_row, make_slot
from deskmate.ui.widgets.menus import connect_context_menu
from deskmate.ui.widgets.row_list import RowList, SearchField, make_file_row


class ExplorerPanel(QWidget):
    opened = Signal(object)
    attach_requested = Signal(object)
    search_requested = Signal(object)  # a directory

    def __init__(self, project: Project, settings: Settings) -> None:
        super().__init__()
        self._project, self._settings = project, settings
        self.file_list = get_file_list(project)
        self.tree = FileTree(project)
        self.matches = RowList("Matching files")
        self.filter = SearchField("Filter files", self.matches, "filter")
        self._no_matches = EmptyState("search", "No file matches", "Ignored files are left out.")
        self._empty = EmptyState("folder", "An empty folder", "Create a file, or ask for one in the chat.")
        self._create_actions: Sequence[QAction] = ()
        self._edit_actions: Sequence[QAction] = ()
        self._toolbar = make_row(self.filter, margin=theme.S, spacing=0)
        self._pages = QStackedWidget()
        for page in (self.tree, self.matches, self._no_matches, self._empty):
            self._pages.addWidget(page)
        self.setLayout(make_column(self._toolbar, self._pages, spacing=0))
        self._pages.setContentsMargins(theme.XS, 0, theme.XS, 0)
        self.setFocusProxy(self.tree)

        self.filter.textChanged.connect(RestartableTask(self, self._apply_filter))
        self.tree.listed.connect(self._select_page)
        self.tree.opened.connect(self.opened)
        self.matches.chosen.connect(self.opened)
        connect_context_menu(self.tree, self._show_menu)
        connect_context_menu(self.matches, self._show_menu)

    def set_actions(self, create_actions: Sequence[QAction], edit_actions: Sequence[QAction]) -> None:
        """Add the file operations, which are loaded after the first paint."""
        self._create_actions, self._edit_actions = create_actions, edit_actions
        self._toolbar.addSpacing(theme.XS)
        for action in create_actions:
            button = QToolButton()
            button.setDefaultAction(action)
            button.setAccessibleName(action.text())
            self._toolbar.addWidget(button)

    async def _apply_filter(self) -> None:
        query = self.filter.text().strip()
        paths = await self.file_list.find_matches(query, 200) if query else []
        self.matches.set_rows(map(make_file_row, paths))
        self._select_page()

    def _select_page(self) -> None:
        if self.filter.text().strip():
            self._pages.setCurrentWidget(self.matches if self.matches.rows else self._no_matches)
        else:
            self._pages.setCurrentWidget(self.tree if self.tree.items else self._empty)

    def _show_menu(self, point: QPoint) -> None:
        menu = QMenu(self)
        if self.matches.isVisible() and self.matches.current:
            self._add_path_actions(menu, self.matches.current.value, is_dir=False)
        else:
            menu.addActions(self._create_actions)
            if self.tree.selected_paths and (entry := self.tree.current):
                menu.addSeparator()
                self._add_path_actions(menu, entry.path, entry.is_dir)
                menu.addSeparator()
                menu.addActions(self._edit_actions)
        menu.aboutToHide.connect(menu.deleteLater)
        menu.popup(point)

    def _add_path_actions(self, menu: QMenu, path: str, is_dir: bool) -> None:
        file = self._project.root / path
        items: list[tuple[str, str, Handler]] = [
            ("Add to Chat", "at", lambda: self.attach_requested.emit(path + "/" * is_dir)),
            ("Search in Directory", "search", lambda: self.search_requested.emit(path))
            if is_dir
            else ("Open in My Editor", "external", lambda: open_in_editor(file, self._settings)),
            ("Reveal in File Manager", "folder-open", lambda: reveal_path(file)),
            ("Copy Path", "copy", lambda: QApplication.clipboard().setText(path)),
        ]
        for text, icon, handler in items:
            menu.addAction(theme.get_icon(icon), text).triggered.connect(make_slot(handler))
