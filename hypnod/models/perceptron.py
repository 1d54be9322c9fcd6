"""The small network that the detectors of heart rhythm and of breathing are made of."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import safetensors.numpy

from hypnod.models.apnoea import affine
from hypnod.sensors.signals import Floats


@dataclass(frozen=True)
class Perceptron:
    """One layer of rectified units and one output. Each matrix has its bias as its last row."""

    hidden: Floats
    output: Floats

    def logits(self, rows: Floats) -> Floats:
        return affine(np.maximum(affine(rows, self.hidden), 0.0), self.output)

    def dump(self) -> bytes:
        return safetensors.numpy.save(
            {name: np.ascontiguousarray(each, np.float32) for name, each in vars(self).items()}
        )


@cache
def load_perceptron(path: Path) -> Perceptron:
    arrays = safetensors.numpy.load_file(path)
    return Perceptron(**{name: each.astype(np.float64) for name, each in arrays.items()})
