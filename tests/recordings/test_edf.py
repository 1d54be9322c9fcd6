import datetime
import tracemalloc
from contextlib import suppress

import edfio
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hypnod.errors import HypnodError
from hypnod.formats.recordings import edf as edf_module
from hypnod.formats.recordings import open_recording
from tests.support.recordings import channel, patch, signals_of, wave, write_edf

RECORDS, RECORD_LENGTH, CHANNELS = 236, 244, 252
EEG = wave(60, 100)


@pytest.fixture(autouse=True)
def small_reads(monkeypatch):
    monkeypatch.setattr(edf_module, "READ_SAMPLES", 1000)


def plain(path, **options):
    return write_edf(path, channel("EEG", EEG), channel("Flow", rate_hz=10), **options)


def stamped(path, onsets, kind=b"EDF+D"):
    """Records of 10 s, with these onsets."""
    note = edfio.EdfAnnotation(0, None, "room for longer stamps")
    plain(path, data_record_duration=10, annotations=[note], starttime=datetime.time(23))
    patch(path, b"EDF+C", kind)
    size = (path.stat().st_size - 1024) // 6
    for record, onset in enumerate(onsets):
        stamp = b"" if onset is None else f"+{onset}\x14\x14".encode()
        patch(path, 1024 + record * size + 2200, stamp.ljust(size - 2200, b"\0"))
    return path


@pytest.mark.parametrize("bdf", [False, True])
@pytest.mark.parametrize("record_s", [0.2, 1, 7, 70])
def test_values_and_rates_are_edfios(tmp_path, bdf, record_s):
    channels = [
        channel("EEG", wave(70, 125) / 1000, rate_hz=125, unit="mV", limit=0.1, bdf=bdf),
        channel("ECG", wave(70, 250), rate_hz=250, bdf=bdf),
        channel("Thor", wave(70, 10), rate_hz=10, unit="", bdf=bdf),
    ]
    path = write_edf(tmp_path / "a.REC", *channels, data_record_duration=record_s, annotations=[])
    recording = open_recording(path)
    assert (recording.duration_s, recording.notes) == (70, ())
    assert [sensor.rate_hz for sensor in recording.sensors] == [125, 250, 10]
    assert recording.sensors[0].rails == (-100, 100)
    for signal, factor in zip(channels, (1000, 0.001, 1), strict=True):
        np.testing.assert_allclose(signals_of(recording)[signal.label], signal.data * factor)


@pytest.fixture(scope="module")
def gapped(tmp_path_factory):
    return stamped(tmp_path_factory.mktemp("edf") / "a.edf", [0, 10, 55, 65, 75, 100])


@given(chunk_s=st.floats(0.3, 200), start_s=st.integers(0, 1200))
def test_blocks_give_each_sample_once_and_in_order(gapped, chunk_s, start_s):
    recording = open_recording(gapped)
    expected = signals_of(recording)["EEG"]
    expected[: start_s * 10] = np.nan
    options = {"chunk_s": chunk_s, "start_s": start_s / 10, "use": ["eeg"]}
    np.testing.assert_array_equal(signals_of(recording, **options)["EEG"], expected)
    blocks = list(recording.blocks(**options))
    assert sum(len(block.samples) for block in blocks) == np.isfinite(expected).sum()
    assert all(len(block.samples) <= chunk_s * 100 + 1 for block in blocks)
    assert blocks == sorted(blocks, key=lambda block: block.start_s)


@pytest.mark.parametrize("kind", [b"EDF+D", b"EDF+C"])
def test_gaps_stay_gaps(tmp_path, kind):
    recording = open_recording(
        stamped(tmp_path / "a.edf", [0.5, 10.5, 55.5, 65.5, 75.5, 100.5], kind)
    )
    gap = np.full(100, np.nan)
    expected = np.r_[EEG[:2000], np.tile(gap, 35), EEG[2000:5000], np.tile(gap, 15), EEG[5000:]]
    np.testing.assert_allclose(signals_of(recording)["EEG"], expected, atol=0.01)
    assert recording.start.time() == datetime.time(23, 0, 0, 500_000)
    assert "50 s were not recorded" in recording.notes[0]


@pytest.mark.parametrize(
    ("onsets", "message"),
    [
        ([0, 10, 50, 20, 60, 70], "out of order"),
        ([0, 10, 10**9, 60, 70, 80], "out of order"),
        ([0, 0, 0, 0, 0, 0], "out of order"),
        ([0, None, 20, 30, 40, 50], "record 2 has no time stamp"),
        ([0, 10, 20, 30, 40, 10**12], "days of signal"),
    ],
)
def test_stamps_that_cannot_be_true_are_refused(tmp_path, onsets, message):
    with pytest.raises(HypnodError, match=message):
        list(open_recording(stamped(tmp_path / "a.edf", onsets)).blocks())


@pytest.mark.parametrize("kind", [b"EDF+C", b"EDF+D"])
@pytest.mark.parametrize("gap_s", [0, 20])
def test_stamps_of_arrival_are_no_gaps_and_hide_none(tmp_path, kind, gap_s):
    note = edfio.EdfAnnotation(0, None, "room for longer stamps")
    path = write_edf(tmp_path / "a.edf", channel("EEG", EEG), annotations=[note])
    patch(path, b"EDF+C", kind)
    size = (path.stat().st_size - 768) // 60
    for record in range(60):
        onset = record - (record % 4 == 2) + (record == 59) + gap_s * (record >= 30)
        patch(
            path, 768 + record * size + 200, f"+{onset}\x14\x14".encode().ljust(size - 200, b"\0")
        )
    recording = open_recording(path)
    expected = np.r_[EEG[:3000], np.full(100 * gap_s, np.nan), EEG[3000:]]
    np.testing.assert_allclose(signals_of(recording)["EEG"], expected, atol=0.01)
    assert "placed by counting" in recording.notes[0]


def test_records_left_blank_by_a_crash_end_the_recording(tmp_path):
    recording = open_recording(stamped(tmp_path / "a.edf", [0, 10, 20, 30, None, None]))
    assert recording.duration_s == 40
    assert "cut short" in recording.notes[0]


@pytest.mark.parametrize(
    ("claim", "note"), [(b"60", "cut short"), (b"-1", "being written"), (b"5 ", "being written")]
)
def test_an_unfinished_file_is_read_as_far_as_it_goes(tmp_path, claim, note):
    path = plain(tmp_path / "a.edf")
    patch(path, RECORDS, claim)
    whole = path.read_bytes()
    path.write_bytes(whole[: 768 + 41 * 220 + 7])
    early = open_recording(path)
    assert early.duration_s == 41
    assert note in early.notes[0]
    path.write_bytes(whole)
    blocks = [*early.blocks(use=["eeg"]), *open_recording(path).blocks(start_s=41, use=["eeg"])]
    np.testing.assert_allclose(np.concatenate([b.samples for b in blocks]), EEG, atol=0.01)


def test_a_header_with_decimal_commas_and_nul_padding(tmp_path):
    path = write_edf(tmp_path / "a.edf", channel("EEG", EEG, limit=62.5), data_record_duration=0.5)
    raw = path.read_bytes()
    header = raw[:512].replace(b"62.5", b"62,5").replace(b"0.5 ", b"0,5 ").replace(b"  ", b"\0\0")
    path.write_bytes(header + raw[512:])
    np.testing.assert_allclose(signals_of(open_recording(path))["EEG"], EEG, atol=0.01)


def test_whole_numbers_may_be_written_with_a_point(tmp_path):
    path = write_edf(tmp_path / "a.edf", channel("EEG", EEG))
    for at, content in ((RECORDS, b"60.0"), (256 + 120, b"-32768.032767.0"), (256 + 216, b"100.")):
        patch(path, at, content)
    np.testing.assert_allclose(signals_of(open_recording(path))["EEG"], EEG, atol=0.01)


def test_a_negative_gain_keeps_its_sign(tmp_path):
    path = write_edf(tmp_path / "a.edf", channel("EEG", EEG, limit=50))
    patch(path, 256 + 104, b"50      -50     ")
    recording = open_recording(path)
    assert recording.sensors[0].rails == (-50, 50)
    np.testing.assert_allclose(signals_of(recording)["EEG"], -EEG, atol=0.01)


def test_a_channel_without_calibration_is_not_taken_for_microvolts(tmp_path):
    path = plain(tmp_path / "a.edf")
    patch(path, 256 + 2 * 104, b"0       " * 4)
    recording = open_recording(path)
    assert [sensor.name for sensor in recording.sensors] == ["Flow"]
    assert "uncalibrated" in recording.notes[0]


@pytest.mark.parametrize(
    ("field", "stamp", "start"),
    [
        (b"Startdate 02-MAR-2090", b"01.01.8522.30.05", datetime.datetime(2090, 3, 2, 22, 30, 5)),
        (b"Startdate X", b"01.01.8522.30.05", datetime.datetime(1985, 1, 1, 22, 30, 5)),
        (b"free text", b"02.03.2122:30:05", datetime.datetime(2021, 3, 2, 22, 30, 5)),
        (b"free text", b"00.00.0022.30.05", datetime.datetime(1985, 1, 1, 22, 30, 5)),
        (b"free text", b"02.03.21        ", None),
    ],
)
def test_start(tmp_path, field, stamp, start):
    path = plain(tmp_path / "a.edf")
    patch(path, 88, (field + b" X X X").ljust(80) + stamp)
    assert open_recording(path).start == start


@pytest.mark.parametrize(
    ("stamp", "start", "note"),
    [
        (b"14.03.2423.30.75", datetime.datetime(2024, 3, 14, 23, 31, 15), "taken as 23:31:15"),
        (b"14.03.2424.00.00", datetime.datetime(2024, 3, 15), "taken as 00:00:00"),
        (b"14.03.2499.99.99", None, "without a start time"),
        (b"14.03.2423.30   ", None, "without a start time"),
        (b"31.02.2423.30.00", datetime.datetime(1985, 1, 1, 23, 30), "without a date"),
    ],
)
def test_a_bad_start_is_noted(tmp_path, stamp, start, note):
    patch(path := plain(tmp_path / "a.edf"), 168, stamp)
    recording = open_recording(path)
    assert recording.start == start
    assert note in recording.notes[0]


@pytest.mark.parametrize(
    ("at", "content", "message"),
    [
        (RECORDS, b"99999999", "days of signal; the limit is 31"),
        (RECORD_LENGTH, b"1e9", "days of signal"),
        (RECORD_LENGTH, b"1e-9", "Hz; the limit"),
        (RECORD_LENGTH, b"0", "a length of 0 s"),
        (CHANNELS, b"9999", "9999 channels; the limit is 1024"),
        (CHANNELS, b"900", "cut short inside its header"),
        (256 + 2 * 216, b"99999999" * 2, "MB in a data record"),
        (256 + 2 * 216, b"-5      ", "no valid number of samples"),
        (0, b"<html>" * 50, "not an EDF or BDF file"),
    ],
)
def test_an_impossible_header_is_refused(tmp_path, at, content, message):
    path = plain(tmp_path / "a.edf")
    patch(path, at, content)
    with pytest.raises(HypnodError, match=rf"a\.edf: .*{message}"):
        open_recording(path)


@settings(max_examples=200)
@given(
    at=st.sampled_from([*range(168, 256, 4), *range(256 + 3 * 96, 256 + 3 * 136, 8), 904, 920]),
    content=st.sampled_from([b"nan ", b"inf ", b"-1", b"0   ", b"    ", b"1e308"]) | st.binary(),
)
def test_a_damaged_header_is_read_or_refused(gapped, at, content):
    path = gapped.with_name("damaged.edf")
    path.write_bytes(gapped.read_bytes())
    patch(path, at, content)
    with suppress(HypnodError):
        assert all(np.isfinite(block.start_s) for block in open_recording(path).blocks(3600))


@pytest.mark.parametrize(("bdf", "record_s"), [(False, 1), (True, 1), (False, 3600)])
def test_memory_does_not_grow_with_the_recording(tmp_path, bdf, record_s):
    eeg = channel("EEG", wave(3600, 256), rate_hz=256, bdf=bdf)
    path = write_edf(tmp_path / "a.edf", eeg, data_record_duration=record_s)
    open_recording(path)  # The first opening imports a library.
    tracemalloc.start()
    count = sum(len(block.samples) for block in open_recording(path).blocks())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 3600 * 256
    assert peak < path.stat().st_size / 10


@pytest.mark.parametrize("bdf", [False, True])
@pytest.mark.parametrize("version", [b"1       ", b"0\xa0      ", b" " * 8])
def test_a_wrong_version_field_costs_nothing(tmp_path, version, bdf):
    path = write_edf(tmp_path / "a.edf", channel("EEG", EEG, bdf=bdf))
    patch(path, 0, version)
    recording = open_recording(str(path))
    np.testing.assert_allclose(signals_of(recording)["EEG"], EEG, atol=0.01)
    assert "version field" in recording.notes[0]
