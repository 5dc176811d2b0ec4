"""Validate, store and merge an assistant's state in one project."""

import copy
import hashlib
import json
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

lazy from pydantic import ValidationError
lazy from pydantic_core import to_jsonable_python

from deskmate.agent.tools.definition import format_validation_error
from deskmate.directories import get_data_home
from deskmate.errors import DeskmateError
from deskmate.llm.deltas import Json
from deskmate.storage.settings import Settings

MAX_STATE_BYTES = 5_000_000
_ABSENT = object()


class StateStore:
    """Tools mutate `value`; `commit` validates and stores it. All methods block."""

    def __init__(self, initial: Any, settings: Settings, name: str) -> None:
        self._model = type(initial) if hasattr(initial, "model_dump") else None
        self._initial = to_json_data(initial)
        self._settings = settings
        self._key = f"state:{name}"
        self.load_error = ""  # why the stored state is not in use
        self.reload()

    @cached_property
    def schema(self) -> Json | None:
        """None for a free-form state."""
        return self._model.model_json_schema() if self._model else None

    def reload(self) -> None:
        """Reread the stored state, which another session may have changed."""
        self._stored = self._settings.get(self._key, self._initial)
        try:
            self.value, self.load_error = self.validate(self._stored), ""
        except DeskmateError as error:
            self.value = self.validate(self._initial)
            self.load_error = (
                f"The stored state no longer fits this assistant, which starts afresh. {error} "
                f"The old state is kept in {_back_up_state(self._stored)}"
            )
        self.data = to_json_data(self.value)

    def validate(self, data: Any) -> Any:
        try:
            text = json.dumps(data, allow_nan=False, ensure_ascii=False).encode()
            if len(text) > MAX_STATE_BYTES:
                raise ValueError(f"it is larger than the limit of {MAX_STATE_BYTES // 10**6} MB")
            if self._model:
                # Ignoring an unknown field would silently lose its value.
                extra = "allow" if self._model.model_config.get("extra") == "allow" else "forbid"
                return self._model.model_validate_json(text, extra=extra)
            if isinstance(self._initial, dict | list) and type(data) is not type(self._initial):
                raise ValueError(f"it must stay a {type(self._initial).__name__}")
            return copy.deepcopy(data)
        except Exception as error:  # a model's own validators may raise anything
            reason = format_validation_error(error) if isinstance(error, ValidationError) else error
            raise DeskmateError(f"The state is not valid like that ({reason}).") from None

    def commit(self) -> bool:
        """Store `value` and return whether it changed. An invalid value is rolled back and raises."""
        try:
            if (data := to_json_data(self.value)) == self.data:
                return False
            if (stored := self._settings.get(self._key, self._initial)) != self._stored:
                data = _merge_values(self.data, data, stored)  # another session wrote while the tool ran
            valid = to_json_data(self.validate(data))
            if valid == self.data:
                self.roll_back()
                return False
            self._settings.set(self._key, valid)
        except Exception:
            self.roll_back()
            raise
        self.data, self._stored, self.load_error = valid, valid, ""
        if valid != to_json_data(self.value):
            self.roll_back()
        return True

    def roll_back(self) -> None:
        self.value = self.validate(self.data)

    def apply_change(self, before: Any, after: Any) -> None:
        """Apply the change from `before` to `after` to `value`, keeping all other changes."""
        self.value = self.validate(_merge_values(before, after, self.data))

    def revert_change(self, before: Any, after: Any) -> None:
        self.apply_change(after, before)
        if to_json_data(self.value) == self.data:
            raise DeskmateError("That change is already undone.")


def to_json_data(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, round_trip=True, warnings=False)
    return to_jsonable_python(value)


def _back_up_state(data: Any) -> str:
    text = json.dumps(data, ensure_ascii=False, indent=2).encode()
    file = get_data_home() / "old-states" / f"{hashlib.sha256(text).hexdigest()[:12]}.json"
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(text)
    return str(file)


class _MergeConflictError(DeskmateError):
    def __init__(self) -> None:
        super().__init__("That part of the state has changed since. Undo the later changes first.")


def _merge_values(base: Any, changed: Any, current: Any) -> Any:
    """Three-way merge: return `current` with the change from `base` to `changed` applied."""
    if changed in (base, current):
        return current
    if current == base:
        return changed
    sides = base, changed, current
    if all(isinstance(side, dict) for side in sides):
        merged = {
            key: _merge_values(*(side.get(key, _ABSENT) for side in sides)) for key in current | changed
        }
        return {key: value for key, value in merged.items() if value is not _ABSENT}
    if all(isinstance(side, list) for side in sides):
        return _merge_lists(*sides)
    raise _MergeConflictError


def _merge_lists(base: list[Any], changed: list[Any], current: list[Any]) -> list[Any]:
    current_indices = _match_indices(base, current)
    changed_indices = _match_indices(base, changed)
    result = [[item] for item in current]
    for index, item in enumerate(base):
        if index in current_indices:
            after = _merge_values(
                item,
                changed[changed_indices[index]] if index in changed_indices else _ABSENT,
                current[current_indices[index]],
            )
            result[current_indices[index]] = [] if after is _ABSENT else [after]
        elif index in changed_indices and changed[changed_indices[index]] != item:
            raise _MergeConflictError
    sources = {position: index for index, position in changed_indices.items()}
    matched = set(current_indices.values())
    added_in_current = [item for position, item in enumerate(current) if position not in matched]
    result.insert(0, [])
    slot = 0
    for position, item in enumerate(changed):
        if position in sources:
            slot = current_indices.get(sources[position], slot - 1) + 1
        elif item not in added_in_current:
            result[slot].append(item)
    return [item for items in result for item in items]


def _match_indices(old: list[Any], new: list[Any]) -> dict[int, int]:
    """Map the index of each item in `old` to that of the same or edited item in `new`."""
    old_texts, new_texts = [[json.dumps(item, sort_keys=True) for item in side] for side in (old, new)]
    indices: dict[int, int] = {}
    for _, i, i_end, j, j_end in SequenceMatcher(None, old_texts, new_texts, autojunk=False).get_opcodes():
        for index in range(i, i_end):
            match = next((k for k in range(j, j_end) if _is_same_item(old[index], new[k])), None)
            if match is not None:
                indices[index], j = match, match + 1
    return indices


def _is_same_item(old: Any, new: Any) -> bool:
    """Objects are identified by their first field, which is usually a title or an id."""
    if isinstance(old, dict) and isinstance(new, dict) and old:
        first = next(iter(old))
        return bool(old[first] == new.get(first))
    return bool(old == new)
