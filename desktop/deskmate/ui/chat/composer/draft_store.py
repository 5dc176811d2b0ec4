"""Persist a project's draft across restarts and crashes."""

import asyncio
from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer

from deskmate.storage.settings import Settings
from deskmate.ui.chat.composer.draft import Draft
from deskmate.ui.widgets import spawn_task

_SAVE_DELAY_MS = 250


def load_draft(settings: Settings) -> Draft:
    pastes, images = (tuple(settings.get(f"draft.{field}", ())) for field in ("pastes", "images"))
    return Draft(settings.get("draft.text", ""), pastes, images)


class DraftStore(QObject):
    def __init__(self, settings: Settings, get_unsent: Callable[[], Draft], parent: QObject) -> None:
        super().__init__(parent)
        self._settings, self._get_unsent = settings, get_unsent
        self.saved = load_draft(settings)
        self._write_lock = asyncio.Lock()
        self._timer = QTimer(self, singleShot=True, interval=_SAVE_DELAY_MS)
        self._timer.timeout.connect(lambda: spawn_task(self.save(), self))

    def schedule_save(self) -> None:
        # Do not restart the timer: continuous typing would postpone the save indefinitely.
        if not self._timer.isActive():
            self._timer.start()

    async def save(self) -> None:
        self._timer.stop()
        async with self._write_lock:
            draft = self._get_unsent()
            # Save only changed fields, so that a keystroke does not rewrite the images.
            for field in ("text", "pastes", "images"):
                if getattr(draft, field) != getattr(self.saved, field):
                    await asyncio.to_thread(self._settings.set, f"draft.{field}", getattr(draft, field))
            self.saved = draft
