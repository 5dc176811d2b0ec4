"""The JSON form of entries and cards, shared by the database, `--json` output and exports."""

import json
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Annotated, Any

lazy import pydantic

from deskmate.agent.transcript import cards, entries
from deskmate.llm.deltas import ToolCall, Usage

_ERROR_PREFIX = "Error: "
# The keys are a stored format and must not change. After renaming a field, write `key=new_field_name`.
# A field with no key, `=field_name`, is not serialized.
_KEYS: dict[type, str] = {
    entries.UserMessage: "id frame text attachments images context mode expansion action plan"
    " is_comment kind",
    entries.ModelReply: "id frame text thinking calls model usage complete context_tokens kind",
    entries.ToolResult: "id frame call text ok card by_user kind =error",
    entries.Notice: "id frame text level action for_model kind",
    entries.Critique: "id frame round text approved model kind",
    entries.Compaction: "id frame text outputs_from entries_from summary kind",
    entries.StateChange: "id frame before state for_model kind",
    entries.FrameChange: "id frame frames for_model kind",
    entries.Evidence: "id frame summary passed tested revision failure fixed_tests broken_tests"
    " still_failing_tests changed_tests diagnostics commands kind",
    entries.DraftOffer: "id frame patch summary failure tested base_revision kind",
    entries.PlanProposal: "id frame steps kind",
    entries.PlanStep: "text action path symbol",
    entries.Attachment: "path start end",
    entries.Frame: "id name title memory",
    ToolCall: "id name arguments",
    Usage: "prompt_tokens reply_tokens prompt_seconds reply_seconds",
    cards.FileCard: "action path moved_from lines added removed warning kind",
    cards.SearchCard: "query places partial kind",
    cards.SearchMatch: "path line label",
    cards.RunCard: "language code status interpreter isolated network direct exit_code output"
    " changed images outputs notes discarded kind",
    cards.TableCard: "title columns rows kind",
    cards.RecordCard: "title fields kind",
    cards.ImageCard: "title data kind",
    cards.PlanCard: "tasks kind",
    cards.PlanTask: "title status",
}


def encode_value(value: Any) -> Any:
    """The `default` hook of `json.dumps`: a dataclass becomes a dictionary, any other value a string."""
    if not is_dataclass(type(value)):
        return str(value)
    return {key: getattr(value, name) for name, key in _get_keys(value.__class__).items() if key}


def serialize_entry(entry: entries.Entry) -> str:
    body = encode_value(entry)
    del body["id"]  # the row's primary key
    return json.dumps(body, default=encode_value)


def deserialize_entry(entry_id: int, body: str) -> entries.Entry:
    """Return a warning notice if `body` is invalid or has an unknown key."""
    adapter = _build_adapter()
    try:
        entry = adapter.validate_python({**json.loads(body), "id": entry_id})
    except ValueError, TypeError:
        return entries.Notice("This message could not be read.", "warning", id=entry_id)
    if isinstance(entry, entries.ToolResult) and not entry.ok and entry.text.startswith(_ERROR_PREFIX):
        return replace(entry, error=entry.text.removeprefix(_ERROR_PREFIX))
    return entry


@cache
def _get_keys(cls: type[Any]) -> dict[str, str]:
    """Map field names to JSON keys. An assistant's own dataclass, inside a card, uses its field names."""
    names = [field.name for field in fields(cls)]
    items = _KEYS[cls].split() if cls in _KEYS else names
    keys = {item.rpartition("=")[2]: item.partition("=")[0] for item in items}
    if mismatched := keys.keys() ^ names:
        raise TypeError(f"_KEYS and the fields of {cls.__name__} differ in {sorted(mismatched)}")
    return keys


@cache
def _build_adapter() -> pydantic.TypeAdapter[entries.Entry]:
    def get_alias(name: str) -> str | pydantic.AliasChoices:
        keys = sorted({mapping[name] for mapping in map(_get_keys, _KEYS) if name in mapping})
        return keys[0] if len(keys) == 1 else pydantic.AliasChoices(*keys)

    aliases = pydantic.AliasGenerator(validation_alias=get_alias)
    union = Annotated[entries.Entry, pydantic.Field(discriminator="kind")]
    return pydantic.TypeAdapter(union, config={"alias_generator": aliases, "extra": "forbid"})
