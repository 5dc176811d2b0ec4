"""Merge a code block from the model's answer into a file, by the symbols that both define."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from deskmate.errors import DeskmateError
from deskmate.syntax.check import find_new_syntax_error
from deskmate.syntax.imports import IMPORT, insert_imports
from deskmate.syntax.source_file import SourceFile, SourceLocation
from deskmate.syntax.symbol import Symbol

type _Replacement = tuple[int, int, list[str]]  # start index, end index, new lines


@dataclass(frozen=True)
class MergeResult:
    text: str
    omitted_lines: Sequence[str] = ()  # neither a definition, an import nor a line of the file


class _Source(SourceFile):
    @property
    def symbols(self) -> list[Symbol]:
        return [location.symbol for location in self.locations if location.name]

    def get_children(self, parent: Symbol | None) -> list[Symbol]:
        """Return the outermost symbols inside `parent`, or of the whole text."""
        children: list[Symbol] = []
        for symbol in self.symbols:
            is_inside = parent is None or parent.start < symbol.start <= parent.end
            if is_inside and (not children or symbol.start > children[-1].end):
                children.append(symbol)
        return children

    def get_indent(self, symbol: Symbol) -> str:
        return self.get_margin([symbol.start - 1])

    def get_lines(self, symbol: Symbol, indent: str) -> list[str]:
        return self.reindent_rows(SourceLocation(self, symbol).rows, indent)


def merge_code(path: str, text: str, code: str) -> MergeResult:
    """Replace the symbols of `text` that `code` defines, and add its new ones. Nothing is deleted.

    Raises DeskmateError if `code` has no unambiguous position, or if the result does not parse.
    """
    code = code.strip("\n") + "\n"
    if not text.strip():
        result = MergeResult(code)
    else:
        target, block = _Source(path, text), _Source(path, code)
        replacements, remaining = _plan_replacements(path, target, block)
        lines = list(target.lines)
        for start, end, new_lines in sorted(replacements, key=lambda item: item[:2])[::-1]:
            lines[start:end] = new_lines
        imports = [line for line in remaining if IMPORT.match(line) and not line.endswith(("(", "{"))]
        merged = insert_imports(path, "\n".join(lines) + "\n" * text.endswith("\n"), imports)
        result = MergeResult(merged, [line for line in remaining if line not in imports])
    if error := find_new_syntax_error(
        path, text.encode(errors="replace"), result.text.encode(errors="replace")
    ):
        raise DeskmateError(f"With this code, {path} would have a syntax error ({error}).")
    return result


def _plan_replacements(path: str, target: _Source, block: _Source) -> tuple[list[_Replacement], list[str]]:
    if not block.symbols:  # a method outside its class does not parse in most languages
        matches = [
            each for each in target.symbols if target.lines[each.start - 1].strip() == block.lines[0].strip()
        ]
        if len(matches) != 1:
            raise DeskmateError(f"This code defines no function, class or key to merge into {path}.")
        lines = block.get_lines(Symbol("", "block", 1, len(block.lines)), target.get_indent(matches[0]))
        return [(matches[0].start - 1, matches[0].end, lines)], []
    existing_lines = {"", *(line.strip() for line in target.lines)}
    covered = {index for symbol in block.symbols for index in range(symbol.start - 1, symbol.end)}
    remaining = [
        line
        for index, line in enumerate(block.lines)
        if index not in covered and line.strip() not in existing_lines
    ]
    return list(_merge_scope(path, target, block, None, None)), remaining


def _merge_scope(
    path: str, target: _Source, block: _Source, target_parent: Symbol | None, block_parent: Symbol | None
) -> Iterator[_Replacement]:
    siblings, symbols = target.get_children(target_parent), block.get_children(block_parent)
    if len({symbol.name for symbol in symbols}) < len(symbols):
        raise DeskmateError("This code defines a name twice, so it has no single version to merge.")
    definitions = [symbol for symbol in siblings if symbol.kind != "variable"]
    previous = (definitions or siblings or [Symbol("", "block", 1, len(target.lines))])[-1]
    for symbol in symbols:
        matches = [each for each in siblings if each.name == symbol.name]
        if not matches and target_parent is None:
            matches = [each for each in target.symbols if each.name == symbol.name]
        if len(matches) > 1:
            raise DeskmateError(f"{path} defines {symbol.name} {len(matches)} times.")
        if not matches:
            indent = target.get_indent(previous)
            gap = (1 + (path.endswith(".py") and not indent)) * (symbol.end > symbol.start)
            yield previous.end, previous.end, [""] * gap + block.get_lines(symbol, indent)
            continue
        previous = matches[0]
        members = {member.name for member in block.get_children(symbol)}
        if any(member.name not in members for member in target.get_children(previous)):
            yield from _merge_scope(path, target, block, previous, symbol)
        else:
            yield previous.start - 1, previous.end, block.get_lines(symbol, target.get_indent(previous))
