"""One bed's signal topics and devices. The daemon has the connection; this reads the messages."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from hypnod.config.sources import MqttSourceSettings
from hypnod.sensors.intake import Delivery
from hypnod.sensors.kinds import BEAT_KIND, KINDS
from hypnod.sensors.labels import kind_of, setting_for
from hypnod.sensors.signals import OTHER, Block, Sensor
from hypnod.sensors.units import microvolts_in, rules_out, unit_factor
from hypnod.sensors.windowing import SAME_BEAT_S
from hypnod.sources.devices import Device, form_of
from hypnod.sources.payloads import MAX_BLOCK_S, DecodedSignal, Refused, checked, decode
from hypnod.sources.source import Wiring
from hypnod.terms import EPOCH_S

MAX_NAME: Final = 64
_RESERVED: Final = re.compile(r"[/+#]")
_FORGET_AFTER_S: Final = 600.0
_ABSENT_FOR_S: Final = 60.0

log = logging.getLogger(__name__)


def topic_level(name: str) -> str:
    """A channel's label as a sensor's name in a topic."""
    return _RESERVED.sub("_", name)[:MAX_NAME]


@dataclass(slots=True)
class _Known:
    form: tuple[float | None, str, tuple[float, float] | None]
    sensor: Sensor
    factor: float
    heard_s: float = 0.0


@dataclass(frozen=True, slots=True)
class DeviceMessage:
    """The outcome of a device's message. Refusing one channel does not affect the others."""

    delivery: Delivery | None
    refusals: Mapping[str, Refused]


class MqttSource:
    def __init__(
        self, wiring: Wiring, settings: Sequence[MqttSourceSettings] = (MqttSourceSettings(),)
    ) -> None:
        self._wiring = wiring
        self._known: dict[str, _Known] = {}
        self._hears_signal_topics = any(source.topic is None for source in settings)
        self.devices = [Device(source) for source in settings if source.topic]
        self._found_s: dict[int, float] = {}
        """By device, when one of its messages last held a channel."""
        self._unseen_since_s: dict[str, float] = {}
        """For each channel that no message has held yet, when its device was first heard."""

    def check(self) -> None:
        """Raise if a device has a channel that every message would be refused for."""
        trial = MqttSource(self._wiring)
        for device in self.devices:
            for name, channel in device.channels.items():
                if trial._is_wanted(name):
                    reading = checked(form_of(channel, 0, np.empty(0)))
                    trial._known[name] = trial._recognise(name, reading, 0)

    def receive(self, name: str, payload: bytes, now_s: float) -> Delivery | None:
        """A message's block, or None from a sensor that the settings leave out."""
        if not self._hears_signal_topics:
            raise Refused("unknown_bed", "the bed has no mqtt source without a `topic`")
        if not self._is_wanted(name):
            return None
        return Delivery((self._block(name, decode(payload), now_s),))

    def receive_device(self, number: int, payload: bytes, now_s: float) -> DeviceMessage:
        """A message on the topic of one of `devices`. A block without a stamp starts at NaN."""
        device, blocks, refusals = self.devices[number], [], {}
        message, found = device.parse(payload), {}
        for name in filter(self._is_wanted, device.channels):
            try:
                found[name] = device.find(name, message)
            except Refused as refusal:
                refusals[name] = refusal
        self._note_absences(number, found, now_s)
        found = {name: values for name, values in found.items() if values is not None}
        start_s = device.start_s(message) if found else math.nan
        for name, values in found.items():
            try:
                if reading := device.reading(name, values, start_s):
                    blocks.append(self._block(name, reading, now_s))
            except Refused as refusal:
                refusals[name] = refusal
        return DeviceMessage(Delivery(tuple(blocks)) if blocks else None, refusals)

    def _note_absences(self, number: int, found: Mapping[str, object], now_s: float) -> None:
        """Warn of a channel that stays absent.

        A device may send each channel in its own message.
        """
        device = self.devices[number]
        if any(values is not None for values in found.values()):
            self._found_s[number] = now_s
        elif found and now_s - self._found_s.get(number, -math.inf) > _ABSENT_FOR_S:
            paths = ", ".join(device.channels[name].expression for name in found)
            raise Refused("malformed", f"the message has nothing at {paths}")
        for name, values in found.items():
            if values not in (None, []):
                self._unseen_since_s[name] = math.inf
            elif now_s - self._unseen_since_s.setdefault(name, now_s) > _ABSENT_FOR_S:
                self._unseen_since_s[name] = math.inf
                text = "no message on %s has had anything at %s, so %s has no signal"
                log.warning(text, device.topic, device.channels[name].expression, name)

    def _is_wanted(self, name: str) -> bool:
        if name in self._known:
            return True
        if not (0 < len(name) <= MAX_NAME and name.isprintable()) or _RESERVED.search(name):
            raise Refused(
                "sensor_name",
                f"a sensor's name is one topic level of 1 to {MAX_NAME} printable characters",
            )
        return setting_for(name, self._wiring.sensors) != "none"

    def _block(self, name: str, reading: DecodedSignal, now_s: float) -> Block:
        known = self._known.get(name)
        if known is None or known.form != (reading.rate_hz, reading.unit, reading.rails):
            known = self._recognise(name, reading, now_s)
        samples, rate_hz = reading.samples, reading.rate_hz
        if (len(samples) / rate_hz if rate_hz else samples[-1]) > MAX_BLOCK_S:
            raise Refused("oversized", f"{name}: a message holds at most {MAX_BLOCK_S} s")
        if not rate_hz and samples[-1] < SAME_BEAT_S * (len(samples) - 1):
            raise Refused("malformed", f"{name}: rr_ms is too short for milliseconds")
        self._known[name], known.heard_s = known, now_s
        if known.factor != 1:
            samples = samples * known.factor
        return Block(known.sensor, reading.start_s, samples)

    def _recognise(self, name: str, reading: DecodedSignal, now_s: float) -> _Known:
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
                f"{name} is sampled at {rate_hz:g} Hz; {kind or 'it'} needs {least_hz:g} Hz "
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
        raise Refused("unit", f"{name} {fault}: give V, mV or uV as its `unit`, or under `units:`")
    if rules_out(unit, kind, rate_hz):
        raise Refused("unit", f"{name} is in {unit!r}, so it is no {KINDS[kind].title} signal")
    return unit_factor(unit, kind, name)
