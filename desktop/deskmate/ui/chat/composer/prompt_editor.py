"""The composer's text field."""

import asyncio
from collections.abc import Callable

from PySide6.QtCore import QMimeData, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QResizeEvent, QSyntaxHighlighter, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit

from deskmate.agent.session.slash_commands import BUILT_IN_COMMANDS, parse_command
from deskmate.ui import theme
from deskmate.ui.chat.composer.draft import MAX_INLINE_CHARS, MAX_PASTE_BYTES, MENTION, PASTE_TOO_LONG
from deskmate.ui.chat.pasted_text import find_code_lines
from deskmate.ui.editor.widget.code_editor import fit_height, get_raw_text
from deskmate.ui.editor.widget.highlighter import count_utf16_units
from deskmate.ui.widgets import show_toast, spawn_task


def _is_attachable(data: QMimeData) -> bool:
    """Return whether pasted or dropped `data` contains local files or an image."""
    has_files = any(url.isLocalFile() for url in data.urls())
    # Office programs add an image of the copied text; browsers add the URL of a copied image.
    return has_files or (data.hasImage() and (data.hasUrls() or not data.text()))


class PromptEditor(QPlainTextEdit):
    """Enter submits, Shift+Enter inserts a newline, and Up and Down at either end browse the history."""

    submitted = Signal()
    attached = Signal(QMimeData)
    pasted_long = Signal(object)  # a str; Signal(str) would convert it twice
    paged = Signal(int)  # Page Up and Page Down scroll the transcript

    def __init__(self, load_history: Callable[[], list[str]], is_file: Callable[[str], bool]) -> None:
        super().__init__()
        self._load_history = load_history
        self._history: list[str] = []  # the draft, then earlier messages, including edits
        self._originals: list[str] = []
        self._history_index = 0
        self.is_replacing = False  # the text is being set programmatically
        self.setProperty("kind", "flat")
        self.setAccessibleName("Message")
        self.setTabChangesFocus(True)
        self.setAcceptDrops(False)  # the chat panel handles drops
        self.document().setDocumentMargin(1)
        self._mentions = _MentionHighlighter(self, is_file)
        self.textChanged.connect(self._fit_height)
        self.textChanged.connect(lambda: self._mentions.set_code_lines(find_code_lines(self.text)))
        theme.changed.connect(self.highlight_mentions)

    @property
    def text(self) -> str:
        return get_raw_text(self)

    @property
    def hidden_drafts(self) -> list[str]:
        """The modified history entries other than the displayed one."""
        pairs = enumerate(zip(self._history, self._originals, strict=True))
        return [new for index, (new, old) in pairs if new != old and index != self._history_index]

    def set_text(self, text: str) -> None:
        self._history, self._originals, self._history_index = [], [], 0
        self._replace_text(text)

    def highlight_mentions(self) -> None:
        self._mentions.rehighlight()

    def set_command_names(self, names: set[str]) -> None:
        if names != self._mentions.command_names:
            self._mentions.command_names = names
            self.highlight_mentions()

    def insert_word(self, word: str, suffix: str = " ") -> None:
        cursor = self.textCursor()
        cursor.setPosition(cursor.selectionEnd())
        gap = "" if self.document().characterAt(cursor.position() - 1).isspace() or cursor.atStart() else " "
        cursor.insertText(f"{gap}{word}{suffix}")
        self.setTextCursor(cursor)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, modifiers = event.key(), event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
        plain = modifiers == Qt.KeyboardModifier.NoModifier
        if key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            if plain or modifiers == Qt.KeyboardModifier.ControlModifier:
                self.submitted.emit()
            else:
                self.insertPlainText("\n")
                self.ensureCursorVisible()
        elif plain and key == Qt.Key.Key_Up and not self._can_move(QTextCursor.MoveOperation.Up):
            spawn_task(self._browse_history(1), self)
        elif plain and key == Qt.Key.Key_Down and not self._can_move(QTextCursor.MoveOperation.Down):
            spawn_task(self._browse_history(-1), self)
        elif plain and key in (Qt.Key.Key_PageUp, Qt.Key.Key_PageDown):
            self.paged.emit(-1 if key == Qt.Key.Key_PageUp else 1)
        else:
            super().keyPressEvent(event)

    def canInsertFromMimeData(self, source: QMimeData) -> bool:
        return _is_attachable(source) or source.hasText()

    def insertFromMimeData(self, source: QMimeData) -> None:
        if _is_attachable(source):
            self.attached.emit(source)
        elif source.data("text/plain").size() > MAX_PASTE_BYTES:  # checked before decoding
            show_toast(PASTE_TOO_LONG, "warning")
        elif len(text := source.text()) > MAX_INLINE_CHARS:
            self.pasted_long.emit(text)
        else:
            super().insertFromMimeData(source)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_height()

    def _fit_height(self) -> None:
        fit_height(self, 2, 12)

    def _can_move(self, direction: QTextCursor.MoveOperation) -> bool:
        return self.textCursor().movePosition(direction)

    async def _browse_history(self, step: int) -> None:
        if step > 0 and not self._history:
            earlier = await asyncio.to_thread(self._load_history)
            if not self._history:
                self._history, self._originals = ["", *earlier], ["", *earlier]
        if 0 <= self._history_index + step < len(self._history):
            self._history[self._history_index] = self.text
            self._history_index += step
            self._replace_text(self._history[self._history_index])

    def _replace_text(self, text: str) -> None:
        # Unlike setPlainText, a cursor edit can be undone.
        cursor = self.textCursor()
        cursor.select(QTextCursor.SelectionType.Document)
        self.is_replacing = True
        cursor.insertText(text)
        self.setTextCursor(cursor)
        self.is_replacing = False


class _MentionHighlighter(QSyntaxHighlighter):
    """Highlights each `@` mention that will be attached, and a slash command."""

    def __init__(self, editor: QPlainTextEdit, is_file: Callable[[str], bool]) -> None:
        super().__init__(editor.document())
        self._is_file = is_file
        self.command_names = {command.name for command in BUILT_IN_COMMANDS}
        self._code_lines: set[int] = set()

    def set_code_lines(self, lines: set[int]) -> None:
        if lines != self._code_lines:
            self._code_lines = lines
            self.rehighlight()

    def highlightBlock(self, text: str) -> None:
        if self.currentBlock().blockNumber() in self._code_lines:
            self.setFormat(0, count_utf16_units(text), theme.get_mono_font())
        if not self.currentBlock().position() and (name := parse_command(text)[0]) in self.command_names:
            self.setFormat(0, count_utf16_units(name) + 1, QColor(theme.get_colors().accent))
        for match in MENTION.finditer(text):
            if self._is_file(match["quoted"] or match["bare"]):
                start = count_utf16_units(text[: match.start()])
                self.setFormat(start, count_utf16_units(match[0]), QColor(theme.get_colors().accent))
