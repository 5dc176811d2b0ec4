"""Parse English date phrases. A small model can quote "next Friday", but cannot compute the date."""

import re
from contextlib import suppress
from datetime import date, timedelta

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = "january february march april may june july august september october november december"
_MONTH = "|".join(f"{name}|{name[:3]}" for name in _MONTHS.split())
_DAY_OFFSETS = {"yesterday": -1, "today": 0, "tonight": 0, "tomorrow": 1, "next week": 7}
_DAY_OFFSETS |= {"day before yesterday": -2, "day after tomorrow": 2}
NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_COUNT = rf"\d{{1,4}}|a|{'|'.join(NUMBER_WORDS)}"
_WEEKDAY = "|".join(_DAYS)
_PHRASE = re.compile(
    rf"""\b(?:(?P<offset>{_COUNT})\ (?P<offset_unit>day|week)s?\ (?P<direction>from|after|before)\ )?
    (?:(?P<iso>\d{{4}}-\d\d-\d\d)
    | (?:(?:{_WEEKDAY}),?\ )?(?:the\ )?
      (?:(?P<day>\d\d?)(?:st|nd|rd|th)?(?:\ of)?\ (?P<month>{_MONTH})
        | (?P<month2>{_MONTH})\.?\ (?P<day2>\d\d?)(?:st|nd|rd|th)?)(?:,?\ (?P<year>\d{{4}}))?
    | (?:the\ )?(?P<near>{"|".join(map(re.escape, _DAY_OFFSETS))})
    | in\ (?P<count>{_COUNT})\ (?P<unit>day|week)s?
    | (?:(?P<last>last)\ |next\ |this\ )?(?P<weekday>{_WEEKDAY})(?P<next_week>\ next\ week)?
    )\b""",
    re.VERBOSE | re.IGNORECASE,
)


def find_dates(text: str, today: date) -> dict[str, date]:
    """Map each date phrase in `text` to its date. Without a year, it is the next such day."""
    dates = {}
    for match in _PHRASE.finditer(text):
        groups = {key: group.lower() for key, group in match.groupdict("").items()}
        offset = _parse_duration(groups["offset"] or "0", groups["offset_unit"])
        sign = -1 if groups["direction"] == "before" else 1
        with suppress(ValueError, OverflowError):  # such as 31 February
            dates[match[0]] = _resolve_date(groups, today) + sign * offset
    return dates


def parse_date_phrase(text: str, today: date) -> date | None:
    """Return the date if the whole of `text` is one date phrase."""
    return find_dates(text, today).get(text)


def _parse_duration(count: str, unit: str) -> timedelta:
    number = int(count) if count.isdecimal() else 1 if count == "a" else NUMBER_WORDS.index(count)
    return timedelta(number * (7 if unit == "week" else 1))


def _resolve_date(groups: dict[str, str], today: date) -> date:
    if groups["iso"]:
        return date.fromisoformat(groups["iso"])
    if groups["near"]:
        return today + timedelta(_DAY_OFFSETS[groups["near"]])
    if groups["count"]:
        return today + _parse_duration(groups["count"], groups["unit"])
    if groups["weekday"]:
        days = _DAYS.index(groups["weekday"]) - today.weekday()
        if groups["next_week"]:
            return today + timedelta(days + 7)
        return today + timedelta(days % 7 - 7 if groups["last"] else (days - 1) % 7 + 1)
    month = [name[:3] for name in _MONTHS.split()].index((groups["month"] or groups["month2"])[:3]) + 1
    day = int(groups["day"] or groups["day2"])
    return date(int(groups["year"] or today.year + ((month, day) < (today.month, today.day))), month, day)
