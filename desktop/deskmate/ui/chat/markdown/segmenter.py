"""Split streaming Markdown into short prose and code segments, so that only the last is rendered again."""

import re
from dataclasses import dataclass

from deskmate.ui.chat.markdown.renderer import count_delimiters

# Sizes are in characters. A Markdown delimiter is slower to render, and adds `_DELIMITER_COST`.
PROSE_SIZE = 1500  # soft limit: split at the next paragraph, list item or table row
PROSE_LIMIT = 4000  # hard limit: split at any line, or inside a line of this length

_DELIMITER_COST = 8
_OPENING = re.compile(
    r"(?P<indent>[ \t]*(?:(?:[-*+]|\d{1,9}[.)]) +)?)(?P<fence>`{3,}(?!.*`)|~{3,})(?P<info>.*)"
)
_ITEM = re.compile(r"(?:[-*+]|(?P<number>\d{1,9})[.)]) ")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[ |:-]+$")


@dataclass
class Prose:
    text: str = ""


@dataclass
class Code:
    language: str
    text: str = ""
    closed: bool = False


type Segment = Prose | Code


class Segmenter:
    """Accepts chunks of any size. All segments but the last are final; the last is only appended to."""

    def __init__(self) -> None:
        self.segments: list[Segment] = []
        self._line = ""  # the incomplete line
        self._inside_line = False  # the start of this overlong line has been consumed
        self._code: list[str] = []
        self._fence = ""
        self._indent = 0  # of the latest fence, which may be inside a list item
        self._size = 0  # of the last segment, if it is prose
        self._previous = ""
        self._table_head = ""
        self._next_number = 0  # in the current ordered list

    @property
    def tail(self) -> str:
        """The incomplete line, displayed after the last segment. Empty while it could be a fence."""
        if _OPENING.match(self._line) or not self._line.strip(" \t\r`~"):
            return ""
        return self._dedent(self._line)

    def feed(self, text: str) -> None:
        *lines, self._line = (self._line + text).split("\n")
        chunk_count = len(self._code)
        for line in lines:
            self._add_line(self._split_long_line(line).removesuffix("\r") + "\n")
        self._line = self._split_long_line(self._line)
        if len(self._code) > chunk_count + 1:  # a million short strings are slow to join and to free
            self._code[chunk_count:] = ["".join(self._code[chunk_count:])]
        if self.tail:
            self._ensure_open_segment()

    def finish(self) -> bool:
        """Terminate the incomplete line, and return whether there was one."""
        if unfinished := bool(self._line):
            self.feed("\n")
        self.join_code()
        return unfinished

    def _split_long_line(self, line: str) -> str:
        while len(line) > PROSE_LIMIT:
            cut = line.rfind(" ", PROSE_SIZE, PROSE_LIMIT) + 1 or PROSE_LIMIT
            self._add_line(line[:cut])
            line = line[cut:]
        return line

    def _add_line(self, line: str) -> None:
        is_full_line = not self._inside_line and line.endswith("\n")
        last = self.segments[-1] if self.segments else None
        if isinstance(last, Code) and not last.closed:
            if is_full_line and self._is_closing_fence(line):
                self.join_code()
                last.closed = True
            else:
                self._code.append(self._dedent(line))
        elif is_full_line and (opening := _OPENING.match(line)):
            self._fence, self._indent = opening["fence"], len(opening["indent"])
            self.segments.append(Code(next(iter(opening["info"].split()), "")))
        elif line.strip() or isinstance(last, Prose):
            self._add_prose(line)
        self._inside_line = not line.endswith("\n")

    def join_code(self) -> None:
        """Flush buffered code into the open segment. Doing so per chunk is slow for a large block."""
        if self._code:
            self.segments[-1].text += "".join(self._code)
            self._code.clear()

    def _is_closing_fence(self, line: str) -> bool:
        fence = line.strip()
        depth = len(line) - len(line.lstrip())
        return fence.startswith(self._fence) and not fence.strip(fence[0]) and depth < self._indent + 4

    def _dedent(self, line: str) -> str:
        if self._inside_line:
            return line
        return line[: self._indent].lstrip(" \t") + line[self._indent :]

    def _ensure_open_segment(self) -> Segment:
        if not self.segments or (isinstance(last := self.segments[-1], Code) and last.closed):
            self.segments.append(Prose())
        return self.segments[-1]

    def _add_prose(self, line: str) -> None:
        at_margin = not line[0].isspace()
        if at_margin:
            self._indent = 0
        line = self._dedent(line)
        item = _ITEM.match(line)
        new_paragraph = at_margin and not self._previous.strip()
        if not line.strip():
            self._table_head = ""
        if item and item["number"]:
            self._next_number = self._next_number or int(item["number"])
        elif item or new_paragraph:
            self._next_number = 0

        size = self._size if self._ensure_open_segment().text else 0
        if size > PROSE_LIMIT or (size > PROSE_SIZE and (new_paragraph or item or self._table_head)):
            self.segments.append(Prose(self._table_head))
            size = 0
            if item and item["number"]:  # Markdown numbers a list from its first item
                line = f"{self._next_number}{line[item.end('number') :]}"
        self.segments[-1].text += line
        # A short table row is padded with empty cells.
        delimiter_count = count_delimiters(line) + self._table_head.count("|") // 2
        self._size = size + len(line) + _DELIMITER_COST * delimiter_count

        if item and item["number"]:
            self._next_number += 1
        if "|" in self._previous and _TABLE_RULE.match(line) and len(self._previous) < PROSE_SIZE // 2:
            self._table_head = self._previous + line
        self._previous = line
