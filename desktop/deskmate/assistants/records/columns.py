"""Infer a column's type and its notation for numbers and dates."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any, Literal

from deskmate import DeskmateError
from deskmate.assistants.records.json_values import DECODER, JsonNumber

CURRENCIES = "$€£¥₹"
_SAMPLE_SIZE = 2000
_GROUP_SEPARATORS = " \u00a0\u202f'\u2019"
_NUMBER = re.compile(
    rf"""(?P<sign>[-+\u2212]|(?P<parenthesis>\()|)(?P<before>(?:[{CURRENCIES}]|[A-Z]{{3}}(?=\s))\s?)?(?P<late_sign>-?)
    (?P<digits>\d{{1,3}}(?:[.,{_GROUP_SEPARATORS}]\d{{2,3}})*[.,{_GROUP_SEPARATORS}]\d{{3}}(?:[.,]\d+)?|\d*[.,]\d+|\d+)
    (?P<power>[eE][-+]?\d{{1,3}})?(?P<after>\s?[^\s\d()]{{1,8}})?(?(parenthesis)\))""",
    re.VERBOSE,
)
_FULLWIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
type ColumnKind = Literal["text", "number", "date", "flag", "list", "object"]
_KINDS_BY_TYPE: dict[type, ColumnKind] = {bool: "flag", list: "list", dict: "object"}
_BLANK_VALUES = {"", "-", "\u2013", "\u2014", "?", "n/a", "na", "#n/a", "null", "none", "nan"}
_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y"),
    *("%d-%m-%Y", "%m-%d-%Y", "%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y"),
)


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.strip().casefold() in _BLANK_VALUES)


def _match_number(text: str) -> re.Match[str] | None:
    text = text.translate(_FULLWIDTH_TO_ASCII).strip()
    if text.endswith("-") and re.search(r"[.,]\d", text):  # accounting notation; a bare 2- may be a grade
        text = f"-{text[:-1]}"
    return _NUMBER.fullmatch(text)


def is_number(text: str) -> bool:
    return _match_number(text) is not None


def is_code(text: str) -> bool:
    """Return whether `text` is digits with a leading zero, which a number would lose."""
    return re.fullmatch(r"0\d+", text) is not None


def get_dates(text: str) -> set[date]:
    """Return every date that `text` can mean."""
    return {day for date_format in find_date_formats(text) if (day := _parse_date(text, date_format))}


def find_date_formats(text: str) -> list[str]:
    """Return the formats that can parse `text`."""
    is_date_like = re.fullmatch(r"\w+[-/. ]\w+[-/., ]+\d+", text)
    return [date_format for date_format in _DATE_FORMATS if is_date_like and _parse_date(text, date_format)]


@lru_cache(maxsize=4096)
def _parse_date(text: str, date_format: str) -> date | None:
    with suppress(ValueError):
        return datetime.strptime(text, date_format).date()
    return None


def detect_decimal_mark(text: str) -> str | None:
    """Return the decimal mark of `text`, or None if it is absent or ambiguous, as in 1,234."""
    digits = match["digits"] if (match := _match_number(text)) else ""
    marks = re.findall(r"[.,]", digits)
    if not marks or re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits):
        return None
    last_mark = str(marks[-1])
    other_mark = "," if last_mark == "." else "."
    return last_mark if marks.count(last_mark) == 1 else other_mark


class Column:
    def __init__(self, name: str, values: Sequence[Any], file_mark: str | None) -> None:
        """`file_mark` is the decimal mark detected for the whole file, if any."""
        self.name = name
        self.values = [value for value in values if not is_blank(value)]
        self._sample = self.values[:: len(self.values) // _SAMPLE_SIZE + 1]
        self._texts = [value for value in self._sample if isinstance(value, str)]
        self._file_mark = file_mark

    @cached_property
    def kind(self) -> ColumnKind:
        types = (int if isinstance(value, float) else type(value) for value in self._sample)
        common = Counter(types).most_common(1)
        if common and common[0][0] is not str:
            return _KINDS_BY_TYPE.get(common[0][0], "number")
        if self._texts and all(map(find_date_formats, self._texts[:20])):
            return "date"
        units = {unit for match in self._number_matches if (unit := _get_unit(match))}
        has_codes = any(isinstance(value, str) and is_code(value) for value in self.values)
        is_numeric = 2 * len(self._number_matches) > len(self._texts) and len(units) < 2 and not has_codes
        return "number" if is_numeric else "text"

    @cached_property
    def examples(self) -> list[Any]:
        """Up to four sample values, preferring distinct shapes."""
        distinct = list({str(value): value for value in self._sample}.values())
        by_shape = list({get_shape(str(value)): value for value in reversed(distinct)}.values())[::-1]
        return [*by_shape, *(value for value in distinct if value not in by_shape[:4])][:4]

    @cached_property
    def choices(self) -> list[str]:
        """The distinct values of a categorical column."""
        distinct = list(dict.fromkeys(self._texts))
        return distinct if self.kind == "text" and len(distinct) <= min(30, len(self._texts) - 1) else []

    @cached_property
    def shapes(self) -> set[str]:
        """The value shapes of a column with its own notation, such as 2d6+1. Empty for plain text."""
        is_notation = self.kind == "text" and all(re.search(r"\d", text) for text in self._texts)
        shapes = {*map(get_shape, self._texts)}
        return shapes if is_notation and len(shapes) <= 6 and max(map(len, shapes), default=0) < 16 else set()

    def parse_number(self, value: Any, is_user_input: bool = False) -> Decimal | None:
        """Return None for a non-number or another unit. User input may use other separators."""
        if isinstance(value, int | float) and not isinstance(value, bool):
            number = Decimal(value.text if isinstance(value, JsonNumber) else str(value))
            return number if number.is_finite() else None
        if not isinstance(value, str) or not (match := _match_number(value)):
            return None
        if _get_unit(match) not in ("", self.unit):
            return None
        digits, mark = match["digits"], detect_decimal_mark(value) or self._decimal_mark
        if re.search(r"[.,]", digits) and not detect_decimal_mark(value):
            if is_user_input and mark is None and "." in digits:
                mark = "."
            elif mark is None or (is_user_input and mark == "," and "." in digits):
                advice = "Write it" if is_user_input else f"Save the file with {self.name} written"
                raise DeskmateError(
                    f"{value} in {self.name} is ambiguous: its mark may separate thousands or decimals. "
                    f"{advice} without a thousands mark, or with another count of decimals."
                )
        normalized = re.sub(rf"[^\d{mark or ''}]", "", digits).replace(",", ".") + (match["power"] or "")
        is_negative = match["sign"] + match["late_sign"] not in ("", "+")
        return Decimal("-" * is_negative + normalized)

    @cached_property
    def unit(self) -> str:
        """The unit of most values. A currency symbol on any value counts for all."""
        units = [unit for match in self._number_matches if (unit := _get_unit(match))]
        is_majority = 2 * len(units) > len(self._number_matches)
        return units[0] if units and (is_majority or units[0] in CURRENCIES) else ""

    def accepts_unit(self, text: str) -> bool:
        """Return whether `text` is a number in this column's unit: 500 g is not in kg, nor 12000 in k."""
        if not (match := _match_number(text)):
            return False
        is_implied = not self._affixes[1][:1].isalpha()
        return _get_unit(match) == self.unit or (not _get_unit(match) and is_implied)

    def is_in_notation(self, text: str) -> bool:
        """Return whether `text` is a number with this column's unit, decimal mark and digit grouping."""
        if not (match := _match_number(text)) or _get_unit(match) != self.unit:
            return False
        mark = self._decimal_mark or "."
        marks = {*re.findall(r"\D", match["digits"])}
        is_readable = self.parse_number(text, is_user_input=True) is not None
        return is_readable and detect_decimal_mark(text) in (None, mark) and marks <= {mark, self._group_mark}

    def has_json_numbers(self, is_json: bool) -> bool:
        return is_json and 2 * len(self._texts) <= len(self._sample)

    def format_number(self, number: Decimal, is_json: bool) -> Any:
        """Format `number` like the other values, keeping all of its digits."""
        if self.has_json_numbers(is_json):
            return DECODER.decode(f"{number:f}")
        for text in self._texts:
            self.parse_number(text)  # raises if ambiguous: a new value would change its meaning
        mark = self._decimal_mark or "."
        decimal_counts = {len(match["digits"].partition(mark)[2]) for match in self._number_matches}
        decimal_count = -int(number.as_tuple().exponent)
        text = f"{number.copy_abs():,.{max(decimal_count, min(decimal_counts, default=0), 0)}f}"
        text = text.translate({ord(","): self._group_mark, ord("."): mark})
        before, after = self._affixes
        return f"{'-' * (number < 0)}{before}{text}{after}"

    def format_date(self, day: date) -> str:
        text = day.strftime(self.date_format)
        if self.parse_date(text) != day:
            raise DeskmateError(f"{day} does not fit {self.name}, whose years have two digits.")
        return text

    @cached_property
    def date_format(self) -> str:
        days = [text for text in dict.fromkeys(self._texts) if text]
        counts = {
            candidate: sum(bool(_parse_date(text, candidate)) for text in days)
            for candidate in find_date_formats(days[0])
        }
        shared = [candidate for candidate, count in counts.items() if count == max(counts.values())]
        if any(len({_parse_date(text, candidate) for candidate in shared}) > 1 for text in days):
            raise DeskmateError(
                f"Dates such as {self._texts[0]} in {self.name} are ambiguous: the order of day and month "
                "is not clear. Save the file with dates like 2025-12-31."
            )
        return shared[0]

    def parse_date(self, value: Any) -> date | None:
        return _parse_date(value, self.date_format) if isinstance(value, str) else None

    def to_json_value(self, value: Any) -> Any:
        """Return `value` in JSON notation, for another file. A unit or a plus sign keeps it text."""
        is_bare = self.kind == "number" and not self.unit and not str(value).startswith("+")
        if is_bare and isinstance(value, str) and (number := self.parse_number(value)) is not None:
            return DECODER.decode(str(number))
        return day.isoformat() if self.kind == "date" and (day := self.parse_date(value)) else value

    @cached_property
    def _affixes(self) -> tuple[str, str]:
        """The most common text before and after the digits."""
        numbers = (match for match in self._number_matches if _get_unit(match) in ("", self.unit))
        counts = Counter((match["before"] or "", match["after"] or "") for match in numbers)
        return counts.most_common(1)[0][0] if counts else ("", "")

    @cached_property
    def _group_mark(self) -> str:
        pattern = rf"[^\d{self._decimal_mark or '.'}]"
        marks = (mark for match in self._number_matches for mark in re.findall(pattern, match["digits"]))
        return next(marks, "")

    @cached_property
    def _number_matches(self) -> list[re.Match[str]]:
        return [match for text in self._texts if (match := _match_number(text))]

    @cached_property
    def _decimal_mark(self) -> str | None:
        marks = {detect_decimal_mark(text) for text in self._texts} - {None}
        return (marks.pop() if len(marks) == 1 else None) if marks else self._file_mark


def get_shape(text: str) -> str:
    """Replace each run of digits with 9 and each run of capitals with A: AB-12 becomes A-9."""
    return re.sub(r"[A-Z]+", "A", re.sub(r"\d+", "9", text))


def _get_unit(match: re.Match[str]) -> str:
    return f"{match['before'] or ''}{match['after'] or ''}".strip()
