"""Truncate a file to a token budget, with instructions for reading the rest."""

from dataclasses import dataclass, replace

from deskmate.agent.prompting.tokens import truncate_end
from deskmate.changes.diff.notebook import CELL_SYNTAX
from deskmate.errors import DeskmateError
from deskmate.project.text import DecodedText, describe_guess, split_lines


@dataclass(frozen=True)
class Excerpt:
    for_model: str
    lines: tuple[int, int] | None = None  # None: the whole file
    warning: str = ""  # for the user


def excerpt_file(file: DecodedText, start: int | None, end: int | None, max_tokens: int) -> Excerpt:
    """Return an excerpt with a header if the text is cell source or its encoding is a guess."""
    result = excerpt_text(file.lf_text, start, end, max_tokens)
    if file.is_cell_source:
        return replace(
            result, for_model=f"[Notebook, edited as this text. {CELL_SYNTAX}]\n{result.for_model}"
        )
    if file.is_guessed:
        header = (
            f"[The encoding is guessed as {file.encoding}. Add no non-ASCII character that the file lacks.]"
        )
        warning = f"{describe_guess(file.encoding)} {result.warning}".strip()
        return Excerpt(f"{header}\n{result.for_model}", result.lines, warning)
    return result


def excerpt_text(text: str, start: int | None, end: int | None, max_tokens: int) -> Excerpt:
    lines = split_lines(text)
    if not text.strip():
        return Excerpt("(The file is empty.)" if not text else "(The file holds only white space.)")
    first, requested_last = max(start or 1, 1), min(end if end and end > 0 else len(lines), len(lines))
    if first > requested_last:
        raise DeskmateError(
            f"The file has {len(lines)} lines. Give the first and the last line number as start and end."
        )
    requested = "".join(lines[first - 1 : requested_last])
    shown = truncate_end(requested, max_tokens)
    last = first + max(len(split_lines(shown)), 1) - 1
    if shown == text:
        return Excerpt(text)
    line_range = f"lines {first}-{last} of {len(lines)}"
    if shown == requested:
        return Excerpt(f"[{line_range}]\n{shown}", (first, last))
    if not shown.endswith("\n"):
        line_range += f", and of line {last} the first {len(shown):,} characters"
    hint = f" For more, read_file with start={last + 1}." if last < len(lines) else ""
    for_model = f"{shown.removesuffix(chr(10))}\n[Only {line_range} fit; the rest is left out.{hint}]"
    return Excerpt(
        for_model, (first, last), f"Only {line_range} fit the model's context; the rest was left out."
    )
