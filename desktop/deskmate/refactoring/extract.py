"""Move a top-level definition to another Python, JavaScript or TypeScript module."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from keyword import iskeyword

from tree_sitter import Node

from deskmate.refactoring.modules import ModuleResolver, get_stem
from deskmate.refactoring.move import format_relative_path, move_file
from deskmate.refactoring.scopes import (
    ParsedFile,
    get_role,
    get_text,
    iterate_ancestors,
    iterate_nodes,
    list_children,
)
from deskmate.refactoring.statements import (
    copy_import,
    find_global_bindings,
    find_global_uses,
    find_import,
    find_importers,
    get_import_item,
    get_line_span,
    is_accessed_indirectly,
    is_import,
    remove_nodes,
    remove_unused_imports,
)
from deskmate.refactoring.symbols import SymbolResolver
from deskmate.refactoring.text_edits import FileTexts, RefactoringError, TextEdit, apply_text_edits
from deskmate.syntax.check import find_syntax_error
from deskmate.syntax.imports import DIRECTIVE, insert_imports

_ALWAYS_COPIED = re.compile(rf"{DIRECTIVE.pattern}|from \S+ import \*")
_FOOTER = re.compile(r"if __name__|module\.exports\b")
_WRITES = (
    "global_statement",
    "assignment_expression.left",
    "augmented_assignment_expression.left",
    "update_expr",
)


def move_definition(texts: Mapping[str, str], path: str, name: str, new_path: str) -> FileTexts:
    languages = {ParsedFile(each, "").language for each in (path, new_path)}
    if path not in texts or path == new_path or languages not in ({"python"}, {"javascript"}):
        raise RefactoringError(
            f"`{path}` and `{new_path}` must be two Python files, or two JavaScript or TypeScript files."
        )
    for each in (path, new_path):
        if error := find_syntax_error(each, texts.get(each, "").encode()):
            raise RefactoringError(f"`{each}` has a syntax error: {error}.")
    changed = _DefinitionMove({new_path: "", **texts}, path, name, new_path).build_texts()
    for each, text in changed.items():
        if find_syntax_error(each, text.encode()) and not find_syntax_error(
            each, texts.get(each, "").encode()
        ):
            raise RefactoringError(f"Moving `{name}` would cause a syntax error in `{each}`.")
    return changed


class _Module:
    """The top-level statements of a file, and the global names that each one binds and uses."""

    def __init__(self, file: ParsedFile) -> None:
        self.file = file
        self.bindings = {node: find_global_bindings(file, node) for node in list_children(file.root)}
        self.names = {name for bindings in self.bindings.values() for name in bindings}
        self.find_users = cache(self._find_users)

    def list_uses(self, statements: Iterable[Node]) -> set[str]:
        statements = {*statements}
        words = {word for statement in statements for word in re.findall(r"[\w$]+", get_text(statement))}
        return {name for name in words & self.names if statements & self.find_users(name)}

    def list_names(self, statements: Iterable[Node]) -> list[str]:
        return [*dict.fromkeys(name for statement in statements for name in self.bindings[statement])]

    def is_imported(self, statement: Node) -> bool:
        """Return whether `statement` is an import, or a block of them such as `if TYPE_CHECKING:`."""
        return is_import(statement) or any(map(find_import, self.bindings[statement].values()))

    def collect_dependencies(self, statements: list[Node], accepts: Callable[[Node], bool]) -> list[Node]:
        """Return `statements` and the accepted statements that they use transitively, in source order."""
        names = self.list_uses(statements).union(self.list_names(statements))
        extended = [
            n for n, bound in self.bindings.items() if n in statements or (names & {*bound} and accepts(n))
        ]
        return extended if len(extended) == len(statements) else self.collect_dependencies(extended, accepts)

    def _find_users(self, name: str) -> set[Node]:
        return {[*iterate_ancestors(node)][-2] for node in find_global_uses(self.file, name)}


class _DefinitionMove:
    def __init__(self, texts: Mapping[str, str], path: str, name: str, new_path: str) -> None:
        self._texts, self._name, self._path, self._new_path = texts, name, path, new_path
        self._resolver, self._modules = SymbolResolver(texts), ModuleResolver(texts)
        self._source, self._target = (
            _Module(self._resolver.files[path]),
            _Module(self._resolver.files[new_path]),
        )
        self._is_python = self._source.file.language == "python"
        self._is_commonjs = (
            not self._is_python
            and not re.search(r"\.(mjs|[cm]?tsx?)$", path)
            and not any(
                node.type in ("import_statement", "export_statement") for node in self._source.bindings
            )
        )
        self._moved = self._select_statements()
        self._names = self._source.list_names(self._moved)
        self._retained = [name for name in self._names if self._is_retained(name, self._moved)]

    def build_texts(self) -> dict[str, str]:
        importers: dict[str, dict[Node, list[Node]]] = {
            self._new_path: {}
        }  # list items by path and statement
        for name in self._names:
            for file, node in find_importers(self._resolver, self._path, name):
                statement = find_import(node) or node
                importers.setdefault(file.path, {}).setdefault(statement, []).append(get_import_item(node))
        target = self._build_target(
            [item for items in importers.pop(self._new_path).values() for item in items]
        )
        source = self._build_source()
        if self._path in self._list_imported_paths(ParsedFile(self._new_path, target)) and (
            self._new_path in self._list_imported_paths(ParsedFile(self._path, source))
        ):
            raise RefactoringError(f"`{self._path}` and `{self._new_path}` would import each other.")
        changed = {path: self._update_importer(path, statements) for path, statements in importers.items()}
        return {self._new_path: target, self._path: source} | changed

    def _select_statements(self) -> list[Node]:
        """Private dependencies move along. So do all others if importing them would form a cycle."""
        source = self._source
        own = [n for n, names in source.bindings.items() if self._name in names and not source.is_imported(n)]
        if not own:
            raise RefactoringError(f"`{self._path}` has no top-level definition of `{self._name}`.")
        closure = source.collect_dependencies(own, lambda node: not source.is_imported(node))
        private = source.collect_dependencies(
            own, lambda node: node in closure and all(name[0] == "_" for name in source.bindings[node])
        )
        reachable = [self._path]
        for path in reachable if self._texts[self._new_path] else ():
            reachable += self._list_imported_paths(self._resolver.files[path]).difference(reachable)
        for moved in (private, own) if self._is_python and self._new_path not in reachable else ():
            if not any(self._is_retained(name, moved) for name in source.list_names(moved)):
                return self._check_not_reassigned(moved)
        return self._check_not_reassigned(closure)

    def _check_not_reassigned(self, moved: list[Node]) -> list[Node]:
        """An import copies a variable's value, so two modules cannot share a variable that is reassigned."""
        source = self._source
        for name in source.list_uses(moved).union(source.list_names(moved)):
            statements = source.find_users(name) | {
                n for n, names in source.bindings.items() if name in names
            }
            is_written = any(
                get_role(node).startswith(_WRITES) for node in find_global_uses(source.file, name)
            )
            if is_written and not statements.issubset(moved):
                raise RefactoringError(f"`{name}` is reassigned, and both modules would use it.")
        return moved

    def _is_retained(self, name: str, moved: list[Node]) -> bool:
        """Return whether the old module must still provide `name`."""
        if self._source.find_users(name).difference(moved) or self._get_export_keyword(name):
            return True
        is_package_api = self._path.endswith("__init__.py") and (name == self._name or name[0] != "_")
        return is_package_api or is_accessed_indirectly(self._resolver, self._path, name)

    def _get_export_keyword(self, name: str) -> str:
        texts = (get_text(node) for node, names in self._source.bindings.items() if name in names)
        return next((match[0] for text in texts if (match := re.match(r"export (default )?", text))), "")

    def _build_source(self) -> str:
        file, imports, exports = self._source.file, [], []
        used = [name for name in self._retained if self._source.find_users(name).difference(self._moved)]
        for name in self._retained:
            keyword = self._get_export_keyword(name)
            if self._is_python and name not in used:
                imports.append(f"{name} as {name}")  # linters take this form for an intended re-export
            elif name in used or "default" in keyword:
                imports.append(self._format_item(name))
            if keyword == "export ":
                exports.append(self._format_item(name))
        specifier = self._format_specifier(self._new_path, file)
        statements = [self._format_import(imports, specifier)] if imports else []
        statements += [f"export {{ {', '.join(exports)} }} from {self._quote(specifier)};"] if exports else []
        statements += [
            f"export default {n};" for n in self._retained if "default" in self._get_export_keyword(n)
        ]
        text = apply_text_edits(file.text, remove_nodes(file, self._moved))
        text = remove_unused_imports(self._resolver, self._path, text)
        return insert_imports(self._path, text, statements)

    def _build_target(self, obsolete_items: list[Node]) -> str:
        if aliased := [text for text in map(get_text, obsolete_items) if text not in self._names]:
            raise RefactoringError(f"`{self._new_path}` imports `{aliased[0]}`. Remove the alias first.")
        text = apply_text_edits(self._target.file.text, remove_nodes(self._target.file, obsolete_items))
        target = _Module(ParsedFile(self._new_path, text))
        for name in target.names.intersection(self._names):
            raise RefactoringError(f"`{self._new_path}` already has something called `{name}`.")
        imports = [*self._generate_imports(target)]
        exported = [name for name in self._names if name == self._name or name in self._retained]
        gap = "\n\n\n" if self._is_python else "\n\n"
        body = self._rebase_imports(self._format_body(exported, gap))
        # Top-level code of the target may use the definition, which may in turn use the target's.
        users = {statement for name in self._names for statement in target.find_users(name)}
        needed = self._source.list_uses(self._moved)
        following = None
        for node, names in target.bindings.items():
            if needed.intersection(names) or is_import(node):
                following = None
            elif not following and (
                _FOOTER.match(get_text(node)) or (node in users and "__all__" not in names)
            ):
                following = node
        offset = get_line_span(target.file, following)[0] if following else len(target.file.data)
        parts = (target.file.data[:offset].decode(), body, target.file.data[offset:].decode())
        text = gap.join(part.strip("\n") for part in parts if part.strip()) + "\n"
        text = _add_commonjs_exports(text, exported) if self._is_commonjs else text
        return insert_imports(self._new_path, text, imports)

    def _format_body(self, exported: list[str], gap: str) -> str:
        file, body, previous_stop = self._source.file, "", 0
        for statement in self._moved:
            start, stop = get_line_span(file, statement)
            code = file.data[statement.start_byte : stop].decode().rstrip("\n")
            if (
                not self._is_python
                and not self._is_commonjs
                and {*exported} & {*self._source.bindings[statement]}
            ):
                code = "export " + re.sub(r"^export (default )?", "", code)
            body += (
                ("\n" if start == previous_stop else gap)
                + file.data[start : statement.start_byte].decode()
                + code
            )
            previous_stop = stop
        return body.lstrip("\n")

    def _generate_imports(self, target: _Module) -> Iterator[str]:
        """Yield the import statements that the moved code needs and `target` lacks."""
        source = self._source
        statements = source.collect_dependencies(self._moved, source.is_imported)
        needed = source.list_uses(statements).difference(self._names)
        for statement, bindings in source.bindings.items():
            names = [
                name for name in bindings if name in needed and self._is_missing(name, bindings[name], target)
            ]
            if not names and (
                not _ALWAYS_COPIED.match(get_text(statement)) or get_text(statement) in target.file.text
            ):
                continue
            if is_import(statement):
                items = [get_import_item(bindings[name]) for name in names]
                yield self._rebase_imports(copy_import(source.file, statement, items))
            elif source.is_imported(statement) or not names:
                yield self._rebase_imports(get_text(statement))
        local = source.list_names(node for node in source.bindings if not source.is_imported(node))
        binding_by_name = {
            name: node for bindings in source.bindings.values() for name, node in bindings.items()
        }
        if shared := [n for n in local if n in needed and self._is_missing(n, binding_by_name[n], target)]:
            yield self._format_import(shared, self._format_specifier(self._path, target.file))

    def _is_missing(self, name: str, binding: Node, target: _Module) -> bool:
        """Return whether `target` lacks `name`. Raise if it means something else there."""
        existing = next((names[name] for names in target.bindings.values() if name in names), None)
        if existing is None:
            return True
        pairs = ((self._source.file, binding), (target.file, existing))
        symbols = {self._resolver.resolve_variable(file, file.root, name) for file, _ in pairs}
        origins = [self._describe_import(file, node) for file, node in pairs]
        if origins[0] and origins[0] == origins[1]:
            return False
        if len(symbols) == 1 and None not in symbols:
            return False
        if self._is_python and all(re.fullmatch(rf"import {name}(\.[\w.]+)?", origin) for origin in origins):
            return True  # `import a.b` beside `import a`
        raise RefactoringError(f"`{self._new_path}` already has something else called `{name}`.")

    def _describe_import(self, file: ParsedFile, binding: Node) -> str:
        statement = find_import(binding)
        text = copy_import(file, statement, [get_import_item(binding)]) if statement else ""
        text = self._rebase_imports(text) if file.path == self._path else text
        return " ".join(text.replace("'", '"').removesuffix(";").split())

    def _rebase_imports(self, code: str) -> str:
        """Return `code` from the old module with its import specifiers adjusted to the new module."""
        old, new = (
            posixpath.join(posixpath.dirname(path), f"_{side}_module_{posixpath.splitext(self._path)[1]}")
            for side, path in (("old", self._path), ("new", self._new_path))
        )
        return move_file(dict.fromkeys(self._texts, "") | {old: code}, old, new)[new] or ""

    def _update_importer(self, path: str, statements: Mapping[Node, list[Node]]) -> str:
        file, edits = self._resolver.files[path], []
        for statement, items in statements.items():
            old_specifier = _find_specifier(statement)
            specifier = self._format_specifier(self._new_path, file, old_specifier)
            text = copy_import(file, statement, items)
            pattern = (
                rf"""(?<=from ){re.escape(old_specifier)}(?= )|(?<=["']){re.escape(old_specifier)}(?=["'])"""
            )
            text = re.sub(pattern, lambda _: specifier, text, count=1)  # noqa: B023
            removals = remove_nodes(file, items)
            if any(edit.start <= statement.start_byte for edit in removals):
                edits.append(TextEdit(statement.start_byte, statement.end_byte, text))
            else:
                indent = file.data[: statement.start_byte].rpartition(b"\n")[2].decode()
                separator = "; " if indent.strip() else f"\n{indent}"
                edits += [*removals, TextEdit(statement.start_byte, statement.start_byte, text + separator)]
        return apply_text_edits(file.text, edits)

    def _list_imported_paths(self, file: ParsedFile) -> set[str]:
        specifiers = []
        for statement in filter(is_import, file.root.children):
            specifiers.append(specifier := _find_specifier(statement))
            prefix = specifier + "." * bool(specifier.strip("."))  # `from package import module`
            specifiers += [
                prefix + get_text(n).partition(" ")[0] for n in statement.children_by_field_name("name")
            ]
        resolve = self._modules.resolve_python_file if self._is_python else self._modules.resolve_script
        return {
            path for each in specifiers if (path := resolve(each, file.path)) and path in self._resolver.files
        }

    def _format_specifier(self, path: str, importer: ParsedFile, example: str = "") -> str:
        """Return the specifier of `path` in `importer`, in the style of `example` or of the old module."""
        if self._is_python:
            stem = get_stem(path).removesuffix("/__init__")
            specifier = self._modules.format_python(stem, importer.path, prefer_relative=False)
            if not all(part.isidentifier() and not iskeyword(part) for part in specifier.split(".")):
                raise RefactoringError(f"`{path}` is not a valid module path.")
            has_absolute = f"from {specifier.partition('.')[0]}." in self._texts[self._path]
            is_relative = example.startswith(".") if example else not has_absolute
            return self._modules.format_python(stem, importer.path, prefer_relative=is_relative)
        stem, suffix = posixpath.splitext(format_relative_path(path, importer.path))
        texts = (f'from "{example}"' * bool(example), self._texts[self._path], *self._texts.values())
        matches = (
            re.search(r"""(?:from |require\()["']\.\.?/.*?(\.[cm]?[jt]sx?)?["']""", text) for text in texts
        )
        match = next(filter(None, matches), None)
        has_suffix = match[1] if match else not self._is_commonjs and "ts" not in suffix
        if not has_suffix and suffix in (".js", ".jsx", ".ts", ".tsx"):
            return stem
        return stem + (suffix if "ts" in str(has_suffix) else suffix.replace("tsx", "js").replace("ts", "js"))

    def _format_item(self, name: str) -> str:
        bindings = [names[name] for names in self._source.bindings.values() if name in names]
        is_type = all(get_role(node).startswith(("interface_", "type_alias_de")) for node in bindings)
        return f"type {name}" if is_type and not self._is_python else name

    def _format_import(self, names: list[str], specifier: str) -> str:
        if self._is_python:
            return f"from {specifier} import {', '.join(names)}"
        if self._is_commonjs:
            return f"const {{ {', '.join(names)} }} = require({self._quote(specifier)});"
        return f"import {{ {', '.join(names)} }} from {self._quote(specifier)};"

    def _quote(self, specifier: str) -> str:
        text = self._texts[self._path]
        return f"'{specifier}'" if text.count("'") > text.count('"') else f'"{specifier}"'


def _find_specifier(statement: Node) -> str:
    if module := statement.child_by_field_name("module_name") or statement.child_by_field_name("name"):
        return get_text(module).partition(" ")[0]
    return next((get_text(node) for node in iterate_nodes(statement) if node.type == "string_fragment"), "")


def _add_commonjs_exports(text: str, names: list[str]) -> str:
    if "exports" not in text:
        return f"{text}\nmodule.exports = {{ {', '.join(names)} }};\n"
    if match := re.search(r"(?m)^module\.exports = \{(\s*)(?=[\w$])", text):
        return (
            text[: match.end()] + "".join(f"{name},{match[1] or ' '}" for name in names) + text[match.end() :]
        )
    return text + "".join(f"module.exports.{name} = {name};\n" for name in names)
