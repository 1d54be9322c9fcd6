"""Blocks of any size to 30 s windows, on a grid that starts at the night's first sample."""

from bisect import bisect
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hypnod.sensors.kinds import KINDS
from hypnod.sensors.labels import preference
from hypnod.sensors.signals import OTHER, Block, Epoch, Samples, Sensor, Window
from hypnod.terms import EPOCH_S

SAME_BEAT_S = 0.1
"""No heart beats twice within this time."""


@dataclass(slots=True)
class SampleCounts:
    """Running totals of the samples that reached no window."""

    late: int = 0
    """Their epoch could no longer be changed."""
    duplicate: int = 0
    """Another sample already had their position."""
    dropped: int = 0
    """Their sensor changed its rate within their epoch."""


@dataclass(slots=True)
class _Track:
    """One sensor's share of the open epochs, by epoch number."""

    sensor: Sensor
    first_number: int
    samples: dict[int, NDArray[np.float32]] = field(default_factory=dict)
    beats_s: dict[int, list[float]] = field(default_factory=dict)
    next_index: int = 0
    at_other_rates: dict[int, Window] = field(default_factory=dict)

    def change_rate(self, number: int, counts: SampleCounts) -> None:
        """A window has one rate, so only those before epoch `number` are kept."""
        for other in [*self.samples, *self.beats_s]:
            window = self._take_own(other)
            if other < number and other not in self.at_other_rates:
                self.at_other_rates[other] = window
            else:
                counts.dropped += count_samples(window.samples)
        self.next_index = 0

    def add_samples(self, block: Block, rate_hz: float, oldest: int, counts: SampleCounts) -> None:
        per_epoch = EPOCH_S * rate_hz
        start = first_index(block.start_s, rate_hz)
        stop = start + len(block.samples)
        index = min(stop, max(start, round(oldest * per_epoch)))
        counts.late += index - start
        while index < stop:
            number = int(index / per_epoch)
            while index >= round((number + 1) * per_epoch):
                number += 1
            end = min(stop, round((number + 1) * per_epoch))
            window = self.samples.get(number)
            if window is None:
                window = self.samples[number] = np.full(round(per_epoch), np.nan, np.float32)
                self.first_number = min(self.first_number, number)
            origin = round(number * per_epoch)
            # Where 30 s are no whole number of samples, an epoch may have one too many.
            target = window[index - origin : end - origin]
            part = block.samples[index - start : index - start + len(target)]
            if index >= self.next_index:
                target[:] = part
            else:
                free = np.isnan(target)
                counts.duplicate += len(free) - int(free.sum())
                target[free] = part[free]
            index = end
        self.next_index = max(self.next_index, stop)

    def add_beats(self, block: Block, oldest: int, counts: SampleCounts) -> None:
        for after_s in block.samples.tolist():
            # Whole microseconds, so that the way a stream is cut leaves no trace.
            number, beat_us = divmod(round((block.start_s + after_s) * 1e6), EPOCH_S * 10**6)
            if number < oldest:
                counts.late += 1
                continue
            self.first_number = min(self.first_number, number)
            beat_s, beats_s = beat_us / 1e6, self.beats_s.setdefault(number, [])
            at = bisect(beats_s, beat_s)
            if any(abs(near - beat_s) < SAME_BEAT_S for near in beats_s[max(at - 1, 0) : at + 1]):
                counts.duplicate += 1
            else:
                beats_s.insert(at, beat_s)

    def take(self, number: int) -> Window:
        return self.at_other_rates.pop(number, self._take_own(number))

    def _take_own(self, number: int) -> Window:
        if self.sensor.rate_hz is None:
            return Window(self.sensor, np.array(self.beats_s.pop(number, []), np.float64))
        samples = self.samples.pop(number, None)
        return empty_window(self.sensor) if samples is None else Window(self.sensor, samples)


class Windower:
    """Signal that is in memory, from a file or a caller, on its way into epochs.

    Times count from the night's start, and the caller says when to close an epoch. `sensors` are
    in every epoch; any other is in those from its first sample on.
    """

    def __init__(self, sensors: Iterable[Sensor] = (), number: int = 0) -> None:
        self.number = number
        """The oldest open epoch."""
        self.counts = SampleCounts()
        self._tracks = {sensor.name: _Track(sensor, number) for sensor in sensors}

    @property
    def end_s(self) -> float:
        """Where the oldest open epoch ends."""
        return (self.number + 1) * EPOCH_S

    def add(self, block: Block) -> None:
        sensor = block.sensor
        track = self._tracks.get(sensor.name)
        number = int((block.start_s + 1e-3) // EPOCH_S)
        if track is None:
            track = self._tracks[sensor.name] = _Track(sensor, number)
        elif track.sensor.rate_hz != sensor.rate_hz:
            track.change_rate(number, self.counts)
        track.sensor = sensor
        if sensor.rate_hz is None:
            track.add_beats(block, self.number, self.counts)
        else:
            track.add_samples(block, sensor.rate_hz, self.number, self.counts)

    def close(self) -> Epoch:
        """The oldest open epoch, with whatever has come for it."""
        number = self.number
        self.number += 1
        tracks = (track for track in self._tracks.values() if track.first_number <= number)
        windows = (track.take(number) for track in tracks)
        return Epoch(number, tuple(sorted(windows, key=window_order)))


def first_index(start_s: float, rate_hz: float) -> int:
    """A block's place on the night's grid of samples."""
    # A signal half a sample off the grid must round the same way in each of its blocks.
    return round(start_s * rate_hz + 1e-3)


def count_samples(samples: Samples) -> int:
    return int(np.isfinite(samples).sum())


def empty_window(sensor: Sensor) -> Window:
    # A long gap is many epochs at once, so these take no memory.
    length = round(EPOCH_S * (sensor.rate_hz or 0))
    return Window(sensor, np.broadcast_to(np.float32(np.nan), length) if length else np.empty(0))


def window_order(window: Window | Block) -> tuple[int, tuple[bool, int, str]]:
    """The order of a file's sensors, whichever was heard first."""
    return [*KINDS, OTHER].index(window.sensor.kind), preference(window.sensor.name)


def whole_epochs(duration_s: float) -> int:
    # A duration is a count divided by a rate, and may fall short by a rounding error.
    return int((duration_s + 1e-6) // EPOCH_S)
