"""A `Night` from the store."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo
from pathlib import Path

from hypnod.errors import HypnodError
from hypnod.messages import Episode, StageMessage
from hypnod.reports.night import Night, StoredPart
from hypnod.reports.stays import Stay, find_stay, listed, only_bed, stays_of, without_stubs
from hypnod.reports.unscreened import without_staged_noise
from hypnod.sensors.intake import Marker
from hypnod.store.answers import read_answers
from hypnod.store.nights import Store, open_store
from hypnod.store.restaged import DamagedModelError, in_hindsight
from hypnod.terms import EPOCH_S

SIMULATED = "SIMULATED: these signals are not a person's"


def of_store(
    state_dir: Path, wanted: str | None, *, hindsight: bool = True, zone: tzinfo | None = None
) -> Night:
    """`wanted` is a night's id, a bed, or a bed and a local date; None if there is one bed."""
    with open_store(state_dir) as store:
        stay, others = find_stay(store, wanted, zone)
        night = of_stay(store, stay, hindsight=hindsight, zone=zone)
    if not others:
        return night
    note = f"another night may be meant: {listed([other.about(zone) for other in others])}"
    return replace(night, notes=(*night.notes, note))


def last_stays(
    store: Store, bed: str | None, count: int, zone: tzinfo | None = None
) -> tuple[list[Stay], list[Stay]]:
    """A bed's last nights, the last to arrive first, and the naps among and after them.

    If a bed has only naps, they are taken as its nights.
    """
    if bed and "/" in bed:
        raise HypnodError(f"several nights need a bed, such as {bed.partition('/')[0]}, not {bed}")
    nights: list[Stay] = []
    naps: list[Stay] = []
    for stay in without_stubs(store, stays_of(store, only_bed(store, bed, bed))):
        (naps if stay.is_nap(zone) else nights).append(stay)
        if len(nights) == count:
            break
    if not nights and not naps:
        raise HypnodError("the bed has no night with an epoch yet")
    return (nights, naps) if nights else (naps[:count], [])


def last_ended(store: Store, bed: str) -> Stay | None:
    """What "last night" means. A nap does not replace a night that ended less than a day before."""
    ended: Iterator[Stay] = (s for s in without_stubs(store, stays_of(store, bed)) if s.ended)
    last = next(ended, None)
    if last is None or not last.is_nap():
        return last
    night = next((stay for stay in ended if not stay.is_nap()), last)
    return night if abs(last.start - night.last_signal) < timedelta(days=1) else last


def of_stay(
    store: Store, stay: Stay, *, hindsight: bool = True, zone: tzinfo | None = None
) -> Night:
    """Each later part is placed on the nearest epoch, which moves it by at most 15 s."""
    results: dict[int, StageMessage] = {}
    parts: list[StoredPart] = []
    events: list[Episode] = []
    markers: list[Marker] = []
    notes = [] if stay.ended else ["the night has not ended"]
    restaged = False
    for stored in stay.parts:
        since_s = (stored.start - stay.start).total_seconds()
        first = max(round(since_s / EPOCH_S), max(results, default=-1) + 1)
        parts.append(StoredPart(stored.id, first))
        later = None
        try:
            later = in_hindsight(store, stored) if hindsight else None
        except DamagedModelError:
            notes.append("the store's copy of the model is damaged, so there is no hindsight")
        messages = later or store.stages(stored.id)
        restaged |= bool(later)
        results |= {first + each.epoch: each for each in without_staged_noise(messages)}
        shift_s = first * EPOCH_S
        events += [
            episode.model_copy(update={"start_s": episode.start_s + shift_s})
            for message in messages
            for episode in message.episodes
        ]
        markers += [Marker(m.time_s + shift_s, m.text, m.source) for m in store.markers(stored.id)]
    if not results:
        raise HypnodError(f"the night {stay.id} has no epochs yet")
    if len(parts) > 1:
        later_ids = listed([part.id for part in parts[1:]])
        notes.append(f"the signals dropped out and returned, so this night includes {later_ids}")
    if simulated := stay.parts[0].simulated:
        notes.insert(0, SIMULATED)

    def since_start(moment: datetime | None) -> float | None:
        return None if moment is None else (moment - stay.start).total_seconds()

    return Night(
        stay.id,
        tuple(results[n].stage if n in results else None for n in range(max(results) + 1)),
        stay.start,
        lights_off_s=since_start(stay.parts[0].lights_off),
        lights_on_s=since_start(stay.parts[-1].lights_on),
        results=results,
        found_events=tuple(events),
        answers=read_answers(store, {part.id: part.first_epoch for part in parts}),
        markers=tuple(markers),
        notes=tuple(dict.fromkeys(notes)),
        model=", ".join(dict.fromkeys(message.model for message in results.values())),
        hindsight=restaged,
        simulated=simulated,
        bed=stay.bed,
        state_dir=store.state_dir,
        parts=tuple(parts),
        zone=zone,
    )
