"""Flag changes that introduce a syntax error."""

from dataclasses import replace

from deskmate.changes.revision import FileChange
from deskmate.errors import DeskmateError
from deskmate.isolation import call_isolated
from deskmate.syntax.check import MAX_CHECKED_BYTES, find_new_syntax_error
from deskmate.syntax.parsers import get_parser_language

# The parsers hold the GIL. Above this size, parsing in-process would stall the UI thread.
SUBPROCESS_MIN_BYTES = 100_000


def flag_syntax_error(change: FileChange, previous: FileChange | None) -> FileChange:
    is_same_file = previous and previous.path == change.path and previous.after is change.after
    if previous and is_same_file and not previous.syntax_error:
        return change  # accepting a hunk need not parse the whole file again
    before = change.before.data if change.before else None
    error = _check_syntax(change.path, before, change.after.data) if change.after else None
    return change if error == change.syntax_error else replace(change, syntax_error=error)


def _check_syntax(path: str, before: bytes | None, after: bytes) -> str | None:
    is_slow = SUBPROCESS_MIN_BYTES < len(after) <= MAX_CHECKED_BYTES and bool(get_parser_language(path))
    try:
        return call_isolated(is_slow, find_new_syntax_error, path, before, after)
    except DeskmateError:  # the parser crashed
        return None
