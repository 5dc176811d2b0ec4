"""The result types of a search."""

from dataclasses import dataclass

LINE_WIDTH = 160
_LEADING_HITS = 3


@dataclass(frozen=True)
class Hit:
    """Lines `start` to `end` of a file (1-based, inclusive), which `text` holds with "\\n" endings."""

    path: str
    start: int
    end: int
    name: str
    kind: str
    language: str
    text: str
    score: float
    parent: str | None = None
    line: int = 0  # the line that best matches the query, or 0
    column: int = 0  # the offset of the match in that line, if the line is longer than LINE_WIDTH

    @property
    def qualified_name(self) -> str:
        return f"{self.parent}.{self.name}" if self.parent else self.name

    def format_excerpt(self, line_count: int = 6) -> str:
        """Return at most `line_count` lines around the best one, with "…" where lines are omitted."""
        lines = self.text.removesuffix("\n").split("\n")
        first = max(0, min(self.line - self.start - (line_count - 1) // 3, len(lines) - line_count))
        shown = [
            _truncate_line(line, self.column if number == self.line else 0)
            for number, line in enumerate(lines[first : first + line_count], self.start + first)
        ]
        return "\n".join(["…"] * (first > 0) + shown + ["…"] * (first + line_count < len(lines)))


def _truncate_line(line: str, column: int) -> str:
    start = max(0, min(column - LINE_WIDTH // 4, len(line) - LINE_WIDTH))
    return "…" * (start > 0) + line[start : start + LINE_WIDTH] + "…" * (start + LINE_WIDTH < len(line))


@dataclass(frozen=True)
class SearchResults:
    """Hits, best first. `partial` is set if some files were not searched before the timeout."""

    hits: list[Hit]
    partial: bool = False
    exact: bool = False  # the hits are the definitions of the requested name

    def as_text(self) -> str:
        """Short text for a model: code for the first hits, one line for each of the rest."""
        parts = [self._format_hit(rank, hit) for rank, hit in enumerate(self.hits)]
        if not parts:
            parts.append("Nothing found. Try other words, or list the files.")
        if self.partial:
            parts.append("(Partial results: the project is still being indexed.)")
        return "\n".join(parts)

    def _format_hit(self, rank: int, hit: Hit) -> str:
        if not hit.text:
            return hit.path
        heading = f"{hit.path}:{hit.start}-{hit.end}"
        if hit.name:
            heading += f" {hit.kind} {hit.qualified_name}"
        if rank >= _LEADING_HITS:
            return heading if hit.name else f"{heading} {hit.format_excerpt(1).strip('…').strip()}"
        line_count = 40 // min(len(self.hits), _LEADING_HITS) if self.exact else 6
        return f"{heading}\n{hit.format_excerpt(line_count)}"
