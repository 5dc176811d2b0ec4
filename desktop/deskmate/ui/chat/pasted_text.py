"""Split a user's message into prose and pasted code or logs, by the structure of its lines."""

import re
from enum import IntEnum
from itertools import groupby

from deskmate.ui.chat.markdown.segmenter import Code, Prose, Segment

_MAX_SCANNED_CHARS, _MAX_SCANNED_LINES = 20_000, 1000  # the remainder continues the last segment
_MAX_LINE_CHARS = 300
_MAX_SEGMENTS = 9
# An unclosed fence extends to the end, which also keeps the search linear.
_FENCED = re.compile(
    r"(?ms)^(?P<fence>`{3,}+|~{3,}+)[ \t]*+(?P<language>[\w+#-]*+)[^\n`]*+\n"
    r"(?P<code>.*?)(?:^(?P=fence)[ \t]*$|\Z)"
)
_LIST_ITEM = re.compile(r"\s*(?:[-*•]|\d+[.)]) +\w+,?(?: \w|$)")
_CODE_LINE = re.compile(
    r"""
      ^(?:\t|[ ]{2})                               # indentation
    | ^(?:\$|>>>|@@|\+\+\+)[ ] | ^[=_-]{3}         # a prompt, a patch header or a rule
    | ^\W?\d{2,4}[-:/]\d\d[-:/]\d\d                # a timestamp
    | ^\S+\.\w+(?::\d+:|\(\d+,\d+\)) | \S::\S      # a compiler's location or a test id
    | \S[ ]{3,}\S                                  # aligned columns
    | (?:[{}]|[)\]];|^[\[\]],?)$                # a block or statement delimiter
    | ^(?:\w+[ ])?[\w.\[\]]+[ ]?[+:]?=[ ]?\S | ^[\w.]+\(.*\)$   # an assignment or a call
    """,
    re.VERBOSE,
)
_LABELLED_LINE = re.compile(r"[\w.\[\]]+: \S|\w+(?:\.\w+|[A-Z]\w+)$")  # such as an exception
_CODE_PUNCTUATION = re.compile(r"[(){}\[\]=<>_#@|\\]")


class _Likelihood(IntEnum):
    PROSE = 0
    POSSIBLE = 1  # code if it adjoins code
    CODE = 2


def split_message(text: str) -> list[Segment]:
    """Return at most `_MAX_SEGMENTS` segments, without fences and the blank lines between segments."""
    head = "\n".join(text[:_MAX_SCANNED_CHARS].split("\n", _MAX_SCANNED_LINES)[:_MAX_SCANNED_LINES])
    segments: list[Segment] = []
    start = 0
    for match in _FENCED.finditer(head):
        segments += [*_split_unfenced(head[start : match.start()]), Code(match["language"], match["code"])]
        start = match.end()
    if start < len(head) or not segments:
        segments += _split_unfenced(head[start:])
    if len(segments) > _MAX_SEGMENTS:
        return [Code("", text)]
    segments[-1].text += text[len(head) :]
    return [segment for segment in segments if _trim_blank_lines(segment)] or [Prose(text)]


def find_code_lines(text: str) -> set[int]:
    """Return the indexes of the lines of `text` that `split_message` classifies as code."""
    lines: set[int] = set()
    position = 0
    for segment in split_message(text):
        position = max(text.find(segment.text, position), position)
        if isinstance(segment, Code):
            first = text.count("\n", 0, position)
            lines.update(range(first, first + segment.text.count("\n") + 1))
        position += len(segment.text)
    return lines


def _trim_blank_lines(segment: Segment) -> str:
    segment.text = segment.text.strip("\n")
    return segment.text


def _split_unfenced(text: str) -> list[Segment]:
    lines = text.split("\n")
    ratings = [_rate_line(line[:_MAX_LINE_CHARS].rstrip()) for line in lines]
    for index in (0, -1):  # a request usually precedes or follows what is pasted
        if ratings[index] == _Likelihood.POSSIBLE and not _has_code_syntax(lines[index][:_MAX_LINE_CHARS]):
            ratings[index] = _Likelihood.PROSE
    segments: list[Segment] = []
    for _, group in groupby(zip(lines, ratings, strict=True), lambda pair: pair[1] > _Likelihood.PROSE):
        run_lines, run_ratings = zip(*group, strict=True)
        run_text = "\n".join(run_lines)
        if _Likelihood.CODE in run_ratings and "\n" in run_text.strip():
            segments.append(Code("", run_text))
        elif segments and isinstance(segments[-1], Prose):
            segments[-1].text += f"\n{run_text}"
        else:
            segments.append(Prose(run_text))
    return segments


def _rate_line(line: str) -> _Likelihood:
    if _LIST_ITEM.match(line):
        return _Likelihood.PROSE
    if _CODE_LINE.search(line):
        return _Likelihood.CODE
    is_short = line.count(" ") < 4 and not line.endswith((".", "?", "!", ":"))
    return _Likelihood.POSSIBLE if is_short or _has_code_syntax(line) else _Likelihood.PROSE


def _has_code_syntax(line: str) -> bool:
    is_sentence = line.endswith((".", "?", "!"))
    return bool(_LABELLED_LINE.match(line) or (_CODE_PUNCTUATION.search(line) and not is_sentence))
