"""Find records by exact name, else by filters extracted from the request, else by semantic search."""

import asyncio
import json
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import batched
from typing import Any

lazy from rapidfuzz import fuzz

from deskmate import Context, DeskmateError
from deskmate.assistants.records.columns import CURRENCIES
from deskmate.assistants.records.notation import parse_date, parse_number
from deskmate.assistants.records.table import Table, extract_terms, format_value, make_search_key
from deskmate.quotes import normalize_name

_MAX_NEAREST = 5
_EMBEDDING_BATCH_SIZE = 300
_MIN_SIMILARITY = 0.25
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "is": operator.eq,
    "is not": operator.ne,
    "under": operator.lt,
    "at most": operator.le,
    "over": operator.gt,
    "at least": operator.ge,
}
_OPERATORS = [*_COMPARISONS, "lowest", "highest"]
_STOP_WORDS = {
    *extract_terms("a an the all any every these those them it this that records items everything something"),
    *extract_terms("to of for with and in on is are me my we i do have show list find which what"),
}
_EXAMPLE_FIELDS = "Fields: title; genre (crime, poetry); pages (number); price (number)"
_FILTER_EXAMPLES: tuple[tuple[str, list[list[str]]], ...] = (
    ("crime books under 300 pages", [["genre", "is", "crime"], ["pages", "under", "300"]]),
    ("something to read on a beach", []),
    ("Which is the cheapest?", [["price", "lowest", ""]]),
    ("what costs more than 20", [["price", "over", "20"]]),
    ("Do we have Moby Dick?", []),
)


@dataclass(frozen=True)
class QueryResult:
    rows: list[int]
    description: str = ""  # a phrase that follows "3 records"


@dataclass(frozen=True)
class _Filter:
    field: str
    operator: str
    value: str

    def __str__(self) -> str:
        return f"{self.field} {self.operator} {self.value}".strip()


def extract_keywords(query: str) -> set[str]:
    return {*extract_terms(query)} - _STOP_WORDS


async def run_query(context: Context, table: Table, query: str) -> QueryResult:
    rows = list(range(len(table.records)))
    if exact := await asyncio.to_thread(_find_by_names, table, query):
        return QueryResult(exact, f"named {query}")
    if not extract_keywords(query):
        return QueryResult(rows)
    key = make_search_key(query)
    similar = await asyncio.to_thread(lambda: [r for r in rows if make_search_key(table.get_name(r)) == key])
    if similar:
        return QueryResult(similar, f"with a name similar to {query}")
    filters = await _extract_filters(context, table, query)
    if not filters:
        return await _find_nearest(context, table, query, rows)
    # In "bolts under 2", "bolts" also constrains the name.
    filter_terms = {*extract_terms(" ".join([*map(str, filters), *table.fields]))}
    name_terms = await asyncio.to_thread(_select_name_terms, table, extract_keywords(query) - filter_terms)
    rows = [row for row in rows if not name_terms or name_terms & {*extract_terms(table.get_name(row))}]
    for condition in sorted(filters, key=lambda each: each.operator not in _COMPARISONS):  # extrema last
        rows = await asyncio.to_thread(_apply_filter, table, condition, rows)
    warning = await asyncio.to_thread(_describe_unparsed_values, table, {each.field for each in filters})
    description = f"with {', '.join(map(str, filters))}" + " and a matching name" * bool(name_terms)
    return QueryResult(rows, description + warning)


def resolve_row(table: Table, name: str) -> int:
    """Return the row with exactly this name or id, or raise a question. "Bolt #2" is the second Bolt."""
    if not name.strip():
        raise DeskmateError("Which record do you mean? Give its name.")
    numbered = None if table.find_rows(name) else re.fullmatch(r"(.*?)\s*#(\d+)", name)
    rows = table.find_rows(numbered[1] if numbered else name)
    if len(rows) > 1 and numbered and 0 < int(numbered[2]) <= len(rows):
        return rows[int(numbered[2]) - 1]
    if len(rows) > 1:
        listed = "\n".join(f"- #{number} {table.describe_row(row)}" for number, row in enumerate(rows[:8], 1))
        example = f"{table.get_name(rows[0])} #1"
        raise DeskmateError(f'Several records have that name. Say which, as in "{example}".\n{listed}')
    if rows and not numbered:
        return rows[0]
    nearest = _rank_by_keywords(table, name, [*range(len(table.records))])[:_MAX_NEAREST]
    similar = ", ".join(map(table.get_name, nearest))
    hint = f"Similar records: {similar}. " if similar else ""
    raise DeskmateError(f"No record is named {name}, so nothing changed. {hint}Which one do you mean?")


def _describe_unparsed_values(table: Table, fields: set[str]) -> str:
    """Return a warning about values that a filter skipped because they cannot be parsed."""
    for column in (table.columns[field] for field in sorted(fields)):
        parse: Callable[[Any], Any] = column.parse_number if column.kind == "number" else column.parse_date
        if column.kind in ("number", "date") and (unparsed := [v for v in column.values if parse(v) is None]):
            count, example = len(unparsed), unparsed[0]
            return f" (left out: {count:,} whose {column.name} is no {column.kind}, such as {example})"
    return ""


def _find_by_names(table: Table, query: str) -> list[int]:
    if rows := table.find_rows(query):
        return rows
    parts = [table.find_rows(part) for part in re.split(r",(?: and)? | and ", query)[:50]]
    return sorted({row for rows in parts for row in rows}) if all(parts) else []


def _select_name_terms(table: Table, words: set[str]) -> set[str]:
    return words & {term for row in range(len(table.records)) for term in extract_terms(table.get_name(row))}


async def _extract_filters(context: Context, table: Table, query: str) -> list[_Filter]:
    request = context.request
    if query.casefold() not in request.casefold():
        request += f" ({query})"
    fields = [field for field in table.fields if field != table.name_field][:40]
    system_prompt = "You list the filters that a search states. Often it states none."
    messages = [{"role": "system", "content": system_prompt}]
    for number, (search, filters) in enumerate(_FILTER_EXAMPLES):
        reply = [dict(zip(("field", "test", "value"), item, strict=True)) for item in filters]
        heading = "" if number else f"{_EXAMPLE_FIELDS}\n"
        messages.append({"role": "user", "content": f"{heading}Search: {search}"})
        messages.append({"role": "assistant", "content": json.dumps(reply)})
    described = await asyncio.to_thread(lambda: "; ".join(_describe_field(table, field) for field in fields))
    messages.append({"role": "user", "content": f"Fields: {described}\nSearch: {request[:600]}"})
    properties = {"field": {"enum": fields}, "test": {"enum": _OPERATORS}, "value": {"type": "string"}}
    item_schema = {"type": "object", "properties": properties, "required": [*properties]}
    schema = {"type": "array", "items": item_schema, "maxItems": 4}
    items = await context.ask_json(messages, schema) if fields else []
    extracted = []
    for item in items if isinstance(items, list) else ():
        if isinstance(item, dict) and item.get("field") in fields and item.get("test") in _OPERATORS:
            value = str(item.get("value", "")).lstrip(": ") if item["test"] in _COMPARISONS else ""
            extracted.append(_Filter(item["field"], item["test"], value))
    verified = [item for item in dict.fromkeys(extracted) if _is_in_request(table, item, request)]
    for field in fields:  # add a category value that the query contains
        choices = table.columns[field].choices
        choices = [
            choice for choice in choices if _contains_phrase(query, choice) and extract_keywords(choice)
        ]
        if len(choices) == 1 and not any(
            item.field == field or _contains_phrase(item.value, choices[0]) for item in verified
        ):
            verified.append(_Filter(field, "is", choices[0]))
    return verified


def _describe_field(table: Table, field: str) -> str:
    column = table.columns[field]
    description = ", ".join(choice[:20] for choice in column.choices[:6]) or column.kind
    return field if description == "text" else f"{field} ({description})"


def _contains_phrase(text: str, phrase: str) -> bool:
    return bool(make_search_key(phrase)) and f" {make_search_key(phrase)} " in f" {make_search_key(text)} "


def _is_in_request(table: Table, condition: _Filter, request: str) -> bool:
    """Return whether `request` supports `condition`. A small model hallucinates filters."""
    column = table.columns[condition.field]
    if column.kind == "flag" or condition.value.casefold() in ("yes", "no", "true", "false"):
        return _contains_phrase(request, condition.field)
    if column.kind in ("number", "date"):
        if condition.operator not in _COMPARISONS:
            return True
        digits = {number.lstrip("0") for number in re.findall(r"\d+", request)}
        value_digits = {number.lstrip("0") for number in re.findall(r"\d+", condition.value)}
        if column.kind == "date":
            return bool(value_digits)
        return bool(value_digits) and (value_digits - {""} <= digits if digits else value_digits == {""})
    if condition.operator not in ("is", "is not"):
        if _contains_phrase(request, condition.value) and column.shapes:
            raise DeskmateError(
                f"{condition.field} cannot be compared: its values are not numbers of one unit."
            )
        return False
    return _contains_phrase(request, condition.value) and any(
        _contains_phrase(format_value(value), condition.value) for value in column.values
    )


def _apply_filter(table: Table, condition: _Filter, rows: list[int]) -> list[int]:
    column = table.columns[condition.field]
    parse: Callable[[Any], Any]
    expected: Any
    if column.kind == "number":
        text = condition.value if column.unit else condition.value.strip(CURRENCIES)
        parse, expected = column.parse_number, text and parse_number(column, text)
    elif column.kind == "date":
        parse, expected = column.parse_date, condition.value and parse_date(column, condition.value)
    elif column.kind == "flag":
        parse, expected = bool, condition.value.casefold() not in ("no", "false", "0")
    elif (key := normalize_name(condition.value)) in map(normalize_name, column.choices):
        parse, expected = (lambda value: normalize_name(format_value(value))), key
    elif (key := make_search_key(condition.value)) in map(make_search_key, column.choices):
        parse, expected = (lambda value: make_search_key(format_value(value))), key
    else:
        parse, expected = (lambda value: _contains_phrase(format_value(value), condition.value)), True
    values = {
        row: value for row in rows if (value := parse(table.records[row].get(condition.field))) is not None
    }
    if condition.operator in _COMPARISONS:
        return [row for row, value in values.items() if _COMPARISONS[condition.operator](value, expected)]
    best = (min if condition.operator == "lowest" else max)(values.values(), default=None)
    return [row for row, value in values.items() if value == best]


async def _find_nearest(context: Context, table: Table, query: str, rows: list[int]) -> QueryResult:
    """Find the rows with every keyword, else the semantically closest, else those with some keywords."""
    words, description = extract_keywords(query), f"close to {query}"
    keyword_rows = await asyncio.to_thread(_rank_by_keywords, table, query, rows)
    if full_matches := [row for row in keyword_rows if words <= {*extract_terms(table.describe_row(row))}]:
        return QueryResult(sorted(full_matches), description)
    scores: list[float] = []
    for batch in batched(rows, _EMBEDDING_BATCH_SIZE, strict=False):
        if (batch_scores := await context.rank(query, [*map(table.describe_row, batch)])) is None:
            return QueryResult(keyword_rows[:_MAX_NEAREST], description)
        scores += batch_scores
    ranked = sorted(zip(scores, rows, strict=True), key=lambda pair: -pair[0])[:_MAX_NEAREST]
    closest = [row for score, row in ranked if score >= max(_MIN_SIMILARITY, 0.8 * ranked[0][0])]
    return QueryResult(closest, description)


def _rank_by_keywords(table: Table, query: str, rows: list[int]) -> list[int]:
    """Return the rows that share keywords with `query` or have a similar name, best first."""
    words, key = extract_keywords(query), make_search_key(query)
    scores = {
        row: len(words & {*extract_terms(" ".join(map(format_value, table.records[row].values())))})
        + fuzz.ratio(key, make_search_key(table.get_name(row)), score_cutoff=75) / 50
        for row in rows
    }
    return sorted((row for row in rows if scores[row]), key=lambda row: -scores[row])
