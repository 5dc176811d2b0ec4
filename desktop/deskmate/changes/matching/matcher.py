"""Locate quoted text in a file. Each search returns all matches, up to `MAX_MATCHES`."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

lazy from rapidfuzz import fuzz, process

from deskmate.changes.matching.lines import (
    ASCII_EQUIVALENTS,
    MAX_COMPARED_LENGTH,
    find_nonblank,
    is_comment,
    normalize_line,
    normalize_typography,
)

MAX_MATCHES = 50
type Block = list[int]  # the file index of each non-blank line of a quote

# Alphabets only: in scripts without spaces, any position may be a word boundary.
_LETTER = r"[0-9A-Za-z_\u00c0-\u052f]"
_WORD_START = re.compile(rf"(?<!{_LETTER})|(?<=\\[nrt])|(?!{_LETTER})")
_WORD_END = re.compile(rf"(?:(?<!{_LETTER})|(?!{_LETTER}))(?!(?<=\d)\.\d)")
_MAX_VARIANT_LENGTH = 4000  # `keep_typography` is quadratic; longer quotes match as whole lines
TYPOGRAPHY_TOKEN = re.compile(r"\.\.\.|\w+|.", re.DOTALL)
_TOKEN = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|\w+|\S""")


class LineMatcher:
    """Searches `text`, whose line endings are LF."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text

    @cached_property
    def lines(self) -> list[str]:
        return self.text.removesuffix("\n").split("\n")

    @cached_property
    def _nonblank(self) -> list[int]:
        return find_nonblank(self.lines)

    @cached_property
    def _keys(self) -> list[str]:
        return [normalize_line(self.lines[index]) for index in self._nonblank]

    def get_line_index(self, offset: int) -> int:
        return self.text.count("\n", 0, offset)

    def find_substrings(self, quote: str) -> Iterator[range]:
        """Yield each occurrence of `quote`, including overlapping ones."""
        start = -1
        while (start := self.text.find(quote, start + 1)) >= 0:
            yield range(start, start + len(quote))

    def find_whole_words(self, quote: str) -> list[range]:
        """Return the occurrences of `quote` that split no word or number."""
        spans = (
            span
            for span in self.find_substrings(quote)
            if _WORD_START.match(self.text, span.start) and _WORD_END.match(self.text, span.stop)
        )
        return list(islice(spans, MAX_MATCHES))

    def find_typographic_variants(self, quote: str) -> list[range]:
        """Return the occurrences of `quote` with any form of its quotation marks, dashes and spaces."""
        if len(quote) > _MAX_VARIANT_LENGTH or (quote.isascii() and self.text.isascii()):
            return []
        pattern = ""
        for token in TYPOGRAPHY_TOKEN.findall(quote):
            plain = ASCII_EQUIVALENTS.get(token, token)
            # A set: duplicate alternatives would make backtracking exponential.
            equivalents = {key for key, value in ASCII_EQUIVALENTS.items() if value == plain}
            variants = {token, plain, *equivalents} - {""}
            pattern += f"(?:{'|'.join(map(re.escape, variants))})"
        return self._find_spans(pattern, 0)

    def find_spacing_variants(self, quote: str) -> list[range]:
        """Return the occurrences of a partial line with any whitespace between its tokens."""
        tokens = _TOKEN.findall(quote)
        if len(tokens) < 3 or "\n" in quote:
            return []
        pattern = r"[ \t]*".join(re.escape(token) + _WORD_END.pattern for token in tokens)
        return self._find_spans(pattern, self.text.find(tokens[0]))

    def _find_spans(self, pattern: str, start: int) -> list[range]:
        spans: list[range] = []
        if start >= 0:
            search = re.compile(f"(?:{_WORD_START.pattern}){pattern}{_WORD_END.pattern}").search
            while len(spans) < MAX_MATCHES and (match := search(self.text, start)):
                spans.append(range(*match.span()))
                start = match.start() + 1
        return spans

    def find_blocks(self, quote: list[str]) -> list[Block]:
        """Match whole lines, ignoring blank lines, indentation, spacing and typography."""
        expected = [quote[index] for index in find_nonblank(quote)]
        return list(islice(self._iterate_blocks(expected, wildcards=set()), MAX_MATCHES))

    def find_blocks_with_typos(self, quote: list[str], new: list[str]) -> list[Block]:
        """As `find_blocks`, but comments that the edit preserves may differ slightly. Code may not."""
        expected = [quote[index] for index in find_nonblank(quote)]
        comments = {index for index, line in enumerate(expected) if is_comment(self.path, line)}
        if not comments or len(expected) - len(comments) < 2:
            return []
        blocks = list(islice(self._iterate_blocks(expected, wildcards=comments), 2))
        kept = {normalize_line(line) for line in new}
        for block in blocks:
            for index in comments:
                line = self.lines[block[index]]
                quoted, actual = normalize_line(expected[index]), normalize_line(line)
                is_similar = is_comment(self.path, line) and fuzz.ratio(quoted, actual) >= 90
                if quoted != actual and not (is_similar and kept & {quoted, actual}):
                    return []
        return blocks

    def _iterate_blocks(self, expected: list[str], wildcards: set[int]) -> Iterator[Block]:
        keys = {index: normalize_line(line) for index, line in enumerate(expected) if index not in wildcards}
        if not keys:
            return
        counts = Counter(self._keys)
        rarest = min(keys, key=lambda index: counts[keys[index]])
        for start in range(len(self._keys) - len(expected) + 1 if counts[keys[rarest]] else 0):
            if self._keys[start + rarest] != keys[rarest]:
                continue
            if all(self._keys[start + index] == key for index, key in keys.items()):
                block = self._nonblank[start : start + len(expected)]
                if all(_have_same_tokens(expected[index], self.lines[block[index]]) for index in keys):
                    yield block

    def find_closest(self, quote: list[str]) -> range:
        """Return the most similar lines, starting just above the first difference. May be empty."""
        expected = [normalize_line(quote[index])[:MAX_COMPARED_LENGTH] for index in find_nonblank(quote)][:40]
        keys = [key[:MAX_COMPARED_LENGTH] for key in self._keys]
        starts = {
            max(match[2] - index, 0)
            for index in sorted(range(len(expected)), key=lambda index: -len(expected[index]))[:4]
            for match in process.extract(expected[index], keys, scorer=fuzz.ratio, limit=5, score_cutoff=50)
        }
        if not starts:
            return range(0)
        joined = "\n".join(expected)
        start = max(
            sorted(starts), key=lambda row: fuzz.ratio(joined, "\n".join(keys[row : row + len(expected)]))
        )
        block = self._nonblank[start : start + len(expected)]
        differing = next((index for index in range(len(block)) if keys[start + index] != expected[index]), 0)
        return range(block[max(differing - 3, 0)], block[-1] + 1)


def _have_same_tokens(one: str, other: str) -> bool:
    """Whitespace between two words or inside a string literal is significant."""
    return one.strip() == other.strip() or (
        _TOKEN.findall(normalize_typography(one)) == _TOKEN.findall(normalize_typography(other))
    )
