"""The messages on a signal topic: JSON, or the same in binary."""

import struct
from typing import Annotated, Any, Final, Literal, get_args

import msgspec
import numpy as np
from msgspec import Meta

from hypnod.errors import HypnodError
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.signals import Block, Samples

Reason = Literal[
    "malformed",
    "oversized",
    "non_finite",
    "rate",
    "sampling_frequency",
    "too_many_sensors",
    "sensor_name",
    "unknown_sensor",
    "unit",
    "unknown_bed",
    "command",
    "retained",
]
REASONS: Final[tuple[Reason, ...]] = get_args(Reason)

MAX_BLOCK_S: Final = 600
MAX_VALUE: Final = 1e15
"""Far above any signal, and far enough below the end of floating point to compute with."""
MAX_STAMP_S: Final = 1e11

MAGIC: Final = b"HYP1"
_HEADER: Final = struct.Struct("<4sdd4sff")


class Refused(HypnodError):
    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Signal(msgspec.Struct, omit_defaults=True, gc=False):
    """A block of one sensor: `fs` and `samples`, or from a chest strap `rr_ms`."""

    t: Annotated[
        float,
        Meta(description="Unix seconds of the first sample, or the beat that opens `rr_ms`."),
    ]
    fs: Annotated[float | None, Meta(description="Samples per second.")] = None
    unit: Annotated[
        str, Meta(max_length=32, description="V, mV or uV; anything for respiration.")
    ] = ""
    samples: Annotated[
        tuple[float | None, ...] | None, Meta(description="null is a missing sample.")
    ] = None
    rails: Annotated[
        tuple[float, float] | None,
        Meta(description="The lowest and highest value that the converter can give, in `unit`."),
    ] = None
    rr_ms: Annotated[
        list[Annotated[float, Meta(gt=0, le=MAX_BLOCK_S * 1000)]] | None,
        Meta(description="Milliseconds from each beat to the next."),
    ] = None


class DecodedSignal(msgspec.Struct, gc=False):
    """A message's content, in its own unit. Without a rate, `samples` are beat times."""

    start_s: float
    rate_hz: float | None
    unit: str
    rails: tuple[float, float] | None
    samples: Samples


_JSON: Final = msgspec.json.Decoder(Signal)


def schema() -> dict[str, Any]:
    _, definitions = msgspec.json.schema_components([Signal])
    return {
        **definitions["Signal"],
        "oneOf": [{"required": ["fs", "samples"]}, {"required": ["rr_ms"]}],
    }


def decode(payload: bytes) -> DecodedSignal:
    reading = _from_binary(payload) if payload.startswith(MAGIC) else _from_json(payload)
    if not abs(reading.start_s) <= MAX_STAMP_S:
        raise Refused("malformed", f"t is {reading.start_s:g}, which is no Unix time in seconds")
    return checked(reading)


def checked(reading: DecodedSignal) -> DecodedSignal:
    if reading.rails and not -MAX_VALUE <= reading.rails[0] < reading.rails[1] <= MAX_VALUE:
        raise Refused("malformed", "rails should be the lowest and the highest value")
    # The sum of squares settles the usual case at a fraction of the cost.
    is_small = np.vdot(reading.samples, reading.samples) <= MAX_VALUE**2
    if not is_small and np.count_nonzero(np.abs(reading.samples) > MAX_VALUE):
        raise Refused("non_finite", f"a sample is infinite, or beyond ±{MAX_VALUE:g}")
    return reading


def json_refusal(payload: bytes, error: Exception) -> Refused:
    if b"NaN" in payload or b"Infinity" in payload or "out of range" in str(error):
        return Refused("non_finite", "a number is not finite; a missing one is null")
    return Refused("malformed", str(error))


def _from_json(payload: bytes) -> DecodedSignal:
    try:
        signal = _JSON.decode(payload)
    except (ValueError, RecursionError) as error:
        raise json_refusal(payload, error) from None
    if signal.rr_ms is not None and signal.samples is None:
        return DecodedSignal(signal.t, None, "", None, np.cumsum([0.0, *signal.rr_ms]) / 1000)
    if signal.rr_ms is not None or signal.samples is None or signal.fs is None:
        raise Refused("malformed", "a message has either fs and samples, or rr_ms")
    return DecodedSignal(signal.t, signal.fs, signal.unit, signal.rails, _array_of(signal.samples))


def _array_of(values: tuple[float | None, ...]) -> Samples:
    try:
        # This is twice as fast as numpy, but takes no missing sample.
        return np.frombuffer(struct.pack(f"{len(values)}d", *values))
    except struct.error:
        return np.fromiter(values, np.float64, len(values))


def _from_binary(payload: bytes) -> DecodedSignal:
    if len(payload) < _HEADER.size or len(payload) % 4:
        raise Refused("malformed", f"a binary message has {_HEADER.size} bytes, then 4 a sample")
    _, start_s, rate_hz, unit, low, high = _HEADER.unpack_from(payload)
    # Some bit patterns of NaN signal when they are first touched.
    with np.errstate(invalid="ignore"):
        samples = np.frombuffer(payload, "<f4", offset=_HEADER.size).astype(np.float64)
    rails = (low, high) if low or high else None
    return DecodedSignal(
        start_s, rate_hz, unit.rstrip(b"\0").decode(errors="replace"), rails, samples
    )


def encode(block: Block, origin_s: float = 0, *, binary: bool = False) -> bytes:
    """A block as a device sends it, whose time counts from Unix time `origin_s`."""
    sensor, start_s = block.sensor, origin_s + block.start_s
    if sensor.rate_hz is None:
        rr_ms = (np.diff(block.samples) * 1000).tolist()
        return msgspec.json.encode(Signal(start_s + float(block.samples[0]), rr_ms=rr_ms))
    unit = KINDS[sensor.kind].unit
    if binary:
        header = (MAGIC, start_s, sensor.rate_hz, unit.encode(), *(sensor.rails or (0, 0)))
        return _HEADER.pack(*header) + block.samples.astype("<f4").tobytes()
    signal = Signal(start_s, sensor.rate_hz, unit, tuple(block.samples.tolist()), sensor.rails)
    return msgspec.json.encode(signal)
