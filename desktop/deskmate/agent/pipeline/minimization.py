"""Reduce a passing candidate to the changes that it needs, and detect overfitting to the tests."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import batched
from typing import NamedTuple

from tree_sitter import Node

from deskmate.refactoring.scopes import ParsedFile, get_role, get_text, iterate_nodes, list_children
from deskmate.refactoring.text_edits import FileTexts
from deskmate.syntax.check import find_syntax_error

_MIN_LINE_SIMILARITY = 0.6
_SCALARS = ("integer", "float", "number", "string", "true", "false", "none", "null")
_CONTAINERS = ("list", "tuple", "set", "dictionary", "array", "object", "pair")
_TRIVIAL = re.compile(r'-?[012](\.0)?|" ?"|\[\]|\(\)|\{\}|(?i:true|false|none|null)')
_EQUALITY = {"==", "===", "in", "is"}


class _Hunk(NamedTuple):
    path: str
    start: int  # the replaced lines of the old text
    stop: int
    lines: tuple[str, ...] | None  # None deletes the file


async def minimize_candidate(
    before: FileTexts,
    candidate: FileTexts,
    passes: Callable[[FileTexts], Awaitable[bool]],
    max_runs: int = 20,
) -> FileTexts:
    """Return `candidate` without the hunks that `passes` does not need, calling it at most `max_runs` times.

    `before` has the old text of each path of `candidate`; a new file is missing or None.
    """
    hunks = await asyncio.to_thread(
        lambda: [hunk for path in candidate for hunk in _split_hunks(path, before.get(path), candidate[path])]
    )
    best = _apply_hunks(before, hunks)
    max_defects = await asyncio.to_thread(_count_defects, before, best)
    tried: list[list[_Hunk]] = []
    size = len(hunks)
    while size > 1:  # delta debugging: revert halves, then quarters, down to single hunks
        size = (size + 1) // 2
        for chunk in batched(hunks[::-1], size, strict=False):
            remaining = [hunk for hunk in hunks if hunk not in chunk]
            if not remaining or remaining in tried or len(tried) >= max_runs:
                continue
            trial = _apply_hunks(before, remaining)
            if await asyncio.to_thread(_count_defects, before, trial) <= max_defects:
                tried.append(remaining)
                if await passes(trial):
                    hunks, best = remaining, trial
    return best


def special_cases_test_inputs(
    before: FileTexts, candidate: FileTexts, test_sources: Mapping[str, str]
) -> bool:
    """Return whether `candidate` maps a literal of the tests, by comparison or lookup, to a fixed result.

    `test_sources` has the texts of the test files by path. A literal that `before` has does not count.
    """
    tested = {literal for path, text in test_sources.items() for literal in _list_literals(path, text)}
    for path, text in candidate.items():
        file = ParsedFile(path, text or "")
        if file.language and path not in test_sources:
            known = _list_literals(path, before.get(path) or "")
            inputs = {literal for literal in tested - known if not _TRIVIAL.fullmatch(literal)}
            if any(_is_special_case(node, inputs, tested) for node in iterate_nodes(file.root)):
                return True
    return False


def _split_hunks(path: str, old_text: str | None, new_text: str | None) -> Iterator[_Hunk]:
    if old_text is None or new_text is None:
        if old_text != new_text:
            yield _Hunk(path, 0, 1, None if new_text is None else (new_text,))
        return
    old, new = old_text.split("\n"), new_text.split("\n")
    for tag, start, stop, new_start, new_stop in SequenceMatcher(
        None, old, new, autojunk=False
    ).get_opcodes():
        lines = new[new_start:new_stop]
        if tag == "equal":
            continue
        # An edited line is a hunk of its own. The rest of a rewritten block is kept or reverted together.
        while start < stop and lines and _is_similar(old[start], lines[0]):
            yield _Hunk(path, start, start + 1, (lines.pop(0),))
            start += 1
        while start < stop and lines and _is_similar(old[stop - 1], lines[-1]):
            yield _Hunk(path, stop - 1, stop, (lines.pop(),))
            stop -= 1
        if start < stop or lines:
            yield _Hunk(path, start, stop, tuple(lines))


def _is_similar(old_line: str, new_line: str) -> bool:
    return SequenceMatcher(None, old_line, new_line).ratio() >= _MIN_LINE_SIMILARITY


def _apply_hunks(before: FileTexts, hunks: Sequence[_Hunk]) -> FileTexts:
    files = {
        path: str(before.get(path) or "").split("\n") for path in dict.fromkeys(hunk.path for hunk in hunks)
    }
    for hunk in sorted(hunks, key=lambda hunk: (hunk.start, hunk.stop), reverse=True):
        files[hunk.path][hunk.start : hunk.stop] = hunk.lines or ()
    deleted = {hunk.path for hunk in hunks if hunk.lines is None}
    return {path: None if path in deleted else "\n".join(lines) for path, lines in files.items()}


def _count_defects(before: FileTexts, candidate: FileTexts) -> int:
    """Count the new syntax errors and unreachable statements. Reverting a hunk must not add any."""

    def count_in_file(path: str, text: str) -> int:
        file = ParsedFile(path, text)
        exits = (
            node
            for node in (iterate_nodes(file.root) if file.language else ())
            if re.fullmatch(r"(return|raise|throw|break|continue)_statement", node.type)
        )
        unreachable_count = sum(
            bool(node.parent and "block" in node.parent.type and list_children(node.parent)[-1] != node)
            for node in exits
        )
        return unreachable_count + bool(find_syntax_error(path, text.encode()))

    return sum(
        max(0, count_in_file(path, text) - count_in_file(path, before.get(path) or ""))
        for path, text in candidate.items()
        if text
    )


def _format_literal(node: Node | None) -> str:
    """Return the text of a literal with uniform quotes and spacing, or "" for another expression."""
    if node is None or any(child.type == "interpolation" for child in node.children):
        return ""
    text = get_text(node)
    if node.type == "string":
        return '"' + text.strip("\"'") + '"'
    if node.type in _SCALARS or (get_role(node) == "pair.key" and node.type == "property_identifier"):
        return text if node.type in _SCALARS else f'"{text}"'
    items = [_format_literal(child) for child in list_children(node)] if node.type in _CONTAINERS else [""]
    if all(items):
        return ":".join(items) if node.type == "pair" else f"{text[0]}{','.join(items)}{text[-1]}"
    return text if node.type.startswith("unary") and re.fullmatch(r"-[\d.]+", text) else ""


def _list_literals(path: str, text: str) -> set[str]:
    file = ParsedFile(path, text)
    return {*map(_format_literal, iterate_nodes(file.root))} - {""} if file.language else set()


def _is_special_case(node: Node, inputs: set[str], tested: set[str]) -> bool:
    children = list_children(node)
    if node.type in ("dictionary", "object") and children:  # a lookup table of nothing but test cases
        pairs = [[*map(_format_literal, list_children(child))] for child in children]
        is_tested = all(len(pair) == 2 and tested.issuperset(pair) for pair in pairs)
        is_indexed = re.match(r"subscript(_expression)?\.(value|object)|attribute\.object", get_role(node))
        return is_tested and any(pair[0] in inputs and (is_indexed or pair[0][0] != '"') for pair in pairs)
    if node.type in ("if_statement", "elif_clause", "ternary_expression"):
        condition, branch = children[:2]
    elif node.type == "conditional_expression":
        branch, condition = children[:2]
    elif node.type in ("switch_case", "case_clause") and len(children) > 1:
        return _format_literal((list_children(children[0]) or children)[0]) in inputs and (
            _find_result(children[-1]) in tested
        )
    else:
        return False
    operands = [
        operand
        for comparison in iterate_nodes(condition)
        if any(child.type in _EQUALITY for child in comparison.children)
        for operand in list_children(comparison)
    ]
    for operand in operands:
        literal = _format_literal(operand)
        items = {*map(_format_literal, list_children(operand))} if operand.type in _CONTAINERS else {literal}
        if literal in inputs and operand.type in _CONTAINERS:  # a whole tested argument
            return True
        if items <= tested and items & inputs and _find_result(branch) in tested:
            return True
    return False


def _find_result(node: Node) -> str:
    """Return the literal that the branch `node` evaluates to, returns or assigns, or ""."""
    while not (literal := _format_literal(node)) and list_children(node):
        if not re.search("block|return_statement|expression_statement|^assignment|parenthesized", node.type):
            break
        node = list_children(node)[-1]
    return literal
