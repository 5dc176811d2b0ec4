"""Decode text whose line breaks arrived as backslash-n. Escapes inside string literals are preserved."""

import re

from deskmate.changes.matching.lines import is_prose, split_text
from deskmate.errors import DeskmateError
from deskmate.syntax.check import find_syntax_error
from deskmate.syntax.parsers import get_parser_language

_ESCAPES = {"n": "\n", "t": "\t", "r": "", '"': '"', "'": "'", "\\": "\\"}
_ESCAPE = re.compile(r"\\r\\n|\\.")
_MULTILINE_QUOTE = re.compile(r"\"\"\"|'''|`")
# An apostrophe after a word opens no string, unless the word is a string prefix.
_TOKEN = re.compile(
    r"""(?P<comment>(?<!\S)(?:#|//|/\*))|"{3}|'{3}|`+|\\.|\b[bfrtu]{1,2}(?='[^ ])|\w+'?"""
    r"""|"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|(?P<unclosed>["'])"""
)
_MAX_ESCAPES_PER_LITERAL = 50


def decode_arguments(path: str, text: str, old: str, new: str) -> tuple[str, str] | None:
    """Return the decoded `old` and `new` of an edit to `text`, or None if `old` is not escaped."""
    if not _is_single_line(old) or (decoded_old := _decode_json_escapes(old)) == old:
        return None
    if _has_escaped_quotes(old) or ("\\\\" in old and old.replace("\\n", "\n") not in text):
        return decoded_old, _decode_json_escapes(new) if _is_single_line(new) else new
    known_lines = {line.strip() for line in split_text(text)}
    if _has_escaped_quotes(new) and _is_single_line(new):
        return decoded_old, _decode_json_escapes(new)
    old_lines = _split_lines(old, known_lines)
    new_lines = _split_lines(new, known_lines) if _is_single_line(new) else None
    if new_lines and _is_ambiguous(path, new_lines, known_lines):
        return None
    return "\n".join(old_lines), "\n".join(new_lines) if new_lines else new


def decode_content(path: str, content: str, original: str) -> str:
    """Return the decoded `content` of a write. Raise `DeskmateError` if it may or may not be escaped."""
    if "\\n" not in content or not _is_single_line(content):
        return content
    known_lines = {line.strip() for line in split_text(original)}
    body = content.rstrip("\n")
    if _has_escaped_quotes(body):
        lines = _decode_json_escapes(body).split("\n")
        is_ambiguous = not get_parser_language(path) and any(line.count('"') % 2 for line in lines)
    else:
        lines = _split_lines(body, known_lines)
        is_ambiguous = _is_ambiguous(path, lines, known_lines)
        is_ambiguous |= not is_prose(path) and _splits_multiline_literal(lines, known_lines)
    if len(lines) == 1 or body.strip() in known_lines:
        return content
    decoded = "\n".join(lines) + (content[len(body) :] if lines[-1] else "")
    is_valid = not has_syntax_error(path, content)
    has_comment = any(token["comment"] for line in lines[:-1] for token in _TOKEN.finditer(line))
    if is_valid and get_parser_language(path) and not has_comment:
        return content  # the parser accepts the backslashes, as in a regular expression literal
    has_evidence = not is_valid or any(line.strip() in known_lines for line in lines if line.strip())
    if has_evidence and not is_ambiguous and not has_syntax_error(path, decoded):
        return decoded
    if has_evidence or has_comment or body == content or "" in lines[1:] or len(known_lines) > 1:
        raise DeskmateError(
            f"`content` is a single line with {len(lines) - 1} backslash-n sequences outside string "
            "literals. Send real line breaks. If the backslashes are literal, write a line without them "
            "and replace it with edit_file."
        )
    return content


def has_syntax_error(path: str, text: str) -> bool:
    return find_syntax_error(path, text.encode(errors="replace")) is not None


def _is_single_line(text: str) -> bool:
    return "\n" not in text.rstrip("\n")


def _has_escaped_quotes(text: str) -> bool:
    """Return whether `text` has double quotes and all are escaped, as after a second JSON encoding."""
    return '"' in text and '"' not in _ESCAPE.sub("", text)


def _decode_json_escapes(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), text)


def _split_lines(text: str, known_lines: set[str]) -> list[str]:
    """Split `text` at each backslash-n that is outside a string literal or ends one of `known_lines`."""
    segments = _ESCAPE.sub(lambda match: "\n" if match[0].endswith("\\n") else match[0], text).split("\n")
    lines, start = [], 0
    while start < len(segments):
        stop = start + 1
        if segments[start].strip() not in known_lines:
            stops = range(stop, min(start + _MAX_ESCAPES_PER_LITERAL, len(segments)) + 1)
            stop = next((end for end in stops if not _ends_in_literal("\\n".join(segments[start:end]))), stop)
        line = "\\n".join(segments[start:stop])
        lines.append(re.sub(r"^(?:\\t)+", lambda match: "\t" * (len(match[0]) // 2), line))
        start = stop
    return lines


def _ends_in_literal(line: str) -> bool:
    return next((token.lastgroup for token in _TOKEN.finditer(line) if token.lastgroup), None) == "unclosed"


def _is_ambiguous(path: str, lines: list[str], known_lines: set[str]) -> bool:
    """Return whether a new line has a backslash that can be either literal or an encoding artifact."""
    new_lines = (line for line in lines if "\\" in line and line.strip() not in known_lines)
    return any("\\\\" in line or not get_parser_language(path) for line in new_lines)


def _splits_multiline_literal(lines: list[str], known_lines: set[str]) -> bool:
    is_inside = False
    for line in lines[:-1]:
        is_inside ^= len(_MULTILINE_QUOTE.findall(line)) % 2 == 1
        if is_inside and line.strip() not in known_lines:
            return True
    return False


def replace_delimiters(old: str, new: str, given: str, actual: str) -> tuple[str, str] | None:
    """Return the arguments with the string delimiter `actual` in place of `given`, or None if `old` has none.

    Models avoid escaping double quotes in JSON. A string of `new` is changed only if `old` has it too, or if
    both have equally many strings and its meaning does not depend on the delimiter.
    """
    string = re.compile(rf"""(?<![^\W fbr]){given}([^'"\n]*){given}(?!\w)""")
    old_strings = string.findall(old)
    has_same_count = len(old_strings) == len(string.findall(new))

    def replace_match(match: re.Match[str]) -> str:
        is_safe = match[1] in old_strings or (has_same_count and not re.search(r"[\\$]|#\{", match[1]))
        return f"{actual}{match[1]}{actual}" if is_safe else match[0]

    return (string.sub(replace_match, old), string.sub(replace_match, new)) if old_strings else None
