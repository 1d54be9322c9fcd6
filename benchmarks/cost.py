"""CPU, memory and start-up, each beside its baseline in the same run.

    python -m benchmarks.cost

It needs git and Mosquitto. `benchmarks.install` gives the installed size.
"""

import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import edfio
import mne
import numpy as np
import pandas as pd
import tsfresh
import yasa
from threadpoolctl import threadpool_limits

from benchmarks import released
from benchmarks.excerpts import NAMES, RATE_HZ, SECONDS, three_view_excerpts
from benchmarks.output import table
from hypnod.formats.recordings import open_recording
from hypnod.models.bundle import SHIPPED, load_model
from hypnod.pipeline.monitor import Monitor, analyse_batch
from hypnod.pipeline.recording import stage_recording
from hypnod.sensors.signals import Epoch, Sensor, Window
from hypnod.terms import EPOCH_S
from tests.support.processes import HYPNOD

BEDS = 200
UNITS = {"eeg": "uV", "ecg": "mV", "resp": "l"}


def cpu_s(job, repeats=3):
    """The median, after one run that warms up."""
    job()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return statistics.median(times)


def epoch_of(excerpt, number):
    at = number * EPOCH_S % SECONDS
    rows = {view: excerpt[view][at : at + EPOCH_S].ravel().astype(np.float32) for view in NAMES}
    return Epoch(number, tuple(Window(Sensor(NAMES[v], v, RATE_HZ), rows[v]) for v in NAMES))


def ward_s(model, excerpts, beds, epochs):
    """A bed-epoch's cost when each round of beds is one batch, with the contexts saved."""
    rounds = [
        [epoch_of(excerpts[b % len(excerpts)], n) for b in range(beds)] for n in range(epochs)
    ]

    def job():
        nights = [Monitor(model) for _ in range(beds)]
        for batch in rounds:
            analyse_batch(list(zip(nights, batch, strict=True)))
            for night in nights:
                night.dump()

    return cpu_s(job) / beds / epochs


def write_night(path, excerpts, hours, views):
    """The excerpts end to end, again and again."""
    signals = []
    for view in views:
        samples = np.concatenate([np.nan_to_num(excerpt[view]).ravel() for excerpt in excerpts])
        samples = np.resize(samples.astype(np.float32), hours * 3600 * RATE_HZ)
        limit = float(f"{3 * np.abs(samples).max():.1g}")
        signals.append(
            edfio.EdfSignal(
                samples,
                RATE_HZ,
                label=NAMES[view],
                physical_dimension=UNITS[view],
                physical_range=(-limit, limit),
            )
        )
    edfio.Edf(signals).write(path)
    return path


def score_s(path):
    def job():
        return list(stage_recording(open_recording(path), Monitor()))

    return cpu_s(job)


def tsfresh_s(epoch):
    frame = pd.DataFrame(
        {"id": 0, **{w.sensor.kind: w.samples.astype(float) for w in epoch.windows}}
    )
    efficient = tsfresh.feature_extraction.EfficientFCParameters()
    return cpu_s(
        lambda: tsfresh.extract_features(
            frame, efficient, column_id="id", n_jobs=0, disable_progressbar=True
        ),
        repeats=1,
    )


def yasa_s(raw_of):
    return cpu_s(lambda: yasa.SleepStaging(raw_of(), eeg_name=NAMES["eeg"]).predict())


def peak_mb(*arguments):
    child = subprocess.Popen([*HYPNOD, *arguments], stdout=subprocess.DEVNULL)
    peak = released.peak_mb(child)
    assert child.returncode == 0
    return peak


def wall_s(command):
    def once():
        start = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(9))


def main():
    warnings.simplefilter("ignore")
    mne.set_log_level("error")
    threadpool_limits(1)
    excerpts = three_view_excerpts(20)
    model = load_model()
    with tempfile.TemporaryDirectory() as scratch:
        three = write_night(Path(scratch, "three.edf"), excerpts, 8, NAMES)
        eeg = write_night(Path(scratch, "eeg.edf"), excerpts, 8, ["eeg"])
        long = write_night(Path(scratch, "long.edf"), excerpts, 80, NAMES)
        ten_minutes = mne.io.read_raw_edf(eeg).crop(0, 600).load_data()
        wide_s = tsfresh_s(epoch_of(excerpts[0], 0))
        rows = [
            (
                f"a bed-epoch, {BEDS} beds",
                ward_s(model, excerpts, BEDS, 10),
                "tsfresh's efficient set",
                wide_s,
            ),
            ("an epoch in `score`, 8 h", score_s(three) / 960, "tsfresh's efficient set", wide_s),
            (
                "an epoch, one bed alone",
                ward_s(model, excerpts, 1, 100),
                "YASA on the last 10 min",
                yasa_s(ten_minutes.copy),
            ),
            (
                "`score`, 8 h of EEG",
                score_s(eeg),
                "YASA",
                yasa_s(lambda: mne.io.read_raw_edf(eeg, preload=True)),
            ),
        ]
        table(
            ("CPU for", "hypnod, ms", "baseline", "baseline, ms", "times less"),
            [
                (name, 1e3 * ours, rival, 1e3 * theirs, theirs / ours)
                for name, ours, rival, theirs in rows
            ],
            digits=1,
        )
        hour = write_night(Path(scratch, "hour.edf"), excerpts, 1, NAMES)
        released.compare(hour, lambda each: ward_s(each, excerpts, 1, 100))
        short_mb, long_mb = peak_mb("score", three), peak_mb("score", long)
    help_s, python_s = wall_s([*HYPNOD, "--help"]), wall_s([sys.executable, "-c", "pass"])
    table(
        ("measure", "hypnod", "baseline", "its figure", "ratio"),
        [
            ("peak MB of `score` on 80 h", long_mb, "on 8 h", short_mb, long_mb / short_mb),
            (
                "seconds of `hypnod --help`",
                help_s,
                "Python doing nothing",
                python_s,
                help_s / python_s,
            ),
        ],
        digits=2,
    )
    size_mb = sum(file.stat().st_size for file in SHIPPED.iterdir()) / 1e6
    print(f"The shipped bundle takes {size_mb:.1f} MB.")


if __name__ == "__main__":
    main()
