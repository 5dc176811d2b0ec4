"""Provider-independent chat requests: options, escaping, prefill, stop strings and reply validation."""

import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import asdict, dataclass, fields, replace
from typing import Self

from deskmate.llm.deltas import Delta, Json, TextDelta, ThinkingDelta, ToolCall, Usage, create_call_id
from deskmate.llm.errors import (
    GenerationError,
    MalformedToolCallError,
    ModelError,
    TruncatedResponseError,
    UnknownContextSizeError,
)
from deskmate.llm.model_info import ModelInfo
from deskmate.llm.parsing.reply_filter import ReplyFilter
from deskmate.llm.parsing.special_tokens import (
    StreamUnescaper,
    escape_special_tokens,
    unescape_special_tokens,
)
from deskmate.llm.parsing.validation import has_unreported_tokens
from deskmate.llm.parsing.xml_arguments import escape_arguments, unescape_arguments
from deskmate.llm.protocol import ChatChunk, ChatRequest, Provider, RequestCallback
from deskmate.storage.database import Database
from deskmate.storage.settings import Settings

_TOOL_TEMPERATURE = 0.2  # at Ollama's generic 0.8, a model garbles calls and the text that it must copy
_MIN_CONTEXT_SIZE = 1024
_DEFAULT_THINKING_LIMIT = 4096
_SHORT_REPLY_THINKING_LIMIT = 1024


@dataclass(frozen=True)
class ModelOptions:
    """The user's options for one model. None selects the default."""

    num_ctx: int | None = None
    think: bool | str | None = None  # or "low", "medium", "high"
    temperature: float | None = None
    dialect: str | None = None
    thinking_limit: int | None = None  # tokens per step; 0 disables the limit

    @classmethod
    def load(cls, db: Database, name: str) -> Self:
        saved = Settings(db).get(_get_setting_key(name), {})
        return cls(**{field.name: saved.get(field.name) for field in fields(cls)})

    def save(self, db: Database, name: str) -> None:
        Settings(db).set(_get_setting_key(name), asdict(self))


def save_context_size(db: Database, name: str, text: str) -> None:
    """Set the Context option of the model `name` to the number that the user entered as `text`."""
    digits = text.strip().replace(",", "")
    if not digits.isdecimal() or len(digits) > 8 or int(digits) < _MIN_CONTEXT_SIZE:
        raise ModelError(
            f"{text!r} is not a context size. Give a token count of {_MIN_CONTEXT_SIZE} or more."
        )
    replace(ModelOptions.load(db, name), num_ctx=int(digits)).save(db, name)


class ChatModel:
    def __init__(self, provider: Provider, info: ModelInfo, options: ModelOptions | None = None) -> None:
        self.provider = provider
        self.info = info
        self.options = options or ModelOptions()
        num_ctx = self.options.num_ctx or provider.choose_context_size(info)
        self.num_ctx = min(num_ctx, info.context_length or num_ctx)
        self.dialect = self.options.dialect or info.default_dialect

    @classmethod
    async def load(cls, provider: Provider, db: Database, name: str) -> Self:
        """Return the model `name` with its saved options."""
        info = await provider.describe_model(name)
        if not info.can_chat:
            raise ModelError(f"{name} cannot chat. Choose another model.")
        model = cls(provider, info, ModelOptions.load(db, info.name))
        if not model.num_ctx:
            raise UnknownContextSizeError(info.name)
        return model

    def get_thinking_limit(self, max_tokens: int | None = None) -> int:
        """Return the maximum thinking tokens before a reply of at most `max_tokens`; 0 means unlimited."""
        limit = self.options.thinking_limit
        if limit is None:
            limit = min(_DEFAULT_THINKING_LIMIT, self.num_ctx // 4)
        return min(limit or self.num_ctx, _SHORT_REPLY_THINKING_LIMIT) if max_tokens else limit

    async def stream(
        self,
        messages: Sequence[Json],
        *,
        tools: Sequence[Json] | None = None,
        format: Json | None = None,
        stop: Sequence[str] | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        think: bool | str | None = None,
        on_request: RequestCallback | None = None,
    ) -> AsyncGenerator[Delta]:
        """Yield text, thinking and partial calls; then, if the reply is complete, its calls and `Usage`.

        Wrap this in `contextlib.aclosing`: the server generates until the connection closes.
        """
        profile, tools, stop = self.info.profile, tools or (), stop or ()
        prefill = messages[-1]["content"] if messages and messages[-1]["role"] == "assistant" else ""
        expects_restart = bool(prefill) and not profile.continues_prefill
        if format and not profile.enforces_format:
            instruction = f"Reply only with JSON that matches this schema: {json.dumps(format)}"
            messages = [*messages, {"role": "user", "content": instruction}]
        request = self._build_request(messages, tools, think)
        if max_tokens:
            thinking_tokens = self.get_thinking_limit(max_tokens) if request.think else 0
            max_tokens = max(max_tokens, 1) + thinking_tokens + expects_restart * len(prefill)
        default_temperature = self.options.temperature
        if default_temperature is None and tools and not (self.info.has_temperature or request.think):
            default_temperature = _TOOL_TEMPERATURE
        request = replace(
            request,
            max_tokens=max_tokens,
            schema=format,
            # The server would also match a stop string in the thinking or in a repeated prefill.
            stop=() if request.think or expects_restart else stop,
            temperature=default_temperature if temperature is None else temperature,
            # Penalties also count prompt tokens, so they distort text that the model must copy.
            disables_penalties=bool(tools or format or prefill or temperature is not None),
        )

        text, thinking = StreamUnescaper(), StreamUnescaper()
        reply_filter = ReplyFilter(prefill, stop, expects_restart)
        calls: list[Json] = []
        received: list[str] = []
        chunk, is_blank = ChatChunk(), True
        try:
            async with aclosing(self.provider.stream_chat(request, on_request)) as chunks:
                async for chunk in chunks:
                    received += filter(None, (chunk.thinking, chunk.text))
                    if delta := thinking.unescape_chunk(chunk.thinking):
                        yield ThinkingDelta(delta)
                    content = text.unescape_chunk(chunk.text)
                    if delta := reply_filter.filter_chunk(content, bool(chunk.finish_reason)):
                        is_blank = is_blank and delta.isspace()
                        yield TextDelta(delta)
                    if partial := chunk.partial_call:
                        yield replace(partial, arguments=unescape_special_tokens(partial.arguments))
                    calls += chunk.tool_calls
                    if chunk.finish_reason or reply_filter.is_stopped:
                        break
        except GenerationError as error:
            if not tools:
                raise
            # Each of a server's parsers reports a malformed call with different text.
            raise MalformedToolCallError(f"The server could not read the model's reply. {error}") from error

        usage = chunk.usage or Usage(0, 0, 0, 0)
        if not reply_filter.is_stopped and not chunk.finish_reason:
            raise TruncatedResponseError("dropped")
        if not reply_filter.is_stopped and chunk.finish_reason == "length":
            is_full = usage.prompt_tokens + usage.reply_tokens >= self.num_ctx
            raise TruncatedResponseError("window" if is_full else "limit", usage)
        if tools and not calls:  # some parsers drop a malformed call without an error
            if is_blank:
                raise MalformedToolCallError(
                    "The model's reply was empty, or a tool call that the server could not read."
                )
            if profile.drops_calls and has_unreported_tokens(usage.reply_tokens, [*received, *stop]):
                raise MalformedToolCallError(
                    f"The server dropped a tool call: it returned only part of {usage.reply_tokens} tokens."
                )
        for call in [self._restore_call(_parse_call(call), tools, messages) for call in calls]:
            yield call
        yield usage

    async def warm_up(
        self, messages: Sequence[Json], tools: Sequence[Json] = (), think: bool | str | None = None
    ) -> None:
        """Load the model and cache this prompt prefix. `think` must equal that of the later requests."""
        request = replace(self._build_request(messages, tools, think), max_tokens=1)
        async with aclosing(self.provider.stream_chat(request)) as chunks:
            async for _ in chunks:
                pass

    def _build_request(
        self, messages: Sequence[Json], tools: Sequence[Json], think: bool | str | None
    ) -> ChatRequest:
        escapes_xml_tags = bool(tools) and self.info.profile.has_xml_tool_calls
        messages = escape_special_tokens([*map(self._adapt_message, messages)], escapes_xml_tags)
        return ChatRequest(
            self.info, self.num_ctx, messages, escape_special_tokens(tools), self.resolve_think(think)
        )

    def resolve_think(self, think: bool | str | None = None) -> bool | str:
        """Return the request's `think` value. None selects the model's option."""
        think = self.options.think if think is None else think
        if "thinking" not in self.info.capabilities:
            return False
        if not (levels := self.info.profile.think_levels):
            return think is not False
        return think if think and think in levels else levels[0 if think is False else len(levels) // 2]

    def _adapt_message(self, message: Json) -> Json:
        if not (calls := message.get("tool_calls")):
            return message
        if self.info.profile.has_xml_tool_calls:
            calls = [
                call | {"function": function | {"arguments": escape_arguments(function["arguments"])}}
                for call in calls
                for function in [call["function"]]
            ]
        content = message["content"] if self.info.profile.allows_content_with_calls else ""
        return message | {"content": content, "tool_calls": calls}

    def _restore_call(self, call: ToolCall, tools: Sequence[Json], messages: Sequence[Json]) -> ToolCall:
        if not self.info.profile.has_xml_tool_calls:
            return call
        schemas = {tool["function"]["name"]: tool["function"].get("parameters") for tool in tools}
        arguments = unescape_arguments(call.arguments, schemas.get(call.name) or {}, messages)
        return replace(call, arguments=arguments)


def _parse_call(call: Json) -> ToolCall:
    function = call.get("function") or {}
    name, arguments = str(function.get("name") or ""), function.get("arguments") or {}
    try:
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError, RecursionError:
        arguments = None
    if not isinstance(arguments, dict):
        raise MalformedToolCallError(f"The model's call to {name} had arguments that are not a JSON object.")
    return ToolCall(call.get("id") or create_call_id(), name, unescape_special_tokens(arguments))


def _get_setting_key(name: str) -> str:
    return f"options:{name.removesuffix(':latest')}"
