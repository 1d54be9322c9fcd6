"""How the model does on people who are awake, and what heart and breathing do beside an EEG.

    python -m benchmarks.people FOLDS/fold-* --without-night BUNDLE

Each person is staged by the first bundle that was trained without them. Results are live, and the
figures of a report are in hindsight. The first minute of each excerpt is left out of its κ.
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.excerpts import DATA
from benchmarks.held_out import confusion, parser_of, unseen
from benchmarks.output import table
from hypnod.models.agreement import kappa
from hypnod.models.bundle import load_model
from hypnod.pipeline.monitor import Monitor
from hypnod.terms import STAGES
from hypnod.training.data.datasets import find_scored
from hypnod.training.data.days import subject_of_unscored
from hypnod.training.data.examples import class_numbers
from hypnod.training.data.folds import subject_digest
from tests.support import people

FIRST_MINUTE = 2
PARTS = ("days", "awake", "views", "night")


def left_out(models, folder, pattern):
    for path in sorted((DATA / folder).glob(pattern)):
        digest = subject_digest(subject_of_unscored(path))
        if not (new := [model for model in models if digest not in model.settings.subjects]):
            raise SystemExit(f"every bundle was trained on {path}")
        yield path, new[0]


def range_text(figure, per=1):
    ends = (figure.value, *figure.range) if figure.range else None
    return "{:.1f} ({:.1f} to {:.1f})".format(*np.divide(ends, per)) if ends else "null"


def days(models):
    rows, early, in_bed, met = [], [], [], []
    for path, model in left_out(models, "mmash", "*.npz"):
        results, arrays = people.staged_day(path, model)
        asleep, (evening, bed) = (
            people.labelled_sleep(results),
            people.evening_and_bed(results, arrays),
        )
        total = people.figures_of(results, model)["total_sleep_min"]
        least, most = people.possible_sleep_min(arrays)
        early += asleep[evening].tolist()
        in_bed += asleep[bed].tolist()
        met.append(bool(total.range) and total.range[0] <= most and total.range[1] >= least)
        span = f"{least / 60:.1f} to {most / 60:.1f}"
        rows.append(
            (path.stem, asleep[evening].mean(), asleep[bed].mean(), range_text(total, 60), span)
        )
    rows.append(("all", np.mean(early), np.mean(in_bed), f"{sum(met)} of {len(met)} meet", ""))
    table(("mmash", "sleep before 22:00", "in bed", "total sleep, h", "possible"), rows)
    totals = {}
    for path, model in left_out(models, "nsr2db-beats", "*.npz"):
        results, _ = people.staged_day(path, model)
        totals[path.stem] = people.figures_of(results, model)["total_sleep_min"]
    known = [total for total in totals.values() if total.range]
    possible = sum(180 <= total.value <= 720 for total in known)
    too_long = sum(total.range[0] > 720 for total in known)
    summary = f"{possible} of {len(totals)} from 3 to 12 h; {too_long} wholly over 12 h"
    rows = [(name, range_text(total, 60)) for name, total in totals.items()]
    table(("nsr2db", "total sleep, h"), [*rows, ("all", summary)])


def awake(models):
    rows = []
    for folder, kinds in (
        ("eegmat-awake", "eeg"),
        ("eegmat-awake", "eeg ecg"),
        ("eegmat-awake", "ecg"),
        ("muse-awake", "eeg"),
    ):
        nights = [
            Monitor(model).analyse(people.recorded_epochs(path, *kinds.split()))
            for path, model in left_out(models, folder, "*.edf")
        ]
        results = [result for night in nights for result in night if result.stage]
        asleep = people.labelled_sleep(results)
        reliable = sum(result.reliable and result.stage != "W" for result in results)
        first = sum(people.labelled_sleep([night[0] for night in nights]))
        rows.append((folder, kinds, len(results), asleep.mean(), reliable, first))
    table(("awake", "sensors", "epochs", "labelled sleep", "reliable sleep", "sleep at once"), rows)


def numbers(results):
    return np.array([STAGES.index(result.stage) if result.stage else -1 for result in results])


def views(bundles):
    counts = defaultdict(lambda: np.zeros((2, 7, 7)))
    for model, recordings in unseen(bundles):
        for scored in recordings:
            truth = class_numbers(scored.labels, STAGES)[FIRST_MINUTE:]
            for place, kinds in enumerate([("eeg",), ("eeg", "ecg", "resp")]):
                results = Monitor(model).analyse(people.recorded_epochs(scored.path, *kinds))
                counts[scored.subject][place] += confusion(truth, numbers(results)[FIRST_MINUTE:])
    each = {subject: kappa(own) for subject, own in sorted(counts.items())}
    each |= {"mean": np.mean([*each.values()], axis=0), "pooled": kappa(sum(counts.values()))}
    rows = [(name, alone, added, added - alone) for name, (alone, added) in each.items()]
    table(("κ", "EEG", "with heart and breathing", "gain"), rows)


def night(model):
    (scored,) = find_scored([str(DATA / "ucddb-night")])
    epochs, truth = people.recorded_epochs(scored.path, "eeg"), class_numbers(scored.labels, STAGES)
    truth[[np.isnan(epoch.windows[0].samples).mean() > 0.5 for epoch in epochs]] = -1

    def agreement(epochs):
        return float(kappa(confusion(truth, numbers(Monitor(model).analyse(epochs)))))

    hearts = [
        agreement(people.beside(epochs, people.recorded_epochs(path, "ecg")))
        for path in sorted((DATA / "mitdb").glob("*.hea"))
    ]
    rows = [
        ("as recorded", agreement(epochs)),
        ("halved and low-passed at 30 Hz", agreement(people.halved_and_low_passed(epochs))),
        (f"beside the worst of mitdb's {len(hearts)} hearts", min(hearts)),
    ]
    table(("ucddb-night", "κ"), rows)
    deep = np.isin(truth, (STAGES.index("N2"), STAGES.index("N3")))
    starts = np.flatnonzero(deep[:-1] & deep[1:])
    renumbered = ([replace(epochs[at + n], number=n) for n in range(2)] for at in starts)
    found = [people.labelled_sleep(Monitor(model).analyse(pair))[1] for pair in renumbered]
    print(
        f"Of {len(found)} starts in N2 or N3, {np.mean(found):.0%} are sleep by the second epoch."
    )


def main():
    parser = parser_of(__doc__)
    parser.add_argument("--without-night", type=Path, help="a bundle that never saw ucddb-night")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    models = [load_model(bundle) for bundle in arguments.bundles]
    if "days" in arguments.only:
        days(models)
    if "awake" in arguments.only:
        awake(models)
    if "views" in arguments.only:
        views(arguments.bundles)
    if "night" in arguments.only and arguments.without_night:
        night(load_model(arguments.without_night))


if __name__ == "__main__":
    main()
