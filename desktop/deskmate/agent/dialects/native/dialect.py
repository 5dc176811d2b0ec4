"""Request replies and execute their tool calls until the model answers."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from deskmate.agent.dialects.native.clarification import (
    confirm_text_calls,
    is_change_requested,
    propose_code_blocks,
    request_file_call,
)
from deskmate.agent.dialects.native.text_calls import find_text_calls
from deskmate.agent.dialects.protocol import run_pass
from deskmate.agent.prompting.compaction import Compactor
from deskmate.agent.prompting.warmup import PromptPrefix
from deskmate.agent.runtime.conversation_state import ConversationState
from deskmate.agent.runtime.turn import Turn
from deskmate.agent.tools.definition import Tool
from deskmate.agent.tools.loop_detector import NoProgressError
from deskmate.agent.transcript.entries import Entry, ModelReply, Notice, ToolResult, UserMessage
from deskmate.llm.deltas import Json
from deskmate.llm.errors import (
    ContextOverflowError,
    MalformedToolCallError,
    ToolsUnsupportedError,
    TruncatedResponseError,
)
from deskmate.llm.model_info import ModelInfo
lazy from deskmate.agent.dialects.native.prefetch import prefetch_code

_MAX_RETRIES = 2
_MAX_INVALID_CALLS = 3  # then the guided dialect is suggested


class NativeDialect:
    async def build_prefix(
        self, conversation: ConversationState, model: ModelInfo, tools: Iterable[Tool]
    ) -> PromptPrefix:
        return PromptPrefix([await conversation.build_system_message()], [tool.schema for tool in tools])

    async def respond(self, turn: Turn) -> None:
        if turn.tools and "tools" not in turn.model.info.capabilities:
            raise ToolsUnsupportedError(
                f"{turn.model.info.name} cannot call tools. Use the guided dialect, or choose another model."
            )
        revision_id, is_first_pass = turn.workspace.revision.id, turn.entries[-1].id == turn.message.id
        can_edit = {"read_file", "edit_file", "write_file"} <= turn.tools.keys()
        needs_help = can_edit and is_first_pass and turn.model.info.default_dialect != "native"
        if needs_help and not turn.attachments:
            turn.report_step("Locating the code")
            await prefetch_code(turn)
        can_edit = can_edit and turn.mode == "edit"
        await _run_until_answer(turn, can_edit, revision_id)
        needs_help = needs_help and can_edit and turn.workspace.revision.id == revision_id
        if needs_help and await is_change_requested(turn) and (reply := await request_file_call(turn)):
            await turn.run_step(reply)
            await _run_until_answer(turn, can_edit, revision_id)

    async def repair_syntax(self, turn: Turn, description: str, round_index: int) -> None:
        turn.feedback = description
        await run_pass(self, turn)


async def _run_until_answer(turn: Turn, can_edit: bool, revision_id: str | None) -> None:
    has_warned = False
    while (reply := await _request_valid_reply(turn)).calls:
        await turn.run_step(reply)
        if turn.executor.invalid_call_count >= _MAX_INVALID_CALLS and not has_warned:
            has_warned = True
            text = "This model keeps getting its tool calls wrong. The guided dialect may suit it better."
            await turn.record(Notice(text, "warning", "guided"))
    await turn.finish(reply)
    if can_edit and turn.workspace.revision.id == revision_id:
        await propose_code_blocks(turn, reply.text)


async def _request_valid_reply(turn: Turn) -> ModelReply:
    tools = turn.tools
    for retries_left in range(_MAX_RETRIES, -1, -1):
        try:
            reply = await _recover_text_calls(turn, await _request_reply(turn, tools))
            if not reply.calls and not reply.text.strip():
                raise MalformedToolCallError("The model's reply was empty.")
            return reply
        except MalformedToolCallError as error:
            turn.client.partial_reply, reason = None, str(error)
            if retries_left:
                hint = f"Call one of {', '.join(tools)} with valid JSON, or answer" if tools else "Answer"
                for_model = f"Your reply was empty or could not be read. {hint} in words."
                await turn.record(
                    Notice("The model's reply was unusable. Asking again.", for_model=for_model)
                )
    raise NoProgressError(f"The model gave {_MAX_RETRIES + 1} empty or unreadable replies in a row. {reason}")


async def _request_reply(turn: Turn, tools: Mapping[str, Tool]) -> ModelReply:
    client, schemas = turn.client, [tool.schema for tool in tools.values()]
    compactor = Compactor(
        client,
        await turn.conversation.build_system_message(),
        schemas,
        turn.feedback,
        turn.workspace.revision.changes,
        lambda text: find_text_calls(text, tools) is not None,
    )
    retries_left, must_compact, has_compacted = _MAX_RETRIES, False, False
    while True:
        messages = await _fit_prompt(turn, compactor, must_compact)
        must_compact = False
        if messages[-1]["role"] == "assistant":  # the server would treat that message as a prefill
            await turn.record(Notice("", for_model="Go on."))
            continue
        turn.report_step("Asking the model")
        turn.conversation.last_sent_id = turn.conversation.entries[-1].id
        try:
            return await client.request_reply(messages, tools=schemas, show=True)
        except ContextOverflowError:
            if not retries_left:
                raise
            retries_left -= 1
            client.estimator.record_overflow(messages, schemas, turn.model.num_ctx)
        except TruncatedResponseError as error:
            # A retry helps only if the history, not the reply, filled the context window.
            has_long_history = compactor.estimate_tokens(messages) > turn.model.num_ctx // 2
            if error.reason != "window" or has_compacted or not has_long_history:
                raise
            must_compact = has_compacted = True
            client.partial_reply = None
            await turn.record(Notice("The reply ran out of room. Making more, and asking again."))


async def _fit_prompt(turn: Turn, compactor: Compactor, for_long_reply: bool) -> list[Json]:
    entries = turn.entries
    messages = compactor.build_prompt(entries)
    if compactor.estimate_tokens(messages) <= compactor.max_prompt_tokens and not for_long_reply:
        return messages
    compaction = await turn.record(await compactor.compact_entries(entries, for_long_reply))
    turn.executor.loop_detector.forget_calls(
        entry.call
        for entry in entries
        if isinstance(entry, ToolResult) and turn.message.id < entry.id < compaction.outputs_from
    )
    return compactor.build_prompt(turn.entries)


def _iter_model_inputs(entries: Iterable[Entry]) -> Iterator[str]:
    for entry in entries:
        if isinstance(entry, UserMessage):
            yield entry.context
        elif isinstance(entry, ToolResult):
            yield entry.text


async def _recover_text_calls(turn: Turn, reply: ModelReply) -> ModelReply:
    tools = turn.tools
    text_calls = find_text_calls(reply.text, tools, _iter_model_inputs(turn.entries)) if tools else None
    if text_calls is None:
        return reply
    if reply.calls:  # the text only duplicates the structured calls
        return replace(reply, text=text_calls.prose)
    if text_calls.is_ambiguous and not await confirm_text_calls(turn, reply.text):
        return reply
    return replace(reply, text=text_calls.prose, calls=text_calls.get_calls())
