"""Completion of files and symbols after `@`, and of slash commands."""

import asyncio
import re
from dataclasses import replace

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeyEvent, QTextCursor
from PySide6.QtWidgets import QWidget

from deskmate.agent.session.command_files import SlashCommand
from deskmate.agent.session.services import ProjectServices
from deskmate.agent.session.slash_commands import list_commands
from deskmate.ui import theme
from deskmate.ui.chat.composer.draft import format_mention
from deskmate.ui.chat.composer.prompt_editor import PromptEditor
from deskmate.ui.editor.widget.highlighter import count_utf16_units
from deskmate.ui.explorer.quick_open import get_file_list
from deskmate.ui.widgets import RestartableTask
from deskmate.ui.widgets.row_list import Row, RowList, is_escape_override, make_file_row

_MENTION_PREFIX = re.compile(r'(?<![\w@])@([^\s":]{0,200})$')
_COMMAND_PREFIX = re.compile(r"/([\w.:-]{0,200})")
_MAX_ROWS = 9
_MAX_FILE_ROWS = 5  # when symbols match too


def _make_command_row(command: SlashCommand) -> Row:
    icon = "warning" if command.error else "file-text" if command.source else "terminal"
    return Row(
        f"/{command.name}", f"/{command.name} {command.argument_hint[:60]}", command.description[:300], icon
    )


class Completer(RowList):
    """A popup inside `container`, above `anchor`. The focus stays in `editor`."""

    def __init__(
        self, services: ProjectServices, editor: PromptEditor, anchor: QWidget, container: QWidget
    ) -> None:
        super().__init__("Completions")
        self._services, self._editor, self._anchor, self._container = services, editor, anchor, container
        self._files = get_file_list(services.project)
        self._query = ""
        self._commands: list[SlashCommand] | None = None  # reloaded each time the popup opens
        self._search_task = RestartableTask(self, self._find_matches)
        self._command_task = RestartableTask(self, self._find_commands)
        self.setParent(container)
        self.setObjectName("completer")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.hide()
        self.chosen.connect(self._insert_completion)
        editor.installEventFilter(self)
        editor.cursorPositionChanged.connect(self._update_query)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.FocusOut:
            self._close_popup()
        if not (isinstance(event, QKeyEvent) and self.isVisible()):
            return False
        if is_escape_override(event):
            event.accept()
        elif event.type() != QEvent.Type.KeyPress:
            return False
        elif event.key() == Qt.Key.Key_Escape:
            self._close_popup()
        elif event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            step = 1 if event.key() == Qt.Key.Key_Down else -1
            self.setCurrentRow((self.currentRow() + step) % self.count())
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Tab):
            if event.key() != Qt.Key.Key_Tab and self.current and self.current.value == self._editor.text:
                self._close_popup()
                return False  # the command is complete, so Enter sends it
            self.choose_current()
        else:
            return False
        return True

    def _match_prefix(self) -> re.Match[str] | None:
        cursor = self._editor.textCursor()
        if cursor.hasSelection():
            return None
        cursor.movePosition(QTextCursor.MoveOperation.StartOfBlock, QTextCursor.MoveMode.KeepAnchor)
        text = cursor.selectedText()
        command = _COMMAND_PREFIX.fullmatch(text) if cursor.atStart() else None
        return command or _MENTION_PREFIX.search(text[-202:])

    def _update_query(self) -> None:
        # Skip a recalled message that ends in a mention, so that Up continues through the history.
        if (match := self._match_prefix()) and not self._editor.is_replacing:
            self._query = match[1]
            (self._command_task if match.re is _COMMAND_PREFIX else self._search_task)()
        else:
            self._close_popup()

    def _close_popup(self) -> None:
        self._search_task.cancel()
        self._command_task.cancel()
        self._commands = None
        self.hide()

    async def _find_commands(self) -> None:
        if self._commands is None:
            self._commands = await asyncio.to_thread(list_commands, self._services.project)
            self._editor.set_command_names({command.name for command in self._commands})
        query = self._query.lower()
        matches = [command for command in self._commands if query in command.name]
        matches.sort(key=lambda command: (command.name != query, not command.name.startswith(query)))
        self._show_rows([_make_command_row(command) for command in matches])

    async def _find_matches(self) -> None:
        query = self._query
        paths = await self._files.find_matches(query, _MAX_ROWS, directories=True)
        files = [replace(make_file_row(path), value=format_mention(path)) for path in paths]
        self._show_rows(files)
        hits = await self._services.index.complete_symbol(query) if query else []
        # Symbols rank below files that match as a substring, and above fuzzy matches.
        file_count = min(sum(query.lower() in path.lower() for path in paths), _MAX_FILE_ROWS)
        symbols = []
        for hit in hits[: _MAX_ROWS - file_count]:
            completion = f"`{hit.name}` {format_mention(hit.path, hit.start, hit.end)}"
            symbols.append(Row(completion, hit.qualified_name, hit.path, "symbol"))
        if symbols:
            self._show_rows((files[:file_count] + symbols + files[file_count:])[:_MAX_ROWS])

    def _show_rows(self, rows: list[Row]) -> None:
        self.set_rows(rows)
        self.setVisible(bool(rows))
        self.raise_()
        corner = self._anchor.mapTo(self._container, self._anchor.rect().topLeft())
        height = min(
            self.get_row_height() * min(len(rows), _MAX_ROWS) + 2 * self.frameWidth(), corner.y() - theme.S
        )
        self.setGeometry(corner.x(), corner.y() - height - theme.XS, self._anchor.width(), height)

    def _insert_completion(self, text: str) -> None:
        if match := self._match_prefix():
            cursor = self._editor.textCursor()
            start = cursor.position() - count_utf16_units(match[0])
            cursor.setPosition(start, QTextCursor.MoveMode.KeepAnchor)
            cursor.insertText(f"{text} ")
        self._close_popup()
