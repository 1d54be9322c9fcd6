"""One sleeper's signals to results. Synchronous, with no I/O and no clock."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_
from os import PathLike
from typing import Any, Final

import numpy as np
from numpy.typing import ArrayLike

from hypnod.config.selection import SelectionSettings
from hypnod.models.bundle import load_model
from hypnod.models.model import Model
from hypnod.pipeline import apnoea, episodes, vitals
from hypnod.pipeline.feed import WAIT_S, Feed
from hypnod.pipeline.job import Job
from hypnod.pipeline.result import Result
from hypnod.pipeline.screening import screen
from hypnod.pipeline.stager import Stager
from hypnod.sensors.labels import checked_roles
from hypnod.sensors.signals import Epoch

Analyser = Callable[[Sequence[Job]], Sequence[Mapping[str, Any]]]
"""A function from a batch of closed epochs to the fields that it adds to each one's result.

A night's epochs come in order, and may share a batch. What an analyser carries from one to the next
is in `job.night.memory`, so that it is dumped with the night.
"""

ANALYSERS: Final[tuple[Analyser, ...]] = (episodes.analyse, vitals.analyse, apnoea.analyse)
BATCH_WINDOWS: Final = 256


class Monitor:
    """One night of one sleeper.

    `model` is a bundle's folder or a loaded model; by default the shipped one. `sensors` gives the
    kind of sensors whose label does not, or "none" to ignore one, and those that it names are
    waited for from the start. With `saved`, from `dump`, the night goes on after its last result.
    """

    def __init__(
        self,
        model: Model | str | PathLike[str] | None = None,
        *,
        sensors: Mapping[str, str] | None = None,
        wait_s: float = WAIT_S,
        selection: SelectionSettings | None = None,
        saved: bytes = b"",
    ) -> None:
        if not isinstance(model, Model):
            model = load_model(model)
        self.model = model
        self.stager = Stager(model, selection or SelectionSettings())
        self.night = self.stager.resume(saved) if saved else self.stager.new_night()
        (next_epoch,) = self.night.memory.get("next_epoch", [0])
        self._feed = Feed(checked_roles(sensors), wait_s, int(next_epoch))

    def push(
        self,
        name: str,
        samples: ArrayLike,
        *,
        rate_hz: float,
        unit: str = "",
        start_s: float | None = None,
    ) -> list[Result]:
        """Take a sensor's next samples, NaN for a gap, and return the epochs that they complete.

        An epoch waits for each sensor that has been pushed or is named in `sensors`, until another
        has pushed `wait_s` of signal without it. The block of a sensor that returns after that, or
        joins later, is taken to end with the latest sample of the others. `start_s`, in seconds
        into the night, places a block exactly.
        """
        return self.analyse(self._feed.push(name, samples, rate_hz, unit or "", start_s))

    def flush(self) -> list[Result]:
        """The whole epochs that still wait for a sensor. Call it when the signals end."""
        return self.analyse(self._feed.flush())

    def analyse(self, epochs: Sequence[Epoch]) -> list[Result]:
        """A result for each of the night's next epochs."""
        size = batch_size(len(epochs[-1].windows) if epochs else 0)
        batches = (epochs[first : first + size] for first in range(0, len(epochs), size))
        return [result for batch in batches for result in analyse_batch([(self, e) for e in batch])]

    def dump(self) -> bytes:
        return self.night.dump()


def batch_size(sensors: int) -> int:
    """How many epochs to analyse at once. Larger batches are no faster, and take more memory."""
    return max(1, BATCH_WINDOWS // max(1, sensors))


def analyse_batch(batch: Sequence[tuple[Monitor, Epoch]]) -> list[Result]:
    """As `Monitor.analyse`, for several monitors that share a model and selection settings."""
    if not batch:
        return []
    # 1. Each window is judged, and reduced to the series that its kind is measured by.
    jobs = screen([(monitor.night, epoch) for monitor, epoch in batch])
    for job in jobs:
        job.night.memory["next_epoch"] = np.array([job.epoch + 1])
    # 2. The stager gives the stage.
    results = batch[0][0].stager.decide(jobs)
    # 3. The other analysers add their fields. They rest on the quality check, and on no bundle.
    parts = zip(results, *(analyser(jobs) for analyser in ANALYSERS), strict=True)
    return [replace(result, **reduce(or_, fields, {})) for result, *fields in parts]
