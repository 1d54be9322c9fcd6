"""Turns a bed's messages into log records, and applies the records to the bed.

The bed acts only on records, so replaying them after a crash has the same effect.
"""

import logging
import struct
from typing import Final
from zlib import crc32

import numpy as np

from hypnod.daemon.bed import Bed
from hypnod.daemon.bed_commands import command_of, run_command
from hypnod.daemon.inbox import Incoming
from hypnod.daemon.logs import log_fault, warn_rarely
from hypnod.sensors.intake import Delivery
from hypnod.sensors.signals import Block, Sensor
from hypnod.sources.payloads import Refused
from hypnod.store.log import HEADER_BYTES, Record
from hypnod.store.records import (
    BlockRecord,
    CommandRecord,
    Extent,
    NoteRecord,
    RecordKind,
    pack,
    unpack,
)
from hypnod.timeline.context import BlockHeader

_STAMP: Final = struct.Struct("<d")
_FLOAT32: Final = np.dtype("<f4")
_FLOAT64: Final = np.dtype("<f8")

log = logging.getLogger(__name__)


def decode(bed: Bed, message: Incoming) -> None:
    """Replace a signal's payload by its blocks. A message that is refused is left with none."""
    payload, mqtt = message.content, bed.sources.mqtt
    if not isinstance(payload, bytes) or message.kind not in ("signal", "device"):
        return
    message.content, sensor = None, message.name if message.kind == "signal" else ""
    try:
        if mqtt is None:
            raise Refused("unknown_bed", "the bed has no source of type mqtt")
        if message.kind == "signal":
            message.content = mqtt.receive(sensor, payload, message.now_s)
        elif message.name.isdecimal() and int(message.name) < len(mqtt.devices):
            read = mqtt.receive_device(int(message.name), payload, message.now_s)
            message.content = read.delivery
            for channel, refusal in read.refusals.items():
                _refuse(bed, channel, refusal)
        else:
            raise Refused("unknown_bed", "a reload has removed the device")
    except Exception as error:
        _refuse(bed, sensor, error)


def ingest(bed: Bed, message: Incoming) -> None:
    """Append a decoded message to the log, and have the bed act on it."""
    content, arrived_s = message.content, bed.time_at(message.now_s)
    try:
        if isinstance(content, Delivery):
            if not bed.has_played:
                _add_delivery(bed, content, message, arrived_s)
        elif isinstance(content, Refused):
            _refuse(bed, message.name, content)
        elif content is not None and message.kind == "status":
            bed.status.hear_other_daemon(content, bed.now)
        elif content is not None:
            command_of(content)
            details = message.packet_id, message.redelivered, message.name
            record = CommandRecord(arrived_s, message.wall_s, content, *details)
            bed.log.append(RecordKind.COMMAND, pack(record))
            run_command(bed, record)
    except Exception as error:
        _refuse(bed, "", error)


def replay(bed: Bed, record: Record) -> None:
    """Act on a record that was acknowledged, but that the bed's stored state has not seen."""
    bed.log.last = max(bed.log.last, record.address)
    if record.body is None:
        return
    try:
        if record.kind == RecordKind.BLOCK:
            block = unpack(record.body, BlockRecord)
            extent = record.address, HEADER_BYTES + len(record.body)
            bed.add_block(header_of(block, block.sensor, extent), block.played)
        elif record.kind == RecordKind.COMMAND:
            run_command(bed, unpack(record.body, CommandRecord))
        elif record.kind == RecordKind.NOTE:
            bed.add_note(unpack(record.body, NoteRecord))
    except Exception:
        log_fault(log, bed.name, "replay")


def record_of(
    block: Block,
    delivery: Delivery,
    arrived_s: float,
    wall_s: float,
    redelivered: bool,
    played: bool,
) -> BlockRecord:
    sensor = block.sensor
    samples = block.samples.astype(_FLOAT32 if sensor.rate_hz else _FLOAT64, copy=False).tobytes()
    return BlockRecord(
        arrived_s,
        wall_s,
        sensor.name,
        sensor.kind,
        sensor.rate_hz,
        sensor.rails,
        sensor.unit,
        block.start_s,
        delivery.in_order,
        redelivered,
        delivery.age_s or None,
        played,
        samples,
    )


def header_of(record: BlockRecord, sensor: Sensor, extent: Extent) -> BlockHeader:
    samples, stamp_s = record.samples, record.stamp_s
    if record.rate_hz:
        count = len(samples) // _FLOAT32.itemsize
        length_s = count / record.rate_hz
    else:
        count = len(samples) // _FLOAT64.itemsize
        (length_s,) = _STAMP.unpack(samples[-_STAMP.size :]) if count else (0.0,)
    fingerprint = crc32(samples, crc32(_STAMP.pack(stamp_s)))
    return BlockHeader(
        sensor,
        stamp_s,
        length_s,
        count,
        record.arrived_s,
        record.wall_s,
        extent[0],
        extent[1],
        fingerprint,
        record.in_order,
        record.redelivered,
        record.age_s or 0.0,
    )


def _add_delivery(bed: Bed, delivery: Delivery, message: Incoming, arrived_s: float) -> None:
    played, wall_s = bed.sources.played, message.wall_s
    source = int(message.name) if message.kind == "source" else -1
    if delivery.ends_night:
        _add_note(bed, NoteRecord(arrived_s, wall_s, source, played=played, ends_night=True))
    for block in delivery.blocks:
        if played or len(block.samples):
            record = record_of(block, delivery, arrived_s, wall_s, message.redelivered, played)
            extent = bed.log.append(RecordKind.BLOCK, pack(record))
            bed.add_block(header_of(record, block.sensor, extent), played)
    if delivery.until_s or delivery.markers:
        until_s = delivery.until_s or None
        _add_note(
            bed, NoteRecord(arrived_s, wall_s, source, until_s, played, False, delivery.markers)
        )


def _add_note(bed: Bed, note: NoteRecord) -> None:
    bed.log.append(RecordKind.NOTE, pack(note))
    bed.add_note(note)


def _refuse(bed: Bed, sensor: str, error: Exception) -> None:
    """Drop a message that is refused or raises an exception, without affecting any other."""
    site = bed.site
    reason, why = "error", "a fault in hypnod"
    if isinstance(error, Refused):
        reason, why = error.reason, str(error)
    site.metrics.reject(bed.name, reason)
    site.tell(site.ward.refuse, bed.name, sensor or None, reason, why)
    key, text = (bed.name, "message", reason), "%s: refused a message (%s): %s"
    warn_rarely(log, key, text, bed.name, reason, why, exc_info=reason == "error")
