"""Parse and edit CSV. The csv module is not used because it discards each cell's quoting."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from deskmate import DeskmateError
from deskmate.assistants.records.columns import CURRENCIES, detect_decimal_mark, find_date_formats, is_number
from deskmate.assistants.records.table import Record, Table, format_value

_SEPARATORS = ",;\t|"
_LAYOUT_SAMPLE_ROWS = 60  # for detecting the separator and the header
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt):?")
# Existing apostrophes count as part of the prefix, so that escaping is reversible.
_FORMULA = re.compile(r"'*\s*[-+=@\uff0b\uff0d\uff1d\uff20]")
_SIGNED_NUMBER = re.compile(rf"[-+](?:[{CURRENCIES}]?[\d.,]+(?:[eE][-+]?\d+)? ?[%{CURRENCIES}]?)?")
_LINE_END = re.compile(r"\r\n?|\n|\Z")


@dataclass
class _Row:
    start: int
    end: int  # before the terminator
    terminator: str
    cells: list[str]  # source text, with quotes
    values: list[str]

    @property
    def filled_indexes(self) -> set[int]:
        return {index for index, value in enumerate(self.values) if value}

    def get_value(self, index: int) -> str:
        return self.values[index] if index < len(self.values) else ""


class CsvTable(Table):
    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text
        self._separator, header_index = self._detect_layout()
        self._header, *body = islice(_parse_rows(text, self._separator), header_index, None)
        self._rows = self._select_data_rows(body)
        starts = {row.start for row in self._rows}
        skipped = (row for row in body if row.start not in starts and row.filled_indexes)
        self.skipped_lines = [self._get_line_number(row) for row in islice(skipped, 10)]
        self._column_indexes = self._name_columns()
        self.fields = list(self._column_indexes)
        self.records = [
            {field: row.get_value(index) for field, index in self._column_indexes.items()}
            for row in self._rows
        ]
        sample = self._rows[:: len(self._rows) // 500 + 1]
        marks = {detect_decimal_mark(value) for row in sample for value in row.values} - {None}
        # Comma-separated files use decimal points, but a quoted 1,234 remains ambiguous.
        has_commas = any(is_number(value) and "," in value for row in sample for value in row.values)
        default = "." if self._separator == "," and not has_commas and not marks else None
        self.decimal_mark = marks.pop() if len(marks) == 1 else default
        is_unmarked = not self.decimal_mark and not marks
        if is_unmarked and self._separator == ";" and not self._has_ambiguous_numbers():
            self.decimal_mark = ","  # locales with a decimal comma use semicolons

    def render_update(self, row: int, field: str, value: Any) -> str:
        old, index = self._rows[row], self._column_indexes[field]
        cells = old.cells + [""] * (index + 1 - len(old.cells))
        shows_style = cells[index] and not self._needs_quotes(old.values[index])
        template = cells[index] if shows_style else self._find_template_cell(index)
        cells[index] = self._format_cell(value, template, field)
        text = self.text[: old.start] + self._separator.join(cells) + self.text[old.end :]
        return self._verify_structure(text, len(self._rows))

    def render_insert(self, records: Sequence[Record]) -> str:
        last = self._rows[-1] if self._rows else self._header
        fields = {index: field for field, index in self._column_indexes.items()}
        column_count = max(len(last.cells), max(fields) + 1)
        templates = [self._find_template_cell(index) for index in range(column_count)]
        lines = (
            self._separator.join(
                self._format_cell(record.get(fields.get(index, "")), template, fields.get(index, ""))
                for index, template in enumerate(templates)
            )
            for record in records
        )
        terminator = last.terminator or self._header.terminator or "\n"
        text = self.text[: last.end] + "".join(terminator + line for line in lines) + self.text[last.end :]
        return self._verify_structure(text, len(self._rows) + len(records))

    def render_delete(self, row: int) -> str:
        old = self._rows[row]
        before = self.text[: old.start]
        if not old.terminator:  # the file keeps its lack of a final terminator
            before = before.removesuffix("\n").removesuffix("\r")
        return before + self.text[old.end + len(old.terminator) :]

    def _verify_structure(self, text: str, row_count: int) -> str:
        """Return `text` if it reads back with the same fields and `row_count` records."""
        table = CsvTable(self.path, text)
        if len(table.records) != row_count or not {*table.fields} <= {*self.fields}:
            raise DeskmateError(
                f"Nothing changed: in {self.path}, that row would be read as a header, a total or an empty "
                "row. Which other value should it have?"
            )
        return text

    def _has_ambiguous_numbers(self) -> bool:
        values = (value for row in self._rows for value in row.values)
        return any(re.search(r"\d[.,]\d{3}", value) and is_number(value) for value in values)

    def _find_template_cell(self, index: int) -> str:
        """Return a cell that has the column's quoting style, skipping cells that require quotes."""
        for row in (*self._rows[:-50:-1], self._header):
            if (
                index < len(row.cells)
                and row.cells[index].strip()
                and not self._needs_quotes(row.values[index])
            ):
                return row.cells[index]
        return ""

    def _needs_quotes(self, text: str) -> bool:
        return any(character in text for character in (self._separator, '"', "\n", "\r"))

    def _format_cell(self, value: Any, template: str, field: str) -> str:
        text = format_value(value)
        if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text):
            column = self.columns[field]
            if column.kind != "number" or column.parse_number(text, is_user_input=True) is None:
                text = f"'{text}"  # otherwise a spreadsheet evaluates it
        is_splittable = len(self.fields) == 1 and any(separator in text for separator in _SEPARATORS)
        is_quoted = template.lstrip().startswith('"') and not self._needs_quotes(_parse_cell(template))
        if is_quoted or self._needs_quotes(text) or text.startswith(("#", "```")) or is_splittable:
            text = '"' + text.replace('"', '""') + '"'
        return template[: len(template) - len(template.lstrip(" "))] + text

    def _detect_layout(self) -> tuple[str, int]:
        """Return the separator and the index of the header row."""
        layouts = []
        for separator in _SEPARATORS:
            rows = list(islice(_parse_rows(self.text, separator), _LAYOUT_SAMPLE_ROWS))
            if (index := _find_header(rows)) is not None:
                score = sum(1 if len(row.cells) > 1 else -1 for row in rows[index:] if row.filled_indexes)
                is_well_formed = not any(map(_has_unclosed_quote, rows))
                has_header = not _find_data_value(rows[index])
                # Commas also occur in numbers and titles, so any other separator wins a tie.
                rank = is_well_formed, has_header, score, separator != ",", len(rows[index].cells)
                layouts += [(rank, separator, index, rows)] if score >= 0 else []
        if not layouts:  # one column
            for index, row in enumerate(_parse_rows(self.text, ",")):
                if row.filled_indexes:
                    return ",", index
            raise DeskmateError(f"{self.path} is empty. It needs a first row that names the fields.")
        _, separator, index, rows = max(layouts, key=lambda layout: layout[0])
        if not (value := _find_data_value(rows[index])):
            return separator, index
        if index and len(rows[index - 1].filled_indexes) > 1:  # a header that is too short for its rows
            return separator, index - 1
        raise DeskmateError(
            f"{self.path} seems to have no header: line {self._get_line_number(rows[index])} holds {value}. "
            "Add a row that names the fields."
        )

    def _select_data_rows(self, body: list[_Row]) -> list[_Row]:
        """Exclude empty rows, comments, units, repeated headers, and trailing totals and notes."""
        rows: list[_Row] = []
        for row in (self._header, *body):
            if _has_unclosed_quote(row):
                line_number = self._get_line_number(row)
                raise DeskmateError(f"{self.path}, line {line_number}: a quotation mark is not closed.")
            is_comment = row.cells[0].startswith(("#", "```")) and len(row.filled_indexes) == 1
            if any(row.values) and row.values != self._header.values and not is_comment:
                rows.append(row)
        is_unnamed = len(rows) > 1 and min(self._header.filled_indexes) not in rows[0].filled_indexes
        if is_unnamed and _is_unit_row(rows[0], rows[1:]):
            del rows[0]
        while rows:
            last, before = rows[-1], rows[-2] if len(rows) > 1 else self._header
            is_detached = last.start > before.end + len(before.terminator)
            is_note = len(last.filled_indexes) == 1 < len(self._header.filled_indexes) and is_detached
            if not is_note and not _is_total(last):
                break
            rows.pop()
        for row in rows:
            if any(row.values[len(self._header.cells) :]):
                raise DeskmateError(
                    f"{self.path}, line {self._get_line_number(row)} has more cells than the header. "
                    f"A value with {self._separator!r} in it needs quotation marks."
                )
        return rows

    def _name_columns(self) -> dict[str, int]:
        indexes: dict[str, int] = {}
        for index, value in enumerate(self._header.values):
            if value or any(row.get_value(index) for row in self._rows):
                name = " ".join(value.split()) or f"column {index + 1}"
                indexes[f"{name} ({index + 1})" if name in indexes else name] = index
        return indexes

    def _get_line_number(self, row: _Row) -> int:
        return len(_LINE_END.findall(self.text, 0, row.start))


_QUOTED = re.compile(r' *"((?:[^"]+|"")*+)" *')


def _parse_rows(text: str, separator: str) -> Iterator[_Row]:
    escaped = re.escape(separator)
    cell = re.compile(rf"{_QUOTED.pattern}(?=[{escaped}\r\n]|\Z)|[^{escaped}\r\n]*")
    start = 0
    while start < len(text):
        end = _find_line_end(text, start).start()
        if '"' in text[start:end]:
            cells: list[str] = []
            end = start - 1
            while not cells or text[end : end + 1] == separator:
                match = cell.match(text, end + 1)
                assert match is not None
                cells.append(match[0])
                end = match.end()
        else:
            cells = text[start:end].split(separator)
        terminator = _find_line_end(text, end)[0]
        yield _Row(start, end, terminator, cells, [*map(_parse_cell, cells)])
        start = end + len(terminator)


def _find_line_end(text: str, start: int) -> re.Match[str]:
    match = _LINE_END.search(text, start)
    assert match is not None
    return match


def _parse_cell(cell: str) -> str:
    quoted = '"' in cell and _QUOTED.fullmatch(cell)
    value = (quoted[1].replace('""', '"') if quoted else cell).strip()
    return value[1:] if value.startswith("'") and _FORMULA.match(value) else value


def _has_unclosed_quote(row: _Row) -> bool:
    return any(cell.lstrip().startswith('"') and not _QUOTED.fullmatch(cell) for cell in row.cells)


def _is_total(row: _Row) -> bool:
    """Return whether `row` has the label of a total, followed only by numbers and formulas."""
    label, *values = filter(None, row.values)
    return bool(_TOTAL.fullmatch(label)) and all(is_number(value) or value[0] == "=" for value in values)


def _is_data(value: str) -> bool:
    return bool(find_date_formats(value)) or (is_number(value) and not re.search(r"[^\W\d]", value))


def _find_data_value(row: _Row) -> str:
    """Return a number or date in `row`, which rules out a header. Years are valid column names."""
    return next((v for v in row.values if _is_data(v) and not re.fullmatch(r"(19|20)\d\d", v)), "")


def _find_header(rows: list[_Row]) -> int | None:
    """Return the index of the first row that names the columns used below it, skipping titles."""
    for row_index, row in enumerate(rows):
        below = [other for other in rows[row_index + 1 :] if len(other.filled_indexes) > 1]
        counts = Counter(index for other in below for index in other.filled_indexes)
        # The first column may be an index without a name.
        used = {index for index, count in counts.items() if 2 * count > len(below) and index}
        filled = row.filled_indexes
        is_too_narrow = len(row.cells) <= max(used, default=0) or 3 * len(used - filled) > len(used)
        is_title = (
            bool(below)
            and (len(below[0].filled_indexes) > len(filled) or any(map(_is_data, row.values)))
            and _has_only_labels(below[0], below[1:])
        )
        if len(filled) > 1 and not is_too_narrow and not is_title and not row.cells[0].startswith("# "):
            return row_index
    return None


def _is_unit_row(row: _Row, below: list[_Row]) -> bool:
    """Return whether `row` has only labels, all in numeric columns."""
    numeric = {index for other in below[:5] for index, value in enumerate(other.values) if _is_data(value)}
    return row.filled_indexes <= numeric and _has_only_labels(row, below)


def _has_only_labels(row: _Row, below: list[_Row]) -> bool:
    """Return whether `row` has no numbers or dates, while the rows `below` do."""
    values_below = (value for other in below[:5] for value in other.values)
    return not any(map(_is_data, row.values)) and any(map(_is_data, values_below))
