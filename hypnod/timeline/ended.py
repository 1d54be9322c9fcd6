"""A night that has ended, while its sleeper's signal may still be on the way.

A block belongs to the night whose span holds its time. The one exception is signal that is sent
with the stamps of an ended night, but is not that night's: `hypnod send` does this when it is run
twice. Such signal neither repeats the night's nor continues it into a gap.
"""

import math
from typing import Final

from hypnod.sensors.windowing import whole_epochs
from hypnod.terms import EPOCH_S
from hypnod.timeline.context import JITTER_S, JUMP_S, OVERTAKING_S, BlockHeader, Context
from hypnod.timeline.night import NightTiming
from hypnod.timeline.sensor import SensorTiming, new_timing

_SMALLEST_PART_S: Final = 2.0
"""A block is split at the night's end only if both parts are longer than stamps are uncertain."""


def claim(
    night: NightTiming, header: BlockHeader, context: Context, *, proven: bool
) -> BlockHeader | None:
    """Give the night the part of a block that belongs to it, and return the rest.

    A `proven` stamp is known not to be a wrong clock's. Without that proof, a block must join on
    to the night's signal, or the next sleeper's device could pass for a buffer.
    """
    ending, name = night.ending, header.sensor.name
    assert ending
    sensor = night.sensors.get(name)
    if header.in_order or name in ending.replaced or header.after_silence:
        return header
    start_s = sensor.position_of(header) if sensor else header.stamp_s - night.origin_s
    if ending.end_s == math.inf:
        # The night ended for want of signal. Its span lasts until its devices are heard again.
        present_s = header.arrived_s - night.time_of(0)
        ending.end_s = (
            start_s if abs(present_s - start_s - header.length_s) <= JUMP_S else present_s
        )
    samples = context.nights.samples(night.serial)
    follows = abs(start_s - ending.next_s.get(name, math.inf)) <= JITTER_S
    if follows and sensor and start_s < sensor.end_s and samples.differs(header, start_s):
        # The run began in a gap, where nothing could show that it is other signal.
        follows = False
    if ending.is_expired and not (proven and _is_dated(night, header)):
        return header
    end_s = max(ending.end_s, ending.command_s) if follows else ending.end_s
    own_s = end_s - start_s
    # At its greatest length the same sleeper goes on, so the end is exact to the sample.
    smallest_s = header.length_s / header.count / 2 if end_s == night.limit_s else _SMALLEST_PART_S
    can_split = bool(header.sensor.rate_hz) and smallest_s < own_s < header.length_s - smallest_s
    if start_s + header.length_s <= 0 or not (can_split or own_s > header.length_s / 2):
        return header
    if sensor is None:
        if not (proven and night.was_steady and len(night.sensors) < context.max_sensors):
            return header
        sensor = night.sensors[name] = new_timing(header, night.origin_s)
    elif not (follows or _is_own(night, sensor, header, context, proven)):
        return header

    own, rest = header.split(own_s) if can_split else (header, None)
    ending.next_s[name] = start_s + own.length_s
    ending.heard_s, ending.is_expired = header.arrived_s, False
    # The samples of an unfinished last epoch may have been erased, so a repeat of them is kept.
    is_staged = start_s < night.closed * EPOCH_S
    if not sensor.keeps_rate(own):
        context.dropped.limit += own.count
    elif is_staged and samples.has(own, start_s):
        context.dropped.duplicate += own.count
    else:
        night.place(sensor, own, False, context)
        night.furthest_s = max(night.furthest_s, sensor.end_s)
        if sensor.end_s > ending.end_s + JITTER_S:
            # This is the night's own buffer, so the night lacks signal up to the command.
            ending.end_s = end_s
        night.closed = max(night.closed, whole_epochs(min(night.furthest_s, end_s + JITTER_S)))
    return rest


def first_needed(night: NightTiming) -> int | None:
    """The first epoch of an ended night that late signal could still change or add."""
    assert night.ending
    if night.is_played:
        return None
    end_s = night.ending.end_s
    epochs = night.closed + 1 if end_s == math.inf else max(night.closed, whole_epochs(end_s))
    gap_s = night.first_gap_s(night.revisable_from * EPOCH_S, epochs * EPOCH_S)
    return None if gap_s is None else whole_epochs(gap_s)


def awaits_buffer(night: NightTiming) -> bool:
    """Whether an ended night's devices went silent well before its end, and may still return."""
    assert night.ending
    return night.was_steady and night.ending.end_s - night.furthest_s > EPOCH_S


def _is_dated(night: NightTiming, header: BlockHeader) -> bool:
    """Whether the sensor's stamps were the true time, and so are not used again.

    A device that counts from its start uses the same stamps every night.
    """
    return header.sensor.name not in night.clock_errors_s(header.wall_s - header.arrived_s)


def _is_own(
    night: NightTiming, sensor: SensorTiming, header: BlockHeader, context: Context, proven: bool
) -> bool:
    assert night.ending
    start_s = sensor.position_of(header)
    end_s = start_s + header.length_s
    gaps_s = sensor.missing_s(night.ending.end_s)
    samples = context.nights.samples(night.serial)
    is_dated = _is_dated(night, header)
    if start_s < sensor.end_s and header.redelivered and is_dated:
        return True
    differs = samples.differs(header, start_s) if start_s < sensor.end_s else None
    continues = start_s > OVERTAKING_S and abs(start_s - sensor.end_s) <= JITTER_S
    if samples.has(header, start_s):
        # The same signal from its very beginning is a night of its own, unless it has gaps to fill.
        lacks_signal = any(to_s - from_s > JUMP_S + sensor.block_s for from_s, to_s in gaps_s)
        is_own = start_s > JITTER_S or lacks_signal
    elif differs:
        is_own = False
    elif start_s - night.furthest_s > context.idle_s:
        return False
    elif not (proven or is_dated or continues or differs is False):
        # A stamp that fits a gap is no evidence by itself, if it may be in use again.
        return False
    else:
        gaps_s = [gap_s for gap_s in gaps_s if gap_s[1] > night.revisable_from * EPOCH_S]
        for from_s, to_s in gaps_s:
            is_inside = from_s - JITTER_S <= start_s < to_s
            # A buffer may begin with some of what was sent before, cut into other blocks.
            leads_in = from_s - OVERTAKING_S <= start_s <= from_s + JUMP_S and start_s < to_s
            if leads_in or (is_inside and (proven or abs(end_s - to_s) <= JITTER_S)):
                return True
        if any(from_s <= start_s < to_s for from_s, to_s in gaps_s):
            return False
        # A longer overlap in other blocks cannot be told from other signal, and is kept apart.
        is_own = False
    if not is_own and start_s < sensor.end_s - JUMP_S:
        night.ending.replaced.append(header.sensor.name)
    return is_own
