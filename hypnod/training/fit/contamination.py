"""Learning which of two leads at one time is the spoilt one.

A window is paired with a spoilt copy, which must score higher, and with a sound copy, which must
score the same.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from hypnod.models.encoder import Encoder
from hypnod.models.multiview.fitting import Training, fitted, tensor
from hypnod.models.multiview.layers import Weights
from hypnod.models.networks import ensemble, squared_weights
from hypnod.training.data.examples import Example, Track
from hypnod.training.fit.recipe import Recipe

_STEPS, _PENALTY = 2000, 1e-3
_SOUND_SHARE = 0.15
_MOST_EPOCHS = 30_000


def fit_contamination(encoder: Encoder, examples: Sequence[Example], recipe: Recipe) -> None:
    """Fit on the EEG leads and on the EOG leads that borrow their encoder.

    Subjects have equal weight.
    """
    leads = [(e.subject, t) for e in examples for t in e.tracks if t.copies is not None]
    epochs: Counter[str] = Counter()
    for subject, track in leads:
        epochs[subject] += int(track.ok.sum())
    stride = 1 + epochs.total() // _MOST_EPOCHS

    def standardised(track: Track, variant: int) -> NDArray[np.float32]:
        rows = track.columns(encoder.settings.features.names, variant)[track.ok][::stride]
        return encoder.standardise(rows, rows).astype(np.float32)

    pairs, targets, odds = [], [], []
    for subject, track in leads:
        assert track.copies is not None
        recorded = standardised(track, 0)
        spoilt_share = (1 - _SOUND_SHARE) / (len(track.copies) - 1)
        for copy in range(len(track.copies)):
            target, share = (1.0, spoilt_share) if copy else (0.5, _SOUND_SHARE)
            pairs.append([recorded, standardised(replace(track, features=track.copies), copy)])
            targets += [target] * len(recorded)
            odds += [share / epochs[subject]] * len(recorded)
    (first, second), wanted = tensor(np.concatenate(pairs, axis=1)), tensor(np.array(targets))

    def loss(weights: Weights, rows: Tensor) -> Tensor:
        logits = (ensemble(weights, second[rows]) - ensemble(weights, first[rows]))[:, 0]
        size: Tensor = squared_weights(weights)
        error = nn.functional.binary_cross_entropy_with_logits(logits, wanted[rows])
        return error + _PENALTY * size

    own = encoder.weights / "contamination"
    training = Training(recipe.scaled(_STEPS), 512, 1e-2, weight_decay=0, seed=recipe.seed)
    own.update(fitted(own.own(), loss, odds, training))
