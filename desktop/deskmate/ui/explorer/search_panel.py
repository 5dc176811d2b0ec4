"""The sidebar's project-wide search and replace."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit, QToolButton, QWidget

from deskmate.agent.session.conversation import Conversation
from deskmate.changes.revision import Revision
from deskmate.errors import DeskmateError
from deskmate.formatting import format_count, format_list
from deskmate.project.root import Project
from deskmate.search.text.query import TextQuery
from deskmate.search.text.ripgrep import SearchCancelledError, find_ripgrep
from deskmate.search.text.search import FileMatches, TextSearch
from deskmate.ui import theme
from deskmate.ui.explorer.search_results import SearchResults
from deskmate.ui.widgets import (
    Banner,
    RestartableTask,
    add_action,
    escape_tooltip,
    make_button,
    make_column,
    make_icon_button,
    make_label,
    make_row,
    spawn_task,
)
from deskmate.ui.widgets.menus import connect_context_menu, show_menu
from deskmate.ui.widgets.row_list import is_escape_override

TYPING_DELAY_SECONDS = 0.08
_SLICE_SECONDS = 0.008
_MAX_PATTERN_LENGTH = 2000


class SearchPanel(QWidget):
    replaced = Signal()

    def __init__(self, project: Project, get_conversation: Callable[[], Conversation | None]) -> None:
        super().__init__()
        self._project, self._get_conversation = project, get_conversation
        self._finished_search: TextSearch | None = None
        self._delay_seconds = 0.0
        self._is_replacing = False
        self.search_task = RestartableTask(self, self._run_search)
        self.pattern, self.replacement = self._make_field("Search"), self._make_field("Replace with")
        self.include = self._make_field("Include: *.py, src/")
        self.exclude = self._make_field("Exclude: tests/, *.min.js")
        self.match_case = self._make_toggle("Aa", "Match Case", "Alt+C")
        self.whole_word = self._make_toggle("Word", "Match Whole Word", "Alt+W")
        self.regex = self._make_toggle(".*", "Use Regular Expression", "Alt+R")
        self.filter_paths = self._make_toggle("", "Filter Paths", "Alt+F")
        self.filter_paths.setIcon(theme.get_icon("filter"))
        self.replace_button = make_button("Replace All…", self.replace_all)
        self.replace_button.setToolTip("Propose the replacements as pending changes, for review")
        self.status, self.banner = make_label(role="muted", wrap=True), Banner()
        self.results = SearchResults()
        refresh = make_icon_button("refresh", "Search again", self.search_now)
        options = make_row(
            self.match_case, self.whole_word, self.regex, None, self.filter_paths, refresh, spacing=0
        )
        fields = self.pattern, options, self.include, self.exclude, self.replacement, self.replace_button
        form = make_column(*fields, self.banner, self.status, margin=theme.S, spacing=theme.XS)
        self.setLayout(make_column(form, self.results, spacing=0))
        self.setFocusProxy(self.pattern)
        for field in (self.pattern, self.include, self.exclude):
            field.textChanged.connect(lambda: self._restart_search(TYPING_DELAY_SECONDS))
            field.returnPressed.connect(self.search_now)
        for field in (self.include, self.exclude):
            field.hide()
            self.filter_paths.toggled.connect(field.setVisible)
        self.results.dismissed.connect(self._update_status)
        dismiss = "Dismiss", "close", self.results.dismiss_current
        connect_context_menu(self.results, lambda point: show_menu(self, point, dismiss))
        self._update_status()
        spawn_task(asyncio.to_thread(find_ripgrep), self)

    def search_now(self) -> None:
        self._restart_search(0)

    async def replace_all(self) -> None:
        """Propose the replacement of exactly the listed matches."""
        search, conversation = self._finished_search, self._get_conversation()
        if not (search and conversation) or self._is_replacing:
            return
        conversation.turn_task.require_idle()  # a turn may withdraw whatever became pending during it
        files, template = list(self.results.files.values()), self.replacement.text()
        label = f'Replace "{search.query.pattern[:80]}" with "{template[:80]}"'
        self._is_replacing = True
        self._update_status()
        self.status.setText("Replacing…")
        try:
            replacer = TextSearch(self._project, conversation.workspace.revision, search.query)
            rewrites = await asyncio.to_thread(replacer.create_rewrites, files, template)
            conversation.turn_task.require_idle()
            skipped = await asyncio.to_thread(conversation.workspace.set_texts, rewrites, label)
        finally:
            self._is_replacing = False
            self._update_status()
        self.search_now()
        self.banner.set_message(_describe_skipped(skipped), "warning")
        if paths := sorted(rewrites.keys() - skipped.keys()):
            self.replaced.emit()
            # The pattern may be a secret, so the model is told only the paths.
            await conversation.add_notice(f"Replace All proposed changes to {format_list(paths)}.")

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """In a field, Down moves to the results and Escape clears the text."""
        if not (isinstance(event, QKeyEvent) and isinstance(watched, QLineEdit)):
            return False
        is_press = event.type() == QEvent.Type.KeyPress
        if is_escape_override(event) and watched.text():
            event.accept()
        elif is_press and event.key() == Qt.Key.Key_Escape and watched.text():
            watched.clear()
        elif is_press and event.key() == Qt.Key.Key_Down and self.results.count():
            self.results.setFocus()
            self.results.setCurrentRow(max(self.results.currentRow(), 1))
        else:
            return False
        return True

    def _make_field(self, hint: str) -> QLineEdit:
        field = QLineEdit(placeholderText=hint, maxLength=_MAX_PATTERN_LENGTH)
        field.setAccessibleName(hint.partition(":")[0])
        field.installEventFilter(self)
        return field

    def _make_toggle(self, text: str, name: str, shortcut: str) -> QToolButton:
        button = QToolButton()
        button.setText(text)
        button.setCheckable(True)
        button.setAccessibleName(name)
        button.setToolTip(escape_tooltip(f"{name} ({shortcut})"))
        button.toggled.connect(self.search_now)
        add_action(self, f"Search: {name}", button.toggle, shortcut, local=True)
        return button

    def _restart_search(self, delay_seconds: float) -> None:
        self._delay_seconds, self._finished_search = delay_seconds, None
        self.banner.set_message("")
        self.replace_button.setEnabled(False)
        self.search_task()

    async def _run_search(self) -> None:
        await asyncio.sleep(self._delay_seconds)
        options = (button.isChecked() for button in (self.regex, self.match_case, self.whole_word))
        is_regex, match_case, whole_word = options
        globs = (self.include.text(), self.exclude.text()) if self.filter_paths.isChecked() else ("", "")
        query = TextQuery(self.pattern.text(), is_regex, match_case, whole_word, *globs)
        conversation = self._get_conversation()
        revision = conversation.workspace.revision if conversation else Revision()
        self.results.clear_files()
        self.results.pending_paths = revision.changes
        self.status.setText("Searching…" if query.pattern else "")
        if not query.pattern:
            return
        search = TextSearch(self._project, revision, query)
        try:
            await self._stream_results(search)
        except DeskmateError as error:
            self.status.clear()
            self.banner.set_message(str(error), "danger")
        else:
            self._finished_search = search
            self._update_status()
        finally:
            search.cancel()

    async def _stream_results(self, search: TextSearch) -> None:
        loop, queue = asyncio.get_running_loop(), asyncio.Queue[list[FileMatches] | None]()

        def produce_batches() -> None:
            with suppress(SearchCancelledError):
                for batch in search.find_matches():
                    loop.call_soon_threadsafe(queue.put_nowait, batch)

        def handle_done(future: asyncio.Future[None]) -> None:
            queue.put_nowait(None)
            if not future.cancelled():
                future.exception()  # a superseded search has no reader

        producer = loop.run_in_executor(None, produce_batches)
        producer.add_done_callback(handle_done)
        deadline = 0.0
        while batch := await queue.get():
            for file in batch:
                self.results.set_file(file)
                if time.monotonic() > deadline:
                    await asyncio.sleep(0.001)
                    deadline = time.monotonic() + _SLICE_SECONDS
        await producer

    def _update_status(self) -> None:
        search, match_count, file_count = (
            self._finished_search,
            self.results.match_count,
            len(self.results.files),
        )
        can_replace = bool(search and match_count and not search.is_truncated and not self._is_replacing)
        self.replace_button.setEnabled(can_replace)
        if not search:
            return
        text = f"{match_count:,} match{'es' * (match_count != 1)} in {format_count(file_count, 'file')}."
        if search.is_truncated:
            text = f"The first {text} Narrow the search to see or replace all."
        elif not match_count:
            text = "No matches. Ignored and binary files are not searched."
        if search.skipped_paths:
            text += f" Too large or unreadable: {format_list(search.skipped_paths, 3)}."
        self.status.setText(text)


def _describe_skipped(reasons: dict[str, str]) -> str:
    by_reason: dict[str, list[str]] = {}
    for path, reason in sorted(reasons.items()):
        by_reason.setdefault(reason, []).append(path)
    return "\n".join(
        f"Not replaced in {format_list(paths, 5)}: {reason}" for reason, paths in list(by_reason.items())[:5]
    )
