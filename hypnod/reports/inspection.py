"""`hypnod inspect`: what a recording holds, what is made of it, and how good its sensors are."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import zip_longest

from hypnod.errors import option
from hypnod.formats.recordings import Recording, hints
from hypnod.formats.scorings import Scoring
from hypnod.formats.starts import NO_DATE, has_clock
from hypnod.pipeline.recording import batches_of
from hypnod.pipeline.screening import screen_night
from hypnod.sensors.kinds import KINDS
from hypnod.sensors.labels import UNKNOWN
from hypnod.sensors.signals import Checked, Epoch
from hypnod.sensors.units import microvolts_in, unit_advice
from hypnod.sensors.windowing import whole_epochs
from hypnod.terms import EPOCH_S, LABELS

_HEADINGS = ("channel", "rate", "unit", "kind", "quality")

States = dict[str, Counter[str]]
"""By sensor, the number of epochs in each state, or in a rhythm that keeps it from staging."""


def count_states(
    recording: Recording, on_epoch: Callable[[Epoch, list[Checked]], None] = lambda *_: None
) -> States:
    states: States = defaultdict(Counter)
    for job in screen_night(batches_of(recording) if recording.sensors else ()):
        windows = tuple(reading.window for reading in job.readings if reading.window)
        on_epoch(Epoch(job.epoch, windows), [Checked(r.state, r.series) for r in job.readings])
        for reading in job.readings:
            withheld = reading.state == "ok" and not reading.tells_of_sleep
            states[reading.name][f"{reading.rhythm} rhythm" if withheld else reading.state] += 1
    return states


def sensor_notes(recording: Recording, states: States) -> Iterator[str]:
    """Warnings about the sensors, which every command that stages a recording prints."""
    montage = recording.montage
    if not any(KINDS[sensor.kind].shows_stages for sensor in recording.sensors):
        unknown = (montage.channels[n] for n, why in montage.why_not.items() if why == UNKNOWN)
        if names := [each.label for each in unknown if microvolts_in(each.unit)]:
            yield (
                f"no EEG or EOG was recognised. If one is among {', '.join(names[:8])},"
                f" give its kind with {option('sensors')}"
            )
    for derivation in montage.derivations:
        name, kind = derivation.sensor.name, derivation.sensor.kind
        counts = states.get(name, Counter())
        if counts["wrong_unit"] > counts["ok"]:
            unit = montage.unit_of(derivation.terms[0].number, kind)
            yield f"{name} has an amplitude that is implausible in {unit}: {unit_advice(name)}"
        elif any(state.endswith("rhythm") for state in counts):
            yield f"{name} gives its rate but no stage while its rhythm is irregular or fixed"
        elif counts and not counts["ok"]:
            yield f"{name} is usable in no epoch: {_shares(counts)}"
        if counts["mains"] > counts["ok"] and (hint := hints.to_reference(montage, derivation)):
            yield f"if {name} is a single electrode, its hum may cancel with {hint}"


def too_short(recording: Recording) -> str:
    return f"too short to stage: it lasts {recording.duration_s:g} s, and an epoch {EPOCH_S} s"


def describe(recording: Recording, states: States) -> Iterator[str]:
    """The lines that `inspect` prints."""
    minutes, seconds = divmod(int(recording.duration_s), 60)
    epochs = whole_epochs(recording.duration_s)
    length = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    extent = f"{length} long{_from(recording.start)}, {epochs} epochs"
    yield f"{recording.name}: {extent}, read as {recording.format}"
    yield ""
    rows = [*_rows(recording, states)]
    has_hints = any(len(row) > len(_HEADINGS) for row in rows)
    yield from aligned([_HEADINGS + ("to use it",) * has_hints, *rows])
    notes = [*recording.notes, *sensor_notes(recording, states), *[hints.ABOUT_HINTS] * has_hints]
    if not any(KINDS[sensor.kind].view for sensor in recording.sensors):
        notes.append("no usable signal to stage from")
    if not epochs:
        notes.append(too_short(recording))
    if notes:
        yield ""
        yield from (f"note: {note}" for note in notes)


def describe_scoring(name: str, scoring: Scoring) -> Iterator[str]:
    epochs = len(scoring.labels)
    yield f"{name}: a scoring of {epochs} epochs{_from(scoring.start)}, read as {scoring.format}"
    yield ""
    counts = Counter(scoring.labels)
    minutes = [(label or "unscored", counts[label] * EPOCH_S / 60) for label in (*LABELS, None)]
    yield from aligned([("stage", "min"), *((x, f"{length:g}") for x, length in minutes if length)])
    if scoring.notes:
        yield ""
        yield from (f"note: {note}" for note in scoring.notes)


def _from(start: datetime | None) -> str:
    """The start, as far as the file gives it."""
    if start is None or not has_clock(start):
        return ""
    return f", from {start:%H:%M:%S}" if start.date() == NO_DATE else f", from {start:%F %T}"


def _rows(recording: Recording, states: States) -> Iterator[tuple[str, ...]]:
    """A row for each sensor, best first, and then for each channel that is not used as a sensor."""
    montage = recording.montage
    reasons = dict(montage.why_not)
    whole = {d.terms[0].number for d in montage.derivations if len(d.terms) == 1}
    built: defaultdict[int, list[str]] = defaultdict(list)
    for derivation in montage.derivations:
        sensor, first = derivation.sensor, derivation.terms[0].number
        unit, stated = montage.unit_of(first, sensor.kind), montage.channels[first].unit
        if unit != stated:
            unit += f" (file: {stated or 'none'})"
        quality = _shares(states.get(sensor.name, Counter()))
        yield sensor.name, _rate(sensor.rate_hz), unit, sensor.kind, quality
        for term in derivation.terms:
            built[term.number].append(sensor.name)
    reasons |= {n: f"part of {', '.join(names)}" for n, names in built.items() if n not in whole}
    for number, why in sorted(reasons.items()):
        channel = montage.channels[number]
        row = channel.label, _rate(channel.rate_hz), channel.unit, "", f"({why})"
        hint = "" if number in built else hints.to_take(montage, number)
        yield (*row, hint) if hint else row


def _rate(rate_hz: float | None) -> str:
    return "" if rate_hz is None else f"{rate_hz:g} Hz"


def _shares(counts: Counter[str]) -> str:
    """The states' shares of the epochs. No share is rounded to 0% or to 100%."""
    lone = len(counts) == 1
    return ", ".join(
        f"{100 if lone else min(99, max(1, round(100 * count / counts.total())))}% {state}"
        for state, count in counts.most_common()
    )


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The rows as lines of a table. A row may lack the last cells."""
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    for row in rows:
        cells = ((cell or "-").ljust(width) for cell, width in zip(row, widths, strict=False))
        yield "  ".join(cells).rstrip()
