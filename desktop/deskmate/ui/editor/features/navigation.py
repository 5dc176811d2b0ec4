"""The outline of the current tab, go to definition, and the way back."""

import asyncio
import re
from collections.abc import Awaitable, Callable

from deskmate.control_characters import escape_controls
from deskmate.isolation import call_isolated
from deskmate.ui.editor.file_tab import FileTab
from deskmate.ui.editor.file_viewer import FileViewer
from deskmate.ui.widgets import format_caption, show_toast
from deskmate.ui.widgets.palette import choose_row
from deskmate.ui.widgets.row_list import Row
lazy from deskmate.search.results import SearchResults
lazy from deskmate.syntax.symbol import Symbol
lazy from deskmate.syntax.symbols import extract_symbols

_MAX_IN_PROCESS_CHARS = 50_000  # the parsers hold the GIL
_IDENTIFIER = re.compile(r"[\w$]+")
_QUALIFIER = re.compile(r"([\w$]*)(?:\.|::|->)$")


class Navigator:
    def __init__(self, viewer: FileViewer, find_symbol: Callable[[str], Awaitable[SearchResults]]) -> None:
        self._viewer, self._find_symbol = viewer, find_symbol
        self._origins: list[tuple[str, int]] = []

    async def show_outline(self) -> None:
        tab = self._viewer.tab
        rows = [
            _create_row(tab, symbol, f"{symbol.kind}, line {symbol.start}")
            for symbol in await _list_symbols(tab)
        ]
        if not rows:
            show_toast(f"{escape_controls(tab.path)} has no symbols or headings.")
        elif row := await choose_row(self._viewer.window(), "Go to a symbol in this file", rows):
            self._jump(*row.value)

    async def go_to_definition(self) -> None:
        tab = self._viewer.tab
        if not (view := tab.editor.view):
            return
        row, column = view.get_selection()[1]
        line = view.buffer.get_line(row)
        if not (
            word := next(
                (each for each in _IDENTIFIER.finditer(line) if each.start() <= column <= each.end()), None
            )
        ):
            show_toast("Put the cursor on a name to go to its definition.")
            return
        name, qualifier = word[0], _QUALIFIER.search(line[max(word.start() - 100, 0) : word.start()])
        # The index does not know the unsaved text of this file.
        symbols = [symbol for symbol in await _list_symbols(tab) if symbol.name == name]
        is_local = not qualifier or qualifier[1] in ("self", "this", "cls")
        if is_local:
            symbols = [symbol for symbol in symbols if bool(symbol.parent) == bool(qualifier)] or symbols
        rows = [_create_row(tab, symbol, f"{tab.path}:{symbol.start}") for symbol in symbols]
        if not (rows and is_local):
            hits = [
                hit
                for hit in (await self._find_symbol(name)).hits
                if hit.name == name and hit.path != tab.path
            ]
            owner = qualifier and qualifier[1]
            if (
                named := [
                    hit
                    for hit in hits
                    if owner in (hit.parent, hit.path.rpartition("/")[2].partition(".")[0])
                ]
                if owner
                else []
            ):
                rows, hits = [], named
            for hit in hits:
                location = hit.path, hit.start + _find_name_offset(hit.text.split("\n"), name)
                rows.append(
                    Row(location, format_caption(hit.qualified_name), f"{hit.path}:{location[1]}", "symbol")
                )
        if not rows:
            show_toast(f"No definition of {name} was found in this project.")
        elif (
            chosen := rows[0]
            if len(rows) == 1
            else await choose_row(self._viewer.window(), "Go to a definition", rows)
        ):
            self._jump(*chosen.value)

    def go_back(self) -> None:
        if self._origins:
            self._viewer.open(*self._origins.pop())
            self._viewer.setFocus()

    def _jump(self, path: str, line: int) -> None:
        if self._viewer.path:
            self._origins.append((self._viewer.path, self._viewer.editor.get_selected_lines()[0]))
        self._viewer.open(path, line)
        self._viewer.setFocus()


async def _list_symbols(tab: FileTab) -> list[Symbol]:
    text = "".join(tab.lines)
    symbols = await asyncio.to_thread(
        call_isolated, len(text) > _MAX_IN_PROCESS_CHARS, extract_symbols, tab.path, text
    )
    return [symbol for symbol in symbols if symbol.name]


def _create_row(tab: FileTab, symbol: Symbol, detail: str) -> Row:
    line = symbol.start + _find_name_offset(tab.lines[symbol.start - 1 : symbol.end], symbol.name)
    title = f"{symbol.parent}.{symbol.name}" if symbol.parent and symbol.kind != "section" else symbol.name
    return Row((tab.path, line), format_caption(title), detail, "symbol")


def _find_name_offset(lines: list[str], name: str) -> int:
    """Return the index of the line that names a definition, which decorators may precede."""
    return next(
        (index for index, line in enumerate(lines) if name in line and not line.lstrip().startswith("@")), 0
    )
