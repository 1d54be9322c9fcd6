"""A bed's alerts, as a table of cases. Each is also seen through restarts."""

import pytest
from prometheus_client import generate_latest

from hypnod.daemon.web.bed import RECONNECT_S
from hypnod.daemon.web.health import Health
from hypnod.daemon.web.monitoring import AlertMetrics, health_report
from tests.page.scene import BELT, ECG, EEG, NO_BROKER, SENSORS, VITALS, WELL, Scene

ALL_OK = {"C4-M1": "ok", "II": "ok", "flow": "ok"}
CASES = {}


def case(title, *alerts, sending=SENSORS):
    """What the bed's row says, its alerts in order, and the sensors that go on sending."""

    def register(steps):
        CASES[steps.__name__] = steps, title, list(alerts), sending
        return steps

    return register


def epochs(scene, count, sending=SENSORS, spo2=96, **states):
    for _ in range(count):
        scene.send(30, "a", sensors=sending)
        scene.stage("a", "N2", sensors=ALL_OK | states, vitals=VITALS | {"spo2_percent": spo2})


def fall_silent(scene):
    scene.send(20)
    scene.status("a", "silent")


@case("Light sleep")
def a_good_night(scene):
    epochs(scene, 2)


@case("Light sleep")
def one_bad_epoch(scene):
    epochs(scene, 1, II="noise")


@case("Light sleep", "II: noisy")
def a_lead_that_stays_bad(scene):
    epochs(scene, 2, II="noise")


@case("Light sleep", "II: no data", sending=(EEG, BELT))
def a_sensor_that_has_stopped(scene):
    epochs(scene, 1, (EEG, BELT), II="missing")


@case("Light sleep", sending=(EEG, BELT))
def a_sensor_that_is_set_to_none(scene):
    scene.roles["a"] = {"ii": "none"}
    scene.ward.configure(scene.roles, on_broker=["a"])
    epochs(scene, 3, (EEG, BELT), II="missing")


@case("Light sleep", "Breathing pause")
def a_pause(scene):
    scene.event("a", "breathing_pause_ongoing", ago_s=30)


@case("Light sleep", "Breathing pause")
def a_pause_with_a_gap_in_its_sensor(scene):
    scene.event("a", "breathing_pause_ongoing", ago_s=30)
    scene.send(10, "a", sensors=(EEG, ECG))


@case("Light sleep", "No breathing seen", sending=(EEG, ECG))
def a_pause_whose_sensor_has_stopped(scene):
    scene.event("a", "breathing_pause_ongoing", ago_s=30)
    epochs(scene, 1, (EEG, ECG), flow="missing")


@case("Light sleep", "No breathing seen")
def a_pause_of_ten_minutes(scene):
    scene.event("a", "breathing_pause_ongoing", ago_s=30)
    epochs(scene, 20, flow="flat")


@case("Light sleep")
def a_pause_that_is_over(scene):
    scene.event("a", "breathing_pause_ongoing", ago_s=30)
    scene.event("a", "breathing_resumed")


@case("Light sleep", "Low SpO₂ (84%)")
def low_oxygen(scene):
    epochs(scene, 1, spo2=84)


@case("Light sleep", "Low SpO₂ (84% when last read)")
def low_oxygen_and_then_no_reading(scene):
    epochs(scene, 1, spo2=84)
    epochs(scene, 1, spo2=None)


@case("Light sleep")
def oxygen_that_has_recovered(scene):
    epochs(scene, 1, spo2=84)
    epochs(scene, 1, spo2=90)


@case(
    "Light sleep",
    *("Breathing pause", "Low SpO₂ (80%)", "II: no heartbeat found", "C4-M1: loose", "slow clock"),
)
def many_faults_by_their_harm(scene):
    scene.trouble("a", "clock", "slow clock")
    epochs(scene, 2, **{"C4-M1": "pops"})
    epochs(scene, 2, spo2=80, II="no_beats", **{"C4-M1": "pops"})
    scene.event("a", "breathing_pause_ongoing", ago_s=30)


@case("No signal", "No signal", sending=())
def a_device_that_has_died(scene):
    epochs(scene, 2, II="flat")
    fall_silent(scene)


@case("No signal", "No signal", sending=())
def a_night_that_has_died_away(scene):
    fall_silent(scene)
    scene.send(1800)
    scene.end("a", "idle")


@case("Night ended", sending=())
def a_night_that_has_died_away_and_been_ended(scene):
    a_night_that_has_died_away(scene)
    scene.obey("a", "end")


@case("Night ended", sending=())
def a_device_that_is_turned_off_after_the_end(scene):
    scene.obey("a", "end")
    scene.sleep("a", "W")
    scene.event("a", "breathing_pause_ongoing", ago_s=30)
    fall_silent(scene)


@case("No signal", "No signal", sending=())
def a_sleeper_who_stayed_after_the_end(scene):
    scene.obey("a", "end")
    scene.sleep("a", "W")
    scene.obey("a", "lights-off")
    fall_silent(scene)


@case("Waiting for signal", sending=())
def an_empty_bed(scene):
    scene.event("a", "breathing_pause_ongoing", ago_s=30)
    scene.obey("a", "new")
    scene.send(600)


@case("No signal", "No signal", sending=())
def lights_off_and_nothing_sent(scene):
    scene.obey("a", "new")
    scene.obey("a", "lights-off")
    scene.send(20)


@case("Awake")
def a_late_buffer_of_the_last_sleeper(scene):
    last = scene.nights["a"]
    scene.obey("a", "new")
    scene.sleep("a", "W")
    scene.stage("a", "N3", epoch=5, night=last, sensors=ALL_OK | {"II": "flat"})


@case("Light sleep", "SpO2: refused, bad message")
def a_device_that_sends_a_bare_number(scene):
    scene.ward.refuse("a", "SpO2", "malformed", "Expected `object`, got `int`")


@case("Light sleep", sending=())
def blocks_of_a_minute(scene):
    for _ in range(2):
        scene.send(60)
        for sensor in SENSORS:
            scene.ward.hear("a", sensor, 60, scene.now)
        scene.stage("a", "N2", late_s=55)
    scene.send(55)


@pytest.fixture(params=CASES)
def played(request):
    steps, *expected = CASES[request.param]
    scene = Scene("a")
    scene.sleep("a")
    steps(scene)
    return scene, *expected


def test_a_bed_has_its_alerts_and_the_same_after_a_restart(played):
    scene, title, texts, sending = played
    alerts = scene.ward.alerts("a")
    assert (scene.bed("a")["state"].title, scene.needs("a")) == (title, texts)
    scene.restart()
    assert (scene.bed("a")["state"].title, scene.ward.alerts("a")) == (title, alerts)

    # While the daemon is down and the device finds it again, no alert comes, goes or gets younger.
    def ages():
        return [(alert.kind, alert.since_s) for alert in scene.ward.alerts("a")]

    before = ages()
    scene.restart(down_s=10)
    for second in range(20):
        assert ages() == before
        scene.send(1, "a", sensors=sending if second > 10 else ())
        if second == 5 and scene.ward.beds["a"].is_open:
            scene.status("a", "silent")


def test_health_and_metrics_count_what_the_page_shows(played):
    ward = played[0].ward
    kinds = [need["kind"] for need in played[0].bed("a")["needs"]]
    assert health_report(ward)["bed_alerts"] == dict.fromkeys(kinds, 1)
    assert (health_report(ward)["status"], ward.own_alerts()) == ("ok", [])
    lines = generate_latest(AlertMetrics(ward)).decode().splitlines()
    assert {line for line in lines if line.startswith("hypnod_bed_alerts")} == {
        f'hypnod_bed_alerts{{bed="a",kind="{kind}"}} {kinds.count(kind):.1f}' for kind in kinds
    }


@pytest.mark.parametrize("broker", [WELL, NO_BROKER])
def test_a_device_that_died_during_a_restart_is_named_once_with_its_own_time(broker):
    scene = Scene("a")
    scene.sleep("a")
    died_s, scene.health = scene.now, broker
    scene.restart(down_s=300)
    scene.status("a", "silent")
    if broker is NO_BROKER:
        scene.send(600)
        assert (scene.bed("a")["state"].title, scene.needs("a")) == ("Waiting for the broker", [])
        scene.report(WELL)
    scene.send(int(RECONNECT_S) - 1)
    assert (scene.bed("a")["state"].title, scene.needs("a")) == ("Reconnecting", [])
    scene.send(3)
    for step in (lambda: None, lambda: scene.report(NO_BROKER), scene.restart):
        step()
        assert [(a.text, a.since_s) for a in scene.ward.alerts("a")] == [("No signal", died_s)]


def test_only_slow_staging_is_the_daemons_overload():
    scene = Scene("a", "b")
    scene.ward.refuse("a", "II", "rate", "more than limits.rate_mb_per_s")
    assert (scene.needs("a"), scene.ward.own_alerts()) == (["Messages refused, too many"], [])
    scene.trouble("b", "overload", "its signal comes faster than it is staged")
    assert [alert.text for alert in scene.ward.own_alerts()] == ["The daemon is overloaded"]
    assert health_report(scene.ward)["beds_overloaded"] == 2


def test_a_failed_reload_and_a_mistyped_bed_are_the_daemons_alerts():
    scene = Scene("bed-1", "lounge")
    scene.report(Health(reload_error="line 3: beds: should name at least one bed"))
    scene.ward.stranger("bed1\n")
    reload, stranger = scene.ward.own_alerts()
    assert reload.remedy.endswith("should name at least one bed")
    assert ("“bed1”" in stranger.text, "Was bed-1 meant?" in stranger.remedy) == (True, True)
    scene.report(WELL)
    scene.send(200)
    assert scene.ward.own_alerts() == []
