"""Run ruff and ty on a temporary view of the project.

Neither gets the project's configuration, its environment or a PATH, so no project code can execute.
Third-party imports are therefore unresolved, and their uses are not checked.
"""

import ast
import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ruff import find_ruff_bin
from ty import find_ty_bin

from deskmate.diagnostics.dependents import find_dependents, get_module_stem, parse_python, read_sources
from deskmate.diagnostics.diagnostic import (
    Diagnostic,
    DiagnosticsError,
    ProjectFiles,
    TextReader,
    subtract_baseline,
)
from deskmate.project.paths import get_parents
from deskmate.syntax.parsers import get_parser_language

TIMEOUT_SECONDS = 30
_VERSION = sys.version_info
# Only rules for code that fails at run time or is dead, each with the exception that the code raises.
_RUFF_RULES = {
    "NameError": "F821 F823",
    "": "F50 F521 F524 F525 F601 F631 F634 F811 F822 F901 PLE0101 PLE0704 PLE1205 PLE1206",
}
_TY_RULES = {
    "ImportError|ModuleNotFoundError": "import-not-found missing-module-member",
    "AttributeError": "missing-attribute",
    "TypeError": "missing-argument unknown-argument too-many-positional-arguments parameter-already-assigned "
    "positional-only-parameter-as-kwarg not-callable abstract-class-instantiation "
    "invalid-dataclass-field-order invalid-explicit-return",
}
_EXCEPTIONS = {code: name for name, codes in (_RUFF_RULES | _TY_RULES).items() for code in codes.split()}


def check_python(
    workspace: ProjectFiles, paths: Sequence[str], read_old: TextReader, read_new: TextReader
) -> list[Diagnostic]:
    """Return the new diagnostics in the changed `paths` and in the files that depend on them."""
    all_paths = [*paths, *find_dependents(workspace, paths, read_old, read_new)]
    if not (diagnostics := _run_checkers(workspace, {path: read_new(path) for path in all_paths})):
        return []
    baseline_paths = {*paths, *(item.path for item in diagnostics)}
    baseline = _run_checkers(workspace, {path: read_old(path) for path in baseline_paths})
    diagnostics = subtract_baseline(diagnostics, read_new, baseline, read_old)
    diagnostics = [item for item in diagnostics if not _is_changed_return(item, read_old, read_new)]
    return _drop_false_positives(diagnostics, workspace, paths, read_new)


def check_python_file(workspace: ProjectFiles, path: str, text: str) -> list[Diagnostic]:
    """Return all diagnostics of `text` as the content of `path`."""
    texts = {path: text}
    return _drop_false_positives(_run_checkers(workspace, texts), workspace, [path], texts.get)


def _drop_false_positives(
    diagnostics: list[Diagnostic], workspace: ProjectFiles, paths: Sequence[str], read_new: TextReader
) -> list[Diagnostic]:
    guards = {path: _find_guards(read_new(path) or "") for path in {item.path for item in diagnostics}}
    return [
        item
        for item in diagnostics
        if not any(item.line in lines and item.code in codes for lines, codes in guards[item.path])
        and not _is_foreign_import(item, workspace, paths, read_new)
        and not _is_dynamic_attribute(item, workspace, paths, read_new)
    ]


def run_ruff(rules: Sequence[str], *arguments: str | Path, stdin: str = "") -> list[Any]:
    options = f"check --isolated --no-cache --output-format=json --target-version=py3{_VERSION.minor}"
    return _run_tool([find_ruff_bin(), *options.split(), f"--select={','.join(rules)}", *arguments], stdin)


def _run_checkers(workspace: ProjectFiles, texts: Mapping[str, str | None]) -> list[Diagnostic]:
    files = {path: state.data if state else None for path, state in workspace.revision.states.items()}
    # The rules are about run time, and a stub may declare less than its module defines.
    all_paths = set(workspace.files())
    files |= {path: None for path in all_paths if path.endswith(".pyi") and path[:-1] in all_paths}
    real_paths = {workspace.project.resolve(path): path for path in texts}
    for real_path, path in real_paths.items():
        files[real_path] = None if (text := texts[path]) is None else text.encode(errors="replace")
    try:
        with TemporaryDirectory(prefix="deskmate-diagnostics-") as name:
            root, environment = Path(name).resolve() / "project", Path(name).resolve() / "environment"
            checked = {root / real: path for real, path in real_paths.items() if files[real]}
            if not checked:
                return []
            _create_view(workspace.project.root, root, files)
            # Without --python, ty would resolve imports in Deskmate's own environment.
            library = "Lib" if os.name == "nt" else f"lib/python3.{_VERSION.minor}"
            (environment / library / "site-packages").mkdir(parents=True)
            # The last option that names a rule wins, so --ignore comes first.
            options = ["--ignore=all", *(f"--error={rule}" for rule in " ".join(_TY_RULES.values()).split())]
            options += [f"--project={root}", f"--python={environment}", f"--config-file={os.devnull}"]
            options += [f"--python-version=3.{_VERSION.minor}", "--output-format=gitlab"]
            options += ["--python-platform=all"]
            type_errors = _run_tool([find_ty_bin(), "check", *options, *checked], directory=root)
            lint_errors = run_ruff(" ".join(_RUFF_RULES.values()).split(), *checked)
    except OSError as error:
        raise DiagnosticsError(f"Python files cannot be checked: {error}") from error
    diagnostics = []
    for item in lint_errors:
        if item["code"] != "invalid-syntax":
            position = item["location"]["row"], item["location"]["column"]
            path = checked[Path(item["filename"])]
            diagnostics.append(Diagnostic(path, *position, item["code"], _clean(item["message"]), "ruff"))
    for item in type_errors:
        code, begin = item["check_name"], item["location"]["positions"]["begin"]
        if code in _EXCEPTIONS and (file := root / item["location"]["path"]) in checked:
            message = _clean(item["description"].removeprefix(f"{code}: "))
            diagnostics.append(Diagnostic(checked[file], begin["line"], begin["column"], code, message, "ty"))
    return diagnostics


def _create_view(source: Path, target: Path, files: Mapping[str, bytes | None]) -> None:
    """Write the Python `files` below `target`, and link their siblings to `source`.

    The cost is independent of the project's size. Links are created last, so that no write follows one.
    """
    files = {path: data for path, data in files.items() if get_parser_language(path) == "python"}
    directories = {"", *(parent for path in files for parent in get_parents(path))}
    for path, data in files.items():
        if data is not None:
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            (target / path).write_bytes(data)
    links = []
    for directory in directories:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(source / directory) as entries:
            for entry in entries:
                path = f"{directory}/{entry.name}".removeprefix("/")
                is_source = entry.is_dir() or get_parser_language(path) == "python"
                if is_source and path not in files and path not in directories:
                    (target / directory).mkdir(parents=True, exist_ok=True)
                    links.append((path, entry.is_dir()))
    for path, is_directory in links:
        (target / path).symlink_to(source / path, is_directory)


def _run_tool(command: Sequence[str | Path], stdin: str = "", directory: Path | None = None) -> list[Any]:
    name = Path(command[0]).stem
    try:
        result = subprocess.run(
            command,
            input=stdin.encode(errors="replace"),
            capture_output=True,
            cwd=directory,
            env={key: value for key, value in os.environ.items() if key == "SYSTEMROOT"},
            timeout=TIMEOUT_SECONDS,
        )
        if result.returncode in (0, 1):
            return list(json.loads(result.stdout or b"[]"))
    except subprocess.TimeoutExpired:
        raise DiagnosticsError(f"{name} did not finish within {TIMEOUT_SECONDS} seconds.") from None
    detail = result.stderr.decode(errors="replace").strip()[:300]
    raise DiagnosticsError(f"{name} failed with exit code {result.returncode}: {detail}")


def _clean(message: str) -> str:
    """Remove line numbers, which change, and literal types' values, which may come from a secret file."""
    return re.sub(r'"(?:\\.|[^"\\])*"', '"..."', re.sub(r" from line \d+", "", message))


def _find_guards(text: str) -> list[tuple[range, set[str]]]:
    """Return the lines of each `try`, `with` or call that names an exception, and the codes that raise it."""
    guards, lines = [], text.split("\n")
    if not re.search("|".join(filter(None, _EXCEPTIONS.values())), text):
        return []
    for node in ast.walk(parse_python(text)):
        match node:
            case ast.Try():
                last, header = node.body[-1], " ".join(lines[item.lineno - 1] for item in node.handlers)
            case ast.With():
                last, header = node.body[-1], " ".join(lines[node.lineno - 1 : node.body[0].lineno])
            case ast.Expr(ast.Call(args=[ast.Name(header), *_])):
                last = node
            case _:
                continue
        names = set(re.findall(r"\w+", header))
        codes = {code for code, exceptions in _EXCEPTIONS.items() if names & set(exceptions.split("|"))}
        guards.append((range(node.lineno, (last.end_lineno or 0) + 1), codes))
    return guards


def _is_changed_return(item: Diagnostic, read_old: TextReader, read_new: TextReader) -> bool:
    """A return type is checked only against unchanged code, where it shows that a new annotation is wrong."""
    if item.code != "invalid-explicit-return":
        return False
    line = (read_new(item.path) or "").split("\n")[item.line - 1]
    return line not in (read_old(item.path) or "").split("\n")


def _is_dynamic_attribute(
    item: Diagnostic, workspace: ProjectFiles, paths: Sequence[str], read: TextReader
) -> bool:
    """Return whether changed code uses an attribute that the project defines, perhaps on a subclass."""
    if item.code != "missing-attribute" or item.path not in paths or not item.message.startswith("Object"):
        return False
    name = re.escape(item.message.split("`")[-2]).encode()
    pattern = re.compile(rb"(?m)(?:def|class) %s\b|(?:\.|^ +)%s *(?::|=(?!=))" % (name, name))
    changed = ((read(path) or "").encode(errors="replace") for path in paths)
    sources = chain(changed, (data for _, data in read_sources(workspace, paths)))
    return any(name in data and pattern.search(data) for data in sources)


def _is_foreign_import(
    item: Diagnostic, workspace: ProjectFiles, paths: Sequence[str], read: TextReader
) -> bool:
    """Return whether an unresolved import may be a third-party or a compiled module."""
    if item.code not in ("import-not-found", "missing-module-member"):
        return False
    parts = ".".join(re.findall(r"`(.*?)`", item.message)).split(".")
    files = [path for path in (*paths, *workspace.files()) if get_parser_language(path) == "python"]
    if item.code == "missing-module-member":
        is_local = parts[-2] in map(get_module_stem, files)
    else:
        top_level = [path for path in files if re.fullmatch(r"(src/)?\w+(/__init__)?\.py", path)]
        deleted = [path for path in paths if read(path) is None]
        is_local = parts[0] in ("", *map(get_module_stem, top_level)) or parts[-1] in map(
            get_module_stem, deleted
        )
    if not is_local:
        return parts[0] not in sys.stdlib_module_names
    directories = {(workspace.project.root / path).parent for path in files}
    siblings = (file for directory in directories for file in directory.glob(f"{parts[-1]}.*"))
    return any(file.suffix in (".so", ".pyd", ".pyx", ".c", ".cpp") for file in siblings)
