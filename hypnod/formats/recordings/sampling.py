"""From the times at which samples or beats arrived to their rate and their places.

A device samples at an even rate, but its stamps are times of arrival: packets share a stamp, come
late, and are lost. So samples are placed by counting, and the stamps only show what was lost. A
stamp's lag is its time minus the time counted up to it. The lag of a late packet disappears when
the next ones catch up, so only a lag that lasts to the end of the recording is a loss.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hypnod.errors import HypnodError
from hypnod.formats.limits import MAX_CHANNELS, MAX_RATE_HZ, check_claim, check_duration
from hypnod.formats.recordings.reader import READ_SAMPLES, Channel, Reader, Stretch, gap_notes
from hypnod.sensors.signals import Floats, Samples

Counts = NDArray[np.int64]

_USUAL_HZ = (
    *(0.1, 0.2, 0.25, 0.5, 1, 2, 4, 5, 8, 10, 16, 20, 25, 32, 50, 55, 64, 100, 125, 128, 130, 135),
    *(176, 200, 220, 250, 256, 500, 512, 1000, 1024, 2000, 2048),
)
# Bluetooth devices send about once a second. A longer loss is a break in the recording.
_GAP_S = 1.5
_LEAST_CREEP_S = 0.25
_MOST_JITTER_S = 5
_MOST_COUNTED_PACKETS = 20
_RUN = 32
# A device's clock is within this share of its nominal rate.
_DRIFT = 0.002
# A nominal rate is kept unless it would be out by more than this at the end of the recording.
_TOLERATED_S = 2
_WINDOW_S = 10


@dataclass(frozen=True)
class Sampling:
    rate_hz: float
    places: Counts
    """Each row's number among the samples that the device took."""
    late_s: float = 0
    """How long after its stamp the first row was taken, where stamps are whole seconds or more."""


def sampling_of(stamps_s: Floats, counted: Counts, nominal_hz: Sequence[float]) -> Sampling:
    """`counted` numbers the rows. `nominal_hz` are the device's possible rates, lowest first."""
    check_duration(np.ptp(stamps_s))
    stamps_s = _least_from_here(stamps_s).round(9)
    # A packet is the rows that share a stamp. These are the last rows of each.
    ends = np.flatnonzero(np.diff(stamps_s, append=np.inf))
    if len(ends) < 3:
        if len(nominal_hz) != 1:
            raise HypnodError("has too few different time stamps to tell its sampling rate")
        return Sampling(nominal_hz[0], counted)
    times_s, counts = stamps_s[ends], counted[ends].astype(np.float64)
    # The first and the last packet may be incomplete.
    size = float(np.median(np.diff(counts)))
    counts[-1] = max(counts[-1], counts[-2] + size)
    rate_hz, true_hz = _rates_hz(times_s, counts, nominal_hz)
    check_claim("Hz", rate_hz, MAX_RATE_HZ)
    lost = np.round(lost_before_s(counts / true_hz, times_s, _LEAST_CREEP_S) * true_hz).astype(
        np.int64
    )
    if abs(true_hz / rate_hz - 1) * counts[-1] / rate_hz > _TOLERATED_S:
        rate_hz = round(true_hz, 3)
    late_s = max(size - counts[0] - 1, 0) / rate_hz if size > max(0.9 * rate_hz, 1) else 0
    return Sampling(rate_hz, counted + np.repeat(lost, np.diff(ends, prepend=-1)), late_s)


def _rates_hz(times_s: Floats, counts: Floats, nominal_hz: Sequence[float]) -> tuple[float, float]:
    """The rate that the device is meant to have, and the rate that it has by the stamps' clock."""
    span_s = times_s[-1] - times_s[0]
    mean_hz = _mean_rate_hz(times_s, counts)
    even_hz = _even_rate_hz(times_s, counts)
    # The mean is as uncertain as the stamps at its two ends are.
    doubt = 0.01 + max(0.2, float(np.median(np.diff(times_s)))) / span_s
    # Rows in bursts of a fixed pace look even too, at an absurd rate.
    if even_hz and even_hz < 2 * mean_hz:
        measured_hz, tolerance = even_hz, _DRIFT + 0.05 / span_s
    else:
        even_hz, measured_hz, tolerance = None, mean_hz, doubt
    nearest = min(nominal_hz or _USUAL_HZ, key=lambda hz: abs(measured_hz / hz - 1))
    if abs(measured_hz / nearest - 1) < tolerance:
        drifts = even_hz or abs(measured_hz / nearest - 1) < _DRIFT
        return nearest, measured_hz if drifts else nearest
    # Losses can only lower the mean rate, so the device's rate is the next one above it.
    above = next((hz for hz in nominal_hz if 0.6 < mean_hz / hz < 1 + doubt), None)
    if above:
        return above, mean_hz if abs(mean_hz / above - 1) < _DRIFT else above
    return float(f"{measured_hz:.5g}"), measured_hz


def _mean_rate_hz(times_s: Floats, counts: Floats) -> float:
    """The rate at which rows came, without the stretches that hold a gap or a long delay."""
    window_s = max(_WINDOW_S, 10 * float(np.median(np.diff(times_s))))
    windows = (times_s - times_s[0]) // window_s
    edges = np.union1d(np.flatnonzero(np.diff(windows, prepend=-1)), [len(times_s) - 1])
    rows, spans_s = np.diff(counts[edges]), np.diff(times_s[edges])
    middle_hz = np.quantile(rows / spans_s, 0.5, method="inverted_cdf", weights=rows)
    usual = np.abs(rows / spans_s / middle_hz - 1) < 0.1
    return float(rows[usual].sum() / spans_s[usual].sum())


def _even_rate_hz(times_s: Floats, counts: Floats) -> float | None:
    """The rate between the losses. It is None if packets come early, as they do after a delay."""
    rows, steps_s = np.diff(counts), np.diff(times_s)
    half_step_s = 0.51 * np.median(steps_s)
    excess_s = steps_s - rows * np.median(steps_s / rows)
    on_time = np.abs(excess_s) <= half_step_s
    early_s = -excess_s[excess_s < -half_step_s].sum()
    if early_s > 1e-3 * steps_s[on_time].sum() or not on_time.any():
        return None
    rough_hz = rows[on_time].sum() / steps_s[on_time].sum()
    # With the lost packets counted in, the stamps' rounding errors cancel from step to step.
    size = np.median(rows)
    lost = np.round((steps_s * rough_hz - rows) / size)
    counted = lost <= _MOST_COUNTED_PACKETS
    return float((rows + lost * size)[counted].sum() / steps_s[counted].sum())


def lost_before_s(counted_s: Floats, stamps_s: Floats, least_creep_s: float = _GAP_S) -> Floats:
    """For each stamp, how much signal was lost before it.

    A step in the lasting lag is a loss where it exceeds the stamps' jitter. Smaller steps add up,
    and count once they reach `least_creep_s`.
    """
    lag_s = stamps_s - counted_s
    lasting_s = _least_from_here(lag_s)
    steps_s = np.diff(stamps_s)
    usual_s = float(np.median(steps_s[steps_s > 0])) if np.any(steps_s > 0) else 0
    # Jitter is measured within short runs of stamps, so that a clock's drift is no part of it.
    runs_s = np.pad(lag_s, (0, -len(lag_s) % _RUN), "edge").reshape(-1, _RUN)
    jitter_s = float(np.quantile(runs_s - _least_from_here(runs_s), 0.99))
    least_s = min(usual_s / 3 + 2 * jitter_s, max(_MOST_JITTER_S, 1.25 * usual_s))
    rises_s = np.diff(lasting_s, prepend=lasting_s[0])
    is_loss = rises_s >= least_s
    creep_s = np.where(is_loss, 0, rises_s).cumsum()
    creep_s -= np.maximum.accumulate(np.where(is_loss, creep_s, 0))
    is_loss |= np.diff(creep_s // max(least_s, least_creep_s), prepend=0) > 0
    return np.maximum.accumulate(np.where(is_loss, lasting_s - lasting_s[0], 0))


def _least_from_here(values: Floats) -> Floats:
    """For each value, the least of it and those after it in its row."""
    return np.minimum.accumulate(values[..., ::-1], axis=-1)[..., ::-1]


class SampledReader(Reader):
    """Rows of samples, one column for each channel, with their places."""

    def __init__(self, samples: Samples, sampling: Sampling, channels: Sequence[Channel]) -> None:
        check_claim("channels", len(channels), MAX_CHANNELS)
        check_claim("Hz", sampling.rate_hz, MAX_RATE_HZ)
        self._samples, self._places, self._rate_hz = samples, sampling.places, sampling.rate_hz
        self.channels = channels
        self.duration_s = float(self._places[-1] + 1) / self._rate_hz
        check_duration(self.duration_s)
        lost_s = (np.diff(self._places) - 1) / self._rate_hz
        self.notes = gap_notes(round(lost_s[lost_s >= _GAP_S].sum(), 2))
        if short_s := lost_s[lost_s < _GAP_S].sum():
            self.notes.append(
                f"{short_s:.3g} s of samples ({100 * short_s / self.duration_s:.2g}%) were lost in"
                f" short runs, if the device sampled at {self._rate_hz:g} Hz, and stay gaps"
            )

    def stretches(self, numbers: Sequence[int], start_s: float) -> Iterator[Stretch]:
        step = READ_SAMPLES // self._samples.shape[1]
        row = int(np.searchsorted(self._places, int(start_s * self._rate_hz)))
        while row < len(self._places):
            first = int(self._places[row])
            end = int(np.searchsorted(self._places, first + step))
            places = self._places[row:end] - first
            samples = np.full((len(numbers), places[-1] + 1), np.nan)
            samples[:, places] = self._samples[row:end, numbers].T
            span_s = first / self._rate_hz, (first + samples.shape[1]) / self._rate_hz
            yield Stretch(*span_s, dict(zip(numbers, samples, strict=True)))
            row = end


class IntervalReader(Reader):
    """Beats from the intervals between them. Time 0 is the beat that opens the first interval."""

    def __init__(self, intervals: Floats, stamps_s: Floats | None) -> None:
        """`intervals` are in seconds or in milliseconds, which their size tells apart."""
        intervals_s = intervals / 1000 if np.median(intervals) > 10 else intervals
        ends_s = intervals_s.cumsum()
        lost_s = np.zeros(1) if stamps_s is None else lost_before_s(ends_s, stamps_s)
        self._beats_s = np.r_[0, ends_s + lost_s]
        self.first_interval_s = float(intervals_s[0])
        self.channels = [Channel("beats", "s", None)]
        self.duration_s = float(self._beats_s[-1])
        check_duration(self.duration_s)
        self.notes = gap_notes(round(float(lost_s[-1]), 2))

    def stretches(self, numbers: Sequence[int], start_s: float) -> Iterator[Stretch]:
        yield Stretch(0.0, self.duration_s, {0: self._beats_s})
