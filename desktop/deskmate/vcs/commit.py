"""Commit given content, and keep whatever else the user has staged.

Like `git commit --only`, this locks the real index and gives git and its hooks a temporary one. The real
index is replaced only after the commit exists.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

from deskmate.vcs.git import (
    GitError,
    build_driver_overrides,
    convert_git_errors,
    list_drivers,
    run_git,
    run_git_binary,
)
from deskmate.vcs.snapshot import (
    EXECUTABLE,
    REGULAR,
    SUBMODULE,
    PathChange,
    Snapshot,
    TreeEntry,
    encode_paths,
    format_index_info,
    get_file_stat,
    parse_entry,
    parse_index_listing,
    read_snapshot,
)
from deskmate.vcs.user_git import StoppedError, UserGit

_TIMEOUT_SECONDS = 60

type Differences = dict[str, tuple[TreeEntry | None, TreeEntry | None]]


class StaleSnapshotError(GitError):
    """The repository no longer matches what the user saw."""


@dataclass(frozen=True)
class CommitPath:
    change: PathChange
    partial_data: bytes | None = None  # committed instead of the whole file
    staged_data: bytes | None = None  # the chosen and the staged hunks together, if both are known


@dataclass(frozen=True)
class CommitResult:
    commit_id: str
    subject: str
    output: str  # of the hooks
    hook_changed_paths: tuple[str, ...]  # committed with other content than was chosen
    replaced_blobs: Mapping[str, str]  # path -> a staged version whose lines the commit changed again
    warning: str = ""


def create_commit(
    snapshot: Snapshot, paths: Sequence[CommitPath], message: str, git: UserGit
) -> CommitResult:
    """Raise `GitError` if no commit was created. The index is then unchanged."""
    if not paths:
        raise GitError("Select at least one change to commit.")
    if not message.strip() or "\0" in message:
        raise GitError("Enter a commit message, without NUL characters.")
    with (
        convert_git_errors(),
        _lock_index(snapshot.git_directory),
        tempfile.TemporaryDirectory(prefix="deskmate-", dir=snapshot.git_directory) as directory,
    ):
        return _CommitBuilder(snapshot, paths, git, Path(directory)).create_commit(message)


def list_recent_subjects(root: Path, max_count: int, *, merges: bool = False) -> list[str]:
    # log.showSignature would execute gpg.program.
    options = ["--no-show-signature", "--no-notes", "--encoding=UTF-8", "--format=%s", "-z"]
    options += [] if merges else ["--no-merges"]
    with convert_git_errors():
        output = run_git_binary(root, "log", *options, "--ignore-missing", f"-{max_count}", "HEAD", "--")
    return [subject for subject in output.decode(errors="replace").split("\0") if subject]


def read_merge_message(snapshot: Snapshot) -> str:
    """Return the message that git prepared for the operation in progress, without its comments."""
    file = snapshot.git_directory / "MERGE_MSG"
    if not (snapshot.operation and file.is_file() and not file.is_symlink()):
        return ""
    with convert_git_errors():
        text = run_git_binary(snapshot.work_tree, "stripspace", "--strip-comments", stdin=file.read_bytes())
    return text.decode(errors="replace").strip()


def _has_identity(git: UserGit) -> bool:
    try:
        for variable in ("GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"):
            git.run_command("var", variable)
    except StoppedError:
        raise
    except GitError:
        return False
    return True


@contextmanager
def _lock_index(git_directory: Path) -> Generator[None]:
    lock = git_directory / "index.lock"
    try:
        lock.touch(exist_ok=False)
    except FileExistsError:
        raise GitError(
            f"Another git process has locked the index. Try again when it ends; if none is running, "
            f"delete {lock}."
        ) from None
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


class _CommitBuilder:
    def __init__(self, snapshot: Snapshot, paths: Sequence[CommitPath], git: UserGit, scratch: Path) -> None:
        self._snapshot, self._git, self._scratch = snapshot, git, scratch
        self._paths = {each.change.status.path: each for each in paths}
        self._work_tree, self._real_index = snapshot.work_tree, snapshot.git_directory / "index"
        self._options = build_driver_overrides(list_drivers(snapshot.work_tree))
        self._base = snapshot.head_id or self._run_git("mktree").decode().strip()

    def create_commit(self, message: str) -> CommitResult:
        self._check_snapshot()
        if not _has_identity(self._git):
            raise GitError(
                "git has no name and email address for you. Set them, then commit again:",
                'git config --global user.name "Your Name"\ngit config --global user.email you@example.com',
            )
        staged = self._list_differences("diff-index", "--cached", "--ita-invisible-in-index", self._base)
        self._check_operation(staged)
        index = self._copy_index("commit-index")
        expected_tree = self._build_tree(index)
        warning = self._run_commit(index, message)
        commit_id, output = self._read_head(), self._git.output
        committed = self._list_differences("diff-tree", "-r", self._base, commit_id)
        hook_changes = self._list_differences("diff-tree", "-r", expected_tree, commit_id)
        replaced_blobs: dict[str, str] = {}
        try:
            replaced_blobs = self._update_real_index(committed, staged, hook_changes)
        except OSError, subprocess.SubprocessError:
            warning = "The index could not be updated. Run `git reset` on the committed files."
        subject = next(iter(list_recent_subjects(self._work_tree, 1, merges=True)), "")
        return CommitResult(commit_id, subject, output, tuple(hook_changes), replaced_blobs, warning)

    def _run_git(self, *arguments: str, stdin: bytes = b"", index: Path | None = None) -> bytes:
        return run_git_binary(
            self._work_tree,
            *self._options,
            *arguments,
            stdin=stdin,
            timeout_seconds=_TIMEOUT_SECONDS,
            variables={"GIT_INDEX_FILE": str(index)} if index else {},
        )

    def _read_head(self) -> str:
        return run_git(self._work_tree, "rev-list", "-1", "--ignore-missing", "HEAD", "--").strip()

    def _check_snapshot(self) -> None:
        shown = self._snapshot
        actual = read_snapshot(self._work_tree / shown.prefix, only=set(self._paths))
        if (actual.head_id, actual.branch, actual.operation) != (
            shown.head_id,
            shown.branch,
            shown.operation,
        ):
            raise StaleSnapshotError("HEAD changed since the diff was shown. Check it, then commit again.")
        for path, each in self._paths.items():
            if not ((change := actual.paths.get(path)) and _has_same_content(each.change, change)):
                raise _make_stale_error(path)

    def _check_operation(self, staged: Differences) -> None:
        operation = self._snapshot.operation
        if unmerged := parse_index_listing(self._run_git("ls-files", "-z", "--unmerged")):
            raise GitError("Resolve the conflicts in these files, and `git add` them:", "\n".join(unmerged))
        if operation == "rebase":
            raise GitError("A rebase or `git am` is in progress. Finish it with git's --continue or --abort.")
        whole = {path for path, each in self._paths.items() if each.partial_data is None}
        if operation and (missing := [path for path in staged if path not in whole]):
            message = f"This commit concludes the {operation}, so it must include all changes of these files:"
            raise GitError(message, "\n".join(missing))

    def _copy_index(self, name: str) -> Path:
        with suppress(FileNotFoundError):
            shutil.copy2(self._real_index, self._scratch / name)  # git compares file times with its mtime
        return self._scratch / name

    def _build_tree(self, index: Path) -> str:
        """Make `index` HEAD plus the chosen content, and return its tree."""
        entries: dict[str, TreeEntry | None] = {}
        blobs: dict[str, tuple[int, bytes]] = {}
        unread: list[PathChange] = []
        for path, each in self._paths.items():
            current, data = each.change.current, each.change.data
            if current is None or current.mode == SUBMODULE:
                entries[path] = current
            elif data is None or each.change.status.filter_name:
                unread.append(each.change)
            else:
                blobs[path] = current.mode, data if each.partial_data is None else each.partial_data
        entries |= self._write_blobs(blobs) | self._add_files(unread)
        self._run_git("read-tree", "--reset", "-i", "--no-recurse-submodules", self._base, index=index)
        self._write_entries(entries, index)
        tree = self._run_git("write-tree", "--missing-ok", index=index).decode().strip()
        differences = self._list_differences("diff-tree", "-r", self._base, tree)
        if unchosen := [path for path in differences if path not in entries]:
            message = "A file replaces a directory, or the reverse. Also select the deletion of:"
            raise GitError(message, "\n".join(unchosen))
        if not differences and self._snapshot.operation != "merge":
            raise GitError("Nothing to commit: as git stores them, the selected files equal HEAD.")
        return tree

    def _add_files(self, changes: list[PathChange]) -> dict[str, TreeEntry]:
        """Let git read the files that are large or need a clean filter."""
        if not changes:
            return {}
        index, paths = self._scratch / "filter-index", [each.status.path for each in changes]
        self._write_entries({each.status.path: each.status.staged for each in changes}, index)
        arguments = "update-index", "--add", "--replace", "-z", "--stdin"
        self._git.run_command(*arguments, stdin=encode_paths(paths), index_file=index)
        for each in changes:
            if get_file_stat(self._work_tree / each.status.path) != each.status.file_stat:
                raise _make_stale_error(each.status.path)
        return parse_index_listing(self._run_git("ls-files", "-z", "--stage", index=index))

    def _write_blobs(self, blobs: Mapping[str, tuple[int, bytes]]) -> dict[str, TreeEntry]:
        entries = {}
        for batch in batched(blobs.items(), 100, strict=False):  # limits the command line's length
            files = self._write_scratch_files([data for _, (_, data) in batch])
            object_ids = self._run_git("hash-object", "-w", "--no-filters", "--", *files).decode().split()
            for (path, (mode, _)), object_id in zip(batch, object_ids, strict=True):
                entries[path] = TreeEntry(mode, object_id)
        return entries

    def _write_scratch_files(self, contents: Sequence[bytes]) -> list[str]:
        files = [self._scratch / str(number) for number in range(len(contents))]
        for file, data in zip(files, contents, strict=True):
            file.write_bytes(data)
        return list(map(str, files))

    def _write_entries(self, entries: Mapping[str, TreeEntry | None], index: Path) -> None:
        index_info = format_index_info(entries, len(self._base))
        self._run_git("update-index", "-z", "--index-info", stdin=index_info, index=index)

    def _list_differences(self, command: str, *arguments: str) -> Differences:
        options = "--raw", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules=dirty"
        fields = os.fsdecode(self._run_git(command, *options, *arguments, "--")).split("\0")[:-1]
        differences = {}
        for info, path in batched(fields, 2, strict=True):
            old_mode, new_mode, old_id, new_id, _ = info.removeprefix(":").split()
            differences[path] = parse_entry(old_mode, old_id), parse_entry(new_mode, new_id)
        return differences

    def _run_commit(self, index: Path, message: str) -> str:
        """Return a warning if git did not end normally after it had created the commit."""
        file = self._scratch / "message"
        file.write_bytes(message.encode(errors="replace"))
        try:
            arguments = "-c", "i18n.commitEncoding=UTF-8", "commit", "--quiet", f"--file={file}"
            self._git.run_command(*arguments, index_file=index)
        except GitError as error:
            is_stopped = isinstance(error, StoppedError)
            # A post-commit hook runs after HEAD has moved.
            if self._read_head() != (self._snapshot.head_id or "") and self._is_own_commit(index):
                return "git was stopped after it had created the commit." if is_stopped else error.message
            reason = "Stopped." if is_stopped else "git or one of its hooks refused the commit."
            raise type(error)(f"{reason} Nothing was committed.", error.output) from error
        return ""

    def _is_own_commit(self, index: Path) -> bool:
        return self._run_git("write-tree", index=index) == self._run_git("rev-parse", "HEAD^{tree}")

    def _update_real_index(
        self, committed: Differences, staged: Differences, hook_changes: Differences
    ) -> dict[str, str]:
        """Rebase the staged changes onto the commit. Return the staged blobs that were in conflict."""
        entries: dict[str, TreeEntry | None] = {}
        blobs: dict[str, tuple[int, bytes]] = {}
        replaced_blobs = {}
        for path, (base, new) in committed.items():
            entries[path] = new
            old = staged[path][1] if path in staged else None
            if not old or old == new:
                continue
            chosen = self._paths.get(path) if path not in hook_changes else None
            data, has_conflict = chosen.staged_data if chosen else None, False
            if data is None:
                data, has_conflict = self._merge_blobs(base, old, new)
            if new and data is not None:
                blobs[path] = old.mode if base and new.mode == base.mode else new.mode, data
            if has_conflict and old.mode != SUBMODULE:
                replaced_blobs[path] = old.object_id
        index = self._copy_index("next-index")
        self._write_entries(entries | self._write_blobs(blobs), index)
        # Entries from --index-info have no stat data. Without it, a filtered file would look modified.
        with suppress(GitError):
            self._git.run_command("update-index", "-q", "--ignore-submodules", "--refresh", index_file=index)
        os.replace(index, self._real_index)
        return replaced_blobs

    def _merge_blobs(
        self, base: TreeEntry | None, staged: TreeEntry, committed: TreeEntry | None
    ) -> tuple[bytes | None, bool]:
        """Return the merged content, in which the commit wins each conflict, and whether there was one."""
        entries = [
            entry for entry in (staged, base, committed) if entry and entry.mode in (REGULAR, EXECUTABLE)
        ]
        if len(entries) < 3:
            return None, True
        files = self._write_scratch_files([self._run_git("cat-file", "blob", e.object_id) for e in entries])
        for options in ((), ("--theirs",)):
            with suppress(subprocess.CalledProcessError):  # a conflict, or binary content
                return self._run_git("merge-file", "--stdout", *options, *files), bool(options)
        return None, True


def _has_same_content(shown: PathChange, actual: PathChange) -> bool:
    old, new = shown.status, actual.status
    if (old.head, old.staged, old.filter_name) != (new.head, new.staged, new.filter_name):
        return False
    if shown.current and actual.current and not (shown.current.object_id and actual.current.object_id):
        return old.file_stat == new.file_stat
    return shown.current == actual.current


def _make_stale_error(path: str) -> StaleSnapshotError:
    return StaleSnapshotError(f"{path} changed since it was shown. Check the diff, then commit again.")
