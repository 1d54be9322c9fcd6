import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypnod.messages import night_id
from hypnod.pipeline.events import EventDetector
from hypnod.store.nights import StoredNight
from hypnod.terms import STAGES
from tests.support.nights import START, stage_message

NIGHT = StoredNight(night_id("a", START), "a", START)


def events_of(messages):
    detector = EventDetector()
    return [event for message in messages for event in detector.update(message)]


def fields_of(word):
    label = word.strip("?-") or None
    stage = {"light": "N2", "NREM": "N2", "sleep": "N2", "unsure": "W"}.get(label, label)
    fields = {"stage": stage, "label": label, "reliable": bool(label) and label == stage}
    if "?" in word:
        fields |= {"reliable": False, "asleep": 0.3 if stage == "W" else 0.7}
    return fields


def night_of(labels):
    """`-` is an epoch with no stage, `_` one that is skipped, and `?` makes one unreliable."""
    words = enumerate(labels.split())
    return [stage_message(NIGHT, epoch, **fields_of(word)) for epoch, word in words if word != "_"]


def sleep_events(stages):
    """A stage that is withdrawn is None."""
    events = (event for event in events_of(night_of(stages)) if not event.sensor)
    return [(e.epoch, e.stage if e.kind == "stage_changed" else e.kind) for e in events]


def after(before, stages):
    return [what for _, what in sleep_events(f"{before} {stages}")[len(sleep_events(before)) :]]


def test_a_night_gives_onset_stage_changes_and_waking():
    assert sleep_events("W W W N1 N2 N2 N2 R R R W W W") == [
        (2, "W"),
        (4, None),
        (5, "sleep_onset"),
        (6, "N2"),
        (8, None),
        (9, "R"),
        (11, None),
        (12, "waking"),
        (12, "W"),
    ]


@pytest.mark.parametrize(
    ("asleep", "typical", "woken"), [(0.1, True, True), (0.2, True, False), (0.1, False, False)]
)
def test_a_strap_alone_wakes_if_its_signal_is_typical_and_clear(asleep, typical, woken):
    unvouched = {"label": "W", "reliable": False, "asleep": asleep, "typical": typical}
    awake = [stage_message(NIGHT, epoch, "W", **unvouched) for epoch in (3, 4, 5)]
    kinds = [event.kind for event in events_of(night_of("N2 N2 N2") + awake)]
    assert ("waking" in kinds) == woken


def test_an_event_says_when_the_change_began_and_from_what():
    messages = night_of("W W W N2 N2 N2")
    _, withdrawal, _, change = events_of(messages)
    assert (withdrawal.previous, withdrawal.stage, withdrawal.label) == ("W", None, "N2")
    assert (change.stage, change.since, withdrawal.since) == ("N2", *[messages[3].start] * 2)
    assert change.id == "a/2026-03-01T23:00:00Z/5/stage_changed"


@given(st.sampled_from(STAGES), st.lists(st.sampled_from([*STAGES, "-", "_"]), max_size=9))
def test_single_odd_epochs_switch_nothing(usual, odd):
    settled = f"{usual} {usual} {usual} "
    assert sleep_events(settled + " ".join(f"{o} {usual}" for o in odd)) == sleep_events(settled)


@pytest.mark.parametrize("word", ["W?", "unsure", "light", "sleep", "R?", "-"])
def test_a_stage_that_the_label_no_longer_supports_is_withdrawn_and_nothing_else_is_said(word):
    assert after("N3 N3 N3", f"{word} " * 10) == [None]


def test_a_withdrawn_stage_must_last_again_to_return():
    assert after("N2 N2 N2 light light", "N2 N2") == []
    assert after("N2 N2 N2 light light", "N2 N2 N2") == ["N2"]


def test_sleep_can_begin_before_its_stage_is_known_but_not_on_a_weak_label():
    assert after("W W W", "light sleep NREM") == [None, "sleep_onset"]
    assert after("W W W", "sleep? " * 10) == [None]


def test_a_signal_that_looks_like_noise_does_not_fall_asleep():
    fields = {"label": "N3", "reliable": False, "typical": False}
    assert not events_of([stage_message(NIGHT, epoch, "N3", **fields) for epoch in range(9)])


def test_an_unsure_epoch_counts_for_nothing_and_a_contrary_one_ends_a_run():
    assert "waking" in after("N2 N2 N2", "W unsure W W")
    assert after("N2 N2 N2", "W sleep? W W") == [None]


def test_a_gap_is_no_waking_and_breaks_a_run():
    for stages in ("- - - -", "W W - W", "W W _ W"):
        assert after("N2 N2 N2", stages) == [None]


def test_what_was_said_long_before_a_restart_is_still_taken_back():
    messages = night_of("N3 N3 N3 " + "N3? " * 30 + "W W W")
    detector = EventDetector()
    for message in messages[-13:-3]:
        detector.update(message)
    detector.restore(events_of(messages[:-3]))
    events = [event for message in messages[-3:] for event in detector.update(message)]
    assert events == events_of(messages)[2:]


def test_each_pause_and_desaturation_is_an_event_with_its_start_and_length():
    pause = {"kind": "breathing_pause", "sensor": "flow", "duration_s": 12}
    fall = {"kind": "desaturation", "sensor": "SpO2", "fall_percent": 4, "lowest_percent": 91}
    episodes = [
        pause | {"start_s": 52},
        pause | {"start_s": 70},
        fall | {"start_s": 45, "duration_s": 30},
    ]
    events = events_of([stage_message(NIGHT, 2, "N2", episodes=episodes)])
    assert [((e.since - START).seconds, e.duration_s) for e in events] == [
        (52, 12),
        (70, 12),
        (45, 30),
    ]
    assert len({event.id for event in events}) == 3
    assert events[2].detail == "SpO2 fell by 4 points, to 91%"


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
