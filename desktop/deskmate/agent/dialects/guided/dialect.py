"""The guided dialect: code drives the turn, and the model answers small questions without history."""

from collections.abc import Iterable

from deskmate.agent.dialects.guided.syntax_repair import repair_error_regions
from deskmate.agent.prompting.warmup import PromptPrefix
from deskmate.agent.runtime.conversation_state import ConversationState
from deskmate.agent.runtime.turn import Turn
from deskmate.agent.tools.definition import Tool
from deskmate.llm.model_info import ModelInfo
lazy from deskmate.agent.dialects.guided.actions import run_actions
lazy from deskmate.agent.dialects.guided.planning import propose_plan
lazy from deskmate.agent.pipeline.prompts import get_prefix, load_prefix


class GuidedDialect:
    async def build_prefix(
        self, conversation: ConversationState, model: ModelInfo, tools: Iterable[Tool]
    ) -> PromptPrefix:
        prefix = conversation.active_assistant.prefix
        messages = prefix() if prefix else ()
        # The built-in prefix continues with more examples for the smallest models.
        return PromptPrefix(get_prefix(model) if messages == load_prefix() else messages, think=False)

    async def respond(self, turn: Turn) -> None:
        if turn.mode == "plan" and await propose_plan(turn):
            return
        custom_guide = turn.assistant.guide
        await (custom_guide(turn.context) if custom_guide else run_actions(turn))

    async def repair_syntax(self, turn: Turn, description: str, round_index: int) -> None:
        # Another pass would repeat the assistant's actions, such as a code run.
        await repair_error_regions(turn, temperature=0.5 * round_index)
