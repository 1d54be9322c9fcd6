"""What the stager notes of an epoch for hindsight, which the published result does not hold.

The notes follow the epoch's `two_way` record, if it has one, in `Result.spectrum`. Nights that were
stored in format 2 have no notes.
"""

from collections.abc import Mapping
from typing import Final

import numpy as np

from hypnod.models import two_way
from hypnod.terms import STAGES

NOTES: Final = np.dtype(
    [
        # Given a sleep period, and before any adaptation.
        ("probabilities", "<f4", len(STAGES)),
        # What the adaptations then added to the log-probabilities without their label noise.
        ("correction", "<f4", len(STAGES)),
        # The arguments of `wake.advance`.
        ("evidence", "<f4"),
        ("by_heart", "?"),
        # The `log_odds` and `interval` of the heart's `SleepSigns`, or NaN if it was not observed.
        ("heart", "<f4", 2),
    ]
)


def split(records: Mapping[int, bytes]) -> tuple[dict[int, bytes], dict[int, np.void]]:
    """By epoch, the spectral network's records and the notes."""
    spectra, notes = {}, {}
    for epoch, record in records.items():
        if len(record) - NOTES.itemsize in (0, two_way.RECORD_BYTES):
            notes[epoch] = np.frombuffer(record[-NOTES.itemsize :], NOTES)[0]
            record = record[: -NOTES.itemsize]
        spectra[epoch] = record
    return spectra, notes
