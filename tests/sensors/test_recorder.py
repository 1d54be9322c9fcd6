from datetime import datetime

import edfio
import numpy as np
import pytest

from hypnod.formats.edf import read_header
from hypnod.formats.recorder import Recorder
from hypnod.formats.recordings import open_raw, open_recording
from hypnod.formats.recordings.epochs import epochs_of
from hypnod.sensors.quality import check
from hypnod.sensors.signals import OTHER, Epoch, Sensor, Window
from tests.support.recordings import patch, wave

START = datetime(2026, 3, 1, 23, 0, 5).astimezone()
EEG = Sensor("C4-M1", "eeg", 128)
ECG = Sensor("II", "ecg", 250)
FLOW = Sensor("Flow", "resp", 12.5)
SIZES = {"eeg": 80, "ecg": 2, "resp": 0.003}


def window(sensor, seed=0, gain=1, offset=0):
    return Window(sensor, offset + wave(30, sensor.rate_hz, seed, gain * SIZES[sensor.kind]))


def epoch(number, *sensors):
    return Epoch(number, tuple(window(sensor, number) for sensor in sensors))


def record(path, *epochs, **options):
    recorder = Recorder(path, START, **options)
    for each in epochs:
        recorder.write(each)
    return list(epochs_of(open_recording(path)))


def assert_holds(found, expected):
    written = {(e.number, w.sensor.name): w.samples for e in expected for w in e.windows}
    assert len(found) == expected[-1].number + 1
    for each in found:
        for w in each.windows:
            samples = written.pop((each.number, w.sensor.name), np.nan)
            np.testing.assert_allclose(w.samples, samples, atol=SIZES[w.sensor.kind] / 700)
    assert not written


@pytest.fixture
def path(tmp_path):
    return tmp_path / "night.edf"


def test_signals_gaps_and_a_late_sensor_read_back(path):
    epochs = [Epoch(0, ()), epoch(1, EEG, FLOW), epoch(3, EEG, FLOW), epoch(4, EEG, ECG, FLOW)]
    epochs[1].windows[0].samples[100:900] = np.nan
    assert_holds(record(path, *epochs), epochs)
    assert (open_recording(path).start, open_recording(path).notes) == (
        START.replace(tzinfo=None),
        (),
    )
    assert path.stat().st_mode & 0o077 == 0
    assert list(path.parent.iterdir()) == [path]


def test_other_readers_take_it_for_continuous_edf_plus(path):
    mne = pytest.importorskip("mne")
    record(path, epoch(0, EEG), epoch(1, EEG, ECG), simulated=True)
    edf = edfio.read_edf(path, lazy_load_data=False)
    assert (edf.reserved, edf.is_continuous, edf.labels) == ("EDF+C", True, ("C4-M1", "II"))
    assert edf.local_recording_identification == "Startdate 01-MAR-2026 X X hypnod gap=0 simulated"
    volts = mne.io.read_raw_edf(path, include=["C4-M1"], verbose="error").get_data()[0]
    np.testing.assert_allclose(volts[: 30 * 128] * 1e6, window(EEG).samples, atol=0.1)


def test_after_a_crash_in_mid_write_it_is_readable_and_goes_on(path):
    epochs = [epoch(number, EEG, FLOW) for number in range(5)]
    record(path, *epochs[:3])
    path.write_bytes(path.read_bytes()[:-999])
    assert_holds(list(epochs_of(open_recording(path))), epochs[:2])
    assert_holds(record(path, epochs[1], epochs[4]), [*epochs[:2], epochs[4]])


def test_an_amplifiers_offset_and_a_belt_that_changes_size_cost_no_detail(path):
    epochs = [
        Epoch(n, (window(EEG, offset=offset), window(FLOW, gain=gain, offset=5)))
        for n, (offset, gain) in enumerate([(20_000, 1), (20_900, 1e5), (-150_000, 1)])
    ]
    for found, written in zip(record(path, *epochs), epochs, strict=True):
        assert np.ptp(found.windows[0].samples - written.windows[0].samples) < 0.21
        assert np.corrcoef(found.windows[1].samples, written.windows[1].samples)[0, 1] > 0.9999
    notes = edfio.read_edf(path, lazy_load_data=False).annotations
    assert [note.onset for note in notes if "C4-M1: offset" in note.text] == [0, 30, 60]


def test_any_name_is_labelled_so_that_its_view_is_recognised(path):
    names = {"ch1": "eeg", "Ørets elektrode": "eeg", "EOG": "ecg", "a-very-long-belt-name": "resp"}
    sensors = [Sensor(name, view, 100) for name, view in names.items()]
    record(path, epoch(0, *sensors))
    found = record(path, epoch(1, *sensors))
    assert [w.sensor.kind for w in found[1].windows] == list(names.values())
    assert not any(np.isnan(w.samples).any() for each in found for w in each.windows)


def test_a_straps_beats_are_found_again(path):
    beats_s = np.cumsum(np.random.default_rng(0).uniform(0.8, 1, 32))
    (found,) = record(path, Epoch(0, (Window(Sensor("strap", "ecg", None), beats_s),)))
    np.testing.assert_allclose(check(found.windows)[0].series, beats_s, atol=0.005)


def test_every_channel_is_kept_in_its_unit_in_records_within_the_advised_size(path):
    def channels(number):
        return {
            Sensor("E1-M2", "eog", 500): wave(30, 500, size=300),
            Sensor("SaO2", "spo2", 1): np.full(30, [255.0, 96][number]),
            Sensor("EMG Chin", OTHER, 1000, unit="µV"): wave(30, 1000, size=[2, 900][number]),
            Sensor("Leg", OTHER, 200, unit="V"): wave(30, 200, size=[1e-6, 1e-3][number]),
            Sensor("Pulse", OTHER, 1, unit="bpm"): np.full(30, [0.0, 61][number]),
            Sensor("Position", OTHER, 0.5, (0, 9)): np.arange(15.0) % 5,
        }

    record(path, *(Epoch(n, tuple(map(Window, channels(n), channels(n).values()))) for n in (0, 1)))
    edf = edfio.read_edf(path, lazy_load_data=False)
    assert read_header(path).record_bytes <= 61_440
    assert [s.physical_dimension for s in edf.signals] == ["uV", "%", "uV", "V", "bpm", ""]
    for signal, (sensor, samples) in zip(edf.signals, channels(1).items(), strict=True):
        assert (signal.label, signal.sampling_frequency) == (sensor.name, sensor.rate_hz)
        np.testing.assert_allclose(signal.data[len(samples) :], samples, atol=samples.max() / 2000)
    assert not edf.annotations


def test_a_rate_that_fits_no_shorter_record_is_interpolated(path):
    slow = np.sin(np.arange(3847) / 3847 * 60) * 50
    windows = window(Sensor("II", "ecg", 2000)), Window(Sensor("C3-M2", "eeg", 3847 / 30), slow)
    (found,) = record(path, Epoch(0, windows))
    eeg = found.windows[0].samples
    assert read_header(path).record_bytes <= 61_440
    np.testing.assert_allclose(eeg, np.sin(np.arange(len(eeg)) / len(eeg) * 60) * 50, atol=0.5)


def test_mne_is_told_of_every_gap(path):
    mne = pytest.importorskip("mne")
    other = Sensor("C3-M2", "eeg", 128)
    epochs = [epoch(number, EEG, other) for number in (0, 1, 3)]
    epochs[1].windows[0].samples[128:256] = np.nan
    for first in range(100, 3000, 200):
        epochs[2].windows[1].samples[first : first + 7] = np.nan
    record(path, *epochs)
    raw = mne.io.read_raw_edf(path, verbose="error")
    notes = [(n["onset"], n["duration"], n["description"], n["ch_names"]) for n in raw.annotations]
    assert notes[:2] == [(31, 1, "BAD_gap", ("C4-M1",)), (60, 30, "BAD_ACQ_SKIP", ())]
    masked = raw.get_data(reject_by_annotation="NaN", verbose="error")
    gaps = np.abs(raw.get_data()) < 1e-9
    assert gaps.sum() == 128 + 2 * 30 * 128 + 15 * 7
    assert np.isnan(masked[gaps]).all()
    assert np.isfinite(masked[:, : 31 * 128]).all()
    assert_holds(list(epochs_of(open_raw(raw)))[:2], epochs[:2])


def test_a_late_epoch_takes_the_place_of_its_gap(path):
    epochs = [epoch(number, EEG, ECG, FLOW) for number in range(4)]
    record(path, epochs[0], epoch(1, FLOW), epochs[3])
    assert_holds(record(path, epochs[2], epochs[1]), epochs)
    assert not edfio.read_edf(path, lazy_load_data=False).annotations


def test_a_recording_whose_gaps_lie_below_its_range_is_read_and_continued(path):
    epochs = [epoch(0, EEG), epoch(1, EEG)]
    record(path, epochs[0])
    patch(path, b"gap=0", b"     ")
    patch(path, read_header(path).size, b"\x00\x80" * 10)
    epochs[0].windows[0].samples[:10] = np.nan
    assert_holds(list(epochs_of(open_recording(path))), epochs[:1])
    assert_holds(record(path, epochs[1]), epochs)


def test_the_start_keeps_its_fraction_of_a_second_when_the_file_is_continued(path):
    start = START.replace(microsecond=625_000)
    Recorder(path, start).write(epoch(0, EEG))
    Recorder(path, start).write(epoch(2, EEG, ECG))
    recording, outside = open_recording(path), edfio.read_edf(path)
    assert recording.start.time() == outside.starttime == start.time()
    assert [note.onset for note in outside.annotations] == [0, 30]
    assert_holds(list(epochs_of(recording)), [epoch(0, EEG), epoch(2, EEG, ECG)])
