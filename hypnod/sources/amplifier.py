"""What LSL streams and BrainFlow boards share: channels at one rate, with a stamp a sample."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Final

import numpy as np

from hypnod.errors import HypnodError
from hypnod.formats.recordings.montage import Montage
from hypnod.formats.recordings.reader import Channel
from hypnod.sensors.intake import BURST_S, Delivery
from hypnod.sensors.signals import Block, Floats, Samples
from hypnod.sources.payloads import MAX_STAMP_S, MAX_VALUE
from hypnod.sources.source import Wiring

PULL_EVERY_S: Final = 0.05
"""A sample waits this long at most, which counts towards the delay of `now`."""
ASK_FOR_LABELS: Final = "say which is which in the source, as in `channels: {1: C4-M1, 2: ECG}`"


def check_numbers(labels: Collection[int], count: int, whose: str) -> None:
    if not all(1 <= number <= count for number in labels):
        raise HypnodError(f"the {whose}'s channels are numbered 1 to {count}")


class Amplifier:
    """Sensors are chosen and referenced as those of a file are.

    `listed` are the numbers, from 1, of the channels that are plugged in, if the user gave any.
    """

    def __init__(
        self, channels: Sequence[Channel], rate_hz: float, wiring: Wiring, listed: Collection[int]
    ) -> None:
        if not 0 < rate_hz <= wiring.limits.sampling_hz:
            raise HypnodError(
                f"sampled at {rate_hz:g} Hz; limits.sampling_hz is {wiring.limits.sampling_hz:g}"
            )
        montage = Montage(channels, wiring.sensors, wiring.units, shared=wiring.shared)
        self.notes = montage.notes
        self._rate_hz = rate_hz
        self._derivations = montage.derivations
        if not self._derivations:
            advice = f"name one of {montage.listed()} under `sensors:`"
            raise HypnodError(f"no usable channel: {'; '.join(self.notes) or advice}")
        if wiring.record:
            others = [d for d in montage.others if not listed or d.terms[0].number + 1 in listed]
            self._derivations = [*self._derivations, *others]

    def deliveries(self, rows: Samples, stamps_s: Floats) -> Iterator[Delivery]:
        """The array has one row per channel. The samples are split where their stamps break."""
        with np.errstate(invalid="ignore"):
            dated = np.abs(stamps_s) <= MAX_STAMP_S
            rows, stamps_s = rows[:, dated].astype(np.float64), stamps_s[dated]
            rows[~(np.abs(rows) <= MAX_VALUE)] = np.nan
        breaks = np.flatnonzero(np.abs(np.diff(stamps_s) - 1 / self._rate_hz) > BURST_S) + 1
        for first, end in pairwise([0, *breaks, len(stamps_s)] if len(stamps_s) else []):
            channels = dict(enumerate(rows[:, first:end]))
            start_s = float(stamps_s[first])
            blocks = (Block(d.sensor, start_s, d.apply(channels)) for d in self._derivations)
            yield Delivery(tuple(blocks), in_order=True)
