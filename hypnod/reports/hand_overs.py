"""A night as the objects of other libraries."""

from typing import TYPE_CHECKING, Final

from hypnod.errors import HypnodError
from hypnod.extras import import_extra
from hypnod.reports import annotations
from hypnod.reports.night import Night

if TYPE_CHECKING:
    import mne
    import yasa

_YASA_STAGES: Final = {"W": "WAKE", "N1": "N1", "N2": "N2", "N3": "N3", "R": "REM"}


def to_yasa(night: Night, n_stages: int | None = None) -> "yasa.Hypnogram":
    """YASA cannot hold sleep of unknown stage beside N1 to R, so such a night has two stages."""
    if n_stages not in (None, 2, 5):
        raise HypnodError(f"n_stages is 2 or 5, not {n_stages!r}")
    library = import_extra("yasa", "teacher", "to_yasa()")
    n_stages = n_stages or (2 if "sleep" in night.stages else 5)
    names = _YASA_STAGES
    if n_stages == 2:
        names = dict.fromkeys([*names, "sleep"], "SLEEP") | {"W": "WAKE"}
    values = [names.get(stage or "", "UNS") for stage in night.stages]
    start = night.start if night.dated else None
    return library.Hypnogram(values, n_stages=n_stages, freq="30s", start=start, scorer="hypnod")


def to_annotations(night: Night) -> "mne.Annotations":
    """Without an `orig_time`, MNE counts onsets from a Raw's first sample, as hypnod does."""
    library = import_extra("mne", "mne", "to_annotations()")
    marks = annotations.of_night(night)
    return library.Annotations(
        onset=[mark.onset_s for mark in marks],
        duration=[mark.duration_s or 0 for mark in marks],
        description=[mark.text for mark in marks],
    )
