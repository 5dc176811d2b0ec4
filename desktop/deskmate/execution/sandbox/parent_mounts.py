"""Mount the project's monorepo and git directories in the sandbox."""

import os
import time
from functools import lru_cache
from pathlib import Path

from deskmate.execution.file_tree import prepare_path
from deskmate.execution.mirror.planner import GIT_OBJECTS, MirrorPlan
from deskmate.execution.mirror.repositories import GitView, build_git_view, find_enclosing_work_trees
from deskmate.execution.mirror.secret_files import SecretFinder
from deskmate.execution.monorepo import find_shared_paths
from deskmate.execution.sandbox.bubblewrap import Sandbox
from deskmate.project.root import Project
from deskmate.project.secrets import contains_secret

_get_secret_finder = lru_cache(maxsize=256)(SecretFinder)


def mount_parent_directories(
    sandbox: Sandbox,
    project: Project,
    plan: MirrorPlan,
    python_prefix: str | None,
    git_timeout_seconds: float,
) -> None:
    """Call this last, as it hides secrets in whatever the earlier mounts have made visible."""
    root = project.root
    work_trees = [path for path in find_enclosing_work_trees(root) if sandbox.is_visible(path / ".git")]
    shared_paths = find_shared_paths(root, python_prefix)
    for path in shared_paths:
        if path.is_dir() or (os.access(path, os.R_OK) and not contains_secret(path.read_bytes())):
            sandbox.expose_path(path)

    deadline = time.monotonic() + git_timeout_seconds
    views = [build_git_view(project, path, plan.hidden, deadline) for path in work_trees]
    # The git directory of a linked worktree or a submodule lies in another work tree.
    repositories = [view.repository for view in plan.git_views + views if view.repository]
    work_trees += [r.common_directory.parent for r in repositories if r.common_directory.name == ".git"]
    for directory in dict.fromkeys(Path(os.path.realpath(path)) for path in work_trees + shared_paths):
        if directory.is_dir() and not directory.is_relative_to(root) and sandbox.is_visible(directory):
            for secret_path in _get_secret_finder(directory).scan_directory(exclude=root):
                sandbox.mask_path(directory / secret_path)
    for repository in repositories:
        sandbox.mask_path(repository.common_directory)
    if views and not os.path.lexists(root / ".git"):
        _mount_enclosing_repository(sandbox, plan, views[0])
    for index, objects in enumerate(plan.git_objects):
        sandbox.bind_read_only(objects, Path(GIT_OBJECTS, str(index)))


def _mount_enclosing_repository(sandbox: Sandbox, plan: MirrorPlan, view: GitView) -> None:
    if view.hidden_reason or not view.repository:
        plan.hidden_repositories[""] = view.hidden_reason
        return
    directory = prepare_path(sandbox.layer, "git")
    directory.mkdir()
    for path, data in plan.link_objects(view, isolated=True).items():
        prepare_path(directory, path).write_bytes(data)
    sandbox.bind_read_only(directory, view.repository.git_directory)
