"""The small networks of the detectors of apnoea, heart rhythm and breathing.

scikit-learn fits them, and their weights ship beside their code. The networks in a model bundle are
fitted by torch, and are in `networks.py`.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from hypnod.sensors.signals import Floats


def affine(rows: Floats, weights: Floats) -> Floats:
    """A linear layer. The last row of `weights` is its bias."""
    result: Floats = rows @ weights[:-1] + weights[-1]
    return result


@dataclass(frozen=True)
class DetectorWeights:
    """A base for dataclasses whose fields are arrays, which are stored in single precision."""

    def dump(self) -> bytes:
        return safetensors.numpy.save(
            {name: np.ascontiguousarray(each, np.float32) for name, each in vars(self).items()}
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**_arrays_in(path))


@dataclass(frozen=True)
class Perceptron(DetectorWeights):
    """One hidden layer of ReLU units, and one output. Both layers are `affine`."""

    hidden: Floats
    output: Floats

    def logits(self, rows: Floats) -> Floats:
        return affine(np.maximum(affine(rows, self.hidden), 0.0), self.output)


@cache
def _arrays_in(path: Path) -> dict[str, Floats]:
    arrays = safetensors.numpy.load_file(path)
    return {name: each.astype(np.float64) for name, each in arrays.items()}
