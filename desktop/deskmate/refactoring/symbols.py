"""Resolve an identifier to the symbol that it refers to, across imports and re-exports."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tree_sitter import Node

from deskmate.refactoring.modules import ModuleResolver
from deskmate.refactoring.scopes import (
    CLASS_TYPES,
    ParsedFile,
    get_receiver,
    get_role,
    get_text,
    iterate_ancestors,
)
from deskmate.syntax.parsers import get_parser_language

_IMPORT_TYPES = ("import_statement", "import_from_statement", "export_statement")
_REQUIRE = re.compile(r"""\(?(?:require|await import)\(\s*["'`]([^"'`]*)["'`]\s*\)\)?""")
_MEMBER_TYPES = ("property_identifier", "private_property_identifier", "field_identifier")
_EXPORTS = ("exports", "module.exports")


class Variable(NamedTuple):
    namespace: str  # a file's path, or what several files share: a Go directory, a language
    scope: Node | None = None  # None for the top level


class Member(NamedTuple):
    class_name: str | None  # None if the receiver's class is unknown


type Symbol = Variable | Member


def get_class_name(node: Node) -> str:
    return get_text(node.child_by_field_name("name") or node.child_by_field_name("type")).partition("<")[0]


def is_exported_property(node: Node) -> bool:
    """Return whether `node` is a key of `module.exports = {...}`."""
    entry = node.parent if get_role(node) in ("pair.key", "method_definition.name") else node
    assignment = entry.parent.parent if entry and entry.parent and entry.parent.type == "object" else None
    return bool(assignment and get_text(assignment.child_by_field_name("left")) in _EXPORTS)


class SymbolResolver:
    def __init__(self, texts: Mapping[str, str]) -> None:
        self.files = {
            path: ParsedFile(path, text) for path, text in texts.items() if get_parser_language(path)
        }
        self._modules = ModuleResolver(texts)

    def resolve(self, file: ParsedFile, node: Node) -> Symbol | None:
        """Return None for a label, a module path or a name from outside the project."""
        name, role = get_text(node), get_role(node)
        if receiver := get_receiver(node):
            return self._resolve_attribute(file, receiver, name)
        if role == "keyword_argument.name" or role.startswith("keyword_pattern"):
            return None
        if (module := self.find_imported_module(file, node)) is not None:
            return self._resolve_export(module, name, frozenset())
        if node.parent and node.parent.type == "dotted_name":
            return (
                None
                if any(n.type in _IMPORT_TYPES for n in iterate_ancestors(node))
                else self._resolve_pattern(file, node)
            )
        if role == "export_specifier.alias" or (node.type in _MEMBER_TYPES and is_exported_property(node)):
            return Variable(file.path)
        if node.type in _MEMBER_TYPES or role == "method_invocation.name":
            is_key = role in ("pair.key", "pair_pattern.key", "jsx_attribute.None")
            return None if is_key else Member(self._find_enclosing_class(node) or "")
        if role == "literal_element.None" and node.next_sibling is None and node.parent:
            following = node.parent.next_sibling
            if following and following.type == ":":
                return None  # a key in a Go composite literal
        return self.resolve_variable(file, node, name)

    def resolve_variable(self, file: ParsedFile, node: Node, name: str) -> Symbol | None:
        scope, bindings = file.find_bindings(node, name)
        if scope.type in CLASS_TYPES:
            return Member(get_class_name(scope))
        if scope == file.root:
            return self._resolve_export(file.path, name, frozenset())
        modules = (self.find_imported_module(file, binding) for binding in bindings)
        if (module := next((module for module in modules if module is not None), None)) is not None:
            return self._resolve_export(module, name, frozenset())
        return Variable(file.path, scope)

    def _resolve_pattern(self, file: ParsedFile, node: Node) -> Symbol | None:
        """Resolve a part of a dotted name in a `case` pattern."""
        previous = node.prev_named_sibling
        if previous:
            return self._resolve_attribute(file, previous, get_text(node))
        return self.resolve_variable(file, node, get_text(node))

    def _resolve_export(self, path: str, name: str, visited: frozenset[str]) -> Symbol | None:
        """Resolve the top-level `name` of the file at `path`."""
        if not (file := self.files.get(path)) or path in visited:
            return None
        _, bindings = file.find_bindings(file.root, name)
        if file.language == "go":
            return Variable(posixpath.dirname(path))
        if file.language not in ("python", "javascript"):
            is_private = any(
                (file.language == "rust" and n.type == "function_item" and not get_text(n).startswith("pub"))
                or (n.type in ("function_definition", "declaration") and get_text(n).startswith("static"))
                for binding in bindings
                for n in iterate_ancestors(binding)
            )
            return Variable(path if is_private else f"<{file.language}>")
        reexports = [n for n in file.find_identifiers(name) if get_role(n) == "export_specifier.name"]
        modules = [self.find_imported_module(file, node) for node in bindings or reexports]
        if None in modules or (not modules and name in file.text and self._assigns_export(file, name)):
            return Variable(path)
        origins = [*filter(None, modules)] if modules else self._list_wildcard_imports(file)
        return next(filter(None, (self._resolve_export(o, name, visited | {path}) for o in origins)), None)

    def _assigns_export(self, file: ParsedFile, name: str) -> bool:
        identifiers = file.find_identifiers(name)
        return any(get_text(get_receiver(n)) in _EXPORTS or is_exported_property(n) for n in identifiers)

    def _list_wildcard_imports(self, file: ParsedFile) -> Iterator[str]:
        for statement in file.root.children:
            if statement.type in _IMPORT_TYPES and any(
                n.type in ("wildcard_import", "*") for n in statement.children
            ):
                yield self._resolve_statement(file, statement)

    def _resolve_statement(self, file: ParsedFile, statement: Node) -> str:
        """Return the path that an import statement reads from, or "" if it is outside the project."""
        if module := statement.child_by_field_name("module_name"):
            return self._modules.resolve_python_file(get_text(module), file.path) or ""
        return (
            self._modules.resolve_script(get_text(statement.child_by_field_name("source"))[1:-1], file.path)
            or ""
        )

    def find_imported_module(self, file: ParsedFile, node: Node) -> str | None:
        """Return the source module if `node` is an imported name: a path, or "" for an external one."""
        role, ancestors = get_role(node), [*iterate_ancestors(node)][:4]
        statement = next((ancestor for ancestor in ancestors if ancestor.type in _IMPORT_TYPES), None)
        if statement and statement.type == "import_from_statement":
            is_name = role.startswith("dotted_name") and get_role(ancestors[0]).endswith(".name")
            return self._resolve_statement(file, statement) if is_name else None
        if statement and role in ("import_specifier.name", "export_specifier.name"):
            return (
                self._resolve_statement(file, statement) if statement.child_by_field_name("source") else None
            )
        if node.type == "shorthand_property_identifier_pattern" or role == "pair_pattern.key":
            declarator = next((n for n in ancestors[:3] if n.type == "variable_declarator"), None)
            if declarator and (value := declarator.child_by_field_name("value")):
                return self._find_module(file, value)
        return None

    def _find_module(self, file: ParsedFile, expression: Node) -> str | None:
        """Return the path of the module that `expression` evaluates to, "" if external, or None."""
        text = get_text(expression)
        if match := _REQUIRE.fullmatch(text):
            return self._modules.resolve_script(match[1], file.path) or ""
        if text in _EXPORTS and file.language == "javascript":
            return file.path
        if not re.fullmatch(r"[\w$.]+", text):
            return None
        first, *attributes = text.split(".")
        _, bindings = file.find_bindings(expression, first)
        if file.language == "go" and not bindings:
            packages = (
                p for p in self.files if f"/{posixpath.dirname(p)}".endswith(f"/{text}") and p.endswith(".go")
            )
            return next(packages, "") if f'{text}"' in file.text else None
        for binding in bindings[:1]:
            statement = next((n for n in iterate_ancestors(binding) if n.type in _IMPORT_TYPES[:2]), None)
            if statement and file.language == "python":
                return self._find_python_module(file, statement, binding, attributes)
            if statement and get_role(binding).startswith("namespace_import") and not attributes:
                return self._resolve_statement(file, statement)
            value = binding.parent.child_by_field_name("value") if binding.parent else None
            if value and _REQUIRE.fullmatch(get_text(value)) and not attributes:
                return self._find_module(file, value)
        return None

    def _find_python_module(
        self, file: ParsedFile, statement: Node, binding: Node, attributes: list[str]
    ) -> str | None:
        is_alias = binding.parent and binding.parent.type == "aliased_import"
        name = get_text(binding.prev_named_sibling if is_alias else binding)
        package = get_text(statement.child_by_field_name("module_name"))
        specifier = ".".join([package + "." * bool(package.strip(".")) + name, *attributes])
        if path := self._modules.resolve_python_file(specifier, file.path):
            return path
        return "" if self._modules.resolve_python(package or name, file.path) is None else None

    def _resolve_attribute(self, file: ParsedFile, receiver: Node, name: str) -> Symbol | None:
        if (module := self._find_module(file, receiver)) is not None:
            return self._resolve_export(module, name, frozenset())
        if get_text(receiver) in ("self", "cls", "this", "super", "super()"):
            return Member(self._find_enclosing_class(receiver))
        expressions = {get_text(receiver)}
        _, bindings = file.find_bindings(receiver, get_text(receiver))
        if declarations := [
            b.parent for b in bindings if b.parent and get_role(b) != "class_definition.name"
        ]:
            fields = ("type", "right", "value")
            values = (
                next(filter(None, map(node.child_by_field_name, fields)), None) for node in declarations
            )
            expressions = {get_text(value) or get_text(receiver) for value in values}
        pattern = r"[:&* ]*(?:new )?(?:\w+\.)*([A-Z]\w*)(?:\([^()]*\)|\{[^{}]*\})?"
        match = re.fullmatch(pattern, expressions.pop()) if len(expressions) == 1 else None
        return Member(match[1] if match else None)

    def _find_enclosing_class(self, node: Node) -> str | None:
        for ancestor in iterate_ancestors(node):
            if ancestor.type in CLASS_TYPES or ancestor.type in ("type_spec", "struct_item"):
                return get_class_name(ancestor)
            if receiver := ancestor.child_by_field_name("receiver"):  # a Go method
                return str(re.findall(r"\w+", get_text(receiver).partition("[")[0])[-1])
        return None
