"""Fitting the network that finds irregular rhythms.

The recordings hold few people with ectopy and no pulse waves. So sinus rhythms are also shown with
made-up ectopic beats, and all rhythms at other rates, with jitter and with missed beats.
"""

from collections.abc import Iterable, Iterator
from typing import Final

import numpy as np

from hypnod.models.perceptron import Perceptron
from hypnod.models.rhythm import EPOCHS, network_inputs, recent_summaries
from hypnod.sensors.signals import Floats
from hypnod.training.data.rhythms import FREQUENT_ECTOPY, RARE_ECTOPY, Heart
from hypnod.training.fit.perceptron import fit_perceptron

# How many examples each recording gives at most, so that long ones do not outweigh the others.
_EXAMPLES: Final = {"fibrillation": 700, "ectopy": 150, "sinus": 900, "by day": 250}
_MADE_UP_SHARE: Final = 0.25
_ONSET_SHARE: Final = 0.15

Stretch = list[Floats | None]


def train(hearts: Iterable[Heart], seed: int = 0) -> Perceptron:
    """Learns from those that are not held out."""
    rng = np.random.default_rng(seed)
    examples = [
        (recent_summaries(stretch)[-1], irregular)
        for heart in hearts
        if not heart.held_out
        for stretch, irregular in _examples(heart, rng)
    ]
    recent, labels = map(np.array, zip(*examples, strict=True))
    # A spell begins suddenly, so some irregular examples get the earlier epochs of a usual one.
    usual = recent[~labels]
    for at in np.flatnonzero(labels & (rng.random(len(labels)) < _ONSET_SHARE)):
        before = rng.integers(1, EPOCHS)
        recent[at, :before] = usual[rng.integers(len(usual)), :before]
    known = np.isfinite(recent[:, -1, 0])
    return fit_perceptron(network_inputs(recent[known]), labels[known], seed)


def _examples(heart: Heart, rng: np.random.Generator) -> Iterator[tuple[Stretch, bool]]:
    epochs = heart.epochs()
    usable = np.array([each is not None for each in epochs])
    for kind, most in _EXAMPLES.items():
        ends = np.flatnonzero(usable & heart.kinds.get(kind, False))
        for end in rng.choice(ends, min(most, 3 * len(ends))):
            # A recording may begin anywhere.
            length = EPOCHS if rng.random() < 0.8 else rng.integers(1, EPOCHS)
            stretch = epochs[max(0, end + 1 - length) : end + 1]
            irregular = kind in ("fibrillation", "ectopy")
            yield _altered(stretch, rng, irregular=irregular), irregular
            if kind == "sinus" and rng.random() < _MADE_UP_SHARE:
                share = rng.uniform(FREQUENT_ECTOPY, 0.6)
                yield _altered(_with_ectopy(stretch, share, rng), rng, irregular=True), True


def _altered(stretch: Stretch, rng: np.random.Generator, *, irregular: bool) -> Stretch:
    """As another heart and another sensor might give it."""
    if rng.random() < 0.4:
        return stretch
    if not irregular and rng.random() < 0.3:
        stretch = _with_ectopy(stretch, rng.uniform(0, RARE_ECTOPY), rng)
    # Fibrillation is slower in sleep and under treatment than in these recordings.
    slowing = rng.uniform(0.9, 1.9) if irregular else rng.uniform(0.85, 1.2)
    jitter_s, missed = rng.uniform(0, 0.012), rng.choice([0, 0, 0.03, 0.08])

    def alter(times_s: Floats) -> Floats:
        kept_s = slowing * times_s[rng.random(len(times_s)) >= missed]
        return np.sort(rng.normal(kept_s[kept_s < times_s[-1]], jitter_s))

    return [None if each is None else alter(each) for each in stretch]


def _with_ectopy(stretch: Stretch, share: float, rng: np.random.Generator) -> Stretch:
    """With that share of the beats early, at random or in a pattern such as bigeminy."""
    early, patterned = rng.uniform(0.15, 0.45), rng.random() < 0.4
    # A ventricular beat leaves the next one on time, and an atrial one brings it forward.
    carried = rng.choice([0, rng.uniform(0.3, 1)])

    def alter(times_s: Floats) -> Floats:
        count = len(times_s) - 1
        if patterned:
            every = max(2, round(1 / max(share, 1e-3)))
            ectopic = (np.arange(count) + rng.integers(every)) % every == 0
        else:
            ectopic = rng.permutation(count) < round(min(share, 0.4) * count)
        advance_s = ectopic * np.diff(times_s).clip(max=1.5) * rng.normal(early, 0.02, count)
        shift_s = advance_s + carried * (advance_s.cumsum() - advance_s)
        return np.sort(np.append(times_s[0], times_s[1:] - shift_s))

    return [None if each is None else alter(each) for each in stretch]
