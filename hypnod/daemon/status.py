"""Reports a bed's state: in its status message, on the page, in the metrics and in the log."""

import logging
import math
from typing import TYPE_CHECKING, Final

from hypnod.daemon.logs import warn_rarely
from hypnod.messages import VALID_FOR_S, BedState, BedStatus
from hypnod.store.history import History
from hypnod.store.nights import at
from hypnod.terms import EPOCH_S

if TYPE_CHECKING:
    from hypnod.daemon.bed import Bed

SLOW_S: Final = 30.0
"""A bed whose messages wait this long in its inbox is overloaded too."""
STOPPED_CURE: Final = "Correct the source in the configuration, then reload."
_BEHIND_EVERY_S: Final = 5.0

log = logging.getLogger(__name__)


class StatusReporter:
    def __init__(self, bed: "Bed") -> None:
        self._bed, self._ward = bed, bed.shared.ward
        self._status: BedStatus | None = None
        self._had_night = False
        self._published_s = -math.inf
        self._troubles: dict[str, tuple[str | None, str]] = {}
        self._counted: dict[str, int] = dict(bed.figures.dropped_samples)

    @property
    def is_steady(self) -> bool:
        """Whether it is live and current. It then needs fewer ticks."""
        status = self._status
        return status is not None and status.live and not status.behind_s

    def begin(self, history: History, fault: str | None) -> None:
        """The page must know the bed before it is told anything else."""
        self.report(self._bed.now.now_s)
        assert self._status
        bed = self._bed
        self._ward.add(self._status, bed.state.facts, bed.read_last)
        if run := bed.nights.open or bed.nights.last:
            self._ward.night(bed.name, run.night)
        for message in (*history.recent, *history.events):
            self._ward.show(message)
        # After a reload the page still has the previous bed's problems, so overwrite them.
        troubles = {"stopped": (fault, STOPPED_CURE), "overload": (None, "")} | self._troubles
        for key, (text, cure) in troubles.items():
            self._ward.trouble(self._bed.name, key, text, cure)
        self.report(self._bed.now.now_s)

    def update(self, time_s: float) -> None:
        bed, now_s = self._bed, self._bed.now.now_s
        self.report(time_s)
        for reason, total in bed.figures.dropped_samples.items():
            if (new := self._increase(reason, total)) and reason != "unfinished":
                text = "%s: %d samples reached no epoch (%s)"
                warn_rarely(log, (bed.name, reason), text, bed.name, new, reason)
        for index, source in enumerate(bed.sources.pulled):
            bed.figures.source_errors += self._increase(f"source {index}", source.errors)
            self.trouble(f"source {index}", source.trouble)
        is_slow = bed.inbox.wait_s(now_s) > SLOW_S
        self.trouble("overload", "its signal comes faster than it is staged" if is_slow else None)

    def report(self, time_s: float) -> None:
        """`time_s` is the arrival of the last thing that the bed has handled."""
        bed, run = self._bed, self._bed.nights.open
        self._had_night |= bool(run or bed.has_played or bed.state.went_silent)
        state: BedState = "ended" if self._had_night else "waiting"
        behind_s, errors_s = None, {}
        if run:
            state = "silent" if bed.live and bed.live.silent(time_s) and bed.live.night else "live"
        if run and bed.live and (night := bed.live.night):
            staged_s: float = run.checkpoint.next_epoch * EPOCH_S
            staged_s = min(staged_s, night.grid.front_s) if state == "live" else staged_s
            age_s = bed.now.now_s - bed.live.time_of(staged_s)
            behind_s = round(age_s) if age_s > VALID_FOR_S else None
            errors_s = night.clock_errors_s(bed.now.skew_s)
        bed.figures.clock_errors_s = errors_s
        if self._has_changed(state, bed.nights.open_id, behind_s, errors_s):
            self._publish(state, behind_s, errors_s)

    def sign_off(self) -> None:
        self._publish("offline", None, {})

    def trouble(self, key: str, text: str | None, cure: str = "") -> None:
        if self._troubles.get(key) != (text, cure):
            self._troubles[key] = text, cure
            self._ward.trouble(self._bed.name, key, text, cure)
            if text:
                warn_rarely(log, (self._bed.name, key), "%s: %s", self._bed.name, text)

    def _has_changed(
        self, state: BedState, night: str | None, behind_s: float | None, errors_s: dict[str, float]
    ) -> bool:
        was = self._status
        if was is None or (was.state, was.night) != (state, night):
            return True
        if behind_s and was.behind_s:
            is_due = self._bed.now.now_s - self._published_s >= _BEHIND_EVERY_S
            if is_due and not math.isclose(behind_s, was.behind_s, rel_tol=0.1, abs_tol=EPOCH_S):
                return True
        elif behind_s or was.behind_s:
            return True
        before_s = was.clock_errors_s
        return before_s.keys() != errors_s.keys() or any(
            abs(error_s - before_s[name]) > 2 for name, error_s in errors_s.items()
        )

    def _publish(self, state: BedState, behind_s: float | None, errors_s: dict[str, float]) -> None:
        bed, was = self._bed, self._status
        night = bed.nights.open_id
        is_same = was is not None and (was.state, was.night) == (state, night)
        self._published_s = bed.now.now_s
        self._status = BedStatus(
            bed=bed.name,
            state=state,
            since=was.since if was and is_same else at(round(bed.now.wall_s, 3)),
            night=night,
            simulated=bed.sources.simulated,
            daemon_topic=bed.shared.daemon_topic,
            behind_s=behind_s,
            clock_errors_s=errors_s,
        )
        bed.nights.put(bed.shared.status(self._status))
        cure = "It has been corrected for. Set the device's clock."
        self.trouble("clock", _clocks_in_words(errors_s) or None, cure)

    def _increase(self, key: str, total: int) -> int:
        increase = total - self._counted.get(key, 0)
        self._counted[key] = total
        return increase


def _clocks_in_words(errors_s: dict[str, float]) -> str:
    sensors: dict[str, list[str]] = {}
    for name, error_s in errors_s.items():
        units = (("days", 86400), ("h", 3600), ("min", 60), ("s", 1))
        unit, size_s = next((u for u in units if abs(error_s) >= 2 * u[1]), units[-1])
        error = f"{abs(error_s) / size_s:.0f} {unit} {'ahead' if error_s > 0 else 'behind'}"
        sensors.setdefault(error, []).append(name)
    return "; ".join(f"the clock of {', '.join(names)} is {e}" for e, names in sensors.items())
