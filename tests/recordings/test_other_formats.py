"""Recordings that are neither EDF nor WFDB."""

import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

from hypnod.errors import HypnodError
from hypnod.formats.recordings import open_raw, open_recording
from hypnod.formats.tables import body
from hypnod.training.data.datasets import find_scored
from tests.support.recordings import patch, signals_of, wave

START = datetime(2024, 3, 14, 23, 59, 30)
EEG = np.array([wave(60, 100, seed) for seed in (0, 1)]).round(1)
RR_MS = np.random.default_rng(0).integers(800, 1100, 100)


@pytest.fixture(scope="module")
def mne():
    return pytest.importorskip("mne")


def raw_of(mne, names=("C3", "C4"), types="eeg"):
    raw = mne.io.RawArray(
        np.resize(EEG, (len(names), 6000)) / 1e6,
        mne.create_info([*names], 100, types),
        verbose="error",
    )
    return raw.set_meas_date(START.replace(tzinfo=UTC))


def brainvision(folder, _):
    (EEG.T * 10).round().astype("<i2").tofile(folder / "a.eeg")
    common = "[Common Infos]\nCodepage=UTF-8\nDataFile=a.eeg\n"
    (folder / "a.vmrk").write_text(
        f"Brain Vision Data Exchange Marker File, Version 1.0\n{common}"
        f"[Marker Infos]\nMk1=New Segment,,1,1,0,{START:%Y%m%d%H%M%S}000000\n"
    )
    (folder / "a.vhdr").write_text(
        f"Brain Vision Data Exchange Header File Version 1.0\n{common}MarkerFile=a.vmrk\n"
        "DataFormat=BINARY\nDataOrientation=MULTIPLEXED\nNumberOfChannels=2\n"
        "SamplingInterval=10000\n[Binary Infos]\nBinaryFormat=INT_16\n"
        "[Channel Infos]\nCh1=C3,,0.1,µV\nCh2=C4,,0.1,µV\n"
    )
    return folder / "a.vhdr"


def fif(folder, mne):
    raw_of(mne).save(folder / "a_raw.fif", verbose="error")
    return folder / "a_raw.fif"


def eeglab(folder, _):
    labels = np.rec.fromarrays([["C3", "C4"]], names=["labels"])
    fields = {"nbchan": 2.0, "pnts": 6000.0, "trials": 1.0, "srate": 100.0, "xmin": 0.0}
    savemat(folder / "a.set", {**fields, "data": EEG, "chanlocs": labels, "event": []})
    return folder / "a.set"


@pytest.mark.parametrize(
    ("write", "name", "start"),
    [(brainvision, "BrainVision", START), (fif, "FIF", START), (eeglab, "EEGLAB", None)],
)
def test_mnes_formats_are_read_and_found_with_their_scoring(tmp_path, mne, write, name, start):
    recording = open_recording(write(tmp_path, mne))
    assert (recording.format, recording.start, recording.duration_s) == (name, start, 60)
    np.testing.assert_allclose([signals_of(recording)[x] for x in ("C3", "C4")], EEG, atol=1e-3)
    (tmp_path / "a.txt").write_text("W\nN1\n")
    assert [each.labels for each in find_scored([str(tmp_path)])] == [("W", "N1")]


def test_without_mne_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mne.io", None)
    with pytest.raises(HypnodError, match=r"BrainVision needs the mne extra: .*pip install"):
        open_recording(brainvision(tmp_path, None))


def test_a_raws_types_bad_channels_and_crop_count(mne):
    raw = raw_of(mne, ["C3", "C4", "X1", "O1"], ["eeg", "eeg", "ecg", "emg"]).crop(10)
    raw.info["bads"] = ["C4"]
    recording = open_raw(raw)
    assert [(s.name, s.kind) for s in recording.sensors] == [("C3", "eeg"), ("X1", "ecg")]
    assert recording.start == START + timedelta(seconds=10)
    np.testing.assert_allclose(signals_of(recording)["C3"], EEG[0, 1000:])


def muse(rate_hz=256, lost_s=0):
    """A minute in packets of 12 samples, some of them late. A loss comes after 20 s."""
    lines = ["TimeStamp,Delta_TP9,RAW_TP9,RAW_AF7,RAW_AF8,RAW_TP10,AUX_RIGHT,Battery,Elements"]
    lines.append(f"{START}.000,,,,,,,,/muse/event/connected Muse-0000")
    for n in range(60 * rate_hz):
        at_s = (n - n % 12 * (rate_hz > 12)) / rate_hz + lost_s * (n >= 20 * rate_hz)
        stamp = START + timedelta(seconds=max(at_s, 8) if at_s > 5 else at_s)
        lines.append(f"{stamp:%F %T.%f}"[:-3] + f",0,800,{n % 1000},801,802,0,80")
    return "\n".join([*lines, ""])


@pytest.mark.parametrize("rate_hz", [220, 256])
def test_mind_monitor_keeps_its_rate_through_late_packets_and_a_gap(tmp_path, monkeypatch, rate_hz):
    monkeypatch.setattr(body, "READ_CHARACTERS", 50_000)
    (tmp_path / "a.csv").write_text(muse(rate_hz, lost_s=15))
    recording = open_recording(tmp_path / "a.csv")
    assert {(s.kind, s.rate_hz) for s in recording.sensors} == {("eeg", rate_hz)}
    assert (recording.start, len(recording.sensors)) == (START, 4)
    assert recording.duration_s == pytest.approx(75, abs=0.05)
    samples = signals_of(recording)["AF7"]
    np.testing.assert_array_equal(samples[np.isfinite(samples)], np.arange(60 * rate_hz) % 1000)
    assert np.isnan(samples[21 * rate_hz : 34 * rate_hz]).all()
    late = signals_of(recording, start_s=50)["AF7"]
    np.testing.assert_array_equal(late[51 * rate_hz :], samples[51 * rate_hz :])


def test_mind_monitor_saved_again_with_semicolons_and_decimal_commas(tmp_path):
    (tmp_path / "a.csv").write_text(
        muse().replace(",801,802,0,", ",801.5,802,0,").replace(",", ";").replace(".", ",")
    )
    recording = open_recording(tmp_path / "a.csv")
    assert (recording.start, round(recording.duration_s)) == (START, 60)
    assert set(signals_of(recording)["AF8"]) == {801.5}


def test_mind_monitors_row_a_second_names_the_setting(tmp_path):
    (tmp_path / "a.csv").write_text(muse(rate_hz=1))
    with pytest.raises(HypnodError, match="Recording Interval to Constant"):
        open_recording(tmp_path / "a.csv")


def polar(form, kept=slice(None)):
    ends = [START + timedelta(milliseconds=int(ms)) for ms in RR_MS.cumsum()]
    rows = np.array([f"{end:{form}};{ms}" for end, ms in zip(ends, RR_MS, strict=True)])
    return "\n".join(["Phone timestamp;RR-interval [ms]", *rows[kept], ""])


def beats_of(path):
    return np.concatenate([b.start_s + b.samples for b in open_recording(path).blocks()])


@pytest.mark.parametrize(
    ("text", "start"),
    [
        (polar("%T.%f"), START.replace(1985, 1, 1)),
        (polar("%FT%T.%f"), START),
        ("\n".join(map(str, RR_MS)), None),
    ],
)
def test_polars_intervals_are_beats(tmp_path, text, start):
    (path := tmp_path / "a.txt").write_text(text)
    assert open_recording(path).start == start
    np.testing.assert_allclose(beats_of(path)[1:99], RR_MS.cumsum()[:98] / 1000)


def test_beats_after_a_lost_connection_keep_their_time(tmp_path):
    kept = np.r_[:40, 60:100]
    (path := tmp_path / "a.txt").write_text(polar("%T.%f", kept))
    np.testing.assert_allclose(beats_of(path)[1:80], RR_MS.cumsum()[kept[:79]] / 1000)


@pytest.fixture(scope="module")
def whole(tmp_path_factory, mne):
    folder = tmp_path_factory.mktemp("mangled")
    (folder / "muse.csv").write_text(muse()[:30_000])
    (folder / "polar.txt").write_text(polar("%FT%T.%f"))
    (folder / "r.hea").write_text(
        "r 1 100 6000 23:00:00 01/02/2006\na.eeg 16x2 1(0)/uV 12 0 0 0 0 EEG"
    )
    paths = [write(folder, mne) for write in (brainvision, fif, eeglab)]
    return {
        p: p.read_bytes()
        for p in [*paths, *map(folder.joinpath, ("muse.csv", "polar.txt", "r.hea"))]
    }


@settings(max_examples=200)
@given(
    which=st.integers(0, 5),
    at=st.integers(0, 700),
    content=st.sampled_from([b"9999999", b"0", b"-", b",", b"\n", b"nan", b"\xff\0"])
    | st.binary(max_size=4),
    length=st.none() | st.integers(0, 2000),
)
def test_a_mangled_recording_is_read_or_refused(whole, which, at, content, length):
    path, original = [*whole.items()][which]
    path.write_bytes(original[:length])
    patch(path, at % len(original), content)
    with suppress(HypnodError):
        assert all(np.isfinite(block.start_s) for block in open_recording(path).blocks(3600))
