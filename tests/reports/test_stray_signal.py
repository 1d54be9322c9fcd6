import edfio
import numpy as np

import hypnod


def test_an_hour_of_noise_has_no_sleep_latency(tmp_path):
    count = 128 * 3600
    hz = np.fft.rfftfreq(count, 1 / 128)
    white = np.fft.rfft(np.random.default_rng(0).normal(size=count))
    noise = np.fft.irfft(white * (hz > 0.3) / hz.clip(0.3))
    eeg = edfio.EdfSignal(40 * noise / noise.std(), 128, label="C3-A2", physical_dimension="uV")
    edfio.Edf([eeg]).write(tmp_path / "noise.edf")
    figures = hypnod.stage(tmp_path / "noise.edf", hindsight=True).figures()
    assert figures["sleep_latency_min"] is None
    assert "No usable signal" in " ".join(figures["notes"])


def belt_night(folder, samples):
    edfio.Edf([edfio.EdfSignal(samples, 4, label="Thor")]).write(folder / "belt.edf")
    return hypnod.stage(folder / "belt.edf")


def test_noise_on_a_belt_is_a_gap_in_the_stages_and_in_the_report(tmp_path):
    noise = np.convolve(np.random.default_rng(0).normal(size=4 * 1200), np.hanning(8), "same")
    night = belt_night(tmp_path, noise)
    assert set(night.stages) == {None}
    assert night.figures()["sleep_latency_min"] is None
    assert night.figures()["unscored_min"] == 20


def test_breaths_are_no_gap(tmp_path):
    rng = np.random.default_rng(0)
    phase = np.cumsum(rng.normal(0.37, 0.15, 4 * 1200))
    night = belt_night(tmp_path, np.sin(phase) + rng.normal(0, 0.05, 4 * 1200))
    assert None not in night.stages
    # Only the start, at which a belt alone is unsure, may have no stage.
    assert night.figures()["unscored_min"] <= night.labels.count("unsure") / 2
    assert not any("without usable signal" in note for note in night.figures()["notes"])
