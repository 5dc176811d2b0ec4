"""The user's selection in a review, and the summary of the decision."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from deskmate.changes.revision import FileChange, Revision
from deskmate.errors import DeskmateError
from deskmate.formatting import format_list
from deskmate.project.root import FileState

# By path: the indices of the chosen hunks, or None for the whole change.
type Selection = Mapping[str, Collection[int] | None]
type Verdict = Literal["accepted", "rejected", "edited", "settled"]


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    paths: tuple[str, ...]
    summary: str
    # For undo: the revisions before and after the decision, and the set that it wrote.
    old_revision: Revision
    new_revision: Revision
    accepted_set: int | None = None


@dataclass(frozen=True)
class Choice:
    change: FileChange
    hunks: frozenset[int] | None = None

    def get_selected_change(self) -> FileChange:
        """Return the selected part of the change. A hunk selection excludes a move and a mode change."""
        change = self.change
        if self.hunks is None or change.before is None:
            return change
        return FileChange(change.source, change.before, self._apply_hunks(change.before, self.hunks))

    def get_remaining_state(self) -> FileState | None:
        """Return the proposed file without the selected hunks."""
        assert self.hunks is not None and self.change.after
        return self._apply_hunks(self.change.after, set(range(len(self.change.diff.hunks))) - self.hunks)

    def __str__(self) -> str:
        change = self.change
        if self.hunks is not None:
            lines = [str(change.diff.hunks[index].new_start + 1) for index in sorted(self.hunks)]
            label = "the change at line" if len(lines) == 1 else "the changes at lines"
            return f"{label} {format_list(lines)} of {change.path}"
        return {
            "created": f"the new file {change.path}",
            "deleted": f"the deletion of {change.path}",
            "moved": f"the move of {change.moved_from} to {change.path}",
            "modified": f"the changes to {change.path}",
        }[change.kind]

    def _apply_hunks(self, state: FileState, hunks: Collection[int]) -> FileState:
        return replace(state, data=self.change.diff.apply_hunks(hunks))


def has_divisible_hunks(change: FileChange) -> bool:
    return bool(change.before and change.after and change.diff.is_divisible)


def resolve_selection(revision: Revision, selection: Selection | None) -> list[Choice]:
    if selection is None:
        return [Choice(change) for change in revision.changes.values()]
    chosen = []
    for path, hunks in selection.items():
        change = revision.changes.get(path)
        if change is None or (hunks and not set(hunks) <= set(range(len(change.diff.hunks)))):
            raise DeskmateError(f"That change to {path} is not part of this review.")
        if hunks is None or (hunks and not has_divisible_hunks(change)):
            chosen.append(Choice(change))
        elif hunks:
            chosen.append(Choice(change, frozenset(hunks)))
    return chosen


def create_decision(
    verdict: Verdict,
    chosen: Sequence[Choice],
    old_revision: Revision,
    new_revision: Revision,
    accepted_set: int | None = None,
) -> Decision:
    paths = tuple(choice.change.path for choice in chosen)
    description = format_list([str(choice) for choice in chosen]) or "nothing"
    summary = f"{verdict.capitalize()} {description}."
    return Decision(verdict, paths, summary, old_revision, new_revision, accepted_set)
