"""Reports an ongoing pause in breathing as samples arrive, without waiting for the epoch."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Final

from hypnod.daemon.listeners import BedHandle, Listener
from hypnod.messages import VALID_FOR_S, Event, EventKind
from hypnod.models.breathing import breathing_logits
from hypnod.pipeline.pauses import LONGEST_S, SHORTEST_S, Pause, PauseDetector, pause_order
from hypnod.sensors.kinds import kinds_named
from hypnod.sensors.quality import Checked, check
from hypnod.sensors.signals import Window
from hypnod.store.nights import at
from hypnod.terms import EPOCH_S
from hypnod.timeline.sensor import SensorTiming

REPORT_AFTER_S: Final = 30
_RECHECK_S: Final = 10
_BASELINE_S: Final = 120
"""How much earlier signal is read after a restart, to know the usual size of a breath."""
_KINDS: Final = kinds_named(["resp"])


@dataclass(slots=True)
class _Watch:
    detector: PauseDetector
    due_s: int
    judged_s: float | None = None
    """The start of the last pause that was reported or dismissed."""


class OngoingPauses(Listener):
    def __init__(self, bed: BedHandle) -> None:
        self._bed = bed
        self._night = bed.night and bed.night.id
        self._watches = {
            timing.sensor.name: _watch_from(timing.end_s - _BASELINE_S)
            for timing in bed.sensors(_KINDS)
        }
        self._reported: tuple[str, float] | None = None
        """The sensor and start of the reported pause, until breathing is seen again."""
        self._resumed_s = 0.0
        for event in bed.earlier_events:
            if bed.night and event.night == bed.night.id and event.sensor:
                since_s = (event.since - bed.night.start).total_seconds()
                if event.kind == "breathing_pause_ongoing":
                    self._reported = event.sensor, since_s
                elif event.kind == "breathing_resumed":
                    self._reported, self._resumed_s = None, since_s

    def on_signal(self, now_s: float) -> None:
        if (night := self._bed.night) is None:
            return
        if night.id != self._night:
            self._night, self._watches = night.id, {}
            self._reported, self._resumed_s = None, 0.0
        sensors = [timing for timing in self._bed.sensors(_KINDS) if timing.sensor.rate_hz]
        # In a backlog the sensors take turns, since each is judged beside the others.
        while due := [
            timing for timing in sensors if self._watch(timing).due_s <= timing.end_s + 1e-6
        ]:
            self._look(min(due, key=lambda timing: self._watch(timing).due_s).sensor.name, now_s)

    def _watch(self, timing: SensorTiming) -> _Watch:
        name = timing.sensor.name
        if name not in self._watches:
            has_joined_late = timing.gaps_s and not timing.gaps_s[0][0]
            self._watches[name] = _watch_from(timing.gaps_s[0][1] if has_joined_late else 0)
        return self._watches[name]

    def _look(self, name: str, now_s: float) -> None:
        watch = self._watches[name]
        detector, end_s = watch.detector, watch.due_s
        # No pause has begun, so none can reach the reporting threshold before then.
        watch.due_s += REPORT_AFTER_S - SHORTEST_S
        if block := self._bed.read(name, detector.end_s, end_s):
            ended = detector.add(block.samples, detector.end_s, end_s)
            self._report_resumed(name, detector, ended, now_s)
            self._report_pause(name, watch, now_s)
        if detector.paused_s:
            watch.due_s = end_s + (_RECHECK_S if detector.paused_s > LONGEST_S else 1)

    def _report_pause(self, name: str, watch: _Watch, now_s: float) -> None:
        start_s, paused_s = watch.detector.start_s, watch.detector.paused_s
        is_long = paused_s >= REPORT_AFTER_S
        if self._reported or start_s is None or start_s == watch.judged_s or not is_long:
            return
        watch.judged_s = start_s
        if start_s < self._resumed_s - SHORTEST_S:
            return
        before = self._checked(start_s + SHORTEST_S)[name]
        if before.state in ("flat", "noise", "mains"):
            return
        # As in the epochs, the most preferred working sensor decides.
        for other, checked in self._checked(watch.detector.end_s).items():
            if other == name:
                break
            if _breathes(checked) and not self._watches.get(other, watch).detector.paused_s:
                return
        self._reported = name, start_s
        detail = (
            f"No breathing on {name} for {paused_s:.0f} s:"
            " either the sleeper has stopped breathing, or the sensor has stopped showing it"
        )
        self._emit("breathing_pause_ongoing", name, start_s, now_s, detail, paused_s)

    def _report_resumed(
        self, name: str, detector: PauseDetector, ended: list[Pause], now_s: float
    ) -> None:
        if self._reported is None:
            return
        sensor, start_s = self._reported
        ended = [pause for pause in ended if pause.start_s + pause.duration_s > start_s]
        if detector.end_s < start_s + REPORT_AFTER_S:
            return
        # After a very long pause or a gap, the earlier baseline no longer applies.
        given_up = detector.end_s - start_s > LONGEST_S
        if sensor == name and ended:
            since_s = ended[0].start_s + ended[0].duration_s
        elif not given_up and (sensor != name or detector.paused_s):
            return
        elif _breathes(self._checked(detector.end_s)[name]):
            since_s = detector.end_s - EPOCH_S
            detector.forget()
        else:
            return
        self._reported = None
        self._emit("breathing_resumed", name, since_s, now_s, f"{name} shows breathing again")

    def _checked(self, end_s: float) -> dict[str, Checked]:
        """Each sensor's 30 s before a position, in order of preference."""
        blocks = self._bed.recent(EPOCH_S, end_s, _KINDS)
        blocks = sorted(blocks, key=lambda block: pause_order(block.sensor.name))
        checks = check([Window(block.sensor, block.samples) for block in blocks])
        return {block.sensor.name: each for block, each in zip(blocks, checks, strict=True)}

    def _emit(
        self,
        kind: EventKind,
        name: str,
        since_s: float,
        now_s: float,
        detail: str,
        duration_s: float | None = None,
    ) -> None:
        night, end_s = self._bed.night, self._watches[name].detector.end_s
        assert night
        epoch = (end_s - 1) // EPOCH_S
        event = Event(
            id=f"{night.id}/{epoch}/{kind}/{name}/{since_s:.0f}",
            bed=night.bed,
            night=night.id,
            epoch=epoch,
            kind=kind,
            since=night.start + timedelta(seconds=since_s),
            valid_until=at(round(min(now_s, self._bed.time_of(end_s)) + VALID_FOR_S, 3)),
            sensor=name,
            duration_s=duration_s,
            detail=detail,
            simulated=night.simulated,
        )
        self._bed.emit(event)


def _watch_from(position_s: float) -> _Watch:
    from_s = max(int(position_s), 0)
    return _Watch(PauseDetector(end_s=from_s), from_s + 1)


def _breathes(checked: Checked) -> bool:
    return checked.series is not None and bool(breathing_logits([checked.series])[0] > 0)


def listen(bed: BedHandle) -> Listener:
    return OngoingPauses(bed)
