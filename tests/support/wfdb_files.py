"""Small WFDB files, written by the wfdb package."""

import numpy as np
import wfdb


def write_annotations(path, samples, *, symbols=None, notes=None, rate_hz=None):
    annotation = wfdb.Annotation(
        path.stem,
        path.suffix[1:],
        sample_indices=np.array(samples),
        symbols=symbols or ['"'] * len(samples),
        notes=notes,
        fs=rate_hz,
    )
    wfdb.write_annotations(path, annotation)


def write_eeg(record, millivolts, rate_hz):
    wfdb.write_signals(
        record,
        millivolts,
        fs=rate_hz,
        kind="physical",
        formats="16",
        channel_names=["EEG (C4-A1)"],
        units=["mV"],
    )
