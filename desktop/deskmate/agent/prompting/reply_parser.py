"""Split a streamed reply into thinking, visible text and possible tool calls."""

import re
from collections.abc import Collection

from deskmate.agent.prompting.call_parser import NAME_PREFIXES, compile_call_start, scan_calls

_THINKING_TAGS = {
    **{f"<{tag}>": f"</{tag}>" for tag in ("think", "thinking", "thought", "reasoning")},
    "[THINK]": "[/THINK]",  # Mistral
    "<|channel>thought": "<channel|>",  # Gemma
    "<|channel|>analysis<|message|>": "<|end|>",  # gpt-oss, and below the header of its answer
    "<|start|>assistant<|channel|>final": "<|message|>",
}
# Some templates write the opening tag themselves, so that only the closing one is in the reply.
_BARE_THINKING_END = re.compile(r"""^</think>|</think>$|(?<=[^\s`'"])</think>(?=[\w{<\[])""", re.MULTILINE)
_GRANITE_ANSWER = re.compile(r"\s*<response>(.*)</response>\s*", re.DOTALL)
_POSSIBLE_CALL_START = re.compile(r"[<{\[]|```|`{1,2}\Z")
_MAX_CALL_START_LENGTH = 48


class ReplyParser:
    def __init__(self, tools: Collection[str] = ()) -> None:
        self.text = ""
        self.thinking = ""
        self._tools = tools
        self._call_start = compile_call_start(tools) if tools else None
        self._names = [f"{lead}{name}[ARGS]" for lead in NAME_PREFIXES for name in tools]
        self._buffer = ""
        self._closing_tag: str | None = None
        self._shown_length = 0
        self._in_call = False

    @property
    def call_text(self) -> str:
        """The text that is withheld from the user because it has the syntax of a tool call."""
        return self.text[self._shown_length :] if self._in_call else ""

    def feed(self, delta: str) -> tuple[str, str]:
        """Consume `delta`, and return the new thinking and the new visible text."""
        thinking_start = len(self.thinking)
        self._buffer += delta
        while self._buffer and self._consume_buffer():
            pass
        return self.thinking[thinking_start:], self._take_visible_text()

    def finish(self) -> None:
        if self._closing_tag:
            self.thinking += self._buffer
        else:
            self.text += self._buffer
        self._buffer = ""
        if end := self._find_bare_thinking_end():
            self.thinking += self.text[: end.start()]
            self.text = self.text[end.end() :].lstrip()
        if self.thinking and (answer := _GRANITE_ANSWER.fullmatch(self.text)):
            self.text = answer[1]

    def _find_bare_thinking_end(self) -> re.Match[str] | None:
        end = _BARE_THINKING_END.search(self.text)
        if not end or "<think>" in (before := self.text[: end.start()]) or before.count("```") % 2:
            return None
        calls = scan_calls(self.text, self._tools)
        return None if any(match.calls and match.start < end.start() < match.end for match in calls) else end

    def _consume_buffer(self) -> bool:
        """Move classified text out of `_buffer`. Return False if more input is required."""
        if self._closing_tag:
            thinking, closed, rest = self._buffer.partition(self._closing_tag)
            length = len(thinking) if closed else max(0, len(thinking) - len(self._closing_tag))
            self.thinking += thinking[:length]
            self._buffer = rest if closed else thinking[length:]
            self._closing_tag = None if closed else self._closing_tag
            return bool(closed)
        if not self.text:  # a later tag is part of the text
            start = self._buffer.lstrip()
            for opening, closing in _THINKING_TAGS.items():
                if start.startswith(opening):
                    self._closing_tag, self._buffer = closing, start.removeprefix(opening)
                    return True
                if opening.startswith(start):
                    return False
            self._buffer = self._buffer.lstrip("\r\n") if self.thinking else self._buffer
        self.text += self._buffer
        self._buffer = ""
        return False

    def _take_visible_text(self) -> str:
        if self._in_call:
            return ""
        end = len(self.text)
        if self._call_start:
            call = self._call_start.search(self.text, self._shown_length)
            candidate = call or _POSSIBLE_CALL_START.search(
                self.text, max(self._shown_length, end - _MAX_CALL_START_LENGTH)
            )
            self._in_call, end = bool(call), candidate.start() if candidate else end
            line = self.text.rfind("\n", max(self._shown_length - 1, 0)) + 1
            is_short = line >= self._shown_length and len(self.text) - line <= 2 * _MAX_CALL_START_LENGTH
            if is_short and any(name.startswith(self.text[line:].rstrip()) for name in self._names):
                end = min(end, line)
        shown, self._shown_length = self.text[self._shown_length : end], end
        return shown
