"""From the times in a scoring's table to seconds from its start."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from itertools import accumulate, groupby, pairwise

from hypnod.errors import HypnodError
from hypnod.formats.scorings.source import Sheet
from hypnod.formats.starts import CLOCK_CHANGE, NO_DATE, has_clock
from hypnod.formats.tables.cells import (
    DAY_S,
    HOUR_S,
    SPREADSHEET_DAY_0,
    TWO_FIELDS,
    Clock,
    clock,
    date_readings,
    number,
    with_seconds,
)

EARLY_S = 4 * HOUR_S


def required(text: str | None) -> float:
    if (value := number(text or "")) is None or value < 0:
        raise HypnodError(f"has {(text or '')[:40]!r} in place of a time")
    return value


def in_full(columns: dict[str, list[str]]) -> dict[str, list[str]]:
    """Each role's cells, with times such as 12:30 written as 12:30:00 or as 750 seconds."""

    def as_minutes(cell: str) -> str:
        return str(60 * int(m[1]) + int(m[2])) if (m := TWO_FIELDS.fullmatch(cell)) else cell

    onsets = columns.get("onset") or columns.get("end") or []
    values = [int(as_minutes(cell)) for cell in onsets if TWO_FIELDS.fullmatch(cell)]
    steps = [b - a for a, b in pairwise(values)]
    past_24 = max(values, default=0) >= 25 * 60
    minutes = steps and (past_24 or not (values[0] or any(value % 30 for value in values)))
    if minutes and not (min(steps) >= 0 if past_24 else steps.count(30) > len(steps) / 2):
        raise HypnodError("its times may be hh:mm or mm:ss; write them as 00:12:30")
    full = dict(columns)
    for role in columns.keys() & {"onset", "clock", "end", "duration"}:
        if minutes or (role == "duration" and _restored(onsets) == onsets):
            full[role] = list(map(as_minutes, columns[role]))
        elif role != "duration":
            full[role] = _restored(columns[role])
    return full


def _restored(cells: list[str]) -> list[str]:
    """Put back the seconds that a spreadsheet dropped, where each minute comes 2 or 3 times."""
    counts = [len(list(rows)) for _, rows in groupby(cells)]
    if (most := max(counts, default=9)) > 3 or counts.count(most) < len(counts[1:-1]) / 2:
        return list(map(with_seconds, cells))
    # The first minute lacks its earlier epochs, and the last its later ones.
    places = [*range(most - counts[0], most), *(at for count in counts[1:] for at in range(count))]
    return [with_seconds(cell, 60 // most * at) for cell, at in zip(cells, places, strict=True)]


def set_zero(sheet: Sheet, text: str, onset_s: float = 0, *, dated: bool = True) -> None:
    """Set the sheet's start from `text`, if that is a clock time. It is the time at `onset_s`."""
    found = clock(with_seconds(text))
    if found and 0 <= onset_s < DAY_S and (found.date_text or found.time_s != onset_s):
        days = [reading[found.date_text] for reading in date_readings({found.date_text})]
        zero_s = found.time_s - onset_s if len(days) == 1 else (found.time_s - onset_s) % DAY_S
        zero = _midnight(days, found) + timedelta(seconds=zero_s)
        sheet.zero, sheet.dated = zero if has_clock(zero) else None, dated


def _midnight(days: list[date], first: Clock) -> datetime:
    zone = None if first.offset_s is None else timezone(timedelta(seconds=first.offset_s))
    return datetime.combine(days[0] if len(days) == 1 else NO_DATE, time(), zone)


def onsets(
    sheet: Sheet, found: list[Clock | None], lengths_s: list[float], day: str, elapsed_s: float
) -> list[float]:
    """Each mark's onset in seconds. If the times are times of day, this sets the sheet's zero too.

    Times without a date that begin before `elapsed_s` count from the recording's start. `day` is
    the date in the file's title, if it has one.
    """
    values = [mark.onset_s for mark in sheet.marks]
    if not (clocks := list(filter(None, found))):
        return _of_numbers(sheet, values)
    if None in found or (any(c.date_text for c in clocks) and not clocks[0].date_text):
        raise HypnodError("its onsets mix seconds, times of day and dates")
    wraps = any(a - b > 8 * HOUR_S for a, b in pairwise(values))
    if wraps and HOUR_S <= min(values) <= max(values) < 13 * HOUR_S:
        raise HypnodError("its times seem to be on a 12-hour clock; add AM and PM")
    text = ""
    texts = [text := c.date_text or text for c in clocks]  # A row without a date keeps the last.
    # A title's date is that of the recording's start, which may lie before midnight.
    readings = date_readings({*texts} if texts[0] else {day if values[0] >= DAY_S / 2 else ""})
    days = [min(reading.values()) for reading in readings]
    if len({*texts}) > 1:
        days_s = ((readings[0][each] - days[0]).days * DAY_S for each in texts)
        walls_s = [day_s + time_s for day_s, time_s in zip(days_s, values, strict=True)]
    else:  # Without dates, or with the evening's in every row, time goes on past midnight.
        steps_s = ((b - a + 6 * HOUR_S) % DAY_S - 6 * HOUR_S for a, b in pairwise(values))
        walls_s = list(accumulate(steps_s, initial=values[0]))
    elapsed = not (texts[0] or day) and 0 <= min(walls_s) < elapsed_s
    if elapsed or days == [date(1970, 1, 1)]:  # MNE writes 1970 when it knows no start.
        return walls_s
    sheet.zero = _midnight(days, clocks[0])
    sheet.dated, sheet.from_recording = bool(texts[0]), False
    if (first_s := clocks[0].offset_s) is not None:
        return [s - (c.offset_s or 0) + first_s for s, c in zip(walls_s, clocks, strict=True)]
    return _without_clock_change(sheet, walls_s, lengths_s, days)


def _of_numbers(sheet: Sheet, values: list[float]) -> list[float]:
    """Numbers are seconds, unless they can only be a spreadsheet's day numbers or Unix times."""
    first = min(values)
    if 20_000 < first < 80_000 and len(set(values)) > 2 and max(values) - first < 2:
        unit_s, sheet.zero = (
            1.0 * DAY_S,
            SPREADSHEET_DAY_0 + timedelta(seconds=round(first * DAY_S)),
        )
    elif 1e8 < first * (unit_s := 0.001 if first > 1e11 else 1) < 1e10:
        sheet.zero = datetime.fromtimestamp(first * unit_s, UTC)
    else:
        return values
    sheet.from_recording = False
    return [round((value - first) * unit_s, 2) for value in values]


def _without_clock_change(
    sheet: Sheet, walls_s: list[float], lengths_s: list[float], days: list[date]
) -> list[float]:
    """Take a change to or from daylight-saving time out of the times on the wall clock.

    Clocks change on the hour, in the small hours. A skipped hour could also be one that was left
    unscored, so it counts only on a Sunday of a month in which clocks go forward.
    """
    start_s = end_s = walls_s[0]
    for at, (wall_s, length_s) in enumerate(zip(walls_s, lengths_s, strict=True)):
        day, hour = end_s // DAY_S, min(end_s % DAY_S // HOUR_S, 4)
        on_the_hour = hour and start_s <= day * DAY_S + hour * HOUR_S
        if on_the_hour and abs(jump_s := round(wall_s - end_s)) == HOUR_S:
            dates = (first + timedelta(days=min(abs(day), 31)) for first in days)
            if jump_s < 0 or any(d.weekday() == 6 and d.month in (3, 9, 10) for d in dates):
                sheet.notes.append(CLOCK_CHANGE)
                return walls_s[:at] + [later_s - jump_s for later_s in walls_s[at:]]
        start_s, end_s = (wall_s, wall_s + length_s) if length_s else (start_s, end_s)
    return walls_s
