"""Repair candidates for a syntax error: one token inserted or deleted."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from deskmate.syntax.check import find_syntax_error

_SYNTAX_REPAIR_ROWS = 7
# Where in a line a token may be missing or extra, and the replacement for that span. Most probable first.
_TOKEN_REPAIRS = (
    *((r"(?<=[^\s:;{,])(?=[ :;{,]*$)", token) for token in ":)]},"),
    (r"[)\]}]|(?<=,)\s*,|(?<=:):", ""),
    *((r"(?<=[^\s,])(?=[,)\]}:]| [-+*/<>=&|]| (and|or|if|else|for|in)\b)", token) for token in ")]}"),
    *((r"""(?<=[^\s)\]};:,])(?=[)\]};:,]*$)""", token) for token in "\"'"),
    (r"""(?<=[\w)\]}"'])(?= +[\w"'])""", ","),
    (r"(?<=[^=!<>]=)(?!=)", "="),
    (r"(?<=[)>])$", " {"),
    (r"(?<![\w)\]])[(\[{]", ""),
)


def repair_syntax(path: str, text: str) -> Iterator[str]:
    """Yield variants of `text` that parse, with one token inserted or deleted near its syntax error."""
    error = find_syntax_error(path, text.encode())
    if not error or not (match := re.match(r"line (\d+)", error)):
        return
    lines = text.split("\n")
    error_row = min(int(match[1]), len(lines)) - 1
    # A parser often reports the line after the error, or the start of the enclosing statement.
    rows = sorted(
        (row for row, line in enumerate(lines) if line.strip()), key=lambda row: abs(row - error_row)
    )
    edits = chain(
        _balance_blocks(lines),
        (
            (row, lines[row][: match.start()] + replacement + lines[row][match.end() :])
            for pattern, replacement in _TOKEN_REPAIRS
            for row in rows[:_SYNTAX_REPAIR_ROWS]
            for match in reversed([*re.finditer(pattern, _mask_literals(path, lines[row]))])
        ),
    )
    variants = ("\n".join([*lines[:row], *filter(None, [line]), *lines[row + 1 :]]) for row, line in edits)
    yield from select_valid(path, text, variants)


def select_valid(path: str, text: str, variants: Iterable[str]) -> Iterator[str]:
    seen = {hash(text)}
    for variant in variants:
        if hash(variant) not in seen and not find_syntax_error(path, variant.encode()):
            seen.add(hash(variant))
            yield variant


def _mask_literals(path: str, line: str) -> str:
    """Remove the trailing comment of `line` and blank out its strings, keeping all offsets."""
    comment = "#" if path.endswith((".py", ".toml", ".yaml", ".yml")) else "//"
    masked = re.sub(r"""(["'`])(?:\\.|(?!\1).)*\1""", lambda match: "_" * len(match[0]), line)
    return masked.partition(comment)[0].rstrip()


def _balance_blocks(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Yield (row, new text) to add or delete a closing bracket where the indentation requires it."""
    rows = [
        (row, line.strip(), len(line) - len(line.lstrip())) for row, line in enumerate(lines) if line.strip()
    ]
    stack: list[tuple[int, str]] = []  # the indentation and closing bracket of each open block
    previous_row = 0
    for row, code, indent in (*rows, (len(lines), "", 0)):
        is_closing = code.startswith((")", "]", "}"))
        while stack and indent + is_closing <= stack[-1][0]:
            width, bracket = stack.pop()
            yield previous_row, f"{lines[previous_row]}\n{lines[previous_row][:width]}{bracket}"
        if is_closing and stack and stack[-1][0] == indent:
            stack.pop()
        elif is_closing and len(code) == 1:
            yield row, ""
        if code.endswith(("(", "[", "{")):
            stack.append((indent, ")]}"["([{".index(code[-1])]))
        previous_row = row
