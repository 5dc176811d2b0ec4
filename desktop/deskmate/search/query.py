"""Parse a query: natural language, an identifier or an exact string. There are no operators."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise

from deskmate.search.tokenizer import join_terms, split_words, tokenize
from deskmate.syntax.languages import get_language

MAX_CHARS = 2000
_MAX_TERMS = 32
_STOP_WORDS = {
    "a", "about", "after", "also", "am", "an", "and", "any", "anything", "are", "as", "at", "be", "been",
    "being", "but", "by", "can", "code", "could", "did", "do", "does", "doing", "done", "for", "from",
    "gets", "had", "happen", "happens", "has", "have", "how", "i", "if", "implemented", "in", "instead",
    "into", "is", "it", "its", "just", "like", "me", "my", "need", "of", "on", "one", "or", "our",
    "please", "should", "so", "some", "something", "than", "that", "the", "their", "them", "then",
    "there", "these", "they", "this", "those", "to", "up", "us", "want", "was", "we", "were", "what",
    "when", "where", "whether", "which", "while", "who", "why", "will", "with", "would", "you", "your",
    "s", "t", "defined",
}  # fmt: skip
_QUOTED = re.compile(r"`([^`\n]+)`|\"([^\"\n]+)\"|“([^”\n]+)”|(?<!\w)'([^'\n]+)'(?!\w)")
_TOKEN = re.compile(r"[\w$]+(?:(?:[./\-#]|::)[\w$]+)*(?:\(\))?")
_CODE_LIKE = re.compile(r"_|[a-z][A-Z]|\w[./#]\w\w|::|\(\)|^[A-Z]{2,}[a-z]{2}")
_KINDS = {"function": ("function", "method"), "class": ("class", "type"), "variable": ("variable", "field")}


@dataclass(frozen=True)
class Query:
    text: str
    terms: tuple[str, ...]
    pairs: tuple[str, ...]  # adjacent terms, formatted as in `Document.body`
    joined: tuple[str, ...]  # adjacent words concatenated: "user name" may be `username`
    literals: tuple[str, ...]  # strings that the target is likely to contain verbatim
    names: tuple[tuple[str, str], ...]  # candidate (symbol name, qualifier) pairs, in lower case
    files: tuple[str, ...]  # candidate path suffixes, in lower case


def parse_query(text: str) -> Query:
    text = text[:MAX_CHARS].encode(errors="replace").decode().replace("\0", " ").strip()
    keywords = [word for word in split_words(text) if not is_stop_word(word)] or split_words(text)
    sequence = tokenize(" ".join(keywords)).split()
    tokens = _TOKEN.findall(text)
    quoted = ["".join(groups) for groups in _QUOTED.findall(text)]
    marked = [token.removesuffix("()") for token in tokens if len(tokens) == 1 or _CODE_LIKE.search(token)]
    marked += [string for string in quoted if _TOKEN.fullmatch(string)]
    plain = [word.lower() for word in keywords[:_MAX_TERMS] if word.isalpha() and word.isascii()]
    return Query(
        text,
        terms=_deduplicate(sequence, _MAX_TERMS),
        pairs=_deduplicate([f" {left} {right} " for left, right in pairwise(sequence)], _MAX_TERMS),
        joined=_deduplicate([join_terms(left, right) for left, right in pairwise(plain)], 12),
        literals=_deduplicate([*quoted, *marked, text], 8),
        names=tuple(map(split_name, _deduplicate(marked, 8))),
        files=_deduplicate([token.lower() for token in tokens if "." in token or "/" in token], 8),
    )


def is_stop_word(word: str) -> bool:
    return word.lower() in _STOP_WORDS


def split_name(name: str) -> tuple[str, str]:
    """`("consume", "stock")` from `Stock.consume()`, `Stock::consume` or `def consume`."""
    last_word = name.partition("(")[0].strip().split(" ")[-1].lower()
    *_, qualifier, last = ["", "", *re.findall(r"[\w$-]+", last_word)]
    return last, qualifier


def _deduplicate(items: list[str], limit: int) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, items)))[:limit]


@dataclass(frozen=True)
class Filters:
    path: str = ""  # a file, a directory or a glob
    language: str = ""
    kind: str = ""

    @property
    def kinds(self) -> tuple[str, ...]:
        kind = self.kind.lower()
        return _KINDS.get(kind, (kind,)) if kind else ()

    def accepts_file(self, path: str) -> bool:
        language = get_language(self.language) or self.language.lower()
        if language and language != get_language(path) and not (language == "c++" and path.endswith(".h")):
            return False
        pattern = self.path.removeprefix("./").strip("/")
        return (
            pattern in ("", ".")
            or f"{path}/".startswith(f"{pattern}/")
            or fnmatchcase(path, pattern.replace("**/", "*"))
            or ("/" not in pattern and fnmatchcase(path.rpartition("/")[2], pattern))
        )

    def accepts_kind(self, kind: str) -> bool:
        return not self.kind or kind in self.kinds
