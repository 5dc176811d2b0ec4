"""Find the definition of a symbol and all references to it."""

import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from tree_sitter import Node

from deskmate.refactoring.scopes import (
    CLASS_TYPES,
    ParsedFile,
    get_receiver,
    get_role,
    get_text,
    is_binding,
    iterate_ancestors,
)
from deskmate.refactoring.symbols import (
    Member,
    Symbol,
    SymbolResolver,
    Variable,
    get_class_name,
)
from deskmate.refactoring.text_edits import RefactoringError

_BUILTIN_MEMBERS = frozenset(name for kind in (str, list, dict, set, io.StringIO, Path) for name in dir(kind))


class ReferenceSearch:
    def __init__(self, texts: Mapping[str, str], path: str, name: str, lines: range | None = None) -> None:
        qualifier, _, self.name = name.rpartition(".")
        self.resolver = SymbolResolver(texts)
        self.unverified: list[str] = []  # "path:line" of each member access whose receiver's class is unknown
        if not (file := self.resolver.files.get(path)):
            raise RefactoringError(f"There is no parser for `{path}`, so references cannot be resolved.")
        nodes = file.find_identifiers(self.name) if self.name else []
        if lines is None:
            nodes = self._select_definitions(file, nodes, qualifier.rpartition(".")[2])
        else:
            nodes = [node for node in nodes if node.start_point.row + 1 in lines]
        self.definition = min(nodes, key=lambda n: (n.start_point.row, not is_binding(n)), default=file.root)
        symbol = self.resolver.resolve(file, self.definition) if nodes else None
        if symbol is None:
            raise RefactoringError(f"`{name}` in `{path}` is not a symbol that the project defines.")
        self.symbol: Symbol = symbol
        self._path = path
        self._files = [other for other in self.resolver.files.values() if other.language == file.language]

    def find_references(self) -> dict[str, list[Node]]:
        files = [file for file in self._files if self.name in file.text]
        occurrences = [
            (f, n, self.resolver.resolve(f, n)) for f in files for n in f.find_identifiers(self.name)
        ]
        if isinstance(self.symbol, Member):
            matches = [*self._select_members(occurrences, self.symbol)]
        else:
            matches = [(file, node) for file, node, symbol in occurrences if symbol == self.symbol]
            matches += [
                (file, node)
                for file in files
                for node in file.find_name_strings(self.name)
                if get_text(node) == self.name
                and self.resolver.resolve_variable(file, node, self.name) == self.symbol
            ]
            matches += [
                (file, node) for file, node, _ in occurrences if self._is_keyword_argument(file, node)
            ]
        references: dict[str, list[Node]] = {}
        for file, node in matches:
            references.setdefault(file.path, []).append(node)
        return references

    def _select_definitions(self, file: ParsedFile, nodes: list[Node], qualifier: str) -> list[Node]:
        """Return the occurrences of the one symbol meant: a global, else a member, else a local."""
        occurrences: dict[Symbol, list[Node]] = {}
        for node in nodes:
            symbol = self.resolver.resolve(file, node)
            owners = {get_class_name(scope) for scope in file.list_scopes(node)}
            owners = {symbol.class_name or ""} if isinstance(symbol, Member) else owners
            if symbol and symbol != Member(None) and (not qualifier or qualifier in owners):
                occurrences.setdefault(symbol, []).append(node)
        ranks = {
            s: 1 if isinstance(s, Member) else 2 if s.scope else 3 * bool(qualifier) for s in occurrences
        }
        best = [symbol for symbol in ranks if ranks[symbol] == min(ranks.values())]
        if len(best) > 1:
            lines = ", ".join(str(occurrences[symbol][0].start_point.row + 1) for symbol in best)
            raise RefactoringError(
                f"`{file.path}` has several symbols called `{self.name}`, on lines {lines}."
            )
        nodes = occurrences[best[0]] if best else []
        return [*filter(is_binding, nodes)] or nodes

    def _is_keyword_argument(self, file: ParsedFile, node: Node) -> bool:
        """Return whether `node` passes the renamed parameter in a call of its function."""
        function = self.symbol.scope if isinstance(self.symbol, Variable) else None
        if not function or get_role(node) != "keyword_argument.name":
            return False
        owner = self.resolver.files[self._path]
        parameters, name = map(function.child_by_field_name, ("parameters", "name"))
        _, bindings = owner.find_bindings(self.definition, self.name)
        if not name or not any(n == parameters for binding in bindings for n in iterate_ancestors(binding)):
            return False
        if get_text(name) == "__init__":
            name = owner.list_scopes(name)[0].child_by_field_name("name") or name
        callee = [*iterate_ancestors(node)][2].child_by_field_name("function")
        callee = callee and (callee.child_by_field_name("attribute") or callee)
        if not callee or get_text(callee) != get_text(name):
            return False
        actual, expected = self.resolver.resolve(file, callee), self.resolver.resolve(owner, name)
        if actual == Member(None) and isinstance(expected, Member):
            self.unverified.append(f"{file.path}:{node.start_point.row + 1}")
            return True
        return actual == expected

    def _select_members(
        self, occurrences: list[tuple[ParsedFile, Node, Symbol | None]], member: Member
    ) -> Iterator[tuple[ParsedFile, Node]]:
        members = [(file, node, symbol) for file, node, symbol in occurrences if isinstance(symbol, Member)]
        owners = {symbol.class_name for _, _, symbol in members} - {None}
        family = self._find_related_classes(member.class_name, owners)
        is_ambiguous = bool(owners - family) or self.name in _BUILTIN_MEMBERS
        for file, node, symbol in members:
            if symbol.class_name is None and get_receiver(node):
                location = f"{file.path}:{node.start_point.row + 1}"
                if is_ambiguous:
                    raise RefactoringError(
                        f"Several classes have `{self.name}`; the receiver at `{location}` is ambiguous."
                    )
                self.unverified.append(location)
                yield file, node
            elif symbol.class_name in family:
                yield file, node

    def _find_related_classes(self, class_name: str | None, owners: set[str | None]) -> set[str | None]:
        """Return the class, its bases that have the member, and all their subclasses."""
        family, pending = {class_name}, [class_name]
        for name in filter(None, pending):
            for file in self._files:
                for node in file.find_identifiers(name):
                    definition = next((n for n in iterate_ancestors(node) if n.type in CLASS_TYPES), None)
                    body = definition and definition.child_by_field_name("body")
                    if definition and body and node.start_byte < body.start_byte:
                        header = (definition.text or b"")[: body.start_byte - definition.start_byte].decode()
                        related = {
                            get_class_name(definition),
                            *owners.intersection(re.findall(r"\w+", header)),
                        }
                        pending += related - family
                        family |= related
        return family
