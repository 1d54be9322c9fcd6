"""How often `heart_rhythm` is irregular or fixed, by what the heart really did.

python -m benchmarks.rhythm

Only the people whom `hypnod train-rhythm` leaves out are reported.
"""

import argparse
from collections import defaultdict

import numpy as np

from benchmarks.excerpts import DATA
from benchmarks.output import table
from hypnod.models.rhythm import rhythms_of
from hypnod.training.data.rhythms import hearts


def measure(recordings):
    """By database and kind of epoch, each recording's rhythms where its beats were usable."""
    found = defaultdict(list)
    for heart in recordings:
        rhythms = np.array([rhythm or "" for rhythm in rhythms_of(heart.epochs())])
        for kind, mask in heart.kinds.items():
            if len(own := rhythms[mask & (rhythms != "")]):
                found[heart.database, kind].append(own)
    return found


def share(recordings, rhythm):
    return float(np.mean(np.concatenate(recordings) == rhythm))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="the training people instead")
    tuning = parser.parse_args().tuning
    rows = []
    for key, each in measure(heart for heart in hearts(DATA) if heart.held_out != tuning).items():
        by_recording = [share([one], "irregular") for one in each if len(one) >= 20] or [np.nan]
        counts = len(each), sum(map(len, each))
        shares = share(each, "irregular"), min(by_recording), max(by_recording)
        rows.append([*key, *counts, *shares, share(each, "fixed")])
    table(["data", "kind", "recordings", "epochs", "irregular", "least", "most", "fixed"], rows, 4)


if __name__ == "__main__":
    main()
