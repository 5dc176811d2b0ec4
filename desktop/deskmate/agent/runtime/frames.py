"""A turn's working copy of the open frames. Changes take effect on `commit`."""

import copy
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from deskmate.agent.runtime.conversation_state import ConversationState
from deskmate.agent.transcript.entries import Frame, FrameChange
from deskmate.errors import DeskmateError

MAX_FRAME_DEPTH = 8


class FrameStack:
    def __init__(self, conversation: ConversationState, request: str) -> None:
        self._conversation = conversation
        self._request = request
        self._frames = list(copy.deepcopy(conversation.frames))
        self._note = ""

    @property
    def memory(self) -> dict[str, Any]:
        if not self._frames:
            raise DeskmateError("Only a frame has memory.")
        return self._frames[-1].memory

    def push(self, name: str, title: str = "", memory: dict[str, Any] | None = None, note: str = "") -> None:
        """Open the assistant's frame `name` when this step ends. It starts with the user's message."""
        if name not in self._conversation.get_frame_assistant(self._frames).frames:
            raise DeskmateError(f"This assistant has no frame named {name}.")
        if len(self._frames) >= MAX_FRAME_DEPTH:
            raise DeskmateError(f"Frames nest at most {MAX_FRAME_DEPTH} deep.")
        self._frames.append(Frame(os.urandom(4).hex(), name, title or name, memory or {}))
        self._note = f"{note}\nThe user said: {self._request}".strip()

    def pop(self, result: str = "") -> None:
        """Close the innermost frame when this step ends, and pass `result` to its parent."""
        if not self._frames:
            raise DeskmateError("No frame is open.")
        self._note = f"{self._frames.pop().title} has ended. {result}".strip()

    @contextmanager
    def rollback_on_error(self) -> Iterator[None]:
        """Memory that cannot be serialized as JSON is an error too."""
        snapshot = copy.deepcopy(self._frames), self._note
        try:
            yield
            json.dumps([frame.memory for frame in self._frames])
        except BaseException:
            self._frames, self._note = snapshot
            raise

    async def commit(self) -> None:
        if tuple(self._frames) != self._conversation.frames:
            note, self._note = self._note, ""
            frames = copy.deepcopy(tuple(self._frames))
            await self._conversation.transcript.add(
                FrameChange(frames, note, frame=frames[-1].id if frames else "")
            )
