"""Select the current records file, and read and write it through the pending changes."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from pydantic import BaseModel

from deskmate import Context, DeskmateError
from deskmate.assistants.records.csv_table import CsvTable
from deskmate.assistants.records.json_table import JsonTable
from deskmate.assistants.records.table import Table

_SUFFIXES = (".csv", ".tsv", ".json")
_NOT_RECORDS = re.compile(r"(^|/)(\.|packages/|(package|package-lock|tsconfig|composer)\.json$)")


class OpenFile(BaseModel):
    file: str | None = None


async def load_table(context: Context, address: str) -> Table:
    """`address` is a path. In a JSON file with several lists, `#key` after it picks one."""

    def read_table() -> Table:
        table = _parse_table(address, context.workspace.read_content(get_path(address)).text)
        _ = table.fields and table.name_field  # infer the column types off the event loop
        return table

    return await asyncio.to_thread(read_table)


async def propose_change(context: Context, table: Table, make_text: Callable[[], str]) -> None:
    """Propose the text verbatim. `context.propose` cannot tell a row terminator from a newline in a cell."""

    def write_file() -> None:
        workspace, text = context.workspace, make_text()
        state, content = workspace.read(table.path), workspace.read_content(table.path)
        if state is None or content.text != table.text:
            raise DeskmateError(f"{table.path} has changed since it was read. Repeat the request.")
        if content.encode(content.text) != state.data:
            raise DeskmateError(
                f"Saving {table.path} as {content.encoding} would alter other rows. Convert it to UTF-8."
            )
        if "\0" in text:
            raise DeskmateError("A value cannot contain a NUL character.")
        data = content.encode(text)
        for reason in workspace.apply_states({table.path: replace(state, data=data)}).values():
            raise DeskmateError(reason)

    await asyncio.to_thread(write_file)


async def load_current_table(context: Context, excluded: str = "") -> Table:
    """Load the file that the request names, else the last one opened, else the project's only one."""
    paths = [path for path in await asyncio.to_thread(context.workspace.files) if _is_data_file(path)]
    paths = [path for path in paths if path != get_path(excluded)]
    named = [address for path in paths if (address := _find_mention(path, context.request))]
    named = named or await asyncio.to_thread(_find_ignored_mentions, context, excluded)
    candidates = [path for path in paths if not _NOT_RECORDS.search(path)]
    open_address = context.state.file
    if open_address and not await asyncio.to_thread(context.workspace.read, get_path(open_address)):
        open_address = None
    # A file that a tool opened for this request takes precedence over the one that the request names.
    opened = await asyncio.to_thread(context.conversation.settings.get, "opened_file")
    is_open = opened == [context.request, open_address]
    if len(named) == 1 and not is_open and named[0] != get_path(open_address or ""):
        return await open_table(context, named[0])
    if open_address and open_address != excluded:
        return await load_table(context, open_address)
    if len(candidates) == 1:
        return await open_table(context, candidates[0])
    if not candidates:
        raise DeskmateError("This project has no CSV or JSON file of records. Add one, or name its path.")
    raise DeskmateError(f"Which file do you mean: {', '.join((named or candidates)[:12])}?")


async def open_table(context: Context, address: str) -> Table:
    address = await resolve_address(context, address)
    table = await load_table(context, address)
    context.state.file = address
    await asyncio.to_thread(context.conversation.settings.set, "opened_file", [context.request, address])
    return table


async def resolve_address(context: Context, address: str) -> str:
    """Expand a file name or path suffix in `address` to the only project path that matches."""
    address = address.removeprefix("@")
    paths, path = await asyncio.to_thread(context.workspace.files), get_path(address)
    matches = [other for other in paths if f"/{other}".casefold().endswith(f"/{path}".casefold())]
    return address.replace(path, matches[0], 1) if len(matches) == 1 else address


def get_path(address: str) -> str:
    return re.sub(r"(?i)(?<=\.json)#.*", "", address)


def _is_data_file(path: str) -> bool:
    return path.lower().endswith(_SUFFIXES)


def _find_ignored_mentions(context: Context, excluded: str) -> list[str]:
    """Data files are often ignored by git, and therefore missing from `workspace.files()`."""
    words = (word.rstrip(".") for word in re.findall(r"[\w./-]+", context.request))
    paths = (word for word in words if _is_data_file(word) and word != get_path(excluded))
    return [path for path in paths if (context.project.root / path).is_file()]


def _find_mention(path: str, request: str) -> str | None:
    for name in (path, path.rpartition("/")[2]):
        pattern = rf"(?i)(?<![\w./-]){re.escape(name)}(#\w+(?:\.\w+)*)?(?!\w)"
        if name.casefold() in request.casefold() and (match := re.search(pattern, request)):
            return path + (match[1] or "")
    return None


@lru_cache(maxsize=2)
def _parse_table(address: str, text: str) -> Table:
    path = get_path(address)
    if path.lower().endswith(".json"):
        return JsonTable(path, text, address[len(path) + 1 :])
    if not path.lower().endswith((*_SUFFIXES, ".txt")):
        raise DeskmateError(f"{path} is not a CSV or JSON file.")
    return CsvTable(path, text)
