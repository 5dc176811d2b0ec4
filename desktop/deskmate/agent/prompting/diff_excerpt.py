"""Format selected uncommitted changes for a prompt, within a token budget."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import batched, chain

from deskmate.agent.prompting.tokens import count_tokens
from deskmate.changes.diff.hunks import Lines
from deskmate.changes.uncommitted import PartSelection, UncommittedChanges, UncommittedFile
from deskmate.errors import DeskmateError
from deskmate.formatting import format_list
from deskmate.project.root import Project

_MAX_LINE_LENGTH = 160
_CHUNK_LINES = 12  # the budget is distributed in chunks of this size, one file after another
_MAX_HEADER_SHARE = 0.25
_KIND_LABELS = {"created": " (new)", "deleted": " (deleted)"}


@dataclass(frozen=True)
class DiffExcerpt:
    text: str
    lines: Mapping[str, frozenset[int]]  # path -> the numbers of the current file's lines that `text` covers
    truncated_paths: tuple[str, ...]  # partly or wholly over the budget
    withheld_paths: tuple[str, ...]  # secret, or stored through a filter that may encrypt it

    def describe_omissions(self) -> str:
        reasons = {
            "Not read in full, to keep the prompt short": self.truncated_paths,
            "Withheld from the model": self.withheld_paths,
        }
        return " ".join(f"{reason}: {format_list(paths, 4)}." for reason, paths in reasons.items() if paths)


def build_diff_excerpt(
    project: Project,
    changes: UncommittedChanges,
    selection: PartSelection,
    max_tokens: int,
    *,
    numbered: bool,
) -> DiffExcerpt:
    """`numbered` adds line numbers and context lines. Blocks."""
    files = {path: file for path, file in changes.files.items() if selection.get(path)}
    withheld = [path for path, file in files.items() if _is_withheld(project, file)]
    texts: dict[str, list[str]] = {}
    remaining_tokens = max_tokens
    for path, file in files.items():
        change = file.change
        label = f" (renamed from {change.moved_from})" if change.moved_from else _KIND_LABELS.get(change.kind)
        header = f"File: {path}{label or ''}"
        if texts and max_tokens - remaining_tokens + count_tokens(header) > max_tokens * _MAX_HEADER_SHARE:
            break
        texts[path] = [header]
        remaining_tokens -= count_tokens(header) + 1
    lines: dict[str, set[int]] = {}
    truncated = files.keys() - texts.keys()
    chunks = {
        path: _generate_chunks(files[path], selection[path], numbered)
        for path in texts
        if path not in withheld
    }
    while chunks:
        for path, iterator in list(chunks.items()):
            chunk = next(iterator, [])
            for number, text in chunk:
                if (token_count := count_tokens(text) + 1) > remaining_tokens:
                    truncated.add(path)
                    break
                remaining_tokens -= token_count
                texts[path].append(text)
                lines.setdefault(path, set()).update([number] if number else [])
            if not chunk or path in truncated:
                del chunks[path]
    truncated |= {path for path, file in files.items() if not file.is_loaded}
    sections = [
        "\n".join(rows + ["..."] * (path in truncated and len(rows) > 1)) for path, rows in texts.items()
    ]
    if len(texts) < len(files):
        sections.append(f"({len(files) - len(texts)} more files)")
    return DiffExcerpt(
        "\n".join(sections).encode(errors="replace").decode(),
        {path: frozenset(numbers) for path, numbers in lines.items() if numbers},
        tuple(sorted(truncated.difference(withheld))),
        tuple(withheld),
    )


def _is_withheld(project: Project, file: UncommittedFile) -> bool:
    change = file.change
    try:
        for path, state in ((change.source, change.before), (change.path, change.after)):
            if project.is_withheld(path):
                return True
            project.resolve(path)  # raises for Deskmate's data directory
            project.check_content(path, state)
    except DeskmateError:
        return True
    return bool(file.target.status.filter_name) and change.path not in project.allowed_secrets


def _generate_chunks(
    file: UncommittedFile, parts: frozenset[int], numbered: bool
) -> Iterator[list[tuple[int | None, str]]]:
    """Yield rows as (line number in the current file, text). A deleted file has none."""
    diff = file.change.diff
    if not (diff.old and diff.new and file.change.after):
        return
    old, new, context, end = diff.old, diff.new, 2 * numbered, 0
    for index, hunk in enumerate(diff.hunks):
        if file.is_divisible and index not in parts:
            end = hunk.new_end
            continue
        following = diff.hunks[index + 1].new_start if index + 1 < len(diff.hunks) else len(new.lines)
        start = max(hunk.new_start - context, end)
        separator = [(None, "...")] if index and start > end else []
        end = min(hunk.new_end + context // 2, following)
        rows = chain(
            separator,
            _format_rows(new, range(start, hunk.new_start), " ", numbered),
            _format_rows(old, range(hunk.old_start, hunk.old_end), "-", False),
            _format_rows(new, range(hunk.new_start, hunk.new_end), "+", numbered),
            _format_rows(new, range(hunk.new_end, end), " ", numbered),
        )
        yield from map(list, batched(rows, _CHUNK_LINES, strict=False))


def _format_rows(side: Lines, indexes: range, sign: str, numbered: bool) -> Iterator[tuple[int | None, str]]:
    for index in indexes:
        # A long removal would use up the budget before the lines that replace it.
        if sign == "-" and index - indexes.start == _CHUNK_LINES < len(indexes) - 1:
            yield None, f"-({indexes.stop - index} more lines)"
            return
        text = (
            side.lines[index][: 8 * _MAX_LINE_LENGTH].decode(side.wide_codec or "utf-8", "replace").rstrip()
        )
        text = text[:_MAX_LINE_LENGTH] + "…" * (len(text) > _MAX_LINE_LENGTH)
        if text:
            yield (index + 1, f"{index + 1} {sign}{text}") if numbered else (None, sign + text)
