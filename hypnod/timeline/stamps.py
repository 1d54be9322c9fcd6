"""Stamps that cannot place a block as they are: absent, too coarse, or counted in milliseconds."""

import math
from typing import Final

import numpy as np
from msgspec import Struct

from hypnod.timeline.context import FOREIGN_S, JITTER_S, JUMP_S, BlockHeader

_FLOAT32_STEP_S: Final = 128.0
"""What a 32-bit float resolves of today's Unix time."""
_UNITS_PER_S: Final = (1e3, 1e6)
_REMEMBERED_BLOCKS: Final = 64
_MAX_CORRECTION: Final = 0.1
"""Of its length, the most by which a counted block is moved towards its arrival."""
_LAG_S: Final = 1.5
_LAGGING_FOR_S: Final = 10.0
"""A count that stays `_LAG_S` behind the arrivals for this long has missed some blocks."""


class StampRepair(Struct, array_like=True):
    """Follows one sensor's stamps, and replaces unusable ones by counting its samples."""

    stamp_s: float = math.nan
    """The last block's stamp, as it was sent."""
    length_s: float = 0.0
    arrived_s: float = -math.inf
    next_s: float = math.nan
    """The repaired stamp of a block that continues the last."""
    resolution_s: float = math.inf
    """The largest step that every stamp so far has been a multiple of. Zero if there is none."""
    is_coarse: bool = False
    has_advanced: bool = False
    """Whether a stamp has ever followed from the block before it, as seconds do."""
    units_per_s: float = 1.0
    first_stamp: float = 0.0
    fingerprints: list[int] = []
    usual_offset_s: float | None = None
    """For blocks that are placed by arrival: the arrival minus the stamp, when they are on time."""
    lag_s: float = 0.0
    """How much later the last counted block came than the quickest, for its place in the count."""
    lagging: tuple[float, float] | None = None
    """The time since which `lag_s` has exceeded `_LAG_S`, and its minimum since then."""

    @property
    def has_dates(self) -> bool:
        """Whether the stamps are read from a clock, which can be right or wrong."""
        is_counted = math.isnan(self.stamp_s) or (self.is_coarse and self.resolution_s > 1)
        return self.units_per_s == 1 and not is_counted

    @property
    def fault(self) -> str | None:
        """What is wrong with the stamps that the device sends, in words."""
        if self.units_per_s != 1:
            return f"counts {'milliseconds' if self.units_per_s == 1e3 else 'microseconds'}"
        return "is too coarse for its blocks" if self.is_coarse else None

    def repair(self, header: BlockHeader) -> bool:
        """Give the header a usable stamp. Returns False for a repeat of a counted block."""
        stamp_s = header.stamp_s
        if math.isnan(stamp_s):
            if header.redelivered and header.fingerprint in self.fingerprints:
                return False
            self._remember(header)
            self._count_by_arrival(header)
        else:
            if not self.has_advanced:
                self._judge_first_steps(header)
            if self.units_per_s != 1:
                header.stamp_s = self.first_stamp + (stamp_s - self.first_stamp) / self.units_per_s
            elif self.resolution_s and not self._count_if_coarse(header):
                return False
        self.stamp_s = stamp_s
        self.length_s = header.length_s
        self.arrived_s = header.arrived_s
        self.next_s = header.stamp_s + header.length_s
        return True

    def _judge_first_steps(self, header: BlockHeader) -> None:
        step = header.stamp_s - self.stamp_s
        self.has_advanced = abs(step - self.length_s) <= min(JITTER_S, self.length_s / 2)
        if abs(header.stamp_s - header.wall_s) > FOREIGN_S:
            for units_per_s in _UNITS_PER_S:
                if math.isclose(step / units_per_s, self.length_s, rel_tol=0.3):
                    self.units_per_s = units_per_s
                    self.first_stamp = self.stamp_s
                    self.has_advanced = True

    def _count_if_coarse(self, header: BlockHeader) -> bool:
        stamp_s = header.stamp_s
        self.resolution_s = min(self.resolution_s, _resolution_s(stamp_s))
        if self.resolution_s <= header.length_s:
            self.is_coarse = False
            self.fingerprints = []
            return True
        if header.fingerprint in self.fingerprints:
            return not self.is_coarse
        self._remember(header)
        # A first block late in its second is followed at once by the stamp of the next second.
        has_ticked = stamp_s - self.stamp_s == 1 and header.arrived_s - self.arrived_s < 0.9
        self.is_coarse |= stamp_s == self.stamp_s or (has_ticked and len(self.fingerprints) == 2)
        if self.is_coarse and self.resolution_s > 1:
            self._count_by_arrival(header)
        elif self.is_coarse and abs(self.next_s - stamp_s) < 1 + JITTER_S:
            header.stamp_s = self.next_s
        return True

    def _count_by_arrival(self, header: BlockHeader) -> None:
        if math.isnan(self.next_s):
            header.stamp_s = header.wall_s - header.length_s
            return
        header.stamp_s = self.next_s
        waited_s = header.arrived_s - self.arrived_s
        header.after_silence = waited_s > header.length_s + min(2 + header.length_s / 2, JUMP_S)
        offset_s = header.arrived_s - header.stamp_s
        if header.after_silence:
            self.usual_offset_s = None
        elif waited_s < header.length_s / 2:
            # A block within a burst says nothing of the device's pace.
            return
        elif self.usual_offset_s is None:
            self.usual_offset_s = offset_s
        elif abs(error_s := offset_s - self.usual_offset_s) > 2 * JITTER_S:
            # The device does not keep to its stated rate, and the count must not carry it away.
            header.stamp_s += math.copysign(_MAX_CORRECTION * header.length_s, error_s)
        if header.after_silence:
            self.lag_s = 0.0
            self.lagging = None
        else:
            self.lag_s = max(self.lag_s + waited_s - header.length_s, 0)
            header.stamp_s += self._missed_s(header)

    def _missed_s(self, header: BlockHeader) -> float:
        """The gap to leave for single lost blocks, or for a device that is slower than it says.

        Without it the night would fall ever further behind, and no result would be current.
        """
        since_s, least_s = self.lagging or (header.arrived_s, math.inf)
        least_s = min(least_s, self.lag_s)
        self.lagging = (since_s, least_s) if least_s > _LAG_S else None
        if not self.lagging or header.arrived_s - since_s < _LAGGING_FOR_S:
            return 0.0
        # A larger gap would be taken for a jump of the clock.
        gap_s = min(least_s, JUMP_S - 1)
        # What was lost is whole blocks or beats. Any other gap would pass for an irregular beat.
        step_s = header.length_s / (1 if header.sensor.rate_hz else header.count - 1)
        if 0 < step_s <= gap_s:
            gap_s -= gap_s % step_s
        self.lag_s -= gap_s
        self.lagging = None
        return gap_s

    def _remember(self, header: BlockHeader) -> None:
        self.fingerprints = [*self.fingerprints[1 - _REMEMBERED_BLOCKS :], header.fingerprint]


def _resolution_s(stamp_s: float) -> float:
    if stamp_s % 1:
        return 0.0
    # A 32-bit float is written with all its digits, with as few as identify it, or with seven.
    single = np.float32(stamp_s)
    is_single = stamp_s in (float(single), float(str(single))) or not stamp_s % 1000
    return _FLOAT32_STEP_S if is_single else 1.0
