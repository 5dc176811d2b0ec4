"""Find tool calls that the model wrote as text, from the reply's structure and never its wording."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from deskmate.agent.prompting.call_parser import CallMatch, scan_calls
from deskmate.agent.tools.arguments import repair_call
from deskmate.agent.tools.definition import InvalidToolCallError, Tool
from deskmate.llm.deltas import ToolCall
from deskmate.llm.errors import MalformedToolCallError

_DELIMITER = re.compile(r"^[ \t]*(?P<fence>```|~~~)|^(?P<think><think>)|</think>", re.MULTILINE)
_BARE_TAG = re.compile(r"\W[\w|]+\W+")


@dataclass(frozen=True)
class TextCalls:
    """The calls in a reply that are not quotations by their structure."""

    matches: Sequence[CallMatch]
    prose: str  # the reply without them
    is_ambiguous: bool  # the model may only be showing them, so it must confirm

    def get_calls(self) -> tuple[ToolCall, ...]:
        """Raises MalformedToolCallError if a match could not be parsed."""
        if not all(match.calls for match in self.matches):
            raise MalformedToolCallError("The model wrote a tool call that could not be parsed.")
        return tuple(call for match in self.matches for call in match.calls)


def find_text_calls(text: str, tools: Mapping[str, Tool], inputs: Iterable[str] = ()) -> TextCalls | None:
    """`inputs` is the file content and output that the model was shown: a call copied from it is quoted."""
    candidates = [
        match
        for match in scan_calls(text, tools)
        if match.tagged or all(_matches_tool(call, tools) for call in match.calls)
    ]
    if not candidates:
        return None
    input_text = _remove_whitespace("".join(inputs))
    matches = [
        match
        for match in _skip_quotations(text, candidates)
        if _remove_whitespace(match.source) not in input_text
    ]
    if not matches:
        return None
    offsets = [0, *(offset for match in matches for offset in (match.start, match.end)), len(text)]
    prose = "".join(text[start:end] for start, end in zip(offsets[::2], offsets[1::2], strict=True)).strip()
    return TextCalls(matches, prose, is_ambiguous=bool(prose) or any(match.fenced for match in matches))


def _matches_tool(call: ToolCall, tools: Mapping[str, Tool]) -> bool:
    """Data may be named "python" or "search" too, so an alias of a tool needs valid arguments."""
    if call.name in tools:
        return True
    repaired = repair_call(call, tools)
    try:
        return repaired.name in tools and bool(
            tools[repaired.name].validate_arguments(repaired.arguments) and call.arguments
        )
    except InvalidToolCallError:
        return False


def _skip_quotations(text: str, matches: Sequence[CallMatch]) -> Iterator[CallMatch]:
    """Skip matches inside a longer code block, inline code, a block quote or thinking."""
    offset, line, in_fence, in_thinking = 0, "", False, False
    for match in matches:
        for delimiter in _DELIMITER.finditer(text, offset, match.start):
            if delimiter["fence"]:
                in_fence = not in_fence
            else:
                in_thinking = bool(delimiter["think"])
        line = (line + text[offset : match.start]).rpartition("\n")[2]
        offset = match.end
        is_tag_name = line.strip() and _BARE_TAG.fullmatch(match.source)
        if not (in_fence or in_thinking or is_tag_name or line.count("`") % 2 or line.lstrip()[:1] == ">"):
            yield match


def _remove_whitespace(text: str) -> str:
    return "".join(text.split())
