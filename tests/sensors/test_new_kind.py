"""A kind of sensor with a view of its own is one file."""

import csv
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np

import hypnod
from hypnod.terms import STAGES
from tests.support.daemon import Daemon
from tests.support.processes import HYPNOD, free_port, listening, wait_until
from tests.support.recordings import channel, write_edf
from tests.support.subscriber import Subscriber

RATE_HZ = 10


def hum(stages, seed):
    rng = np.random.default_rng(seed)
    seconds = np.arange(30 * RATE_HZ) / RATE_HZ
    rows = [np.sin(2 * np.pi * 0.2 * 2 ** STAGES.index(stage) * seconds) for stage in stages]
    return np.array(rows) + rng.normal(0, 0.05, (len(rows), len(seconds)))


def test_a_kind_in_one_file_goes_from_training_to_the_subscriber_and_the_page(tmp_path):
    package = tmp_path / "copy" / "hypnod"
    shutil.copytree(Path(hypnod.__file__).parent, package)
    shutil.copy(Path(__file__).with_name("toy_kind.py"), package / "sensors" / "kinds" / "hum.py")
    env = {"PYTHONPATH": str(package.parent), "PYTHONSAFEPATH": "1"}

    def command(*arguments):
        done = subprocess.run(
            [*HYPNOD, *arguments], env=os.environ | env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    for seed in range(3):
        stages = np.random.default_rng(seed).permutation(STAGES * 4).repeat(5).tolist()
        signal = channel("Hum", hum(stages, seed).ravel(), rate_hz=RATE_HZ, unit="")
        path = write_edf(tmp_path / "scored" / f"sub-{seed}.edf", signal)
        path.with_suffix(".txt").write_text("\n".join(stages))
    model = tmp_path / "model"
    command("train", tmp_path / "scored", "-o", model, "--effort", "0.2", "--gamma", "10")

    night = ["W"] * 5 + ["N3"] * 5
    rows = np.vstack([hum(night, 9), np.zeros((2, 30 * RATE_HZ))])
    port, beds = free_port(), {"bed": {"sources": [{"type": "mqtt"}]}}
    settings = {"model": model, "mqtt": {"embedded": True}}
    with Daemon(tmp_path / "daemon", port, beds, env=env, **settings) as daemon:
        wait_until(lambda: listening(port))
        with Subscriber(port) as subscriber:
            wait_until(lambda: subscriber.last("bed/status"))
            start_s = int(time.time()) - rows.size // RATE_HZ
            for number, row in enumerate(rows):
                block = {"t": start_s + 30 * number, "fs": RATE_HZ, "samples": row.tolist()}
                subscriber.publish("bed/signal/Hum", block)
            wait_until(lambda: len(subscriber.stages()) >= len(rows))
            stages = subscriber.stages()
        (trace,) = json.loads(daemon.get("/api/beds/bed/signals")[1])
        (sensor,) = json.loads(daemon.get("/api/beds/bed")[1])["sensors"]
        command("export", "bed", "--live", "-c", daemon.config, "-o", tmp_path / "night.csv")

    assert [stages[4]["stage"], stages[9]["stage"], stages[10]["stage"]] == ["W", "N3", None]
    assert stages[9]["views"]["hum"] == "observed"
    assert stages[10]["sensors"] == {"Hum": "flat"}
    assert (trace["name"], len(trace["low"])) == ("Hum", 10 * RATE_HZ)
    assert (sensor["name"], sensor["state"]) == ("Hum", "flat")
    stored = list(csv.DictReader((tmp_path / "night.csv").read_text().splitlines()))
    assert [row["best_guess"] for row in stored[:10]] == [
        message["stage"] for message in stages[:10]
    ]
    assert stored[9]["hum"] == "observed"
