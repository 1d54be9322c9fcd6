"""`adapt` on 30 minutes of a new person's scoring, tested on the rest of that person's epochs."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.special import softmax

from benchmarks.held_out import EXCERPTS, confusion, parser_of, unseen
from benchmarks.output import table
from hypnod.models.agreement import kappa
from hypnod.terms import GROUPS, STAGES
from hypnod.training.data.examples import Measuring, load_examples
from hypnod.training.fit.adapt import Staged, adapt, corrected
from hypnod.training.fit.site import stage_site

SCORED, LEAST_TESTED = 60, 30


def figures(staged):
    """κ, then how many `reliable` stages are right and given, and the same of labels."""
    right, given = staged.stages == staged.truth, [label != "unsure" for label in staged.labels]
    held = np.array(
        [STAGES[t] in GROUPS[g] for t, g in zip(staged.truth, staged.labels, strict=True)]
    )
    counts = right[staged.reliable].sum(), staged.reliable.sum(), held[given].sum(), sum(given)
    return kappa(confusion(staged.truth, staged.stages)), *counts


def tries(model, person):
    """For each half-overlapping 30 minutes: whether the model changed, and both models' figures."""
    places = np.arange(len(person.classes))
    for first in places[: len(places) - SCORED + 1 : SCORED // 2]:
        given = (first <= places) & (places < first + SCORED)
        result, rest = adapt(model, person[given], []), person[~given]
        after = rest.probabilities
        if result.gained:
            after = softmax(corrected(result.model.settings.adaptations[-1], rest), axis=1)
        both = Staged.of(model, rest, rest.probabilities), Staged.of(result.model, rest, after)
        yield result.gained, [*map(figures, both)]


def main():
    parser = parser_of(__doc__)
    parser.add_argument("--data", type=Path, default=EXCERPTS)
    arguments, runs, people = parser.parse_args(), defaultdict(list), 0
    for model, recordings in unseen(arguments.bundles, arguments.data):
        site = stage_site(model, load_examples(recordings, Measuring.for_model(model)))
        for subject in np.unique(site.subjects):
            person = site[(site.subjects == subject) & (site.classes >= 0)]
            if len(person.classes) >= SCORED + LEAST_TESTED:
                people += 1
                for gained, both in tries(model, person):
                    runs[gained].append(both)
    print(f"{people} people; {len(runs[True])} tries made a change, {len(runs[False])} none\n")
    if runs[True]:
        changed = np.array(runs[True])
        rises = changed[:, 1, 0] - changed[:, 0, 0]
        print(f"κ rose by over 0.01 in {sum(rises > 0.01)}, and fell so in {sum(rises < -0.01)}\n")
        rows = (
            [when, total[0] / len(changed), total[1] / max(total[2], 1), total[3] / total[4]]
            for when, total in zip(("before", "after"), changed.sum(0), strict=True)
        )
        table(["where it changed", "mean κ", "`reliable` right", "labels right"], rows, digits=2)


if __name__ == "__main__":
    main()
