"""`hypnod.stage`: a whole recording to its stages, figures and plot."""

import io
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hypnod.errors import HypnodError
from hypnod.formats.recordings import Recording, open_raw, read_header
from hypnod.formats.scorings import Scoring, read_scoring
from hypnod.models.bundle import load_model
from hypnod.models.model import Model
from hypnod.reports import hand_overs
from hypnod.reports.epochs import Told
from hypnod.reports.night import Night
from hypnod.reports.report import Report, report_on
from hypnod.reports.rows import as_table
from hypnod.reports.sources import of_recording
from hypnod.sensors.kinds import kinds_to_use
from hypnod.sensors.labels import by_channel, checked_roles

if TYPE_CHECKING:
    import mne
    import pandas as pd
    import yasa
    from matplotlib.figure import Figure

    from hypnod.review.session import Review

Scored = Scoring | str | PathLike[str]


@dataclass(frozen=True, repr=False)
class StagedNight:
    """A recording's results, one for each whole 30 s from its first sample."""

    night: Night
    from_file: bool = True
    """False for an MNE Raw.

    It may have been cropped or filtered, so a review of its file does not apply to it.
    """

    @property
    def stages(self) -> list[Told | None]:
        """The best guess, as `hypnod score` gives it. None where no sensor was usable."""
        return list(self.night.said)

    @property
    def labels(self) -> list[str | None]:
        """The most that can be said of each epoch: a stage, light, NREM, sleep or unsure."""
        return [result.label for result in self.night.results.values()]

    @property
    def notes(self) -> list[str]:
        """Warnings about the recording or its sensors."""
        return list(self.night.notes)

    def to_frame(self) -> "pd.DataFrame":
        """The table that `hypnod score` prints."""
        import pandas as pd

        return pd.read_csv(io.StringIO(as_table(self.night.results.values())))

    def to_yasa(self, n_stages: int | None = None) -> "yasa.Hypnogram":
        """The stages that `figures` counts, with UNS where there is none.

        If some of the sleep has no known stage, as without an EEG, the hypnogram has two stages:
        WAKE and SLEEP. `n_stages=5` keeps the known stages instead, and makes that sleep UNS.
        """
        return hand_overs.to_yasa(self.night, n_stages)

    def to_annotations(self) -> "mne.Annotations":
        """The stages, lights and breathing events of an EDF+ export, for `raw.set_annotations`."""
        return hand_overs.to_annotations(self.night)

    def figures(
        self, start: str | None = None, end: str | None = None, scoring: Scored | None = None
    ) -> dict[str, Any]:
        """The report's JSON. `start` and `end` are such as "23:15" or "90min"."""
        return self._report(start, end, scoring).as_json()

    def plot(
        self, start: str | None = None, end: str | None = None, scoring: Scored | None = None
    ) -> "Figure":
        """The report's hypnogram, on a new pyplot figure."""
        from matplotlib import pyplot

        from hypnod.reports.pictures import ALONE
        from hypnod.reports.plot import draw_night

        report = self._report(start, end, scoring)
        figure = pyplot.figure()
        draw_night(report, figure, ALONE)
        return figure

    def review(
        self,
        output: str | PathLike[str] | None = None,
        *,
        reviewer: str | None = None,
        scoring: Scored | None = None,
        save: bool = True,
    ) -> "Review":
        """Check and correct the night, as `hypnod review` does. An earlier review is resumed.

        Each answer is saved at once, in `output` or else in NAME.review.csv beside the recording.
        With `save=False`, or for an MNE Raw without `output`, the answers stay in memory.
        `reviewer` is the login name by default, and `scoring` has stages to start from.
        """
        from hypnod.review.keeping import InMemory, keeper_of
        from hypnod.review.session import Review

        path = None if output is None else Path(output)
        saved = save and (self.from_file or path is not None)
        review = Review(self.night, keeper_of(self.night, path) if saved else InMemory(), reviewer)
        if isinstance(scoring, Scoring):
            review.start_from(scoring, scoring.format)
        elif scoring is not None:
            review.start_from(read_scoring(Path(scoring)), Path(scoring).name)
        return review

    def _report(self, start: str | None, end: str | None, scoring: Scored | None) -> Report:
        if isinstance(scoring, str | PathLike):
            scoring = read_scoring(Path(scoring))
        elif not isinstance(scoring, Scoring | None):
            raise HypnodError("`scoring=` takes a scoring's path, or what read_scoring gives")
        # A number or a datetime then gets the message that says how to write a time.
        start, end = (None if time is None else str(time) for time in (start, end))
        return report_on(self.night, start, end, scoring)

    def __repr__(self) -> str:
        return f"<StagedNight {self.night.name!r}, {len(self.night.said)} epochs>"


def stage(
    source: "str | PathLike[str] | Sequence[str | Path] | mne.io.BaseRaw | Recording",
    *,
    use: str | Collection[str] | None = None,
    model: Model | str | PathLike[str] | None = None,
    hindsight: bool = False,
    sensors: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
) -> StagedNight:
    """Stage a file or an MNE Raw as the daemon would, or with `hindsight` as a report does.

    A list of paths is one night in several files.
    `use` names the kinds of sensor to take, such as ["ecg", "resp"]. `model` is a bundle's folder
    or a loaded model. `sensors` and `units` give the kind and the unit of channels, by label.
    """
    kinds = kinds_to_use(use)
    sensors, units = checked_roles(sensors), by_channel("units", units)
    if isinstance(source, Recording):
        if sensors or units:
            raise HypnodError(
                "this recording is open: give `sensors` and `units` to read_recording"
            )
        recording = source
    elif paths := _paths(source):
        recording = read_header(paths, sensors=sensors, units=units)
    elif hasattr(source, "info") and hasattr(source, "n_times"):
        recording = open_raw(source, sensors=sensors, units=units)
    else:
        raise HypnodError(
            f"cannot stage a {type(source).__name__}: give a path or an mne.io.Raw,"
            " or push samples to a Monitor"
        )
    if not isinstance(model, Model):
        model = load_model(model)
    from_file = isinstance(source, Recording) or bool(_paths(source))
    night = of_recording(recording, model, kinds, hindsight=hindsight, with_review=from_file)
    return StagedNight(night, from_file)


def _paths(source: Any) -> list[Path]:
    """Empty unless the source is a path, or a list of them."""
    listed = source if isinstance(source, list | tuple) else [source]
    return list(map(Path, listed)) if all(isinstance(s, str | PathLike) for s in listed) else []
