"""Extract the symbols of a file from its syntax tree."""

from collections.abc import Iterator

lazy from tree_sitter import Node

from deskmate.project.text import normalize_newlines
from deskmate.syntax.parsers import parse_source
from deskmate.syntax.symbol import Symbol
from deskmate.syntax.text_symbols import extract_text_symbols

_FUNCTIONS = {
    "function_definition", "function_declaration", "generator_function_declaration", "function_item",
    "method_definition", "method_declaration", "constructor_declaration", "abstract_method_signature",
    "function_signature", "function_signature_item", "method_signature", "macro_definition",
    "preproc_function_def",
}  # fmt: skip
_CLASSES = {
    "class_definition", "class_declaration", "abstract_class_declaration", "interface_declaration",
    "enum_declaration", "record_declaration", "annotation_type_declaration", "struct_item", "enum_item",
    "union_item", "trait_item", "class_specifier", "struct_specifier", "union_specifier", "enum_specifier",
}  # fmt: skip
_TYPES = {"type_alias_declaration", "type_item", "type_spec", "type_alias", "alias_declaration"}
# Nodes that bind a name to a value. The name is in the first of _NAME_FIELDS that they have.
_BINDINGS = {
    "assignment", "assignment_expression", "variable_declarator", "field_definition", "pair",
    "public_field_definition", "const_spec", "var_spec", "const_item", "static_item", "preproc_def",
    "init_declarator", "type_definition",
}  # fmt: skip
_NAME_FIELDS = ("name", "left", "property", "key", "declarator")
_FUNCTION_VALUES = {"arrow_function", "function_expression", "generator_function", "lambda"}
# A symbol inside one of these takes its line range: `export const f = …`, `@decorator def f`.
_WRAPPERS = {
    "decorated_definition", "export_statement", "expression_statement", "lexical_declaration",
    "variable_declaration", "template_declaration", "field_declaration", "constant_declaration",
    "declaration", "type_declaration", "const_declaration", "var_declaration", "ambient_declaration",
}  # fmt: skip
# These may contain definitions, but are not their parent symbol.
_TRANSPARENT = {
    "block", "statement_block", "declaration_list", "enum_body_declarations", "var_spec_list", "ERROR",
    "if_statement", "elif_clause", "else_clause", "try_statement", "except_clause", "namespace_definition",
    "linkage_specification", "preproc_if", "preproc_ifdef", "preproc_else", "preproc_elif", "mod_item",
    "internal_module", "module", "object", "parenthesized_expression", "unary_expression",
}  # fmt: skip
_MAX_DEPTH = 40


def extract_symbols(path: str, text: str) -> list[Symbol]:
    """Return the symbols sorted by first line. A parent precedes its children."""
    text = normalize_newlines(text)
    tree = parse_source(path, text.encode(errors="replace"))
    symbols = list(_visit_children(tree.root_node, None, 0)) if tree else []
    return symbols or extract_text_symbols(path, text)


def _visit_children(node: Node, owner: str | None, depth: int) -> Iterator[Symbol]:
    if depth > _MAX_DEPTH:
        return
    decorated_from = None
    for child in node.named_children:
        if child.type in ("attribute_item", "decorator"):
            decorated_from = decorated_from or child.start_point[0] + 1
        elif "comment" not in child.type:
            yield from _visit_node(child, _get_line_range(child, decorated_from), owner, depth + 1)
            decorated_from = None


def _get_line_range(node: Node, start: int | None = None) -> tuple[int, int]:
    row, column = node.end_point
    return start or node.start_point[0] + 1, row + (column > 0)


def _visit_node(node: Node, lines: tuple[int, int], owner: str | None, depth: int) -> Iterator[Symbol]:
    kind = node.type
    if kind in _WRAPPERS:
        parts = [child for child in node.named_children if "comment" not in child.type]
        grouped = any(child.type == "(" for child in node.children)
        several = grouped or sum(part.type in _BINDINGS for part in parts) > 1
        for part in parts:
            yield from _visit_node(part, _get_line_range(part) if several else lines, owner, depth + 1)
    elif kind in _TRANSPARENT:
        yield from _visit_children(node, owner, depth)
    elif kind == "call_expression":
        yield from _visit_iife(node, depth)
    elif kind == "impl_item":
        yield from _visit_members(node, _get_type_name(node.child_by_field_name("type")), depth)
    elif kind in _FUNCTIONS:
        name, scope = _get_name(node)
        scope = scope or _get_type_name(node.child_by_field_name("receiver")) or owner
        if name:
            yield Symbol(name, "method" if scope else "function", *lines, scope)
    elif kind in _CLASSES:
        name, _ = _get_name(node)
        if name and node.child_by_field_name("body" if kind.endswith("specifier") else "name"):
            yield Symbol(name, "class", *lines, owner)
            yield from _visit_members(node, name, depth)
    elif kind in _TYPES:
        value = node.child_by_field_name("type")
        is_class = value is not None and value.type in ("struct_type", "interface_type")
        yield Symbol(_get_name(node)[0], "class" if is_class else "type", *lines, owner)
    elif kind in _BINDINGS:
        yield from _visit_binding(node, lines, owner, depth)


def _visit_members(node: Node, name: str | None, depth: int) -> Iterator[Symbol]:
    if body := node.child_by_field_name("body"):
        yield from _visit_children(body, name, depth)


def _visit_iife(call: Node, depth: int) -> Iterator[Symbol]:
    """Visit a JavaScript module that is wrapped in an immediately invoked function expression."""
    callee, arguments = call.child_by_field_name("function"), call.child_by_field_name("arguments")
    while callee and callee.type in ("parenthesized_expression", "member_expression"):
        callee = callee.named_child(0)
    if callee and arguments and callee.type in _FUNCTION_VALUES:
        for function in (callee, *arguments.named_children):
            yield from _visit_members(function, None, depth)


def _visit_binding(node: Node, lines: tuple[int, int], owner: str | None, depth: int) -> Iterator[Symbol]:
    name, scope = _get_name(node)
    value = node.child_by_field_name("value") or node.child_by_field_name("right")
    while value and value.type == "assignment_expression":
        value = value.child_by_field_name("right")
    value_type = value.type if value else ""
    if name == "exports" and value:
        if value_type == "object":
            yield from _visit_children(value, None, depth)
            return
        name, scope = _get_name(value)[0] or name, None
    scope = scope or owner
    if not name or _is_import(value):
        return
    if value_type in _FUNCTION_VALUES:
        yield Symbol(name, "method" if scope else "function", *lines, scope)
    elif value and value_type == "class":
        yield Symbol(name, "class", *lines, scope)
        yield from _visit_members(value, name, depth)
    elif node.type == "type_definition":
        yield Symbol(name, "type", *lines, scope)
    elif value_type != "identifier" or node.type not in ("pair", "assignment_expression"):
        constant = name.isupper() or node.type in ("const_spec", "const_item", "preproc_def")
        yield Symbol(name, "constant" if constant else "field" if scope else "variable", *lines, scope)
        if value and value_type == "object":
            yield from (member for member in _visit_children(value, name, depth) if member.kind == "method")


def _is_import(value: Node | None) -> bool:
    return value is not None and value.type.endswith("expression") and _get_text(value).startswith("require(")


def _get_name(node: Node) -> tuple[str, str | None]:
    """Return a definition's name and, for `Stock::add` or `Stock.prototype.add`, its parent."""
    part = next(filter(None, map(node.child_by_field_name, _NAME_FIELDS)), None)
    while part and part.type.endswith("declarator"):
        part = part.child_by_field_name("declarator") or next(iter(part.named_children), None)
    if part is None or part.type.endswith(("pattern", "_list", "subscript", "subscript_expression")):
        return "", None
    *scopes, name = _get_text(part).strip("'\"").replace("::", ".").split(".")
    scopes = [scope for scope in scopes if scope not in ("prototype", "module", "exports", "this", "")]
    return name, scopes[-1].partition("<")[0] if scopes else None


def _get_type_name(node: Node | None) -> str | None:
    """Return `Stock` for a Go receiver `(s *Stock[T])` or a Rust `impl<T> store::Stock<T>`."""
    while node and node.type != "type_identifier" and node.named_child_count:
        node = node.child_by_field_name("type") or node.child_by_field_name("name") or node.named_child(0)
    return _get_text(node) if node else None


def _get_text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
