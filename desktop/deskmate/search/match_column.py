"""Locate a query's match within a long line, such as a minified bundle."""

import re
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from deskmate.search.results import LINE_WIDTH, Hit
from deskmate.search.tokenizer import tokenize


def add_match_column(hit: Hit, literals: Sequence[str], weights: Mapping[str, float]) -> Hit:
    """Set `hit.column` if the hit's best line is too long for an excerpt to show whole."""
    line = hit.text.split("\n")[hit.line - hit.start] if hit.text else ""
    if len(line) <= LINE_WIDTH:
        return hit
    for literal in sorted((literal.partition("\n")[0] for literal in literals), key=len, reverse=True):
        if literal and (match := re.search(rf"(?<!\w){re.escape(literal)}(?!\w)", line)):
            return replace(hit, column=match.start())
    column = _find_densest_window(line, weights)
    columns = (column, *(line.find(literal) for literal in literals))
    return replace(hit, column=next((column for column in columns if column >= 0), 0))


def _find_densest_window(line: str, weights: Mapping[str, float]) -> int:
    """Return the start of the span whose distinct terms weigh most, or -1 if `line` has none of them."""

    @cache
    def match_terms(word: str) -> list[str]:
        word_terms = tokenize(word)
        return [term for term in weights if term in word_terms]

    window: deque[tuple[int, list[str]]] = deque()
    counts: Counter[str] = Counter()
    best_score, best_column = 0.0, -1
    # Scripts without spaces have one term per character.
    for word in re.finditer(r"[\u2e80-\ud7ff]|[^\W_\u2e80-\ud7ff]+", line):
        if matched := match_terms(word[0]):
            while window and word.end() - window[0][0] > LINE_WIDTH // 2:
                counts.subtract(window.popleft()[1])
            window.append((word.start(), matched))
            counts.update(matched)
            if (score := sum(weights[term] for term, count in counts.items() if count)) > best_score:
                best_score, best_column = score, window[0][0]
    return best_column
