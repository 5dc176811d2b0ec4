"""Notes on what a file's diff does not show, and on the state of the repository."""

from collections.abc import Iterator

from deskmate.changes.uncommitted import UncommittedChanges, UncommittedFile
from deskmate.formatting import format_count, format_list, format_size
from deskmate.ui.review.diff.notes import Note
from deskmate.vcs.commit import CommitResult
from deskmate.vcs.snapshot import SUBMODULE, SYMLINK, is_generated

_TYPE_NAMES = {SYMLINK: "symbolic link", SUBMODULE: "submodule"}


def generate_file_notes(file: UncommittedFile) -> Iterator[Note]:
    status = file.target.status
    if status.is_unmerged:
        yield Note("Unresolved conflict", "warning", "warning")
    if file.has_secret:
        yield Note("May hold secrets", "shield", "warning")
    elif file.source.status.is_untracked and is_generated(file.change.path):
        yield Note("Looks generated. Add it to .gitignore to hide it")
    if not file.is_loaded:
        yield Note(f"Too large to show, or unreadable: {format_size(status.size)} on disk", "file")
    entries = file.source.status.head, file.target.current
    types = [_TYPE_NAMES.get(entry.mode, "file") for entry in entries if entry]
    if types[0] != types[-1]:
        yield Note(f"Changes from a {types[0]} to a {types[-1]}")
    elif types[0] != "file":
        yield Note(types[0].capitalize())
    if status.filter_name:
        yield Note(f"Shown unfiltered. Commit passes the whole file through the filter {status.filter_name}")
    if status.file_stat and not file.target.current and status.is_present:
        yield Note("Removed from git only. The file stays on disk")
    elif file.has_staged_changes:
        is_partial = file.staged_parts != file.all_parts and not status.filter_name
        yield Note("Partly staged" if is_partial else "Staged", "check")


def describe_repository(changes: UncommittedChanges) -> str:
    snapshot, sentences = changes.snapshot, []
    if any(each.status.is_unmerged for each in snapshot.paths.values()):
        sentences.append("Resolve the conflicts and `git add` those files before you commit.")
    if snapshot.operation == "rebase":
        sentences.append("A rebase or `git am` is in progress. Finish it with git's --continue or --abort.")
    elif snapshot.operation:
        sentences.append(f"A {snapshot.operation} is in progress. Your commit concludes it.")
    elif not snapshot.branch:
        sentences.append("HEAD is detached, so a commit belongs to no branch.")
    if paths := changes.list_index_only_paths():
        sentences.append(f"Staged, but not in the files on disk, and left staged: {format_list(paths, 3)}.")
    if paths := [path.removeprefix(snapshot.prefix) for path in snapshot.nested_repositories]:
        sentences.append(f"Separate repositories, not shown: {format_list(paths, 3)}.")
    if snapshot.omitted_count:
        sentences.append(f"{format_count(snapshot.omitted_count, 'more file')} not shown, nor committed.")
    return " ".join(sentences)


def describe_commit(result: CommitResult, prefix: str) -> tuple[str, str]:
    """Return the text and the tone of the banner."""
    lines = [f"Committed {result.commit_id[:7]}: {result.subject[:200]}", result.warning]
    if paths := [path.removeprefix(prefix) for path in result.hook_changed_paths]:
        lines.append(f"A hook changed what was committed: {format_list(paths, 5)}.")
    for path, object_id in list(result.replaced_blobs.items())[:5]:
        name = format_list([path.removeprefix(prefix)])
        lines.append(f"This replaced an earlier staged version of {name}: git show {object_id[:12]}")
    return "\n".join(filter(None, lines)), "warning" if result.warning or paths else "success"
