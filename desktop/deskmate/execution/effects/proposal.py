"""Turn the file changes of a run into pending changes, without losing the content of any file."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from deskmate.changes.workspace import Workspace
from deskmate.errors import DeskmateError
from deskmate.execution.effects.classification import ClassifiedWrites, Effects, FileWrites, describe_excess
from deskmate.execution.effects.moves import find_destinations
from deskmate.execution.file_tree import DIRECTORY, FileStat, FileStats, force_read, is_file, stat_path
from deskmate.execution.limits import Limits
from deskmate.execution.mirror.git_history import compute_blob_ids
from deskmate.execution.mirror.ignored import is_git_path
from deskmate.execution.mirror.planner import PLACEHOLDER, MirrorPlan
from deskmate.formatting import format_list, format_size
from deskmate.project.paths import get_parents
from deskmate.project.root import MAX_FILE_BYTES, FileState, Project

MAX_MESSAGES = 8
MAX_POSSIBLE_ARCHIVES = 20  # more ignored files than this are build output, which would flood the review
_TOO_LARGE = f"larger than the limit of {format_size(MAX_FILE_BYTES)} for one file"
_DESTINATION_EXCLUDED = (
    "not deleted, because a file that may now hold its content is not proposed (if the deletion is"
    " unrelated, delete it in a separate step)"
)
_STORED_IN_GIT = "its previous content went into a stash or commit that was discarded"


@dataclass
class Proposal:
    """`plan` is the state just before the run."""

    workspace: Workspace
    plan: MirrorPlan
    limits: Limits
    locate: Callable[[str], Path]
    _states: dict[str, FileState | None] = field(default_factory=dict)
    _previous: dict[str, bytes] = field(default_factory=dict)
    _excluded: dict[str, str] = field(default_factory=dict)
    _unchanged: set[str] = field(default_factory=set)  # ignored destinations that are on disk already

    def submit_changes(
        self, written: FileWrites, classified: ClassifiedWrites, earlier: FileStats, outside: FileStats
    ) -> Effects:
        """`earlier` holds the private files of earlier runs, `outside` new files outside the project."""
        if excess := describe_excess(classified.proposed, self.limits):
            return Effects(discarded=[f"None of its file changes were kept: {excess}."])
        for path, entry in classified.proposed.items():
            self._add_change(path, entry)
        self._keep_content_stored_in_git(written)
        private = set(classified.private)
        files = {p: s for p, s in {**classified.proposed, **written, **outside}.items() if s and is_file(s)}
        earlier = {path: entry for path, entry in earlier.items() if is_file(entry) and path not in written}
        deleted = {path: data for path, data in self._previous.items() if self._states.get(path, ...) is None}
        destinations = find_destinations(deleted, files, earlier, self.locate) if deleted else {}
        ignored_files = {p: s for p, s in (files | earlier).items() if p in private or p in earlier}
        self._add_ignored_destinations(destinations, ignored_files, classified.proposed, set(outside))
        self._put_changes(destinations, set(classified.proposed))
        by_reason = defaultdict(list)
        for path, reason in self._excluded.items():
            by_reason[reason.rstrip(".")].append(path)
        messages = [f"Left out {format_list(paths)}: {reason}." for reason, paths in by_reason.items()]
        changed = [path for path in self._states if path not in self._excluded]
        return Effects(changed, discarded=messages[:MAX_MESSAGES])

    def _add_change(self, path: str, entry: FileStat | None) -> None:
        try:
            _check_reviewable(path, entry, self.plan)
            current = self._read_current(path)
            after = entry and FileState(force_read(self.locate(path)), _merge_mode(entry[0], current))
            if after and after.data == PLACEHOLDER:  # the run has moved the directory of a large file
                raise DeskmateError(_TOO_LARGE)
            if after == current:
                if entry and current and os.name != "nt" and self._changes_only_permissions(path, entry):
                    raise DeskmateError("of a file's permissions, only the executable bit can be reviewed")
                return
            pending = self.plan.pending
            if not (current == pending[path] if path in pending else self._matches_plan(path)):
                raise DeskmateError("it was changed outside the run meanwhile, and that version stays")
            self._states[path] = after
            if current:
                self._previous[path] = current.data
        except DeskmateError as error:
            self._excluded[path] = str(error).replace(f"{path} ", "it ").split(". ")[0]

    def _changes_only_permissions(self, path: str, entry: FileStat) -> bool:
        """A tool that replaces a file with an identical one resets its mode too, but also its mtime."""
        before = self.plan.entries.get(path, DIRECTORY)
        return bool((before[0] ^ entry[0]) & 0o777) and entry[2] < self.plan.started_ns

    def _keep_content_stored_in_git(self, written: FileWrites) -> None:
        """`git stash` moves content from the work tree into the git directory, which is discarded."""
        git_files = [path for path, entry in written.items() if is_git_path(path) and is_file(entry)]
        object_ids = {path.rpartition("/objects/")[2].replace("/", "") for path in git_files}
        stashed = tuple(p.removesuffix(".git/refs/stash") for p in git_files if p.endswith(".git/refs/stash"))
        for path, data in self._previous.items() if git_files else ():
            if path.startswith(stashed) or not object_ids.isdisjoint(compute_blob_ids(data)):
                self._exclude_path(path, _STORED_IN_GIT)

    def _add_ignored_destinations(
        self,
        destinations: Mapping[str, list[str]],
        ignored_files: FileStats,
        proposed: FileWrites,
        outside: set[str],
    ) -> None:
        required: FileStats = {}
        for paths in {id(paths): paths for paths in destinations.values()}.values():  # lists are shared
            ignored = [path for path in paths if path in ignored_files]
            if len(ignored) <= MAX_POSSIBLE_ARCHIVES and outside.isdisjoint(paths):
                required |= {path: ignored_files[path] for path in ignored}
        if not describe_excess({**proposed, **required}, self.limits):
            for path, entry in required.items():
                self._add_change(path, entry)
                if path not in self._states and path not in self._excluded:
                    self._unchanged.add(path)

    def _put_changes(self, destinations: Mapping[str, list[str]], proposed: set[str]) -> None:
        if destinations:  # the workspace may refuse a destination, so those go first
            created = {path: state for path, state in self._states.items() if state}
            self._excluded |= self.workspace.apply_states(created) if created else {}
            kept = (proposed | self._states.keys() | self._unchanged) - self._excluded.keys()
            for path, paths in destinations.items():
                if not kept.issuperset(paths):
                    self._exclude_path(path, _DESTINATION_EXCLUDED)
        self._excluded |= self.workspace.apply_states(self._states) if self._states else {}

    def _exclude_path(self, path: str, reason: str) -> None:
        self._excluded[path] = reason
        del self._states[path]

    def _read_current(self, path: str) -> FileState | None:
        """Return the workspace's version. Raises for a secret on disk, which a run must not replace."""
        project = self.workspace.project
        if _is_directory(project, path) or (project.is_withheld(path) and not stat_path(project.root / path)):
            return self.plan.pending.get(path)
        return self.workspace.read(path)

    def _matches_plan(self, path: str) -> bool:
        project, plan = self.workspace.project, self.plan
        current = DIRECTORY if _is_directory(project, path) else stat_path(project.root / path)
        if path in self.workspace.revision.states:
            return False
        if current and path.startswith(tuple(f"{directory}/" for directory in plan.overlaid)):
            return current[3] < plan.started_ns  # the plan has no entries below an overlay
        return current == plan.entries.get(path)


def _merge_mode(mode: int, before: FileState | None) -> int:
    """Like git, take only the executable bit from a run."""
    old = before.mode if before else 0o644
    if os.name == "nt" or mode & stat.S_IXUSR == old & stat.S_IXUSR:
        return old
    return old | (old & 0o444) >> 2 if mode & stat.S_IXUSR else old & ~0o111


def _is_directory(project: Project, path: str) -> bool:
    return stat.S_ISDIR((stat_path(project.root / path) or (0,))[0])


def _check_reviewable(path: str, entry: FileStat | None, plan: MirrorPlan) -> None:
    old_stat = plan.entries.get(path)
    involved = (entry, old_stat, *map(plan.entries.get, get_parents(path)))
    if any(version and version != DIRECTORY and not is_file(version) for version in involved):
        raise DeskmateError("only regular files can be reviewed, not links, pipes or sockets")
    if path in plan.bound or any(version and version[1] > MAX_FILE_BYTES for version in (entry, old_stat)):
        raise DeskmateError(_TOO_LARGE)
