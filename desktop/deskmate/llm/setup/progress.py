"""Progress reports and the disk space check."""

import os
import shutil
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from deskmate.formatting import format_size
from deskmate.llm.errors import ModelError

_RESERVED_BYTES = 200_000_000


@dataclass(frozen=True)
class Progress:
    """`completed` and `total` are bytes; `total` is 0 for a step of unknown length."""

    step: str
    completed: int = 0
    total: int = 0

    def __str__(self) -> str:
        sizes = f": {format_size(self.completed)} of {format_size(self.total)}" if self.total else ""
        return self.step + sizes


type ProgressCallback = Callable[[Progress], None]


def require_space(*requirements: tuple[Path, float]) -> None:
    """Raise `ModelError` unless each directory's device has the bytes free. It need not exist yet."""
    bytes_by_device: Counter[int] = Counter()
    for directory, size in requirements:
        existing = next(path for path in (directory, *directory.absolute().parents) if os.path.exists(path))
        device = existing.stat().st_dev
        bytes_by_device[device] += int(size)
        free = shutil.disk_usage(existing).free
        if size and (required := bytes_by_device[device] + _RESERVED_BYTES) > free:
            raise ModelError(
                f"This needs {format_size(required)} on the disk of {directory}, which has "
                f"{format_size(free)} free. Free some space, or choose a smaller model."
            )
