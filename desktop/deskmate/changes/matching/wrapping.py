"""Detect code fences, line numbers and patch syntax around a model's text."""

import re
from posixpath import basename

lazy from pygments.lexers import find_lexer_class_for_filename

from deskmate.changes.matching.escapes import has_syntax_error
from deskmate.changes.matching.lines import find_nonblank, is_prose, normalize_line, split_text
from deskmate.errors import DeskmateError
from deskmate.syntax.parsers import get_parser_language, get_suffix

_FENCE = re.compile(r"[ \t]*(```+|~~~+(?=\w|\s*$))[ \t]*([^`]*)")
_GUTTER = re.compile(r" *L?(\d{1,9})(\t| *[|\u2502] ?|: ?|\u2192|  ?|$)")
_PATCH_START = re.compile(
    r"\s*(?:\S+\n)?(?:<{5,9} ?SEARCH|\*\*\* Begin Patch)|(?:(?:diff|index|---|\+\+\+) .*\n)*@@\s"
)
_CODE_SYNTAX = re.compile(r"""[={};]|"{3}|'{3}|/\*|^\s|^#|^//|^(?:import|from) """)
_TEXT_LEXER_MODULES = ("markup", "special", "templates", "textfmts", "diff")
_MAX_PROSE_LINES = 6


def remove_code_fence(path: str, content: str, original: str) -> str:
    """Return the inside of the fenced block in `content`, if the fence cannot be part of the file."""
    if "```" not in content and "~~~" not in content:
        return content
    lines = split_text(content)
    nonblank = find_nonblank(lines)
    fences = [index for index in nonblank if _FENCE.fullmatch(lines[index]) and lines[index][0] in "`~"]
    if not fences or _FENCE.fullmatch(original.lstrip().partition("\n")[0]):
        return content
    first, last = fences[0], fences[-1]
    if first == nonblank[0] and last == nonblank[-1] and first < last:
        inner = _join_lines(lines[first + 1 : last])
        if len(fences) > 2 and lines[fences[1]].strip() == lines[last].strip():
            if _is_source_file(path):
                raise DeskmateError(
                    "`content` has several fenced blocks. Send only the file's text, unfenced."
                )
            return content
        is_document_label = lines[first].strip("` ").lower() in ("", "markdown", "text", get_suffix(path)[1:])
        is_wrapped_document = is_prose(path) and is_document_label and _is_revision_of(original, inner)
        return inner if is_wrapped_document or _is_source_file(path) else content
    if first < last:
        start, stop = first + 1, last
    else:
        start, stop = (0, first) if first == nonblank[-1] else (first + 1, len(lines))
    outside = [lines[index] for index in nonblank if not start <= index < stop and index not in fences]
    if len(fences) > 2 or len(outside) > _MAX_PROSE_LINES or any(map(_CODE_SYNTAX.search, outside)):
        return content
    inner = _join_lines(lines[start:stop])
    return inner if inner.strip() and _repairs_syntax(path, content, inner) else content


def _is_source_file(path: str) -> bool:
    """Return whether `path` is in a known language other than a document or template format."""
    if is_prose(path):
        return False
    if get_parser_language(path):
        return True
    lexer = find_lexer_class_for_filename(basename(path))
    return lexer is not None and lexer.__module__.rpartition(".")[2] not in _TEXT_LEXER_MODULES


def _is_revision_of(original: str, text: str) -> bool:
    """Return whether at least half of the distinct lines of `original` are in `text`."""
    original_lines = set(map(normalize_line, split_text(original))) - {""}
    kept_lines = original_lines.intersection(map(normalize_line, split_text(text)))
    return 0 < len(original_lines) <= 2 * len(kept_lines)


def _repairs_syntax(path: str, before: str, after: str) -> bool:
    return has_syntax_error(path, before) and not has_syntax_error(path, after)


def unfence_block(text: str) -> str:
    """Return the inside of `text` if it is one fenced block, else `text`."""
    lines = split_text(text.strip("\n"))
    is_fenced = len(lines) > 2 and _FENCE.fullmatch(lines[0]) and _FENCE.fullmatch(lines[-1])
    return _join_lines(lines[1:-1]) if is_fenced else text


def unfence_quote(old: str) -> str:
    """Return the inside of a fenced or backticked `old`, for any file type."""
    inline = re.fullmatch(r"(`+)([^`\n]+)\1", old.strip())
    return inline[2] if inline else unfence_block(old)


def _join_lines(lines: list[str]) -> str:
    return "".join(line + "\n" for line in lines)


def strip_gutter(text: str, reference: str | None = None) -> str:
    """Return `text` without its line numbers, if it has any.

    `reference` is a numbered `old`. With it, numbers may skip or repeat, and added lines may have none.
    """
    lines = split_text(text)
    gutters = {index: match for index in find_nonblank(lines) if (match := _GUTTER.match(lines[index]))}
    numbers = [int(match[1]) for match in gutters.values()]
    if reference is not None:
        sample = _GUTTER.match(reference.lstrip("\n"))
        is_near = sample and numbers and 0 <= numbers[0] - int(sample[1]) <= reference.count("\n") + 1
        if not sample or not is_near:
            return text
        gutters = {i: match for i, match in gutters.items() if match[2].strip() in (sample[2].strip(), "")}
    elif not numbers or len(gutters) < len(find_nonblank(lines)) or numbers != sorted(set(numbers)):
        return text
    # One space after the mark is part of the gutter only if every line has it.
    marks = [match for index, match in gutters.items() if lines[index][match.end() :].strip()]
    width = min((len(match[2]) - len(match[2].rstrip(" ")) for match in marks), default=0)
    for index, match in gutters.items():
        padding = len(match[2]) - len(match[2].rstrip(" "))
        lines[index] = lines[index][match.end() - max(padding - width, 0) :]
    return "\n".join(lines) + "\n" * text.endswith("\n")


def remove_line_numbers(path: str, content: str, original: str) -> str:
    """Return `content` without line numbers, if it parses only then. Refuse other numbered copies."""
    match = _GUTTER.match(content)
    if not match or int(match[1]) != 1 or _GUTTER.match(original) or get_suffix(path) in (".tsv", ".csv"):
        return content
    unnumbered = strip_gutter(content)
    if unnumbered == content or not _is_revision_of(original, unnumbered):
        return content
    if _repairs_syntax(path, content, unnumbered):
        return unnumbered
    if normalize_line(unnumbered) == normalize_line(original):
        return content  # the numbering is the whole change
    raise DeskmateError(
        f"`content` looks like {path} with line numbers. Send it without them, or add them with edit_file."
    )


def check_not_patch(path: str, text: str, original: str) -> None:
    """Raise `DeskmateError` if `text` is a patch for `original` instead of its replacement."""
    if get_suffix(path) in (".diff", ".patch") or not original.strip() or _PATCH_START.match(original):
        return
    lines = split_text(text)
    is_headerless_diff = {"+", "-"} <= {line[:1] for line in lines} <= {"", " ", "+", "-"} and (
        normalize_line("".join(line[1:] for line in lines if line[:1] != "+")) == normalize_line(original)
    )
    if is_headerless_diff or _PATCH_START.match(text):
        raise DeskmateError("The text is a diff. Send the resulting lines, without patch markers.")
