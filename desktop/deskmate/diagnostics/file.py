"""Find all diagnostics of one text, for the editor."""

from collections.abc import Mapping
from dataclasses import dataclass

from deskmate.changes.diff.notebook import is_notebook_path
from deskmate.changes.paths import overlay
from deskmate.changes.revision import FileChange, Revision
from deskmate.diagnostics.diagnostic import Diagnostic
from deskmate.diagnostics.javascript import find_scope_errors
from deskmate.diagnostics.python import check_python_file
from deskmate.isolation import call_isolated
from deskmate.project.root import FileState, Project
from deskmate.syntax.check import MAX_CHECKED_BYTES, find_parse_error
from deskmate.syntax.parsers import get_parser_language

MAX_IN_PROCESS_CHARS = 20_000  # the parsers hold the GIL


@dataclass(frozen=True)
class _Snapshot:
    """A `ProjectFiles` that can be passed to a subprocess."""

    project: Project
    revision: Revision

    def files(self) -> list[str]:
        return overlay.list_files(self.project, self.revision.states)


def find_file_diagnostics(
    project: Project, pending: Mapping[str, FileState | None], path: str, text: str
) -> list[Diagnostic]:
    """Check `text` as the content of `path`, in `project` plus `pending`. Executes no project code."""
    if is_notebook_path(path) or len(text) > MAX_CHECKED_BYTES:
        return []
    revision = Revision(changes={name: FileChange(name, None, state) for name, state in pending.items()})
    return call_isolated(
        len(text) > MAX_IN_PROCESS_CHARS, _check_text, _Snapshot(project, revision), path, text
    )


def _check_text(snapshot: _Snapshot, path: str, text: str) -> list[Diagnostic]:
    if error := find_parse_error(path, text):
        return [Diagnostic(path, error.line, 1, "syntax-error", error.message, "parser")]
    match get_parser_language(path):
        case "python":
            return sorted(set(check_python_file(snapshot, path, text)))
        case "javascript" | "typescript":
            return sorted(find_scope_errors(path, "", text))
    return []
