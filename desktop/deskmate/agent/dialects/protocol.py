"""The interface between the turn runner and a dialect."""

from collections.abc import Iterable
from typing import Protocol

from deskmate.agent.prompting.warmup import PromptPrefix
from deskmate.agent.runtime.conversation_state import ConversationState
from deskmate.agent.runtime.frames import MAX_FRAME_DEPTH
from deskmate.agent.runtime.turn import Turn
from deskmate.agent.tools.definition import Tool
from deskmate.agent.tools.loop_detector import NoProgressError
from deskmate.llm.model_info import ModelInfo


class Dialect(Protocol):
    async def build_prefix(
        self, conversation: ConversationState, model: ModelInfo, tools: Iterable[Tool]
    ) -> PromptPrefix:
        """Return the fixed start of this dialect's prompts, for warm-up."""

    async def respond(self, turn: Turn) -> None:
        """Answer the message, or open or close a frame."""

    async def repair_syntax(self, turn: Turn, description: str, round_index: int) -> None:
        """Try to remove the errors in the pending changes, which `description` lists."""


async def run_pass(dialect: Dialect, turn: Turn) -> None:
    """Call `dialect.respond` until `turn` has an answer. After a frame change, the new frame responds."""
    turn.begin_pass()
    for _ in range(2 * MAX_FRAME_DEPTH):
        frame_id = turn.conversation.frame_id
        await dialect.respond(turn)
        await turn.frames.commit()
        if turn.final_answer is not None:
            return
        if turn.conversation.frame_id == frame_id:
            break
    raise NoProgressError("The assistant ended without an answer.")
