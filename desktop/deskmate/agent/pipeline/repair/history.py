"""Repair candidates from git: a few suspicious lines as they were before a recent change."""

import subprocess
from collections.abc import Collection
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path

from deskmate.changes.content import decode_file
from deskmate.errors import DeskmateError
from deskmate.syntax.source_file import SourceFile
from deskmate.vcs.git import run_git, run_git_binary

_MAX_COMMITS = 5
_MAX_HUNK_LINES = 4  # reverting more would discard the user's work rather than fix it


def list_reversions(root: Path, source: SourceFile, rows: Collection[int]) -> list[tuple[str, str]]:
    """Blocking. Return the commit and the file's text for each reverted hunk at `rows`, newest first."""
    commits_by_text: dict[str, str] = {}
    with suppress(OSError, subprocess.SubprocessError, DeskmateError):
        listing = run_git(root, "rev-list", f"-{_MAX_COMMITS}", "HEAD", "--", f":(literal){source.path}")
        for commit in listing.split():
            data = run_git_binary(root, "cat-file", "blob", f"{commit}:./{source.path}")
            old_lines = SourceFile(source.path, decode_file(source.path, data, None).lf_text).lines
            for tag, start, stop, first, last in SequenceMatcher(None, source.lines, old_lines).get_opcodes():
                is_small = tag != "equal" and max(stop - start, last - first) <= _MAX_HUNK_LINES
                if is_small and any(row in rows for row in range(start - 1, stop + 1)):
                    commits_by_text.setdefault(source.splice(start, stop, old_lines[first:last]).text, commit)
    return [(commit[:7], text) for text, commit in commits_by_text.items()]
