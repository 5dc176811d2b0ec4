"""The panes of a project window and their saved layout."""

from functools import cached_property
from typing import Any

from PySide6.QtCore import QByteArray
from PySide6.QtWidgets import QApplication, QSplitter, QStatusBar, QTabWidget, QWidget

from deskmate.control_characters import escape_controls
from deskmate.project.root import Project
from deskmate.storage.database import Database
from deskmate.storage.settings import Settings
from deskmate.ui import theme
from deskmate.ui.explorer.panel import ExplorerPanel
from deskmate.ui.shell.base_window import BaseWindow
from deskmate.ui.widgets import make_column, make_frame, set_size
from deskmate.ui.widgets.row_list import Row, make_file_row
from deskmate.ui.widgets.side_pane import SidePane
lazy from deskmate.ui.editor.file_viewer import FileViewer
lazy from deskmate.ui.widgets.palette import Palette

THREE_PANES_WIDTH = 640


class PaneWindow(BaseWindow):
    def __init__(self, project: Project, db: Database) -> None:
        super().__init__(db)
        self.project = project
        self.project_settings = Settings(db, str(project.root))
        self.setWindowTitle(f"{escape_controls(project.root.name)} \N{EN DASH} Deskmate")

        self.files = ExplorerPanel(project, self.settings)
        self.sidebar, self.pane = QTabWidget(usesScrollButtons=False), SidePane()
        self.sidebar.tabBar().setAccessibleName("Sidebar")
        self.sidebar.addTab(self.files, "Files")
        self.center_layout = make_column(spacing=0)
        self.splitter = QSplitter(childrenCollapsible=False)
        self._sidebar_frame = make_frame(make_column(self.sidebar), "panel")
        self._center_frame = make_frame(self.center_layout)
        self._is_sidebar_shown = True  # unless the side pane is maximized
        self._splitter_state = QByteArray()  # from before the side pane was maximized
        for stretch, part in ((0, self._sidebar_frame), (1, self._center_frame), (1, self.pane)):
            self.splitter.addWidget(part)
            self.splitter.setStretchFactor(self.splitter.count() - 1, stretch)
        self.setCentralWidget(self.splitter)
        self.setStatusBar(QStatusBar(sizeGripEnabled=False))
        menu_names = "Project", "Session", "Go", "View"
        self.menus = {name: self.menuBar().addMenu(f"&{name}") for name in menu_names}

        self.files.opened.connect(lambda path: self.viewer.open(path))
        theme.changed.connect(self._hide_sidebar_if_narrow)
        self.pane.maximized_changed.connect(self._apply_maximized)
        app = QApplication.instance()
        assert isinstance(app, QApplication)
        app.focusChanged.connect(self._reveal_focused_widget)
        self._restore_panes()
        self.setFocus()  # until the prompt exists

    @cached_property
    def viewer(self) -> FileViewer:
        """Created on first use, after the first paint."""
        viewer = FileViewer(self.project, self.db)
        viewer.raised.connect(lambda: self.show_page(viewer))
        self.pane.addTab(viewer, "File")
        return viewer

    def show_page(self, page: QWidget, *, focus: bool = False) -> None:
        """Show a page of the sidebar or of the side pane."""
        tabs = self.pane if self.pane.indexOf(page) >= 0 else self.sidebar
        tabs.setCurrentWidget(page)
        if tabs is self.pane:
            self.pane.show()
        else:
            self._show_sidebar(True)
        if focus:
            page.setFocus()

    def release_page(self, page: QWidget) -> None:
        """If the side pane shows the empty `page`, show the open file instead, or else hide the pane."""
        if self.pane.currentWidget() is page:
            self.pane.set_maximized(False)
            if self.viewer.path:
                self.pane.setCurrentWidget(self.viewer)
            else:
                self.pane.hide()

    def is_pane_in_use(self) -> bool:
        """Whether the side pane has the focus or the pointer. An open palette may return the focus to it."""
        focused = self.focusWidget()
        has_focus = focused is not None and self.pane.isAncestorOf(focused)
        has_palette = any(palette.isVisible() for palette in self.findChildren(Palette))
        return self.pane.isVisible() and (has_focus or has_palette or self.pane.underMouse())

    def toggle_sidebar(self) -> None:
        self._show_sidebar(self._sidebar_frame.isHidden())

    def toggle_pane(self) -> None:
        self.pane.set_maximized(False)
        self.pane.setVisible(self.pane.isHidden())

    async def quick_open(self) -> None:
        async def find_rows(query: str) -> list[Row]:
            name = query.partition(":")[0]
            return [make_file_row(path) for path in await self.files.file_list.find_matches(name)]

        palette = Palette(self, "Go to a file, or to file:line", find_rows)
        if row := await palette.pick_row():
            line = palette.field.text().partition(":")[2].strip()[:20]
            self.viewer.open(row.value, int(line) if line.isdecimal() else None)
            self.viewer.setFocus()
            await self.files.tree.select_path(row.value)

    def _show_sidebar(self, is_shown: bool) -> None:
        if is_shown:
            self.pane.set_maximized(False)
        self._is_sidebar_shown = is_shown
        self._sidebar_frame.setVisible(is_shown)

    def _apply_maximized(self, is_maximized: bool) -> None:
        if is_maximized:
            self._splitter_state = self.splitter.saveState()
            self.pane.show()
            if not self.pane.isAncestorOf(self.focusWidget()):
                # The tab bar has no shortcuts, so text typed for the prompt cannot accept a change.
                self.pane.tabBar().setFocus()
        self._center_frame.setVisible(not is_maximized)
        self._sidebar_frame.setVisible(self._is_sidebar_shown and not is_maximized)
        if not is_maximized:
            self.splitter.restoreState(self._splitter_state)

    def _reveal_focused_widget(self, _: QWidget | None, focused: QWidget | None) -> None:
        """Restore the side pane when a command focuses the chat behind it."""
        if self.pane.is_maximized and focused and self._center_frame.isAncestorOf(focused):
            self.pane.set_maximized(False)

    def _restore_panes(self) -> None:
        layout = self.project_settings.get("layout", {})
        if not self.restoreGeometry(QByteArray.fromHex(layout.get("geometry", "").encode())):
            set_size(self, 1280, 800)
        self.splitter.setSizes([min(theme.scale_length(240), self.width() // 4), 490, 550])
        self.splitter.restoreState(QByteArray.fromHex(layout.get("splitter", "").encode()))
        self._show_sidebar(layout.get("sidebar", not self._is_narrow()))
        self.pane.setVisible(layout.get("pane", False))

    def _is_narrow(self) -> bool:
        return self.width() < theme.scale_length(THREE_PANES_WIDTH)

    def _hide_sidebar_if_narrow(self) -> None:
        """With a large font, three panes would clip the buttons of the chat and the review."""
        if self._is_narrow():
            self._show_sidebar(False)

    def _restore_pages(self, layout: dict[str, Any]) -> None:
        if layout.get("file"):
            self.viewer.open(layout["file"])
        self.pane.setCurrentIndex(layout.get("pane_tab", 0))
        if not self.files.isAncestorOf(self.focusWidget()):
            self.sidebar.setCurrentIndex(layout.get("sidebar_tab", 0))
        self.pane.setVisible(layout.get("pane", False))

    def _serialize_layout(self) -> dict[str, object]:
        self.pane.set_maximized(False)
        return {
            "geometry": bytes(self.saveGeometry().data()).hex(),
            "splitter": bytes(self.splitter.saveState().data()).hex(),
            "sidebar": not self._sidebar_frame.isHidden(),
            "pane": not self.pane.isHidden(),
            "sidebar_tab": self.sidebar.currentIndex(),
            "pane_tab": self.pane.currentIndex(),
            "expanded": list(self.files.tree.expanded_directories),
            "file": self.viewer.path if self.viewer.document else "",
        }
