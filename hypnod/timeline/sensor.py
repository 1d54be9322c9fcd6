"""One sensor's stamps as positions in the night: jitter is ignored, and drift is worked off."""

import math
from typing import Final

from msgspec import Struct

from hypnod.sensors.intake import BURST_S
from hypnod.sensors.signals import Sensor
from hypnod.timeline.context import BEAT_TICK_S, FAR_S, JITTER_S, JUMP_S, BlockHeader
from hypnod.timeline.senders import Senders

_BIAS_MEMORY_S: Final = 120.0
_MAX_BIAS_S: Final = 1.5
_ALIGNED_S: Final = 0.05
_SLIP_PER_S: Final = 2e-3
_PACE_SLACK_S: Final = 2.0
_STEADY_AFTER_S: Final = 10.0
_PROVEN_AFTER_S: Final = 25.0
_REMEMBERED_GAPS: Final = 64
_SMALLEST_GAP_S: Final = 0.01
_SAME_RATE: Final = 0.01
_MEASURED_RATE: Final = 0.05
_NEW_RATE_BLOCKS: Final = 10


class Pace(Struct, array_like=True, gc=False):
    """How a sensor's newest position moves against the steady clock."""

    arrived_s: float
    since_s: float
    steady: bool = False
    """Whether it has lately kept to real time, as a backlog does not."""
    offset_s: float = -math.inf
    """Position minus arrival time, for the recent block that came quickest."""
    first_offset_s: float = -math.inf

    def note(self, position_s: float, now_s: float) -> None:
        offset_s = position_s - now_s
        if abs(offset_s - self.first_offset_s) > _PACE_SLACK_S:
            self.steady = False
            self.since_s = now_s
            self.offset_s = self.first_offset_s = offset_s
        else:
            self.steady = self.steady or now_s - self.since_s >= _STEADY_AFTER_S
            faded_s = self.offset_s - _SLIP_PER_S * (now_s - self.arrived_s)
            self.offset_s = offset_s if offset_s > faded_s else faded_s
        self.arrived_s = now_s

    def is_real_time(self, now_s: float) -> bool:
        """Stricter than `steady`, which a backlog that is sent slowly can pass for."""
        kept_s = now_s - self.since_s
        return kept_s >= _PROVEN_AFTER_S and abs(self.offset_s - self.first_offset_s) <= kept_s / 25

    def shift(self, by_s: float) -> None:
        self.offset_s += by_s
        self.first_offset_s = self.offset_s


class SensorTiming(Struct, array_like=True):
    """Samples are placed by counting them, for as long as their stamps roughly agree.

    Every position before `end_s` either has a sample or lies in one of `gaps_s`.
    """

    sensor: Sensor
    origin_s: float
    """What this sensor would stamp on the night's first sample."""
    in_order: bool
    pace: Pace
    senders: Senders
    end_s: float = 0.0
    """The position at which its newest block ends."""
    bias_s: float = 0.0
    """How far, on average, the stamps run ahead of the count."""
    block_s: float = 0.0
    blocks: int = 0
    gaps_s: list[tuple[float, float]] = []
    """The stretches that were skipped and have not been filled since, in order."""
    live: bool = False
    """Whether its last block came in real time."""
    was_on_time: bool = False
    """Whether its stamps have agreed with our clock since its last gap."""
    silent_from_s: float = -math.inf
    usual_lag_s: float | None = None
    jitters: bool = False
    spread_s: float = 0.03
    slipping: bool = False
    may_slip_s: float = 0.0
    late_end_s: float = -math.inf
    """Where a late block would go on: after the last one, or at the start of the last gap."""
    other_rate: tuple[float, int] = (0.0, 0)
    """The last rate that was stated in place of its own, and by how many blocks in a row."""

    @property
    def tick_s(self) -> float:
        return 1 / self.sensor.rate_hz if self.sensor.rate_hz else BEAT_TICK_S

    def position_of(self, header: BlockHeader) -> float:
        return header.stamp_s - self.origin_s - self.bias_s

    def is_off_pace(self, header: BlockHeader) -> bool:
        """Whether a block came too early for a sensor in real time, or is late and shorter.

        Those are the two ways in which another device's block can come before this one's next.
        """
        if not self.pace.steady:
            return False
        offset_s = header.stamp_s + header.length_s - self.origin_s - header.arrived_s
        early_s = offset_s - self.pace.offset_s
        return early_s > JITTER_S or (early_s < -JITTER_S and header.length_s < self.block_s)

    def keeps_rate(self, header: BlockHeader) -> bool:
        """Whether a block is at this sensor's rate. If so, its header is given that rate.

        Some devices state the rate that they have just measured. It varies from block to block,
        whereas a rate that has really changed stays at its new value.
        """
        own_hz, stated_hz = self.sensor.rate_hz, header.sensor.rate_hz
        if own_hz != stated_hz:
            if not (own_hz and stated_hz) or abs(stated_hz / own_hz - 1) > _MEASURED_RATE:
                return False
            blocks = self.other_rate[1] + 1 if self.other_rate[0] == stated_hz else 1
            self.other_rate = stated_hz, blocks
            if blocks >= _NEW_RATE_BLOCKS and abs(stated_hz / own_hz - 1) > _SAME_RATE:
                return False
            header.sensor = self.sensor
        else:
            self.other_rate = 0.0, 0
            self.sensor = header.sensor
        return True

    def is_delayed(self, lag_s: float) -> bool:
        """Whether a lag is transport delay rather than an error of the sensor's clock.

        An ordered source stamps by our clock, unless it is far off.
        """
        return lag_s > JUMP_S if self.was_on_time else self.in_order and 0 < lag_s < FAR_S

    def advance(self, header: BlockHeader, in_order: bool) -> tuple[float, float, int]:
        """Returns the block's start and end, and the samples by which it slips.

        A block that is `in_order` never lands before its predecessor.
        """
        length_s, rate_hz = header.length_s, self.sensor.rate_hz
        miss_s = header.stamp_s - self.origin_s - self.bias_s - self.end_s
        if in_order and miss_s < -JUMP_S:
            self.origin_s += miss_s
            miss_s = 0.0
        skip_s = self._skip(miss_s, length_s, in_order)
        start_s = self.end_s + skip_s
        self.blocks += 1
        # A stamp that may be another device's says nothing of this one's clock.
        fork = self.senders.fork
        is_doubtful = fork and fork.is_last and self.senders.may_be_two(header.arrived_s)
        if self.blocks == 1 or not (skip_s or is_doubtful):
            miss_s -= skip_s
            self.bias_s += miss_s * min(1, max(1 / self.blocks, length_s / _BIAS_MEMORY_S))
            self.spread_s += (abs(miss_s) - self.spread_s) / 8
        self.slipping = abs(self.bias_s) > (_ALIGNED_S if self.slipping else JITTER_S)
        slip = 0
        # Stamps made at the time of sending say nothing of drift unless sending keeps to real time.
        if self.slipping and not skip_s and (self.pace.steady or not in_order):
            slip = self._slip(length_s)
        if rate_hz:
            end_s = (round(start_s * rate_hz) + header.count + slip) / rate_hz
        else:
            end_s = start_s + length_s + slip * BEAT_TICK_S
        if skip_s:
            self.late_end_s = end_s if skip_s < 0 else self.end_s
        if skip_s >= _SMALLEST_GAP_S:
            self.gaps_s = [*self.gaps_s[1 - _REMEMBERED_GAPS :], (self.end_s, start_s)]
        if end_s > self.end_s:
            self.end_s = end_s
            self.block_s = length_s
        return start_s, end_s, slip

    def fill(self, start_s: float, end_s: float) -> float:
        """Take a stretch out of the gaps, and return how much of it lay in them."""
        filled_s = 0.0
        gaps_s = []
        for from_s, to_s in self.gaps_s:
            filled_s += max(min(to_s, end_s) - max(from_s, start_s), 0)
            for rest_s in ((from_s, min(to_s, start_s)), (max(from_s, end_s), to_s)):
                if rest_s[1] - rest_s[0] >= _SMALLEST_GAP_S:
                    gaps_s.append(rest_s)
        self.gaps_s = gaps_s[-_REMEMBERED_GAPS:]
        return filled_s

    def missing_s(self, until_s: float) -> list[tuple[float, float]]:
        """The gaps before a position, with the one that the sensor's silence is making."""
        gaps_s = [*self.gaps_s, (self.end_s, until_s)]
        return [(a, min(b, until_s)) for a, b in gaps_s if min(b, until_s) - a >= _SMALLEST_GAP_S]

    def rewind(self, end_s: float) -> None:
        """Its blocks after this position have been withdrawn."""
        self.end_s = round(end_s / self.tick_s) * self.tick_s
        self.gaps_s = self.missing_s(self.end_s)

    def step(self, by_s: float) -> None:
        """Shift the positions of future blocks in one step."""
        by_s = round(by_s / self.tick_s) * self.tick_s
        self.origin_s -= by_s
        self.rewind(self.end_s + by_s)
        self.pace.shift(by_s)

    def slew(self, by_s: float) -> None:
        """Shift the positions of future blocks gradually, a sample at a time."""
        self.origin_s -= by_s
        self.bias_s += by_s
        self.slipping = True
        self.pace.shift(by_s)

    def overshoot_s(self, end_s: float) -> float:
        """How long after an epoch's end the block that completes it is sent."""
        return (self.end_s - end_s + 1e-6) % self.block_s if self.block_s else 0.0

    def _skip(self, miss_s: float, length_s: float, in_order: bool) -> float:
        """How far from the last block's end this one belongs."""
        bias_s = self.bias_s
        if not self.jitters and abs(math.remainder(miss_s + bias_s, self.tick_s)) > 1e-5:
            self.jitters = True
        # The stated rate is further off than slipping can make up for.
        if bias_s > _MAX_BIAS_S or (bias_s < -_MAX_BIAS_S and not in_order):
            self.bias_s = 0.0
            return miss_s + bias_s
        if in_order:
            return miss_s if miss_s > BURST_S else 0.0
        # While two runs take turns, the count may include another device's samples.
        fork = self.senders.fork
        is_count_sound = not (fork and fork.turns and not fork.is_rejected)
        if is_count_sound and abs(miss_s) <= JITTER_S and abs(miss_s) <= length_s / 2:
            return 0.0
        jitter_s = min(JITTER_S, 6 * self.spread_s) if self.jitters else 0.0
        if abs(miss_s) <= jitter_s:
            return 0.0
        doubt_s = min(max(jitter_s, abs(bias_s)), length_s / 2)
        if abs(self.end_s + miss_s - self.late_end_s) <= doubt_s:
            return self.late_end_s - self.end_s
        # Whole blocks were lost or overtaken, and jitter explains the rest.
        rest_s = math.remainder(miss_s, length_s)
        return miss_s - rest_s if self.sensor.rate_hz and abs(rest_s) <= jitter_s else miss_s

    def _slip(self, length_s: float) -> int:
        """Repeating or leaving out a few samples harms a signal far less than a gap does."""
        tick_s = self.tick_s
        self.may_slip_s += length_s * _SLIP_PER_S
        ticks = min(int(self.may_slip_s / tick_s), int(abs(self.bias_s) / tick_s))
        self.may_slip_s = min(self.may_slip_s - ticks * tick_s, tick_s)
        ticks = ticks if self.bias_s > 0 else -ticks
        self.bias_s -= ticks * tick_s
        return ticks


def new_timing(header: BlockHeader, origin_s: float) -> SensorTiming:
    pace = Pace(header.arrived_s, header.arrived_s)
    return SensorTiming(header.sensor, origin_s, header.in_order, pace, Senders())
