"""Import records from another file, and export a selection as a package."""

import asyncio
import posixpath
import re
from typing import Any

from deskmate import Assistant, Context, DeskmateError, RecordCard, Result, tool
from deskmate.assistants.records import files
from deskmate.assistants.records.columns import Column, is_blank
from deskmate.assistants.records.dialog import answer_with_tool, cancel, classify_reply, is_first_turn
from deskmate.assistants.records.display import get_selected_rows, make_card
from deskmate.assistants.records.json_values import DECODER, dump_json
from deskmate.assistants.records.notation import convert_number, parse_value
from deskmate.assistants.records.query import extract_keywords, run_query
from deskmate.assistants.records.table import Record, Table, format_value


@tool(read_only=True)
async def import_records(context: Context, path: str) -> Result:
    """Add the records of another CSV or JSON file."""
    path = await files.resolve_address(context, path)
    source = await files.load_table(context, path)
    table = await files.load_current_table(context, excluded=path)
    fields = _map_fields(source, table)
    names = map(source.get_name, range(len(source.records)))
    is_known = await asyncio.to_thread(lambda: [table.has_name(name) for name in names])
    rows = [row for row, known in enumerate(is_known) if not known]
    if not rows:
        raise DeskmateError(f"{source.path} has no record that {table.path} lacks.")

    def convert_record(record: Record) -> Record:
        return {
            field: _convert_value(record[source_field], source.columns[source_field], table, field)
            for field, source_field in fields.items()
            if record.get(source_field) not in (None, "")
        }

    def add_records() -> str:
        # The source's ids could collide with the table's.
        numbered = zip(rows, table.generate_ids(), strict=False)
        return table.render_insert([convert_record(source.records[row]) | new_id for row, new_id in numbered])

    await files.propose_change(context, table, add_records)
    summary = f"Proposed {len(rows)} of the {len(source.records)} records of {source.path} for {table.path}."
    if skipped := [source.get_name(row) for row, known in enumerate(is_known) if known]:
        summary += f" Already there, and not changed: {', '.join(skipped[:10])}{', …' * (len(skipped) > 10)}."
    if omitted := [field for field in source.fields if field not in fields.values()]:
        summary += f" Left out, because there is no such field: {', '.join(omitted)}."
    return Result(summary, make_card(source, rows))


def _map_fields(source: Table, table: Table) -> dict[str, str]:
    """Map each field of `table` to the corresponding field of `source`."""
    if not table.fields:
        return {field: field for field in source.fields}
    matches = {
        target_field: source_field
        for source_field in source.fields[::-1]
        if (target_field := table.find_field(source_field))
    }
    matches |= {field: field for field in source.fields if field in table.fields}
    matches.setdefault(table.name_field, source.name_field)
    return {field: matches[field] for field in table.fields if field in matches}


def _convert_value(value: Any, source: Column, table: Table, field: str) -> Any:
    target = table.columns.get(field)
    if target is None or is_blank(value):
        return source.to_json_value(value)
    try:
        if target.kind == "number" or (not target.values and source.kind == "number" and not source.unit):
            number = source.parse_number(value) if source.kind == "number" else None
            text = format_value(value)
            if number is not None and target.accepts_unit(text) and not str(value).startswith("+"):
                return target.format_number(number, table.is_json)
            return convert_number(target, text, table.is_json)
        if target.kind == "date":
            day = source.parse_date(value) if source.kind == "date" else None
            return target.format_date(day) if day else value
        return parse_value(table, field, value) if target.kind != "text" and isinstance(value, str) else value
    except DeskmateError as error:
        raise DeskmateError(f"Nothing was imported. {error}") from None


@tool(read_only=True)
async def package_records(context: Context, query: str = "") -> Result:
    """Start a package: a file of the records that the query finds. Without one, of those last shown."""
    table = await files.load_current_table(context)
    if extract_keywords(query):
        rows = (await run_query(context, table, query)).rows
    else:
        rows = get_selected_rows(context, table)
    if not rows:
        raise DeskmateError("Which records go into the package? Name them, or find them first.")

    def convert_record(record: Record) -> Record:
        return {field: table.columns[field].to_json_value(value) for field, value in record.items()}

    records = await asyncio.to_thread(lambda: [convert_record(table.records[row]) for row in rows])
    memory = {"folder": posixpath.dirname(table.path), "records": records, "json": dump_json(records)}
    memory["request"] = context.request
    context.push("packager", "Package", memory, note=f"The package has {len(rows)} records.")
    return Result(f"{len(rows)} records are chosen.", make_card(table, rows))


@tool(read_only=True)
async def save_package(context: Context, name: str, description: str) -> Result:
    """Propose the package, under the name and description that the user gave."""
    if not (stem := "-".join(re.findall(r"\w+", name.lower()))[:60]):
        raise DeskmateError("The package needs a name. What is it?")
    # Frame memory is stored as JSON, which turns 2.10 into 2.1, so the records are also kept as text.
    memory, number = context.memory, 1
    records = DECODER.decode(memory["json"]) if "json" in memory else memory["records"]
    path = base_path = posixpath.join(context.memory["folder"], "packages", f"{stem}.json")
    while await asyncio.to_thread(context.workspace.read, path):
        number += 1
        path = f"{base_path.removesuffix('.json')}-{number}.json"
    package = {"name": name, "description": description, "records": records}
    await context.propose(path, dump_json(package, indent="  ") + "\n")
    text = f"Proposed the package {name} as {path}."
    context.pop(text)
    return Result(text, RecordCard(name, {"description": description, "records": len(records), "file": path}))


async def _run_guide(context: Context) -> None:
    memory = context.memory
    field = "description" if "name" in memory else "name"
    kind, text = ("", "") if is_first_turn(context) else await classify_reply(context, field)
    if kind == "cancel":
        await answer_with_tool(context, "cancel")
    elif "name" in memory:
        description = text if kind == "answer" else ""
        await answer_with_tool(context, "save_package", name=memory["name"], description=description)
    elif kind == "answer" and re.search(r"\w", text):
        memory["name"] = text
        await context.answer(f"How would you describe {text}?")
    else:
        record_count = len(memory["records"])
        await context.answer(f"What is this package of {record_count} called? You can also say cancel.")


packager = Assistant(
    "You package some records for the user.",
    instructions="Ask for the package's name and description, unless given. Then call save_package.",
    tools=[save_package, cancel],
    guide=_run_guide,
)
