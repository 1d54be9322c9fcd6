"""What earlier epochs add to a sensor's features: trailing means, and scaling by the night so far.

A sensor's past is a few decaying sums of its features, their squares and their count, so it takes
the same space after ten minutes as after ten days. Gaps only let the sums decay.
"""

import numpy as np

from hypnod.sensors.signals import Floats

# In epochs. The last is the night so far, which forgets slowly so that it suits a stay of days.
HALF_LIVES = np.array([1.2, 5.0, 40.0, 2000.0])
_DECAY = 0.5 ** (1 / HALF_LIVES[:, None])

# The population's mean and variance count as this many epochs of the night's own.
POPULATION_EPOCHS = 60
_POPULATION_VARIANCE = 0.6
_AGES = np.array([4.0, 30.0, 240.0])
AGES = len(_AGES)

BLOCKS = 3 * len(HALF_LIVES) - 1


def width(features: int) -> int:
    return BLOCKS * features + AGES


def begin(x: Floats) -> Floats:
    """The sums of a night that has only one epoch, with these features.

    The features are (..., F), and the sums are (..., half-lives, 2F + 1).
    """
    terms = np.concatenate([x, x * x, np.ones((*x.shape[:-1], 1), x.dtype)], axis=-1)
    return terms[..., None, :].repeat(len(HALF_LIVES), axis=-2)


def advance(sums: Floats, newest: Floats, elapsed_epochs: int = 1) -> Floats:
    """Add an epoch, given as its `begin`, to the sums."""
    advanced: Floats = sums * _DECAY**elapsed_epochs + newest
    return advanced


def seen(sums: Floats) -> Floats:
    """About how many epochs the night's scaling rests on."""
    return sums[..., -1, -1]


def moments(sums: Floats) -> tuple[Floats, Floats]:
    """The features' trailing means and variances, each (n, half-lives, F)."""
    averages, features = sums / sums[..., -1:], sums.shape[-1] // 2
    means, squares = averages[..., :features], averages[..., features:-1]
    return means, np.maximum(squares - means * means, 0.0)


def ages(sums: Floats) -> Floats:
    """How old the night is on three scales of time, each from −1 to 1."""
    count = seen(sums)[:, None]
    scaled: Floats = (count - _AGES) / (count + _AGES)
    return scaled


def describe(x: Floats, sums: Floats) -> Floats:
    """`BLOCKS` blocks of F columns, then the night's age, for (n, F) and the sums that hold them.

    The blocks are the features and their trailing means on the population's scale, the same on the
    night's scale, and each feature's recent standard deviation.
    """
    (means, variances), count = moments(sums), sums[:, -1:, -1:]
    own = count / (count + POPULATION_EPOCHS)
    centre = own * means[:, -1:]
    spread = np.sqrt(
        own * (variances[:, -1:] - _POPULATION_VARIANCE) + (_POPULATION_VARIANCE + 0.01)
    )
    recent = np.concatenate([x[:, None], means[:, :-1]], axis=1)
    restless = np.sqrt(variances[:, :-1] + 0.01) / spread - 0.5
    blocks = np.concatenate([recent, (recent - centre) / spread, restless], axis=1)
    return np.concatenate([blocks.reshape(len(x), -1), ages(sums)], axis=1)


def columns(features: int, chosen: int) -> list[int]:
    """Where `describe` puts all that it derives from the first `chosen` features."""
    derived = [block * features + i for block in range(BLOCKS) for i in range(chosen)]
    return [*derived, *range(BLOCKS * features, width(features))]
