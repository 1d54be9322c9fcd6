"""LSL streams, from real outlets."""

import asyncio
import time

import numpy as np
import pytest

from hypnod.errors import HypnodError
from hypnod.sensors.signals import Sensor
from hypnod.sources import lsl_streams
from hypnod.sources.source import Wiring
from tests.support.feeding import listen, samples_in, sources_of
from tests.support.lsl import confined_lsl, described, outlet
from tests.support.processes import wait_until


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("hypnod.sources.source._FIRST_RETRY_S", 0.01)
    monkeypatch.setattr("hypnod.sources.lsl._LISTEN_S", 0.2)


def test_an_lsl_stream_is_awaited_converted_split_at_gaps_and_found_again():
    pylsl = confined_lsl()
    (source,) = sources_of({"type": "lsl", "name": "Ann's amp"}).pulled
    rows = np.column_stack([np.arange(200.0), np.ones(200), np.zeros(200)])
    rows[5, 0] = np.inf

    async def scene(heard, until):
        await until(lambda: source.trouble == "no LSL stream matches")
        for count in (200, 400):
            amp = outlet("Ann's amp", "EEG", 100, ["C4", "M1", "Chin"], "millivolts", source_id="")
            await until(amp.have_consumers)
            stamps_s = pylsl.local_clock() - 60 + np.arange(200) / 100
            stamps_s[150:] += 10
            amp.push_chunk(rows, list(stamps_s))
            await until(lambda count=count: len(samples_in(heard, "C4-M1")) == count)
            del amp

    began_s = time.time()
    heard = listen(source, scene)
    expected = np.where(np.arange(200) == 5, np.nan, 1000 * np.arange(-1, 199))
    np.testing.assert_array_equal(samples_in(heard, "C4-M1"), np.tile(expected, 2))
    blocks = [block for delivery in heard for block in delivery.blocks]
    assert {block.sensor for block in blocks} == {Sensor("C4-M1", "eeg", 100)}
    assert began_s < blocks[0].start_s + 60 < time.time()
    after_gap = next(block for block in blocks if block.samples[0] == 149_000)
    assert after_gap.start_s - blocks[0].start_s == pytest.approx(11.5, abs=0.3)


@pytest.mark.parametrize(
    ("rate_hz", "labels", "unit", "expected"),
    [
        (500, ["C4-M1", "LOC"], "uV", 1),
        (250, ["LOC", "C4-M1"], "uV", 2),
        (250, ["C4-M1", "LOC"], "mV", 1000),
    ],
)
def test_a_sender_that_returns_changed_is_read_by_its_new_description(
    rate_hz, labels, unit, expected
):
    name = f"returns-{rate_hz}-{labels[0]}-{unit}"
    (source,) = sources_of({"type": "lsl", "name": name}).pulled

    async def scene(heard, until):
        amp = outlet(name, "EEG", 250, ["C4-M1", "LOC"], "uV")
        await until(amp.have_consumers)
        amp.push_sample([7.0, 7.0])
        await until(lambda: heard)
        del amp
        amp = outlet(name, "EEG", rate_hz, labels, unit)
        await until(lambda: amp.push_sample([1.0, 2.0]) or heard[1:])

    heard = listen(source, scene)
    (block,) = (block for block in heard[1].blocks if block.sensor.name == "C4-M1")
    assert (block.sensor.rate_hz, block.samples[0]) == (rate_hz, expected)


def test_of_two_lsl_streams_that_match_neither_is_guessed_and_an_unlabelled_one_goes_by_type():
    amps = [outlet("twin", kind, 100, count=2, source_id=kind) for kind in ("EEG", "PPG")]
    (either,) = sources_of({"type": "lsl", "name": "twin"}).pulled
    (source,) = sources_of({"type": "lsl", "name": "twin", "stream_type": "eeg"}).pulled

    async def refuse(_, until):
        await until(lambda: "2 LSL streams match" in str(either.trouble))

    async def send(heard, until):
        await until(amps[0].have_consumers)
        amps[0].push_sample([1.0, 2.0])
        await until(lambda: heard)

    (delivery,) = listen(source, send)
    assert [(b.sensor.name, *b.samples) for b in delivery.blocks] == [("EEG 1", 1), ("EEG 2", 2)]
    either._resolver = source._resolver
    wait_until(lambda: sum(stream.name() == "twin" for stream in either._resolver.results()) == 2)
    listen(either, refuse)


def test_markers_go_on_when_their_outlet_returns_under_its_source_id():
    pylsl = confined_lsl()
    (source,) = sources_of({"type": "lsl", "name": "cues"}).pulled

    async def scene(heard, until):
        for count, text in enumerate(["tone é", "x" * 999], 1):
            cues = outlet("cues", "Markers", 0, count=1, form="string")
            await until(cues.have_consumers)
            cues.push_sample([text], pylsl.local_clock() - 100)
            await until(lambda count=count: len(heard) == count)
            del cues
            await asyncio.sleep(0.5)

    began_s = time.time()
    markers = [marker for delivery in listen(source, scene) for marker in delivery.markers]
    assert [(m.text, m.source) for m in markers] == [("tone é", "cues"), ("x" * 256, "cues")]
    assert began_s < markers[0].time_s + 100 < markers[1].time_s + 100 < time.time()


def test_rr_intervals_keep_their_time_while_the_outlet_is_away():
    pylsl = confined_lsl()
    (source,) = sources_of({"type": "lsl", "name": "RRinterval"}).pulled
    start_s, unix_s = pylsl.local_clock() - 100, time.time() - 100

    async def scene(heard, until):
        for first_s in 0, 40:
            strap = outlet("RRinterval", "ExciteOMeter", 0, count=1)
            await until(strap.have_consumers)
            for beat in range(1, 11):
                strap.push_sample([800], start_s + first_s + 0.8 * beat)
            due_s = unix_s + first_s + 7
            await until(lambda due_s=due_s: heard and heard[-1].blocks[0].start_s > due_s)
            del strap
            await asyncio.sleep(0.2)

    blocks = [delivery.blocks[0] for delivery in listen(source, scene)]
    assert {block.sensor for block in blocks} == {Sensor("RRinterval", "ecg", None)}
    beats_s = np.concatenate([block.start_s + block.samples[1:] for block in blocks]) - unix_s
    np.testing.assert_allclose(beats_s, 0.8 * np.r_[1:11, 51:61], atol=0.1)


def decoded(stream, rows, labels=None, **wiring):
    decoder = lsl_streams.decoder_of(stream, labels or {}, Wiring(**wiring))
    rows = np.array(rows, ndmin=2)
    return list(decoder.deliveries(rows, 1e9 + np.arange(rows.shape[1], dtype=float)))


def sensors_in(stream, labels=None, **wiring):
    """By name, each one's kind and the value that its channel's number becomes."""
    rows = np.arange(1.0, stream.channel_count() + 1)[:, None]
    blocks = decoded(stream, rows, labels, **wiring)[0].blocks
    return {block.sensor.name: (block.sensor.kind, block.samples[0]) for block in blocks}


@pytest.mark.parametrize("count", [3, 8, 13])
def test_the_user_is_asked_which_unlabelled_channel_is_which(count):
    stream = described("obci_eeg1", "EEG", 250, count=count)
    with pytest.raises(HypnodError, match=f"{count} unlabelled channels: say which is which"):
        sensors_in(stream)
    assert sensors_in(stream, {3: "C4-M1", 2: "ECG"}, units={"ecg": "uV"}) == {
        "C4-M1": ("eeg", 3),
        "ECG": ("ecg", 0.002),
    }
    assert sensors_in(stream, sensors={"2": "eeg"}) == {"2": ("eeg", 2)}
    assert sensors_in(stream, sensors={"EEG 3": "eeg"}) == {"EEG 3": ("eeg", 3)}
    with pytest.raises(HypnodError, match=f"numbered 1 to {count}"):
        sensors_in(stream, {14: "ECG"})


def test_a_bed_that_records_gets_the_other_channels_that_are_plugged_in():
    stream = described("amp", "EEG", 250, count=8)
    assert sensors_in(stream, {1: "C4-M1", 5: "Chin"}, record=True) == {
        "C4-M1": ("eeg", 1),
        "Chin": ("other", 5),
    }


def test_numbers_for_labels_are_no_better_than_none():
    stream = described("amp", "EEG", 250, [f"Ch{n}" for n in range(1, 14)])
    with pytest.raises(HypnodError, match="13 unlabelled channels"):
        sensors_in(stream)


@pytest.mark.parametrize(
    ("kind", "rate_hz", "labels", "expected"),
    [
        ("PPG", 64, [], {"PPG finger": ("ppg", 1)}),
        ("SpO2", 1, [], {"SpO2 finger": ("spo2", 1)}),
        ("EOG", 100, [], {"EOG finger": ("eog", 1)}),
        ("Oximetry", 75, ["SpO2", "Pulse", "Pleth"], {"SpO2": ("spo2", 1), "Pleth": ("ppg", 3)}),
        ("EEG", 250, ["AUX1", "C4-M1", "LOC"], {"C4-M1": ("eeg", 2), "LOC": ("eog", 3)}),
    ],
)
def test_every_kind_comes_by_its_label_or_its_streams_type(kind, rate_hz, labels, expected):
    stream = described("finger", kind, rate_hz, labels, count=len(labels) or 1)
    assert sensors_in(stream) == expected


@pytest.mark.parametrize(
    ("name", "kind", "labels", "rows"),
    [
        ("RR interval", "Markers", [], [1000, 0, 1250]),
        ("Polar", "IBI", [], [1, np.nan, 1.25]),
        ("Polar_RR", "ECG", ["value"], [1000, -1, 1250]),
        ("Polar", "Heart", ["HR", "rr_ms"], [[60, 60, 48], [1000, 0, 1250]]),
    ],
)
def test_rr_streams_are_known_by_their_usual_names_in_either_unit(name, kind, labels, rows):
    heard = decoded(described(name, kind, 0, labels, count=len(labels) or 1), rows)
    assert [list(delivery.blocks[0].samples) for delivery in heard] == [[0, 1], [0, 1.25]]


def test_a_heart_rate_is_never_taken_for_intervals():
    stream = described("HeartRate", "ECG", 0, count=1)
    with pytest.raises(HypnodError, match="no regular rate"):
        decoded(stream, [60])
    with pytest.raises(HypnodError, match="no RR intervals in s or ms"):
        decoded(stream, [60] * 40, {1: "RR"})


def test_numeric_markers_become_text_and_a_flood_is_cut_off(caplog):
    (delivery,) = decoded(described("codes", "Markers", 0, count=1), [7.0, 0.5, *[1] * 2000])
    assert [marker.text for marker in delivery.markers[:2]] == ["7", "0.5"]
    assert len(delivery.markers) == lsl_streams.MAX_MARKERS_A_MINUTE
    assert "markers beyond" in caplog.text
