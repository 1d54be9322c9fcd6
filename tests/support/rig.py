"""One bed with its inbox, the staging and a real store, on a made-up clock and without a broker."""

import json
from functools import cache

import pytest

from hypnod.config.settings import Settings
from hypnod.daemon import staging
from hypnod.daemon.bed import Bed
from hypnod.daemon.clock import Moment
from hypnod.daemon.inbox import Entry, Inbox
from hypnod.daemon.metrics import BedFigures
from hypnod.daemon.plans import check_beds
from hypnod.daemon.saved import SavedBed
from hypnod.daemon.shared import Shared
from hypnod.daemon.web.ward import Ward
from hypnod.daemon.work import NightWork
from hypnod.messages import Topics
from hypnod.models.bundle import load_model
from hypnod.pipeline.monitor import Monitor
from hypnod.sensors.signals import Block
from hypnod.sources.payloads import encode
from hypnod.store.ledger import Ledger
from hypnod.store.shards import Shard
from tests.support.feeding import FAST, play, sources_of

UNIX = 1_700_000_000.0
"""The made-up clock reads 0 then."""


@cache
def epochs():
    return play(sources_of({"type": "simulated", "speed": FAST, "lead_offs": [], "hours": 0.15}))


def signal(from_s, to_s, *, names=None, clock=0):
    """A message a second from each sensor, as (when it is sent, the sensor, the payload)."""
    return [
        (second + 1.05, sensor.name, encode(block, UNIX + clock, binary=True))
        for second in range(from_s, to_s)
        for window in epochs()[second // 30].windows
        if (sensor := window.sensor).name in (names or [sensor.name])
        for block in [Block(sensor, second, window.samples.reshape(30, -1)[second % 30])]
    ]


def at_once(messages, at_s):
    return [(at_s + n / 5000, *message[1:]) for n, message in enumerate(messages)]


def assert_as_scored(stages, first, count):
    """Stored stage messages are what `score` makes of `count` of the epochs."""
    whole = [type(e)(n, e.windows) for n, e in enumerate(epochs()[first : first + count])]
    assert len(stages) == count
    for message, result in zip(stages, Monitor().analyse(whole), strict=True):
        assert (message.epoch, message.sensors) == (result.epoch, result.sensors)
        assert message.probabilities == pytest.approx(result.probabilities, abs=2e-4)
        assert message.vitals == result.vitals


class Rig:
    def __init__(self, state_dir, **settings):
        beds = {"bed-1": {"sources": [{"type": "mqtt"}]}}
        self.settings = Settings(state_dir=state_dir, beds=beds, **settings)
        self.time_s, self.published, self.figures = 0.0, [], BedFigures()
        self.stages_at_once = True
        self.start()

    @property
    def now(self):
        return Moment(self.time_s - self.booted_s, UNIX + self.time_s)

    def start(self):
        settings, self.booted_s = self.settings, self.time_s
        self.ledger = Ledger(settings.state_dir, Shard())
        history, journaled = self.ledger.history("bed-1", 200), self.ledger.journal.extent("bed-1")
        handled = SavedBed.load(history.state).handled
        self.inbox = Inbox("bed-1", settings.limits, handled, journaled, self.now)
        self.shared = Shared(
            *(load_model(), settings.selection, settings.state_dir, Topics(), "hypnod/status"),
            *(False, Ward(lambda: self.now.wall_s), print),
        )
        (checked,) = check_beds(settings, Shard(), {})
        self.bed = Bed(checked, history, self.inbox, self.figures, self.shared, self.now)

    def kill(self, down_s=1.0):
        """All that it has received has been acknowledged."""
        self.ledger.append(self.inbox.seal())
        self.ledger.close()
        self.time_s += down_s
        self.start()

    def close(self):
        self.ledger.close()

    def hear(self, *runs, redelivered=False):
        for at_s, sensor, payload in sorted((m for run in runs for m in run), key=lambda m: m[0]):
            self.wait_until(at_s)
            self.inbox.put(Entry("signal", sensor, payload, *self.now, redelivered))
        return self

    def command(self, payload, *, packet_id=0, redelivered=False):
        payload = payload if isinstance(payload, str) else json.dumps(payload)
        self.inbox.put(Entry("command", "", payload.encode(), *self.now, redelivered, packet_id))
        self.turn()
        return [None, *self.on("night/reply")][-1]

    def wait_until(self, until_s):
        while self.time_s + 0.25 <= until_s:
            self.turn()
            self.time_s += 0.25
        self.time_s = max(self.time_s, until_s)
        return self

    def turn(self):
        """What `Flow` does, one step after the other."""
        inbox, ledger, waiting = self.inbox, self.ledger, self.shared.waiting
        while not inbox.is_empty:
            if inbox.needs_loading:
                ledger.append(inbox.seal())
                inbox.load(ledger.entries("bed-1", inbox.loaded, 2**20), inbox.sealed)
            self.bed.accept(inbox.pop(), self.now)
        if self.now.now_s >= self.bed.poll_s:
            self.bed.poll(self.now)
        if waiting.beds and self.stages_at_once:
            waiting.beds.clear()
            steps = self.bed.take_steps(self.now, revise=not ledger.failure)
            for work in steps:
                if isinstance(work, NightWork) and work.late:
                    first = min(epoch.number for epoch in work.late)
                    work.kept = ledger.kept_epochs(work.night.id, first)
            ledger.journal.append(inbox.seal())
            ledger.commit(staging.stage(steps, self.shared))
            self.published += (sent := ledger.unsent(10**6))
            ledger.acknowledge(sent)

    def on(self, topic):
        return [json.loads(m.payload) for m in self.published if m.topic == f"hypnod/bed-1/{topic}"]

    @property
    def nights(self):
        """In the order of their arrival."""
        return self.ledger.store.nights()[::-1]

    def stored(self, night=-1):
        return self.ledger.store.stages(self.nights[night].id)

    def count(self, table):
        return self.ledger.store.connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
