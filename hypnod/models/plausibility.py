"""Whether a window that looks alive is the kind of signal that its socket should carry.

This is a MACF of its own, over the few features that describe a signal's shape. The imputer's
likelihood would not do: the downstream loss trades it for accuracy.
"""

from functools import cached_property

import numpy as np

from hypnod.models.features import FeatureSet
from hypnod.models.multiview.layers import Array, Initial, Weights, under
from hypnod.models.multiview.macf_network import MacfNetwork, MacfSettings
from hypnod.sensors.signals import Floats


class Plausibility:
    def __init__(self, features: FeatureSet, weights: Weights) -> None:
        self.weights = weights
        self.columns = [features.names.index(name) for name in features.shape_names]
        self._own = weights / "flow" / "flows" / 0
        self.flow = MacfNetwork([len(self.columns)], MacfSettings(hidden=16))

    def initial(self) -> Initial:
        """`least` is the log density below which a window is implausible."""
        scaling = {"centre": np.zeros(len(self.columns)), "scale": np.ones(len(self.columns))}
        return scaling | {"least": np.array(-np.inf)} | under("flow", self.flow.initial())

    def shape(self, measured: Floats) -> Floats:
        shapes = measured.take(self.columns, axis=1)
        scaled: Floats = (shapes - self.weights["centre"]) / self.weights["scale"]
        return scaled

    @cached_property
    def _conditions(self) -> list[Array]:
        """The same for every window, as nothing is given. The flow must be fitted by now."""
        view, given = np.zeros((1, len(self.columns))), np.zeros((1, 1), dtype=bool)
        context = self.flow.context(self._own, 0, [view], given)
        return self.flow.flows[0].condition(self._own, context)

    def log_density(self, measured: Floats) -> Floats:
        x = self.shape(measured)[None]
        density: Floats = self.flow.flows[0].log_density_given(self._own, x, self._conditions)[0]
        return density

    def __call__(self, measured: Floats) -> list[bool]:
        with np.errstate(all="ignore"):
            verdicts: list[bool] = (self.log_density(measured) >= self.weights["least"]).tolist()
        return verdicts
