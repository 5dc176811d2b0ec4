"""One open path: loading it, merging outside changes into unsaved text, saving and backing up."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from PySide6.QtCore import QObject, Signal

from deskmate.errors import DeskmateError
from deskmate.project.root import FileState, Project
from deskmate.project.text import normalize_newlines
from deskmate.storage.database import Database
from deskmate.storage.unsaved_texts import UnsavedText, UnsavedTexts
from deskmate.syntax.languages import get_language
from deskmate.ui.editor.file_editor import FileEditor
from deskmate.ui.widgets import RestartableTask, spawn_task
lazy from deskmate.ui.editor.document import Document, load_document, set_file_encoding
lazy from deskmate.ui.editor.source import Source, merge_lines, save_source
lazy from deskmate.ui.editor.widget.buffer import (
    Edit,
    Splice,
    compute_splices,
    diff_lines,
    map_position,
    split_buffer_lines,
)

BACKUP_INTERVAL_SECONDS = 0.5

# Why unsaved text could not be merged: the same lines have changed, the file is no longer editable text, or
# the proposal is no longer pending.
type Conflict = Literal["lines", "format", "withdrawn"]
# Which side wins the conflicting lines. "discard" drops all unsaved text.
type Resolution = Literal["edited", "saved", "discard"]
type ProposalWriter = Callable[[str, FileState | None, bytes], Awaitable[None]]  # path, base, data


@dataclass
class TabContext:
    """What the tabs of a project share."""

    project: Project
    db: Database
    backups: UnsavedTexts
    pending: Mapping[str, FileState | None] = field(default_factory=dict)
    write_proposal: ProposalWriter | None = None


@dataclass(frozen=True)
class _Update:
    document: Document | None
    error: str = ""
    splices: list[Splice] = field(default_factory=list)
    conflict: Conflict | None = None
    conflicting_text: str = ""


class FileTab(QObject):
    """Without unsaved text, a tab follows its path's proposal. With it, the target stays as it is."""

    changed = Signal()
    loaded = Signal()  # the saved text or the target has changed

    def __init__(self, parent: QObject, context: TabContext, path: str) -> None:
        super().__init__(parent)
        self.context, self.path = context, path
        self.document: Document | None = None
        self.source: Source | None = None
        self.error = self.conflicting_text = ""
        self.conflict: Conflict | None = None
        self.is_proposal = self.prefers_file = self.shows_preview = False
        self.is_wrapped = get_language(path) in ("markdown", "rst", "text")
        self.is_loaded = False
        self._needs_restore = bool(path) and context.backups.contains(path)
        self.requested_line: int | None = None
        self.part_index = 0
        self.load_task = RestartableTask(self, self._load)
        self._version: object = None
        self._lock = asyncio.Lock()  # serializes loading, paging and saving
        self._backup_lock = asyncio.Lock()
        self._backup_path = path if self._needs_restore else None
        self._is_backup_scheduled = self._was_dirty = False

    @cached_property
    def editor(self) -> FileEditor:
        editor = FileEditor()
        editor.edited.connect(self._handle_edit)
        return editor

    @property
    def lines(self) -> list[str]:
        return self.editor.view.buffer.lines if self.source and self.editor.view else []

    @property
    def is_dirty(self) -> bool:
        return self.source.is_stale or self.lines != self.source.lines if self.source else self._needs_restore

    def reload(self) -> None:
        """Load the file if it has changed, or was never loaded."""
        spawn_task(self._reload_if_changed(), self)

    def move(self, path: str) -> None:
        self.path = path
        if self.source:
            self.editor.highlighter.set_path(path)
            self.editor.commands.language = get_language(path)
            self._handle_edit()
        self.load_task()

    async def show_part(self, index: int) -> None:
        async with self._lock:
            await self._show_part(index)

    async def resolve_conflict(self, resolution: Resolution) -> None:
        async with self._lock:
            await self._synchronize(resolution)

    async def set_encoding(self, name: str | None) -> None:
        pending = self.context.pending.get(self.path) if self.is_proposal else None
        async with self._lock:
            await asyncio.to_thread(set_file_encoding, self.context.project, self.path, pending, name)
            await self._synchronize(decodes_again=True)

    async def save(self) -> None:
        """Write the text to the file, or to the proposal if that is the target. Never accepts a change."""
        context = self.context
        async with self._lock:
            if self._version != self._get_version():
                await self._synchronize()
            if self.conflict:
                raise DeskmateError(f"{self.path} was not saved. Resolve the conflict above the text first.")
            if not (self.source and self.editor.view and self.is_dirty):
                return
            source, lines = self.source, list(self.lines)
            self.editor.view.buffer.end_undo_step()
            self._version = None  # a failure may be due to a change that the file's times do not show
            if self.is_proposal:
                assert context.write_proposal
                data = await asyncio.to_thread(source.encode, lines)
                await context.write_proposal(self.path, source.state, data)
                self.source = source.mark_saved(lines, data)
            else:
                self.source = await asyncio.to_thread(
                    save_source, context.project, context.db, self.path, source, lines
                )
            await self._synchronize()
        await self.write_backup()

    async def write_backup(self, *, discard: bool = False) -> None:
        """Store the unsaved text, or delete the backup if there is none."""
        async with self._backup_lock:
            backups, source, path = self.context.backups, self.source, self.path
            is_needed = self.is_dirty and not discard
            if source and is_needed:
                base, text = "".join(source.lines), "".join(self.lines)
                unsaved = UnsavedText(
                    path,
                    base,
                    text,
                    source.encoding,
                    source.has_bom,
                    source.is_notebook,
                    source.mode,
                    self.is_proposal,
                )
                await asyncio.to_thread(backups.save, unsaved)
            previous, self._backup_path = self._backup_path, path if is_needed else None
            if previous and previous != self._backup_path:
                await asyncio.to_thread(backups.delete, previous)

    async def aclose(self, *, discard: bool = False) -> None:
        self.load_task.cancel()
        async with self._lock:  # waits for a save
            self._is_backup_scheduled = False
            if self.source:
                await self.write_backup(discard=discard)

    def _handle_edit(self) -> None:
        if not self._is_backup_scheduled and (self.is_dirty or self._backup_path):
            self._is_backup_scheduled = True
            spawn_task(self._write_backup_later(), self)
        if self._was_dirty != self.is_dirty:
            self._was_dirty = self.is_dirty
            self.changed.emit()
            if self.conflict:  # all edits were undone
                self.load_task()

    async def _write_backup_later(self) -> None:
        await asyncio.sleep(BACKUP_INTERVAL_SECONDS)
        if self._is_backup_scheduled:
            self._is_backup_scheduled = False
            await self.write_backup()

    def _get_version(self) -> object:
        try:
            status = (self.context.project.root / self.path).stat()
            on_disk = status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns
        except OSError, ValueError:
            on_disk = None
        return self.path, on_disk, self.context.pending.get(self.path, False), self.prefers_file

    async def _reload_if_changed(self) -> None:
        await self.load_task.wait_finished()
        if self._version != self._get_version():
            self.load_task()

    async def _load(self) -> None:
        async with self._lock:
            if self._needs_restore:
                await self._restore_backup()
            if self._version != self._get_version():
                await self._synchronize()
            if (line := self.requested_line) and self.document:
                if self.editor.view:
                    await self.editor.view.update_task.wait_finished()
                else:
                    await self._show_part(self.document.find_part(line))
                self.editor.go_to_line(line)
            self.requested_line = None

    async def _restore_backup(self) -> None:
        def load_backup() -> tuple[UnsavedText, list[str], list[Splice]] | None:
            if not (unsaved := self.context.backups.load(self._backup_path or self.path)):
                return None
            base, lines = split_buffer_lines(unsaved.base), split_buffer_lines(unsaved.text)
            return unsaved, base, compute_splices(base, lines)

        if backup := await asyncio.to_thread(load_backup):
            unsaved, base, splices = backup
            self.source = Source(
                None, base, unsaved.encoding, unsaved.has_bom, None, unsaved.is_notebook, unsaved.mode
            )
            self.is_proposal = unsaved.is_proposal
            self.editor.edit_lines(self.path, base)
            self._apply_splices(splices)
        self._needs_restore = False

    async def _synchronize(
        self, resolution: Resolution | None = None, *, decodes_again: bool = False
    ) -> None:
        """Load the target, and merge it with any unsaved text."""
        self._version = None
        while True:
            version, path, lines = self._get_version(), self.path, list(self.lines)
            keeps_edits = bool(self.source) and self.is_dirty and resolution != "discard"
            pending = self.context.pending.get(path)
            is_proposal = bool(pending) and (self.is_proposal if keeps_edits else not self.prefers_file)
            arguments = pending if is_proposal else None, lines, keeps_edits, resolution, decodes_again
            update = await asyncio.to_thread(self._compute_update, *arguments)
            if (path, lines) == (self.path, self.lines):  # else the user has typed meanwhile
                break
        self.conflict, self.conflicting_text = update.conflict, update.conflicting_text
        if not update.conflict:
            await self._apply_update(update, is_proposal, keeps_edits)
        self._version, self.is_loaded = version, True
        self._handle_edit()
        self.changed.emit()
        self.loaded.emit()

    def _compute_update(
        self,
        pending: FileState | None,
        lines: list[str],
        keeps_edits: bool,
        resolution: Resolution | None,
        decodes_again: bool,
    ) -> _Update:
        project, base = self.context.project, self.source
        try:
            previous = None if decodes_again or (base and base.is_stale) else base
            update = _Update(load_document(project, self.path, pending, previous))
        except DeskmateError as error:
            update = _Update(None, str(error))
        source = update.document.source if update.document else None
        if not (base and keeps_edits):
            return (
                replace(update, splices=compute_splices(lines, source.lines)) if base and source else update
            )
        if self.is_proposal and not (pending or resolution or (source and source.lines == base.lines)):
            return replace(update, conflict="withdrawn")
        if source:
            with_saved, with_edited = merge_lines(base.lines, source.lines, lines)
            if with_saved != with_edited and not resolution:
                hunks = diff_lines(with_edited, with_saved)
                theirs = (line for hunk in hunks for line in with_saved[hunk.new_start : hunk.new_end])
                return replace(update, conflict="lines", conflicting_text=normalize_newlines("".join(theirs)))
            return replace(
                update, splices=compute_splices(lines, with_saved if resolution == "saved" else with_edited)
            )
        exists = bool(pending) or os.path.lexists(project.root / self.path)
        if exists and not resolution:
            return replace(update, conflict="format")
        source = replace(base, state=pending or project.read(self.path), is_stale=True)
        return _Update(Document(self.path, 0, [], encoding=base.encoding, source=source))

    async def _apply_update(self, update: _Update, is_proposal: bool, keeps_edits: bool) -> None:
        document, editor, had_source = update.document, self.editor, bool(self.source)
        is_new_target = is_proposal != self.is_proposal
        self.document, self.error, self.is_proposal = document, update.error, is_proposal
        self.source = document.source if document else None
        # A file that is being edited stays the target when a proposal arrives, also once it is saved.
        self.prefers_file = (
            bool(self.context.pending.get(self.path))
            and not is_proposal
            and (keeps_edits or self.prefers_file)
        )
        if self.source and had_source and editor.view:
            self._apply_splices(update.splices)
            if is_new_target:  # an undo must not carry the text of a proposal into the file
                editor.view.buffer.clear_history()
        elif self.source:
            editor.edit_lines(self.path, self.source.lines)
        elif document and document.parts:
            scroll_value = editor.verticalScrollBar().value()
            await self._show_part(min(self.part_index, len(document.parts) - 1))
            editor.verticalScrollBar().setValue(scroll_value)
        else:
            editor.clear_content()

    def _apply_splices(self, splices: list[Splice]) -> None:
        if splices and (view := self.editor.view):
            anchor, cursor = before = view.get_selection()
            after = map_position(anchor, splices), map_position(cursor, splices)
            view.apply(Edit(splices, before, after), reveal=False)

    async def _show_part(self, index: int) -> None:
        if self.document and 0 <= index < len(self.document.parts):
            self.part_index = index
            self.changed.emit()
            await self.editor.load_part(self.path, self.document.parts[index])
