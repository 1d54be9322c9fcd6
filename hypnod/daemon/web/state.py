"""A bed's state, decided here once. The page draws it and works nothing out."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from hypnod.daemon import words
from hypnod.daemon.web.alerts import BY_HARM, OF_THE_SLEEPER, Alert, overdue_since_s
from hypnod.daemon.web.bed import BedView
from hypnod.daemon.web.facts import signal_end_s
from hypnod.daemon.web.sensors import SensorRow, sensor_rows
from hypnod.daemon.web.traces import Filters
from hypnod.daemon.web.ward import Ward
from hypnod.messages import StageMessage
from hypnod.sensors.kinds import KINDS
from hypnod.terms import StageGroup, observed_in


@dataclass(frozen=True, slots=True)
class State:
    kind: str
    """`staged`, `unstaged`, `catching_up`, `overdue`, `starting`, `silent`, `no_broker`,
    `faulty`, `waiting`, `ended` or `offline`."""
    title: str
    detail: str = ""
    label: StageGroup | None = None
    caveat: str = ""
    """The shortest form of what limits the label."""
    firm: bool = False
    """Whether the result is reliable, and was made with the main view."""
    since: float | None = None
    """A Unix time, if the title is to be followed by "since" and a time of day."""
    behind_s: float | None = None


def describe(ward: Ward, name: str) -> dict[str, Any]:
    """A bed, as the API gives it."""
    bed, now = ward.beds[name], ward.clock()
    alerts, rows = ward.alerts(name), sensor_rows(bed, now, ward.glances(name))
    state = _state(bed, rows, alerts, now)
    vitals = bed.latest.vitals if bed.latest and state.kind in ("staged", "unstaged") else None
    paused_since = bed.paused_since_s(now) if _has(alerts, "breathing") else None
    if paused_since:
        vitals = vitals and vitals.model_copy(update={"breath_rate_per_min": None})
        if state.firm:
            state = replace(state, detail="", firm=False)
    staged_at = bed.latest and signal_end_s(bed.latest)
    is_unheard = state.kind in ("silent", "no_broker")
    return {
        "name": name,
        "status": bed.status,
        "state": state,
        "night": bed.night and bed.night.id,
        "ended_night": bed.facts.closed if bed.is_run_on else None,
        "marks": _marks(bed, now),
        "changes": ward.changes(name),
        "latest": bed.latest,
        "staged_at": staged_at,
        "age_from": (state.since or bed.silent_since_s) if is_unheard else staged_at,
        "vitals": vitals,
        "paused_since": paused_since,
        "recent": [stage for stage, _ in bed.recent],
        "recent_labels": [label for _, label in bed.recent],
        "sensors": rows,
        "ranking": _ranking(bed, state, rows),
        "needs": [describe_alert(alert) for alert in alerts],
    }


def describe_alert(alert: Alert) -> dict[str, Any]:
    """An alert, as the API gives it. `rank` is 0 for the most harmful kind of a bed's alerts."""
    return {
        "kind": alert.kind,
        "rank": BY_HARM.index(alert.kind) if alert.kind in BY_HARM else None,
        "urgent": alert.kind in OF_THE_SLEEPER,
        "text": alert.text,
        "since": alert.since_s,
        "cure": alert.remedy,
    }


def signals(ward: Ward, name: str, filters: Filters = "none") -> list[dict[str, Any]]:
    bed, now, traces = ward.beds[name], ward.clock(), ward.traces(name)
    traces.watch(now)
    flat = {row.name for row in sensor_rows(bed, now, ward.glances(name)) if row.state == "flat"}
    return [
        traces.describe(sensor, heard, filters, flat=sensor in flat)
        for sensor, heard in bed.attached(now).items()
    ]


def census(states: Iterable[State]) -> dict[str, int]:
    """Each bed is in exactly one count."""
    names = {None: "no_stage", "W": "awake", "unsure": "unsure"}
    counts = Counter(names.get(state.label, "asleep") for state in states)
    return {name: counts[name] for name in ("asleep", "awake", "unsure", "no_stage")}


def _has(alerts: list[Alert], *kinds: str) -> bool:
    return any(alert.kind in kinds for alert in alerts)


def _marks(bed: BedView, now: float) -> dict[str, Any]:
    """The open night's lights marks, and any lights-off that waits for the next night."""
    night, waiting = bed.night if bed.is_open else None, bed.facts.lights_off
    return {
        "lights_off": night and night.lights_off,
        "lights_on": night and night.lights_on,
        "waiting_since": waiting.pressed_s if waiting and now <= waiting.until_s else None,
    }


def _ranking(bed: BedView, state: State, rows: list[SensorRow]) -> list[dict[str, Any]]:
    """`selected` is the last choice. `use` says what staging makes of the sensor now."""
    shown = {row.name: row for row in rows}
    is_staging = state.kind in ("staged", "unstaged", "catching_up")
    ranks = []
    for rank in bed.ranking.ranking if bed.ranking and bed.is_open else ():
        if (row := shown.get(rank.name)) is None:
            continue
        if row.state not in ("ok", "checking"):
            use = row.text
        elif not rank.selected:
            use = "spare"
        elif not (is_staging and bed.latest and bed.latest.sensors.get(rank.name) == "ok"):
            use = "waiting"
        else:
            use = "in use" if bed.latest.views.get(rank.view) == "observed" else "not used"
        ranks.append(rank.model_dump() | {"use": use})
    return ranks


def _state(bed: BedView, rows: list[SensorRow], alerts: list[Alert], now: float) -> State:
    latest, is_sending = bed.latest, bool(bed.facts.sending(now))
    if bed.status.state == "offline":
        return State("offline", "Offline", "The daemon is stopping or reloading this bed")
    if bed.is_run_on and not is_sending:
        return State("ended", "Night ended")
    if late_s := bed.behind_s(now):
        title = f"Catching up, {words.duration(late_s)} behind"
        return State("catching_up", title, "Its results are not of the present", behind_s=late_s)
    if bed.is_cut_off(now):
        if bed.hearing_since_s is None:
            return State("no_broker", "Waiting for the broker")
        return State("no_broker", "Reconnecting", "hypnod is back, and waits for the device")
    if bed.is_silent(now):
        return State("silent", "No signal", since=bed.silent_since_s)
    if not bed.is_open:
        return _without_a_night(bed, rows, alerts)
    if latest is None:
        return State("starting", "Starting", "The first result takes 30 s")
    if since := overdue_since_s(bed, now):
        return State("overdue", "No new result", since=since)
    if bed.is_current(now) and latest.stage:
        return _staged(latest, rows)
    # The last result is from before a silence, or covers one, and the next is not yet due.
    was_silent = set(latest.sensors.values()) == {"missing"} and not bed.facts.failing
    if not bed.is_current(now) or (was_silent and is_sending):
        return State("starting", "Resuming", "The next result takes up to a minute")
    if "ok" in latest.sensors.values():
        why = next(iter(words.unused_views(latest).values()), "No working sensor tells of sleep")
        return State("unstaged", "No stage", why)
    return State("unstaged", "No usable sensor")


def _without_a_night(bed: BedView, rows: list[SensorRow], alerts: list[Alert]) -> State:
    if _has(alerts, "source"):
        return State("faulty", "Source not working")
    if _has(alerts, "refused", "overload"):
        return State("faulty", "Messages refused")
    expected = f"Nothing has come from {words.listed(row.name for row in rows)}" if rows else ""
    if mark := bed.facts.lights_off:
        if _has(alerts, "no_signal"):
            return State("silent", "No signal", expected, since=mark.pressed_s)
        return State("waiting", "Lights off, waiting for signal", expected)
    if bed.night:
        return State("ended", "Night ended")
    return State("waiting", "Waiting for signal", expected)


def _staged(latest: StageMessage, rows: list[SensorRow]) -> State:
    label = words.label_of(latest)
    assert label
    caveat, detail = "", f"{words.certainty(latest):.0%} sure"
    if label == "unsure":
        detail = "Cannot tell sleep from wake"
    elif not latest.reliable and label != latest.stage:
        detail = "The exact stage cannot be told"
    elif not latest.reliable:
        caveat, detail = "unreliable", "Unreliable: such results are often wrong"
    if lacking := words.lacking(latest):
        caveat = f"No {lacking}"
        detail = f"{caveat}: from {words.listed(_sources(latest, rows))} only"
    return State(
        "staged", words.LABELS[label], detail, label, caveat, latest.reliable and not lacking
    )


def _sources(latest: StageMessage, rows: list[SensorRow]) -> list[str]:
    """The titles of what a result was made from. A pulse wave is not to be called an ECG."""
    working = {row.kind for row in rows if latest.sensors.get(row.name) == "ok"}
    titles = []
    for view in observed_in(latest.views):
        kinds = [kind.name for kind in KINDS.values() if kind.view == view and kind.name in working]
        titles += [words.title_of(kind) for kind in kinds or [view]]
    return titles or ["earlier epochs"]
