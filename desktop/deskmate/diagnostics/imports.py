"""Add the imports that undefined Python names unambiguously need."""

import ast
import re
from importlib import import_module
from pathlib import PurePosixPath

from deskmate.diagnostics.dependents import get_module_stem, parse_python
from deskmate.diagnostics.diagnostic import FileTexts
from deskmate.diagnostics.python import run_ruff
from deskmate.syntax.imports import insert_imports
from deskmate.syntax.parsers import get_parser_language

# Standard modules are imported to inspect them, so only those without import side effects are listed.
_MODULES = """abc argparse ast asyncio base64 bisect calendar collections contextlib copy csv dataclasses
datetime decimal difflib enum errno fnmatch fractions functools glob gzip hashlib heapq hmac html inspect io
itertools json logging math numbers operator os pathlib pickle platform pprint queue random re secrets shlex
shutil signal socket sqlite3 statistics string struct subprocess sys tempfile textwrap threading time
tomllib traceback types typing unicodedata unittest uuid warnings weakref zipfile zlib"""
# Modules whose members are usually imported by name, in order of precedence.
_MEMBER_MODULES = """collections.abc collections typing dataclasses functools itertools contextlib pathlib
enum abc datetime decimal fractions math"""


def add_missing_imports(path: str, text: str, project_files: FileTexts) -> str:
    """Return `text` with an import for each undefined name that has one source. Blocking.

    The sources are the top-level definitions in `project_files`, and else the standard library.
    """
    tree = parse_python(text) if get_parser_language(path) == "python" else ast.Module()
    if not tree.body:
        return text
    errors = run_ruff(["F821"], f"--stdin-filename={PurePosixPath(path).name}", stdin=text)
    names = {error["message"].split("`")[1] for error in errors if error["code"] == "F821"}
    # A name that the file binds in another scope is a scoping error, not a missing import.
    names -= {_get_bound_name(node) for node in ast.walk(tree)}
    statements = [line for name in names if (line := _find_import(path, tree, name, project_files))]
    return insert_imports(path, text, sorted(statements, key=lambda line: (line[0] == "f", line)))


def _get_bound_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name, ast.Store()) | ast.arg(name):
            return name
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return name
    return None


def _find_import(path: str, tree: ast.Module, name: str, project_files: FileTexts) -> str | None:
    nodes = list(ast.walk(tree))
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id == name]
    attributes = [node.attr for node in nodes if isinstance(node, ast.Attribute) and node.value in uses]
    definers = [
        other
        for other, text in project_files.items()
        if other != path and other.endswith(".py") and text and name in text and _defines_name(text, name)
    ]
    is_module = name in _MODULES.split() and len(attributes) == len(uses) > 0
    # The attributes tell the module `datetime` from its class, and the module `string` from a variable.
    is_module = is_module and all(hasattr(import_module(name), attribute) for attribute in attributes)
    if definers:
        module = len(definers) == 1 and not is_module and _get_module_name(definers[0], path, project_files)
        return f"from {module} import {name}" if module else None
    if is_module:
        return f"import {name}"
    # A lowercase name that is only read, such as `count` or `e`, is more likely an undefined variable.
    callees = [node.func for node in nodes if isinstance(node, ast.Call)]
    callees += [item for node in nodes for item in getattr(node, "decorator_list", ())]
    is_called = all(use in callees for use in uses)
    for module in _MEMBER_MODULES.split() if not name.startswith("_") else ():
        loaded = import_module(module)
        if name in getattr(loaded, "__all__", dir(loaded)):
            value = getattr(loaded, name)
            has_attributes = attributes and all(hasattr(value, attribute) for attribute in attributes)
            if name[0].isupper() or is_called or (has_attributes and isinstance(value, type)):
                return f"from {module} import {name}"
    return None


def _defines_name(text: str, name: str) -> bool:
    if not re.search(rf"(?m)^(?:(?:class|def|async def) +)?{name}\b", text):
        return False
    for node in parse_python(text).body:
        targets = getattr(node, "targets", None) or [getattr(node, "target", node)]
        # A lowercase module variable may be a script's temporary.
        if name in map(_get_bound_name, targets) and (hasattr(node, "name") or not name.islower()):
            return True
    return False


def _get_module_name(path: str, importer: str, project_files: FileTexts) -> str | None:
    """Return the name by which `importer` imports `path`, or None if that is uncertain or circular."""
    file, importer_file = PurePosixPath(path), PurePosixPath(importer)
    importer_name = get_module_stem(importer)
    for node in parse_python(project_files[path] or "").body:
        is_import = isinstance(node, ast.Import | ast.ImportFrom)
        if is_import and importer_name in re.findall(r"\w+", ast.unparse(node)):
            return None
    root = file.parent
    while root.name and project_files.get(str(root / "__init__.py")) is not None:
        root = root.parent
    if not importer_file.is_relative_to(root) and root.name != "src":
        root = PurePosixPath()  # a namespace package
    parts = [part for part in file.relative_to(root).with_suffix("").parts if part != "__init__"]
    return ".".join(parts) if all(part.isidentifier() for part in parts) else None
