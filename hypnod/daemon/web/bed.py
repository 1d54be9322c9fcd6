"""A bed as the page knows it: stored facts, and the plain questions that they answer."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final

from hypnod.daemon.marks import RUN_ON_S
from hypnod.daemon.web.facts import QUIET_S, BedFacts, Heard, Refusal, signal_end_s
from hypnod.messages import VALID_FOR_S, BedStatus, SensorsMessage, StageMessage
from hypnod.sensors.labels import setting_for
from hypnod.store.nights import StoredNight
from hypnod.terms import EPOCH_S, Stage, StageGroup

RECENT_EPOCHS: Final = 120
RECONNECT_S: Final = 45.0
"""The time that devices get to reconnect after the daemon or the broker returns."""
OVERLOADED_FOR_S: Final = 15.0
"""How long a bed counts as overloaded after a refusal for its rate."""
REFUSAL_S: Final = 600.0
"""How long a refusal is shown if no signal is accepted after it."""


@dataclass(slots=True)
class BedView:
    """At a start, every field but `hearing_since_s` comes from the store or the configuration."""

    status: BedStatus
    facts: BedFacts
    hearing_since_s: float | None
    """Since when the daemon has been able to hear this bed. None while its broker is away."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """The bed's `sensors:` in the configuration."""
    newest_night: StoredNight | None = None
    latest: StageMessage | None = None
    recent: deque[tuple[Stage | None, StageGroup | None]] = field(
        default_factory=lambda: deque(maxlen=RECENT_EPOCHS)
    )
    ranking: SensorsMessage | None = None

    @property
    def night(self) -> StoredNight | None:
        """The night of the present sleeper, which may have ended."""
        night = self.newest_night
        return None if night and night.id == self.facts.dismissed else night

    @property
    def is_open(self) -> bool:
        return self.night is not None and self.night.end is None

    @property
    def is_run_on(self) -> bool:
        """Whether the night is only the minutes between `end` and turning the device off."""
        night, facts = self.night, self.facts
        is_brief = facts.sent_s < RUN_ON_S
        return night is not None and night.id == facts.run_on and is_brief and not night.lights_off

    @property
    def is_occupied(self) -> bool:
        """Whether signal is expected: a night is open, or went silent and nobody has ended it."""
        night = self.night
        if night is None:
            return False
        return night.end is None or (night.ended_by == "idle" and night.id != self.facts.closed)

    @property
    def silent_since_s(self) -> float:
        """The broker delivers a dead device's last blocks only when the daemon is back."""
        return self.last_heard_s - self.facts.lag_s

    @property
    def last_heard_s(self) -> float:
        if self.facts.heard_s or self.latest is None:
            return self.facts.heard_s or self.status.since.timestamp()
        return signal_end_s(self.latest)

    def is_left_out(self, sensor: str) -> bool:
        return "none" in self.roles.values() and setting_for(sensor, self.roles) == "none"

    def attached(self, now_s: float) -> dict[str, Heard]:
        """Between nights, a sensor that has stopped is gone rather than at fault."""
        is_due = self.is_open and not self.is_run_on
        sensors = self.facts.sensors if is_due else self.facts.sending(now_s)
        return {name: heard for name, heard in sensors.items() if not self.is_left_out(name)}

    def is_cut_off(self, now_s: float) -> bool:
        """Whether a silence may be the daemon's or the broker's, and not the device's."""
        facts, since_s = self.facts, self.hearing_since_s
        if not self.is_occupied or facts.was_silent or facts.sending(now_s):
            return False
        if since_s is None:
            return True
        return facts.heard_s < since_s and now_s < since_s + RECONNECT_S + facts.block_s

    def is_silent(self, now_s: float) -> bool:
        """Whether the device has stopped, although its night has not been ended."""
        facts = self.facts
        if not self.is_occupied or facts.sending(now_s) or self.is_cut_off(now_s):
            return False
        # The status allows for messages that have come and are not yet read.
        return facts.was_silent or self.status.state != "live"

    def is_current(self, now_s: float) -> bool:
        """Whether the last result is the newest that the device's blocks allow."""
        latest = self.latest
        return latest is not None and latest.valid_until.timestamp() + self._delay_s >= now_s

    def behind_s(self, now_s: float) -> float | None:
        """How old the signal is that is being staged. A backlog counts even once it has arrived."""
        facts, latest = self.facts, self.latest
        if not self.is_open or self.is_current(now_s) or self.is_cut_off(now_s):
            return None
        if latest and any(state != "missing" for state in latest.sensors.values()):
            late_s = facts.staged_s - signal_end_s(latest)
            is_working = self.facts.heard_s > 0 and now_s - facts.staged_s < 1.5 * EPOCH_S
            if is_working and late_s > EPOCH_S + self._delay_s:
                return late_s
        behind_s = self.status.behind_s if self.status.live else None
        return behind_s if behind_s and behind_s > VALID_FOR_S + self._delay_s else None

    def paused_since_s(self, now_s: float) -> float:
        """When the pause began. In a fast replay its length goes by the signal, not the clock."""
        pause, latest = self.facts.pause, self.latest
        if pause is None or latest is None:
            return pause.since_s if pause else now_s
        signal_s = latest.start.timestamp() + EPOCH_S - pause.start_s
        return min(pause.since_s, signal_end_s(latest) - signal_s, now_s)

    def refusals(self, now_s: float) -> dict[str, Refusal]:
        """A refusal holds until signal is accepted and the next refusal is overdue."""

        def lasts_s(name: str, refusal: Refusal) -> float:
            if refusal.reason == "rate":
                return OVERLOADED_FOR_S
            heard = self.facts.sensors.get(name)
            accepted_s = heard.at_s if heard else self.facts.heard_s
            is_mended = accepted_s > refusal.last_s or refusal.reason == "command"
            return 10 + 1.5 * refusal.interval_s if is_mended else REFUSAL_S

        return {
            name: refusal
            for name, refusal in self.facts.refusals.items()
            if now_s - refusal.last_s < lasts_s(name, refusal) and not self.is_left_out(name)
        }

    @property
    def _delay_s(self) -> float:
        """The extra delay of results from a device that sends long blocks."""
        block_s = self.facts.block_s
        return block_s if block_s > QUIET_S else 0.0
