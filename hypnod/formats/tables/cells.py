"""A line's cells, and the numbers, clock times and dates in them, as people spell them."""

import csv
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from unicodedata import normalize

from dateutil import parser

from hypnod.errors import HypnodError
from hypnod.formats.starts import NO_DATE

HOUR_S = 3600
DAY_S = 24 * HOUR_S
SEPARATORS = "\t;,| "
"""In the order in which they are tried."""
SPREADSHEET_DAY_0 = datetime(1899, 12, 30)

_NO_START = datetime.combine(NO_DATE, time())
# Where spaces separate cells, those in quotes, a stage's name, a time or a heading's unit do not.
_SPACED = re.compile(
    r'(?i)"[^"]*"|(?:sleep )?stage (?:[wrn]?\d?|\?|rem)(?!\S)|(?:movement|start|end) time'
    r"|lights? o\w+|(?:\d+[-./]\d+[-./]\d+ )?\d+:\S+(?: [ap]m)?|(?:sleep )?\S+(?: [(\[]\S+)?"
)
_NUMBER = re.compile(r"([-+]?[\d.,]*\d[.,]?(?:e[-+]?\d\d?)?)(?:s|secs?|seconds)?")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")
_CLOCK = re.compile(
    r"(?:(?P<days>\d\d?) days?,? )?"
    r"(?P<date>.*?\d.*?[ ,t_]+)??(?P<h>\d{1,3})(?P<sep>[:.])(?P<m>[0-5]\d)(?P=sep)"
    r"(?P<s>[0-5]\d(?:[.,]\d+)?) ?(?:(?P<half>[ap])\.?m\.?)? ?"
    r"(?P<zone>z|utc|gmt|[-+][01]\d(?::?[0-5]\d)?)?(?: (?P<after>[^:]*\d[^:]*))?"
)
TWO_FIELDS = re.compile(r"(?<![\d:+-])(\d{1,4}):([0-5]\d)(?![\d:.,])")


class Clock(NamedTuple):
    time_s: float
    """Since midnight."""
    date_text: str
    offset_s: int | None
    """The time zone's offset from UTC, if the cell states one."""


def mostly(facts: Iterable[object]) -> bool:
    return sum(1 if fact else -1 for fact in facts) > 0


def split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [cell.strip("\"'") for cell in _SPACED.findall(" ".join(line.split()))]
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip().strip("'") for cell in cells]


def width_of(row: Sequence[str]) -> int:
    """The number of cells up to the last one that is not empty."""
    return max((at for at, cell in enumerate(row, 1) if cell), default=0)


def number(cell: str, grouped: bool = False) -> float | None:
    """With a decimal point or comma. If `grouped`, a lone mark before 3 digits marks thousands."""
    plain = re.sub(r"[\s'’]", "", normalize("NFKC", cell[:41]).lower().replace("−", "-"))
    digits = found[1] if len(cell) <= 40 and (found := _NUMBER.fullmatch(plain)) else ""
    if (groups := _GROUPED.fullmatch(digits)) and (grouped or len(re.findall("[.,]", digits)) > 1):
        digits = digits.replace(groups[1], "")
    with suppress(ValueError):
        return float(digits.replace(",", "."))
    return None


def groups_thousands(cells: list[str]) -> bool:
    """Whether a column's 1,230 or 1.230 is over a thousand.

    A program that writes 990 without decimals would not pad 1.23 with a zero.
    """
    marked = [cell for cell in cells if re.fullmatch(r"\d+[.,][\d.,]+", cell)]
    short = 0 < max(map(len, filter(str.isdigit, cells)), default=0) <= 3
    return short and all(map(_GROUPED.fullmatch, marked)) and any(x[-1] == "0" for x in marked)


def clock(cell: str, date_text: str = "") -> Clock | None:
    if not (found := _CLOCK.fullmatch(" ".join(cell[:80].lower().strip("[]").split()))):
        return None
    hour = int(found["h"]) % 12 + 12 * (found["half"] == "p") if found["half"] else int(found["h"])
    time_s = (24 * int(found["days"] or 0) + hour) * HOUR_S + int(found["m"]) * 60.0
    zone = re.sub(r"\D", "", found["zone"] or "").ljust(4, "0")
    offset_s = (int(zone[:2]) * 60 + int(zone[2:])) * (-60 if "-" in (found["zone"] or "") else 60)
    day = re.sub(r"(?<=\d)t$", "", found["date"] or found["after"] or date_text).strip(" ,_")
    time_s += float(found["s"].replace(",", "."))
    return Clock(time_s, day, offset_s if found["zone"] else None)


def seconds(cell: str, unit_s: float = 1, grouped: bool = False) -> float | None:
    if (value := number(cell, grouped)) is not None:
        return value * unit_s
    return found.time_s if (found := clock(cell)) else None


def is_time(cell: str) -> bool:
    return seconds(with_seconds(cell)) is not None


def with_seconds(cell: str, seconds: int = 0) -> str:
    """The cell with a time such as 23:15 written as 23:15:00."""
    return TWO_FIELDS.sub(rf"\g<0>:{seconds:02}", cell, count=1)


def date_readings(texts: set[str]) -> list[dict[str, date]]:
    """Each text's date, read day first or month first, whichever keeps the dates closer together.

    Both readings are returned if that does not decide, and none if a text is empty.
    """
    if "" in texts:
        return []
    if len(texts) > 32:
        raise HypnodError("its dates cover more than a month")
    readings = [{text: _date(text, day_first) for text in texts} for day_first in (True, False)]
    one, other = (max(days.values()) - min(days.values()) for days in readings)
    return readings if one == other and readings[0] != readings[1] else [readings[other < one]]


def _date(text: str, day_first: bool) -> date:
    if re.fullmatch(r"[2-7]\d{4}", text):
        return SPREADSHEET_DAY_0.date() + timedelta(days=int(text))
    day_first &= not re.match(r"\d{4}", text)
    with suppress(ArithmeticError, ValueError):
        day: date = parser.parse(text, default=_NO_START, dayfirst=day_first, ignoretz=True).date()
        if 1900 <= day.year <= 9000:
            return day
    raise HypnodError(f"cannot read the date {text!r}; write it as 2024-01-31")
