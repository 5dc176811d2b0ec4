"""Undo and redo of accepted changes, with their confirmation dialogs."""

import asyncio
from collections.abc import Sequence

from PySide6.QtWidgets import QDialogButtonBox, QWidget

from deskmate.changes.errors import BranchSwitchedError, ConflictError
from deskmate.changes.history import ConflictStrategy, History
from deskmate.formatting import format_list
from deskmate.ui.review.diff.canvas import escape_path
from deskmate.ui.widgets import make_button, make_label
from deskmate.ui.widgets.dialogs import QuestionDialog, ask_confirmation, open_dialog


async def reverse_sets(parent: QWidget, history: History, set_ids: Sequence[int], *, undo: bool) -> bool:
    """Return False if the user cancels."""
    verb, run = ("Undo", history.undo) if undo else ("Redo", history.redo)
    on_conflict: ConflictStrategy = "ask"
    any_branch = False
    while True:
        try:
            await asyncio.to_thread(run, *set_ids, on_conflict=on_conflict, any_branch=any_branch)
            return True
        except BranchSwitchedError as switch:
            expected, current = switch.expected_branch, switch.current_branch
            text = f"These changes were made on {expected}. The project is now on {current}."
            any_branch = await ask_confirmation(parent, f"{verb} on another branch?", text, f"{verb} Here")
            if not any_branch:
                return False
        except ConflictError as conflict:
            question = ConflictDialog(parent, verb, conflict.paths)
            if not await open_dialog(question):
                return False
            on_conflict = question.answer


class ConflictDialog(QuestionDialog):
    def __init__(self, parent: QWidget, verb: str, paths: Sequence[str]) -> None:
        text = (
            f"{verb} would change lines that have been edited since, in {escape_path(format_list(paths))}. "
            f"Edits elsewhere stay in any case, and {'Redo' if verb == 'Undo' else 'Undo'} brings back "
            "whatever is overwritten."
        )
        super().__init__(parent, "Keep the later edits?", make_label(text, wrap=True), "Keep Edits")
        self.answer: ConflictStrategy = "keep"
        self.overwrite_button = make_button("Overwrite", self._overwrite, kind="danger")
        for buttons in self.findChildren(QDialogButtonBox):
            buttons.addButton(self.overwrite_button, QDialogButtonBox.ButtonRole.DestructiveRole)

    def _overwrite(self) -> None:
        self.answer = "overwrite"
        self.accept()
