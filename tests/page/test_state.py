"""What the daemon makes of a bed."""

from typing import get_args

import numpy as np
import pytest

from hypnod.daemon.web import state
from hypnod.messages import SensorRank, SensorsMessage
from hypnod.sensors.signals import Sensor
from hypnod.terms import GROUPS, SensorState
from tests.page.scene import BELT, ECG, EEG, NO_BROKER, NO_EEG, WELL, Scene, full_ward, waves

ALL_OK = {"C4-M1": "ok", "II": "ok", "flow": "ok"}
ALL_MISSING = dict.fromkeys(ALL_OK, "missing")


@pytest.fixture
def scene():
    scene = Scene("a")
    scene.sleep("a")
    return scene


def title(scene, bed="a"):
    return scene.bed(bed)["state"].title


def watch(scene):
    return {signal["name"]: signal for signal in state.signals(scene.ward, "a")}


def epochs(scene, count, **states):
    for _ in range(count):
        scene.send(30, "a")
        scene.stage("a", "N2", sensors=ALL_OK | states)


def test_every_label_has_words_and_is_counted_once(scene):
    states = []
    for label in [*GROUPS, None]:
        scene.stage("a", label)
        states.append(scene.bed("a")["state"])
    assert [s.title for s in states[-5:-1]] == ["Light sleep", "Non-REM sleep", "Asleep", "Unsure"]
    assert states[-5].detail == "85% sure"
    assert state.census(states) == {"asleep": 7, "awake": 1, "unsure": 1, "no_stage": 1}


@pytest.mark.parametrize(("label", "words"), [("N2", "Unreliable"), ("NREM", "The exact stage")])
def test_an_unreliable_result_gives_no_percentage(scene, label, words):
    scene.stage("a", label, reliable=False)
    shown = scene.bed("a")["state"]
    assert (shown.detail.startswith(words), shown.firm) == (True, False)


def test_without_eeg_it_says_what_is_left_and_gives_no_percentage(scene):
    scene.stage("a", "sleep", **NO_EEG)
    assert scene.bed("a")["state"].detail == "No EEG: from ECG and breathing only"
    scene.send(1, "a", sensors=[Sensor("Pleth", "ppg", 100)])
    scene.stage("a", "sleep", views={"ecg": "observed"}, sensors={"Pleth": "ok"})
    assert "ECG" not in scene.bed("a")["state"].detail


def test_a_working_sensor_that_is_not_used_says_why_and_needs_no_hand(scene):
    why = "The heartbeat is too irregular to tell sleep from"
    scene.stage("a", None, sensors={"II": "ok"}, heart_rhythm="irregular")
    bed = scene.bed("a")
    assert (bed["state"].detail, bed["needs"]) == (why, [])
    assert {row.name: row.note for row in bed["sensors"] if row.note} == {"II": why}


def test_only_a_working_sensor_of_an_open_night_is_in_use(scene):
    ranks = [
        SensorRank(name=name, view=view, score=0.5, selected=True)
        for name, view in (("C4-M1", "eeg"), ("II", "ecg"))
    ]
    scene.show(SensorsMessage(bed="a", night=scene.nights["a"].id, epoch=0, ranking=ranks))
    scene.send(10, "a", sensors=[EEG])
    assert [rank["use"] for rank in scene.bed("a")["ranking"]] == ["in use", "no data"]
    scene.obey("a", "end")
    assert scene.bed("a")["ranking"] == []


def test_a_bed_whose_sensor_has_never_sent_names_it():
    state = Scene("a", a={"F4-M1": "eeg", "EMG": "none"}).bed("a")["state"]
    assert (state.title, state.detail) == ("Waiting for signal", "Nothing has come from F4-M1")


def test_a_fast_replays_pause_is_as_long_as_its_signal(scene):
    scene.event("a", "breathing_pause_ongoing", ago_s=30)
    scene.stage("a", "N2", epoch=2)
    assert scene.now - scene.bed("a")["paused_since"] == 90


def test_a_view_or_state_that_is_not_known_is_passed_on(scene):
    scene.stage("a", "N2", views={"toy": "observed"}, sensors={"II": "too_warm"})
    assert scene.bed("a")["state"].detail == "No EEG: from toy only"
    assert scene.sensors("a")["II"] == "too warm"


def test_a_bed_that_is_catching_up_has_no_stage_and_no_vitals(scene):
    for _ in range(2):
        scene.stage("a", "N3", late_s=133 * 60, sensors=ALL_OK | {"II": "flat"})
    bed = scene.bed("a")
    assert bed["state"].title == "Catching up, 2 h 13 min behind"
    assert (bed["state"].label, bed["vitals"], bed["needs"]) == (None, None, [])
    assert scene.now - bed["age_from"] == 133 * 60
    scene.stage("a", "N3")
    assert title(scene) == "Deep sleep"


def test_a_result_that_does_not_come_needs_a_hand(scene):
    scene.send(80, "a")
    assert [title(scene)] == scene.needs("a") == ["No new result"]


def test_a_revision_changes_the_past_and_not_the_present(scene):
    for label in (None, None, "R"):
        scene.stage("a", label)
    scene.stage("a", "N3", epoch=1, late_s=200)
    bed = scene.bed("a")
    assert (bed["recent"], bed["latest"].epoch) == (["N2", "N3", None, "R"], 3)
    assert (bed["state"].title, bed["changes"]) == ("REM sleep", 1)


def test_a_revision_of_an_ended_night_has_it_read_again_and_leaves_the_present(scene):
    ended = scene.nights["a"]
    scene.obey("a", "new")
    scene.sleep("a", "W")
    before = scene.bed("a")
    scene.stage("a", "N3", epoch=0, night=ended)
    assert scene.bed("a") == before | {"changes": before["changes"] + 1}


def test_skipped_epochs_are_gaps(scene):
    scene.stage("a", "R", epoch=3)
    assert scene.bed("a")["recent"] == ["N2", None, None, "R"]


def test_a_long_pause_shows_until_breathing_resumes(scene):
    epochs(scene, 2, flow="flat")
    scene.event("a", "breathing_pause_ongoing", ago_s=35)
    bed = scene.bed("a")
    assert (scene.now - bed["paused_since"], scene.needs("a")) == (35, ["Breathing pause"])
    assert (bed["vitals"].breath_rate_per_min, bed["vitals"].spo2_percent) == (None, 96)
    scene.event("a", "breathing_resumed")
    assert (scene.bed("a")["paused_since"], scene.needs("a")) == (None, ["flow: flat"])


def test_a_configured_sensor_that_never_sent_is_a_fault_once_the_bed_is_in_use():
    scene = Scene("a", a={"F4-M1": "eeg", "c4:m1": "eeg"})
    assert (scene.sensors("a")["F4-M1"], scene.needs("a")) == ("no data", [])
    scene.sleep("a")
    assert list(scene.sensors("a")) == ["C4-M1", "F4-M1", "II", "flow"]
    assert scene.needs("a") == ["F4-M1: no data"]


@pytest.mark.parametrize("fault", [fault for fault in get_args(SensorState) if fault != "ok"])
def test_a_fault_that_lasts_has_one_name_and_a_cure(scene, fault):
    epochs(scene, 1, II=fault)
    assert scene.needs("a") == []
    epochs(scene, 3, II=fault)
    (need,) = scene.bed("a")["needs"]
    assert need["text"] == f"II: {scene.sensors('a')['II']}"
    assert (scene.now - need["since"], bool(need["cure"])) == (120, True)
    epochs(scene, 1)
    assert scene.needs("a") == []


def test_a_sensor_that_stops_loses_its_tick_at_once_and_then_needs_a_hand(scene):
    scene.send(6, "a", sensors=[EEG, BELT])
    assert (scene.sensors("a")["II"], scene.needs("a")) == ("no data", [])
    scene.send(15, "a", sensors=[EEG, BELT])
    assert scene.needs("a") == ["II: no data"]


def test_a_sensor_that_keeps_stopping_is_not_taken_for_one_that_is_back(scene):
    for _ in range(3):
        for _ in range(2):
            scene.send(10, "a", sensors=[EEG, BELT])
            scene.send(5, "a")
        scene.stage("a", "N2", sensors=ALL_OK | {"II": "missing"})
    assert scene.needs("a") == ["II: no data"]


@pytest.mark.parametrize(("sensor", "seconds"), [(EEG, 4), (ECG, 4), (BELT, 4)])
def test_a_flat_trace_loses_its_tick_within_seconds(scene, sensor, seconds):
    def dead(each, start_s):
        hiss = np.random.default_rng(int(start_s)).normal(0, 1e-3, each.rate_hz)
        return hiss if each == sensor else waves(each, start_s)

    watch(scene)
    assert scene.sensors("a") == ALL_OK
    scene.send(seconds, "a", signal=dead)
    watch(scene)
    assert scene.sensors("a") == ALL_OK | {sensor.name: "flat"}
    for _ in range(30):
        scene.send(1, "a", signal=dead)
        trace = watch(scene)[sensor.name]
        assert scene.sensors("a")[sensor.name] == "flat"
    assert max(trace["high"]) - min(trace["low"]) < 0.1 * trace["scale"]
    scene.stage("a", "N2", sensors=ALL_OK | {sensor.name: "flat"})
    scene.send(seconds, "a")
    watch(scene)
    assert scene.sensors("a")[sensor.name] == "checking"


def test_refused_messages_give_the_reason_and_the_cure_until_they_are_accepted():
    scene = Scene("a")
    for _ in range(2):
        scene.now += 1
        scene.ward.refuse("a", "II", "sampling_frequency", "II: fs is 10; ecg needs 50 Hz")
    (need,) = scene.bed("a")["needs"]
    assert (title(scene), need["text"]) == (
        "Messages refused",
        "II: refused, unusable sampling rate",
    )
    assert need["cure"] == "II: fs is 10; ecg needs 50 Hz. Set another rate on the device."
    scene.begin("a")
    scene.send(15, "a")
    assert scene.needs("a") == []


def test_a_bed_whose_channels_are_all_of_no_kind_needs_a_hand():
    scene = Scene("a")
    scene.begin("a")
    scene.stage("a", None, sensors={})
    assert scene.needs("a") == ["No known sensor"]


def test_a_dead_device_stays_a_fault_of_one_age_until_someone_ends_the_night(scene):
    died_at = scene.now
    scene.status("a", "silent")
    for step in (lambda: scene.stage("a", None, sensors=ALL_MISSING),) * 3 + (
        lambda: scene.end("a", "idle"),
    ):
        scene.now += 600
        step()
        bed = scene.bed("a")
        assert (bed["state"].title, scene.needs("a")) == ("No signal", ["No signal"])
        assert bed["state"].since == bed["age_from"] == bed["needs"][0]["since"] == died_at
    scene.obey("a", "end")
    assert (title(scene), scene.needs("a")) == ("Night ended", [])
    assert scene.sensors("a") == {}


def test_a_broker_outage_is_one_cause_and_leaves_no_faults_behind():
    scene = Scene("a", "dead", "slow")
    scene.sleep("dead")
    scene.send(120)
    scene.status("dead", "silent")
    scene.begin("slow")
    scene.begin("a")
    scene.send(30, "a", "slow")
    scene.report(NO_BROKER)
    for _ in range(6):
        scene.send(30)
        for bed in ("a", "slow"):
            scene.status(bed, "silent")
            scene.stage(bed, None, sensors=ALL_MISSING)
    assert (title(scene), scene.needs("a")) == ("Waiting for the broker", [])
    assert ([alert.kind for alert in scene.ward.own_alerts()], scene.needs("dead")) == (
        ["broker"],
        ["No signal"],
    )
    scene.report(WELL)
    scene.send(1, "a", sensors=[EEG])
    assert (title(scene), scene.needs("a")) == ("Resuming", [])
    scene.status("a", "live")
    for second in range(40):
        assert (title(scene), scene.needs("a"), scene.needs("slow")) == ("Resuming", [], [])
        scene.send(1, "a")
        if second == 5:
            scene.stage("a", None, sensors=ALL_MISSING)
    scene.send(10, "a")
    assert (scene.ward.own_alerts(), scene.needs("slow")) == ([], ["No signal"])


def test_after_new_nothing_of_the_last_sleeper_shows_even_if_results_still_come(scene):
    epochs(scene, 2, II="flat")
    scene.obey("a", "new")
    scene.stage("a", "N2")
    bed = scene.bed("a")
    assert (bed["night"], bed["latest"], bed["state"].title) == (None, None, "Waiting for signal")
    assert bed["recent"] == bed["sensors"] == bed["needs"] == []
    scene.sleep("a", "W")
    assert scene.bed("a")["recent"] == ["W"]


def test_a_deleted_night_is_forgotten(scene):
    scene.obey("a", "end")
    scene.ward.forget(scene.nights["a"].id)
    bed = scene.bed("a")
    assert (bed["night"], bed["latest"], bed["recent"]) == (None, None, [])


def test_beds_keep_the_files_order():
    ward = full_ward().ward
    assert list(ward.beds) == [f"bed-{number}" for number in range(1, 13)]
    ward.configure({name: {} for name in reversed(ward.beds)})
    assert next(iter(ward.beds)) == "bed-12"
