"""Fitting the network that tells breathing from noise."""

from collections.abc import Iterable
from typing import Final

import numpy as np
from scipy import signal

from hypnod.models.breathing import network_inputs
from hypnod.models.perceptron import Perceptron
from hypnod.sensors.quality import check
from hypnod.sensors.signals import Floats, Window
from hypnod.terms import EPOCH_S
from hypnod.training.data.breathing import (
    BreathingTrack,
    made_up_breaths,
    made_up_noise,
    windows_of,
)
from hypnod.training.fit.perceptron import fit_perceptron

_RATES_HZ: Final = (1, 2, 4, 10, 10, 25, 25)
_EPOCHS: Final = 4


def train(tracks: Iterable[BreathingTrack], seed: int = 0) -> Perceptron:
    """Learns from those that are not held out, also at slower rates and with drift."""
    rng = np.random.default_rng(seed)
    real = [window for track in tracks if not track.held_out for window in track.windows]
    breaths = real + [_slower(window, rate) for window in real for rate in (1, 5)]
    breaths += [_drifting(window, rng) for window in real]
    noise: list[Window] = []
    for rate_hz in rng.choice(_RATES_HZ, 1500).tolist():
        breaths += windows_of(made_up_breaths(rng, rate_hz, _EPOCHS), rate_hz)
    for rate_hz in rng.choice(_RATES_HZ, 5000).tolist():
        noise += windows_of(made_up_noise(rng, rate_hz, _EPOCHS), rate_hz)
    with_breaths, without = _rows(breaths), _rows(noise)
    labels = np.arange(len(with_breaths) + len(without)) < len(with_breaths)
    return fit_perceptron(np.vstack([with_breaths, without]), labels, seed)


def _slower(window: Window, rate_hz: int) -> Window:
    means = np.reshape(window.samples, (EPOCH_S * rate_hz, -1)).mean(axis=1, dtype=np.float64)
    return windows_of(means, rate_hz)[0]


def _drifting(window: Window, rng: np.random.Generator) -> Window:
    """At another pace, on a baseline that wanders by as much as the breaths are deep."""
    samples = _slower(window, 5).samples
    pace = rng.uniform(0.6, 1)
    samples = np.interp(pace * np.arange(len(samples)), np.arange(len(samples)), samples)
    drift = rng.normal(size=len(samples)).cumsum().cumsum()
    drift = signal.detrend(drift)
    return windows_of(samples + rng.uniform(0, 2) * samples.std() * drift / drift.std(), 5)[0]


def _rows(windows: list[Window]) -> Floats:
    return network_inputs([each.series for each in check(windows) if each.series is not None])
