"""Whether the person in the bed has gone to sleep at all.

The encoders learnt from the middle of nights, so they give the stages of someone who is trying to
sleep. This module keeps the log odds that a sleep period is under way. They start low, each epoch's
signs move them, and whatever probability they leave to being awake is given to W.

Two views have a network of their own for those signs. The EEG's judges each window alone, on the
population's scale, because by a recording's own scale a person who has only been awake looks
average. The heart's never sees the absolute rate, only the rate relative to the person's rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan
from typing import Final

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit, logit

from hypnod.models import context
from hypnod.models.calibration import normalised
from hypnod.models.multiview.layers import Weights
from hypnod.models.networks import ensemble
from hypnod.sensors.signals import Floats

AT_START: Final = -2.0
"""The log odds with which a night begins."""
ESTABLISHED: Final = 12.0
"""The log odds from which a stage of sleep may be `reliable`. It takes seven clear epochs."""
KNOWN_EPOCHS: Final = 20
"""From this many epochs of a sensor on, the heart or breathing counts in full."""
HINDSIGHT_INPUTS: Final = 10

# From the lowest log odds, two clear epochs show sleep. From the highest, it takes a quarter of
# an hour of unbroken wake before sleep has to be shown again.
_LOWEST, _HIGHEST = -3.0, 30.0
# However long the wake that follows a nap, four clear epochs outweigh it in hindsight.
_LOWEST_BACKWARDS = -6.0
_MOST_AGAINST, _CLEAR_EVIDENCE = -1.0, 2.25
_CLEAR_PROBABILITY = 0.85
# The heart's network looks back over minutes itself, so its answers are averaged and not added up.
_HEART_MEMORY = 0.7
_N1_IF_AWAKE = 0.01
_LEAST_REST_EPOCHS = 10
# The resting rate is forgotten by about 4% a day, so that one slow night does not rule a long stay.
_FORGETTING_PER_EPOCH = 1e-4
_LONGEST_PART_EPOCHS = 36 * 120


@dataclass(frozen=True, slots=True)
class SleepSigns:
    """What one sensor's epoch says of a sleep period."""

    like_noise: bool
    """Whether the window passed the quality check, but looks like noise or another signal."""
    seen_epochs: float
    """About how many of the sensor's epochs the model has seen in this night."""
    log_odds: float = np.nan
    """The answer of the view's network, if it has one."""
    interval: float = np.nan
    """The standardised beat interval, if that network is the heart's."""

    @property
    def by_heart(self) -> bool:
        return not isnan(self.interval)


def heart_width(features: int) -> int:
    return len(context.HALF_LIVES) * (features + 2) + 2 + context.AGES


def extreme_terms(sums: Floats, epochs: Floats) -> Floats:
    """Two terms an epoch, whose running maxima give the slowest and the fastest recent heart rate.

    The heart's first feature is the beat interval. Its second trailing mean spans about 7 minutes.
    """
    interval = sums[:, 1, 0] / sums[:, 1, -1]
    terms = np.column_stack([interval, -interval]) + _FORGETTING_PER_EPOCH * epochs[:, None]
    return np.where(context.seen(sums)[:, None] >= _LEAST_REST_EPOCHS, terms, -np.inf)


def heart_inputs(sums: Floats, epochs: Floats, maxima: Floats) -> Floats:
    """`heart_width` columns, from a sensor's sums and the running maxima of `extreme_terms`."""
    means, variances = context.moments(sums)
    intervals = means[:, :, 0]
    recent = intervals[:, 1]
    extremes = maxima - _FORGETTING_PER_EPOCH * epochs[:, None]
    rest, fastest = np.maximum(extremes[:, 0], recent), np.minimum(-extremes[:, 1], recent)
    columns = [
        means[:, :-1].reshape(len(sums), -1),
        means[:, 1] - means[:, -1],
        np.log(np.sqrt(variances[:, :, 0]) + 0.03),
        2 * (intervals - rest[:, None]),
        *_place_in_span(recent, rest, fastest),
        context.ages(sums),
    ]
    return np.column_stack(columns)


def _place_in_span(recent: Floats, rest: Floats, fastest: Floats) -> list[Floats]:
    return [rest - fastest, 2 * (recent - fastest) / (rest - fastest + 0.3)]


def hindsight_inputs(epochs: Floats, log_odds: Floats, intervals: Floats) -> Floats:
    """From the heart's live answers and beat intervals: those around each epoch, and the whole."""
    places = (epochs - epochs[0]).astype(int)

    def smoothed(values: Floats, width_epochs: float) -> Floats:
        sums = np.array([np.bincount(places, values), np.bincount(places)])
        total, count = gaussian_filter1d(sums, width_epochs, mode="constant")[:, places]
        mean: Floats = total / count
        return mean

    recent, ones = smoothed(intervals, 6), np.ones(len(epochs))
    rest, fastest = recent.max() * ones, recent.min() * ones
    columns = [
        *(smoothed(log_odds.clip(-6, 6) / 3, width) for width in (3, 20, 120)),
        2 * (smoothed(intervals, 30) - rest),
        *(2 * (recent - usual) for usual in np.quantile(recent, [0.5, 0.85, 1])),
        *_place_in_span(recent, rest, fastest),
        np.log(len(epochs) / 960).clip(-2, 1) * ones,
    ]
    return np.column_stack(columns)


def heart_in_hindsight(
    weights: Weights, epochs: Floats, log_odds: Floats, intervals: Floats
) -> Floats:
    """The heart's log odds, given the whole recording. A stay of days is taken a day at a time."""
    count = 1 + int(epochs[-1] - epochs[0]) // _LONGEST_PART_EPOCHS
    parts = np.array_split(np.arange(len(epochs)), min(count, len(epochs)))
    inputs = [hindsight_inputs(epochs[rows], log_odds[rows], intervals[rows]) for rows in parts]
    answers: Floats = ensemble(weights, np.concatenate(inputs))[:, 0]
    return answers


def evidence_of(signs: SleepSigns, by_stage: Sequence[float]) -> float:
    """What `advance` takes of an epoch. Clear N2 or N3 counts whatever the EEG's network says."""
    if signs.by_heart:
        return signs.log_odds
    wake, _, n2, n3, _ = by_stage
    own = 0.5 - float(logit(wake)) if isnan(signs.log_odds) else signs.log_odds
    evidence = _CLEAR_EVIDENCE if n2 + n3 >= _CLEAR_PROBABILITY else max(own, _MOST_AGAINST)
    return min(evidence, 0.0 if signs.like_noise else _CLEAR_EVIDENCE)


def advance(log_odds: float, evidence: float, by_heart: bool, *, backwards: bool = False) -> float:
    """The log odds after one more epoch, in either direction of time."""
    moved = evidence + (_HEART_MEMORY * (log_odds - evidence) if by_heart else log_odds)
    if not backwards:
        return min(max(moved, _LOWEST), _HIGHEST)
    return min(moved if by_heart else max(moved, _LOWEST_BACKWARDS), -_LOWEST)


def both_ways(evidence: Floats, by_heart: Floats) -> Floats:
    """The log odds of a finished night's epochs, from a forward and a backward pass."""
    steps = list(zip(evidence.tolist(), by_heart.tolist(), strict=True))
    forward, backward = [AT_START], [0.0]
    for step, step_back in zip(steps, reversed(steps), strict=True):
        forward.append(advance(forward[-1], *step))
        backward.append(advance(backward[-1], *step_back, backwards=True))
    earlier, later = np.array(forward[1:]), np.array(backward[-2::-1])
    averaged = (earlier + _HEART_MEMORY * later) / (1 + _HEART_MEMORY)
    log_odds: Floats = np.where(by_heart, averaged, earlier + later)
    return log_odds


def with_wake(probabilities: Floats, log_odds: float) -> Floats:
    """A mixture of the stages in a sleep period and those of someone who is plainly awake."""
    awake = np.zeros(len(probabilities))
    awake[:2] = 1 - _N1_IF_AWAKE, _N1_IF_AWAKE
    mixed: Floats = awake + expit(log_odds) * (probabilities - awake)
    return mixed


def softened(probabilities: Floats, seen_epochs: float) -> Floats:
    """What heart or breathing may say of a person whom they have only just met.

    The odds of wake start at even and reach their full size after `KNOWN_EPOCHS`. For the first
    half of that time they support no label. The shares of the stages of sleep are kept.
    """
    if seen_epochs >= KNOWN_EPOCHS:
        return probabilities
    log_odds = logit(np.clip(probabilities[0], _N1_IF_AWAKE, 1 - _N1_IF_AWAKE))
    wake = expit(log_odds * (seen_epochs / KNOWN_EPOCHS) ** 3)
    return np.append(wake, (1 - wake) * normalised(probabilities[1:]))
