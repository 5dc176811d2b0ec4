"""Read the difference between HEAD and the work tree, in the form in which git would store it.

Nothing that the repository configures is executed, and nothing is written to the repository.
"""

import os
import stat
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import batched
from pathlib import Path
from typing import Literal, NamedTuple

from deskmate.vcs.git import (
    GitError,
    build_driver_overrides,
    convert_git_errors,
    list_drivers,
    matches_lfs_pointer,
    run_git_binary,
)
from deskmate.vcs.ignore import ALWAYS_IGNORED, IgnoreRules

MAX_FILE_COUNT = 2000
MAX_CONTENT_BYTES = 5 * 10**6
MAX_TOTAL_BYTES = 100 * 10**6
SYMLINK, SUBMODULE, REGULAR, EXECUTABLE = 0o120000, 0o160000, 0o100644, 0o100755
_TIMEOUT_SECONDS = 60

type Operation = Literal["merge", "cherry-pick", "revert", "rebase"]
type FileStat = tuple[int, ...]


class NoRepositoryError(GitError):
    """The project is not part of a git work tree."""


class TreeEntry(NamedTuple):
    mode: int
    object_id: str  # empty for a work tree file that was not hashed


@dataclass(frozen=True)
class PathStatus:
    """`path` is relative to the work tree, as git reports it."""

    path: str
    head: TreeEntry | None = None
    staged: TreeEntry | None = None
    is_present: bool = True
    is_unmerged: bool = False
    file_stat: FileStat = ()
    filter_name: str = ""

    @property
    def is_untracked(self) -> bool:
        return not (self.head or self.staged or self.is_unmerged)

    @property
    def size(self) -> int:
        return self.file_stat[1] if self.file_stat else 0


@dataclass(frozen=True)
class PathChange:
    """Content is None if the entry is absent or too large. With a filter, `data` is the unfiltered file."""

    status: PathStatus
    current: TreeEntry | None
    data: bytes | None = None
    head_data: bytes | None = None
    staged_data: bytes | None = None


@dataclass(frozen=True)
class Snapshot:
    work_tree: Path
    git_directory: Path
    prefix: str  # of the project within `work_tree`, with a trailing slash
    head_id: str | None  # None before the first commit
    branch: str | None  # None if HEAD is detached
    operation: Operation | None = None
    # Every path that `git status` lists in the project, including those that equal HEAD in the work tree.
    paths: Mapping[str, PathChange] = field(default_factory=dict)
    omitted_count: int = 0  # beyond MAX_FILE_COUNT
    nested_repositories: tuple[str, ...] = ()


def read_snapshot(root: Path, previous: Snapshot | None = None, only: set[str] | None = None) -> Snapshot:
    """Reuse the content in `previous` of files with an unchanged stat. `only` restricts the paths."""
    if not IgnoreRules.load_root(root).repository:
        raise NoRepositoryError("This project is not in a git repository.")
    with convert_git_errors():
        return _SnapshotReader(root).read_snapshot(previous.paths if previous else {}, only)


def format_index_info(entries: Mapping[str, TreeEntry | None], id_length: int) -> bytes:
    """Return the input of `git update-index -z --index-info`. None removes a path."""
    removal = TreeEntry(0, "0" * id_length)
    pairs = sorted((entry or removal, path) for path, entry in entries.items())  # removals come first
    return encode_paths(f"{entry.mode:o} {entry.object_id}\t{path}" for entry, path in pairs)


def encode_paths(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def parse_index_listing(listing: bytes) -> dict[str, TreeEntry]:
    """Parse the output of `git ls-files -z --stage`."""
    records = (record.partition("\t") for record in os.fsdecode(listing).split("\0")[:-1])
    return {path: TreeEntry(int(info[:6], 8), info.split()[1]) for info, _, path in records}


def parse_entry(mode: str, object_id: str) -> TreeEntry | None:
    return TreeEntry(int(mode, 8), object_id) if int(mode, 8) else None


def get_file_stat(file: Path) -> FileStat:
    try:
        status = file.lstat()
    except OSError:
        return ()
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def is_generated(path: str) -> bool:
    """Return whether `path` is in a virtual environment, `node_modules` or a tool's cache."""
    return not ALWAYS_IGNORED.isdisjoint(path.split("/"))


class _SnapshotReader:
    def __init__(self, root: Path) -> None:
        self._root, self._drivers = root, list_drivers(root)
        self._options = build_driver_overrides(self._drivers)
        self._work_tree, self._git_directory = map(self._find_path, ("--show-toplevel", "--absolute-git-dir"))

    def read_snapshot(self, cache: Mapping[str, PathChange], only: set[str] | None) -> Snapshot:
        # "dirty" compares a submodule's commit without running git there, under its own configuration.
        options = "--porcelain=v2 -z --branch --no-ahead-behind --no-renames --ignore-submodules=dirty"
        setting = self._run_git("config", "--default=all", "status.showUntrackedFiles").strip().lower()
        options += " -uno" if setting in (b"no", b"false", b"off", b"0") else " -uall"
        listing = run_git_binary(
            self._root, *self._options, "status", *options.split(), ".", timeout_seconds=_TIMEOUT_SECONDS
        )
        records = os.fsdecode(listing).split("\0")[:-1]
        headers = dict(record.split(" ", 2)[1:] for record in records if record.startswith("# "))
        statuses = _parse_statuses(records)
        nested = tuple(path for path in statuses if path.endswith("/"))
        listed = [each for path, each in statuses.items() if path[-1] != "/" and (not only or path in only)]
        listed.sort(key=lambda each: (each.is_untracked, is_generated(each.path)))
        kept = self._add_file_details(listed[:MAX_FILE_COUNT])
        paths = {each.path: old for each in kept if (old := cache.get(each.path)) and _is_reusable(old, each)}
        cached_bytes = sum(len(each.data or b"") + len(each.head_data or b"") for each in paths.values())
        if stale := [each for each in kept if each.path not in paths]:
            with tempfile.TemporaryDirectory(prefix="deskmate-git-") as directory:
                paths.update(self._read_changes(stale, Path(directory), MAX_TOTAL_BYTES - cached_bytes))
        return Snapshot(
            self._work_tree,
            self._git_directory,
            os.fsdecode(run_git_binary(self._root, "rev-parse", "--show-prefix")).removesuffix("\n"),
            None if headers["branch.oid"] == "(initial)" else headers["branch.oid"],
            None if headers["branch.head"] == "(detached)" else headers["branch.head"],
            _detect_operation(self._git_directory),
            dict(sorted(paths.items())),
            len(listed) - len(kept),
            nested,
        )

    def _find_path(self, *arguments: str) -> Path:
        output = run_git_binary(self._root, "rev-parse", *arguments)
        return self._root / os.fsdecode(output).removesuffix("\n")

    def _run_git(self, *arguments: str, stdin: bytes = b"", scratch: Path | None = None) -> bytes:
        """With `scratch`, git writes its index and new objects there."""
        names = {"GIT_INDEX_FILE": "index", "GIT_OBJECT_DIRECTORY": "objects"}
        settings = "core.splitIndex=false", "core.safecrlf=false", "core.looseCompression=0"
        return run_git_binary(
            self._work_tree,
            *self._options,
            *(part for setting in settings for part in ("-c", setting)),
            *arguments,
            stdin=stdin,
            timeout_seconds=_TIMEOUT_SECONDS,
            variables={variable: str(scratch / name) for variable, name in names.items()} if scratch else {},
        )

    def _add_file_details(self, statuses: list[PathStatus]) -> list[PathStatus]:
        filters = {}
        if statuses and self._drivers:
            paths = encode_paths(each.path for each in statuses)
            fields = os.fsdecode(self._run_git("check-attr", "-z", "--stdin", "filter", stdin=paths))
            triples = batched(fields.split("\0")[:-1], 3, strict=True)
            filters = {path: name for path, _, name in triples if f"filter.{name}" in self._drivers}
        return [
            replace(
                each,
                file_stat=get_file_stat(self._work_tree / each.path),
                filter_name=filters.get(each.path, ""),
            )
            for each in statuses
        ]

    def _read_changes(
        self, statuses: list[PathStatus], scratch: Path, max_bytes: int
    ) -> Iterator[tuple[str, PathChange]]:
        """Add the files to a scratch index, so that git itself converts line endings and decides modes."""
        (scratch / "objects/info").mkdir(parents=True)
        objects = self._find_path("--git-path", "objects")
        (scratch / "objects/info/alternates").write_bytes(os.fsencode(objects) + b"\n")
        hashed = []
        for each in sorted(statuses, key=lambda each: each.size):
            if each.is_present and each.size <= min(MAX_CONTENT_BYTES, max_bytes):
                hashed.append(each)
                max_bytes -= 2 * each.size
        entries = self._hash_files(hashed, scratch)
        stored = (entry for each in statuses for entry in (each.head, each.staged) if entry)
        contents = self._read_contents({*stored, *entries.values()}, scratch)
        for each in statuses:
            current = entries.get(each.path)
            if each.is_present and not current:
                current = TreeEntry((each.staged or TreeEntry(REGULAR, "")).mode, "")
            if current and current.mode in (SYMLINK, SUBMODULE):
                each = replace(each, filter_name="")
            elif current and each.staged and self._is_unchanged_lfs_file(each, each.staged):
                current = current._replace(object_id=each.staged.object_id)
            if current == each.head and not each.staged and not each.is_unmerged:
                current = None  # `git rm --cached`
            data, head_data, staged_data = (e and contents.get(e) for e in (current, each.head, each.staged))
            yield each.path, PathChange(each, current, data, head_data, staged_data)

    def _hash_files(self, statuses: list[PathStatus], scratch: Path) -> dict[str, TreeEntry]:
        """Omit the files that git cannot add, such as an unreadable one."""

        def add_files(paths: list[str]) -> list[str]:
            arguments = "update-index", "--add", "--replace", "-z", "--stdin"
            try:
                self._run_git(*arguments, stdin=encode_paths(paths), scratch=scratch)
            except subprocess.CalledProcessError:
                middle = len(paths) // 2
                return add_files(paths[:middle]) + add_files(paths[middle:]) if middle else []
            return paths

        # The staged entry decides the mode without core.fileMode, and whether text=auto keeps CRLF.
        if staged := {each.path: each.staged for each in statuses if each.staged}:
            index_info = format_index_info(staged, 0)
            self._run_git("update-index", "-z", "--index-info", stdin=index_info, scratch=scratch)
        added = add_files([each.path for each in statuses])
        entries = parse_index_listing(self._run_git("ls-files", "-z", "--stage", scratch=scratch))
        return {path: entries[path] for path in added if path in entries}

    def _read_contents(self, entries: set[TreeEntry], scratch: Path) -> dict[TreeEntry, bytes]:
        """Omit blobs that are too large, or missing from a partial clone."""
        object_ids = "".join(f"{entry.object_id}\n" for entry in entries if entry.mode != SUBMODULE).encode()
        headers = self._run_git("cat-file", "--batch-check", stdin=object_ids, scratch=scratch).splitlines()
        sizes = {fields[0]: int(fields[2]) for fields in map(bytes.split, headers) if fields[1] == b"blob"}
        selected, remaining_bytes = [], MAX_TOTAL_BYTES
        for object_id, size in sorted(sizes.items(), key=lambda item: item[1]):
            if size <= min(MAX_CONTENT_BYTES, remaining_bytes):
                selected.append(object_id)
                remaining_bytes -= size
        request = b"".join(object_id + b"\n" for object_id in selected)
        output, blobs, end = self._run_git("cat-file", "--batch", stdin=request, scratch=scratch), {}, -1
        for object_id in selected:
            start = output.index(b"\n", end + 1) + 1
            end = start + sizes[object_id]
            blobs[object_id.decode()] = output[start:end]
        return {
            entry: f"Commit {entry.object_id}\n".encode()
            if entry.mode == SUBMODULE
            else blobs[entry.object_id]
            for entry in entries
            if entry.mode == SUBMODULE or entry.object_id in blobs
        }

    def _is_unchanged_lfs_file(self, status: PathStatus, staged: TreeEntry) -> bool:
        with suppress(OSError, subprocess.CalledProcessError):
            if status.filter_name == "lfs" and staged == status.head and stat.S_ISREG(status.file_stat[0]):
                return matches_lfs_pointer(self._work_tree, status.path, staged.object_id)
        return False


def _is_reusable(cached: PathChange, status: PathStatus) -> bool:
    # A submodule's commit changes without a change to the stat of its directory.
    return cached.status == status and not (cached.current and cached.current.mode == SUBMODULE)


def _parse_statuses(records: list[str]) -> dict[str, PathStatus]:
    """Parse `git status --porcelain=v2`, which lists untracked paths last."""
    statuses: dict[str, PathStatus] = {}
    for record in records:
        match record.split(" ", {"1": 8, "u": 10}.get(record[0], 1)):
            case ["1", code, _, head_mode, index_mode, file_mode, head_id, index_id, path]:
                staged = None if code == ".A" else parse_entry(index_mode, index_id)  # `git add -N`
                head = parse_entry(head_mode, head_id)
                statuses[path] = PathStatus(path, head, staged, bool(int(file_mode, 8)))
            case ["u", _, _, _, our_mode, _, file_mode, _, our_id, _, path]:
                ours = parse_entry(our_mode, our_id)
                statuses[path] = PathStatus(path, ours, ours, bool(int(file_mode, 8)), is_unmerged=True)
            case ["?", path]:
                statuses[path] = replace(statuses.get(path, PathStatus(path)), is_present=True)
    return statuses


def _detect_operation(git_directory: Path) -> Operation | None:
    def has_file(name: str) -> bool:
        return os.path.exists(git_directory / name)

    # An interactive rebase that stopped at `edit` or `break` expects ordinary commits.
    is_at_conflict = has_file("rebase-merge/stopped-sha") and not has_file("rebase-merge/amend")
    if is_at_conflict or has_file("rebase-apply"):
        return "rebase"
    if has_file("MERGE_HEAD"):
        return "merge"
    for name in ("cherry-pick", "revert"):
        with suppress(subprocess.CalledProcessError):  # with reftable, these references are not files
            reference = f"{name.upper().replace('-', '_')}_HEAD"
            if has_file(reference) or (
                has_file("reftable") and run_git_binary(git_directory, "rev-parse", "--verify", reference)
            ):
                return name
    return None
