"""Beds in real time through Mosquitto: latency, drops, CPU, memory and bytes written.

    python -m benchmarks.load 500              epoch ends spread evenly
    python -m benchmarks.load 500 --worst      all at once, and a third of the beds lack a view
    python -m benchmarks.load 1 10 100 500 --ramp --plot load.png      then on to the limit
    python -m benchmarks.load 1 500 --against c2a34fe      beside that commit
    python -m benchmarks.load 5000 --shards 2

Each bed has its own connection, and sends three real signals at 250 Hz as JSON, a second a message,
at QoS 1. Latency runs from the time of an epoch's last sample to the subscriber; the baseline is a
message that only crosses the broker, in the same run. /metrics is scraped every 15 s.
"""

import argparse
import json
import math
import resource
import socket
import struct
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import msgspec
import numpy as np
import psutil

from benchmarks.commits import CHECKOUT, unpack
from benchmarks.excerpts import NAMES, RATE_HZ, SECONDS, three_view_excerpts
from benchmarks.output import panels, table
from hypnod.terms import EPOCH_S
from tests.support.broker import Mosquitto
from tests.support.daemon import Daemon
from tests.support.processes import free_port, wait_until
from tests.support.subscriber import Subscriber

UNITS = {"eeg": b"uV", "ecg": b"mV", "resp": b"l"}
RAMP = 1.5
STRAGGLERS_S = 20
COMPARED = ("cpu_ms_per_epoch", "written_kb_per_epoch", "p99_s", "peak_mb")
BROKER = "allow_anonymous true\nmax_queued_messages 500000"


@dataclass(frozen=True)
class Figures:
    beds: int
    epochs: int
    dropped_epochs: int
    dropped_samples: int
    p50_s: float
    p99_s: float
    broker_alone_p99_s: float
    daemon_cores: float
    staging_busy: float
    """The share of the time in which a batch is being staged, waits for the GIL included."""
    broker_cores: float
    load_cores: float
    cpu_ms_per_epoch: float
    written_kb_per_epoch: float
    """What the daemon made the kernel write to the disk, in whole pages."""
    peak_mb: float
    ready_s: float

    def holds(self, p99_s):
        return not (self.dropped_epochs or self.dropped_samples) and self.p99_s <= p99_s


class Bedside:
    """A device. It writes MQTT 3.1.1 itself: a client library would cost as much as the daemon."""

    def __init__(self, port, name, signals, views):
        self.name, self.signals, self.views = name, signals, views
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.sendall(packet(0x10, text("MQTT") + b"\x04\x02\0\0" + text(name)))
        assert self.socket.recv(4) == b"\x20\x02\0\0"
        self.topics = {view: text(f"hypnod/{name}/signal/{NAMES[view]}") for view in views}

    def send(self, second, start_s):
        with suppress(BlockingIOError):
            self.socket.recv(4096, socket.MSG_DONTWAIT)
        self.socket.sendall(
            b"".join(
                packet(
                    0x32,
                    self.topics[view]
                    + struct.pack(">H", (3 * second + index) % 65535 + 1)
                    + b'{"t":%.6f,"fs":%d,"unit":"%s","samples":%s}'
                    % (start_s, RATE_HZ, UNITS[view], self.signals[view][second % SECONDS]),
                )
                for index, view in enumerate(self.views)
            )
        )


def text(string):
    return struct.pack(">H", len(string)) + string.encode()


def packet(kind, body):
    assert len(body) < 128 * 128
    high, low = divmod(len(body), 128)
    return bytes([kind, low | 128, high] if high else [kind, low]) + body


def usage(processes):
    """Their CPU seconds, and the bytes that they have written."""
    return np.sum([(sum(p.cpu_times()[:2]), p.io_counters().write_bytes) for p in processes], 0)


def peak_mb(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def start_daemons(stack, folder, port, names, shards, tree):
    config = {name: {"sources": [{"type": "mqtt"}]} for name in names}
    env = {"PYTHONPATH": str(tree), "PYTHONSAFEPATH": "1"}
    daemons = []
    for index in range(shards):
        http_port = free_port()
        daemon = Daemon(
            *(folder / f"shard-{index}", port, config),
            arguments=["--shard", f"{index + 1}/{shards}"],
            env=env,
            state_dir=folder / "state",
            http={"port": http_port - index},
        )
        daemon.http_port = http_port
        stack.enter_context(daemon).get("/healthz")
        daemons.append(daemon)
    return daemons


def measure(beds, epochs, worst, signals, shards=1, tree=CHECKOUT):
    names = [f"bed-{index}" for index in range(beds)]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(Mosquitto(folder / "mosquitto", BROKER))
        subscriber = stack.enter_context(Subscriber(broker.port, topics=["hypnod/+/stage", "ping"]))
        launched_s = time.monotonic()
        daemons = start_daemons(stack, folder, broker.port, names, shards, tree)
        ready_s = (time.monotonic() - launched_s) / shards

        def metric(name):
            return sum(daemon.metric(name) for daemon in daemons)

        wait_until(lambda: metric("hypnod_broker_connected") == shards)

        devices = []
        for index, name in enumerate(names):
            lacking = [*NAMES][index // 3 % 3] if worst and index % 3 == 0 else None
            views = [view for view in NAMES if view != lacking]
            devices.append(Bedside(broker.port, name, signals[index % len(signals)], views))
            stack.callback(devices[-1].socket.close)
        done = threading.Event()
        scraper = threading.Thread(target=scrape, args=(daemons, done))
        scraper.start()
        stack.callback(scraper.join)
        stack.callback(done.set)

        pids = [[daemon.process.pid for daemon in daemons], [broker.process.pid], [None]]
        processes = [[psutil.Process(pid) for pid in group] for group in pids]
        offsets_s = [0 if worst else spread_s(index, beds) for index in range(beds)]
        zero_s, used = play(devices, offsets_s, epochs, subscriber, processes)

        def count():
            return sum(message.topic != "ping" for message in list(subscriber.messages))

        deadline_s = time.monotonic() + STRAGGLERS_S
        wait_until(lambda: count() >= beds * (epochs + 1) or time.monotonic() > deadline_s)
        heard = list(subscriber.messages)
        dropped_samples = metric("hypnod_dropped_samples_total")
        staging_s = metric("hypnod_staging_seconds_sum")
        staged = metric("hypnod_epochs_total")
        memory_mb = sum(map(peak_mb, daemons))

    latencies_s, pings_s = {}, []
    for message in heard:
        if message.topic == "ping":
            pings_s.append(message.timestamp - float(message.payload))
            continue
        stage = json.loads(message.payload)
        index, whole = int(stage["bed"].removeprefix("bed-")), stage["epoch"] <= epochs
        present = [state for state in stage["sensors"].values() if state != "missing"]
        if whole and len(present) == len(devices[index].views):
            ended_s = zero_s + offsets_s[index] + (stage["epoch"] + 1) * EPOCH_S
            latencies_s.setdefault(stage["id"], message.timestamp - ended_s)
    expected = beds * (epochs + 1)
    p50_s, p99_s = np.percentile(list(latencies_s.values()) or [np.inf], [50, 99]).tolist()
    (daemon_cores, written_per_s), (broker_cores, _), (load_cores, _) = used
    return Figures(
        *(beds, expected, expected - len(latencies_s), int(dropped_samples), p50_s, p99_s),
        float(np.percentile(pings_s, 99)),
        *(daemon_cores, staging_s / max(staged, 1) * beds / EPOCH_S, broker_cores, load_cores),
        *(daemon_cores * EPOCH_S / beds * 1000, written_per_s * EPOCH_S / beds / 1000),
        *(memory_mb, ready_s),
    )


def spread_s(index, beds):
    """Even over the epoch, and over the second as well."""
    return index % EPOCH_S + index / beds


def scrape(daemons, done):
    while not done.wait(15):
        for daemon in daemons:
            daemon.get("/metrics")


def play(devices, offsets_s, epochs, subscriber, processes):
    """Send `epochs` + 1 epochs of each bed.

    Returns the start on the monotonic clock, and the usage a second. That is measured over
    `epochs` of them, in which every bed sends and finishes that many.
    """
    seconds = (epochs + 1) * EPOCH_S
    schedule = sorted(
        (offset_s + second + 1, index, second)
        for index, offset_s in enumerate(offsets_s)
        for second in range(seconds)
    )
    zero_s, unix_s = time.monotonic() + 1, time.time() + 1
    readings, pinged_s = [], 0
    for due_s, index, second in schedule:
        if len(readings) < 2 and due_s >= (EPOCH_S, seconds)[len(readings)]:
            readings.append((time.monotonic(), np.array([usage(group) for group in processes])))
        if (early_s := zero_s + due_s - time.monotonic()) > 0:
            time.sleep(early_s)
        devices[index].send(second, unix_s + due_s - 1)
        if due_s >= pinged_s + 0.5:
            pinged_s = due_s
            subscriber.client.publish("ping", repr(time.monotonic()), qos=1)
    (from_s, before), (to_s, after) = readings
    return zero_s, ((after - before) / (to_s - from_s)).tolist()


def plot(runs, path):
    figure, axes = panels(3)
    curves = (
        ("cores", ("daemon_cores", "broker_cores", "load_cores")),
        ("seconds to the subscriber", ("p50_s", "p99_s", "broker_alone_p99_s")),
        ("daemon's memory, MB", ("peak_mb",)),
    )
    for panel, (label, names) in zip(axes, curves, strict=True):
        for name in names:
            values = [getattr(run, name) for run in runs]
            legend = name.removesuffix("_cores").removesuffix("_s").replace("_", " ")
            panel.plot([run.beds for run in runs], values, marker="o", label=legend)
        panel.set(xlabel="beds", ylabel=label, ylim=(0, 1.1 * panel.get_ylim()[1]))
        if len(names) > 1:
            panel.legend()
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("beds", type=int, nargs="+")
    parser.add_argument("--worst", action="store_true")
    parser.add_argument(
        "--ramp", action="store_true", help="add half as many again until a run fails"
    )
    parser.add_argument("--epochs", type=int, default=2, help="to measure, after the first")
    parser.add_argument("--against", metavar="COMMIT", help="run this commit as well")
    parser.add_argument("--shards", type=int, default=1)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    # Each bed has a socket here, and one in the broker.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    target_s = 5 if arguments.worst else 1 if max(arguments.beds) <= 500 else 2
    signals = [
        {
            view: [msgspec.json.encode(row.round(3).tolist()) for row in rows]
            for view, rows in e.items()
        }
        for e in three_view_excerpts(12)
    ]

    def run(beds, tree=CHECKOUT):
        figures = measure(beds, arguments.epochs, arguments.worst, signals, arguments.shards, tree)
        print(figures, file=sys.stderr)
        return figures

    runs = [run(beds) for beds in arguments.beds]
    held = all(one.holds(target_s) for one in runs)
    if arguments.against:
        with tempfile.TemporaryDirectory() as scratch:
            tree = unpack(arguments.against, Path(scratch, "other"))
            for new, old in [(one, run(one.beds, tree)) for one in runs]:
                pairs = ((name, getattr(old, name), getattr(new, name)) for name in COMPARED)
                rows = [[name, was, now, now / was] for name, was, now in pairs]
                table([f"{old.beds} beds", arguments.against, "now", "ratio"], rows)
    while arguments.ramp and runs[-1].holds(target_s):
        runs.append(run(math.ceil(runs[-1].beds * RAMP)))
    table([field.name for field in fields(Figures)], map(astuple, runs))
    if arguments.plot:
        plot(runs, arguments.plot)
    if not held:
        sys.exit(f"a run dropped something, or its p99 was over {target_s} s")


if __name__ == "__main__":
    main()
