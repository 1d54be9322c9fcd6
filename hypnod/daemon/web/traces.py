"""The last seconds of a bed's sensors, read back from its signal for whoever is looking."""

from collections.abc import Callable, Mapping
from typing import Any, Final, Literal

import numpy as np

from hypnod.daemon.web.bed import BedView
from hypnod.daemon.web.facts import Heard
from hypnod.daemon.web.glance import FLAT_SHARE, HISTORY_S, WINDOW_S, Glance, glance, height
from hypnod.sensors.display import display_of, filtered, settling_s
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.signals import Block, Floats, Sensor

COLUMNS: Final = 500
WATCHED_S: Final = 3.0
"""A bed counts as being on someone's screen for this long after each request for it."""
GLANCE_EVERY_S: Final = 0.4
UNWATCHED_EVERY_S: Final = 3.0

ReadLast = Callable[[str, float], Block | None]
"""Gives a sensor's newest seconds by position: samples with NaN in gaps, or a strap's beats."""
Filters = Literal["none", "usual", "notch"]
"""`usual` is the AASM's routine setting for the kind, and `notch` also takes out mains hum."""


class LiveTraces:
    def __init__(self, read_last: ReadLast) -> None:
        self._read_last = read_last
        self._watched_s = self._glanced_s = 0.0
        self._glances: dict[str, Glance] = {}

    def watch(self, now_s: float) -> None:
        self._watched_s = now_s

    def glances(self, bed: BedView, now_s: float, *, at_failing: bool) -> Mapping[str, Glance]:
        """Check the last seconds of all sensors of a watched bed, or else of the failing ones."""
        failing = bed.facts.failing
        is_watched = abs(now_s - self._watched_s) < WATCHED_S
        if not (is_watched or (failing and at_failing)):
            return {}
        if abs(now_s - self._glanced_s) >= (GLANCE_EVERY_S if is_watched else UNWATCHED_EVERY_S):
            self._glanced_s = now_s
            self._glances = {
                name: self._glance(name, heard, now_s, failed=name in failing)
                for name, heard in bed.facts.sending(now_s).items()
                if is_watched or name in failing
            }
        return self._glances

    def describe(self, name: str, heard: Heard, filters: Filters, *, flat: bool) -> dict[str, Any]:
        """A sensor's trace, as the API gives it. One that is `flat` is drawn so."""
        kind = KINDS[heard.kind]
        settle_s = 0 if filters == "none" else settling_s(display_of(Sensor(name, kind.name, 100)))
        block = self._read_last(name, kind.trace_s + settle_s)
        described = {
            "name": name,
            "view": kind.view or kind.name,
            "kind": kind.name,
            "rate_hz": block and block.sensor.rate_hz,
            "span_s": kind.trace_s,
            "heard_at": heard.at_s,
        }
        if block and block.sensor.rate_hz:
            return described | _envelope(block, block.sensor.rate_hz, filters, flat)
        return described | {"beats_s": _beats_s(block, kind.trace_s) if block else []}

    def _glance(self, name: str, heard: Heard, now_s: float, *, failed: bool) -> Glance:
        needs_history = failed or not KINDS[heard.kind].unit
        block = self._read_last(name, HISTORY_S if needs_history else WINDOW_S + 1)
        # What lies before a sensor's first blocks is not a fault of its signal.
        if block is None or now_s - heard.flowing_since_s + heard.block_s < WINDOW_S:
            return Glance()
        return glance(block.sensor, np.asarray(block.samples, np.float64), failed=failed)


def _envelope(block: Block, rate_hz: float, filters: Filters, flat: bool) -> dict[str, Any]:
    """Each column's lowest and highest sample, so that no heartbeat is thinned away."""
    kind, display = KINDS[block.sensor.kind], display_of(block.sensor)
    samples = np.asarray(block.samples, np.float64)
    is_filtered = filters != "none" and display.high_pass_hz is not None
    if is_filtered:
        samples = filtered(_without_trend(samples), rate_hz, display, notch=filters == "notch")
    wanted = max(1, round(kind.trace_s * rate_hz))
    samples = _last(samples, wanted)
    hiss = height(samples[-max(1, round(WINDOW_S * rate_hz)) :]) if flat else 0.0
    columns = min(COLUMNS, wanted)
    edges = np.arange(columns) * wanted // columns
    return {
        "unit": kind.unit.replace("u", "µ"),
        "scale": max(height(samples), kind.finest_scale, hiss / FLAT_SHARE),
        "bar": display.bar_uv and display.bar_uv / (1000 if kind.unit == "mV" else 1),
        "range": display.span,
        "negative_up": display.negative_up,
        "band_hz": [display.high_pass_hz, display.low_pass_hz] if is_filtered else None,
        "low": np.fmin.reduceat(samples, edges).tolist(),
        "high": np.fmax.reduceat(samples, edges).tolist(),
    }


def _without_trend(samples: Floats) -> Floats:
    """The filter sees nothing past the newest sample, so a drift would bend the trace's end."""
    places = np.arange(len(samples))
    known = ~np.isnan(samples)
    if known.sum() < 2:
        return samples
    level: Floats = samples - np.polyval(np.polyfit(places[known], samples[known], 1), places)
    return level


def _last(samples: Floats, count: int) -> Floats:
    return np.pad(samples, (max(count - len(samples), 0), 0), constant_values=np.nan)[-count:]


def _beats_s(block: Block, span_s: float) -> list[float]:
    """The last beat is at the right edge."""
    times_s = np.asarray(block.samples, np.float64)
    times_s = np.unique(np.round(times_s - times_s.max(initial=0) + span_s, 2))
    beats_s: list[float] = times_s[times_s >= 0].tolist()
    return beats_s
