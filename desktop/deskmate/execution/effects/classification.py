"""Classify the file writes of a run as pending changes, private outputs or git state."""

import stat
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from deskmate.changes.revision import FileChange
from deskmate.errors import DeskmateError
from deskmate.execution.file_tree import DIRECTORY, FileStat, diff_stats, force_read, is_file
from deskmate.execution.limits import Limits
from deskmate.execution.mirror.ignored import IgnoreMatcher, is_git_path, is_tool_file
from deskmate.execution.mirror.planner import MirrorPlan
from deskmate.formatting import format_list, format_size
from deskmate.project.paths import get_parents
from deskmate.project.root import MAX_FILE_BYTES, FileState, Project

type FileWrites = Mapping[str, FileStat | None]


@dataclass
class Effects:
    changed: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    discarded: list[str] = field(default_factory=list)


@dataclass
class ClassifiedWrites:
    proposed: dict[str, FileStat | None] = field(default_factory=dict)
    private: list[str] = field(default_factory=list)
    git: list[str] = field(default_factory=list)
    empty: list[str] = field(default_factory=list)  # directories that are not ignored and hold no change
    emptied: list[str] = field(default_factory=list)  # deleted directories whose files' deletion is proposed


def classify_writes(written: FileWrites, plan: MirrorPlan, project: Project, copy: Path) -> ClassifiedWrites:
    # A .gitignore that is still pending counts for new files, and cannot hide an edit to an existing one.
    on_disk, in_copy = IgnoreMatcher(project.root), IgnoreMatcher(copy, project.root)
    parent_directories = {directory for path in written for directory in get_parents(path)}
    classified = ClassifiedWrites()
    for path, entry in sorted(written.items()):
        before = plan.entries.get(path)
        is_dir = (entry or before) == DIRECTORY
        if is_git_path(path):
            classified.git.append(path)
        elif path not in plan.pending and (on_disk(path, is_dir) or (not before and in_copy(path, is_dir))):
            classified.private.append(path)
        elif not is_dir:
            classified.proposed[path] = entry
        elif is_file(before):
            classified.proposed[path] = None  # a directory has replaced the file
        elif not entry or path not in parent_directories:
            classified.private.append(path)  # not reviewable, but the next run may need it
            (classified.emptied if path in parent_directories else classified.empty).append(path)
    return classified


def select_outputs(private: Iterable[str], written: FileWrites, hidden: Container[str]) -> list[str]:
    """Return the files that the user may keep, with dotfiles and deeply nested files last."""
    files = (path for path in private if is_file(written[path]) and not is_tool_file(path))
    return sorted((path for path in files if path not in hidden), key=lambda p: ("/." in p, p.count("/")))


def collect_disk_changes(
    before: MirrorPlan,
    after: MirrorPlan,
    ignored: IgnoreMatcher,
    copy: Path,
    project: Project,
    limits: Limits,
) -> tuple[list[FileChange], list[str]]:
    """Return a direct run's changes, and notes on irreversible ones. `copy` holds the previous files."""
    written = {
        path: entry
        for path, entry in diff_stats(before.entries, after.entries).items()
        if not is_git_path(path) and not ignored(path, (entry or before.entries[path]) == DIRECTORY)
    }
    if excess := describe_excess(written, limits):
        return [], [f"Its file changes are on disk and cannot be undone here: {excess}."]
    changes = []
    skipped = sorted(diff_stats(before.hidden, after.hidden))
    for path, entry in sorted(written.items()):
        old_stat = before.entries.get(path)
        stats = [side_stat for side_stat in (old_stat, entry) if side_stat and side_stat != DIRECTORY]
        if path in before.bound + after.bound or not all(
            is_file(s) and s[1] <= MAX_FILE_BYTES for s in stats
        ):
            skipped.append(path)
        elif stats:
            try:
                old = None
                if old_stat and is_file(old_stat):
                    old = FileState(force_read(copy / path), stat.S_IMODE(old_stat[0]))
                changes.append(FileChange(path, old, project.read(path) if is_file(entry) else None))
            except OSError, DeskmateError:
                skipped.append(path)
    notes = [f"Changes to {format_list(skipped)} cannot be undone here: secrets, links or very large files."]
    return [change for change in changes if not change.is_noop], notes if skipped else []


def describe_excess(written: FileWrites, limits: Limits) -> str | None:
    if len(written) > limits.changed_files:
        return f"{len(written):,} files changed, and the limit is {limits.changed_files:,}"
    size = sum(entry[1] for entry in written.values() if entry and entry[1] <= MAX_FILE_BYTES)
    if size > limits.changed_bytes:
        return f"they hold {format_size(size)}, and the limit is {format_size(limits.changed_bytes)}"
    return None
