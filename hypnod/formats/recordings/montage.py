"""Which of a file's channels become sensors, and why the others do not."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from hypnod.errors import HypnodError
from hypnod.formats.recordings.reader import Channel
from hypnod.formats.text import printable
from hypnod.sensors.kinds import BEAT_KIND, KINDS
from hypnod.sensors.labels import (
    Meaning,
    Role,
    label_mismatch,
    matches,
    meaning_of,
    preference,
    site_of,
)
from hypnod.sensors.signals import OTHER, Floats, Sensor
from hypnod.sensors.units import rules_out, unit_factor

MAX_PER_KIND = 6
_LISTED = 16
_MASTOIDS = frozenset({"m1", "m2", "a1", "a2"})
_TO_A_MASTOID = r"(?i)[am][12]\W*$"
# The AASM refers both eyes to the right mastoid.
_EYE_REFERENCES = ("m2", "a2", "m1", "a1")
_ECG_LEADS = (("left", "right"), ("leg", "right"), ("first", "second"))
_SINGLE = "a single electrode; the referenced derivations are used"
# These endings say that a channel is referenced already, to linked ears or to the average.
_OWN_REFERENCE = r"\W+(?:c?le|ler|avg?|ar)$"


@dataclass(frozen=True, slots=True)
class Term:
    """A channel's part in a sensor."""

    number: int
    factor: float
    rails: tuple[float, float] | None


@dataclass(frozen=True, slots=True)
class Derivation:
    """A sensor as one channel, or as the difference of two."""

    sensor: Sensor
    terms: tuple[Term, ...]

    def apply(self, channels: Mapping[int, Floats]) -> Floats:
        parts = [channels.get(term.number, np.empty(0)) for term in self.terms]
        if len(parts) == 1:
            return parts[0] * self.terms[0].factor
        total = np.zeros(min(map(len, parts)))
        for term, part in zip(self.terms, parts, strict=True):
            total += part[: len(total)] * term.factor
            # A difference would hide a clipped electrode, so its clipped samples become gaps. A
            # rail at 0 is exempt, since a reference electrode's own channel rests there.
            for rail in filter(None, term.rails or ()):
                total[np.abs(part[: len(total)] - rail) <= 1e-9 * abs(rail)] = np.nan
        return total


class Montage:
    """The choice of sensors among `channels`.

    A kind that `sensors` assigns has exactly the channels named, and other kinds are chosen by
    label. `units` replaces the stated unit of a channel or of a kind. With `shared`, the settings
    serve several sources, so a name that fits none of these channels is no error.
    """

    def __init__(
        self,
        channels: Sequence[Channel],
        sensors: Mapping[str, Role],
        units: Mapping[str, str],
        *,
        shared: bool = False,
    ) -> None:
        self.channels = _with_unique_labels(channels)
        self.derivations: list[Derivation] = []
        self.why_not: dict[int, str] = {}
        """By channel number, for each channel that is in no sensor."""
        self.notes: list[str] = []
        self._names = [channel.label for channel in self.channels]
        self._meanings = list(map(_meaning, channels))
        self._shared = shared
        self._kind_units = {name: unit for name, unit in units.items() if name in KINDS}
        self._units: dict[int, str] = {}
        for name, unit in units.items():
            self._units |= dict.fromkeys(self._find(name, required=name not in KINDS), unit)
        named = [(self._find(name), role) for name, role in sensors.items()]
        taken = {numbers[0] for numbers, _ in named if len(numbers) == 1}
        self._refused = [numbers for numbers, role in named if role == "none"]
        for kind in KINDS:
            if kind in sensors.values():
                for numbers in dict.fromkeys(n for n, role in named if n and role == kind):
                    self._add(numbers, kind)
                    if len(numbers) == 1 and (
                        doubt := label_mismatch(self._names[numbers[0]], kind)
                    ):
                        self.notes.append(doubt)
            else:
                self._choose(kind, taken)
        self.derivations.sort(
            key=lambda d: (list(KINDS).index(d.sensor.kind), preference(d.sensor.name))
        )
        used = {term.number for derivation in self.derivations for term in derivation.terms}
        self.why_not = {
            number: self.why_not.get(number)
            or ("left out as asked" if number in taken else meaning.why_not)
            or f"other channels are named for {meaning.kind}"
            for number, meaning in enumerate(self._meanings)
            if number not in used
        }
        self.others = [
            Derivation(Sensor(c.label, OTHER, c.rate_hz, c.rails, c.unit), (Term(n, 1, c.rails),))
            for n, c in enumerate(self.channels)
            if c.rate_hz and n not in used and (n,) not in self._refused
        ]
        """The channels that are in no sensor and were not set to "none". They are only recorded."""

    def unit_of(self, number: int, kind: str) -> str:
        return self._units.get(number, self._kind_units.get(kind, self.channels[number].unit))

    def listed(self) -> str:
        """The channels' names, short enough for a message."""
        shown, more = ", ".join(map(repr, self._names[:_LISTED])), len(self._names) - _LISTED
        return f"{shown} and {more} more" if more > 0 else shown

    def _find(self, name: str, *, required: bool = True) -> tuple[int, ...]:
        """The channel that a user's name stands for, or the two of a difference."""
        found = matches(name, self._names)
        if len(found) > 1 and required:
            raise HypnodError(f"{name!r} could be any of the channels {', '.join(found)}")
        if len(found) == 1:
            return (self._names.index(found[0]),)
        singles = self._single_electrodes(range(len(self.channels)))
        electrodes = meaning_of(name).electrodes
        if len(electrodes) == 2 and all(electrode in singles for electrode in electrodes):
            return tuple(singles[electrode] for electrode in electrodes)
        for dash in re.finditer("-", name):
            parts = name[: dash.start()], name[dash.end() :]
            halves = [matches(part.strip(), self._names) for part in parts]
            if [len(half) for half in halves] == [1, 1]:
                return tuple(self._names.index(half[0]) for half in halves)
        if required and not self._shared:
            raise HypnodError(f"no channel is named {name!r}; there are {self.listed()}")
        return ()

    def _choose(self, kind: str, taken: Collection[int]) -> None:
        """Add the sensors that the labels point to, best first."""
        free = [n for n in range(len(self.channels)) if n not in taken]
        if kind == BEAT_KIND:
            for number in free:
                if self.channels[number].rate_hz is None:
                    self._add((number,), kind)
        fit = [n for n in free if self._meanings[n].kind == kind and self._is_waveform(n, kind)]
        sure = [n for n in fit if not self._meanings[n].doubtful] or fit
        self._reject(set(fit) - set(sure), "a channel with a plainer label is used")
        sure.sort(key=lambda number: preference(self._names[number]))
        choices = self._derived(sure, free) if KINDS[kind].referenced else self._paired(sure, free)
        added = 0
        for numbers in choices:
            if numbers in self._refused:
                self._reject(numbers, "left out as asked")
            elif added < MAX_PER_KIND:
                added += self._add(numbers, kind)
            else:
                self._reject(numbers, f"{MAX_PER_KIND} better {kind} channels are used")

    def _derived(self, numbers: list[int], free: list[int]) -> list[tuple[int, ...]]:
        single = [n for n in numbers if len(self._meanings[n].electrodes) == 1]
        references = self._single_electrodes(free)
        pairs = [each for n in numbers if len(each := self._meanings[n].electrodes) > 1]
        # The file's own derivations are used if they are to a mastoid, or if there is no mastoid to
        # build others with. A bipolar pair such as O1-O2 is no reason to leave C4 and M1 unused.
        if any(map(_MASTOIDS.intersection, pairs)) or (pairs and _MASTOIDS.isdisjoint(references)):
            self._reject(single, _SINGLE)
            return [(n,) for n in numbers if n not in single]
        choices = [self._referenced(n, references) if n in single else (n,) for n in numbers]
        return _without_references(choices)

    def _referenced(self, number: int, references: Mapping[str, int]) -> tuple[int, ...]:
        """An electrode against the opposite mastoid, the other one, Fpz, or as recorded."""
        (electrode,) = self._meanings[number].electrodes
        far, near = "12" if electrode[-1] in "02468" else "21"
        names = [f"m{far}", f"a{far}", f"m{near}", f"a{near}"]
        if not re.search(_OWN_REFERENCE, self._names[number], re.IGNORECASE):
            names.append("fpz")
        return self._against(number, (references[name] for name in names if name in references))

    def _paired(self, numbers: list[int], free: list[int]) -> list[tuple[int, ...]]:
        """Eye electrodes against a mastoid, and two ECG electrodes against each other."""
        references = self._single_electrodes(free)
        mastoids = [references[name] for name in _EYE_REFERENCES if name in references]
        sites = {number: site_of(self._names[number]) for number in numbers}
        eyes = [number for number in numbers if sites[number] == "eye"]
        if eyes and any(re.search(_TO_A_MASTOID, self._names[number]) for number in numbers):
            self._reject(eyes, _SINGLE)
            return [(number,) for number in numbers if number not in eyes]
        others = dict.fromkeys(eyes, mastoids)
        at = {site: number for number, site in reversed(sites.items())}
        # ECG1 and ECG2 may be two leads. They are electrodes where the mastoids are too.
        for plus, minus in _ECG_LEADS[: None if mastoids else -1]:
            if plus in at and minus in at:
                others[at[plus]] = [at[minus]]
        choices = [self._against(number, others.get(number, [])) for number in numbers]
        return _without_references(choices)

    def _against(self, number: int, references: Iterable[int]) -> tuple[int, ...]:
        """The channel and the first reference that has its rate, or else the channel alone."""
        rate_hz = self.channels[number].rate_hz
        fit = (n for n in references if n != number and self.channels[n].rate_hz == rate_hz)
        return number, *islice(fit, 1)

    def _single_electrodes(self, numbers: Sequence[int]) -> dict[str, int]:
        return {
            meaning.electrodes[0]: number
            for number in reversed(numbers)
            if len((meaning := self._meanings[number]).electrodes) == 1
            and not meaning.doubtful
            and not any(self._fault(number, k.name) for k in KINDS.values() if k.referenced)
        }

    def _fault(self, number: int, kind: str) -> str:
        """Why a channel cannot be the waveform that its label suggests, if it cannot."""
        channel = self.channels[number]
        if rules_out(unit := self._units.get(number, channel.unit), kind, channel.rate_hz):
            return f"in {unit}, so not a waveform of {kind}"
        return self._too_slow(number, kind)

    def _too_slow(self, number: int, kind: str) -> str:
        rate_hz = self.channels[number].rate_hz
        if rate_hz is None:
            return "" if kind == BEAT_KIND else f"beat times can only be {BEAT_KIND}"
        if rate_hz < (least_hz := KINDS[kind].min_rate_hz):
            return f"sampled at {rate_hz:g} Hz; {kind} needs {least_hz:g} Hz"
        return ""

    def _is_waveform(self, number: int, kind: str) -> bool:
        if fault := self._fault(number, kind):
            self.why_not[number] = fault
        return not fault

    def _add(self, numbers: tuple[int, ...], kind: str) -> bool:
        """Make a sensor of the channels, or note why it cannot be made."""
        first = self.channels[numbers[0]]
        name = first.label if len(numbers) == 1 else "-".join(map(self._short_name, numbers))
        if fault := self._too_slow(numbers[0], kind):
            raise HypnodError(f"{name}: {fault}")
        if any(self.channels[number].rate_hz != first.rate_hz for number in numbers):
            raise HypnodError(f"{name}: its two channels differ in rate")
        try:
            factors = [
                unit_factor(self.unit_of(number, kind), kind, name) if first.rate_hz else 1.0
                for number in numbers
            ]
        except HypnodError as error:
            self._reject(numbers, "its unit is not known")
            self.notes.append(str(error))
            return False
        terms = tuple(
            Term(number, sign * factor, self.channels[number].rails)
            for number, factor, sign in zip(numbers, factors, (1, -1), strict=False)
        )
        rails = None
        if first.rails and len(numbers) == 1:
            rails = (first.rails[0] * factors[0], first.rails[1] * factors[0])
        self.derivations.append(Derivation(Sensor(name, kind, first.rate_hz, rails), terms))
        return True

    def _short_name(self, number: int) -> str:
        return re.sub(
            rf"(?i)^eeg\W+|^eog\W+(?=e[12]|[lr]oc)|\W+ref$|{_OWN_REFERENCE}",
            "",
            self._names[number],
        )

    def _reject(self, numbers: Collection[int], why: str) -> None:
        self.why_not.update(dict.fromkeys(numbers, why))


def _without_references(choices: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """A channel that is subtracted from another is no sensor itself."""
    subtracted = {choice[1] for choice in choices if len(choice) == 2}
    return [choice for choice in choices if choice[0] not in subtracted]


def _meaning(channel: Channel) -> Meaning:
    """A stated type overrules the label, except for EEG, which programs state by default."""
    if channel.unfit:
        return Meaning(None, channel.unfit)
    by_label, by_type = meaning_of(channel.label), meaning_of(channel.stated_type)
    if by_type == meaning_of("") or (by_type.kind and by_type.kind == by_label.kind):
        return by_label
    if by_type.kind and KINDS[by_type.kind].referenced:
        return replace(by_type, doubtful=True) if by_label == meaning_of("") else by_label
    return by_type


def _with_unique_labels(channels: Sequence[Channel]) -> list[Channel]:
    """The channels under labels that are printable and all different."""
    named: dict[str, Channel] = {}
    for number, channel in enumerate(channels, 1):
        name = label = _tidied(channel.label) or f"channel {number}"
        copy = 1
        while name in named:
            copy += 1
            name = f"{label} ({copy})"
        named[name] = replace(channel, label=name, unit=_tidied(channel.unit))
    return list(named.values())


def _tidied(text: str) -> str:
    return " ".join(printable(text).split())
