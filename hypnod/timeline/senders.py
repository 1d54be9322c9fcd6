"""Two devices on one sensor's topic. The first goes on, and the second's blocks are dropped.

A message does not say who sent it, so senders are told apart by their stamps: each makes a run of
blocks in which every stamp continues the one before. One device makes two runs as well, when it
sends a buffer beside its live signal, repeats itself, or is overtaken. So two runs are a conflict
only if they take turns, and the evidence shows that they cannot be one device's.
"""

import math
from typing import Final

from msgspec import Struct

from hypnod.timeline.context import JITTER_S, BlockHeader

TURNS: Final = 4
"""How often two runs must have followed each other."""
_REAL_TIME_FOR_S: Final = 2.5
_AHEAD_S: Final = 2.0
_FORGET_AFTER_S: Final = 10.0
_MAX_ADDRESSES: Final = 2000


class Run(Struct, array_like=True, gc=False):
    next_stamp_s: float
    arrived_s: float
    length_s: float

    @property
    def offset_s(self) -> float:
        return self.next_stamp_s - self.arrived_s

    def miss_s(self, header: BlockHeader, jitter_s: float) -> float:
        """By how much a block misses the run's end, or infinity if it does not continue it."""
        miss_s = abs(header.stamp_s - self.next_stamp_s)
        is_near = miss_s <= jitter_s and miss_s <= JITTER_S and miss_s <= 0.6 * header.length_s
        return miss_s if is_near else math.inf

    def extend(self, header: BlockHeader) -> None:
        self.next_stamp_s = header.stamp_s + header.length_s
        self.arrived_s = header.arrived_s
        self.length_s = header.length_s


class Fork(Struct, array_like=True):
    """A second run, which began while the first was going on."""

    run: Run
    began_s: float
    first_offset_s: float
    """The first run's offset when this one began."""
    own_offset_s: float
    addresses: list[int]
    turns: int = 0
    is_last: bool = True
    """Whether the last block was its own."""
    is_rejected: bool = False


class Senders(Struct, array_like=True):
    first: Run | None = None
    fork: Fork | None = None

    @property
    def is_conflict(self) -> bool:
        return self.fork is not None and self.fork.is_rejected

    def may_be_two(self, now_s: float) -> bool:
        """Whether there are two runs, neither of which has missed a block or been rejected."""
        if not (self.first and self.fork) or self.fork.is_rejected:
            return False
        runs = self.first, self.fork.run
        return all(now_s <= run.arrived_s + run.length_s + JITTER_S for run in runs)

    def take(self, header: BlockHeader, jitter_s: float, *, is_off_pace: bool) -> bool:
        """Add a block to the run that it continues. Returns whether that is the second run.

        A block that `is_off_pace` begins a second run even if its stamp continues the first.
        """
        first, fork = self.first, self.fork
        if first is None:
            self.first = _run_of(header)
            return False
        miss_s = first.miss_s(header, jitter_s)
        if fork and _fits_better(fork.run, first, header, jitter_s):
            fork.run.extend(header)
            fork.turns += not fork.is_last
            fork.is_last = True
            if not fork.is_rejected and len(fork.addresses) < _MAX_ADDRESSES:
                fork.addresses.append(header.address)
            if _has_stopped(first, header) and not fork.is_rejected:
                self.first, self.fork = fork.run, None
                return False
            return True
        if fork and _has_stopped(fork.run, header):
            fork = self.fork = None
        if miss_s < math.inf and (fork or not is_off_pace):
            first.extend(header)
            if fork:
                fork.turns += fork.is_last
                fork.is_last = False
            return False
        run = _run_of(header)
        if fork and fork.is_rejected:
            # One of the two has lost a block. It is the one whose clock this stamp fits.
            if abs(run.offset_s - fork.run.offset_s) < abs(run.offset_s - first.offset_s):
                fork.run = run
                return True
            self.first = run
            return False
        if fork and fork.is_last and not fork.turns and len(fork.addresses) > TURNS:
            # The sender has left its first run for good.
            first = self.first = fork.run
        self.fork = Fork(run, header.arrived_s, first.offset_s, run.offset_s, [header.address])
        return True

    def are_two_live_clocks(self, starts_before_the_night: bool) -> bool:
        """Whether both runs keep to real time, and the second cannot be a buffer of the first."""
        first, fork = self.first, self.fork
        assert first and fork
        return (
            min(first.arrived_s, fork.run.arrived_s) - fork.began_s >= _REAL_TIME_FOR_S
            and abs(first.offset_s - fork.first_offset_s) <= 2 * JITTER_S
            and abs(fork.run.offset_s - fork.own_offset_s) <= 2 * JITTER_S
            and (starts_before_the_night or fork.run.offset_s > first.offset_s + _AHEAD_S)
        )


def _run_of(header: BlockHeader) -> Run:
    return Run(header.stamp_s + header.length_s, header.arrived_s, header.length_s)


def _fits_better(run: Run, other: Run, header: BlockHeader, jitter_s: float) -> bool:
    """Where a stamp continues both runs, the block's arrival may tell whose it is."""
    miss_s, other_miss_s = run.miss_s(header, jitter_s), other.miss_s(header, jitter_s)
    offset_s = _run_of(header).offset_s
    nearer_s = abs(offset_s - other.offset_s) - abs(offset_s - run.offset_s)
    if max(miss_s, other_miss_s) < math.inf and abs(nearer_s) > JITTER_S:
        return nearer_s > 0
    return miss_s < other_miss_s


def _has_stopped(run: Run, header: BlockHeader) -> bool:
    longest_s = max(run.length_s, header.length_s)
    return header.arrived_s - run.arrived_s > _FORGET_AFTER_S + 2 * longest_s
