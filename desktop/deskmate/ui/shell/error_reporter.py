"""Log and display uncaught exceptions without closing the window."""

import asyncio
import logging
import sys
import threading
from collections.abc import Callable
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

from deskmate.directories import get_data_home
from deskmate.errors import DeskmateError
from deskmate.ui.widgets import make_button, show_toast

_log = logging.getLogger("deskmate")


def get_log_path() -> Path:
    return get_data_home() / "deskmate.log"


class ErrorReporter:
    """A context manager that handles uncaught exceptions of slots, tasks and threads."""

    def __init__(self, show_log: Callable[[], object]) -> None:
        self._loop = asyncio.get_running_loop()
        self._show_log = show_log
        self._last_summary = ""
        path = get_log_path()
        self._log_handler = RotatingFileHandler(
            path, maxBytes=1 << 20, backupCount=1, encoding="utf-8", errors="backslashreplace", delay=True
        )
        self._log_handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))

    def __enter__(self) -> None:
        _log.addHandler(self._log_handler)
        self._hooks = sys.excepthook, threading.excepthook
        sys.excepthook = lambda _, error, __: self._report_error(error)
        threading.excepthook = lambda raised: self._report_error(raised.exc_value)
        self._loop.set_exception_handler(self._handle_loop_error)

    def __exit__(self, *_: object) -> None:
        sys.excepthook, threading.excepthook = self._hooks
        self._loop.set_exception_handler(None)
        _log.removeHandler(self._log_handler)
        self._log_handler.close()

    def _handle_loop_error(self, _: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        self._report_error(context.get("exception") or RuntimeError(context["message"]))

    def _report_error(self, error: BaseException | None) -> None:
        if isinstance(error, DeskmateError):
            self._loop.call_soon_threadsafe(show_toast, str(error), "danger")
        else:
            _log.error("Unexpected error", exc_info=error)
            self._loop.call_soon_threadsafe(self._show_error, f"{type(error).__name__}: {error}"[:300])

    def _show_error(self, summary: str) -> None:
        # An exception in a paint event would recur with each toast that reports it.
        if summary != self._last_summary:
            self._last_summary = summary
            self._loop.call_later(5, setattr, self, "_last_summary", "")
            log_button = make_button("Log", self._show_log)
            show_toast(f"Something went wrong in Deskmate.\n{summary}", "danger", log_button)
