"""What heart and breathing may add to an EEG or EOG.

Their evidence has a bias for each person, since it depends on age, fitness and illness. So only its
change from its recent mean counts, and only up to the model's bound.
"""

from collections.abc import Mapping

import numpy as np

from hypnod.models.calibration import normalised
from hypnod.models.model import Model
from hypnod.pipeline.night import NightState
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.signals import Floats
from hypnod.terms import View

# A view's recent mean covers about a quarter of an hour, and starts with five epochs of zero.
_DECAY, _NEUTRAL_EPOCHS = 0.97, 5


def with_auxiliary_views(
    model: Model, night: NightState, codes: Mapping[View, Floats], evidence: Floats
) -> Floats:
    """The evidence of an epoch's best views, moved by the others among its observed `codes`."""
    bound = model.settings.auxiliary_bound
    auxiliary = [view for view in codes if not KINDS[view].shows_stages]
    if not bound or not 0 < len(auxiliary) < len(codes):
        return evidence
    change = np.zeros(len(evidence))
    for view in auxiliary:
        key, logits = f"lightness/{view}", codes[view] @ model.lightness[view]
        sums = night.memory.get(key, np.zeros(len(logits) + 1))
        change += logits - sums[:-1] / (sums[-1] + _NEUTRAL_EPOCHS)
        night.memory[key] = _DECAY * sums + np.append(logits, 1)
    return normalised(evidence * np.exp(bound * np.tanh(change / bound)))
