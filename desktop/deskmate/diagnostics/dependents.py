"""Find the Python files that a change to other files can break."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import PurePosixPath

from deskmate.diagnostics.diagnostic import ProjectFiles, TextReader
from deskmate.syntax.parsers import get_parser_language

MAX_DEPENDENTS = 100
_LABEL = "<diagnostics>"


def parse_python(text: str) -> ast.Module:
    """Return an empty module if `text` does not parse."""
    warnings.filterwarnings("ignore", module=_LABEL)  # `catch_warnings` is not thread-safe
    try:
        return ast.parse(text, _LABEL)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return ast.Module()


def get_module_stem(path: str) -> str:
    """Return the last component of the name of the module at `path`."""
    return PurePosixPath(path.removesuffix("/__init__.py")).stem


def find_dependents(
    workspace: ProjectFiles, paths: Sequence[str], read_old: TextReader, read_new: TextReader
) -> list[str]:
    """Return the files that mention a name whose interface `paths` change or remove."""
    names: set[str] = set()
    modules = {path: get_module_stem(path) for path in paths}
    for path in paths:
        old, new = _get_interface(read_old(path) or ""), _get_interface(read_new(path) or "")
        names.update(name for _, name, _ in old - new)
        if read_new(path) is None:
            names.add(modules[path])
    if not names:
        return []
    words, stems = [name.encode() for name in names], [name.encode() for name in modules.values()]
    ranking = [
        (not any(stem in data for stem in stems), path)
        for path, data in read_sources(workspace, paths)
        if any(word in data and re.search(re.escape(word) + rb"\b", data) for word in words)
    ]
    return [path for _, path in sorted(ranking)[:MAX_DEPENDENTS] if read_new(path)]


def read_sources(workspace: ProjectFiles, excluded: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the Python files without decoding them or scanning for secrets. Use the bytes only to search."""
    states = workspace.revision.states
    for path in workspace.files():
        if get_parser_language(path) == "python" and path not in excluded:
            with suppress(OSError):
                state = states.get(path)
                yield path, state.data if state else (workspace.project.root / path).read_bytes()


@lru_cache(maxsize=8)  # the old text is the same for each candidate
def _get_interface(text: str) -> frozenset[tuple[str, str, str]]:
    return frozenset(_list_interface(parse_python(text)))


def _list_interface(parent: ast.AST, owner: str = "") -> Iterator[tuple[str, str, str]]:
    """Yield (class, name, signature) for each name that other files can use."""
    for node in ast.iter_child_nodes(parent):
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                yield owner, node.name, _format_nodes(node.args, node.returns, *node.decorator_list)
                for child in _list_statements(node) if owner else ():
                    for target in getattr(child, "targets", None) or [getattr(child, "target", None)]:
                        if isinstance(target, ast.Attribute):
                            yield owner, target.attr, ""
            case ast.ClassDef():
                members = set(_list_interface(node, node.name))
                # Special methods and dataclass fields are used through the name of the class.
                special = sorted(member for member in members if member[1].startswith("__"))
                fields = [child.target for child in node.body if isinstance(child, ast.AnnAssign)]
                yield (
                    owner,
                    node.name,
                    f"{_format_nodes(*node.bases, *node.decorator_list, *fields)}{special}",
                )
                yield from members
            case ast.alias():
                yield owner, node.asname or node.name.partition(".")[0], node.name
            case ast.Name(ctx=ast.Store()):
                yield owner, node.id, ""
            case _:
                yield from _list_interface(node, owner)


def _list_statements(parent: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but much faster, since expressions are skipped."""
    yield parent
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(parent, field, ()):
            yield from _list_statements(child)


def _format_nodes(*nodes: ast.AST | None) -> str:
    return " ".join(ast.dump(node) for node in nodes if node)
