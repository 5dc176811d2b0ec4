"""Delegate a message to another assistant."""

import asyncio
from contextlib import aclosing
from dataclasses import replace

from deskmate.agent.api.chat import open_conversation, stream_turn
from deskmate.agent.runtime.assistant_definition import AssistantDefinition
from deskmate.agent.runtime.frames import MAX_FRAME_DEPTH
from deskmate.agent.session.context import Context, unwrap_resources, unwrap_turn
from deskmate.agent.transcript.entries import ToolResult
from deskmate.agent.transcript.events import (
    CodeReceived,
    CodeStarted,
    EntryAdded,
    Event,
    PermissionRequested,
    RunOutput,
    RunRequested,
    RunStarted,
    StepStarted,
    VerificationRequested,
)
from deskmate.errors import DeskmateError

_FORWARDED_EVENTS = (
    *(RunRequested, RunStarted, RunOutput, PermissionRequested, VerificationRequested),
    *(StepStarted, CodeStarted, CodeReceived),
)


async def hand_over(context: Context, assistant: AssistantDefinition, text: str = "") -> str:
    """Have `assistant` answer the user's message, or `text`, with its own history and state.

    Its cards and approvals appear in the caller's chat, and its changes join the caller's review.
    """
    caller, resources = unwrap_turn(context).conversation, unwrap_resources(context)
    if caller.delegation_depth >= MAX_FRAME_DEPTH:
        raise DeskmateError(f"Work is handed over at most {MAX_FRAME_DEPTH} deep.")

    async def forward_event(event: Event) -> None:
        if isinstance(event, _FORWARDED_EVENTS):
            caller.transcript.emit(event)
        elif isinstance(event, EntryAdded) and isinstance(event.entry, ToolResult):
            await caller.record(replace(event.entry, by_user=True))

    key = f"helper:{assistant.name}:{assistant.description}"
    async with aclosing(await open_conversation(resources, assistant, caller.settings.get(key))) as delegate:
        await asyncio.to_thread(caller.settings.set, key, delegate.id)
        await asyncio.to_thread(delegate.workspace.restore, caller.workspace.revision.id)
        delegate.auto_approve = caller.runs.auto_approve
        delegate.delegation_depth = caller.delegation_depth + 1
        delegate.mode = "edit" if unwrap_turn(context).mode == "edit" else "ask"
        try:
            answer = await stream_turn(delegate, delegate.send(text or context.request), forward_event)
            await asyncio.to_thread(caller.workspace.restore, delegate.workspace.revision.id)
        finally:
            await asyncio.to_thread(delegate.workspace.restore, None)
        return answer
