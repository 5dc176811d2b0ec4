"""Ask the model constrained questions about a structurally ambiguous reply."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

from deskmate.agent.dialects.native.code_blocks import find_code_blocks, find_target_paths, plan_changes
from deskmate.agent.prompting.code_stream import CodeStream
from deskmate.agent.prompting.messages import append_note, build_messages
from deskmate.agent.runtime.turn import Turn
from deskmate.agent.transcript.entries import ModelReply, ToolResult
from deskmate.llm.deltas import Json, ToolCall, create_call_id
from deskmate.llm.errors import (
    ContextOverflowError,
    InvalidFormatError,
    MalformedToolCallError,
    TruncatedResponseError,
)

_MAX_BLOCKS = 4
_MAX_CALL_TOKENS = 1500
_FILE_TOOLS = ("edit_file", "write_file", "delete_file", "move_file")
_NO_FILE = "none"


async def confirm_text_calls(turn: Turn, reply_text: str) -> bool:
    question = (
        "Your reply has a tool call as text, and it has not run. "
        'Answer "run" if you want it run now, or "show" if you only showed it to the user.'
    )
    return await _ask_choice(turn, question, ["run", "show"], reply_text) == "run"


async def is_change_requested(turn: Turn) -> bool:
    question = 'Did the user ask you to change files ("change"), or only for information ("information")?'
    return await _ask_choice(turn, question, ["change", "information"]) == "change"


async def propose_code_blocks(turn: Turn, answer: str) -> None:
    """Convert the code blocks in `answer` to pending changes, if the model confirms that intent."""
    results = [each for each in turn.entries if isinstance(each, ToolResult) and each.id > turn.message.id]
    texts = [turn.request, answer, *(str(each.call.arguments.get("path")) for each in results if each.ok)]
    texts += [attachment.path for attachment in turn.attachments]
    # All are planned before the first is applied, or a quotation of the old code would revert it.
    planned = []
    for block in find_code_blocks(answer)[:_MAX_BLOCKS]:
        paths = await find_target_paths(block, texts, turn.workspace, turn.index)
        if changes := await asyncio.to_thread(plan_changes, turn.workspace, paths, block):
            planned.append((block, changes))
    for block, changes in planned if planned and await is_change_requested(turn) else ():
        question = f"Which file must get this code from your answer?\n{block.code[:200]}\n"
        choices = [*(change.path for change in changes), _NO_FILE]
        path = await _ask_choice(turn, f"{question}One of: {', '.join(choices)}", choices)
        for change in (change for change in changes if change.path == path):
            if change.old:
                await turn.call("edit_file", path=path, old=change.old, new=change.new)
            else:
                await turn.call("write_file", path=path, content=change.new)
            if change.note:
                await turn.notify(change.note)


async def request_file_call(turn: Turn) -> ModelReply | None:
    """Have the model call a file tool in constrained replies, in which a call cannot be malformed."""
    names = [name for name in _FILE_TOOLS if name in turn.tools]
    question = f"No file has been changed yet. Which tool makes the change: {', '.join(names)}?"
    if not (name := await _ask_choice(turn, question, names)):
        return None
    question = f"No file has been changed yet. Give the arguments of {name} that make the change."
    turn.report_step("Writing the change")
    arguments = await _ask_json(turn, question, turn.tools[name].parameters, _MAX_CALL_TOKENS, tool=name)
    return ModelReply("", calls=(ToolCall(create_call_id(), name, arguments),)) if arguments else None


async def _ask_choice(turn: Turn, question: str, choices: Sequence[str], reply_text: str = "") -> str | None:
    choice = await _ask_json(turn, question, {"enum": list(choices)}, 100, reply_text)
    return None if choice is None else str(choice)


async def _ask_json(
    turn: Turn, question: str, schema: Json, max_tokens: int, reply_text: str = "", tool: str = ""
) -> Any:
    """Return None for an invalid answer. The request extends the conversation's cached prompt.

    If the answer is the arguments of `tool`, it is shown while it is written.
    """
    messages = [
        await turn.conversation.build_system_message(),
        *build_messages(turn.entries, "vision" in turn.model.info.capabilities),
        *([{"role": "assistant", "content": reply_text}] if reply_text else []),
    ]
    tools = [each.schema for each in turn.tools.values()]
    try:
        reply = await turn.client.request_reply(
            append_note(messages, question),
            tools=tools,
            code=CodeStream(turn.emit, tool=tool),
            format=schema,
            max_tokens=max_tokens,
            temperature=0,
        )
    except TruncatedResponseError, InvalidFormatError, MalformedToolCallError, ContextOverflowError:
        return None
    return json.loads(reply.text)
