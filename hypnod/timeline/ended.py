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
from hypnod.timeline.night import LateRun, NightTiming
from hypnod.timeline.sensor import SensorTiming, new_timing

_SMALLEST_PART_S: Final = 2.0
"""A block is split at the night's end only if both parts are longer than stamps are uncertain."""
_STAMP_WEIGHT: Final = 10
"""About how many times more the arrivals of a run's blocks vary than their stamps."""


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
    follows = misfit_s(night, header) < math.inf
    is_replaced = name in ending.replaced and not follows
    if header.in_order or header.after_silence or header.is_live or is_replaced:
        return header
    start_s = _position_s(night, header)
    if ending.end_s == math.inf:
        # The night ended for want of signal. Its span lasts until its devices are heard again.
        present_s = header.arrived_s - night.time_of(0)
        ending.end_s = (
            start_s if abs(present_s - start_s - header.length_s) <= JUMP_S else present_s
        )
    samples = context.nights.samples(night.serial)
    if follows and sensor and start_s < sensor.end_s and samples.differs(header, start_s):
        # The run began in a gap, where nothing could show that it is other signal.
        follows = False
        del ending.runs[name]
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
    interval_s = header.arrived_s - ending.runs[name].arrived_s if follows else 0.0
    ending.runs[name] = LateRun(start_s + own.length_s, header.arrived_s, interval_s)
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


def may_want(night: NightTiming, header: BlockHeader) -> bool:
    """Whether the night lacks signal, and its span includes the block's stamp."""
    assert night.ending
    end_s = night.ending.end_s
    is_in_span = -header.length_s < _position_s(night, header) < end_s
    return is_in_span and night.first_gap_s(0, end_s) is not None


def misfit_s(night: NightTiming, header: BlockHeader) -> float:
    """How badly a block continues the night's late run, or infinity if it does not."""
    assert night.ending
    if (run := night.ending.runs.get(header.sensor.name)) is None:
        return math.inf
    miss_s = _position_s(night, header) - run.next_s
    if abs(miss_s) > JITTER_S:
        return math.inf
    return weighed_s(miss_s, header.arrived_s - run.arrived_s - run.interval_s)


def weighed_s(stamp_miss_s: float, arrival_miss_s: float) -> float:
    """One measure of how far a block is from the next of a run."""
    return _STAMP_WEIGHT * abs(stamp_miss_s) + abs(arrival_miss_s)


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


def _position_s(night: NightTiming, header: BlockHeader) -> float:
    sensor = night.sensors.get(header.sensor.name)
    return sensor.position_of(header) if sensor else header.stamp_s - night.origin_s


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
    gaps_s = sensor.missing_s(night.ending.end_s)
    samples = context.nights.samples(night.serial)
    is_dated = _is_dated(night, header)
    if start_s < sensor.end_s and header.redelivered and is_dated:
        return True
    differs = samples.differs(header, start_s) if start_s < sensor.end_s else None
    if samples.has(header, start_s):
        # The same signal from its very beginning is a night of its own, unless it has gaps to fill.
        lacks_signal = any(to_s - from_s > JUMP_S + sensor.block_s for from_s, to_s in gaps_s)
        if start_s > JITTER_S or lacks_signal:
            return True
    elif start_s - night.furthest_s > context.idle_s:
        return False
    else:
        gaps_s = [gap_s for gap_s in gaps_s if gap_s[1] > night.revisable_from * EPOCH_S]
        # A buffer may begin with some of what was sent before, cut into other blocks.
        leads_in = any(from_s - OVERTAKING_S <= start_s < to_s for from_s, to_s in gaps_s)
        if not proven:
            # A stamp that fits a gap is no evidence by itself, if it may be in use again.
            begins_a_gap = any(abs(start_s - from_s) <= JITTER_S for from_s, _ in gaps_s)
            continues = start_s > OVERTAKING_S and abs(start_s - sensor.end_s) <= JITTER_S
            joins_on = differs is False or continues or (begins_a_gap and is_dated)
            return leads_in and not differs and joins_on
        if leads_in and not differs:
            return True
    # This is other signal, or an overlap in other blocks that is too long to be told from that.
    if start_s < sensor.end_s - JUMP_S:
        night.ending.replaced.append(header.sensor.name)
    return False
