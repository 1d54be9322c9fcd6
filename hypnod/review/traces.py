"""A night's channels, a page at a time, ready to draw. Only that page is read."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final

import numpy as np
from numpy.typing import NDArray

from hypnod.errors import HypnodError
from hypnod.formats.recordings import Recording, read_header
from hypnod.reports.night import Night
from hypnod.sensors.display import Display, display_of, filtered, place_of, settling_s
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.signals import OTHER, Block, Floats, Sensor
from hypnod.sensors.units import microvolts_in
from hypnod.store.nights import recording_path
from hypnod.terms import EPOCH_S

Points = NDArray[np.float32]
_Key = tuple[str, float | None]

_SAMPLED_EPOCHS: Final = 12
_BEATS_HZ: Final = 4
_LONGEST_INTERVAL_S: Final = 3


@dataclass(frozen=True, slots=True)
class Lane:
    """One channel as the screen draws it. Its scale is the same on every page of the night."""

    name: str
    display: Display
    unit: str
    bar: float | None
    """In the unit. Where there is one, the trace is centred and the bar sets its scale."""
    span: tuple[float, float]
    """Otherwise these values are at the bottom and the top of the lane."""


def recordings_of(night: Night) -> dict[int, Recording]:
    """By the epoch at which each begins."""
    if night.recording is not None:
        return {0: night.recording}
    paths = {
        part.first_epoch: recording_path(night.state_dir, part.id)
        for part in night.parts
        if night.state_dir
    }
    if found := {first: read_header(path) for first, path in paths.items() if path.is_file()}:
        return found
    raise HypnodError(
        f"the night {night.name} was not recorded, so it has no signals to show. To record the"
        " next, set `record: true` in the daemon's configuration, at the top or for its bed"
    )


class Traces:
    """`recordings` are by the epoch at which each begins: a stored night may have several."""

    def __init__(self, recordings: Mapping[int, Recording], epochs: int) -> None:
        self._recordings = recordings
        self._epochs = epochs
        every = {
            _key(derivation.sensor): derivation.sensor
            for recording in recordings.values()
            for derivation in (*recording.montage.derivations, *recording.montage.others)
        }
        self._sensors = sorted(every.values(), key=place_of)
        self._displays = {sensor: display_of(sensor) for sensor in self._sensors}

    @cached_property
    def lanes(self) -> list[Lane]:
        sampled = np.unique(np.linspace(0, self._epochs - 1, _SAMPLED_EPOCHS).astype(int))
        pages = [self.page(epoch * EPOCH_S, EPOCH_S, columns=600) for epoch in sampled.tolist()]
        return list(map(self._lane, self._sensors, zip(*pages, strict=True)))

    def page(
        self, start_s: float, length_s: float, columns: int, *, notch: bool = False
    ) -> list[Points]:
        """For each lane, at most two points a column, spread evenly over the page. NaN is a gap."""
        margin_s = max(_LONGEST_INTERVAL_S, *map(settling_s, self._displays.values()))
        blocks: dict[_Key, list[Block]] = {_key(sensor): [] for sensor in self._sensors}
        for block in self._blocks(start_s - margin_s, start_s + length_s + margin_s):
            blocks[_key(block.sensor)].append(block)
        page = []
        for sensor, own in zip(self._sensors, blocks.values(), strict=True):
            if sensor.rate_hz is None:
                samples = _heart_rate(own, start_s, length_s)
            else:
                samples = self._waveform(sensor, sensor.rate_hz, own, start_s, length_s, notch)
            page.append(_extremes(samples, columns).astype(np.float32))
        return page

    def _blocks(self, from_s: float, to_s: float) -> Iterator[Block]:
        for first_epoch, recording in self._recordings.items():
            offset_s = first_epoch * EPOCH_S
            begin_s, end_s = max(from_s - offset_s, 0), min(to_s - offset_s, recording.duration_s)
            if begin_s >= end_s:
                continue
            # With a first chunk that ends where the page does, the blocks are as few as can be.
            for block in recording.blocks(end_s, begin_s, [*KINDS, OTHER]):
                if block.start_s >= end_s:
                    break
                yield replace(block, start_s=block.start_s + offset_s)

    def _waveform(
        self,
        sensor: Sensor,
        rate_hz: float,
        blocks: Sequence[Block],
        start_s: float,
        length_s: float,
        notch: bool,
    ) -> Floats:
        display = self._displays[sensor]
        margin, count = math.ceil(settling_s(display) * rate_hz), math.ceil(length_s * rate_hz)
        samples = np.full(count + 2 * margin, np.nan)
        for block in blocks:
            at = round((block.start_s - start_s) * rate_hz) + margin
            part = block.samples[max(-at, 0) : max(len(samples) - at, 0)]
            samples[max(at, 0) :][: len(part)] = part
        samples = filtered(samples, rate_hz, display, notch=notch)[margin : margin + count]
        return samples * (self._microvolts(sensor) or 1)

    def _microvolts(self, sensor: Sensor) -> float | None:
        """How many µV make the sensor's unit, if it is drawn at a fixed scale in µV."""
        return microvolts_in(_unit(sensor)) if self._displays[sensor].bar_uv else None

    def _lane(self, sensor: Sensor, pages: Sequence[Points]) -> Lane:
        display = self._displays[sensor]
        if self._microvolts(sensor):
            return Lane(sensor.name, display, "µV", display.bar_uv, (0, 0))
        return Lane(sensor.name, display, _unit(sensor), None, display.span or _usual_span(pages))


def _key(sensor: Sensor) -> _Key:
    """One channel has one lane, though its range may differ from recording to recording."""
    return sensor.name, sensor.rate_hz


def _unit(sensor: Sensor) -> str:
    if sensor.rate_hz is None:
        return "bpm"
    return KINDS[sensor.kind].unit if sensor.kind in KINDS else sensor.unit


def _usual_span(pages: Sequence[Points]) -> tuple[float, float]:
    """A scale that fits most of the sampled pages.

    Pages on which the sensor was off are ignored.
    """
    known = [finite for page in pages if len(finite := page[np.isfinite(page)])]
    if not known:
        return -1, 1
    lows, highs = np.transpose([np.percentile(page, [1, 99]) for page in known])
    low, high = float(np.percentile(lows, 25)), float(np.percentile(highs, 75))
    room = 0.15 * (high - low) or float(highs.max() - lows.min()) or 1
    return low - room, high + room


def _heart_rate(blocks: Sequence[Block], start_s: float, length_s: float) -> Floats:
    """A sensor that gives only beat times is drawn as the rate from each beat to the next."""
    beats_s = np.concatenate([[-np.inf], *(b.start_s + b.samples for b in blocks), [np.inf]])
    times_s = start_s + np.arange(length_s * _BEATS_HZ) / _BEATS_HZ
    intervals_s = np.diff(beats_s)[np.searchsorted(beats_s, times_s, "right") - 1]
    return np.where(intervals_s < _LONGEST_INTERVAL_S, 60 / intervals_s, np.nan)


def _extremes(samples: Floats, columns: int) -> Floats:
    """Each column's lowest and highest sample, in the order of its slope, so no peak is lost."""
    if len(samples) <= 2 * columns:
        return samples
    edges = np.arange(columns + 1) * len(samples) // columns
    low, high = np.fmin.reduceat(samples, edges[:-1]), np.fmax.reduceat(samples, edges[:-1])
    rising = samples[edges[1:] - 1] >= samples[edges[:-1]]
    return np.where(rising, [low, high], [high, low]).T.ravel()
