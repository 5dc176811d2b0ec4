"""Scope analysis of JavaScript and TypeScript: undefined names, redeclarations and writes to constants."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

lazy from tree_sitter import Node, Point

from deskmate.diagnostics.diagnostic import Diagnostic
from deskmate.syntax.parsers import get_parser_language, parse_source

# Lowercase globals of ECMAScript, Node.js, browsers, extensions and test runners.
_GLOBALS = """
arguments eval undefined globalThis parseInt parseFloat isNaN isFinite escape unescape decodeURI encodeURI
decodeURIComponent encodeURIComponent require module exports process global gc console fetch crypto atob btoa
performance navigator structuredClone queueMicrotask reportError setTimeout setInterval setImmediate
clearTimeout clearInterval clearImmediate window self document location history screen parent top frames
opener origin event alert confirm prompt print open close scroll scrollTo scrollBy scrollX scrollY pageXOffset
pageYOffset innerWidth innerHeight outerWidth outerHeight devicePixelRatio visualViewport localStorage
sessionStorage indexedDB caches cookieStore customElements scheduler speechSynthesis trustedTypes matchMedia
isSecureContext crossOriginIsolated getComputedStyle getSelection createImageBitmap addEventListener
removeEventListener dispatchEvent postMessage onmessage onerror onload importScripts clients
requestAnimationFrame cancelAnimationFrame requestIdleCallback cancelIdleCallback chrome browser define jQuery
describe context suite it test specify expect before after beforeEach afterEach beforeAll afterAll setup
teardown suiteSetup suiteTeardown xit xtest xdescribe fit fdescribe fail pending spyOn jest jasmine vi cy
"""
# Global constructors that a file may also import or declare.
_CONSTRUCTORS = """
Promise Map Set WeakMap WeakSet Symbol Reflect Proxy Intl Error AggregateError Buffer URL URLSearchParams Blob
File FormData Headers Request Response AbortController AbortSignal TextEncoder TextDecoder ReadableStream
WritableStream TransformStream Event EventTarget CustomEvent MessageChannel BroadcastChannel WebSocket Worker
DOMException Temporal
"""
# The grammars read these keywords as identifiers in `await (0, f)()` and in `await f<Map<string, any>>()`.
_KEYWORDS = {
    "javascript": "await",
    "typescript": "await any bigint boolean never number object string unknown",
}
_FUNCTION = re.compile(r"function|^method_|_signature$|^constructor_type$|^class_static_block$")
_BLOCKS = {"statement_block", "switch_body", "for_statement", "for_in_statement", "catch_clause"}
_NAMESPACES = {"internal_module", "module", "ambient_declaration"}  # their blocks merge with others
# Node types, or "type.field", that pass their own role on to their children.
_PATTERNS = {
    "array_pattern", "object_pattern", "rest_pattern", "pair_pattern.value", "assignment_pattern.left",
    "object_assignment_pattern.left", "formal_parameters", "required_parameter.pattern",
    "optional_parameter.pattern", "required_parameter.name", "optional_parameter.name",
}  # fmt: skip
_ROLES = {
    "assignment_expression.left": "write", "augmented_assignment_expression.left": "write",
    "update_expression.argument": "write", "arrow_function.parameter": "parameter",
    "catch_clause.parameter": "let", "function_declaration.name": "function",
    "import_clause": "import", "namespace_import": "import", "import_specifier": "import",
    "import_alias": "import", "import_require_clause": "import",
}  # fmt: skip
_IDENTIFIERS = {"identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern"}
# Node types whose identifier children are not variable references.
_IGNORED = re.compile(
    r"^jsx_(?!expression)|^(namespace_export|nested_|type_predicate|asserts|index_signature|generic_type)"
)
_MESSAGES = {
    "undefined-name": "Undefined name `{}`",
    "const-assignment": "`{}` is a `const`, so it cannot be assigned",
    "redeclared-name": "`{}` is already declared in this block",
}


class _Occurrence(NamedTuple):
    """`role` is "read", "write", or a kind of declaration. `scopes` holds node ids, the innermost last."""

    node: Node
    role: str
    scopes: tuple[int, ...]
    function_scope: int


def find_scope_errors(path: str, old: str, new: str) -> list[Diagnostic]:
    """Return the first occurrence of each error that `new` has for a name and `old` did not."""
    errors, _ = _analyze_scopes(path, new)
    if not errors:
        return []
    old_errors, old_declarations = _analyze_scopes(path, old)
    # A classic script shares its globals with other files. Global constructors are too many to list.
    is_module = re.search(r"(?m)^(import|export)\b|\brequire\(|\bexports\b", new)
    directives = " ".join(re.findall(r"/\* *globals? [^*]*", new))
    keywords = _KEYWORDS[get_parser_language(path) or ""]
    known_names = set(re.findall(r"\w+", f"{_GLOBALS} {_CONSTRUCTORS} {keywords} {directives}"))

    def is_reported(code: str, name: str) -> bool:
        if code != "undefined-name":
            return True
        return name not in known_names and (name in old_declarations or bool(is_module and name[0].islower()))

    return [
        Diagnostic(path, row + 1, column + 1, code, _MESSAGES[code].format(name), "scope analysis")
        for (code, name), (row, column) in errors.items()
        if (code, name) not in old_errors and is_reported(code, name)
    ]


def _analyze_scopes(path: str, text: str) -> tuple[dict[tuple[str, str], Point], set[str]]:
    """Return the first position of each error by code and name, and the declared names."""
    tree = parse_source(path, text.encode(errors="replace"))
    assert tree
    occurrences_by_name: dict[str, list[_Occurrence]] = defaultdict(list)
    for occurrence in sorted(_generate_occurrences(tree.root_node), key=lambda item: item.node.start_byte):
        occurrences_by_name[(occurrence.node.text or b"").decode()].append(occurrence)
    errors: dict[tuple[str, str], Point] = {}
    declared_names = set()
    # TypeScript allows a value with the name of an imported type.
    conflicting_roles = {
        "var",
        "function",
        "parameter",
        *["import"] * (get_parser_language(path) != "typescript"),
    }
    for name, occurrences in occurrences_by_name.items():
        roles: dict[int, set[str]] = defaultdict(set)  # of the declarations, by scope
        for node, role, scopes, function_scope in occurrences:
            if role in ("read", "write"):
                continue
            declared_names.add(name)
            is_lexical, previous = role in ("let", "const"), roles[scopes[-1]]
            has_lexical = not previous.isdisjoint(("let", "const"))
            if (is_lexical and (has_lexical or previous & conflicting_roles)) or (
                has_lexical and role in conflicting_roles
            ):
                errors.setdefault(("redeclared-name", name), node.start_point)
            previous.add(role)
            if not is_lexical:
                roles[0 if role == "typeof" else function_scope].add("hoisted")
        for node, role, scopes, _ in occurrences:
            if role in ("read", "write"):
                visible = next((roles[scope] for scope in reversed(scopes) if scope in roles), None)
                if visible is None:
                    errors.setdefault(("undefined-name", name), node.start_point)
                elif role == "write" and visible == {"const"}:
                    errors.setdefault(("const-assignment", name), node.start_point)
    return errors, declared_names


def _generate_occurrences(root: Node) -> Iterator[_Occurrence]:
    stack = [_Occurrence(root, "read", (0,), 0)]
    while stack:
        parent, parent_role, outer, outer_function = stack.pop()
        is_function = bool(_FUNCTION.search(parent.type))
        scopes = (*outer, parent.id) if is_function or parent_role == "block" else outer
        function_scope = parent.id if is_function else outer_function
        for index, node in enumerate(parent.named_children):
            field = parent.field_name_for_named_child(index)
            role = _get_role(parent, parent_role, field, node)
            if node.child_count:
                stack.append(_Occurrence(node, role, scopes, function_scope))
            elif node.type not in _IDENTIFIERS and (node.type, field) != ("type_identifier", "name"):
                continue
            elif is_function and field == "name":
                yield _Occurrence(node, role, outer, outer_function)
            elif role != "ignored":
                yield _Occurrence(node, role, scopes, function_scope)


def _get_role(parent: Node, parent_role: str, field: str | None, node: Node) -> str:
    """Return the role of `node`. That of a node which opens a block scope is "block"."""
    if node.type in _BLOCKS:  # a body shares the scope of its function's parameters
        is_body = node.type == "statement_block" and (
            _FUNCTION.search(parent.type) or parent.type in _NAMESPACES
        )
        return "read" if is_body else "block"
    if node.type == "formal_parameters":
        return "parameter"
    keys = (f"{parent.type}.{field}", parent.type)
    if not _PATTERNS.isdisjoint(keys):
        return parent_role
    if role := _ROLES.get(keys[0]) or _ROLES.get(keys[1]):
        is_renamed = field == "name" and parent.child_by_field_name("alias")
        return "ignored" if is_renamed else role
    if keys[0] in ("variable_declarator.name", "for_in_statement.left"):
        return _get_declaration_kind(parent)
    if parent.type == "unary_expression" and parent.children[0].type == "typeof":
        return "typeof"  # a feature test for a global
    if parent.type == "export_specifier":
        statement = parent.parent and parent.parent.parent
        is_local = field == "name" and statement and not statement.child_by_field_name("source")
        return "read" if is_local else "ignored"
    if _IGNORED.search(parent.type):
        return "ignored"
    return "other" if field == "name" else "read"


def _get_declaration_kind(declarator: Node) -> str:
    """Return "let", "const" or "var", or "other" for a declaration that is not checked."""
    declaration = declarator if declarator.type == "for_in_statement" else declarator.parent
    assert declaration
    ancestor = declaration.parent
    while ancestor and ancestor.type == "export_statement":
        ancestor = ancestor.parent
    if (
        ancestor
        and ancestor.type == "statement_block"
        and ancestor.parent
        and ancestor.parent.type in _NAMESPACES
    ):
        return "other"
    if declaration.type == "variable_declaration":
        return "var"
    kind = declaration.child_by_field_name("kind")
    return kind.type if kind and kind.type in ("let", "const", "var") else "other"
