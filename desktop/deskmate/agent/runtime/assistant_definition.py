"""The declarative part of an assistant: its prompt, tools, state and frames."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Self

from deskmate.agent.tools.definition import Tool
from deskmate.llm.deltas import Json
from deskmate.llm.model_info import ModelInfo

UNNAMED = "assistant"
type Example = tuple[str, str] | tuple[str, str, Json]  # message, action and optional arguments


class AssistantDefinition[ContextType = Any]:
    """The arguments are documented in docs/assistants.md."""

    def __init__(
        self,
        description: str,
        *,
        instructions: str = "",
        state: Any = None,
        tools: Sequence[Tool | Callable[..., Any]] = (),
        plan: bool | Callable[[ModelInfo], bool] = False,
        frames: Mapping[str, Self] | None = None,
        notes: Callable[[], str] | None = None,
        knows_project: bool = False,
        examples: Sequence[Example] = (),
        guide: Callable[[ContextType], Awaitable[None]] | None = None,
        prefix: Callable[[], Sequence[Json]] | None = None,
        starters: Sequence[str] = (),
        name: str = UNNAMED,
    ) -> None:
        self.description = description
        self.instructions = instructions
        self.initial_state = _validate_initial_state(state)
        self.tools = [tool if isinstance(tool, Tool) else Tool(tool) for tool in tools]
        self.plan = plan
        self.frames: Mapping[str, Self] = dict(frames or {})
        self.notes = notes
        self.knows_project = knows_project
        self.examples = examples
        self.guide = guide
        self.prefix = prefix
        self.starters = starters
        self.name = name
        names = [tool.name for tool in self.tools]
        if duplicates := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"Two tools are named {duplicates.pop()}.")
        if any(frame.initial_state is not None for frame in self.frames.values()):
            raise ValueError("A frame has memory, not a state. To use another assistant, see `hand_over`.")

    def uses_plan(self, model: ModelInfo) -> bool:
        return self.plan(model) if callable(self.plan) else self.plan


def _validate_initial_state(state: Any) -> Any:
    if isinstance(state, type):
        raise TypeError(f"`state` must be an instance, as in state={state.__name__}().")
    if not hasattr(state, "model_dump"):
        try:
            json.dumps(state)
        except TypeError as error:
            raise TypeError(f"A state is a pydantic model or plain JSON. {error}.") from None
    return state
