"""Track the version of each file that the model read, so that a rewrite keeps the user's later edits."""

from contextlib import suppress

from deskmate.changes.workspace import Workspace
from deskmate.project.root import FileState, SecretFileError


class ReadTracker:
    """All methods block."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._reads: dict[str, tuple[FileState | None, int]] = {}

    def record_read(self, path: str) -> None:
        project = self._workspace.project
        resolved = project.resolve(path)
        with suppress(SecretFileError):  # the model may write a file that it may not read
            self._reads[resolved] = self._workspace.read(resolved), hash(project.read(resolved))

    def get_stale_state(self, path: str) -> FileState | None:
        """Return the state that the model read if the file has since changed on disk, else None."""
        project = self._workspace.project
        state, disk_hash = self._reads.get(project.resolve(path), (None, 0))
        return state if state and hash(project.read(path)) != disk_hash else None
