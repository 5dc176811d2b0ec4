"""Records in JSON: a list of objects, or objects by name, at the top of the file or under a key."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from deskmate import DeskmateError
from deskmate.assistants.records.json_values import DECODER, dump_json
from deskmate.assistants.records.table import Record, Table

_SEPARATORS = re.compile(r"[\s,:]*")
_decode_at = DECODER.raw_decode


@dataclass(frozen=True)
class _Member:
    """An item of a list, or a key with its value."""

    key: str
    start: int
    value_start: int
    end: int
    value: Any


class JsonTable(Table):
    is_json = True
    decimal_mark = "."

    def __init__(self, path: str, text: str, key_path: str = "") -> None:
        self.path, self.text = path, text
        try:
            json.loads(text)
        except json.JSONDecodeError as error:
            raise DeskmateError(f"{path} is not valid JSON. Line {error.lineno}: {error.msg}.") from None
        except RecursionError:
            raise DeskmateError(f"{path} is nested too deeply.") from None
        self._start = self._find_records(len(text) - len(text.lstrip()), key_path)
        self._members = _parse_members(text, self._start)
        fields = dict.fromkeys(field for member in self._members for field in member.value)
        self._key_field = ("key" if "name" in fields else "name") if text[self._start] == "{" else None
        while self._key_field in fields:
            self._key_field = f"_{self._key_field}"
        self.fields = [*filter(None, [self._key_field]), *fields]
        self.records = [
            {self._key_field: member.key} | member.value if self._key_field else member.value
            for member in self._members
        ]

    def render_update(self, row: int, field: str, value: Any) -> str:
        text, record = self.text, self._members[row]
        if field == self._key_field:
            self._check_new_key(str(value), {member.key for member in self._members} - {record.key})
            _, key_end = _decode_at(text, record.start)
            return text[: record.start] + self._dump_value(str(value)) + text[key_end:]
        members = _parse_members(text, record.value_start)
        if old := next((member for member in reversed(members) if member.key == field), None):
            return text[: old.value_start] + self._dump_value(value) + text[old.end :]
        item = f"{self._dump_value(field)}: {self._dump_value(value)}"
        return self._append_items(record.value_start, members, [item])

    def render_insert(self, records: Sequence[Record]) -> str:
        items = []
        keys = {member.key for member in self._members}
        for record in records:
            values = {field: value for field, value in record.items() if field != self._key_field}
            item = self._format_record(values)
            if self._key_field:
                key = str(record.get(self._key_field, record.get(self.name_field)))
                self._check_new_key(key, keys)
                keys.add(key)
                item = f"{self._dump_value(key)}: {item}"
            items.append(item)
        return self._append_items(self._start, self._members, items)

    def render_delete(self, row: int) -> str:
        text, members = self.text, self._members
        if row:
            return text[: members[row - 1].end] + text[members[row].end :]
        if len(members) > 1:
            return text[: members[0].start] + text[members[1].start :]
        return text[: self._start + 1] + text[members[0].end :].lstrip()

    def _find_records(self, start: int, key_path: str) -> int:
        offsets = self._find_collections(start, "")
        if key_path in offsets or (len(offsets) == 1 and not key_path):
            return offsets[key_path] if key_path else next(iter(offsets.values()))
        if not offsets:
            raise DeskmateError(f"{self.path} holds no records: a list of objects, or objects by name.")
        names = ", ".join(f"{self.path}#{name}" for name in offsets)
        raise DeskmateError(f"Which records do you mean: {names}?")

    def _find_collections(self, start: int, name: str) -> dict[str, int]:
        """Return the offset of each record collection, by its dotted key path."""
        if self.text[start] not in "[{":
            return {}
        members = _parse_members(self.text, start)
        are_objects = all(isinstance(member.value, dict) for member in members)
        if self.text[start] == "[":
            return {name: start} if are_objects else {}
        # Unlike groups of records, records have scalar values and share fields.
        are_records = are_objects and all(map(_has_plain_value, members))
        if are_records and (len(members) < 2 or members[0].value.keys() & members[1].value.keys()):
            return {name: start}
        offsets: dict[str, int] = {}
        for member in members if name.count(".") < 2 else ():
            offsets |= self._find_collections(member.value_start, f"{name}.{member.key}".removeprefix("."))
        return offsets

    def _check_new_key(self, key: str, existing_keys: set[str]) -> None:
        if key in existing_keys:
            raise DeskmateError(f"{self.path} already has a record under the key {key}.")

    def _dump_value(self, value: Any) -> str:
        return dump_json(value, ensure_ascii=self.text.isascii() and "\\u" in self.text)

    def _format_record(self, record: Record) -> str:
        """Format `record` with the whitespace of the last record."""
        text, last = self.text, self._members[-1] if self._members else None
        if not last or not (inner := _parse_members(text, last.value_start)):
            return self._dump_value(record)
        colon = text[_decode_at(text, inner[0].start)[1] : inner[0].value_start]
        pairs = (self._dump_value(field) + colon + self._dump_value(value) for field, value in record.items())
        opening, closing = text[last.value_start : inner[0].start], text[inner[-1].end : last.end]
        return opening + self._get_separator(last.value_start, inner).join(pairs) + closing

    def _get_separator(self, start: int, members: list[_Member]) -> str:
        if len(members) > 1:
            return self.text[members[-2].end : members[-1].start]
        return "," + (self.text[start + 1 : members[0].start] or " ")

    def _append_items(self, start: int, members: list[_Member], items: list[str]) -> str:
        if not members:
            newline = "\r\n" if "\r\n" in self.text else "\n"
            body = ",".join(f"{newline}  {item}" for item in items)
            return self.text[: start + 1] + body + newline + self.text[start + 1 :].lstrip()
        comma, end = self._get_separator(start, members), members[-1].end
        return self.text[:end] + "".join(comma + item for item in items) + self.text[end:]


def _has_plain_value(member: _Member) -> bool:
    return not member.value or any(not isinstance(value, dict | list) for value in member.value.values())


def _parse_members(text: str, start: int) -> list[_Member]:
    """Return the members of the array or object at offset `start`. `text` must be valid JSON."""

    def skip_separators(offset: int) -> int:
        match = _SEPARATORS.match(text, offset)
        return match.end() if match else offset

    members: list[_Member] = []
    end = start + 1
    while text[offset := skip_separators(end)] not in "]}":
        key, after_key = _decode_at(text, offset) if text[start] == "{" else ("", offset)
        value, end = _decode_at(text, value_start := skip_separators(after_key))
        members.append(_Member(key, offset, value_start, end, value))
    return members
