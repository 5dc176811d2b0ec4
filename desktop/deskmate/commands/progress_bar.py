"""Progress on standard error: a bar on a terminal, otherwise one line per 10%."""

import shutil
import sys
import time
from typing import Self

from deskmate.llm.setup.progress import Progress

_BAR_WIDTH = 24


class ProgressBar:
    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._last_state: tuple[str, int] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._is_terminal and self._last_state:
            self._overwrite("")

    def __call__(self, progress: Progress) -> None:
        fraction = min(progress.completed / (progress.total or 1), 1)
        state = progress.step, int(10 * (time.monotonic() if self._is_terminal else fraction))
        if state == self._last_state:
            return
        self._last_state = state
        if not self._is_terminal:
            print(progress, file=sys.stderr)
        elif progress.total:
            self._overwrite(f"[{'#' * round(fraction * _BAR_WIDTH):-<{_BAR_WIDTH}}] {progress}")
        else:
            self._overwrite(f"{progress}...")

    def _overwrite(self, line: str) -> None:
        width = shutil.get_terminal_size().columns - 1
        print(f"\r{line:<{width}.{width}}\r", end="", file=sys.stderr, flush=True)
