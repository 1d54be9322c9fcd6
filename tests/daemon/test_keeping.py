"""How long samples stay on the disk, and that they are gone after that."""

import random
import shutil
import tracemalloc
from contextlib import closing
from datetime import datetime
from itertools import pairwise

import pytest

from hypnod.daemon import commands, stager
from hypnod.daemon.commands import delete_night
from hypnod.errors import HypnodError
from hypnod.store.nights import Store, open_store
from hypnod.store.shards import Shard
from tests.support.device import MQTT_BED
from tests.support.rig import UNIX, Rig, assert_as_scored, at_once, signal

EEG = ["C4-M1"]


def of_bed(bed, messages):
    return [(at_s, f"{bed}/{sensor}", payload) for at_s, sensor, payload in messages]


@pytest.mark.parametrize("command", ["end", "new"])
def test_a_night_that_lacks_nothing_is_overwritten_when_it_ends_and_no_other(rig_of, command):
    rig = rig_of(beds={"bed-1": MQTT_BED, "bed-2": MQTT_BED})
    own, others = signal(0, 100, names=EEG), of_bed("bed-2", signal(0, 100, names=["ECG"]))
    assert rig.hear(own, others).wait_until(101).holds(own) == 100
    rig.command(command)
    assert (rig.holds(own), rig.holds(others)) == (0, 100)


def test_a_night_that_lacks_signal_keeps_only_what_a_buffer_needs_for_the_idle_time(rig_of):
    rig, sent = rig_of(idle_end_s=100), signal(0, 70, names=EEG)
    rig.hear(sent).wait_until(175)
    assert (rig.nights[0].ended_by, rig.holds(sent[:60]), rig.holds(sent[60:])) == ("idle", 0, 10)
    assert rig.kill().wait_until(280).holds(sent) == 0


def test_a_kill_before_the_overwriting_does_not_prevent_it(rig):
    sent = signal(0, 60, names=EEG)
    rig.hear(sent).refuse_writes()
    rig.command("end")
    assert rig.holds(sent) == 60
    assert rig.kill().wait_until(65).holds(sent) == 0


@pytest.mark.parametrize("is_open", [False, True])
def test_deleting_a_night_without_a_daemon_overwrites_its_samples_only(rig_of, is_open):
    rig = rig_of(beds={"bed-1": MQTT_BED, "bed-2": MQTT_BED})
    own = [*signal(0, 20, names=EEG), *signal(40, 100, names=EEG)]
    others = of_bed("bed-2", signal(0, 100, names=["ECG"]))
    rig.hear(own, others)
    night = rig.writer.store.nights("bed-1")[0].id if is_open else rig.command("end")["night"]

    def delete():
        assert rig.holds(own) == 80
        delete_night(rig.settings.state_dir, night, None)
        assert (rig.holds(own), rig.holds(others)) == (0, 100)

    rig.kill(meanwhile=delete).wait_until(200)
    assert [night.bed for night in rig.nights] == ["bed-2"]


def test_a_deletion_beside_a_backup_is_an_error_and_is_overwritten_after_it(rig, monkeypatch):
    monkeypatch.setattr(commands, "ANSWER_S", 0)
    monkeypatch.setattr(Store.overwrite_deleted, "__defaults__", (0,))
    night = rig.hear(signal(0, 30, names=EEG)).command("end")["night"]
    text = rig.writer.store.payloads(night)[0].encode()
    rig.wait_until(35).writer.store.overwrite_deleted()

    def is_on_disk():
        return any(text in path.read_bytes() for path in rig.settings.state_dir.glob("hypnod.db*"))

    with open_store(rig.settings.state_dir) as backup:
        backup.connection.execute("BEGIN")
        backup.nights()
        with pytest.raises(HypnodError, match="not yet overwritten"):
            delete_night(rig.settings.state_dir, night, None)
        assert rig.wait_until(40) and is_on_disk()
    assert rig.wait_until(45) and not is_on_disk()


def test_an_open_nights_samples_go_once_nothing_can_join_them(rig_of, monkeypatch):
    monkeypatch.setattr(stager, "SNAPSHOT_EVERY", 2)
    rig, sent = rig_of(idle_end_s=60), signal(0, 540, names=EEG)
    rig.step_s = 1
    rig.hear(sent)
    assert (rig.holds(sent[:200]), rig.holds(sent[360:530])) == (0, 170)
    rig.hear(at_once(signal(0, 540, names=["ECG"]), 541)).wait_until(560)
    with_heart = [
        message.epoch
        for message in rig.stored()
        if "ECG" in message.sensors and message.sensors["ECG"] == "ok"
    ]
    assert with_heart == list(range(with_heart[0], 18))
    assert (
        rig.figures.dropped_samples["late"]
        == with_heart[0] * 30 * (len(signal(0, 1, names=["ECG"])[0][2]) - 32) // 4
        > 0
    )


def test_retention_reaches_a_device_that_is_never_switched_off(rig_of):
    rig = rig_of(retention_days=100 / 86400)
    rig.hear(signal(0, 270)).wait_until(272)
    assert [night.ended_by for night in rig.nights] == ["length", "length", None]
    assert_as_scored(rig.stored(0), 0, 4)
    assert_as_scored(rig.stored(1), 4, 4)
    assert rig.nights[1].start == rig.nights[0].end


def test_without_retention_its_night_ends_at_the_first_noon_after_a_day(rig):
    run = rig.hear(signal(0, 5)).bed.nights.open
    end = datetime.fromtimestamp(UNIX + run.timing.limit_s)
    assert (end.hour, end.minute, 1 <= run.timing.limit_s / 86400 < 2) == (12, 0, True)


def test_a_bed_that_is_removed_stages_what_it_has_acknowledged(rig_of):
    rig, sent = rig_of(time_s=900), signal(0, 270)
    rig.hear(at_once(sent, 900)).step()
    rig.loop.remove(["bed-1"])
    rig.wait_until(902)
    assert (rig.loop.beds, rig.nights[0].ended_by, rig.holds(sent)) == ({}, "removed", 0)
    assert_as_scored(rig.stored(), 0, 9)
    assert rig.on("status")[-1]["state"] == "offline"


def test_the_last_segment_goes_though_nothing_more_is_stored(rig_of):
    rig = rig_of(beds={"bed-1": MQTT_BED, "bed-2": MQTT_BED})
    rig.hear(signal(0, 10)).loop.remove(["bed-1"])
    rig.wait_until(80)
    assert not list((rig.settings.state_dir / "log").iterdir())


def test_so_does_one_that_is_removed_while_the_daemon_is_down(rig_of):
    rig, sent = rig_of(time_s=900), signal(0, 270)
    rig.hear(at_once(sent, 900))
    rig.settings = rig.settings.model_copy(update={"beds": {"bed-2": rig.settings.beds["bed-1"]}})
    rig.kill().wait_until(903)
    assert ([*rig.loop.beds], rig.nights[0].ended_by, rig.holds(sent)) == (["bed-2"], "removed", 0)
    assert_as_scored(rig.stored(), 0, 9)


def test_a_night_goes_on_from_its_log_when_the_beds_are_divided_anew(rig):
    rig.hear(signal(0, 20), signal(40, 50))
    rig.shard = next(shard for shard in (Shard(0, 2), Shard(1, 2)) if shard.has("bed-1"))
    rig.kill().hear(at_once(signal(20, 40), 51.5), signal(50, 60)).wait_until(65)
    assert_as_scored(rig.stored(), 0, 2)


@pytest.mark.parametrize("seed", range(2))
def test_a_power_cut_costs_nothing_once_the_unacknowledged_is_sent_again(tmp_path, seed):
    chance, sent = random.Random(seed), signal(0, 90)
    with closing(Rig(tmp_path)) as rig:
        cuts = sorted(chance.sample(range(len(sent)), 8))
        for first, stop in pairwise([0, *cuts]):
            rig.hear(sent[first:stop]).cut_power(chance, down_s=0.1)
        assert_as_scored(rig.hear(sent[cuts[-1] :]).wait_until(100).stored(), 0, 3)


def test_an_open_night_holds_no_samples_in_memory(rig):
    rig.hear(signal(0, 40))
    later = signal(40, 269)
    tracemalloc.start()
    rig.hear(later).published.clear()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < sum(len(payload) for *_, payload in later) / 3


def test_results_are_not_replaced_by_gaps_when_their_log_is_gone(rig):
    before = rig.hear(signal(0, 20), signal(30, 95)).stored()
    rig.kill(meanwhile=lambda: shutil.rmtree(rig.settings.state_dir / "log"))
    rig.hear(at_once(signal(20, 30), 97), signal(95, 150)).wait_until(155)
    assert rig.stored()[:3] == before
    assert set(rig.stored()[4].sensors.values()) == {"ok"}
    assert rig.figures.dropped_samples["late"]
