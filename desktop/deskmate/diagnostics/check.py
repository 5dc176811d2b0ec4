"""Find the diagnostics that a candidate adds to a workspace."""

import asyncio
from functools import cache

from deskmate.changes.diff.notebook import is_notebook_path
from deskmate.changes.workspace import Workspace
from deskmate.diagnostics.compilers import SandboxRunner, run_compilers
from deskmate.diagnostics.diagnostic import Diagnostic, FileTexts, TextReader
from deskmate.diagnostics.javascript import find_scope_errors
from deskmate.diagnostics.python import check_python
from deskmate.errors import DeskmateError
from deskmate.syntax.check import MAX_CHECKED_BYTES, find_parse_error
from deskmate.syntax.parsers import get_parser_language


async def find_new_diagnostics(
    workspace: Workspace,
    candidate: FileTexts,
    run_in_sandbox: SandboxRunner | None = None,
    *,
    baseline: FileTexts = frozendict(),
) -> list[Diagnostic]:
    """Compare `workspace` plus `candidate` with `workspace` plus `baseline`, in all affected files.

    To check changes that are already pending, pass their files' previous texts as `baseline`. Compilers run
    only through `run_in_sandbox`, and only if the static checks pass. Raises `DiagnosticsError`.
    """

    @cache
    def read_current(path: str) -> str | None:
        try:
            return workspace.read_text(path)
        except DeskmateError:  # missing, binary or secret
            return None

    def read_old(path: str) -> str | None:
        return baseline[path] if path in baseline else read_current(path)

    def read_new(path: str) -> str | None:
        return candidate[path] if path in candidate else read_current(path)

    paths = sorted({*candidate, *baseline})
    diagnostics = await asyncio.to_thread(_check_statically, workspace, paths, read_old, read_new)
    if run_in_sandbox and not diagnostics:
        diagnostics = await run_compilers(run_in_sandbox, candidate, baseline, read_old, read_new)
    return sorted(set(diagnostics))


def _check_statically(
    workspace: Workspace, paths: list[str], read_old: TextReader, read_new: TextReader
) -> list[Diagnostic]:
    diagnostics = []
    for path in paths:
        old, new = read_old(path) or "", read_new(path)
        if new is None or new == old or is_notebook_path(path) or len(new) > MAX_CHECKED_BYTES:
            continue
        if error := find_parse_error(path, new):
            diagnostics.append(Diagnostic(path, error.line, 1, "syntax-error", error.message, "parser"))
        elif get_parser_language(path) in ("javascript", "typescript"):
            diagnostics += find_scope_errors(path, old, new)

    @cache
    def has_baseline(path: str) -> bool:
        """In a file that did not parse, old errors cannot be told from new ones."""
        old = read_old(path) or ""
        return not (old.strip() and find_parse_error(path, old))

    python_paths = [path for path in paths if get_parser_language(path) == "python"]
    if python_paths and not any(has_baseline(item.path) for item in diagnostics):
        diagnostics = check_python(workspace, python_paths, read_old, read_new)
    return [item for item in diagnostics if has_baseline(item.path)]
