"""A text query, its path filter and its replacement template."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from deskmate.project.paths import get_parents
from deskmate.vcs.gitignore import Gitignore, parse_gitignore

_ESCAPE = re.compile(r"\\(?:(b\{(?:start|end)(?:-half)?\}|[bB])|.)")
_GLOB = re.compile(r"(?:\\.|\{[^{}]*\}|[^,])+")
_BRACES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")
_MAX_EXPANSIONS = 200
_TEMPLATE_TOKEN = re.compile(r"[$\\]([0-9]+)|\$\{(\w+)\}|\\g<(\w+)>|\\[nt\\]|\$\$?")
# Searched text has no carriage return, so one can represent a line break in line-oriented output.
_TEMPLATE_ESCAPES = {r"\n": "\r", r"\t": "\t", "\\\\": "\\", "$": "$$", "$$": "$$"}


@dataclass(frozen=True)
class TextQuery:
    pattern: str
    is_regex: bool = False
    match_case: bool = False
    whole_word: bool = False
    include: str = ""  # comma-separated globs
    exclude: str = ""

    @property
    def regex(self) -> str:
        """The pattern in ripgrep's syntax, without the case and word options."""
        if self.is_regex:
            return self.pattern
        # NFC replaces a few characters with others, so the pattern as typed is an alternative.
        forms = dict.fromkeys((self.pattern, unicodedata.normalize("NFC", self.pattern)))
        return "|".join("".join(map(_escape_character, form)) for form in forms)

    @property
    def prefilter_regex(self) -> str:
        """Matches a superset of `regex`: word boundaries force a slower engine on non-ASCII text."""
        relaxed = _ESCAPE.sub(lambda escape: "(?:)" if escape[1] else escape[0], self.regex)
        return f"(?{'' if self.match_case else 'i'}:{relaxed})"

    def create_path_filter(self) -> Callable[[str], bool]:
        include, exclude = _parse_globs(self.include), _parse_globs(self.exclude)
        return lambda path: (
            (not include or _matches(include, path)) and not (exclude and _matches(exclude, path))
        )


def convert_template(template: str) -> str:
    """Return a regex replacement `template` in ripgrep's syntax, with a carriage return per line break."""

    def convert_token(token: re.Match[str]) -> str:
        return f"${{{token[token.lastindex]}}}" if token.lastindex else _TEMPLATE_ESCAPES[token[0]]

    return _TEMPLATE_TOKEN.sub(convert_token, template).replace("\n", "\r")


def _escape_character(character: str) -> str:
    """Return a regex for the composed and the decomposed form of `character`."""
    forms = dict.fromkeys((character, unicodedata.normalize("NFD", character)))
    return "(?:" + "|".join("".join(rf"\x{{{ord(c):x}}}" for c in form) for form in forms) + ")"


def _parse_globs(text: str) -> Gitignore | None:
    globs = (re.sub(r"^\./", "/", glob.strip()) for glob in _GLOB.findall(text))
    lines = [line for glob in globs for line in islice(_expand_braces(glob), _MAX_EXPANSIONS)]
    return parse_gitignore("\n".join(lines).encode(errors="replace"), False)


def _expand_braces(glob: str) -> Iterator[str]:
    if braces := _BRACES.search(glob):
        for option in braces[1].split(","):
            yield from _expand_braces(glob[: braces.start()] + option + glob[braces.end() :])
    else:
        yield glob


def _matches(globs: Gitignore, path: str) -> bool:
    verdicts = (globs.match_path(each, each != path) for each in (path, *get_parents(path)))
    return next((verdict for verdict in verdicts if verdict is not None), False)
