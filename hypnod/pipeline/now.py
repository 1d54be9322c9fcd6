"""A provisional stage from the last 30 s, and whether this is a moment to play a cue."""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Final

from hypnod.config.now import NowSettings
from hypnod.pipeline import arousal
from hypnod.pipeline.monitor import Monitor, analyse_batch
from hypnod.pipeline.result import Result
from hypnod.sensors.signals import Block, Epoch, Window
from hypnod.terms import EPOCH_S, Stage

NEEDS_S: Final = 2 * EPOCH_S
"""The length of signal that an observation needs.

It looks for arousals back to the previous one.
"""

SURE_OF_STAGE: Final = 0.75
AROUSAL_FROM: Final = 0.5
# A weaker sign is no arousal, but withholds the cue until the next seconds tell more.
WITHHOLD_FROM: Final = 0.2


@dataclass(frozen=True, slots=True)
class Snapshot:
    end_s: float
    recent: Sequence[Block]
    """The last `NEEDS_S` seconds of each sensor."""
    last_s: float
    """The end of the previous snapshot."""


@dataclass(frozen=True, slots=True)
class Observation:
    end_s: float
    result: Result
    p_arousal: float | None
    """The highest since the observation before."""

    @property
    def arousal(self) -> bool | None:
        return None if self.p_arousal is None else self.p_arousal >= AROUSAL_FROM


def observe(monitor: Monitor, snapshots: Sequence[Snapshot]) -> list[Observation]:
    """What the monitor would say if its next epoch ended at each snapshot. It is not changed."""
    saved, batch = monitor.dump(), []
    for snapshot in snapshots:
        copy = Monitor(monitor.model, selection=monitor.stager.selection, saved=saved)
        number = max(copy.night.staged_at + 1, math.ceil(snapshot.end_s / EPOCH_S) - 1)
        batch.append((copy, Epoch(number, tuple(map(_window, snapshot.recent)))))
    pairs = zip(snapshots, analyse_batch(batch), strict=True)
    return [Observation(each.end_s, result, _arousal(each, result)) for each, result in pairs]


class CueGate:
    """Takes one night's observations in order. Whatever is unknown counts against a cue."""

    def __init__(self, settings: NowSettings) -> None:
        self._settings = settings
        self.last_s = self._disturbed_s = -math.inf

    def allows(self, seen: Observation) -> bool:
        if seen.arousal is not False or not _follows(self.last_s, seen.end_s):
            self._disturbed_s = seen.end_s
        self.last_s = seen.end_s
        return (
            seen.p_arousal is not None
            and seen.p_arousal < WITHHOLD_FROM
            and seen.end_s - self._disturbed_s >= self._settings.quiet_s
            and _is_among(seen.result.probabilities or {}, set(self._settings.cue_in))
        )


def _is_among(shares: Mapping[Stage, float], wanted: Set[Stage]) -> bool:
    """Whether the stage is surely one of those wanted.

    N3 is seldom certain, since it merges into N2. It needs a probability of only 0.5, provided that
    N2 and N3 together are sure.
    """
    near = wanted | {"N2"} if "N3" in wanted else wanted
    exactly, nearly = (sum(p for stage, p in shares.items() if stage in s) for s in (wanted, near))
    return exactly >= 0.5 and nearly >= SURE_OF_STAGE


def _follows(last_s: float, end_s: float) -> bool:
    """Whether all the time between two observations can be searched for arousals."""
    return 0 < end_s - last_s <= NEEDS_S - EPOCH_S + arousal.LAST_S


def _window(block: Block, back_s: float = 0) -> Window:
    """The 30 s that end `back_s` before the block does."""
    if rate_hz := block.sensor.rate_hz:
        end = len(block.samples) - round(back_s * rate_hz)
        return Window(block.sensor, block.samples[max(0, end - round(EPOCH_S * rate_hz)) : end])
    beats_s = block.samples - (NEEDS_S - EPOCH_S)
    return Window(block.sensor, beats_s[beats_s >= 0])


def _arousal(snapshot: Snapshot, result: Result) -> float | None:
    """The highest probability since the snapshot before, in any EEG that the stage rests on."""
    unseen_s = snapshot.end_s - snapshot.last_s if _follows(snapshot.last_s, snapshot.end_s) else 0
    used = {s.name for s in result.ranking if s.selected and result.sensors.get(s.name) == "ok"}
    found = [
        arousal.probability(_window(block, back_s).samples, block.sensor.rate_hz)
        for block in snapshot.recent
        if block.sensor.kind == arousal.KIND and block.sensor.name in used and block.sensor.rate_hz
        for back_s in range(0, max(1, math.ceil(unseen_s)), arousal.LAST_S)
    ]
    known = [each for each in found if each is not None]
    return max(known) if known and len(known) == len(found) else None
