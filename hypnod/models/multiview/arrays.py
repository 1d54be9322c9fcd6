"""Checks and converts the input of the methods that run on NumPy."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


def as_views(views: Sequence[ArrayLike], available: ArrayLike | None) -> tuple[list[Floats], Mask]:
    """The views with zeros where they are missing, and the mask of those that are available.

    If `available` is None, every view is available in every row.
    """
    arrays = [np.asarray(view, dtype=np.float64) for view in views]
    shapes = [array.shape for array in arrays]
    if not arrays or any(len(shape) != 2 or shape[0] != shapes[0][0] for shape in shapes):
        raise ValueError(f"views must be matrices with equally many rows, not {shapes}")
    shape = len(arrays[0]), len(arrays)
    mask = np.ones(shape, bool) if available is None else np.asarray(available, dtype=bool)
    if mask.shape != shape:
        raise ValueError(f"the mask must have shape {shape}, not {mask.shape}")
    filled = [np.where(mask[:, [v]], array, 0.0) for v, array in enumerate(arrays)]
    if not all(np.isfinite(array).all() for array in filled):
        raise ValueError("a view that is marked available holds NaN or infinity")
    return filled, mask
