"""Move a file and update the Python, JavaScript and TypeScript imports that the move would break."""

import ast
import posixpath
import re
import warnings
from collections.abc import Iterator, Mapping
from itertools import accumulate
from keyword import iskeyword

from deskmate.refactoring.modules import ModuleResolver, get_stem
from deskmate.refactoring.scopes import ParsedFile, get_role, get_text
from deskmate.refactoring.text_edits import FileTexts, RefactoringError, TextEdit, apply_text_edits

_PARSER_LABEL = "<move>"
_SCRIPT_LOADERS = ("require", "import", "require.resolve", "jest.mock", "vi.mock")
_PYTHON_LOADERS = ("import_module", "patch")


def move_file(texts: Mapping[str, str], old_path: str, new_path: str) -> FileTexts:
    if old_path not in texts or new_path in texts:
        raise RefactoringError(
            f"`{new_path}` already exists." if old_path in texts else f"There is no `{old_path}`."
        )
    move = _Move(texts, old_path, new_path)
    changed: dict[str, str | None] = {old_path: None, new_path: texts[old_path]}
    for path, text in texts.items():
        if path != old_path and not move.may_be_imported_by(text):
            continue
        file, edits = ParsedFile(path, text), []
        if file.language == "python" and old_path.endswith(".py"):
            edits = [*_PythonImports(move, path, text).generate_edits()]
        elif file.language == "javascript":
            edits = [*_generate_script_edits(move, file)]
        if (result := apply_text_edits(text, edits)) != text:
            changed[move.map_path(path)] = result
    return changed


def format_relative_path(target: str, importer: str) -> str:
    path = posixpath.relpath(f"/{target}", f"/{posixpath.dirname(importer)}")
    return path if path.startswith("../") else f"./{path}"


class _Move:
    def __init__(self, texts: Mapping[str, str], old_path: str, new_path: str) -> None:
        if posixpath.basename(old_path) == "__init__.py" and texts[old_path].strip():
            raise RefactoringError(f"Moving `{old_path}` would break the imports of its package.")
        self.old_path, self.new_path = old_path, new_path
        self.old_stem = get_stem(old_path)
        self.new_stem = get_stem(new_path).removesuffix("/__init__")
        self.before = ModuleResolver(texts)
        self.after = ModuleResolver(map(self.map_path, self.before.paths))

    def map_path(self, path: str) -> str:
        return self.new_path if path == self.old_path else path

    def may_be_imported_by(self, text: str) -> bool:
        return (name := posixpath.basename(self.old_stem)) == "index" or name in text


def _generate_script_edits(move: _Move, file: ParsedFile) -> Iterator[TextEdit]:
    importer = move.map_path(file.path)
    for node in {
        node for prefix in ("'.", '".') for node in file.find_nodes(prefix) if node.type == "string"
    }:
        call = node.parent.parent if node.parent and node.parent.type == "arguments" else None
        is_loaded = call and get_text(call.child_by_field_name("function")) in _SCRIPT_LOADERS
        specifier = get_text(node)[1:-1]
        if not (is_loaded or get_role(node).endswith(".source")) or not re.match(r"\.\.?(/|$)", specifier):
            continue
        target = move.before.resolve_script(specifier, file.path)
        if target and move.after.resolve_script(specifier, importer) == move.map_path(target):
            continue
        path = posixpath.normpath(posixpath.join(posixpath.dirname(file.path), specifier))
        if target == move.old_path:
            suffix = path.removeprefix(move.old_stem) if path.startswith(move.old_stem) else ""
            path = move.new_path if path == target else get_stem(move.new_path) + suffix
        elif importer == file.path:
            continue
        yield TextEdit(node.start_byte + 1, node.end_byte - 1, format_relative_path(path, importer))


class _PythonImports:
    def __init__(self, move: _Move, path: str, text: str) -> None:
        self._move, self._path, self._data = move, path, text.encode()
        self._line_offsets = [0, *accumulate(len(line) + 1 for line in self._data.split(b"\n"))]
        warnings.filterwarnings("ignore", module=_PARSER_LABEL)
        try:
            self._nodes = [*ast.walk(ast.parse(text, _PARSER_LABEL))]
        except SyntaxError as error:
            name = re.escape(posixpath.basename(move.old_stem))
            if path == move.old_path or re.search(rf"(?m)^\s*(from|import) .*\b{name}\b", text):
                raise RefactoringError(f"`{path}` has a syntax error on line {error.lineno}.") from None
            self._nodes = []

    def generate_edits(self) -> Iterator[TextEdit]:
        dotted_imports = {}
        for node in self._nodes:
            if isinstance(node, ast.ImportFrom):
                yield from self._update_from_import(node)
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    if (name := self._map_specifier(alias.name)) == alias.name:
                        continue
                    if alias.asname or "." not in alias.name:
                        yield self._replace(alias, _format_alias(name, alias.asname or alias.name))
                    else:
                        dotted_imports[alias.name] = name
                        yield self._replace(alias, self._format_dotted_import(alias.name, name))
            elif isinstance(node, ast.Call) and node.args:
                yield from self._update_loader_call(node)
        for node in self._nodes if dotted_imports else ():
            if isinstance(node, ast.Attribute) and (new_name := dotted_imports.get(ast.unparse(node))):
                yield self._replace(node, new_name)

    def _format_dotted_import(self, old_name: str, new_name: str) -> str:
        """`import pkg.a` also binds `pkg`, which other expressions may use."""
        (old_root, *_), (new_root, *_) = old_name.split("."), new_name.split(".")
        if old_root == new_root:
            return new_name
        for node in self._nodes:
            is_assigned = (
                isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == new_root
            )
            is_defined = not isinstance(node, ast.alias | ast.keyword) and new_root in (
                getattr(node, "name", None),
                getattr(node, "arg", None),
            )
            if is_assigned or is_defined:
                raise RefactoringError(f"`{self._path}` already has something called `{new_root}`.")
        root_count = sum(isinstance(node, ast.Name) and node.id == old_root for node in self._nodes)
        module_count = sum(isinstance(n, ast.Attribute) and ast.unparse(n) == old_name for n in self._nodes)
        return f"{old_root}, {new_name}" if root_count > module_count else new_name

    def _update_loader_call(self, call: ast.Call) -> Iterator[TextEdit]:
        argument = call.args[0]
        is_loader = getattr(call.func, "attr", getattr(call.func, "id", None)) in _PYTHON_LOADERS
        if is_loader and isinstance(argument, ast.Constant) and isinstance(argument.value, str):
            for name in accumulate(argument.value.split("."), lambda left, right: f"{left}.{right}"):
                if name[:1].isalpha() and self._resolve(name) == self._move.old_stem:
                    start, stop = self._get_span(argument)
                    yield TextEdit(
                        start,
                        stop,
                        self._data[start:stop].decode().replace(name, self._map_specifier(name), 1),
                    )

    def _update_from_import(self, node: ast.ImportFrom) -> Iterator[TextEdit]:
        specifier = "." * node.level + (node.module or "")
        prefix = specifier + "." * bool(node.module)
        moved = [alias for alias in node.names if self._resolve(prefix + alias.name) == self._move.old_stem]
        start, stop = self._get_span(node)
        keyword = "lazy " if self._data.startswith(b"lazy", start) else ""
        statements = [keyword + self._format_import(prefix + a.name, a.asname or a.name) for a in moved]
        indent = self._data[self._line_offsets[node.lineno - 1] : start].decode()
        separator = "; " if indent.strip() else f"\n{indent}"
        if len(moved) == len(node.names):
            yield TextEdit(start, stop, separator.join(statements))
            return
        header = re.compile(rb"(?s)(?:lazy\s+)?from[\s\\]*(.*?)[\s\\]*\bimport\b").match(self._data, start)
        assert header
        if (new_specifier := self._map_specifier(specifier)) != specifier:
            if not new_specifier:
                imports = (
                    keyword + self._format_import(prefix + a.name, a.asname or a.name) for a in node.names
                )
                yield TextEdit(start, stop, separator.join(imports))
                return
            yield TextEdit(*header.span(1), new_specifier)
        if moved:
            yield TextEdit(start, start, separator.join([*statements, ""]))
            yield from (self._remove_alias(node, alias) for alias in moved)

    def _remove_alias(self, node: ast.ImportFrom, alias: ast.alias) -> TextEdit:
        start, stop = self._get_span(alias)
        before = self._data[self._get_span(node)[0] : start]
        if comma := re.compile(rb"\s*,[ \t]*").match(self._data, stop):
            stop = comma.end()
        elif comma := re.search(rb",[ \t]*(\\\n[ \t]*)?\Z", before):
            start -= len(comma[0])
        if self._data[stop : stop + 1] == b"\n" and (line := re.search(rb"(?<!\\)\n[ \t]*\Z", before)):
            start -= len(line[0])
        return TextEdit(start, stop, "")

    def _format_import(self, old_specifier: str, bound_name: str) -> str:
        """Return a statement that binds the module `old_specifier` to `bound_name` after the move."""
        stem = self._resolve(old_specifier)
        if stem is None or not (self._move.before.find_python_file(stem)):
            raise RefactoringError(f"`{old_specifier}` in `{self._path}` cannot be imported after the move.")
        specifier = self._map_specifier(old_specifier)
        if not specifier.strip("."):
            specifier = self._format_specifier(self._move.new_stem, prefer_relative=False)
        name = specifier.rpartition(".")[2]
        package = specifier.removesuffix(name)
        package = package.removesuffix(".") if package.strip(".") else package
        return f"from {package} " * bool(package) + f"import {_format_alias(name, bound_name)}"

    def _map_specifier(self, specifier: str) -> str:
        """Return the specifier that names the same module after the move."""
        if (stem := self._resolve(specifier)) is None:
            return specifier
        stem = self._move.new_stem if stem == self._move.old_stem else stem
        if self._move.after.resolve_python(specifier, self._move.map_path(self._path)) == stem:
            return specifier
        return self._format_specifier(stem, prefer_relative=specifier.startswith("."))

    def _format_specifier(self, stem: str, *, prefer_relative: bool) -> str:
        importer = self._move.map_path(self._path)
        specifier = self._move.after.format_python(stem, importer, prefer_relative=prefer_relative)
        is_valid = all(part.isidentifier() and not iskeyword(part) for part in specifier.split(".") if part)
        if not is_valid or not self._move.new_path.endswith(".py"):
            raise RefactoringError(
                f"`{self._path}` could not import `{stem}`: it is not a valid module path."
            )
        return specifier

    def _resolve(self, specifier: str) -> str | None:
        return self._move.before.resolve_python(specifier, self._path)

    def _get_span(self, node: ast.stmt | ast.expr | ast.alias) -> tuple[int, int]:
        assert node.end_lineno is not None and node.end_col_offset is not None
        start = self._line_offsets[node.lineno - 1] + node.col_offset
        return start, self._line_offsets[node.end_lineno - 1] + node.end_col_offset

    def _replace(self, node: ast.expr | ast.alias, text: str) -> TextEdit:
        return TextEdit(*self._get_span(node), text)


def _format_alias(name: str, bound_name: str) -> str:
    return name if name == bound_name else f"{name} as {bound_name}"
