"""Noise, and leads in the wrong socket, from the samples to the stage.

python -m benchmarks.sockets

Each signal is a bed's only sensor. A recording's windows come in their order, so that evidence is
pooled as at the bedside.
"""

from collections import defaultdict
from itertools import product

import numpy as np

from benchmarks.excerpts import DATA
from benchmarks.faults import coloured_noise, scrambled
from benchmarks.output import table
from hypnod.formats.recordings import open_recording
from hypnod.formats.recordings.epochs import epochs_of
from hypnod.pipeline.monitor import Monitor
from hypnod.sensors.signals import Epoch, Sensor, Window

# A misplaced lead is given the size of the right one, or its amplitude would give it away.
USUAL_SD = {"eeg": 25.0, "ecg": 0.15, "ppg": 1.0, "resp": 1.0}
NOISE_HZ = {"eeg": 128, "ecg": 128, "ppg": 64, "resp": 4}
COLOURS = {"white noise": 0, "1/f noise": 1, "1/f² noise": 2}
NOISE_EPOCHS = 780


def staged(socket, rows):
    sensor = Sensor("lead", socket, len(rows[0]) / 30)
    windows = [Window(sensor, row) for row in rows]
    results = Monitor().analyse([Epoch(n, (window,)) for n, window in enumerate(windows)])
    return [(result.stage is None, bool(result.typical), result.reliable) for result in results]


def in_socket(rows, socket):
    return [row * USUAL_SD[socket] / (np.nanstd(row) + 1e-12) for row in rows]


def main():
    rng = np.random.default_rng(0)
    found = defaultdict(list)
    for (colour, exponent), socket in product(COLOURS.items(), USUAL_SD):
        rows = coloured_noise(rng, NOISE_HZ[socket], exponent, NOISE_EPOCHS)
        found[colour, socket] += staged(socket, in_socket(rows, socket))
    for path in sorted((DATA / "slpdb-excerpts").glob("*.hea")):
        windows = [w for e in epochs_of(open_recording(path)) for w in e.windows]
        for sensor in dict.fromkeys(w.sensor for w in windows if w.sensor.kind in USUAL_SD):
            rows = [w.samples for w in windows if w.sensor == sensor]
            for socket in (each for each in USUAL_SD if each != sensor.kind):
                found[sensor.kind, socket] += staged(socket, in_socket(rows, socket))
            if sensor.kind == "eeg":
                noise = [scrambled(row, rng) for row in rows]
                found["noise with an EEG's spectrum", "eeg"] += staged("eeg", noise)
    rows = [
        (*key, len(each), 100 * np.mean(each, axis=0)[0], *np.sum(each, axis=0)[1:])
        for key, each in found.items()
    ]
    table(("signal", "socket", "epochs", "rejected, %", "typical", "reliable"), rows, digits=1)


if __name__ == "__main__":
    main()
