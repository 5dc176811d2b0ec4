"""Replace a file's whole text. `content` is written literally unless there is evidence that it is wrapped."""

import re

from deskmate.changes.matching import escapes, wrapping
from deskmate.changes.matching.encoding import decode_lossless, encode_text, normalize_input
from deskmate.changes.matching.lines import split_text
from deskmate.changes.matching.placeholders import check_placeholders
from deskmate.changes.matching.result import EditResult, RepairedText
from deskmate.project.text import DecodedText, normalize_newlines

_MAKEFILE = re.compile(r"(^|/)(gnu)?makefile$|\.mk$", re.IGNORECASE)
_MAKE_RULE = re.compile(r"[^\s#=:][^=:]*::?(?![:=])[^=]*")
_MAKE_STATEMENT = re.compile(
    r" *(#|$|(ifn?(eq|def)|else|endif|-?include|(un)?export|override|vpath)\b|[\w.]+ *[:?+!]*="
    r"|\$\((call|error|eval|foreach|info|warning) |[\w./%-]+ *:( |$))"
)


def compute_write(path: str, data: bytes | None, content: str) -> EditResult:
    """Return `content` in the encoding and line endings of `data`, which is None for a new file."""
    file = decode_lossless(data)
    result = rewrite_text(path, file.lf_text, content)
    file_format = file if data else _get_new_file_format(content)
    return EditResult(encode_text(file_format, result.text), result.repairs)


def rewrite_text(path: str, original: str, content: str) -> RepairedText:
    """Return the text that replaces `original`. Raise `DeskmateError` if `content` is ambiguous."""
    text, repairs = normalize_input(content), []
    for apply_repair, description in (
        (escapes.decode_content, "Decoded the backslash-n line breaks in `content`."),
        (wrapping.remove_code_fence, "Wrote only the inside of the code fence in `content`."),
        (wrapping.remove_line_numbers, "Removed the line numbers from `content`."),
        (_indent_recipes, "Indented the Makefile recipes with tabs."),
    ):
        if (repaired := apply_repair(path, text, original)) != text:
            text = repaired
            repairs.append(description)
    wrapping.check_not_patch(path, text, original)
    check_placeholders(path, original, text)
    return RepairedText(text, tuple(repairs))


def replace_file_text(data: bytes | None, text: str) -> bytes:
    """Return `text` in the encoding and line endings of `data`, without repairs."""
    return encode_text(decode_lossless(data), normalize_newlines(text))


def _get_new_file_format(content: str) -> DecodedText:
    """A new file uses CRLF only if all line endings of `content` are CRLF."""
    return DecodedText("\r\n" if content.count("\r\n") == content.count("\n") > 0 else "")


def _indent_recipes(path: str, content: str, original: str) -> str:
    """Replace the leading spaces of recipe lines, which make rejects, in a Makefile that has no tab."""
    if not _MAKEFILE.search(path) or re.search(r"(?m)^\t|\.RECIPEPREFIX|^ *define ", content):
        return content
    original_lines = set(split_text(original))
    result: list[str] = []
    for line in content.split("\n"):
        previous = result[-1] if result else ""
        in_recipe = previous.startswith("\t") or (_MAKE_RULE.fullmatch(previous) and previous[-1] != "\\")
        is_command = line.startswith(" ") and (previous.startswith("\t") or not _MAKE_STATEMENT.match(line))
        needs_tab = in_recipe and is_command and line.strip() and line not in original_lines
        result.append("\t" + line.lstrip(" ") if needs_tab else line)
    return "\n".join(result)
