"""The traces and the spectrogram, as the screen is given them."""

import tracemalloc

import mne
import numpy as np
import pytest

from hypnod.formats.recordings import open_raw, read_header
from hypnod.review.spectrogram import BINS, TOP_HZ, spectrogram_of
from hypnod.review.traces import Traces
from hypnod.sensors.display import DISPLAYS, display_of, filtered
from hypnod.sensors.signals import Sensor
from tests.support.recordings import channel, wave, write_edf

RATE_HZ = 256


def sine(hz, seconds=120, size=50):
    return size * np.sin(2 * np.pi * hz * np.arange(seconds * RATE_HZ) / RATE_HZ)


def traces_of(path, *channels):
    recording = read_header(write_edf(path, *channels))
    return Traces({0: recording}, int(recording.duration_s // 30))


@pytest.mark.parametrize(
    ("display", "hz", "notch", "gain"),
    [
        ("eeg", 0.3, False, 0.707),
        ("eeg", 1, False, 0.964),
        ("eeg", 13, True, 1),
        ("eeg", 35, False, 0.707),
        ("chin", 10, False, 0.707),
        ("chin", 50, False, 0.982),
        ("chin", 50, True, 0),
        ("chin", 60, True, 0),
        ("ecg", 70, False, 0.707),
        ("resp", 0.1, False, 0.707),
    ],
)
def test_a_filter_has_its_stated_gain_and_moves_no_wave(display, hz, notch, gain):
    middle = slice(30 * RATE_HZ, 90 * RATE_HZ)
    shown = filtered(sine(hz) + 5000, RATE_HZ, DISPLAYS[display], notch=notch)
    assert shown[middle] == pytest.approx(gain * sine(hz)[middle], abs=0.2)


def test_every_channel_has_a_lane_in_the_usual_order_with_voltages_in_microvolts(tmp_path):
    units = {"Position": "", "SpO2": "%", "Thorax": "", "Nasal Pressure": "", "Leg L": "uV"}
    units |= {"ECG": "mV", "EMG chin": "mV", "O2-M1": "uV", "F4-M1": "mV", "E1-M2": "uV"}
    channels = [
        channel(label, sine(20, size=0.04 if unit == "mV" else 40), rate_hz=RATE_HZ, unit=unit)
        for label, unit in units.items()
    ]
    traces = traces_of(tmp_path / "night.edf", *channels)
    assert [(lane.name, lane.display.name, lane.bar) for lane in traces.lanes] == [
        ("E1-M2", "eog", 75),
        ("F4-M1", "eeg", 75),
        ("O2-M1", "eeg", 75),
        ("EMG chin", "chin", 50),
        ("ECG", "ecg", 1000),
        ("Leg L", "muscle", 50),
        ("Nasal Pressure", "pressure", None),
        ("Thorax", "resp", None),
        ("SpO2", "spo2", None),
        ("Position", "other", None),
    ]
    peaks = [points.max() for points in traces.page(30, 30, 1000)[:6]]
    assert peaks == pytest.approx([40, 40, 40, 36, 40, 36], abs=1)


@pytest.mark.parametrize("name", ["Cannula", "PSG_CAN", "Druck", "PTAF", "CPAP Flow"])
def test_nasal_pressure_and_pap_flow_get_the_wide_filters(name):
    assert display_of(Sensor(name, "resp", RATE_HZ)).name == "pressure"


@pytest.mark.parametrize("length_s", [30, 300])
def test_a_spike_of_one_sample_keeps_its_time_and_height(tmp_path, length_s):
    samples = np.zeros(330 * RATE_HZ)
    samples[42 * RATE_HZ] = 90
    traces = traces_of(tmp_path / "night.edf", channel("Marker", samples, rate_hz=RATE_HZ))
    (points,) = traces.page(30, length_s, 600)
    assert len(points) == 1200
    assert points.max() == pytest.approx(90, abs=0.1)
    assert points.argmax() // 2 == 600 * 12 // length_s


def test_a_page_is_the_same_as_that_part_of_the_whole_filtered_night(tmp_path):
    samples = wave(120, 100).cumsum() / 10
    traces = traces_of(tmp_path / "night.edf", channel("C4-M1", samples))
    whole = filtered(samples, 100, DISPLAYS["eeg"], notch=False)
    assert traces.page(60, 30, 3000)[0] == pytest.approx(whole[6000:9000], abs=0.2)


def test_recordings_lie_at_their_epochs_with_a_gap_between_them(tmp_path):
    slow, fast = (
        read_header(write_edf(tmp_path / f"{hz}.edf", channel("C4-M1", s, rate_hz=RATE_HZ)))
        for hz, s in ((2, sine(2, 60)), (13, sine(13, 60, size=20)))
    )
    (points,) = Traces({0: slow, 3: fast}, 5).page(0, 180, 600)
    peaks = [np.median(np.abs(epoch)) for epoch in points.reshape(6, -1)]
    assert peaks == pytest.approx([49, 49, np.nan, 20, 20, np.nan], abs=3, nan_ok=True)
    levels = spectrogram_of({0: slow, 3: fast}, 5).astype(int)
    assert levels.shape == (BINS, 5)
    assert not levels[:, 2].any()
    assert (TOP_HZ - levels.argmax(0)[[0, 1, 3, 4]] / 2).tolist() == pytest.approx(
        [2, 2, 13, 13], abs=0.5
    )


def test_a_page_takes_no_more_memory_in_a_longer_night(tmp_path):
    def peak_bytes(hours):
        path = tmp_path / f"{hours}.edf"
        traces = traces_of(path, channel("C4-M1", wave(hours * 3600, 200), rate_hz=200))
        tracemalloc.start()
        traces.page(600, 300, 1000)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(4) < 1.1 * peak_bytes(1)


def test_the_spectrogram_outlasts_lost_samples_in_every_second():
    samples = sine(10, 60) / 1e6
    samples[::100] = np.nan
    raw = mne.io.RawArray([samples], mne.create_info(["C4-M1"], RATE_HZ, "eeg"), verbose="error")
    peaks_hz = TOP_HZ - spectrogram_of({0: open_raw(raw)}, 2).argmax(0) / 2
    assert peaks_hz.tolist() == pytest.approx([10, 10], abs=0.5)
