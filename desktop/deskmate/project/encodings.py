"""The encodings that the user has set for files. They are stored outside the project."""

import codecs
import json
from pathlib import Path

lazy from filelock import FileLock

from deskmate.directories import get_project_data
from deskmate.errors import DeskmateError
from deskmate.project.paths import is_within, remap_path
from deskmate.project.text import decode_text

_FILE_NAME = "encodings.json"


def load_encodings(root: Path) -> dict[str, str]:
    """Return codec names by project-relative path. If they are unreadable, encodings are guessed again."""
    try:
        return dict(json.loads((get_project_data(root) / _FILE_NAME).read_bytes()))
    except OSError, ValueError, TypeError:
        return {}


def save_encoding(root: Path, path: str, encoding: str | None) -> None:
    """Store `encoding` for `path`, or remove the setting if it is None."""
    file = get_project_data(root) / _FILE_NAME
    with FileLock(file.with_suffix(".lock")):
        encodings = load_encodings(root) | {path: encoding}
        temporary_file = file.with_suffix(".tmp")
        temporary_file.write_text(json.dumps({key: name for key, name in encodings.items() if name}))
        temporary_file.replace(file)


def copy_encodings(root: Path, source: str, target: str) -> None:
    """Apply the settings of the moved file or directory `source` to `target`."""
    for path, encoding in load_encodings(root).items():
        if is_within(path, source):
            save_encoding(root, remap_path(path, source, target), encoding)


def validate_encoding(name: str, data: bytes) -> str:
    """Return the canonical codec name. Raise unless `data` round-trips through that codec."""
    try:
        encoding = codecs.lookup(name.strip()).name
        "".encode(encoding)  # rejects codecs that are not text encodings, such as base64
    except LookupError, ValueError:
        raise DeskmateError(f"{name!r} is not an encoding. Examples: cp1252, cp932, utf-8.") from None
    file = decode_text(data, encoding)
    if file.encoding != encoding:
        raise DeskmateError(f"This file is {file.encoding}, so it cannot be read as {encoding}.")
    if file.encode(file.text) != data:
        raise DeskmateError(f"Saving this file as {encoding} would alter its bytes. Choose another encoding.")
    return encoding
