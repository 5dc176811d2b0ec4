"""The resources that a project's conversations share: settings, model, search index and MCP servers."""

import asyncio
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from deskmate.agent.prompting.tokens import TokenEstimator
from deskmate.agent.tools.mcp.servers import McpServers
from deskmate.changes.history import History
from deskmate.llm.chat import ChatModel
from deskmate.llm.errors import ModelNotFoundError
from deskmate.llm.protocol import is_same_model
from deskmate.llm.providers.factory import create_provider
from deskmate.project.root import Project
from deskmate.storage.database import Database
from deskmate.storage.sessions import Sessions
from deskmate.storage.settings import Settings
lazy from deskmate.search.project_index import ProjectIndex


class ProjectResources[ConversationType]:
    """Construction is cheap: no server is contacted and no file is scanned until first use."""

    def __init__(self, project: Project, db: Database, host: str | None = None) -> None:
        self.project = project
        self.db = db
        self.settings = Settings(db)
        self.project_settings = Settings(db, str(project.root))
        self.sessions = Sessions(db)
        self.history = History(project, db)
        self.provider = create_provider(host or self.settings.get("host"))
        self.model: ChatModel | None = None
        self.model_name: str | None = None  # the selected model, even while it is unreachable
        self.dialect_override: str | None = None  # not stored
        self.estimator = TokenEstimator()
        self.mcp_servers = McpServers(db)
        self.conversations: list[ConversationType] = []
        self._stored_speed: float | None = None
        self._index: ProjectIndex | None = None
        self._turn_count = 0
        self._listeners: list[Callable[[], None]] = []
        project.allowed_secrets = set(self.project_settings.get("allowed_secrets", ()))

    @property
    def index(self) -> ProjectIndex:
        if self._index is None:
            self._index = ProjectIndex(self.project, self.provider, self.db)
            for _ in range(self._turn_count):  # `deskmate run` creates the index during a turn
                self._index.pause()
        return self._index

    @property
    def dialect(self) -> str:
        return self.dialect_override or (self.model.dialect if self.model else "native")

    @contextmanager
    def pause_indexing(self) -> Iterator[None]:
        """Keep embedding requests from delaying a turn's requests."""
        self._turn_count += 1
        if self._index:
            self._index.pause()
        try:
            yield
        finally:
            self._turn_count -= 1
            if self._index:
                self._index.resume()

    def subscribe(self, listener: Callable[[], None]) -> None:
        """Call `listener` when the model, its options or the host change."""
        self._listeners.append(listener)

    async def load_chat_model(self, name: str) -> ChatModel:
        return await ChatModel.load(self.provider, self.db, name)

    async def select_model(self, name: str | None = None, remember: bool = True) -> ChatModel:
        """`name` defaults to the last selected model if it is still installed, else the newest one."""
        self.model, self.model_name = None, name
        try:
            await self.provider.ensure_running(self.db)
            self.model_name = name or await self._find_default_model()
            model = await self.load_chat_model(self.model_name)
            self._stored_speed = await asyncio.to_thread(self.settings.get, self._speed_key)
            self.model, self.estimator = model, TokenEstimator(self._stored_speed)
        finally:
            self._notify_listeners()
        if remember and self.settings.get("model") != self.model_name:
            await asyncio.to_thread(self.settings.set, "model", self.model_name)
        return self.model

    async def ensure_model(self) -> ChatModel:
        return self.model or await self.select_model(self.model_name, remember=False)

    async def save_prompt_speed(self) -> None:
        """Store the prompt evaluation speed, so that the next process can estimate its first wait."""
        speed = self.estimator.tokens_per_second
        # Measurements always differ slightly; the tolerance avoids a write after every turn.
        if speed and not math.isclose(speed, self._stored_speed or 0, rel_tol=0.2):
            self._stored_speed = speed
            await asyncio.to_thread(self.settings.set, self._speed_key, speed)

    async def set_dialect(self, dialect: str | None) -> None:
        model = await self.ensure_model()
        await asyncio.to_thread(replace(model.options, dialect=dialect).save, self.db, model.info.name)
        await self.select_model(model.info.name)

    def set_allowed_secrets(self, paths: Iterable[str]) -> None:
        self.project.allowed_secrets = set(paths)
        self.project_settings.set("allowed_secrets", sorted(self.project.allowed_secrets))

    @property
    def _speed_key(self) -> str:
        return f"reading_speed {self.provider.url} {self.model_name}"

    async def _find_default_model(self) -> str:
        names = [model.name for model in await self.provider.list_chat_models()]
        if not names:
            raise ModelNotFoundError(
                f"The server at {self.provider.url} has no chat model. Get one with `deskmate setup`."
            )
        stored_name = self.settings.get("model") or ""
        return next((name for name in names if is_same_model(name, stored_name)), names[0])

    def _notify_listeners(self) -> None:
        for listener in self._listeners:
            listener()
