"""Real breathing sensors, and made-up breaths and noise, for the detector in `models/breathing`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import signal

from hypnod.formats.recordings import open_recording
from hypnod.formats.recordings.epochs import epochs_of
from hypnod.sensors.signals import Floats, Sensor, Window
from hypnod.terms import EPOCH_S
from hypnod.training.data.databases import with_held_out


@dataclass(frozen=True)
class BreathingTrack:
    """One breathing sensor through one recording."""

    database: str
    held_out: bool
    windows: list[Window]


def tracks(data: Path) -> Iterator[BreathingTrack]:
    for database in "slpdb-excerpts", "bidmc":
        for path, held_out in with_held_out(data / database, "*.hea"):
            epochs = (epoch.windows for epoch in epochs_of(open_recording(path), ["resp"]))
            for windows in zip(*epochs, strict=True):
                yield BreathingTrack(database, held_out, list(windows))


def windows_of(samples: Floats, rate_hz: int) -> list[Window]:
    sensor = Sensor("belt", "resp", rate_hz)
    return [Window(sensor, row) for row in samples.reshape(-1, EPOCH_S * rate_hz)]


def made_up_noise(rng: np.random.Generator, rate_hz: int, epochs: int) -> Floats:
    """Noise of a random colour, which may be filtered, swell and fade, or hold a few knocks."""
    count = epochs * EPOCH_S * rate_hz
    hz = np.fft.rfftfreq(count, 1 / rate_hz).clip(min=0.01)
    gain = hz ** -rng.uniform(0, 2)
    if rng.random() < 0.6:
        low_hz = rng.uniform(0.02, 0.15)
        high_hz = max(4 * low_hz, np.exp(rng.uniform(np.log(0.25), np.log(2))))
        order = rng.choice([2, 4, 8])
        gain = hz ** -rng.choice([0, 0, 0.5, 1]) / np.sqrt(1 + (hz / high_hz) ** (2 * order))
        gain /= np.sqrt(1 + (rng.choice([0, low_hz]) / hz) ** (2 * order))
    noise = np.fft.irfft(gain * np.fft.rfft(rng.normal(size=count)), count)
    noise /= np.diff(noise.reshape(epochs, -1).cumsum(axis=1)[:, ::rate_hz]).std(axis=1).mean()
    noise *= rate_hz
    if rng.random() < 0.15:
        noise *= np.exp(_wander(rng, count, 5 * epochs, 0.3))
    if rng.random() < 0.15:
        knocks = rng.normal(0, 5, count) * (rng.random(count) < epochs / count)
        noise += signal.lfilter([1], [1, -np.exp(-1 / (rng.uniform(0.2, 3) * rate_hz))], knocks)
    return noise


def made_up_breaths(rng: np.random.Generator, rate_hz: int, epochs: int) -> Floats:
    """Rounded or sharp breaths at any rate, with or without rests, from steady to uneven."""
    count, unevenness = epochs * EPOCH_S * rate_hz, rng.uniform(0, 0.25)
    per_minute = np.exp(rng.uniform(np.log(6), np.log(50)))
    breaths = round(per_minute * epochs / 2)
    pace = per_minute / 60 / rate_hz * np.exp(_wander(rng, count, breaths, unevenness))
    phase = (rng.random() + pace.cumsum()) % 1 / rng.choice([1, rng.uniform(0.3, 1)])
    turning = rng.choice([0.5, rng.uniform(0.3, 0.5)])
    peak_out = turning + (1 - turning) * rng.choice([0.5, rng.uniform(0.05, 0.5)])
    wave = np.sin(np.pi / 2 * np.interp(phase, [0, turning / 2, turning, peak_out, 1], range(5)))
    if rng.random() < 0.2:
        # A belt shows the volume, which has one hump a breath.
        wave = np.sin(np.pi * phase.clip(max=1)) ** 2
    wave *= np.exp(_wander(rng, count, breaths, 1.3 * unevenness))
    noisy: Floats = wave / wave.std() + rng.uniform(0, 0.25) * made_up_noise(rng, rate_hz, epochs)
    return noisy


def _wander(rng: np.random.Generator, count: int, turns: int, sd: float) -> Floats:
    return np.interp(
        np.linspace(0, turns, count), np.arange(turns + 1), rng.normal(0, sd, turns + 1)
    )
