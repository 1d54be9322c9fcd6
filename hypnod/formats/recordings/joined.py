"""Several files as one recording: parts that follow one another, or a file for each channel.

Each file is placed by its start time. A channel continues from file to file while its label and
rate stay the same, and the time between files is a gap.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import numpy as np

from hypnod.errors import HypnodError
from hypnod.formats.failures import damage_blamed_on
from hypnod.formats.limits import MAX_CHANNELS, check_claim, check_duration
from hypnod.formats.recordings.reader import READ_SAMPLES, Channel, Reader, Stretch, gap_notes
from hypnod.formats.starts import CLOCK_CHANGE, NO_DATE, clock_change_s, has_clock
from hypnod.sensors.signals import Floats
from hypnod.sensors.units import microvolts_in

MAX_FILES = 1000
MAX_GAP_H = 12
MAX_OVERLAP_S = 30
"""Start times are rounded and clocks drift, so a part may begin before the last one has ended."""
_LONGEST_READ_S = 600


@dataclass
class _Part:
    reader: Reader
    start_s: float
    numbers: list[int] = field(default_factory=list)
    """For each of the file's channels, the joined channel that it belongs to."""

    @property
    def name(self) -> str:
        return self.reader.files[0].name

    @property
    def end_s(self) -> float:
        return self.start_s + self.reader.duration_s


class JoinedReader(Reader):
    def __init__(self, readers: Sequence[Reader]) -> None:
        self.notes = []
        self.start: datetime | None
        if any(reader.start and has_clock(reader.start) for reader in readers):
            self.start, self._parts = self._place_by_clock(readers)
        else:
            self.start, self._parts = None, self._place_in_order(readers)
        self._parts.sort(key=lambda part: part.start_s)
        self.channels = self._join_channels()
        check_claim("channels", len(self.channels), MAX_CHANNELS)
        self.duration_s = max(part.end_s for part in self._parts)
        check_duration(self.duration_s)
        formats = " and ".join(dict.fromkeys(part.reader.format for part in self._parts))
        self.format = f"{formats}, joined from {len(readers)} files"
        self.files = [file for part in self._parts for file in part.reader.files]
        self.notes += gap_notes(self._measure_gaps())
        self.notes += [f"{part.name}: {note}" for part in self._parts for note in part.reader.notes]

    def annotations(self) -> Iterator[tuple[float, str]]:
        for part in self._parts:
            yield from ((part.start_s + time_s, text) for time_s, text in part.reader.annotations())

    def stretches(self, numbers: Sequence[int], start_s: float) -> Iterator[Stretch]:
        rate_hz = sum(self.channels[number].rate_hz or 1 for number in numbers)
        step_s = min(math.ceil(READ_SAMPLES / max(rate_hz, 1)), _LONGEST_READ_S)
        # Where parts overlap, the earlier one is written last, so that its samples stand.
        cursors = [_Cursor(part, numbers, start_s) for part in reversed(self._parts)]
        for from_s in range(int(start_s), math.ceil(self.duration_s), step_s):
            to_s = min(from_s + step_s, self.duration_s)
            samples: dict[int, Floats] = {}
            for cursor in cursors:
                for stretch in cursor.between(from_s, to_s):
                    self._fill(samples, from_s, to_s, cursor.part, stretch)
            if samples:
                yield Stretch(from_s, to_s, samples)

    def _fill(
        self, samples: dict[int, Floats], from_s: float, to_s: float, part: _Part, stretch: Stretch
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

    def _place_by_clock(self, readers: Sequence[Reader]) -> tuple[datetime, list[_Part]]:
        starts = _starts(readers)
        order = sorted(range(len(readers)), key=starts.__getitem__)
        first = starts[order[0]]
        parts = [_Part(readers[n], (starts[n] - first).total_seconds()) for n in order]
        for at in range(1, len(parts) if first.date() != NO_DATE else 0):
            before, after = parts[at - 1 : at + 1]
            change_s = clock_change_s(starts[order[at - 1]], starts[order[at]])
            # A recorder that ignores the change of the clocks would seem to overlap itself.
            if change_s and after.start_s - change_s > before.end_s - MAX_OVERLAP_S:
                self.notes.append(CLOCK_CHANGE)
                for part in parts[at:]:
                    part.start_s -= change_s
        return first, parts

    def _place_in_order(self, readers: Sequence[Reader]) -> list[_Part]:
        """Without a clock, a file follows those before it that have one of its channels."""
        self.notes.append(
            "the files give no start times, so those with the same channels are taken to follow"
            " one another in the order given, and the others to start together"
        )
        ends_s: dict[str, float] = {}
        parts = []
        for reader in readers:
            labels = [channel.label for channel in reader.channels]
            parts.append(_Part(reader, max((ends_s.get(x, 0) for x in labels), default=0)))
            ends_s |= dict.fromkeys(labels, parts[-1].end_s)
        return parts

    def _join_channels(self) -> list[Channel]:
        channels: list[Channel] = []
        latest: dict[tuple[object, ...], dict[int, _Part]] = {}
        for part in self._parts:
            for channel in part.reader.channels:
                same = latest.setdefault(_identity(channel), {})
                number = next((n for n, other in same.items() if _continues(other, part)), None)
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

    def _measure_gaps(self) -> float:
        gaps_s, last = 0.0, self._parts[0]
        for part in self._parts[1:]:
            gap_s = max(part.start_s - last.end_s, 0)
            if gap_s > MAX_GAP_H * 3600:
                raise HypnodError(
                    f"{part.name} begins {gap_s / 3600:,.0f} hours after {last.name} ends, so they"
                    f" are not one night; the limit is {MAX_GAP_H} hours"
                )
            gaps_s += gap_s
            last = max(last, part, key=lambda each: each.end_s)
        return gaps_s


class _Cursor:
    """Reads a part once from front to back, for spans of time that follow one another."""

    def __init__(self, part: _Part, numbers: Sequence[int], start_s: float) -> None:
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


def _starts(readers: Sequence[Reader]) -> list[datetime]:
    """Each file's start. One without a date is put within 12 hours of a file that has one."""
    stated = [reader.start for reader in readers if reader.start]
    anchor = next((start for start in stated if start.date() != NO_DATE), stated[0])
    starts = []
    for reader in readers:
        start = reader.start
        # Among files that all lack a date, midnight is a time like any other.
        if start is None or not (has_clock(start) or anchor.date() == NO_DATE):
            raise HypnodError(
                f"{reader.files[0].name} gives no start time, so it cannot be placed among the"
                " other files"
            )
        if start.date() == NO_DATE:
            start += timedelta(days=round((anchor - start) / timedelta(days=1)))
        starts.append(start)
    if anchor.date() == NO_DATE:
        starts = [start + (NO_DATE - min(starts).date()) for start in starts]
    return starts


def _identity(channel: Channel) -> tuple[object, ...]:
    """What must be equal for one file's channel to continue another's."""
    unit = "V" if microvolts_in(channel.unit) else channel.unit.casefold()
    return channel.label.casefold(), channel.rate_hz, unit


def _scale(own: Channel, joined: Channel) -> float:
    return (microvolts_in(own.unit) or 1) / (microvolts_in(joined.unit) or 1)


def _continues(earlier: _Part, later: _Part) -> bool:
    """Whether a channel that both files have is one channel, and not two recorded side by side."""
    if earlier is later:
        return False
    overlap_s = earlier.end_s - later.start_s
    if overlap_s <= min(MAX_OVERLAP_S, earlier.reader.duration_s / 2):
        return True
    if [*map(_identity, earlier.reader.channels)] == [*map(_identity, later.reader.channels)]:
        raise HypnodError(
            f"{earlier.name} and {later.name} hold the same channels for the same"
            f" {min(overlap_s, later.reader.duration_s):g} s, so they are not parts of one night"
        )
    return False
