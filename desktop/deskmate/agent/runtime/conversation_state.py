"""The data of one open session: transcript, workspace, assistant state and code runs."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from deskmate.agent.prompting.system_prompt import load_project_facts
from deskmate.agent.prompting.tokens import truncate_middle
from deskmate.agent.runtime.assistant_definition import AssistantDefinition
from deskmate.agent.tools.code_runs import CodeRuns
from deskmate.agent.tools.definition import Tool
from deskmate.agent.tools.read_tracker import ReadTracker
from deskmate.agent.tools.state_store import StateStore
from deskmate.agent.tools.state_tools import create_state_tool, update_plan
from deskmate.agent.transcript.cards import PlanCard, PlanTask
from deskmate.agent.transcript.entries import Entry, Frame, FrameChange, StateChange, ToolResult
from deskmate.agent.transcript.tree import Transcript, find_last, run_shielded
from deskmate.changes.workspace import Workspace
from deskmate.errors import DeskmateError
from deskmate.llm.deltas import Json
from deskmate.llm.model_info import ModelInfo
from deskmate.project.root import Project
from deskmate.storage.database import Database
from deskmate.storage.sessions import Sessions
from deskmate.storage.settings import Settings


class ConversationState:
    def __init__(self, project: Project, db: Database, assistant: AssistantDefinition, session_id: str):
        """Blocks while the session loads."""
        self.id = session_id
        self.assistant = assistant
        self.settings = Settings(db, session_id)
        self.project_settings = Settings(db, str(project.root))
        self.transcript = Transcript(Sessions(db), session_id)
        self.workspace = Workspace(project, db, session_id)
        self.read_tracker = ReadTracker(self.workspace)
        self.runs = CodeRuns(self.workspace, db, session_id, self.transcript.emit)
        self.is_unattended = False  # the changes will be accepted without review
        self.delegation_depth = 0  # positive for a delegate, whose changes its caller verifies
        self.decision_count = 0  # of the user's decisions about pending changes
        self.last_sent_id = 0  # of the latest entry that was sent to the model
        self.stored_state = (
            None
            if assistant.initial_state is None
            else StateStore(assistant.initial_state, self.project_settings, assistant.name)
        )
        self._project_facts: str | None = None

    @property
    def entries(self) -> list[Entry]:
        return self.transcript.entries

    @property
    def frames(self) -> tuple[Frame, ...]:
        change = find_last(self.entries, FrameChange)
        return change.frames if change else ()

    @property
    def frame_id(self) -> str:
        return frames[-1].id if (frames := self.frames) else ""

    @property
    def frame_entries(self) -> list[Entry]:
        """The entries of the innermost frame."""
        frame_id = self.frame_id
        return [entry for entry in self.entries if entry.frame == frame_id]

    @property
    def active_assistant(self) -> AssistantDefinition:
        """The assistant of the innermost frame."""
        return self.get_frame_assistant(self.frames)

    @property
    def plan(self) -> tuple[PlanTask, ...]:
        cards = (entry.card for entry in reversed(self.entries) if isinstance(entry, ToolResult))
        return next((card.tasks for card in cards if isinstance(card, PlanCard)), ())

    @property
    def state(self) -> Any:
        """The committed assistant state as JSON data, or None."""
        return self.stored_state.data if self.stored_state else None

    def get_frame_assistant(self, frames: Sequence[Frame]) -> AssistantDefinition:
        assistant = self.assistant
        for frame in frames:
            if frame.name not in assistant.frames:
                raise DeskmateError(f"The assistant no longer has a frame {frame.name}. Start a new session.")
            assistant = assistant.frames[frame.name]
        return assistant

    def get_tools(self, model: ModelInfo, mcp_tools: Sequence[Tool]) -> Mapping[str, Tool]:
        assistant = self.active_assistant
        is_outermost = assistant is self.assistant
        state_tools = self._state_tools if is_outermost else []
        plan_tools = [update_plan] if assistant.uses_plan(model) else []
        tools = {tool.name: tool for tool in (*assistant.tools, *state_tools, *plan_tools)}
        return tools | {tool.name: tool for tool in mcp_tools if is_outermost and tool.name not in tools}

    async def build_system_message(self) -> Json:
        assistant = self.active_assistant
        parts = [assistant.description, assistant.instructions.strip()]
        if assistant.knows_project:
            if self._project_facts is None:
                self._project_facts = await asyncio.to_thread(
                    load_project_facts, self.workspace, self.settings
                )
            parts.append(self._project_facts)
        return {"role": "system", "content": "\n".join(filter(None, parts))}

    async def record[E: Entry](self, entry: E, requests: Sequence[Any] = ()) -> E:
        return await self.transcript.add(replace(entry, frame=self.frame_id), requests)

    async def reload_state(self) -> None:
        if self.stored_state:
            await asyncio.to_thread(self.stored_state.reload)

    async def commit_state(self, for_model: str = "") -> str:
        """Store the assistant state. Return its summary for the model, or "" if it is unchanged."""
        before = self.state
        if self.stored_state is None or not await run_shielded(asyncio.to_thread(self.stored_state.commit)):
            return ""
        await self.record(StateChange(before, self.state, for_model))
        return f"State: {truncate_middle(json.dumps(self.state, ensure_ascii=False), 400)}"

    @cached_property
    def _state_tools(self) -> list[Tool]:
        return [create_state_tool(self.stored_state.schema)] if self.stored_state else []
