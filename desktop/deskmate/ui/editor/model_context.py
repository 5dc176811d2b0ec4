"""Relate a tab's text to what the model reads, which is the saved file plus its pending change."""

from deskmate.project.secrets import contains_secret
from deskmate.ui.editor.file_tab import FileTab
from deskmate.ui.editor.widget.buffer import (
    Position,
    compute_splices,
    diff_lines,
    encode_line,
    map_position,
    split_buffer_lines,
    strip_ending,
)

_MAX_UNSAVED_CHARS = 8_000


def map_lines(tab: FileTab, first: int, last: int) -> tuple[int, int]:
    """Convert the line numbers `first` and `last` of the editor to those that the model reads."""
    if not tab.source:
        return first, last
    lines = tab.source.lines
    if not (tab.is_proposal or tab.source.is_notebook) and (pending := tab.context.pending.get(tab.path)):
        lines = split_buffer_lines(pending.data.decode(tab.source.encoding, "replace"))
    splices = compute_splices(tab.lines, lines) if lines != tab.lines else []
    start, end = (map_position(Position(line - 1, 0), splices).row + 1 for line in (first, last))
    return start, max(start, end)


def describe_unsaved_text(tab: FileTab, selection: tuple[int, int] | None) -> str:
    """Return the selected lines or else a diff of the unsaved edits, or "" if they may hold a secret."""
    project = tab.context.project
    if (
        not (tab.source and tab.is_dirty)
        or project.is_secret(tab.path)
        or project.is_secret(project.resolve(tab.path))
    ):
        return ""
    old, new = tab.source.lines, tab.lines
    if contains_secret(encode_line("".join((*old, *new)))):
        return ""
    if selection:
        title, lines = (
            f"The selection in {tab.path}, with my unsaved edits",
            new[selection[0] - 1 : selection[1]],
        )
    else:
        title, lines = f"My unsaved edits of {tab.path}", []
        for hunk in diff_lines(old, new):
            lines.append(f"@@ line {hunk.old_start + 1} @@")
            lines += [f"-{line}" for line in old[hunk.old_start : hunk.old_end]]
            lines += [f"+{line}" for line in new[hunk.new_start : hunk.new_end]]
    text = "\n".join(map(strip_ending, lines)).encode(errors="replace").decode()
    if len(text) > _MAX_UNSAVED_CHARS:
        text = f"{text[:_MAX_UNSAVED_CHARS]}\n[truncated]"
    fence = "```"
    while fence in text:
        fence += "`"
    return f"{title}:\n{fence}\n{text}\n{fence}"
