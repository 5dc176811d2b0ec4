"""The lines of a symbol that the model is shown, and the merge of its rewrite into the file."""

from collections.abc import Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Indel

from deskmate.agent.pipeline.prompts import fence_code
from deskmate.search.tokenizer import tokenize
from deskmate.syntax.source_file import SourceFile, SourceLocation, get_indent


@dataclass(frozen=True)
class CodeRegion:
    """Comments and blank lines between `rows` are not shown, so they cost no tokens and cannot be lost."""

    source: SourceFile
    rows: Sequence[int]

    @property
    def text(self) -> str:
        return "\n".join(self.source.reindent_rows(self.rows, ""))

    @property
    def markdown(self) -> str:
        return fence_code(self.text, self.source.language)

    def merge_rewrite(self, code: str) -> SourceFile:
        """Apply the lines in which `code` differs from the region. All other lines keep their bytes."""
        reply = SourceFile(self.source.path, code)
        rows = [row for row, line in enumerate(reply.lines) if line.strip() or row in reply.string_rows]
        if not self.source.comment_rows.intersection(self.rows):
            rows = reply.get_code_rows(rows)  # a model's own comments describe its change, not the code
        new_lines = reply.reindent_rows(rows, self.source.get_margin(self.rows))
        old_lines = [self.source.lines[row] for row in self.rows]
        blocks = Indel.opcodes(
            [*map(_get_line_key, old_lines)], [*map(_get_line_key, new_lines)]
        ).as_matching_blocks()
        replacements: dict[int, list[str]] = {}
        old_index = new_index = 0
        for block in blocks:
            added = new_lines[new_index : block.b]
            for row in self.rows[old_index : block.a]:
                replacements[row] = [added.pop(0)] if added else []
            if added and block.a > old_index:
                replacements[self.rows[block.a - 1]] += added
            elif added:
                row = self._find_insertion_row(block.a)
                replacements[row] = [*added, *self.source.lines[row : row + 1]]
            old_index, new_index = block.a + block.size, block.b + block.size
        result = self.source
        for row in sorted(replacements, reverse=True):
            result = result.splice(row, row + 1, replacements[row])
        return result

    def _find_insertion_row(self, index: int) -> int:
        """Directly after the preceding row of the region, but after a docstring that follows it."""
        if index == 0:
            return self.rows[0]
        row = self.rows[index - 1] + 1
        is_docstring = row in self.source.comment_rows and self.source.lines[row].lstrip()[:1] in "\"'r"
        return self.source.find_statement(row).stop if is_docstring else row


def _get_line_key(line: str) -> str:
    """A line that differs only in its inner spacing was miscopied, so the original is kept."""
    return get_indent(line) + "".join(line.split())


def rank_rows(source: SourceFile, rows: Sequence[int], text: str) -> list[int]:
    """`rows` by the terms that they share with `text`, best first. A term in few rows weighs more."""
    terms = set(tokenize(text).split())
    shared = {row: terms.intersection(tokenize(source.lines[row]).split()) for row in rows}
    counts = {term: sum(term in each for each in shared.values()) for term in terms}
    return sorted(rows, key=lambda row: -sum(1 / counts[term] for term in shared[row]))


def select_region(location: SourceLocation, text: str, max_lines: int, row: int | None = None) -> CodeRegion:
    """All code of `location` if it has at most `max_lines` lines.

    Otherwise the complete statements around `row`, or around the line that matches `text` best.
    """
    source = location.source
    rows = source.get_code_rows(location.rows) or [row for row in location.rows if source.lines[row].strip()]
    if len(rows) <= max_lines:
        return CodeRegion(source, rows)
    center = rank_rows(source, rows[1:], text)[0] if row is None else row
    best = [center]
    for node in source.nodes:
        if node.start_point.row <= center <= node.end_point.row and node.type.endswith("statement"):
            inside = [row for row in rows if node.start_point.row <= row <= node.end_point.row]
            best = inside if len(best) < len(inside) <= max_lines // 2 else best
    return CodeRegion(source, best)
