"""Find, copy and remove the statements that define or import names."""

import re
from collections.abc import Collection, Iterable, Iterator

from tree_sitter import Node

from deskmate.refactoring.scopes import (
    CLASS_TYPES,
    ParsedFile,
    get_receiver,
    get_role,
    get_text,
    is_binding,
    iterate_ancestors,
    iterate_nodes,
    list_children,
)
from deskmate.refactoring.symbols import SymbolResolver
from deskmate.refactoring.text_edits import TextEdit, apply_text_edits

_IMPORT = re.compile(r"(future_)?import(_from)?_statement")
_REQUIRE = re.compile(r"""(const|let|var)\s[^=]+=\s*require\(\s*["'][^"']*["']\s*\)[\w.]*;?""")
_ITEM_LISTS = (
    "import_statement", "import_from_statement", "import_clause", "named_imports", "export_clause",
    "object_pattern", "variable_declarator", "future_import_statement",
)  # fmt: skip


def is_import(node: Node) -> bool:
    """Return whether `node` is an import statement, a re-export or a `require` declaration."""
    if node.type == "export_statement":
        return bool(node.child_by_field_name("source"))
    is_declaration = node.type in ("lexical_declaration", "variable_declaration")
    return bool(_IMPORT.fullmatch(node.type) or (is_declaration and _REQUIRE.fullmatch(get_text(node))))


def find_import(node: Node) -> Node | None:
    return next(filter(is_import, iterate_ancestors(node)), None)


def is_block(node: Node | None) -> bool:
    """Return whether the children of `node` are statements or class members."""
    return bool(node and (not node.parent or re.search(r"block$|_body$|declaration_list", node.type)))


def get_statement(node: Node) -> Node:
    """Return the innermost statement or class member that contains `node`."""
    return next(n for n in (node, *iterate_ancestors(node)) if is_block(n.parent))


def get_import_item(node: Node) -> Node:
    """Return the list item, such as `a as b`, that contains the imported or exported identifier `node`."""
    return next(n for n in (node, *iterate_ancestors(node)) if n.parent and n.parent.type in _ITEM_LISTS)


def find_global_bindings(file: ParsedFile, statement: Node) -> dict[str, Node]:
    """Return the identifiers with which the top-level `statement` binds global names."""
    nodes = iterate_nodes(statement, lambda n: get_role(n).endswith(".body") and _is_definition(n.parent))
    identifiers = (node for node in nodes if "identifier" in node.type and is_binding(node))
    return {get_text(node): node for node in identifiers if file.list_scopes(node)[0] == file.root}


def find_global_uses(file: ParsedFile, name: str) -> list[Node]:
    """Return the identifiers, and the strings in annotations or `__all__`, that read the global `name`."""
    identifiers = [
        node
        for node in file.find_identifiers(name)
        if node.type not in ("property_identifier", "field_identifier")
        and not (get_receiver(node) or get_role(node) == "keyword_argument.name" or find_import(node))
        and (not is_binding(node) or get_role(node) == "augmented_assignment.left")
    ]
    uses = [node for node in identifiers if file.find_bindings(node, name)[0] == file.root]
    return [*uses, *file.find_name_strings(name)]


def find_importers(resolver: SymbolResolver, path: str, name: str) -> Iterator[tuple[ParsedFile, Node]]:
    """Yield each identifier in an import statement that imports `name` directly from the file `path`."""
    for file in resolver.files.values():
        for node in file.find_identifiers(name) if name in file.text else ():
            if find_import(node) and resolver.find_imported_module(file, node) == path:
                yield file, node


def get_line_span(file: ParsedFile, statement: Node) -> tuple[int, int]:
    """Return the byte range of `statement`, with its comments, indentation and line break."""
    first = statement
    while (previous := _get_previous(first)) and previous.type in ("comment", "line_comment", "decorator"):
        is_adjacent = first.start_point.row - previous.end_point.row <= 1
        is_header = is_import(statement) or re.match(r"#!|#.*coding[:=]", get_text(previous))
        if not is_adjacent or is_header or file.data[: previous.start_byte].rpartition(b"\n")[2].strip():
            break
        first = previous
    start = file.data.rfind(b"\n", 0, first.start_byte) + 1
    ending = re.compile(rb"[ \t]*;?[ \t]*((?:#.*|//.*)?(?:\n|\Z))?").match(file.data, statement.end_byte)
    assert ending
    if file.data[start : first.start_byte].strip():  # it shares its line with another statement
        return first.start_byte, ending.start(1) if ending[1] else ending.end()
    return (first.start_byte if ending[1] is None else start), ending.end()


def remove_nodes(file: ParsedFile, nodes: Iterable[Node]) -> list[TextEdit]:
    """Return edits that remove statements and list items. An import without items is removed as a whole."""
    removed = _include_emptied_parents({*nodes})
    spans: list[list[int]] = []
    for start, stop in sorted(_get_removal_span(file, node, removed) for node in removed):
        if spans and (start <= spans[-1][1] or _is_blank_lines(file.data[spans[-1][1] : start])):
            spans[-1][1] = max(spans[-1][1], stop)
        else:
            spans.append([start, stop])
    edits = [_absorb_blank_lines(file.data, start, stop) for start, stop in spans]
    for block in {node.parent for node in removed if node.parent and file.language == "python"}:
        if block.type == "block" and removed.issuperset(list_children(block)):
            index = next(i for i, edit in enumerate(edits) if edit.start <= block.start_byte <= edit.stop)
            start, stop = spans[index]
            is_inline = start > 0 and file.data[start - 1 : start] != b"\n"
            edits[index] = TextEdit(
                start, stop, "pass" if is_inline else f"{' ' * block.start_point.column}pass\n"
            )
    return edits


def copy_import(file: ParsedFile, statement: Node, kept: Collection[Node]) -> str:
    """Return the text of the import `statement` with only the list items `kept`."""
    items = {
        get_import_item(node)
        for node in iterate_nodes(statement, lambda n: get_role(n).endswith((".module_name", ".value")))
        if "identifier" in node.type
    }
    edits = remove_nodes(file, items.difference(kept)) if kept else []
    offset = statement.start_byte
    text = apply_text_edits(
        get_text(statement), (TextEdit(e.start - offset, e.stop - offset, "") for e in edits)
    )
    return re.sub(r"import \(\s*(\w+(?: as \w+)?),?\s*\)$", r"import \1", text)


def remove_unused_imports(resolver: SymbolResolver, path: str, text: str) -> str:
    """Return `text`, the new text of `path`, without the imports whose last use it removed."""
    before, after = resolver.files[path], ParsedFile(path, text)
    items = [
        get_import_item(binding)
        for statement in filter(is_import, after.root.children)
        for name, binding in find_global_bindings(after, statement).items()
        if find_global_uses(before, name) and not find_global_uses(after, name)
        if not any(find_importers(resolver, path, name)) and not is_accessed_indirectly(resolver, path, name)
    ]
    return apply_text_edits(text, remove_nodes(after, items))


def is_accessed_indirectly(resolver: SymbolResolver, path: str, name: str) -> bool:
    """Return whether a Python file may get `name` from `path` as an attribute or by a wildcard import."""
    module = re.escape(path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2])
    for file in resolver.files.values() if path.endswith(".py") else ():
        if name in file.text and file.path != path:
            aliases = [module, *re.findall(rf"\b{module} as (\w+)", file.text)]
            if re.search(rf"""\b({"|".join(aliases)})(\.{name}\b|, ["']{name}["']| import \*)""", file.text):
                return True
    return False


def _is_definition(node: Node | None) -> bool:
    return bool(node and (node.type in CLASS_TYPES or "function" in node.type))


def _get_previous(node: Node) -> Node | None:
    """The comments above the first statement of a Python block are siblings of that block."""
    return node.prev_sibling or (node.parent.prev_sibling if node.parent else None)


def _is_blank_lines(data: bytes) -> bool:
    return not data.strip(b"\n")


def _list_items(node: Node) -> list[Node]:
    return [n for n in list_children(node) if not get_role(n).endswith((".module_name", ".source", ".value"))]


def _include_emptied_parents(removed: set[Node]) -> set[Node]:
    for parent in {node.parent for node in removed if node.parent}:
        is_list = parent.type in _ITEM_LISTS or re.fullmatch(r"export_statement|\w+_declaration", parent.type)
        if is_list and removed.issuperset(_list_items(parent)):
            return _include_emptied_parents(removed.difference(parent.children) | {parent})
    return removed


def _get_removal_span(file: ParsedFile, node: Node, removed: set[Node]) -> tuple[int, int]:
    if not node.parent or is_block(node.parent):
        return get_line_span(file, node)
    start = file.data.rfind(b"\n", 0, node.start_byte) + 1
    ending = re.compile(rb"[ \t]*,?[ \t]*(#.*|//.*)?\n").match(file.data, node.end_byte)
    if ending and not file.data[start : node.start_byte].strip() and file.data[start - 2 : start] != b"\\\n":
        return start, ending.end()
    items = _list_items(node.parent)
    index = items.index(node)
    if not removed.issuperset(items[index:]):
        return node.start_byte, items[index + 1].start_byte
    if index:
        return items[index - 1].end_byte, node.end_byte
    comma = node.next_sibling
    return node.start_byte, comma.end_byte if comma and comma.type == "," else node.end_byte


def _absorb_blank_lines(data: bytes, start: int, stop: int) -> TextEdit:
    """Extend the removal of whole lines so that only the larger of the two adjacent gaps remains."""
    if (data[stop - 1 : stop] != b"\n" and stop < len(data)) or data[start - 1 : start] not in (b"", b"\n"):
        return TextEdit(start, stop, "")
    before, after = data[:start].rstrip(b"\n"), data[stop:].lstrip(b"\n")
    above, below = max(0, start - len(before) - 1), len(data) - stop - len(after)
    is_edge = not before or not after or before.endswith((b":", b"{")) or after.lstrip().startswith(b"}")
    gap = 0 if is_edge else max(above, below)
    return TextEdit(start - above, stop + below, "\n" * gap)
