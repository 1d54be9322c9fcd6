"""The time in bed: what `lights-off` and `lights-on` do to a night."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Final

from hypnod.errors import HypnodError
from hypnod.store.nights import Mark, StoredNight

NEAR: Final = timedelta(hours=2)
"""A time this close to a night is taken to mean its first or last moment."""
RUN_ON_S: Final = 900.0
"""If a device sends for this long after `end`, the bed is taken to have a new sleeper."""
_DIRECTLY: Final = timedelta(minutes=3)


def mark_now(night: StoredNight, mark: Mark, time: datetime) -> tuple[StoredNight, str]:
    """The night after a button is pressed, and the text of the reply."""
    if mark == "lights_on":
        return replace(night, lights_on=time), _describe("on at", time, night)
    if night.lights_off is None:
        text = _describe("off at", time, night)
    else:
        text = _describe("off since", night.lights_off, night) + "; the first lights-off stands"
    # If the lights were on, the sleeper was only up for a while.
    if night.lights_on:
        text += f"; the lights-on at {_utc(night.lights_on)} is taken back"
    return replace(night, lights_off=night.lights_off or time, lights_on=None), text


def mark_at(
    night: StoredNight, mark: Mark, time: datetime, end: datetime
) -> tuple[StoredNight, str]:
    """The night with a mark added or corrected, and the text of the reply."""
    night = corrected(night, {mark: time}, end)
    return night, describe_mark(night, mark)


def describe_mark(night: StoredNight, mark: Mark) -> str:
    """The text of the reply once a mark has been set."""
    return _describe("off at" if mark == "lights_off" else "on at", getattr(night, mark), night)


def corrected(
    night: StoredNight, marks: Mapping[Mark, datetime | None], end: datetime
) -> StoredNight:
    """The night with these marks, of which None removes one. `end` is where it has got to."""

    def placed(time: datetime | None) -> datetime | None:
        if time and not night.start - NEAR <= time <= end + NEAR:
            raise HypnodError(f"{_utc(time)} is not in {night.id}, which runs to {_utc(end)}")
        return time and min(max(time, night.start), end)

    if "lights_off" in marks:
        night = replace(night, lights_off=placed(marks["lights_off"]))
    if "lights_on" in marks:
        night = replace(night, lights_on=placed(marks["lights_on"]))
    off, on = night.lights_off or night.start, night.lights_on or night.end
    if on and on <= off and any(marks.values()):
        raise HypnodError(f"lights off at {_utc(off)} and on at {_utc(on)} leave no time in bed")
    return night


def is_for_ended(mark: Mark, time: datetime, ended: StoredNight, open_night: StoredNight) -> bool:
    """Whether a time is meant for the night that has ended rather than the one after it."""
    return time <= open_night.start if mark == "lights_on" else time < (ended.end or ended.start)


def has_run_on(open_night: StoredNight, position_s: float, ended: StoredNight) -> bool:
    """Whether a night is open only because the device has not been turned off since `end`."""
    follows = ended.end is not None and abs(open_night.start - ended.end) < _DIRECTLY
    is_bare = position_s < RUN_ON_S and not open_night.lights_off
    return ended.ended_by == "end" and follows and is_bare


def _describe(what: str, time: datetime, night: StoredNight) -> str:
    return f"lights {what} {_utc(time)} in {night.id}"


def _utc(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
