"""Errors of accept, undo and redo. Each leaves the project unmodified."""

from collections.abc import Sequence

from deskmate.errors import DeskmateError
from deskmate.formatting import format_list


class ConflictError(DeskmateError):
    def __init__(self, paths: Sequence[str], advice: str) -> None:
        super().__init__(
            f"Changes on disk conflict in {format_list(paths)}, so nothing was written. {advice}"
        )
        self.paths = tuple(paths)


class BranchSwitchedError(DeskmateError):
    def __init__(self, expected_branch: str, current_branch: str) -> None:
        super().__init__(
            f"These changes were made on the git branch {expected_branch}, but the project is now on "
            f"{current_branch}. Switch back, or bring them over in the window."
        )
        self.expected_branch = expected_branch
        self.current_branch = current_branch


class WriteError(DeskmateError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem}. No file was changed. Correct this and try again.")


class NothingToReverseError(DeskmateError):
    """The set is already undone or redone, or has expired."""
