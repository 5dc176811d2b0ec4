"""Have the model rewrite the lines around each syntax error in the pending changes."""

import asyncio
import re

lazy from rapidfuzz.distance import LCSseq, Levenshtein

from deskmate.agent.runtime.turn import Turn
from deskmate.errors import DeskmateError
from deskmate.syntax.check import find_syntax_error

_CONTEXT_LINES = 12
_MAX_REPAIRED_FILES = 10
_MAX_REPAIRED_LINES = 4


async def repair_error_regions(turn: Turn, temperature: float) -> None:
    broken = [change for change in turn.workspace.revision.changes.values() if change.syntax_error]
    for change in broken[:_MAX_REPAIRED_FILES]:
        try:
            lines = (await asyncio.to_thread(turn.workspace.read_text, change.path)).split("\n")
        except DeskmateError:  # withheld from the model
            continue
        location = re.match(r"line (\d+)", change.syntax_error or "")
        index = min(int(location[1]) if location else 1, len(lines)) - 1
        start, end = max(index - _CONTEXT_LINES, 0), min(index + _CONTEXT_LINES + 1, len(lines))
        while end > start + 1 and not lines[end - 1].strip():
            end -= 1
        region = "\n".join(lines[start:end])
        if len(region) > turn.model.num_ctx:  # in characters: the region and its rewrite must both fit
            continue
        reply = await turn.ask(
            f"{change.path} has a syntax error ({change.syntax_error}). From line {start + 1}:\n"
            f"```\n{region}\n```\nFix only that error. Reply with all of these lines in one code block.",
            temperature=temperature,
        )
        block = re.search(r"^```.*\n((?s:.*))\n```", reply, re.MULTILINE)
        replacement = (block[1] if block else reply.strip("\n")).split("\n")
        text = "\n".join([*lines[:start], *replacement, *lines[end:]])
        is_minimal, data = _is_minimal_repair(lines[start:end], replacement), text.encode(errors="replace")
        if is_minimal and not await asyncio.to_thread(find_syntax_error, change.path, data):
            await turn.propose(change.path, text)
            await turn.notify(f"Repaired the syntax of {change.path}.")


def _is_minimal_repair(before: list[str], after: list[str]) -> bool:
    """A reply that omits code may parse too, so limit the changed lines and the deleted characters."""
    old, new = ([line.strip() for line in lines if line.strip()] for lines in (before, after))
    old_text = "".join(old)
    deleted_count = len(old_text) - LCSseq.similarity(old_text, "".join(new))
    max_deleted_count = min(len(old_text) // 4, 20)
    return Levenshtein.distance(old, new) <= _MAX_REPAIRED_LINES and deleted_count <= max_deleted_count
