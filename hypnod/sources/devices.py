"""A device's own JSON messages, read by the JMESPath expressions in its settings."""

import math
import re
from datetime import datetime
from typing import Any, Final

import jmespath
import msgspec
import numpy as np

from hypnod.config.devices import DeviceChannel
from hypnod.config.sources import MqttSourceSettings
from hypnod.sensors.signals import Samples
from hypnod.sources.payloads import (
    MAX_BLOCK_S,
    DecodedSignal,
    Refused,
    checked,
    json_refusal,
)

MAX_SEARCHED_VALUES: Final = 100_000
"""For expressions that visit each element, which is far slower than following a path."""
DATES_S: Final = (1.5e9, 4.2e9)
"""From 2017 to 2103."""
_LARGEST_COUNTER: Final = 1e15
_VISITS_ELEMENTS: Final = re.compile(r"[*?:(]|\[\s*\]")
_NUMBERS: Final = list[float | None]


class Device:
    """Refusals name the setting at fault, and never repeat what the message holds."""

    def __init__(self, settings: MqttSourceSettings) -> None:
        self.topic, self.channels = settings.topic or "", settings.channels
        self._time = settings.time
        texts = [self._time or "@", *(channel.expression for channel in self.channels.values())]
        self._compiled = {text: jmespath.compile(text) for text in texts}
        self._visits_elements = any(map(_VISITS_ELEMENTS.search, texts))

    def parse(self, payload: bytes) -> Any:
        if self._visits_elements and payload.count(b",") >= MAX_SEARCHED_VALUES:
            raise Refused(
                "oversized",
                f"a message holds at most {MAX_SEARCHED_VALUES:,} values where an expression has "
                "a projection, a filter or a function",
            )
        try:
            return msgspec.json.decode(payload)
        except (ValueError, RecursionError) as error:
            raise json_refusal(payload, error) from None

    def find(self, name: str, message: Any) -> Any:
        """What a channel's expression gives, or None if the message lacks the channel."""
        return self._search(self.channels[name].expression, message, name)

    def start_s(self, message: Any) -> float:
        """The message's stamp in seconds, or NaN for a device without `time`."""
        if self._time is None:
            return math.nan
        stamp = self._search(self._time, message, "time")
        if stamp is None:
            raise Refused("malformed", f"time: the message has nothing at {self._time}")
        if (seconds := _seconds(stamp)) is None:
            raise Refused(
                "malformed",
                f"time: {self._time} is {_kind_of(stamp)}, not Unix time or ISO 8601 text",
            )
        return seconds

    def reading(self, name: str, found: Any, start_s: float) -> DecodedSignal | None:
        """A channel's numbers in the unit of its settings, or None if there are none."""
        channel = self.channels[name]
        listed = found if isinstance(found, list) else [found]
        try:
            # Many gateways send numbers as text.
            numbers = msgspec.convert(listed, _NUMBERS, strict=False)
        except msgspec.ValidationError:
            raise Refused(
                "malformed",
                f"{name}: {channel.expression} is {_kind_of(found)}, "
                "not a number or a list of numbers",
            ) from None
        with np.errstate(over="ignore"):
            values = np.fromiter(numbers, np.float64, len(numbers)) * channel.scale
        if channel.rr_ms:
            # A strap sends 0 or null where it has found no beat.
            intervals_s = values[(values != 0) & ~np.isnan(values)] / 1000
            if np.any((intervals_s < 0) | (intervals_s > MAX_BLOCK_S)):
                raise Refused("malformed", f"{name}: rr_ms is no interval in milliseconds")
            values = np.cumsum([0.0, *intervals_s]) if len(intervals_s) else intervals_s
        return checked(form_of(channel, start_s, values)) if len(values) else None

    def _search(self, expression: str, message: Any, setting: str) -> Any:
        try:
            return self._compiled[expression].search(message)
        except (ValueError, TypeError, ArithmeticError, RecursionError):
            raise Refused(
                "malformed", f"{setting}: {expression} does not fit the types in the message"
            ) from None


def form_of(channel: DeviceChannel, start_s: float, values: Samples) -> DecodedSignal:
    rails = None
    if channel.rails:
        low, high = sorted(rail * channel.scale for rail in channel.rails)
        rails = low, high
    return DecodedSignal(start_s, channel.rate_hz, channel.unit, rails, values)


def _seconds(stamp: object) -> float | None:
    """A date's size tells its unit. Any other number may be a counter, and is left as it is."""
    try:
        number = msgspec.convert(stamp, float, strict=False)
    except msgspec.ValidationError:
        try:
            return (
                datetime.fromisoformat(stamp.strip()).timestamp()
                if isinstance(stamp, str)
                else None
            )
        except (ValueError, OverflowError, OSError):
            return None
    for per_second in 1e3, 1e6, 1e9:
        if DATES_S[0] <= number / per_second < DATES_S[1]:
            return number / per_second
    return number if abs(number) <= _LARGEST_COUNTER else None


def _kind_of(value: object) -> str:
    if isinstance(value, list):
        others = (each for each in value if isinstance(each, list | dict | bool))
        other = next(others, None)
        if other is None:
            return "a list with text in it" if any(isinstance(v, str) for v in value) else "a list"
        return f"a list with {'a list' if isinstance(other, list) else _kind_of(other)} in it"
    names: dict[type, str] = {dict: "an object", str: "other text", bool: "true or false"}
    return names.get(type(value), "a number out of range")
