"""Convert text to search terms, so that `parseHTTPHeaders` matches "parsing an http header"."""

import re
import unicodedata
from functools import lru_cache
from itertools import pairwise

_WORD = re.compile(r"[^\W_]+")
# Scripts written without spaces give one term for each character.
_PART = re.compile(
    r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[\u2e80-\ud7ff]|[^\x00-\x7f\u2e80-\ud7ff]+"
)
_SUFFIX = re.compile(
    r"(?<=.{4})(?:at(?:ion|or|ing|ed|e)|ion|ment|er|or|ly|able)$|(?<=.{3})(?:ing|(?<!e)ed|e)$"
)
_SYNONYMS = {
    "addr": "address", "app": "application", "arg": "argument", "attr": "attribute", "auth": "authenticate",
    "btn": "button", "calc": "calculate", "cfg": "configure", "char": "character", "cmd": "command",
    "col": "column", "colour": "color", "conf": "configure", "config": "configure", "conn": "connection",
    "ctx": "context", "db": "database", "del": "delete", "dest": "destination", "dict": "dictionary",
    "dir": "directory", "doc": "document", "env": "environment", "err": "error", "expr": "expression",
    "ext": "extension", "fmt": "format", "folder": "directory", "func": "function", "idx": "index",
    "img": "image", "info": "information", "init": "initialize", "int": "integer", "js": "javascript",
    "lang": "language", "len": "length", "lib": "library", "licence": "license", "max": "maximum",
    "min": "minimum", "msg": "message", "num": "number", "obj": "object", "opt": "option",
    "param": "parameter", "passwd": "password", "pkg": "package", "prev": "previous", "qty": "quantity",
    "ref": "reference", "repo": "repository", "req": "request", "resp": "response", "src": "source",
    "str": "string", "temp": "temporary", "tmp": "temporary", "util": "utility", "val": "value",
    "var": "variable",
    # Irregular forms that suffix stripping does not cover.
    "built": "build", "chosen": "choose", "found": "find", "hidden": "hide", "ids": "id", "kept": "keep",
    "made": "make",
    "sent": "send", "shown": "show", "thrown": "throw", "used": "use", "using": "use", "written": "write",
}  # fmt: skip


def split_words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFC", text))  # a combining accent would split the word


def tokenize(text: str) -> str:
    """Return the terms of `text` in order, with a space before and after each."""
    return f" {' '.join(filter(None, map(_tokenize_word, split_words(text))))} "


def split_identifiers(text: str) -> str:
    """Return "get user name" for `getUserName`."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", word) for word in split_words(text)).lower()


def join_terms(left: str, right: str) -> str:
    return _stem_word((left + right).lower())


@lru_cache(maxsize=10_000)
def tokenize_name(name: str) -> str:
    """Like `tokenize`, plus adjacent parts joined, so that "queryset" matches `QuerySet`."""
    joined = []
    for word in re.findall(r"\w+", name):
        parts = _PART.findall(word)
        joined += [join_terms(left, right) for left, right in pairwise(parts)]
    return tokenize(name) + "".join(f"{term} " for term in joined)


@lru_cache(maxsize=100_000)
def _tokenize_word(word: str) -> str:
    if not word.isascii():
        letters = unicodedata.normalize("NFKD", word.replace("ß", "ss"))
        word = "".join(letter for letter in letters if not unicodedata.combining(letter))
    parts = _PART.findall(word)
    if len(parts) > 10 and word.isascii():  # a hash or encoded data
        return word[:40].lower()
    return " ".join(_stem_word(part.lower()[:40]) for part in parts)


@lru_cache(maxsize=100_000)
def _stem_word(word: str) -> str:
    if len(word) > 4 and word.endswith(("ies", "ied")):
        word = word[:-3] + "y"
    elif len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    word = re.sub(r"(?<=.{3})is(?=e[dr]?$|ing$|ation$)", "iz", _SYNONYMS.get(word, word))
    if word in ("string", "setting", "header"):  # not forms of "str", "set" and "head"
        return word
    word = _SUFFIX.sub("", _SUFFIX.sub("", word))
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] and word[-1].isalpha() else word
