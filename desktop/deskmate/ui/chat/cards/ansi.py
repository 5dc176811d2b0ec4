"""Parse terminal output with ANSI escape sequences into styled lines."""

import re
from collections import deque
from functools import lru_cache
from typing import NamedTuple

MAX_LINES = 2000
MAX_COLUMNS = 2000

_CONTROL = re.compile(
    r"\x1b\[(?P<arguments>[0-?]{0,60})[ -/]?(?P<command>[@-~])"
    r"|\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)"
    r"|\x1b[ -/]?[0-~]"
    r"|[\x00-\x08\x0a-\x1f\x7f]"
)
_PARTIAL_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,60}[ -/]?|\][^\x07\x1b\n]{0,2000}\x1b?|[ -/])?\Z")

type Color = int | tuple[int, int, int] | None  # an index into the 16 ANSI colors, or RGB


class Style(NamedTuple):
    color: Color = None
    background: Color = None
    bold: bool = False
    dim: bool = False
    underline: bool = False


type Line = list[tuple[str, Style]]


class Terminal:
    """The last `MAX_LINES` of a stream. Supports SGR, carriage return, backspace and erase-in-line."""

    def __init__(self) -> None:
        self.lines: deque[Line] = deque([[]], maxlen=MAX_LINES)
        self.line_count = 1  # includes lines evicted from `lines`
        self._column = 0
        self._has_moved_back = False  # within this line, so writes may overwrite text
        self._style = Style()
        self._partial_escape = ""

    def feed(self, text: str) -> None:
        text = self._partial_escape + text
        end = partial.start() if (partial := _PARTIAL_ESCAPE.search(text)) else len(text)
        self._partial_escape = text[end:]
        position = 0
        for control in _CONTROL.finditer(text, 0, end):
            self._write(text[position : control.start()])
            self._apply_control(control)
            position = control.end()
        self._write(text[position:end])

    def skip_lines(self, text: str) -> None:
        """Count the lines of `text` without parsing them, and discard the buffered lines."""
        self.line_count += text.count("\n")
        self.lines = deque([[]], maxlen=MAX_LINES)
        self._column, self._partial_escape = 0, ""

    def _apply_control(self, control: re.Match[str]) -> None:
        match control["command"] or control[0]:
            case "\n":
                self.lines.append([])
                self.line_count += 1
                self._column, self._has_moved_back = 0, False
            case "\r" | "G":
                self._column, self._has_moved_back = 0, True
            case "\b":
                self._column, self._has_moved_back = max(0, self._column - 1), True
            case "K":
                from_cursor = control["arguments"] in ("", "0")
                self.lines[-1] = _slice_line(self.lines[-1], 0, self._column if from_cursor else 0)
            case "m":
                self._style = _apply_sgr(self._style, control["arguments"])

    def _write(self, text: str) -> None:
        if not text or self._column > MAX_COLUMNS:
            return
        if len(text) > (remaining := MAX_COLUMNS - self._column):
            text = text[:remaining] + "…"
        line, end = self.lines[-1], self._column + len(text)
        if self._has_moved_back:
            head, tail = _slice_line(line, 0, self._column), _slice_line(line, end, MAX_COLUMNS)
            line[:] = [*head, (text, self._style), *tail]
        else:
            line.append((text, self._style))
        self._column = end


def _slice_line(line: Line, start: int, end: int) -> Line:
    runs = []
    for text, style in line:
        if part := text[max(start, 0) : max(end, 0)]:
            runs.append((part, style))
        start, end = start - len(text), end - len(text)
    return runs


@lru_cache(maxsize=256)
def _apply_sgr(style: Style, arguments: str) -> Style:
    codes = [int(code) if code.isdigit() else 0 for code in re.split("[;:]", arguments)]
    while codes:
        code = codes.pop(0)
        if code == 0:
            style = Style()
        elif code == 1:
            style = style._replace(bold=True)
        elif code == 2:
            style = style._replace(dim=True)
        elif code == 22:
            style = style._replace(bold=False, dim=False)
        elif code in (4, 24):
            style = style._replace(underline=code == 4)
        elif 30 <= code <= 39 or 90 <= code <= 97:
            style = style._replace(color=_parse_color(code, codes))
        elif 40 <= code <= 49 or 100 <= code <= 107:
            style = style._replace(background=_parse_color(code - 10, codes))
    return style


def _parse_color(code: int, arguments: list[int]) -> Color:
    """Return the color for the SGR foreground `code`, and remove its parameters from `arguments`."""
    if code != 38:
        return None if code == 39 else code % 10 + (8 if code >= 90 else 0)
    match arguments:
        case [5, index, *_]:
            del arguments[:2]
            return _get_palette_color(min(index, 255))
        case [2, red, green, blue, *_]:
            del arguments[:4]
            return min(red, 255), min(green, 255), min(blue, 255)
    return None


def _get_palette_color(index: int) -> Color:
    if index < 16:
        return index
    if index >= 232:
        grey = 8 + 10 * (index - 232)
        return grey, grey, grey
    levels, cell = (0, 95, 135, 175, 215, 255), index - 16
    return levels[cell // 36], levels[cell // 6 % 6], levels[cell % 6]
