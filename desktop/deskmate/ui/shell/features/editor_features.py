"""Connect the editor to the open conversation, the chat and the search index."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

from PySide6.QtCore import QObject
from PySide6.QtGui import QTextCursor

from deskmate.agent.session.conversation import Conversation
from deskmate.agent.session.services import ProjectServices
from deskmate.agent.transcript.entries import Attachment
from deskmate.changes.decision import Selection
from deskmate.changes.revision import Revision
from deskmate.errors import DeskmateError
from deskmate.project.root import FileState
from deskmate.syntax.languages import get_language
from deskmate.ui.chat.composer.draft import Draft
from deskmate.ui.chat.panel import ChatPanel
from deskmate.ui.editor.features.file_commands import FileCommands, has_source, is_editable
from deskmate.ui.editor.file_tab import FileTab
from deskmate.ui.editor.file_viewer import has_text
from deskmate.ui.review.panel import ReviewPanel
from deskmate.ui.shell.pane_window import PaneWindow
from deskmate.ui.widgets import make_icon_button, spawn_task
lazy from deskmate.diagnostics.diagnostic import Diagnostic
lazy from deskmate.search.results import SearchResults
lazy from deskmate.ui.editor.features.change_bar import ChangeBar
lazy from deskmate.ui.editor.features.diagnostics_bar import DiagnosticsBar
lazy from deskmate.ui.editor.features.instruction_bar import InstructionBar
lazy from deskmate.ui.editor.features.navigation import Navigator
lazy from deskmate.ui.editor.model_context import describe_unsaved_text, map_lines
lazy from deskmate.ui.shell.features.markdown_preview import MarkdownPreview


class EditorFeatures(QObject):
    def __init__(
        self,
        window: PaneWindow,
        services: ProjectServices,
        chat: ChatPanel,
        review: ReviewPanel,
        get_conversation: Callable[[], Conversation | None],
    ) -> None:
        super().__init__(window)
        self._window, self._services, self._chat, self._review = window, services, chat, review
        self._viewer = viewer = window.viewer
        self._get_conversation = get_conversation
        self._has_bars = False
        self._preview: MarkdownPreview | None = None
        # The path of the last request from the editor, and its pending state at that time.
        self._awaited: tuple[str, FileState | None] | None = None
        viewer.context.write_proposal = self._write_proposal
        chat.composer.open_file_chip.add_unsaved_text = self._add_unsaved_text
        review.edit_requested.connect(lambda path, line: spawn_task(viewer.edit_proposal(path, line), self))
        viewer.tab_changed.connect(self._handle_tab_change)
        viewer.cursor_moved.connect(self._update_chip)
        viewer.edited.connect(self._update_chip)
        self._add_commands()
        if viewer.path:
            self._handle_tab_change()

    @property
    def _conversation(self) -> Conversation:
        if conversation := self._get_conversation():
            return conversation
        raise DeskmateError("The session is still opening. Try again in a moment.")

    @cached_property
    def _navigator(self) -> Navigator:
        return Navigator(self._viewer, self._find_symbol)

    @cached_property
    def instruction_bar(self) -> InstructionBar:
        viewer, bar = self._viewer, InstructionBar(self._viewer)
        viewer.column.insertWidget(viewer.column.indexOf(viewer.pages), bar)
        bar.submitted.connect(lambda text: spawn_task(self._send_instruction(text), self))
        return bar

    @cached_property
    def diagnostics_bar(self) -> DiagnosticsBar:
        self._viewer.column.addWidget(bar := DiagnosticsBar(self._viewer))
        bar.fix_requested.connect(lambda item: spawn_task(self._send_fix(item), self))
        return bar

    @cached_property
    def change_bar(self) -> ChangeBar:
        self._viewer.column.addWidget(bar := ChangeBar(self._viewer, self._get_revision))
        bar.decided.connect(lambda *decision: spawn_task(self._decide(*decision), self))
        return bar

    def _add_commands(self) -> None:
        viewer, window, commands = self._viewer, self._window, FileCommands(self._viewer)
        window.menuBar().insertMenu(window.menus["Session"].menuAction(), commands.edit_menu)
        window.menus["Go"].addMenu(commands.go_menu)
        add_edit, add_go = partial(commands.add, commands.edit_menu), partial(commands.add, commands.go_menu)
        change = add_edit("Change the Selection…", lambda: self.instruction_bar.open(), "Ctrl+K")
        add_edit("Fix This Problem", lambda: self.diagnostics_bar.request_fix(), "Alt+Return", is_editable)
        add_edit("Preview Markdown", self._toggle_preview, "Ctrl+Shift+V", _is_markdown)
        definition = add_go(
            "Go to Definition", lambda: self._navigator.go_to_definition(), "F12", is_editable
        )
        add_go("Go Back", lambda: self._navigator.go_back(), "Ctrl+Alt+Left")
        outline = add_go("Outline…", lambda: self._navigator.show_outline(), "Ctrl+R", has_source)
        add_go("Next Problem", lambda: self.diagnostics_bar.select_next(), "F8", is_editable)
        add_go("Next Change in File", lambda: self.change_bar.select_next(1), "F7", is_editable)
        add_go("Previous Change in File", lambda: self.change_bar.select_next(-1), "Shift+F7", is_editable)
        commands.context_menu.addActions([change, definition])
        viewer.definition_requested.connect(definition.trigger)
        self._preview_button = make_icon_button("eye", "Preview Markdown", self._toggle_preview)
        self._preview_button.setCheckable(True)
        self._outline_button = make_icon_button("list", "Outline", outline.trigger)
        for button in self._outline_button, self._preview_button:
            viewer.tools.insertWidget(0, button)
        viewer.state_changed.connect(self._update_buttons)

    def _update_buttons(self) -> None:
        tab = self._viewer.tab
        self._outline_button.setVisible(has_source(tab))
        self._preview_button.setVisible(_is_markdown(tab))
        self._preview_button.setChecked(tab.shows_preview)

    async def _add_bars(self) -> None:
        """Create the bars in separate steps once a file has loaded, to avoid a stall."""
        await asyncio.sleep(0.001)
        self.diagnostics_bar.follow_tab()
        await asyncio.sleep(0.001)
        self.change_bar.follow_tab()

    def _handle_tab_change(self) -> None:
        tab = self._viewer.tab
        if tab.is_loaded and not self._has_bars:
            self._has_bars = True
            spawn_task(self._add_bars(), self)
        self._update_preview()
        self._update_chip()
        path, old_state = self._awaited or ("", None)
        if tab.path == path and tab.is_proposal and tab.source and tab.source.state != old_state:
            self._awaited = None
            spawn_task(self._reveal_proposal(), self)

    async def _reveal_proposal(self) -> None:
        if not self._window.is_pane_in_use():
            self._viewer.raised.emit()
        await self.change_bar.diff_task.wait_finished()
        self.change_bar.select_next(0)

    def _update_chip(self) -> None:
        viewer = self._viewer
        self._chat.set_open_file(viewer.path if has_text(viewer.tab) else "", *viewer.get_selected_lines())
        self._chat.composer.open_file_chip.set_unsaved(viewer.tab.is_dirty)

    def _toggle_preview(self) -> None:
        tab = self._viewer.tab
        tab.shows_preview = not tab.shows_preview
        self._update_preview()
        self._viewer.setFocus()

    def _update_preview(self) -> None:
        viewer = self._viewer
        if viewer.tab.shows_preview:
            if not self._preview:
                viewer.preview = self._preview = MarkdownPreview(viewer.open)
                viewer.pages.addWidget(self._preview)
            self._preview.show_tab(viewer.tab, self._conversation.workspace)
        viewer.show_current_tab()

    def _get_revision(self) -> Revision:
        conversation = self._get_conversation()
        return conversation.workspace.revision if conversation else Revision()

    async def _find_symbol(self, name: str) -> SearchResults:
        return await self._services.index.find_symbol(name, self._conversation.workspace)

    async def _write_proposal(self, path: str, base: FileState | None, data: bytes) -> None:
        change = self._get_revision().changes.get(path)
        if not change or change.after != base:
            raise DeskmateError(f"The proposal for {path} changed just now. Check it, and save again.")
        await self._conversation.revise(change, data)

    async def _decide(self, is_accepted: bool, revision: Revision, selection: Selection) -> None:
        try:
            await self._review.decide_changes(is_accepted, revision, selection)
        finally:
            self.change_bar.diff_task()

    async def _send_instruction(self, text: str) -> None:
        bar, editor = self.instruction_bar, self._viewer.editor
        if bar.field.isReadOnly():  # Enter was pressed again during the save
            return
        bar.field.setReadOnly(True)
        try:
            first, last = editor.get_selected_lines()
            await self._send_request(text, first, last)
        finally:
            bar.field.setReadOnly(False)
        editor.moveCursor(QTextCursor.MoveOperation.Left)  # deselects, so that the next key replaces nothing
        bar.field.clear()
        bar.dismiss()

    async def _send_fix(self, item: Diagnostic) -> None:
        await self._send_request(f"Fix this error: {item.message}", item.line, item.line)

    async def _send_request(self, text: str, first: int, last: int) -> None:
        """Send `text` about the current tab's lines. The tab is saved first, so that the model reads it."""
        tab = self._viewer.tab
        if not self._conversation.assistant.knows_project:
            raise DeskmateError("This session's assistant does not work on files. Start a session with Code.")
        await tab.save()
        attachment = Attachment(tab.path, *map_lines(tab, first, last))
        self._awaited, tab.prefers_file = (tab.path, tab.context.pending.get(tab.path)), False
        tab.reload()
        self._window.pane.set_maximized(False)  # the chat may ask for an approval
        self._chat.send_draft(Draft(text, open_file=attachment, mode="edit"))

    def _add_unsaved_text(self, draft: Draft) -> Draft:
        """Append the unsaved text of attached files, and map the selection to the saved lines."""
        attached_paths = {each.path for each in draft.get_attachments(bool)}
        for tab in [each for each in self._viewer.tabs if each.path in attached_paths]:
            selection, file = None, draft.open_file
            if file and file.path == tab.path and file.start and file.end:
                selection = file.start, file.end
                draft = replace(draft, open_file=Attachment(tab.path, *map_lines(tab, *selection)))
            if unsaved := describe_unsaved_text(tab, selection):
                draft = replace(draft, pastes=(*draft.pastes, unsaved))
        return draft


def _is_markdown(tab: FileTab) -> bool:
    return bool(tab.source) and get_language(tab.path) == "markdown"
