"""Decode and encode text in a file's own encoding."""

import io
from codecs import BOM_UTF16_LE
from dataclasses import dataclass
from functools import cached_property

lazy import chardet

from deskmate.errors import DeskmateError

BOM = "\ufeff"
SET_ENCODING_HINT = "set it in the file viewer, or with `deskmate encoding FILE NAME`"
# Python reads a backslash in the first as a yen sign; cp932 covers the same files. The rare ISO pages
# would be named for Windows files, and then save a new "€" as the wrong byte.
_EXCLUDED_ENCODINGS = frozenset({"shift_jis_2004", *(f"iso8859-{part}" for part in (3, 4, 10, 14, 15, 16))})
_BINARY = "This is a binary file, so it cannot be read or edited as text."


class NotTextError(DeskmateError):
    """The bytes are binary, or invalid in their encoding."""


@dataclass(frozen=True)
class DecodedText:
    text: str  # without the BOM; line endings as stored
    encoding: str = "utf-8"
    has_bom: bool = False
    is_guessed: bool = False
    is_cell_source: bool = False  # of a notebook, instead of its JSON

    @cached_property
    def lf_text(self) -> str:
        return normalize_newlines(self.text)

    def encode(self, text: str) -> bytes:
        """Encode `text` in this file's encoding, with its BOM."""
        # A character that the file contains maps back to its original bytes even if the guess is wrong.
        if self.is_guessed and (added := [c for c in set(text) - set(self.text) if not c.isascii()]):
            raise DeskmateError(
                f"{_describe_character(min(added))} cannot be saved: it is new to this file, whose encoding "
                f"({self.encoding}) is only a guess. Use an ASCII escape sequence, or have the user "
                f"{SET_ENCODING_HINT}."
            )
        try:
            return (BOM + text if self.has_bom else text).encode(self.encoding)
        except UnicodeEncodeError as error:
            raise DeskmateError(
                f"{_describe_character(error.object[error.start])} cannot be saved in this file's "
                f"encoding, {self.encoding}. Use another character or an escape sequence."
            ) from None


def decode_text(data: bytes, configured_encoding: str | None = None) -> DecodedText:
    encoding, is_guessed = detect_encoding(data, len(data) + 1, configured_encoding)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise NotTextError(f"Byte {error.start} of this file is not valid {encoding}.") from None
    if "\0" in text:
        raise NotTextError(_BINARY)
    return DecodedText(text.removeprefix(BOM), encoding, text.startswith(BOM), is_guessed)


def detect_encoding(data: bytes, max_bytes: int, configured_encoding: str | None = None) -> tuple[str, bool]:
    """Return a codec that leaves a BOM in the text, and whether it is a guess.

    `configured_encoding` does not override UTF-8 or a BOM: the file may have been converted since it was set.
    """
    detected = chardet.detect(
        data,
        # On short files, Mac, DOS and mainframe code pages win by chance over the ones people use.
        encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO,
        exclude_encodings=_EXCLUDED_ENCODINGS,
        max_bytes=max_bytes,
        prefer_superset=False,
        compat_names=False,
        no_match_encoding=None,
        empty_input_encoding="ascii",
    )["encoding"]
    if detected in ("utf-8", "utf-8-sig"):
        return "utf-8", False
    if detected in ("utf-16", "utf-32"):  # an explicit byte order is preserved on writing
        return f"{detected}-{'le' if data.startswith(BOM_UTF16_LE) else 'be'}", False
    if configured_encoding:
        return configured_encoding, False
    if detected is None:
        raise NotTextError(_BINARY)
    return "utf-8" if detected == "ascii" else detected, not detected.startswith(("ascii", "utf"))


def describe_guess(encoding: str) -> str:
    return f"The encoding is guessed as {encoding}. You can {SET_ENCODING_HINT}."


def _describe_character(character: str) -> str:
    return f"The character {character!r} (U+{ord(character):04X})"


def normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def split_lines(text: str) -> list[str]:
    """Return lines with their endings. Unlike `str.splitlines`, ignore form feeds and U+2028."""
    return io.StringIO(text, newline="").readlines()
