"""The text form of a plan: a numbered list."""

import re
import textwrap
from collections.abc import Sequence

lazy from markdown_it import MarkdownIt

from deskmate.agent.transcript.entries import PlanStep

_LIST_MARKER = re.compile(r"\s*(?:\d+[.)]|[-*+])\s*")


def format_plan(steps: Sequence[PlanStep]) -> str:
    items = (f"{number}. {step.text}" for number, step in enumerate(steps, 1))
    return "\n".join(item.replace("\n", "\n    ") for item in items)


def parse_edited_plan(text: str, steps: Sequence[PlanStep]) -> list[PlanStep]:
    """`text` is an edit of `format_plan(steps)`. Unchanged steps keep what the pipeline derived."""
    edited, other_text = split_plan(text)
    if not edited:
        edited = [PlanStep(line.strip()) for line in other_text.splitlines() if line.strip()]
    elif other_text:
        edited.append(PlanStep(other_text))
    by_text = {step.text: step for step in steps}
    return [by_text.get(step.text, step) for step in edited]


def split_plan(markdown: str) -> tuple[list[PlanStep], str]:
    """Return the items of the top-level numbered lists, or else of the bulleted ones, and the other text."""
    lines = re.split(r"\r\n?|\n", markdown)
    tokens = MarkdownIt("commonmark").parse(markdown)
    items = [token for token in tokens if token.type == "list_item_open" and token.level == 1]
    steps, rows = [], set[int]()
    for item in [item for item in items if item.info] or items:  # `info` is the number of an item
        start, end = item.map or (0, 0)
        rows.update(range(start, end))
        body = textwrap.dedent("\n".join(lines[start + 1 : end]))
        if text := f"{_LIST_MARKER.sub('', lines[start], count=1)}\n{body}".strip():
            steps.append(PlanStep(text))
    return steps, "\n".join(line for row, line in enumerate(lines) if row not in rows).strip()
