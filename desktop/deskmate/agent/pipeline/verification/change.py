"""The change under verification, and how it relates to the project's tests."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from rapidfuzz.distance import Indel

from deskmate.changes.workspace import Workspace
from deskmate.errors import DeskmateError
from deskmate.execution.testing.results import FileTexts, TestResult
from deskmate.syntax.languages import get_file_role, get_language, is_code
from deskmate.syntax.symbols import extract_symbols

_TEST_CONFIGURATION = re.compile(
    r"conftest\.py|\.?pytest\.(?:ini|toml)|tox\.ini|\.mocharc.*|(?:jest|vitest)\.config\..*"
)
_PROSE = ("markdown", "rst")
_SHARED_CONFIGURATION = ("pyproject.toml", "setup.cfg", "package.json", "Makefile", "Cargo.toml")


@dataclass(frozen=True)
class Change:
    """`candidate` and `baseline` are applied over the pending changes, to get the new and the old state."""

    candidate: FileTexts
    baseline: FileTexts
    texts: Mapping[str, tuple[str | None, str | None]]  # the old and the new text of each changed path

    @cached_property
    def affects_code(self) -> bool:
        """False if the change only edits prose, or adds outputs such as a report."""
        return bool(self.protected_paths) or any(
            is_code(language) or language in ("json", "toml") or (old is not None and language not in _PROSE)
            for language, (old, _) in zip(map(get_language, self.texts), self.texts.values(), strict=True)
        )

    @cached_property
    def protected_paths(self) -> list[str]:
        """Existing tests and all test configuration: a failing test must pass without changes to these."""
        return [
            path
            for path, (old, _) in self.texts.items()
            if _is_test_configuration(path)
            or posixpath.basename(path) in _SHARED_CONFIGURATION
            or (old is not None and get_file_role(path) == "test")
        ]

    @cached_property
    def changed_test_paths(self) -> tuple[str, ...]:
        """The `protected_paths` whose change may alter the meaning of an existing test."""
        return tuple(
            path
            for path in self.protected_paths
            if _is_test_configuration(path) or (get_file_role(path) == "test" and not self._is_additive(path))
        )

    @cached_property
    def new_test_paths(self) -> list[str]:
        return [
            path
            for path, (old, new) in self.texts.items()
            if old is None and new and is_code(get_language(path)) and not _is_test_configuration(path)
            if get_file_role(posixpath.basename(path)) == "test"
        ]

    def is_relevant(self, test: TestResult) -> bool:
        """Return whether `test` executes a changed line, or without coverage, is named after changed code."""
        if test.path in self.texts:
            return True
        if test.covered_lines:
            return any(lines & test.covered_lines.get(path, set()) for path, lines in self._old_lines.items())
        return any(name in _normalize_name(test.id) for name in self._changed_names)

    @cached_property
    def _old_lines(self) -> dict[str, set[int]]:
        """The numbers of the removed lines, and of the lines next to a change."""
        return {
            path: {
                line for _, rows, _ in self._compute_edits(path) for line in range(rows.start, rows.stop + 2)
            }
            for path in self.texts
        }

    @cached_property
    def _changed_names(self) -> set[str]:
        names = set()
        for path, (old, _) in self.texts.items():
            lines = self._old_lines[path]
            symbols = extract_symbols(path, old or "")
            changed = [each.name for each in symbols if any(each.start <= line <= each.end for line in lines)]
            names |= set(map(_normalize_name, changed or [posixpath.basename(path).partition(".")[0]]))
        return names - {""}

    def _is_additive(self, path: str) -> bool:
        """Return whether lines are only inserted, at the top level or next to a blank line."""
        lines = (self.texts[path][1] or "").split("\n")
        return self.texts[path][1] is not None and all(
            tag == "insert"
            and not (lines[rows[0]][:1].isspace() and all(map(str.strip, lines[rows.start : rows.stop])))
            for tag, _, rows in self._compute_edits(path)
        )

    def _compute_edits(self, path: str) -> Iterator[tuple[str, range, range]]:
        old, new = ((text or "").split("\n") for text in self.texts[path])
        for edit in Indel.opcodes(old, new):
            if edit.tag != "equal":
                yield edit.tag, range(edit.src_start, edit.src_end), range(edit.dest_start, edit.dest_end)


def load_change(workspace: Workspace, candidate: FileTexts, baseline: FileTexts) -> Change:
    """Blocking."""
    texts = {}
    for path in sorted({*candidate, *baseline}):
        current = read_optional_text(workspace, path)
        if (old := baseline.get(path, current)) != (new := candidate.get(path, current)):
            texts[path] = old, new
    return Change(candidate, baseline, texts)


def read_optional_text(workspace: Workspace, path: str) -> str | None:
    """Return None for a missing, binary or secret file."""
    try:
        return workspace.read_text(path)
    except DeskmateError:
        return None


def _is_test_configuration(path: str) -> bool:
    return bool(_TEST_CONFIGURATION.fullmatch(posixpath.basename(path)))


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
