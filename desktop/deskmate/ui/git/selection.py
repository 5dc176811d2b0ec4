"""Which files and hunks the next commit includes."""

from collections.abc import Mapping
from typing import Literal

from PySide6.QtCore import QObject, Signal

from deskmate.changes.uncommitted import PartSelection, UncommittedFile, map_parts

type CheckState = Literal["checked", "partial", "unchecked"]


class CommitSelection(QObject):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.files: Mapping[str, UncommittedFile] = {}
        self.parts: PartSelection = {}  # replaced on each change, so a running job can keep it
        self.is_locked = False
        # Once the user has made a selection, a file that changes later does not join it.
        self.selects_new_files = True

    def set_files(self, files: Mapping[str, UncommittedFile]) -> None:
        parts = {}
        for path, file in files.items():
            old = self.files.get(path)
            if old is None:
                is_selected = self.selects_new_files and file.is_selected_by_default
                parts[path] = file.all_parts if is_selected else frozenset()
            elif old.is_selected_by_default and not file.is_selected_by_default:
                parts[path] = frozenset()  # such as a new file into which a token was pasted
            else:
                parts[path] = self.parts[path] if old is file else map_parts(old, self.parts[path], file)
        self.files, self.parts = files, parts
        self.changed.emit()

    def count_files(self) -> int:
        return sum(map(bool, self.parts.values()))

    def get_state(self, path: str, hunk: int | None = None) -> CheckState:
        parts = self.parts.get(path)
        if not parts or (hunk is not None and hunk not in parts):
            return "unchecked"
        return "checked" if hunk is not None or parts == self.files[path].all_parts else "partial"

    def toggle_part(self, path: str, hunk: int | None = None) -> None:
        """Toggle one hunk, or the whole file if `hunk` is None."""
        parts, all_parts = self.parts[path], self.files[path].all_parts
        toggled = parts ^ {hunk} if hunk is not None else frozenset() if parts == all_parts else all_parts
        self._set_parts({**self.parts, path: toggled})

    def is_complete(self) -> bool:
        """Return whether everything that `toggle_all` selects is selected."""
        defaults = [path for path, file in self.files.items() if file.is_selected_by_default]
        return any(self.parts.values()) and all(self.get_state(path) == "checked" for path in defaults)

    def toggle_all(self) -> None:
        """A file that is not selected by default, such as an untracked secret, needs its own checkbox."""
        if self.is_complete():
            self._set_parts(dict.fromkeys(self.files, frozenset()))
        else:
            defaults = {
                path: file.all_parts for path, file in self.files.items() if file.is_selected_by_default
            }
            self._set_parts({**self.parts, **defaults})

    def select_staged(self) -> None:
        self._set_parts({path: file.staged_parts or frozenset() for path, file in self.files.items()})

    def _set_parts(self, parts: PartSelection) -> None:
        if not self.is_locked:
            self.parts, self.selects_new_files = parts, False
        self.changed.emit()
