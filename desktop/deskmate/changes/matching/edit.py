"""Replace `old` with `new` in a file.

If `old` occurs exactly once, the replacement is literal. Otherwise each difference between `old` and the
text that it matches is the evidence for applying the same repair to `new`.
"""

import html
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from deskmate.changes.matching import errors, escapes, wrapping
from deskmate.changes.matching.encoding import decode_lossless, encode_text, normalize_input
from deskmate.changes.matching.lines import find_nonblank, split_text
from deskmate.changes.matching.matcher import MAX_MATCHES, Block, LineMatcher
from deskmate.changes.matching.placeholders import check_placeholders, is_elision
from deskmate.changes.matching.replacement import compute_replacement, keep_typography, replace_lines
from deskmate.changes.matching.result import EditResult, RepairedText
from deskmate.changes.matching.rewrite import rewrite_text
from deskmate.errors import DeskmateError
from deskmate.project.text import normalize_newlines


@dataclass(frozen=True)
class _Candidate:
    """The arguments after zero or more decoding steps."""

    old: str
    new: str
    repairs: tuple[str, ...] = ()
    allows_partial_line: bool = True

    def derive(self, old: str, new: str, repair: str, allows_partial_line: bool = True) -> _Candidate:
        return _Candidate(old, new, (*self.repairs, repair), allows_partial_line)


def compute_edit(path: str, data: bytes, old: str, new: str) -> EditResult:
    """Return the edited bytes, in the encoding and line endings of `data`."""
    stored = decode_lossless(data)
    result = edit_text(path, stored.lf_text, old, new)
    return EditResult(encode_text(stored, result.text), result.repairs)


def edit_text(path: str, text: str, old: str, new: str) -> RepairedText:
    """Apply the edit to `text`, whose line endings are LF. Raise `DeskmateError` if it is ambiguous."""
    file, old, new = LineMatcher(path, text), normalize_newlines(old), normalize_newlines(new)
    if text.find(old) <= 0:  # only at offset 0 can U+FEFF be a BOM
        old, new = normalize_input(old), normalize_input(new)
    is_unique = bool(old) and 0 <= text.find(old) == text.rfind(old)
    if not is_unique and not old.strip() and not text.strip():
        return rewrite_text(path, text, new)
    if not old:
        raise DeskmateError("`old` is empty. To add text, quote a line next to it in both `old` and `new`.")
    if old == new:
        raise DeskmateError("`old` and `new` are the same, so nothing would change.")
    if old in text:
        result = RepairedText(text.replace(old, new)) if is_unique else _replace_whole_words(file, old, new)
        check_placeholders(path, old, new)
        return result
    result = _replace_inexact(file, old, new)
    if result.text == text:
        raise DeskmateError(f"{path} already reads like `new`, so nothing would change.")
    return result


def _replace_whole_words(file: LineMatcher, old: str, new: str) -> RepairedText:
    """Replace the only occurrence of `old` that splits no word or number: `n=1`, but not in `min=10`."""
    spans = file.find_whole_words(old) or list(file.find_substrings(old))
    return _replace_span(file, spans, new, "as whole words; its other occurrences are inside words")


def _replace_inexact(file: LineMatcher, old: str, new: str) -> RepairedText:
    closest_old = old
    for candidate in _generate_candidates(file, old, new):
        if result := _replace_candidate(file, candidate):
            wrapping.check_not_patch(file.path, candidate.new, candidate.old)
            check_placeholders(file.path, candidate.old, candidate.new)
            return RepairedText(result.text, candidate.repairs + result.repairs)
        if len(candidate.old) < len(closest_old) and file.find_closest(split_text(candidate.old)):
            closest_old = candidate.old
    raise errors.make_not_found_error(file, closest_old, new)


def _generate_candidates(file: LineMatcher, old: str, new: str) -> Iterator[_Candidate]:
    """Yield the most literal candidate first. `new` is decoded only in the ways that `old` is."""
    yield (candidate := _Candidate(old, new))
    if decoded := escapes.decode_arguments(file.path, file.text, old, new):
        yield (candidate := candidate.derive(*decoded, "Decoded the backslash escapes in `old` and `new`."))
    if (old := wrapping.unfence_quote(candidate.old)) != candidate.old:
        new = wrapping.unfence_quote(candidate.new)
        yield (candidate := candidate.derive(old, new, "Removed the code fence around the arguments."))
    old, new = candidate.old, candidate.new
    if (unnumbered := wrapping.strip_gutter(old)) != old and unnumbered.strip():
        repair = "Removed the line numbers from the arguments."
        yield candidate.derive(unnumbered, wrapping.strip_gutter(new, reference=old), repair, False)
    if ("&lt;" in old or "&gt;" in old or "&quot;" in old) and "<" not in old:
        yield candidate.derive(html.unescape(old), html.unescape(new), "Decoded the HTML entities.")
    for given, actual in ("'\"", "\"'"):
        if requoted := escapes.replace_delimiters(old, new, given, actual):
            yield candidate.derive(
                *requoted, f"The file has {actual} where `old` has {given}; used the file's."
            )


def _replace_candidate(file: LineMatcher, candidate: _Candidate) -> RepairedText | None:
    """Return the result of the first search that finds `candidate.old`, or None."""
    old, new = candidate.old, candidate.new
    old_lines, new_lines = split_text(old), split_text(new)
    if not find_nonblank(old_lines):
        return None
    spans = file.find_whole_words(old) if candidate.allows_partial_line else []
    blocks = file.find_blocks(old_lines) or file.find_blocks_with_typos(old_lines, new_lines)
    if blocks and len(spans) < 2:
        block = _select_block(file, blocks, old_lines)
        replacement = compute_replacement(file, block, old_lines, new_lines)
        repairs = replacement.repairs
        if file.lines[block[0] : block[-1] + 1] != old_lines or not candidate.repairs:
            repair = (
                f"`old` matched lines {block[0] + 1}-{block[-1] + 1} except for whitespace, typography or "
                "comment spelling; unchanged text keeps the file's form."
            )
            repairs = (repair, *repairs)
        return RepairedText(replace_lines(file, [replacement]), repairs)
    if spans:
        return _replace_span(file, spans, new, "after decoding")
    if candidate.allows_partial_line:
        if spans := file.find_typographic_variants(old):
            new = keep_typography(file.text[spans[0].start : spans[0].stop], old, new)
            return _replace_span(file, spans, new, "except for typography; the file's characters were kept")
        if spans := file.find_spacing_variants(old.strip()):
            return _replace_span(file, spans, new.strip(), "except for whitespace")
    return _replace_around_elisions(file, old_lines, new_lines)


def _select_block(file: LineMatcher, blocks: list[Block], old: list[str]) -> Block:
    """Return the only block, or the only one with the indentation of `old`."""
    quoted = [old[index].rstrip() for index in find_nonblank(old)]
    exact = [block for block in blocks if [file.lines[index].rstrip() for index in block] == quoted]
    if len(blocks) == 1 or (len(exact) == 1 and len(blocks) < MAX_MATCHES):
        return (exact or blocks)[0]
    raise errors.make_ambiguous_error(file, (block[0] for block in blocks))


def _replace_span(file: LineMatcher, spans: list[range], new: str, match_kind: str) -> RepairedText:
    if len(spans) > 1:
        raise errors.make_ambiguous_error(file, (file.get_line_index(span.start) for span in spans))
    start, stop = spans[0].start, spans[0].stop
    repair = f"`old` matched at line {file.get_line_index(start) + 1} {match_kind}."
    return RepairedText(file.text[:start] + new + file.text[stop:], (repair,))


def _replace_around_elisions(file: LineMatcher, old: list[str], new: list[str]) -> RepairedText | None:
    """Apply an edit in which `old` and `new` elide the same lines with "...". Those are preserved."""
    olds, news = _split_at_elisions(file.path, old), _split_at_elisions(file.path, new)
    if len(olds) == 1:
        return None
    pairs = list(zip(olds, news, strict=False))
    if len(olds) != len(news) or any(find_nonblank(b) and not find_nonblank(a) for a, b in pairs):
        raise DeskmateError("`old` leaves lines out. Quote every line that you replace, in full.")
    segments = [(a, b) for a, b in pairs if find_nonblank(a)]
    matches = [file.find_blocks(segment) for segment, _ in segments]
    if not matches or not all(matches):
        return None
    # Each segment must lie between its neighbours. A truncated match list cannot constrain them.
    complete = [len(blocks) < MAX_MATCHES for blocks in matches]
    for above, below in pairwise(range(len(matches))):
        if complete[below]:
            matches[below] = [block for block in matches[below] if block[0] > matches[above][0][-1]]
            if not matches[below]:
                return None
    for below, above in pairwise(reversed(range(len(matches)))):
        if complete[above] and complete[below]:
            matches[above] = [block for block in matches[above] if block[-1] < matches[below][-1][0]]
    changes = []
    for (segment, changed), blocks in zip(segments, matches, strict=True):
        if segment != changed:
            if len(blocks) != 1:
                raise errors.make_ambiguous_error(file, (block[0] for block in blocks))
            changes.append(compute_replacement(file, blocks[0], segment, changed))
    if any(one.stop > other.start for one, other in pairwise(changes)):
        return None
    repairs = dict.fromkeys(repair for change in changes for repair in change.repairs)
    elision_repair = "Kept the lines that `old` and `new` elide."
    return RepairedText(replace_lines(file, changes), (elision_repair, *repairs))


def _split_at_elisions(path: str, lines: list[str]) -> list[list[str]]:
    segments: list[list[str]] = [[]]
    for line in lines:
        if is_elision(path, line):
            segments.append([])
        else:
            segments[-1].append(line)
    return segments
