"""One turn: the operations with which a dialect queries the model, calls tools and answers."""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any, cast

from deskmate.agent.prompting.code_stream import CodeStream
from deskmate.agent.prompting.model_client import ModelClient
from deskmate.agent.runtime.assistant_definition import AssistantDefinition
from deskmate.agent.runtime.conversation_state import ConversationState
from deskmate.agent.runtime.frames import FrameStack
from deskmate.agent.tools.arguments import repair_call
from deskmate.agent.tools.context import ToolContext
from deskmate.agent.tools.definition import Injectable, Result, Tool
from deskmate.agent.tools.executor import ToolExecutor
from deskmate.agent.tools.modes import ModeError, restrict_workspace
from deskmate.agent.tools.state_store import to_json_data
from deskmate.agent.transcript.entries import (
    Compaction,
    Entry,
    ModelReply,
    Notice,
    PlanStep,
    ToolResult,
    UserMessage,
)
from deskmate.agent.transcript.events import StepStarted
from deskmate.errors import DeskmateError
from deskmate.llm.deltas import Json, ToolCall, create_call_id
from deskmate.llm.errors import TruncatedResponseError
lazy from deskmate.search.project_index import ProjectIndex

_CALL_VERBS = {
    "list_files": "Listing",
    "read_file": "Reading",
    "search_code": "Searching for",
    "find_symbol": "Looking up",
    "edit_file": "Editing",
    "write_file": "Writing",
    "delete_file": "Deleting",
    "move_file": "Moving",
    "run_code": "Running the code",
}


class Turn:
    def __init__(
        self,
        conversation: ConversationState,
        client: ModelClient,
        message: UserMessage,
        *,
        is_native: bool,
        mcp_tools: Sequence[Tool],
        get_index: Callable[[], ProjectIndex],
        allow_secret: Callable[[str], None],
        create_context: Callable[[Turn], Injectable],
    ) -> None:
        self.conversation = conversation
        self.mode = message.mode
        self.workspace = restrict_workspace(conversation.workspace, self.mode)
        self.project = conversation.workspace.project
        self.emit = conversation.transcript.emit
        self.client = client
        self.model = client.model
        self.message = message
        self.request = message.request  # or the text of the plan's step that is being carried out
        # What a slash command or the plan's step has settled, so that the request needs no classification.
        self.intent = PlanStep(self.request, message.action) if message.action else None
        self.proposed_steps: Sequence[PlanStep] = ()  # the guided dialect's result in plan mode
        self.attachments = message.attachments
        self.frames = FrameStack(conversation, self.request)
        self.feedback = ""  # from the critic or a failed check, to be addressed in this pass
        self.cleanup = AsyncExitStack()  # closed when the turn ends or stops
        self.is_native = is_native
        self._mcp_tools = mcp_tools
        self._get_index = get_index
        self._allow_secret = allow_secret
        self.begin_pass()
        self.context = create_context(self)  # passed to the assistant's own tools and guide

    @property
    def assistant(self) -> AssistantDefinition:
        return self.conversation.active_assistant

    @property
    def tools(self) -> Mapping[str, Tool]:
        return self.conversation.get_tools(self.model.info, self._mcp_tools)

    @property
    def index(self) -> ProjectIndex:
        return self._get_index()

    @property
    def entries(self) -> list[Entry]:
        return self.conversation.frame_entries

    @property
    def history(self) -> list[Entry]:
        """The `entries` that precede this turn's message."""
        return [entry for entry in self.entries if entry.id < self.message.id]

    def begin_pass(self) -> None:
        self.final_answer: str | None = None
        self.executor = ToolExecutor(self.model.num_ctx, self.mode, self.emit, self._allow_secret)

    def report_step(self, text: str) -> None:
        """Name the step that starts now, such as "Running the tests"."""
        self.emit(StepStarted(text))

    async def stream_code(
        self, messages: Sequence[Json], language: str, prefill: str = "", **options: Any
    ) -> str:
        """Like `ask`, but show the reply as code while it is written. `prefill` is shown before it."""
        code = CodeStream(self.emit, language, prefill)
        return (await self.client.request_reply(messages, code=code, think=False, **options)).text

    async def ask(
        self,
        prompt: str | Sequence[Json],
        *,
        format: Json | None = None,
        stop: Sequence[str] | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
    ) -> str:
        """Query the model without the chat history. `format` is a JSON schema for the reply."""
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        reply = await self.client.request_reply(
            messages, format=format, stop=stop, max_tokens=max_tokens, temperature=temperature, think=False
        )
        return reply.text

    async def ask_json(self, prompt: str | Sequence[Json], schema: Json, max_tokens: int = 200) -> Any:
        """Like `ask`, but return the parsed reply, or None if it is not complete JSON."""
        try:
            return json.loads(await self.ask(prompt, format=schema, max_tokens=max_tokens, temperature=0))
        except ValueError:
            return None
        except TruncatedResponseError as error:
            if error.reason != "limit":
                raise
            return None

    async def rank(self, query: str, texts: Sequence[str]) -> list[float] | None:
        """Return the semantic similarity of each text to `query`, or None without an embedding model."""
        return await self.index.compute_similarities(query, texts)

    async def propose(self, path: str, text: str) -> None:
        """Set the pending content of `path` to `text`, in the file's encoding and line endings."""
        await asyncio.to_thread(self.workspace.set_text, path, text)

    async def call(self, name: str, /, **arguments: Any) -> Result:
        """Call a tool as the model would, with its approval and its card."""
        return (await self.run_step(ModelReply("", calls=(ToolCall(create_call_id(), name, arguments),))))[0]

    async def run_step(self, reply: ModelReply, tools: Mapping[str, Tool] | None = None) -> list[Result]:
        """Record `reply`, then execute its calls and record a `ToolResult` for each.

        With `tools`, which replace the assistant's, the calls are taken literally.
        """
        executor, results = self.executor, []
        calls = reply.calls if tools else tuple(repair_call(call, self.tools) for call in reply.calls)
        warning = executor.begin_step(calls)
        await self._commit_state()
        await self.record(replace(reply, calls=calls))
        for call in calls:
            if self.is_native:  # in the guided dialect, a call is part of a larger step
                self.report_step(_describe_call(call))
            before = self.workspace.revision.id, self.conversation.state
            result = await executor.execute_call(call, tools or self.tools, self._run_atomically)
            has_effect = before != (self.workspace.revision.id, self.conversation.state)
            executor.loop_detector.record_call(call, result.ok, has_effect)
            results.append(replace(result, text=executor.truncate_output(result.text)))
            text = executor.consume_output(result.model_text) + warning
            error = results[-1].text if result.is_error else ""
            await self.record(ToolResult(call, text, result.ok, result.card, error=error))
        await self.frames.commit()
        return results

    async def answer(self, text: str) -> None:
        await self.finish(ModelReply(text))

    async def stream_answer(self, messages: Sequence[Json], **options: Any) -> str:
        """Stream the model's reply to the user as the answer. `options` are those of `ask`."""
        reply = await self.client.request_reply(
            messages, show=True, allow_truncation="max_tokens" in options, **options
        )
        if not reply.text.strip():
            raise DeskmateError("The model gave an empty answer. Try again, or choose another model.")
        await self.finish(reply)
        return reply.text

    async def finish(self, reply: ModelReply) -> None:
        await self._commit_state()
        self.final_answer = (await self.record(replace(reply, text=reply.text.strip()))).text
        await self.frames.commit()

    async def notify(self, text: str) -> None:
        await self.record(Notice(text))

    async def record[E: Entry](self, entry: E) -> E:
        requests = self.client.take_requests() if isinstance(entry, ModelReply | Compaction) else ()
        if isinstance(entry, ModelReply):
            entry = cast(E, self.client.attach_usage(entry))
        return await self.conversation.record(entry, requests)

    async def _commit_state(self) -> str:
        store = self.conversation.stored_state
        if self.mode != "edit" and store and to_json_data(store.value) != store.data:
            store.roll_back()
            raise ModeError("Changing the state", self.mode)
        return await self.conversation.commit_state()

    async def _run_atomically(self, tool: Tool, call: ToolCall, arguments: Json) -> Result:
        """Run `tool`. Its changes to the assistant state and the frames are rolled back if it raises."""
        conversation = self.conversation
        tool_context = ToolContext(
            call=call,
            request=self.request,
            workspace=self.workspace,
            read_tracker=conversation.read_tracker,
            runs=conversation.runs,
            state=conversation.stored_state,
            executor=self.executor,
            get_index=self._get_index,
            is_native=self.is_native,
            prompt_entries=self.entries if self.is_native and self.assistant.knows_project else None,
        )
        await conversation.reload_state()
        try:
            with self.frames.rollback_on_error():
                result = await self.executor.run_tool(tool, call, arguments, (tool_context, self.context))
                return replace(result, model_suffix=f"{result.model_suffix}\n{await self._commit_state()}")
        except BaseException:
            if conversation.stored_state:
                conversation.stored_state.roll_back()
            raise


def _describe_call(call: ToolCall) -> str:
    if call.name not in _CALL_VERBS:
        return f"Calling {call.name}"
    subject = next((call.arguments[key] for key in ("query", "name", "path") if key in call.arguments), "")
    if call.name == "list_files" and subject in ("", "."):
        subject = "the project"
    return " ".join(f"{_CALL_VERBS[call.name]} {subject}"[:200].split())
