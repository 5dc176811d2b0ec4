"""Save the images that a run has written, for display in the chat."""

import uuid
from collections.abc import Iterable
from pathlib import Path

from deskmate.directories import get_session_data
from deskmate.execution.file_tree import FileStats, Scanner, force_read, is_file, stat_path
from deskmate.execution.limits import MB
from deskmate.execution.mirror.ignored import is_tool_file

MAX_IMAGES = 12
MAX_IMAGE_BYTES = 20 * MB


def is_image(path: str) -> bool:
    return path.lower().endswith((".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".svg"))


def select_images(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if is_image(path) and not is_tool_file(path)]


def scan_images(layer: Path) -> FileStats:
    """Return the plots, and the images at the top of the private temporary and home directories."""
    scanner = Scanner(layer, fix_permissions=True, file_filter=is_image)
    listings = (scanner.scan(lambda directory: False, top) for top in ("plots", "tmp", "home"))
    return {path: entry for listing in listings for path, entry in listing.items()}


def save_images(files: Iterable[Path], session_id: str) -> list[str]:
    """Copy `files` to the session's directory, because a later run may overwrite them."""
    saved: list[str] = []
    for file in files:
        entry = stat_path(file)
        if entry and is_file(entry) and 0 < entry[1] <= MAX_IMAGE_BYTES and len(saved) < MAX_IMAGES:
            copy = get_session_data(session_id) / "images" / uuid.uuid4().hex[:12] / file.name
            copy.parent.mkdir(parents=True)
            copy.write_bytes(force_read(file))
            saved.append(str(copy))
    return saved
