"""The editing commands of a `BufferView` and their keys: indentation, comments and brackets."""

import re
from collections.abc import Callable
from dataclasses import replace

from PySide6.QtCore import QObject, Qt
from PySide6.QtGui import QKeyEvent, QKeySequence, QTextCursor
from PySide6.QtWidgets import QApplication

from deskmate.changes.matching.indentation import detect_indent_unit
from deskmate.changes.matching.lines import get_indent
from deskmate.errors import DeskmateError
from deskmate.syntax.languages import get_comment_delimiters
from deskmate.ui.editor.widget.buffer import Edit, Position, Splice, strip_ending
from deskmate.ui.editor.widget.buffer_view import BufferView
from deskmate.ui.editor.widget.incremental_highlighter import IncrementalHighlighter
from deskmate.ui.widgets import make_slot

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_PARTNERS = _CLOSERS | {closer: opener for opener, closer in _CLOSERS.items()}
_BRACKET_SEARCH_ROWS = 1_000
_INDENT_SAMPLE_ROWS = 2_000
_PYTHON_BLOCK_END = re.compile(r"\s*(return|raise|pass|break|continue)\b")


class EditCommands(QObject):
    def __init__(self, view: BufferView, highlighter: IncrementalHighlighter, language: str) -> None:
        super().__init__(view)
        self._view, self._buffer, self._highlighter = view, view.buffer, highlighter
        self.language = language
        self._queued_keys: list[QKeyEvent] = []
        view.updated.connect(self._replay_keys)

    def handle_key(self, event: QKeyEvent) -> bool:
        """Return whether `event` was consumed. Otherwise Qt's default handling applies."""
        if self._view.is_updating:
            self._queued_keys.append(QKeyEvent(event.type(), event.key(), event.modifiers(), event.text()))
            return True
        if command := self._find_command(event):
            make_slot(command)()
        return command is not None

    def get_indent_unit(self) -> str:
        unit = detect_indent_unit(map(strip_ending, self._buffer.lines[:_INDENT_SAMPLE_ROWS]))
        if self.language == "make" or unit.startswith("\t") or (not unit and self.language == "go"):
            return "\t"
        return unit if 1 < len(unit) <= 8 else "    "

    def insert_newline(self) -> None:
        start, end = sorted(self._view.get_selection())
        before = self._buffer.get_line(start.row)[: start.column]
        after = self._buffer.get_line(end.row)[end.column :]
        indent, suffix = get_indent(before), ""
        code = before.rstrip()
        last = "" if self._highlighter.is_literal(start.row, len(code) - 1) else code[-1:]
        if last in _CLOSERS or (last == ":" and self.language in ("python", "yaml", "make")):
            suffix = f"\n{indent}" if after.startswith(_CLOSERS.get(last, "\n")) else ""
            indent += self.get_indent_unit()
        elif self.language == "python" and _PYTHON_BLOCK_END.match(before) and not after and last != ",":
            indent = indent.removesuffix(self.get_indent_unit())
        if not code:  # leave no indentation on a blank line
            start = start._replace(column=0)
        edit = self._buffer.create_replacement(start, end, f"\n{indent}{suffix}")
        cursor = Position(start.row + 1, len(indent))
        self._view.apply(replace(edit, before=self._view.get_selection(), after=(cursor, cursor)))

    def indent_lines(self) -> None:
        unit = self.get_indent_unit()
        self._rewrite_lines(lambda line: unit + line if line else line)

    def dedent_lines(self) -> None:
        pattern = re.compile(rf"^(\t| {{1,{len(self.get_indent_unit().expandtabs(4))}}})")
        self._rewrite_lines(lambda line: pattern.sub("", line))

    def toggle_comment(self) -> None:
        if not (delimiters := get_comment_delimiters(self.language)):
            raise DeskmateError("No comment syntax is known for this file type.")
        (opener, closer), rows = delimiters, self._view.get_selected_rows()
        lines = [strip_ending(line) for line in self._buffer.lines[rows.start : rows.stop] if line.strip()]
        comment = re.compile(
            rf"(\s*){re.escape(opener)} ?(.*?){f' ?{re.escape(closer)}' * bool(closer)}(\s*)"
        )
        if lines and all(map(comment.fullmatch, lines)):
            self._rewrite_lines(lambda line: "".join(m.groups()) if (m := comment.fullmatch(line)) else line)
            return
        margin = min((len(get_indent(line)) for line in lines), default=None)

        def add_comment(line: str) -> str:
            if lines and not line.strip():
                return line
            return f"{line[:margin]}{opener} {line[margin:] if lines else ''}{closer and f' {closer}'}"

        self._rewrite_lines(add_comment)

    def find_bracket_pair(self) -> tuple[Position, Position] | None:
        """Return the bracket next to the cursor and its partner. Columns are offsets in displayed rows."""
        row, column = self._view.get_selection()[1]
        offset, text = self._view.get_offsets(row)[column], self._view.rows[row]
        for index in offset, offset - 1:
            is_bracket = 0 <= index < len(text) and text[index] in _PARTNERS
            if is_bracket and not self._highlighter.is_literal(row, index):
                partner = self._find_partner(text[index], Position(row, index))
                return (Position(row, index), partner) if partner else None
        return None

    def go_to_bracket(self) -> None:
        if not self._view.is_updating and (pair := self.find_bracket_pair()):
            row, offset = pair[1]
            position = Position(row, self._view.get_offsets(row).index(offset))
            self._view.set_selection(position, position)

    def cut_selection(self) -> None:
        if self._view.editor.textCursor().hasSelection():
            self._view.editor.copy()
            self._view.replace_selection("")

    def _find_command(self, event: QKeyEvent) -> Callable[[], None] | None:
        view, keys, key, text = self._view, QKeySequence.StandardKey, event.key(), event.text()
        for sequence, command in (
            (keys.Undo, view.undo),
            (keys.Redo, view.redo),
            (keys.Cut, self.cut_selection),
        ):
            if event.matches(sequence):
                return command
        modifiers = event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
        if modifiers & ~Qt.KeyboardModifier.ShiftModifier:
            is_comment_key = key == Qt.Key.Key_Slash and modifiers & Qt.KeyboardModifier.ControlModifier
            return self.toggle_comment if is_comment_key and not text.strip("\x1f") else None
        start, end = sorted(view.get_selection())
        before = self._buffer.get_line(start.row)[: start.column]
        is_in_indent = start == end and bool(before) and not before.strip(" \t")
        match key:
            case Qt.Key.Key_Return | Qt.Key.Key_Enter:
                return self.insert_newline
            case Qt.Key.Key_Backtab:
                return self.dedent_lines
            case Qt.Key.Key_Tab if modifiers:
                return self.dedent_lines
            case Qt.Key.Key_Tab:
                return self.indent_lines if start != end else lambda: self._insert_indent(before)
            case Qt.Key.Key_Home:
                return lambda: self._go_to_line_start(extend=bool(modifiers))
            case Qt.Key.Key_Backspace if is_in_indent and before.endswith(" "):
                return lambda: self._delete_indent(start, before)
            case Qt.Key.Key_Backspace | Qt.Key.Key_Delete if start.row != end.row:
                return lambda: view.replace_selection("")  # Qt would delete any number of rows in one step
        if start.row != end.row and text and text.isprintable():
            return lambda: view.replace_selection(text)
        if is_in_indent and text in _CLOSERS.values() and (opener := self._find_partner(text, start)):
            aligned = get_indent(self._buffer.get_line(opener.row)) + text
            return lambda: view.apply(self._buffer.create_replacement(Position(start.row, 0), end, aligned))
        return None

    def _replay_keys(self) -> None:
        keys, self._queued_keys = self._queued_keys, []
        for event in keys:
            QApplication.sendEvent(self._view.editor, event)

    def _insert_indent(self, before: str) -> None:
        unit = self.get_indent_unit()
        self._view.replace_selection(unit[len(before) % len(unit) :])

    def _delete_indent(self, cursor: Position, before: str) -> None:
        space_count = len(before) - len(before.rstrip(" "))
        start = cursor._replace(column=cursor.column - (space_count - 1) % len(self.get_indent_unit()) - 1)
        self._view.apply(replace(self._buffer.create_replacement(start, cursor, ""), before=(cursor, cursor)))

    def _go_to_line_start(self, *, extend: bool) -> None:
        """Alternate between the end of the indentation and column 0."""
        anchor, (row, column) = self._view.get_selection()
        cursor, modes = self._view.editor.textCursor(), QTextCursor.MoveMode
        cursor.movePosition(
            QTextCursor.MoveOperation.StartOfLine, modes.KeepAnchor if extend else modes.MoveAnchor
        )
        if cursor.positionInBlock():  # a soft-wrapped continuation
            self._view.editor.setTextCursor(cursor)
            return
        width = len(get_indent(self._buffer.get_line(row)))
        target = Position(row, 0 if column == width else width)
        self._view.set_selection(anchor if extend else target, target)

    def _rewrite_lines(self, rewrite: Callable[[str], str]) -> None:
        """Apply `rewrite` to each selected line. The selection keeps its distance from the line ends."""
        rows, selection = self._view.get_selected_rows(), self._view.get_selection()
        old = self._buffer.lines[rows.start : rows.stop]
        new = [rewrite(text := strip_ending(line)) + line[len(text) :] for line in old]

        def shift_position(position: Position) -> Position:
            row, column = position
            if row not in rows or (not column and selection[0] != selection[1]):
                return position
            return Position(row, column + len(new[row - rows.start]) - len(old[row - rows.start]))

        if new != old:
            after = shift_position(selection[0]), shift_position(selection[1])
            self._view.apply(Edit([Splice(rows.start, old, new)], selection, after))

    def _find_partner(self, bracket: str, origin: Position) -> Position | None:
        texts, step = self._view.rows, 1 if bracket in _CLOSERS else -1
        pattern, depth = re.compile(f"[{re.escape(bracket + _PARTNERS[bracket])}]"), 1
        stop = max(-1, min(origin.row + step * _BRACKET_SEARCH_ROWS, len(texts)))
        for row in range(origin.row, stop, step):
            for match in list(pattern.finditer(texts[row]))[::step]:
                is_ahead = row != origin.row or (match.start() - origin.column) * step > 0
                if is_ahead and not self._highlighter.is_literal(row, match.start()):
                    depth += 1 if match[0] == bracket else -1
                    if not depth:
                        return Position(row, match.start())
        return None
