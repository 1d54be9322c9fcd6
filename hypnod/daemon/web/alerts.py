"""What is wrong with a bed: one function of its stored facts and the time.

The page, `/healthz` and the metrics all use it, so they cannot disagree.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Final

from hypnod.daemon import words
from hypnod.daemon.web.bed import BedView
from hypnod.daemon.web.facts import Refusal, signal_end_s
from hypnod.daemon.web.glance import Glance
from hypnod.messages import VALID_FOR_S
from hypnod.pipeline.pauses import LONGEST_S
from hypnod.sensors.labels import matches

BY_HARM: Final = (
    "breathing",
    "low_spo2",
    "no_heartbeat",
    "no_signal",
    "conflict",
    "second_daemon",
    "source",
    "overload",
    "no_result",
    "sensor",
    "refused",
    "clock",
)
"""The kinds of a bed's alerts: what may be wrong with the sleeper, then what leaves the bed
unwatched, then the rest."""
OF_THE_SLEEPER: Final = BY_HARM[:3]

FAILED_EPOCHS: Final = 2
"""One bad epoch may be a sleeper turning over."""
MISSED_S: Final = 15.0
"""How long a sensor may be silent while others send, or a bed after its lights went off."""
MENDED_S: Final = 9.0
"""A fault's alert ends when its sensor has looked good for this long."""
LOW_OXYGEN_S: Final = 600.0
"""How long a low SpO2 is shown if no reading follows it."""

# By reason: what is wrong, and any advice that the refusal's own detail lacks.
_REFUSALS: Final[dict[str, tuple[str, str]]] = {
    "unit": ("unusable unit", ""),
    "unknown_sensor": ("unknown sensor name", ""),
    "unknown_bed": ("no MQTT source", "Add `type: mqtt` to the bed's `sources:`."),
    "sensor_name": ("bad sensor name", "Correct the device's topic."),
    "sampling_frequency": ("unusable sampling rate", "Set another rate on the device."),
    "too_many_sensors": ("too many sensors", "Set unused ones to `none` under `sensors:`."),
    "oversized": ("too large", "Send shorter blocks."),
    "rate": ("too many", "The device sends too much: slow it down, or raise the limit."),
    "retained": ("sent as retained", "Turn the device's retain flag off."),
    "command": ("unknown command", ""),
    "error": ("a fault in hypnod", "The daemon's log has the traceback."),
}


@dataclass(frozen=True, slots=True)
class Alert:
    kind: str
    text: str
    since_s: float
    remedy: str = ""


def bed_alerts(
    bed: BedView, now_s: float, glances: Mapping[str, Glance], *, stalled: bool = False
) -> list[Alert]:
    """The most harmful first. While staging has `stalled`, that is the one cause to name."""
    # A device that is turned off after its night was ended has not failed.
    if bed.is_run_on and not bed.facts.sending(now_s):
        alerts = [*_of_the_feed(bed, now_s)]
    else:
        alerts = [
            *_of_the_sleeper(bed, now_s),
            *_of_the_signal(bed, now_s, stalled),
            *_of_the_sensors(bed, now_s, glances),
            *_of_the_feed(bed, now_s),
        ]
    return sorted(alerts, key=harm_order)


def harm_order(alert: Alert) -> tuple[int, float]:
    return BY_HARM.index(alert.kind), alert.since_s


def unheard_sensors(bed: BedView, known: tuple[str, ...]) -> list[str]:
    """The sensors that the configuration names, other than the `known` ones."""
    return [name for name, role in bed.roles.items() if role != "none" and _is_new(name, known)]


def _of_the_sleeper(bed: BedView, now_s: float) -> Iterator[Alert]:
    """Alerts about the sleeper. Only signal clears them; a gap or a restart does not."""
    if not bed.is_open:
        return
    facts, is_behind = bed.facts, bed.behind_s(now_s) is not None
    if (pause := facts.pause) and (pause.was_current or not is_behind):
        heard = facts.sensors.get(pause.sensor)
        is_lost = heard is None or now_s - heard.at_s > heard.patience_s + MISSED_S
        # The sensor is then the likelier cause, but nothing shows that the sleeper breathes.
        if is_lost or now_s - bed.paused_since_s(now_s) > LONGEST_S:
            remedy = f"Check the sleeper first. Then check {pause.sensor}, which may have come off."
            alert = Alert("breathing", "No breathing seen", pause.since_s, remedy)
        else:
            remedy = "No breathing is seen: check the sleeper, then the sensor."
            alert = Alert("breathing", "Breathing pause", pause.since_s, remedy)
        if not bed.is_left_out(pause.sensor):
            yield alert
    if (low := facts.low_oxygen) and now_s - low.last_s < LOW_OXYGEN_S:
        is_read = bed.is_current(now_s) and bed.latest and bed.latest.vitals.spo2_percent
        text = f"Low SpO₂ ({low.percent:.0f}%{'' if is_read else ' when last read'})"
        yield Alert("low_spo2", text, low.since_s, "Check the sleeper, then the oximeter.")


def _of_the_signal(bed: BedView, now_s: float, stalled: bool) -> Iterator[Alert]:
    facts, latest = bed.facts, bed.latest
    if bed.is_silent(now_s):
        remedy = "Check the device. If the sleeper has left, end the night."
        yield Alert("no_signal", "No signal", bed.silent_since_s, remedy)
    elif (mark := facts.lights_off) and now_s - mark.pressed_s > MISSED_S:
        remedy = "The lights are off, and nothing has come. Check the device and its bed name."
        yield Alert("no_signal", "No signal", mark.pressed_s, remedy)
    elif not stalled and (since_s := overdue_since_s(bed, now_s)):
        yield Alert("no_result", "No new result", since_s, "Signal comes, but no epoch is whole.")
    # A bed that records takes channels of any name, and refuses none.
    has_no_sensor = bed.is_open and latest and not (latest.sensors or facts.sensors)
    if has_no_sensor and bed.status.live and not facts.refusals:
        remedy = "Its channels are only recorded. Give each its kind under `sensors:`."
        yield Alert("no_signal", "No known sensor", facts.began_s, remedy)


def overdue_since_s(bed: BedView, now_s: float) -> float | None:
    """Since when there has been no result, if signal has flowed for long enough to give one."""
    sending = bed.facts.sending(now_s).values()
    if not (bed.is_open and bed.latest and sending) or bed.is_current(now_s):
        return None
    flowed_s = now_s - min(heard.flowing_since_s for heard in sending)
    if flowed_s < VALID_FOR_S + bed.facts.block_s or bed.behind_s(now_s):
        return None
    return signal_end_s(bed.latest)


def _of_the_sensors(bed: BedView, now_s: float, glances: Mapping[str, Glance]) -> Iterator[Alert]:
    """Alerts about single sensors. A silent bed gets one alert instead."""
    facts = bed.facts
    if not bed.is_open or bed.is_silent(now_s):
        return
    # A pause's alert names its sensor, and a refusal says why a sensor has no data.
    explained = {*bed.refusals(now_s), facts.pause and facts.pause.sensor}
    is_behind = bed.behind_s(now_s) is not None
    for name, heard in bed.attached(now_s).items():
        run = facts.failing.get(name)
        if name in explained:
            continue
        if facts.sent_s - heard.bed_sent_s > MISSED_S + 1.2 * heard.block_s:
            yield _sensor_alert(name, heard.kind, "missing", heard.at_s)
        elif run and run.epochs >= FAILED_EPOCHS and not is_behind:
            seen = glances.get(name)
            if not (seen and (seen.mended_s or 0) >= MENDED_S):
                yield _sensor_alert(name, heard.kind, run.state, run.since_s)
    if facts.sent_s > MISSED_S + facts.block_s:
        for name in unheard_sensors(bed, (*facts.sensors, *facts.refusals)):
            yield _sensor_alert(name, bed.roles[name], "missing", facts.began_s)


def _sensor_alert(name: str, kind: str, state: str, since_s: float) -> Alert:
    text, remedy = f"{name}: {words.fault_name(state)}", words.fault_remedy(state, kind)
    return Alert("no_heartbeat" if state == "no_beats" else "sensor", text, since_s, remedy)


def _of_the_feed(bed: BedView, now_s: float) -> Iterator[Alert]:
    for key, trouble in bed.facts.troubles.items():
        yield Alert(
            key if key in BY_HARM else "source", trouble.text, trouble.since_s, trouble.remedy
        )
    for name, refusal in bed.refusals(now_s).items():
        yield _refusal_alert(name, refusal)


def _refusal_alert(sensor: str, refusal: Refusal) -> Alert:
    what, advice = _REFUSALS.get(refusal.reason, ("bad message", "Correct what the device sends."))
    return Alert(
        "overload" if refusal.reason == "rate" else "refused",
        f"{sensor}: refused, {what}" if sensor else f"Messages refused, {what}",
        refusal.since_s,
        f"{refusal.detail.rstrip('.')}. {advice}".strip(),
    )


@lru_cache(maxsize=4096)
def _is_new(configured: str, known: tuple[str, ...]) -> bool:
    return not matches(configured, known)
