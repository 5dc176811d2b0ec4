"""Classify identifiers in a tree-sitter tree, and resolve variables to the scope that binds them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from deskmate.syntax.parsers import get_parser_language, parse_source

CLASS_TYPES = frozenset({
    "class_definition", "class_declaration", "abstract_class_declaration", "class",
    "interface_declaration",
    "class_specifier", "struct_specifier", "impl_item", "trait_item", "enum_declaration",
    "record_declaration",
})  # fmt: skip
_COMPREHENSIONS = {
    "list_comprehension",
    "set_comprehension",
    "dictionary_comprehension",
    "generator_expression",
}
_FUNCTIONS = {
    "function_definition", "lambda", "function_declaration", "function_expression", "arrow_function",
    "generator_function", "generator_function_declaration", "method_definition", "method_declaration",
    "constructor_declaration", "func_literal", "function_item", "closure_expression", "lambda_expression",
    "function_signature", "method_signature", "function_type",
}  # fmt: skip
_BLOCKS = {
    "statement_block", "block", "compound_statement", "for_statement", "for_in_statement", "catch_clause",
    "enhanced_for_statement", "for_expression", "for_range_loop", "if_statement", "match_arm",
}  # fmt: skip
_PATTERNS = {
    "pattern_list", "tuple_pattern", "list_pattern", "list_splat_pattern", "dictionary_splat_pattern",
    "object_pattern", "array_pattern", "rest_pattern", "expression_list", "tuple", "mut_pattern",
    "pointer_declarator", "reference_declarator", "function_declarator.declarator",
    "array_declarator.declarator",
    "pair_pattern.value", "assignment_pattern.left", "object_assignment_pattern.left",
}  # fmt: skip
# "type" matches any child of such a node, "type.field" only that field.
_DEFINITIONS = {f"{kind}.name" for kind in (*_FUNCTIONS, *CLASS_TYPES)} - {
    "function_expression.name", "class_specifier.name", "struct_specifier.name",
} | {"function_definition.declarator"}  # fmt: skip
_BINDINGS = _DEFINITIONS | {
    "parameters", "lambda_parameters", "formal_parameters", "closure_parameters", "inferred_parameters",
    "typed_parameter.None", "default_parameter.name", "typed_default_parameter.name", "assignment.left",
    "augmented_assignment.left", "for_statement.left", "for_in_clause.left", "as_pattern_target",
    "named_expression.name", "splat_pattern", "aliased_import.alias", "variable_declarator.name",
    "arrow_function.parameter", "catch_clause.parameter", "for_in_statement.left", "function_expression.name",
    "required_parameter.pattern", "optional_parameter.pattern", "import_clause", "namespace_import",
    "import_specifier.alias", "type_alias_declaration.name", "parameter_declaration.name",
    "parameter_declaration.declarator", "variadic_parameter_declaration.name", "short_var_declaration.left",
    "range_clause.left", "var_spec.name", "const_spec.name", "type_spec.name", "formal_parameter.name",
    "catch_formal_parameter.name", "enhanced_for_statement.name", "lambda_expression.parameters",
    "init_declarator.declarator", "declaration.declarator", "for_range_loop.declarator",
    "let_declaration.pattern", "parameter.pattern", "for_expression.pattern", "const_item.name",
    "static_item.name", "struct_item.name", "enum_item.name",
}  # fmt: skip
_RECEIVER_FIELDS = {
    "attribute.attribute": "object", "member_expression.property": "object", "field_access.field": "object",
    "method_invocation.name": "object", "selector_expression.field": "operand",
    "qualified_type.name": "package",
}  # fmt: skip


def get_text(node: Node | None) -> str:
    return (node.text or b"").decode() if node else ""


def iterate_ancestors(node: Node) -> Iterator[Node]:
    while parent := node.parent:
        yield (node := parent)


def iterate_nodes(root: Node, skip: Callable[[Node], bool] = lambda node: False) -> Iterator[Node]:
    """Yield `root` and its descendants in source order, except the subtrees for which `skip` is true."""
    stack = [root]
    while stack:
        if not skip(node := stack.pop()):
            yield node
            stack += reversed(node.children)


def list_children(node: Node) -> list[Node]:
    """Return the named children of `node`, without comments."""
    return [child for child in node.named_children if "comment" not in child.type]


def get_role(node: Node) -> str:
    """Return "parent type.field name", such as "keyword_argument.name"."""
    if not (parent := node.parent):
        return ""
    return f"{parent.type}.{parent.field_name_for_child(parent.children.index(node))}"


def get_operator(node: Node | None) -> str:
    """Return the operator if `node` is a binary expression, else ""."""
    is_binary = node and node.type.startswith(("binary_", "boolean_op", "comparison_op"))
    return get_text(node.children[1]) if node and is_binary and node.child_count == 3 else ""


def get_receiver(node: Node) -> Node | None:
    """Return `x` if `node` is the `name` of `x.name`."""
    role = get_role(node)
    if node.parent and role == "field_expression.field":
        return node.parent.named_children[0]
    field = _RECEIVER_FIELDS.get(role)
    return node.parent.child_by_field_name(field) if node.parent and field else None


def _has_role(node: Node, roles: set[str]) -> bool:
    return (role := get_role(node)) in roles or role.partition(".")[0] in roles


def _skip_patterns(node: Node) -> Node:
    while node.parent and _has_role(node, _PATTERNS):
        node = node.parent
    return node


def is_binding(node: Node) -> bool:
    parent = node.parent
    if parent and parent.type == "dotted_name":  # `import a.b`, `from m import a` or `case a`
        role = get_role(parent)
        is_capture = role == "case_pattern.None" and parent.named_child_count == 1
        return parent.children[0] == node and (is_capture or role.endswith("_statement.name"))
    if parent and get_role(node) == "import_specifier.name":
        return not parent.child_by_field_name("alias")
    return _has_role(_skip_patterns(node), _BINDINGS)


@dataclass
class ParsedFile:
    path: str
    text: str

    def __post_init__(self) -> None:
        self._identifiers: dict[str, list[Node]] = {}
        self._bindings: dict[str, list[tuple[Node, Node]]] = {}  # (scope, identifier) pairs by name

    @cached_property
    def language(self) -> str | None:
        language = get_parser_language(self.path)
        return {"typescript": "javascript", "c++": "c"}.get(language or "", language)

    @cached_property
    def data(self) -> bytes:
        return self.text.encode()

    @cached_property
    def root(self) -> Node:
        tree = parse_source(self.path, self.data)
        assert tree
        return tree.root_node

    def find_nodes(self, text: str) -> Iterator[Node]:
        """Yield the smallest node around each occurrence of `text`."""
        pattern, start = text.encode(), -1
        while (start := self.data.find(pattern, start + 1)) >= 0:
            if node := self.root.descendant_for_byte_range(start, start + len(pattern)):
                yield node

    def find_identifiers(self, name: str) -> list[Node]:
        if name not in self._identifiers:
            nodes = self.find_nodes(name)
            self._identifiers[name] = [n for n in nodes if "identifier" in n.type and get_text(n) == name]
        return self._identifiers[name]

    def find_name_strings(self, name: str) -> Iterator[Node]:
        """Yield the Python strings that refer to `name`: `__all__` entries and forward annotations."""
        for node in self.find_nodes(name) if self.language == "python" else ():
            if node.type == "string_content" and name in re.findall(r"\w+", get_text(node)):
                ancestors = [*iterate_ancestors(node)]
                is_export = any(get_text(n.child_by_field_name("left")) == "__all__" for n in ancestors)
                annotations = [get_text(n) for n in ancestors if n.type == "type"]
                if is_export or (annotations and not re.search("Literal|Annotated", annotations[-1])):
                    yield node

    def find_bindings(self, node: Node, name: str) -> tuple[Node, list[Node]]:
        """Return the scope that `name` resolves to at `node`, and the identifiers that bind it there."""
        identifiers = self.find_identifiers(name)
        if name not in self._bindings:
            self._bindings[name] = [(self.list_scopes(n)[0], n) for n in identifiers if is_binding(n)]
        bindings = self._bindings[name]
        declarations = {
            self.list_scopes(other)[0]: other.parent.type
            for other in identifiers
            if other.parent and other.parent.type in ("global_statement", "nonlocal_statement")
        }
        for depth, scope in enumerate(self.list_scopes(node)):
            if declarations.get(scope) == "global_statement":
                break
            is_hidden = depth and scope.type in CLASS_TYPES and self.language != "java"
            matches = [other for owner, other in bindings if owner == scope]
            if matches and not is_hidden and scope not in declarations:
                return scope, matches
        return self.root, [other for owner, other in bindings if owner == self.root]

    def list_scopes(self, node: Node) -> list[Node]:
        """Return the scopes that contain `node`, innermost first. The last one is the file."""
        is_python, top = self.language == "python", _skip_patterns(node)
        is_hoisted = bool(
            top.parent and top.parent.parent and top.parent.parent.type == "variable_declaration"
        )
        is_parameter = is_binding(node) and not _has_role(top, _DEFINITIONS)
        scopes, child = [], node
        for ancestor in iterate_ancestors(node):
            if ancestor.type in _FUNCTIONS or ancestor.type in CLASS_TYPES:
                # A definition's name, and in Python its defaults and annotations, belong to the outer scope.
                is_inside = get_role(child).endswith(".body") or is_parameter
                if is_inside or not (is_python or (child == top and _has_role(top, _DEFINITIONS))):
                    scopes.append(ancestor)
            elif ancestor.type in _COMPREHENSIONS:
                clause = next(other for other in ancestor.children if other.type == "for_in_clause")
                iterable = clause.child_by_field_name("right")
                is_outside = iterable and iterable.start_byte <= node.start_byte < iterable.end_byte
                if not is_outside and get_role(node) != "named_expression.name":
                    scopes.append(ancestor)
            elif not is_python and not is_hoisted and ancestor.type in _BLOCKS:
                scopes.append(ancestor)
            elif ancestor.type == "parameter_list" and is_parameter and self.language == "c":
                is_definition = any(n.type == "function_definition" for n in iterate_ancestors(ancestor))
                scopes += [] if is_definition else [ancestor]  # a prototype is its own scope
            child = ancestor
        return [*scopes, self.root]
