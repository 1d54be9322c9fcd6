"""The options with which a user would get more out of a recording's channels."""

from shlex import quote

from hypnod.errors import option
from hypnod.formats.recordings.montage import Derivation, Montage
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.labels import meaning_of
from hypnod.sensors.units import microvolts_in

ABOUT_HINTS = (
    f"KIND is one of {', '.join(KINDS)}, and UNIT is V, mV or uV. A kind that is named with"
    f" {option('sensors')} has only the channels named, so repeat the option to keep the others"
)


def to_take(montage: Montage, number: int) -> str:
    """What makes a sensor of a channel that is left out. Empty if it is too slow for any."""
    channel = montage.channels[number]
    kind = KINDS.get(meaning_of(channel.label).kind or "")
    least_hz = min(each.min_rate_hz for each in ([kind] if kind else KINDS.values()))
    if channel.rate_hz and channel.rate_hz < least_hz:
        return ""
    hint = _sensor(channel.label, kind.name if kind else "KIND")
    if kind and microvolts_in(kind.unit) and not microvolts_in(montage.unit_of(number, kind.name)):
        hint += f" {option('units')} {quote(f'{channel.label}=UNIT')}"
    return hint


def to_reference(montage: Montage, derivation: Derivation) -> str:
    """What takes a lone channel against another, in which their common hum cancels.

    That is a mastoid for an EEG or EOG, or else another channel of the same kind.
    """
    sensor = derivation.sensor
    if len(derivation.terms) > 1 or not microvolts_in(KINDS[sensor.kind].unit):
        return ""
    meanings = {
        channel.label: meaning_of(channel.label)
        for channel in montage.channels
        if channel.rate_hz == sensor.rate_hz and channel.label != sensor.name
    }
    alike = [x for x, m in meanings.items() if m.kind == sensor.kind and len(m.electrodes) < 2]
    mastoids = [x for x, m in meanings.items() if m.kind is None and len(m.electrodes) == 1]
    others = [*reversed(mastoids), *alike] if KINDS[sensor.kind].shows_stages else alike
    if not others or len(meaning_of(sensor.name).electrodes) > 1:
        return ""
    return _sensor(f"{sensor.name}-{others[0]}", sensor.kind)


def _sensor(name: str, kind: str) -> str:
    return f"{option('sensors')} {quote(f'{name}={kind}')}"
