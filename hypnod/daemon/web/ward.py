"""Takes in what the daemon says of its beds, and answers what is wrong with them."""

import difflib
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Final

from hypnod.daemon.web.alerts import Alert, bed_alerts
from hypnod.daemon.web.bed import RECENT_EPOCHS, BedView
from hypnod.daemon.web.facts import QUIET_S, BedFacts, Trouble, WaitingMark
from hypnod.daemon.web.glance import Glance
from hypnod.daemon.web.health import Health
from hypnod.daemon.web.traces import LiveTraces, ReadLast
from hypnod.daemon.words import label_of, listed
from hypnod.messages import BedStatus, Event, NightAction, Published, SensorsMessage, StageMessage
from hypnod.sensors.signals import Sensor
from hypnod.store.nights import StoredNight

NOTICED_WITHIN_S: Final = 60.0
"""A broker may be gone for this long before the connection to it is given up."""
STRANGER_S: Final = 130.0
"""How long an unknown bed name is shown after its last message."""
MAX_STRANGERS: Final = 5
_MAX_GUESSES: Final = 100
MAX_GLANCED_BEDS: Final = 50
"""In a larger ward, the last seconds are judged only at beds that someone has on screen."""


@dataclass(slots=True)
class _Screen:
    """What the page keeps of a bed for one run only. No alert begins or ends with it."""

    traces: LiveTraces
    earlier_troubles: dict[str, Trouble] = field(default_factory=dict)
    """The troubles from before the restart. One that is reported again keeps its time."""
    changes: int = 0
    """A counter of changes to stored nights, other than new epochs."""


class Ward:
    """Fed by the daemon, on the event loop. Calls for an unknown bed are ignored."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        self.beds: dict[str, BedView] = {}
        self.health = Health()
        self.ends_on_report = False
        """Whether viewers are taken to the night's report when the daemon stops."""
        self._screens: dict[str, _Screen] = {}
        self._on_broker: Collection[str] = ()
        self._troubled_since_s: dict[str, float] = {}
        self._strangers: dict[str, tuple[float, float]] = {}

    def add(self, status: BedStatus, saved: bytes | None, read_last: ReadLast) -> None:
        """A bed starts. Its newest night, then that night's last results, are to follow."""
        facts, name = BedFacts.unpack(saved), status.bed
        before = self._screens.get(name)
        changes = before.changes + 1 if before else 0
        self._screens[name] = _Screen(LiveTraces(read_last), facts.troubles, changes)
        facts.troubles = {}
        if before:
            # A reload may have mended their cause, and otherwise they come again at once.
            facts.refusals.clear()
        self.beds[name] = BedView(status, facts, hearing_since_s=self.clock())

    def save(self, name: str) -> bytes:
        """What `add` needs after a restart."""
        if (bed := self.beds.get(name)) is None:
            return b""
        self._note_silence(bed)
        return bed.facts.pack()

    def remove(self, name: str) -> None:
        self.beds.pop(name, None)
        self._screens.pop(name, None)

    def configure(
        self, sensors: Mapping[str, Mapping[str, str]], on_broker: Collection[str] = ()
    ) -> None:
        """The beds in the file's order, each with its `sensors:`."""
        self._on_broker = on_broker
        self.beds = {name: self.beds[name] for name in sensors if name in self.beds} | self.beds
        for name, bed in self.beds.items():
            bed.roles = sensors.get(name, {})
            if name in on_broker and not self.health.broker_connected:
                bed.hearing_since_s = None
        self._strangers.clear()

    def night(self, name: str, night: StoredNight) -> None:
        """A night has begun, been marked or ended. One that is not the newest only gets redrawn."""
        if (bed := self.beds.get(name)) is None:
            return
        newest = bed.newest_night
        if newest and newest.id != night.id and night.end:
            self._screens[name].changes += 1
            return
        if bed.facts.night != night.id:
            if night.end:
                # It was never seen open, so it is an earlier sleeper's.
                bed.facts.dismissed = night.id
            bed.facts.begin_night(night.id, self.clock())
            _clear_results(bed)
        bed.newest_night = night

    def show(self, message: Published) -> None:
        """A status, result, revision, ranking or event. Others are ignored."""
        name = getattr(message, "bed", "")
        if (bed := self.beds.get(name)) is None:
            return
        is_present = bed.night is not None and getattr(message, "night", None) == bed.night.id
        match message:
            case BedStatus():
                self._note_silence(bed)
                bed.status = message
            case StageMessage():
                if not (is_present and _take_result(bed, message, self.clock())):
                    self._screens[name].changes += 1
            case SensorsMessage() if is_present:
                bed.ranking = message
            case Event() if is_present:
                bed.facts.take_event(message, self.clock())

    def hear(
        self, name: str, sensor: Sensor, length_s: float, arrived_s: float, lag_s: float = 0.0
    ) -> None:
        """A block has joined the open night, whose newest sample is `lag_s` old."""
        if bed := self.beds.get(name):
            bed.facts.hear(sensor, length_s, arrived_s, self.clock())
            bed.facts.lag_s = lag_s if lag_s > QUIET_S else 0.0

    def refuse(self, name: str, sensor: str | None, reason: str, detail: str) -> None:
        if bed := self.beds.get(name):
            bed.facts.refuse(sensor, reason, detail, self.clock())

    def commanded(self, name: str, action: NightAction, at_s: float) -> None:
        """`new` or `end` has been carried out, whether or not a night was open."""
        if bed := self.beds.get(name):
            night = bed.newest_night.id if bed.newest_night else None
            # Ending the run-on as well leaves the sleeper's real night as the one to show.
            if bed.is_run_on and action == "end":
                night = bed.facts.closed
            bed.facts.close_night(night, at_s, new_sleeper=action == "new")
            if action == "new":
                _clear_results(bed)

    def await_lights_off(self, name: str, pressed_s: float | None, until_s: float = 0) -> None:
        """A lights-off waits for a night to begin. None withdraws it."""
        if bed := self.beds.get(name):
            bed.facts.lights_off = None if pressed_s is None else WaitingMark(pressed_s, until_s)

    def forget(self, night: str) -> None:
        """The night has been deleted."""
        name = night.partition("/")[0]
        if bed := self.beds.get(name):
            self._screens[name].changes += 1
            if bed.facts.closed == night:
                bed.facts.run_on = None
            if bed.newest_night and bed.newest_night.id == night:
                bed.newest_night, bed.facts = None, BedFacts(troubles=bed.facts.troubles)
                _clear_results(bed)

    def trouble(self, name: str, key: str, text: str | None, remedy: str = "") -> None:
        """Show a problem with a bed. None clears it."""
        if (bed := self.beds.get(name)) is None:
            return
        before = bed.facts.troubles.pop(key, None)
        if text is not None:
            before = before or self._screens[name].earlier_troubles.pop(key, None)
            since_s = before.since_s if before else self.clock()
            bed.facts.troubles[key] = Trouble(text, remedy, since_s)

    def stranger(self, name: str) -> None:
        """Signal has come for a bed that does not exist."""
        now_s, name = self.clock(), "".join(filter(str.isprintable, name[:64]))
        since_s, last_s = self._strangers.pop(name, (now_s, now_s))
        self._strangers[name] = (since_s if now_s - last_s < STRANGER_S else now_s), now_s
        if len(self._strangers) > MAX_STRANGERS:
            del self._strangers[next(iter(self._strangers))]

    def report(self, health: Health) -> None:
        now_s = self.clock()
        if health.broker_connected != self.health.broker_connected:
            for bed in (self.beds[name] for name in self._on_broker if name in self.beds):
                if not health.broker_connected:
                    # A later silence may be the outage, which takes a while to be noticed.
                    is_older = bed.last_heard_s < now_s - NOTICED_WITHIN_S
                    is_new_run = (bed.hearing_since_s or 0) > bed.facts.heard_s
                    bed.facts.was_silent = bed.is_silent(now_s) and (is_older or is_new_run)
                bed.hearing_since_s = now_s if health.broker_connected else None
        self.health = health
        kinds = health.troubles(is_slow=False)
        self._troubled_since_s = {kind: self._troubled_since_s.get(kind, now_s) for kind in kinds}

    def traces(self, name: str) -> LiveTraces:
        return self._screens[name].traces

    def changes(self, name: str) -> int:
        return self._screens[name].changes

    def alerts(self, name: str) -> list[Alert]:
        """A bed's alerts, the most harmful first."""
        bed, now_s = self.beds[name], self.clock()
        return bed_alerts(bed, now_s, self.glances(name), stalled=not self.health.progressing)

    def glances(self, name: str) -> Mapping[str, Glance]:
        is_small = len(self.beds) <= MAX_GLANCED_BEDS
        return self.traces(name).glances(self.beds[name], self.clock(), at_failing=is_small)

    def own_alerts(self) -> list[Alert]:
        """The daemon's own alerts, the most serious first. A flooding device is its bed's alert."""
        now_s, since_s = self.clock(), self._troubled_since_s
        slow = (bed.facts.troubles.get("overload") for bed in self.beds.values())
        slow_since_s = min((trouble.since_s for trouble in slow if trouble), default=None)
        alerts = [
            Alert(kind, text, since_s.get(kind) or slow_since_s or now_s, remedy)
            for kind, (text, remedy) in self.health.troubles(is_slow=bool(slow_since_s)).items()
        ]
        return [*alerts, *self._of_strangers(now_s)]

    def _of_strangers(self, now_s: float) -> Iterator[Alert]:
        since_s = {
            name: first_s
            for name, (first_s, last_s) in sorted(self._strangers.items())
            if now_s - last_s < STRANGER_S
        }
        if not since_s:
            return
        idle = [name for name, bed in self.beds.items() if not bed.is_open][:_MAX_GUESSES]
        near = [match for name in since_s for match in difflib.get_close_matches(name, idle, 1)]
        remedy = "An unknown bed's signal is not kept. Correct the device, or add it to `beds:`."
        yield Alert(
            "unknown_bed",
            f"Signal for unknown bed {listed(f'“{name}”' for name in since_s)}",
            min(since_s.values()),
            f"{remedy} Was {near[0]} meant?" if near else remedy,
        )

    def _note_silence(self, bed: BedView) -> None:
        """Record that the device went silent, so that a later restart or outage is not blamed."""
        bed.facts.was_silent = bed.facts.was_silent or (
            bed.status.state != "offline" and bed.is_silent(self.clock())
        )


def _take_result(bed: BedView, message: StageMessage, now_s: float) -> bool:
    """Returns whether it is a new epoch, and not a revision."""
    ahead = message.epoch - bed.latest.epoch if bed.latest else 1
    if ahead > 0:
        bed.recent.extend([(None, None)] * min(ahead, RECENT_EPOCHS))
    if (place := min(ahead, 0) - 1) >= -len(bed.recent):
        bed.recent[place] = message.stage, label_of(message)
    if ahead >= 0:
        bed.latest = message
        bed.facts.take_result(message, now_s)
    return ahead > 0


def _clear_results(bed: BedView) -> None:
    bed.latest = bed.ranking = None
    bed.recent.clear()
