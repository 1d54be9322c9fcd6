"""The stored night that a person means, and its hypnogram."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

from safetensors import SafetensorError

from hypnod.errors import HypnodError
from hypnod.pipeline.hindsight import Hindsight
from hypnod.reports.hypnogram import Hypnogram
from hypnod.store.nights import Night, Store, open_store
from hypnod.terms import EPOCH_S

_MOMENT_EPOCHS = 5
_STUB_EPOCHS = 60
_DIRECTLY = timedelta(minutes=5)
_SAME_NIGHT = timedelta(hours=6)


def of_store(state_dir: Path, wanted: str | None, *, hindsight: bool = True) -> Hypnogram:
    """`wanted` is a night's id, a bed, or a bed and a local date; None if there is one bed."""
    with open_store(state_dir) as store:
        if named := store.find(wanted or ""):
            return _hypnogram(store, named, hindsight)
        fitting = _fitting(store, wanted)
        by_date = wanted not in (None, fitting[0].bed)
        whole = list(islice(_without_stubs(store, fitting), None if by_date else 1)) or fitting[:1]
        if len(whole) > 1:
            ids = _some([night.id for night in whole])
            raise HypnodError(f"several nights began on that date; name one of {ids}")
        night = _hypnogram(store, whole[0], hindsight)
    others = [f"{other.id} ({_about(other)})" for other in _also_meant(whole[0], fitting)]
    notes = [f"another night may be meant: {_some(others)}"] if others else []
    return replace(night, notes=(*night.notes, *notes))


def last_nights(
    state_dir: Path, bed: str | None, count: int, *, hindsight: bool = True
) -> Iterator[Hypnogram]:
    """A bed's last nights without the stubs, the last to arrive first."""
    with open_store(state_dir) as store:
        fitting = _fitting(store, bed)
        if bed not in (None, fitting[0].bed):
            raise HypnodError(f"several nights need a bed, such as {fitting[0].bed}, not {bed}")
        for night in list(islice(_without_stubs(store, fitting), count)) or fitting[:1]:
            yield _hypnogram(store, night, hindsight)


def _hypnogram(store: Store, night: Night, hindsight: bool) -> Hypnogram:
    messages = store.stages(night.id)
    if not messages:
        raise HypnodError(f"the night {night.id} has no epochs yet")
    notes = [] if night.end else ["the night has not ended"]
    restaged = None
    if hindsight and (blob := store.hindsight(night)):
        try:
            restaged = Hindsight.load(blob).restage(messages, store.spectra(night.id))
        except (SafetensorError, KeyError, ValueError):
            notes.append("the store's copy of the model is damaged, so there is no hindsight")
    results = {message.epoch: message for message in restaged or messages}

    def since_start(moment: datetime | None) -> float | None:
        return None if moment is None else (moment - night.start).total_seconds()

    if night.simulated:
        notes.insert(0, "SIMULATED: these signals are not a person's")
    return Hypnogram(
        night.id,
        tuple(results[n].stage if n in results else None for n in range(max(results) + 1)),
        night.start,
        since_start(night.lights_off),
        since_start(night.lights_on),
        bed=night.bed,
        model=", ".join(dict.fromkeys(message.model for message in messages)),
        hindsight=bool(restaged),
        results=results,
        markers=tuple(store.markers(night.id)),
        notes=tuple(notes),
    )


def _fitting(store: Store, wanted: str | None) -> list[Night]:
    """One bed's nights, the last to arrive first."""

    def names(night: Night) -> tuple[str | None, ...]:
        return None, night.id, night.bed, f"{night.bed}/{night.start.astimezone().date()}"

    fitting = [night for night in store.nights() if wanted in names(night)]
    fitting = [night for night in fitting if night.epochs] or fitting
    if not fitting:
        what = f"no file {wanted!r}, and no such bed or night" if wanted else "no night"
        raise HypnodError(
            f"found {what} in {store.state_dir}; `hypnod night list` shows those stored"
        )
    if len(beds := sorted({night.bed for night in fitting})) > 1:
        raise HypnodError(f"name a bed or a night; the beds are {_some(beds)}")
    return fitting


def _without_stubs(store: Store, nights: Sequence[Night]) -> Iterator[Night]:
    of_bed = [night for night in store.nights(nights[0].bed) if night.epochs]
    ids = [night.id for night in of_bed]
    for night in (night for night in nights if night.epochs):
        if not _is_stub(store, night, of_bed[ids.index(night.id) + 1 :]):
            yield night


def _is_stub(store: Store, night: Night, earlier: Sequence[Night]) -> bool:
    """A device that stays on after its night has ended opens another, which is nobody's."""
    if not earlier:
        return False
    before = earlier[0]
    if night.epochs < _MOMENT_EPOCHS:
        return any(night.epochs < other.epochs for other in earlier)
    ran_on = before.end and abs(night.start - before.end) < _DIRECTLY
    if not ran_on or night.lights_off or before.ended_by == "new":
        return False
    asleep = sum(message.stage not in (None, "W") for message in store.stages(night.id))
    # After a short night, such as a nap, a finished one of its like is a night too.
    return asleep < (min(_STUB_EPOCHS, before.epochs / 2) if night.end else _STUB_EPOCHS)


def _also_meant(chosen: Night, nights: Sequence[Night]) -> list[Night]:
    """Those that arrived later, began later by their clocks, or ended shortly before it."""
    place = nights.index(chosen)
    return [
        *nights[:place],
        *(n for n in nights[place + 1 :] if n.start + _length(n) > chosen.start - _SAME_NIGHT),
    ]


def _length(night: Night) -> timedelta:
    return timedelta(seconds=night.epochs * EPOCH_S)


def _about(night: Night) -> str:
    return f"{night.epochs * EPOCH_S / 60:g} min from {night.start.astimezone():%a %H:%M}"


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
