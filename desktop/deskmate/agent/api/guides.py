"""The built-in guides for the guided dialect. The imports are lazy because a native turn needs none."""

from collections.abc import Sequence

from deskmate.agent.session.context import Context, unwrap_turn
from deskmate.llm.deltas import Json
lazy from deskmate.agent.dialects.guided import actions
lazy from deskmate.agent.pipeline import prompts, runner


async def guide_coding(context: Context) -> None:
    """For an assistant with `FILE_TOOLS` and `run_code`."""
    turn = unwrap_turn(context)
    if not await actions.use_server_tools(turn):
        await runner.run_coding_turn(turn)


async def guide_computing(context: Context) -> None:
    """For an assistant with `run_code`."""
    await runner.run_computing_turn(unwrap_turn(context))


def guide_prefix() -> Sequence[Json]:
    """Return the messages that open the prompts of both guides."""
    return prompts.load_prefix()
