"""The event loop that Qt and asyncio share."""

import asyncio
import gc
import sys
from collections.abc import Callable
from contextvars import Context

import qasync
from PySide6.QtWidgets import QApplication

# The stylesheet targets Fusion, which is identical on all platforms.
QT_ARGUMENTS = ["deskmate", "-style", "Fusion"]
# Collection thresholds: allocations for a partial collection, and partial collections for a full one.
_MAX_ALLOCATIONS, _MAX_COLLECTIONS = 3000, 100


class _EventLoop(qasync.QEventLoop):  # type: ignore[misc]
    """Collect garbage between callbacks, on the UI thread.

    CPython collects on whichever thread allocates. PySide then destroys unreachable QObjects on that
    thread, and Qt crashes because a QObject must be destroyed on the thread that owns it.
    """

    def __init__(self, app: QApplication) -> None:
        super().__init__(app)
        gc.disable()

    def close(self) -> None:
        if not self.is_closed():
            super().close()
            gc.collect()
            gc.enable()

    def call_later(
        self, delay: float, callback: Callable[..., object], *args: object, context: Context | None = None
    ) -> object:
        """qasync schedules every callback through this method."""
        return super().call_later(delay, _run_and_collect, callback, *args, context=context)


def _run_and_collect(callback: Callable[..., object], *args: object) -> None:
    callback(*args)
    allocation_count, _, collection_count = gc.get_count()
    if allocation_count > _MAX_ALLOCATIONS:
        # Survivors skip the middle generation, whose collection would traverse many batches in one pause.
        gc.collect(1 if collection_count < _MAX_COLLECTIONS else 2)


def create_event_loop() -> asyncio.AbstractEventLoop:
    app = QApplication.instance() or QApplication(QT_ARGUMENTS)
    assert isinstance(app, QApplication)
    app.setQuitOnLastWindowClosed(False)  # it would stop the loop before the shutdown tasks finish
    app.setCursorFlashTime(0)  # a blinking cursor would wake an idle window twice a second
    # Each call from Qt into Python waits up to this long for a busy worker thread to release the GIL.
    sys.setswitchinterval(0.0005)
    return _EventLoop(app)
