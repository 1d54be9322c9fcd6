"""Which k sensors to attach: active search, with κ on scored recordings as the oracle."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hypnod.config.selection import SelectionSettings
from hypnod.errors import HypnodError
from hypnod.models.agreement import kappa
from hypnod.models.model import Model
from hypnod.models.multiview.las import Las
from hypnod.models.multiview.oracle import select_views
from hypnod.pipeline.stager import Stager
from hypnod.sensors.signals import Floats
from hypnod.terms import STAGES, View
from hypnod.training.data.examples import Example, class_numbers
from hypnod.training.evaluation.restaging import restage

LEAST_GAIN = 0.005
# A sensor that more recordings lack would be judged on its absence, not on its worth.
LEAST_SHARE = 0.8


@dataclass(frozen=True)
class Candidate:
    name: str
    tracks: tuple[int | None, ...]
    """Its place among each recording's sensors."""


@dataclass(frozen=True)
class Trial:
    sensors: tuple[str, ...]
    kappa: float
    """An epoch without a stage counts as wrong."""
    staged_share: float


def candidates_of(
    examples: Sequence[Example], views: Sequence[View]
) -> tuple[list[Candidate], list[str]]:
    """The sensors that most recordings have, and the names of the rest.

    Where no sensor of a view is that common, each recording's first one stands for the view.
    """
    found: list[Candidate] = []
    rare: list[str] = []
    for view in views:
        places = [
            {t.name.casefold(): i for i, t in enumerate(e.tracks) if t.view == view}
            for e in examples
        ]
        names = {t.name.casefold(): t.name for e in examples for t in e.tracks if t.view == view}
        counts = Counter(key for each in places for key in each)
        common = [key for key in names if counts[key] >= LEAST_SHARE * len(examples)]
        rare += [name for key, name in names.items() if key not in common]
        found += [Candidate(names[key], tuple(each.get(key) for each in places)) for key in common]
        if names and not common:
            firsts = tuple(min(each.values(), default=None) for each in places)
            found.append(Candidate(f"any {view}", firsts))
    if not found:
        raise HypnodError(f"the recordings have no sensor of the model's views, {', '.join(views)}")
    return found, rare


def choose(
    model: Model,
    examples: Sequence[Example],
    candidates: Sequence[Candidate],
    budget: int,
    on_step: Callable[[], object] = lambda: None,
) -> tuple[Trial, list[Trial]]:
    """The best set of at most `budget` sensors, and all that were tried. Two steps a candidate."""
    stager, classes = Stager(model, SelectionSettings()), len(STAGES)
    truth = np.concatenate([class_numbers(e.labels, STAGES) for e in examples])
    scored = truth >= 0
    if len(np.unique(truth[scored])) < 2:
        raise HypnodError("comparing sensors needs scored epochs of at least two stages")
    trials: dict[frozenset[int], Trial] = {}

    def attach(chosen: frozenset[int]) -> Floats:
        """The scored epochs' probabilities, with one more class for having no stage."""
        results = []
        for place, example in enumerate(examples):
            attached = {candidates[c].tracks[place] for c in chosen}
            on = [track in attached for track in range(len(example.tracks))]
            results += restage(stager, example, np.outer(on, np.ones(len(example.labels), bool)))
        none = [0.0] * classes + [1.0]
        rows = [[*r.probabilities.values(), 0] if r.probabilities else none for r in results]
        said = np.array([STAGES.index(r.stage) if r.stage else classes for r in results])
        probabilities: Floats = np.array(rows)[scored]
        confusion = np.zeros((classes + 1, classes + 1))
        np.add.at(confusion, (truth[scored], said[scored]), 1)
        names = tuple(candidates[c].name for c in sorted(chosen))
        trials[chosen] = Trial(names, float(kappa(confusion)), 1 - probabilities[:, -1].mean())
        return probabilities

    def score(chosen: frozenset[int]) -> float:
        if chosen not in trials:
            attach(chosen)
        return trials[chosen].kappa

    alone = []
    for index in range(len(candidates)):
        alone.append(np.sqrt(attach(frozenset([index]))).ravel())
        on_step()
    # Sensors are similar if alone they give the same stages. Their span keeps LAS's matrix small.
    search = Las(np.linalg.qr(np.transpose(alone)).R.T)
    first = max(range(len(candidates)), key=lambda index: score(frozenset([index])))
    for answer in select_views(search, score, budget, first, LEAST_GAIN):
        best = trials[answer.chosen]
        on_step()
    return best, sorted(trials.values(), key=lambda trial: (len(trial.sensors), -trial.kappa))
