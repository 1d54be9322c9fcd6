"""A table's time stamps as seconds that only go forward, and the start that they give."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone

import numpy as np

from hypnod.errors import HypnodError
from hypnod.formats.starts import CLOCK_CHANGE, NO_DATE, clock_change_s
from hypnod.formats.tables.body import Rows
from hypnod.formats.tables.cells import (
    DAY_S,
    HOUR_S,
    SPREADSHEET_DAY_0,
    clock,
    date_readings,
    mostly,
    with_seconds,
)
from hypnod.formats.tables.head import MINUTES_AND_SECONDS, Head, SignalColumn
from hypnod.formats.tables.layout import is_spreadsheet_time, is_unix_time, unix_unit_s
from hypnod.sensors.signals import Floats

MAX_SET_BACK_S = 60
"""A phone corrects its clock by a few seconds. Rows that go back further are out of order."""

_SLACK_S = 2
_SECONDS = re.compile(r"(?<=\d:\d\d:)[0-5]\d(?:[.,]\d+)?")
# While a column is read, a stamp's date is the number of its text. Times of day stay below this.
_DATE_STEP_S = 2**25


@dataclass
class Times:
    seconds: Floats
    """Each row's time since the first row's."""
    start: datetime | None
    notes: list[str]


class StampColumn:
    """Reads a column of times block by block, and then puts the blocks together."""

    def __init__(self, column: SignalColumn, head: Head) -> None:
        self._column = column
        dates = [each for each in head.columns if each.is_date]
        clocks = [clock(with_seconds(cell)) for cell in column.cells[:20]]
        is_dated = mostly(each and each.date_text for each in clocks)
        self.columns = [*dates[:1], column] if column.is_clock and not is_dated else [column]
        self._is_dated = is_dated or len(self.columns) > 1
        self._has_no_hours = column.is_clock and not mostly(clocks)
        self._minutes_s: dict[str, float] = {}
        self._dates: dict[str, int] = {}
        self._offset_s: int | None = None

    @property
    def has_clock(self) -> bool:
        column = self._column
        return column.is_clock or is_unix_time(column) or is_spreadsheet_time(column)

    def read(self, rows: Rows) -> Floats:
        """Values that only `times` can interpret, with NaN where a row has no time."""
        if not self._column.is_clock:
            return rows.numbers(self._column)
        codes, texts = rows.texts(self.columns)
        values = np.array([*map(self._parse, texts)])
        rows.damaged |= (np.isnan(values) & [text[:1].isdigit() for text in texts])[codes]
        return values[codes]

    def _parse(self, text: str) -> float:
        """Each minute is parsed once, since a night has millions of stamps."""
        seconds = 0.0
        if self._has_no_hours and MINUTES_AND_SECONDS.fullmatch(text):
            text = f"00:{text}"
        if found := _SECONDS.search(text):
            seconds = float(found[0].replace(",", "."))
            text = f"{text[: found.start()]}00{text[found.end() :]}"
        if text not in self._minutes_s:
            self._minutes_s[text] = self._parse_minute(text)
        return self._minutes_s[text] + seconds

    def _parse_minute(self, text: str) -> float:
        found = clock(with_seconds(text))
        # A stamp that was cut short can lose its date and still be a time.
        if found is None or bool(found.date_text) != self._is_dated:
            return np.nan
        if not self._dates:
            self._offset_s = found.offset_s
        zone_change_s = 0 if found.offset_s is None else found.offset_s - (self._offset_s or 0)
        day = self._dates.setdefault(found.date_text, len(self._dates))
        return (day + 0.5) * _DATE_STEP_S + found.time_s - zone_change_s

    def times(self, values: Floats, lines: Floats) -> Times:
        """`values` are those of `read` without NaN, and `lines` their line numbers."""
        column = self._column
        notes: list[str] = []
        zero: datetime | None = None
        if column.is_clock:
            values, zero = self._since_midnight(values, notes)
        elif is_spreadsheet_time(column):
            values, zero = values * DAY_S, SPREADSHEET_DAY_0
        elif is_unix_time(column):
            values, zero = values * (unix_unit_s(column) or 1), datetime.fromtimestamp(0, UTC)
        else:
            values = values * column.unit_s
        values = _without_outliers(values)
        start = zero and zero + timedelta(seconds=float(values[0]))
        values = values - values[0]
        if start and not start.tzinfo:
            values = _without_clock_change(values, start, notes)
        elif start:
            # A time in UTC is the only kind that does not show the local time.
            start = (start if start.utcoffset() else start.astimezone()).replace(tzinfo=None)
        return Times(_only_forward(values, lines, notes), start, notes)

    def _since_midnight(self, values: Floats, notes: list[str]) -> tuple[Floats, datetime | None]:
        numbers, times_s = np.divmod(values, _DATE_STEP_S)
        times_s -= _DATE_STEP_S / 2
        if self._has_no_hours:
            notes.append(
                "its stamps have lost their hours, as in a spreadsheet, so it has no start"
            )
            return np.unwrap(times_s, period=HOUR_S), None
        texts = [*self._dates]
        used = np.flatnonzero(np.bincount(numbers.astype(np.intp)))
        readings = date_readings({texts[number] for number in used})
        day = NO_DATE
        if len(readings) == 1:
            day = readings[0][texts[int(numbers[0])]]
        elif readings:
            notes.append(f"read without a date, since {texts[used[0]]} may be day or month first")
        if len(used) > 1:
            days = [readings[0].get(text, date.min).toordinal() for text in texts]
            times_s += (np.take(days, numbers.astype(np.intp)) - days[int(numbers[0])]) * DAY_S
        else:
            times_s = np.unwrap(times_s, period=DAY_S)
        zone = None if self._offset_s is None else timezone(timedelta(seconds=self._offset_s))
        return times_s, datetime.combine(day, time(), zone if day != NO_DATE else None)


def _without_outliers(values: Floats) -> Floats:
    """A single stamp that is out of line with both its neighbours takes the earlier one's time."""
    before, own, after = values[:-2], values[1:-1], values[2:]
    wild = (before <= after) & ((own < before - _SLACK_S) | (own > after + _SLACK_S))
    return np.concatenate([values[:1], np.where(wild, before, own), values[1:][-1:]])


def _without_clock_change(seconds: Floats, start: datetime, notes: list[str]) -> Floats:
    """Clocks change by an hour, on the hour, in the small hours.

    A change is known by such a jump wherever the file was recorded. One that falls into a gap is
    known only if this machine is in the recording's time zone.
    """
    steps_s = np.diff(seconds)
    usual_s = float(np.median(steps_s[steps_s > 0])) if np.any(steps_s > 0) else 0
    slack_s = _SLACK_S + 2 * usual_s
    for at in np.flatnonzero((steps_s < -MAX_SET_BACK_S) | (steps_s > slack_s))[:1000]:
        before, after = (start + timedelta(seconds=float(s)) for s in seconds[at : at + 2])
        step_s, change_s = steps_s[at], 0.0
        if before.hour < 4 and step_s < 0 and after.hour == before.hour:
            change_s = -HOUR_S
        elif before.hour < 4 and after.hour == before.hour + 2 and step_s < HOUR_S + slack_s:
            change_s = HOUR_S
        elif step_s > 0 and before.year > NO_DATE.year:
            change_s = clock_change_s(before, after)
        if change_s and step_s >= change_s:
            notes.append(CLOCK_CHANGE)
            return np.concatenate([seconds[: at + 1], seconds[at + 1 :] - change_s])
    return seconds


def _only_forward(seconds: Floats, lines: Floats, notes: list[str]) -> Floats:
    steps_s = np.diff(seconds, prepend=0)
    if (back_s := -steps_s.min()) > MAX_SET_BACK_S:
        advice = "add AM and PM" if abs(back_s - DAY_S / 2) < 60 else "sort the rows by time"
        line = lines[steps_s.argmin()]
        raise HypnodError(f"line {line:.0f}: the time goes back by {back_s:,.0f} s; {advice}")
    if back_s > _SLACK_S:
        notes.append(f"its clock was set back by {back_s:.0f} s, which is allowed for")
        seconds = seconds - np.where(steps_s < -_SLACK_S, steps_s, 0).cumsum()
    return seconds
