"""The campaign's faults of time, against the daemon's own step on a made-up clock.

One bed has one sleeper after another, each with a real excerpt of their own. A night must equal
`score` on its sleeper's samples, so a sample in another sleeper's night shows in both.
"""

import json
import random
import resource
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np

from benchmarks.excerpts import NAMES, RATE_HZ, SECONDS, three_view_excerpts
from hypnod.daemon.plans import check_beds
from hypnod.pipeline.monitor import Monitor
from hypnod.sensors.signals import Block, Epoch, Sensor, Window
from hypnod.sources.payloads import encode
from hypnod.terms import EPOCH_S
from tests.support.rig import UNIX, Rig

IDLE_S = 300
SENSORS = [Sensor(name, kind, RATE_HZ) for kind, name in NAMES.items()]
OF_DEVICES = (
    "outages",
    "buffer after the command",
    "buffer after the idle time",
    "one device's backlog first",
    "second device",
    "reboot to 1970",
    "measured rate",
)
OF_THE_DAEMON = ("kill", "power cut", "full disk", "reload")
ENDINGS = (["new"], ["end"], ["end", "new"], ["removal"])


def agree(message, result):
    """A sensor in conflict has gone on with its own samples."""
    states = {
        name: result.sensors.get(name) if state == "conflict" else state
        for name, state in message.sensors.items()
    }
    found, expected = ([*(one.probabilities or {}).values()] for one in (message, result))
    same = (message.epoch, states, message.vitals) == (result.epoch, result.sensors, result.vitals)
    return same and len(found) == len(expected) and np.allclose(found, expected, atol=2e-4)


def samples_of(excerpt, kind, from_s, seconds):
    return excerpt[kind][from_s % SECONDS :][:seconds].ravel().astype(np.float32)


def scored(excerpt, epochs):
    def window(sensor, number):
        return Window(sensor, samples_of(excerpt, sensor.kind, number * EPOCH_S, EPOCH_S))

    return Monitor().analyse(
        [Epoch(n, tuple(window(s, n) for s in SENSORS)) for n in range(epochs)]
    )


@dataclass
class Stay:
    """One sleeper's night. Its times count from its first sample."""

    excerpt: dict
    start_s: int
    epochs: int
    block_s: int
    fault: str
    sent: list = field(default_factory=list)
    """Each block, with when it is sent."""
    notes: list = field(default_factory=list)

    def blocks(self, sensor, from_s, to_s, excerpt=None):
        return [
            Block(
                sensor, at_s, samples_of(excerpt or self.excerpt, sensor.kind, at_s, self.block_s)
            )
            for at_s in range(from_s, to_s, self.block_s)
        ]

    def in_real_time(self, blocks):
        return [(block.start_s + self.block_s + 0.05, block) for block in blocks]

    def cut_off(self, sensors, from_s, to_s, back_s, chance):
        """The devices keep their signal, and send it when they are back, with some repeated."""
        pace, repeated_s = chance.choice([10, 1000]), chance.choice([0, 20])
        self.notes.append(f"{[s.name for s in sensors]} off {from_s}-{to_s}, at {back_s} x{pace}")
        self.sent = [
            (at_s, block)
            for at_s, block in self.sent
            if not (block.sensor in sensors and from_s <= block.start_s < to_s)
        ]
        for sensor in sensors:
            kept = self.blocks(sensor, max(from_s - repeated_s, 0), to_s)
            self.sent += [(back_s + n * self.block_s / pace, b) for n, b in enumerate(kept)]

    def plan(self, chance, stranger):
        end_s = self.epochs * EPOCH_S
        self.sent = [pair for s in SENSORS for pair in self.in_real_time(self.blocks(s, 0, end_s))]
        some = chance.sample(SENSORS, chance.randint(1, 3))
        from_s = chance.randrange(30, 100, 10)
        to_s = from_s + chance.randrange(20, 160, 10)
        match self.fault:
            case "outages":
                for sensors, by_s in ((some, 0), (chance.sample(SENSORS, 2), 190)):
                    back_s = to_s + by_s + chance.choice([0.1, 3, 20])
                    self.cut_off(sensors, from_s + by_s, to_s + by_s, back_s, chance)
            case "buffer after the command":
                self.cut_off(some, end_s - 150, end_s, end_s + chance.choice([5, 70]), chance)
            case "buffer after the idle time":
                self.cut_off(SENSORS, from_s, end_s, end_s + chance.choice([5, 40]), chance)
            case "one device's backlog first":
                self.cut_off(SENSORS[:1], 0, end_s, end_s + 60, chance)
                self.cut_off(SENSORS[1:], 0, end_s, end_s + 1, chance)
            case "second device":
                ahead_s = chance.choice([3, 3, -3, 0.5, 20, 3600])
                self.notes.append(f"from {from_s} to {to_s + 30}, {ahead_s} s ahead")
                other = self.in_real_time(self.blocks(SENSORS[0], from_s, to_s + 30, stranger))
                self.sent += [(s + 0.1, replace(b, start_s=b.start_s + ahead_s)) for s, b in other]
            case "reboot to 1970":
                until_s = chance.choice([to_s, end_s])
                self.notes.append(f"from {from_s}, back at {to_s}, on that clock until {until_s}")
                self.sent = [
                    (max(at_s, to_s + n / 1e5), replace(b, start_s=b.start_s - self.start_s - UNIX))
                    if from_s <= b.start_s < until_s
                    else (at_s, b)
                    for n, (at_s, b) in enumerate(self.sent)
                ]
            case "measured rate":
                self.sent = [
                    (s, replace(b, sensor=replace(b.sensor, rate_hz=chance.gauss(RATE_HZ, 1.25))))
                    for s, b in self.sent
                ]


class Turns:
    def __init__(self, rig, seed):
        self.rig, self.chance, self.tally = rig, random.Random(seed), Counter()
        self.excerpts, self.evidence = three_view_excerpts(6), []

    def night(self, number, fault):
        rig, chance = self.rig, self.chance
        excerpt, stranger = (self.excerpts[(number + n) % len(self.excerpts)] for n in (0, 1))
        block_s = chance.choice([1, 2, 5])
        stay = Stay(excerpt, int(rig.time_s) + 10, chance.randint(15, 18), block_s, fault)
        stay.plan(chance, stranger)
        self.tally[fault] += 1
        end_s, last_s = stay.epochs * EPOCH_S, max(at_s for at_s, _ in stay.sent)
        ending = chance.choice(ENDINGS[:3] if fault.startswith("buffer") else ENDINGS)
        ending_s = end_s + 1 if fault.startswith("buffer") else max(end_s, last_s) + 1
        strikes = [(chance.uniform(0, last_s), chance.choice(OF_THE_DAEMON)) for _ in range(3)]
        strikes += [(ending_s + n / 2, action) for n, action in enumerate(ending)]
        before = len(rig.nights)
        for at_s, what in sorted([*stay.sent, *strikes], key=lambda pair: pair[0]):
            if isinstance(what, Block):
                payload = encode(what, UNIX + stay.start_s, binary=True)
                rig.hear([(stay.start_s + at_s, what.sensor.name, payload)])
            else:
                stay.notes.append(f"{what} at {at_s:.1f}")
                self.strike(what, stay.start_s + at_s)
        rig.refuse_writes(False)
        fill_disk(False)
        rig.wait_until(rig.time_s + 12)
        self.judge(stay, rig.nights[before:])

    def strike(self, what, at_s):
        rig = self.rig.wait_until(at_s)
        fill_disk(False)
        rig.wait_until(rig.time_s + 1 if rig.writer.failure else 0)
        if what in (*OF_THE_DAEMON, "removal"):
            self.tally[what] += 1
        match what:
            case "kill":
                rig.kill(down_s=0.3)
            case "power cut":
                rig.cut_power(self.chance, down_s=0.3)
            case "full disk":
                fill_disk(True)
            case "reload":
                rig.step()
                rig.loop.stop(["bed-1"])
                rig.loop.add(check_beds(rig.settings, rig.shard, {}), rig.now)
            case "removal":
                rig.step()
                rig.loop.remove(["bed-1"])
                rig.wait_until(rig.time_s + 2).loop.add(
                    check_beds(rig.settings, rig.shard, {}), rig.now
                )
            case command:
                rig.command(command, packet_id=self.chance.randint(1, 65535))

    def judge(self, stay, nights):
        store = self.rig.writer.store
        stages = store.stages(nights[0].id) if nights else []
        if stay.fault == "measured rate":
            # Its samples slip against the grid, so it cannot equal `score`, and its last epoch
            # may be a second short, and so unfinished.
            stay.epochs -= len(stages) < stay.epochs
            wrong = [m.epoch for m in stages if "missing" in m.sensors.values()]
        else:
            pairs = zip(stages, scored(stay.excerpt, stay.epochs), strict=False)
            wrong = [message.epoch for message, result in pairs if not agree(message, result)]
            self.tally["epochs equal to score"] += min(len(stages), stay.epochs) - len(wrong)
        extra = [m.epoch for m in stages[stay.epochs :] if {*m.sensors.values()} - {"missing"}]
        is_named = any("conflict" in message.sensors.values() for message in stages)
        found = {
            "epochs unlike score": len(wrong) + max(stay.epochs - len(stages), 0),
            "samples in another sleeper's night": len(extra) + len(nights[1:]),
            "conflicts missed or invented": is_named != (stay.fault == "second device"),
        }
        self.tally.update({f"FOUND: {what}": int(count) for what, count in found.items()})
        if any(found.values()):
            states = {m.epoch: m.sensors for m in stages if m.epoch in wrong[:3]}
            details = {"fault": stay.fault, "block_s": stay.block_s, "notes": stay.notes}
            ids = [(night.id, night.epochs) for night in nights]
            self.evidence.append(
                details | {"nights": ids, "wrong": wrong, "states": states} | found
            )


def fill_disk(full):
    hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    resource.setrlimit(resource.RLIMIT_FSIZE, (0 if full else hard, hard))


def sleepers_in_turn(folder, nights, seed):
    """Returns the tally of faults and findings. The evidence of a finding is left in the folder."""
    with closing(Rig(folder / "state", idle_end_s=IDLE_S)) as rig:
        rig.step_s, turns = 0.5, Turns(rig, seed)
        try:
            for number in range(nights):
                turns.night(number, OF_DEVICES[number % len(OF_DEVICES)])
        finally:
            fill_disk(False)
        rig.wait_until(rig.time_s + IDLE_S + 70)
        left = sum(path.stat().st_size for path in (folder / "state" / "log").iterdir())
        turns.tally["FOUND: bytes left in the log after the idle time"] = left
    if turns.evidence:
        (folder / "findings.json").write_text(json.dumps(turns.evidence, indent=1))
    return turns.tally
