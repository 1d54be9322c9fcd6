"""What the last few seconds of a sensor show, so that a change is named before its epoch ends.

This is for whoever attaches a lead. Staging goes by the quality check of whole epochs alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

import numpy as np
from scipy.ndimage import uniform_filter1d

from hypnod.sensors.kinds import KINDS
from hypnod.sensors.quality import check
from hypnod.sensors.signals import Floats, Sensor, Window
from hypnod.terms import EPOCH_S, SensorState

HISTORY_S: Final = 90
"""How much signal `glance` can use. It holds the last epoch, and what was usual before it."""
WINDOW_S: Final = 3
"""Long enough to hold a slow heartbeat, or half of a slow breath."""
FLAT_SHARE: Final = 0.04
"""A signal without a unit is flat below this share of its usual height."""

# The faults that a few seconds show as well as a whole epoch does.
_PLAIN_FAULTS: Final = ("missing", "flat", "railed", "mains", "noise")
# A wave slower than this is judged by its shape, since the quality check needs many of them.
_SLOW_KINDS: Final = ("resp",)
_SMOOTHING_S: Final = 0.4
_AUDIBLE_SHARE: Final = 0.25
# The kurtosis of noise is 3.
_SPIKY: Final = 8


@dataclass(frozen=True, slots=True)
class Glance:
    fault: SensorState | None = None
    """What is plainly wrong with the last seconds."""
    mended_s: float | None = None
    """For how long the signal has looked good, if it has visibly recovered from a fault."""
    is_doubtful: bool = False
    """Whether a lead does not look good, although no fault can be named."""


def glance(sensor: Sensor, samples: Floats, *, failed: bool) -> Glance:
    """`samples` end now, with NaN in gaps. `failed` says that the last epoch failed its check.

    Seconds that look good do not overrule that check, which sees faults that they cannot show.
    They count only if they follow seconds that looked bad.
    """
    if sensor.rate_hz is None:
        return Glance()
    length = max(1, round(WINDOW_S * sensor.rate_hz))
    count = len(samples) // length
    if not count:
        return Glance()
    windows = samples[len(samples) - count * length :].reshape(count, length)[::-1]
    judge = _judge_of(sensor, windows)
    newest = judge(windows[0])
    if newest in _PLAIN_FAULTS:
        return Glance(fault=newest)
    if failed and newest == "ok":
        for age, window in enumerate(windows[1 : 2 * EPOCH_S // WINDOW_S + 1], start=1):
            if judge(window) not in ("ok", "missing") and _is_run(judge, windows[age + 1 :]):
                return Glance(mended_s=age * length / sensor.rate_hz)
    # A pulse or a breath may be too slow for one window to look good.
    return Glance(is_doubtful=newest is None and bool(KINDS[sensor.kind].unit))


def height(samples: Floats) -> float:
    known = samples[~np.isnan(samples)]
    return float(np.ptp(known)) if len(known) else 0.0


Judge = Callable[[Floats], SensorState | None]
"""Gives a window's state, or None where it does not look good and the cause cannot be told."""


def _is_run(judge: Judge, earlier: Floats) -> bool:
    """Whether the previous window was bad too. A single one may be a pop of a loose lead."""
    return len(earlier) > 0 and judge(earlier[0]) != "ok"


def _judge_of(sensor: Sensor, windows: Floats) -> Judge:
    kind, rate_hz = KINDS[sensor.kind], sensor.rate_hz or 1
    usual = 0.0
    if not kind.unit:
        heights = [height(window) for window in windows if _is_wave(window, rate_hz)]
        usual = float(np.quantile(heights, 0.5, method="lower")) if heights else 0.0
        # The newest window counts by itself, because all the others may be of a dead sensor.
        if _is_wave(windows[0], rate_hz):
            usual = max(usual, heights[0])

    def judge(window: Floats) -> SensorState | None:
        # Coarse time stamps leave holes here that the epoch does not have.
        known = window[~np.isnan(window)]
        if 2 * len(known) < len(window):
            return None if len(known) else "missing"
        if sensor.kind in _SLOW_KINDS:
            return _judge_slow_wave(known, sensor, usual)
        if height(known) < FLAT_SHARE * usual:
            return "flat"
        return _judge_mirrored(known, sensor)

    return judge


def _judge_mirrored(samples: Floats, sensor: Sensor) -> SensorState | None:
    """The quality check, on a few seconds that are mirrored to an epoch's length."""
    length = round(EPOCH_S * (sensor.rate_hz or 1))
    window = np.pad(samples, (length, 0), mode="symmetric")[-length:]
    (checked,) = check([Window(sensor, window)])
    # The seams of the mirrored copies can spoil a rhythm whose beats stand out plainly.
    has_beats = KINDS[sensor.kind].check_beats and checked.state in ("noise", "no_beats")
    if has_beats and _kurtosis(np.diff(samples)) > _SPIKY:
        return "ok"
    if checked.state == "ok" or checked.state in _PLAIN_FAULTS:
        return checked.state
    if height(samples) < FLAT_SHARE * KINDS[sensor.kind].finest_scale:
        return "flat"
    return "noise" if _is_hiss(samples, sensor.rate_hz or 1, smoothing_s=0.1) else None


def _judge_slow_wave(samples: Floats, sensor: Sensor, usual: float) -> SensorState | None:
    if len(samples) < 2 * WINDOW_S:
        return None
    size = height(samples)
    if size <= FLAT_SHARE * usual:
        at_rail = sensor.rails and not min(sensor.rails) < samples[-1] < max(sensor.rails)
        return "railed" if at_rail else "flat"
    if _is_clipped(samples) and size > 2 * usual:
        return "railed"
    if not _is_hiss(samples, sensor.rate_hz or 1):
        return "ok"
    # With no breathing to compare it with, hiss may be loud noise or a quiet amplifier.
    return "noise" if usual and size > _AUDIBLE_SHARE * usual else None


def _kurtosis(samples: Floats) -> float:
    power = (samples - samples.mean()) ** 2
    return float(np.mean(power**2) / (np.mean(power) ** 2 + 1e-300))


def _is_wave(samples: Floats, rate_hz: float) -> bool:
    known = samples[~np.isnan(samples)]
    return len(known) > 0 and not _is_clipped(known) and not _is_hiss(known, rate_hz)


def _is_clipped(samples: Floats) -> bool:
    """Whether nearly all of the samples rest at their two extremes."""
    return bool(np.isin(samples, (samples.min(), samples.max())).mean() > 0.85)


def _is_hiss(samples: Floats, rate_hz: float, smoothing_s: float = _SMOOTHING_S) -> bool:
    """Whether smoothing takes away most of the signal."""
    if len(samples) < 2 * WINDOW_S:
        return False
    smooth = uniform_filter1d(samples, max(3, round(smoothing_s * rate_hz)))
    return bool(np.var(samples - smooth) > 0.6 * np.var(samples))
