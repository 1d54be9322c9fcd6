"""κ against the number of labels at a site: the subjects that a bundle was not trained on.

Each subject is tested in turn. Labels come from the site's other subjects, whole excerpts first,
and the rest of their epochs are the unscored data.
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from benchmarks.held_out import confusion, difference, parser_of, unseen
from benchmarks.output import panels, table
from hypnod.models.agreement import kappa
from hypnod.training.data.examples import Measuring, load_examples
from hypnod.training.fit import adapt
from hypnod.training.fit.site import stage_site

LABELS = (25, 50, 100, 200, 400, 800)
REPEATS = 3
START, OWN = "starting model", "CMV-MED"


def keeping(site, count, rng):
    """The site with only so many labels."""
    order = rng.permutation(site.recordings.max() + 1)[site.recordings].argsort(kind="stable")
    kept = order[site.classes[order] >= 0][:count]
    return replace(site, classes=np.where(np.isin(range(len(order)), kept), site.classes, -1))


def methods(site, test):
    """What each method says of the test epochs. The three MEDs share their prior's variance."""

    def med(site, settings):
        return adapt.corrected(adapt.fit_with(site, settings), test).argmax(1)

    def flat(site):
        return np.nan_to_num(np.hstack(list(site.codes.values())))

    settings = replace(adapt.SETTINGS, variance=adapt.choose_variance(site))
    scored = site[site.classes >= 0]
    yield START, test.probabilities.argmax(1)
    yield OWN, med(site, settings)
    yield "MED on each view, no unscored data", med(scored, settings)
    yield "MED on the EEG alone", med(replace(scored, codes={"eeg": scored.codes["eeg"]}), settings)
    trees = ExtraTreesClassifier(50, min_samples_leaf=3, random_state=0)
    yield (
        "trees on the site's labels alone",
        trees.fit(flat(scored), scored.classes).predict(flat(test)),
    )


def main():
    parser = parser_of(__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("docs/images/adaptation.png"))
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    counts = defaultdict(list)
    for model, recordings in unseen(arguments.bundles):
        site = stage_site(model, load_examples(recordings, Measuring.for_model(model)))
        for subject in np.unique(site.subjects):
            others, test = site[site.subjects != subject], site[site.subjects == subject]
            if (others.classes >= 0).sum() < max(LABELS):
                raise SystemExit(f"{model.id} leaves under {max(LABELS)} labels to adapt with")
            matrices = defaultdict(lambda: np.zeros((len(LABELS), 7, 7)))
            for place, count in list(enumerate(LABELS)) * REPEATS:
                for name, said in methods(keeping(others, count, rng), test):
                    matrices[name][place] += confusion(test.classes, said)
            for name, each in matrices.items():
                counts[name].append(each)
    by_labels = {name: np.stack(each, axis=1) for name, each in counts.items()}
    totals = {name: each.sum(1) for name, each in by_labels.items()}
    print(f"{len(counts[OWN])} subjects, {totals[OWN][0].sum() / REPEATS:.0f} scored epochs\n")
    figure, (ax,) = panels(1)
    rows = []
    for name, total in totals.items():
        ax.plot(list(map(str, LABELS)), kappa(total), "--" if name == START else "o-", label=name)
        rows.append([name, *(f"{kappa(m):.3f} / {m.trace() / m.sum():.0%}" for m in total)])
    table(["κ / accuracy, by labels", *LABELS], rows)
    own = by_labels.pop(OWN)
    table([f"{OWN} minus", *LABELS], ([n, *map(difference, own, m)] for n, m in by_labels.items()))
    ax.set(xlabel="scored epochs", ylabel="κ on held-out subjects")
    figure.set_figwidth(8)
    figure.legend(loc="outside right center")
    figure.savefig(arguments.output, dpi=80)


if __name__ == "__main__":
    main()
