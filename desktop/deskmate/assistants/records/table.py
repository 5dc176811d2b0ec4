"""The records of one file. Each `render_` method returns the new text, with other records unchanged."""

import itertools
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

from deskmate import DeskmateError
from deskmate.assistants.records.columns import Column
from deskmate.assistants.records.json_values import dump_json
from deskmate.quotes import normalize_name

type Record = dict[str, Any]
_NAME_FIELDS = ("name", "title", "item", "product", "article", "label", "key")


class Table(ABC):
    is_json = False
    path: str
    text: str  # with the file's own line endings
    fields: list[str]
    records: list[Record]
    decimal_mark: str | None
    skipped_lines: Sequence[int] = ()  # line numbers of totals, notes and other rows that are not records

    @abstractmethod
    def render_update(self, row: int, field: str, value: Any) -> str: ...

    @abstractmethod
    def render_insert(self, records: Sequence[Record]) -> str: ...

    @abstractmethod
    def render_delete(self, row: int) -> str: ...

    @cached_property
    def columns(self) -> dict[str, Column]:
        return {
            field: Column(field, [record.get(field) for record in self.records], self.decimal_mark)
            for field in self.fields
        }

    @cached_property
    def name_field(self) -> str:
        def score_field(field: str) -> tuple[bool, bool, bool, bool]:
            column = self.columns[field]
            is_text = column.kind == "text" and not column.shapes
            key = field.casefold()
            is_unique_text = is_text and not column.choices
            return key in _NAME_FIELDS[:2], is_unique_text, "name" in key or key in _NAME_FIELDS, is_text

        if not self.fields:
            raise DeskmateError(f"{self.path} has no record to take the fields from. Import some first.")
        return max(self.fields, key=score_field)

    def get_name(self, row: int) -> str:
        return format_value(self.records[row].get(self.name_field)).strip()

    def find_field(self, name: str) -> str | None:
        """Return the only field called `name`, ignoring letter case and underscores."""
        key = normalize_name(name.replace("_", " "))
        fields = [field for field in self.fields if normalize_name(field.replace("_", " ")) == key]
        return name if name in self.fields else fields[0] if len(fields) == 1 else None

    def find_rows(self, name: str) -> list[int]:
        """Return the rows whose name, or else whose identifier, is exactly `name`."""
        key = normalize_name(name)
        for field, index in self._indexes.items():
            if key and (rows := index.get(key)):
                exact = [row for row in rows if format_value(self.records[row].get(field)) == name.strip()]
                return exact or rows
        return []

    def has_name(self, name: str) -> bool:
        return normalize_name(name) in self._indexes.get(self.name_field, ()) if self.fields else False

    @cached_property
    def _indexes(self) -> dict[str, dict[str, list[int]]]:
        """Rows by value, for the name field, the id field and each field of unique codes."""
        indexes = {}
        for field in dict.fromkeys([self.name_field, *self.fields] if self.fields else ()):
            is_key = field == self.name_field or field.casefold() == "id"
            if is_key or self.columns[field].shapes:
                index: dict[str, list[int]] = {}
                for row, record in enumerate(self.records):
                    index.setdefault(normalize_name(format_value(record.get(field))), []).append(row)
                if is_key or (len(index) == len(self.records) and "" not in index):
                    indexes[field] = index
        return indexes

    def generate_ids(self) -> Iterator[Record]:
        """Yield unused values of the numeric id field indefinitely, or empty records if there is none."""
        id_columns = (column for field, column in self.columns.items() if make_search_key(field) == "id")
        column = next((each for each in id_columns if each.kind == "number"), None)
        if column is None:
            return itertools.repeat({})
        highest = max(filter(None, map(column.parse_number, column.values)), default=Decimal(0))
        return ({column.name: column.format_number(highest + n, self.is_json)} for n in itertools.count(1))

    def describe_row(self, row: int) -> str:
        rest = (
            f"{field} {format_value(value)}"
            for field, value in self.records[row].items()
            if field != self.name_field and format_value(value)
        )
        return f"{self.get_name(row)}: {'; '.join(rest)}".removesuffix(": ")


def format_value(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ", ".join(value)
    return value if isinstance(value, str) else "" if value is None else dump_json(value)


def extract_terms(text: str) -> list[str]:
    """Return search terms: words without case and plural ending. Never used to select a record to change."""
    words = re.findall(r"[^\W_]+|[+#]|(?<=\w)-(?!\w)", unicodedata.normalize("NFKC", text).casefold())
    return [re.sub(r"(?<=...)(?:ies|y|es|e|(?<!s)s)$", "", word) for word in words]


def has_common_terms(first: str, second: str) -> bool:
    return not set(extract_terms(first)).isdisjoint(extract_terms(second))


def make_search_key(text: str) -> str:
    return " ".join(extract_terms(text))
