"""The page of the open files: their tabs, and the current one as text, an image or a message."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack
from functools import partial

from PySide6.QtCore import QPoint, QSignalBlocker, Signal
from PySide6.QtWidgets import QDialogButtonBox, QStackedWidget, QWidget

from deskmate.control_characters import escape_controls
from deskmate.project.paths import remap_path
from deskmate.project.root import FileState, Project
from deskmate.storage.database import Database
from deskmate.storage.settings import Settings
from deskmate.storage.unsaved_texts import UnsavedTexts
from deskmate.ui.editor.file_editor import FileEditor
from deskmate.ui.editor.file_header import FileHeader
from deskmate.ui.editor.file_tab import FileTab, TabContext
from deskmate.ui.editor.find_bar import FindBar
from deskmate.ui.editor.image_canvas import ImageCanvas
from deskmate.ui.editor.tab_bar import FileTabBar
from deskmate.ui.widgets.buttons import make_button
from deskmate.ui.widgets.dialogs import QuestionDialog, open_dialog
from deskmate.ui.widgets.labels import EmptyState, make_label
from deskmate.ui.widgets.layouts import make_column, make_frame, make_row
from deskmate.ui.widgets.menus import connect_context_menu
from deskmate.ui.widgets.tasks import RestartableTask, spawn_task
lazy from deskmate.ui.editor.document import Document
lazy from deskmate.ui.editor.model_context import map_lines

MAX_TABS = 20  # beyond this, the least recently used tab without unsaved text is closed


def has_text(tab: FileTab) -> bool:
    return bool(tab.source or (tab.document and tab.document.parts))


class FileViewer(QWidget):
    attach_requested = Signal(object, object, object)  # path, first and last selected line or None twice
    review_requested = Signal(object)
    raised = Signal()  # requests that the viewer be made visible
    encoding_changed = Signal()
    tab_changed = Signal()  # another tab is current, or the current one has been loaded or saved
    state_changed = Signal()  # anything that `show_current_tab` displays
    context_menu_requested = Signal(QPoint)
    edited = Signal()
    cursor_moved = Signal()
    definition_requested = Signal()

    def __init__(self, project: Project, db: Database) -> None:
        super().__init__()
        self._project_settings = Settings(db, str(project.root))
        self.context = TabContext(project, db, UnsavedTexts(self._project_settings))
        self.tab = self._empty_tab = FileTab(self, self.context, "")
        self.tabs: list[FileTab] = []  # in the order of the tab bar
        self._recent_tabs: list[FileTab] = []  # the current one is last
        self._is_restored = False
        self._store_task = RestartableTask(self, self._store_tabs)
        self.preview: QWidget | None = None

        self.tab_bar = FileTabBar()
        self.tab_bar.currentChanged.connect(lambda index: self._select_tab(self.tabs[index]))
        self.tab_bar.tabBarClicked.connect(lambda: spawn_task(self._focus_later(), self))
        self.tab_bar.tabMoved.connect(lambda old, new: self.tabs.insert(new, self.tabs.pop(old)))
        self.tab_bar.tabCloseRequested.connect(lambda index: spawn_task(self.close_tab(self.tabs[index])))
        self.find_bar, self.image_canvas = FindBar(), ImageCanvas()
        self.message = EmptyState("file-text", "")
        self.pages = QStackedWidget()
        for page in self.message, self.image_canvas:
            self.pages.addWidget(page)
        self.tools = make_row(spacing=0)
        self.header = FileHeader(make_frame(self.tools))
        self.header.save_requested.connect(lambda: spawn_task(self.tab.save()))
        self.header.review_requested.connect(lambda: self.review_requested.emit(self.path))
        self.header.switch_requested.connect(lambda: spawn_task(self.switch_target(not self.tab.is_proposal)))
        self.column = make_column(self.tab_bar, self.header, self.find_bar, spacing=0)
        self.column.addWidget(self.pages, 1)
        self.setLayout(self.column)
        self.show_current_tab()
        self.find_bar.hide()

    @property
    def path(self) -> str:
        return self.tab.path

    @property
    def document(self) -> Document | None:
        return self.tab.document

    @property
    def editor(self) -> FileEditor:
        return self.tab.editor

    @property
    def load_task(self) -> RestartableTask:
        return self.tab.load_task

    def open(self, path: str, line: int | None = None) -> None:
        tab = self._find_tab(path) or self._add_tab(path, len(self.tabs))
        tab.requested_line = line or tab.requested_line
        tab.shows_preview &= not line
        self._select_tab(tab)
        self.raised.emit()
        if len(self.tabs) > MAX_TABS and (
            clean := [each for each in self._recent_tabs[:-1] if not each.is_dirty]
        ):
            spawn_task(self.close_tab(clean[0]))

    async def edit_proposal(self, path: str, line: int) -> None:
        self.open(path, line)
        await self.load_task.wait_finished()
        if not self.tab.is_proposal:
            await self.switch_target(True, line)
        self.setFocus()

    async def switch_target(self, to_proposal: bool, line: int | None = None) -> None:
        tab = self.tab
        if await self._ask_to_save(tab):
            tab.prefers_file, tab.requested_line = not to_proposal, line
            await tab.resolve_conflict("discard")
            tab.load_task()
            self.setFocus()

    async def close_tab(self, tab: FileTab) -> None:
        if tab in self.tabs and await self._ask_to_save(tab) and tab in self.tabs:
            self._remove_tab(tab)
            await tab.aclose(discard=True)
            tab.editor.deleteLater()
            tab.deleteLater()

    def step_tab(self, step: int) -> None:
        self._select_tab(self.tabs[(self.tabs.index(self.tab) + step) % len(self.tabs)])

    def follow_move(self, old_path: str, new_path: str) -> None:
        """Retarget the tabs of a file or directory that was renamed. Unsaved text is kept."""
        for tab in list(self.tabs):
            if (path := remap_path(tab.path, old_path, new_path)) == tab.path:
                continue
            if (duplicate := self._find_tab(path)) and duplicate.is_dirty:
                continue
            if duplicate:
                spawn_task(self.close_tab(duplicate))
            tab.move(path)
        self.show_current_tab()
        self._store_task()

    def restore_tabs(self) -> None:
        """Add the tabs of the last run, and one for each backup. A tab loads when it is first shown."""
        lines = dict(self._project_settings.get("tabs", ()))
        backup_paths = self.context.backups.list_paths()
        for index, path in enumerate(dict.fromkeys([*lines, *backup_paths])):
            tab = self._find_tab(path) or self._add_tab(path, index)
            tab.requested_line = tab.requested_line or (None if tab.is_loaded else lines.get(path))
        self._is_restored = True
        if self.tabs and self.tab is self._empty_tab:
            self._select_tab(next((tab for tab in self.tabs if tab.is_dirty), self.tabs[0]))

    def reload(self) -> None:
        """Reload the current tab if its file has changed. Another tab is reloaded when it is selected."""
        if self.path:
            self.tab.reload()

    def set_pending(self, pending: Mapping[str, FileState | None]) -> None:
        previous, self.context.pending = self.context.pending, pending
        for tab in self.tabs:
            if tab is self.tab or (tab.is_loaded and previous.get(tab.path) is not pending.get(tab.path)):
                tab.reload()

    def attach_to_chat(self) -> None:
        first, last = self.get_selected_lines()
        self.attach_requested.emit(
            self.path, *(map_lines(self.tab, first, last) if first and last else (None, None))
        )

    def get_selected_lines(self) -> tuple[int, int] | tuple[None, None]:
        has_selection = has_text(self.tab) and self.editor.textCursor().hasSelection()
        return self.editor.get_selected_lines() if has_selection else (None, None)

    def show_current_tab(self) -> None:
        tab, document = self.tab, self.document
        if tab.shows_preview and tab.source and self.preview:
            page = self.preview
        elif has_text(tab) or (tab.path and not tab.is_loaded):
            page = tab.editor
            tab.editor.set_soft_wrap(tab.is_wrapped)
        elif document and document.image:
            page = self.image_canvas
            self.image_canvas.set_image(document.image)
        else:
            page = self.message
            title, hint = _describe_missing_text(tab)
            self.message.title.setText(title)
            self.message.hint.setText(escape_controls(hint))
        self.pages.setCurrentWidget(page)
        self.setFocusProxy(page)
        self.tab_bar.update_titles(self.tabs)
        if tab.path:
            self.header.show_tab(tab)
        for widget in self.tab_bar, self.header:
            widget.setVisible(bool(tab.path))
        self.state_changed.emit()

    async def aclose(self) -> None:
        async with AsyncExitStack() as steps:  # all run, even if one fails
            steps.push_async_callback(self._store_tabs)
            for tab in self.tabs:
                steps.push_async_callback(tab.aclose)

    def _find_tab(self, path: str) -> FileTab | None:
        return next((tab for tab in self.tabs if tab.path == path), None)

    def _add_tab(self, path: str, index: int) -> FileTab:
        tab = FileTab(self, self.context, path)
        tab.changed.connect(self.show_current_tab)
        tab.loaded.connect(lambda: self._announce_tab() if tab is self.tab else None)
        self.tabs.insert(index, tab)
        self._recent_tabs.insert(0, tab)
        with QSignalBlocker(self.tab_bar):
            self.tab_bar.insertTab(index, "")
        self.tab_bar.update_titles(self.tabs)
        return tab

    def _remove_tab(self, tab: FileTab) -> None:
        with QSignalBlocker(self.tab_bar):
            self.tab_bar.removeTab(self.tabs.index(tab))
        self.tabs.remove(tab)
        self._recent_tabs.remove(tab)
        self._select_tab(self._recent_tabs[-1] if self.tabs else self._empty_tab)

    def _select_tab(self, tab: FileTab) -> None:
        self.tab = tab
        if tab.path:
            self._recent_tabs.remove(tab)
            self._recent_tabs.append(tab)
            with QSignalBlocker(self.tab_bar):
                self.tab_bar.setCurrentIndex(self.tabs.index(tab))
            if self.pages.indexOf(tab.editor) < 0:
                self._add_editor(tab)
            tab.load_task()
        self.show_current_tab()
        self._announce_tab()
        self._store_task()

    def _add_editor(self, tab: FileTab) -> None:
        editor = tab.editor
        self.pages.addWidget(editor)
        editor.installEventFilter(self.find_bar)
        editor.edited.connect(partial(self._handle_edit, tab))
        editor.cursor_moved.connect(partial(self._handle_cursor_move, tab))
        editor.verticalScrollBar().valueChanged.connect(self.find_bar.mark_matches)
        editor.definition_requested.connect(self.definition_requested)
        connect_context_menu(editor, self.context_menu_requested.emit)

    def _announce_tab(self) -> None:
        self.find_bar.set_tab(self.tab if has_text(self.tab) else None)
        self.tab_changed.emit()

    def _handle_edit(self, tab: FileTab) -> None:
        if tab is self.tab and tab.source:
            self.find_bar.set_tab(self.tab)
            self.edited.emit()

    def _handle_cursor_move(self, tab: FileTab) -> None:
        if tab is self.tab and has_text(tab):
            self.find_bar.mark_matches()
            self.cursor_moved.emit()

    async def _focus_later(self) -> None:
        self.setFocus()

    async def _store_tabs(self) -> None:
        if self._is_restored:
            lines = [
                tab.requested_line or (tab.editor.get_selected_lines()[0] if has_text(tab) else None)
                for tab in self.tabs
            ]
            tabs = list(zip((tab.path for tab in self.tabs), lines, strict=True))
            await asyncio.to_thread(self._project_settings.set, "tabs", tabs)

    async def _ask_to_save(self, tab: FileTab) -> bool:
        """Return whether the text of `tab` is saved or may be discarded."""
        if not tab.is_dirty:
            return True
        self._select_tab(tab)
        await tab.load_task.wait_finished()
        subject = "the proposal for " * tab.is_proposal + escape_controls(tab.path)
        dialog = QuestionDialog(
            self, "Save your edits?", make_label(f"You have edited {subject}.", wrap=True), "Save"
        )
        discarded = asyncio.Event()
        discard_button = make_button("Discard", discarded.set, kind="danger")
        discard_button.clicked.connect(dialog.accept)
        for buttons in dialog.findChildren(QDialogButtonBox):
            buttons.addButton(discard_button, QDialogButtonBox.ButtonRole.DestructiveRole)
        if not await open_dialog(dialog):
            return False
        if not discarded.is_set():
            await tab.save()
        return discarded.is_set() or not tab.is_dirty


def _describe_missing_text(tab: FileTab) -> tuple[str, str]:
    if not tab.path:
        return "No file is open", "Choose one in the tree, or press Ctrl+P."
    if tab.document:
        return "This is a binary file", "It is neither text nor a supported image."
    return "This file cannot be shown", tab.error
