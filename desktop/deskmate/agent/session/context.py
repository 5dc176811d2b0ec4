"""The view of a turn that an assistant's tools and guide receive. docs/assistants.md lists its members."""

from dataclasses import dataclass
from typing import Any

from deskmate.agent.runtime.turn import Turn
from deskmate.agent.session.resources import ProjectResources
from deskmate.agent.tools.definition import Injectable
from deskmate.errors import DeskmateError
from deskmate.storage.settings import Settings


@dataclass(frozen=True)
class ConversationView:
    settings: Settings


class Context(Injectable):
    def __init__(self, resources: ProjectResources[Any], turn: Turn) -> None:
        self._resources = resources
        self._turn = turn
        self.project = turn.project
        self.workspace = turn.workspace
        self.conversation = ConversationView(turn.conversation.settings)
        self.propose = turn.propose
        self.ask = turn.ask
        self.ask_json = turn.ask_json
        self.rank = turn.rank
        self.call = turn.call
        self.answer = turn.answer
        self.push = turn.frames.push
        self.pop = turn.frames.pop

    @property
    def request(self) -> str:
        return self._turn.request

    @property
    def state(self) -> Any:
        """The mutable assistant state. It is validated and stored when the tool returns."""
        store = self._turn.conversation.stored_state
        return store.value if store else None

    @state.setter
    def state(self, value: Any) -> None:
        if not (store := self._turn.conversation.stored_state):
            raise DeskmateError("This assistant has no state.")
        store.value = value

    @property
    def memory(self) -> dict[str, Any]:
        """The mutable JSON data of the innermost frame."""
        return self._turn.frames.memory


def unwrap_turn(context: Context) -> Turn:
    return context._turn


def unwrap_resources(context: Context) -> ProjectResources[Any]:
    return context._resources
