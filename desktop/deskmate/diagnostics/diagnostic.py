"""A diagnostic, and the comparison with those from before a change."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

from deskmate.changes.revision import Revision
from deskmate.errors import DeskmateError
from deskmate.project.root import Project

# The whole text of each project-relative path, with LF line endings. None is a file that does not exist.
type FileTexts = Mapping[str, str | None]
type TextReader = Callable[[str], str | None]


class ProjectFiles(Protocol):
    """The part of a `Workspace` that the checkers read."""

    @property
    def project(self) -> Project: ...

    @property
    def revision(self) -> Revision: ...

    def files(self) -> list[str]: ...


class DiagnosticsError(DeskmateError):
    """A checker crashed or timed out, so the absence of diagnostics is not established."""


@dataclass(frozen=True, order=True)
class Diagnostic:
    """`line` and `column` are 1-based. `source` names the checker."""

    path: str
    line: int
    column: int
    code: str
    message: str
    source: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}: {self.message} ({self.code})"


def subtract_baseline(
    diagnostics: Iterable[Diagnostic], read: TextReader, baseline: Iterable[Diagnostic], read_old: TextReader
) -> list[Diagnostic]:
    """Return the `diagnostics` that `baseline` lacks. Line numbers are not compared."""
    known = {key for item in baseline for key in _generate_keys(item, read_old)}
    return [item for item in diagnostics if known.isdisjoint(_generate_keys(item, read))]


def _generate_keys(item: Diagnostic, read: TextReader) -> Iterator[tuple[str, ...]]:
    line = "".join((read(item.path) or "").split("\n")[item.line - 1 : item.line]).strip()
    yield "edited", item.path, item.code, item.message
    yield "moved", line, item.code, item.message
    yield "retyped", item.path, line, item.code  # a message may name a type that has changed
