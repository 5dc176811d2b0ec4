"""Convert the code and the tool calls that a model is writing to `CodeStarted` and `CodeReceived` events."""

import re
from collections.abc import Callable
from contextlib import suppress

lazy from pydantic_core import from_json

from deskmate.agent.transcript.events import CodeReceived, CodeStarted, Event
from deskmate.llm.deltas import Json, PartialToolCall
lazy from deskmate.syntax.languages import get_language

_REPARSE_GROWTH = 1.01  # of the text between two parses, which keeps the total time linear
_XML_NAME = re.compile(r'<(?:function=|invoke name=")([\w.-]+)')
_XML_PARAMETER = re.compile(r'<parameter(?:=| name=")(\w+)"?>\n?(.*?)(?:</parameter>|(?:<[/\w]*)?\Z)', re.S)


class CodeStream:
    """The live view of one reply. The reply's text is code if `language` is given, or arguments of `tool`."""

    def __init__(
        self, emit: Callable[[Event], None], language: str | None = None, prefill: str = "", tool: str = ""
    ) -> None:
        self._emit, self._language, self._prefill, self._tool = emit, language, prefill, tool
        self._block: CodeStarted | None = None
        self._text = ""
        self._parsed_length = 0

    def show_reply(self, text: str) -> None:
        """`text` is the whole reply so far."""
        if self._language is not None and text:
            self._show_block(CodeStarted(self._language), self._prefill + text)
        elif self._tool:
            self.show_text_call(text)

    def show_text_call(self, text: str) -> None:
        """`text` is the start of a call in JSON or XML."""
        if len(text) <= self._parsed_length * _REPARSE_GROWTH:
            return
        self._parsed_length = len(text)
        if name := _XML_NAME.search(text):
            self.show_call(PartialToolCall(name[1], dict(_XML_PARAMETER.findall(text))))
        elif self._tool:
            self.show_call(PartialToolCall(self._tool, _parse_partial_object(text)))
        else:
            call = _parse_partial_object(text)
            if isinstance(arguments := call.get("arguments", call.get("parameters")), dict):
                self.show_call(PartialToolCall(str(call.get("name", "")), arguments))

    def show_call(self, call: PartialToolCall) -> None:
        """Show the last text argument of `call`."""
        texts = {key: value for key, value in call.arguments.items() if isinstance(value, str)}
        path, language = texts.pop("path", "").strip(), texts.pop("language", "").strip()
        if argument := next(reversed(texts), ""):
            block = CodeStarted(language or get_language(path), call.name, path, argument)
            self._show_block(block, texts[argument])

    def _show_block(self, block: CodeStarted, text: str) -> None:
        if block != self._block or not text.startswith(self._text):
            self._block, self._text = block, ""
            self._emit(block)
        if delta := text[len(self._text) :]:
            self._text = text
            self._emit(CodeReceived(delta))


def _parse_partial_object(text: str) -> Json:
    """Return the members of the incomplete JSON object in `text`, or no members if it is malformed."""
    with suppress(ValueError):
        data = text[text.index("{") :].encode(errors="replace")
        return dict(from_json(data, allow_partial="trailing-strings"))
    return {}
