"""Holds blocks whose stamps jump, until later blocks show what happened."""

import math
from enum import Enum, auto
from typing import Final

from msgspec import Struct

from hypnod.timeline.context import FAR_S, FOREIGN_S, JUMP_S, LASTING_S, BlockHeader

SETTLED_AFTER_S: Final = 2.9
"""A run that has not gained on the clock for this long has emptied its device's buffer."""


class Verdict(Enum):
    WAIT = auto()
    STAMPS_ARE_TRUE = auto()
    CLOCK_JUMPED = auto()


class HeldRun(Struct, array_like=True):
    """One sensor's run of blocks, and how its bed stood when the first came."""

    was_live: bool
    """Whether signals were coming in real time, so that arrival times can check the stamps."""
    is_unbroken: bool
    """Whether the first block came before the sensor had gone silent."""
    furthest_s: float
    offset_s: float
    """The bed's present position minus the steady clock."""
    headers: list[BlockHeader] = []
    later_s: float = 0.0
    """The signal that has come after the first block."""
    gain_s: float = -math.inf
    """How far that signal was ahead of the time that it took to come, at `gained_s`."""
    gained_s: float = 0.0

    @property
    def length_s(self) -> float:
        return self.headers[0].length_s + self.later_s

    def miss_s(self, header: BlockHeader) -> float:
        """How far a block is from continuing the run."""
        last = self.headers[-1]
        return abs(header.stamp_s - last.stamp_s - last.length_s)

    def add(self, header: BlockHeader) -> None:
        if self.headers:
            self.later_s += header.length_s
        self.headers.append(header)
        gain_s = self.later_s - (header.arrived_s - self.headers[0].arrived_s)
        if gain_s > self.gain_s + 1:
            self.gain_s = gain_s
            self.gained_s = header.arrived_s

    def start_by_arrival_s(self) -> float:
        """The position of the first block, if the one that came quickest had only just ended."""
        first_s = self.headers[0].stamp_s
        headers = self.headers if self.gain_s > 0 else self.headers[:1]
        starts_s = (h.arrived_s - (h.stamp_s + h.length_s - first_s) for h in headers)
        return min(starts_s) + self.offset_s

    def is_catching_up(self) -> bool:
        """Whether it began after a silence, and may still be sending what it has kept."""
        settled_s = self.headers[-1].arrived_s - self.gained_s
        return self.was_live and not self.is_unbroken and settled_s < SETTLED_AFTER_S

    def verdict(self, ahead_s: float, is_past: bool, furthest_s: float, alone: bool) -> Verdict:
        """`ahead_s` is from the bed's present to the first stamp.

        `is_past` holds if that stamp lies between the night's start and now. With `alone`, no
        sensor goes on as before.
        """
        elapsed_s = self.headers[-1].arrived_s - self.headers[0].arrived_s
        is_foreign = abs(ahead_s) > FOREIGN_S and not is_past
        if self.headers[0].after_silence or (is_foreign and self.was_live and not self.is_unbroken):
            return Verdict.WAIT if self.is_catching_up() else Verdict.CLOCK_JUMPED
        # Old stamps are usually a buffer's, whose sender may stall, so they take more proof.
        least_s, tolerance = (0.9, 0.5) if ahead_s > 0 else (SETTLED_AFTER_S, 0.2)
        real_time = elapsed_s >= least_s and abs(self.later_s - elapsed_s) <= elapsed_s * tolerance
        lasting = self.later_s >= LASTING_S
        if real_time and self.was_live:
            return Verdict.CLOCK_JUMPED
        if not (real_time or lasting or self.later_s > elapsed_s + JUMP_S):
            return Verdict.WAIT
        if is_foreign:
            # While the sensor's own stamps go on as well, this is a buffer that waits for its gap.
            return Verdict.WAIT if self.was_live and not real_time else Verdict.CLOCK_JUMPED
        if ahead_s < 0 and not self.was_live:
            return Verdict.CLOCK_JUMPED if lasting else Verdict.WAIT
        if ahead_s <= FAR_S:
            return Verdict.STAMPS_ARE_TRUE
        if not (alone or lasting):
            return Verdict.WAIT
        others_went_on = furthest_s - self.furthest_s > LASTING_S / 2
        return Verdict.STAMPS_ARE_TRUE if is_past and not others_went_on else Verdict.CLOCK_JUMPED
