"""The last seconds of a sensor. Keeping them is cheap; the work is done only for a viewer."""

from collections import deque
from typing import Any, Final

import numpy as np

from hypnod.sensors.kinds import KINDS
from hypnod.sensors.quality import check
from hypnod.sensors.signals import Block, Floats, Sensor, Window
from hypnod.terms import EPOCH_S, SensorState

COLUMNS: Final = 500
MAX_BLOCKS: Final = 2000
MAX_BEATS: Final = 50
QUIET_S: Final = 4.0
CHECK_EVERY_S: Final = 1.0
# The share of a trace that is checked: enough to hold one slow heartbeat or breath.
CHECKED_SHARE: Final = 0.3
# The faults that a few seconds show as well as a whole epoch does.
PROMPT_FAULTS: Final[tuple[SensorState, ...]] = ("missing", "flat", "railed", "mains")
# Of a signal's usual height, and of the height that a trace is drawn in.
_FLAT: Final = 0.05
_PARTS: Final = 3


class Trace:
    def __init__(self, sensor: Sensor) -> None:
        self.sensor = sensor
        self.heard_at = 0.0
        self.flowing_since = 0.0
        self.restarts = 0
        """How often it has begun to send since an epoch of it last passed the quality check."""
        self._quiet_after_s = QUIET_S
        self._kind = KINDS[sensor.kind]
        self._span_s = self._kind.trace_s
        self._wanted = max(1, round(self._span_s * sensor.rate_hz)) if sensor.rate_hz else MAX_BEATS
        self._blocks: deque[Block] = deque()
        self._held = 0
        self._last = max(1, round(CHECKED_SHARE * self._wanted))
        self._usual = np.inf
        self._extended_at = self._checked_at = 0.0
        self._prompt_state: SensorState | None = None

    def add(self, block: Block, now: float) -> None:
        count, rate_hz = len(block.samples), self.sensor.rate_hz
        if self.quiet(now):
            self.flowing_since = now
            self.restarts += 1
        self.heard_at = now
        # A device that sends long blocks is silent for as long between them.
        length_s = count / rate_hz if rate_hz else float(block.samples[-1])
        self._quiet_after_s = QUIET_S + 1.2 * min(length_s, 2 * EPOCH_S)
        blocks = self._blocks
        if blocks and block.start_s < blocks[-1].start_s - self._span_s:
            # An old block is backlog while live ones still come. Otherwise the clock was set back.
            if now - self._extended_at < QUIET_S:
                return
            blocks.clear()
            self._held = 0
        self._extended_at = now
        if (surplus := count - self._wanted) > 0:
            # A copy, so that an hour's backlog is not kept alive by its last seconds.
            skipped_s = surplus / rate_hz if rate_hz else 0
            block = Block(block.sensor, block.start_s + skipped_s, block.samples[surplus:].copy())
        blocks.append(block)
        self._held += len(block.samples)
        while self._held - len(blocks[0].samples) >= self._wanted or len(blocks) > MAX_BLOCKS:
            self._held -= len(blocks.popleft().samples)

    def quiet(self, now: float) -> bool:
        return now - self.heard_at > self._quiet_after_s

    def prompt_state(self, now: float) -> SensorState | None:
        """`ok` or one of `PROMPT_FAULTS`, while someone is looking at the trace."""
        return self._prompt_state if now - self._checked_at < 4 * CHECK_EVERY_S else None

    def describe(self, now: float, *, flat: bool = False) -> dict[str, Any]:
        """`flat` is the last epoch's verdict, which stands where the last seconds give none."""
        rate_hz = self.sensor.rate_hz
        return {
            "name": self.sensor.name,
            "view": self._kind.view or self._kind.name,
            "kind": self._kind.name,
            "rate_hz": rate_hz,
            "span_s": self._span_s,
            "heard_at": self.heard_at,
            **(self._envelope(rate_hz, now, flat) if rate_hz else self._beats()),
        }

    def _samples(self, rate_hz: float) -> Floats:
        samples = np.full(self._wanted, np.nan)
        last = self._blocks[-1]
        for block in self._blocks:
            offset = round((block.start_s - last.start_s) * rate_hz)
            first = self._wanted - len(last.samples) + offset
            low, high = max(first, 0), min(first + len(block.samples), self._wanted)
            if low < high:
                samples[low:high] = block.samples[low - first : high - first]
        return samples

    def _check(self, samples: Floats, rate_hz: float) -> SensorState:
        """The quality check on the last seconds, mirrored to an epoch's length.

        A signal with no unit is flat only beside its own past, or by its spectrum, which takes
        the whole trace.
        """
        last = samples[-self._last :]
        if not self._kind.unit and _height(last) < _FLAT * min(self._usual, _height(samples)):
            return "flat"
        length = round(EPOCH_S * rate_hz)
        part = last if self._kind.unit else samples
        # Coarse time stamps leave holes here that the epoch does not have.
        if np.isnan(part).all():
            return "missing"
        window = np.pad(part[~np.isnan(part)], (length, 0), mode="symmetric")
        (checked,) = check([Window(self.sensor, window[-length:])])
        if checked.state in PROMPT_FAULTS:
            return checked.state
        if checked.state != "ok" and _height(last) < _FLAT * self._kind.finest_scale:
            return "flat"
        self._usual = float(np.median([_height(part) for part in np.array_split(samples, _PARTS)]))
        return "ok"

    def _envelope(self, rate_hz: float, now: float, flat: bool) -> dict[str, Any]:
        """Each column's lowest and highest sample, so that no heartbeat is thinned away."""
        samples = self._samples(rate_hz)
        enough = self._held >= (self._last if self._kind.unit else self._wanted)
        if enough and abs(now - self._checked_at) >= CHECK_EVERY_S:
            self._prompt_state, self._checked_at = self._check(samples, rate_hz), now
        if state := self.prompt_state(now):
            flat = state == "flat"
        hiss = _height(samples[-self._last :]) if flat else 0.0
        columns = min(COLUMNS, self._wanted)
        edges = np.arange(columns) * self._wanted // columns
        return {
            "unit": self._kind.unit.replace("u", "µ"),
            "scale": max(_height(samples), self._kind.finest_scale, hiss / _FLAT),
            "low": np.fmin.reduceat(samples, edges).tolist(),
            "high": np.fmax.reduceat(samples, edges).tolist(),
        }

    def _beats(self) -> dict[str, Any]:
        times = np.concatenate(
            [block.start_s + block.samples.astype(float) for block in self._blocks]
        )
        # A strap's message opens with the beat that closed the one before.
        times = np.unique(np.round(times - times[-1] + self._span_s, 2))
        return {"beats_s": times[(times >= 0) & (times <= self._span_s)].tolist()}


def _height(samples: Floats) -> float:
    known = samples[~np.isnan(samples)]
    return float(np.ptp(known)) if len(known) else 0.0
