"""Long stretches in which a sensor passed its check, but nothing showed a sleeper."""

from collections.abc import Sequence
from itertools import groupby

from hypnod.messages import StageMessage
from hypnod.pipeline.result import Result
from hypnod.sensors.kinds import DIRECT_VIEWS
from hypnod.terms import observed_in

# In the slpdb excerpts, a worn belt went at most 11 epochs without a sign of breathing.
_LEAST_EPOCHS = 20
_Measured = Result | StageMessage | None


def without_stray_signal(results: Sequence[_Measured]) -> list[_Measured]:
    """Each epoch's result, with None in such stretches.

    `typical` alone will not do. A worn belt can lack it all night, though breaths or pauses show
    in it, and so can a waking EEG for 40 minutes.
    """
    kept: list[_Measured] = []
    for living, group in groupby(results, _shows_life):
        stretch = list(group)
        staged = [result for result in stretch if result and result.stage and not living]
        indirect = sum(DIRECT_VIEWS.isdisjoint(observed_in(result.views)) for result in staged)
        stray = indirect >= max(_LEAST_EPOCHS, len(staged) / 2)
        kept += [None] * len(stretch) if stray else stretch
    return kept


def _shows_life(result: _Measured) -> bool:
    if result is None or not observed_in(result.views):
        return False
    # An older store's epochs do not say whether they were typical.
    return result.typical is not False or result.pause_sensor is not None
