from hypothesis import given
from hypothesis import strategies as st

from hypnod.messages import night_id
from hypnod.pipeline.events import EventDetector
from hypnod.store.nights import Night
from hypnod.terms import STAGES
from tests.support.nights import START, stage_message

NIGHT = Night(night_id("a", START), "a", START)


def events_of(messages):
    detector = EventDetector()
    return [event for message in messages for event in detector.update(message)]


def night_of(stages):
    """`-` is an epoch with no stage, `_` one that is skipped, and `?` makes one doubtful."""
    doubt = {"confidence": 0.4, "asleep": 0.5}
    return [
        stage_message(NIGHT, epoch, word.strip("?-") or None, **(doubt if "?" in word else {}))
        for epoch, word in enumerate(stages.split())
        if word != "_"
    ]


def sleep_events(stages):
    return [(e.epoch, e.stage or e.kind) for e in events_of(night_of(stages)) if not e.sensor]


def test_a_night_gives_onset_stage_changes_and_waking():
    assert sleep_events("W W W N1 N2 N2 N2 R R R W W W") == [
        (2, "W"),
        (5, "sleep_onset"),
        (6, "N2"),
        (9, "R"),
        (12, "waking"),
        (12, "W"),
    ]


def test_an_event_says_when_the_change_began_and_from_what():
    messages = night_of("W W W N2 N2 N2")
    event = events_of(messages)[-1]
    assert (event.previous, event.stage, event.since) == ("W", "N2", messages[3].start)
    assert event.id == "a/2026-03-01T23:00:00Z/5/stage_changed"


@given(st.sampled_from(STAGES), st.lists(st.sampled_from([*STAGES, "-", "_"]), max_size=9))
def test_single_odd_epochs_switch_nothing(usual, odd):
    settled = f"{usual} {usual} {usual} "
    assert sleep_events(settled + " ".join(f"{o} {usual}" for o in odd)) == sleep_events(settled)


def test_doubtful_epochs_count_neither_for_nor_against():
    assert sleep_events("N2 N2 N2 W? W? W? W? W?") == sleep_events("N2 N2 N2")
    assert (6, "waking") in sleep_events("N2 N2 N2 W N2? W W")


def test_a_gap_is_no_waking_and_breaks_a_run():
    for stages in ("- - - - N2 N2 N2", "W W - W", "W W _ W"):
        assert sleep_events(f"N2 N2 N2 {stages}") == sleep_events("N2 N2 N2")


def test_a_sensor_is_lost_and_recovered_once():
    states = ["ok", "noise", "ok", "railed", "flat", "missing", "ok", "flat", "ok", "ok"]
    messages = [
        stage_message(NIGHT, epoch, "W", sensors={"II": state, "C4": "ok"})
        for epoch, state in enumerate(states)
    ]
    assert [(e.epoch, e.kind, e.sensor, e.state) for e in events_of(messages) if e.sensor] == [
        (4, "sensor_lost", "II", "flat"),
        (9, "sensor_recovered", "II", "ok"),
    ]


def test_events_of_one_epoch_have_ids_of_their_own():
    ids = [event.id for event in events_of(night_of("- - N2 N2 N2"))]
    assert len(set(ids)) == len(ids) == 8
