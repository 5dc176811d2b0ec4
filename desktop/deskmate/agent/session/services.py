"""One open project: its resources and the life cycle of its conversations."""

import asyncio

from deskmate.agent.runtime.assistant_definition import AssistantDefinition
from deskmate.agent.session.conversation import Conversation
from deskmate.agent.session.resources import ProjectResources
from deskmate.llm.providers.factory import create_provider


class ProjectServices(ProjectResources[Conversation]):
    async def open_conversation(
        self, assistant: AssistantDefinition, session_id: str | None = None
    ) -> Conversation:
        return await Conversation.open(self, assistant, session_id)

    async def set_host(self, host: str | None) -> None:
        if host == self.provider.url:  # the displayed URL omits the credentials
            host = self.provider.build_host_setting()
        provider = create_provider(host)
        for conversation in self.conversations:
            await conversation.turn_task.aclose()
        was_indexing = await self._disconnect()
        self.provider, self.model, self.model_name = provider, None, None
        if was_indexing:
            self.index.start()
        await asyncio.to_thread(self.settings.set, "host", provider.build_host_setting() if host else None)
        self._notify_listeners()

    async def aclose(self) -> None:
        for conversation in list(self.conversations):
            await conversation.aclose()
        await self.mcp_servers.aclose()
        await self._disconnect()

    async def _disconnect(self) -> bool:
        """Close the provider and the index. Return whether an index existed."""
        index, self._index = self._index, None
        if index:
            await index.aclose()
        await self.provider.aclose()
        return index is not None
