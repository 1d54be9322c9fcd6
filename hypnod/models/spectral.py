"""A recurrent network that reads the spectrogram of one EEG or EOG lead.

It has the layers of RobustSleepNet (Guillot and Thorey 2021), with these departures:
- It takes one lead, so the attention over leads is folded into the next layer.
- It is causal. Across epochs, the backward half of each layer sees only the present one, and the
  spectrogram is standardised by the recent epochs and, while those are few, by the population.

The layers that read within an epoch are nearly all of the work, and run in single precision. There,
BLAS rounds a row of a product differently according to the rows around it, by enough to change a
message's last digit. So live epochs never share such a product. The layers across epochs run in
double precision, where that rounding is too small to show.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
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
# The population's spectral shape and spread have the weight of this many of the lead's epochs.
_SHAPE_EPOCHS, _SPREAD_EPOCHS = 1.5, 10.0
_GAP_HALF_LIFE_EPOCHS = 4
# More epochs at once fall out of the processor's cache.
_CHUNK = 32
_CACHE_LINE_BYTES = 64

_TAPER = np.hanning(2 * BINS - 2) / np.hanning(2 * BINS - 2).sum()
_HZ = fft.rfftfreq(RATE_HZ * EPOCH_S, 1 / RATE_HZ)
# A Butterworth band-pass of order 2 from 0.2 to 30 Hz, run both ways.
_GAIN = (29.8 * _HZ) ** 4 / ((29.8 * _HZ) ** 4 + (_HZ**2 - 6) ** 4)


def has_spectrum(view: View) -> bool:
    """Whether the view's series is a potential from the head, which the network can read."""
    return FEATURES[view].measure is eeg.measure


def spectrogram(series: Floats) -> Floats:
    """(n, `FRAMES`, `BINS`) logarithms of power, from rows of 30 s at 60 Hz or more.

    They have the precision of the rows.
    """
    return np.concatenate([_spectrogram(rows) for rows in _chunks(series)])


def _chunks(rows: Floats) -> list[Floats]:
    return [rows[at : at + _CHUNK] for at in range(0, len(rows) or 1, _CHUNK)]


def _spectrogram(series: Floats) -> Floats:
    spectrum = fft.rfft(series, norm="forward")[:, : len(_HZ)] * _GAIN.astype(series.dtype)
    resampled = fft.irfft(spectrum, norm="forward")
    segments = sliding_window_view(resampled, len(_TAPER), axis=1)[:, ::RATE_HZ]
    amplitude = np.abs(fft.rfft(segments * _TAPER.astype(series.dtype)))
    power: Floats = np.log10(amplitude * amplitude + 1e-20)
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
    scores: Floats = frames - centre[..., None, :].astype(frames.dtype)
    scores /= spread[..., None, :].astype(frames.dtype)
    return scores


def shapes(members: int) -> Initial:
    """Zeros in the place of the weights. Recurrent layers have an axis for their two directions."""
    layers = {"bands": (BINS, 32), "reduction": (128, HIDDEN), "keys": (HIDDEN, 25)}
    layers |= {"query": (25, 1), "classifier": (2 * HIDDEN, len(STAGES))}
    both = {"frames.input": (32, 192), "frames.hidden": (64, 192)}
    for depth, inputs in enumerate((HIDDEN, 2 * HIDDEN)):
        layers[f"epochs.{depth}.residual"] = (inputs, 2 * HIDDEN)
        both[f"epochs.{depth}.input"] = (inputs, 3 * HIDDEN)
        both[f"epochs.{depth}.hidden"] = (HIDDEN, 3 * HIDDEN)
    zeros: Initial = {}
    for lead, sizes in ((members,), layers), ((2, members), both):
        for name, (a, b) in sizes.items():
            zeros |= {
                f"{name}.weight": np.zeros((*lead, a, b)),
                f"{name}.bias": np.zeros((*lead, 1, b)),
            }
    return zeros


def in_single_precision(weights: Weights) -> Weights:
    """A copy for `embed`. Each array starts on a cache line, where BLAS reads it fastest."""
    arrays = {}
    for name, array in weights.own().items():
        spare = np.empty(array.size + _CACHE_LINE_BYTES // 4, np.float32)
        first = -spare.ctypes.data % _CACHE_LINE_BYTES // 4
        arrays[name] = spare[first : first + array.size].reshape(array.shape)
        arrays[name][:] = array
    return Weights(arrays)


def affine(weight: Array, bias: Array, x: Array) -> Array:
    """A layer on (..., members, groups, rows, inputs). Each group is a product of its own."""
    y = x @ weight[..., None, :, :]
    y += bias[..., None, :, :]
    return y


def layer(weights: Weights, x: Array) -> Array:
    return affine(weights["weight"], weights["bias"], x)


def gru(given: Array, held: Array, state: Array) -> Array:
    """One step, from what the input layer and the hidden layer give."""
    size = given.shape[-1] // 3
    gates = sigmoid(given[..., : 2 * size] + held[..., : 2 * size])
    new = gates[..., :size] * held[..., 2 * size :]
    new += given[..., 2 * size :]
    new = namespace(new).tanh(new)
    state = gates[..., size:] * (state - new)
    state += new
    return state


def both_ways(weights: Weights, x: Array) -> Array:
    """A bidirectional layer along the steps of (members, groups, steps, sequences, inputs)."""
    xp, shape = namespace(x), x.shape[:-1]
    both = xp.stack([x, xp.flip(x, axis=2)]).reshape(2, *shape[:2], -1, x.shape[-1])
    steps = xp.unstack(layer(weights / "input", both).reshape(2, *shape, -1), axis=3)
    weight, bias = weights["hidden.weight"], weights["hidden.bias"]
    state = xp.zeros((*steps[0].shape[:-1], weight.shape[-2]), dtype=x.dtype)
    states = [state := gru(step, affine(weight, bias, state), state) for step in steps]
    forward, backward = xp.unstack(xp.stack(states, axis=3))
    return xp.concat([forward, xp.flip(backward, axis=2)], axis=-1)


def embed(weights: Weights, frames: Array, *, apart: bool = False) -> Array:
    """One vector an epoch, (members, n, `HIDDEN`), from standardised (n, `FRAMES`, `BINS`).

    With `apart`, an epoch's vector is the same to the last bit whichever epochs come with it.
    """
    xp, groups = namespace(frames), len(frames) if apart else 1
    x = frames.reshape(groups, -1, FRAMES, BINS).swapaxes(1, 2).reshape(groups, -1, BINS)
    x = layer(weights / "bands", x)
    by_frame = len(x), groups, FRAMES, len(frames) // groups, -1
    x = both_ways(weights / "frames", x.reshape(by_frame))
    # The reduction is linear, so it is folded into the keys, and applied after the attention.
    reduction, keys = weights / "reduction", weights / "keys"
    weight = reduction["weight"] @ keys["weight"]
    bias = reduction["bias"] @ keys["weight"] + keys["bias"]
    scores = xp.tanh(affine(weight, bias, x.reshape(len(x), groups, -1, x.shape[-1])))
    scores = layer(weights / "query", scores).reshape(by_frame)
    attention = softmax(xp.moveaxis(scores, 2, -1))
    pooled = (attention @ x.swapaxes(2, 3))[..., 0, :]
    return layer(reduction, pooled).reshape(len(x), len(frames), HIDDEN)


def causally(weights: Weights, states: Array, x: Array, kept: Array) -> tuple[Array, Array]:
    """The states after some epochs of each lead, and the logits of those epochs.

    `states` is (`LAYERS`, members, leads, `HIDDEN`), and `x` is `embed`'s vectors as (members,
    epochs, leads, `HIDDEN`). `kept` is (epochs, leads, 1): the share of the state that each epoch
    starts from, which is less than 1 after a gap.
    """
    xp, shape, last = namespace(x), x.shape[:-1], []
    x = x.reshape(len(x), 1, -1, HIDDEN)
    for depth, state in enumerate(xp.unstack(states)):
        own = weights / f"epochs.{depth}"
        ahead, back = xp.unstack(layer(own / "input", x))
        weight, (bias, back_bias) = own["hidden.weight"][0], own["hidden.bias"]
        outputs = []
        for given, share in zip(ahead.reshape(*shape, -1).swapaxes(0, 1), kept, strict=True):
            state = state * share
            outputs.append(state := gru(given, state @ weight + bias, state))
        last.append(state)
        forward = xp.concat(outputs, axis=1)[:, None]
        both = xp.concat([forward, gru(back, back_bias[:, None], 0)], axis=-1)
        x = (both + layer(own / "residual", x)) / 2
    return xp.stack(last), layer(weights / "classifier", x).reshape(*shape, -1)


def across(weights: Weights, x: Array) -> Array:
    """The logits, both ways, from `embed`'s vectors as (members, epochs, windows, `HIDDEN`)."""
    shape = x.shape[:-1]
    x = x.reshape(len(x), 1, -1, HIDDEN)
    for depth in range(LAYERS):
        own = weights / f"epochs.{depth}"
        residual = layer(own / "residual", x)
        both = both_ways(own, x.reshape(len(x), 1, *shape[1:], -1))
        x = (both.reshape(residual.shape) + residual) / 2
    return layer(weights / "classifier", x).reshape(*shape, -1)


@dataclass(slots=True, eq=False)
class Lead:
    """What the network remembers of one lead. Arrays are replaced and never written to."""

    sums: Floats = field(default_factory=lambda: np.zeros(2 * BINS + 1))
    state: Floats = field(default_factory=lambda: np.zeros(1))
    epoch: int = -1


def read(
    weights: Weights,
    single: Weights,
    population: Floats,
    leads: Sequence[Lead],
    epochs: Sequence[int],
    frames: Floats,
) -> Floats:
    """The members' mean logits for spectrograms. Each lead's epochs come in order.

    `single` is the same weights, `in_single_precision`.
    """
    sums, kept = terms(frames).astype(np.float64), np.empty((len(frames), 1))
    rows_of: defaultdict[Lead, list[int]] = defaultdict(list)
    for row, (lead, epoch) in enumerate(zip(leads, epochs, strict=True)):
        elapsed, lead.epoch = epoch - lead.epoch, epoch
        sums[row] = lead.sums = lead.sums * 0.5 ** (elapsed / HALF_LIFE_EPOCHS) + sums[row]
        kept[row] = 0.5 ** ((elapsed - 1) / _GAP_HALF_LIFE_EPOCHS)
        rows_of[lead].append(row)
    parts = []
    for own, own_sums in zip(_chunks(frames), _chunks(sums), strict=True):
        scores = standardised(own, own_sums, population).astype(np.float32, copy=False)
        parts.append(embed(single, scores, apart=True))
    vectors = np.concatenate(parts, axis=1, dtype=np.float64)

    # Leads with the same number of epochs go through them together.
    alike: defaultdict[int, list[Lead]] = defaultdict(list)
    for lead in rows_of:
        alike[len(rows_of[lead])].append(lead)
    logits = np.empty((len(frames), len(STAGES)))
    for group in alike.values():
        rows = np.array([rows_of[lead] for lead in group]).T
        states = np.empty((LAYERS, len(vectors), len(group), HIDDEN))
        for at, lead in enumerate(group):
            states[:, :, at] = lead.state
        states, by_member = causally(weights, states, vectors[:, rows], kept[rows])
        logits[rows] = common.mean(by_member, 0)
        for at, lead in enumerate(group):
            lead.state = states[:, :, at].copy()
    return logits
