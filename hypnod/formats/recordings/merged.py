"""Recordings that lie at known times as one recording.

A channel continues from one part to the next while its label and rate stay the same. Time that no
part covers is a gap.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hypnod.formats.failures import damage_blamed_on
from hypnod.formats.limits import MAX_CHANNELS, check_claim, check_duration
from hypnod.formats.recordings.reader import READ_SAMPLES, Channel, Reader, Stretch
from hypnod.sensors.signals import Floats
from hypnod.sensors.units import microvolts_in

MAX_OVERLAP_S = 30
"""Start times are rounded and clocks drift, so a part may begin before the last one has ended."""
_LONGEST_READ_S = 600


@dataclass
class PlacedReader:
    name: str
    reader: Reader
    start_s: float
    numbers: list[int] = field(default_factory=list)
    """For each of the file's channels, the joined channel that it belongs to."""

    @property
    def end_s(self) -> float:
        return self.start_s + self.reader.duration_s

    def follows(self, earlier: "PlacedReader") -> bool:
        """Whether it comes after that part, as opposed to being recorded beside it."""
        return earlier.end_s - self.start_s <= min(MAX_OVERLAP_S, earlier.reader.duration_s / 2)

    def has_channels_of(self, other: "PlacedReader") -> bool:
        return [*map(_identity, self.reader.channels)] == [*map(_identity, other.reader.channels)]


class MergedReader(Reader):
    def __init__(self, parts: Sequence[PlacedReader]) -> None:
        self.parts = sorted(parts, key=lambda part: part.start_s)
        self.channels = self._join_channels()
        check_claim("channels", len(self.channels), MAX_CHANNELS)
        self.duration_s = max(part.end_s for part in self.parts)
        check_duration(self.duration_s)
        self.notes = [f"{part.name}: {note}" for part in self.parts for note in part.reader.notes]

    def annotations(self) -> Iterator[tuple[float, str]]:
        for part in self.parts:
            yield from ((part.start_s + time_s, text) for time_s, text in part.reader.annotations())

    def stretches(self, numbers: Sequence[int], start_s: float) -> Iterator[Stretch]:
        rate_hz = sum(self.channels[number].rate_hz or 1 for number in numbers)
        step_s = min(math.ceil(READ_SAMPLES / max(rate_hz, 1)), _LONGEST_READ_S)
        # Where parts overlap, the earlier one is written last, so that its samples stand.
        cursors = [_Cursor(part, numbers, start_s) for part in reversed(self.parts)]
        for from_s in range(int(start_s), math.ceil(self.duration_s), step_s):
            to_s = min(from_s + step_s, self.duration_s)
            samples: dict[int, Floats] = {}
            for cursor in cursors:
                for stretch in cursor.between(from_s, to_s):
                    self._fill(samples, from_s, to_s, cursor.part, stretch)
            if samples:
                yield Stretch(from_s, to_s, samples)

    def _fill(
        self,
        samples: dict[int, Floats],
        from_s: float,
        to_s: float,
        part: PlacedReader,
        stretch: Stretch,
    ) -> None:
        """Copy into `samples` what a part's stretch holds of the time from `from_s` to `to_s`."""
        origin_s = part.start_s + stretch.start_s
        for own_number, values in stretch.samples.items():
            number = part.numbers[own_number]
            channel = self.channels[number]
            if channel.rate_hz is None:
                beats_s = values + origin_s
                inside = beats_s[(from_s <= beats_s) & (beats_s < to_s)] - from_s
                samples[number] = np.union1d(samples.get(number, []), inside)
                continue
            first, end, origin = (round(s * channel.rate_hz) for s in (from_s, to_s, origin_s))
            if number not in samples:
                samples[number] = np.full(end - first, np.nan)
            inside = values[max(first - origin, 0) : max(end - origin, 0)]
            scale = _scale(part.reader.channels[own_number], channel)
            samples[number][max(origin - first, 0) :][: len(inside)] = inside * scale

    def _join_channels(self) -> list[Channel]:
        channels: list[Channel] = []
        latest: dict[tuple[object, ...], dict[int, PlacedReader]] = {}
        for part in self.parts:
            for channel in part.reader.channels:
                same = latest.setdefault(_identity(channel), {})
                free = (n for n, other in same.items() if other is not part and part.follows(other))
                number = next(free, None)
                if number is None:
                    number = len(channels)
                    channels.append(channel)
                elif (channel.rails, channel.unit) != (
                    channels[number].rails,
                    channels[number].unit,
                ):
                    channels[number] = replace(channels[number], rails=None)
                same[number] = part
                part.numbers.append(number)
        return channels


class _Cursor:
    """Reads a part once from front to back, for spans of time that follow one another."""

    def __init__(self, part: PlacedReader, numbers: Sequence[int], start_s: float) -> None:
        self.part = part
        own = [at for at, number in enumerate(part.numbers) if number in numbers]
        from_s = max(int(start_s) - part.start_s, 0)
        self._stretches = part.reader.stretches(own, from_s) if own else iter(())
        self._current: Stretch | None = None

    def between(self, from_s: float, to_s: float) -> Iterator[Stretch]:
        if self.part.end_s <= from_s or to_s <= self.part.start_s:
            return
        with damage_blamed_on(self.part.name):
            while stretch := self._current or next(self._stretches, None):
                self._current = stretch
                yield stretch
                if self.part.start_s + stretch.end_s > to_s:
                    return
                self._current = None


def _identity(channel: Channel) -> tuple[object, ...]:
    """What must be equal for one file's channel to continue another's."""
    unit = "V" if microvolts_in(channel.unit) else channel.unit.casefold()
    return channel.label.casefold(), channel.rate_hz, unit


def _scale(own: Channel, joined: Channel) -> float:
    return (microvolts_in(own.unit) or 1) / (microvolts_in(joined.unit) or 1)
