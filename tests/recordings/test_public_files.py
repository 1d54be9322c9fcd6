"""The test files of wfdb, edfio and pyedflib, and a clinical montage."""

import edfio
import numpy as np
import pytest
import wfdb

from hypnod.errors import HypnodError
from hypnod.formats.recordings import open_recording, read_header
from hypnod.formats.recordings import wfdb as wfdb_module
from tests.support.recordings import signals_of

WITHOUT_SIGNALS = ("SC4001EC-Hypnogram", "test_edfann", "3234460_layout")


def every_channel(path):
    """Respiration is left in its own unit."""
    names = [channel.label for channel in read_header(path).montage.channels]
    signals = signals_of(open_recording(path, sensors=dict.fromkeys(names, "resp")))
    return [signals[name] for name in names]


def test_wfdb_records_have_wfdbs_values(data, monkeypatch):
    paths = [p for p in (data / "formats").rglob("*.hea") if p.stem not in WITHOUT_SIGNALS]
    assert len(paths) > 30
    for path in [*paths, data / "ucddb-wake-deep/ucddb002.hea"]:
        expected = wfdb.read_record(path, layout="expanded").signals.values
        monkeypatch.setattr(wfdb_module, "READ_SAMPLES", sum(map(len, expected)) // 7)
        for ours, theirs in zip(every_channel(path), expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, err_msg=path.name)


def test_edf_and_bdf_files_have_edfios_values(data):
    paths = [p for p in (data / "formats").rglob("*.[eb]df") if p.stem not in WITHOUT_SIGNALS]
    assert len(paths) > 5
    for path in paths:
        read = edfio.read_bdf if path.suffix == ".bdf" else edfio.read_edf
        for ours, theirs in zip(every_channel(path), read(path).signals, strict=True):
            np.testing.assert_array_equal(ours, theirs.data, err_msg=path.name)


def test_files_without_signals_say_so(data):
    paths = [p for p in (data / "formats").rglob("*") if p.stem in WITHOUT_SIGNALS]
    assert len(paths) == 4
    for path in paths:
        with pytest.raises(HypnodError, match="holds no signals"):
            open_recording(path)


def test_a_clinical_montage(data):
    recording = open_recording(data / "formats/psg-ipa/SN5_sample.edf")
    assert [(sensor.name, sensor.kind, sensor.rate_hz) for sensor in recording.sensors] == [
        ("EEG C4-M1", "eeg", 256),
        ("EEG F4-M1", "eeg", 256),
        ("EEG O2-M1", "eeg", 256),
        ("EOG E1-M2", "eog", 256),
        ("EOG E2-M2", "eog", 256),
        ("ECG", "ecg", 256),
        ("Resp nasal", "resp", 256),
        ("Resp chest", "resp", 32),
        ("Resp abdomen", "resp", 32),
        ("SaO2", "spo2", 4),
    ]
