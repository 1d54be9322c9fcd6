"""Recordings through the daemon as a process, to a subscriber."""

import csv
import io
import socket
import stat
from contextlib import ExitStack, suppress

import pytest

from hypnod.sensors.recordings import open_recording
from hypnod.store.nights import open_store, recording_path
from tests.support.daemon import Daemon
from tests.support.device import MQTT_BED, Device
from tests.support.processes import free_port, hypnod, wait_until
from tests.support.recordings import brainlike, channel, signals_of, write_edf
from tests.support.subscriber import Subscriber


def replayed(path, speed=1000):
    return {"sources": [{"type": "replay", "path": path, "speed": speed}]}


def test_stages_go_on_while_the_eeg_is_flat_and_equal_those_of_score(data, mosquitto, tmp_path):
    excerpt = open_recording(data / "slpdb-excerpts" / "slp01a_0128.hea")
    signals = signals_of(excerpt)
    channels = []
    for sensor in excerpt.sensors:
        if sensor.view == "eeg":
            signals[sensor.name][6 * 7500 : 12 * 7500] = 0
        unit = {"eeg": "uV", "ecg": "mV", "resp": "l"}[sensor.view]
        channels.append(channel(sensor.name, signals[sensor.name], rate_hz=250, unit=unit))
    path = write_edf(tmp_path / "lead-off.edf", *channels)

    with Subscriber(mosquitto.port, topics=["#"]) as subscriber:
        with Daemon(tmp_path, mosquitto.port, {"bed-1": replayed(path)}) as daemon:
            assert daemon.wait() == 0
        wait_until(lambda: subscriber.last("status").get("live") is False)

    stages = subscriber.stages("bed-1")
    assert [message["epoch"] for message in stages] == list(range(19))
    eeg = [message["views"]["eeg"] for message in stages]
    assert eeg == 6 * ["observed"] + 6 * ["imputed"] + 7 * ["observed"]
    scored = list(csv.DictReader(io.StringIO(hypnod("score", path).stdout)))
    assert [message["stage"] for message in stages] == [row["stage"] for row in scored]
    assert [message["confidence"] for message in stages] == pytest.approx(
        [float(row["confidence"]) for row in scored], abs=1e-3
    )
    states = [status["state"] for status in subscriber.on("bed-1/status")]
    assert states == ["waiting", "live", "ended", "offline"]
    assert all(message.topic.startswith("hypnod/") for message in subscriber.messages)
    assert subscriber.last("bed-1/sensors")["selected"]
    assert "sensor_lost" in [event["kind"] for event in subscriber.on("bed-1/event")]


def test_a_bad_file_stops_no_other_bed_and_state_stays_private(mosquitto, tmp_path):
    good = write_edf(tmp_path / "good.edf", channel("C4-M1", brainlike(120)))
    (bad := tmp_path / "Jane Doe.edf").write_text("not an EDF")
    beds = {"good": replayed(good) | {"record": True}, "bad": replayed(bad)}
    (tmp_path / "state").mkdir(mode=0o755)

    with Daemon(tmp_path, mosquitto.port, beds) as daemon:
        assert daemon.wait() == 1

    assert "could not play all of bad" in daemon.log
    assert "Jane" not in daemon.log
    assert "Traceback" not in daemon.log
    with open_store(daemon.state_dir) as store:
        (night,) = store.nights()
    assert (night.bed, night.epochs) == ("good", 4)
    recorded = recording_path(daemon.state_dir, night.id)
    assert open_recording(recorded).duration_s == 120
    for path in (daemon.state_dir, *daemon.state_dir.rglob("*")):
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO), path

    assert night.id in hypnod("night", "list", "-c", daemon.config).stdout
    assert hypnod("night", "delete", night.id, "-c", daemon.config).returncode == 0
    assert not recorded.exists()
    assert hypnod("night", "list", "-c", daemon.config).stdout == ""


def test_two_shards_stage_every_bed_exactly_once(mosquitto, tmp_path):
    path = write_edf(tmp_path / "night.edf", channel("C4-M1", brainlike(90)))
    beds = {f"bed-{n}": replayed(path) for n in range(4)}
    beds |= {f"bed-{n}": MQTT_BED for n in range(4, 12)}
    port = free_ports(2)
    first, second = (
        Daemon(tmp_path, mosquitto.port, beds, arguments=["--shard", part], http={"port": port})
        for part in ("1/2", "2/2")
    )
    second.http_port += 1

    with Subscriber(mosquitto.port) as subscriber, first, second:
        wait_until(lambda: subscriber.last("status/1-of-2") and subscriber.last("status/2-of-2"))
        for n in range(4, 12):
            Device(subscriber, f"bed-{n}").send(range(3))
        wait_until(lambda: sum(message["epoch"] < 3 for message in subscriber.stages()) >= 36)
        counts = [daemon.metric("hypnod_beds") for daemon in (first, second)]
        rejected = [daemon.metric("hypnod_rejected_messages_total") for daemon in (first, second)]
        twin = hypnod("run", first.config, "--shard", "1/2")
        assert (first.stop(), second.stop()) == (0, 0)

    assert sum(counts) == 12
    assert all(counts)
    assert rejected == [0, 0]
    for bed in beds:
        epochs = [message["epoch"] for message in subscriber.stages(bed)]
        assert epochs == list(range(max(3, len(epochs))))
    assert twin.returncode == 1
    assert "another hypnod already runs" in twin.stderr


def free_ports(count):
    """The first of some in a row."""
    while True:
        port = free_port()
        with suppress(OSError), ExitStack() as probes:
            for offset in range(count):
                probes.enter_context(socket.create_server(("127.0.0.1", port + offset)))
            return port
