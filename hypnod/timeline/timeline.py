"""One bed's blocks to its nights: which night each belongs to, and when nights begin and end."""

import math
from collections import deque
from collections.abc import Iterable
from typing import Final

from msgspec import Struct, field

from hypnod.sensors.windowing import whole_epochs
from hypnod.terms import EPOCH_S
from hypnod.timeline.admission import Admission
from hypnod.timeline.context import JITTER_S, JUMP_S, BlockHeader, Context, EndCause
from hypnod.timeline.ended import claim, may_want, misfit_s, weighed_s
from hypnod.timeline.night import SETTLE_S, Ending, NightTiming
from hypnod.timeline.opening import Opening, lag_s
from hypnod.timeline.sensor import new_timing
from hypnod.timeline.stamps import StampRepair

_ALMOST_AN_EPOCH_S: Final = EPOCH_S - 1e-3


class TimelineState(Struct, array_like=True):
    """While a night is open, `opening` is empty."""

    open: NightTiming | None = None
    ended: list[NightTiming] = []
    """The nights that can still take late signal, the oldest first."""
    opening: Opening = field(default_factory=Opening)
    stamps: dict[str, StampRepair] = {}
    serial: int = 0
    """The number of the last night that began."""

    @property
    def is_waiting(self) -> bool:
        return bool(self.open.held if self.open else self.opening.headers)

    def waiting(self) -> list[BlockHeader]:
        """The blocks that have no place yet."""
        runs = list(self.open.held.values()) if self.open else []
        return [*self.opening.headers, *(header for run in runs for header in run.headers)]


class Timeline:
    def __init__(self, state: TimelineState, context: Context, restarted_s: float) -> None:
        """`restarted_s` is the time since which the daemon has been able to hear the bed."""
        self.state = state
        self._context = context
        self._restarted_s = restarted_s
        self._admission = Admission(state.open, context, self._pass_back) if state.open else None

    def add(self, header: BlockHeader) -> bool:
        """Take a device's block. Returns whether it is for the open night, or the one to come."""
        if header.count <= (0 if header.sensor.rate_hz else 1):
            return False
        if not header.in_order and not self._repair_of(header).repair(header):
            self._context.dropped.duplicate += header.count
            return False
        rest = self._unclaimed(header, proven=False) if self.state.ended else header
        if rest and (waiting := self._admit(rest)):
            self._route(waiting)
        if header.arrived_s >= self.nothing_due_until_s():
            self.poll(header.arrived_s)
        return rest is not None

    def poll(self, now_s: float) -> None:
        """Let time pass: open a night, close epochs that nothing will complete, end an idle one."""
        context = self._context
        self._open_by(now_s)
        if self._admission is None or self._admission.night.is_played:
            return
        night = self._admission.night
        self._admission.poll(now_s)
        idle_at_s = night.heard_s + context.idle_s
        if night.heard_s < self._restarted_s <= now_s:
            # The broker or the devices may have kept what came while the daemon was away.
            if now_s < self._restarted_s + EPOCH_S:
                night.close_due(night.heard_s + context.grace_s + SETTLE_S, context)
                return
            if idle_at_s < self._restarted_s:
                idle_at_s = night.heard_s
        night.close_due(min(now_s, idle_at_s), context)
        if now_s >= idle_at_s and self.is_silent(now_s):
            waiting = self._admission.hand_over()
            is_current = _is_current(night, night.heard_s)
            self._end("idle", now_s, math.inf if is_current else night.furthest_s)
            self._route(waiting)

    def nothing_due_until_s(self) -> float:
        """Before this time `poll` does nothing, unless a block comes first."""
        if night := self.state.open:
            return math.inf if night.is_played else night.nothing_due_until_s(self._context)
        return -math.inf if self.state.opening.headers else math.inf

    def is_silent(self, now_s: float) -> bool:
        night = self.state.open
        if night is None:
            return not self.state.opening.headers
        return not night.is_played and now_s - self._context.pause_s >= night.silent_from_s

    def position_s(self, now_s: float) -> float:
        """Where the open night has got to."""
        night = self.state.open
        assert night
        return night.furthest_s if night.is_played else night.present_s(now_s)

    def end_night(self, cause: EndCause, now_s: float) -> None:
        """Close every whole epoch. After a command, what the night lacks may still come."""
        state, is_command = self.state, cause in ("end", "new")
        self._open_by(math.inf)
        for night in state.ended:
            if night.ending and night.ending.end_s == math.inf:
                night.ending.end_s = now_s - night.time_of(0)
        if self._admission is None:
            return
        night = self._admission.night
        self._admission.poll(math.inf)
        command_s = now_s - night.time_of(0) if is_command else -math.inf
        # If the night has only ever been a backlog, a command falls where the signal has got to.
        is_current = is_command and _is_current(night, now_s)
        self._end(cause, now_s, max(command_s if is_current else 0, night.furthest_s), command_s)

    def forget(self, serial: int) -> None:
        """The night takes no more signal."""
        state = self.state
        state.ended = [night for night in state.ended if night.serial != serial]
        if state.open and state.open.serial == serial:
            state.open = self._admission = None

    def play(self, header: BlockHeader, from_s: float) -> None:
        """Take a block of a file or simulation, which has been played up to `from_s`."""
        night = self._played_night(from_s, header.arrived_s, header.wall_s)
        start_s, name = header.stamp_s - night.origin_s, header.sensor.name
        if name not in night.sensors:
            night.sensors = night.sensors | {name: new_timing(header, night.origin_s)}
        sensor = night.sensors[name]
        sensor.block_s = header.length_s
        sensor.end_s = max(sensor.end_s, start_s + header.length_s)
        self._context.nights.samples(night.serial).place(header, start_s)

    def played(self, from_s: float, until_s: float, now_s: float, wall_s: float) -> None:
        """Every sample of the files and simulations before `until_s` has been delivered."""
        night = self._played_night(from_s, now_s, wall_s)
        night.furthest_s = max(night.furthest_s, until_s - night.origin_s)
        night.closed = whole_epochs(night.furthest_s)
        night.heard_s = now_s
        night.drift_s = now_s - night.began_s - night.furthest_s

    def _played_night(self, from_s: float, now_s: float, wall_s: float) -> NightTiming:
        if self.state.open is None:
            self._begin(wall_s, from_s, now_s, wall_s).is_played = True
        assert self.state.open
        return self.state.open

    def _repair_of(self, header: BlockHeader) -> StampRepair:
        stamps = self.state.stamps
        repair = stamps.get(header.sensor.name)
        if repair is None:
            if len(stamps) >= 2 * self._context.max_sensors:
                del stamps[min(stamps, key=lambda name: stamps[name].arrived_s)]
            repair = stamps[header.sensor.name] = StampRepair()
        return repair

    def _route(self, headers: Iterable[BlockHeader]) -> None:
        waiting = deque(headers)
        while waiting:
            if header := self._unclaimed(waiting.popleft(), proven=False):
                waiting.extendleft(reversed(self._admit(header)))

    def _admit(self, header: BlockHeader) -> list[BlockHeader]:
        """Returns the blocks that are to be routed again, because a night has begun or ended."""
        if self._admission is None:
            self.state.opening.add(header)
            return self._open() if self.state.opening.is_full else []
        if next_nights := self._admission.add(header):
            self._end_by_itself()
        return next_nights

    def _unclaimed(self, header: BlockHeader, *, proven: bool) -> BlockHeader | None:
        """What is left of a block once the ended nights have taken their own."""
        ended = self.state.ended
        own_s = math.inf if proven else self._misfit_s(header)
        # The stamps of a slow clock and of the last sleeper's buffer can cross.
        if own_s < math.inf and all(own_s <= misfit_s(night, header) for night in ended):
            return header
        for night in ended:
            if (rest := claim(night, header, self._context, proven=proven)) is None:
                return None
            header = rest
        return header

    def _misfit_s(self, header: BlockHeader) -> float:
        """How badly a block continues the open or the coming night, or infinity if it does not."""
        night, name = self.state.open, header.sensor.name
        if night and (sensor := night.sensors.get(name)):
            miss_s = sensor.position_of(header) - sensor.end_s
            last_s = sensor.pace.arrived_s
            continues = abs(miss_s) <= JUMP_S < sensor.end_s
        elif sent := self.state.opening.sent.get(name):
            miss_s = header.stamp_s - sent.last.stamp_s - sent.last.length_s
            last_s = sent.last.arrived_s
            continues = abs(miss_s) <= JITTER_S
        else:
            return math.inf
        delay_s = header.arrived_s - last_s - header.length_s
        return weighed_s(miss_s, delay_s) if continues else math.inf

    def _pass_back(self, header: BlockHeader) -> bool:
        return self._unclaimed(header, proven=True) is None

    def _open_by(self, now_s: float) -> None:
        while self.state.opening.is_settled(now_s, self._context.grace_s, self._may_be_late):
            self._route(self._open())

    def _may_be_late(self, header: BlockHeader) -> bool:
        return any(may_want(night, header) for night in self.state.ended)

    def _open(self) -> list[BlockHeader]:
        """Begin a night, and return the blocks that have waited for it."""
        state = self.state
        waited, state.opening = state.opening, Opening()
        opening, wrong_clocks = Opening(), waited.clock_errors_s()
        for header in waited.headers:
            error_s = wrong_clocks.get(header.sensor.name)
            header.is_live = error_s is not None and abs(lag_s(header) + error_s) <= JUMP_S
            if rest := self._unclaimed(header, proven=error_s is None):
                opening.add(rest)
        if opening.headers:
            start, first = opening.start(), opening.headers[0]
            night = self._begin(start.start_s, start.origin_s, first.arrived_s, first.wall_s)
            night.origins_s = start.origins_s
            night.not_before_s[0] = first.arrived_s + self._context.grace_s
        return opening.headers

    def _begin(self, start_s: float, origin_s: float, now_s: float, wall_s: float) -> NightTiming:
        state = self.state
        state.serial += 1
        night = state.open = NightTiming(state.serial, now_s - (wall_s - start_s), origin_s, now_s)
        night.limit_s = self._context.nights.begin(night.serial, start_s)
        self._admission = Admission(night, self._context, self._pass_back)
        return night

    def _end_by_itself(self) -> None:
        """A block lies beyond the night: after its limit, or after a long gap in a backlog."""
        night = self.state.open
        assert night
        if night.limit_s - night.furthest_s <= self._context.idle_s:
            self._end("length", night.heard_s, night.limit_s)
        else:
            self._end("idle", night.heard_s, night.furthest_s + self._context.idle_s)

    def _end(
        self, cause: EndCause, now_s: float, end_s: float, command_s: float = -math.inf
    ) -> None:
        night, self.state.open, self._admission = self.state.open, None, None
        assert night
        # Where the signal has stopped by itself, its last epoch is closed though it is short.
        last_s = night.furthest_s + (_ALMOST_AN_EPOCH_S if cause == "idle" else 0)
        night.closed = max(night.closed, whole_epochs(last_s))
        for sensor in night.sensors.values():
            unfinished_s = max(sensor.end_s - night.closed * EPOCH_S, 0)
            self._context.dropped.unfinished += round(unfinished_s * (sensor.sensor.rate_hz or 1))
        night.not_before_s, night.grace_from_s = {}, {}
        night.ending = Ending(end_s, now_s, command_s)
        self.state.ended = [*self.state.ended, night]
        self._context.nights.end(night.serial, cause)


def _is_current(night: NightTiming, now_s: float) -> bool:
    """Whether the night's signal is of the present, though a buffer may still be catching up."""
    return night.was_steady or abs(night.time_of(night.present_s(now_s)) - now_s) <= JUMP_S
