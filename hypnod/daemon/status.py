"""Reports a bed's state and its troubles: in its status message, on the page and in the log."""

import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Final

from pydantic import ValidationError

from hypnod.daemon.clock import Moment
from hypnod.daemon.logs import warn_rarely
from hypnod.daemon.metrics import BedFigures
from hypnod.daemon.night_run import NightRun
from hypnod.daemon.site import Site
from hypnod.messages import VALID_FOR_S, BedState, BedStatus
from hypnod.sources import Sources
from hypnod.store.changes import Change, Outgoing
from hypnod.store.nights import at
from hypnod.terms import EPOCH_S
from hypnod.timeline.timeline import Timeline

SLOW_S: Final = 30.0
"""A bed whose messages or epochs wait this long is overloaded."""
STOPPED_REMEDY: Final = "Correct the source in the configuration, then reload."
_BEHIND_EVERY_S: Final = 5.0
_ANSWER_EVERY_S: Final = 30.0
"""While another daemon has the bed, its status is repeated this often, so that both know."""
_OTHER_DAEMON_S: Final = 105.0

log = logging.getLogger(__name__)


class StatusReporter:
    def __init__(self, bed: str, sources: Sources, figures: BedFigures, site: Site) -> None:
        self._bed, self._sources, self._figures, self._site = bed, sources, figures, site
        self.status: BedStatus | None = None
        self._had_night = False
        self._published_s = self._other_daemon_s = -math.inf
        self._troubles: dict[str, str] = {}
        self._counted: dict[str, int] = figures.dropped_samples
        self._stamp_faults: dict[str, str | None] = {}

    @property
    def is_steady(self) -> bool:
        """Whether only a message can change the status soon, so that fewer ticks are needed."""
        status = self.status
        return status is not None and status.state != "silent" and not status.behind_s

    def report(
        self,
        run: NightRun | None,
        timeline: Timeline,
        time_s: float,
        now: Moment,
        skew_s: float,
        *,
        is_over: bool,
    ) -> None:
        """`time_s` is as far as the bed's clock has got, and `skew_s` Unix time minus that clock.

        `is_over` says that a night has ended before the bed started.
        """
        self._had_night |= bool(run) or is_over
        state: BedState = "ended" if self._had_night else "waiting"
        behind_s, errors_s = None, {}
        if run:
            state = "silent" if run.timing.ending is None and timeline.is_silent(time_s) else "live"
        if run and not run.timing.is_played:
            behind_s = _behind_s(run, now.wall_s - skew_s, is_live=state == "live")
            stamps = timeline.state.stamps
            errors_s = {
                name: error_s
                for name, error_s in run.timing.clock_errors_s(skew_s).items()
                if name not in stamps or stamps[name].has_dates
            }
        self._figures.night_active, self._figures.clock_errors_s = bool(run), errors_s
        night = run.night.id if run else None
        if self._has_changed(state, night, behind_s, errors_s, now):
            self._publish(state, night, behind_s, errors_s, now)

    def check_troubles(self, run: NightRun | None, timeline: Timeline, now: Moment) -> None:
        for reason, total in self._figures.dropped_samples.items():
            if (new := self._increase(reason, total)) and reason != "unfinished":
                text = "%s: %d samples reached no epoch (%s)"
                warn_rarely(log, (self._bed, reason), text, self._bed, new, reason)
        for index, source in enumerate(self._sources.pulled):
            self._figures.source_errors += self._increase(f"source {index}", source.errors)
            self.trouble(f"source {index}", source.trouble)
        for name, stamps in timeline.state.stamps.items():
            if stamps.fault and self._stamp_faults.get(name) != stamps.fault:
                text = "%s: the time stamp of %s %s, so its blocks are placed by counting"
                warn_rarely(log, (self._bed, "stamps"), text, self._bed, name, stamps.fault)
        self._stamp_faults = {name: stamps.fault for name, stamps in timeline.state.stamps.items()}
        sensors = run.timing.sensors.items() if run and not run.timing.ending else ()
        shared = ", ".join(name for name, sensor in sensors if sensor.senders.is_conflict)
        self.trouble(
            "conflict",
            shared and f"two devices send different samples as {shared}",
            "The first is staged and the second ignored. Give each its own bed or sensor name.",
        )
        has_other = now.now_s - self._other_daemon_s < _OTHER_DAEMON_S
        self.trouble(
            "second_daemon",
            "another hypnod is publishing for this bed" if has_other else None,
            "Subscribers get the results of both. Stop one, or give it another bed or prefix.",
        )

    def hear_other_daemon(self, payload: bytes, now: Moment) -> None:
        with suppress(ValidationError):
            status = BedStatus.model_validate_json(payload)
            if status.daemon_id not in (None, self._site.daemon_id):
                if now.now_s - self._other_daemon_s >= _OTHER_DAEMON_S:
                    self._published_s = -math.inf
                self._other_daemon_s = -math.inf if status.state == "offline" else now.now_s

    def sign_off(self, now: Moment) -> None:
        self._figures.night_active = False
        self._publish("offline", None, None, {}, now)

    def trouble(self, key: str, text: str | None, remedy: str = "") -> None:
        """Show a problem on the page and in the log. Without a text, clear it."""
        if self._troubles.get(key, "") != (text or ""):
            self._troubles[key] = text or ""
            self._site.tell(self._site.ward.trouble, self._bed, key, text or None, remedy)
            self._site.to_save.add(self._bed)
            if text:
                warn_rarely(log, (self._bed, key), "%s: %s", self._bed, text)

    def _has_changed(
        self,
        state: BedState,
        night: str | None,
        behind_s: float | None,
        errors_s: Mapping[str, float],
        now: Moment,
    ) -> bool:
        was, age_s = self.status, now.now_s - self._published_s
        if was is None or (was.state, was.night) != (state, night):
            return True
        if age_s >= _ANSWER_EVERY_S and now.now_s - self._other_daemon_s < _OTHER_DAEMON_S:
            return True
        if behind_s and was.behind_s:
            is_near = math.isclose(behind_s, was.behind_s, rel_tol=0.1, abs_tol=EPOCH_S)
            if age_s >= _BEHIND_EVERY_S and not is_near:
                return True
        elif behind_s or was.behind_s:
            return True
        before_s = was.clock_errors_s
        return before_s.keys() != errors_s.keys() or any(
            abs(error_s - before_s[name]) > 2 for name, error_s in errors_s.items()
        )

    def _publish(
        self,
        state: BedState,
        night: str | None,
        behind_s: float | None,
        errors_s: dict[str, float],
        now: Moment,
    ) -> None:
        was, site = self.status, self._site
        is_same = was is not None and (was.state, was.night) == (state, night)
        self._published_s = now.now_s
        self.status = BedStatus(
            bed=self._bed,
            state=state,
            since=was.since if was and is_same else at(round(now.wall_s, 3)),
            night=night,
            simulated=self._sources.simulated,
            daemon_topic=site.daemon_topic,
            daemon_id=site.daemon_id,
            behind_s=behind_s,
            clock_errors_s=errors_s,
        )
        # A connection has only one last will, so a killed daemon's bed statuses must expire.
        lapses = state in ("live", "silent")
        topic, payload = site.topics.status(self._bed), self.status.model_dump_json()
        message = Outgoing(topic, payload, "lease" if lapses else "state")
        site.put(Change(self._bed, [message], published=[self.status]))
        if was:
            self.name_wrong_clocks()

    def name_wrong_clocks(self) -> None:
        text = _clocks_in_words(self._figures.clock_errors_s)
        self.trouble("clock", text, "It has been corrected for. Set the device's clock.")

    def _increase(self, key: str, total: int) -> int:
        increase = total - self._counted.get(key, 0)
        self._counted[key] = total
        return increase


def _behind_s(run: NightRun, time_s: float, *, is_live: bool) -> float | None:
    """The age of the last staged signal, if that is more than its blocks' length explains."""
    timing = run.timing
    staged_s = min(run.progress.staged * EPOCH_S, timing.furthest_s if is_live else math.inf)
    age_s = time_s - timing.time_of(staged_s)
    if age_s <= VALID_FOR_S:
        return None
    block_s = max((s.block_s for s in timing.sensors.values() if s.live), default=0.0)
    return round(age_s) if age_s > VALID_FOR_S + block_s - EPOCH_S else None


def _clocks_in_words(errors_s: Mapping[str, float]) -> str:
    sensors: dict[str, list[str]] = {}
    for name, error_s in errors_s.items():
        units = (("days", 86400), ("h", 3600), ("min", 60), ("s", 1))
        unit, size_s = next((u for u in units if abs(error_s) >= 2 * u[1]), units[-1])
        error = f"{abs(error_s) / size_s:.0f} {unit} {'ahead' if error_s > 0 else 'behind'}"
        sensors.setdefault(error, []).append(name)
    return "; ".join(f"the clock of {', '.join(names)} is {e}" for e, names in sensors.items())
