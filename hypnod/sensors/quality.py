"""Whether a window is usable and, if so, its series. The rules are in each kind's file."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Final

from hypnod.sensors.kinds import KINDS
from hypnod.sensors.signals import NEUTRAL, Checked, Window

__all__ = ["Checked", "check", "pool", "settled"]

# Few enough windows at a time to stay in the processor's cache.
_SAMPLES_AT_ONCE: Final = 120_000
_CARRIED: Final = 1 - NEUTRAL
_DISTRUSTED: Final = -1.1
_LEAST_EVIDENCE: Final = -1.2
_MOST_EVIDENCE: Final = 1.7


def check(windows: Sequence[Window]) -> list[Checked]:
    """Judge each window by itself. Windows of one kind and rate are cheaper together."""
    results: dict[int, Checked] = {}
    alike: dict[tuple[str, int], list[int]] = defaultdict(list)
    for i, window in enumerate(windows):
        check_beats = KINDS[window.sensor.kind].check_beats
        if window.sensor.rate_hz is None and check_beats:
            results[i] = check_beats(window)
        elif not len(window.samples):
            results[i] = Checked("missing")
        else:
            alike[window.sensor.kind, len(window.samples)].append(i)
    for (kind, length), members in alike.items():
        step = max(1, _SAMPLES_AT_ONCE // length)
        for first in range(0, len(members), step):
            batch = members[first : first + step]
            results.update(zip(batch, KINDS[kind].check([windows[i] for i in batch]), strict=True))
    return [results[i] for i in range(len(windows))]


def settled(level: float, checked: Checked) -> Checked:
    """The final verdict on a window.

    A suspected fault counts only if the sensor's `level` is low.
    """
    if checked.state == "ok" and checked.suspected and level < _DISTRUSTED:
        return Checked(checked.suspected)
    return checked


def pool(level: float, checked: Checked) -> tuple[float, bool]:
    """A sensor's evidence after one more window, and whether its source counts as living.

    `level` starts at 0. The sum is bounded, so that one window of noise makes a sensor atypical,
    and one misleading window among noise does not make it typical.
    """
    if checked.state == "missing":
        return _CARRIED * level, False
    level = _CARRIED * level + (checked.evidence if checked.state == "ok" else -1)
    level = min(max(level, _LEAST_EVIDENCE), _MOST_EVIDENCE)
    return level, checked.state == "ok" and level >= 1
