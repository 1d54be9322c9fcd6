"""Which of the store's nights make up a sleeper's night, and which one a person means.

The daemon ends a night after a long silence, and opens one whenever a device sends. So the store
can hold one sleeper's night in several parts. It can also hold stubs: nights that a device opened
because it was left on, with no sleeper.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from typing import Final

from hypnod.errors import HypnodError
from hypnod.store.nights import Store, StoredNight
from hypnod.terms import EPOCH_S

LONGEST_DROPOUT: Final = timedelta(hours=2)
_MOMENT_EPOCHS: Final = 5
_STUB_EPOCHS: Final = 60
_DIRECTLY: Final = timedelta(minutes=5)
_SAME_NIGHT: Final = timedelta(hours=6)
_LONGEST_NAP: Final = timedelta(hours=3)
_NAP_HOURS: Final = range(9, 19)


@dataclass(frozen=True, slots=True)
class Stay:
    """One sleeper's time in a bed: a stored night, or several with dropouts between them."""

    parts: tuple[StoredNight, ...]
    """In order of time."""

    @property
    def id(self) -> str:
        return self.parts[0].id

    @property
    def bed(self) -> str:
        return self.parts[0].bed

    @property
    def start(self) -> datetime:
        return self.parts[0].start

    @property
    def ended(self) -> bool:
        return self.parts[-1].end is not None

    @property
    def epochs(self) -> int:
        return sum(part.epochs for part in self.parts)

    @property
    def last_signal(self) -> datetime:
        return self.parts[-1].start + timedelta(seconds=self.parts[-1].epochs * EPOCH_S)

    def is_nap(self, zone: tzinfo | None = None) -> bool:
        short = self.last_signal - self.start < _LONGEST_NAP
        return self.ended and short and self.start.astimezone(zone).hour in _NAP_HOURS

    def about(self, zone: tzinfo | None = None) -> str:
        start = self.start.astimezone(zone)
        return f"{self.id} ({self.epochs * EPOCH_S / 60:g} min from {start:%a %H:%M})"


def evening_of(moment: datetime) -> date:
    """The date on whose evening a night began, for a local time. A night runs from noon to noon."""
    return (moment.replace(tzinfo=None) - timedelta(hours=12)).date()


def stays_of(store: Store, bed: str) -> list[Stay]:
    """All of a bed's stays that have an epoch, stubs included, the last to arrive first."""
    stays: list[Stay] = []
    for night in reversed(store.nights(bed)):
        if not night.epochs:
            continue
        if stays and _resumes(stays[0], night) and not _is_stub(store, stays[0], stays[1:]):
            stays[0] = Stay((*stays[0].parts, night))
        else:
            stays.insert(0, Stay((night,)))
    return stays


def without_stubs(store: Store, stays: Sequence[Stay]) -> Iterator[Stay]:
    """`stays` is all of a bed's, as `stays_of` gives them."""
    return (stay for at, stay in enumerate(stays) if not _is_stub(store, stay, stays[at + 1 :]))


def find_stay(
    store: Store, wanted: str | None, zone: tzinfo | None = None
) -> tuple[Stay, list[Stay]]:
    """The stay that the user most likely means, and the others that they might mean.

    `wanted` is a night's id, a bed, or a bed and a local date. It may be None if there is one bed.
    """
    if named := store.find(wanted or ""):
        stays = stays_of(store, named.bed)
        own = [stay for stay in stays if named.id in (part.id for part in stay.parts)]
        if not own:
            raise HypnodError(f"the night {named.id} has no epochs yet")
        return own[0], [stay for stay in stays if _cut_apart(stay, own[0])]
    bed, _, day = (wanted or "").partition("/")
    stays = stays_of(store, only_bed(store, bed or None, wanted))
    if not stays:
        raise HypnodError(f"the night {store.nights(bed or None)[0].id} has no epochs yet")
    if not day:
        chosen = next(without_stubs(store, stays), stays[0])
        place = stays.index(chosen)
        earlier = (s for s in stays[place + 1 :] if s.last_signal > chosen.start - _SAME_NIGHT)
        return chosen, [*stays[:place], *earlier]
    return _of_date(store, stays, day, zone)


def only_bed(store: Store, bed: str | None, wanted: str | None) -> str:
    nights = store.nights(bed)
    beds = sorted({night.bed for night in nights if night.epochs} or {n.bed for n in nights})
    if not beds:
        raise _not_found(store, wanted)
    if len(beds) > 1:
        raise HypnodError(f"name a bed or a night; the beds are {listed(beds)}")
    return beds[0]


def _of_date(
    store: Store, stays: Sequence[Stay], day: str, zone: tzinfo | None
) -> tuple[Stay, list[Stay]]:
    """The night that began on a date.

    One that began in the evening is preferred, and one that began after the following midnight is
    the fallback.
    """

    def rank(stay: Stay) -> tuple[bool, bool, bool, bool]:
        start, at = stay.start.astimezone(zone), stays.index(stay)
        stub = _is_stub(store, stay, stays[at + 1 :])
        return stub, stay.is_nap(zone), str(start.date()) != day, str(evening_of(start)) != day

    starts = {stay: stay.start.astimezone(zone) for stay in stays}
    ranks = {s: rank(s) for s, at in starts.items() if day in (str(at.date()), str(evening_of(at)))}
    if not ranks:
        raise _not_found(store, f"{stays[0].bed}/{day}")
    best = [stay for stay in ranks if ranks[stay] == min(ranks.values())]
    if len(best) > 1:
        ids = listed([stay.id for stay in best])
        raise HypnodError(f"several nights began on that date; name one of {ids}")
    return best[0], [stay for stay in ranks if stay is not best[0]]


def _not_found(store: Store, wanted: str | None) -> HypnodError:
    what = f"no file {wanted!r}, and no such bed or night" if wanted else "no night"
    return HypnodError(f"found {what} in {store.state_dir}; `hypnod night list` shows those stored")


def _resumes(stay: Stay, night: StoredNight) -> bool:
    """Whether only a silence lies between them, and no command or lights mark."""
    last = stay.parts[-1]
    parted = last.ended_by != "idle" or last.lights_on or night.lights_off
    silence = night.start - stay.last_signal
    return (
        not parted and last.simulated == night.simulated and -_DIRECTLY < silence <= LONGEST_DROPOUT
    )


def _cut_apart(one: Stay, other: Stay) -> bool:
    """Whether they may be one night, with a silence that was too long to join them across."""
    first, second = sorted((one, other), key=lambda stay: stay.start)
    near = second.start - first.last_signal < _SAME_NIGHT
    return one is not other and near and first.parts[-1].ended_by == "idle"


def _is_stub(store: Store, stay: Stay, earlier: Sequence[Stay]) -> bool:
    """Whether a stay only exists because a device stayed on after the night before it had ended."""
    if not earlier:
        return False
    if stay.epochs < _MOMENT_EPOCHS:
        return any(stay.epochs < other.epochs for other in earlier)
    before = earlier[0].parts[-1]
    ran_on = before.end and abs(stay.start - before.end) < _DIRECTLY
    if not ran_on or stay.parts[0].lights_off or before.ended_by == "new":
        return False
    messages = (message for part in stay.parts for message in store.stages(part.id))
    asleep = sum(message.stage not in (None, "W") for message in messages)
    # After a short night, such as a nap, a finished stay with half as much sleep is no stub.
    return asleep < (min(_STUB_EPOCHS, earlier[0].epochs / 2) if stay.ended else _STUB_EPOCHS)


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
