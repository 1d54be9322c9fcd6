"""A recurrent network that reads the spectrogram of one EEG or EOG lead.

It has the layers of RobustSleepNet (Guillot and Thorey 2021), with these departures:
- It takes one lead, so the attention over leads is folded into the next layer.
- It is causal. Across epochs, the backward half of each layer sees only the present one, and the
  spectrogram is standardised by the recent epochs and, while those are few, by the population.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final

import numpy as np
from scipy import fft

from hypnod.models.multiview.layers import Array, Initial, Weights, namespace, sigmoid, softmax
from hypnod.sensors.features import common, eeg
from hypnod.sensors.kinds import FEATURES
from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S, STAGES, View

RATE_HZ: Final = 60
FRAMES, BINS = 28, 65
LAYERS, HIDDEN = 2, 50
HALF_LIFE_EPOCHS: Final = 16
# The population's shape of the spectrum, and its spread, count as so many of the lead's epochs.
_SHAPE_EPOCHS, _SPREAD_EPOCHS = 1.5, 10.0
_GAP_HALF_LIFE_EPOCHS = 4
# More epochs at once fall out of the processor's cache.
_CHUNK = 16

_TAPER = np.hanning(2 * BINS - 2) / np.hanning(2 * BINS - 2).sum()
_SAMPLES = RATE_HZ * np.arange(FRAMES)[:, None] + np.arange(len(_TAPER))
_HZ = fft.rfftfreq(RATE_HZ * EPOCH_S, 1 / RATE_HZ)
# A Butterworth band-pass of order 2 from 0.2 to 30 Hz, run both ways.
_GAIN = (29.8 * _HZ) ** 4 / ((29.8 * _HZ) ** 4 + (_HZ**2 - 6) ** 4)


def has_spectrum(view: View) -> bool:
    """Whether the view's series is a potential from the head, which the network can read."""
    return FEATURES[view].measure is eeg.measure


def spectrogram(series: Floats) -> Floats:
    """(n, `FRAMES`, `BINS`) logarithms of power, from rows of 30 s at 60 Hz or more."""
    spectrum = fft.rfft(series, norm="forward")[:, : len(_HZ)] * _GAIN
    resampled = fft.irfft(spectrum, norm="forward")
    frames = fft.rfft(resampled.take(_SAMPLES, axis=1) * _TAPER)
    power: Floats = np.log10(frames.real**2 + frames.imag**2 + 1e-20)
    return power


def terms(frames: Floats) -> Floats:
    """What an epoch adds to its lead's decaying sums: each bin's mean and mean square, and 1."""
    moments = [common.mean(frames, -2), common.mean(frames * frames, -2)]
    return np.concatenate([*moments, np.ones_like(frames[..., 0, :1])], axis=-1)


def standardised(frames: Floats, sums: Floats, population: Floats) -> Floats:
    """`population` is each bin's usual mean and variance. The lead's gain makes no difference."""
    count = sums[..., -1:]
    mean, square = sums[..., :BINS] / count, sums[..., BINS:-1] / count
    shape = population[0] + (mean - population[0]).sum(-1, keepdims=True) / BINS
    centre = (count * mean + _SHAPE_EPOCHS * shape) / (count + _SHAPE_EPOCHS)
    variance = count * (square - mean**2) + _SPREAD_EPOCHS * population[1]
    spread = np.sqrt(variance / (count + _SPREAD_EPOCHS))
    scores: Floats = (frames - centre[..., None, :]) / spread[..., None, :]
    return scores


def shapes(members: int) -> Initial:
    """Zeros in the place of the weights. Recurrent layers have an axis for their two directions."""
    layers = {"bands": (BINS, 32), "reduction": (128, HIDDEN), "keys": (HIDDEN, 25)}
    layers |= {"query": (25, 1), "classifier": (2 * HIDDEN, len(STAGES))}
    both = {"frames.input": (32, 192), "frames.hidden": (64, 192)}
    for layer, inputs in enumerate((HIDDEN, 2 * HIDDEN)):
        layers[f"epochs.{layer}.residual"] = (inputs, 2 * HIDDEN)
        both[f"epochs.{layer}.input"] = (inputs, 3 * HIDDEN)
        both[f"epochs.{layer}.hidden"] = (HIDDEN, 3 * HIDDEN)
    zeros: Initial = {}
    for lead, sizes in ((members,), layers), ((2, members), both):
        for name, (a, b) in sizes.items():
            zeros |= {
                f"{name}.weight": np.zeros((*lead, a, b)),
                f"{name}.bias": np.zeros((*lead, 1, b)),
            }
    return zeros


def affine(weights: Weights, x: Array) -> Array:
    y = x @ weights["weight"]
    y += weights["bias"]
    return y


def gru(weights: Weights, given: Array, state: Array) -> Array:
    """One step of both directions, from the input layer's (2, members, n, units) and the state."""
    size, held = state.shape[-1], affine(weights, state)
    gates = sigmoid(given[..., : 2 * size] + held[..., : 2 * size])
    new = namespace(state).tanh(given[..., 2 * size :] + gates[..., :size] * held[..., 2 * size :])
    return new + gates[..., size:] * (state - new)


def both_ways(weights: Weights, x: Array) -> Array:
    """A bidirectional layer along the steps of (members, steps, n, inputs)."""
    xp, hidden = namespace(x), weights / "hidden"
    both = xp.stack([x, xp.flip(x, axis=1)])
    given = affine(weights / "input", both.reshape(2, len(x), -1, x.shape[-1]))
    steps = xp.unstack(given.reshape(*both.shape[:-1], -1), axis=2)
    state = xp.zeros((*steps[0].shape[:-1], hidden["weight"].shape[-2]), dtype=x.dtype)
    states = [state := gru(hidden, step, state) for step in steps]
    forward, backward = xp.unstack(xp.stack(states, axis=2))
    return xp.concat([forward, xp.flip(backward, axis=1)], axis=-1)


def embed(weights: Weights, frames: Array) -> Array:
    """One vector an epoch, (members, n, `HIDDEN`), from standardised (n, `FRAMES`, `BINS`)."""
    xp, n = namespace(frames), len(frames)
    x = affine(weights / "bands", xp.permute_dims(frames, (1, 0, 2)).reshape(-1, BINS))
    x = both_ways(weights / "frames", x.reshape(len(x), FRAMES, n, -1))
    x = affine(weights / "reduction", x.reshape(len(x), FRAMES * n, -1))
    scores = affine(weights / "query", xp.tanh(affine(weights / "keys", x)))
    return (softmax(scores.reshape(-1, FRAMES, n, 1), 1) * x.reshape(len(x), FRAMES, n, -1)).sum(1)


def step(weights: Weights, state: Array, x: Array) -> tuple[Array, Array]:
    """From (`LAYERS`, members, n, `HIDDEN`) and `embed`'s vectors: that again, and the logits."""
    xp, states = namespace(x), []
    for layer, held in enumerate(xp.unstack(state)):
        own = weights / f"epochs.{layer}"
        both = gru(own / "hidden", affine(own / "input", x), xp.stack([held, 0 * held]))
        forward, backward = both[0], both[1]
        x = (xp.concat([forward, backward], axis=-1) + affine(own / "residual", x)) / 2
        states.append(forward)
    return xp.stack(states), affine(weights / "classifier", x)


def across(weights: Weights, x: Array) -> Array:
    """The logits, both ways, from `embed`'s vectors as (members, epochs, windows, `HIDDEN`)."""
    shape = x.shape[:-1]
    for layer in range(LAYERS):
        own = weights / f"epochs.{layer}"
        residual = affine(own / "residual", x.reshape(len(x), -1, x.shape[-1]))
        x = (both_ways(own, x) + residual.reshape(*shape, -1)) / 2
    return affine(weights / "classifier", x.reshape(len(x), -1, x.shape[-1])).reshape(*shape, -1)


@dataclass(slots=True, eq=False)
class Lead:
    """What the network remembers of one lead. Arrays are replaced and never written to."""

    sums: Floats = field(default_factory=lambda: np.zeros(2 * BINS + 1))
    state: Floats = field(default_factory=lambda: np.zeros(1))
    epoch: int = -1


def read(
    weights: Weights,
    population: Floats,
    leads: Sequence[Lead],
    epochs: Sequence[int],
    frames: Floats,
) -> Floats:
    """The members' mean logits for spectrograms. Each lead's epochs come in order."""
    sums, kept = [], []
    turns: Counter[Lead] = Counter()
    rounds: defaultdict[int, list[int]] = defaultdict(list)
    for row, (lead, epoch, newest) in enumerate(zip(leads, epochs, terms(frames), strict=True)):
        elapsed, lead.epoch = epoch - lead.epoch, epoch
        lead.sums = lead.sums * 0.5 ** (elapsed / HALF_LIFE_EPOCHS) + newest
        sums.append(lead.sums)
        kept.append(0.5 ** ((elapsed - 1) / _GAP_HALF_LIFE_EPOCHS))
        rounds[turns[lead]].append(row)
        turns[lead] += 1
    scores = standardised(frames, np.array(sums), population)
    parts = [embed(weights, scores[at : at + _CHUNK]) for at in range(0, len(scores), _CHUNK)]
    vectors, logits = np.concatenate(parts, axis=1), np.empty((len(frames), len(STAGES)))
    for rows in rounds.values():
        state = np.empty((len(rows), LAYERS, len(vectors), HIDDEN))
        for at, row in enumerate(rows):
            state[at] = kept[row] * leads[row].state
        state, by_member = step(weights, state.transpose(1, 2, 0, 3), vectors[:, rows])
        logits[rows] = by_member.mean(0)
        for at, row in enumerate(rows):
            leads[row].state = state[:, :, at].copy()
    return logits
