"""Hypopnoeas: the breathing's excursions fall by 30% for 10 s or more, and the SpO2 by 3 points.

That is the AASM's recommended rule, without its alternative of an arousal. Shallow breathing is
common and counts only with a desaturation, so the search starts from each desaturation and looks
back through the excursions that the pause detector has measured.
"""

from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np

from hypnod.pipeline.pauses import BASELINE_S, SHORTEST_S, baselines
from hypnod.sensors.signals import Floats

KEPT_S: Final = 540
"""Enough for a baseline, the longest hypopnoea and a desaturation that takes long to settle."""

Span = tuple[float, float]
"""A start and an end, in seconds into the night."""

_REDUCED: Final = 0.7
# Anything longer is a new level, as after a change of posture.
_LONGEST_S: Final = 120
# An excursion spans 4 s. The largest of three spans 6 s, which hold the whole of a slow breath.
_SPAN_S: Final = 6
# Blood takes time to reach the finger, so the SpO2 may begin to fall after breathing has recovered.
_LONGEST_DELAY_S: Final = 45
# The start of a desaturation is only known to within a few seconds.
_SLACK_S: Final = 10


def hypopnoea_before(
    fall_s: float, depths: Floats, end_s: int, pauses: Sequence[Span], counted: Sequence[Span]
) -> Span | None:
    """The hypopnoea that explains a desaturation which began at `fall_s`, if there is one.

    `depths` has an excursion for each second up to `end_s`. A reduction that holds one of the
    `pauses` is that pause, and one that overlaps those `counted` already is not counted twice.
    """
    reductions = [
        span
        for span in _reductions(depths, end_s)
        if span[0] <= fall_s + _SLACK_S and span[1] >= fall_s - _LONGEST_DELAY_S
        if not _overlaps(span, counted)
    ]
    nearest = min(reductions, key=lambda span: abs(span[1] - fall_s), default=None)
    return None if nearest is None or _overlaps(nearest, pauses) else nearest


def _reductions(depths: Floats, end_s: int) -> Iterator[Span]:
    """Each fall in the excursions that has ended. Its baseline is the two minutes before it."""
    largest = np.maximum(np.maximum(depths[2:], depths[1:-1]), depths[:-2])
    limits = _REDUCED * baselines(largest[:-1])
    first_s = end_s - len(limits) + 1
    start_s, limit = None, 0.0
    rows = zip(largest[BASELINE_S:].tolist(), limits.tolist(), strict=True)
    for time_s, (depth, own_limit) in enumerate(rows, first_s):
        if start_s is None:
            if depth <= own_limit:
                start_s, limit = time_s - _SPAN_S, own_limit
        elif not depth <= limit or time_s - start_s > _LONGEST_S:
            # A fall that runs into a gap has no known end, and is not counted.
            if depth > limit and time_s - 1 - start_s >= SHORTEST_S:
                yield start_s, time_s - 1
            start_s = None


def _overlaps(span: Span, others: Sequence[Span]) -> bool:
    return any(start_s < span[1] and span[0] < end_s for start_s, end_s in others)
