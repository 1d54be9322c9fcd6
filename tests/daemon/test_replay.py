"""Recordings through the daemon as a process, to a subscriber."""

import csv
import io
import stat
from itertools import groupby, takewhile

import pytest

from hypnod.formats.recordings import open_recording
from hypnod.sources.playing import steps_of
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
        if sensor.kind == "eeg":
            signals[sensor.name][6 * 7500 : 12 * 7500] = 0
        unit = {"eeg": "uV", "ecg": "mV", "resp": "l"}[sensor.kind]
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
    assert [state for state, _ in groupby(states)] == ["waiting", "live", "ended", "offline"]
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


def test_a_file_is_named_at_a_terminal_and_not_in_the_journal(tmp_path):
    daemon = Daemon(tmp_path, free_port(), {"bed-1": replayed("Jane Doe.edf")})
    assert "Jane Doe.edf: no such file" in hypnod("run", daemon.config).stderr

    daemon.log_file.touch()
    stream = daemon.log_file.stat()
    daemon.env["JOURNAL_STREAM"] = f"{stream.st_dev}:{stream.st_ino}"
    daemon.launch()
    assert daemon.wait() == 1
    assert daemon.log == "hypnod: beds.bed-1: a source cannot work; `hypnod check` says why\n"


def test_a_bed_that_starts_again_stages_nothing_twice(mosquitto, tmp_path):
    whole = write_edf(tmp_path / "whole.edf", channel("C4-M1", brainlike(210)))
    content, growing, late = whole.read_bytes(), tmp_path / "growing.edf", tmp_path / "late.edf"
    beds = {"played": replayed(whole), "repaired": replayed(late)}
    beds["followed"] = {"sources": [{"type": "replay", "path": growing, "follow": True}]}
    daemon = Daemon(tmp_path, mosquitto.port, beds)

    def grow_to(epochs):
        with growing.open("ab") as file:
            file.write(content[file.tell() : len(content) - (7 - epochs) * 30 * 200])

    def nights(bed):
        with open_store(daemon.state_dir) as store:
            return [night.epochs for night in store.nights(bed)][::-1]

    def restart_beds(grace_s):
        reloads = daemon.metric("hypnod_config_reloads_total", result="ok")
        daemon.configure(grace_s=grace_s)
        daemon.reload()
        wait_until(lambda: daemon.metric("hypnod_config_reloads_total", result="ok") > reloads)

    mosquitto.stop()
    with daemon:
        daemon.get("/healthz")
        grow_to(3)
        late.write_bytes(content)
        daemon.reload()
        wait_until(lambda: (nights("played"), nights("followed")) == ([7], [3]))
        wait_until(lambda: nights("repaired") == [7])
        restart_beds(0.1)
        grow_to(5)
        wait_until(lambda: sum(nights("followed")) >= 5)
        assert (nights("played"), nights("followed")) == ([7], [5])

        mosquitto.start()
        with Subscriber(mosquitto.port, topics=["#"]) as subscriber:
            wait_until(lambda: daemon.metric("hypnod_outbox_messages") == 0)
            assert hypnod("night", "followed", "end", "-c", daemon.config).returncode == 0
            restart_beds(0.2)
            grow_to(7)
            wait_until(lambda: sum(nights("followed")) >= 7 and nights("played") == [7, 7])
        assert nights("followed") == [5, 2]
    # Home Assistant's discovery is off by default.
    assert {message.topic.partition("/")[0] for message in subscriber.messages} == {"hypnod"}


def test_two_shards_stage_every_bed_exactly_once(mosquitto, tmp_path):
    path = write_edf(tmp_path / "night.edf", channel("C4-M1", brainlike(90)))
    beds = {f"bed-{n}": replayed(path) for n in range(4)}
    beds |= {f"bed-{n}": MQTT_BED for n in range(4, 12)}
    port = free_port(2)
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
        overlapping = hypnod("run", first.config)
        first.configure(beds={"elsewhere": MQTT_BED})
        twin = hypnod("run", first.config, "--shard", "1/2")
        assert (first.stop(), second.stop()) == (0, 0)

    assert sum(counts) == 12
    assert all(counts)
    assert rejected == [0, 0]
    for bed in beds:
        epochs = [message["epoch"] for message in subscriber.stages(bed)]
        assert epochs == list(range(max(3, len(epochs))))
    assert (overlapping.returncode, twin.returncode) == (1, 1)
    assert "another hypnod already runs bed-" in overlapping.stderr
    assert "its own state_dir" in twin.stderr


def test_a_new_night_in_mid_file_has_its_own_grid_and_resumes_on_it(rig_of, tmp_path):
    path = write_edf(tmp_path / "a.edf", channel("C4-M1", brainlike(100)))
    rig = rig_of(beds={"bed-1": {"sources": [{"type": "replay", "path": path}]}})

    def play(until_s):
        steps = steps_of(open_recording(path), 1, rig.bed.state.played_s.get(0, 0))
        for step in takewhile(lambda step: step.until_s <= until_s, steps):
            rig.inbox.deliver("bed-1", 0, step)
        rig.wait_until(rig.time_s + 1)

    play(7)
    rig.command("new")
    play(50)
    rig.kill()
    play(100)
    assert [night.epochs for night in rig.nights] == [0, 3]
    expected = signals_of(open_recording(path))["C4-M1"][700:9700].astype("f4")
    assert list(rig.bed.nights.open.samples.read("C4-M1", 0, 90).samples) == list(expected)
