"""The frame that fills in a new record, field by field."""

import asyncio
from typing import Any

from deskmate import Assistant, Context, DeskmateError, RecordCard, Result, tool
from deskmate.assistants.records import files
from deskmate.assistants.records.dialog import answer_with_tool, cancel, classify_reply, is_first_turn
from deskmate.assistants.records.json_values import DECODER, dump_json
from deskmate.assistants.records.notation import check_not_truncated, parse_value, transcribe_notation
from deskmate.assistants.records.table import (
    Table,
    extract_terms,
    format_value,
    has_common_terms,
    make_search_key,
)
from deskmate.quotes import find_quote

_EXTRACTION_EXAMPLE = (
    "Fields: pages, genre, price\nMessage: Add the book Night Owl, it has 200 pages",
    '{"pages": "200", "genre": "", "price": ""}',
)


@tool(read_only=True)
async def new_record(context: Context, name: str = "") -> str:
    """Start on a new record."""
    table = await files.load_current_table(context)
    values: dict[str, Any] = {table.name_field: _validate_new_name(table, name)} if name.strip() else {}
    values |= await asyncio.to_thread(lambda: next(table.generate_ids()))
    note = "\n".join(_describe_field(table, field) for field in table.fields if field not in values)
    memory = {"file": context.state.file, "values": values, "skipped": [], "request": context.request}
    context.push("builder", "New record", memory, note=f"Known: {dump_json(values)}. Still open:\n{note}")
    return "The builder takes over."


@tool(read_only=True)
async def set_field(context: Context, field: str, words: str) -> Result:
    """Fill in one field with the user's own words. Empty words leave it empty."""
    table, memory = await files.load_table(context, context.memory["file"]), context.memory
    if (name := table.find_field(field)) is None:
        raise DeskmateError(f"There is no field {field}. The fields are: {', '.join(table.fields)}.")
    check_not_truncated(table.columns[name], words.strip(), context.request)
    if name == table.name_field:
        memory["values"][name] = _validate_new_name(table, words)
    elif words.strip():
        text = await transcribe_notation(context, table.columns[name], words)
        memory["values"][name] = parse_value(table, name, text, context.request)
        # Frame memory is stored as JSON, which turns 2.10 into 2.1.
        memory.setdefault("literals", {})[name] = dump_json(memory["values"][name])
    else:
        memory["values"].pop(name, None)
        memory["skipped"].append(name)
    step = "All is filled in: call save_record."
    if next_field := _get_next_field(context, table):
        step = f"Ask for {_describe_field(table, next_field)}"
    return Result(f"{name} is {format_value(memory['values'].get(name)) or 'empty'}. {step}")


@tool(read_only=True)
async def save_record(context: Context) -> Result:
    """Propose the record as it is."""
    table, values = await files.load_table(context, context.memory["file"]), context.memory["values"]
    name = _validate_new_name(table, values.get(table.name_field, ""))
    literals = {field: DECODER.decode(text) for field, text in context.memory.get("literals", {}).items()}
    record = {field: literals.get(field, values[field]) for field in table.fields if field in values}
    await files.propose_change(context, table, lambda: table.render_insert([record]))
    text = f"Proposed {name} as a new record in {table.path}."
    context.pop(text)
    return Result(text, RecordCard(name, record))


def _validate_new_name(table: Table, name: str) -> str:
    if not name.strip():
        raise DeskmateError(f"The record needs its {table.name_field}. What is it?")
    if table.has_name(name):
        raise DeskmateError(f"{table.path} already has {name}. Change that record, or choose another name.")
    return name.strip()


def _describe_field(table: Table, field: str) -> str:
    column = table.columns[field]
    examples = " or ".join(format_value(example)[:40] for example in (column.choices or column.examples)[:3])
    return f"{field} (such as {examples})" if examples else field


def _get_next_field(context: Context, table: Table) -> str | None:
    completed = {*context.memory["values"], *context.memory["skipped"]}
    return next((field for field in (table.name_field, *table.fields) if field not in completed), None)


async def _run_guide(context: Context) -> None:
    table = await files.load_table(context, context.memory["file"])
    current_field, request_terms = _get_next_field(context, table), {*extract_terms(context.request)}
    column = table.columns[current_field] if current_field else None
    if is_first_turn(context):
        open_fields = [field for field in table.fields if field not in context.memory["values"]]
        values = await _extract_values(context, table, open_fields)
    elif column and column.kind == "number" and column.accepts_unit(context.request):
        values = {column.name: context.request}
    else:
        kind, text = await classify_reply(context, current_field or table.name_field)
        if kind in ("cancel", "save"):
            return await answer_with_tool(context, "cancel" if kind == "cancel" else "save_record")
        # A reply that names another field corrects that field or sets it in advance.
        named_fields = [field for field in table.fields if request_terms.issuperset(extract_terms(field))]
        other_fields = [field for field in named_fields if field != current_field]
        is_prose = column and column.kind == "text" and not column.choices
        values = await _extract_values(context, table, other_fields) if other_fields and not is_prose else {}
        if current_field and (not values or text not in (context.request.strip(), *values.values())):
            values[current_field] = text * (kind == "answer")
    errors, conversions = [], []
    for field, text in values.items():
        if not (result := await context.call("set_field", field=field, words=text)).ok:
            errors.append(result.text)
        elif (stored := format_value(context.memory["values"].get(field))) != text.strip():
            conversions.append(f'"{text}" is written as {stored}.')
    if (next_field := _get_next_field(context, table)) is None:
        if errors:
            return await context.answer(" ".join(errors))
        return await answer_with_tool(context, "save_record")
    hint = " You can also say skip, save or cancel." if is_first_turn(context) else ""
    question = f"What is its {_describe_field(table, next_field)}?{hint}"
    return await context.answer(" ".join([*conversions, *errors, question]))


async def _extract_values(context: Context, table: Table, fields: list[str]) -> dict[str, str]:
    """Return the values of `fields` that the request quotes. Each substring is used at most once."""
    fields = [field for field in fields if field != table.name_field or not is_first_turn(context)][:20]
    name = format_value(context.memory["values"].get(table.name_field))
    remaining_text = context.request.replace(name, "", 1)
    messages = [
        {"role": "system", "content": "You copy values from a message. What it does not say stays empty."},
        {"role": "user", "content": _EXTRACTION_EXAMPLE[0]},
        {"role": "assistant", "content": _EXTRACTION_EXAMPLE[1]},
        {"role": "user", "content": f"Fields: {', '.join(fields)}\nMessage: {context.request[:1000]}"},
    ]
    properties = {field: {"type": "string"} for field in fields}
    schema = {"type": "object", "properties": properties, "required": fields}
    reply = await context.ask_json(messages, schema, 400) if fields else None
    if not isinstance(reply, dict):
        return {}
    values = {}
    named_fields = {field for field in fields if has_common_terms(field, context.request)}
    for field in sorted(fields, key=lambda field: field not in named_fields):  # named fields match first
        quote = find_quote(str(reply.get(field) or "").removeprefix(": "), remaining_text)
        column = table.columns[field]
        is_choice = make_search_key(quote) in map(make_search_key, column.choices)
        if quote and (field in named_fields or column.kind == "number" or is_choice):
            values[field], remaining_text = quote, remaining_text.replace(quote, "", 1)
    return values


builder = Assistant(
    "You fill in one new record with the user.",
    instructions=(
        "Call set_field for each value that the user gives. Then ask for the next open field, one at a time. "
        "Invent nothing. Call save_record when all is filled in, or when the user says so."
    ),
    tools=[set_field, save_record, cancel],
    guide=_run_guide,
)
