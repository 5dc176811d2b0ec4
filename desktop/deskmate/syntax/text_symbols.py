"""Symbols of text without a grammar: sections, keys, or blocks between blank lines."""

import re
from collections.abc import Iterator
from dataclasses import replace

from deskmate.syntax.languages import get_language
from deskmate.syntax.symbol import Symbol

MAX_BLOCK_LINES = 40

_HEADING = re.compile(r"(#{1,6})[ \t]+(.+)")
_UNDERLINE = re.compile(r"([=\-~^*#+\"])\1{2,}\s*$")
_TABLE = re.compile(r"\[+([^\[\]]+)\]+\s*(?:[#;].*)?$")
_SETTING = re.compile(r"([\w.\-\"']+)\s*[=:]")
_NESTED_KEY = re.compile(r"""\s*(?:"([^"]{1,80})"\s*:|'?([\w.\-/$]{1,80})'?\s*:(?:\s|$))""")
_TARGET = re.compile(r"([\w.\-/%]+)\s*(?::|[?+]?=)")
# The first line of a function or class in most languages without a grammar.
_DEFINITION = re.compile(
    r"\s*(?:\w+ +){0,3}?(?:(class|module|struct|interface|trait|object|enum)|def|function|func|fun|fn|sub)"
    r" +(?:self\.)?([^\W\d][\w?!]*)|([\w-]+) *\(\) *\{"
)
_CLOSER = re.compile(r"\s*(?:[)\]}]|end\b)")
_WITH_DEFINITIONS = {"ruby", "php", "shell", "lua", "kotlin", "swift", "scala", "c#", "perl", "dart", "vue"}


def extract_text_symbols(path: str, text: str) -> list[Symbol]:
    lines = text.removesuffix("\n").split("\n")
    language = get_language(path)
    symbols: list[Symbol] = []
    if language in ("markdown", "rst", "text"):
        symbols = _build_sections(lines, list(_find_headings(lines, language == "markdown")))
    elif language in ("toml", "ini"):
        symbols = _find_tables(lines)
    elif language in ("yaml", "json", "make"):
        symbols = _build_indented(lines, _find_keys(lines, _TARGET if language == "make" else _NESTED_KEY))
    elif language in _WITH_DEFINITIONS:
        symbols = _build_indented(lines, _find_definitions(lines))
    return symbols or list(split_blocks(lines, 1, len(lines)))


def split_blocks(lines: list[str], first: int, last: int) -> Iterator[Symbol]:
    """Split the non-blank lines from `first` to `last` into blocks, at blank lines where possible."""
    start = None
    for number in range(first, last + 1):
        blank = not lines[number - 1].strip()
        if start is None:
            if blank:
                continue
            start = number
        size = number - start + 1
        if number == last or size >= MAX_BLOCK_LINES or (blank and size > 8):
            yield Symbol("", "block", start, _trim_end(lines, start, number))
            start = None


def _trim_end(lines: list[str], start: int, end: int) -> int:
    while end > start and not lines[end - 1].strip():
        end -= 1
    return end


def _find_headings(lines: list[str], markdown: bool) -> Iterator[tuple[int, int, str]]:
    """Yield (line number, level, title)."""
    fenced = False
    styles: list[str] = []
    for number, (line, following) in enumerate(zip(lines, [*lines[1:], ""], strict=True), 1):
        if markdown and line.lstrip().startswith(("```", "~~~")):
            fenced = not fenced
        elif fenced:
            continue
        elif markdown and (heading := _HEADING.match(line)):
            yield number, len(heading[1]), heading[2].strip("# \t")
        elif _UNDERLINE.match(following) and line.strip() and not _UNDERLINE.match(line):
            if following[0] not in styles:
                styles.append(following[0])
            yield number, styles.index(following[0]) + 1, line.strip()


def _build_sections(lines: list[str], headings: list[tuple[int, int, str]]) -> list[Symbol]:
    """A section ends at the next heading of the same or a higher level."""
    symbols: list[Symbol] = []
    open_sections: list[tuple[int, int]] = []  # (level, index in `symbols`)
    for number, level, title in [*headings, (len(lines) + 1, 0, "")]:
        while open_sections and open_sections[-1][0] >= level:
            index = open_sections.pop()[1]
            symbols[index] = replace(symbols[index], end=_trim_end(lines, symbols[index].start, number - 1))
        if level:
            parent = symbols[open_sections[-1][1]].name if open_sections else None
            open_sections.append((level, len(symbols)))
            symbols.append(Symbol(title[:100], "section", number, number, parent))
    return symbols


def _find_tables(lines: list[str]) -> list[Symbol]:
    headings = [(n, 1, table[1].strip()) for n, line in enumerate(lines, 1) if (table := _TABLE.match(line))]
    symbols = _build_sections(lines, headings) + _build_indented(lines, _find_keys(lines, _SETTING))
    symbols.sort(key=lambda symbol: symbol.start)
    table_name = None
    for index, symbol in enumerate(symbols):
        if symbol.kind == "section":
            table_name = symbol.name
        else:
            symbols[index] = replace(symbol, parent=table_name)
    return symbols


def _find_keys(lines: list[str], pattern: re.Pattern[str]) -> dict[int, tuple[str, str]]:
    return {
        number: (key[key.lastindex or 0].strip("\"'"), "key")
        for number, line in enumerate(lines, 1)
        if (key := pattern.match(line))
    }


def _find_definitions(lines: list[str]) -> dict[int, tuple[str, str]]:
    return {
        number: (match[2] or match[3], "class" if match[1] else "function")
        for number, line in enumerate(lines, 1)
        if (match := _DEFINITION.match(line))
    }


def _build_indented(lines: list[str], openers: dict[int, tuple[str, str]]) -> list[Symbol]:
    """Each of `openers` (line number to name and kind) spans the deeper lines and its closing line."""
    symbols: list[Symbol] = []
    stack: list[tuple[int, int]] = []  # (indent, index in `symbols`)
    previous = 0
    for number, line in enumerate([*lines, "."], 1):
        content = line.lstrip()
        if not content or content == "{":
            continue
        indent = len(line) - len(content) + content.startswith("- ")
        while stack and stack[-1][0] >= indent:
            depth, index = stack.pop()
            closes = depth == indent and _CLOSER.match(line)
            end = number if closes else max(previous, symbols[index].start)
            symbols[index] = replace(symbols[index], end=end)
        if number in openers and len(stack) < 4:
            name, kind = openers[number]
            parent = symbols[stack[-1][1]] if stack else None
            if kind == "function" and parent and parent.kind == "class":
                kind = "method"
            stack.append((indent, len(symbols)))
            symbols.append(Symbol(name, kind, number, number, parent.name if parent else None))
        previous = number
    return symbols
