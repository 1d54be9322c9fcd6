"""LabRecorder's XDF, written here from the format's specification."""

import struct
from datetime import datetime

import numpy as np
import pytest

from hypnod.errors import HypnodError
from hypnod.formats.recordings import open_recording
from tests.support.recordings import wave

EEG = wave(60, 100).astype(np.float32)


def chunk(tag, content):
    return struct.pack("<BIH", 4, len(content) + 2, tag) + content


def stream(number, name, rate_hz, labels, stamps_s, rows, *, kind="", offset_s=0.0):
    """`offset_s` is what must be added to the sender's stamps to give the recorder's time."""
    is_text = isinstance(rows[0][0], str)
    channels = "".join(f"<channel><label>{label}</label></channel>" for label in labels)
    info = (
        f"<info><name>{name}</name><type>{kind}</type><channel_count>{len(rows[0])}</channel_count>"
        f"<nominal_srate>{rate_hz}</nominal_srate><desc><channels>{channels}</channels></desc>"
        f"<channel_format>{'string' if is_text else 'float32'}</channel_format></info>"
    )
    samples = [
        struct.pack("<Bd", 8, stamp_s - offset_s)
        + (bytes([1, len(row[0])]) + row[0].encode() if is_text else np.float32(row).tobytes())
        for stamp_s, row in zip(stamps_s, rows, strict=True)
    ]
    parts = (samples[at : at + 500] for at in range(0, len(samples), 500))
    chunks = [
        (2, info.encode()),
        *((4, struct.pack("<dd", time_s - offset_s, offset_s)) for time_s in (1000, 1030, 1060)),
        *((3, struct.pack("<BI", 4, len(part)) + b"".join(part)) for part in parts),
        (6, b"<info></info>"),
    ]
    return b"".join(chunk(tag, struct.pack("<I", number) + content) for tag, content in chunks)


def xdf(path, *streams):
    header = b"<info><version>1.0</version><datetime>2024-03-14T23:30:00+0100</datetime></info>"
    path.write_bytes(b"XDF:" + chunk(1, header) + b"".join(streams))
    return path


def eeg(kept=slice(None)):
    stamps_s = 1000 + np.arange(6000) / 100
    return stream(1, "Amp", 100, ["C4", "M1"], stamps_s[kept], np.c_[EEG, 0 * EEG][kept])


def samples_of(recording, kind):
    blocks = [*recording.blocks(use=[kind])]
    return blocks[0].start_s, np.concatenate([block.samples for block in blocks])


def test_streams_are_aligned_on_the_recorders_clock(tmp_path, capsys):
    belt = wave(50, 10).astype(np.float32)
    belt_s = 1005 + np.arange(500) / 10
    path = xdf(
        tmp_path / "a.xdf",
        eeg(np.r_[:2000, 3000:6000]),
        stream(2, "Go Direct", 10, [], belt_s, belt[:, None], kind="Respiration", offset_s=700),
        stream(3, "H10", 0, ["RR"], 1011 + np.arange(40), [[1000]] * 40),
        stream(4, "Notes", 0, [], [1012.5], [["Lights off"]]),
    )
    recording = open_recording(path)
    assert [(sensor.name, sensor.kind) for sensor in recording.sensors] == [
        ("C4-M1", "eeg"),
        ("beats", "ecg"),
        ("Go Direct", "resp"),
    ]
    assert (recording.start, recording.duration_s) == (datetime(2024, 3, 14, 23, 30), 60)
    assert recording.lights == (pytest.approx(12.5), None)
    assert recording.notes == ("Amp: discontinuous: 10 s were not recorded, and stay gaps",)
    expected = np.r_[EEG[:2000], [np.nan] * 1000, EEG[3000:]]
    np.testing.assert_array_equal(samples_of(recording, "eeg")[1], expected)
    np.testing.assert_array_equal(samples_of(recording, "resp")[1][50:550], belt)
    beats_s = np.concatenate([b.start_s + b.samples for b in recording.blocks(use=["ecg"])])
    np.testing.assert_allclose(beats_s, np.arange(10, 51))
    assert capsys.readouterr().err == ""


def test_a_file_that_is_cut_short_is_read_as_far_as_it_goes(tmp_path):
    recording = open_recording(xdf(tmp_path / "a.xdf", eeg()[:-10_000]))
    assert "cut short" in recording.notes[0]
    np.testing.assert_array_equal(samples_of(recording, "eeg")[1], EEG[:5000])


def test_a_file_without_signals_says_so(tmp_path):
    with pytest.raises(HypnodError, match="holds no signals"):
        open_recording(xdf(tmp_path / "a.xdf", stream(1, "Notes", 0, [], [1, 2], [["a"], ["b"]])))
    (tmp_path / "a.xdf").write_text("no XDF")
    with pytest.raises(HypnodError, match="cannot be read as XDF"):
        open_recording(tmp_path / "a.xdf")
