"""An immutable source text with its syntax tree and symbols. Rows are zero-based line indices."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

lazy from tree_sitter import Node

from deskmate.syntax.languages import get_language, is_code
from deskmate.syntax.parsers import parse_source
from deskmate.syntax.symbol import Symbol
from deskmate.syntax.symbols import extract_symbols


def get_indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


@dataclass(frozen=True)
class SourceFile:
    path: str
    text: str  # with LF line endings

    @cached_property
    def lines(self) -> list[str]:
        return self.text.removesuffix("\n").split("\n") if self.text else []

    @property
    def language(self) -> str:
        return get_language(self.path)

    @property
    def is_code(self) -> bool:
        return is_code(self.language)

    @property
    def is_prose(self) -> bool:
        return self.language in ("markdown", "rst", "text")

    @cached_property
    def nodes(self) -> list[Node]:
        """All syntax nodes in source order; empty for a language without a parser."""
        tree = parse_source(self.path, self.text.encode(errors="replace"))
        nodes, stack = [], [tree.root_node] if tree else []
        while stack:
            nodes.append(node := stack.pop())
            stack += reversed(node.children)
        return nodes

    @cached_property
    def locations(self) -> list[SourceLocation]:
        return [SourceLocation(self, symbol) for symbol in extract_symbols(self.path, self.text)]

    @cached_property
    def comment_rows(self) -> frozenset[int]:
        """The rows that hold only a comment or a docstring."""
        rows: set[int] = set()
        for node in self.nodes:
            is_docstring = node.type == "expression_statement" and node.children[0].type == "string"
            if "comment" in node.type or (is_docstring and node.child_count == 1):
                (first, column), (last, end_column) = node.start_point, node.end_point
                starts_line = not self.lines[first].encode(errors="replace")[:column].strip()
                rows.update(range(first + (not starts_line), last + bool(end_column)))
        return frozenset(rows)

    @cached_property
    def string_rows(self) -> frozenset[int]:
        """The rows that continue a string literal. Their whitespace is data."""
        strings = (node for node in self.nodes if node.type.endswith(("string", "string_literal")))
        rows = {row for node in strings for row in range(node.start_point.row + 1, node.end_point.row + 1)}
        return frozenset(rows - self.comment_rows)

    def get_code_rows(self, rows: Iterable[int]) -> list[int]:
        rows = (row for row in rows if row not in self.comment_rows)
        return [row for row in rows if self.lines[row].strip() or row in self.string_rows]

    def get_margin(self, rows: Iterable[int]) -> str:
        """The shortest indentation among `rows`."""
        indents = (
            get_indent(self.lines[row]) for row in rows if self.lines[row] and row not in self.string_rows
        )
        return min(indents, key=len, default="")

    def reindent_rows(self, rows: Sequence[int], indent: str) -> list[str]:
        margin = self.get_margin(rows)
        return [
            line if row in self.string_rows or not line else indent + line.removeprefix(margin)
            for row in rows
            for line in [self.lines[row]]
        ]

    def get_range(self, rows: range) -> SourceLocation:
        return SourceLocation(self, Symbol("", "block", rows.start + 1, rows.stop))

    def find_location(self, row: int) -> SourceLocation:
        """The innermost named symbol that contains `row`, or else the statement at `row`."""
        enclosing = [each for each in self.locations if each.name and row in each.rows]
        return enclosing[-1] if enclosing else self.get_range(self.find_statement(row))

    def find_statement(self, row: int) -> range:
        """The rows of the smallest statement that contains `row`."""
        statements = [
            range(node.start_point.row, node.end_point.row + 1)
            for node in self.nodes
            if node.start_point.row <= row <= node.end_point.row
            and node.type.endswith(("statement", "declaration", "definition"))
        ]
        return min(statements, key=len, default=range(row, row + 1))

    def splice(self, start: int, stop: int, lines: Iterable[str]) -> SourceFile:
        text = "".join(f"{line}\n" for line in [*self.lines[:start], *lines, *self.lines[stop:]])
        return SourceFile(self.path, text if self.text[-1:] in ("\n", "") else text.removesuffix("\n"))


@dataclass(frozen=True)
class SourceLocation:
    """A symbol or a range of lines, with its file."""

    source: SourceFile
    symbol: Symbol

    @property
    def name(self) -> str:
        return self.symbol.name

    @property
    def qualified_name(self) -> str:
        return f"{self.symbol.parent}.{self.name}" if self.symbol.parent else self.name

    @property
    def title(self) -> str:
        """Markdown for the user."""
        return f"`{self.qualified_name}` in `{self.source.path}`" if self.name else f"`{self.source.path}`"

    @property
    def rows(self) -> range:
        return range(self.symbol.start - 1, min(self.symbol.end, len(self.source.lines)))

    @property
    def comment_start(self) -> int:
        """The first row of the comment directly above, or without one, of the symbol."""
        start = self.rows.start
        while start - 1 in self.source.comment_rows:
            start -= 1
        return start

    @property
    def text(self) -> str:
        return "\n".join(self.source.lines[row] for row in self.rows)

    @property
    def is_function(self) -> bool:
        return self.symbol.kind in ("function", "method")

    @property
    def is_constructor(self) -> bool:
        return self.is_function and self.name in ("__init__", "constructor", self.symbol.parent)

    def iterate_members(self) -> Iterator[SourceLocation]:
        for each in self.source.locations:
            if each.symbol.parent == self.name and each.rows.start in self.rows[1:]:
                yield each
