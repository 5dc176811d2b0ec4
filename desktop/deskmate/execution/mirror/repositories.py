"""Decide which git repositories a run may read."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from deskmate.execution.mirror.git import GIT_ERRORS, Repository, find_repository, read_state_files
from deskmate.execution.mirror.git_history import get_history_scanner
from deskmate.formatting import format_list
from deskmate.project.root import Project


@dataclass(frozen=True)
class GitView:
    repository: Repository | None
    files: dict[str, bytes]  # the run's git directory; empty if the repository is hidden
    hidden_reason: str = ""


def build_git_view(
    project: Project, work_tree: Path, hidden_paths: Iterable[str], deadline: float, *, bare: bool = False
) -> GitView:
    """Return a sanitized view, or a hidden one if the history holds a secret or cannot be checked."""
    repository = None
    try:
        repository = Repository(work_tree, work_tree, work_tree) if bare else find_repository(work_tree)
        files = read_state_files(repository)
        secrets = get_history_scanner(repository).find_secrets(
            hash(tuple(files.items())), (project.root / path for path in hidden_paths), deadline
        )
    except TimeoutError:
        return GitView(repository, {}, "is still being checked for secrets; the next run continues the check")
    except GIT_ERRORS:
        return GitView(
            repository, {}, "may hold a secret, as git failed to read it (is the owner another user?)"
        )
    allowed = {project.root / path for path in project.allowed_secrets}
    if withheld := sorted(path for path in secrets if work_tree / path not in allowed):
        return GitView(
            repository, {}, f"holds a secret that the user has not allowed: {format_list(withheld, 3)}"
        )
    return GitView(repository, files)


def find_enclosing_work_trees(root: Path) -> list[Path]:
    """Return the ancestors of `root` that contain `.git`, the nearest first."""
    return [parent for parent in root.parents if os.path.exists(parent / ".git")]
