"""Whether a breathing sensor is kept on real sleepers, and rejected in an empty bed.

python -m benchmarks.presence

Only the people whom `hypnod train-breathing` leaves out are reported. The noise is made here, in
another way than for training.
"""

import numpy as np
from scipy import signal

from benchmarks.excerpts import DATA
from benchmarks.faults import coloured_noise
from benchmarks.output import table
from hypnod.pipeline.screening import screen_night
from hypnod.sensors.signals import Epoch
from hypnod.terms import EPOCH_S
from hypnod.training.data.breathing import tracks, windows_of

FILTERS = {
    "under 0.3 Hz": (0.3, "lowpass"),
    "under 1 Hz": (1, "lowpass"),
    "0.1 to 0.5 Hz": ((0.1, 0.5), "bandpass"),
    "0.05 to 1 Hz": ((0.05, 1), "bandpass"),
}


def readings_of(windows):
    epochs = [Epoch(number, (window,)) for number, window in enumerate(windows)]
    return [job.readings[0] for job in screen_night([epochs])]


def noises(rate_hz, epochs, seed=0):
    """By its colour, a loose belt's windows."""
    rng = np.random.default_rng(seed)
    rows = {f"1/f^{each}": coloured_noise(rng, rate_hz, each, epochs) for each in (0, 1, 2, 3, 4)}
    for name, (edges_hz, kind) in FILTERS.items():
        sections = signal.butter(2, edges_hz, kind, fs=rate_hz, output="sos")
        rows[name] = signal.sosfilt(sections, rng.normal(size=epochs * EPOCH_S * rate_hz))
    return {name: windows_of(samples, rate_hz) for name, samples in rows.items()}


def shares(recordings):
    """The number of windows, and the shares that are `ok` and that are `fixed`."""
    readings = [reading for windows in recordings for reading in readings_of(windows)]
    ok, fixed = np.mean([(each.state == "ok", each.rhythm == "fixed") for each in readings], axis=0)
    return len(readings), ok, fixed


def measure_people(data):
    held_out = [track for track in tracks(data) if track.held_out]
    databases = dict.fromkeys(track.database for track in held_out)
    return {name: shares(t.windows for t in held_out if t.database == name) for name in databases}


def main():
    rows = [[name, *figures] for name, figures in measure_people(DATA).items()]
    empty = [windows for rate_hz in (4, 25) for windows in noises(rate_hz, 960).values()]
    rows.append(["noise, 8 h of each colour", *shares(empty)])
    firsts = ([window] for windows in empty for window in windows[:100])
    rows.append(["noise, a sensor's first window", *shares(firsts)])
    table(["data", "windows", "ok", "fixed"], rows, 4)


if __name__ == "__main__":
    main()
