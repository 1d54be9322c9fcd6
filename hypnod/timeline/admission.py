"""Which clock each sensor of the open night is on, and whether to believe its stamps."""

import math
from collections.abc import Callable

from hypnod.sensors.signals import OTHER
from hypnod.terms import EPOCH_S
from hypnod.timeline.context import (
    FAR_S,
    FOREIGN_S,
    JITTER_S,
    JUMP_S,
    LASTING_S,
    OVERTAKING_S,
    BlockHeader,
    Context,
)
from hypnod.timeline.jumps import HeldRun, Verdict
from hypnod.timeline.night import NightTiming
from hypnod.timeline.senders import TURNS
from hypnod.timeline.sensor import SensorTiming, new_timing


class Admission:
    """Lets blocks into the open night. It has no state of its own.

    A block that proves to be from before the night is given to `pass_back`, which returns whether
    an earlier night has taken it.
    """

    def __init__(
        self, night: NightTiming, context: Context, pass_back: Callable[[BlockHeader], bool]
    ) -> None:
        self.night = night
        self._context = context
        self._pass_back = pass_back
        self._samples = context.nights.samples(night.serial)

    def add(self, header: BlockHeader) -> list[BlockHeader]:
        """Take a block. If its stamp ends the night, return what belongs to the next."""
        night = self.night
        sensor = night.sensors.get(header.sensor.name)
        if sensor is None and self._is_full(header):
            self._context.dropped.limit += header.count
            return []
        if sensor is None or not sensor.keeps_rate(header):
            sensor = self._join(header)
        start_s = sensor.position_of(header)
        miss_s = abs(start_s - sensor.end_s)
        continues = miss_s <= JITTER_S and miss_s <= header.length_s / 2
        if not header.in_order:
            if not continues and self._is_repeat(header, start_s):
                self._context.dropped.duplicate += header.count
                return []
            jitter_s, is_off_pace = 6 * sensor.spread_s + 0.01, sensor.is_off_pace(header)
            is_second = sensor.senders.take(header, jitter_s, is_off_pace=is_off_pace)
            if sensor.senders.fork and self._is_rejected(sensor, header, is_second):
                self._context.dropped.conflict += header.count
                return []
        is_beyond = start_s + header.length_s > night.limit_s + 1e-6
        if continues and sensor.blocks and not (night.held or header.after_silence or is_beyond):
            night.take(sensor, header, header.in_order, self._context)
            return []
        if self._is_suspect(sensor, start_s, header):
            return self._hold(sensor, header)
        if is_beyond or self._follows_idle_time(start_s):
            return [*self.hand_over(), header]
        self._take(sensor, header, header.in_order)
        held = night.held.get(header.sensor.name)
        # A buffer on another clock may be sent beside the live signal.
        if held and not self._is_foreign_buffer(sensor, held):
            self._release(sensor, header.arrived_s)
        return []

    def poll(self, now_s: float) -> None:
        """Decide on runs that have stopped. With an infinite time, nothing stays held."""
        for name, held in list(self.night.held.items()):
            sensor, last = self.night.sensors[name], held.headers[-1]
            if now_s <= last.arrived_s + last.length_s + JUMP_S:
                continue
            if held.headers[0].after_silence or self._is_foreign_buffer(sensor, held):
                self._place_by_arrival(sensor)
            elif now_s == math.inf or sensor.position_of(last) < self._start_by_arrival_s(sensor):
                # Nothing followed the run, so its old stamps were correct.
                self._release(sensor, last.arrived_s)

    def hand_over(self) -> list[BlockHeader]:
        """The held blocks, for the next night."""
        headers = [header for held in self.night.held.values() for header in held.headers]
        self.night.held = {}
        return sorted(headers, key=lambda header: header.arrived_s)

    def _take(self, sensor: SensorTiming, header: BlockHeader, in_order: bool) -> None:
        is_earlier = sensor.position_of(header) + header.length_s / 2 < 0
        if not (is_earlier and not in_order and self._pass_back(header)):
            self.night.take(sensor, header, in_order, self._context)

    def _is_full(self, header: BlockHeader) -> bool:
        """Channels that are only recorded have a limit of their own."""
        is_other = header.sensor.kind == OTHER
        alike = sum((s.sensor.kind == OTHER) == is_other for s in self.night.sensors.values())
        return alike >= self._context.max_sensors

    def _is_repeat(self, header: BlockHeader, start_s: float) -> bool:
        held = self.night.held.get(header.sensor.name)
        if held and any(other.fingerprint == header.fingerprint for other in held.headers[-64:]):
            return True
        return self._samples.has(header, start_s)

    def _is_rejected(self, sensor: SensorTiming, header: BlockHeader, is_second: bool) -> bool:
        """Whether a block is a second sender's. This is also where a conflict is found."""
        night, senders, name = self.night, sensor.senders, header.sensor.name
        first, fork = senders.first, senders.fork
        assert first and fork
        if fork.is_rejected:
            until_s = night.present_s(header.arrived_s) if is_second else sensor.end_s
            night.note_conflict(name, min(sensor.end_s, until_s), until_s)
            return is_second
        start_s = sensor.position_of(header)
        if fork.turns < TURNS:
            return False
        own_end_s = first.next_stamp_s - sensor.origin_s - sensor.bias_s
        is_on_time = abs(night.time_of(own_end_s) - first.arrived_s) <= JUMP_S
        if not (
            (is_on_time and senders.are_two_live_clocks(is_second and start_s < 0))
            or (start_s < sensor.end_s - JITTER_S / 5 and self._samples.differs(header, start_s))
        ):
            return False
        fork.is_rejected = True
        addresses, fork.addresses = set(fork.addresses), []
        held = night.held.pop(name).headers if name in night.held else []
        own = [waiting for waiting in held if waiting.address not in addresses]
        self._context.dropped.conflict += sum(h.count for h in held if h.address in addresses)
        own_end_s -= sum(waiting.length_s for waiting in own)
        own_end_s -= 0 if is_second else header.length_s
        if abs(own_end_s - sensor.late_end_s) <= min(JITTER_S, header.length_s / 2):
            own_end_s = sensor.late_end_s
        from_s = own_end_s - len(addresses) * header.length_s
        self._context.dropped.conflict += self._samples.withdraw(name, from_s - FAR_S, addresses)
        if own_end_s < sensor.end_s - JITTER_S / 5:
            sensor.rewind(own_end_s)
            sensor.pace.shift(own_end_s - first.arrived_s - sensor.pace.offset_s)
            night.find_furthest(header.arrived_s)
        for waiting in own:
            self._take(sensor, waiting, False)
        night.note_conflict(name, from_s, sensor.end_s)
        night.note_change(from_s, header.arrived_s)
        return is_second

    def _join(self, header: BlockHeader) -> SensorTiming:
        """Put a new sensor on a clock that the bed knows, or else on one of its own."""
        night, name = self.night, header.sensor.name
        if held := night.held.pop(name, None):
            self._context.dropped.limit += sum(waiting.count for waiting in held.headers)
        present_s = night.present_s(header.arrived_s)
        elapsed_s = header.arrived_s - night.began_s
        origins_s = [night.origin_s, header.wall_s - elapsed_s]
        origins_s += [other.origin_s for other in night.sensors.values()]
        origin_s = min(origins_s, key=lambda at_s: abs(header.stamp_s - at_s - present_s) // JUMP_S)
        origin_s = night.origins_s.get(name, origin_s)
        start_s = header.stamp_s - origin_s
        if abs(start_s - present_s) > FOREIGN_S and not 0 <= start_s <= elapsed_s + JUMP_S:
            origin_s = header.stamp_s - max(0, present_s - header.length_s)
        sensor = new_timing(header, origin_s)
        if before := night.sensors.get(name):
            # A window has one rate, so the earlier samples of this epoch are given up.
            epoch_start_s = (start_s + 1e-3) // EPOCH_S * EPOCH_S
            lost_s = min(max(before.end_s - epoch_start_s, 0), EPOCH_S)
            self._context.dropped.limit += round(lost_s * (before.sensor.rate_hz or 1))
            sensor.end_s, sensor.gaps_s = before.end_s, before.gaps_s
        night.sensors = night.sensors | {name: sensor}
        return sensor

    def _follows_idle_time(self, start_s: float) -> bool:
        # A night takes at least one block, or the same block could end night after night.
        furthest_s = self.night.furthest_s
        return furthest_s > 0 and start_s - furthest_s > self._context.idle_s

    def _is_live(self, sensor: SensorTiming) -> bool:
        if sensor.blocks:
            return sensor.live
        return any(other.live for other in self.night.sensors.values())

    def _is_suspect(self, sensor: SensorTiming, start_s: float, header: BlockHeader) -> bool:
        miss_s, held = abs(start_s - sensor.end_s), self.night.held.get(header.sensor.name)
        if header.after_silence or (held and held.headers[0].after_silence):
            return True
        if held and held.was_live and held.miss_s(header) <= JITTER_S < miss_s:
            return True
        if (miss_s <= JUMP_S and sensor.blocks) or (header.redelivered and start_s < sensor.end_s):
            return False
        live, present_s = self._is_live(sensor), self.night.present_s(header.arrived_s)
        is_off = abs(present_s - start_s - header.length_s) > JUMP_S
        if is_off and live and not (sensor.blocks or header.in_order):
            return True
        if start_s > sensor.end_s:
            # While a buffer comes in, the bed's present lags, and a live block only seems early.
            lag_s = header.arrived_s - self.night.time_of(start_s + header.length_s)
            if self.night.verified and abs(lag_s) <= JUMP_S:
                return False
            return start_s - present_s > (JUMP_S if live else FAR_S)
        fills_gap = any(from_s - JITTER_S <= start_s < to_s for from_s, to_s in sensor.gaps_s)
        if header.in_order or fills_gap or not sensor.blocks:
            return False
        return live or start_s < -LASTING_S

    def _hold(self, sensor: SensorTiming, header: BlockHeader) -> list[BlockHeader]:
        night, name, now_s = self.night, header.sensor.name, header.arrived_s
        present_s = night.present_s(now_s)
        if name in night.held and night.held[name].miss_s(header) > JUMP_S:
            self._release(sensor, now_s)
        if name not in night.held:
            is_unbroken = now_s <= sensor.silent_from_s and not header.after_silence
            was_live = self._is_live(sensor) or header.after_silence
            run = HeldRun(was_live, is_unbroken, night.furthest_s, present_s - now_s)
            night.held = night.held | {name: run}
            if is_unbroken:
                sensor.silent_from_s += min(header.length_s, JUMP_S)
        held = night.held[name]
        held.add(header)
        # If this night's clock is slow, the last sleeper's buffer seems to be of the future.
        if held.gain_s > JUMP_S and self._pass_back(held.headers[0]):
            del held.headers[0]
            self._release(sensor, now_s)
            return []

        start_s = sensor.position_of(held.headers[0])
        is_past = 0 <= start_s <= now_s - night.began_s + JUMP_S
        alone = all(n in night.held or now_s > s.silent_from_s for n, s in night.sensors.items())
        verdict = held.verdict(start_s - present_s, is_past, night.furthest_s, alone)
        # A clock has not jumped while blocks with the earlier stamps may still be coming.
        may_be_two = held.was_live and sensor.senders.may_be_two(now_s)
        if verdict is Verdict.CLOCK_JUMPED and not may_be_two:
            self._place_by_arrival(sensor)
        elif verdict is Verdict.STAMPS_ARE_TRUE:
            if self._follows_idle_time(start_s):
                return self.hand_over()
            for waiting in night.held.pop(name).headers:
                self._take(sensor, waiting, waiting.in_order)
        return []

    def _is_foreign_buffer(self, sensor: SensorTiming, held: HeldRun) -> bool:
        is_foreign = abs(sensor.position_of(held.headers[0]) - held.furthest_s) > FOREIGN_S
        return is_foreign and held.was_live and len(held.headers) > 1

    def _start_by_arrival_s(self, sensor: SensorTiming) -> float:
        """Where a held run begins if its stamps are wrong."""
        held = self.night.held[sensor.sensor.name]
        start_s = held.start_by_arrival_s()
        return sensor.end_s if held.is_unbroken or start_s < sensor.end_s + 1 else start_s

    def _place_by_arrival(self, sensor: SensorTiming) -> None:
        """The held run's clock has jumped, or it has none."""
        night, start_s = self.night, self._start_by_arrival_s(sensor)
        held = night.held.pop(sensor.sensor.name)
        first, origin_s = held.headers[0], sensor.origin_s
        # A buffer that came beside the live signal belongs in the gap that it fits.
        came_beside = held.gain_s > JUMP_S and (
            held.is_unbroken or sensor.pace.arrived_s > first.arrived_s
        )
        gaps_s = [(a, b) for a, b in sensor.gaps_s if held.length_s <= b - a + JUMP_S]
        if is_buffer := came_beside and bool(gaps_s):
            start_s = max(gaps_s[-1][1] - held.length_s, gaps_s[-1][0])
        sensor.origin_s += sensor.position_of(first) - start_s
        if start_s > sensor.end_s and not first.after_silence:
            # Sensors that nearly share a clock do share it.
            others_s = (other.origin_s for other in night.sensors.values() if other is not sensor)
            near_s = (other_s for other_s in others_s if abs(other_s - sensor.origin_s) <= 1)
            sensor.origin_s = next(near_s, sensor.origin_s)
        for waiting in held.headers:
            self._take(sensor, waiting, waiting.in_order)
        if is_buffer:
            sensor.origin_s = origin_s

    def _release(self, sensor: SensorTiming, now_s: float) -> None:
        """The held blocks were out of order, of an earlier night, or nonsense."""
        limit_s = self.night.present_s(now_s) + OVERTAKING_S
        for waiting in self.night.held.pop(sensor.sensor.name).headers:
            if sensor.position_of(waiting) <= limit_s:
                waiting.arrived_s = now_s
                self._take(sensor, waiting, False)
            elif not self._pass_back(waiting):
                self._context.dropped.limit += waiting.count
