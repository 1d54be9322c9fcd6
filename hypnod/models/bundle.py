"""A model on disk: `model.json` and `weights.safetensors` in one folder. Nothing is unpickled."""

import hashlib
import json
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path

import numpy as np
import safetensors.numpy
from pydantic import TypeAdapter, ValidationError

from hypnod.atomic import replacing
from hypnod.errors import HypnodError
from hypnod.models import spectral
from hypnod.models.features import generic
from hypnod.models.model import Model, ModelSettings

FORMAT = 3
"""The format that is written. Earlier ones lack some settings, which then take their defaults."""
SHIPPED = Path(__file__).parent / "shipped"
MAX_BYTES = 256 << 20
MAX_WIDTH = 4096
_SETTINGS, _WEIGHTS, _NOTICE = "model.json", "weights.safetensors", "NOTICE"


@dataclass(frozen=True)
class _Manifest:
    format: int
    weights_sha256: str
    model: ModelSettings


_MANIFEST = TypeAdapter(_Manifest)


def bundle_files(model: Model) -> dict[str, bytes]:
    arrays = {name: np.array(a, np.float32, order="C") for name, a in model.weights.arrays.items()}
    weights = safetensors.numpy.save(arrays)
    manifest = _Manifest(FORMAT, hashlib.sha256(weights).hexdigest(), model.settings)
    files = {_WEIGHTS: weights, _SETTINGS: _MANIFEST.dump_json(manifest, indent=1) + b"\n"}
    if model.settings.spectral_members:
        # The licence of the published networks requires this notice in anything derived from them.
        files[_NOTICE] = (SHIPPED / _NOTICE).read_bytes()
    return files


def save_model(model: Model, folder: Path) -> None:
    write_bundle(bundle_files(model), folder)


def write_bundle(contents: dict[str, bytes], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # All are written before any is replaced, so a full disk leaves an earlier bundle whole.
    with ExitStack() as files:
        for name, content in contents.items():
            file = files.enter_context(replacing(folder / name))
            file.write(content)
            file.flush()


def load_model(folder: str | PathLike[str] | None = None) -> Model:
    """The bundle in a folder, or the shipped one, ready to stage."""
    if not isinstance(folder, str | PathLike | None):
        raise HypnodError(f"a model is named by its bundle's folder, not a {type(folder).__name__}")
    return _load(Path(folder).expanduser()) if folder else _shipped()


@cache
def _shipped() -> Model:
    return _load(SHIPPED)


def _load(folder: Path) -> Model:
    text, weights = _read(folder, _SETTINGS), _read(folder, _WEIGHTS)
    try:
        if (found := json.loads(text)["format"]) not in range(1, FORMAT + 1):
            raise HypnodError(
                f"{folder} is a bundle of format {found}, and this hypnod reads up to {FORMAT}:"
                " upgrade hypnod"
            )
        manifest = _MANIFEST.validate_json(text)
        if hashlib.sha256(weights).hexdigest() != manifest.weights_sha256:
            raise ValueError(f"{_WEIGHTS} is not the one that {_SETTINGS} was written with")
        _check_sizes(manifest.model)
        # Formats 1 and 2 hold a flow that judged a window's shape, which staging does not use.
        stored = safetensors.numpy.load(weights)
        arrays = {name: a for name, a in stored.items() if not name.startswith("plausibility.")}
        model = Model(manifest.model, arrays)
        if not all(np.isfinite(a).all() for a in arrays.values()):
            raise ValueError("some weights are not finite")
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise HypnodError(f"{folder} is a damaged bundle: {where}: {first['msg']}") from error
    except (ValueError, KeyError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
        raise HypnodError(f"{folder} is a damaged bundle: {str(error)[:200]}") from error
    # A missing extra is reported now, and not when the first epoch is staged.
    for encoder in manifest.model.encoders.values():
        for calculator in encoder.features.calculators:
            generic.look_up(calculator.function)
    model.id = f"{manifest.model.name}-{hashlib.sha256(text).hexdigest()[:8]}"
    return model


def _check_sizes(settings: ModelSettings) -> None:
    """Refuse absurd layer sizes before any memory is allocated for them."""
    sizes = [v for k, v in settings.imputer_settings.items() if k != "seed" and isinstance(v, int)]
    for each in settings.encoders.values():
        sizes += [each.members * each.hidden, each.components or 0, each.taught_hidden or 0]
        sizes += [each.contamination_hidden or 0, each.members * each.wake_hidden]
    if max([*sizes, settings.spectral_members * 2 * spectral.HIDDEN]) > MAX_WIDTH:
        raise ValueError(f"it claims a layer of more than {MAX_WIDTH} units")


def _read(folder: Path, name: str) -> bytes:
    path = folder / name
    if not path.is_file():
        raise HypnodError(f"{folder} is not a model bundle: it has no {name}")
    if path.stat().st_size > MAX_BYTES:
        raise HypnodError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB")
    return path.read_bytes()
