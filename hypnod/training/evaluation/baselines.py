"""The other ways to cope with a missing view, on the same encoders as the model itself."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hypnod.models.model import IMPUTERS, Model
from hypnod.models.multiview.layers import Weights, softmax, under, zero_filled
from hypnod.sensors.signals import Floats
from hypnod.training.data.coded import Coded
from hypnod.training.data.examples import Mask
from hypnod.training.fit import fusion
from hypnod.training.fit.calibrating import calibrate
from hypnod.training.fit.recipe import GAMMAS, Recipe
from hypnod.training.fit.train import Draft, finish, imputer_settings


class MeanFill(Model):
    def __init__(self, model: Model, nights: Coded) -> None:
        super().__init__(model.settings, model.weights.arrays)
        having = zip(nights.codes, nights.available.T, strict=True)
        self._means = [code[rows].mean(0) for code, rows in having]

    def classify_incomplete(self, codes: Sequence[Floats], observed: Mask) -> Floats:
        parts = zip(codes, observed.T, self._means, strict=True)
        filled = [np.where(seen[:, None], code, mean) for code, seen, mean in parts]
        return self.classify(self.deferred(filled, observed))


class PerSubset(Model):
    """One classifier for each set of views, trained on every epoch that has them."""

    def __init__(self, model: Model, nights: Coded, recipe: Recipe) -> None:
        super().__init__(model.settings, model.weights.arrays)
        self._nights, self._recipe = nights[nights.classes >= 0], recipe
        self._fitted: dict[bytes, Weights] = {}

    def _weights_for(self, shown: Mask) -> Weights:
        rows = self._nights[self._nights.available[:, shown].all(1)]
        if not shown.any() or not len(rows.classes):
            return self.weights / "classifier"
        available = rows.available & shown
        rows = replace(rows, codes=zero_filled(rows.codes, available), available=available)
        return Weights(fusion.fit_classifier(self, rows, self._recipe))

    def classify_incomplete(self, codes: Sequence[Floats], observed: Mask) -> Floats:
        filled = self.deferred(zero_filled(codes, observed), observed)
        logits = np.zeros((len(observed), len(self.settings.classes)))
        for shown in np.unique(observed, axis=0):
            if (key := shown.tobytes()) not in self._fitted:
                self._fitted[key] = self._weights_for(shown)
            rows = (observed == shown).all(1)
            logits[rows] = self.classifier(self._fitted[key], [code[rows] for code in filled])
        probabilities: Floats = softmax(logits)
        return probabilities


def rivals(drafted: Draft, finished: Model) -> Iterator[tuple[str, Model]]:
    """The baselines, by name. Each gets a calibration of its own."""
    recipe, model = drafted.recipe, drafted.model
    for name, rival in (
        ("mean fill", MeanFill(finished, drafted.nights)),
        ("classifier per subset", PerSubset(finished, drafted.nights, recipe)),
    ):
        calibrate(rival, drafted.nights)
        yield name, rival
    for gamma in GAMMAS:
        same = gamma == recipe.gamma
        yield (
            f"{recipe.imputer.upper()}, γ = {gamma:g}",
            finished if same else finish(drafted, gamma),
        )
    for name in IMPUTERS.keys() - {recipe.imputer}:
        own = imputer_settings(name, recipe)
        other = Model(replace(model.settings, imputer=name, imputer_settings=own))
        kept = model.weights.arrays.keys() - under("imputer", model.imputer.initial())
        other.weights.update({key: model.weights[key] for key in kept})
        other = fusion.fit_imputer(other, drafted.rows, recipe)
        yield f"{name.upper()} + DSL", finish(replace(drafted, model=other))
