"""Describe an assistant's JSON state, and a change to it, as lines of text."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from deskmate.ui.widgets.labels import TASK_ICONS

_ABSENT = object()
_ADDED, _REMOVED, _CHANGED = ("add", "success"), ("minus", "danger"), ("edit", "muted")


class StateLine(NamedTuple):
    icon: tuple[str, str]  # name and colour
    text: str
    detail: str = ""


def is_checklist_item(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("done"), bool)


def format_name(key: str) -> str:
    return key.replace("_", " ")


def summarize_value(value: Any) -> str:
    """Return `value` as one line. A record is its first field, followed by the other fields that are set."""
    if isinstance(value, dict) and value:
        fields = [(key, part) for key, part in value.items() if key != "done" or not is_checklist_item(value)]
        texts = (
            summarize_value(part) if isinstance(part, str) and not index else _format_field(key, part)
            for index, (key, part) in enumerate(fields)
            if part is not False and part not in (None, "", [], {})
        )
        return " · ".join(texts)
    if value in (None, "", [], {}):
        return "not set"
    if isinstance(value, list):
        return ", ".join(map(summarize_value, value))
    return value if isinstance(value, str) else json.dumps(value)


def describe_changes(before: Any, after: Any, name: str = "") -> Iterator[StateLine]:
    """Yield a line for each list item or field that differs. `name` is the path of the enclosing field."""
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in after | before:
            path = f"{name} / {format_name(key)}" if name else format_name(key)
            yield from describe_changes(before.get(key, _ABSENT), after.get(key, _ABSENT), path)
    elif isinstance(before, list) and isinstance(after, list):
        yield from list(_describe_items(before, after, name)) or [StateLine(_CHANGED, name, "Reordered")]
    elif before is _ABSENT:
        yield StateLine(_ADDED, f"{name}: {summarize_value(after)}", "Added")
    elif after is _ABSENT:
        yield StateLine(_REMOVED, f"{name}: {summarize_value(before)}", "Removed")
    else:
        yield StateLine(_CHANGED, f"{name or 'value'}: {summarize_value(before)} → {summarize_value(after)}")


def _format_field(key: str, value: Any) -> str:
    return format_name(key) if value is True else f"{format_name(key)}: {summarize_value(value)}"


def _get_identity(item: Any) -> str:
    """A record is identified by its first field, which is usually a title or an id."""
    return summarize_value(next(iter(item.values())) if isinstance(item, dict) and item else item)


def _get_item_icon(item: Any, default: tuple[str, str]) -> tuple[str, str]:
    return TASK_ICONS["done" if item["done"] else "todo"] if is_checklist_item(item) else default


def _describe_items(before: list[Any], after: list[Any], name: str) -> Iterator[StateLine]:
    unmatched: defaultdict[str, deque[Any]] = defaultdict(deque)
    for item in before:
        unmatched[_get_identity(item)].append(item)
    changed = []
    for item in after:  # equal items first, so that duplicates of one identity pair up correctly
        if item in (candidates := unmatched[_get_identity(item)]):
            candidates.remove(item)
        else:
            changed.append(item)
    for item in changed:
        if not (candidates := unmatched[identity := _get_identity(item)]):
            detail = "Added" if is_checklist_item(item) or not name else f"Added to {name}"
            yield StateLine(_get_item_icon(item, _ADDED), summarize_value(item), detail)
            continue
        old = candidates.popleft()
        if is_checklist_item(item) and is_checklist_item(old) and old["done"] != item["done"]:
            yield StateLine(_get_item_icon(item, _CHANGED), identity, "Done" if item["done"] else "Reopened")
            old = old | {"done": item["done"]}
        for line in describe_changes(old, item):
            yield line._replace(icon=_get_item_icon(item, line.icon), text=f"{identity} · {line.text}")
    for candidates in unmatched.values():
        yield from (StateLine(_REMOVED, summarize_value(item), "Removed") for item in candidates)
