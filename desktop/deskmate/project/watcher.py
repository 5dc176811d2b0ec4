"""Watch a set of directories, non-recursively."""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

# On Linux each watch uses one of the 128 inotify instances that all programs of a user share.
MAX_DIRECTORIES = 40
# Without a filter, merely reading a file would be reported.
_EVENT_FILTER: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
]


class DirectoryWatcher(events.FileSystemEventHandler):
    """Calls `on_change(path, listing_changed)` from the observer thread. All methods are blocking."""

    def __init__(self, on_change: Callable[[Path, bool], None]) -> None:
        self._on_change = on_change
        self._watches: dict[tuple[Path, int], ObservedWatch] = {}
        self._lock = threading.Lock()
        self._observer = Observer()
        self._observer.start()

    def set_directories(self, directories: Iterable[Path]) -> bool:
        """Watch only `directories`, in order of priority. Return whether any watch is new.

        For a directory that does not exist, its nearest existing ancestor is watched.
        """
        # The key includes the inode, so that a recreated directory gets a new watch.
        keys = list(dict.fromkeys(map(_find_nearest_existing, directories)))[:MAX_DIRECTORIES]
        with self._lock:
            if not self._observer.is_alive():
                return False
            alive = {emitter.watch for emitter in self._observer.emitters if emitter.is_alive()}
            for key, watch in list(self._watches.items()):
                if key not in keys or watch not in alive:
                    self._observer.unschedule(self._watches.pop(key))
            kept_count = len(self._watches)
            for key in keys:
                if key not in self._watches:
                    with suppress(OSError):  # unreadable, deleted, or over the system's limit
                        watch = self._observer.schedule(self, str(key[0]), event_filter=_EVENT_FILTER)
                        self._watches[key] = watch
            return len(self._watches) > kept_count

    def close(self) -> None:
        with self._lock:
            self._observer.stop()
            self._observer.join()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        for path in filter(None, (event.src_path, event.dest_path)):
            self._on_change(Path(os.fsdecode(path)), event.event_type != events.EVENT_TYPE_MODIFIED)


def _find_nearest_existing(directory: Path) -> tuple[Path, int]:
    for candidate in (directory, *directory.parents):
        with suppress(OSError):
            if candidate.is_dir():
                return candidate, candidate.stat().st_ino
    return directory, 0
