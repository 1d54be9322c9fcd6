"""The processor time that vitals, rhythms, pauses and apnoea add to the rest of a bed-epoch.

python -m benchmarks.analysers
"""

import time
from unittest.mock import patch

from benchmarks.excerpts import DATA
from benchmarks.output import table
from hypnod.formats.recordings import open_recording
from hypnod.formats.recordings.epochs import epochs_of
from hypnod.pipeline import monitor, oximetry, presence, rhythms

# EEG, ECG, two breathing sensors and SpO2, with a pause or a desaturation in most minutes.
RECORD = DATA / "slpdb-excerpts" / "slp60_0107.hea"


def milliseconds(epochs, beds):
    monitors = [monitor.Monitor() for _ in range(beds)]
    began = time.process_time()
    for epoch in epochs:
        monitor.analyse_batch([(each, epoch) for each in monitors])
    return 1000 * (time.process_time() - began) / beds / len(epochs)


def main():
    epochs, rows = list(epochs_of(open_recording(RECORD))), []
    for beds, repeats in ((1, 15), (64, 2)):
        whole = min(milliseconds(epochs, beds) for _ in range(repeats))
        with (
            patch.object(monitor, "ANALYSERS", ()),
            patch.object(oximetry, "drop_artefacts", len),
            patch.object(presence, "confirm", len),
            patch.object(rhythms, "judge", len),
        ):
            rest = min(milliseconds(epochs, beds) for _ in range(repeats))
        rows.append((beds, rest, whole - rest, whole / rest))
    table(("beds in a batch", "ms without them", "ms added", "ratio"), rows, digits=2)


if __name__ == "__main__":
    main()
