"""What a bed starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hypnod.messages import Event, StageMessage
from hypnod.store.changes import Checkpoint
from hypnod.store.nights import NIGHT_KEY, Night, Store


@dataclass(slots=True)
class History:
    nights: Sequence[Night] = ()
    """The last to arrive first."""
    state: bytes | None = None
    """The bed's own, from its last `Progress`."""
    checkpoint: Checkpoint | None = None
    """Of the last night."""
    undelivered: bool = False
    """Whether messages of the last night are still in the outbox."""
    recent: Sequence[StageMessage] = ()
    """The last epochs of a night that is open."""
    replaced: Mapping[int, StageMessage] = field(default_factory=dict)
    """Those of them that have been revised, as they were first published."""
    events: Sequence[Event] = ()


def read_history(store: Store, bed: str, recent_epochs: int) -> History:
    execute = store.connection.execute
    (state,) = execute("SELECT state FROM beds WHERE bed = ?", (bed,)).fetchone() or (None,)
    history = History(store.nights(bed), state)
    if not history.nights:
        return history
    last = (history.nights[0].id,)
    columns = "sources, next_epoch, origin_s, context, followed_s"
    row = execute(f"SELECT {columns} FROM checkpoints WHERE night = {NIGHT_KEY}", last).fetchone()
    history.checkpoint = row and Checkpoint(*row)
    if history.nights[0].end:
        unsent = execute(f"SELECT 1 FROM outbox WHERE night = {NIGHT_KEY} LIMIT 1", last)
        history.undelivered = bool(unsent.fetchall())
        return history
    history.recent = store.stages(*last, recent_epochs)
    replaced = execute(
        f"SELECT number, message FROM replaced WHERE night = {NIGHT_KEY}"
        " ORDER BY number DESC LIMIT ?",
        (*last, recent_epochs),
    )
    history.replaced = {n: StageMessage.model_validate_json(text) for n, text in replaced}
    history.events = store.events(*last)
    return history
