"""One night in several files."""

from datetime import datetime, timedelta

import edfio
import numpy as np
import pytest

from hypnod.errors import HypnodError
from hypnod.formats.recordings import merged, open_recording
from tests.support.recordings import brainlike, channel, signals_of, wave, write_edf

START = datetime(2024, 3, 14, 23, 59)
EEG = wave(120, 100)
FIRST, SECOND = EEG[:6000], EEG[6000:]


@pytest.fixture(autouse=True)
def small_reads(monkeypatch):
    monkeypatch.setattr(merged, "READ_SAMPLES", 700)


@pytest.fixture
def part(tmp_path):
    def write(name, after_s, *channels, start=START, dated=True, **options):
        if after_s is not None:
            start += timedelta(seconds=after_s)
            recording = edfio.Recording(startdate=start.date() if dated else None)
            options |= {"recording": recording, "starttime": start.time()}
        return write_edf(tmp_path / f"{name}.edf", *channels, **options)

    return write


def assert_same(ours, expected):
    np.testing.assert_allclose(ours, expected, atol=0.02)


@pytest.mark.parametrize("dated", [True, False])
def test_parts_are_placed_by_their_clock_whatever_their_order_and_unit(part, dated):
    lights_on = [edfio.EdfAnnotation(50, None, "Lights on")]
    late = part(
        "b", 85, channel("EEG", SECOND / 1000, unit="mV"), dated=dated, annotations=lights_on
    )
    recording = open_recording([late, part("a", 0, channel("EEG", FIRST), dated=dated)])
    assert (recording.name, recording.start.time()) == ("a", START.time())
    assert recording.start.year == (2024 if dated else 1985)
    assert "25 s were not recorded" in recording.notes[0]
    assert recording.lights == (None, 135)
    expected = np.r_[FIRST, np.full(2500, np.nan), SECOND]
    assert_same(signals_of(recording)["EEG"], expected)
    expected[:10_050] = np.nan
    assert_same(signals_of(recording, start_s=100.5)["EEG"], expected)


def test_a_derivation_is_built_from_a_file_for_each_electrode(part):
    c4, m1 = part("c4", 0, channel("C4", FIRST)), part("m1", 2, channel("M1", SECOND))
    signals = signals_of(open_recording([c4, m1, part("flow", 0, channel("Flow", rate_hz=10))]))
    assert list(signals) == ["C4-M1", "Flow"]
    gap = np.full(200, np.nan)
    assert_same(signals["C4-M1"], np.r_[gap, FIRST[200:] - SECOND[:-200], gap])


def test_a_label_that_different_devices_share_is_two_channels(part):
    one = part("a", 0, channel("EEG", FIRST), channel("ECG"))
    other = part("b", 0, channel("EEG", SECOND))
    signals = signals_of(open_recording([one, other]))
    assert_same([signals["EEG"], signals["EEG (2)"]], [FIRST, SECOND])


def test_a_slight_overlap_keeps_the_earlier_samples(part):
    paths = [part("a", 0, channel("EEG", FIRST)), part("b", 59, channel("EEG", SECOND))]
    assert_same(signals_of(open_recording(paths))["EEG"], np.r_[FIRST, SECOND[100:]])


def test_files_without_a_clock_follow_in_the_order_given(part):
    paths = [part("z", None, channel("EEG", FIRST)), part("a", None, channel("EEG", SECOND))]
    recording = open_recording(paths)
    assert_same(signals_of(recording)["EEG"], EEG)
    assert "in the order given" in recording.notes[0]


def test_beats_join_a_waveform(part, tmp_path):
    rows = [f"{START + timedelta(seconds=10 + n):%FT%T};1000" for n in range(1, 40)]
    (strap := tmp_path / "strap.txt").write_text("\n".join(["Timestamp;RR-interval", *rows, ""]))
    recording = open_recording([strap, part("a", 0, channel("EEG", FIRST))])
    beats_s = np.concatenate([b.start_s + b.samples for b in recording.blocks(use=["ecg"])])
    np.testing.assert_allclose(beats_s, np.arange(10, 50))


@pytest.mark.parametrize(
    ("start", "after_s", "duration_s"),
    [(datetime(2024, 3, 31, 1, 59), 3660, 120), (datetime(2024, 10, 27, 1, 59), 3660, 7320)],
)
def test_the_change_of_the_clocks_is_allowed_for(part, in_berlin, start, after_s, duration_s):
    paths = [part(f"at-{s}", s, channel("EEG", FIRST), start=start) for s in (0, after_s)]
    assert open_recording(paths).duration_s == duration_s


@pytest.mark.parametrize(
    ("after_s", "message"),
    [
        (20, "a.edf and b.edf hold the same channels for the same 40 s"),
        (86_400, "b.edf begins 24 hours after a.edf ends"),
        (None, "b.edf gives no start time"),
    ],
)
def test_files_that_are_not_one_night_are_refused(part, after_s, message):
    with pytest.raises(HypnodError, match=message):
        open_recording([part("a", 0, channel("EEG")), part("b", after_s, channel("EEG"))])


def test_inspect_joins_only_when_asked(run, part):
    paths = [part(f"at-{s}", s, channel("EEG", brainlike(60))) for s in (0, 120)]
    code, _, errors = run("inspect", *paths)
    assert code and "add --join" in errors[0]
    out = run("inspect", "--join", *paths).out
    assert "0:03:00 long, from 2024-03-14 23:59:00, 6 epochs" in out
    assert "67% ok" in out
