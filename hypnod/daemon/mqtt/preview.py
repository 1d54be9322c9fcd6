"""`hypnod check --message`: what the daemon would make of a sample message."""

import math
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np

from hypnod.config.settings import Settings
from hypnod.daemon.mqtt.routes import Routes
from hypnod.daemon.plans import Plan
from hypnod.errors import HypnodError, option
from hypnod.formats.text import decode
from hypnod.messages import Topics
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.signals import Block
from hypnod.sources.devices import DATES_S
from hypnod.sources.mqtt import MqttSource
from hypnod.sources.payloads import MAGIC, Refused

_SHOWN_VALUES: Final = 4


class _Reading(NamedTuple):
    heading: str
    blocks: tuple[Block, ...] = ()
    refusals: Mapping[str, Refused] = {}
    """By channel, or under "" for the whole message."""
    absent: Mapping[str, str] = {}
    """The expression of each channel that gave no sample."""


def preview(settings: Settings, file: Path, topic: str | None) -> tuple[list[str], str | None]:
    """Returns the lines to show and, if the message is unusable, the reason."""
    payload = _read(file, settings.limits.payload_mb)
    readings = [_try(settings, name, payload) for name in _names(settings, topic)]
    # Without a topic, show only the devices that can read the sample.
    readings = [reading for reading in readings if reading.blocks] or readings
    lines = [line for reading in readings for line in _describe(reading)]
    if not readings[0].blocks:
        return lines, "it would give no signal"
    return lines, "part of it would be refused" if all(r.refusals for r in readings) else None


def _read(file: Path, most_mb: float) -> bytes:
    try:
        with file.open("rb") as opened:
            content = opened.read(int(most_mb * 1e6) + 1)
    except OSError as error:
        raise HypnodError(f"{file}: {error.strerror}") from None
    if len(content) > most_mb * 1e6:
        raise HypnodError(f"{file}: it is over limits.payload_mb, which is {most_mb:g}")
    return content if content.startswith(MAGIC) else decode(content).encode()


def _names(settings: Settings, topic: str | None) -> list[tuple[str, str, str]]:
    """The message's destinations, each as (bed, `signal` or `device`, sensor or number)."""
    devices = {name: bed.device_topics for name, bed in settings.beds.items()}
    if topic is None:
        if not any(devices.values()):
            raise HypnodError(
                "no mqtt source has a `topic`. For a message in hypnod's own form, name its "
                f"topic: {option('topic')} {Topics(settings.mqtt.prefix).signal('BED', 'SENSOR')}"
            )
        return [(bed, "device", str(n)) for bed in devices for n in range(len(devices[bed]))]
    routes = Routes(Topics(settings.mqtt.prefix), devices, to_any_bed=False)
    names = []
    for name in routes.names_of(topic):
        bed, _, rest = name.removeprefix(f"{settings.mqtt.prefix}/").partition("/")
        level, _, rest = rest.partition("/")
        if level != "night" and any(s.type == "mqtt" for s in settings.beds[bed].sources):
            names.append((bed, level, rest))
    if not names:
        raise HypnodError(f"no bed takes signals on {topic}")
    return names


def _try(settings: Settings, name: tuple[str, str, str], payload: bytes) -> _Reading:
    bed, level, rest = name
    source = Plan.of(bed, settings).sources().mqtt
    assert source
    topic = Topics(settings.mqtt.prefix).signal(bed, rest)
    heading = f"{bed}, on {source.devices[int(rest)].topic if level == 'device' else topic}:"
    try:
        if level == "device":
            return _try_device(heading, source, int(rest), payload)
        delivery = source.receive(rest, payload, 0)
        return _Reading(heading, delivery.blocks if delivery else ())
    except Refused as refusal:
        return _Reading(heading, refusals={"": refusal})


def _try_device(heading: str, source: MqttSource, number: int, payload: bytes) -> _Reading:
    message = source.receive_device(number, payload, 0)
    blocks = message.delivery.blocks if message.delivery else ()
    told = {block.sensor.name for block in blocks} | message.refusals.keys()
    channels = source.devices[number].channels
    absent = {name: channel.expression for name, channel in channels.items() if name not in told}
    return _Reading(heading, blocks, message.refusals, absent)


def _describe(reading: _Reading) -> list[str]:
    lines = [f"time: {_time_of(reading.blocks[0].start_s)}"] if reading.blocks else []
    lines += [f"{block.sensor.name}: {_content_of(block)}" for block in reading.blocks]
    lines += [f"{name}: no samples at {path}" for name, path in reading.absent.items()]
    lines += [f"refused ({each.reason}): {each}" for each in reading.refusals.values()]
    return [reading.heading, *(f"  {line}" for line in lines)]


def _time_of(start_s: float) -> str:
    if math.isnan(start_s):
        return "none, so blocks are placed by their arrival and by counting samples"
    if not DATES_S[0] <= start_s < DATES_S[1]:
        return f"{start_s:.15g}, which is no recent date, so the daemon's clock dates the night"
    date = datetime.fromtimestamp(start_s, UTC).isoformat(timespec="milliseconds")
    return date.replace("+00:00", "Z") + (", in the future" if start_s > time.time() + 5 else "")


def _content_of(block: Block) -> str:
    sensor, values = block.sensor, block.samples
    kind = KINDS.get(sensor.kind)
    if sensor.rate_hz is None:
        values, unit = np.diff(values) * 1000, "ms"
        size = f"{_count(len(values), 'interval')} ({block.samples[-1]:.4g} s)"
    else:
        unit = kind.unit if kind else sensor.unit
        length_s = len(values) / sensor.rate_hz
        size = f"{_count(len(values), 'sample')} at {sensor.rate_hz:g} Hz ({length_s:.4g} s)"
    shown = [f"{v:.6g}" if np.isfinite(v) else "missing" for v in values[:_SHOWN_VALUES]]
    shown += ["..."] * (len(values) > _SHOWN_VALUES)
    return f"{sensor.kind if kind else 'only recorded'}, {size}: {', '.join(shown)} {unit}".rstrip()


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
