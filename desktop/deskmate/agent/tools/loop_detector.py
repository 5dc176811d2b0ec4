"""Detect a model that repeats its calls or keeps failing."""

import json
from collections.abc import Iterable, Sequence

from deskmate.errors import DeskmateError
from deskmate.llm.deltas import ToolCall

MAX_STEPS = 300
_REPEAT_WARNING_COUNT = 2
_MAX_REPEATS = 5
_MAX_FAILED_STEPS = 12


class NoProgressError(DeskmateError):
    """The turn was ended because it made no progress."""


class LoopDetector:
    """A call is a repeat unless a new change has been made since: test, edit, test is not a loop."""

    def __init__(self) -> None:
        self._step_count = 0
        self._changes: set[str] = set()
        self._seen: set[tuple[str, int]] = set()
        self._forgotten: set[str] = set()
        self._repeat_count = 0
        self._failure_count = 0

    def begin_step(self, calls: Sequence[ToolCall]) -> str:
        """Return a warning for the model, or "". Raises NoProgressError at a limit."""
        self._step_count += 1
        self._repeat_count = self._repeat_count + 1 if all(map(self._is_repeat, calls)) else 0
        if self._repeat_count >= _MAX_REPEATS:
            raise NoProgressError(
                f"The model kept repeating itself ({calls[0].name}), so the turn was ended."
            )
        if self._step_count > MAX_STEPS:
            raise NoProgressError(f"The turn was ended after {MAX_STEPS} steps. Send a message to go on.")
        if self._failure_count >= _MAX_FAILED_STEPS:
            raise NoProgressError(
                f"The model's last {self._failure_count} steps all failed or were repeats, "
                "so the turn was ended."
            )
        self._failure_count += 1
        if self._repeat_count < _REPEAT_WARNING_COUNT:
            return ""
        return "\nYou are repeating yourself. Do something different, or give your answer now."

    def record_call(self, call: ToolCall, ok: bool, has_effect: bool) -> None:
        if ok and not self._is_repeat(call):  # a repeated read between failed edits is not progress
            self._failure_count = 0
        if has_effect:
            self._changes.add(_get_call_key(call))
        self._seen.add((_get_call_key(call), len(self._changes)))

    def forget_calls(self, calls: Iterable[ToolCall]) -> None:
        """Allow each of `calls` once more after compaction dropped its output, unless a loop has begun."""
        keys = set() if self._repeat_count else set(map(_get_call_key, calls)) - self._forgotten
        self._seen = {seen for seen in self._seen if seen[0] not in keys}
        self._forgotten |= keys

    def _is_repeat(self, call: ToolCall) -> bool:
        return _get_call_key(call) in self._changes or (_get_call_key(call), len(self._changes)) in self._seen


def _get_call_key(call: ToolCall) -> str:
    return json.dumps([call.name, call.arguments], sort_keys=True, default=str)
