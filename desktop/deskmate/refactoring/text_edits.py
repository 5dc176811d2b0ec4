"""Byte-range replacements in source text."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from deskmate.errors import DeskmateError

type FileTexts = Mapping[str, str | None]  # the whole new text by project-relative path; None deletes


class RefactoringError(DeskmateError):
    """The refactoring cannot be done without possibly changing behaviour."""


class TextEdit(NamedTuple):
    start: int  # offsets into the UTF-8 encoding
    stop: int
    text: str


def apply_text_edits(text: str, edits: Iterable[TextEdit]) -> str:
    """Apply `edits`, which must not overlap."""
    data = bytearray(text.encode())
    for edit in sorted(edits, reverse=True):
        data[edit.start : edit.stop] = edit.text.encode()
    return data.decode()
