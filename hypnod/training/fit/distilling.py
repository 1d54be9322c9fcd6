"""Teaching a causal network to give the answers of a teacher who sees the whole night."""

import numpy as np
from torch import Tensor, nn

from hypnod.models import context
from hypnod.models.encoder import Encoder
from hypnod.models.multiview.fitting import Training, fitted, tensor
from hypnod.models.multiview.layers import Initial, Weights
from hypnod.models.networks import ensemble
from hypnod.sensors.features.eeg import TAUGHT
from hypnod.sensors.signals import Floats
from hypnod.training.data.composing import Composer, unusual
from hypnod.training.data.examples import spread_over
from hypnod.training.data.sequences import running_sums
from hypnod.training.fit import teacher
from hypnod.training.fit.recipe import Recipe

NIGHTS = 600
STEPS = 4000
_ASKED_SHARE = 0.2
_YOUNG_EPOCHS = 60


def distil(
    encoder: Encoder, composer: Composer, recipe: Recipe, rng: np.random.Generator
) -> Initial:
    inputs, answers = [], []
    for _ in range(recipe.scaled(NIGHTS)):
        night = composer.night(rng, usual=True)
        features = _blurred(night.features[night.ok], encoder.weights["scale"], rng)
        if not len(features):
            continue
        x = encoder.standardise(features, features[:1])[:, : len(TAUGHT)]
        # The student also sees parts of the night alone, and must give the same answers for them.
        whole = np.arange(len(x))
        young = whole[rng.integers(len(x)) :][:_YOUNG_EPOCHS]
        odd = whole[unusual(night.classes[night.ok], rng)]
        asked = []
        for part, share in ((whole, _ASKED_SHARE), (young, 0.5), (odd, _ASKED_SHARE / 3)):
            kept = rng.random(len(part)) <= share
            kept[0] = True
            sums = running_sums(x[part], np.ones(len(part), dtype=bool))
            inputs.append(context.describe(x[part][kept], sums[kept]).astype(np.float32))
            asked.append(part[kept])
        answers.append(teacher.ask(features, np.concatenate(asked), rng))
    rows = tensor(np.concatenate(inputs))
    targets = tensor(spread_over(np.concatenate(answers), recipe.classes))

    def loss(weights: Weights, batch: Tensor) -> Tensor:
        return nn.functional.cross_entropy(ensemble(weights, rows[batch]), targets[batch])

    training = Training(recipe.scaled(STEPS), 256, 4e-3, weight_decay=0.2, seed=recipe.seed)
    return fitted((encoder.weights / "taught").own(), loss, np.ones(len(rows)), training)


def _blurred(features: Floats, scale: Floats, rng: np.random.Generator) -> Floats:
    """Mixed, rescaled and shifted features.

    The teacher can label them, which widens the training data.
    """
    mixed = features + rng.beta(0.3, 3, (len(features), 1)) * (rng.permutation(features) - features)
    centre = mixed.sum(0) / max(1, len(mixed))
    blurred: Floats = centre + (mixed - centre) * rng.uniform(0.7, 1.3)
    return blurred + scale * rng.normal(0, 0.1, len(scale))
