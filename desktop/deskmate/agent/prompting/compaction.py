"""Fit the prompt into the context window: drop old tool output first, then summarise."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from deskmate.agent.prompting.messages import USER_COMMENT_PREFIX, append_note, build_messages, build_note
from deskmate.agent.prompting.model_client import ModelClient
from deskmate.agent.prompting.tokens import count_tokens, truncate_middle
from deskmate.agent.transcript.entries import Compaction, Entry, FrameChange, ModelReply, Notice, UserMessage
from deskmate.agent.transcript.events import StepStarted
from deskmate.agent.transcript.tree import find_last
from deskmate.llm.deltas import Json
from deskmate.llm.errors import ContextOverflowError, MalformedToolCallError, TruncatedResponseError

_TARGET_FILL_RATIO = 0.6  # well below the limit, since each compaction invalidates the prompt cache
_SUMMARY_REQUEST = (
    "Summarise the work so far in under 120 words: the user's standing rules, what was found, what is done, "
    "what remains. Call no tool."
)
_SUMMARY_TITLE = "Summary of the work so far"


@dataclass(frozen=True)
class Compactor:
    client: ModelClient
    system: Json
    tools: Sequence[Json]
    feedback: str
    pending_paths: Iterable[str]
    has_text_calls: Callable[[str], bool]

    @property
    def max_prompt_tokens(self) -> int:
        num_ctx = self.client.model.num_ctx
        return num_ctx - min(num_ctx // 4, 8192)

    def build_prompt(self, entries: Sequence[Entry]) -> list[Json]:
        return [self.system, *build_messages(entries, "vision" in self.client.model.info.capabilities)]

    def estimate_tokens(self, messages: Sequence[Json]) -> int:
        return self.client.estimator.estimate_tokens(messages, self.tools)

    async def compact_entries(self, entries: Sequence[Entry], for_long_reply: bool) -> Compaction:
        """Return the entry that makes `entries` fit. With `for_long_reply`, the target size is halved."""

        def estimate_size(*selected: Entry) -> int:
            return self.estimate_tokens(self.build_prompt(selected))

        limit, request = self.max_prompt_tokens, find_last(entries, UserMessage)
        minimum = estimate_size(request) if request else estimate_size()
        if minimum > limit:
            raise ContextOverflowError(
                f"This message needs about {minimum:,} tokens, and the model's context window has room for "
                f"{limit:,}. Send less, or raise the model's context size."
            )
        latest_id = max(entry.id if entry else 0 for entry in (request, find_last(entries, ModelReply)))
        compaction = replace(
            find_last(entries, Compaction) or Compaction("", 0),
            text="Old tool output was left out of the prompt, to fit the model's context window.",
            outputs_from=latest_id,
        )
        fill_ratio = _TARGET_FILL_RATIO / 2 if for_long_reply else _TARGET_FILL_RATIO
        if estimate_size(*entries, compaction) > minimum + fill_ratio * (limit - minimum):
            notice, summary = await self._summarise_entries(entries, request, (limit - minimum) // 3)
            compaction = Compaction(notice, latest_id, latest_id, summary)
        if estimate_size(*entries, compaction) > limit:  # the latest step alone is too large
            compaction = replace(compaction, outputs_from=entries[-1].id + 1)
        if estimate_size(*entries, compaction) > limit:
            compaction = replace(compaction, entries_from=entries[-1].id + 1)
        return compaction

    async def _summarise_entries(
        self, entries: Sequence[Entry], request: UserMessage | None, max_tokens: int
    ) -> tuple[str, str]:
        """Return the notice for the user, and the text that replaces `entries` in the prompt."""
        summary_tokens = min(max_tokens // 3, 300)
        summary = await self._request_summary(self.build_prompt(entries), summary_tokens)
        notice = "The earlier conversation was summarised, to fit the model's context window."
        if not summary:
            notice = (
                "The earlier conversation was left out to fit the context window. The model wrote no summary."
            )
            previous = find_last(entries, Compaction)
            summary = previous.summary.partition(f"{_SUMMARY_TITLE}:\n")[2] if previous else ""
        texts = [text for entry in entries if entry is not request and (text := _get_user_text(entry))]
        selected = _select_messages(texts, max_tokens // 2)
        if lost_count := len(set(texts) - set(selected)):
            notice += (
                f" Your earlier messages no longer all fit ({lost_count} cut or left out): "
                "repeat what still matters."
            )
        parts = {
            "The user's earlier messages, which still hold": "\n".join(f"- {text}" for text in selected),
            "Still to be mended": truncate_middle(self.feedback, max_tokens // 4),
            "Files with pending changes": truncate_middle(", ".join(self.pending_paths), max_tokens // 8),
            _SUMMARY_TITLE: truncate_middle(summary, summary_tokens),
        }
        sections = [f"{title}:\n{text}" for title, text in parts.items() if text]
        return notice, "\n".join(["The earlier conversation was left out to save room.", *sections])

    async def _request_summary(self, messages: list[Json], max_tokens: int) -> str:
        """Return "" if the request fails or the model calls a tool instead."""
        self.client.emit(StepStarted("Summarising the conversation"))
        # Trim from the end, so that the request shares its cached prefix with the previous one.
        while (
            self.estimate_tokens(messages) > self.client.model.num_ctx * 0.9 - max_tokens
            and len(messages) > 1
        ):
            messages = messages[:-1]
        # A user message would make the renderer remove the turn's thinking, which invalidates the cache.
        if any("thinking" in message for message in messages):
            messages = append_note(messages, _SUMMARY_REQUEST)
        else:
            messages = [*messages, build_note(_SUMMARY_REQUEST)]
        try:
            reply = await self.client.request_reply(
                messages, tools=self.tools, max_tokens=max_tokens + 1, allow_truncation=True
            )
        except TruncatedResponseError, MalformedToolCallError, ContextOverflowError:
            return ""
        return "" if reply.calls or self.has_text_calls(reply.text) else reply.text.strip()


def _get_user_text(entry: Entry) -> str:
    """The user's text occurs in messages, review comments and the note that opens a frame."""
    match entry:
        case UserMessage(request=text) | FrameChange(for_model=text):
            return text
        case Notice(for_model=text) if text.startswith(USER_COMMENT_PREFIX):
            return text.removeprefix(USER_COMMENT_PREFIX)
    return ""


def _select_messages(texts: list[str], max_tokens: int) -> list[str]:
    """Return the `texts` that fit. The first two tend to set rules and have priority, then the latest."""
    selected: dict[int, str] = {}
    exceeds_limit = sum(count_tokens(text) + 2 for text in set(texts)) > max_tokens
    message_limit = max(max_tokens // 3 if exceeds_limit else max_tokens, 1)
    for index in [*range(len(texts))[:2], *range(len(texts))[:1:-1]]:
        text = truncate_middle(texts[index], message_limit)
        if (cost := count_tokens(text) + 2) <= max_tokens and text not in selected.values():
            selected[index], max_tokens = text, max_tokens - cost
    return [selected[index] for index in sorted(selected)]
