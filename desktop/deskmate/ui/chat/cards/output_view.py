"""The ANSI-styled output of a code run."""

from functools import lru_cache
from itertools import islice

from PySide6.QtCore import QTimer
from PySide6.QtGui import QColor, QFont, QTextCharFormat, QTextCursor

from deskmate.control_characters import escape_controls
from deskmate.ui import theme
from deskmate.ui.chat.cards import ansi
from deskmate.ui.editor.widget.code_editor import FRAME_MS, CodeEditor

_SLICE_CHARS, _SLICE_LINES = 4_000, 200  # rendered per event loop iteration
_SLICE_MS = 5
_BACKLOG_CHARS = 120_000  # exceeds a stored output; a larger backlog is skipped
_ANSI_COLORS = ("muted", "danger", "success", "warning", "function", "keyword", "type", "text")


class OutputView(CodeEditor):
    """Shows the latest lines, and scrolls to the end unless the user has scrolled up."""

    def __init__(self) -> None:
        super().__init__(name="Output", max_lines=14)
        self._terminal = ansi.Terminal()
        self._recent = ""  # rendered again when the theme changes
        self._buffer = ""
        self._rendered_lines = 0  # complete lines of the stream
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._render_slice)
        theme.changed.connect(self._render_all)

    def append_output(self, text: str) -> None:
        self._recent = (self._recent + text)[-_BACKLOG_CHARS:]
        self._buffer += text
        if not self._timer.isActive():
            self._timer.start(FRAME_MS)

    def set_output(self, text: str) -> None:
        if text != self._recent:
            self._recent = text
            self._render_all()
        elif self._buffer:
            self._render_slice()

    def _render_all(self) -> None:
        self._terminal, self._buffer, self._rendered_lines = ansi.Terminal(), self._recent, 0
        self.clear()
        self._render_slice()

    def _render_slice(self) -> None:
        text = self._buffer
        if len(text) > _BACKLOG_CHARS:
            start = text.rfind("\n", -2 * _SLICE_CHARS, -_SLICE_CHARS) + 1 or -_SLICE_CHARS
            self._terminal.skip_lines(text[:start])
            text, self._rendered_lines = text[start:], -1
        chunk = "\n".join(text[:_SLICE_CHARS].split("\n", _SLICE_LINES)[:_SLICE_LINES])
        self._terminal.feed(chunk)
        self._buffer = text[len(chunk) :]
        follow = self._is_at_end()
        self._write_new_lines()
        self.update_height()
        if follow:
            self._scroll_to_end()
        if self._buffer:
            self._timer.start(_SLICE_MS)

    def _write_new_lines(self) -> None:
        lines = list(self._terminal.lines)
        first = self._terminal.line_count - len(lines)
        if len(lines) > 1 and not lines[-1]:
            lines.pop()
        cursor = QTextCursor(self.document().lastBlock())
        cursor.beginEditBlock()
        if first > self._rendered_lines:
            cursor.movePosition(QTextCursor.MoveOperation.Start)
        cursor.movePosition(QTextCursor.MoveOperation.End, QTextCursor.MoveMode.KeepAnchor)
        cursor.removeSelectedText()
        is_dark = theme.is_dark()
        for index, line in enumerate(islice(lines, max(0, self._rendered_lines - first), None)):
            if index:
                cursor.insertBlock()
            for text, style in line:
                cursor.insertText(escape_controls(text), _get_format(style, is_dark))
        if first:
            cursor.movePosition(QTextCursor.MoveOperation.Start)
            surplus = self.document().blockCount() - len(lines)
            cursor.movePosition(QTextCursor.MoveOperation.NextBlock, QTextCursor.MoveMode.KeepAnchor, surplus)
            cursor.insertText("… earlier output left out\n", _get_format(ansi.Style(dim=True), is_dark))
        cursor.endEditBlock()
        self._rendered_lines = first + len(lines) - 1


@lru_cache(maxsize=256)
def _get_format(style: ansi.Style, is_dark: bool) -> QTextCharFormat:
    char_format = QTextCharFormat()
    if style.color is not None or style.dim:
        char_format.setForeground(_get_color(style.color or 0, is_dark))
    if style.background is not None:
        tint = _get_color(style.background, is_dark)
        tint.setAlpha(50)  # keeps any foreground readable in both themes
        char_format.setBackground(tint)
    if style.bold:
        char_format.setFontWeight(QFont.Weight.Bold)
    char_format.setFontUnderline(style.underline)
    return char_format


def _get_color(color: int | tuple[int, int, int], is_dark: bool) -> QColor:
    if isinstance(color, int):
        return QColor(getattr(theme.get_colors(), _ANSI_COLORS[color % 8]))
    # Clamp the lightness: the program may assume a darker or lighter background than the theme's.
    exact = QColor(*color)
    lightness = max(exact.lightness(), 150) if is_dark else min(exact.lightness(), 110)
    return QColor.fromHsl(exact.hslHue(), exact.hslSaturation(), lightness)
