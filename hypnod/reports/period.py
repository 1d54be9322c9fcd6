"""The part of a night that the figures cover."""

import math
import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from hypnod.errors import HypnodError, option
from hypnod.formats.typed_times import parse_clock, wall_times
from hypnod.reports.night import Night
from hypnod.terms import EPOCH_S

_ELAPSED = re.compile(r"([-+]?\d{1,9}(?:\.\d+)?) ?(s|m|min|h)")
_UNITS_S = {"s": 1, "m": 60, "min": 60, "h": 3600}
_OUT_OF_BED_S = 2 * 3600
FROM, TO = option("start"), option("end")


@dataclass(frozen=True, slots=True)
class Period:
    epochs: range
    begins: str
    """What sets its start, such as "lights off"."""
    ends: str
    notes: tuple[str, ...] = ()

    @property
    def part(self) -> slice:
        return slice(self.epochs.start, self.epochs.stop)


def period_of(night: Night, start: str | None = None, end: str | None = None) -> Period:
    """Between `start` and `end` as the user wrote them, else the lights marks, else the whole."""
    from_s, begins = night.lights.off_s, "lights off"
    if start is not None:
        from_s, begins = moment_s(night, start, FROM), FROM
    elif from_s is None:
        from_s, begins = 0, "the start"
    to_s, ends = night.lights.on_s, "lights on"
    if end is not None:
        to_s, ends = moment_s(night, end, TO, after_s=max(from_s, 0)), TO
    elif to_s is None:
        to_s, ends = night.duration_s, "the end"

    first, stop = epoch_from(from_s), epoch_from(to_s)
    epochs = range(max(first, 0), min(stop, len(night.said)))
    if not epochs:
        raise HypnodError(
            f"no epoch lies between {begins} ({exact_time(night, from_s)}) and {ends}"
            f" ({exact_time(night, to_s)}): the night runs from {exact_time(night, 0)} to"
            f" {exact_time(night, night.duration_s)}; choose a part of it with {FROM} and {TO}"
        )
    notes = [night.lights.note] if night.lights.note else []
    if first < epochs.start:
        notes.append(f"{begins} is {-from_s / 60:.1f} min before the first epoch")
        begins = "the start"
    if stop > epochs.stop:
        notes.append(f"{ends} is {(to_s - night.duration_s) / 60:.1f} min after the last epoch")
        ends = "the end"
    notes += _far_from_sleep(night, epochs, begins, ends)
    notes += _clock_change(night, epochs)
    return Period(epochs, begins, ends, tuple(notes))


def epoch_from(time_s: float) -> int:
    """The first epoch after a mark. An epoch counts as after the mark if its middle is."""
    return math.ceil(time_s / EPOCH_S - 0.5)


def _far_from_sleep(night: Night, epochs: range, begins: str, ends: str) -> list[str]:
    """A note if hours of wake surround the sleep, since the sleeper may not have been in bed."""
    stages = night.stages
    asleep = [number for number in epochs if stages[number] not in (None, "W")]
    if not asleep:
        return []
    first_s, last_s = asleep[0] * EPOCH_S, (asleep[-1] + 1) * EPOCH_S
    before_s = stages[: asleep[0]].count("W") * EPOCH_S * (begins == "the start")
    after_s = stages[asleep[-1] :].count("W") * EPOCH_S * (ends == "the end")
    if max(before_s, after_s) < _OUT_OF_BED_S:
        return []
    return [
        f"sleep runs from {night.time_text(first_s)} to {night.time_text(last_s)}, and the"
        f" {(before_s + after_s) / 3600:.1f} h of wake around it count as time in bed. If the"
        " sleeper was up then, mark lights off and on or choose the period: the efficiency, the"
        " latency and the wake after sleep onset depend on it"
    ]


def _clock_change(night: Night, epochs: range) -> list[str]:
    first, last = night.clock(epochs.start * EPOCH_S), night.clock(epochs.stop * EPOCH_S)
    if not first or not last or first.utcoffset() == last.utcoffset():
        return []
    moved = (last.utcoffset() or timedelta()) - (first.utcoffset() or timedelta())
    way, length = ("forward", "shorter") if moved > timedelta() else ("back", "longer")
    return [
        f"the clocks went {way} by {abs(moved).total_seconds() / 60:g} min during this night, so it"
        f" was that much {length} than its times suggest"
    ]


def exact_time(night: Night, time_s: float) -> str:
    clock = night.clock(time_s)
    return f"{clock:%H:%M:%S}" if clock else f"{time_s / 60:g} min"


def moment_s(night: Night, text: str, name: str, after_s: float = 0) -> float:
    """Seconds into the night. A time of day is the first after `after_s`, or else the nearest."""
    if elapsed := _ELAPSED.fullmatch(text.strip().lower()):
        return float(elapsed[1]) * _UNITS_S[elapsed[2]]
    if (clock := parse_clock(text)) is None:
        raise HypnodError(
            f"{name} {text!r}: write a time such as 23:15 or 2026-03-01T23:15,"
            " or the time since the start, such as 90min"
        )
    start = night.clock(0)
    # Without a clock, 1:30:00 can only be the time since the start. 1:30 is still ambiguous.
    if start is None and re.fullmatch(r"\d+:\d\d:\d\d", text) and clock.time_s <= night.duration_s:
        return clock.time_s
    if start is None or (clock.date_text and not night.dated):
        lacks = "date" if start else "clock time"
        raise HypnodError(f"{name} {text}: the night has no {lacks}; count from its start: 90min")
    try:
        walls = wall_times(clock, start.date(), range(-1, night.duration_s // 86_400 + 3))
        choices = [_since_start(night, start, wall, clock.offset_s) for wall in walls]
    except (ValueError, OverflowError) as error:
        raise HypnodError(f"{name} {text}: {error}") from error

    def distance_s(choice: tuple[float, float]) -> float:
        return max(after_s + (name == TO) - max(choice), min(choice) - night.duration_s, 0)

    early_s, late_s = min(choices, key=distance_s)
    if early_s != late_s:
        raise HypnodError(
            f"{name} {text}: the clocks changed then, so it came twice or not at all;"
            f" write {min(early_s, late_s) / 60:g}min or {max(early_s, late_s) / 60:g}min"
        )
    return early_s


def _since_start(
    night: Night, start: datetime, wall: datetime, offset_s: int | None
) -> tuple[float, float]:
    """A wall-clock time as seconds into the night.

    It has two values only where the clocks change.
    """
    if offset_s is None and night.in_local_zone:
        early, late = (wall.replace(tzinfo=night.zone, fold=fold).timestamp() for fold in (0, 1))
        return early - start.timestamp(), late - start.timestamp()
    time_s = (wall - start.replace(tzinfo=None)).total_seconds()
    if offset_s is not None and (zone := start.utcoffset()) is not None:
        time_s += zone.total_seconds() - offset_s
    return time_s, time_s
