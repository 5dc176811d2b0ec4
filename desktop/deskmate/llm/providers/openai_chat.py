"""The request body and the event stream of /v1/chat/completions."""

import hashlib
import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

lazy from pydantic_core import from_json

from deskmate.llm.deltas import Json, PartialToolCall, Usage
from deskmate.llm.protocol import ChatChunk, ChatRequest, FinishReason

# llama.cpp and LM Studio read the first key, vLLM the second.
_NO_PENALTIES = {"repeat_penalty": 1, "repetition_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}
_FINISH_REASONS: dict[str, FinishReason] = {"stop": "stop", "tool_calls": "stop", "length": "length"}
_REPARSE_GROWTH = 1.005  # keeps the total cost of parsing partial arguments linear in their length


def build_body(request: ChatRequest) -> Json:
    """Return the request body. Its messages still need `inline_images`."""
    last_message = request.messages[-1] if request.messages else {}
    has_prefill = last_message.get("role") == "assistant"
    # llama-server rejects a prefill while thinking is enabled, unless it is recent enough to continue one.
    thinks = bool(request.think) and (not has_prefill or "thinking" in last_message)
    effort = {"reasoning_effort": request.think} if isinstance(request.think, str) else {}
    body: Json = {
        "model": request.model.name,
        # A warm-up without a prefix has no messages, which these servers reject.
        "messages": _convert_messages(request.messages) or [{"role": "user", "content": "?"}],
        "stream": True,
        "stream_options": {"include_usage": True},
        "chat_template_kwargs": {"enable_thinking": thinks, **effort},
        **effort,
    }
    # vLLM rejects a `max_tokens` that does not fit beside the prompt, so there is no default.
    body |= {key: value for key in ("tools", "stop", "max_tokens") if (value := getattr(request, key))}
    if request.temperature is not None:
        body["temperature"] = request.temperature
    if request.disables_penalties:
        body |= _NO_PENALTIES
    if request.schema:
        schema = {"name": "reply", "schema": request.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if has_prefill and request.model.profile.continues_prefill:
        body |= {"continue_final_message": True, "add_generation_prompt": False}
    return body


def inline_images(message: Json) -> Json:
    """Move the base64 PNG data in `message["images"]` into content parts."""
    if "images" not in message:
        return message
    urls = [f"data:image/png;base64,{image}" for image in message["images"]]
    parts: list[Json] = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return {"role": message["role"], "content": [*parts, {"type": "text", "text": message["content"]}]}


def _convert_messages(messages: Sequence[Json]) -> list[Json]:
    """Also merge neighbours of one role: many chat templates require that the roles alternate."""
    converted: list[Json] = []
    for message in map(_convert_message, messages):
        previous = converted[-1] if converted else {}
        is_same_author = all(previous.get(key) == message.get(key) for key in ("role", "tool_call_id"))
        if is_same_author and "tool_calls" not in previous:
            content = "\n\n".join(f"{part['content']}" for part in (previous, message) if part["content"])
            images = [*previous.get("images", ()), *message.get("images", ())]
            converted[-1] = previous | message | {"content": content} | ({"images": images} if images else {})
        else:
            converted.append(message)
    return converted


def _convert_message(message: Json) -> Json:
    converted: Json = {key: message[key] for key in ("role", "content", "images") if key in message}
    if thinking := message.get("thinking"):
        converted |= {"reasoning_content": thinking, "reasoning": thinking}
    if "tool_call_id" in message:
        converted["tool_call_id"] = _convert_call_id(message["tool_call_id"])
    if calls := message.get("tool_calls"):
        converted["tool_calls"] = [*map(_convert_call, calls)]
    return converted


def _convert_call(call: Json) -> Json:
    function = call["function"] | {"arguments": json.dumps(call["function"]["arguments"], ensure_ascii=False)}
    return {"id": _convert_call_id(call["id"]), "type": "function", "function": function}


def _convert_call_id(call_id: str) -> str:
    """Some chat templates accept only nine alphanumeric characters."""
    return hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:9]


@dataclass
class _CallBuffer:
    id: str
    name: str = ""
    arguments: str = ""
    parsed_length: int = -1


class StreamParser:
    """Accumulates the tool call fragments, finish reason and token counts of one reply."""

    def __init__(self, num_ctx: int) -> None:
        self.finish_reason: FinishReason | None = None
        self._num_ctx = num_ctx
        self._calls: list[_CallBuffer] = []
        self._calls_by_index: dict[int | None, _CallBuffer] = {}
        self._statistics: Json = {}
        self._delta_count = 0
        self._start_time = self._first_token_time = time.monotonic()

    @property
    def is_over_limit(self) -> bool:
        """A server that shifts its context would otherwise generate without end."""
        return self._delta_count > self._num_ctx

    def parse_event(self, event: Json) -> ChatChunk:
        self._statistics |= (event.get("usage") or {}) | (event.get("timings") or {})
        choice = (event.get("choices") or [{}])[0]
        delta = choice.get("delta") or choice.get("message") or {}  # a server may ignore `stream`
        self.finish_reason = _FINISH_REASONS.get(choice.get("finish_reason") or "", self.finish_reason)
        text = delta.get("content") or ""
        thinking = delta.get("reasoning_content") or delta.get("reasoning") or ""
        calls = [self._add_fragment(fragment) for fragment in delta.get("tool_calls") or ()]
        if text or thinking or calls:
            self._delta_count += 1
            if self._delta_count == 1:
                self._first_token_time = time.monotonic()
        return ChatChunk(text, thinking, partial_call=_parse_partial_call(calls[-1]) if calls else None)

    def build_last_chunk(self) -> ChatChunk:
        statistics = self._statistics
        usage = Usage(
            statistics.get("prompt_tokens") or 0,
            statistics.get("completion_tokens") or self._delta_count,
            (statistics.get("prompt_ms") or 0) / 1000 or self._first_token_time - self._start_time,
            (statistics.get("predicted_ms") or 0) / 1000 or time.monotonic() - self._first_token_time,
        )
        # The server's ids are omitted, because some servers repeat them in every reply.
        calls = [{"function": {"name": call.name, "arguments": call.arguments}} for call in self._calls]
        finish_reason = "length" if self.is_over_limit else self.finish_reason
        return ChatChunk(tool_calls=calls, finish_reason=finish_reason, usage=usage)

    def _add_fragment(self, fragment: Json) -> _CallBuffer:
        index, call_id = fragment.get("index"), fragment.get("id") or ""
        function = fragment.get("function") or {}
        call = self._calls_by_index.get(index)
        # Some servers give every call the same index, or none.
        if call is None or (function.get("name") and call.name and call_id not in ("", call.id)):
            call = self._calls_by_index[index] = _CallBuffer(call_id)
            self._calls.append(call)
        arguments = function.get("arguments") or ""
        call.name = function.get("name") or call.name
        call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)
        return call


def _parse_partial_call(call: _CallBuffer) -> PartialToolCall | None:
    if len(call.arguments) > call.parsed_length * _REPARSE_GROWTH:
        call.parsed_length = len(call.arguments)
        with suppress(ValueError):
            data = call.arguments.encode(errors="replace") or b"{}"
            if isinstance(arguments := from_json(data, allow_partial="trailing-strings"), dict):
                return PartialToolCall(call.name, arguments)
    return None
