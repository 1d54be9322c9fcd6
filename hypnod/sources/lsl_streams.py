"""What an LSL stream holds, by its description: waveforms, RR intervals or markers."""

import logging
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Final, Protocol

import numpy as np
from numpy.typing import NDArray

from hypnod.errors import HypnodError
from hypnod.formats.recordings.reader import Channel
from hypnod.formats.recordings.xdf import MOST_CHANNELS_BY_TYPE, lsl_unit
from hypnod.formats.text import decode
from hypnod.sensors.intake import Delivery, Marker
from hypnod.sensors.kinds import BEAT_KIND
from hypnod.sensors.labels import meaning_of, names_intervals, setting_for
from hypnod.sensors.signals import Floats
from hypnod.sensors.windowing import SAME_BEAT_S
from hypnod.sources.amplifier import ASK_FOR_LABELS, Amplifier, check_numbers
from hypnod.sources.extras import import_pylsl
from hypnod.sources.intervals import LONGEST_INTERVAL_S, BeatClock
from hypnod.sources.payloads import MAX_STAMP_S
from hypnod.sources.source import Wiring

log = logging.getLogger(__name__)

MAX_MARKER_CHARACTERS: Final = 256
MAX_MARKERS_A_MINUTE: Final = 1200
_NUMBER: Final = re.compile(r"(ch|chan|channel|input|exg)?[\W_]*\d*", re.I)
_MARKERS: Final = re.compile(r"marker|event|trigger|stim", re.I)
_MOST_IMPOSSIBLE: Final = 30


class Decoder(Protocol):
    notes: list[str]

    def deliveries(self, rows: NDArray[Any], stamps_s: Floats) -> Iterator[Delivery]:
        """Takes an array with one row per channel, and each sample's Unix time."""


@dataclass(frozen=True, slots=True)
class _Described:
    label: str
    type: str
    unit: str


def decoder_of(stream: Any, labels: Mapping[int, str], wiring: Wiring) -> Decoder:
    """`labels` are the user's, by channel number. They replace the stream's own."""
    if stream.channel_format() == import_pylsl().cf_string:
        return _Markers(stream.name())
    described = list(_describe(stream))
    check_numbers(labels, len(described), "LSL stream")
    if labels:
        described = [
            replace(each, label=labels.get(n, f"input {n}"), type="")
            for n, each in enumerate(described, 1)
        ]
    if rate_hz := stream.nominal_srate():
        channels = [
            _channel(n, each, stream.type(), rate_hz, wiring) for n, each in enumerate(described, 1)
        ]
        named = (setting_for(c.label, wiring.sensors) or meaning_of(c.label).kind for c in channels)
        if not any(named) and all(_NUMBER.fullmatch(each.label) for each in described):
            count = len(channels)
            raise HypnodError(f"the LSL stream has {count} unlabelled channels: {ASK_FOR_LABELS}")
        return Amplifier(channels, rate_hz, wiring, labels)
    for row, each in enumerate(described):
        role = setting_for(each.label, wiring.sensors)
        texts = [each.label, each.type, stream.name() if len(described) == 1 else ""]
        if role == BEAT_KIND or (role is None and any(map(names_intervals, texts))):
            return _Intervals(each.label or "RR", row)
    if _MARKERS.search(stream.type()):
        return _Markers(stream.name())
    raise HypnodError(
        "the LSL stream has no regular rate, and is named neither for markers nor for RR "
        "intervals: if it holds those, say `channels: {1: RR}` in the source"
    )


def layout_of(stream: Any) -> tuple[object, ...]:
    """All that a decoder takes from the description, and that liblsl lets change."""
    return stream.nominal_srate(), *_describe(stream)


def _describe(stream: Any) -> Iterator[_Described]:
    count = stream.channel_count()
    default_label = stream.name() if count == 1 else ""
    default_type = stream.type() if count <= MOST_CHANNELS_BY_TYPE else ""
    element = stream.desc().child("channels").child("channel")
    for _ in range(count):
        yield _Described(
            element.child_value("label") or default_label,
            element.child_value("type") or default_type,
            element.child_value("unit"),
        )
        element = element.next_sibling("channel")


def _channel(
    number: int, described: _Described, stream_type: str, rate_hz: float, wiring: Wiring
) -> Channel:
    label = described.label or str(number)
    if not setting_for(label, wiring.sensors) and not meaning_of(label).kind:
        typed = f"{described.type or stream_type} {label}"
        if meaning_of(described.type).kind or setting_for(typed, wiring.sensors):
            label = typed
    unit = described.unit or lsl_unit(setting_for(label, wiring.sensors) or label)
    return Channel(label, unit, rate_hz)


class _Intervals:
    def __init__(self, name: str, row: int) -> None:
        self.notes: list[str] = []
        self._clock, self._row = BeatClock(name), row
        self._impossible = 0

    def deliveries(self, rows: NDArray[Any], stamps_s: Floats) -> Iterator[Delivery]:
        values = rows[self._row].astype(np.float64)
        # Streams seldom state the unit, and no interval is possible both in s and in ms.
        intervals_s = np.where(values > LONGEST_INTERVAL_S, values / 1000, values)
        # Zero and NaN stand for no beat.
        given = (values > 0) & (np.abs(stamps_s) <= MAX_STAMP_S)
        for interval_s, stamp_s in zip(intervals_s[given], stamps_s[given], strict=True):
            possible = SAME_BEAT_S < interval_s <= LONGEST_INTERVAL_S
            self._impossible = 0 if possible else self._impossible + 1
            if self._impossible > _MOST_IMPOSSIBLE:
                raise HypnodError("the LSL stream's values are no RR intervals in s or ms")
            yield from self._clock.add([float(interval_s)], float(stamp_s))


class _Markers:
    def __init__(self, source: str) -> None:
        self.notes: list[str] = []
        self._source = source[:MAX_MARKER_CHARACTERS]
        self._minute, self._count = 0, 0

    def deliveries(self, rows: NDArray[Any], stamps_s: Floats) -> Iterator[Delivery]:
        if (minute := int(time.monotonic() // 60)) != self._minute:
            self._minute, self._count = minute, 0
        room = max(0, MAX_MARKERS_A_MINUTE - self._count)
        if self._count <= MAX_MARKERS_A_MINUTE < self._count + len(stamps_s):
            log.warning("LSL: markers beyond %d a minute are dropped", MAX_MARKERS_A_MINUTE)
        self._count += len(stamps_s)
        markers = tuple(
            Marker(float(stamp_s), " ".join(map(_text, row))[:MAX_MARKER_CHARACTERS], self._source)
            for row, stamp_s in zip(rows.T[:room], stamps_s[:room], strict=True)
            if abs(stamp_s) <= MAX_STAMP_S
        )
        if markers:
            yield Delivery((), markers=markers)


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return decode(value)
    return str(value).removesuffix(".0")
