"""Devices and a timeline on a made-up clock, which reads 0 when the sleeper is first measured."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hypnod.daemon.ingest import header_of, record_of
from hypnod.sensors.intake import Delivery
from hypnod.sensors.signals import Block, Sensor
from hypnod.store.log import SignalLog
from hypnod.store.records import BedLog, RecordKind, pack, unpack
from hypnod.store.samples import NightSamples, SamplesState
from hypnod.store.shards import Shard
from hypnod.timeline.context import Context, DroppedSamples
from hypnod.timeline.timeline import Timeline, TimelineState

UNIX = 1_800_000_000.0
YEAR = 365 * 86400
RATE = 50
EEG = Sensor("C4-M1", "eeg", RATE)
ECG = Sensor("II", "ecg", RATE)


@dataclass(frozen=True)
class Sent:
    at_s: float
    block: Block


def device(sensor, to_s, from_s=0, *, block_s=1, clock=0, delay_s=0.05, crystal=1):
    """Each sample is the true time at which it was taken. `clock` is the stamps' error: a number,
    or a function of true time. `crystal` is the true sampling rate over the stated one.
    """
    count = round(block_s * RATE)
    times_s = np.arange(round(from_s * RATE), round(to_s * RATE)) / (RATE * crystal)
    error = clock if callable(clock) else lambda _: clock
    return [
        Sent(part[-1] + 1 / RATE + delay_s, Block(sensor, UNIX + part[0] + error(part[0]), part))
        for part in (times_s[at : at + count] for at in range(0, len(times_s), count))
    ]


def in_time_order(*devices):
    return sorted((sent for messages in devices for sent in messages), key=lambda sent: sent.at_s)


def at_once(messages, at_s):
    """In the order given, 2,000 a second."""
    return [replace(sent, at_s=at_s + n / 2000) for n, sent in enumerate(messages)]


class Bedside:
    """A timeline with a signal log that stays in memory. It keeps every night's samples."""

    def __init__(
        self, *, idle_s=1800, grace_s=2, sensors=32, pause_s=0, in_order=False, wall=lambda _: 0
    ):
        self.dropped = DroppedSamples()
        self.context = Context(self, self.dropped, grace_s, idle_s, sensors, pause_s)
        self.timeline = Timeline(TimelineState(), self.context, -math.inf)
        self.log = BedLog(SignalLog(Path("never written"), Shard()), "bed", 0)
        self.in_order, self.wall_error = in_order, wall
        self.now_s = None
        self.timings, self.nights, self.starts_s, self.causes = {}, {}, [], []
        self.moved_s, self.closed_at_s, self.revised = 0, {}, set()

    def begin(self, serial, start_s):
        self.timings[serial] = timing = self.timeline.state.open
        self.nights[serial] = NightSamples(SamplesState(), timing, self.log)
        self.starts_s.append(start_s - UNIX)
        self.closed_at_s = {}
        return math.inf

    def samples(self, serial):
        return self.nights[serial]

    def redate(self, serial, by_s):
        self.moved_s += by_s

    def end(self, serial, cause):
        self.causes.append(cause)

    def hear(self, *devices, then_s=3):
        for sent in in_time_order(*devices):
            self.deliver(Delivery((sent.block,), self.in_order), sent.at_s)
        self.wait_until(self.now_s + then_s)
        return self

    def deliver(self, delivery, at_s, wall_s=None):
        self.wait_until(at_s)
        wall_s = wall_s or UNIX + at_s + self.wall_error(at_s)
        if delivery.ends_night:
            self.timeline.end_night("source", at_s)
        for block in delivery.blocks:
            record = record_of(block, delivery, at_s, wall_s, False, False)
            extent = self.log.append(RecordKind.BLOCK, pack(record))
            self.timeline.add(header_of(record, block.sensor, extent))
        self.note()

    def wait_until(self, until_s):
        while self.now_s is not None and self.now_s + 0.25 < until_s:
            self.now_s += 0.25
            self.timeline.poll(self.now_s)
            self.note()
        self.now_s = until_s
        return self

    def command(self, action, at_s):
        self.wait_until(at_s).timeline.end_night(action, at_s)
        return self

    def restart(self, at_s):
        """The daemon is down until then, and goes on from the timeline's stored state."""
        state, self.now_s = unpack(pack(self.timeline.state), TimelineState), at_s
        for timing in filter(None, (*state.ended, state.open)):
            (samples := self.nights[timing.serial]).flush()
            self.timings[timing.serial] = timing
            self.nights[timing.serial] = NightSamples(samples.state, timing, self.log)
        self.timeline = Timeline(state, self.context, at_s)
        return self

    def note(self):
        if timing := self.timeline.state.open:
            for number in range(len(self.closed_at_s), timing.closed):
                self.closed_at_s[number] = self.now_s
            if timing.dirty_from is not None:
                self.revised.add(timing.dirty_from)
                timing.dirty_from = None

    @property
    def night(self):
        return self.timeline.state.open

    def epochs_of(self, serial):
        return [self.nights[serial].epoch(n) for n in range(self.timings[serial].closed)]

    @property
    def epochs(self):
        return [epoch for serial in self.nights for epoch in self.epochs_of(serial)]

    def trace(self, sensor, serial=None):
        """The sensor's windows end to end."""
        gap = np.full(30 * RATE, np.nan)
        epochs = self.epochs_of(serial) if serial else self.epochs
        windows = (next((w.samples for w in e.windows if w.sensor == sensor), gap) for e in epochs)
        return np.concatenate([[], *windows]).astype(np.float32)

    def assert_true(self, sensor, to_s, *gaps_s):
        """Every sample is in its place, up to `to_s`, but for those stretches."""
        expected = np.arange(to_s * RATE) / RATE
        for from_s, until_s in gaps_s:
            expected[round(from_s * RATE) : round(until_s * RATE)] = np.nan
        np.testing.assert_array_equal(self.trace(sensor), expected.astype(np.float32))
