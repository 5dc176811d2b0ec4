"""Encode edited text in a file's encoding and line endings."""

from deskmate.changes.matching.lines import align_sequences
from deskmate.errors import DeskmateError
from deskmate.project.text import BOM, DecodedText, decode_text, normalize_newlines, split_lines


def decode_lossless(data: bytes | None, configured_encoding: str | None = None) -> DecodedText:
    """Decode `data`. Raise `DeskmateError` unless it round-trips."""
    if not data:
        return DecodedText("", configured_encoding or "utf-8")
    file = decode_text(data, configured_encoding)
    if file.encode(file.text) != data:
        raise DeskmateError(
            f"Saving this file as {file.encoding} would alter bytes outside the change. "
            "Ask the user to convert it to UTF-8 first."
        )
    return file


def normalize_input(text: str) -> str:
    """Remove the BOM and normalize the line endings: both are taken from the file."""
    return normalize_newlines(text).removeprefix(BOM)


def encode_text(file: DecodedText, plain: str) -> bytes:
    """Encode `plain`, whose line endings are LF, in the encoding and line endings of `file`."""
    if "\0" in plain:
        raise DeskmateError("The text holds a NUL character, which would make the file binary. Escape it.")
    stored = file.text
    if "\r" not in stored:
        return file.encode(plain)
    if "\n" not in stored:
        return file.encode(plain.replace("\n", "\r"))
    if stored.count("\r") == stored.count("\n") == stored.count("\r\n"):
        return file.encode(plain.replace("\n", "\r\n"))
    return file.encode(_restore_mixed_endings(file, plain))


def _restore_mixed_endings(file: DecodedText, plain: str) -> str:
    """Kept and replaced lines keep their ending; an added line takes that of the line above."""
    endings = [line[len(line.rstrip("\r\n")) :] for line in split_lines(file.text) if line[-1] in "\r\n"]
    *lines, last_line = plain.split("\n")
    result: list[str] = []
    for _, olds, news in align_sequences(file.lf_text.split("\n")[:-1], lines):
        for offset, line in enumerate(lines[news.start : news.stop]):
            source = max(min(olds.start + offset, olds.stop - 1), 0)
            ended = line + endings[source]
            # A lone CR and the LF of an empty line would merge into one line ending.
            result.append("\r\n" if ended == "\n" and result and result[-1].endswith("\r") else ended)
    return "".join(result) + last_line
