"""Insert import statements into source text."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from deskmate.syntax.parsers import get_parser_language, parse_source

# These patterns match the start of a top-level statement.
IMPORT = re.compile(
    r"""import\s|from \S+ import\b|(pub )?use \w|#\s*include\b|export [^=;]*\bfrom ["']"""
    r"""|(const|let|var)\s[^=]+=\s*require\(\s*["'][^"']*["']\s*\)[\w.]*;?$"""
)
DIRECTIVE = re.compile(r"""from __future__ |["']use \w+["']""")  # must precede the imports
_HEADER = re.compile(r"""[ru]?["']|package \w|#!|#.*coding[:=]|#pragma once|//!|/// <reference|<\?php""")
_ALLOWED_BEFORE_IMPORTS = re.compile(r"__\w+__\b[^=\n]*=|#(if|define|\[)|(pub )?mod \w+;|extern crate")
_COMMENT = re.compile(r"#|//|/?\*")
_PYTHON_DEFINITION = re.compile(r"(#.*\n)*(@|def |async def |class )")


class _Statement(NamedTuple):
    start: int  # line indexes, the end excluded
    end: int
    text: str
    is_comment: bool


def insert_imports(path: str, text: str, statements: Iterable[str]) -> str:
    """Insert each of `statements` after the leading imports of `text`, or else after its header."""
    for statement in statements:
        index, follows_import = _find_line_index(path, text, bool(DIRECTIVE.match(statement)))
        lines = text.split("\n")
        before, after = "\n".join(lines[:index]), "\n".join(lines[index:])
        if follows_import:
            text = f"{before}\n{statement}\n{after}"
            continue
        code = after.lstrip("\n")
        is_definition = get_parser_language(path) == "python" and _PYTHON_DEFINITION.match(code)
        blank_count = max(len(after) - len(code), 2 if is_definition else 1) if code else 0
        head = before.rstrip("\n") + "\n\n" if before.strip() else ""
        text = f"{head}{statement}\n{'\n' * blank_count}{code}"
    return text


def _find_line_index(path: str, text: str, is_directive: bool) -> tuple[int, bool]:
    """Return the line index for a new import, and whether an import ends directly above it."""
    index, follows_import, has_code = 0, False, False
    statements = _list_statements(path, text)
    for statement, following in zip(statements, [*statements[1:], None], strict=False):
        if IMPORT.match(statement.text) and not is_directive:
            index, follows_import, has_code = statement.end, True, True
        elif _HEADER.match(statement.text) and not has_code:
            index = statement.end
        elif _ALLOWED_BEFORE_IMPORTS.match(statement.text):
            has_code = True
        elif not statement.is_comment:
            break
        elif not (index or has_code) and (not following or following.start > statement.end):
            index = statement.end  # a licence header; a comment without a gap belongs to the next statement
    return index, follows_import


def _list_statements(path: str, text: str) -> list[_Statement]:
    """In a language without a parser, each line counts as a statement."""
    if not (tree := parse_source(path, text.encode(errors="replace"))):
        lines = enumerate(map(str.strip, text.split("\n")))
        return [_Statement(row, row + 1, line, bool(_COMMENT.match(line))) for row, line in lines if line]
    nodes, guard = tree.root_node.named_children, []
    code_nodes = [node for node in nodes if "comment" not in node.type]
    if [node.type for node in code_nodes] == ["preproc_ifdef"]:  # an include guard
        nodes = code_nodes[0].named_children[1:]
        end = nodes[0].start_point.row + 1 if nodes else 0
        guard = [_Statement(0, end, "#pragma once", False)]
    return (
        guard
        + [
            _Statement(
                node.start_point.row,
                node.end_point.row + bool(node.end_point.column),  # some nodes include their line break
                (node.text or b"").decode(),
                "comment" in node.type,
            )
            for node in nodes[len(guard) :]
        ]
    )
