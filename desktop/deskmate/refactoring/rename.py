"""Rename a symbol. Strings, comments and other symbols with the same name are not changed."""

import re
from collections.abc import Mapping

from tree_sitter import Node

from deskmate.refactoring.references import ReferenceSearch
from deskmate.refactoring.symbols import (
    Variable,
    is_exported_property,
)
from deskmate.refactoring.text_edits import FileTexts, RefactoringError, TextEdit, apply_text_edits
from deskmate.syntax.check import find_new_syntax_error


def rename_symbol(
    texts: Mapping[str, str], path: str, name: str, new_name: str, lines: range | None = None
) -> FileTexts:
    search = ReferenceSearch(texts, path, name, lines)
    references = search.find_references()
    changed = {
        each: apply_text_edits(texts[each], (_make_edit(search, each, node, new_name) for node in nodes))
        for each, nodes in references.items()
    }
    is_identifier = re.fullmatch(r"#?(?!\d)[\w$]+", new_name) and new_name != search.name
    if not is_identifier or find_new_syntax_error(path, texts[path].encode(), changed[path].encode()):
        raise RefactoringError(f"`{new_name}` is not a valid new name for `{name}`.")
    # A collision or a shadowed reference changes what the new name resolves to.
    line = search.definition.start_point.row + 1
    after = ReferenceSearch({**texts, **changed}, path, new_name, range(line, line + 1))
    new_references = after.find_references()
    for each in references | new_references:
        rows = [
            [node.start_point.row for node in side.get(each, [])] for side in (references, new_references)
        ]
        if rows[0] != rows[1]:
            raise RefactoringError(f"`{each}` already has something called `{new_name}`.")
    return changed


def list_unverified_references(
    texts: Mapping[str, str], path: str, name: str, lines: range | None = None
) -> list[str]:
    search = ReferenceSearch(texts, path, name, lines)
    search.find_references()
    return search.unverified


def _make_edit(search: ReferenceSearch, path: str, node: Node, new_name: str) -> TextEdit:
    text = new_name
    if node.type.startswith("shorthand_property"):
        is_local = search.resolver.resolve(search.resolver.files[path], node) == search.symbol
        is_import = (
            node.type.endswith("pattern")
            and isinstance(search.symbol, Variable)
            and search.symbol.namespace != path
        )
        if is_local and not is_import and not is_exported_property(node):
            text = f"{search.name}: {text}"  # the property keeps its name
    return TextEdit(node.start_byte, node.end_byte, text)
