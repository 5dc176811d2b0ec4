"""Load a file off the UI thread: as editable text, as read-only parts, or as an image."""

import io
import os
import stat
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import TextIO

from PySide6.QtCore import QBuffer
from PySide6.QtGui import QImage, QImageReader

from deskmate.changes.diff.notebook import is_notebook_path, parse_notebook
from deskmate.control_characters import escape_controls
from deskmate.errors import DeskmateError
from deskmate.project.encodings import load_encodings, save_encoding, validate_encoding
from deskmate.project.root import MAX_FILE_BYTES, FileState, Project
from deskmate.project.text import BOM, NotTextError, detect_encoding
from deskmate.ui.editor.source import (
    ReadOnlyError,
    Source,
    check_editable_size,
    check_writable,
    decode_source,
    split_editable_lines,
)
from deskmate.ui.editor.widget.highlighter import LINE_LIMIT

MAX_BYTES = MAX_FILE_BYTES
_DETECTION_BYTES = 8 * 10**6  # encoding detection blocks the UI thread while it runs
# The editor holds one part at a time, so its time and memory are independent of the file size.
PART_ROWS, PART_CHARACTERS = 20_000, 1_000_000
# Layout time is proportional to row length, so a line over LINE_LIMIT is split into rows of this length.
SPLIT_ROW_CHARS = 200
# SVG is excluded because it can reference other files.
_IMAGE_FORMATS = {b"png", b"jpeg", b"gif", b"webp", b"bmp", b"ico"}


@dataclass
class Part:
    """Rows of text. Row `i` is `text[starts[i]:starts[i + 1]]`, in line `line_numbers[i]`."""

    text: str = ""
    starts: array[int] = field(default_factory=lambda: array("L", [0]))
    line_numbers: array[int] = field(default_factory=lambda: array("L"))

    @property
    def has_split_lines(self) -> bool:
        return self.text.count("\n") != len(self.line_numbers)

    def get_row(self, index: int) -> str:
        return self.text[self.starts[index] : self.starts[index + 1]].removesuffix("\n")

    def locate_offset(self, offset: int) -> tuple[int, int]:
        """Return the row and column of `offset` into `text`."""
        index = min(bisect_right(self.starts, offset), len(self.line_numbers)) - 1
        return index, offset - self.starts[index]


@dataclass(frozen=True)
class Document:
    """Editable text has `source`, read-only text `parts` and an image `image`. A binary file has none."""

    path: str
    size: int
    parts: list[Part]
    image: QImage | None = None
    is_complete: bool = True
    encoding: str | None = None
    is_guessed: bool = False
    source: Source | None = None
    read_only_reason: str = ""

    def find_part(self, line: int) -> int:
        indexes = (index for index, part in enumerate(self.parts) if part.line_numbers[-1] >= line)
        return next(indexes, len(self.parts) - 1)


def load_document(
    project: Project, path: str, pending: FileState | None, previous: Source | None = None
) -> Document:
    """Load the `pending` content of `path`, or else the first `MAX_BYTES` on disk.

    If the bytes are those of `previous`, its decoding is kept: detection could now guess another encoding.
    """
    state, size = _read_start(project, path) if pending is None else (pending, len(pending.data))
    data = state.data
    if image := _decode_image(data):
        return Document(path, size, [], image)
    notebook = parse_notebook(data) if is_notebook_path(path) else None
    if previous and previous.state and previous.state.data == data:
        encoding, is_guessed = previous.encoding, previous.known_characters is not None
    else:
        previous, configured_encoding = None, load_encodings(project.root).get(project.resolve(path))
        try:
            encoding, is_guessed = detect_encoding(data, _DETECTION_BYTES, configured_encoding)
        except NotTextError:
            return Document(path, size, [])
    document = Document(path, size, [], None, len(data) >= size, None if notebook else encoding, is_guessed)
    try:
        check_editable_size(size)
        if pending is None:
            check_writable(project, path, state)
        if previous:
            source = replace(previous, state=state)
        elif notebook:
            source = Source(state, split_editable_lines(notebook.text), is_notebook=True)
        else:
            source = decode_source(state, encoding, is_guessed)
    except ReadOnlyError as error:
        stream = (
            io.StringIO(notebook.text)
            if notebook
            else io.TextIOWrapper(io.BytesIO(data), encoding, "replace")
        )
        return replace(document, parts=list(_split_parts(stream)), read_only_reason=str(error))
    return replace(document, source=source)


def set_file_encoding(project: Project, path: str, pending: FileState | None, name: str | None) -> None:
    """Validate and store the encoding `name` for `path`. None restores detection."""
    data = (pending or _read_start(project, path)[0]).data
    save_encoding(project.root, project.resolve(path), name and validate_encoding(name, data))


def _read_start(project: Project, path: str) -> tuple[FileState, int]:
    file = project.root / project.resolve(path)
    if not os.path.isfile(file):  # reading a pipe or a device could block indefinitely
        raise DeskmateError(f"{path} does not exist, or is not a regular file.")
    try:
        with file.open("rb") as stream:
            data, status = stream.read(MAX_BYTES), os.fstat(stream.fileno())
    except OSError as error:
        raise DeskmateError(f"{path} cannot be read: {error.strerror}.") from error
    return FileState(data, stat.S_IMODE(status.st_mode)), status.st_size


def _decode_image(data: bytes) -> QImage | None:
    head = QBuffer()
    head.setData(data[:1024])
    head.open(QBuffer.OpenModeFlag.ReadOnly)
    if bytes(QImageReader.imageFormat(head).data()) not in _IMAGE_FORMATS:
        return None
    image = QImage.fromData(data)
    return None if image.isNull() else image


def _split_parts(lines: TextIO) -> Iterator[Part]:
    part = Part()
    rows: list[str] = []
    for number, row in _read_rows(lines):
        if len(rows) == PART_ROWS or part.starts[-1] > PART_CHARACTERS:
            part.text = "".join(rows)
            yield part
            part, rows = Part(), []
        rows.append(row)
        part.starts.append(part.starts[-1] + len(row))
        part.line_numbers.append(number)
    part.text = "".join(rows)
    yield part


def _read_rows(lines: TextIO) -> Iterator[tuple[int, str]]:
    """Yield line numbers and rows. Reads are bounded: one read of a huge line would stall the UI."""
    first = lines.readline(LINE_LIMIT + 2).removeprefix(BOM) or "\n"
    for number, row in enumerate(chain([first], iter(partial(lines.readline, LINE_LIMIT + 1), "")), 1):
        if len(row.removesuffix("\n")) > LINE_LIMIT:
            while len(row.removesuffix("\n")) > SPLIT_ROW_CHARS:
                yield number, escape_controls(row[:SPLIT_ROW_CHARS])
                row = row[SPLIT_ROW_CHARS:]
                row += "" if row.endswith("\n") else lines.readline(SPLIT_ROW_CHARS)
        yield number, escape_controls(row.removesuffix("\n")) + "\n"
