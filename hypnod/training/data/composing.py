"""Whole nights of EEG features, put together from the pieces that there are.

Short excerpts and patchy recordings never show how features look on a whole night's scale. A
composed night follows a real hypnogram with one subject's real epochs. Stages that the subject
lacks are borrowed from another, and moved by the difference between the two.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from hypnod.sensors.signals import Floats
from hypnod.terms import LABELS
from hypnod.training.data.examples import Ints, Mask
from hypnod.training.data.sequences import FeatureRun

_LEAST_EPOCHS = 6
_UNUSUAL_SHARE = 0.2


def unusual(classes: Ints, rng: np.random.Generator) -> Mask:
    """The epochs to keep for a night with unusual shares of the stages, such as a sleepless one."""
    chances = rng.random(len(LABELS)) ** 2
    luck = rng.random(len(classes) // 10 + 1).repeat(10)[: len(classes)]
    kept: Mask = luck * chances[classes].max() <= chances[classes]
    return kept


class Composer:
    def __init__(
        self, pieces: Iterable[tuple[str, FeatureRun]], hypnograms: Sequence[Ints]
    ) -> None:
        """`pieces` with one key come from the same person through the same equipment."""
        found: defaultdict[tuple[str, int], list[Floats]] = defaultdict(list)
        for key, run in pieces:
            for stage in np.unique(run.classes[run.ok & (run.classes >= 0)]).tolist():
                found[key, stage].append(run.features[run.ok & (run.classes == stage)])
        pools = {key: np.nan_to_num(np.concatenate(rows)) for key, rows in found.items()}
        self._pools = {key: pool for key, pool in pools.items() if len(pool) >= _LEAST_EPOCHS}
        self._hypnograms = hypnograms
        self._donors: defaultdict[int, list[str]] = defaultdict(list)
        self._stages: defaultdict[str, list[int]] = defaultdict(list)
        for key, stage in self._pools:
            self._donors[stage].append(key)
            self._stages[key].append(stage)
        self._means = {
            key: pool.reshape(-1, pool.shape[-1]).mean(0) for key, pool in self._pools.items()
        }
        self._effects = self._stage_effects()

    @property
    def possible(self) -> bool:
        return bool(self._pools and self._hypnograms)

    def _stage_effects(self) -> dict[int, Floats]:
        """Each stage's part, when a pool's mean is taken as a subject's part plus a stage's."""
        if not self._pools:
            return {}
        keys, stages = list(self._stages), list(self._donors)
        design = np.zeros((len(self._means), len(stages) + len(keys)))
        for row, (key, stage) in enumerate(self._means):
            design[row, [stages.index(stage), len(stages) + keys.index(key)]] = 1
        parts = np.linalg.lstsq(design, np.array(list(self._means.values())))[0]
        return dict(zip(stages, parts, strict=False))

    def _offset(self, key: str, rng: np.random.Generator) -> Floats:
        stages = self._stages[key]
        # Wake differs between people in ways that say little about their sleep.
        weights = rng.dirichlet([0.5 if stage == 0 else 2 for stage in stages])
        offset: Floats = weights @ [self._means[key, s] - self._effects[s] for s in stages]
        return offset

    def night(self, rng: np.random.Generator, *, usual: bool = False) -> FeatureRun:
        classes = self._hypnograms[int(rng.integers(len(self._hypnograms)))]
        if rng.random() < 0.5:
            classes = classes[rng.integers(min(60, len(classes))) :]
        if not usual and rng.random() < _UNUSUAL_SHARE:
            classes = classes[unusual(classes, rng)]
        return self._filled(classes, rng)

    def stretch(self, epochs: int, rng: np.random.Generator) -> FeatureRun:
        """A run of at most `epochs` epochs, starting at a random time of a night."""
        classes = self._hypnograms[int(rng.integers(len(self._hypnograms)))]
        return self._filled(classes[rng.integers(max(1, len(classes) - epochs)) :][:epochs], rng)

    def _filled(self, classes: Ints, rng: np.random.Generator) -> FeatureRun:
        host = list(self._stages)[rng.integers(len(self._stages))]
        offset = self._offset(host, rng)
        features = np.zeros((len(classes), *next(iter(self._pools.values())).shape[1:]))
        for stage, donors in self._donors.items():
            own = host in donors and rng.random() < 0.8
            donor = host if own else donors[rng.integers(len(donors))]
            pool = self._pools[donor, stage]
            at = classes == stage
            # Taken in their recorded order, neighbours stay as alike as real ones.
            features[at] = pool[(rng.integers(len(pool)) + np.arange(at.sum())) % len(pool)]
            if not own:
                # People differ stage by stage too, and only some of that is kept.
                personal = self._means[donor, stage] - self._effects[stage]
                features[at] += offset - personal
                features[at] += rng.random() * (personal - self._offset(donor, rng))
        return FeatureRun(features, np.isin(classes, list(self._donors)), classes)
