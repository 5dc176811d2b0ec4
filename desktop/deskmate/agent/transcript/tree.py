"""A session's tree of entries, its active branch and its event listeners."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from deskmate.agent.transcript.entries import Entry, ModelReply, UserMessage
from deskmate.agent.transcript.events import BranchChanged, EntryAdded, Event
from deskmate.agent.transcript.serialization import deserialize_entry, serialize_entry
from deskmate.storage.sessions import Sessions, get_branch


async def run_shielded[T](awaitable: Awaitable[T]) -> T:
    """Run `awaitable` to completion. A cancellation is raised only afterwards."""
    task = asyncio.ensure_future(awaitable)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        raise


def find_last[E: Entry](entries: Sequence[Entry], entry_type: type[E]) -> E | None:
    return next((entry for entry in reversed(entries) if isinstance(entry, entry_type)), None)


class Transcript:
    def __init__(self, sessions: Sessions, session_id: str) -> None:
        """Blocks while it loads."""
        self.id = session_id
        self._sessions = sessions
        self._messages = {message.id: message for message in sessions.load_messages(session_id)}
        self._children: dict[int | None, list[int]] = {}
        for message in self._messages.values():
            self._children.setdefault(message.parent, []).append(message.id)
        self._listeners: list[Callable[[Event], None]] = []
        self._write_lock = asyncio.Lock()
        self.entries = self._load_branch(sessions.get(session_id).head)

    def subscribe(self, listener: Callable[[Event], None]) -> Callable[[], None]:
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener) if listener in self._listeners else None

    def clear_listeners(self) -> None:
        self._listeners.clear()

    def emit(self, event: Event) -> None:
        for listener in tuple(self._listeners):
            listener(event)

    async def add[E: Entry](self, entry: E, requests: Sequence[Any] = ()) -> E:
        """Store the entry, then emit `EntryAdded`."""
        return await run_shielded(self._add(entry, requests))

    def get_siblings(self, entry: Entry) -> list[int]:
        """Return the ids of the children of `entry`'s parent, including `entry`."""
        return self._children[self._messages[entry.id].parent]

    def get_revision_id(self, entry_id: int) -> str | None:
        return self._messages[entry_id].revision

    def rewind_before(self, entry: Entry) -> None:
        """Truncate the active branch, so that the next entry becomes a sibling of `entry`."""
        self.entries = [earlier for earlier in self.entries if earlier.id < entry.id]
        self.emit(BranchChanged())

    async def switch_to(self, entry_id: int) -> None:
        """Activate the newest branch that contains `entry_id`."""
        while entry_id in self._children:
            entry_id = self._children[entry_id][-1]
        async with self._write_lock:
            await asyncio.to_thread(self._sessions.set_head, self.id, entry_id)
            self.entries = await asyncio.to_thread(self._load_branch, entry_id)
        self.emit(BranchChanged())

    async def _add[E: Entry](self, entry: E, requests: Sequence[Any]) -> E:
        def store_entry(parent: int | None) -> int:
            text = entry.text if isinstance(entry, UserMessage | ModelReply) else ""
            message = self._sessions.append(self.id, parent, serialize_entry(entry), text, requests)
            self._messages[message.id] = message
            self._children.setdefault(parent, []).append(message.id)
            return message.id

        async with self._write_lock:
            entry_id = await asyncio.to_thread(store_entry, self.entries[-1].id if self.entries else None)
            added = replace(entry, id=entry_id)
            self.entries.append(added)
        self.emit(EntryAdded(added))
        return added

    def _load_branch(self, head: int | None) -> list[Entry]:
        return [deserialize_entry(message.id, message.body) for message in get_branch(head, self._messages)]
