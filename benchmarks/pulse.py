"""Beats from a pulse wave against the ECG's, and what their jitter does to staging.

    python -m benchmarks.pulse [DIR/fold-*]

The detector was adjusted on BIDMC's odd records. With bundles, slpdb's whole nights of beats are
staged as they are and under jitter of the size found, each by a bundle that left its subject out.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.excerpts import DATA
from benchmarks.held_out import confusion, difference, unseen
from benchmarks.output import table
from benchmarks.quality import BEAT_TOLERANCE_S, f1
from hypnod.formats.recordings import open_recording
from hypnod.formats.recordings.epochs import epochs_of
from hypnod.models.agreement import kappa
from hypnod.pipeline.monitor import Monitor
from hypnod.sensors.quality import check
from hypnod.sensors.signals import Epoch, Window
from hypnod.terms import EPOCH_S

# The pulse's way to the finger, and the monitor's own delay.
DELAYS_S = np.arange(0, 1.2, 0.02)
FOUR_STAGES = {"W": 0, "N1": 1, "N2": 1, "N3": 2, "N4": 2, "R": 3}


def beats_of(path, kind):
    """A record's beat times, and which of its epochs were usable."""
    results = check([epoch.windows[0] for epoch in epochs_of(open_recording(path), [kind])])
    usable = np.array([result.state == "ok" for result in results])
    times_s = [results[number].series + number * EPOCH_S for number in np.flatnonzero(usable)]
    return np.concatenate([[], *times_s]), usable


def compare(path):
    """Matched, reference and found beats, and the error of each interval, in seconds.

    One delay is allowed for a record. Epochs without a usable ECG have no reference.
    """
    reference_s, known = beats_of(path, "ecg")
    found_s, _ = beats_of(path, "ppg")
    if not len(found_s) or not len(reference_s):
        return np.array([0, len(reference_s), 0]), np.array([])

    def errors_s(delay_s):
        nearest = np.searchsorted((found_s[1:] + found_s[:-1]) / 2, reference_s + delay_s)
        return found_s[nearest] - delay_s - reference_s

    delay_s = min(DELAYS_S, key=lambda each: np.abs(errors_s(each)).clip(max=0.15).mean())
    error_s = errors_s(delay_s)
    matched = np.abs(error_s) < BEAT_TOLERANCE_S
    judged = known[((found_s - delay_s) // EPOCH_S).astype(int).clip(min=0)] & (found_s > delay_s)
    counts = np.array([matched.sum(), len(reference_s), judged.sum()])
    return counts, np.diff(error_s)[matched[1:] & matched[:-1]]


def report_beats():
    """Returns the jitter of the held-out records: its median and its 90th percentile."""
    paths = sorted((DATA / "bidmc").glob("*.hea"))
    rows = []
    for name, parity in ("tuned", 1), ("held out", 0):
        compared = [compare(path) for path in paths if int(path.stem[5:]) % 2 == parity]
        counts = [each for each, _ in compared if each[1]]
        # Independent errors of two beats add up in the interval between them.
        jitters_ms = [1000 * errors.std() / np.sqrt(2) for _, errors in compared if len(errors)]
        jitter_ms = np.percentile(jitters_ms, [50, 90])
        rows.append((name, len(counts), f1(counts), min(f1([c]) for c in counts), *jitter_ms))
    table(("BIDMC", "records", "F1", "worst", "jitter, median ms", "90th percentile"), rows)
    return jitter_ms


def jittered(epochs, jitter_ms, rng):
    def moved(window):
        return Window(
            window.sensor, window.samples + rng.normal(0, jitter_ms / 1000, len(window.samples))
        )

    return [Epoch(epoch.number, tuple(map(moved, epoch.windows))) for epoch in epochs]


def report_staging(bundles, jitters_ms):
    rng = np.random.default_rng(0)
    counts = {jitter_ms: {} for jitter_ms in (0.0, *jitters_ms)}
    for model, nights in unseen(bundles, DATA / "slpdb-beats"):
        for night in nights:
            epochs = list(epochs_of(open_recording(night.path)))
            truth = np.array([FOUR_STAGES.get(each, -1) for each in night.labels])
            for jitter_ms, by_subject in counts.items():
                results = Monitor(model).analyse(jittered(epochs, jitter_ms, rng))
                said = np.array([FOUR_STAGES.get(result.stage, -1) for result in results])
                by_subject[night.subject] = by_subject.get(night.subject, 0) + confusion(
                    truth, said
                )
    stacked = {ms: np.array(list(each.values())) for ms, each in counts.items()}
    rows = [
        (f"{ms:.0f}", float(kappa(c.sum(0))), difference(c, stacked[0]))
        for ms, c in stacked.items()
    ]
    table(("jitter, ms", "κ, four stages", "change"), rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", nargs="*", type=Path, help="the folds of `evaluate -o`")
    bundles = parser.parse_args().bundles
    jitters_ms = report_beats()
    if bundles:
        report_staging(bundles, jitters_ms)


if __name__ == "__main__":
    main()
