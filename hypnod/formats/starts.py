"""The start times of files, and changes of the local clock."""

from datetime import date, datetime, time

# EDF+ writes this date where the true one was removed.
NO_DATE = date(1985, 1, 1)
CLOCK_CHANGE = "its times jump by an hour, read as a daylight-saving change"


def has_clock(start: datetime) -> bool:
    """Midnight without a date is what programs write when they know no start at all."""
    return start.replace(tzinfo=None) != datetime.combine(NO_DATE, time())


def clock_change_s(before: datetime, after: datetime) -> float:
    """How far this machine's time zone puts its clocks forward between two local times."""
    return round((after - before).total_seconds() - (after.timestamp() - before.timestamp()))
