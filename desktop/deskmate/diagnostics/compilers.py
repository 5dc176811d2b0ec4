"""Run the project's own compiler in the sandbox: build scripts, macros and plugins are project code."""

import asyncio
import posixpath
import re
import shlex
from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol

from deskmate.diagnostics.diagnostic import (
    Diagnostic,
    DiagnosticsError,
    FileTexts,
    TextReader,
    subtract_baseline,
)
from deskmate.project.paths import get_parents
from deskmate.syntax.parsers import get_parser_language


class RunReport(Protocol):
    @property
    def output(self) -> str: ...
    @property
    def timed_out(self) -> bool: ...


# Takes (candidate, language, code). Returns None if the run is declined or there is no sandbox.
type SandboxRunner = Callable[[FileTexts, str, str], Awaitable[RunReport | None]]


class _Compiler(NamedTuple):
    name: str
    manifest: str
    command: str  # a compiler that is not installed prints nothing that matches `pattern`
    pattern: str


_COMPILERS = {
    "typescript": _Compiler(
        "tsc",
        "tsconfig.json",
        "tsc --noEmit --pretty false",
        r"(.+?)\((\d+),(\d+)\): error (TS\d+): (.*)",
    ),
    "rust": _Compiler(
        "cargo",
        "Cargo.toml",
        "cargo check --offline --all-targets --quiet --message-format short",
        r"(.+?):(\d+):(\d+): error(?:\[(\w+)\])?: (.*)",
    ),
    "go": _Compiler("go vet", "go.mod", "go vet ./...", r"(?:vet: )?(.+?\.go):(\d+):(\d+): ()(.*)"),
}


async def run_compilers(
    run: SandboxRunner, candidate: FileTexts, baseline: FileTexts, read_old: TextReader, read_new: TextReader
) -> list[Diagnostic]:
    """Return the new errors of each package that has a changed file."""
    diagnostics = []
    for compiler, directory in await asyncio.to_thread(_find_packages, {*candidate, *baseline}, read_new):
        if new := await _run_compiler(run, candidate, compiler, directory, read_new):
            old = await _run_compiler(run, baseline, compiler, directory, read_old)
            diagnostics += await asyncio.to_thread(subtract_baseline, new, read_new, old, read_old)
    return diagnostics


def _find_packages(paths: set[str], read: TextReader) -> list[tuple[_Compiler, str]]:
    packages = set()
    for path in paths:
        if compiler := _COMPILERS.get(get_parser_language(path) or ""):
            for directory in (*get_parents(path), ""):
                if read(posixpath.join(directory, compiler.manifest)) is not None:
                    packages.add((compiler, directory))
                    break
    return sorted(packages)


async def _run_compiler(
    run: SandboxRunner, texts: FileTexts, compiler: _Compiler, directory: str, read: TextReader
) -> list[Diagnostic]:
    # Cargo prints paths relative to its workspace, and npm may install tsc in any parent directory.
    bases = [*([directory] if directory else []), *get_parents(directory), ""]
    search_path = "".join(
        f'"$PWD"/{shlex.quote(posixpath.join(base, "node_modules/.bin"))}:' for base in bases
    )
    script = f'PATH={search_path}"$PATH"\ncd {shlex.quote(f"./{directory}")} && {compiler.command} 2>&1'
    if (report := await run(texts, "shell", script)) is None:
        return []
    if report.timed_out:
        raise DiagnosticsError(f"{compiler.name} timed out.")

    def parse_output() -> list[Diagnostic]:
        diagnostics = []
        for name, line, column, code, message in re.findall(f"(?m)^{compiler.pattern}", report.output):
            paths = (posixpath.normpath(posixpath.join(base, name)) for base in bases)
            if path := next((path for path in paths if read(path) is not None), None):
                position = int(line), int(column)
                diagnostics.append(Diagnostic(path, *position, code or "error", message, compiler.name))
        return diagnostics

    return await asyncio.to_thread(parse_output)
