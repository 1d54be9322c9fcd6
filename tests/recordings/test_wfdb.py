import datetime

import numpy as np
import pytest
import wfdb

from hypnod.errors import HypnodError
from hypnod.formats.recordings import open_recording
from hypnod.formats.recordings import wfdb as wfdb_module
from tests.support.recordings import signals_of, wave
from tests.support.wfdb_files import write_annotations

DIGITAL = wave(60, 100, size=1000).astype(np.int16)


@pytest.fixture(autouse=True)
def small_reads(monkeypatch):
    monkeypatch.setattr(wfdb_module, "READ_SAMPLES", 701)


def record(folder, *lines, name="r", digital=DIGITAL):
    digital.tofile(folder / f"{name}.dat")
    path = folder / f"{name}.hea"
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def eeg_of(path):
    return signals_of(open_recording(path))["EEG"]


@pytest.mark.parametrize("name", ["r.hea", "r", "r.dat"])
def test_a_record_is_named_with_or_without_an_extension(tmp_path, name):
    folder = tmp_path / "ward [2] *"
    folder.mkdir()
    record(folder, "r 1 100 6000 23:00:00 02/03/2021", "r.dat 16 -10(5)/uV 12 0 0 0 0 EEG")
    recording = open_recording(folder / name)
    assert (recording.name, recording.start) == ("r", datetime.datetime(2021, 3, 2, 23))
    assert recording.sensors[0].rails == (-204.2, 205.3)
    np.testing.assert_allclose(signals_of(recording)["EEG"], (DIGITAL - 5) / -10)


@pytest.mark.parametrize(("gain", "microvolts"), [("1/µV", 1), ("1/V", 1e6), ("4", 250)])
def test_units_with_wfdbs_default_of_millivolts(tmp_path, gain, microvolts):
    path = record(tmp_path, "r 1 100", f"r.dat 16 {gain} 16 0 0 0 0 EEG")
    np.testing.assert_allclose(eeg_of(path), DIGITAL * float(microvolts))


@pytest.mark.parametrize("date", ["", "0/0/0", "2/3/89"])
def test_a_time_without_a_whole_date_is_kept(tmp_path, date):
    path = record(tmp_path, f"r 1 100 6000 23:00:00 {date}", "r.dat 16 1/uV 16 0 0 0 0 EEG")
    assert open_recording(path).start.time() == datetime.time(23)


def test_a_unit_in_latin_1_is_not_taken_for_volts(tmp_path):
    path = record(tmp_path)
    path.write_text("r 1 100\r\nr.dat 16 1/µV 16 0 0 0 0 EEG\r\n", encoding="latin-1")
    np.testing.assert_allclose(eeg_of(path), DIGITAL)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_header_saved_by_an_editor_and_of_unknown_length(tmp_path, encoding):
    path = record(tmp_path)
    path.write_text("r\t1 100 0\r\nr.dat 16 1/µV 16 0 0 0 0 EEG\r\n\x1a", encoding=encoding)
    np.testing.assert_allclose(eeg_of(path), DIGITAL)


@pytest.mark.parametrize("lost_bytes", [3, 4, 6, 8])
def test_beats_that_are_cut_short_are_read_as_far_as_they_go(tmp_path, lost_bytes):
    path = record(tmp_path, "r 1 100 9000", "absent.dat 16 1/mV 16 0 0 0 0 ECG")
    beats = tmp_path / "r.ecg"
    write_annotations(beats, [50, 150, 8000], symbols=["N"] * 3)
    beats.write_bytes(beats.read_bytes()[:-lost_bytes])
    recording = open_recording(path)
    assert "r.ecg is cut short" in recording.notes[-1]
    assert [beat for block in recording.blocks() for beat in block.samples] == [0.5, 1.5]


def test_each_signal_keeps_its_rate_and_skew(tmp_path):
    lines = "r 2 25 1200", "r.dat 16x4 1/uV 16 0 0 0 0 EEG", "r.dat 16:2 1/l 16 0 0 0 0 Resp"
    recording = open_recording(record(tmp_path, *lines))
    assert [sensor.rate_hz for sensor in recording.sensors] == [100, 25]
    frames = DIGITAL.reshape(-1, 5)
    signals = signals_of(recording)
    np.testing.assert_array_equal(signals["EEG"], frames[:, :4].ravel())
    np.testing.assert_array_equal(signals["Resp"], np.r_[frames[2:, 4], np.nan, np.nan])


@pytest.mark.parametrize("start_s", [0, 31])
def test_differences_add_up_across_reads(tmp_path, start_s):
    steps = wave(60, 100, size=100).astype(np.int8)
    path = record(tmp_path, "r 1 100 6000", "r.dat 8 1/uV 16 0 7 0 0 EEG", digital=steps)
    blocks = open_recording(path).blocks(start_s=start_s)
    expected = 7 + steps.cumsum()[100 * start_s :]
    np.testing.assert_array_equal(np.concatenate([b.samples for b in blocks]), expected)


def test_segments_join_by_name_with_their_own_gains_and_gaps(tmp_path):
    record(tmp_path, "l 2 100 0", "~ 0 1/mV 16 0 0 0 0 II", "~ 0 1/uV 16 0 0 0 0 EEG", name="l")
    record(tmp_path, "a 1 100 6000", "a.dat 16 2/uV 16 0 0 0 0 EEG", name="a")
    lines = "b 2 100 3000", "b.dat 16 500/mV 16 0 0 0 0 EEG", "b.dat 16 1/mV 16 0 0 0 0 II"
    record(tmp_path, *lines, name="b")
    path = record(tmp_path, "r/5 2 100 10500", "l 0", "a 6000", "~ 1000", "lost 500", "b 3000")
    recording = open_recording(path)
    signals, gap = signals_of(recording), np.full(1500, np.nan)
    np.testing.assert_allclose(signals["EEG"], np.r_[DIGITAL / 2, gap, DIGITAL[::2] * 2])
    np.testing.assert_allclose(signals["II"], np.r_[np.tile(gap, 5), DIGITAL[1::2]])
    assert recording.notes == ("read without the missing file lost.hea",)


def test_a_record_that_ends_in_a_gap_keeps_its_length(tmp_path):
    record(tmp_path, "a 1 100 6000", "a.dat 16 2/uV 16 0 0 0 0 EEG", name="a")
    assert open_recording(record(tmp_path, "r/2 1 100 9000", "a 6000", "~ 3000")).duration_s == 90


@pytest.mark.parametrize("fmt", ["16", "212", "516"])
def test_a_file_cut_short_is_read_as_far_as_it_goes(tmp_path, fmt):
    digital = np.tile(DIGITAL, 5)
    signal = {"channel_names": ["EEG"], "units": ["uV"], "adc_gain": [1], "baseline": [0]}
    storage = {"kind": "digital", "formats": fmt, "missing": "none"}
    wfdb.write_signals(tmp_path / "r", digital[:, None], fs=100, **signal, **storage)
    raw = (tmp_path / "r.dat").read_bytes()
    (tmp_path / "r.dat").write_bytes(raw[: len(raw) * 2 // 3 + 1])
    recording = open_recording(tmp_path / "r")
    assert 150 < recording.duration_s < 201
    assert "r.dat is cut short" in recording.notes[0]
    eeg = signals_of(recording)["EEG"]
    np.testing.assert_array_equal(eeg, digital[: len(eeg)])


def test_a_header_with_beats_and_no_signal_file_is_a_beat_sensor(tmp_path):
    path = record(tmp_path, "r 1 100 9000", "absent.dat 16 1/mV 16 0 0 0 0 ECG")
    with pytest.raises(HypnodError, match=r"without the missing file absent\.dat"):
        open_recording(path)
    marks = np.array([50, 60, 3000, 3100])
    write_annotations(tmp_path / "r.ecg", marks, symbols=["N", "~", "V", "N"])
    recording = open_recording(path)
    assert [(s.kind, s.rate_hz) for s in recording.sensors] == [("ecg", None)]
    blocks = [(block.start_s, list(block.samples)) for block in recording.blocks()]
    assert blocks == [(0, [0.5]), (30, [0, 1]), (60, [])]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["r 1 100 99999999999999", "r.dat 16"], "days of signal"),
        (["r/1 1 100", "~ 99999999999999"], "days of signal"),
        (["r 99999999 100 6000", "r.dat 16"], "channels; the limit"),
        (["r 1 100 6000", "r.dat 16x99999999"], "Hz; the limit"),
        (["r 1 100 6000", "r.dat 16:9999999999"], "s of skew"),
        (["r 1 0 6000", "r.dat 16"], "frequency must be greater than zero"),
        (["r 2 100 6000", "r.dat 16"], "claims 2 signals and lists 1"),
        (["r 1 100 6000", "r.dat 17"], "format 17"),
        (["r/1 1 100 6000", "r 6000"], "has segments itself"),
        (["r 0 100"], "holds no signals"),
        (["Dear colleague,", "here is the file"], "not a recording"),
        (["#" * 2_000_000], "over the limit of 1 MB"),
    ],
)
def test_an_impossible_header_is_refused(tmp_path, lines, message):
    with pytest.raises(HypnodError, match=rf"r\.hea: .*{message}"):
        open_recording(record(tmp_path, *lines))


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("2006", None),
        ("06", None),
        ("01/02/2006", None),
        ("25:61:00 01/02/2006", None),
        ("23:00:00 31/02/2006", datetime.datetime(1985, 1, 1, 23)),
    ],
)
def test_a_bad_date_costs_no_signal_and_invents_no_start(run, tmp_path, text, start):
    path = record(tmp_path, f"r 1 100 6000 {text}", "r.dat 16 1/uV 16 0 0 0 0 EEG")
    recording = open_recording(path)
    assert (recording.start, recording.duration_s) == (start, 60)
    assert recording.notes[0].startswith("read without a")
    assert "1985" not in run("inspect", path).out


@pytest.mark.parametrize("unit", ["pm", "NU"])
def test_a_monitors_breathing_rate_is_no_waveform(tmp_path, unit):
    lines = "r 2 1 600", f"r.dat 16 1/{unit} 16 0 0 0 0 RESP", "r.dat 16 1/% 16 0 0 0 0 SpO2"
    numerics = np.c_[np.resize([14, 15, 0, 17], 600), np.full(600, 96)].astype(np.int16)
    with pytest.raises(HypnodError, match=r"no usable signal.*SpO2 alone gives no stages"):
        open_recording(record(tmp_path, *lines, digital=numerics))
    numerics[:, 0] = np.resize([-40, 5, 45, 3], 600)
    slow_wave = record(tmp_path, *(x.replace("/pm", "/NU") for x in lines), digital=numerics)
    assert open_recording(slow_wave).sensors[0].kind == "resp"
