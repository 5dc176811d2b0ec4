"""Add a parameter with a default value to a Python function, and pass it on in the function's calls."""

import ast
from collections.abc import Collection

from tree_sitter import Node

from deskmate.refactoring.scopes import ParsedFile, get_text, iterate_nodes, list_children
from deskmate.refactoring.text_edits import RefactoringError, TextEdit, apply_text_edits


def add_parameter(path: str, text: str, row: int, name: str, default: str, callees: Collection[str]) -> str:
    """Extend the first function at or after `row`. `default` is a literal; `callees` are as in the calls."""
    functions = (
        node for node in iterate_nodes(ParsedFile(path, text).root) if node.type == "function_definition"
    )
    function = next((node for node in functions if node.start_point.row >= row), None)
    parameters = function.child_by_field_name("parameters") if function else None
    if not function or not parameters:
        raise RefactoringError(f"{path} has no function at line {row + 1}.")
    value = ast.literal_eval(default)
    is_annotated = value is not None and any(each.type.startswith("typed") for each in parameters.children)
    declaration = f"{name}: {type(value).__name__} = {default}" if is_annotated else f"{name}={default}"
    edits = [_append_item(parameters, declaration)]
    for node in iterate_nodes(function):
        if node.type != "call" or get_text(node.children[0]) not in callees:
            continue
        if (arguments := node.children[-1]).type == "generator_expression":
            edits.append(TextEdit(arguments.start_byte, arguments.start_byte, "("))
            edits.append(TextEdit(arguments.end_byte, arguments.end_byte, f", {name}={name})"))
        else:
            edits.append(_append_item(arguments, f"{name}={name}"))
    return apply_text_edits(text, edits)


def _append_item(items: Node, text: str) -> TextEdit:
    """Insert `text` as the last parameter or argument before a `**` one."""
    children = list_children(items)
    if children and get_text(children[-1]).startswith("**"):
        return TextEdit(children[-1].start_byte, children[-1].start_byte, f"{text}, ")
    offset = children[-1].end_byte if children else items.start_byte + 1
    return TextEdit(offset, offset, f", {text}" if children else text)
