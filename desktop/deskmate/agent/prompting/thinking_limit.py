"""Requests that make a model answer after its thinking was interrupted at the limit."""

from collections.abc import Sequence

from deskmate.agent.prompting.messages import append_note
from deskmate.llm.chat import ChatModel
from deskmate.llm.deltas import Json

_INSTRUCTION = "The thinking limit is reached. Do not think further: answer or call a tool now."


def build_forced_requests(
    model: ChatModel, messages: Sequence[Json], thinking: str
) -> list[tuple[list[Json], Json]]:
    """Return the messages and option overrides of each request to try, in order."""
    prefill = list(messages[-1:]) if messages[-1]["role"] == "assistant" else []
    history = messages[: len(messages) - len(prefill)]
    instructed = append_note(history, f"Your reasoning so far:\n{thinking}\n\n{_INSTRUCTION}")
    requests: list[tuple[list[Json], Json]] = [([*instructed, *prefill], {"think": False})]

    if model.resolve_think():
        # A prefill with non-empty content closes the thinking block, and reuses the whole cache.
        content = prefill[0]["content"] if prefill else "\n"
        closed = [*history, {"role": "assistant", "thinking": thinking, "content": content}]
        requests.insert(0 if model.info.profile.prefill_ends_thinking else 1, (closed, {}))
    if not prefill:  # a model that thinks inline opens no thinking block after visible text
        requests.append(([*instructed, {"role": "assistant", "content": "Answer:"}], {"think": False}))
    return requests
