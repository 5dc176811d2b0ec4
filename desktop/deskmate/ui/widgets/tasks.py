"""Run coroutines and slots from widgets, and report their exceptions."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from typing import Any

from PySide6.QtCore import QObject

from deskmate.errors import DeskmateError
from deskmate.ui.widgets.banners import show_toast

# Called without arguments. A returned coroutine is run as a task.
type Handler = Callable[[], object]
_tasks: set[asyncio.Task[Any]] = set()


def spawn_task[Result](
    coroutine: Coroutine[Any, Any, Result], owner: QObject | None = None
) -> asyncio.Task[Result]:
    """Start a task that is cancelled when `owner` is destroyed. Its exception is reported."""
    task = asyncio.ensure_future(coroutine)
    _tasks.add(task)
    task.add_done_callback(_handle_task_done)
    if owner is not None:
        connection = owner.destroyed.connect(lambda: task.cancel())
        task.add_done_callback(lambda _: QObject.disconnect(connection))
    return task


async def cancel_tasks() -> None:
    """Cancel and await all tasks of `spawn_task` except the current one."""
    while others := _tasks - {asyncio.current_task()}:
        for task in others:
            task.cancel()
        await asyncio.wait(others)
        _tasks.difference_update(others)


def _handle_task_done(task: asyncio.Task[Any]) -> None:
    _tasks.discard(task)
    error = None if task.cancelled() else task.exception()
    if isinstance(error, DeskmateError):
        show_toast(str(error), "danger")
    elif error:
        sys.excepthook(type(error), error, error.__traceback__)


def make_slot(handler: Handler) -> Callable[..., None]:
    """Wrap a sync or async `handler` as a slot that discards the signal's arguments."""

    def call_handler(*_: object) -> None:
        try:
            if asyncio.iscoroutine(result := handler()):
                spawn_task(result)
        except DeskmateError as error:
            show_toast(str(error), "danger")

    return call_handler


class RestartableTask:
    """Each call cancels the previous run of `job` and starts a new one."""

    def __init__(self, owner: QObject, job: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._owner, self._job = owner, job
        self._task: asyncio.Task[None] | None = None

    def __call__(self, *_: object) -> None:
        self.cancel()
        self._task = spawn_task(self._job(), self._owner)

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    async def wait_finished(self) -> None:
        while self._task and not self._task.done():
            await asyncio.wait([self._task])
