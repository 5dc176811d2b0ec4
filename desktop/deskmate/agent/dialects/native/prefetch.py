"""Shows a small model the code that a request is about, so that it need not find it with tool calls."""

from deskmate.agent.pipeline.localize import FULL_MATCH_SCORE, find_constants, localize
from deskmate.agent.runtime.turn import Turn

_MAX_WHOLE_FILE_LINES = 40
_MAX_FILES = 2


async def prefetch_code(turn: Turn) -> None:
    """The reads are ordinary steps of the conversation, so they are also examples of a valid call."""
    localization = await localize(turn, turn.request)
    locations = [
        each
        for each in localization.ranked
        if localization.matches.get(each, FULL_MATCH_SCORE) >= FULL_MATCH_SCORE
    ]
    paths = localization.named_paths or [each.source.path for each in locations[:1]]
    for source in [each for each in localization.sources if each.path in paths][:_MAX_FILES]:
        if len(source.lines) <= _MAX_WHOLE_FILE_LINES:
            await turn.call("read_file", path=source.path)
        elif location := next((each for each in locations if each.source == source), None):
            for hit in await find_constants(turn, location.text):
                await turn.call("read_file", path=hit.path, start=hit.start, end=hit.end)
            await turn.call(
                "read_file", path=source.path, start=location.symbol.start, end=location.symbol.end
            )
