"""How fast a review finds the errors, with the scorer standing in for the reviewer.

    python -m benchmarks.review build/without-night build/accuracy/fold-*

Each person is staged in hindsight by the first bundle that was trained without them. An slpdb man's
excerpts are taken as one night with gaps. The search's constants were set on `TUNED_ON` and on
dod-scorers, so the figures that count are those of the others.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

import hypnod
from benchmarks.excerpts import DATA
from benchmarks.held_out import EXCERPTS, confusion, parser_of
from benchmarks.output import table
from hypnod.models.agreement import kappa
from hypnod.review.search import Search
from hypnod.terms import STAGES
from hypnod.training.data.datasets import find_scored
from hypnod.training.data.examples import class_numbers
from hypnod.training.data.folds import subject_digest

TUNED_ON = ("slp01", "slp03", "slp14", "slp32", "slp48", "slp61", "slp67")
SHARES = (0, 0.05, 0.1, 0.2, 0.4)
GAP_EPOCHS = 20


@dataclass
class Case:
    """Stages are by number. Both are −1 in an epoch that lacks a signal or a scorer's stage."""

    probabilities: np.ndarray
    said: np.ndarray
    truth: np.ndarray

    @classmethod
    def of(cls, recordings, model):
        parts = []
        for scored in recordings:
            night = hypnod.stage(scored.path, model=model, hindsight=True).night
            stages = (class_numbers(each, STAGES) for each in (night.said, scored.labels))
            parts += [np.column_stack([night.probabilities, *stages])]
            parts += [np.full((GAP_EPOCHS, len(STAGES) + 2), np.nan)]
        rows = np.concatenate(parts)
        said, truth = np.where((rows >= 0).all(1), rows[:, -2:].T, -1).astype(int)
        return cls(rows[:, :-2], said, truth)

    @property
    def epochs(self):
        return int((self.truth >= 0).sum())

    def search(self):
        return Search(self.probabilities, [STAGES[n] if n >= 0 else None for n in self.said])

    def after(self, asked, share):
        """The stages once that share of the epochs has been answered."""
        stages, answered = self.said.copy(), asked[: round(share * self.epochs)]
        stages[answered] = self.truth[answered]
        return stages


def by_search(case):
    """The epochs in the order asked, and the estimate of the errors left before each."""
    search, asked, estimates = case.search(), [], []
    for _ in range(round(max(SHARES) * case.epochs) + 1):
        estimates.append(search.chances().sum())
        asked.append(search.order()[0])
        search.learn(asked[-1], STAGES[case.truth[asked[-1]]])
    return asked, estimates


def by_rule(case, boost):
    """The least sure first. With `boost`, an error raises the odds of nearby epochs alike."""
    places, asked = np.arange(len(case.said)), []
    logits = np.where(case.said >= 0, logit(1 - case.probabilities[places, case.said]), -np.inf)
    for _ in range(round(max(SHARES) * case.epochs)):
        asked.append(epoch := logits.argmax())
        logits[epoch] = -np.inf
        if case.said[epoch] != case.truth[epoch]:
            nearness = np.exp(-(np.abs(places - epoch) - 1) / 2)
            logits += boost * nearness * (case.said == case.said[epoch])
    return asked


def cases_in(folder, models):
    people = defaultdict(list)
    for scored in find_scored([str(folder)]):
        people[scored.subject].append(scored)
    return {
        subject: Case.of(recordings, unseen[0])
        for subject, recordings in people.items()
        if (unseen := [m for m in models if subject_digest(subject) not in m.settings.subjects])
    }


def main():
    models = [*map(hypnod.load_model, parser_of(__doc__).parse_args().bundles)]
    men = cases_in(EXCERPTS, models)
    groups = {
        "ucddb-night": [*cases_in(DATA / "ucddb-night", models).values()],
        "slpdb": [case for name, case in men.items() if name not in TUNED_ON],
        "slpdb, tuned on": [case for name, case in men.items() if name in TUNED_ON],
    }
    kappas, estimates = [], []
    for name, cases in ((name, cases) for name, cases in groups.items() if cases):
        searched = [by_search(case) for case in cases]
        orders = {
            "least sure first": [by_rule(case, 0) for case in cases],
            "and an error's neighbours": [by_rule(case, 2.5) for case in cases],
            "LAS": [asked for asked, _ in searched],
        }
        people = f"{name} ({len(cases)}, {sum(case.epochs for case in cases)} epochs)"
        for method, each in orders.items():
            pairs = [*zip(cases, each, strict=True)]
            counts = [sum(confusion(c.truth, c.after(a, s)) for c, a in pairs) for s in SHARES]
            kappas.append([people, method, *map(float, map(kappa, counts))])
        for case, (asked, guesses) in zip(cases, searched, strict=True):
            said = [guesses[round(share * case.epochs)] for share in SHARES]
            left = [(case.after(asked, share) != case.truth).sum() for share in SHARES]
            estimates.append((name, np.array(said), np.array(left)))
    shares = [f"{share:.0%}" for share in SHARES]
    table(["people", "κ, by the share checked", *shares], kappas)
    rows = ([name, *map("{:.0f} / {}".format, said, left)] for name, said, left in estimates)
    table(["errors left: estimated / true", *shares], rows)
    held_out = [(said, left) for name, said, left in estimates if "tuned" not in name]
    close = sum((said <= 2 * left) & (left <= 2 * said) for said, left in held_out)
    table([f"of {len(held_out)} people", *shares], [["within a factor of two", *close]])


if __name__ == "__main__":
    main()
