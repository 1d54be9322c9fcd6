"""One bed's signal topics. The daemon has the connection; here is what a message means."""

import math
import re
from dataclasses import dataclass
from typing import Final

from hypnod.sensors.intake import Delivery
from hypnod.sensors.kinds import BEAT_KIND, KINDS
from hypnod.sensors.labels import kind_of, setting_for
from hypnod.sensors.signals import OTHER, Block, Sensor
from hypnod.sensors.units import microvolts_in, rules_out, unit_factor
from hypnod.sensors.windowing import SAME_BEAT_S
from hypnod.sources.payloads import MAX_BLOCK_S, Reading, Refused, decode
from hypnod.sources.source import Wiring
from hypnod.terms import EPOCH_S

MAX_NAME: Final = 64
_RESERVED: Final = re.compile(r"[/+#]")
_FORGET_AFTER_S: Final = 600.0


def topic_level(name: str) -> str:
    """A channel's label as a sensor's name in a topic."""
    return _RESERVED.sub("_", name)[:MAX_NAME]


@dataclass(slots=True)
class _Known:
    form: tuple[float | None, str, tuple[float, float] | None]
    sensor: Sensor
    factor: float
    heard_s: float = 0.0


class MqttSource:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._known: dict[str, _Known] = {}

    def receive(self, name: str, payload: bytes, now_s: float) -> Delivery | None:
        """A message's block, or None from a sensor that the settings leave out."""
        known = self._known.get(name)
        if known is None:
            if not (0 < len(name) <= MAX_NAME and name.isprintable()) or _RESERVED.search(name):
                raise Refused(
                    "sensor_name",
                    f"a sensor's name is one topic level of 1 to {MAX_NAME} printable characters",
                )
            if setting_for(name, self._wiring.sensors) == "none":
                return None
        reading = decode(payload)
        known_hz = known.sensor.rate_hz if known else None
        if known_hz and reading.rate_hz and math.isclose(reading.rate_hz, known_hz, rel_tol=0.01):
            # Some devices send a measured rate, which varies slightly. Treat that as clock drift.
            reading.rate_hz = known_hz
        if known is None or known.form != (reading.rate_hz, reading.unit, reading.rails):
            known = self._recognise(name, reading, now_s)
        samples, rate_hz = reading.samples, reading.rate_hz
        if (len(samples) / rate_hz if rate_hz else samples[-1]) > MAX_BLOCK_S:
            raise Refused("oversized", f"{name}: a message holds at most {MAX_BLOCK_S} s")
        if not rate_hz and samples[-1] < SAME_BEAT_S * (len(samples) - 1):
            raise Refused("malformed", f"{name}: rr_ms is too short for milliseconds")
        self._known[name], known.heard_s = known, now_s
        if known.factor != 1:
            samples *= known.factor
        return Delivery((Block(known.sensor, reading.start_s, samples),))

    def _recognise(self, name: str, reading: Reading, now_s: float) -> _Known:
        wiring, rate_hz = self._wiring, reading.rate_hz
        kind = kind_of(name, wiring.sensors) or (None if rate_hz is not None else BEAT_KIND)
        if kind is None and not wiring.record:
            raise Refused("unknown_sensor", f"{name} has no kind: give it one under `sensors:`")
        if rate_hz is None and kind != BEAT_KIND:
            raise Refused("malformed", f"{name} is {kind}; only {BEAT_KIND} can be sent as rr_ms")
        least_hz = KINDS[kind].min_rate_hz if kind else 1 / EPOCH_S
        if rate_hz is not None and not least_hz <= rate_hz <= wiring.limits.sampling_hz:
            raise Refused(
                "sampling_frequency",
                f"{name}: fs is {rate_hz:g}; {kind or 'it'} needs {least_hz:g} Hz "
                f"and limits.sampling_hz is {wiring.limits.sampling_hz:g}",
            )
        unit = setting_for(name, wiring.units) or wiring.units.get(kind or "") or reading.unit
        factor = _factor(name, kind, unit, rate_hz) if kind and rate_hz else 1.0
        if name not in self._known:
            self._make_room(kind is None, now_s)
        rails = (reading.rails[0] * factor, reading.rails[1] * factor) if reading.rails else None
        sensor = Sensor(name, kind or OTHER, rate_hz, rails, "" if kind else unit)
        return _Known((rate_hz, reading.unit, reading.rails), sensor, factor)

    def _make_room(self, other: bool, now_s: float) -> None:
        """Channels that are only recorded have a limit of their own, and crowd out no sensor."""
        self._known = {
            name: known
            for name, known in self._known.items()
            if now_s - known.heard_s < _FORGET_AFTER_S
        }
        count = sum((known.sensor.kind == OTHER) == other for known in self._known.values())
        if count >= self._wiring.limits.sensors:
            raise Refused("too_many_sensors", f"limits.sensors is {self._wiring.limits.sensors}")


def _factor(name: str, kind: str, unit: str, rate_hz: float) -> float:
    if microvolts_in(KINDS[kind].unit) and not microvolts_in(unit):
        fault = f"is in {unit!r}, which is no voltage" if unit.strip() else "has no unit"
        raise Refused("unit", f"{name} {fault}: give V, mV or uV under `units:`")
    if rules_out(unit, kind, rate_hz):
        raise Refused("unit", f"{name} is in {unit!r}, so it is no {KINDS[kind].title} signal")
    return unit_factor(unit, kind, name)
