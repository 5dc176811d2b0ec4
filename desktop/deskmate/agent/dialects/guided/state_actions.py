"""Actions on an assistant's state: the model selects a node and quotes values, and code builds the patch."""

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

lazy from jsonpointer import escape, resolve_pointer

from deskmate.agent.dialects.guided.extraction import (
    AmbiguousRequestError,
    Extractor,
    is_in_source,
    split_words,
)
from deskmate.agent.dialects.guided.selection import get_keywords, select_titles
from deskmate.agent.tools.schema import flatten_schema
from deskmate.agent.tools.state_store import StateStore
from deskmate.dates import find_dates
from deskmate.llm.deltas import Json
from deskmate.quotes import find_quote

_MAX_LISTED_ITEMS = 100
_FIELD_EXAMPLES = (
    ("Message: Push the gym to Monday\nWhich field of gym changes: name, note, date?", '"date"'),
    ("Message: Rename gym to Sunday run\nWhich field of gym changes: name, note, date?", '"name"'),
)


@dataclass(frozen=True)
class Outcome:
    text: str
    is_answer: bool = True  # if False, the model paraphrases `text`


@dataclass(frozen=True)
class Action:
    description: str
    run: Callable[[Extractor], Awaitable[Outcome]]


@dataclass(frozen=True)
class _StateNode:
    pointer: str
    name: str
    schema: Json

    def get_pointer(self, *keys: str | int) -> str:
        return self.pointer + "".join(f"/{escape(str(key))}" for key in keys)

    def get_value(self, extractor: Extractor) -> Any:
        return resolve_pointer(extractor.turn.conversation.state, self.pointer, None)

    @property
    def item_schema(self) -> Json:
        """The schema of a list's items, or of a dictionary's values."""
        return self.schema.get("items") or {"type": "string"}

    @property
    def has_done_flag(self) -> bool:
        return bool(self.item_schema.get("properties", {}).get("done", {}).get("type") == "boolean")


def build_state_actions(state: StateStore) -> dict[str, Action]:
    schema = flatten_schema(_annotate_types(state.schema)) if state.schema else _infer_schema(state.data)
    nodes = list(_iterate_nodes("", "items", schema, state.data))
    if not state.schema and isinstance(state.data, dict) and state.data:
        nodes.append(_StateNode("", "notes", {"type": "object"}))
    actions: dict[str, Action] = {}
    for node in nodes:
        kind, name = node.schema.get("type"), node.name
        suffix = f" {name}" * (sum(other.schema.get("type") == kind for other in nodes) > 1)
        handlers: dict[str, tuple[str, Callable[..., Awaitable[Outcome]]]]
        if kind == "array":
            handlers = {
                "add": (f"Put something new in {name}.", _add_items),
                "remove": (f"Delete something from {name}.", _remove_items),
                "show": (f"List the {name}.", _list_items),
            }
            for field, part in node.item_schema.get("properties", {}).items():
                handlers["change"] = f"Edit one of the {name}.", _change_item
                if part.get("type") == "boolean":
                    set_flag, clear_flag = partial(_set_flag, field, True), partial(_set_flag, field, False)
                    handlers[f"mark {field}"] = f"One of the {name} is {field}.", set_flag
                    handlers[f"mark not {field}"] = f"One is no longer {field}.", clear_flag
        elif kind == "object":
            handlers = {
                "remember": (f"The user states a fact for {name}.", _add_entry),
                "forget": (f"Delete a fact from {name}.", _remove_entries),
            }
        else:
            description = node.schema.get("description") or f"The user gives a new {name}."
            handlers, suffix = {f"set {name}": (description, _set_value)}, ""
        actions |= {
            label + suffix: Action(description, partial(handler, node, label + suffix))
            for label, (description, handler) in handlers.items()
        }
    return actions


def _annotate_types(schema: Any) -> Any:
    """Copy `additionalProperties` and the date format into keys that `flatten_schema` keeps."""
    if isinstance(schema, list):
        return [*map(_annotate_types, schema)]
    if not isinstance(schema, dict):
        return schema
    kept = {key: _annotate_types(part) for key, part in schema.items()}
    if isinstance(values := kept.get("additionalProperties"), dict):
        kept["items"] = values
    return kept | {"type": "date"} if schema.get("format") == "date" else kept


def _infer_schema(value: Any) -> Json:
    if isinstance(value, dict):
        properties = {key: _infer_schema(part) for key, part in value.items()}
        return {"type": "object"} | ({"properties": properties, "required": [*value][:1]} if value else {})
    if isinstance(value, list):
        return {"type": "array", "items": _infer_schema(value[0] if value else "")}
    return {"type": {bool: "boolean", int: "number", float: "number"}.get(type(value), "string")}


def _iterate_nodes(pointer: str, name: str, schema: Json, value: Any) -> Iterator[_StateNode]:
    if "properties" in schema and isinstance(value, dict):
        for key, part in schema["properties"].items():
            inner = f"{name} {key}" if pointer else key
            yield from _iterate_nodes(f"{pointer}/{escape(key)}", inner, part, value.get(key))
    else:
        yield _StateNode(pointer, name, schema | {"type": "group"} if "properties" in schema else schema)


async def _apply_patches(extractor: Extractor, patches: list[Json]) -> None:
    result = await extractor.turn.call("update_state", patches=patches)
    if not result.ok:
        raise AmbiguousRequestError(result.text)


async def _add_values(extractor: Extractor, paths: Iterable[str], value: Any) -> None:
    await _apply_patches(extractor, [{"op": "add", "path": path, "value": value} for path in paths])


def _to_model_schema(schema: Json) -> Json:
    """The model quotes a date, and `_verify_value` computes it."""
    kind = schema.get("type")
    result = schema | {"type": {"date": "string", "group": "object"}.get(kind or "", kind)}
    if "properties" in schema:
        result["properties"] = {name: _to_model_schema(part) for name, part in schema["properties"].items()}
    return {key: part for key, part in result.items() if part is not None}


def _verify_value(value: Any, schema: Json, extractor: Extractor, current: Any = None) -> Any:
    """Return the model's `value` as the user or a tool gave it, or None if they did not."""
    source = "\n".join((extractor.text, *extractor.results, extractor.previous_exchange))
    if value is None or isinstance(value, bool) or "enum" in schema:
        return value
    if schema.get("type") == "date":
        dates = find_dates(extractor.text, date.today())
        quoted = {day for day in find_dates(str(value), date.today()).values() if day in dates.values()}
        return quoted.pop().isoformat() if len(quoted) == 1 else None
    if isinstance(value, list):
        items = [_verify_value(item, schema.get("items", {}), extractor) for item in value]
        return None if None in items else items
    if isinstance(value, dict):
        fields = schema.get("properties", {})
        checked = {name: _verify_value(part, fields.get(name, {}), extractor) for name, part in value.items()}
        return {name: part for name, part in checked.items() if part is not None}
    if isinstance(value, str):
        return find_quote(value, source) or None
    # An earlier answer has the current number, so only this turn counts as a source of a new one.
    source = source.removesuffix(extractor.previous_exchange)
    is_step = isinstance(current, int | float) and is_in_source(abs(value - current), source)
    return value if is_step or is_in_source(value, source) else None


async def _extract_value(
    extractor: Extractor, action: str, name: str, schema: Json, current: Any = None
) -> Any:
    is_date = schema.get("type") == "date"
    if is_date and len(phrases := find_dates(extractor.text, date.today())) < 2:
        value = next(iter(phrases), None)
    else:
        description = f"{name} is {current} so far." if isinstance(current, int | float) else ""
        arguments = {"type": "object", "properties": {name: _to_model_schema(schema)}, "required": [name]}
        value = (await extractor.extract_arguments(action, arguments, description)).get(name)
    if (value := _verify_value(value, schema, extractor, current)) is None:
        hint = " Give a day such as tomorrow, Friday or 5 March." * is_date
        raise AmbiguousRequestError(f"What should the {name.replace('_', ' ')} be?{hint}")
    return value


async def _add_items(node: _StateNode, action: str, extractor: Extractor) -> Outcome:
    fields, required = node.item_schema.get("properties", {}), node.item_schema.get("required", ())
    first, *others = [*fields] or [""]
    words = split_words(extractor.text)
    if node.has_done_flag:
        open_titles = [_get_title(item) for item in node.get_value(extractor) or () if not item.get("done")]
        related = [title for title in open_titles if words >= get_keywords(title) != set()]
        if related and await extractor.reports_done(related[0]):
            return await _set_flag("done", True, node, action, extractor)
    needs_details = fields.get(first, node.item_schema).get("type") != "string" or any(
        name in required
        or kind not in ("string", "date", "boolean")
        or (kind == "string" and words & split_words(name.replace("_", " ")))
        for name in others
        for kind in [fields[name].get("type")]
    )
    values: list[Any]
    if needs_details:
        values = await _extract_item(node, action, extractor)
    else:
        titles = await extractor.extract_new_items()
        values = [await _make_item(title, fields, extractor) for title in titles] if fields else titles
    if not values:
        raise AmbiguousRequestError(f"What should I add to {node.name}?")
    path = node.get_pointer("-")
    await _apply_patches(extractor, [{"op": "add", "path": path, "value": value} for value in values])
    return Outcome(f"Added {'; '.join(map(_format_item, values))}.")


async def _make_item(title: str, fields: Json, extractor: Extractor) -> Json:
    """Return an item with `title`. Its due date moves from the end of the title to the date field."""
    title_field = next(iter(fields))
    date_field = next((name for name, part in fields.items() if part.get("type") == "date"), None)
    dates = find_dates(extractor.text, date.today())
    if not date_field or not (phrase := await extractor.select_due_date(title, [*dates])):
        return {title_field: title}
    title = re.sub(rf"(?i),?\s+(?:due\s+)?(?:(?:by|on|for)\s+)?{re.escape(phrase)}$", "", title)
    return {title_field: title, date_field: dates[phrase].isoformat()}


async def _extract_item(node: _StateNode, action: str, extractor: Extractor) -> list[Any]:
    if not (fields := node.item_schema.get("properties")):
        return [await _extract_value(extractor, action, "item", node.item_schema)]
    required = node.item_schema.get("required", ())
    # A new item's flags keep their defaults: a small model sets them at random.
    queried = {key: part for key, part in fields.items() if key in required or part.get("type") != "boolean"}
    schema = _to_model_schema(node.item_schema | {"properties": queried})
    reply = await extractor.extract_arguments(action, schema)
    item = _verify_value(reply, node.item_schema, extractor)
    for name in required:
        if name not in item:
            raise AmbiguousRequestError(f"Please say that again, with its {name.replace('_', ' ')}.")
    dates = find_dates(extractor.text, date.today())
    for name, part in queried.items():
        is_missing_date = item and name not in item and part.get("type") == "date"
        if is_missing_date and (
            phrase := await extractor.select_due_date(f"{name} of {_get_title(item)}", [*dates])
        ):
            item[name] = dates[phrase].isoformat()
    return [item] if item else []


async def _remove_items(node: _StateNode, action: str, extractor: Extractor) -> Outcome:
    items = node.get_value(extractor)
    if items and node.has_done_flag:
        if (intent := await extractor.classify_removal()) == "done":
            return await _set_flag("done", True, node, action, extractor)
        if intent != "delete":
            raise AmbiguousRequestError("Should I delete it, or mark it as done?")
    indexes = await _select_items(node, extractor, require_exact=True)
    await _apply_patches(extractor, [{"op": "remove", "path": node.get_pointer(i)} for i in indexes[::-1]])
    return Outcome(f"Removed {'; '.join(_get_title(items[index]) for index in indexes)}.")


async def _set_flag(field: str, flag: bool, node: _StateNode, action: str, extractor: Extractor) -> Outcome:
    items = node.get_value(extractor)
    indexes = await _select_items(node, extractor, is_eligible=lambda item: item.get(field) != flag)
    await _add_values(extractor, [node.get_pointer(index, field) for index in indexes], flag)
    titles = "; ".join(_get_title(items[index]) for index in indexes)
    return Outcome(f"Marked as {'not ' * (not flag)}{field}: {titles}.")


async def _change_item(node: _StateNode, action: str, extractor: Extractor) -> Outcome:
    index, *others = await _select_items(node, extractor)
    if others:
        raise AmbiguousRequestError("I change one item at a time. Which one first?")
    item, fields = node.get_value(extractor)[index], node.item_schema["properties"]
    title = _get_title(item)
    options = [name for name, part in fields.items() if part.get("type") != "boolean"]
    question = f"Message: {extractor.text}\nWhich field of {title} changes: {', '.join(options)}?"
    field = (
        options[0] if len(options) == 1 else await extractor.ask(question, {"enum": options}, _FIELD_EXAMPLES)
    )
    if field not in options:
        raise AmbiguousRequestError(f"What should change in {title}?")
    value = await _extract_value(extractor, f"change {title}", f"new_{field}", fields[field], item.get(field))
    await _add_values(extractor, [node.get_pointer(index, field)], value)
    return Outcome(f"Changed to {_format_item(node.get_value(extractor)[index])}.")


async def _list_items(node: _StateNode, action: str, extractor: Extractor) -> Outcome:
    items = node.get_value(extractor) or []
    lines = [f"- {_format_item(item)}" for item in items[:_MAX_LISTED_ITEMS]]
    more = [f"- and {len(items) - _MAX_LISTED_ITEMS:,} more"] * (len(items) > _MAX_LISTED_ITEMS)
    return Outcome("\n".join(lines + more) or f"There are no {node.name} yet.")


async def _set_value(node: _StateNode, action: str, extractor: Extractor) -> Outcome:
    value = await _extract_value(extractor, action, node.name, node.schema, node.get_value(extractor))
    await _add_values(extractor, [node.pointer], value)
    return Outcome(f"Noted: {node.name} is {value}.", is_answer=False)


async def _add_entry(node: _StateNode, action: str, extractor: Extractor) -> Outcome:
    properties = {"topic": {"type": "string"}, "value": _to_model_schema(node.item_schema)}
    schema = {"type": "object", "properties": properties, "required": [*properties]}
    fact = await extractor.extract_arguments(action, schema)
    fact["value"] = _verify_value(fact.get("value"), node.item_schema, extractor)
    if not fact.get("topic") or fact["value"] is None:
        raise AmbiguousRequestError("What should I remember?")
    await _add_values(extractor, [node.get_pointer(fact["topic"])], fact["value"])
    return Outcome(f"Noted: {fact['topic']} is {fact['value']}.", is_answer=False)


async def _remove_entries(node: _StateNode, action: str, extractor: Extractor) -> Outcome:
    if not (keys := list(node.get_value(extractor) or ())):
        raise AmbiguousRequestError(f"There are no {node.name} yet.")
    selected = await select_titles(keys, extractor, require_exact=True)
    await _apply_patches(extractor, [{"op": "remove", "path": node.get_pointer(key)} for key in selected])
    return Outcome(f"Forgot {', '.join(selected)}.")


async def _select_items(
    node: _StateNode,
    extractor: Extractor,
    require_exact: bool = False,
    is_eligible: Callable[[Any], bool] = lambda item: True,
) -> list[int]:
    """Return the sorted indexes of the items that the message refers to. "tea #2" is the second tea."""
    if not (items := node.get_value(extractor)):
        raise AmbiguousRequestError(f"There are no {node.name} yet.")
    selected = []
    for title in await select_titles([*dict.fromkeys(map(_get_title, items))], extractor, require_exact):
        indexes = [index for index, item in enumerate(items) if _get_title(item) == title]
        numbered = [i for n, i in enumerate(indexes, 1) if find_quote(f"{title} #{n}", extractor.text)]
        eligible = [index for index in indexes if is_eligible(items[index])] or indexes[:1]
        if not numbered and any(items[index] != items[eligible[0]] for index in eligible):
            listed = "".join(f"\n- #{n} {_format_item(items[index])}" for n, index in enumerate(indexes, 1))
            raise AmbiguousRequestError(
                f'Several items have that title. Say which, as in "{title} #1".{listed}'
            )
        selected += numbered or eligible[:1]
    return sorted(selected)


def _get_title(item: Any) -> str:
    values = item.values() if isinstance(item, dict) else [item]
    return next((value for value in values if isinstance(value, str)), str(next(iter(values), "")))


def _format_item(item: Any) -> str:
    title, fields = _get_title(item), item.items() if isinstance(item, dict) else ()
    rest = [
        name if value is True else f"{name.replace('_', ' ')} {value}"
        for name, value in fields
        if value is not False and value not in (None, "", title, [])
    ]
    return f"{title} ({', '.join(rest)})" if rest else title
