"""Send a turn's requests, stream the visible text, and log the request bodies."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import astuple, replace
from typing import Any

from deskmate.agent.prompting.code_stream import CodeStream
from deskmate.agent.prompting.reply_parser import ReplyParser
from deskmate.agent.prompting.thinking_limit import build_forced_requests
from deskmate.agent.prompting.tokens import TokenEstimator, count_tokens
from deskmate.agent.transcript.entries import ModelReply
from deskmate.agent.transcript.events import Event, TextReceived, ThinkingReceived
from deskmate.llm.chat import ChatModel
from deskmate.llm.deltas import Json, PartialToolCall, TextDelta, ThinkingDelta, ToolCall, Usage
from deskmate.llm.errors import TruncatedResponseError
from deskmate.llm.parsing.validation import validate_json_reply

_FORCED_THINKING_LIMIT = 256  # for a model that starts thinking again when it is required to answer


class ModelClient:
    def __init__(self, model: ChatModel, estimator: TokenEstimator, emit: Callable[[Event], None]) -> None:
        self.model = model
        self.partial_reply: ModelReply | None = None  # the streamed part of an interrupted reply
        self.estimator = estimator
        self.emit = emit
        self._requests: list[Json] = []
        self._usage: Usage | None = None

    async def request_reply(
        self,
        messages: Sequence[Json],
        *,
        tools: Sequence[Json] = (),
        show: bool = False,
        allow_truncation: bool = False,
        code: CodeStream | None = None,
        **options: Any,
    ) -> ModelReply:
        """Request one reply. With `allow_truncation`, text that stops at `max_tokens` counts as complete.

        `code` receives the text as it arrives. If the thinking exceeds the model's limit, further requests
        require the model to answer.
        """
        code = code or CodeStream(self.emit)
        limit = self.model.get_thinking_limit(options.get("max_tokens"))
        reply = await self._stream_reply(messages, tools, show, code, allow_truncation, limit, options)
        if not reply.complete:
            thinking, limit = reply.thinking, min(limit, _FORCED_THINKING_LIMIT)
            for forced, overrides in build_forced_requests(self.model, messages, thinking):
                reply = await self._stream_reply(
                    forced, tools, show, code, allow_truncation, limit, options | overrides
                )
                if reply.complete:
                    break
            reply = replace(reply, thinking=f"{thinking}\n\n{reply.thinking}".strip())
        if not reply.complete:
            self.partial_reply = reply if show else None
            raise TruncatedResponseError("thinking")
        if schema := options.get("format"):
            return replace(reply, text=await asyncio.to_thread(validate_json_reply, reply.text, schema))
        return reply

    async def _stream_reply(
        self,
        messages: Sequence[Json],
        tools: Sequence[Json],
        show: bool,
        code: CodeStream,
        allow_truncation: bool,
        thinking_limit: int,
        options: Json,
    ) -> ModelReply:
        """Send one request. The reply is incomplete if the model was still thinking at a limit."""
        self.emit(self.estimator.estimate_wait(messages, tools))
        reply = ReplyParser([tool["function"]["name"] for tool in tools])
        calls, usage, shown_text = [], None, ""
        self.partial_reply = None
        try:
            stream = self.model.stream(messages, tools=tools, on_request=self._log_request, **options)
            async with aclosing(stream) as deltas:
                async for delta in deltas:
                    thinking = text = ""
                    match delta:
                        case TextDelta():
                            thinking, text = reply.feed(delta.text)
                            code.show_reply(reply.text)
                            if show:
                                code.show_text_call(reply.call_text)
                        case ThinkingDelta():
                            thinking = delta.text
                            reply.thinking += thinking
                        case PartialToolCall() if show:
                            code.show_call(delta)
                        case ToolCall():
                            calls.append(delta)
                        case Usage():
                            usage = delta
                    if show and thinking:
                        self.emit(ThinkingReceived(thinking))
                    if show and text:
                        shown_text += text
                        self.emit(TextReceived(text))
                    if (
                        thinking
                        and not reply.text.strip()
                        and 0 < thinking_limit < count_tokens(reply.thinking)
                    ):
                        return self._interrupt_thinking(messages, tools, reply)
        except BaseException as error:
            is_at_limit = isinstance(error, TruncatedResponseError) and error.reason == "limit"
            if is_at_limit:
                reply.finish()
            if is_at_limit and options.get("max_tokens") and reply.thinking and not reply.text.strip():
                return self._interrupt_thinking(messages, tools, reply)
            if not (allow_truncation and is_at_limit and isinstance(error, TruncatedResponseError)):
                if show and (shown_text or reply.thinking):
                    self.partial_reply = ModelReply(shown_text, reply.thinking, complete=False)
                raise
            usage = error.usage
        reply.finish()
        self.estimator.record_usage(messages, tools, usage)
        if usage:
            self._usage = _add_usage(self._usage, usage)
        return ModelReply(reply.text, reply.thinking.strip(), tuple(calls))

    def _interrupt_thinking(
        self, messages: Sequence[Json], tools: Sequence[Json], reply: ReplyParser
    ) -> ModelReply:
        reply.finish()
        self.estimator.record_usage(messages, tools, None)
        return ModelReply("", reply.thinking.strip(), complete=False)

    def attach_usage(self, reply: ModelReply) -> ModelReply:
        """Return `reply` with the summed usage of all requests since the previous call."""
        usage, self._usage = self._usage, None
        return replace(
            reply, model=self.model.info.name, usage=usage, context_tokens=self.estimator.context_tokens
        )

    def take_requests(self) -> list[Json]:
        requests, self._requests = self._requests, []
        return requests

    def _log_request(self, body: Json) -> None:
        # The images are already stored with the user's message.
        messages = [
            message | {"images": ["(image)"] * len(message["images"])} if "images" in message else message
            for message in body["messages"]
        ]
        self._requests.append(body | {"messages": messages})


def _add_usage(first: Usage | None, second: Usage) -> Usage:
    return Usage(*(a + b for a, b in zip(astuple(first), astuple(second), strict=True))) if first else second
