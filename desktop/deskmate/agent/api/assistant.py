"""An assistant definition that a program can call."""

from functools import cached_property
from typing import Any, Unpack

from deskmate.agent.runtime.assistant_definition import AssistantDefinition
from deskmate.agent.session.context import Context
lazy from deskmate.agent.api.chat import Chat, Options


class Assistant(AssistantDefinition[Context]):
    def __call__(self, text: str, **options: Unpack[Options]) -> Any:
        """Return the answer, or an awaitable inside an event loop. Calls share one conversation."""
        return self._chat(text, **options)

    def chat(self, **options: Unpack[Options]) -> Chat:
        """Start a separate conversation with `options` as its defaults."""
        return Chat(self, **options)

    @property
    def state(self) -> Any:
        return self._chat.state

    @state.setter
    def state(self, value: Any) -> None:
        self._chat.state = value

    @property
    def history(self) -> list[dict[str, str]]:
        return self._chat.history

    @cached_property
    def _chat(self) -> Chat:
        return self.chat()
