"""`now` from a daemon, and the walkthrough of docs/experiment.md word for word."""

import csv
import json
import re
import shlex
import subprocess
import sys
import textwrap
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.support.cues import RATE_HZ, deep_sleep_and_wake
from tests.support.daemon import Daemon
from tests.support.lsl import confined_lsl, outlet
from tests.support.processes import free_port, hypnod, wait_until
from tests.support.subscriber import Subscriber

PAGE = (Path(__file__).parents[2] / "docs" / "experiment.md").read_text()
BACKLOG_S = 102


def code(language):
    return textwrap.dedent(re.search(rf"```{language}\n(.*?) *```", PAGE, re.S)[1])


class Amplifier:
    """Eight unlabelled channels, as from the OpenBCI GUI."""

    def __init__(self, eeg):
        self.eeg, self.sent = eeg.copy(), 0
        self.outlet = outlet("obci_eeg1", "EEG", RATE_HZ, count=8)
        self.clock = confined_lsl().local_clock

    def start(self):
        wait_until(self.outlet.have_consumers)
        self.start_s = self.clock() - BACKLOG_S

    def send(self, behind_s):
        numbers = np.arange(self.sent, int((self.clock() - behind_s - self.start_s) * RATE_HZ))
        if len(numbers):
            rows = np.outer(self.eeg[numbers], np.eye(8)[0])
            self.outlet.push_chunk(rows, list(self.start_s + numbers / RATE_HZ))
            self.sent += len(numbers)

    def send_until(self, condition, behind_s=0):
        return wait_until(lambda: self.send(behind_s) or condition())


def staged(heard):
    return [message for message in heard.on("bed-1/now") if message["probabilities"]]


def inlet(name):
    pylsl = confined_lsl()
    opened = pylsl.StreamInlet(pylsl.resolve_byprop("name", f"hypnod-bed-1-{name}", timeout=60)[0])
    opened.open_stream(60)
    return opened


def test_cues_are_played_in_deep_sleep_stop_at_a_waking_and_are_logged(data, tmp_path):
    deep, wake = deep_sleep_and_wake(data)
    amplifier, port = Amplifier(deep), free_port()
    with (
        Daemon(tmp_path, port, **yaml.safe_load(code("yaml"))) as daemon,
        Subscriber(port, topics=["hypnod/+/now", "hypnod/+/stage", "hypnod/+/night/#"]) as heard,
        subprocess.Popen(
            [sys.executable, "-c", code("python")], stdout=subprocess.DEVNULL
        ) as script,
    ):
        try:
            streams = {name: inlet(name) for name in ("now", "stage", "event")}
            played = confined_lsl().StreamInlet(
                confined_lsl().resolve_byprop("name", "cues", 1, 60)[0]
            )
            amplifier.start()

            old = amplifier.send_until(lambda: staged(heard), behind_s=20)[0]
            assert not old["cue"]
            assert datetime.fromisoformat(old["valid_until"]).timestamp() < time.time()

            played.open_stream(60)
            tones = []
            amplifier.send_until(lambda: tones.extend(played.pull_chunk()[1]) or tones)
            epoch = (tones[0] - amplifier.start_s) // 30
            amplifier.send_until(lambda: len(heard.stages()) > epoch)

            woke_s = amplifier.sent / RATE_HZ
            amplifier.eeg[amplifier.sent :][: len(wake)] = wake
            amplifier.send_until(lambda: heard.last("bed-1/now")["end_s"] >= woke_s + 5)
            awake = [m for m in heard.on("bed-1/now") if m["end_s"] >= woke_s + 3]
            assert awake[-1]["arousal"]
            assert not any(message["cue"] for message in awake)

            silent = wait_until(
                lambda: (m := heard.last("bed-1/now"))["probabilities"] is None and m
            )
            assert (silent["cue"], silent["arousal"], silent["label"]) == (False, None, None)
            assert not any(m.retain for m in heard.messages if m.topic.endswith("/now"))
            assert daemon.metric("hypnod_dropped_samples_total") == 0
            pulled = {name: stream.pull_chunk() for name, stream in streams.items()}
        finally:
            script.kill()
        assert daemon.stop() == 0

    # Each is stamped at the time of its own signal, on the amplifier's clock.
    stages, stamps_s = pulled["stage"]
    assert [json.loads(text) for *_, text in stages[:3]] == heard.stages()[:3]
    assert stamps_s[:3] == pytest.approx(amplifier.start_s + np.array([0, 30, 60]), abs=0.25)
    cued_s = [s - amplifier.start_s for (cue, *_), s in zip(*pulled["now"], strict=True) if cue]
    assert cued_s == pytest.approx(
        [m["end_s"] for m in heard.on("bed-1/now") if m["cue"]], abs=0.25
    )
    events = {kind: (text, s) for (kind, text), s in zip(*pulled["event"], strict=True)}
    text, stamp_s = events["sleep_onset"]
    onset = [stage["start"] for stage in heard.stages()].index(json.loads(text)["since"])
    assert stamp_s == pytest.approx(amplifier.start_s + 30 * onset, abs=0.25)

    _, *arguments = shlex.split(code("sh"))
    done = hypnod(*arguments, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    log = list(csv.DictReader((tmp_path / "cues.csv").read_text().splitlines()))
    assert {row["marker"] for row in log} == {"tone"}
    logged_s = [amplifier.start_s + float(row["onset_s"]) for row in log]
    assert min(abs(each - tones[0]) for each in logged_s) < 0.25
    assert log[0]["stage"] == "N3"


def test_now_waits_for_every_eeg_changes_no_stage_and_ends_with_its_night(data, tmp_path):
    deep, port, sent_s = deep_sleep_and_wake(data)[0], free_port(), 0
    beds = {"on": {"sources": [{"type": "mqtt"}], "now": {"every_s": 1}}}
    beds["off"] = {"sources": [{"type": "mqtt"}]}
    with (
        Daemon(tmp_path, port, beds, mqtt={"embedded": True}, grace_s=5) as daemon,
        Subscriber(port, topics=["hypnod/+/now", "hypnod/+/stage"]) as heard,
    ):
        wait_until(lambda: "ready" in daemon.log)
        # The night opens after the grace, just before its second epoch ends. With a short grace,
        # one bed could close an epoch without the sensor that is sent last.
        start_s = time.time() - 54

        def send():
            """Whole seconds, and the sensor that is not selected first."""
            nonlocal sent_s
            if (end_s := int(time.time() - start_s)) > sent_s:
                samples = deep[sent_s * RATE_HZ : end_s * RATE_HZ].tolist()
                block = {"t": start_s + sent_s, "fs": RATE_HZ, "unit": "uV", "samples": samples}
                for name in "O2-A1", "C4-A1":
                    for bed in beds:
                        heard.publish(f"{bed}/signal/{name}", block)
                sent_s = end_s
            return [m for m in heard.on("on/now") if m["end_s"] > 60 and m["probabilities"]]

        wait_until(lambda: len(send()) >= 3 and len(heard.stages("off")) >= 2)
        assert all(message["arousal"] is not None for message in send())
        heard.publish("on/night", "end")
        wait_until(lambda: heard.last("on/now")["probabilities"] is None)
        on, off = ([m["probabilities"] for m in heard.stages(bed)[:2]] for bed in beds)
        assert on == off != [None, None]
        assert not heard.on("off/now")
