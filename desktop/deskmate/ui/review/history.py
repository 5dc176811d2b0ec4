"""The accepted changes of each turn, with undo and redo."""

import asyncio
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from itertools import groupby, starmap

from PySide6.QtCore import QEvent, QSignalBlocker, Qt
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QComboBox, QSizePolicy, QSplitter, QWidget
from shiboken6 import isValid

from deskmate.agent.session.services import ProjectServices
from deskmate.formatting import format_count, format_list
from deskmate.storage.accepted_sets import RETENTION_DAYS, AcceptedSet
from deskmate.ui import theme
from deskmate.ui.review.browser import ChangeBrowser
from deskmate.ui.review.diff.canvas import escape_path
from deskmate.ui.review.diff.notes import MINUS
from deskmate.ui.review.undo import reverse_sets
from deskmate.ui.widgets.buttons import add_action, make_button
from deskmate.ui.widgets.labels import EmptyState
from deskmate.ui.widgets.layouts import make_column, make_frame, make_row
from deskmate.ui.widgets.row_list import Row, RowList
from deskmate.ui.widgets.tasks import RestartableTask
from deskmate.ui.widgets.text import format_caption

type AcceptedSets = Sequence[AcceptedSet]  # newest first
_VISIBLE_TURNS = 4


class HistoryPanel(QWidget):
    def __init__(self, services: ProjectServices) -> None:
        super().__init__()
        self._services = services
        self._turns: list[AcceptedSets] = []
        self._is_reversing = False
        self.refresh = RestartableTask(self, self._load_turns)
        self._show_changes = RestartableTask(self, self._load_changes)
        self.turns, self.parts, self.browser = RowList("Turns", stacked=True), QComboBox(), ChangeBrowser()
        self.parts.setAccessibleName("Part of the turn")
        self.parts.setProperty("kind", "flat")
        self.parts.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        undo, redo = partial(self._reverse_selected, undo=True), partial(self._reverse_selected, undo=False)
        self._undo = add_action(self, "Undo Accepted Changes", undo, "Ctrl+Z", local=True)
        self._redo = add_action(self, "Redo Accepted Changes", redo, "Ctrl+Shift+Z", local=True)
        self.undo_button = make_button("Undo", self._undo.trigger, icon="undo")
        self.redo_button = make_button("Redo", self._redo.trigger, icon="redo")
        tools = make_row(self.parts, self.redo_button, self.undo_button, margin=theme.S)
        tools.setStretchFactor(self.parts, 1)
        self._content = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        self._content.addWidget(make_frame(make_column(self.turns, margin=theme.XS)))
        self._content.addWidget(make_frame(make_column(make_frame(tools, "bar"), self.browser, spacing=0)))
        self._content.setStretchFactor(1, 1)
        hint = f"Changes that you accept are listed here, and can be undone for {RETENTION_DAYS} days."
        self.empty = EmptyState("history", "Nothing accepted yet", hint)
        self.setLayout(make_column(self._content, self.empty, spacing=0))
        self.setFocusProxy(self.turns)
        self._content.hide()
        self.turns.currentRowChanged.connect(self._list_parts)
        self.parts.currentIndexChanged.connect(self._show_changes)
        self._update_actions()

    @property
    def selected_sets(self) -> AcceptedSets:
        turn = self._turns[self.turns.currentRow()] if self.turns.currentRow() >= 0 else []
        part = self.parts.currentIndex()
        return turn[part - 1 : part] if part > 0 else turn

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.WindowActivate:  # another window may have accepted something
            self.refresh()
        return super().event(event)

    def hideEvent(self, event: QHideEvent) -> None:
        self._update_actions()

    async def _load_turns(self) -> None:
        sets = await asyncio.to_thread(self._services.history.list_sets)
        groups = groupby(sets, lambda each: (each.session, each.label))
        turns: list[AcceptedSets] = [list(turn) for _, turn in groups]
        if turns != self._turns:
            # Undo and redo keep the selection. A new accepted set selects the first row.
            is_same = [len(turn) for turn in turns] == [len(turn) for turn in self._turns]
            current, part = (self.turns.currentRow(), self.parts.currentIndex()) if is_same else (0, 0)
            self._turns = turns
            with QSignalBlocker(self.turns):
                self.turns.set_rows(starmap(_make_turn_row, enumerate(turns)), current)
            if not is_same:
                height = min(len(turns), _VISIBLE_TURNS + 0.5) * self.turns.get_row_height() + 2 * theme.XS
                self._content.setSizes([round(height), max(self.height() - round(height), 1)])
            self._list_parts()
            self.parts.setCurrentIndex(part)
        self._content.setVisible(bool(turns))
        self.empty.setVisible(not turns)
        self._update_actions()

    def _list_parts(self) -> None:
        with QSignalBlocker(self.parts):
            self.parts.clear()
            turn = self.selected_sets
            if len(turn) > 1:
                self.parts.addItem(f"The whole turn, accepted in {len(turn)} parts")
            self.parts.addItems([_format_set(accepted) for accepted in turn])
        self.parts.setEnabled(len(turn) > 1)
        self._show_changes()

    async def _load_changes(self) -> None:
        self._update_actions()
        if ids := [each.id for each in self.selected_sets]:
            revision = await asyncio.to_thread(self._services.history.get_changes, *ids)
            self.browser.show_revision(revision, afresh=True)

    async def _reverse_selected(self, *, undo: bool) -> None:
        sets = [each for each in self.selected_sets if each.undone != undo]
        if self._is_reversing or not sets:
            return
        self._is_reversing = True
        try:
            if await reverse_sets(self, self._services.history, [each.id for each in sets], undo=undo):
                paths = format_list(_list_paths(sets))
                text = f"{'Undid' if undo else 'Redid'} the accepted changes to {paths}."
                for conversation in list(self._services.conversations):
                    await asyncio.to_thread(conversation.workspace.refresh)
                    await conversation.add_notice(text)
        finally:
            self._is_reversing = False
            if isValid(self):  # the window may have closed meanwhile
                self.refresh()

    def _update_actions(self) -> None:
        states = {each.undone for each in self.selected_sets} if self.isVisible() else set()
        for control in (self._undo, self.undo_button):
            control.setEnabled(False in states)
        for control in (self._redo, self.redo_button):
            control.setEnabled(True in states)
        for command in self.browser.commands:
            command.setEnabled(bool(states))


def _make_turn_row(number: int, turn: AcceptedSets) -> Row:
    undone = {each.undone for each in turn}
    state = "" if True not in undone else "Partly undone · " if False in undone else "Undone · "
    accepted_at = datetime.fromtimestamp(turn[0].time)
    title = format_caption(turn[0].label, 200) or "Accepted changes"
    detail = f"{state}{accepted_at.day} {accepted_at:%b %H:%M} · {_format_stats(turn)}"
    return Row(number, title, detail, "undo" if state else "check")


def _format_set(accepted: AcceptedSet) -> str:
    accepted_at = datetime.fromtimestamp(accepted.time)
    return f"{accepted_at:%H:%M} · {_format_stats([accepted])}{' · undone' * accepted.undone}"


def _format_stats(sets: AcceptedSets) -> str:
    paths, files = _list_paths(sets), [file for each in sets for file in each.files]
    subject = escape_path(paths[0]) if len(paths) == 1 else format_count(len(paths), "file")
    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    return f"{subject} +{added:,} {MINUS}{removed:,}"


def _list_paths(sets: AcceptedSets) -> list[str]:
    return sorted({file.path for each in sets for file in each.files})
