"""Seeded faults against the daemon as a process, with real signals: nothing acknowledged is lost.

    python -m benchmarks.campaign [--faults 1000] [--nights 70] [--seed 0]

Half of the faults meet Mosquitto, with persistence, and half the embedded broker. Devices
send two seconds a message at QoS 1, far faster than real time, and repeat what is unacknowledged
when they reconnect. Each night has another sleeper, and must equal `score` on their samples, unless
the daemon died after counting messages that a full disk had kept from the log. With Mosquitto, a
persistent subscriber must also end up with what is stored.

Faults that need real time to pass are in `sleepers_in_turn`, which runs `--nights` nights.
After a finding, the stores, the logs and `findings.json` are kept, and their folder is named.
"""

import argparse
import json
import random
import resource
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import paho.mqtt.client as mqtt

from benchmarks.excerpts import three_view_excerpts
from benchmarks.output import table
from benchmarks.sleepers_in_turn import SENSORS, agree, samples_of, scored, sleepers_in_turn
from hypnod.sensors.signals import Block
from hypnod.sources.payloads import encode
from hypnod.store.nights import open_store
from hypnod.terms import EPOCH_S
from tests.support.broker import Mosquitto
from tests.support.daemon import Daemon
from tests.support.processes import free_port, wait_until
from tests.support.rig import cut_log
from tests.support.subscriber import Subscriber

BLOCK_S = 2
NIGHT_STEPS = 40
"""A step is an epoch from each bed, with the faults that befall it."""
WEIGHTS = {
    "kill": 5,
    "power cut": 5,
    "stop": 2,
    "broker restart": 5,
    "full disk": 4,
    "kill on a full disk": 1,
    "outage": 30,
    "repeat": 24,
    "reordering": 24,
}
BROKER = "allow_anonymous true\npersistence true\nmax_queued_messages 500000"
# The real daemon, which notes how far its log is synced. A mapped file works on a full disk too.
NOTING_SYNCS = """
import mmap, os
from hypnod.cli import main
from hypnod.store.log import SignalLog

note, sync = mmap.mmap(os.open(os.environ["SYNCED"], os.O_RDWR), 8), SignalLog.sync

def noting(log):
    sync(log)
    note[:] = log.end.to_bytes(8)

SignalLog.sync = noting
main()
"""


class Device:
    def __init__(self, bed, excerpts, port, steps):
        self.bed, self.excerpts, self.steps = bed, excerpts, steps
        self.night = 0
        self.sent, self.unacknowledged = [], []
        self.buffers = []
        """Of each: the sensors cut off, until which step, when it is sent, and its blocks."""
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, bed)
        self.client.reconnect_delay_set(0.05, 0.2)
        self.client.max_inflight_messages_set(100)
        self.client.connect_async("127.0.0.1", port)
        self.client.loop_start()

    def excerpt(self, night):
        return self.excerpts[night % len(self.excerpts)]

    def blocks(self, step):
        return [
            Block(
                sensor, from_s, samples_of(self.excerpt(self.night), sensor.kind, from_s, BLOCK_S)
            )
            for from_s in range(step * EPOCH_S, (step + 1) * EPOCH_S, BLOCK_S)
            for sensor in SENSORS
        ]

    def send(self, step, faults, origin_s, chance):
        blocks = self.blocks(step) if step < self.steps else []
        if "outage" in faults:
            sensors = chance.sample(SENSORS, chance.randint(1, 3))
            until = step + chance.uniform(0.3, 6)
            self.buffers.append((sensors, until, int(until) + chance.randint(0, 4), []))
        for sensors, until, _, kept in self.buffers:
            cut = {id(b): b for b in blocks if b.sensor in sensors and b.start_s < until * EPOCH_S}
            kept += cut.values()
            blocks = [block for block in blocks if id(block) not in cut]
        due = [b for b in self.buffers if b[2] <= step or step == self.steps]
        self.buffers = [b for b in self.buffers if b[2] > step and step < self.steps]
        blocks = [*(block for *_, kept in due for block in kept), *blocks]
        if "reordering" in faults:
            chance.shuffle(blocks)
        if "repeat" in faults:
            first, place = chance.randrange(len(self.sent)), chance.randint(0, len(blocks))
            blocks[place:place] = self.sent[first : first + chance.randint(1, 100)]
        self.sent = [*self.sent, *blocks][-400:] if step else blocks
        for block in blocks:
            self.publish(f"signal/{block.sensor.name}", encode(block, origin_s, binary=True))

    def change_sleeper(self, origin_s, chance):
        """The last sleeper's signal may be repeated after the command."""
        self.publish("night", "new")
        for block in self.blocks(self.steps - 1)[-24:] if chance.random() < 0.5 else ():
            self.publish(f"signal/{block.sensor.name}", encode(block, origin_s, binary=True))
        self.night += 1

    def publish(self, topic, payload):
        self.unacknowledged.append(self.client.publish(f"hypnod/{self.bed}/{topic}", payload, 1))

    def is_drained(self):
        # paho keeps a message that it could not send at once, and leaves the error on its receipt.
        for receipt in self.unacknowledged:
            receipt.rc = mqtt.MQTT_ERR_SUCCESS
        self.unacknowledged = [r for r in self.unacknowledged if not r.is_published()]
        return not self.unacknowledged

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()
        del self.client


class Campaign:
    def __init__(self, stack, folder, excerpts, embedded, seed, steps):
        self.folder, self.steps = folder, steps
        self.chance, self.tally = random.Random(seed), Counter()
        self.broker = (
            None if embedded else stack.enter_context(Mosquitto(folder / "broker", BROKER))
        )
        port = self.broker.port if self.broker else free_port()
        beds = {f"bed-{n}": {"sources": [{"type": "mqtt"}]} for n in range(2)}
        self.synced = folder / "synced"
        env = {"SYNCED": str(self.synced)}
        self.daemon = Daemon(folder, port, beds, env=env, mqtt={"embedded": embedded})
        self.daemon.command[:3] = [sys.executable, "-c", NOTING_SYNCS]
        self.synced.write_bytes(bytes(8))
        stack.enter_context(self.daemon)
        wait_until(lambda: self.daemon.metric("hypnod_broker_connected"))
        self.subscriber = self.broker and stack.enter_context(
            Subscriber(port, name="campaign", topics=["hypnod/+/stage", "hypnod/+/revision"])
        )
        self.devices = [Device(bed, excerpts[n::2], port, steps) for n, bed in enumerate(beds)]
        for device in self.devices:
            stack.callback(device.close)
        self.excused = set()
        self.nights = 0
        self.history, self.evidence = [], []

    def run(self, faults):
        """Returns the tally of faults and findings."""
        plan = [*WEIGHTS, *self.chance.choices(list(WEIGHTS), list(WEIGHTS.values()), k=faults)]
        plan = [f if self.broker or f != "broker restart" else "kill" for f in plan[:faults]]
        self.chance.shuffle(plan)
        while plan:
            self.night(plan)
        self.judge()
        if findings(self.tally):
            kept = {"epochs": self.evidence, "faults": self.history}
            (self.folder / "findings.json").write_text(json.dumps(kept, indent=1))
        return self.tally

    def night(self, plan):
        origin_s = int(time.time()) - 20 * 86400 + self.nights * 3600
        self.nights += 1
        for step in range(self.steps + 1):
            count = self.chance.randint(0, 3) if 0 < step < self.steps else 0
            faults = [plan.pop() for _ in range(min(count, len(plan)))]
            victims = [self.chance.choice(self.devices) for _ in faults]
            self.tally.update(faults)
            named = [f"{f} ({victim.bed})" for f, victim in zip(faults, victims, strict=True)]
            self.history += [f"{time.strftime('%X')} night {self.nights}, epoch {step}: {named}"]
            self.fill_disk(any("full disk" in fault for fault in faults))
            for device in self.devices:
                own = [f for f, victim in zip(faults, victims, strict=True) if victim is device]
                device.send(step, own, origin_s, self.chance)
            for fault in faults:
                # Not a wait for anything: it moves the fault to any point of the signal's way.
                time.sleep(self.chance.uniform(0, 0.4))
                self.strike(fault)
            self.fill_disk(False)
            wait_until(lambda: all(device.is_drained() for device in self.devices))
            if step == 0:
                self.wait_for_nights(lambda night: True)
        for device in self.devices:
            device.change_sleeper(origin_s, self.chance)
        if plan and self.chance.random() < 0.5:
            self.tally["kill"] += 1
            time.sleep(self.chance.uniform(0, 0.3))
            self.strike("kill")
        self.wait_for_nights(lambda night: night.end)

    def fill_disk(self, full):
        hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
        resource.prlimit(
            self.daemon.process.pid, resource.RLIMIT_FSIZE, (0 if full else hard, hard)
        )

    def strike(self, fault):
        daemon = self.daemon
        if fault == "broker restart":
            self.broker.stop()
            self.broker.start()
        elif fault in ("kill", "power cut", "kill on a full disk", "stop"):
            if daemon.metric("hypnod_unjournaled_messages_total"):
                self.excused.add(self.nights - 1)
            daemon.stop() if fault == "stop" else daemon.kill()
            if fault == "power cut":
                cut_log(daemon.state_dir, int.from_bytes(self.synced.read_bytes()), self.chance)
            daemon.start()

    def stored(self):
        with open_store(self.daemon.state_dir) as store:
            return [store.nights(device.bed)[::-1] for device in self.devices]

    def wait_for_nights(self, condition):
        wait_until(
            lambda: all(
                len(nights) >= self.nights and condition(nights[-1]) for nights in self.stored()
            )
        )

    def judge(self):
        tally, everything = self.tally, {}
        wait_until(lambda: not self.daemon.metric("hypnod_outbox_messages"))
        with open_store(self.daemon.state_dir) as store:
            for device, nights in zip(self.devices, self.stored(), strict=True):
                tally["FOUND: nights too many"] += len(nights) - self.nights
                for number, night in enumerate(nights):
                    stages = store.stages(night.id)
                    everything |= {message.id: message for message in stages}
                    pairs = zip(stages, scored(device.excerpt(number), self.steps), strict=False)
                    unlike = [
                        (message, result) for message, result in pairs if not agree(message, result)
                    ]
                    self.evidence += [
                        {"stored": m.model_dump_json(), "scored": repr(r)} for m, r in unlike
                    ]
                    equal = min(len(stages), self.steps) - len(unlike)
                    tally["epochs equal to score"] += equal
                    unequal = (
                        "epochs lost to a full disk, and counted"
                        if number in self.excused
                        else "FOUND: epochs unlike score"
                    )
                    tally[unequal] += self.steps - equal
            tally["epochs revised"] = store.connection.execute(
                "SELECT count(*) FROM replaced"
            ).fetchone()[0]
        tally["FOUND: tracebacks"] = self.daemon.log.count("Traceback")
        if self.subscriber:
            wait_until(lambda: self.heard().keys() >= everything.keys())
            heard = self.heard()
            unlike = [
                k for k, m in everything.items() if heard[k]["probabilities"] != m.probabilities
            ]
            tally["FOUND: epochs that the subscriber has otherwise"] = len(unlike)
            for key in unlike:
                own = (
                    m for m in list(self.subscriber.messages) if json.loads(m.payload)["id"] == key
                )
                words = [(message.topic, message.dup, message.payload.decode()) for message in own]
                self.evidence.append({"stored": everything[key].model_dump_json(), "heard": words})

    def heard(self):
        """The last word on each epoch."""
        payloads = (json.loads(message.payload) for message in list(self.subscriber.messages))
        return {payload["id"]: payload for payload in payloads}


def campaign(folder, faults, seed, *, embedded, steps=NIGHT_STEPS):
    with ExitStack() as stack:
        return Campaign(stack, folder, three_view_excerpts(6), embedded, seed, steps).run(faults)


def findings(tally):
    return {what: count for what, count in tally.items() if what.startswith("FOUND") and count}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--nights", type=int, default=70)
    arguments = parser.parse_args()
    folder, faults = Path(tempfile.mkdtemp(prefix="hypnod-campaign-")), -(-arguments.faults // 2)
    is_clean = False
    try:
        with ThreadPoolExecutor() as threads:
            runs = {
                name: threads.submit(
                    campaign, folder / name, faults, 2 * arguments.seed + n, embedded=bool(n)
                )
                for n, name in enumerate(("Mosquitto", "embedded"))
            }
        tallies = {name: run.result() for name, run in runs.items()}
        # It fills the disk for this whole process, so it runs alone.
        clock_folder = folder / "made-up-clock"
        tallies["made-up clock"] = sleepers_in_turn(clock_folder, arguments.nights, arguments.seed)
        rows = dict.fromkeys([*WEIGHTS, *sorted(set().union(*tallies.values()), reverse=True)])
        table(["", *tallies], ([row, *(t[row] for t in tallies.values())] for row in rows))
        is_clean = not any(map(findings, tallies.values()))
    finally:
        if is_clean:
            shutil.rmtree(folder)
        else:
            print(f"the evidence is kept in {folder}", file=sys.stderr)
    sys.exit(not is_clean)


if __name__ == "__main__":
    main()
