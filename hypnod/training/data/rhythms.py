"""Recordings of beats whose rhythm is known, for the detector in `models/rhythm`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np

from hypnod.formats.wfdb import read_annotations, read_header
from hypnod.sensors.conditioning import Mask
from hypnod.sensors.quality import check
from hypnod.sensors.signals import Floats
from hypnod.terms import EPOCH_S
from hypnod.training.data.beats import windows_of_beats
from hypnod.training.data.databases import with_held_out

FREQUENT_ECTOPY: Final = 0.12
"""The share of ectopic beats from which a rhythm counts as irregular: one in eight."""
RARE_ECTOPY: Final = 0.04
_ECTOPIC: Final = list("AaJSVF")


@dataclass(frozen=True)
class Heart:
    database: str
    name: str
    held_out: bool
    beats_s: Floats
    kinds: dict[str, Mask]
    """Which epochs are `fibrillation`, `ectopy`, `paced`, `sinus`, or sinus `by day`."""

    def epochs(self) -> list[Floats | None]:
        return usable_beats(self.beats_s, _epoch_count(self.beats_s))


def usable_beats(beats_s: Floats, count: int) -> list[Floats | None]:
    """Each epoch's beat times, as the quality check passes them on."""
    return [checked.series for checked in check(windows_of_beats(beats_s, count))]


def hearts(data: Path) -> Iterator[Heart]:
    for database, pattern, read in (
        ("afdb-beats", "*.qrs", _afdb),
        ("mitdb", "*.atr", _mitdb),
        ("slpdb-beats", "*.ecg", _slpdb),
        ("mmash", "*.npz", _mmash),
        ("nsr2db-beats", "*.npz", _nsr2db),
    ):
        for path, held_out in with_held_out(data / database, pattern):
            yield Heart(database, path.stem, held_out, *read(path))


def _epoch_count(beats_s: Floats) -> int:
    return int(beats_s[-1] // EPOCH_S)


def _everywhere(beats_s: Floats) -> Mask:
    return np.ones(_epoch_count(beats_s), bool)


def _beats_s(path: Path) -> Floats:
    rate_hz = read_header(path.with_suffix(".hea")).frame_hz
    return read_annotations(path.read_bytes()).beats / rate_hz


def _in_rhythm(path: Path, beats_s: Floats, *names: str) -> Mask:
    """The epochs that the experts put wholly in one of these rhythms."""
    rate_hz = read_header(path.with_suffix(".hea")).frame_hz
    notes = read_annotations(path.with_suffix(".atr").read_bytes()).notes
    seconds = np.zeros(EPOCH_S * _epoch_count(beats_s), bool)
    for sample, note in notes:
        if note.startswith("("):
            seconds[int(sample / rate_hz) :] = note[1:] in names
    return np.asarray(seconds.reshape(-1, EPOCH_S).all(axis=1))


def _afdb(path: Path) -> tuple[Floats, dict[str, Mask]]:
    """Between the spells there is much ectopy that nobody marked, so those epochs have no kind."""
    beats_s = _beats_s(path)
    return beats_s, {"fibrillation": _in_rhythm(path, beats_s, "AFIB")}


def _mitdb(path: Path) -> tuple[Floats, dict[str, Mask]]:
    import wfdb

    marks, beats_s = wfdb.read_annotations(path), _beats_s(path)
    edges_s = EPOCH_S * np.arange(_epoch_count(beats_s) + 1)

    def share(symbols: list[str]) -> Floats:
        times_s = marks.sample[np.isin(marks.symbol, symbols)] / marks.fs
        shares: Floats = np.histogram(times_s, edges_s)[0] / np.histogram(beats_s, edges_s)[0]
        return shares

    fibrillation, ectopic = _in_rhythm(path, beats_s, "AFIB"), share(_ECTOPIC)
    return beats_s, {
        "fibrillation": fibrillation,
        "ectopy": ~fibrillation & (ectopic >= FREQUENT_ECTOPY),
        "paced": share(["/"]) > 0.9,
        "sinus": _in_rhythm(path, beats_s, "N") & (ectopic <= RARE_ECTOPY),
    }


def _slpdb(path: Path) -> tuple[Floats, dict[str, Mask]]:
    beats_s = _beats_s(path)
    return beats_s, {"sinus": _everywhere(beats_s)}


def _mmash(path: Path) -> tuple[Floats, dict[str, Mask]]:
    with np.load(path) as arrays:
        beats_s, spans_s = arrays["beat_s"], arrays["in_bed_s"]
    starts_s = EPOCH_S * np.arange(_epoch_count(beats_s))
    in_bed = ((spans_s[:, :1] <= starts_s) & (starts_s < spans_s[:, 1:])).any(axis=0)
    return beats_s, {"sinus": in_bed, "by day": ~in_bed}


def _nsr2db(path: Path) -> tuple[Floats, dict[str, Mask]]:
    with np.load(path) as arrays:
        return arrays["beat_s"], {"by day": _everywhere(arrays["beat_s"])}
