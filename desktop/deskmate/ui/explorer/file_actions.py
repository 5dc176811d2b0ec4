"""Create, rename, move and delete in the file tree, with undo."""

import asyncio
import posixpath
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QLineEdit
from shiboken6 import isValid

from deskmate.agent.session.services import ProjectServices
from deskmate.changes.errors import NothingToReverseError
from deskmate.changes.paths import path_operations
from deskmate.changes.paths.path_operations import PathOperation
from deskmate.control_characters import escape_controls
from deskmate.errors import DeskmateError
from deskmate.formatting import format_list
from deskmate.project.paths import is_within, remap_path
from deskmate.ui.explorer.panel import ExplorerPanel
from deskmate.ui.review.undo import reverse_sets
from deskmate.ui.widgets import (
    Toast,
    add_action,
    make_button,
    make_column,
    make_frame,
    make_label,
    show_toast,
    spawn_task,
)
from deskmate.ui.widgets.dialogs import QuestionDialog, ask_confirmation, open_dialog


class FileActions(QObject):
    # Also emitted for an undo or redo, wherever it was requested.
    moved = Signal(object, object)
    disk_changed = Signal()

    def __init__(self, services: ProjectServices, panel: ExplorerPanel) -> None:
        super().__init__(panel)
        self._services, self._project, self._panel, self._tree = services, services.project, panel, panel.tree
        self._loop = asyncio.get_running_loop()
        self._lock = asyncio.Lock()
        self._undo_ids: list[int] = []
        self._redo_ids: list[int] = []
        new_file, new_directory = partial(self.create_entry, False), partial(self.create_entry, True)
        self.menu_actions = [
            add_action(panel, "New File…", new_file, "Ctrl+Alt+N", icon="file-add"),
            add_action(panel, "New Directory…", new_directory, "Ctrl+Alt+Shift+N", icon="folder"),
        ]
        add_local = partial(add_action, self._tree, local=True)
        edit_actions = [
            add_local("Rename File or Directory…", self.rename_entry, icon="edit"),
            add_local("Move Files To…", self.choose_destination, icon="move"),
            add_local("Delete Files", self.delete_selected, "Del", icon="trash"),
        ]
        add_local("Undo File Operation", partial(self.reverse_latest, undo=True), "Ctrl+Z", icon="undo")
        add_local(
            "Redo File Operation", partial(self.reverse_latest, undo=False), "Ctrl+Shift+Z", icon="redo"
        )
        edit_actions[-1].setShortcuts([QKeySequence("Del"), QKeySequence("Ctrl+Backspace")])
        panel.set_actions(self.menu_actions, edit_actions)
        self._tree.rename_requested.connect(edit_actions[0].trigger)
        self._tree.dropped.connect(lambda paths, directory: spawn_task(self.move_into(paths, directory)))
        services.history.operation_listeners.append(self._follow_operations)

    async def create_entry(self, is_directory: bool) -> None:
        directory = self._tree.current_directory
        title = f"New {'directory' if is_directory else 'file'} in {directory or self._project.root.name}"

        async def create(name: str) -> None:
            path, creates_directory = posixpath.join(directory, name), is_directory or name.endswith("/")
            plan = partial(path_operations.plan_creation, self._project, path, creates_directory)
            await self._execute(plan, f"Created {posixpath.normpath(path)}")
            path = self._project.resolve_entry(path)
            await self._tree.select_path(path)
            if not creates_directory:
                self._panel.opened.emit(path)

        await open_dialog(_NameDialog(self._panel, title, "Create", "", create))

    async def rename_entry(self) -> None:
        if not (entry := self._tree.current):
            return

        async def rename(name: str) -> None:
            await self._move_entries([(entry.path, posixpath.join(posixpath.dirname(entry.path), name))])

        stem = entry.name if entry.is_dir else posixpath.splitext(entry.name)[0]
        await open_dialog(
            _NameDialog(self._panel, f"Rename {entry.name}", "Rename", entry.name, rename, stem)
        )

    async def choose_destination(self) -> None:
        if paths := self._tree.selected_paths:
            title = f"Move {format_list(paths, 3)} to the directory"
            parent = posixpath.dirname(paths[0]) or "."
            await open_dialog(_NameDialog(self._panel, title, "Move", parent, partial(self.move_into, paths)))

    async def move_into(self, paths: Sequence[str], directory: str) -> None:
        await self._move_entries(
            [(path, posixpath.join(directory, posixpath.basename(path))) for path in paths]
        )

    async def delete_selected(self) -> None:
        if paths := self._tree.selected_paths:
            label = f"Deleted {format_list(paths, 3)}"
            self._offer_undo(
                await self._execute(partial(path_operations.plan_deletions, self._project, paths), label),
                label,
            )

    async def reverse_latest(self, *, undo: bool) -> None:
        """Undo or redo the latest operation of this window."""
        async with self._lock:
            source = self._undo_ids if undo else self._redo_ids
            while source:
                try:
                    await self._reverse_set(source[-1], undo)
                    return
                except NothingToReverseError:  # it was reversed from the history panel
                    source.pop()
        show_toast(f"There is no file operation to {'undo' if undo else 'redo'}. Older ones are in History.")

    async def _reverse_set(self, set_id: int, undo: bool) -> None:
        if await reverse_sets(self._panel, self._services.history, [set_id], undo=undo):
            source, target = (self._undo_ids, self._redo_ids) if undo else (self._redo_ids, self._undo_ids)
            source[:] = [each for each in source if each != set_id]
            target.append(set_id)
            label = await asyncio.to_thread(self._services.history.get_label, set_id)
            show_toast(f"{'Undone' if undo else 'Redone'}: {label}")

    async def _move_entries(self, moves: Sequence[tuple[str, str]]) -> None:
        operations = await asyncio.to_thread(path_operations.plan_moves, self._project, moves)
        pairs = [(each.source, each.target) for each in operations if each.source and each.target]
        if not pairs:
            return
        pending = self._panel.file_list.pending
        for source, target in pairs:
            if any(exists and is_within(path, target) for path, exists in pending.items()):
                raise DeskmateError(f"{target} has a pending change. Accept or reject it first.")
            if exposed := await asyncio.to_thread(
                path_operations.list_exposed_secrets, self._project, source, target
            ):
                text = (
                    f"{format_list(exposed)} is withheld from the model by its name. As {target}, it is not."
                )
                if not await ask_confirmation(self._panel, "Move a secret file?", text, "Move", danger=True):
                    return
        destination = pairs[0][1] if len(pairs) == 1 else f"{posixpath.dirname(pairs[0][1]) or '.'}/"
        label = f"Moved {format_list([source for source, _ in pairs], 3)} to {destination}"
        self._offer_undo(await self._execute(lambda: operations, label), label)
        await self._tree.select_path(pairs[0][1])

    async def _execute(self, plan: Callable[[], Sequence[PathOperation]], label: str) -> int:
        async with self._lock:
            set_id = await asyncio.to_thread(lambda: self._services.history.execute_operations(plan(), label))
            self._undo_ids.append(set_id)
            self._redo_ids.clear()
        await self._tree.reload(list(self._tree.expanded_directories))
        return set_id

    def _offer_undo(self, set_id: int, label: str) -> None:
        window = self._panel.window()  # `show_toast` would choose the dialog that is about to close
        for toast in window.findChildren(Toast):
            toast.deleteLater()
        Toast(window, f"{label}.", "info", make_button("Undo", partial(self._reverse_set, set_id, True)))

    def _follow_operations(self, operations: Sequence[PathOperation]) -> None:
        """Runs on the writing thread, so that pending changes follow before the operation returns."""
        moves = [(each.source, each.target) for each in operations if each.source and each.target]
        self._loop.call_soon_threadsafe(self._update_views, moves)
        for conversation in list(self._services.conversations):
            for source, target in moves:
                conversation.workspace.follow_move(source, target)
            conversation.workspace.refresh()

    def _update_views(self, moves: Sequence[tuple[str, str]]) -> None:
        if not isValid(self):  # the window has closed
            return
        expanded = list(self._tree.expanded_directories)
        for source, target in moves:
            expanded = [remap_path(directory, source, target) for directory in expanded]
            self.moved.emit(source, target)
        self._panel.file_list.invalidate()
        self.disk_changed.emit()
        spawn_task(self._reload_tree(expanded), self)

    async def _reload_tree(self, expanded: Sequence[str]) -> None:
        await self._tree.reload(list(self._tree.expanded_directories))
        await self._tree.expand_directories(expanded)


class _NameDialog(QuestionDialog):
    """Stays open with the error and the typed text if `submit` fails."""

    def __init__(
        self,
        parent: ExplorerPanel,
        title: str,
        accept_text: str,
        text: str,
        submit: Callable[[str], Awaitable[None]],
        selected_prefix: str | None = None,
    ) -> None:
        self.field, self.error_label = QLineEdit(text), make_label(role="danger", wrap=True)
        self.field.setAccessibleName(title)
        super().__init__(
            parent, escape_controls(title), make_frame(make_column(self.field, self.error_label)), accept_text
        )
        self._submit, self._initial_text = submit, text
        self.field.setFocus()
        self.field.setSelection(0, len((selected_prefix or text).encode("utf-16-le", "replace")) // 2)

    def accept(self) -> None:
        if self.accept_button.isEnabled():
            self.accept_button.setEnabled(False)
            spawn_task(self._submit_text())

    async def _submit_text(self) -> None:
        text = self.field.text()
        try:
            if not (text.strip() and text.isprintable()):
                raise DeskmateError("Enter a name, without control characters.")
            await self._submit(text if text == self._initial_text else text.strip())
        except DeskmateError as error:
            if not isValid(self):
                raise
            self.error_label.setText(str(error))
            self.resize(self.width(), self.heightForWidth(self.width()))
        else:
            if isValid(self):
                super().accept()
        finally:
            if isValid(self):
                self.accept_button.setEnabled(True)
