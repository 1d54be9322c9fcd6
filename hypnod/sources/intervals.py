"""A strap's RR intervals, which carry no time of their own, as beats on the clock."""

import math
from collections import deque
from collections.abc import Sequence
from statistics import median
from typing import Final

import numpy as np

from hypnod.sensors.intake import Delivery
from hypnod.sensors.kinds import BEAT_KIND
from hypnod.sensors.signals import Block, Sensor
from hypnod.sensors.windowing import SAME_BEAT_S

LONGEST_INTERVAL_S: Final = 10.0
# A strap reports about once a second, so its newest beat is never much older than that.
_LATE_S: Final = 1.2
# Reports that were only held up come together, and the last of them is on time.
_CONFIRM_S: Final = 0.5
# A clock that goes back by more than this has been stepped.
_STEPPED_S: Final = 2.0


class BeatClock:
    """Beats are placed by adding up intervals, since the time of a report is far less exact.

    When the sum falls behind the reports, some were lost, and a gap makes up for them.
    """

    def __init__(self, name: str) -> None:
        self._sensor = Sensor(name, BEAT_KIND, None)
        self._beat_s = -math.inf
        self._reported_s = math.inf
        self._held_s: list[float] = []
        self._held_since_s = self._gap_s = 0.0
        self._recent_s: deque[float] = deque(maxlen=9)

    def add(self, intervals_s: Sequence[float], reported_s: float) -> list[Delivery]:
        """Take one report. One that seems to follow a loss waits for the next."""
        possible_s = [each for each in intervals_s if SAME_BEAT_S < each <= LONGEST_INTERVAL_S]
        if not possible_s:
            return []
        if self._gap_s > 0 and self._lag_s(reported_s) - sum(possible_s) < -_LATE_S:
            # The last gap was a delay, not a loss. Drop beats until that time is made up.
            self._gap_s -= sum(possible_s)
            return []
        deliveries = []
        if self._held_s and abs(reported_s - self._reported_s) > LONGEST_INTERVAL_S:
            deliveries.append(self._release(self._reported_s))
        if not self._held_s:
            self._held_since_s = reported_s
        self._held_s += possible_s
        self._recent_s += possible_s
        anew = reported_s < self._reported_s - _STEPPED_S
        self._reported_s = reported_s
        if anew:
            self._beat_s = reported_s - sum(self._held_s)
        if self._lag_s(reported_s) <= _LATE_S or reported_s - self._held_since_s >= _CONFIRM_S:
            deliveries.append(self._release(reported_s))
        return deliveries

    def _lag_s(self, reported_s: float) -> float:
        return reported_s - self._beat_s - sum(self._held_s)

    def _release(self, reported_s: float) -> Delivery:
        if (lag_s := self._lag_s(reported_s)) > _LATE_S:
            # Whole beats were lost. Any other gap would pass for an irregular beat.
            usual_s = median(self._recent_s)
            self._gap_s = usual_s * int(lag_s / usual_s + 0.3)
            self._beat_s += self._gap_s
        block = Block(self._sensor, self._beat_s, np.cumsum([0.0, *self._held_s]))
        self._beat_s += sum(self._held_s)
        self._held_s = []
        return Delivery((block,))
