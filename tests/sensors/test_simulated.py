from collections import Counter, defaultdict

import numpy as np
import pytest

from hypnod.models.bundle import load_model
from hypnod.pipeline.monitor import Monitor
from hypnod.sensors.quality import check
from hypnod.sources.simulated import HYPNOGRAM
from tests.support.feeding import FAST, assert_same_epochs, play, sources_of
from tests.support.trust import trusted

# Slow waves, alpha and spindles.
BANDS_HZ = ((0.5, 2), (9, 11), (12.5, 13.5))


def sleeper(**settings):
    return sources_of({"type": "simulated", "speed": FAST} | settings)


@pytest.fixture(scope="module")
def first_cycle():
    return play(sleeper(hours=1.25, lead_offs=[]))


def test_the_signals_follow_the_hypnogram(first_cycle):
    measured = defaultdict(list)
    for epoch in first_cycle:
        eeg, heart, _ = (result.series for result in check(epoch.windows))
        power = np.abs(np.fft.rfft(eeg)) ** 2
        bands = [power[round(30 * low) : round(30 * high)].sum() for low, high in BANDS_HZ]
        measured[HYPNOGRAM[epoch.number]].append([*bands, 60 / np.diff(heart).mean()])
    means = {stage: np.mean(rows, axis=0) for stage, rows in measured.items()}
    highest = [max(means, key=lambda stage: means[stage][column]) for column in range(4)]
    assert highest == ["N3", "W", "N2", "W"]
    assert [means["W"][3], means["N3"][3]] == pytest.approx([72, 58], abs=2)


def test_every_sensor_is_taken_for_a_living_one(first_cycle):
    for windows in zip(*(epoch.windows for epoch in first_cycle), strict=True):
        assert np.mean(trusted(windows)) > 0.9, windows[0].sensor


def test_the_shipped_model_finds_every_sensor_in_order_and_follows_the_night(first_cycle):
    monitor = Monitor(load_model())
    results = monitor.analyse(first_cycle)
    states = Counter(state for result in results for state in result.sensors.values())
    assert states["ok"] > 0.97 * states.total()
    for stage in ("W", "N2", "N3", "R"):
        found = Counter(result.stage for result in results if HYPNOGRAM[result.epoch] == stage)
        assert found.most_common(1)[0][0] == stage


def test_a_scripted_lead_comes_off_and_back():
    epochs = play(sleeper(hours=0.05, lead_offs=[{"view": "ecg", "from_min": 1, "to_min": 2}]))
    states = [[check([window])[0].state for window in epoch.windows] for epoch in epochs]
    assert states == [["ok", "flat" if number in (2, 3) else "ok", "ok"] for number in range(6)]


def test_it_is_marked_and_resumes_with_the_same_signals():
    sources = sleeper(hours=0.05)
    assert_same_epochs(play(sources, from_s=120), play(sources)[4:])
    assert sources_of({"type": "mqtt"}, {"type": "simulated"}).simulated
    assert not sources_of({"type": "mqtt"}).simulated
