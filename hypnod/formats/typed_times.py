"""Clock times as a user types them in an option, such as 23:15 or 2026-03-01T23:15+01:00."""

import re
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta

from hypnod.formats.tables import cells
from hypnod.formats.tables.cells import Clock


def parse_clock(text: str) -> Clock | None:
    """A time of day with an optional ISO date and UTC offset, or None for any other text."""
    clock = cells.clock(cells.with_seconds(text))
    if clock is None or clock.time_s > cells.DAY_S:
        return None
    return clock if re.fullmatch(r"(\d{4}-\d\d-\d\d)?", clock.date_text) else None


def wall_times(clock: Clock, near: date, day_offsets: Iterable[int]) -> list[datetime]:
    """The naive times that `clock` may mean. The caller applies its UTC offset or a time zone.

    A clock with a date has one such time. One without has a time on each day that lies one of
    `day_offsets` from `near`. An impossible date raises `ValueError` or `OverflowError`.
    """
    if clock.date_text:
        days = [date.fromisoformat(clock.date_text)]
    else:
        days = [near + timedelta(days=offset) for offset in day_offsets]
    return [datetime.combine(day, time()) + timedelta(seconds=clock.time_s) for day in days]
