"""How far a night has got: where its blocks lie, and which epochs have waited long enough."""

import math
from typing import Final

from msgspec import Struct

from hypnod.sensors.windowing import whole_epochs
from hypnod.terms import EPOCH_S
from hypnod.timeline.context import JITTER_S, JUMP_S, LASTING_S, OVERTAKING_S, BlockHeader, Context
from hypnod.timeline.jumps import HeldRun
from hypnod.timeline.sensor import SensorTiming

SETTLE_S: Final = 0.5
"""How long an epoch of a backlog waits for a sensor that nobody expects."""
_DRIFT_STEP_S: Final = 0.015 * LASTING_S
"""The most that the night's clock is adjusted at a time, which follows a drift of 1.5%."""
_REMEMBERED_CONFLICTS: Final = 64


class LateRun(Struct, array_like=True):
    """A sensor's consecutive blocks that an ended night has taken, such as a device's buffer."""

    next_s: float
    """The position at which its last block ends."""
    arrived_s: float
    interval_s: float
    """The time between the arrivals of its last two blocks."""


class Ending(Struct, array_like=True):
    """What an ended night needs to recognise its own signal when that comes late."""

    end_s: float
    """The position at which its span ends. Infinite until something shows where that is."""
    heard_s: float
    """When it ended, or last took a block."""
    command_s: float = -math.inf
    """The position that the time of the command has by the night's stamps."""
    runs: dict[str, LateRun] = {}
    """By sensor, the run that the night has last taken a block of."""
    replaced: list[str] = []
    """The sensors whose stamps are being used again, by another night."""
    is_expired: bool = False
    """Whether its samples have been given up, and it only waits for a buffer that follows them."""


class NightTiming(Struct, array_like=True):
    """Epochs before `closed` can be staged. Those from `dirty_from` on have changed since then."""

    serial: int
    began_s: float
    """The night's start on the steady clock."""
    origin_s: float
    """The same moment by its sensors' clock."""
    heard_s: float
    """When a sensor last got further."""
    limit_s: float = math.inf
    """The position at which the night ends even if its signal goes on."""
    is_played: bool = False
    """Whether the night is played from files or simulations, so that no clock applies."""
    closed: int = 0
    dirty_from: int | None = None
    revisable_from: int = 0
    """The first epoch whose samples are still in the log."""
    late_first_s: float = 0.0
    late_due_s: float = 0.0
    """When the first late block came, and when the last is likely to have come."""
    furthest_s: float = 0.0
    """The furthest that any sensor has got."""
    drift_s: float = 0.0
    """How far the sensors' count of time has fallen behind ours."""
    verified: bool = False
    """Whether the stamps have been seen to agree with our clock, or have been corrected."""
    was_steady: bool = False
    """Whether any signal has come in real time."""
    silent_from_s: float = -math.inf
    sensors: dict[str, SensorTiming] = {}
    origins_s: dict[str, float] = {}
    """The origins of the sensors whose clocks were found to be wrong before they joined."""
    held: dict[str, HeldRun] = {}
    not_before_s: dict[int, float] = {}
    """By open epoch, the time until which it stays open in any case."""
    grace_from_s: dict[int, float] = {}
    """By open epoch that a sensor has passed, when the others' grace began."""
    conflicts: list[tuple[str, int, int]] = []
    """A sensor, and the first and last of a run of epochs in which it had a second sender."""
    ending: Ending | None = None

    def time_of(self, position_s: float) -> float:
        """When the signal at a position was sampled, on the steady clock."""
        return self.began_s + self.drift_s + position_s

    def present_s(self, now_s: float) -> float:
        """The position that the signal would have reached, had all sensors gone on in real time."""
        offsets_s = (s.end_s - s.pace.arrived_s for s in self.sensors.values() if s.blocks)
        return now_s + max(offsets_s, default=self.furthest_s - self.heard_s)

    def clock_errors_s(self, skew_s: float) -> dict[str, float]:
        """`skew_s` is Unix time minus the steady clock."""
        start_s = self.time_of(0) + skew_s
        return {
            name: round(sensor.origin_s - start_s)
            for name, sensor in self.sensors.items()
            if not sensor.in_order and abs(sensor.origin_s - start_s) > JUMP_S
        }

    def first_gap_s(self, from_s: float, until_s: float) -> float | None:
        """The first position between the two at which a sensor lacks signal."""
        gaps_s = (gap_s for sensor in self.sensors.values() for gap_s in sensor.missing_s(until_s))
        return min((max(a, from_s) for a, b in gaps_s if b > from_s + 1e-6), default=None)

    def conflicting(self, epoch: int) -> list[str]:
        return sorted({name for name, first, last in self.conflicts if first <= epoch <= last})

    def note_conflict(self, name: str, from_s: float, until_s: float) -> None:
        last = int(max(until_s - 1e-6, 0) // EPOCH_S)
        first = min(int(max(from_s, 0) // EPOCH_S), last)
        for index, (other, was_first, was_last) in enumerate(self.conflicts):
            if other == name and was_first <= first <= was_last + 1:
                self.conflicts[index] = name, was_first, max(last, was_last)
                return
        self.conflicts = [*self.conflicts[1 - _REMEMBERED_CONFLICTS :], (name, first, last)]

    def place(
        self, sensor: SensorTiming, header: BlockHeader, in_order: bool, context: Context
    ) -> float:
        """Put a block in its place, and return the position of its start."""
        had_reached_s = sensor.end_s
        joined = sensor.blocks > 0
        start_s, end_s, slip = sensor.advance(header, in_order)
        if start_s < had_reached_s - 1e-6:
            new_s = sensor.fill(start_s, end_s) + max(end_s - had_reached_s, 0)
        else:
            new_s = end_s - start_s
        oldest_s = self.revisable_from * EPOCH_S
        if new_s < end_s - start_s or start_s < oldest_s:
            per_s = header.count / (end_s - start_s)
            too_old_s = min(max(oldest_s - start_s, 0), end_s - start_s)
            context.dropped.late += round(too_old_s * per_s)
            context.dropped.duplicate += round(max(end_s - start_s - new_s - too_old_s, 0) * per_s)
        if end_s > oldest_s:
            samples = context.nights.samples(self.serial)
            samples.place(header, start_s, slip, joined and start_s == had_reached_s)
            if start_s + 1e-3 < self.closed * EPOCH_S:
                self.note_change(start_s, header.arrived_s)
                if any(
                    a - JITTER_S <= end_s < b for a, b in sensor.missing_s(self.closed * EPOCH_S)
                ):
                    # The rest of this buffer is likely to follow, faster than real time.
                    self.late_due_s += min(header.length_s, EPOCH_S) + context.grace_s
        return start_s

    def note_change(self, position_s: float, now_s: float) -> None:
        """The samples of closed epochs have changed from this position on."""
        epoch = max(int((position_s + 1e-3) // EPOCH_S), self.revisable_from)
        if epoch >= self.closed:
            return
        if self.dirty_from is None:
            self.late_first_s = now_s
        self.dirty_from = epoch if self.dirty_from is None else min(self.dirty_from, epoch)
        self.late_due_s = now_s + SETTLE_S

    def take(
        self, sensor: SensorTiming, header: BlockHeader, in_order: bool, context: Context
    ) -> None:
        """Place a block of the open night, and learn from its arrival."""
        now_s, grace_s = header.arrived_s, context.grace_s
        had_reached_s, is_new = sensor.end_s, not sensor.blocks
        start_s = self.place(sensor, header, in_order, context)
        end_s, pace = sensor.end_s, sensor.pace
        if end_s <= had_reached_s:
            return
        if start_s > had_reached_s + 1e-6 and not in_order:
            sensor.was_on_time = False
            # The skipped blocks may only be out of order.
            for position_s in (had_reached_s, start_s - 1e-6):
                self._hold_open(int(position_s // EPOCH_S), now_s + grace_s)

        was_silent, waited_s = now_s > sensor.silent_from_s, now_s - pace.arrived_s
        pace.note(end_s + sensor.bias_s, now_s)
        lag_s = now_s - self.time_of(end_s)
        is_wrong = not self.verified and abs(lag_s) > JUMP_S and not sensor.is_delayed(lag_s)
        if is_wrong and pace.is_real_time(now_s):
            # Old stamps that keep coming in real time mean that the clock is wrong.
            self.began_s += round(lag_s)
            context.nights.redate(self.serial, round(lag_s))
            lag_s = 0.0
        if on_time := abs(lag_s) <= JUMP_S:
            self.verified = sensor.was_on_time = True
        sensor.live = pace.steady or on_time
        if now_s > self.heard_s:
            self.heard_s = now_s
        interval_s = sensor.block_s if sensor.live else min(sensor.block_s, waited_s)
        silent_from_s = now_s + interval_s + max(grace_s, SETTLE_S)
        if silent_from_s > self.silent_from_s:
            self.silent_from_s = silent_from_s
        # A block that came too late is still worth waiting after, if the next can be in time.
        if end_s + sensor.block_s > self.closed * EPOCH_S:
            sensor.silent_from_s = silent_from_s
        if end_s > self.furthest_s:
            self._advance(end_s, now_s, sensor.live, was_silent or is_new, grace_s)
        if pace.steady:
            self.was_steady = True
        if pace.steady and now_s - pace.since_s >= LASTING_S:
            pace.since_s = now_s
            self._align(sensor, now_s, context)
        elif lag_s < -OVERTAKING_S:
            self._hold_back(sensor, now_s, context)

    def nothing_due_until_s(self, context: Context) -> float:
        """The time before which a poll does nothing, unless a block comes first."""
        if self.grace_from_s or self.held:
            return -math.inf
        return min(self.silent_from_s, self.heard_s + context.grace_s)

    def close_due(self, now_s: float, context: Context) -> None:
        while (self.closed + 1) * EPOCH_S <= self.limit_s and self._is_due(now_s, context):
            self.not_before_s.pop(self.closed, None)
            self.grace_from_s.pop(self.closed, None)
            self.closed += 1

    def find_furthest(self, now_s: float) -> None:
        """Call it after a sensor has been moved or has had blocks withdrawn."""
        self.furthest_s = max(sensor.end_s for sensor in self.sensors.values())
        self.grace_from_s = {
            number: self.grace_from_s.get(number, now_s)
            for number in range(self.closed, whole_epochs(self.furthest_s))
        }

    def _hold_open(self, number: int, until_s: float) -> None:
        if number >= self.closed:
            self.not_before_s[number] = max(until_s, self.not_before_s.get(number, until_s))

    def _advance(
        self, furthest_s: float, now_s: float, live: bool, unexpected: bool, grace_s: float
    ) -> None:
        had_reached_s, self.furthest_s = self.furthest_s, furthest_s
        if furthest_s + 1e-6 < (self.closed + 1) * EPOCH_S:
            return
        for number in range(
            max(self.closed, whole_epochs(had_reached_s)), whole_epochs(furthest_s)
        ):
            # A sensor whose clock runs ahead must not hurry the others.
            ends_s = self.time_of((number + 1) * EPOCH_S)
            self.grace_from_s[number] = max(now_s, ends_s) if live else math.inf
            if unexpected or not live:
                self._hold_open(number, now_s + min(SETTLE_S, grace_s))

    def _is_due(self, now_s: float, context: Context) -> bool:
        end_s = (self.closed + 1) * EPOCH_S
        sensors = self.sensors.values()
        grace_from_s = self.grace_from_s.get(self.closed)
        if grace_from_s is None:
            # No sensor has reached the end, so only the clock can.
            grace_from_s = math.inf
            overdue_s = context.grace_s + context.pause_s
            if now_s - self.heard_s < overdue_s and now_s < self.silent_from_s:
                return False
            overdue_s += min((sensor.overshoot_s(end_s) for sensor in sensors), default=0)
            if self.present_s(now_s) < end_s + overdue_s:
                return False
        if now_s < self.not_before_s.get(self.closed, now_s):
            return False
        return not any(
            sensor.end_s < end_s - 1e-6
            and now_s < sensor.silent_from_s
            and now_s < grace_from_s + context.grace_s + sensor.overshoot_s(end_s)
            for sensor in sensors
        )

    def _best_offset_s(self, now_s: float) -> float | None:
        """The offset of the real-time sensor whose clock is nearest to ours."""
        offsets_s = (
            sensor.pace.offset_s
            for sensor in self.sensors.values()
            if sensor.pace.steady and now_s < sensor.silent_from_s
        )
        return min(offsets_s, key=lambda offset_s: abs(offset_s + self.began_s), default=None)

    def _align(self, sensor: SensorTiming, now_s: float, context: Context) -> None:
        """Bring a sensor that has long kept to real time into line with the bed's best clock."""
        offset_s = self._best_offset_s(now_s)
        if offset_s is None:
            offset_s = self.present_s(now_s) - now_s
        behind_s = -offset_s - self.time_of(0)
        if abs(behind_s) > JUMP_S and self.verified and not sensor.was_on_time:
            offset_s += behind_s
        elif 2 * JITTER_S < abs(behind_s) <= JUMP_S and not sensor.in_order:
            # The first half second is not corrected, since it may be transport delay.
            self.drift_s += math.copysign(min(abs(behind_s) - JITTER_S, _DRIFT_STEP_S), behind_s)
        lag_s = offset_s - sensor.pace.offset_s
        if lag_s > JUMP_S and sensor.is_delayed(lag_s):
            return
        if abs(lag_s) > max(context.grace_s, 2 * JITTER_S):
            self._step(sensor, lag_s, now_s, context)
        elif sensor.usual_lag_s is None:
            # A lag within the grace is transport delay. Only a growing lag is drift.
            sensor.usual_lag_s = abs(lag_s)
        elif abs(lag_s) > sensor.usual_lag_s + JITTER_S:
            sensor.slew(lag_s - math.copysign(sensor.usual_lag_s, lag_s))

    def _hold_back(self, sensor: SensorTiming, now_s: float, context: Context) -> None:
        """A sensor that races into the future must not drag along those that keep to real time."""
        offset_s = self._best_offset_s(now_s)
        if offset_s is not None and sensor.pace.offset_s - offset_s > OVERTAKING_S:
            self._step(sensor, offset_s - sensor.pace.offset_s, now_s, context)

    def _step(self, sensor: SensorTiming, by_s: float, now_s: float, context: Context) -> None:
        sensor.step(by_s)
        sensor.usual_lag_s = 0.0
        samples = context.nights.samples(self.serial)
        context.dropped.limit += samples.withdraw(sensor.sensor.name, sensor.end_s)
        self.note_change(sensor.end_s, now_s)
        self.find_furthest(now_s)
