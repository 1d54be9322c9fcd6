"""Heart and breathing rates on BIDMC, and the heart rate of mitdb's unusual hearts.

python -m benchmarks.vitals

BIDMC's odd records were used for tuning, so only the even ones are reported. The beat detector's
rules were set on mitdb, so its figures are not of people left out.
"""

import argparse

import numpy as np

from benchmarks.excerpts import DATA
from benchmarks.output import table
from benchmarks.quality import beat_counts, f1, within
from hypnod.formats.recordings import open_recording
from hypnod.formats.recordings.epochs import epochs_of
from hypnod.formats.wfdb import read_annotations
from hypnod.models.bundle import load_model
from hypnod.pipeline.heart_rate import heart_rate
from hypnod.pipeline.monitor import Monitor
from hypnod.pipeline.recording import stage_recording
from hypnod.sensors.quality import check
from hypnod.terms import EPOCH_S

RATE_HZ = 125


def columns(path, table_name):
    name = f"bidmc_{path.stem[-2:]}_{table_name}.csv"
    return np.genfromtxt(path.with_name(name), delimiter=",", skip_header=1).T


def mean(values):
    known = [value for value in values if np.isfinite(value)]
    return np.mean(known) if known else np.nan


def annotated_rate(breaths, epoch):
    times_s = breaths[breaths // (EPOCH_S * RATE_HZ) == epoch] / RATE_HZ
    return 60 / np.diff(times_s).mean() if len(times_s) > 1 else np.nan


def errors_of(path, model):
    """By measure, each epoch's error. It is NaN where hypnod gave null."""
    recording = open_recording(path)
    heart, annotators = columns(path, "Numerics")[1], columns(path, "Breaths")
    errors = {}
    for title, kind in (
        ("pulse from PPG", "ppg"),
        ("heart from ECG", "ecg"),
        ("breathing", "resp"),
    ):
        errors[title] = []
        for result in stage_recording(recording, Monitor(model), [kind]):
            if kind == "resp":
                said = result.vitals.breath_rate_per_min
                truth = mean(annotated_rate(each, result.epoch) for each in annotators)
            else:
                said = result.vitals.heart_rate_bpm
                truth = mean(heart[result.epoch * EPOCH_S :][:EPOCH_S])
            if np.isfinite(truth):
                errors[title].append(np.nan if said is None else abs(said - truth))
    return errors


def measure(folder, parity=0):
    model = load_model()
    paths = [path for path in sorted(folder.glob("*.hea")) if int(path.stem[-2:]) % 2 == parity]
    records = [errors_of(path, model) for path in paths]
    return {title: np.concatenate([each[title] for each in records]) for title in records[0]}


def against_annotated_beats(path):
    """Each epoch's error in the heart rate, NaN for a null, and its counts of matched beats."""
    windows = [epoch.windows[0] for epoch in epochs_of(open_recording(path))]
    beats = read_annotations(path.with_suffix(".atr").read_bytes()).beats
    beats_s = beats / windows[0].sensor.rate_hz
    errors, counts = [], []
    for number, (window, checked) in enumerate(zip(windows, check(windows), strict=True)):
        reference_s = within(beats_s, number)
        said = np.nan if checked.series is None else heart_rate(checked.series, window)
        errors.append(abs(said - 60 / np.diff(reference_s).mean()))
        counts.append(beat_counts(reference_s, checked.series))
    return np.array(errors), np.array(counts)


def measure_mitdb(folder):
    records = [against_annotated_beats(path) for path in sorted(folder.glob("*.hea"))]
    errors, counts = map(np.concatenate, zip(*records, strict=True))
    return {
        "epochs": len(errors),
        "within 3 a minute": np.mean(errors <= 3),
        "over 10 off": np.mean(errors > 10),
        "null": np.isnan(errors).mean(),
        "beat F1": f1(counts),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="the odd records instead")
    errors = measure(DATA / "bidmc", parser.parse_args().tuning)
    table(
        ("rate", "epochs", "within 3 a minute", "null", "median error"),
        [
            (title, len(each), np.mean(each <= 3), np.isnan(each).mean(), np.nanmedian(each))
            for title, each in errors.items()
        ],
    )
    figures = measure_mitdb(DATA / "mitdb")
    table(["data", *figures], [["mitdb", *figures.values()]])


if __name__ == "__main__":
    main()
