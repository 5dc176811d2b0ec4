"""The commit message field, which a draft never overwrites once the user has typed in it."""

import asyncio

from PySide6.QtCore import Signal
from PySide6.QtGui import QResizeEvent, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from deskmate.control_characters import escape_controls
from deskmate.storage.settings import Settings
from deskmate.ui.editor.widget.code_editor import get_raw_text
from deskmate.ui.widgets import Banner, RestartableTask, make_button, make_column, make_icon_button

_SETTING_KEY = "commit_message"
_SAVE_DELAY_SECONDS = 0.5
_MAX_VISIBLE_LINES = 8


class MessageEditor(QWidget):
    changed = Signal()

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self._saved_text: str = settings.get(_SETTING_KEY, "")
        self._drafted_text = ""  # the last text that a draft put in the field
        self._delayed_save = RestartableTask(self, self._save_after_delay)
        self.field = QPlainTextEdit(self._saved_text, placeholderText="Commit message", tabChangesFocus=True)
        self.field.setAccessibleName("Commit message")
        use = make_button("Use", lambda: self._set_draft(self.suggestion.label.text()))
        dismiss = make_icon_button("close", "Dismiss the draft", lambda: self.suggestion.set_message(""))
        self.suggestion: Banner = Banner("", "info", use, dismiss)
        self.setLayout(make_column(self.suggestion, self.field))
        self.setFocusProxy(self.field)
        self.field.textChanged.connect(self._handle_edit)

    @property
    def text(self) -> str:
        return get_raw_text(self.field).replace("\u2028", "\n")  # Shift+Enter inserts U+2028

    @property
    def has_user_text(self) -> bool:
        return bool(self.text.strip()) and self.text != self._drafted_text

    def show_draft(self, text: str) -> None:
        """Write `text` in the field, or offer it above the field if that holds the user's own text."""
        text = escape_controls(text)
        if self.has_user_text:
            self.suggestion.set_message(text)
        else:
            self._set_draft(text)

    def clear_text(self) -> None:
        self._set_draft("")

    async def save_text(self) -> None:
        if (text := self.text) != self._saved_text:
            await asyncio.to_thread(self._settings.set, _SETTING_KEY, text)
            self._saved_text = text

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_height()

    def _fit_height(self) -> None:
        field, document = self.field, self.field.document()
        line_count = min(max(document.lineCount(), 2), _MAX_VISIBLE_LINES)
        margins = field.contentsMargins()
        padding = margins.top() + margins.bottom() + 2 * round(document.documentMargin()) + 2
        field.setFixedHeight(line_count * field.fontMetrics().lineSpacing() + padding)

    def _set_draft(self, text: str) -> None:
        self.suggestion.set_message("")
        self._drafted_text = text
        cursor = self.field.textCursor()  # unlike setPlainText, this can be undone
        cursor.select(QTextCursor.SelectionType.Document)
        cursor.insertText(text)

    def _handle_edit(self) -> None:
        self._fit_height()
        self._delayed_save()
        self.changed.emit()

    async def _save_after_delay(self) -> None:
        await asyncio.sleep(_SAVE_DELAY_SECONDS)
        await self.save_text()
