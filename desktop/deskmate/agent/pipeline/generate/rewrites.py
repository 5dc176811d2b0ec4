"""The model's rewrite of one region: the request, and the checks of the reply."""

import asyncio
import re

from rapidfuzz.distance import Prefix

from deskmate.agent.pipeline.localize import contains_word
from deskmate.agent.pipeline.plan import Step
from deskmate.agent.pipeline.prompts import write_code
from deskmate.agent.pipeline.regions import CodeRegion
from deskmate.agent.prompting.tokens import count_tokens
from deskmate.syntax.check import find_new_syntax_error
from deskmate.syntax.source_file import SourceFile

_DEFINITION_START = re.compile(r"[\w$ ]*[\w$](?:\(\w+)?")  # it ends at a token boundary


async def rewrite_region(
    step: Step,
    region: CodeRegion,
    temperature: float = 0,
    context: str = "",
    note: str = "",
    prefill: str = "",
) -> SourceFile | None:
    """None if the model's rewrite changes nothing, does not parse or loses a definition."""
    note = note or step.failure_note
    question = f"{context}{region.markdown}\nRequest: {step.request}\n{note}".rstrip() + "\nChanged code?"
    # A model that is shown other code too would rewrite that, so its reply is started for it.
    prefill = prefill or (_get_function_start(region) if context else "")
    language, stop = region.source.language, _list_stop_strings(step, region)
    max_tokens = 2 * count_tokens(region.text) + 120
    code = await write_code(step.turn, question, language, max_tokens, temperature, prefill, stop)
    return await asyncio.to_thread(accept_rewrite, region, code) if code else None


def _get_function_start(region: CodeRegion) -> str:
    """Empty unless `region` starts a function."""
    starts = (each.rows.start for each in region.source.locations if each.is_function)
    match = _DEFINITION_START.match(region.text)
    return match[0] if match and len(region.rows) > 1 and region.rows[0] in starts else ""


def _list_stop_strings(step: Step, region: CodeRegion) -> list[str]:
    source = region.source
    if not (source.nodes and source.is_code):
        return []
    if len(region.rows) == 1 and region.text.endswith((":", "{")):  # the block below is not shown
        return ["\n"]
    # The region has no comments, so one at the margin starts a usage example.
    return ["\n\n# ", "\n\n// ", *list_other_definitions(step, region.text)]


def list_other_definitions(step: Step, code: str) -> list[str]:
    """Stop strings. A model goes on to the other symbols that the request names, and invents their code."""
    matches = (_DEFINITION_START.match(each.text.lstrip()) for each in step.localization.named)
    starts = (match[0].partition("(")[0] for match in matches if match)
    return [f"\n{start}" for start in starts if " " in start and start not in code]


def _remove_other_definitions(region: CodeRegion, code: str) -> str:
    """Remove the definitions that the file has outside the region. The model has not seen them."""
    source = region.source
    shown = {each.name for each in source.locations if any(row in each.rows for row in region.rows)}
    names = {each.name for each in source.locations if each.is_function or each.symbol.kind == "class"}
    reply = SourceFile(source.path, code)
    others = [each for each in reply.locations if not each.symbol.parent and each.name in names - shown]
    rows = {row for each in others for row in each.rows}
    return "\n".join(line for row, line in enumerate(reply.lines) if row not in rows)


def accept_rewrite(region: CodeRegion, code: str) -> SourceFile | None:
    if not (code := _remove_other_definitions(region, code)).strip():
        return None
    return validate_rewrite(region.source, region.merge_rewrite(_move_below_definition(region, code)))


def validate_rewrite(before: SourceFile, after: SourceFile) -> SourceFile | None:
    if after.text.split() == before.text.split():
        return None
    if find_new_syntax_error(before.path, *(each.text.encode(errors="replace") for each in (before, after))):
        return None
    names = [[each.name for each in side.locations if each.name] for side in (before, after)]
    is_lost = any(names[1].count(name) != names[0].count(name) for name in names[0])
    return None if is_lost and not before.is_prose else after


def _move_below_definition(region: CodeRegion, code: str) -> str:
    """If new lines use the variable that the statement after them first assigns, put them after it."""
    old, new = region.text.split("\n"), code.split("\n")
    start = Prefix.similarity(old, new)
    statement = old[start] if 0 < start < len(old) else ""
    assignment = re.fullmatch(r"\s+(?:const |let )?([\w$]+) = .*[^,({\[\\]", statement)
    keys = ["".join(line.split()) for line in new]
    if not assignment or (key := "".join(statement.split())) not in keys[start + 1 :]:
        return code
    stop, name = keys.index(key, start + 1), assignment[1]
    inserted = "\n".join(new[start:stop])
    if (
        contains_word("\n".join(old[:start]), name)
        or f"{name} = " in inserted
        or not contains_word(inserted, name)
    ):
        return code
    return "\n".join([*new[:start], statement, inserted, *new[stop + 1 :]])
