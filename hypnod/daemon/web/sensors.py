"""The state of each of a bed's sensors, as its screen shows it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final

from hypnod.daemon.web.alerts import unheard_sensors
from hypnod.daemon.web.bed import BedView
from hypnod.daemon.web.facts import WHOLE_BED
from hypnod.daemon.web.glance import Glance
from hypnod.daemon.words import fault_name, unused_views
from hypnod.sensors.kinds import KINDS

# These faults need a whole epoch. In a few seconds they look like other faults.
_OF_WHOLE_EPOCHS: Final = ("wrong_unit", "implausible")


@dataclass(frozen=True, slots=True)
class SensorRow:
    name: str
    kind: str | None
    state: str
    """A sensor state, `refused`, or `checking` until an epoch has shown that it is good."""
    text: str
    note: str = ""
    """Why it does not count for the stage, although it works."""


def sensor_rows(bed: BedView, now_s: float, glances: Mapping[str, Glance]) -> list[SensorRow]:
    attached, refused = bed.attached(now_s), bed.refusals(now_s).keys() - {WHOLE_BED}
    names = tuple(dict.fromkeys([*attached, *sorted(refused)]))
    unused = unused_views(bed.latest) if bed.latest and bed.is_open else {}
    rows = []
    for name in [*names, *unheard_sensors(bed, names)]:
        heard = attached.get(name)
        if heard and not heard.is_quiet(now_s):
            state = _state_while_sending(bed, name, glances.get(name) or Glance())
        else:
            state = "refused" if name in refused else "missing"
        kind = heard.kind if heard else bed.roles.get(name)
        view = KINDS[kind].view if kind in KINDS and state == "ok" else None
        rows.append(SensorRow(name, kind, state, fault_name(state), unused.get(view or "", "")))
    order = {kind: place for place, kind in enumerate(KINDS)}
    return sorted(rows, key=lambda row: (order.get(row.kind or "", len(order)), row.name))


def _state_while_sending(bed: BedView, name: str, seen: Glance) -> str:
    """The last seconds can show a fault, but only a whole epoch can show that a sensor is good."""
    run = bed.facts.failing.get(name) if bed.is_open else None
    if seen.mended_s is not None:
        return "checking"
    if run and (run.state in _OF_WHOLE_EPOCHS or not seen.fault):
        return run.state
    if seen.fault:
        return seen.fault
    has_passed = bed.is_open and bed.latest is not None and bed.latest.sensors.get(name) == "ok"
    return "ok" if has_passed and not seen.is_doubtful else "checking"
