"""The menus, shortcuts and buttons of the file viewer."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, QPoint, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu

from deskmate.storage.settings import Settings
from deskmate.ui.editor.external import open_in_editor, reveal_path
from deskmate.ui.editor.file_tab import FileTab
from deskmate.ui.editor.file_viewer import FileViewer, has_text
from deskmate.ui.widgets import Handler, add_action, make_icon_button, make_slot
from deskmate.ui.widgets.dialogs import ask_text

type TabCondition = Callable[[FileTab], object]


def has_source(tab: FileTab) -> bool:
    return tab.source is not None


def is_editable(tab: FileTab) -> bool:
    return has_source(tab) and not tab.shows_preview


class FileCommands(QObject):
    def __init__(self, viewer: FileViewer) -> None:
        super().__init__(viewer)
        self._viewer = viewer
        self._conditions: dict[QAction, TabCondition] = {}
        self.edit_menu, self.go_menu = QMenu("&Edit", viewer), QMenu("In the Editor", viewer)
        self.context_menu = QMenu(viewer)
        self._add_edit_commands()
        self._add_go_commands()
        viewer.tools.addWidget(make_icon_button("search", "Find", self._open_find_bar))
        viewer.tools.addWidget(
            make_icon_button("at", "Ask about this file or selection", viewer.attach_to_chat)
        )
        viewer.tools.addWidget(make_icon_button("external", "Open in my editor", self._open_externally))
        viewer.header.encoding_requested.connect(make_slot(self._ask_encoding))
        viewer.context_menu_requested.connect(self._show_context_menu)
        viewer.state_changed.connect(self._enable_actions)

    def add(
        self,
        menu: QMenu,
        text: str,
        handler: Handler,
        keys: str | QKeySequence.StandardKey = "",
        condition: TabCondition = bool,
    ) -> QAction:
        """Add an action that is enabled while a tab is open and satisfies `condition`."""
        action = add_action(self._viewer, text, handler, keys, local=True)
        action.setEnabled(bool(self._viewer.path and condition(self._viewer.tab)))
        action.setShortcutVisibleInContextMenu(True)
        self._conditions[action] = condition
        menu.addAction(action)
        return action

    def _add_edit_commands(self) -> None:
        viewer, menu, keys = self._viewer, self.edit_menu, QKeySequence.StandardKey
        add = partial(self.add, menu)
        save = add("Save", lambda: viewer.tab.save(), "Ctrl+S", has_source)
        save.setShortcutContext(Qt.ShortcutContext.WindowShortcut)
        add("Save All", self._save_all, "Ctrl+Shift+S")
        review = add(
            "Save Proposal and Review", self._save_and_review, "Ctrl+Return", lambda tab: tab.is_proposal
        )
        review.setAutoRepeat(False)
        add(
            "Discard Unsaved Edits",
            lambda: viewer.tab.resolve_conflict("discard"),
            "",
            lambda tab: tab.is_dirty,
        )
        menu.addSeparator()
        standard_actions = [
            add(
                "Undo",
                lambda: viewer.editor.view.undo() if viewer.editor.view else None,
                keys.Undo,
                is_editable,
            ),
            add(
                "Redo",
                lambda: viewer.editor.view.redo() if viewer.editor.view else None,
                keys.Redo,
                is_editable,
            ),
            add("Cut", lambda: viewer.editor.commands.cut_selection(), keys.Cut, is_editable),
            add("Copy", lambda: viewer.editor.copy(), keys.Copy, has_text),
            add("Paste", lambda: viewer.editor.paste(), keys.Paste, is_editable),
        ]
        for action in standard_actions:  # the keys are only displayed: the focused widget handles them
            action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.context_menu.addActions(standard_actions[2:])
        self.context_menu.addSeparator()
        menu.addSeparator()
        add("Find in File", self._open_find_bar, keys.Find, has_text)
        add("Replace in File", partial(self._open_find_bar, replace=True), "Ctrl+H", has_source)
        add("Toggle Comment", lambda: viewer.editor.commands.toggle_comment(), "Ctrl+/", is_editable)
        add("Indent Lines", lambda: viewer.editor.commands.indent_lines(), "Ctrl+]", is_editable)
        add("Dedent Lines", lambda: viewer.editor.commands.dedent_lines(), "Ctrl+[", is_editable)
        menu.addSeparator()
        add("Close Tab", lambda: viewer.close_tab(viewer.tab), "Ctrl+F4")
        add("Close Other Tabs", self._close_other_tabs)
        add("Set File Encoding…", self._ask_encoding)
        add("Open in My Editor", self._open_externally)
        add("Reveal in File Manager", lambda: reveal_path(viewer.context.project.root / viewer.path))
        self._wrap_action = add("Soft Wrap", self._toggle_wrap, "Alt+Z", has_text)
        self._wrap_action.setCheckable(True)
        menu.addSeparator()
        self.context_menu.addAction(
            add("Ask About This File or Selection", viewer.attach_to_chat, "Ctrl+Shift+K")
        )

    def _add_go_commands(self) -> None:
        viewer, add = self._viewer, partial(self.add, self.go_menu)
        add("Next Tab", lambda: viewer.step_tab(1), "Ctrl+PgDown")
        add("Previous Tab", lambda: viewer.step_tab(-1), "Ctrl+PgUp")
        add("Find Next", lambda: viewer.find_bar.select_next(1), "F3", has_text)
        add("Find Previous", lambda: viewer.find_bar.select_next(-1), "Shift+F3", has_text)
        add("Go to Line…", self._ask_line, "Ctrl+G", has_text)
        add("Go to Matching Bracket", lambda: viewer.editor.commands.go_to_bracket(), "Ctrl+M", is_editable)

    def _enable_actions(self) -> None:
        tab = self._viewer.tab
        for action, condition in self._conditions.items():
            action.setEnabled(bool(tab.path and condition(tab)))
        self._wrap_action.setChecked(tab.is_wrapped)

    def _show_context_menu(self, point: QPoint) -> None:
        editor = self._viewer.editor
        if not editor.textCursor().hasSelection():
            editor.setTextCursor(editor.cursorForPosition(editor.viewport().mapFromGlobal(point)))
        self.context_menu.popup(point)

    async def _save_all(self) -> None:
        for tab in [each for each in self._viewer.tabs if each.is_dirty]:
            tab.load_task()
            await tab.load_task.wait_finished()
            await tab.save()

    async def _save_and_review(self) -> None:
        tab = self._viewer.tab
        await tab.save()
        self._viewer.review_requested.emit(tab.path)

    async def _close_other_tabs(self) -> None:
        for tab in [each for each in self._viewer.tabs if each is not self._viewer.tab]:
            await self._viewer.close_tab(tab)

    def _toggle_wrap(self) -> None:
        self._viewer.tab.is_wrapped = not self._viewer.tab.is_wrapped
        self._viewer.show_current_tab()

    def _open_find_bar(self, *, replace: bool = False) -> None:
        viewer = self._viewer
        viewer.tab.shows_preview = False
        viewer.show_current_tab()
        viewer.raised.emit()
        viewer.find_bar.open(replace=replace)

    def _open_externally(self) -> None:
        context = self._viewer.context
        open_in_editor(context.project.root / self._viewer.path, Settings(context.db))

    async def _ask_line(self) -> None:
        answer = await ask_text(self._viewer, "Go to line", "Go", hint="Line number")
        if answer and answer.strip().isdecimal():
            self._viewer.open(self._viewer.path, int(answer[:20]))

    async def _ask_encoding(self) -> None:
        viewer, tab = self._viewer, self._viewer.tab
        current = (tab.document.encoding if tab.document else None) or ""
        title = "Encoding of this file, or auto to detect it"
        if (
            name := await ask_text(viewer, title, "Set Encoding", current, "For example, cp1252")
        ) is not None:
            await tab.set_encoding(None if name.strip() in ("", "auto") else name)
            viewer.encoding_changed.emit()
