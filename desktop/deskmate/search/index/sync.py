"""Synchronize the index with the disk. Large jobs run this module as a worker process."""

import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path

lazy from filelock import FileLock

from deskmate.project.encodings import load_encodings
from deskmate.project.root import Project
from deskmate.search.document import Document, compute_stamp, get_size_limit, read_document
from deskmate.search.index.database import IndexUnavailableError, open_database
from deskmate.syntax.languages import ROLE_WEIGHTS, get_file_role

# Up to these sizes a job runs on a thread. A larger one would contend with the UI for the GIL.
LARGE_PROJECT_FILES = 10_000
_SMALL_JOB_BYTES = 400_000
_SMALL_FILE_BYTES = 100_000
_BATCH_BYTES = 1_000_000
_FILE_COST_BYTES = 1000


def sync_index(
    project: Project, file: Path, *, small_only: bool, is_cancelled: Callable[[], bool] = bool
) -> bool:
    """Index changed files and remove deleted ones. Return False if cancelled or not small enough."""
    with open_database(file) as database:
        if small_only and database.count_files() > LARGE_PROJECT_FILES:
            return False
        known, encodings = database.get_stamps(), load_encodings(project.root)
        changed: list[tuple[str, os.stat_result]] = []
        total_cost = 0
        for path, entry in project.walk():
            try:
                status = entry.stat(follow_symlinks=False)
            except OSError:
                continue
            if project.is_secret(path) or known.pop(path, None) == compute_stamp(path, status, encodings):
                continue
            changed.append((path, status))
            total_cost += (cost := _estimate_cost(path, status))
            if is_cancelled() or (small_only and (total_cost > _SMALL_JOB_BYTES or cost > _SMALL_FILE_BYTES)):
                return False
        if small_only and len(known) * _FILE_COST_BYTES > _SMALL_JOB_BYTES:
            return False
        if known:
            database.update_documents(deleted_paths=known)
        # Source files first, so that a partial index answers most queries.
        changed.sort(key=lambda item: -ROLE_WEIGHTS[get_file_role(item[0])])
        batch: list[tuple[Document, int]] = []
        total_cost = 0
        for path, status in changed:
            if is_cancelled():
                return False
            batch.append((read_document(project, path, status, encodings), int(status.st_mtime)))
            total_cost += _estimate_cost(path, status)
            if total_cost > _BATCH_BYTES or path == changed[-1][0]:
                database.update_documents(batch)
                batch, total_cost = [], 0
    return True


def _estimate_cost(path: str, status: os.stat_result) -> int:
    return _FILE_COST_BYTES + (status.st_size if status.st_size <= get_size_limit(path) else 0)


def build_worker_command(project: Project, file: Path) -> list[str]:
    # -P keeps the working directory, which may be the project, off sys.path.
    return [sys.executable, "-P", "-m", __name__, str(project.root), str(file)]


def main(arguments: list[str]) -> int:
    """Run the worker process. It exits when its stdin closes, so it never outlives Deskmate."""

    def exit_with_parent() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(5)
    root, file = arguments
    # Serialize the workers of several windows.
    with FileLock(f"{file}.lock"):
        try:
            sync_index(Project(root), Path(file), small_only=False)
        except IndexUnavailableError:
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
