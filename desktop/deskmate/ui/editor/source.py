"""Decode a file for editing, and merge and save the edited text. All functions block."""

import os
from dataclasses import dataclass, replace

from deskmate.changes.diff.merge import merge_states
from deskmate.changes.diff.notebook import EMPTY_NOTEBOOK, parse_notebook
from deskmate.changes.journal import Journal
from deskmate.changes.revision import FileChange, get_data
from deskmate.errors import DeskmateError
from deskmate.formatting import format_size
from deskmate.project.root import FileState, Project
from deskmate.project.text import BOM, normalize_newlines
from deskmate.storage.database import Database
from deskmate.ui.editor.widget.buffer import encode_line, split_buffer_lines
from deskmate.ui.editor.widget.highlighter import MAX_EDITABLE_LINE

MAX_EDITABLE_BYTES = 10**7


class ReadOnlyError(DeskmateError):
    """The file can be displayed, but not edited without loss or stalls."""


@dataclass(frozen=True)
class Source:
    """The saved text that a buffer derives from. `state` is None if the file does not exist."""

    state: FileState | None
    lines: list[str]
    encoding: str = "utf-8"
    has_bom: bool = False
    # If the encoding is a guess: the characters of the file, which map back to their original bytes.
    known_characters: frozenset[str] | None = None
    is_notebook: bool = False  # `lines` are the source of its cells
    mode: int = 0o644  # to create the file again after a deletion
    is_stale: bool = False  # the file no longer has `lines`, and a save creates or overwrites it

    def mark_saved(self, lines: list[str], data: bytes) -> Source:
        return replace(self, state=FileState(data, (self.state or self).mode), lines=lines, is_stale=False)

    def encode(self, lines: list[str]) -> bytes:
        text = "".join(lines)
        if "\0" in text:
            raise _create_character_error(lines, "\0", "it would make the file binary.")
        known = self.known_characters
        if known is not None and (added := [each for each in set(text) - known if not each.isascii()]):
            reason = f"the encoding {self.encoding} is a guess. Click it to set the encoding, then save."
            raise _create_character_error(lines, min(added), reason)
        try:
            if self.is_notebook:
                notebook = parse_notebook(get_data(self.state)) or parse_notebook(EMPTY_NOTEBOOK)
                assert notebook
                return notebook.replace_text(normalize_newlines(text))
            return (BOM * self.has_bom + text).encode(self.encoding, "surrogateescape")
        except UnicodeEncodeError as error:
            reason = f"the encoding {self.encoding} lacks it. Use another character or an escape sequence."
            raise _create_character_error(lines, error.object[error.start], reason) from None


def check_editable_size(size: int) -> None:
    if size > MAX_EDITABLE_BYTES:
        raise ReadOnlyError(f"it is larger than {format_size(MAX_EDITABLE_BYTES)}")


def check_writable(project: Project, path: str, state: FileState) -> None:
    try:
        real = project.resolve(path, write=True)
    except DeskmateError:
        raise ReadOnlyError("it belongs to git") from None
    if not (state.mode & 0o200 and os.access(project.root / real, os.W_OK)):
        raise ReadOnlyError("you have no write permission")


def decode_source(state: FileState, encoding: str, is_guessed: bool) -> Source:
    """An undecodable byte becomes a lone surrogate, which encodes to the same byte."""
    try:
        text = state.data.decode(encoding, "surrogateescape")
        is_lossless = text.encode(encoding, "surrogateescape") == state.data
    except UnicodeError:
        text, is_lossless = "", False
    if not is_lossless:
        raise ReadOnlyError(f"saving it as {encoding} would alter its bytes")
    if "\0" in text:
        raise ReadOnlyError("it contains NUL characters")
    known_characters = frozenset(text) if is_guessed else None
    lines = split_editable_lines(text.removeprefix(BOM))
    return Source(state, lines, encoding, text.startswith(BOM), known_characters, mode=state.mode)


def split_editable_lines(text: str) -> list[str]:
    lines = split_buffer_lines(text)
    if max(map(len, lines)) > MAX_EDITABLE_LINE:
        raise ReadOnlyError(f"it has a line of over {MAX_EDITABLE_LINE:,} characters")
    return lines


def merge_lines(base: list[str], saved: list[str], edited: list[str]) -> tuple[list[str], list[str]]:
    """Return the merge twice: with the conflicting lines of `saved`, and with those of `edited`."""
    states = (FileState(encode_line("".join(lines))) for lines in (base, saved, edited))
    first, second = (
        split_buffer_lines(state.data.decode(errors="surrogatepass") if state else "")
        for state in merge_states(*states)
    )
    return first, second


def save_source(project: Project, db: Database, path: str, source: Source, lines: list[str]) -> Source:
    """Write `lines` to `path`. The journal refuses if the file no longer equals `source.state`."""
    saved, journal = source.mark_saved(lines, source.encode(lines)), Journal(project, db)
    change = FileChange(project.resolve(path, write=True), source.state, saved.state)
    with journal.lock_project():
        journal.write([change], lambda _: None)
    return saved


def _create_character_error(lines: list[str], character: str, reason: str) -> DeskmateError:
    number = next(number for number, line in enumerate(lines, 1) if character in line)
    return DeskmateError(
        f"The character {character!r} (U+{ord(character):04X}) in line {number} cannot be saved: {reason} "
        "Your text is still in the editor."
    )
