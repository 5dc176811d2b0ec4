"""Few-shot prompts that select actions and extract their arguments from the request."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from deskmate.agent.prompting.tokens import count_tokens, truncate_middle
from deskmate.agent.runtime.turn import Turn
from deskmate.agent.transcript.entries import ModelReply, UserMessage
from deskmate.agent.transcript.tree import find_last
from deskmate.dates import NUMBER_WORDS
from deskmate.errors import DeskmateError
from deskmate.llm.deltas import Json
from deskmate.quotes import find_quote

REPLY = "reply"
_MAX_ACTIONS = 3
_MAX_ITEMS = 20
_PRONOUNS = {"it", "that", "this", "her", "him", "them"}  # never stored as a value
_SYSTEM = "You pick the actions that a message asks for, and copy their details from it. You invent nothing."
_ACTION_EXAMPLES = (
    (
        "Actions:\nweather: Get a forecast.\nset city: The user says their city.\n"
        "reply: Talk, or answer a question.\n\nMessage: Is it raining in Oslo?\nActions?",
        '["weather"]',
    ),
    ("Message: Which city am I in?\nActions?", '["reply"]'),
    ("Message: I live in Lima. Will it be hot?\nActions?", '["set city", "weather"]'),
)
_ARGUMENT_EXAMPLES = (
    ("Message: Wake me at 7 for the gym\nalarm(hour, label, sound)?", '{"hour": 7, "label": "the gym"}'),
)
_NEW_ITEM_EXAMPLES = (
    (
        "Message: Please put fix the bike and pay Ann by Monday on my list\nNew items?",
        '["fix the bike", "pay Ann by Monday"]',
    ),
    ("Message: Remind me to order fish and chips\nNew items?", '["order fish and chips"]'),
)
_DONE_OR_NEW_EXAMPLES = (
    ("Task: feed the cat\nMessage: I must brush the cat\nIs that task done, or is this a new one?", '"new"'),
    ("Task: write to Bo\nMessage: I wrote to Bo\nIs that task done, or is this a new one?", '"done"'),
)
_DONE_OR_DELETE_QUESTION = "Message: {}\nDoes it report a task as done, or ask to delete it?"
_DONE_OR_DELETE_EXAMPLES = (
    (_DONE_OR_DELETE_QUESTION.format("I've posted the parcel"), '"done"'),
    (_DONE_OR_DELETE_QUESTION.format("Scrap the picnic"), '"delete"'),
    (_DONE_OR_DELETE_QUESTION.format("The rent is paid"), '"done"'),
    (_DONE_OR_DELETE_QUESTION.format("Take mow the lawn off my list"), '"delete"'),
)
_DUE_DATE_QUESTION = "Message: {}\nWhen is this due: {}?"
_DUE_DATE_EXAMPLES = (
    (_DUE_DATE_QUESTION.format("Add pay Bo by Monday", "pay Bo by Monday"), '"Monday"'),
    (_DUE_DATE_QUESTION.format("Add buy the Sunday Times", "buy the Sunday Times"), '"no date"'),
    (_DUE_DATE_QUESTION.format("Remind me tomorrow to call Al", "call Al"), '"tomorrow"'),
    (_DUE_DATE_QUESTION.format("Add wash up, and swim on 3 May", "wash up"), '"no date"'),
)


class AmbiguousRequestError(DeskmateError):
    """The message is ambiguous or incomplete. The error text is the answer to the user."""


class Extractor:
    """All prompts share a prefix, so that the server's prompt cache covers it."""

    def __init__(self, turn: Turn, actions: Mapping[str, str], prefix_messages: Sequence[Json] = ()) -> None:
        self.turn = turn
        self.text = truncate_middle(turn.request, turn.model.num_ctx // 8)
        self.results: list[str] = []  # of this turn's earlier actions
        self.selected_actions: list[str] = []
        self._actions = actions
        self._examples = [example for example in turn.assistant.examples if example[1] in actions]
        listed = "\n".join(f"{name}: {description}" for name, description in actions.items())
        examples = [
            *(() if self._examples else _ACTION_EXAMPLES),
            (f"Actions:\n{listed}\n\nMessage: Hello!\nActions?", json.dumps([REPLY])),
            *((f"Message: {example[0]}\nActions?", json.dumps([example[1]])) for example in self._examples),
        ]
        system_messages = prefix_messages or [{"role": "system", "content": _SYSTEM}]
        self._prefix = [*system_messages, *_to_messages(examples)]

    @property
    def previous_exchange(self) -> str:
        """The previous request and reply, for resolving pronouns."""
        entries = find_last(self.turn.history, UserMessage), find_last(self.turn.history, ModelReply)
        texts = [truncate_middle(" ".join(each.text.split()), 40) for each in entries if each and each.text]
        text = " / ".join(texts)
        return f"Earlier: {text}\n" if text else ""

    @property
    def _previous_question(self) -> str:
        """`previous_exchange`, if its reply was a question."""
        return self.previous_exchange if self.previous_exchange.endswith("?\n") else ""

    async def select_actions(self) -> list[str]:
        """Return the action names in execution order, or an empty list for a text reply."""
        options = list(self._actions)
        schema = {"type": "array", "items": {"enum": options}, "minItems": 1, "maxItems": _MAX_ACTIONS}
        reply = await self.ask(f"{self._previous_question}Message: {self.text}\nActions?", schema)
        selected = [name for name in reply if name in options] if isinstance(reply, list) else []
        if selected[:1] != [REPLY]:
            self.selected_actions = [name for name in dict.fromkeys(selected) if name != REPLY]
        return self.selected_actions

    async def extract_arguments(self, action: str, schema: Json, description: str = "") -> Json:
        """Return an object for `schema`, without the optional values that the request does not contain."""
        properties = schema.get("properties", {})
        if not properties:
            return {}
        call = f"{action}({', '.join(properties)})?"
        examples = [
            (f"Message: {example[0]}\n{call}", json.dumps(example[2], ensure_ascii=False))
            for example in self._examples
            if len(example) == 3 and example[1] == action
        ]
        notes = [
            f"{name}: {truncate_middle(p['description'], 40)}"
            for name, p in properties.items()
            if "description" in p
        ]
        hints = [] if examples else [description, *notes]
        known = "".join(f"{line}\n" for line in (*hints, *self.results) if line)

        async def ask_arguments(previous: str) -> Json:
            question = f"{previous}{known}Message: {self.text}\n{call}"
            reply = await self.ask(question, schema, examples or _ARGUMENT_EXAMPLES)
            return reply if isinstance(reply, dict) else {}

        arguments, source = await ask_arguments(""), "\n".join((self.text, *self.results))
        # The model copies from the previous exchange indiscriminately, so that is shown only to
        # resolve a pronoun.
        subject = next(iter(schema.get("required", ())), "")
        value = arguments.get(subject)
        if self.previous_exchange and isinstance(value, str) and value and not is_in_source(value, source):
            referent = (await ask_arguments(self.previous_exchange)).get(subject)
            arguments[subject] = referent if is_in_source(referent, self.previous_exchange) else value
        return _drop_unsupported_arguments(arguments, schema, source)

    async def extract_new_items(self) -> list[str]:
        """Return the items that the request adds to a list, as it spells them."""
        items = await self._ask_new_items(self.text)
        if not items and self.previous_exchange:
            items = await self._ask_new_items(self.text, self.previous_exchange)
        # A small model may stop after the first of several.
        while items and len(self.selected_actions) == 1 and len(items) < _MAX_ITEMS:
            rest = re.search(rf"(?i){re.escape(items[-1])}['\"]?(?:,? and|,) (.+)", self.text)
            more = await self._ask_new_items(f"Add {rest[1]}") if rest else []
            if not (more := [item for item in more if item not in items]):
                break
            items += more
        return items

    async def _ask_new_items(self, text: str, previous: str = "") -> list[str]:
        schema = {"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": _MAX_ITEMS}
        reply = await self.ask(f"{previous}Message: {text}\nNew items?", schema, _NEW_ITEM_EXAMPLES)
        items = [str(item).strip() for item in reply] if isinstance(reply, list) else []
        return [*dict.fromkeys(filter(None, (_find_words(item, previous + text) for item in items)))]

    async def reports_done(self, title: str) -> bool:
        """Ask separately: a small model classifies "I bought the milk" as new unless shown `title`."""
        question = f"Task: {title}\nMessage: {self.text}\nIs that task done, or is this a new one?"
        return bool(await self.ask(question, {"enum": ["done", "new"]}, _DONE_OR_NEW_EXAMPLES) == "done")

    async def classify_removal(self) -> Any:
        """Return "done" or "delete". Among all actions, a small model takes a finished task for a removal."""
        question = self._previous_question + _DONE_OR_DELETE_QUESTION.format(self.text)
        return await self.ask(question, {"enum": ["done", "delete"]}, _DONE_OR_DELETE_EXAMPLES)

    async def select_due_date(self, title: str, phrases: Sequence[str]) -> str | None:
        """Return which of the message's date `phrases` is the due date of `title`."""
        if not phrases:
            return None
        question = _DUE_DATE_QUESTION.format(self.text, title)
        phrase = await self.ask(question, {"enum": [*phrases, "no date"]}, _DUE_DATE_EXAMPLES)
        return phrase if phrase in phrases else None

    async def ask(self, question: str, schema: Json, examples: Sequence[tuple[str, str]] = ()) -> Any:
        messages = [*self._prefix, *_to_messages(examples), {"role": "user", "content": question}]
        reply = await self.turn.ask_json(messages, schema, 120 + 2 * count_tokens(self.text))
        return _strip_leading_colons(reply, self.text)


def split_words(text: str) -> set[str]:
    return {*re.findall(r"\w+", text.lower())}


def is_in_source(value: Any, source: str) -> bool:
    """Return whether `source` has this value. A number is not in 12k, 5% or 00420."""
    if isinstance(value, bool | dict | list):
        return bool(value)
    if isinstance(value, int | float):
        if value in range(len(NUMBER_WORDS)) and NUMBER_WORDS[int(value)] in split_words(source):
            return True
        numbers = re.findall(r"-?(?<!\d)(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*)(?:\.\d+)?", source)
        return any(
            math.isclose(float(number.replace(",", "")), value, rel_tol=1e-12) and find_quote(number, source)
            for number in numbers
        )
    return bool(_find_words(str(value or ""), source))


def _find_words(value: str, source: str) -> str:
    """Return `value` as `source` spells it. Words may be omitted, but none may be altered or added."""
    if value.strip().lower() in _PRONOUNS:
        return ""
    if quote := find_quote(value, source):
        return quote
    words = [find_quote(word, source) for word in value.split()]
    return " ".join(words) if all(words) else ""


def _strip_leading_colons(value: Any, text: str) -> Any:
    """With constrained decoding, a small model often starts a string with the preceding colon."""
    if isinstance(value, dict):
        return {key: _strip_leading_colons(part, text) for key, part in value.items()}
    if isinstance(value, list):
        return [_strip_leading_colons(part, text) for part in value]
    is_literal = not isinstance(value, str) or not value.startswith(":") or f" {value}" in f" {text}"
    return value if is_literal else value.lstrip(": ")


def _drop_unsupported_arguments(arguments: Json, schema: Json, source: str) -> Json:
    properties, required = schema["properties"], schema.get("required", ())
    return {
        name: value
        for name, value in arguments.items()
        if name in properties
        and (name in required or "enum" in properties[name] or is_in_source(value, source))
    }


def _to_messages(examples: Sequence[tuple[str, str]]) -> list[Json]:
    roles = ("user", "assistant")
    return [
        {"role": role, "content": text} for pair in examples for role, text in zip(roles, pair, strict=True)
    ]
