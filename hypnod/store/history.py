"""What a bed starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hypnod.messages import Event, StageMessage
from hypnod.store.format2 import Format2Bed, read_format2
from hypnod.store.nights import NIGHT_KEY, Store, StoredNight


@dataclass(slots=True)
class History:
    nights: Sequence[StoredNight] = ()
    """The bed's nights, the most recently opened first."""
    state: bytes | None = None
    earlier_format: Format2Bed | None = None
    """The bed's state in the old format, if an earlier release was the last to run it."""
    deleted: Sequence[str] = ()
    """The ids of nights that were deleted while no daemon ran."""
    undelivered: bool = False
    """Whether messages of the last night are still in the outbox."""
    recent: Sequence[StageMessage] = ()
    """The last epochs of the last night."""
    replaced: Mapping[int, StageMessage] = field(default_factory=dict)
    """The first published version of each epoch in `recent` that has been revised."""
    events: Sequence[Event] = ()
    """The last night's events, if it is open."""


def read_history(store: Store, bed: str, recent_epochs: int) -> History:
    execute = store.connection.execute
    (state,) = execute("SELECT state FROM bed_states WHERE bed = ?", (bed,)).fetchone() or (None,)
    history = History(store.nights(bed), state)
    history.deleted = [name for (name,) in execute("SELECT night FROM deleted")]
    if state is None:
        history.earlier_format = read_format2(store.connection, bed)
    if not history.nights:
        return history
    last = history.nights[0].id
    history.recent = store.stages(last, recent_epochs)
    if history.nights[0].end:
        unsent = execute(f"SELECT 1 FROM outbox WHERE night = {NIGHT_KEY} LIMIT 1", (last,))
        history.undelivered = bool(unsent.fetchall())
        return history
    replaced = execute(
        f"SELECT number, message FROM replaced WHERE night = {NIGHT_KEY}"
        " ORDER BY number DESC LIMIT ?",
        (last, recent_epochs),
    )
    history.replaced = {n: StageMessage.model_validate_json(text) for n, text in replaced}
    history.events = store.events(last)
    return history
