"""The state of each of a bed's sensors, and which of them need attention."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Final

from hypnod.daemon.web.traces import PROMPT_FAULTS, Trace
from hypnod.daemon.web.ward import Bed, Need, Refusal
from hypnod.daemon.words import fault_cure, fault_name
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.labels import matches
from hypnod.terms import EPOCH_S

FAILED_EPOCHS: Final = 2
"""One bad epoch may be a sleeper turning over."""
MISSED_S: Final = 15.0
"""A sensor needs attention once it has been silent this long while the others send."""
STEADY_RESTARTS: Final = 2
"""A sensor that has stopped and started more often than this is not back: it is failing."""
REFUSAL_S: Final = 600.0

_SENDER: Final = "Correct what the device sends."
# By reason: what is wrong, and any advice that the refusal's own detail lacks.
_REFUSALS: Final[dict[str, tuple[str, str]]] = {
    "unit": ("unusable unit", ""),
    "unknown_sensor": ("unknown sensor name", ""),
    "unknown_bed": ("no MQTT source", "Add `type: mqtt` to the bed's `sources:`."),
    "sensor_name": ("bad sensor name", "Correct the device's topic."),
    "sampling_frequency": ("unusable sampling rate", "Set another rate on the device."),
    "too_many_sensors": ("too many sensors", "Set unused ones to `none` under `sensors:`."),
    "oversized": ("too large", "Send shorter blocks."),
    "rate": ("overloaded", "The device sends too much: slow it down, or raise the limit."),
    "retained": ("sent as retained", "Turn the device's retain flag off."),
    "command": ("unknown command", ""),
    "error": ("a fault in hypnod", "The daemon's log has the traceback."),
}


@dataclass(frozen=True, slots=True)
class SensorRow:
    name: str
    kind: str | None
    state: str
    """A sensor state, `refused`, or `checking` until an epoch has shown that it is good."""
    text: str
    need: Need | None = None


def sensor_rows(
    bed: Bed, configured: Mapping[str, str], now: float, *, flowing: bool
) -> list[SensorRow]:
    """Unless the signal is `flowing`, silence is the bed's fault and is not listed by sensor."""
    verdicts = bed.latest.sensors if bed.latest and bed.status.night == bed.latest.night else {}
    kinds = {rank.name: rank.view for rank in bed.ranking.ranking} if bed.ranking else {}
    refusals = {name: refusal for name, refusal in active_refusals(bed, now).items() if name}
    names = tuple(dict.fromkeys([*bed.attached(now), *verdicts, *refusals]))
    absent = [name for name in configured if not _is_among(name, names)]
    sending = [trace.flowing_since for trace in bed.sending(now).values()]
    flowing_since = min(sending) if flowing and sending else None
    rows = []
    for name in [*names, *absent]:
        trace = bed.traces.get(name)
        kind = trace.sensor.kind if trace else configured.get(name) or kinds.get(name)
        since = None
        if trace and not trace.quiet(now):
            state, lasts = _state_while_sending(bed, trace, verdicts.get(name), now)
            since = bed.failing[name].since if lasts and flowing else None
        else:
            state, heard_at = "missing", trace.heard_at if trace else 0.0
            if flowing_since and bed.heard_at - max(heard_at, flowing_since) > MISSED_S:
                run = bed.failing.get(name)
                since = heard_at or (run.since if run else flowing_since)
        need = None
        if refusal := refusals.get(name):
            state = "refused" if state == "missing" else state
            need = refusal_need(name, refusal)
        elif since is not None:
            need = Need(f"{name}: {fault_name(state)}", since, fault_cure(state, kind))
        rows.append(SensorRow(name, kind, state, fault_name(state), need))
    order = {kind: place for place, kind in enumerate(KINDS)}
    return sorted(rows, key=lambda row: (order.get(row.kind or "", len(order)), row.name))


def _state_while_sending(
    bed: Bed, trace: Trace, verdict: str | None, now: float
) -> tuple[str, bool]:
    """The state, and whether it is a fault that has lasted."""
    began_at = (bed.staged_at or now) - EPOCH_S
    is_back = trace.flowing_since > began_at and trace.restarts <= STEADY_RESTARTS
    prompt = trace.prompt_state(now)
    if verdict == "missing" and is_back:
        verdict = None
    if prompt == "ok" and verdict in PROMPT_FAULTS and verdict != "missing":
        return "checking", False
    run = bed.failing.get(trace.sensor.name) if verdict else None
    state = prompt if verdict in (None, "ok") and prompt not in (None, "ok") else verdict
    return state or "checking", run is not None and run.epochs >= FAILED_EPOCHS


def active_refusals(bed: Bed, now: float) -> dict[str | None, Refusal]:
    """A refusal is shown until signal is accepted and the next refusal is overdue."""

    def is_active(refusal: Refusal) -> bool:
        cured = bed.heard_at > refusal.last_at or refusal.reason in ("rate", "command")
        return now - refusal.last_at < (10 + 1.5 * refusal.interval_s if cured else REFUSAL_S)

    return {name: refusal for name, refusal in bed.refusals.items() if is_active(refusal)}


def refusal_need(sensor: str | None, refusal: Refusal) -> Need:
    what, advice = _REFUSALS.get(refusal.reason, ("bad message", _SENDER))
    text = f"{sensor}: refused, {what}" if sensor else f"Messages refused, {what}"
    return Need(text, refusal.since, f"{refusal.detail.rstrip('.')}. {advice}".strip())


@lru_cache(maxsize=4096)
def _is_among(configured: str, names: tuple[str, ...]) -> bool:
    return bool(matches(configured, names))
