"""YASA and the published networks beside hypnod, on the same epochs of one EEG.

Each bundle stages the subjects that it never saw. An epoch with signal and no stage is wrong.

python -m benchmarks.accuracy ../shared/data/slpdb-excerpts DIR/fold-*
"""

import argparse
import warnings
from collections import defaultdict
from pathlib import Path

import mne
import numpy as np
import torch
import yasa

from benchmarks.excerpts import DATA
from benchmarks.held_out import confusion, difference, unseen
from benchmarks.output import table
from hypnod.formats.recordings import open_recording
from hypnod.models import spectral
from hypnod.models.agreement import kappa
from hypnod.models.multiview.fitting import tensor, tensors
from hypnod.models.multiview.layers import Weights
from hypnod.pipeline.hindsight import in_hindsight
from hypnod.pipeline.monitor import Monitor
from hypnod.pipeline.recording import stage_recording
from hypnod.terms import STAGES
from hypnod.training.data.examples import class_numbers
from hypnod.training.fit.pretrained import as_published, read_networks
from tests.support.recordings import signals_of

NETWORKS = DATA.parent / "models" / "robustsleepnet"
THEIR_STAGES = ("WAKE", "N1", "N2", "N3", "REM")
WINDOW_EPOCHS = 21


def eeg_of(recording):
    """The first EEG's epochs that have signal, as rows in µV, and which they are."""
    sensor = next(sensor for sensor in recording.sensors if sensor.kind == "eeg")
    samples, each = signals_of(recording)[sensor.name], round(30 * sensor.rate_hz)
    windows = samples[: len(samples) // each * each].reshape(-1, each)
    present = np.isnan(windows).mean(axis=1) < 0.5
    return np.nan_to_num(windows[present]), present


def by_yasa(rows):
    raw = mne.io.RawArray(1e-6 * rows.reshape(1, -1), mne.create_info(1, rows.shape[1] / 30, "eeg"))
    return np.array([THEIR_STAGES.index(s) for s in yasa.SleepStaging(raw, "0").predict().hypno])


def by_published(networks, rows, step=5):
    """The mean over overlapping windows, each standardised by itself, as in their training."""
    frames, total = tensor(spectral.spectrogram(rows)), torch.zeros(len(rows), len(STAGES))
    last = max(0, len(rows) - WINDOW_EPOCHS)
    for first in {*range(0, last, step), last}:
        part = slice(first, first + WINDOW_EPOCHS)
        total[part] += as_published(networks, frames[None, part])[0]
    return total.argmax(1).numpy()


def numbers(results):
    return np.array([STAGES.index(r.stage) if r.stage else -1 for r in results])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("bundles", nargs="+", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    mne.set_log_level("error")
    networks = Weights(tensors(read_networks(NETWORKS)))
    counts = defaultdict(lambda: defaultdict(int))
    for model, recordings in unseen(arguments.bundles, arguments.data):
        for scored in recordings:
            recording = open_recording(scored.path)
            rows, present = eeg_of(recording)
            live = list(stage_recording(recording, Monitor(model), ["eeg"]))
            stagers = {
                "hypnod, live": numbers(live)[present],
                "hypnod, in hindsight": numbers(in_hindsight(live, model))[present],
                "YASA, looking ahead": by_yasa(rows),
                "the seven networks, looking ahead": by_published(networks, rows),
            }
            truth = class_numbers(scored.labels, STAGES)[present]
            for name, said in stagers.items():
                counts[name][scored.subject] += confusion(truth, said)
    each = {name: np.array(list(by_subject.values())) for name, by_subject in counts.items()}
    table(
        ("stager", "epochs", "κ", "F1 N1", "less hypnod, live"),
        [
            (
                name,
                int((total := own.sum(0)).sum()),
                float(kappa(total)),
                2 * total[1, 1] / (total[1].sum() + total[:, 1].sum()),
                difference(own, each["hypnod, live"]),
            )
            for name, own in each.items()
        ],
    )


if __name__ == "__main__":
    main()
