"""Convert the commits of a git repository to edit and write cases. `edits.py` scores them."""

import subprocess
from collections.abc import Callable
from difflib import SequenceMatcher
from functools import partial
from typing import NamedTuple

from deskmate.changes.matching.edit import compute_edit
from deskmate.changes.matching.rewrite import compute_write
from deskmate.project.text import BOM, split_lines

MAX_FILE_BYTES = 200_000


class Case(NamedTuple):
    name: str
    kind: str
    run: Callable
    expected: bytes | None
    may_refuse: bool = False


def generate_commit_cases(repository, commit_count):
    """Yield cases for the UTF-8 files with LF line endings that the newest commits add or modify."""
    git = ["git", "-C", str(repository), "-c", "core.quotePath=false"]
    options = ["--no-merges", "--no-renames", "--raw", "--no-abbrev", "--diff-filter=AM", "--format=%h"]
    log = subprocess.check_output([*git, "log", f"-{commit_count}", *options], text=True, errors="replace")
    with subprocess.Popen(
        [*git, "cat-file", "--batch"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as batch:
        for line in filter(None, log.split("\n")):
            if not line.startswith(":"):
                commit = line[:10]
                continue
            fields, _, path = line.partition("\t")
            _, _, before_id, after_id, status = fields.split()
            before, after = "" if status == "A" else read_blob(batch, before_id), read_blob(batch, after_id)
            if before is not None and after is not None and before != after:
                yield from generate_file_cases(f"{commit}:{path}", path, before, after)


def read_blob(batch, object_id):
    """Return the text of a blob, or None if it is missing, too large or not UTF-8 with LF line endings."""
    batch.stdin.write(f"{object_id}\n".encode())
    batch.stdin.flush()
    header = batch.stdout.readline().split()
    if len(header) != 3:
        return None
    data = batch.stdout.read(int(header[2]) + 1)[:-1]
    text = data.decode(errors="replace")
    return None if len(data) > MAX_FILE_BYTES or any(x in text for x in ("\0", "\r", "\ufffd", BOM)) else text


def generate_file_cases(name, path, before, after):
    data = before.encode()
    yield Case(name, "commit_write", partial(compute_write, path, data or None, after), after.encode())
    old_lines, new_lines = split_lines(before), split_lines(after)
    for tag, start, stop, new_start, new_stop in SequenceMatcher(None, old_lines, new_lines).get_opcodes():
        if tag == "equal" or not before:
            continue
        replacement = new_lines[new_start:new_stop]
        for context in range(20):  # the smallest context that makes `old` unique
            above, below = old_lines[max(start - context, 0) : start], old_lines[stop : stop + context]
            old = "".join(above + old_lines[start:stop] + below)
            if old and before.find(old) == before.rfind(old):
                run = partial(compute_edit, path, data, old, "".join(above + replacement + below))
                expected = "".join(old_lines[:start] + replacement + old_lines[stop:])
                yield Case(f"{name}:{start + 1}", "commit_edit", run, expected.encode())
                break
