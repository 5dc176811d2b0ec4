"""Errors for an edit without a unique match, with the details that the model needs to retry."""

from collections.abc import Iterable

from deskmate.changes.matching.lines import split_text
from deskmate.changes.matching.matcher import LineMatcher
from deskmate.errors import DeskmateError

_MAX_LINES = 10
_MAX_LINE_LENGTH = 160


def make_ambiguous_error(file: LineMatcher, starts: Iterable[int]) -> DeskmateError:
    numbers = [str(start + 1) for start in dict.fromkeys(starts)]
    listed = ", ".join(numbers[:_MAX_LINES]) + (" and more" if len(numbers) > _MAX_LINES else "")
    return DeskmateError(
        f"`old` is ambiguous: it occurs more than once in {file.path}, at "
        f"{'lines' if len(numbers) > 1 else 'line'} {listed}. Include the text around the one you mean."
    )


def make_not_found_error(file: LineMatcher, old: str, new: str) -> DeskmateError:
    closest = file.find_closest(split_text(old))
    applied = file.find_blocks(split_text(new))
    if len(applied) == 1 and closest and applied[0][0] < closest.stop and closest.start <= applied[0][-1]:
        return DeskmateError(
            f"{file.path} already has the text of `new` at line {applied[0][0] + 1}, so this edit seems to "
            "be done."
        )
    if not closest:
        return DeskmateError(f"Nothing like `old` is in {file.path}. Read the file and quote it exactly.")
    return DeskmateError(
        f"`old` is not in {file.path}. The closest lines are below; copy them exactly, without the numbers.\n"
        + _number_lines(file, closest)
    )


def _number_lines(file: LineMatcher, indices: range) -> str:
    rows = []
    for index in indices[:_MAX_LINES]:
        line = file.lines[index]
        marker = " [cut]" if len(line) > _MAX_LINE_LENGTH else ""
        rows.append(f"{index + 1}: {line[:_MAX_LINE_LENGTH]}{marker}")
    return "\n".join(rows)
