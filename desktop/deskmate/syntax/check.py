"""Detect syntax errors that a change introduces."""

import json
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple
lazy import tomllib

lazy import yaml

from deskmate.project.text import NotTextError, decode_text
from deskmate.syntax.parsers import get_parser_language, get_suffix, parse_source

MAX_CHECKED_BYTES = 2_000_000  # larger files are data, and parsing them would delay the turn
_PYTHON_LABEL = "<syntax check>"
_COMMENTED_JSON = re.compile(
    r"\.jsonc$|(^|/)(\.vscode/.*|([tj]sconfig|\.?devcontainer|\.eslintrc|appsettings|deno)[^/]*)\.json$"
)
# The grammar cannot follow a brace that opens in one #if and closes in another.
_LINKAGE_GUARD = re.compile(r'#[ \t]*if.*__cplusplus.*\s*(extern\s*"C"\s*\{|\}).*\s*#[ \t]*endif')
_JSON_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'


class ParseError(NamedTuple):
    line: int
    message: str


def find_parse_error(path: str, text: str) -> ParseError | None:
    """Return the first error, or None if `text` parses or has no parser. Its line endings must be LF."""
    check = _get_checker(path)
    try:
        return check(path, text) if check and len(text) <= MAX_CHECKED_BYTES else None
    except RecursionError, MemoryError:  # parsers raise these on deep nesting
        return None


def find_syntax_error(path: str, data: bytes) -> str | None:
    """Return the first error as "line N: message"."""
    with suppress(NotTextError):
        if _get_checker(path) and len(data) <= MAX_CHECKED_BYTES:
            error = find_parse_error(path, decode_text(data).lf_text)
            return error and f"line {error.line}: {error.message}"
    return None


def find_new_syntax_error(path: str, before: bytes | None, after: bytes) -> str | None:
    """Return the error in `after`, unless `before` did not parse either."""
    error = find_syntax_error(path, after)
    if error and before and before.strip() and find_syntax_error(path, before):
        return None
    return error


def _get_checker(path: str) -> Callable[[str, str], ParseError | None] | None:
    if language := get_parser_language(path):
        return _check_python if language == "python" else _check_parse_tree
    suffix = get_suffix(path)
    if suffix in (".json", ".jsonc", ".ipynb"):
        return _check_json
    return {".toml": _check_toml, ".yaml": _check_yaml, ".yml": _check_yaml}.get(suffix)


def _check_python(path: str, text: str) -> ParseError | None:
    # A filter for this label alone, because `catch_warnings` is not safe across threads.
    warnings.filterwarnings("ignore", module=_PYTHON_LABEL)
    try:
        compile(text, _PYTHON_LABEL, "exec", dont_inherit=True)
    except SyntaxError as error:
        return ParseError(error.lineno or 1, error.msg)
    return None


def _check_json(path: str, text: str) -> ParseError | None:
    if _COMMENTED_JSON.search(path):
        for extra in (r"//.*|/\*[\s\S]*?(?:\*/|\Z)", r",(?=\s*[]}])"):  # comments, then trailing commas
            text = re.sub(f"{_JSON_STRING}|{extra}", lambda m: m[1] or _keep_newlines(m), text)
    try:
        json.loads(text, parse_int=str)  # int() refuses very long numbers, which JSON allows
    except json.JSONDecodeError as error:
        return ParseError(error.lineno, error.msg.removesuffix(" at").removesuffix(" starting"))
    return None


def _check_toml(path: str, text: str) -> ParseError | None:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        return ParseError(min(error.lineno, text.rstrip().count("\n") + 1), error.msg)
    except ValueError as error:  # an integer with too many digits
        return ParseError(1, str(error))
    return None


def _check_yaml(path: str, text: str) -> ParseError | None:
    depth = 0
    try:
        # Events only: nothing is constructed, so custom tags pass and aliases are not expanded.
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > 200:  # the scanner's time grows with the square of the depth
                return None
    except yaml.MarkedYAMLError as error:
        return ParseError(error.problem_mark.line + 1 if error.problem_mark else 1, str(error.problem))
    except yaml.reader.ReaderError as error:
        return ParseError(text.count("\n", 0, text.find(chr(error.character))) + 1, error.reason)
    return None


def _check_parse_tree(path: str, text: str) -> ParseError | None:
    has_macros = get_parser_language(path) in ("c", "c++")
    if has_macros:
        text = _LINKAGE_GUARD.sub(_keep_newlines, text)
    # The C and Go grammars require a final newline.
    tree = parse_source(path, text.removesuffix("\n").encode() + b"\n")
    if tree is None or not tree.root_node.has_error:
        return None
    node = tree.root_node
    while inner := next((child for child in node.children if child.has_error), None):
        node = inner
    near = (node.text or b"").decode(errors="replace").strip().partition("\n")[0][:40]
    problem = f"missing `{node.type}`" if node.is_missing else f"invalid syntax near `{near}`"
    caveat = " (unless a macro explains it)" if has_macros else ""
    return ParseError(node.start_point[0] + 1, problem + caveat)


def _keep_newlines(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")
