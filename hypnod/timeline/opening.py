"""A night's first blocks wait until they show when it began, and whose clock is wrong."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from msgspec import Struct, structs

from hypnod.terms import EPOCH_S
from hypnod.timeline.context import FAR_S, JITTER_S, JUMP_S, OVERTAKING_S, BlockHeader

NO_UNIX_TIME_S: Final = 1e8
"""Earlier stamps count from a file's start or a device's boot."""
_MAX_SIGNAL_S: Final = 300.0
_MAX_BLOCKS: Final = 20_000
_OLDEST_BACKLOG_S: Final = 31 * 86400.0
_WATCHED_S: Final = 15.0
"""For how long a sensor must keep to real time before its stamps are taken for a wrong clock's."""


@dataclass(frozen=True, slots=True)
class Start:
    start_s: float
    """Unix time."""
    origin_s: float
    """The same moment by the sensors' clock."""
    origins_s: dict[str, float]
    """The same moment by the clock of each sensor whose clock is wrong."""


class _Sent(Struct, array_like=True):
    """What one sensor has sent so far."""

    first: BlockHeader
    last: BlockHeader
    signal_s: float = 0.0

    @property
    def is_off(self) -> bool:
        """Whether its stamps are not of the present, and it has sent no faster than real time."""
        first, last = self.first, self.last
        if first.in_order or min(abs(lag_s(first)), abs(lag_s(last))) <= JUMP_S:
            return False
        return self.signal_s - first.length_s <= last.arrived_s - first.arrived_s + JUMP_S

    def is_undecided(self, now_s: float) -> bool:
        """Whether its clock may be wrong, and its next blocks will tell."""
        first, last = self.first, self.last
        has_stopped = now_s > last.arrived_s + last.length_s + JUMP_S
        return self.is_off and not has_stopped and last.arrived_s - first.arrived_s < _WATCHED_S


class Opening(Struct, array_like=True):
    headers: list[BlockHeader] = []
    sent: dict[str, _Sent] = {}
    is_full: bool = False

    def add(self, header: BlockHeader) -> None:
        self.headers.append(header)
        sent = self.sent.setdefault(header.sensor.name, _Sent(header, header))
        sent.last = header
        sent.signal_s += header.length_s
        self.is_full = sent.signal_s > _MAX_SIGNAL_S or len(self.headers) > _MAX_BLOCKS

    def is_settled(
        self, now_s: float, grace_s: float, may_be_late: Callable[[BlockHeader], bool]
    ) -> bool:
        """Whether every sensor has had the time to send, and to show how its clock stands.

        `may_be_late` tells whether a block's stamp would give it to an ended night.
        """
        if not self.headers or now_s < self.headers[0].arrived_s + grace_s:
            return False
        # A whole epoch is kept waiting only if a wrong clock would misplace another sensor, or
        # give the signal to the last sleeper.
        has_rival = any(abs(lag_s(sent.first)) <= JUMP_S for sent in self.sent.values())
        return not any(
            sent.is_undecided(now_s)
            and (sent.signal_s < EPOCH_S or has_rival or may_be_late(sent.first))
            for sent in self.sent.values()
        )

    def start(self) -> Start:
        errors_s = self.clock_errors_s()
        corrected = [
            structs.replace(header, stamp_s=header.stamp_s - errors_s.get(header.sensor.name, 0.0))
            for header in self.headers
        ]
        start_s, origin_s = _start_of(corrected)
        return Start(start_s, origin_s, {name: origin_s + e for name, e in errors_s.items()})

    def clock_errors_s(self) -> dict[str, float]:
        first_s = {name: sent.first.stamp_s for name, sent in self.sent.items()}
        measured_s = {}
        for name in (name for name, sent in self.sent.items() if sent.is_off):
            own = [header for header in self.headers if header.sensor.name == name]
            if (steady_lag_s := _steady_lag_s(own)) is not None:
                measured_s[name] = -steady_lag_s
        starts_s = [start_s for name, start_s in first_s.items() if name not in measured_s]
        errors_s: dict[str, float] = {}
        for name, error_s in measured_s.items():
            # An arrival is late by an unknown delay. Sensors that nearly share a clock do share
            # it, and those that nearly began together did.
            same_clock = (e for e in errors_s.values() if abs(e - error_s) <= JUMP_S)
            together = (first_s[name] - start_s for start_s in starts_s)
            same_start = (e for e in together if abs(e - error_s) <= JITTER_S)
            errors_s[name] = next(same_clock, next(same_start, error_s))
            starts_s.append(first_s[name] - errors_s[name])
        return errors_s


def lag_s(header: BlockHeader) -> float:
    """How old a block was when it came, if its stamp is Unix time."""
    return header.wall_s - header.stamp_s - header.length_s


def _steady_lag_s(headers: list[BlockHeader]) -> float | None:
    """The least lag, if the later blocks show the same as the earlier ones."""
    elapsed_s = headers[-1].arrived_s - headers[0].arrived_s
    if elapsed_s < JUMP_S:
        return None
    half = len(headers) // 2
    early_s, later_s = min(map(lag_s, headers[:half])), min(map(lag_s, headers[half:]))
    return min(early_s, later_s) if math.isclose(early_s, later_s, abs_tol=elapsed_s / 20) else None


def _old_backlog(headers: list[BlockHeader]) -> list[BlockHeader]:
    """Minutes of signal that come at once are a backlog, so their old stamps are believed."""
    past = [header for header in headers if NO_UNIX_TIME_S < header.stamp_s < header.wall_s]
    sent_s: dict[str, float] = defaultdict(float)
    for header in past:
        sent_s[header.sensor.name] += header.length_s
    return [header for header in past if sent_s[header.sensor.name] > 2 * EPOCH_S]


def _start_of(headers: list[BlockHeader]) -> tuple[float, float]:
    """The first sample's time and stamp, among the sensors that agree with the best clock."""
    first = headers[0]
    dated = [h for h in headers if -FAR_S < h.wall_s - h.stamp_s < _OLDEST_BACKLOG_S]
    dated = dated or _old_backlog(headers)
    alike = [header for header in headers if abs(header.stamp_s - first.stamp_s) < FAR_S]
    earliest_s: dict[str, float] = {}
    newest_s: dict[str, float] = {}
    for header in dated or alike:
        name, stamp_s = header.sensor.name, header.stamp_s
        # A stamp that goes back further than reordering explains means that the clock was stepped.
        if stamp_s >= earliest_s.setdefault(name, stamp_s) - header.length_s - OVERTAKING_S:
            earliest_s[name] = min(earliest_s[name], stamp_s)
            newest_s[name] = stamp_s
    best_s = min(newest_s.values(), key=lambda stamp_s: abs(stamp_s - first.wall_s))
    origin_s = min(earliest_s[name] for name in newest_s if abs(newest_s[name] - best_s) <= FAR_S)
    first_ends_s = first.stamp_s + first.length_s - origin_s
    return origin_s if dated else first.wall_s - first.age_s - first_ends_s, origin_s
