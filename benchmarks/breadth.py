"""Whether the spectral network still agrees with the published ones when the equipment changes.

python -m benchmarks.breadth DIR/fold-*
"""

from collections import defaultdict

import numpy as np
from scipy import fft

from benchmarks.accuracy import NETWORKS, by_published, eeg_of, numbers
from benchmarks.held_out import parser_of, unseen
from benchmarks.output import table
from hypnod.formats.recordings import open_recording
from hypnod.models.multiview.fitting import tensors
from hypnod.models.multiview.layers import Weights
from hypnod.models.spectral import Lead, spectrogram
from hypnod.pipeline.monitor import Monitor
from hypnod.sensors.signals import Epoch, Sensor, Window
from hypnod.training.fit.pretrained import read_networks


def tilted(rows, power):
    hz = fft.rfftfreq(rows.shape[1], 30 / rows.shape[1])
    return fft.irfft(fft.rfft(rows) * (hz.clip(0.3, 40) / 6) ** power, rows.shape[1])


def resampled(rows, rate_hz):
    return fft.irfft(fft.rfft(rows, norm="forward"), 30 * rate_hz, norm="forward")


CHANGES = {
    "none": lambda rows: rows,
    "gain × 0.5": lambda rows: 0.5 * rows,
    "gain × 2": lambda rows: 2 * rows,
    "tilt −1.5 dB an octave": lambda rows: tilted(rows, -0.25),
    "tilt +1.5 dB an octave": lambda rows: tilted(rows, 0.25),
    "polarity": np.negative,
    "100 Hz": lambda rows: resampled(rows, 100),
    "512 Hz": lambda rows: resampled(rows, 512),
}


def main():
    networks, agreed = Weights(tensors(read_networks(NETWORKS))), defaultdict(list)
    for model, recordings in unseen(parser_of(__doc__).parse_args().bundles):
        for scored in recordings:
            recorded, _ = eeg_of(open_recording(scored.path))
            for name, change in CHANGES.items():
                rows = change(recorded)
                sensor, epochs = Sensor("EEG", "eeg", rows.shape[1] / 30), range(len(rows))
                frames = spectrogram(rows)
                network = model.read_spectra("eeg", [Lead()] * len(rows), epochs, frames).argmax(1)
                whole = Monitor(model).analyse(
                    [Epoch(n, (Window(sensor, rows[n]),)) for n in epochs]
                )
                agreed[name] += [
                    np.array([network, numbers(whole)]) == by_published(networks, rows)
                ]
    table(
        ("change", "the network agrees", "the whole model agrees"),
        [(name, *np.hstack(each).mean(1)) for name, each in agreed.items()],
        digits=2,
    )


if __name__ == "__main__":
    main()
