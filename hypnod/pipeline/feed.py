"""Samples without time stamps, from any number of sensors in turn, to closed epochs.

There is no clock. The current time is that of the latest sample of any sensor.
"""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Final

import numpy as np
from numpy.typing import ArrayLike

from hypnod.errors import HypnodError
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.labels import kind_of, matches, meaning_of, setting_for
from hypnod.sensors.signals import Block, Epoch, Floats, Sensor
from hypnod.sensors.units import microvolts_in, rules_out, unit_factor
from hypnod.sensors.windowing import Windower, whole_epochs
from hypnod.terms import EPOCH_S

WAIT_S: Final = 60.0
MAX_RATE_HZ: Final = 100_000
MAX_GAP_S: Final = 24 * 3600

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Stream:
    end_s: float
    longest_s: float = 0.0
    """The length of its longest block."""
    pushed_s: dict[str, float] = field(default_factory=dict)
    """How much each other sensor has pushed since this one last did."""
    stopped: bool = False


@dataclass(frozen=True, slots=True)
class _Channel:
    """What a block's name, rate and unit mean."""

    sensor: Sensor
    unit: str
    factor: float


class Feed:
    def __init__(self, sensors: Mapping[str, str], wait_s: float, first_epoch: int) -> None:
        self._sensors, self._wait_s = sensors, wait_s
        self._windower = Windower(number=first_epoch)
        self._begin_s = self._now_s = float(first_epoch * EPOCH_S)
        self._first_round = True
        self._streams: dict[str, _Stream] = {}
        self._channels: dict[str, _Channel] = {}
        self._expected = {
            name: _Stream(self._begin_s) for name, kind in sensors.items() if kind != "none"
        }

    def push(
        self, name: str, samples: ArrayLike, rate_hz: float, unit: str, start_s: float | None
    ) -> list[Epoch]:
        """The epochs that a block completes. A block that is refused changes nothing."""
        if not isinstance(name, str):
            raise HypnodError("a block begins with its sensor's name, such as 'C3-A2'")
        if (channel := self._channel(name, rate_hz, unit)) is None:
            return []
        sensor, values = channel.sensor, _numbers(name, samples) * channel.factor
        if start_s is not None and not 0 <= start_s <= self._now_s + MAX_GAP_S:
            raise HypnodError(
                f"{name}: start_s is {start_s:g}. It counts seconds from the night's first sample,"
                f" and may be up to {MAX_GAP_S} s after the latest"
            )
        if not len(values):
            return []
        length_s = len(values) / rate_hz
        stream = self._stream(name)
        if stream.stopped and start_s is None:
            stream.end_s = self._place_late(name, stream.end_s, length_s)
        # The block is placed on the sensor's own grid, so that rounding errors do not add up.
        first = round((stream.end_s if start_s is None else start_s) * rate_hz)
        late = self._windower.counts.late
        self._windower.add(Block(sensor, first / rate_hz, values))
        if late_s := (self._windower.counts.late - late) // rate_hz:
            text = "%s: %d s came after their epochs' results. Sensors in `sensors` are waited for"
            log.warning(text, name, late_s)
        stream.end_s = max(stream.end_s, (first + len(values)) / rate_hz)
        stream.longest_s = max(stream.longest_s, length_s)
        self._now_s = max(self._now_s, stream.end_s)

        streams = [*self._streams.values(), *self._expected.values()]
        for other in streams:
            # This block does not count towards the other sensor's silence yet. However long it is,
            # the other sensor's block may come next.
            pushed_s = other.pushed_s.get(name, 0.0)
            absent_s = min(pushed_s, first / rate_hz - other.end_s)
            other.stopped |= absent_s >= max(self._wait_s, 2 * other.longest_s)
            other.pushed_s[name] = pushed_s + length_s
        stream.stopped, stream.pushed_s = False, {}
        return self._close(min(each.end_s for each in streams if not each.stopped))

    def flush(self) -> list[Epoch]:
        return self._close(self._now_s)

    def _close(self, until_s: float) -> list[Epoch]:
        return [self._windower.close() for _ in range(self._windower.number, whole_epochs(until_s))]

    def _place_late(self, name: str, end_s: float, length_s: float) -> float:
        """The start of a block from a sensor that had been silent for too long to be waited for."""
        if (skipped_s := self._now_s - length_s - end_s) >= 1:
            log.warning(
                "%s: silent for %d s of the others' signal, so its samples are taken to be of the"
                " present. If they are older, push the sensors in turn, or raise `wait_s`",
                name,
                skipped_s,
            )
        return end_s + max(skipped_s, 0)

    def _stream(self, name: str) -> _Stream:
        if name in self._streams:
            self._first_round = False
        elif expected := matches(name, self._expected):
            self._streams[name] = self._expected.pop(expected[0])
        else:
            joins = not self._first_round and self._now_s >= self._begin_s + EPOCH_S
            self._streams[name] = _Stream(self._begin_s, stopped=joins)
        return self._streams[name]

    def _channel(self, name: str, rate_hz: float, unit: str) -> _Channel | None:
        """None if the sensor is to be ignored.

        Interpreting a label takes longer than storing a block, so each sensor's last is kept.
        """
        known = self._channels.get(name)
        same_rate = known and isinstance(rate_hz, Real) and rate_hz == known.sensor.rate_hz
        if known and same_rate and unit == known.unit:
            return known
        if setting_for(name, self._sensors) == "none":
            return None
        sensor = self._sensor(name, rate_hz, unit)
        self._channels[name] = _Channel(sensor, unit, unit_factor(unit, sensor.kind, name))
        return self._channels[name]

    def _sensor(self, name: str, rate_hz: float, unit: str) -> Sensor:
        kind = kind_of(name, self._sensors)
        if kind is None:
            why = meaning_of(name).why_not or "other sensors are named for its kind"
            raise HypnodError(
                f"{name}: {why}. Give its kind ({', '.join(KINDS)} or none) in `sensors`"
            )
        least_hz = KINDS[kind].min_rate_hz
        if not isinstance(rate_hz, Real) or not least_hz <= rate_hz <= MAX_RATE_HZ:
            raise HypnodError(
                f"{name}: rate_hz is {rate_hz!r}, and {KINDS[kind].title} needs"
                f" {least_hz:g} to {MAX_RATE_HZ} Hz"
            )
        if rules_out(unit, kind, rate_hz):
            raise HypnodError(f"{name} is in {unit}, so it is no {KINDS[kind].title} signal")
        if microvolts_in(KINDS[kind].unit) and not microvolts_in(unit):
            raise HypnodError(f"{name}: unit is {unit!r}; give its true unit (V, mV or uV)")
        return Sensor(name, kind, float(rate_hz))


def _numbers(name: str, samples: ArrayLike) -> Floats:
    try:
        values = np.atleast_1d(np.ma.filled(np.asanyarray(samples, np.float64), math.nan))
    except (TypeError, ValueError) as error:
        raise HypnodError(f"{name}: its samples are not numbers") from error
    if values.size not in values.shape:
        raise HypnodError(f"{name}: the samples have shape {values.shape}; push each channel alone")
    # The windows hold single precision.
    return np.where(np.abs(values) < 1e30, values, math.nan).ravel()
