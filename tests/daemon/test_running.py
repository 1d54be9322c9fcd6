"""One running daemon, on which each test has a bed of its own."""

import json
import re
import signal
import socket
import subprocess
import time
import urllib.request
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path

import mqtt5
import pytest

from hypnod.store.nights import open_store
from tests.support.broker import Mosquitto
from tests.support.daemon import Daemon
from tests.support.device import MQTT_BED, Device, expected_probabilities, samples_of
from tests.support.manager import Manager
from tests.support.processes import free_port, hypnod, listening, program, wait_until
from tests.support.subscriber import Subscriber

BEDS = (
    "noisy",
    "sleepers",
    "lights",
    "staying",
    "going",
    "scraped",
    "backlog",
    "resent",
    "deleted",
    "looping",
    "beside",
)


@dataclass
class Site:
    broker: Mosquitto
    daemon: Daemon
    subscriber: Subscriber
    manager: Manager

    def stages(self, bed, count):
        wait_until(lambda: len(self.subscriber.stages(bed)) >= count)
        return self.subscriber.stages(bed)[:count]

    def command(self, bed, payload):
        before = len(self.subscriber.on(f"{bed}/night/reply"))
        self.subscriber.publish(f"{bed}/night", payload)
        return wait_until(lambda: self.subscriber.on(f"{bed}/night/reply")[before:])[0]

    def reload(self, result):
        before = self.daemon.metric("hypnod_config_reloads_total", result=result)
        self.daemon.reload()
        wait_until(
            lambda: self.daemon.metric("hypnod_config_reloads_total", result=result) > before
        )

    def nights(self, bed):
        with open_store(self.daemon.state_dir) as store:
            return store.nights(bed)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with (
        Mosquitto(folder / "mosquitto") as broker,
        Subscriber(broker.port) as subscriber,
        Manager() as manager,
    ):
        subscriber.publish("lights/night", "lights-off", retain=True)
        beds = dict.fromkeys(BEDS, MQTT_BED)
        with Daemon(folder, broker.port, beds, env=manager.env, grace_s=1) as daemon:
            wait_until(lambda: subscriber.last("status"))
            yield Site(broker, daemon, subscriber, manager)
            assert daemon.stop() == 0
            assert "Traceback" not in daemon.log
            wait_until(lambda: "STOPPING=1" in manager.heard)
            wait_until(lambda: subscriber.last("status")["live"] is False)
            assert {subscriber.last(f"{bed}/status")["state"] for bed in BEDS} == {"offline"}


def test_the_service_manager_hears_ready_and_then_the_watchdog(site):
    wait_until(lambda: "READY=1" in site.manager.heard)
    fed = site.manager.heard.count("WATCHDOG=1")
    wait_until(lambda: site.manager.heard.count("WATCHDOG=1") >= fed + 3)


def test_bad_messages_are_counted_logged_once_and_harm_nothing(site):
    device, block = Device(site.subscriber, "noisy"), {"t": time.time(), "fs": 100, "unit": "uV"}
    device.send([0])
    bad = {
        "malformed": ("noisy/signal/C4-M1", b"\xff{"),
        "non_finite": ("noisy/signal/C4-M1", block | {"samples": [float("inf")]}),
        "oversized": ("noisy/signal/C4-M1", b" " * 4_100_000),
        "sensor_name": ("noisy/signal/a/b", block | {"samples": [1]}),
        "unknown_bed": ("Jane Doe/signal/C4-M1", block | {"samples": [1]}),
        "command": ("noisy/night", "sleep"),
    }
    for topic, payload in 3 * list(bad.values()):
        site.subscriber.publish(topic, payload)
    device.send([1, 2])

    assert all(message["stage"] for message in site.stages("noisy", 3))
    for reason in bad:
        assert site.daemon.metric("hypnod_rejected_messages_total", reason=reason) == 3
        assert site.daemon.log.count(f"refused a message ({reason})") == 1
    assert "Jane" not in site.daemon.log + site.daemon.get("/metrics")[1]


def test_a_new_night_inherits_nothing(site):
    device = Device(site.subscriber, "sleepers")
    device.send(range(3))
    old = site.stages("sleepers", 3)[0]["night"]

    refused = hypnod("night", "delete", old, "-c", site.daemon.config)
    done = hypnod("night", "sleepers", "new", "-c", site.daemon.config)
    device.send([10, 11])

    assert "still open" in refused.stderr
    assert f"ended {old}" in done.stdout
    wait_until(lambda: sum(m["night"] != old for m in site.subscriber.stages("sleepers")) >= 2)
    new = [m for m in site.subscriber.stages("sleepers") if m["night"] != old][:2]
    assert [message["epoch"] for message in new] == [0, 1]
    for message, expected in zip(new, expected_probabilities({0: 10, 1: 11}), strict=True):
        assert message["probabilities"] == pytest.approx(expected, abs=2e-4)
    assert [night.end is None for night in site.nights("sleepers")] == [True, False]


def test_signals_sent_again_make_a_night_with_another_id(site):
    device = Device(site.subscriber, "resent")
    for _ in range(2):
        device.send(range(2))
        site.command("resent", "end")

    second, first = site.nights("resent")
    assert (second.id, second.epochs, first.epochs) == (f"{first.id}-2", 2, 2)


def test_lights_marks_fall_where_the_signal_is(site):
    retained = partial(site.daemon.metric, "hypnod_rejected_messages_total", reason="retained")
    assert wait_until(retained) == 1
    assert not site.command("lights", "lights-on")["done"]
    assert site.command("lights", {"action": "lights-off", "request": "7"})["request"] == "7"
    device = Device(site.subscriber, "lights")
    device.send(range(2))
    site.stages("lights", 2)
    site.command("lights", "lights-on")
    site.command("lights", "LIGHTS-OFF\n")
    assert site.nights("lights")[0].lights_on is None
    device.send(range(2, 4))
    site.stages("lights", 4)
    site.command("lights", "lights-on")
    site.command("lights", "end")

    (night,) = site.nights("lights")
    assert night.lights_off == night.start
    assert timedelta(0) <= night.lights_on - night.end <= timedelta(seconds=31)
    wait_until(lambda: site.subscriber.last("lights/status")["state"] == "ended")


def test_a_reload_changes_only_the_beds_that_changed_and_a_bad_file_nothing(site):
    daemon, subscriber = site.daemon, site.subscriber
    staying = Device(subscriber, "staying")
    staying.send(range(2))
    Device(subscriber, "going").send(range(1))
    site.stages("going", 1)

    daemon.config.write_text("beds: {}\nbogus: 1\n")
    site.reload("failed")
    assert "line 2: unknown key 'bogus'" in daemon.log
    assert daemon.metric("hypnod_beds") == len(BEDS)
    assert daemon.metric("hypnod_config_last_reload_successful") == 0

    beds = {name: MQTT_BED for name in (*BEDS, "coming") if name != "going"}
    daemon.configure(beds=beds)
    site.reload("ok")
    Device(subscriber, "coming").send(range(1))
    staying.send([2])
    site.stages("coming", 1)
    site.stages("staying", 3)
    assert "offline" not in [status["state"] for status in subscriber.on("staying/status")]
    wait_until(lambda: subscriber.last("going/status")["state"] == "offline")
    assert site.nights("going")[0].end
    wait_until(lambda: 'bed="going"' not in daemon.get("/metrics")[1])

    daemon.configure(beds=dict.fromkeys(BEDS, MQTT_BED) | {"staying": MQTT_BED | {"record": True}})
    site.reload("ok")
    staying.send([3])
    stages = site.stages("staying", 4)
    assert [message["id"] for message in stages] == [f"{stages[0]['night']}/{n}" for n in range(4)]
    assert stages[3]["stage"]
    wait_until(lambda: list(daemon.state_dir.glob("recordings/staying/*.edf")))
    assert site.manager.heard.count("RELOADING=1") == 3
    wait_until(lambda: site.manager.heard.count("READY=1") == 4)


def test_a_backlog_of_more_messages_than_mosquitto_queues_loses_nothing(site):
    epochs, start_s = 120, int(time.time()) - 3600
    site.daemon.process.send_signal(signal.SIGSTOP)
    try:
        for epoch in range(epochs):
            for second, samples in enumerate(samples_of(epoch).reshape(30, 100).tolist()):
                block = {"t": start_s + 30 * epoch + second, "fs": 100, "unit": "uV"}
                payload = json.dumps(block | {"samples": samples})
                sent = site.subscriber.client.publish("hypnod/backlog/signal/C4-M1", payload, 1)
        sent.wait_for_publish(60)
    finally:
        site.daemon.process.send_signal(signal.SIGCONT)

    stages = site.stages("backlog", epochs)
    for message, expected in zip(
        stages, expected_probabilities({n: n for n in range(epochs)}), strict=True
    ):
        assert message["probabilities"] == pytest.approx(expected, abs=2e-4)


def test_a_deleted_night_is_served_no_more_but_its_backup_has_it(site, tmp_path):
    Device(site.subscriber, "deleted").send(range(2))
    night = site.command("deleted", "end")["night"]
    wait_until(lambda: site.subscriber.last("deleted/status")["state"] == "ended")

    assert hypnod("backup", tmp_path / "hypnod.db", "-c", site.daemon.config).returncode == 0
    assert hypnod("night", "delete", night, "-c", site.daemon.config).stderr == ""

    def retained():
        with Subscriber(site.broker.port, topics=["hypnod/deleted/#", "hypnod/status"]) as newcomer:
            wait_until(lambda: newcomer.on("status"))
        return [message.topic for message in newcomer.messages]

    wait_until(lambda: retained() == ["hypnod/deleted/status", "hypnod/status"])
    assert night not in site.daemon.get("/api/beds")[1]
    with open_store(tmp_path) as backup:
        assert backup.night(night).epochs == 2


def test_a_bed_in_a_loop_is_refused_and_shown_and_costs_another_nothing(site):
    block = {"t": time.time(), "fs": 100, "unit": "uV", "samples": samples_of(0)[:100].tolist()}
    loop = mqtt5.PublishPacket("hypnod/looping/signal/C4-M1", json.dumps(block).encode()).write()
    beside = Device(site.subscriber, "beside")
    with socket.create_connection(("127.0.0.1", site.broker.port)) as device:
        device.sendall(mqtt5.ConnectPacket("looping").write())
        device.recv(100)
        for epoch in range(10):
            device.sendall(loop * 900)
            beside.send([epoch])
            wait_until(
                lambda n=epoch: (
                    site.daemon.metric("hypnod_bed_rejected_messages_total", bed="looping")
                    > 880 * (n + 1)
                )
            )
        wait_until(lambda: site.daemon.metric("hypnod_overloaded", bed="looping"))

    assert json.loads(site.daemon.get("/healthz")[1])["status"] == "degraded"
    assert site.daemon.metric("hypnod_overloaded") == 1
    assert site.daemon.metric("hypnod_journal_bytes") < 10**6
    expected = expected_probabilities({n: n for n in range(10)})
    for message, probabilities in zip(site.stages("beside", 10), expected, strict=True):
        assert message["probabilities"] == pytest.approx(probabilities, abs=2e-4)


def test_prometheus_scrapes_metrics_that_promtool_accepts(site, tmp_path):
    Device(site.subscriber, "scraped").send(range(2))
    site.stages("scraped", 2)
    wait_until(lambda: site.daemon.metric("hypnod_epoch_latency_seconds_count"))
    assert site.daemon.metric("hypnod_imputed_epochs_total", bed="scraped", view="ecg") >= 2
    command = [program("promtool"), "check", "metrics"]
    text = site.daemon.get("/metrics")[1]
    checked = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    manual = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text()
    names = set(re.findall(r"^# TYPE (hypnod_\w+)", text, re.MULTILINE))
    assert names == set(re.findall(r"`(hypnod_\w+)", manual))

    port, config = free_port(), tmp_path / "prometheus.yml"
    job = {"job_name": "hypnod", "scrape_interval": "1s"}
    targets = [{"targets": [f"127.0.0.1:{site.daemon.http_port}"]}]
    config.write_text(json.dumps({"scrape_configs": [job | {"static_configs": targets}]}))
    options = (f"--config.file={config}", f"--web.listen-address=127.0.0.1:{port}")
    query = urllib.parse.quote('sum(hypnod_epochs_total{bed="scraped",stage!="none"})')
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def answer():
        try:
            with opener.open(f"http://127.0.0.1:{port}/api/v1/query?query={query}") as response:
                return json.load(response)["data"]["result"]
        except urllib.error.HTTPError as starting:
            starting.close()

    with subprocess.Popen(
        [program("prometheus"), *options, f"--storage.tsdb.path={tmp_path / 'series'}"],
        stderr=subprocess.DEVNULL,
    ) as prometheus:
        try:
            wait_until(lambda: listening(port))
            assert wait_until(answer)[0]["value"][1] == "2"
        finally:
            prometheus.kill()
