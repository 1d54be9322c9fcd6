"""Nights that were stored before the pipeline asked whether a signal shows a sleeper.

Up to 0.2.0, noise on a loose belt passed the quality check and was staged, mostly as sleep. The
store is never rewritten, so those stages are taken out when such a night is read.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Final

from hypnod.messages import StageMessage
from hypnod.sensors.kinds import DIRECT_VIEWS
from hypnod.terms import observed_in

# In the slpdb excerpts, a worn belt went at most 11 epochs without a sign of breathing.
_LEAST_EPOCHS: Final = 20
_UNSTAGED: Final = dict.fromkeys(
    ("stage", "confidence", "probabilities", "asleep", "label", "p_apnoea")
)


def without_staged_noise(messages: Sequence[StageMessage]) -> list[StageMessage]:
    """Remove the stages from long stretches that had no EEG and no sign of a sleeper."""
    kept: list[StageMessage] = []
    for doubtful, group in groupby(messages, _may_be_noise):
        stretch = list(group)
        staged = [message for message in stretch if doubtful and message.stage]
        indirect = sum(DIRECT_VIEWS.isdisjoint(observed_in(each.views)) for each in staged)
        if indirect >= max(_LEAST_EPOCHS, len(staged) / 2):
            stretch = [message.model_copy(update=_UNSTAGED) for message in stretch]
        kept += stretch
    return kept


def _may_be_noise(message: StageMessage) -> bool:
    """Whether a message may be of noise.

    `typical` alone cannot tell, since a worn belt that shows breaths can be atypical all night.
    """
    # Every version that writes `breathing_rhythm` also screens out noise.
    if "breathing_rhythm" in message.model_fields_set:
        return False
    shows_nobody = message.typical is False and message.pause_sensor is None
    return shows_nobody or not observed_in(message.views)
