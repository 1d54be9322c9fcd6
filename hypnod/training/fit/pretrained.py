"""RobustSleepNet's published networks (Guillot and Thorey 2021, MIT licence), as teachers."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from hypnod.errors import HypnodError
from hypnod.models import spectral
from hypnod.models.multiview.layers import Array, Initial, Weights, softmax

_LINEAR = {
    "bands": "encoder_eeg.encoder.filter_reduction",
    "reduction": "reducer_eeg.reduction",
    "keys": "reducer_eeg.attention.context_matrix",
    "query": "reducer_eeg.attention.context_vector",
    "classifier": "classifier",
    **{f"epochs.{n}.residual": f"sequence_encoder.encoder.{n}.residual_connection" for n in (0, 1)},
}
_RECURRENT = {
    "frames": "encoder_eeg.encoder.gru",
    **{f"epochs.{n}": f"sequence_encoder.encoder.{n}.gru" for n in (0, 1)},
}


def read_networks(folder: Path) -> Initial:
    """Those in the folder's `.safetensors` files, as the members of one `spectral` network."""
    try:
        files = [safetensors.numpy.load_file(f) for f in sorted(folder.glob("*.safetensors"))]
        members = [_renamed(each) for each in files if "classifier.weight" in each]
        return {
            name: np.stack([each[name] for each in members], axis=-3).reshape(zeros.shape)
            for name, zeros in spectral.shapes(len(members)).items()
        }
    except (KeyError, ValueError, safetensors.SafetensorError) as error:
        raise HypnodError(f"{folder} holds no RobustSleepNet weights as safetensors") from error


def _renamed(published: Initial) -> Initial:
    own = {}
    for name, theirs in _LINEAR.items():
        own[f"{name}.weight"] = published[f"{theirs}.weight"].T
        own[f"{name}.bias"] = published.get(f"{theirs}.bias", np.zeros(1))[None]
    for name, theirs in _RECURRENT.items():
        for part, short in ("input", "ih"), ("hidden", "hh"):
            for kind in "weight", "bias":
                both = [published[f"{theirs}.{kind}_{short}_l0{way}"].T for way in ("", "_reverse")]
                own[f"{name}.{part}.{kind}"] = np.stack([np.atleast_2d(each) for each in both])
    # With one lead, the four heads of the attention over leads all give that lead.
    own["frames.input.weight"] = sum(np.split(own["frames.input.weight"], 4, axis=1), np.zeros(1))
    return own


def as_published(weights: Weights, frames: Array) -> Array:
    """The members' mean probabilities for (windows, epochs, frames, bins), looking both ways."""
    windows, epochs = frames.shape[:2]
    centred = frames - frames.mean((1, 2))[:, None, None]
    scores = centred / (centred**2).mean((1, 2))[:, None, None] ** 0.5
    x = spectral.embed(weights, scores.swapaxes(0, 1).reshape(-1, *frames.shape[2:]))
    logits = spectral.across(weights, x.reshape(len(x), epochs, windows, -1))
    return softmax(logits).mean(0).swapaxes(0, 1)
