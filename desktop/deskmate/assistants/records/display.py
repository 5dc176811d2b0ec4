"""Format records as a card for the user and as text for the model."""

from deskmate import Context, RecordCard, Result, TableCard
from deskmate.assistants.records.query import QueryResult
from deskmate.assistants.records.table import Table

_MAX_CARD_ROWS = 200
_MAX_TEXT_ROWS = 8


def make_card(table: Table, rows: list[int]) -> RecordCard | TableCard:
    if len(rows) == 1:
        return RecordCard(table.get_name(rows[0]), table.records[rows[0]])
    cells = (tuple(map(table.records[row].get, table.fields)) for row in rows[:_MAX_CARD_ROWS])
    title = table.path + f": the first {_MAX_CARD_ROWS} of {len(rows):,}" * (len(rows) > _MAX_CARD_ROWS)
    return TableCard(title, tuple(table.fields), tuple(cells))


def show_records(context: Context, table: Table, result: QueryResult) -> Result:
    """Return `result` as a card and text, and store its rows as the default selection for a package."""
    rows = result.rows
    selection = {"file": table.path, "records": [table.describe_row(row) for row in rows]}
    context.conversation.settings.set("selection", selection)
    heading = f"{len(rows):,} of the {len(table.records):,} records in {table.path} {result.description}"
    lines = [f"- {table.describe_row(row)[:300]}" for row in rows[:_MAX_TEXT_ROWS]]
    more = [f"- and {len(rows) - _MAX_TEXT_ROWS:,} more"] * (len(rows) > _MAX_TEXT_ROWS)
    if table.skipped_lines:
        more.append(f"Lines not read as records: {', '.join(map(str, table.skipped_lines))}.")
    text = "\n".join([heading.strip() + (":" if rows else "."), *lines, *more])
    return Result(text, make_card(table, rows))


def get_selected_rows(context: Context, table: Table) -> list[int]:
    selection = context.conversation.settings.get("selection") or {"file": None}
    shown = {*selection["records"]} if selection["file"] == table.path else set()
    names = {text.partition(": ")[0] for text in shown}
    rows = [row for row in range(len(table.records)) if table.get_name(row).partition(": ")[0] in names]
    # A record that has changed since is matched by its name, if that name is unique.
    return [
        row
        for row in rows
        if table.describe_row(row) in shown or len(table.find_rows(table.get_name(row))) == 1
    ]
