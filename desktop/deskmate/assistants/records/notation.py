"""Parse a value for a column. It is stored as given, converted without loss, or rejected with a question."""

import json
import re
from contextlib import suppress
from datetime import date
from decimal import MAX_PREC, Decimal, localcontext
from typing import Any

from deskmate import Context, DeskmateError
from deskmate.assistants.records.columns import Column, get_dates, get_shape, is_code
from deskmate.assistants.records.json_values import DECODER
from deskmate.assistants.records.table import Table, format_value
from deskmate.dates import parse_date_phrase
from deskmate.quotes import find_enclosing_token

_NOTATION_EXAMPLES = (
    ("size", "40x60, 20x25", "thirty by fifty", "30x50"),
    ("code", "AB-12, XY-7", "not assigned yet", "not assigned yet"),
    ("roll", "1d20, 3d8+2", "four ten-sided dice plus one", "4d10+1"),
    ("length", "1:05, 12:30", "two minutes and ten seconds", "2:10"),
)
BOOLEANS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


def parse_value(table: Table, field: str, text: str, request: str = "") -> Any:
    """Return what to store for `text`. If `request` has it in double quotes, any column takes it as text."""
    column, text = table.columns[field], text.strip()
    if not text:
        return None if table.is_json and column.kind != "text" else ""
    try:
        match column.kind:
            case "number":
                return convert_number(column, text, table.is_json)
            case "date":
                return text if column.parse_date(text) else column.format_date(parse_date(column, text))
            case "flag" if text.casefold() in BOOLEANS:
                return BOOLEANS[text.casefold()]
            case "flag":
                raise _make_mismatch_error(column, text)
            case "list" | "object":
                return _parse_structure(column, text)
    except DeskmateError as error:
        if f'"{text}"' not in request:
            raise DeskmateError(f"{error} To store it as text, put it in double quotes.") from None
    return text


def check_not_truncated(column: Column, text: str, request: str) -> None:
    """Raise if the model copied only a part of the user's value, such as 12 of 12k or B of B-."""
    token = find_enclosing_token(text, request)
    if token and not token.isalpha() and token.replace(text, "", 1) != column.unit:
        raise DeskmateError(f'The message has "{token}", not "{text}". Which value should {column.name} get?')


def convert_number(column: Column, text: str, is_json: bool) -> Any:
    """Return `text` if it is in the notation of `column`, else the same number in that notation."""
    if not column.has_json_numbers(is_json) and (is_code(text) or column.is_in_notation(text)):
        return text
    if is_code(text):
        raise _make_mismatch_error(column, text)
    return column.format_number(parse_number(column, text), is_json)


def parse_number(column: Column, text: str) -> Decimal:
    if not column.accepts_unit(text) or (number := column.parse_number(text, is_user_input=True)) is None:
        raise _make_mismatch_error(column, text)
    return number


def adjust_value(table: Table, row: int, field: str, text: str, is_addition: bool) -> Any:
    """Return the number or list in `field` after adding or subtracting `text`."""
    column, old = table.columns[field], table.records[row].get(field)
    if column.kind == "list" and isinstance(old, list | None):
        items, old = _parse_structure(column, text), old or []
        if is_addition:
            return old + [item for item in items if item not in old]
        return [item for item in old if item not in items]
    if column.kind != "number" or (number := column.parse_number(old)) is None:
        raise DeskmateError(f"{table.get_name(row)} has no number in {field}. What should its value be?")
    step = parse_number(column, text)
    if step < 0 and not is_addition:
        raise DeskmateError(f"Subtracting {text} is ambiguous. Should {field} increase or decrease?")
    with localcontext(prec=MAX_PREC):
        total = number + step if is_addition else number - step
    return column.format_number(total, table.is_json)


def parse_date(column: Column, text: str) -> date:
    if day := parse_date_phrase(text, date.today()) or column.parse_date(text):
        return day
    if len(days := get_dates(text)) == 1:
        return days.pop()
    raise _make_mismatch_error(column, text)


async def transcribe_notation(context: Context, column: Column, text: str) -> str:
    """Have the model write a spelled-out value in the notation of `column`. Other text is returned as is."""
    if not column.shapes or re.search(r"\d", text) or len(text.split()) < 2:
        return text
    messages = [{"role": "system", "content": "You write a value in the notation of the examples."}]
    for example in (*_NOTATION_EXAMPLES, (column.name, _format_examples(column), text, "")):
        messages.append({"role": "user", "content": "{} looks like: {}\nWrite: {}".format(*example)})
        messages.append({"role": "assistant", "content": json.dumps(example[3])})
    reply = str(await context.ask_json(messages[:-1], {"type": "string"}, 40) or "").strip()
    return reply if _matches_notation(column, reply) else text


def _matches_notation(column: Column, text: str) -> bool:
    """Return whether `text` consists of the symbols that `column` uses: 3d4-1 matches 2d6."""
    letters = {letter for known in column.shapes for letter in known if letter.isalpha()}
    symbols = {*"".join(column.shapes), "+", "-"}
    return get_shape(text) in column.shapes or letters | {"9"} <= {*get_shape(text)} <= symbols


def _parse_structure(column: Column, text: str) -> Any:
    is_list = column.kind == "list"
    items = [item for example in column.examples if isinstance(example, list) for item in example]
    with suppress(ValueError):
        if isinstance(value := DECODER.decode(text), list if is_list else dict):
            return value
    if is_list and all(isinstance(item, str) for item in items):
        return [item for item in map(str.strip, text.split(",")) if item]
    if is_list:
        with suppress(ValueError):
            return DECODER.decode(f"[{text}]")
    raise _make_mismatch_error(column, text)


def _format_examples(column: Column) -> str:
    return ", ".join(format_value(example)[:40] for example in column.examples)


def _make_mismatch_error(column: Column, text: str) -> DeskmateError:
    return DeskmateError(
        f'"{text[:80]}" does not fit {column.name}, whose values look like {_format_examples(column)}. '
        "What is the value in that form?"
    )
