"""Delete a definition that nothing uses."""

from collections.abc import Mapping

from tree_sitter import Node

from deskmate.refactoring.references import ReferenceSearch
from deskmate.refactoring.scopes import get_role, get_text, is_binding, iterate_ancestors
from deskmate.refactoring.statements import (
    find_global_bindings,
    find_import,
    get_import_item,
    get_statement,
    remove_nodes,
    remove_unused_imports,
)
from deskmate.refactoring.symbols import is_exported_property
from deskmate.refactoring.text_edits import FileTexts, RefactoringError, apply_text_edits


def delete_definition(
    texts: Mapping[str, str], path: str, name: str, lines: range | None = None
) -> FileTexts:
    search = ReferenceSearch(texts, path, name, lines)
    references, file = search.find_references(), search.resolver.files[path]
    statement = get_statement(search.definition)
    if find_import(search.definition) or search.definition.parent not in _list_declarators(statement):
        raise RefactoringError(f"`{name}` in `{path}` is not defined by a statement of its own.")
    # Overloads, and a property's getter and setter, are several statements.
    definitions = {statement} | {
        other
        for node in references[path]
        if is_binding(node) and (other := get_statement(node)).parent == statement.parent
    }
    if statement.parent == file.root and any(len(find_global_bindings(file, n)) > 1 for n in definitions):
        raise RefactoringError(f"The statement that defines `{name}` in `{path}` defines other names too.")
    changed, uses = {}, []
    for other_path, nodes in references.items():
        removed = [*definitions] if other_path == path else []
        for node in nodes:
            if other_path == path and not definitions.isdisjoint(iterate_ancestors(node)):
                continue
            if entry := _find_import_or_export_entry(node):
                removed.append(entry)
            else:
                uses.append(f"`{other_path}:{node.start_point.row + 1}`")
        edits = remove_nodes(search.resolver.files[other_path], removed)
        changed[other_path] = apply_text_edits(texts[other_path], edits)
    if uses:
        raise RefactoringError(f"`{name}` is still used at {', '.join([*dict.fromkeys(uses)][:5])}.")
    return changed | {path: remove_unused_imports(search.resolver, path, changed[path])}


def _list_declarators(statement: Node) -> list[Node]:
    """Return the nodes that can be the parent of the name that `statement` defines."""
    nodes = [statement]
    for node in nodes:
        nodes += [
            child
            for child in node.named_children
            if not get_role(child).endswith((".body", ".value", ".right", ".parameters"))
        ]
    return [] if statement.type.startswith(("for", "with", "try", "if", "while")) else nodes


def _find_import_or_export_entry(node: Node) -> Node | None:
    """Return what to remove if `node` only imports or exports its name. An alias may be in use."""
    role, statement = get_role(node), get_statement(node)
    if find_import(node) or role == "export_specifier.name":
        item = get_import_item(node)
        return item if get_text(item).removeprefix("type ") == get_text(node) else None
    if node.type == "string_content":
        return node.parent if get_text(statement).startswith("__all__") else None
    if is_exported_property(node) and node.type.startswith("shorthand"):
        return node
    name = get_text(node)
    is_assignment = (
        get_text(statement).removeprefix("module.").removesuffix(";") == f"exports.{name} = {name}"
    )
    return statement if is_assignment else None
