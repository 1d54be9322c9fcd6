"""Features that follow a running bed. Each is one file, and one name in `bed.LISTENERS`."""

import json
import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from hypnod.daemon.logs import log_fault
from hypnod.daemon.nights import BedNights
from hypnod.daemon.plans import Plan
from hypnod.daemon.site import Site
from hypnod.daemon.stager import monitor_of
from hypnod.daemon.status import StatusReporter
from hypnod.messages import Event, Published
from hypnod.pipeline.monitor import Monitor
from hypnod.sensors.signals import Block
from hypnod.sensors.windowing import window_order
from hypnod.store.beds import BedState
from hypnod.store.changes import Change, Outgoing
from hypnod.store.nights import StoredNight
from hypnod.timeline.sensor import SensorTiming

T = TypeVar("T")

log = logging.getLogger(__name__)


class Listener:
    """It runs within the step, so it must be quick. Exceptions are logged, and staging goes on.

    `now_s` is Unix time.
    """

    def on_signal(self, now_s: float) -> None:
        """Blocks have arrived, and can be read."""

    def on_tick(self, now_s: float) -> None:
        """Called about once a second."""

    def on_message(self, message: Published) -> None:
        """A stage, event, ranking, status or reply, once it is stored. Never a revision."""

    def close(self) -> None:
        """Called when the bed stops."""


class BedHandle:
    """A listener's view of its bed. Positions are seconds into the night."""

    def __init__(
        self,
        plan: Plan,
        state: BedState,
        nights: BedNights,
        status: StatusReporter,
        site: Site,
        events: Sequence[Event],
    ) -> None:
        self.name, self.settings, self.topics = plan.name, plan.bed, site.topics
        self.state_dir, self.home_assistant = site.state_dir, site.home_assistant
        self.earlier_events = events
        """The open night's events that were stored before the bed started."""
        self.jobs: dict[Future[Any], Callable[[Any], None]] = {}
        self._state, self._nights, self._status, self._site = state, nights, status, site
        self._event_ids = {event.id for event in events}

    @property
    def night(self) -> StoredNight | None:
        """The open night."""
        run = self._nights.open
        return run.night if run and run.progress.is_announced else None

    def sensors(self, kinds: Collection[str]) -> list[SensorTiming]:
        run = self._nights.open
        return [s for s in run.timing.sensors.values() if s.sensor.kind in kinds] if run else []

    def read(self, sensor: str, start_s: float, end_s: float) -> Block | None:
        run = self._nights.open
        return run.samples.read(sensor, start_s, end_s) if run else None

    def recent(self, seconds: float, end_s: float, kinds: Collection[str]) -> list[Block]:
        """Each sensor's signal before `end_s`, in the order of an epoch's windows, NaN in gaps."""
        blocks = (self.read(s.sensor.name, end_s - seconds, end_s) for s in self.sensors(kinds))
        return sorted(filter(None, blocks), key=window_order)

    def time_of(self, position_s: float) -> float:
        """The Unix time, by the daemon's clock, at which the signal at a position was sampled."""
        assert self._nights.open
        return self._nights.open.timing.time_of(position_s) + self._state.skew_s

    def monitor(self) -> Monitor:
        """The night's monitor, as the last staged epoch left it. Do not change it."""
        assert self._nights.open
        return monitor_of(self._nights.open, self._site)

    def publish(self, topic: str, payload: str) -> None:
        """Send at once at QoS 0, neither stored nor retained. Without a broker it is lost."""
        self._site.publish(topic, payload)

    def retain(self, topic: str, payload: str) -> None:
        """Send through the outbox, retained."""
        night = json.loads(payload).get("night") if payload else None
        self._site.put(Change(self.name, [Outgoing(topic, payload, "state", night=night)]))

    def emit(self, event: Event) -> None:
        """Store an event with the open night, then publish it. A repeated id is ignored."""
        if event.id not in self._event_ids:
            self._event_ids.add(event.id)
            topic, payload = self.topics.event(self.name), event.model_dump_json()
            message = Outgoing(topic, payload, "event", night=event.night)
            self._site.put(Change(self.name, [message], self.night, published=[event]))

    def when_done(self, job: Future[T], then: Callable[[T], None]) -> None:
        """Take the result of slow work in a later step. The bed does not stop before that."""
        self.jobs[job] = then

    def trouble(self, key: str, text: str | None) -> None:
        """Show a problem on the page and in the log. None clears it."""
        self._status.trouble(key, text)


class Listeners:
    """Calls a bed's listeners, so that none can harm another or the bed."""

    def __init__(
        self, handle: BedHandle, factories: Iterable[Callable[[BedHandle], Listener | None]]
    ) -> None:
        self._handle = handle
        made = (self._safely(factory, handle) for factory in factories)
        self._all = [listener for listener in made if listener]
        self._hearing = [x for x in self._all if type(x).on_signal is not Listener.on_signal]
        self._ticking = [x for x in self._all if type(x).on_tick is not Listener.on_tick]

    @property
    def is_busy(self) -> bool:
        return bool(self._handle.jobs)

    @property
    def need_ticks(self) -> bool:
        return bool(self._ticking)

    def hear(self, now_s: float) -> None:
        for listener in self._hearing:
            self._safely(listener.on_signal, now_s)

    def tick(self, now_s: float) -> None:
        for listener in self._ticking:
            self._safely(listener.on_tick, now_s)

    def finish_jobs(self) -> None:
        for job in [job for job in self._handle.jobs if job.done()]:
            self._safely(self._finish, job)

    def show(self, message: Published) -> None:
        for listener in self._all:
            self._safely(listener.on_message, message)

    def close(self) -> None:
        listeners, self._all, self._hearing, self._ticking = self._all, [], [], []
        for listener in listeners:
            self._safely(listener.close)

    def _finish(self, job: Future[Any]) -> None:
        self._handle.jobs.pop(job)(job.result())

    def _safely(self, function: Callable[..., T], *arguments: object) -> T | None:
        try:
            return function(*arguments)
        except Exception:
            log_fault(log, self._handle.name, "listener")
            return None
