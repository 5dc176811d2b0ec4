"""Notes on the properties of a change that its lines do not show."""

import stat
from collections.abc import Iterator
from typing import NamedTuple

from deskmate.changes.diff.notebook import is_notebook_path
from deskmate.changes.diff.notebook_diff import NotebookDiff
from deskmate.changes.paths.similar_paths import describe_similar_path
from deskmate.changes.revision import FileChange
from deskmate.formatting import format_count, format_size
from deskmate.project.text import describe_guess
from deskmate.ui.review.diff.side import Side

MINUS = "\N{MINUS SIGN}"  # as wide as a plus
# The icon and colour of each kind of change.
KIND_ICONS = {
    "created": ("file-add", "success"),
    "deleted": ("file-remove", "danger"),
    "moved": ("move", "accent"),
    "modified": ("file", "muted"),
}


class Note(NamedTuple):
    text: str
    icon: str = "info"
    tone: str = "muted"
    is_conflict: bool = False


def generate_notes(change: FileChange, old: Side, new: Side) -> Iterator[Note]:
    before, after, diff = change.before, change.after, change.diff
    is_text = bool(diff.old and diff.new)
    if conflict := change.conflict:
        text = f"Conflict. {conflict.reason}"
        if is_text and before and after and not conflict.blocked:
            text += f" Your lines are marked {MINUS}, the proposed ones +."
        yield Note(text, "warning", "warning", True)
    if change.syntax_error:
        yield Note(f"This breaks the syntax, {change.syntax_error}", "error", "danger")
    if change.similar_path:
        yield Note(describe_similar_path(change.similar_path), "warning", "warning")
    if isinstance(diff, NotebookDiff):
        if diff.removed_output_count:
            cells = format_count(diff.removed_output_count, "cell")
            yield Note(f"The outputs and metadata of {cells} are removed", "warning", "warning")
    elif is_notebook_path(change.path):
        yield Note("Shown as JSON, because the cell source does not show the whole change")
    if guessed := next((side.encoding for side in (new, old) if side.is_guessed), None):
        yield Note(describe_guess(guessed))
    if change.moved_from:
        is_intact = old.data == new.data
        yield Note(f"Moved from {change.moved_from}{', unchanged' * is_intact}", "move")
    if not is_text and old.data != new.data:
        sizes = [format_size(len(state.data)) for state in (before, after) if state]
        yield Note(f"Binary file, {' → '.join(sizes)}", "file")
    elif not (before and after) and not old.data + new.data:
        yield Note("Empty directory", "folder") if change.path.endswith("/") else Note("Empty file", "file")
    if after and after.mode != (before.mode if before else after.mode & 0o666):
        yield Note(_describe_mode_change(before.mode if before else None, after.mode), "lock")
    if old.data and new.data and diff.old and diff.new:
        old_encoding, new_encoding = (side.encoding or "an unknown one" for side in (old, new))
        # Between two code pages, a difference is more likely the detector's than the file's.
        is_ascii = old.data.isascii() or new.data.isascii()
        if old_encoding != new_encoding and "utf" in old_encoding + new_encoding and not is_ascii:
            yield Note(f"The encoding changes from {old_encoding} to {new_encoding}")
        elif diff.old.bom != diff.new.bom:
            yield Note(f"A byte order mark is {'added' if diff.new.bom else 'removed'}")


def _describe_mode_change(before: int | None, after: int) -> str:
    if before is None:
        return f"Executable, mode {after:o}"
    text = "Permissions change"
    if (before ^ after) & stat.S_IXUSR:
        text = "Made executable" if after & stat.S_IXUSR else "No longer executable"
    return f"{text}, mode {before:o} → {after:o}"
