"""Convert entries to chat messages. A new entry only appends, so that the prompt cache stays valid."""

from collections.abc import Sequence

from deskmate.agent.transcript.entries import (
    Compaction,
    Critique,
    Entry,
    Evidence,
    FrameChange,
    ModelReply,
    Notice,
    StateChange,
    ToolResult,
    UserMessage,
)
from deskmate.agent.transcript.tree import find_last
from deskmate.llm.deltas import Json

USER_COMMENT_PREFIX = "The user says: "
# A mode is a note on the message, because another system message or tool list would invalidate the cache.
_MODE_NOTES = {
    "ask": "Ask mode: you may read and search, but not change or run anything. Answer in words.",
    "plan": "Plan mode: you may read and search, but not change or run anything yet. Answer with a short "
    "numbered list of steps, each naming its file and its change. The user will approve it.",
    "edit": "Edit mode: you may change files and run code now.",
}
_MAX_KEPT_OUTPUT_LENGTH = 200
_DROPPED_OUTPUT = "(Old output, dropped to save room. Call again if you need it.)"


def build_messages(entries: Sequence[Entry], has_vision: bool = True) -> list[Json]:
    compaction = find_last(entries, Compaction) or Compaction("", 0)
    messages = [build_note(compaction.summary)] if compaction.summary else []
    request = find_last([entry for entry in entries if entry.id <= compaction.entries_from], UserMessage)
    # Thinking is sent back within the current turn, until it is compacted along with the tool output.
    turn_start = find_last(entries, UserMessage)
    thinking_from = max(turn_start.id if turn_start else 0, compaction.outputs_from)
    unanswered_count, mode = 0, "edit"
    deferred_notes: list[str] = []  # nothing may come between a reply's calls and their results
    for entry in entries:
        if entry.id < compaction.entries_from and entry is not request:
            continue
        if isinstance(entry, UserMessage | ModelReply):
            messages += map(build_note, deferred_notes)
            deferred_notes.clear()
            messages += filter(None, [_build_message(entry, entry.id >= thinking_from, has_vision)])
            if isinstance(entry, UserMessage) and {mode, entry.mode} != {"edit"}:
                mode = entry.mode
                messages[-1]["content"] += f"\n\n{build_note(_MODE_NOTES[mode])['content']}"
            unanswered_count = len(entry.calls) if isinstance(entry, ModelReply) else 0
        elif isinstance(entry, ToolResult) and not entry.by_user:
            unanswered_count = max(unanswered_count - 1, 0)
            parts = [_get_output_text(entry, compaction)]
            if not unanswered_count:
                parts += [build_note(text)["content"] for text in deferred_notes]
                deferred_notes.clear()
            call = {"tool_name": entry.call.name, "tool_call_id": entry.call.id}
            messages.append({"role": "tool", "content": "\n\n".join(parts), **call})
        elif text := _get_note_text(entry, compaction):
            if unanswered_count:
                deferred_notes.append(text)
            else:
                messages = append_note(messages, text)
    return [*messages, *map(build_note, deferred_notes)]


def append_note(messages: Sequence[Json], text: str) -> list[Json]:
    """Return `messages` plus a note, which after a tool result is a further result of the same call.

    A user message there would end the turn for the renderer, which then drops the turn's thinking. The
    existing result is not extended because it may have been sent already.
    """
    if messages and messages[-1]["role"] == "tool":
        return [*messages, messages[-1] | {"content": build_note(text)["content"]}]
    return [*messages, build_note(text)]


def build_note(text: str) -> Json:
    """The role is "user": a second system message would move to the top and invalidate the cache."""
    return {"role": "user", "content": f"[Deskmate] {text}"}


def _build_message(entry: UserMessage | ModelReply, includes_thinking: bool, has_vision: bool) -> Json | None:
    if isinstance(entry, UserMessage):
        content = f"{entry.context}\n\n{entry.request}" if entry.context else entry.request
        images = {"images": list(entry.images)} if entry.images and has_vision else {}
        return {"role": "user", "content": content, **images}
    if not entry.complete:
        return None
    message: Json = {"role": "assistant", "content": entry.text}
    if entry.thinking and includes_thinking:
        message["thinking"] = entry.thinking
    if entry.calls:
        message["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
            for call in entry.calls
        ]
    return message


def _get_note_text(entry: Entry, compaction: Compaction) -> str:
    match entry:
        case ToolResult():
            return _get_output_text(entry, compaction)
        case Critique(_, text, approved=False):
            return f"A reviewer asks for these fixes. Make them, then give your whole answer again.\n{text}"
        case Evidence(passed=False):
            return f"The pending changes fail their checks:\n{entry.failure}"
        case Notice() | StateChange() | FrameChange():
            return entry.for_model
    return ""


def _get_output_text(result: ToolResult, compaction: Compaction) -> str:
    is_dropped = result.id < compaction.outputs_from and len(result.text) > _MAX_KEPT_OUTPUT_LENGTH
    return _DROPPED_OUTPUT if is_dropped else result.text
