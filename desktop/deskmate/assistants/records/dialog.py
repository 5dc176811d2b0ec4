"""Shared code of the builder and packager frames, which ask for one value per turn."""

import json

from deskmate import Context, tool
from deskmate.quotes import find_quote

_KINDS = ("answer", "skip", "save", "cancel")
_REPLY_EXAMPLES = (
    ("colour", "It is dark green", "answer", "dark green"),
    ("size", "I don't know", "skip", ""),
    ("title", "Call it Night Owl", "answer", "Night Owl"),
    ("maker", "Never mind, forget the whole thing", "cancel", ""),
    ("note", "Good for long trips", "answer", "Good for long trips"),
    ("cost", "That's all, we are done", "save", ""),
    ("kind", "tool", "answer", "tool"),
)


@tool(read_only=True)
def cancel(context: Context) -> str:
    """Stop, and save nothing."""
    context.pop("The user cancelled it.")
    return "Cancelled. Nothing was saved."


def is_first_turn(context: Context) -> bool:
    """Return whether the current request is the one that opened the frame."""
    return bool(context.memory.get("request") == context.request)


async def classify_reply(context: Context, current_field: str) -> tuple[str, str]:
    """Return the kind of the user's reply, and the substring that is the value of `current_field`."""
    text = context.request.strip()
    if (word := text.casefold().rstrip(".!")) in _KINDS[1:]:  # the commands that the question lists
        return word, ""
    messages = [{"role": "system", "content": "You read the user's reply to a question."}]
    for field, reply, kind, value in (*_REPLY_EXAMPLES, (current_field, text[:1000], "", "")):
        messages.append({"role": "user", "content": f"Question: What is its {field}?\nReply: {reply}"})
        messages.append({"role": "assistant", "content": json.dumps({"kind": kind, "value": value})})
    properties = {"kind": {"enum": _KINDS}, "value": {"type": "string"}}
    schema = {"type": "object", "properties": properties, "required": [*properties]}
    result = await context.ask_json(messages[:-1], schema, 300)
    result = result if isinstance(result, dict) else {}
    kind = result["kind"] if result.get("kind") in _KINDS else "answer"
    return kind, find_quote(str(result.get("value", "")).removeprefix(": "), text) or text


async def answer_with_tool(context: Context, name: str, /, **arguments: object) -> None:
    """Call the tool `name` and answer with the text of its result."""
    result = await context.call(name, **arguments)
    await context.answer(result.text)
