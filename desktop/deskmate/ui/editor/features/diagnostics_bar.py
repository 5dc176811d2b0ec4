"""Check the current tab when typing pauses, underline its diagnostics, and show one below the text."""

import asyncio
import re

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame

from deskmate.diagnostics.diagnostic import Diagnostic
from deskmate.errors import DeskmateError
from deskmate.project.text import normalize_newlines
from deskmate.ui import theme
from deskmate.ui.editor.file_tab import FileTab
from deskmate.ui.editor.file_viewer import FileViewer
from deskmate.ui.widgets import (
    IconLabel,
    RestartableTask,
    format_caption,
    make_button,
    make_icon_button,
    make_label,
    make_row,
)
lazy from deskmate.diagnostics.file import find_file_diagnostics
lazy from deskmate.ui.editor.widget.buffer import Position

DEBOUNCE_SECONDS = 0.6
_MAX_DIAGNOSTICS = 100
_TOKEN = re.compile(r"[\w.]*\w|\S")


class DiagnosticsBar(QFrame):
    fix_requested = Signal(Diagnostic)

    def __init__(self, viewer: FileViewer) -> None:
        super().__init__()
        self._viewer, self._tab = viewer, viewer.tab
        self.diagnostics: list[Diagnostic] = []
        self._check: asyncio.Future[list[Diagnostic]] | None = None
        self.check_task = RestartableTask(self, self._check_text)
        self.label, self._count_label = make_label(wrap=True, selectable=True), make_label(role="caption")
        self._fix_button = make_button("Fix this", self.request_fix, icon="sparkle")
        self._next_button = make_icon_button("arrow-down", "Next problem (F8)", self.select_next)
        row = make_row(
            IconLabel("error", "danger"), self.label, self._count_label, self._next_button, self._fix_button
        )
        row.setStretch(1, 1)
        row.setContentsMargins(theme.M, theme.XS, theme.S, theme.XS)
        self.setProperty("role", "panel")
        self.setLayout(row)
        self.hide()
        viewer.tab_changed.connect(self.follow_tab)
        viewer.edited.connect(self.check_task)
        viewer.cursor_moved.connect(self._show_current)

    def select_next(self) -> None:
        if self.diagnostics:
            line = self._tab.editor.get_selected_lines()[0]
            target = next((each for each in self.diagnostics if each.line > line), self.diagnostics[0])
            self._viewer.open(self._tab.path, target.line)
            self._viewer.setFocus()

    async def request_fix(self) -> None:
        await self.check_task.wait_finished()  # the lines may have moved since the last check
        if self.diagnostics:
            self.fix_requested.emit(self.diagnostics[self._find_nearest()])

    def follow_tab(self) -> None:
        if self._tab is not self._viewer.tab or not self._tab.source:
            self._tab, self.diagnostics = self._viewer.tab, []
            self.hide()
        self._show_current()
        self.check_task()

    async def _check_text(self) -> None:
        await asyncio.sleep(DEBOUNCE_SECONDS)
        if self._check:  # a cancelled task's thread is still running
            await asyncio.wait([self._check])
        tab, failure = self._tab, ""
        if not (tab.source and (view := tab.editor.view)):
            return
        self._check = asyncio.ensure_future(asyncio.to_thread(_check_lines, tab, list(tab.lines)))
        self._check.add_done_callback(lambda check: check.cancelled() or check.exception())
        await asyncio.wait([self._check])
        await view.update_task.wait_finished()
        try:
            self.diagnostics = self._check.result()[:_MAX_DIAGNOSTICS]
        except DeskmateError as error:
            self.diagnostics, failure = [], f"This file was not checked. {error}"
        underlines = {}
        for item in self.diagnostics:
            row = view.buffer.clamp_position(Position(item.line - 1, 0)).row
            line = view.buffer.get_line(row)
            token = None if item.code == "syntax-error" else _TOKEN.match(line, item.column - 1)
            start, end = token.span() if token else (len(line) - len(line.lstrip()), len(line))
            underlines[Position(row, start), Position(row, end)] = format_caption(item.message)
        tab.editor.set_underlines(underlines)
        self.label.setText(format_caption(failure))
        self.setVisible(bool(self.diagnostics or failure))
        for control in self._count_label, self._next_button, self._fix_button:
            control.setVisible(bool(self.diagnostics))
        self._show_current()

    def _find_nearest(self) -> int:
        line = self._tab.editor.get_selected_lines()[0]
        return min(range(len(self.diagnostics)), key=lambda index: abs(self.diagnostics[index].line - line))

    def _show_current(self) -> None:
        if self.diagnostics and self._tab is self._viewer.tab:
            item = self.diagnostics[index := self._find_nearest()]
            self.label.setText(f"Line {item.line}: {format_caption(item.message, 160)}")
            self._count_label.setText(f"{index + 1} of {len(self.diagnostics)}")
            self._fix_button.setText("Save and fix this" if self._tab.is_dirty else "Fix this")


def _check_lines(tab: FileTab, lines: list[str]) -> list[Diagnostic]:
    text = normalize_newlines("".join(lines)).encode(errors="replace").decode()
    return find_file_diagnostics(tab.context.project, tab.context.pending, tab.path, text)
