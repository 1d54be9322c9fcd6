"""The figures of breathing, oxygen and the heart. A figure that no sensor measured is left out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Final

import numpy as np
from numpy.typing import NDArray

from hypnod.messages import Episode
from hypnod.reports.draws import Codes, Mask, draw_disturbed
from hypnod.reports.epochs import Measured
from hypnod.reports.figures import Figure, Figures, estimate, minutes_text, unknown
from hypnod.reports.night import Night
from hypnod.reports.sleep import EPOCH_MIN, UNCLEAR, codes_of, count_rows
from hypnod.terms import EPOCH_S, STAGES

DISTURBED: Final = "disturbed_breathing_min_per_h"
DISTURBED_BY_STAGE: Final = "disturbed_breathing_min_per_h_by_stage"
FROM_THE_HEART: Final = "from the heart alone"

_WIDEST_MIN_PER_H = 45
_LEAST_STAGE_EPOCHS = 10
# An oximeter with the usual stated error of 2% RMS has 90% of its readings within this.
_OXIMETER_ERROR_PERCENT = 3
# The limit is just under 4, because a file's scaling shifts whole percentages slightly.
_FOUR_POINTS = 3.9
# If a sensor measured less than this share of the time, its counts state the time measured.
_NEARLY_ALL = 0.9
_NO_BREATHING = "Breathing was measured for less than half of the time"
_NO_OXYGEN = "SpO2 was measured for less than half of the time"
_NOT_BOTH = "Breathing and SpO2 were measured together for less than half of the time"
_NO_HEART = "The heart rate was measured for less than half of the time"
_NO_SLEEP = "No sleep was found while the sensors worked"

_Results = Sequence[Measured | None]
_Counts = NDArray[np.intp]


@dataclass(frozen=True, slots=True)
class _Events:
    """One kind of event, epoch by epoch."""

    counts: _Counts
    watched: Mask
    """For each epoch, whether a sensor was working that could have shown such an event."""
    why_unwatched: str

    @property
    def too_little(self) -> bool:
        return bool(self.watched.mean() < 0.5)

    def found(self) -> Figure:
        count = int(self.counts.sum())
        if self.too_little and not count:
            return unknown(self.why_unwatched)
        measured = f"in the {minutes_text(self.watched.sum() * EPOCH_MIN)} that were measured"
        return Figure(count, remark=measured if self.watched.mean() < _NEARLY_ALL else None)

    def an_hour(self, within: Mask, why_unknown: str | None = None) -> Figure:
        """Events per hour.

        `within` marks the epochs that count: its first row is the night as it is shown, and each
        further row is a draw.

        The range allows for uncertainty about those epochs, and for the Poisson error of the count.
        """
        if why := self.why_unwatched if self.too_little else why_unknown:
            return unknown(why)
        within = within & self.watched
        epochs = count_rows(within)
        if not epochs[0] or not epochs[1:].any():
            return unknown(_NO_SLEEP)
        at = np.flatnonzero(self.counts)
        found = (within[:, at] @ self.counts[at])[epochs > 0]
        hours = epochs[epochs > 0] * EPOCH_MIN / 60
        drawn = np.random.default_rng(0).gamma(found[1:] + 0.5) / hours[1:]
        return estimate(round(float(found[0] / hours[0]), 2), drawn)


def breathing_figures(night: Night, epochs: range, draws: Codes, sleep: Figures) -> Figures:
    """`draws` and `sleep` must cover the same `epochs`."""
    results = [night.results.get(number) for number in epochs]
    # The first row is the night as it is shown, and gives each figure's value.
    codes = np.concatenate([codes_of(night.stages[epochs.start : epochs.stop]), draws])
    figures = _disturbed(results, _in_events(night.events, epochs), codes, sleep)
    figures |= _event_figures(night.events, epochs, results, codes > 0, sleep)
    return figures | _oxygen(results) | _means(results)


def _event_figures(
    events: Sequence[Episode], epochs: range, results: _Results, asleep: Mask, sleep: Figures
) -> Figures:
    def counts(kind: str, least_fall: float = 0) -> _Counts:
        own = (e for e in events if e.kind == kind and (e.fall_percent or 0) >= least_fall)
        starts = (max(int(event.start_s // EPOCH_S), 0) for event in own)
        places = [start - epochs.start for start in starts if start in epochs]
        return np.bincount(places, minlength=len(epochs))

    def of_kind(kind: str, sensor_of: Callable[[Measured], object], why: str) -> _Events:
        watched = np.array([bool(result and sensor_of(result)) for result in results])
        return _Events(found := counts(kind), watched | (found > 0), why)

    pauses = of_kind("breathing_pause", lambda result: result.pause_sensor, _NO_BREATHING)
    hypopnoeas = of_kind("hypopnoea", lambda result: result.hypopnoea_sensor, _NOT_BOTH)
    falls = of_kind("desaturation", lambda result: result.oxygen, _NO_OXYGEN)
    no_sleep = sleep["total_sleep_min"].why_unknown
    figures = {}
    if pauses.watched.any():
        figures["breathing_pauses"] = pauses.found()
        figures["breathing_pauses_per_h_of_sleep"] = pauses.an_hour(asleep, no_sleep)
    if hypopnoeas.watched.any():
        watched = hypopnoeas.watched | ((pauses.counts > 0) & falls.watched)
        both = _Events(pauses.counts + hypopnoeas.counts, watched, _NOT_BOTH)
        figures["hypopnoeas"] = hypopnoeas.found()
        figures["breathing_events_per_h_of_sleep"] = both.an_hour(asleep, no_sleep)
    if falls.watched.any():
        deep_falls = replace(falls, counts=counts("desaturation", _FOUR_POINTS))
        figures["desaturations"] = falls.found()
        for key, each in (("desaturations", falls), ("desaturations_4", deep_falls)):
            figures[f"{key}_per_h_of_sleep"] = each.an_hour(asleep, no_sleep)
            figures[f"{key}_per_h"] = each.an_hour(np.ones_like(asleep))
    return figures


def _in_events(events: Sequence[Episode], epochs: range) -> Mask:
    """The epochs that hold the middle of a pause or a hypopnoea, or at least 10 s of one."""
    marked = np.zeros(len(epochs), bool)
    for event in (event for event in events if event.kind != "desaturation"):
        margin_s = min(EPOCH_S / 3, event.duration_s / 2)
        edges_s = event.start_s + margin_s, event.start_s + event.duration_s - margin_s
        first, last = (int(edge_s // EPOCH_S) - epochs.start for edge_s in edges_s)
        marked[max(first, 0) : max(last + 1, 0)] = True
    return marked


def _disturbed(results: _Results, in_events: Mask, codes: Codes, sleep: Figures) -> Figures:
    """An epoch is disturbed if an event was found in it, or `p_apnoea` says so."""
    chances = np.array([result and result.p_apnoea for result in results], float)
    chances[in_events] = 1
    known = ~np.isnan(chances)
    if not known.any():
        return {}
    by_stage = [f"{DISTURBED_BY_STAGE}.{stage}" for stage in STAGES]
    if known.mean() < 0.5:
        return dict.fromkeys([DISTURBED, *by_stage], unknown(_NO_BREATHING))
    disturbed = np.ascontiguousarray(draw_disturbed(chances))
    breathed = np.array([bool(result and result.pause_sensor) for result in results])
    remark = FROM_THE_HEART if breathed[known].mean() < 0.5 else None

    def an_hour(within: Mask) -> Figure:
        epochs = count_rows(within[1:])
        drawn = 60 * count_rows(disturbed & within[1:]) / epochs.clip(1)
        value = round(60 * float(np.mean(chances[within[0]] >= 0.5)), 2)
        step = max(60 / np.count_nonzero(within[0]), 0.1)
        figure = estimate(value, drawn[epochs > 0] if epochs.any() else drawn, step, 60)
        if figure.width > _WIDEST_MIN_PER_H:
            return unknown(UNCLEAR)
        return replace(figure, remark=remark)

    figures = {DISTURBED: an_hour(np.broadcast_to(known, codes.shape))}
    for code, (stage, key) in enumerate(zip(STAGES, by_stage, strict=True)):
        if why := sleep[f"stage_min.{stage}"].why_unknown:
            figures[key] = unknown(why)
            continue
        within = known & (codes == code)
        enough = np.count_nonzero(within[0]) >= _LEAST_STAGE_EPOCHS
        figures[key] = an_hour(within) if enough else Figure(None)
    return figures


def _oxygen(results: _Results) -> Figures:
    """The time under 90% is what the oximeter read, so it has no range."""
    measured = [result.oxygen for result in results if result and result.oxygen]
    if not measured:
        return {}
    measured_min = sum(oxygen.measured_s for oxygen in measured) / 60
    share = measured_min / (len(results) * EPOCH_MIN)
    if share < 0.5:
        return dict.fromkeys(("lowest_spo2_percent", "spo2_under_90_min"), unknown(_NO_OXYGEN))
    remark = (
        f"in the {minutes_text(measured_min)} that were measured" if share < _NEARLY_ALL else None
    )
    lowest, error = round(min(o.lowest_percent for o in measured), 1), _OXIMETER_ERROR_PERCENT
    under_min = round(sum(oxygen.under_90_s for oxygen in measured) / 60, 2)
    return {
        "lowest_spo2_percent": Figure(lowest, (round(lowest - error, 1), min(lowest + error, 100))),
        "spo2_under_90_min": Figure(under_min, remark=remark),
    }


def _means(results: _Results) -> Figures:
    figures = {}
    for vital, why in (
        ("spo2_percent", _NO_OXYGEN),
        ("heart_rate_bpm", _NO_HEART),
        ("breath_rate_per_min", _NO_BREATHING),
    ):
        each = (getattr(result.vitals, vital) for result in results if result)
        if values := [value for value in each if value is not None]:
            enough = len(values) >= len(results) / 2
            figures[f"mean_{vital}"] = Figure(round(fmean(values), 1)) if enough else unknown(why)
    return figures
