"""Find and replace within the open file."""

import asyncio
import re
from bisect import bisect_left
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QApplication, QFrame, QLineEdit, QPushButton

from deskmate.control_characters import escape_controls
from deskmate.ui import theme
from deskmate.ui.editor.file_tab import FileTab
from deskmate.ui.widgets import (
    RestartableTask,
    escape_tooltip,
    make_button,
    make_column,
    make_frame,
    make_icon_button,
    make_label,
    make_row,
    make_slot,
)
from deskmate.ui.widgets.row_list import is_escape_override
lazy from deskmate.ui.editor.widget.buffer import Edit, Position, Splice
lazy from deskmate.ui.editor.widget.buffer_view import check_line_lengths

MAX_MATCHES = 10_000
_MAX_MARKED = 200
_REFRESH_DELAY_SECONDS = 0.15


class Match(NamedTuple):
    """`start` and `end` are offsets into a line of a buffer, or into a part of a read-only file."""

    text_index: int
    start: int
    end: int


class FindBar(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self._tab: FileTab | None = None
        self._matches: list[Match] = []
        self._search_task = RestartableTask(self, lambda: self._find_matches(0))
        self._refresh_task = RestartableTask(self, self._refresh_matches)
        self._command_lock = asyncio.Lock()
        self.field = self._create_field("Find", "Find in file")
        self.field.textChanged.connect(self._search_task)
        self.field.returnPressed.connect(make_slot(self._handle_enter))
        self.replacement_field = self._create_field("Replace with", "Replacement")
        self.replacement_field.returnPressed.connect(make_slot(self.replace_current))
        self.count_label = make_label(role="caption")
        self.case_button = self._create_toggle("Aa", "Match case")
        self.word_button = self._create_toggle("Word", "Match whole words")
        buttons = (
            make_icon_button("chevron-up", "Previous match", lambda: self.select_next(-1)),
            make_icon_button("chevron-down", "Next match", lambda: self.select_next(1)),
            make_icon_button("close", "Close find", self.dismiss),
        )
        find_row = make_row(
            self.field, self.count_label, self.case_button, self.word_button, *buttons, spacing=theme.XS
        )
        replace_buttons = (
            make_button("Replace", self.replace_current),
            make_button("Replace all", self.replace_all),
        )
        self._replace_row = make_frame(make_row(self.replacement_field, *replace_buttons, spacing=theme.XS))
        self.setProperty("role", "bar")
        self.setLayout(make_column(find_row, self._replace_row, margin=theme.S, spacing=theme.XS))
        self.setTabOrder(self.field, self.replacement_field)

    def set_tab(self, tab: FileTab | None) -> None:
        """Search in `tab`, whose text may have changed. None stands for a tab without text."""
        if tab is not self._tab:
            self._search_task.cancel()
            self._set_matches([])
        self._tab, self._matches = tab, []
        if not (tab and tab.source):
            self._replace_row.hide()
        if not tab:
            self.hide()
        elif not self.isHidden():
            self._refresh_task()

    def open(self, *, replace: bool = False) -> None:
        if not self._tab:
            return
        first, last = self._tab.editor.get_selected_lines()
        if first == last and (selected := self._tab.editor.get_selected_text().rstrip("\n")):
            self.field.setText(selected)
        self._replace_row.setVisible(replace and bool(self._tab.source))
        self.show()
        self.field.selectAll()
        self.field.setFocus()
        self._search_task()

    def dismiss(self) -> None:
        self._search_task.cancel()
        self._refresh_task.cancel()
        self._set_matches([])
        if self._tab:
            self._tab.editor.setFocus()
        self.hide()

    async def select_next(self, step: int) -> None:
        async with self._command_lock:
            await self._search_task.wait_finished()
            await self._find_matches(step)

    async def replace_current(self) -> None:
        """Replace the selection if it is a match, and select the next match."""
        async with self._command_lock:
            await self._search_task.wait_finished()
            if self._tab and (view := self._tab.editor.view) and self.field.text():
                start, end = sorted(view.get_selection())
                match = self._compile_query().match(view.buffer.get_line(start.row), start.column)
                if match and end == (start.row, match.end()):
                    view.replace_selection(self.replacement_field.text())
                await self._find_matches(0)

    async def replace_all(self) -> None:
        """Replace all matches, also those past `MAX_MATCHES`, in one undo step."""
        if not (self._tab and (view := self._tab.editor.view) and self.field.text()):
            return
        pattern, replacement = self._compile_query(), self.replacement_field.text()
        async with self._command_lock:
            self._search_task.cancel()
            old: list[str] = []
            while old != view.buffer.lines:
                old = list(view.buffer.lines)
                splices, count = await asyncio.to_thread(_replace_matches, old, pattern, replacement)
            if splices and view is self._tab.editor.view:
                view.apply(Edit(splices, selection := view.get_selection(), selection), reveal=False)
            self._refresh_task.cancel()
            self._set_matches([])
            self.count_label.setText(f"Replaced {count:,}")

    def mark_matches(self) -> None:
        """Mark the matches in view, and show which one is selected."""
        if not (self._tab and self._matches) or ((view := self._tab.editor.view) and view.is_updating):
            return
        tab, matches = self._tab, self._matches
        selected = self._get_selected_range(tab)
        index = bisect_left(matches, selected)
        if view:
            indexes = view.get_visible_rows()
            start = bisect_left(matches, (indexes.start,))
        else:
            indexes, start = range(tab.part_index, tab.part_index + 1), max(index - _MAX_MARKED // 2, 0)
        displayed = [match for match in matches[start : start + _MAX_MARKED] if match.text_index in indexes]
        tab.editor.set_match_cursors([_create_cursor(tab, match) for match in displayed])
        total = f"{len(matches):,}{'+' * (len(matches) == MAX_MATCHES)}"
        is_selected = matches[index : index + 1] == [selected]
        self.count_label.setText(f"{index + 1:,} of {total}" if is_selected else f"{total} found")

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if is_escape := is_escape_override(event) and self.isVisible():
            event.accept()
            self.dismiss()
        return is_escape

    def _create_field(self, hint: str, name: str) -> QLineEdit:
        field = QLineEdit(placeholderText=hint)
        field.setAccessibleName(name)
        field.installEventFilter(self)
        return field

    def _create_toggle(self, text: str, name: str) -> QPushButton:
        button = make_button(text, self._search_task, kind="flat")
        button.setCheckable(True)
        button.setAccessibleName(name)
        button.setToolTip(escape_tooltip(name))
        return button

    async def _handle_enter(self) -> None:
        await self.select_next(
            -1 if QApplication.keyboardModifiers() & Qt.KeyboardModifier.ShiftModifier else 1
        )

    def _compile_query(self) -> re.Pattern[str]:
        query = self.field.text()
        pattern = re.escape(query if self._tab and self._tab.source else escape_controls(query))
        if self.word_button.isChecked():
            pattern = rf"(?<!\w){pattern}(?!\w)"
        ignores_case = query == query.lower() and not self.case_button.isChecked()
        return re.compile(pattern, re.IGNORECASE if ignores_case else re.NOFLAG)

    async def _refresh_matches(self) -> None:
        await asyncio.sleep(_REFRESH_DELAY_SECONDS)
        await self._find_matches(None)

    async def _find_matches(self, step: int | None) -> None:
        """Search, and select the match at the selection (`step` 0), after it (1) or before it (-1)."""
        if not (tab := self._tab):
            return
        matches: list[Match] = []
        texts: list[str] = []
        while self.field.text() and texts != (current := _list_texts(tab)):
            texts = current
            matches = await asyncio.to_thread(_search_texts, texts, self._compile_query())
            if view := tab.editor.view:
                await view.update_task.wait_finished()
        if tab is not self._tab:
            return
        if matches and step is not None:
            selected = self._get_selected_range(tab)
            index = bisect_left(matches, selected._replace(end=0))
            match = matches[
                (index + (step if step < 0 or selected in matches[index : index + 1] else 0)) % len(matches)
            ]
            if not tab.source:
                self._matches = []
                await tab.show_part(match.text_index)
            tab.editor.setTextCursor(_create_cursor(tab, match))
            tab.editor.centerCursor()
        self._set_matches([] if self.isHidden() else matches)

    def _set_matches(self, matches: list[Match]) -> None:
        self._matches = matches
        self.count_label.setText("No matches" if self.field.text() else "")
        if matches:
            self.mark_matches()
        elif self._tab:
            self._tab.editor.set_match_cursors(())

    def _get_selected_range(self, tab: FileTab) -> Match:
        editor, cursor = tab.editor, tab.editor.textCursor()
        if not editor.view:
            return Match(
                tab.part_index, *map(editor.get_offset, (cursor.selectionStart(), cursor.selectionEnd()))
            )
        start, end = sorted(editor.view.get_selection())
        return Match(start.row, start.column, end.column if end.row == start.row else -1)


def _list_texts(tab: FileTab) -> list[str]:
    return list(tab.lines) or [part.text for part in (tab.document.parts if tab.document else ())]


def _search_texts(texts: Iterable[str], pattern: re.Pattern[str]) -> list[Match]:
    matches = (
        Match(index, *match.span()) for index, text in enumerate(texts) for match in pattern.finditer(text)
    )
    return list(islice(matches, MAX_MATCHES))


def _replace_matches(
    lines: list[str], pattern: re.Pattern[str], replacement: str
) -> tuple[list[Splice], int]:
    """Return one splice that spans all matches, or none, and the number of matches."""
    template, new, match_count = replacement.replace("\\", "\\\\"), [], 0
    for line in lines:
        text, count = pattern.subn(template, line)
        new.append(text)
        match_count += count
    if not (rows := [row for row, line in enumerate(lines) if line != new[row]]):
        return [], match_count
    splices = [Splice(rows[0], lines[rows[0] : rows[-1] + 1], new[rows[0] : rows[-1] + 1])]
    check_line_lengths(splices)
    return splices, match_count


def _create_cursor(tab: FileTab, match: Match) -> QTextCursor:
    editor, (index, start, end) = tab.editor, match
    if editor.view:
        return editor.view.create_cursor(Position(index, start), Position(index, end))
    assert editor.part
    return editor.create_row_cursor(editor.part.locate_offset(start), editor.part.locate_offset(end))
