"""Scripted responses to a chat request."""

import itertools
import json
import math
import uuid
from dataclasses import dataclass, replace
from pathlib import Path


@dataclass(frozen=True)
class Reply:
    text: str = ""
    thinking: str = ""
    calls: tuple = ()
    chunk: int = 8  # characters in each chunk
    delay: float = 0  # seconds of silence before the first chunk
    pause: float = 0  # and after each one
    ending: str = "stop"
    status: int = 200
    error: str = ""
    headers: tuple = ()  # of an HTTP error
    raw: tuple = ()  # lines to send as they are
    eval_count: int = 0  # overrides the count derived from the reply's length

    def __add__(self, other):
        """Concatenate the text, thinking and tool calls of two replies."""
        text, thinking = self.text + other.text, self.thinking + other.thinking
        return replace(self, text=text, thinking=thinking, calls=self.calls + other.calls)

    def with_delay(self, delay=0, pause=0):
        return replace(self, delay=delay, pause=pause)

    def with_eval_count(self, eval_count):
        """Report `eval_count` generated tokens, as Ollama does after it drops a call."""
        return replace(self, eval_count=eval_count)

    def with_length_stop(self):
        return replace(self, ending="length")

    def without_done_chunk(self):
        """End the HTTP response normally, but omit the `done` chunk."""
        return replace(self, ending="unfinished")

    def with_disconnect(self):
        """Close the connection before the `done` chunk."""
        return replace(self, ending="drop")

    def with_stream_error(self, error):
        """End with an error line, under status 200."""
        return replace(self, ending="error", error=error)

    def with_hold(self):
        """Wait before the `done` chunk until `release_replies` is called or the client disconnects."""
        return replace(self, ending="hold")

    def generate_lines(self, model, prompt_tokens):
        """Yield the lines of the stream, and between them the seconds to wait."""
        if self.raw:
            yield from self.raw
            return
        head = {"model": model, "created_at": "2026-01-01T00:00:00Z"}
        blank = {"role": "assistant", "content": ""}
        parts = self._split_parts()
        for part in itertools.cycle(parts) if self.ending == "endless" else parts:
            yield head | {"message": blank | part, "done": False}
            yield self.pause
        if self.ending == "hold":
            yield math.inf
        if self.ending == "error":
            yield {"error": self.error}
        elif self.ending in ("stop", "length", "hold"):
            count = self.eval_count or len(self.text + self.thinking + json.dumps(self.calls)) // 4 + 1
            yield head | {
                "message": blank,
                "done": True,
                "done_reason": "length" if self.ending == "length" else "stop",
                "total_duration": 1_000_000 * prompt_tokens + 20_000_000 * count,
                "load_duration": 0,
                "prompt_eval_count": prompt_tokens,
                "prompt_eval_duration": 1_000_000 * prompt_tokens,
                "eval_count": count,
                "eval_duration": 20_000_000 * count,
            }

    def _split_parts(self):
        parts = [
            {field: text[start : start + self.chunk]}
            for field, text in (("thinking", self.thinking), ("content", self.text))
            for start in range(0, len(text), self.chunk)
        ]
        for index, (name, arguments) in enumerate(self.calls):
            function = {"index": index, "name": name, "arguments": arguments}
            parts.append({"tool_calls": [{"id": f"call_{uuid.uuid4().hex[:8]}", "function": function}]})
        return parts


def make_text_reply(text, *, thinking="", chunk=8, delay=0, pause=0):
    """Empty `text` is what Ollama returns for a tool call that it could not parse."""
    return Reply(text, thinking, chunk=chunk, delay=delay, pause=pause)


def make_tool_call_reply(tool, /, **arguments):
    return Reply(calls=((tool, arguments),))


def make_endless_reply(text="and on ", pause=0.01):
    """Repeat `text` until the client disconnects."""
    return Reply(text, pause=pause, ending="endless")


def make_error_reply(status, error):
    """An HTTP error, before any chunk."""
    return Reply(status=status, error=error)


def load_recorded_reply(name):
    """A stream recorded from Ollama 0.24, such as "tool-call"."""
    path = Path(__file__).parent / "recordings" / f"{name}.ndjson"
    return Reply(raw=tuple(path.read_text(encoding="utf-8").splitlines()))
