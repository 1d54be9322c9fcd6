"""From the unit that a device or file states to the unit of a kind."""

import re

from hypnod.errors import HypnodError, option
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.waveform_check import NUMERIC_HZ

_MICROVOLTS_IN = {
    r"n|nano": 1e-3,
    r"u|μ|mi[ck]ro": 1.0,
    r"m|milli": 1e3,
    r"": 1e6,
}

_SUMMARY = r"k(ohms?|ω)|[bcr]pm|(1|b|br|beats|breaths)?/min|hz|db|m?s(ec)?"
_NO_POTENTIAL = r"m?(ohms?|ω)|%|\W?c|deg\w*|mmhg|cmh2o|(u|μ|m)?v(\^?2|²)(/hz)?"
# Monitors give "pm" as the unit of the breathing rate, and of the breathing wave too.
_MONITOR_RATE = "pm"


def microvolts_in(unit: str) -> float | None:
    """How many µV make one `unit`, or None if it is no voltage."""
    for prefix, microvolts in _MICROVOLTS_IN.items():
        if re.fullmatch(rf"(?:{prefix})v(?:olts?)?", _plain(unit)):
            return microvolts
    return None


def is_unit(text: str) -> bool:
    """Whether a word beside a label is a unit, and so no part of the label."""
    known = rf"{_SUMMARY}|{_NO_POTENTIAL}|[uμn]s|l/s|l/min|mbar|a\.?u\.?"
    return bool(_plain(text)) and bool(microvolts_in(text) or re.fullmatch(known, _plain(text)))


def unit_factor(unit: str, kind: str, name: str) -> float:
    """What turns sensor `name`'s samples into its kind's unit. Only voltages are converted."""
    wanted = microvolts_in(KINDS[kind].unit)
    if wanted is None:
        return 1.0
    microvolts = microvolts_in(unit)
    if microvolts is None:
        fault = f"is in {unit!r}, which is no voltage" if unit.strip() else "has no unit"
        raise HypnodError(f"{name} {fault}: {unit_advice(name)}")
    return microvolts / wanted


def unit_advice(name: str) -> str:
    return (
        f"give its true unit (V, mV or uV) with {option('units')} '{name}=UNIT', "
        "or under `units:` in the bed's config"
    )


def rules_out(unit: str, kind: str, rate_hz: float | None = None) -> bool:
    """Whether `unit` is that of an impedance, a rate or a like measure, not of the signal."""
    patterns = [_SUMMARY]
    if microvolts_in(KINDS[kind].unit):
        patterns.append(_NO_POTENTIAL)
    if rate_hz and rate_hz <= NUMERIC_HZ:
        patterns.append(_MONITOR_RATE)
    return re.fullmatch("|".join(patterns), _plain(unit)) is not None


def _plain(unit: str) -> str:
    return re.sub(r"[\s\[\]()]", "", unit.casefold())
