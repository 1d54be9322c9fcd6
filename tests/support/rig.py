"""The daemon's own inbox and step with a real store, on a made-up clock and without a broker."""

import json
import os
from functools import cache

import pytest

from hypnod.config.settings import Settings
from hypnod.daemon.clock import Moment
from hypnod.daemon.inbox import Inbox
from hypnod.daemon.loop import StagingLoop
from hypnod.daemon.metrics import Metrics
from hypnod.daemon.plans import check_beds, leaving_bed
from hypnod.daemon.site import Site
from hypnod.daemon.web.ward import Ward
from hypnod.messages import Topics
from hypnod.pipeline.monitor import Monitor
from hypnod.sensors.signals import Block
from hypnod.sources.payloads import encode
from hypnod.store.shards import Shard
from hypnod.store.writer import StoreWriter
from tests.support.feeding import FAST, play, sources_of
from tests.support.sleepers import shipped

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


def cut_log(state_dir, synced_end, chance):
    """Leave the segments as a power cut may: cut off or zeroed from any byte that is not synced."""
    number, offset = divmod(synced_end, 2**32)
    for path in (state_dir / "log").glob("*.log"):
        if (own := int(path.name.partition("-")[0])) >= number:
            size = path.stat().st_size
            os.truncate(path, chance.randint(min(offset, size) if own == number else 0, size))
            os.truncate(path, chance.choice([size, path.stat().st_size]))


class Rig:
    """Messages go to `bed-1`, unless their sensor is given as `bed/sensor`."""

    def __init__(self, state_dir, time_s=0.0, shard=None, **settings):
        settings = {"beds": {"bed-1": {"sources": [{"type": "mqtt"}]}}} | settings
        self.settings, self.shard = Settings(state_dir=state_dir, **settings), shard or Shard()
        self.time_s, self.published, self.sent_at_once = time_s, [], []
        self.step_s = 0.25
        self.unacknowledged, self.synced_end = [], 0
        self.start()

    @property
    def now(self):
        return Moment(self.time_s - self.booted_s, UNIX + self.time_s)

    def start(self):
        settings, self.booted_s, topics = self.settings, self.time_s, Topics()
        self.writer = StoreWriter(settings.state_dir, self.shard)
        self.ward = Ward(lambda: self.now.wall_s)
        self.site = Site(
            *(shipped(), settings.selection, settings.state_dir, topics, "hypnod/status", "rig"),
            *(False, self.writer, Metrics("test"), self.ward),
            publish=lambda topic, payload: self.sent_at_once.append(json.loads(payload)),
        )
        self.inbox = Inbox(topics, "rig", settings.queue_mb * 1e6, lambda: self.now)
        self.loop = StagingLoop(self.site, settings.queue_mb * 1e6, lambda function: function())
        self.loop.retention_days = settings.retention_days
        checked = check_beds(settings, self.shard, {})
        removed = self.writer.stored_beds() - settings.beds.keys()
        self.loop.add([*checked, *(leaving_bed(n, settings) for n in removed)], self.now, removed)
        self.synced_end = self.writer.log.end
        for one in checked:
            self.inbox.open(one.plan.name, settings.limits, is_urgent=False)

    def kill(self, down_s=1.0, meanwhile=lambda: None):
        """All that it has received has been acknowledged, and nothing more has been stored."""
        self.refuse_writes()
        self.step()
        self.writer.close()
        self.unacknowledged = []
        self.time_s += down_s
        meanwhile()
        self.start()
        return self

    def cut_power(self, chance, down_s=1.0):
        """The log loses its unsynced end from any byte, and the broker sends that again."""
        self.step()
        self.writer.log.close()
        self.writer.store.connection.close()
        cut_log(self.settings.state_dir, self.synced_end, chance)
        again, self.unacknowledged = self.unacknowledged, []
        self.time_s += down_s
        self.start()
        for topic, payload, packet_id in again:
            self.receive(topic, payload, True, packet_id)
        return self

    def refuse_writes(self, refuse=True):
        self.writer.store.connection.execute(f"PRAGMA query_only = {refuse}")

    def close(self):
        self.writer.close()

    def hear(self, *runs, redelivered=False):
        for at_s, sensor, payload in sorted((m for run in runs for m in run), key=lambda m: m[0]):
            self.wait_until(at_s)
            bed, _, sensor = sensor.rpartition("/")
            topic = f"hypnod/{bed or 'bed-1'}/signal/{sensor}"
            self.receive(topic, payload, redelivered, 1)
        return self

    def receive(self, topic, payload, redelivered, packet_id):
        self.unacknowledged.append((topic, payload, packet_id))
        self.inbox.receive(topic, payload, False, redelivered, packet_id)

    def command(self, payload, *, packet_id=0, redelivered=False):
        payload = payload if isinstance(payload, str) else json.dumps(payload)
        self.receive("hypnod/bed-1/night", payload.encode(), redelivered, packet_id)
        self.turn()
        return [None, *self.on("night/reply")][-1]

    def wait_until(self, until_s):
        while self.time_s + self.step_s <= until_s:
            self.turn()
            self.time_s += self.step_s
        self.time_s = max(self.time_s, until_s)
        return self

    def step(self):
        self.loop.step(self.now, batch := self.inbox.take())
        if not (self.writer.log.unsynced_bytes or batch.unfinished):
            self.unacknowledged, self.synced_end = [], self.writer.log.end

    def turn(self):
        """Steps until nothing is left to do at once. A broker then takes the outbox."""
        self.step()
        while self.loop.has_more:
            self.step()
        if self.writer.depth:
            self.published += (sent := self.writer.unsent(10**6))
            self.writer.acknowledge(sent)

    def on(self, topic, bed="bed-1"):
        messages = (m for m in self.published if m.topic == f"hypnod/{bed}/{topic}")
        return [json.loads(message.payload) for message in messages if message.payload]

    @property
    def bed(self):
        return self.loop.beds["bed-1"]

    @property
    def figures(self):
        return self.bed.figures

    @property
    def nights(self):
        """In the order of their arrival."""
        return self.writer.store.nights()[::-1]

    def stored(self, night=-1):
        return self.writer.store.stages(self.nights[night].id)

    def holds(self, messages):
        """How many of these messages' samples can be read from the files of the state folder."""
        files = (path for path in self.settings.state_dir.rglob("*") if path.is_file())
        content = b"".join(path.read_bytes() for path in files)
        return sum(payload[32:96] in content for *_, payload in messages)
