"""Features that follow a running bed. Each is one file, and one name in `bed.LISTENERS`."""

import asyncio
import json
import logging
from collections.abc import Callable, Collection, Coroutine, Iterable
from typing import TYPE_CHECKING, Any

from hypnod.daemon.logs import log_fault
from hypnod.messages import Event, Published
from hypnod.pipeline.monitor import Monitor
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.signals import Block
from hypnod.store.changes import Change, Outgoing
from hypnod.store.nights import Night

if TYPE_CHECKING:
    from hypnod.daemon.bed import Bed

log = logging.getLogger(__name__)


class Listener:
    """Called on the event loop, so it must be quick. Exceptions are logged, and staging goes on.

    `now_s` is Unix time.
    """

    kinds: Collection[str] = ()
    """The kinds of sensor whose blocks it hears."""
    keeps_s: float = 0
    """How far back from their newest sample it asks `recent` for those kinds."""

    def on_block(self, block: Block, now_s: float) -> None:
        """A block that has just arrived, at its position. `recent` has it already."""

    def on_tick(self, now_s: float) -> None:
        """About once a second."""

    def on_message(self, message: Published) -> None:
        """A stage, event, ranking, status or reply, once it is stored. Never a revision."""

    def close(self) -> None:
        """The bed stops."""


ListenerFactory = Callable[["BedHandle"], Listener | None]


class BedHandle:
    """Calls a bed's listeners, and is their view of it. Positions are seconds into the night."""

    def __init__(self, bed: "Bed", factories: Iterable[ListenerFactory], event_ids: set[str]):
        self._bed, self._event_ids = bed, event_ids
        self.name, self.settings, self.topics = bed.name, bed.plan.bed, bed.shared.topics
        self.state_dir, self.home_assistant = bed.shared.state_dir, bed.shared.home_assistant
        self.tasks: set[asyncio.Task[None]] = set()
        self._copy: tuple[bytes, Monitor] | None = None
        self._listeners: list[Listener] = []
        for factory in factories:
            self._safely(self._add, factory)
        self.ticking = [x for x in self._listeners if type(x).on_tick is not Listener.on_tick]
        self._hearing = {k: [x for x in self._listeners if k in x.kinds] for k in KINDS}
        self.keeps_s = {k: max(x.keeps_s for x in xs) for k, xs in self._hearing.items() if xs}

    def hear(self) -> None:
        """Pass on the blocks that have been placed since the last call."""
        if (windower := self._bed.intake.windower) and windower.added:
            blocks, windower.added = windower.added, []
            for block in blocks:
                for listener in self._hearing[block.sensor.kind]:
                    self._safely(listener.on_block, block, self._bed.now.wall_s)

    def tick(self) -> None:
        for listener in self.ticking:
            self._safely(listener.on_tick, self._bed.now.wall_s)

    def show(self, message: Published) -> None:
        for listener in self._listeners:
            self._safely(listener.on_message, message)

    def close(self) -> None:
        listeners, self._listeners = self._listeners, []
        for listener in listeners:
            self._safely(listener.close)

    @property
    def night(self) -> Night | None:
        """The open night."""
        run = self._bed.nights.open
        return run.night if run else None

    def reach_s(self) -> dict[str, float]:
        """The position up to which each sensor has sent."""
        windower = self._bed.intake.windower
        return windower.reach_s() if windower else {}

    def recent(self, seconds: float, end_s: float, kinds: Collection[str] = KINDS) -> list[Block]:
        """Each sensor's signal before `end_s`, in the order of an epoch's windows, NaN in gaps."""
        windower = self._bed.intake.windower
        return windower.recent(seconds, end_s, kinds) if windower else []

    def time_of(self, position_s: float) -> float:
        """The Unix time, by the daemon's clock, at which the signal at a position was sampled."""
        return self._bed.intake.time_of(position_s) + self._bed.now.skew_s

    def monitor(self) -> Monitor:
        """A copy of the night's monitor as the last epoch left it, cached until the next."""
        run = self._bed.nights.open
        context = run.checkpoint.context if run else b""
        if self._copy is None or self._copy[0] is not context:
            self._copy = context, self._bed.shared.monitor(context)
        return self._copy[1]

    def publish(self, topic: str, payload: str) -> None:
        """Send at QoS 0, neither stored nor retained. Without a broker it is lost."""
        self._bed.shared.publish(topic, payload)

    def retain(self, topic: str, payload: str) -> None:
        """Send through the outbox, retained."""
        night = json.loads(payload).get("night") if payload else None
        self._bed.nights.put(Change(self.name, [Outgoing(topic, payload, "state", night=night)]))

    def emit(self, event: Event) -> None:
        """Store an event with the open night, then publish it. A repeated id is ignored."""
        if event.id not in self._event_ids:
            self._event_ids.add(event.id)
            topic, payload = self.topics.event(self.name), event.model_dump_json()
            message = Outgoing(topic, payload, "event", night=event.night)
            night = self.night if self.night and self.night.id == event.night else None
            self._bed.nights.put(Change(self.name, [message], night, published=[event]))

    def spawn(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Run a task that ends by itself. The bed does not finish or stop before it."""
        task = asyncio.create_task(coroutine)
        self.tasks.add(task)
        task.add_done_callback(self._finished)

    def trouble(self, key: str, text: str | None) -> None:
        """Show a problem on the page and in the log. None clears it."""
        self._bed.status.trouble(key, text)

    def _add(self, factory: ListenerFactory) -> None:
        if listener := factory(self):
            self._listeners.append(listener)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self.tasks.discard(task)
        if not task.cancelled():
            self._safely(task.result)

    def _safely(self, function: Callable[..., None], *arguments: object) -> None:
        try:
            function(*arguments)
        except Exception:
            log_fault(log, self.name, "listener")
