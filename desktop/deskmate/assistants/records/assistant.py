"""The records assistant, and its tools for reading, changing and deleting."""

import asyncio
from typing import Literal

from deskmate import Assistant, Context, DeskmateError, RecordCard, Result, tool
from deskmate.assistants.records import files
from deskmate.assistants.records.builder import builder, new_record
from deskmate.assistants.records.display import show_records
from deskmate.assistants.records.exchange import import_records, package_records, packager
from deskmate.assistants.records.notation import adjust_value, check_not_truncated, parse_value
from deskmate.assistants.records.query import QueryResult, resolve_row, run_query
from deskmate.assistants.records.table import Table, format_value, has_common_terms
from deskmate.quotes import find_enclosing_token, find_quote

type _Example = tuple[str, str, dict[str, str]]
UpdateMode = Literal["set", "add", "subtract"]
_UPDATE_MODES: dict[str, UpdateMode] = {"fewer": "subtract", "more": "add", "exactly": "set"}
_UPDATE_MODE_EXAMPLES = (
    ("We used up 3 tents", "fewer"),
    ("5 new ropes came in", "more"),
    ("There are only 4 maps left", "exactly"),
    ("A customer bought 6 nails", "fewer"),
    ("The lamp is 9 now", "exactly"),
)


@tool(read_only=True)
async def open_file(context: Context, path: str) -> Result:
    """Work on this CSV or JSON file from now on."""
    table = await files.open_table(context, path)
    return await asyncio.to_thread(show_records, context, table, QueryResult(list(range(len(table.records)))))


@tool(read_only=True)
async def find_records(context: Context, query: str) -> Result:
    """Look records up by name, conditions or meaning. An empty query lists all."""
    table = await files.load_current_table(context)
    return await asyncio.to_thread(show_records, context, table, await run_query(context, table, query))


@tool(read_only=True)
async def update_record(
    context: Context, name: str, field: str, value: str, how: UpdateMode = "set"
) -> Result:
    """Change one field of a record."""
    table = await files.load_current_table(context)
    row = await asyncio.to_thread(resolve_row, table, name)
    is_field_mentioned = has_common_terms(field, context.request)
    field = table.find_field(field) or await _resolve_field(context, table, row, field, how)
    column, old = table.columns[field], table.records[row].get(field)
    is_number_assignment = how == "set" and column.kind == "number"
    if is_number_assignment and not is_field_mentioned and find_quote(value, context.request):
        how = await _classify_update_mode(context)
    check_not_truncated(column, value.strip(), context.request)
    if how != "set":
        new = adjust_value(table, row, field, value.strip(), how == "add")
    elif field == table.name_field:
        new = value.strip()
    else:
        new = parse_value(table, field, value, context.request)
    card = RecordCard(table.get_name(row), table.records[row] | {field: new})
    if new == old and format_value(new) == format_value(old):
        return Result(f"The {field} of {card.title} is {format_value(old)} already.", card)
    await files.propose_change(context, table, lambda: table.render_update(row, field, new))
    change = f"from {format_value(old) or 'nothing'} to {format_value(new) or 'nothing'}"
    return Result(f"Proposed to change the {field} of {card.title} {change} in {table.path}.", card)


@tool(read_only=True)
async def delete_record(context: Context, name: str) -> Result:
    """Delete a record."""
    table = await files.load_current_table(context)
    row = await asyncio.to_thread(resolve_row, table, name)
    card = RecordCard(table.get_name(row), table.records[row])
    if token := find_enclosing_token(name.lower(), context.request.lower()):
        raise DeskmateError(f'The message has "{token}", not "{name}". Should {card.title} be deleted?')
    await files.propose_change(context, table, lambda: table.render_delete(row))
    return Result(f"Proposed to delete {card.title} from {table.path}.", card)


async def _classify_update_mode(context: Context) -> UpdateMode:
    """Ask for the mode separately: a small model otherwise sets the value to the 2 of "we sold 2"."""
    messages = []
    for message, outcome in (*_UPDATE_MODE_EXAMPLES, (context.request[:600], "")):
        messages.append({"role": "user", "content": f"{message}\nDo we have fewer, more, or exactly that?"})
        messages.append({"role": "assistant", "content": f'"{outcome}"'})
    reply = await context.ask_json(messages[:-1], {"enum": [*_UPDATE_MODES]}, 10)
    return _UPDATE_MODES.get(str(reply), "set")


async def _resolve_field(context: Context, table: Table, row: int, field_name: str, how: str) -> str:
    """Have the model map a synonym such as "stock" to a field such as "qty"."""
    fields = [
        name for name, column in table.columns.items() if how == "set" or column.kind in ("number", "list")
    ]
    record = table.describe_row(row)[:600]
    question = f'{record}\nMessage: {context.request[:600]}\nWhich field means "{field_name}"?'
    field = await context.ask_json(question, {"enum": [*fields, "none of these"]}, 40)
    if field not in table.fields:
        raise DeskmateError(f"There is no field {field_name}. The fields are: {', '.join(table.fields)}.")
    return str(field)


def _make_update_example(message: str, name: str, field: str, value: str, how: UpdateMode) -> _Example:
    return message, "update_record", {"name": name, "field": field, "value": value, "how": how}


assistant = Assistant(
    "Keeps the records of a CSV or JSON file.",
    name="records",
    instructions=(
        "Look records up before you speak of them. The user sees each result as a card, so do not repeat it. "
        "Pass values on exactly as the user wrote them. If no record has the name, ask the user. "
        "Changes are saved once the user accepts them."
    ),
    starters=["Show me everything", "I want to create a new entry", "Do we have any…"],
    state=files.OpenFile(),
    tools=[
        find_records,
        update_record,
        delete_record,
        new_record,
        import_records,
        package_records,
        open_file,
    ],
    frames={"builder": builder, "packager": packager},
    examples=[
        ("Do we have any rope?", "find_records", {"query": "rope"}),
        ("Add a lantern that costs 5", "new_record", {"name": "lantern"}),
        _make_update_example("The rope costs 4 now", "rope", "cost", "4", "set"),
        ("Which tools weigh under 2?", "find_records", {"query": "tools weigh under 2"}),
        ("Get rid of the old map", "delete_record", {"name": "old map"}),
        _make_update_example("We sold 3 tents", "tent", "quantity", "3", "subtract"),
        ("Bring in the rows of extra.csv", "import_records", {"path": "extra.csv"}),
        ("Bundle those up", "package_records", {"query": ""}),
        ("Show me everything", "find_records", {"query": ""}),
        ("Let's work on shop.json", "open_file", {"path": "shop.json"}),
        _make_update_example("Add 6 to the stock of nails", "nail", "stock", "6", "add"),
        ("I want to create a new entry", "new_record", {"name": ""}),
        ("Make a package of the cheap tools", "package_records", {"query": "cheap tools"}),
        _make_update_example("Set the tent's colour to red", "tent", "colour", "red", "set"),
    ],
)
