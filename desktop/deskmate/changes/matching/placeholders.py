"""Detect placeholders: notes that replace omitted lines.

No list of phrases is complete, so the evidence is mostly structural: a new comment or ellipsis that
describes no code, at a position where lines were removed.
"""

import re
from collections import Counter

from deskmate.changes.matching.lines import (
    align_sequences,
    get_indent,
    is_comment,
    is_prose,
    normalize_line,
    split_text,
)
from deskmate.errors import DeskmateError
from deskmate.syntax.parsers import get_parser_language, get_suffix

_MAX_NOTE_LENGTH = 200
_MIN_LOST_LINES = 4
_DOTS = r"(?:\. ?\. ?\.|\u2026|\u22ee)"
_BARE_DOTS = re.compile(rf"\W*{_DOTS}\W*")
_EDGE_DOTS = re.compile(rf"^\W*{_DOTS}|\s{_DOTS}[\s*/>)\]}}-]*$")
_NOUNS = (
    r"(?:code|content|text|file|document|line|function|method|class|implementation|logic|body|import|test|"
    r"section|item|entr(?:y|ie)|key|field|setting|config\w*|rule|style|route|case|definition|part|row)e?s?"
)
_ELISION_PHRASE = re.compile(
    rf"\b(?:(?:rest|remainder) of (?:\w+ ){{0,3}}{_NOUNS}"
    rf"|(?:existing|remaining|previous|original|other|more|same) (?:\w+ )?{_NOUNS}"
    r"(?=\W*$| (?:here|go|goes|remains?|stays?|follows?|below|above|continues?|as)\b)"
    r"|unchanged|unmodified|untouched|omitted|elided|snip(?:ped)?|for brevity|no changes?|and so on"
    r"|(?:remains?|stays?|is|are) (?:the same|as)|(?:same )?as (?:before|above|it was)|as.is)\b",
    re.IGNORECASE,
)
_DELIBERATE_REMOVAL = re.compile(
    r"\b(?:todo|fixme|(?:re)?moved|deleted|dropped|deprecated|replaced|no longer|now|see|intentionally|"
    r"nothing|noqa|copyright|spdx)\b",
    re.IGNORECASE,
)
_TRAILING_NOTE = re.compile(r"""[^"'`]*?\s((?:#|//|/\*|<!--) .*)""")
_ASIDE = re.compile(rf"[#/*_> ]*(?:[\[(<].*[\])>]|{_DOTS}.*|.*{_DOTS})[*_,;]*")
_BRACKETED_WORDS = re.compile(r"[*_]*[\[(][\w ,.\u2026]+[\])][*_]*")
_DECLARATION = re.compile(r"""\s*(?:@|"{3}|\)|\.\.\.|(?:async|def|class|import|from)\b|\w+: )""")


def is_elision(path: str, line: str) -> bool:
    """Return whether `line` denotes omitted lines."""
    note = line.strip()
    if len(note) > _MAX_NOTE_LENGTH:
        return False
    is_note = is_comment(path, note) or _ASIDE.fullmatch(note)
    return bool(_BARE_DOTS.fullmatch(note) or (is_note and _ELISION_PHRASE.search(note)))


def check_placeholders(path: str, before: str, after: str) -> None:
    if line := _find_placeholder(path, split_text(before), split_text(after)):
        raise DeskmateError(
            f"`{line.strip()}` seems to stand for lines that were left out, and they would be lost. Write "
            "every line in full, or edit only the lines that change. To delete lines, leave no note in "
            "their place."
        )


def _find_placeholder(path: str, before: list[str], after: list[str]) -> str | None:
    new_lines = Counter(map(str.strip, after)) - Counter(map(str.strip, before))
    notes = {line: note for line in new_lines if (note := _extract_note(path, line))}
    if not notes:
        return None
    # Lines with only brackets match anywhere, and would split one removed run into many.
    old_rows, new_rows = (
        [index for index, line in enumerate(lines) if re.search(rf"\w|{_DOTS}", line)]
        for lines in (before, after)
    )
    old_keys = [normalize_line(before[i]) for i in old_rows]
    new_keys = [normalize_line(after[i]) for i in new_rows]
    for equal, removed, added in align_sequences(old_keys, new_keys):
        candidates = [] if equal else [new_rows[j] for j in added if after[new_rows[j]].strip() in notes]
        if not candidates:
            continue
        removed_lines = [before[old_rows[i]] for i in removed]
        removed_count = sum(not is_comment(path, line) for line in removed_lines)
        if not removed_count:
            continue
        lost_count = removed_count - (len(added) - len(candidates))
        removed_text = "".join(old_keys[removed.start : removed.stop])
        for index in candidates:
            note = notes[after[index].strip()]
            if re.search(r"\w", note) and normalize_line(note).strip("#/*") in removed_text:
                continue  # commented-out code, or an existing note
            is_alone = len(added) <= 2 and len(candidates) == len(added)
            ends_change = index == new_rows[added[-1]]
            if _is_placeholder(path, after, index, note, lost_count, is_alone, ends_change=ends_change):
                is_stub = _is_stub(path, after, index, note)
                if not (is_stub and _are_stubs_intended(path, list(new_lines))):
                    return after[index]
    return None


def _extract_note(path: str, line: str) -> str | None:
    """Return the comment or remark in `line`, if any."""
    if len(line) > _MAX_NOTE_LENGTH:
        return None
    if _BARE_DOTS.fullmatch(line) or is_comment(path, line):
        return line
    if trailing := _TRAILING_NOTE.fullmatch(line):
        return trailing[1] if _ELISION_PHRASE.search(trailing[1]) or _EDGE_DOTS.search(trailing[1]) else None
    if re.search(rf"(: |\{{ ?){_DOTS} ?\}}?[,;]?$", line):
        return "..."
    if is_prose(path) and _BRACKETED_WORDS.fullmatch(line):
        return line
    is_sentence = re.fullmatch(r"[\w ,'#*-]+\.?", line) and len(line.split()) <= 12
    is_remark = _ASIDE.fullmatch(line) or is_sentence
    return line if is_remark and " " in line and _ELISION_PHRASE.search(line) else None


def _is_placeholder(
    path: str, after: list[str], index: int, note: str, lost_count: int, is_alone: bool, *, ends_change: bool
) -> bool:
    """`lost_count` is the net number of code lines that the surrounding change removes."""
    line = after[index]
    if _BARE_DOTS.fullmatch(note):
        return lost_count >= 2
    above, below = (after[row] if 0 <= row < len(after) else "" for row in (index - 1, index + 1))
    no_code_below = not re.search(r"\w", below) or below.strip() == "pass"
    describes_nothing = no_code_below or len(get_indent(below)) < len(get_indent(line))
    is_isolated = is_alone or describes_nothing
    has_dots = _EDGE_DOTS.search(note)
    if _ELISION_PHRASE.search(note):
        if has_dots and not is_prose(path):
            return True
        other_words, phrases = _ELISION_PHRASE.subn("", note)
        is_mostly_phrase = phrases > 1 or len(re.findall(r"\w+", other_words)) <= 3
        ends_large_loss = ends_change and lost_count >= _MIN_LOST_LINES
        return lost_count >= 1 and (is_isolated or is_mostly_phrase or ends_large_loss)
    if has_dots:
        return lost_count >= 2 and (is_isolated or has_dots.start() == 0)
    if _DELIBERATE_REMOVAL.search(note) or note.startswith(('"""', "'''")):
        return False
    in_paragraph = any(is_comment(path, other) and re.search(r"\w", other) for other in (above, below))
    is_heading = not describes_nothing and not (get_indent(line) and re.search(r"\w", above))
    if in_paragraph or is_heading:
        return is_alone and lost_count >= max(_MIN_LOST_LINES * 5, len(after))
    return lost_count >= _MIN_LOST_LINES and (is_alone or (ends_change and describes_nothing))


def _is_stub(path: str, after: list[str], index: int, note: str) -> bool:
    """Return whether `note` is Python's `...` as a whole body."""
    if get_parser_language(path) != "python" or note != "...":
        return False
    above = next((after[i] for i in range(index - 1, -1, -1) if after[i].strip()), "")
    return after[index].strip() != note or above.rstrip().endswith((":", '"""', "'''"))


def _are_stubs_intended(path: str, new_lines: list[str]) -> bool:
    """An abbreviated rewrite has stubs next to a real body, whereas an interface has only stubs."""
    if get_suffix(path) == ".pyi" or any(re.search("Protocol|abstract|overload", x) for x in new_lines):
        return True
    return all(not line or is_comment(path, line) or _DECLARATION.match(line) for line in new_lines)
