"""Parse one gitignore file into a matcher for single paths."""

import os
import re
from dataclasses import dataclass
from functools import lru_cache

lazy from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

# pathspec lets a pattern match everything below a matching directory, whereas git tests each path alone.
# Appending a component that no real path has to both the pattern and the path makes the match exact.
_TERMINATOR = "/\0/"
_POSIX_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": " \t",
    "digit": "0-9",
    "lower": "a-z",
    "space": " \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


@dataclass(frozen=True)
class _Rule:
    regex: re.Pattern[str]
    is_negated: bool
    is_anchored: bool  # tested against the whole path instead of the last component
    is_directory_only: bool


class Gitignore:
    def __init__(self, rules: list[_Rule], flags: re.RegexFlag) -> None:
        self._rules = rules[::-1]  # the last matching line decides
        # One search per group rejects most paths.
        self._any_name, self._any_path = (
            re.compile("|".join(r.regex.pattern for r in rules if r.is_anchored == anchored) or "(?!)", flags)
            for anchored in (False, True)
        )

    def match_path(self, path: str, is_dir: bool) -> bool | None:
        """Return True if `path` is excluded, False if it is re-included, or None if no line matches."""
        if not path.isascii():
            path = os.fsencode(path).decode("latin-1")  # git matches bytes
        name = path.rpartition("/")[2] + _TERMINATOR
        path += _TERMINATOR
        if self._any_name.match(name) or self._any_path.match(path):
            for rule in self._rules:
                subject = path if rule.is_anchored else name
                if (is_dir or not rule.is_directory_only) and rule.regex.match(subject):
                    return not rule.is_negated
        return None


@lru_cache(maxsize=1024)
def parse_gitignore(content: bytes, ignore_case: bool) -> Gitignore | None:
    """Return None if `content` has no valid pattern."""
    flags = re.DOTALL | re.ASCII | (re.IGNORECASE if ignore_case else re.NOFLAG)
    lines = content.removeprefix(b"\xef\xbb\xbf").decode("latin-1").split("\n")
    rules = [rule for line in lines if (rule := _parse_line(line.removesuffix("\r"), flags))]
    return Gitignore(rules, flags) if rules else None


def _parse_line(line: str, flags: re.RegexFlag) -> _Rule | None:
    pattern = re.sub(r"(\\.)| +$", r"\1", line.partition("\0")[0]).removeprefix("!")
    is_directory_only, pattern = pattern.endswith("/"), pattern.removesuffix("/")
    if line.startswith("#") or not pattern.strip("/"):
        return None
    is_anchored = "/" in pattern
    pattern = re.sub(r"\[:(\w+):\]", lambda match: _POSIX_CLASSES.get(match[1], match[0]), pattern)
    segments = [re.sub(r"^\*{3,}$", "**", segment) for segment in pattern.removeprefix("/").split("/")]
    if segments[-1] == "**":
        segments.append("*")  # `a/**` does not match `a` itself
    try:
        source, _ = GitIgnoreSpecPattern.pattern_to_regex(f"/{'/'.join(segments)}{_TERMINATOR}**")
        if not source:
            return None
        return _Rule(re.compile(source, flags), line[0] == "!", is_anchored, is_directory_only)
    except ValueError, re.PatternError:
        return None  # git skips a malformed line too
