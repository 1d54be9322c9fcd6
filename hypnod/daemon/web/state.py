"""A bed's state, decided here once. The page draws it and works nothing out."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Final

from hypnod.daemon import words
from hypnod.daemon.web.sensors import SensorRow, active_refusals, refusal_need, sensor_rows
from hypnod.daemon.web.ward import Bed, Need, Ward
from hypnod.messages import VALID_FOR_S, Event, StageMessage
from hypnod.pipeline.pauses import LONGEST_S
from hypnod.sensors.kinds import KINDS
from hypnod.terms import EPOCH_S, StageGroup, observed_in

NOTICED_WITHIN_S: Final = 60.0
"""A broker may be gone for this long before the connection to it is given up."""
FIRST_SIGNAL_S: Final = 3.0
"""For so long after a start, a silence may be the daemon's own."""
RECONNECT_S: Final = 45.0
"""What devices are given to find a broker that has come back."""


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
    """Given where the title reads on with "since" and a time of day."""
    behind_s: float | None = None


def describe(ward: Ward, name: str, now: float) -> dict[str, Any]:
    """A bed, as the API gives it."""
    bed = ward.beds[name]
    cut_off = _is_cut_off(ward, name, now)
    flowing = bed.status.state == "live" and bed.night is not None and not cut_off
    flowing = flowing and behind_s(bed, now) is None
    rows = sensor_rows(bed, ward.configured.get(name, {}), now, flowing=flowing)
    faults = [*bed.troubles.values()]
    if refusal := active_refusals(bed, now).get(None):
        faults.append(refusal_need(None, refusal))
    pause = _pause(bed, rows, now) if flowing else None
    paused_since = min(pause.since.timestamp(), now) if pause else None
    faults += [row.need for row in rows if row.need and not (pause and row.name == pause.sensor)]
    # A bed that records takes channels of any name, and refuses none.
    if flowing and not bed.has_heard and not bed.refusals and bed.latest and not bed.latest.sensors:
        cure = "Its channels are only recorded. Give each its kind under `sensors:`."
        faults.append(Need("No known sensor", bed.status.since.timestamp(), cure))
    state = _cut_off_state(ward) if cut_off else _state(bed, rows, faults, now)
    current = state.kind in ("staged", "unstaged")
    vitals = bed.latest.vitals if bed.latest and current else None
    if vitals and paused_since:
        vitals = vitals.model_copy(update={"breath_rate_per_min": None})
    ranked = bed.ranking and bed.night and bed.ranking.night == bed.night
    return {
        "name": name,
        "status": bed.status,
        "state": state,
        "night": bed.night,
        "revised_at": bed.revised_at,
        "latest": bed.latest,
        "staged_at": bed.staged_at,
        "age_from": _silent_since(bed) if state.kind in ("silent", "no_broker") else bed.staged_at,
        "vitals": vitals,
        "paused_since": paused_since,
        "recent": [stage for stage, _ in bed.recent],
        "recent_labels": [label for _, label in bed.recent],
        "sensors": [
            {"name": row.name, "kind": row.kind, "state": row.state, "text": row.text}
            for row in rows
        ],
        "ranking": bed.ranking.ranking if bed.ranking and ranked else [],
        "needs": _needs(ward, state, faults, paused_since),
    }


def signals(bed: Bed, now: float) -> list[dict[str, Any]]:
    verdicts = bed.latest.sensors if bed.latest else {}
    return [
        trace.describe(now, flat=verdicts.get(name) == "flat")
        for name, trace in bed.attached(now).items()
    ]


def census(states: Iterable[State]) -> dict[str, int]:
    """Each bed is in exactly one count."""
    names = {None: "no_stage", "W": "awake", "unsure": "unsure"}
    counts = Counter(names.get(state.label, "asleep") for state in states)
    return {name: counts[name] for name in ("asleep", "awake", "unsure", "no_stage")}


def behind_s(bed: Bed, now: float) -> float | None:
    """How old the signal is that is being staged. A backlog counts even if it has all arrived."""
    if bed.latest and bed.staged_at:
        if bed.latest.valid_until.timestamp() >= now:
            return None
        late_s = bed.shown_at - bed.staged_at
        working = bed.signal_at == bed.staged_at and now - bed.shown_at < 1.5 * EPOCH_S
        if working and late_s > EPOCH_S:
            return late_s
    return bed.status.behind_s if bed.status.live else None


def _pause(bed: Bed, rows: list[SensorRow], now: float) -> Event | None:
    """A pause is known while its sensor sends. An implausibly long one is a sensor fault."""
    pause = bed.pause
    if pause is None or pause.sensor not in bed.sending(now):
        return None
    is_faulty = any(row.need for row in rows if row.name == pause.sensor)
    return None if is_faulty and now - pause.since.timestamp() > LONGEST_S else pause


def _state(bed: Bed, rows: list[SensorRow], faults: list[Need], now: float) -> State:
    status, latest = bed.status.state, bed.latest
    if status == "offline":
        return State("offline", "Offline", "The daemon is stopping or reloading this bed")
    if bed.status.night and (late_s := behind_s(bed, now)):
        title = f"Catching up, {words.duration(late_s)} behind"
        return State("catching_up", title, "Its results are not of the present", behind_s=late_s)
    is_open = bed.status.night is not None and bed.night is not None
    is_silent = (status == "silent" and bed.is_quiet(now)) if is_open else bed.silent_since
    if is_silent:
        return State("silent", "No signal", since=_silent_since(bed))
    if not is_open:
        if bed.sending(now) and not bed.night:
            return State("starting", "Starting", "The first result takes 30 s")
        if faults:
            title = "Messages refused" if active_refusals(bed, now) else "Source not working"
            return State("faulty", title)
        if status == "ended" and not bed.is_vacant:
            return State("ended", "Night ended")
        return State("waiting", "Waiting for signal")
    if latest is None:
        return State("starting", "Starting", "The first result takes 30 s")
    is_current = latest.valid_until.timestamp() >= now
    if is_current and latest.stage:
        return _staged(latest, rows)
    # The last result covers a silence, or is from before one, and the next is not yet due.
    began = [trace.flowing_since for trace in bed.sending(now).values()]
    is_back = now - min(began, default=bed.status.since.timestamp()) < VALID_FOR_S
    if is_back and (not is_current or bed.signal_at != bed.staged_at):
        return State("starting", "Resuming", "The next result takes up to a minute")
    if not is_current:
        return State("overdue", "No new result", since=bed.staged_at)
    if "ok" in latest.sensors.values():
        return State("unstaged", "No stage", "No working sensor tells of sleep")
    return State("unstaged", "No usable sensor")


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


def _needs(ward: Ward, state: State, faults: list[Need], paused_since: float | None) -> list[Need]:
    """The most pressing first."""
    needs = []
    if paused_since:
        cure = "No breathing is seen: check the sleeper, then the sensor."
        needs.append(Need("Breathing pause", paused_since, cure))
    if state.kind == "silent" and state.since and ward.clock() > ward.started_at + FIRST_SIGNAL_S:
        cure = "Check the device. If the sleeper has left, end the night."
        needs.append(Need(state.title, state.since, cure))
    # A stall is one cause, and is not listed again for each bed.
    if state.kind == "overdue" and state.since and "stalled" not in ward.troubles:
        needs.append(Need(state.title, state.since, "Signal comes, but no epoch is complete."))
    return needs + faults


def _silent_since(bed: Bed) -> float:
    return bed.silent_since or bed.heard_at or bed.signal_at or bed.status.since.timestamp()


def _is_cut_off(ward: Ward, name: str, now: float) -> bool:
    """Whether the broker's absence is why nothing comes from a bed that has a sleeper."""
    bed, lost_at, back_at = ward.beds[name], ward.broker_lost_at, ward.broker_back_at
    if lost_at is None or name not in ward.on_broker or not (bed.status.night or bed.silent_since):
        return False
    if back_at is not None and (now > back_at + RECONNECT_S or bed.heard_at >= back_at):
        return False
    return bed.is_quiet(now) and _silent_since(bed) > lost_at - NOTICED_WITHIN_S


def _cut_off_state(ward: Ward) -> State:
    if ward.broker_back_at is None:
        return State("no_broker", "Waiting for the broker")
    return State("no_broker", "Reconnecting", "The broker is back, and the device is not yet")
