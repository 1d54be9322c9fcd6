"""The current time, which is read once and passed on as an argument."""

import time
from typing import NamedTuple


class Moment(NamedTuple):
    now_s: float
    """The monotonic clock."""
    wall_s: float
    """Unix time."""

    @property
    def skew_s(self) -> float:
        return self.wall_s - self.now_s


def now() -> Moment:
    return Moment(time.monotonic(), time.time())
